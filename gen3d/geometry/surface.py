"""Grids to closed, smooth meshes."""

import numpy as np
from numba import njit

from gen3d.formats.shapes import Mesh
from gen3d.geometry.triangles import arrays
from gen3d.geometry.voxelise import fill

try:
    import mcubes
except ImportError:  # PyMCubes has no wheels for the newest Pythons
    mcubes = None

_MARGIN = 0.1  # the least size of a signed value, which keeps vertices off the cell centres and so apart
_SPECK_SHARE = 0.05  # a speck has under this share of the largest part's cells,
_SPECK_LENGTH = 1 / 8  # and spans under this share of the grid
_TAUBIN_STEPS = np.tile([0.65, -0.68], 10)
_PAD = 3


def to_mesh(field: np.ndarray, level: float) -> Mesh | None:
    """The surface where `field` [R, R, R], probabilities or booleans over [-1, 1]³, crosses `level`.

    Closed cavities are filled and floating specks dropped. The mesh is closed and faces outward.
    Returns None when no cell is above the level.
    """
    field = np.asarray(field, dtype=np.float32)
    above = field > level
    if not above.any():
        return None
    solid = _without_specks(fill(above))
    # Either side of the level spans 0 to 1, so that a sure cell keeps its size at any level.
    sureness = np.abs(field - level) / np.where(above, max(1 - level, 1e-6), max(level, 1e-6))
    sureness = np.where(solid == above, np.fmax(np.minimum(sureness, 1), _MARGIN), 1)
    mesh = contour(np.where(solid, sureness, -sureness))
    return Mesh(mesh.vertices * (2 / len(field)) - 1, mesh.faces)


def contour(signed: np.ndarray) -> Mesh:
    """The smoothed surface around the positive cells of `signed` [X, Y, Z], which is never near zero.

    Cell (i, j, k) has its centre at (i, j, k) + 0.5. Beyond the grid the value is -1.
    """
    inside = signed > 0
    spans = [np.flatnonzero(inside.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    padded = np.pad(signed, _PAD, constant_values=-1)
    block = padded[tuple(slice(span[0], span[-1] + 2 * _PAD + 1) for span in spans)]
    vertices, faces = arrays(_marching_cubes(block[2:-2, 2:-2, 2:-2]))
    vertices += 2
    _smooth(vertices, faces, np.ascontiguousarray(block > 0), _TAUBIN_STEPS)
    return Mesh(vertices + [span[0] - _PAD + 0.5 for span in spans], faces)


def _marching_cubes(signed: np.ndarray) -> Mesh:
    """Outward triangles in index coordinates. Positive cells that share an edge are joined."""
    if mcubes is not None:
        vertices, faces = mcubes.marching_cubes(np.ascontiguousarray(signed, dtype=np.float64), 0.0)
        return Mesh(vertices, faces)
    from skimage.measure import marching_cubes

    vertices, faces, _, _ = marching_cubes(-signed, 0.0, method="lorensen")
    return Mesh(vertices, faces)


def _without_specks(solid: np.ndarray) -> np.ndarray:
    from scipy import ndimage

    parts, count = ndimage.label(solid, structure=np.ones((3, 3, 3)))
    if count == 1:
        return solid
    sizes = np.bincount(parts[solid])[1:]
    lengths = np.array([max(side.stop - side.start for side in box) for box in ndimage.find_objects(parts)])
    kept = (sizes >= _SPECK_SHARE * sizes.max()) | (lengths >= _SPECK_LENGTH * len(solid))
    return np.append(False, kept)[parts]


@njit(cache=True, nogil=True, error_model="numpy")
def _smooth(vertices: np.ndarray, faces: np.ndarray, inside: np.ndarray, steps: np.ndarray) -> None:
    """Taubin smoothing in place, with each vertex held near the grid edge that it was made on.

    Where a part is only one or two cells thick, its vertices may move out but not in.
    """
    low, high = np.empty(vertices.shape), np.empty(vertices.shape)
    for vertex in range(len(vertices)):
        point = vertices[vertex]
        i, j, k = int(point[0] + 1e-3), int(point[1] + 1e-3), int(point[2] + 1e-3)
        di, dj, dk = int(point[0] - i > 1e-3), int(point[1] - j > 1e-3), int(point[2] - k > 1e-3)
        for axis in range(3):
            low[vertex, axis], high[vertex, axis] = point[axis] - 0.3, point[axis] + 0.3
        axis = dj + 2 * dk
        start = int(point[axis])
        low[vertex, axis], high[vertex, axis] = start + 0.08, start + 0.92
        if inside[i, j, k]:
            if not (inside[i - di, j - dj, k - dk] and inside[i - 2 * di, j - 2 * dj, k - 2 * dk]):
                low[vertex, axis] = point[axis]
        elif not (inside[i + 2 * di, j + 2 * dj, k + 2 * dk] and inside[i + 3 * di, j + 3 * dj, k + 3 * dk]):
            high[vertex, axis] = point[axis]

    sums = np.zeros((len(vertices), 4))  # of each vertex's neighbours, and their count
    for step in steps:
        for face in range(len(faces)):
            for corner in range(3):  # on a closed surface each neighbour comes next exactly once
                here, there = faces[face, corner], faces[face, (corner + 1) % 3]
                for axis in range(3):
                    sums[here, axis] += vertices[there, axis]
                sums[here, 3] += 1
        for vertex in range(len(vertices)):
            for axis in range(3):
                pull = sums[vertex, axis] / sums[vertex, 3] - vertices[vertex, axis]
                moved = vertices[vertex, axis] + step * pull
                if step < 0:  # only after a whole shrink and swell, or the limits would favour one of them
                    moved = min(max(moved, low[vertex, axis]), high[vertex, axis])
                vertices[vertex, axis] = moved
                sums[vertex, axis] = 0
            sums[vertex, 3] = 0
