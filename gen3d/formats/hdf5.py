"""Many point clouds in one HDF5 file, as PointNet's `data` [N, P, 3] and `label` [N]."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from gen3d.errors import ShapeError
from gen3d.formats import build, limits
from gen3d.formats.shapes import Shape
from gen3d.formats.sources import Source

SUFFIXES = (".h5", ".hdf5")
POINTS = ("data", "points", "point_cloud", "pointcloud", "xyz", "pos")
LABELS = ("label", "labels")
BLOCK_BYTES = 2**26  # chunks span many rows, so rows are unpacked a block at a time
_LOCK = threading.Lock()


class PointSets:
    """The clouds of one file. `labels` has each one's class, if the file gives them."""

    def __init__(self, source: Source, name: str) -> None:
        self._source, self._name = source, name
        with self._open() as file:
            points, labels = _dataset(file, POINTS), _dataset(file, LABELS)
            if points is None or points.ndim not in (2, 3) or points.shape[-1] < 3 or not points.size:
                raise ShapeError(f"it has no array [N, P, 3] named {', '.join(POINTS)}")
            if points.dtype.kind not in "iuf":
                raise ShapeError(f"its points are of type {points.dtype}, not numbers")
            self.count: int = len(points) if points.ndim == 3 else 1
            limits.check(self.count, limits.HDF5_ROWS, "shapes")
            limits.check(points.shape[-2], limits.POINTS, "points in a shape")
            self._rows: int = max(1, BLOCK_BYTES * self.count // points.nbytes)
            given = labels[()] if labels is not None and labels.size == self.count else ()
            self.labels: list[Any] = np.reshape(given, -1).tolist()

    def points(self, row: int) -> np.ndarray:
        """One row's points [P, 3], as stored."""
        with _LOCK:
            return _block(self, row // self._rows)[row % self._rows]

    def read(self, row: int) -> Shape:
        """One row's cloud."""
        return build.cloud(self.points(row).astype(np.float64))

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            import h5py
        except ImportError:
            raise ShapeError("reading HDF5 needs the extra [hdf5]: pip install h5py") from None
        try:
            with self._source.open(self._name) as stream, h5py.File(stream) as file:
                yield file
        except (OSError, RuntimeError, ValueError, LookupError, TypeError, ArithmeticError) as error:
            raise ShapeError(f"it is cut off, or not HDF5 ({error})") from None


@lru_cache(maxsize=3)
def _block(sets: PointSets, block: int) -> np.ndarray:
    with sets._open() as file:
        points = _dataset(file, POINTS)
        return (
            points[block * sets._rows : (block + 1) * sets._rows, :, :3]
            if points.ndim == 3
            else points[:, :3][None]
        )


def _dataset(file: Any, names: tuple[str, ...]) -> Any:
    """The first array with one of the names, or None. It must lie in this file, and truly be there."""
    import h5py

    for name in names:
        link = file.get(name, getlink=True)
        if link is None:
            continue
        found = file[name] if isinstance(link, h5py.HardLink) else None
        if isinstance(found, h5py.Group):
            continue
        if found is None or found.is_virtual or found.external:
            raise ShapeError(f"its '{name}' is a link to data elsewhere, which is not followed")
        chunk = found.dtype.itemsize * int(np.prod(found.chunks or 1))
        limits.check_expansion(
            min(found.id.get_storage_size(), file.id.get_filesize()), max(found.nbytes, chunk)
        )
        return found
    return None
