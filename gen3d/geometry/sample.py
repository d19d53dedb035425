"""Points on a surface."""

import numpy as np

from gen3d.formats.shapes import Mesh
from gen3d.geometry.triangles import faces_by_area, normals_and_areas


def sample_points(mesh: Mesh, count: int, seed: int = 0) -> np.ndarray:
    """Points float32 [count, 3] spread evenly by area, in random order: any prefix is a fair sample."""
    rng = np.random.default_rng(seed)
    _, areas = normals_and_areas(mesh)
    strata = (np.arange(count) + rng.random(count)) / count
    faces = rng.permutation(faces_by_area(areas, strata))
    a, b, c = mesh.vertices.take(mesh.faces.take(faces, axis=0).T, axis=0)
    out, across = np.sqrt(rng.random((count, 1))), rng.random((count, 1))
    return (a + out * (b - a + across * (c - b))).astype(np.float32)
