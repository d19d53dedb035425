"""What every model can do: turn shapes into vectors."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gen3d.data.dataset import Dataset
from gen3d.data.prepare import from_shapes, open_data, report_skipped
from gen3d.errors import Gen3dError, unknown
from gen3d.formats.read import from_object, read
from gen3d.formats.shapes import Shape
from gen3d.settings import Resolution

# A path to a file, folder, zip or prepared dataset; a trimesh object or an array; or a list of those.
Shapes = Any


@dataclass(frozen=True)
class Embedding:
    names: list[str]
    features: np.ndarray  # [N, at most 256], of unit length: compare them by cosine
    descriptors: np.ndarray  # [N, wider]: for a linear classifier


class Model:
    recipe: str
    resolution: Resolution
    up: str  # for files whose format fixes no axis
    sources: list[str]  # what it can read a shape from, besides "all"
    plain_width = 0  # where there is a graph step: how many of the features come before it
    pose_free = False  # its features are the same however a shape is turned

    @property
    def fingerprint(self) -> str:
        """Changes whenever the features would."""
        raise NotImplementedError

    def save(self, folder: Path) -> None:
        """Write a copy that `gen3d.load` opens."""
        raise NotImplementedError

    def vectors_by_source(
        self, data: Dataset, sources: list[str]
    ) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Features and descriptors from each source. A row means nothing where its shape lacks that."""
        raise NotImplementedError

    def prepare(self, shapes: Shapes, up: str | None = None, classes: Sequence[str] | None = None) -> Dataset:
        """Shapes in any form, as a dataset of this model's resolution."""
        if up not in (None, "x", "y", "z"):
            raise unknown("up axis", str(up), "xyz")
        if isinstance(shapes, Dataset):
            return shapes
        if isinstance(shapes, str | os.PathLike):
            return open_data(shapes, self.resolution, up, self.up, classes)
        items = shapes if isinstance(shapes, list | tuple) else [shapes]
        paths = [isinstance(item, str | os.PathLike) for item in items]
        loaded = [read(item) if is_path else from_object(item) for item, is_path in zip(items, paths)]
        names = [str(item if is_path else i) for i, (item, is_path) in enumerate(zip(items, paths))]
        return from_shapes(loaded, self.resolution, up or self.up, names)

    def needs(self, source: str) -> list[str]:
        """A shape must have one of these to be read from `source`."""
        if source != "all" and source not in self.sources:
            raise unknown("source for this run", source, ["all", *self.sources])
        return self.sources if source == "all" else [source]

    def check(self, data: Dataset, source: str) -> None:
        needed = self.needs(source)
        for record in data.records:
            if not set(needed) & set(record.representations):
                raise Gen3dError(f"{record.name} is a set of pictures, so it has no {' or '.join(needed)}.")

    def readable(self, data: Dataset, source: str) -> Dataset:
        """Without the shapes that lack `source`, which join the skipped ones. None left is an error."""
        needed = self.needs(source)
        kept = data.having(needed)
        if not len(kept):
            self.check(data, source)
        lost = [(name, f"it has no {' or '.join(needed)}") for name in sorted({*data.names} - {*kept.names})]
        report_skipped(lost)
        return replace(kept, skipped=data.skipped + lost)

    def describe(self, shapes: Shapes, source: str = "all", up: str | None = None) -> Embedding:
        """Names, features and descriptors, as `gen3d embed` writes them."""
        self.needs(source)
        data = self.prepare(shapes, up)
        self.check(data, source)
        return Embedding(data.names, *self.vectors_by_source(data, [source])[source])

    def embed(self, shapes: Shapes, source: str = "all", up: str | None = None) -> np.ndarray:
        """Unit features [N, D], one row per shape."""
        return self.describe(shapes, source, up).features

    def features(self, shapes: Sequence[Shape], up: str | None = None) -> np.ndarray:
        """The unit vectors that an index keeps, for shapes that have been read."""
        return self.embed(from_shapes(shapes, self.resolution, up or self.up))
