"""An index on disk: its shapes, their vectors, and a copy of the model that made them.

`index.json` names the other parts, and is replaced last. Until then the previous index is whole.
"""

import re
import shutil
import uuid
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from gen3d import storage
from gen3d.data.discovery import Entry, find
from gen3d.errors import Gen3dError, ShapeError
from gen3d.formats.read import suffix_of
from gen3d.formats.shapes import Shape
from gen3d.models.graph import NeighbourGraph, whiten

MANIFEST = "index.json"
LOCK = ".lock"
_PART = re.compile(r"(model-|vectors-|\.draft-)[0-9a-f]{12}(\.safetensors|\.json)?")


class Item(NamedTuple):
    """One indexed shape. `split` is set only where folders name it."""

    name: str
    split: str | None
    stamp: str
    digest: str


@dataclass(frozen=True, eq=False)
class Index:
    """Row i of each array belongs to `items[i]`.

    The arrays are `features` [N, D], `signatures` [N, SIGNATURE] and `neighbours` [N, K]. Where
    features depend on pose, there are also `sketches` and `principal_sketches` [N, SIDE³], and the
    principal `axes` [N, 3, 3]. Where they do not, there may be a `whitening`, which has no
    row per item. `model` names the folder of the model's copy.
    """

    folder: Path
    source: Path
    up: str
    fingerprint: str
    model: str
    items: list[Item]
    arrays: dict[str, np.ndarray]

    @cached_property
    def graph(self) -> NeighbourGraph:
        return NeighbourGraph(
            whiten(self.arrays["features"], self.arrays.get("whitening")), self.arrays["neighbours"]
        )

    def scores(self, query: np.ndarray, first: int | None = None) -> np.ndarray:
        """How like a query's features [D] each shape is [N]. The row `first` goes before all others."""
        return self.graph.scores(whiten(query, self.arrays.get("whitening")), first)

    @cached_property
    def rows(self) -> dict[str, int]:
        """The row of each name."""
        return {item.name: row for row, item in enumerate(self.items)}

    @cached_property
    def _contents(self) -> dict[tuple[str, str], int]:
        return {(item.digest, suffix_of(item.name)): row for row, item in enumerate(self.items)}

    def row_like(self, name: str, digest: str) -> int | None:
        """The row of a file with this content: the one of the same name, if there is a choice."""
        row = self.rows.get(name)
        if row is not None and self.items[row].digest == digest:
            return row
        return self._contents.get((digest, suffix_of(name)))


def open_index(path: storage.PathLike) -> Index:
    """The index in a folder. It stays in memory until it changes on disk."""
    manifest = Path(path, MANIFEST)
    if not manifest.is_file():
        raise Gen3dError(f"{path} is not a gen3d index. Make one with `gen3d index RUN SHAPES --out INDEX`.")
    status = manifest.stat()
    return _read(manifest.parent.resolve(), (status.st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=2)
def _read(folder: Path, _state: tuple[int, ...]) -> Index:
    manifest = storage.read_manifest(folder / MANIFEST, "index")
    try:
        arrays = load_file(folder / manifest["vectors"])
    except (FileNotFoundError, SafetensorError):
        raise Gen3dError(
            f"The vectors in {folder} are missing or cut short. Delete it and index again."
        ) from None
    items = [Item(*item) for item in manifest["items"]]
    source, up, fingerprint, model = (manifest[key] for key in ("source", "up", "fingerprint", "model"))
    return Index(folder, Path(source), up, fingerprint, model, items, arrays)


def new_part(kind: str) -> str:
    """A name for a "model" or for "vectors" that no earlier state of the index has used."""
    return f"{kind}-{uuid.uuid4().hex[:12]}"


def write_index(index: Index) -> None:
    """Make `index` the content of its folder, where its model already lies, and drop older parts."""
    vectors = new_part("vectors") + ".safetensors"
    storage.write_bytes(index.folder / vectors, save(index.arrays))
    facts = {key: str(getattr(index, key)) for key in ("source", "up", "fingerprint", "model")}
    storage.write_manifest(
        index.folder / MANIFEST, "index", facts | {"vectors": vectors, "items": index.items}
    )
    for part in index.folder.iterdir():
        if _PART.fullmatch(part.name) and part.name not in (vectors, index.model):
            if part.is_dir():
                shutil.rmtree(part, ignore_errors=True)
            else:
                part.unlink()


def claim_folder(folder: Path) -> None:
    """Make `folder` for an index, refusing one that holds anything but an index or the start of one."""
    if folder.is_dir() and not (folder / MANIFEST).exists():
        for part in folder.iterdir():
            if not (part.name in (storage.MARKER, LOCK) or _PART.fullmatch(part.name)):
                raise Gen3dError(f"{folder} holds other files, such as {part.name}. Choose another --out.")
    storage.output_folder(folder)


class Originals:
    """The files that an index was made from, where they are still as they were."""

    def __init__(self, index: Index) -> None:
        self._items = index.items
        self._entries: dict[str, Entry] = {}
        if index.source.exists():
            self._entries = {entry.name: entry for entry in find(index.source).entries}

    def entry(self, row: int) -> Entry:
        """The entry of a row, or a ShapeError if its file has changed or gone."""
        item = self._items[row]
        entry = self._entries.get(item.name)
        if entry is None:
            raise ShapeError("the file is gone")
        if entry.stamp != item.stamp and entry.digest() != item.digest:
            raise ShapeError("the file has changed since it was indexed")
        return entry

    def read(self, row: int) -> Shape:
        return self.entry(row).read()
