"""A prepared dataset: arrays of every representation, and a record for each shape."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from gen3d.data.discovery import Entry, find
from gen3d.errors import Gen3dError, unknown
from gen3d.formats.shapes import Shape
from gen3d.geometry.frame import Frame
from gen3d.settings import Resolution


def layout(resolution: Resolution) -> dict[str, tuple[str, tuple[int, ...]]]:
    """Each array's type and the shape of one row. Grids hold eight cells a byte."""
    grid = ("u1", (resolution.voxels**3 // 8,))
    views = ("u1", (12, resolution.image, resolution.image))
    return {"shell": grid, "solid": grid, "points": ("<f2", (resolution.points, 3)), "views": views}


def split_of(named: str | None, digest: str, holdout: float = 0.0) -> str:
    """The split that folders named or else the content gives, less the part held out of `train`."""
    first, second = (int(digest[at : at + 6], 16) / 16**6 for at in (0, 6))
    split = named or ("train" if first < 0.85 else "val" if first < 0.9 else "test")
    return "val" if split == "train" and second < holdout else split


def class_list(classes: str | Sequence[str] | None) -> list[str] | None:
    names = classes.split(",") if isinstance(classes, str) else classes or ()
    return sorted({name.strip() for name in names} - {""}) or None


def check_classes(classes: Sequence[str] | None, labels: Sequence[str | None]) -> None:
    known = {label for label in labels if label is not None}
    for name in sorted(set(classes or ()) - known):
        raise unknown("class", name, known)


@dataclass(frozen=True)
class Record:
    """Where a prepared shape came from, and how to put it back."""

    name: str
    label: str | None
    split: str | None  # only where folders name it
    stamp: str
    digest: str
    kind: str
    centre: Sequence[float]
    scale: float
    up: str
    representations: Sequence[str]

    @property
    def frame(self) -> Frame:
        return Frame(np.array(self.centre), self.scale, self.up)


@dataclass(frozen=True)
class Dataset:
    """Shape `i` is `records[i]`, and row `rows[i]` of each array."""

    records: list[Record]
    rows: np.ndarray
    arrays: dict[str, np.ndarray]
    resolution: Resolution
    up: str
    source: Path | None = None
    skipped: list[tuple[str, str]] = field(default_factory=list)
    held: Sequence[Shape] = ()  # by row, for shapes that came from memory

    def __len__(self) -> int:
        return len(self.records)

    @property
    def names(self) -> list[str]:
        return [record.name for record in self.records]

    @property
    def labels(self) -> list[str | None]:
        return [record.label for record in self.records]

    @property
    def fingerprint(self) -> str:
        """The same for the same shapes, whatever their names and order."""
        return hashlib.sha256("".join(sorted(record.digest for record in self.records)).encode()).hexdigest()

    def subset(self, ids: Sequence[int] | np.ndarray) -> "Dataset":
        ids = np.asarray(ids, int)
        return replace(self, records=[self.records[i] for i in ids], rows=self.rows[ids])

    def joined(self, *others: "Dataset") -> "Dataset":
        """With other parts of the same dataset after it."""
        records = [record for part in (self, *others) for record in part.records]
        return replace(self, records=records, rows=np.concatenate([part.rows for part in (self, *others)]))

    def where(self, keep: Callable[[Record], bool]) -> "Dataset":
        return self.subset([i for i, record in enumerate(self.records) if keep(record)])

    def having(self, representations: Sequence[str]) -> "Dataset":
        """The shapes that have at least one of these."""
        return self.where(lambda record: any(name in record.representations for name in representations))

    def split(self, name: str, holdout: float = 0.0) -> "Dataset":
        return self.where(lambda record: name in ("all", split_of(record.split, record.digest, holdout)))

    def of_classes(self, classes: Sequence[str] | None) -> "Dataset":
        check_classes(classes, self.labels)
        return self.where(lambda record: not classes or record.label in classes)

    def by_content(self) -> "Dataset":
        """In an order that owes nothing to names or labels."""
        return self.subset(np.argsort([record.digest for record in self.records], kind="stable"))

    def cells(self, which: str = "solid") -> np.ndarray:
        """The `shell` or `solid` grids, bool [N, R, R, R]."""
        side = self.resolution.voxels
        return np.unpackbits(self.arrays[which][self.rows], axis=1).view(bool).reshape(-1, side, side, side)

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        return {entry.name: entry for entry in find(self.source).entries} if self.source else {}

    def shapes(self) -> Iterator[Shape]:
        """The shapes at full resolution, read again from their files."""
        for record, row in zip(self.records, self.rows):
            if self.held:
                yield self.held[row]
                continue
            entry = self._entries.get(record.name)
            if entry is None or (entry.stamp != record.stamp and entry.digest() != record.digest):
                raise Gen3dError(f"{record.name} in {self.source} has changed or gone since it was prepared.")
            yield entry.read()
