"""Triangles for shapes that have none, so that one voxeliser and one rasteriser serve every kind."""

import numpy as np

from gen3d.errors import ShapeError
from gen3d.formats.shapes import Mesh, PointCloud, VoxelGrid
from gen3d.geometry.frame import Frame
from gen3d.geometry.surface import contour
from gen3d.geometry.voxelise import fill

_MOST_SPLATS = 8192
_NEIGHBOURS = 12
_CORNERS = 6
_MOST_CELLS = 128  # along a side
_INSET = 0.2  # the surface that made a grid ran through its outer cells, not around them


def unit_mesh(shape: Mesh | PointCloud | VoxelGrid, up: str) -> tuple[Frame, Mesh]:
    """The shape's frame, and its surface in that frame. The shape's own up axis wins over `up`."""
    up = shape.up or up
    if isinstance(shape, PointCloud):
        frame = Frame.around(shape.points, up)
        return frame, _splats(frame.to_unit(pick_points(shape.points, min(len(shape.points), _MOST_SPLATS))))
    mesh = shape if isinstance(shape, Mesh) else _grid_surface(shape)
    frame = Frame.around(mesh.vertices, up)
    return frame, Mesh(frame.to_unit(mesh.vertices), mesh.faces)


def pick_points(points: np.ndarray, count: int) -> np.ndarray:
    """`count` of `points` [P, 3] in a fixed random order. None repeats until all have been used."""
    order = np.random.default_rng(0).choice(len(points), min(count, len(points)), replace=False)
    return points[np.resize(order, count)]


def coarsened(grid: VoxelGrid, most: int) -> VoxelGrid:
    """The grid cut to its filled cells, which are then merged until no side has more than `most`."""
    if not grid.cells.any():
        raise ShapeError("The voxel grid has no filled cells.")
    spans = [np.flatnonzero(grid.cells.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    cells = grid.cells[tuple(slice(span[0], span[-1] + 1) for span in spans)]
    step = -(-max(cells.shape) // most)
    for axis in range(3):
        cells = np.logical_or.reduceat(cells, np.arange(0, cells.shape[axis], step), axis=axis)
    origin = grid.origin + grid.cell * np.array([span[0] for span in spans])
    return VoxelGrid(cells, origin, grid.cell * step, grid.up)


def fill_leaky(shell: np.ndarray) -> np.ndarray:
    """`fill` for a cloud's shell, which has pinholes. Cavities are found inside a thickened copy of it."""
    from scipy.ndimage import binary_dilation

    thick = binary_dilation(shell)
    return fill(shell | binary_dilation(fill(thick) & ~thick, np.ones((3, 3, 3))))


def _grid_surface(grid: VoxelGrid) -> Mesh:
    grid = coarsened(grid, _MOST_CELLS)
    mesh = contour(np.where(fill(grid.cells), np.float32(_INSET), np.float32(-1)))
    return Mesh(grid.origin + grid.cell * mesh.vertices, mesh.faces)


def _splats(points: np.ndarray) -> Mesh:
    """A hexagon at each of `points` [P, 3], in the plane of its neighbours and as wide as they are sparse.

    A corner reaches no farther than the neighbours do on its side, which keeps edges and thin parts slim.
    """
    from scipy.spatial import KDTree

    points = np.unique(points, axis=0)
    distances, nearest = KDTree(points).query(points, k=range(1, min(_NEIGHBOURS, len(points)) + 1))
    offsets = points[nearest] - points[:, None]  # [P, K, 3]
    tangents = _tangents(offsets, nearest)
    angles = 2 * np.pi * np.arange(_CORNERS) / _CORNERS
    directions = np.stack([np.sin(angles), np.cos(angles)], axis=1) @ tangents
    radius = 0.7 * np.minimum(distances[:, -1:], 2 * np.median(distances[:, -1]))  # strays stay small
    reach = np.clip((directions @ offsets.transpose(0, 2, 1)).max(axis=2), 0.05 * radius, radius)
    corners = points[:, None] + reach[:, :, None] * directions
    fan = np.array([[0, corner, corner + 1] for corner in range(1, _CORNERS - 1)])
    faces = _CORNERS * np.arange(len(points))[:, None, None] + fan
    return Mesh(corners.reshape(-1, 3), faces.reshape(-1, 3).astype(np.int32))


def _tangents(offsets: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """Two tangents [P, 2, 3] at each point, from the `offsets` [P, K, 3] to its `nearest` [P, K].

    The planes fitted around its neighbours are blended by how well they suit it. That keeps creases
    sharp, and steadies the normals where the two sides of a thin part mingle.
    """
    spread = offsets - offsets.mean(axis=1, keepdims=True)
    scatters = spread.transpose(0, 2, 1) @ spread / nearest.shape[1]
    variances, axes = np.linalg.eigh(scatters)
    misfits = np.abs(variances[nearest, 0]) + np.square((offsets * axes[nearest, :, 0]).sum(axis=2))
    blended = np.einsum("pk,pkij->pij", 1 / (misfits + 1e-14), scatters[nearest])
    return np.linalg.eigh(blended)[1].transpose(0, 2, 1)[:, 1:]
