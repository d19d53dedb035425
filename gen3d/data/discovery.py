"""Find the shapes in a folder, a zip or one file, with their classes and splits."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from gen3d.errors import Gen3dError, ShapeError
from gen3d.formats import gltf, hdf5, limits, pictures, read, table
from gen3d.formats.shapes import Shape
from gen3d.formats.sources import Archive, Folder, Skipped, Source, digest
from gen3d.formats.text import as_utf8
from gen3d.storage import PathLike

Split = Literal["train", "val", "test"]
SPLITS: dict[str, Split] = {"train": "train", "val": "val", "test": "test"}
# Beside meshes, folders of these names hold their textures and previews, not another shape's views.
ARTWORK = re.compile(
    r"(.*[ ._-])?(image|img|texture|tex|material|map|screenshot|thumbnail|thumb|preview|photo|picture|fbm)s?",
    re.I,
)
# A folder whose files all have such a name belongs to one shape, as in ShapeNet, and is no class.
GENERIC = re.compile(r"(model|model_normalized|scene|mesh)\..*", re.I)
PAPERWORK = re.compile(
    r"(readme|licen[cs]e|notes?|labels?|classes|metadata|metrics|results?|scores?)\.\w+", re.I
)
HEAD_BYTES = 4096  # of a TXT or CSV file, to tell points from notes
HDF5_SPLIT = re.compile(
    r"(?<![a-z])(train|val|test)(?:ing|idation)?(?![a-z])[^/]*\.(?:h5|hdf5)/[0-9]+$", re.I
)
SHAPENET_GRID = re.compile(r"(.*)\.(solid|surface)\.binvox")


@dataclass(eq=False)
class Entry:
    """One shape, not yet read. `stamp` changes whenever its files do. Safe to use from threads."""

    name: str
    stamp: str
    _read: Callable[[], Shape]
    _digest: Callable[[], str]
    label: str | None = None
    split: Split | None = None

    def read(self) -> Shape:
        """The shape, or a ShapeError that begins with its name."""
        with read.named(self.name):
            return self._read()

    def digest(self) -> str:
        """A hex hash of the content, whatever its name. Raises ShapeError if it cannot be opened."""
        with read.named(self.name):
            return self._digest()


@dataclass(frozen=True)
class Collection:
    """`entries` in name order; `skipped` as (name, cause); `single` if the path was one shape."""

    entries: list[Entry]
    skipped: Skipped
    single: bool


def find(path: PathLike) -> Collection:
    """List the shapes at `path` without parsing them."""
    path = Path(path)
    if not path.exists():
        raise Gen3dError(f"{path}: there is no such file or folder.")
    source: Source
    if path.is_dir():
        source = Folder(path)
    elif read.suffix_of(path.name) == ".zip":
        with read.named(str(path)):
            source = Archive(path)
    else:
        with read.named(str(path)):
            entries = _file_entries(Folder(path.parent), path.name)
        return Collection(sorted(entries, key=lambda entry: entry.name), [], single=len(entries) == 1)

    names, skipped = source.names()
    files, views = _sort_out(source, names, skipped)
    if "" in views:
        return Collection([_view_entry(source, path.resolve().name, views[""])], skipped, single=True)
    entries = [_view_entry(source, folder, members) for folder, members in views.items()]
    homes = [_folders(folder) for folder in views]
    for name in files:
        try:
            found = _file_entries(source, name)
        except ShapeError as error:
            skipped.append((name, str(error)))
            continue
        entries += found
        homes += [_folders(name)] * len(found)
    _assign(entries, homes)
    _split_hdf5(entries)
    return Collection(sorted(entries, key=lambda entry: entry.name), sorted(skipped), single=False)


def _folders(name: str) -> list[str]:
    return name.split("/")[:-1]


def _file(name: str) -> str:
    return name.rpartition("/")[2]


def _sort_out(source: Source, names: list[str], skipped: Skipped) -> tuple[list[str], dict[str, list[str]]]:
    """The shape files, and the pictures of each folder that is a view set."""
    files, models = [], []
    albums: dict[str, list[str]] = defaultdict(list)
    present = set(names)
    for name in names:
        suffix = read.suffix_of(name)
        if suffix in pictures.SUFFIXES:
            albums[name.rpartition("/")[0]].append(name)
        elif suffix not in read.SUFFIXES and read.UNREAD.search(name):
            skipped.append((name, read.why_unread(suffix)))
            models.append(name)
        elif suffix == ".zip":
            skipped.append((name, "a zip inside the data is not opened. Unzip it, or give it by itself"))
        elif suffix in (".txt", ".csv"):
            try:
                if not PAPERWORK.fullmatch(_file(name)) and table.holds_points(source.load(name, HEAD_BYTES)):
                    files.append(name)
            except limits.REFUSED as error:
                skipped.append((name, str(error)))
        elif suffix in read.SUFFIXES:
            grid = suffix == ".binvox" and SHAPENET_GRID.fullmatch(name)
            if not (grid and f"{grid[1]}.obj" in present):
                files.append(name)
    above_models = _ancestors(files + models)
    views = {
        folder: members
        for folder, members in albums.items()
        if folder not in above_models and not _is_artwork(folder, above_models)
    }
    above_views = _ancestors([folder for folder in views if folder])
    return files, {folder: members for folder, members in views.items() if folder not in above_views}


def _ancestors(names: list[str]) -> set[str]:
    found: set[str] = set()
    for name in names:
        while (name := name.rpartition("/")[0]) not in found:
            found.add(name)
    return found


def _is_artwork(folder: str, above_models: set[str]) -> bool:
    """Whether the folder, or one above it, is a folder of textures that lies beside models."""
    parts = folder.split("/")
    return any(
        ARTWORK.fullmatch(part)
        and "/".join(parts[:i]) in above_models
        and "/".join(parts[: i + 1]) not in above_models
        for i, part in enumerate(parts)
    )


def _file_entries(source: Source, name: str) -> list[Entry]:
    suffix = read.suffix_of(name)
    if suffix not in read.SUFFIXES:
        raise ShapeError(read.why_unread(suffix))
    if suffix in hdf5.SUFFIXES:
        return _hdf5_entries(source, name)
    members = [name, *gltf.companions(source, name)] if suffix in gltf.SUFFIXES else [name]
    return [_entry(source, name, members, partial(read.read_file, source, name))]


def _hdf5_entries(source: Source, name: str) -> list[Entry]:
    """One entry a row. PointNet's `shape_names.txt`, if it lies beside the file, names the classes."""
    stamp, sets = source.stamp(name), hdf5.PointSets(source, name)
    try:
        classes = dict(enumerate(as_utf8(source.load(source.beside(name, "shape_names.txt"))).split()))
    except ShapeError:
        classes = {}

    def row_digest(row: int) -> str:
        return digest([sets.points(row).tobytes()])

    entries = [
        Entry(f"{name}/{row}", stamp, partial(sets.read, row), partial(row_digest, row))
        for row in range(sets.count)
    ]
    for entry, value in zip(entries, sets.labels):
        label = classes.get(value, value)
        entry.label = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    return entries


