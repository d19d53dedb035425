"""The four kinds of shape, in their file's own units and axes."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles: `vertices` float64 [V, 3], all of them used, and `faces` int32 [F, 3]."""

    kind: ClassVar[str] = "mesh"
    vertices: np.ndarray
    faces: np.ndarray
    up: str | None = None  # "x", "y" or "z" where the file's format fixes it


@dataclass(frozen=True, eq=False)
class PointCloud:
    """`points` float64 [P, 3]."""

    kind: ClassVar[str] = "points"
    points: np.ndarray
    up: str | None = None


@dataclass(frozen=True, eq=False)
class VoxelGrid:
    """`cells` bool [X, Y, Z]. Cell (i, j, k) has its lowest corner at `origin + cell * (i, j, k)`."""

    kind: ClassVar[str] = "voxels"
    cells: np.ndarray
    origin: np.ndarray
    cell: float
    up: str | None = None


@dataclass(frozen=True, eq=False)
class ViewSet:
    """Grey uint8 pictures [H, W] of one shape, in name order, on a background of 0."""

    kind: ClassVar[str] = "views"
    images: tuple[np.ndarray, ...]
    up: str | None = None


Shape = Mesh | PointCloud | VoxelGrid | ViewSet
