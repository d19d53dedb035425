"""Points on a surface."""

import numpy as np
from numba import njit

from gen3d.formats.shapes import Mesh
from gen3d.geometry.triangles import arrays, normals_and_areas


def sample_points(mesh: Mesh, count: int, seed: int = 0) -> np.ndarray:
    """Points float32 [count, 3] spread evenly by area, in random order: any prefix is a fair sample."""
    draws = np.random.default_rng(seed).random((count, 4))
    return _place(*arrays(mesh), normals_and_areas(mesh)[1], draws)


@njit(cache=True, nogil=True)
def _place(vertices: np.ndarray, faces: np.ndarray, areas: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """One point in each equal part of the area, shuffled as they come. `draws` [P, 4] are in [0, 1)."""
    points = np.zeros((len(draws), 3), np.float32)
    part, face, reached = areas.sum() / len(draws), 0, areas[0]
    for i in range(len(draws)):
        while reached <= (i + draws[i, 0]) * part and face + 1 < len(faces):
            face += 1
            reached += areas[face]
        out, across, slot = np.sqrt(draws[i, 1]), draws[i, 2], int(draws[i, 3] * (i + 1))
        for axis in range(3):
            a, b = vertices[faces[face, 0], axis], vertices[faces[face, 1], axis]
            points[i, axis] = points[slot, axis]
            points[slot, axis] = a + out * (b - a + across * (vertices[faces[face, 2], axis] - b))
    return points
