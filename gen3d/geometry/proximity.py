"""The nearest point on a set of triangles, through a tree of boxes."""

import numpy as np
from numba import njit

LEAF = 4


def median_order(points: np.ndarray, leaf: int) -> np.ndarray:
    """Sort each of the sets `points` [A, P, 3] into L compact leaves by halving at medians.

    Gives slots [A, L, leaf], L being a power of two. Slot s stands for point s % P, so the slots
    from P on are repeats that fill the leaves.
    """
    count, size, _ = points.shape
    depth = ((size - 1) // leaf).bit_length()
    slots = np.tile(np.arange(leaf << depth), (count, 1))
    columns = np.ascontiguousarray(points[:, slots[0] % size].transpose(2, 0, 1), np.float32).reshape(3, -1)
    places = np.arange(slots.size)
    for level in range(depth):
        parts = columns.take(places, axis=1).reshape(3, count << level, -1)
        keys = parts[np.ptp(parts, axis=2).argmax(0), np.arange(count << level)]
        places = np.take_along_axis(places.reshape(keys.shape), keys.argsort(1), 1).ravel()
    return slots.take(places).reshape(count, -1, leaf)


class TriangleTree:
    """Finds nearest points on triangles `corners` [F, 3, 3]. A triangle may be a single point."""

    def __init__(self, corners: np.ndarray) -> None:
        corners = corners.astype(np.float32)
        self._faces = median_order(corners.sum(1)[None], LEAF).ravel() % len(corners)
        self._corners = corners[self._faces]
        leaves = np.ascontiguousarray(self._corners.reshape(-1, 3 * LEAF, 3).swapaxes(0, 1))
        levels = [np.hstack([leaves.min(0), -leaves.max(0)])]
        while len(levels[0]) > 1:
            levels.insert(0, np.minimum(levels[0][::2], levels[0][1::2]))
        self._boxes = np.concatenate(levels) * np.array([1, 1, 1, -1, -1, -1], np.float32)

    def nearest(self, points: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """The way [P, 3] from each of `points` [P, 3] to its nearest point, and that point's face [P].

        Where nothing lies within `reach`, the way is that long and the face is arbitrary.
        """
        ways, slots = np.zeros((len(points), 3)), np.zeros(len(points), np.int64)
        ways[:, 0] = reach
        _descend(np.require(points, np.float64, ["C", "W"]), self._corners, self._boxes, ways, slots)
        return ways, self._faces[slots]


Vector = tuple[float, float, float]


@njit(cache=True, nogil=True)
def _dot(u: Vector, v: Vector) -> float:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@njit(cache=True, nogil=True)
def _step(u: Vector, share: float, v: Vector) -> Vector:
    return u[0] + share * v[0], u[1] + share * v[1], u[2] + share * v[2]


@njit(cache=True, nogil=True)
def _nearest_to_origin(a: Vector, b: Vector, c: Vector) -> Vector:
    """The point of the triangle abc that is nearest to the origin."""
    u, v = _step(b, -1.0, a), _step(c, -1.0, a)
    uu, uv, vv, au, av = _dot(u, u), _dot(u, v), _dot(v, v), _dot(a, u), _dot(a, v)
    whole, s, t = uu * vv - uv * uv, uv * av - vv * au, uv * au - uu * av
    if whole > 1e-14 * uu * vv and s >= 0 and t >= 0 and s + t <= whole:
        return _step(_step(a, s / whole, u), t / whole, v)
    best = a
    for start, edge in ((a, u), (a, v), (b, _step(c, -1.0, b))):
        point = _step(start, min(max(-_dot(start, edge) / (_dot(edge, edge) + 1e-300), 0.0), 1.0), edge)
        if _dot(point, point) < _dot(best, best):
            best = point
    return best


@njit(cache=True, nogil=True)
def _descend(
    points: np.ndarray, corners: np.ndarray, boxes: np.ndarray, ways: np.ndarray, slots: np.ndarray
) -> None:
    """Shorten `ways` to the nearest triangle. Node n's children are 2n + 1 and 2n + 2."""
    nodes, gaps = np.zeros(64, np.int64), np.zeros(64)
    first_leaf = len(boxes) // 2
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        best = ways[i, 0] * ways[i, 0]
        nodes[0], gaps[0], top = 0, 0.0, 1
        while top:
            top -= 1
            node = nodes[top]
            if gaps[top] >= best:
                continue
            if node >= first_leaf:
                for f in range(LEAF * (node - first_leaf), LEAF * (node - first_leaf + 1)):
                    way = _nearest_to_origin(
                        (corners[f, 0, 0] - x, corners[f, 0, 1] - y, corners[f, 0, 2] - z),
                        (corners[f, 1, 0] - x, corners[f, 1, 1] - y, corners[f, 1, 2] - z),
                        (corners[f, 2, 0] - x, corners[f, 2, 1] - y, corners[f, 2, 2] - z),
                    )
                    if _dot(way, way) < best:
                        best, slots[i] = _dot(way, way), f
                        ways[i, 0], ways[i, 1], ways[i, 2] = way
                continue
            for child in range(2 * node + 1, 2 * node + 3):
                gap = 0.0
                for axis in range(3):
                    at = points[i, axis]
                    outside = max(boxes[child, axis] - at, at - boxes[child, axis + 3], 0.0)
                    gap += outside * outside
                nodes[top], gaps[top] = child, gap
                top += 1
            if gaps[top - 2] < gaps[top - 1]:  # the nearer child goes on top
                nodes[top - 2], nodes[top - 1] = nodes[top - 1], nodes[top - 2]
                gaps[top - 2], gaps[top - 1] = gaps[top - 1], gaps[top - 2]