def _split_hdf5(entries: list[Entry]) -> None:
    """PointNet's files name their split, as in `ply_data_train0.h5`. That too must cover every shape."""
    found = [HDF5_SPLIT.search(entry.name) for entry in entries]
    if all(found):
        for entry, match in zip(entries, filter(None, found)):
            entry.split = entry.split or SPLITS[match[1].lower()]


def _view_entry(source: Source, name: str, members: list[str]) -> Entry:
    members = sorted(members, key=pictures.name_order)
    return _entry(source, name, members, partial(read.read_views, source, members))


def _entry(source: Source, name: str, members: list[str], reader: Callable[[], Shape]) -> Entry:
    stamp = " ".join(map(source.stamp, members))
    if len(members) > 1:
        stamp = digest([stamp.encode()])
    return Entry(name, stamp, reader, lambda: digest(map(source.load, members)))


def _assign(entries: list[Entry], homes: list[list[str]]) -> None:
    """Give each entry the split and the class that its folders `homes` name."""
    depth = _split_depth(homes)
    shared = {tuple(home) for entry, home in zip(entries, homes) if not GENERIC.fullmatch(_file(entry.name))}
    paths = []
    for entry, home in zip(entries, homes):
        path = list(home)
        if depth is not None:
            entry.split = SPLITS[path.pop(depth).lower()]
        if tuple(home) not in shared:
            path = path[: -2 if path and path[-1].lower() == "models" else -1]
        paths.append(path)
    # Folders that wrap everything, such as a zip's top folder, are no class, unless there is no other.
    level = 0
    while len({tuple(path[: level + 1]) for path in paths}) == 1 and any(
        len(path) > level + 1 for path in paths
    ):
        level += 1
    for entry, path in zip(entries, paths):
        if entry.label is None and len(path) > level:
            entry.label = path[level]


def _split_depth(homes: list[list[str]]) -> int | None:
    """The depth at which split folders cover every file. Of several, the one that tells most apart."""
    levels = [{part.lower() for part in level} for level in zip(*homes)]
    depths = [depth for depth, level in enumerate(levels) if level <= SPLITS.keys()]
    return max(depths, key=lambda depth: (len(levels[depth]), depth), default=None)
