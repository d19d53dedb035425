"""From what a parser found to a checked, clean shape."""

from collections.abc import Callable

import numpy as np

from gen3d.errors import ShapeError
from gen3d.formats import limits, triangles
from gen3d.formats.shapes import Mesh, PointCloud, VoxelGrid

# Makes the error for the vertex or face of a given index. Text formats name its line.
Blame = Callable[[int, str], ShapeError]


def _numbered(what: str) -> Blame:
    return lambda index, cause: ShapeError(f"{what} {index + 1:,}: {cause}")


def _check_finite(points: np.ndarray, blame: Blame, used: np.ndarray | None = None) -> None:
    if points.min() >= -limits.COORDINATE and points.max() <= limits.COORDINATE:
        return
    bad = np.flatnonzero(~(np.abs(points) <= limits.COORDINATE).all(axis=1))
    if used is not None:
        bad = bad[np.isin(bad, used)]
    if len(bad):
        raise blame(bad[0], f"a coordinate is not a number between ±{limits.COORDINATE:g}")


def cloud(points: np.ndarray, up: str | None = None, blame: Blame | None = None) -> PointCloud:
    """Check `points` [P, 3]."""
    limits.check(len(points), limits.POINTS, "points")
    if not len(points):
        raise ShapeError("it holds no points and no faces")
    points = np.ascontiguousarray(points, np.float64)
    _check_finite(points, blame or _numbered("point"))
    if np.abs(points - points[0]).max() < 1 / limits.COORDINATE:
        raise ShapeError("it has no size: all its points are at one place")
    return PointCloud(points, up)


def mesh(
    vertices: np.ndarray,
    corners: np.ndarray,
    sizes: np.ndarray | None = None,
    *,
    up: str | None = None,
    blame_vertex: Blame | None = None,
    blame_face: Blame | None = None,
) -> Mesh | PointCloud:
    """Weld, triangulate, and drop stray vertices and empty or repeated faces.

    Args:
        vertices: [V, 3]. With no faces they are a point cloud.
        corners: The faces' vertex indices from 0, one face after another, in any numeric type.
        sizes: [F] corners in each face, or None for triangles.
    """
    if not corners.size:
        return cloud(vertices, up, blame_vertex)
    if sizes is not None and (sizes == 3).all():
        sizes = None
    corners = corners.reshape(-1)
    limits.check(len(vertices), 3 * limits.FACES, "vertices")
    limits.check(len(corners) // 3 if sizes is None else len(corners) - 2 * len(sizes), limits.FACES, "faces")
    starts = (
        _triples(len(corners)) if sizes is None else np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
    )
    indices = _indices(corners, starts, len(vertices), blame_face or _numbered("face"))
    vertices = np.require(vertices, np.float64, ["C", "A", "W"])
    _check_finite(vertices, blame_vertex or _numbered("vertex"), indices)

    triangles.weld(vertices, indices)
    faces = indices.reshape(-1, 3) if sizes is None else triangles.triangulate(vertices, indices, starts)
    if faces is None:
        raise ShapeError("its concave polygons have too many corners. Export it as triangles")
    keep = triangles.unrepeated(faces.reshape(-1), _triples(faces.size))
    keep &= triangles.areas(vertices, faces) > limits.COORDINATE**-2
    if not keep.any():
        raise ShapeError("it has no size: none of its faces has any area")
    return Mesh(*triangles.compact(vertices, faces, keep), up)


def _triples(corners: int) -> np.ndarray:
    return np.arange(0, corners + 1, 3, dtype=np.int64)


def _indices(corners: np.ndarray, starts: np.ndarray, count: int, blame: Blame) -> np.ndarray:
    if corners.min() >= 0 and corners.max() < count:
        indices = corners.astype(np.int32)
        if corners.dtype.kind != "f" or (indices == corners).all():
            return indices
    good = (corners >= 0) & (corners < count) & (corners == np.floor(corners))
    face = int(np.searchsorted(starts, good.argmin(), "right")) - 1
    raise blame(face, f"a face's index names none of the {count:,} vertices")


def strip(indices: np.ndarray) -> np.ndarray:
    """The triangles [N - 2, 3] of a strip [N], all wound as the first is."""
    faces = np.stack([indices[:-2], indices[1:-1], indices[2:]], axis=1)
    faces[1::2] = faces[1::2, ::-1]
    return faces


def grid(cells: np.ndarray, origin: np.ndarray, cell: float, up: str | None = None) -> VoxelGrid:
    """Check `cells` bool [X, Y, Z] and their place."""
    limits.check(cells.size, limits.CELLS, "cells")
    if not cells.any():
        raise ShapeError("its grid has no filled cell")
    if not (np.abs(origin).max() <= limits.COORDINATE and 1 / limits.COORDINATE <= cell <= limits.COORDINATE):
        raise ShapeError("its grid's position or scale is not a usable number")
    return VoxelGrid(np.ascontiguousarray(cells, bool), np.asarray(origin, np.float64), float(cell), up)
