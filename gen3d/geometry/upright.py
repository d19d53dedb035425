"""Which way a shape probably stands, judged from the shape alone."""

import numpy as np

from gen3d.formats.shapes import Mesh
from gen3d.geometry.triangles import normals_and_areas
from gen3d.geometry.voxelise import fill, voxelise

_CELLS = 23
_REACH = 0.9973  # not a round number, so that faces at round fractions of the size miss the cells' walls
_TIE = 0.01  # by which each direction is preferred to the next, so that rounding never chooses


def upright_poses(mesh: Mesh) -> np.ndarray:
    """Six rotations [6, 3, 3] that each turn one of ±X, ±Y and ±Z up, the likeliest first.

    `mesh` lies along its own axes. Things tend to stand on a wide base, with their bulk off the floor,
    to have level faces, and to have no mirror symmetry from top to bottom. X becomes the more symmetric
    of the level axes.
    """
    from scipy.ndimage import gaussian_filter

    low, high = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
    half = np.maximum(high - low, 1e-3 * (high - low).max()) / 2
    solid = fill(voxelise(Mesh((mesh.vertices - (low + high) / 2) * (_REACH / half), mesh.faces), _CELLS))
    soft = gaussian_filter(solid.astype(np.float32), 0.7, mode="constant")
    asymmetry = [np.linalg.norm(soft - np.flip(soft, axis)) for axis in range(3)] / np.sqrt(
        2 * (soft**2).sum()
    )
    normals, areas = normals_and_areas(mesh)
    level = areas @ ((np.abs(normals) > 0.99) / 2 - (np.abs(normals) < 0.02) / 3) / areas.sum()

    poses = []
    scores: list[float] = []
    for sign in (1, -1):
        for axis in range(3):
            layers = np.moveaxis(solid, axis, 0)[::sign]
            bulk = np.average((np.arange(_CELLS) + 0.5) / _CELLS, weights=layers.sum(axis=(1, 2)))
            scores.append(asymmetry[axis] + level[axis] + _width(layers[0]) + bulk - _TIE * len(scores) / 2)
            first, second = (other for other in range(3) if other != axis)
            back = np.eye(3)[first if asymmetry[first] > asymmetry[second] + _TIE else second]
            up = sign * np.eye(3)[axis]
            poses.append([np.cross(back, up), back, up])
    return np.array(poses)[np.argsort(scores)[::-1]]


def _width(layer: np.ndarray) -> float:
    """The side, as a share of the grid's, of a square as large as a rectangle around `layer` [R, R]."""
    i, j = np.nonzero(layer)
    if not len(i):
        return 0.0
    square, diagonal = (np.ptp(i) + 1) * (np.ptp(j) + 1), (np.ptp(i + j) + 1) * (np.ptp(i - j) + 1) / 2
    return float(np.sqrt(min(square, diagonal))) / len(layer)
