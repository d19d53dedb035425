"""Normals and areas of a mesh's faces."""

import numpy as np
from numba import njit

from gen3d.errors import ShapeError
from gen3d.formats.shapes import Mesh


def arrays(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Vertices and faces in the one layout that the kernels are compiled for."""
    return np.require(mesh.vertices, np.float64, ["C", "W"]), np.require(mesh.faces, np.int32, ["C", "W"])


def normals_and_areas(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Unit normals [F, 3], zero for a face with no area, and areas [F]."""
    normals, areas = np.zeros((len(mesh.faces), 3)), np.zeros(len(mesh.faces))
    _measure(*arrays(mesh), normals, areas)
    if not areas.any():
        raise ShapeError("The mesh has no surface: all of its faces have zero area.")
    return normals, areas


def faces_by_area(areas: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """The faces [N] found at `fractions` [N], each in [0, 1), of the running total of `areas` [F]."""
    running = np.cumsum(areas)
    return np.searchsorted(running[:-1], fractions * running[-1], side="right")


@njit(cache=True, nogil=True, error_model="numpy")
def _measure(vertices: np.ndarray, faces: np.ndarray, normals: np.ndarray, areas: np.ndarray) -> None:
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, ay, az = vertices[a, 0], vertices[a, 1], vertices[a, 2]
        ux, uy, uz = vertices[b, 0] - ax, vertices[b, 1] - ay, vertices[b, 2] - az
        vx, vy, vz = vertices[c, 0] - ax, vertices[c, 1] - ay, vertices[c, 2] - az
        x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        length = np.sqrt(x * x + y * y + z * z)
        if length > 0:
            normals[face, 0], normals[face, 1], normals[face, 2] = x / length, y / length, z / length
            areas[face] = length / 2
