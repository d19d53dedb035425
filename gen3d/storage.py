"""Atomic writes, format versions, and the guard against overwriting."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from gen3d.errors import Gen3dError

PathLike = str | os.PathLike[str]

VERSIONS = {"dataset": 1, "run": 2, "index": 1}
# An empty file of this name marks a folder that gen3d made, so that it is never read as data.
MARKER = ".gen3d-output"


def cache_folder() -> Path:
    """Where prepared datasets are kept: `GEN3D_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("GEN3D_CACHE") or user_cache_path("gen3d"))


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden name for a new file or folder, which becomes `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    """Write a whole file or leave the old one."""
    with atomic(path) as draft:
        draft.write_bytes(data)


def write_manifest(path: Path, kind: str, content: dict[str, Any]) -> None:
    """Write the JSON that describes a store, stamped with its kind and format version."""
    stamped = {"format": kind, "version": VERSIONS[kind], **content}
    write_bytes(path, json.dumps(stamped, indent=1).encode())


def read_manifest(path: Path, kind: str) -> dict[str, Any]:
    """Read what `write_manifest` wrote, refusing other kinds and newer formats."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise Gen3dError(f"{path.parent} is not a gen3d {kind}: it has no {path.name}.") from None
    except ValueError as error:
        raise Gen3dError(f"{path} is damaged: {error}.") from None
    if not isinstance(content, dict) or content.get("format") != kind:
        raise Gen3dError(f"{path.parent} is not a gen3d {kind}.")
    if content["version"] > VERSIONS[kind]:
        raise Gen3dError(
            f"{path.parent} is a {kind} of format {content['version']}, and this gen3d reads up to "
            f"format {VERSIONS[kind]}. Upgrade gen3d."
        )
    return content


def refuse_existing(paths: Iterable[Path], overwrite: bool) -> None:
    """Stop before any work if a file that is about to be written is already there."""
    for path in paths:
        if path.is_dir():
            raise Gen3dError(f"{path} is a folder, and a file is to be written there.")
        if path.exists() and not overwrite:
            raise Gen3dError(f"{path} already exists. Choose another --out, or pass --overwrite.")


def output_folder(path: Path) -> Path:
    """Make a folder for results. One that held nothing before is marked as ours."""
    if path.exists() and not path.is_dir():
        raise Gen3dError(f"{path} is a file, and a folder is needed there.")
    path.mkdir(parents=True, exist_ok=True)
    if not any(path.iterdir()):
        (path / MARKER).touch()
    return path
