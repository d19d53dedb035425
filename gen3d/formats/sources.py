"""Folders and zip files behind one interface, with posix names relative to their root."""

import hashlib
import io
import os
import stat
import threading
import unicodedata
import zipfile
import zlib
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, Protocol

from gen3d.errors import ShapeError
from gen3d.formats import limits
from gen3d.storage import MARKER

Skipped = list[tuple[str, str]]
OUTSIDE = "it lies outside the file's own folder, so it is not read"
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)


class Source(Protocol):
    """Somewhere that holds files. Every method may be called from several threads."""

    def names(self) -> tuple[list[str], Skipped]:
        """The files, less hidden ones and our own outputs; and what could not be listed, with why."""

    def open(self, name: str) -> BinaryIO:
        """A file, to seek and read in."""

    def load(self, name: str, most: int | None = None) -> bytes:
        """A file's content, or its first `most` bytes."""

    def beside(self, name: str, relative: str) -> str:
        """The name of a file that `name` refers to, which must lie in or below the same folder."""

    def stamp(self, name: str) -> str:
        """Text that changes when the file does, found without reading it."""


def digest(contents: Iterable[bytes]) -> str:
    """A hex hash of some files' contents."""
    return hashlib.sha256(b"".join(hashlib.sha256(content).digest() for content in contents)).hexdigest()[:32]


def is_hidden(part: str) -> bool:
    """Whether a file or folder is the system's and not the user's."""
    return part.startswith((".", "~$")) or part.upper() in ("__MACOSX", "@EADIR", "$RECYCLE.BIN")


def _join(name: str, relative: str) -> str:
    parts: list[str] = []
    for i, part in enumerate(relative.replace("\\", "/").split("/")):
        if ":" in part or (part == ".." and not parts) or (i == 0 and not part):
            raise ShapeError(OUTSIDE)
        if part == "..":
            parts.pop()
        elif part not in ("", "."):
            parts.append(part)
    return "/".join(name.split("/")[:-1] + parts)


class Folder:
    """The files below a folder."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def names(self) -> tuple[list[str], Skipped]:
        """Links are followed last, and never into a folder already seen or above the root."""
        names: list[str] = []
        skipped: Skipped = []
        real = self.root.resolve()
        seen = set(map(str, real.parents))
        queue = deque([("", str(real))])
        while queue:
            prefix, folder = queue.popleft()
            if folder in seen:
                continue
            seen.add(folder)
            try:
                with os.scandir(folder) as listing:
                    found = sorted(listing, key=lambda item: item.name)
            except OSError as error:
                skipped.append((prefix.rstrip("/") or ".", f"the folder cannot be read: {error.strerror}"))
                continue
            if prefix and any(item.name == MARKER for item in found):
                continue
            for item in found:
                if is_hidden(item.name):
                    continue
                if (item.is_symlink() or os.name == "nt") and os.path.isdir(item.path):  # noqa: PTH112
                    queue.append((f"{prefix}{item.name}/", os.path.realpath(item.path)))
                elif item.is_dir(follow_symlinks=False):
                    queue.appendleft((f"{prefix}{item.name}/", item.path))
                else:
                    names.append(prefix + item.name)
        return names, skipped

    def open(self, name: str) -> BinaryIO:
        path = self.root / name
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise ShapeError("it is not a regular file")
            limits.check(status.st_size, limits.FILE_BYTES, "bytes")
            return path.open("rb")
        except OSError as error:
            raise ShapeError(f"it cannot be opened: {error.strerror}") from None

    def load(self, name: str, most: int | None = None) -> bytes:
        try:
            with self.open(name) as file:
                return file.read(-1 if most is None else min(most, os.fstat(file.fileno()).st_size))
        except OSError as error:
            raise ShapeError(f"it cannot be read: {error.strerror}") from None

    def beside(self, name: str, relative: str) -> str:
        """A link may lead out of the folder only if `name` is itself a link, as in a download cache."""
        joined, path = _join(name, relative), self.root / name
        target = Path(os.path.realpath(self.root / joined))
        if not any(target.is_relative_to(home) for home in (path.parent.resolve(), path.resolve().parent)):
            raise ShapeError(OUTSIDE)
        return joined

    def stamp(self, name: str) -> str:
        try:
            status = os.stat(f"{self.root}/{name}")  # noqa: PTH116
        except OSError:
            return "missing"
        return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


class Archive:
    """The files in a zip, read in memory. Nothing is ever extracted."""

    def __init__(self, file: Path | bytes) -> None:
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(file) if isinstance(file, bytes) else file)
        except ZIP_ERRORS as error:
            raise ShapeError(f"it is cut off, or not a zip archive ({error})") from None
        self._lock = threading.Lock()
        self.members = {_member_name(info): info for info in self._zip.infolist()}
        size = len(file) if isinstance(file, bytes) else file.stat().st_size
        if sum(info.compress_size for info in self.members.values()) > size:
            raise ShapeError("its members claim more bytes than the archive has")

    def names(self) -> tuple[list[str], Skipped]:
        names: list[str] = []
        skipped: Skipped = []
        ours = {name.rpartition("/")[0] for name in self.members if name.endswith(f"/{MARKER}")}
        if len({name.split("/")[0] for name in self.members} - {"__MACOSX"}) == 1:
            ours = {folder for folder in ours if "/" in folder}  # a zipped output folder is the root
        for name in self.members:
            parts = name.split("/")
            if not parts[-1]:
                continue
            if ".." in parts or not parts[0] or ":" in parts[0]:
                skipped.append((name, "its path leads outside the zip"))
            elif not any(is_hidden(part) or "/".join(parts[:i]) in ours for i, part in enumerate(parts)):
                names.append(name)
        return names, skipped

    def open(self, name: str) -> BinaryIO:
        return io.BytesIO(self.load(name))

    def load(self, name: str, most: int | None = None) -> bytes:
        info = self.members.get(name)
        if info is None:
            raise ShapeError("it is not in the zip")
        if info.flag_bits & 1:
            raise ShapeError("it is encrypted")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # zipfile unpacks the other methods with no bound on what one block grows to.
            raise ShapeError("it is packed by a method other than Deflate. Unzip it first")
        limits.check_expansion(info.compress_size, info.file_size)
        try:
            with self._lock:  # opening and closing count the archive's users, with no lock of their own
                member = self._zip.open(info)
            try:
                return member.read(min(info.file_size, most or info.file_size))
            finally:
                with self._lock:
                    member.close()
        except ZIP_ERRORS as error:
            raise ShapeError(f"the zip is damaged here: {error}") from None

    def beside(self, name: str, relative: str) -> str:
        return unicodedata.normalize("NFC", _join(name, relative))

    def stamp(self, name: str) -> str:
        info = self.members.get(name)
        return f"{info.file_size}:{info.CRC}:{info.date_time}" if info else "missing"


def _member_name(info: zipfile.ZipInfo) -> str:
    name = info.filename
    if not info.flag_bits & 0x800:  # macOS and Info-ZIP write UTF-8 names without setting this flag
        unflagged = name.encode("cp437", "replace").decode(errors="replace")
        name = name if "\ufffd" in unflagged or "?" in unflagged else unflagged
    name = unicodedata.normalize("NFC", name).replace("\\", "/")
    return name.removeprefix("./")
