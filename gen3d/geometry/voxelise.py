"""Meshes to cells."""

import math

import numpy as np
from numba import njit

from gen3d.formats.shapes import Mesh
from gen3d.geometry.triangles import arrays

# In cells. A face on the wall between two cells falls in the upper one, whichever way it was rounded.
_NUDGE = 1e-7


def voxelise(mesh: Mesh, resolution: int) -> np.ndarray:
    """The cells bool [R, R, R] of [-1, 1]³, indexed [x, y, z], that a triangle overlaps."""
    vertices, faces = arrays(mesh)
    in_cells = np.clip((vertices + 1) * (resolution / 2) + _NUDGE, 0, resolution - _NUDGE)
    cells = np.zeros(resolution**3, dtype=np.bool_)
    _mark(in_cells, faces, resolution, cells)
    return cells.reshape((resolution,) * 3)


def fill(cells: np.ndarray) -> np.ndarray:
    """`cells` bool [X, Y, Z] with every cavity filled that has no face-to-face path to the outside."""
    from scipy import ndimage

    empty = np.ones(np.add(cells.shape, 2), dtype=np.bool_)
    empty[1:-1, 1:-1, 1:-1] = np.logical_not(cells)
    spaces, _ = ndimage.label(empty)
    return spaces[1:-1, 1:-1, 1:-1] != spaces[0, 0, 0]


@njit(cache=True, nogil=True, error_model="numpy")
def _mark(vertices: np.ndarray, faces: np.ndarray, resolution: int, cells: np.ndarray) -> None:
    """Schwarz and Seidel's test: a cell meets the bounds, the plane and the three axis-wise shadows."""
    strides = (resolution * resolution, resolution, 1)
    low, high = np.empty(3, np.int64), np.empty(3, np.int64)
    normal, edges = np.empty(3), np.empty((3, 3, 3))
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        for w in range(3):
            low[w] = int(min(vertices[a, w], vertices[b, w], vertices[c, w]))
            high[w] = int(max(vertices[a, w], vertices[b, w], vertices[c, w]))
        if low[0] == high[0] and low[1] == high[1] and low[2] == high[2]:
            cells[low[0] * strides[0] + low[1] * strides[1] + low[2]] = True
            continue

        steepest = 0
        for w in range(3):
            u, v = (w + 1) % 3, (w + 2) % 3
            normal[w] = (vertices[b, u] - vertices[a, u]) * (vertices[c, v] - vertices[a, v])
            normal[w] -= (vertices[b, v] - vertices[a, v]) * (vertices[c, u] - vertices[a, u])
            if abs(normal[w]) > abs(normal[steepest]):
                steepest = w
            side = 1.0 if normal[w] >= 0 else -1.0
            for edge in range(3):
                p, q = faces[face, edge], faces[face, (edge + 1) % 3]
                du, dv = side * (vertices[p, v] - vertices[q, v]), side * (vertices[q, u] - vertices[p, u])
                edges[w, edge, 0], edges[w, edge, 1] = du, dv
                edges[w, edge, 2] = max(du, 0.0) + max(dv, 0.0) - du * vertices[p, u] - dv * vertices[p, v]

        # Walk the columns along the axis that the triangle faces: it crosses at most three cells of each.
        w, u, v = steepest, (steepest + 1) % 3, (steepest + 2) % 3
        has_plane = abs(normal[w]) > 1e-10
        slope_u, slope_v = -normal[u] / normal[w], -normal[v] / normal[w]
        for i in range(low[u], high[u] + 1):
            for j in range(low[v], high[v] + 1):
                if not _in_shadow(edges, w, i, j):
                    continue
                first, last = low[w], high[w]
                if has_plane:
                    height = vertices[a, w] + slope_u * (i - vertices[a, u]) + slope_v * (j - vertices[a, v])
                    first = max(first, math.floor(height + min(slope_u, 0.0) + min(slope_v, 0.0)))
                    last = min(last, math.floor(height + max(slope_u, 0.0) + max(slope_v, 0.0)))
                for k in range(first, last + 1):
                    if _in_shadow(edges, u, j, k) and _in_shadow(edges, v, k, i):
                        cells[i * strides[u] + j * strides[v] + k * strides[w]] = True


@njit(cache=True, nogil=True)
def _in_shadow(edges: np.ndarray, axis: int, i: int, j: int) -> bool:
    return (
        (edges[axis, 0, 0] * i + edges[axis, 0, 1] * j + edges[axis, 0, 2] >= 0)
        & (edges[axis, 1, 0] * i + edges[axis, 1, 1] * j + edges[axis, 1, 2] >= 0)
        & (edges[axis, 2, 0] * i + edges[axis, 2, 1] * j + edges[axis, 2, 2] >= 0)
    )
