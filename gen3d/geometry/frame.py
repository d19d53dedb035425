"""The unit frame that all representations of a shape share, and the way back to the file's own."""

from dataclasses import dataclass, replace

import numpy as np

from gen3d.errors import ShapeError
from gen3d.formats.axes import UPRIGHT
from gen3d.formats.shapes import Mesh, PointCloud, Shape, VoxelGrid


@dataclass(frozen=True, eq=False)
class Frame:
    """Where a shape lies in its file.

    In the unit frame Z is up, the bounding box is centred on 0 and the farthest vertex is on the unit
    sphere. `centre` float64 [3] and `scale`, that sphere's radius, are in the file's units and axes.
    """

    centre: np.ndarray
    scale: float
    up: str

    @classmethod
    def around(cls, points: np.ndarray, up: str) -> "Frame":
        """The frame of `points` [P, 3]."""
        columns = np.ascontiguousarray(points.T, dtype=np.float64)  # reductions are faster along rows
        centre = (columns.min(axis=1) + columns.max(axis=1)) / 2
        scale = float(np.sqrt(np.square(columns - centre[:, None]).sum(axis=0).max()))
        if not 0 < scale < np.inf:
            raise ShapeError("The shape has no size: its points coincide or are not finite.")
        return cls(centre, scale, up)

    def to_unit(self, points: np.ndarray) -> np.ndarray:
        """Points [..., 3] of the file, in the unit frame."""
        return (points - self.centre) @ (UPRIGHT[self.up].T / self.scale)

    def from_unit(self, points: np.ndarray) -> np.ndarray:
        """Points [..., 3] of the unit frame, in the file's."""
        return points @ (UPRIGHT[self.up] * self.scale) + self.centre


def grid_from_unit(cells: np.ndarray, frame: Frame) -> VoxelGrid:
    """`cells` bool [R, R, R] over the unit frame's [-1, 1]³, in the file's axes, position and scale."""
    turned = _turned_cells(cells, UPRIGHT[frame.up].T)
    return VoxelGrid(turned, frame.centre - frame.scale, 2 * frame.scale / len(cells))


def transformed(shape: Shape, rotation: np.ndarray) -> Shape:
    """The shape turned about the origin: each point p goes to `rotation` [3, 3] @ p.

    A grid is resampled unless the turn is made of quarter turns. Pictures cannot turn and stay as they are.
    """
    rotation = np.asarray(rotation, dtype=np.float64)
    if isinstance(shape, Mesh):
        return replace(shape, vertices=shape.vertices @ rotation.T)
    if isinstance(shape, PointCloud):
        return replace(shape, points=shape.points @ rotation.T)
    if isinstance(shape, VoxelGrid):
        cells = _turned_cells(shape.cells, rotation)
        middle = rotation @ (shape.origin + shape.cell * np.array(shape.cells.shape) / 2)
        return replace(shape, cells=cells, origin=middle - shape.cell * np.array(cells.shape) / 2)
    return shape


def _turned_cells(cells: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """`cells` [X, Y, Z] turned about their middle, in a grid just large enough."""
    from scipy import ndimage

    before = np.array(cells.shape)
    after = np.ceil(np.abs(rotation) @ before - 1e-6).astype(int)
    offset = (before - 1) / 2 - rotation.T @ ((after - 1) / 2)
    return ndimage.affine_transform(cells, rotation.T, offset, tuple(after), order=0, mode="grid-constant")
