"""Kernels that weld vertices, find repeated faces and cut polygons into triangles.

Polygon p has the corners `corners[starts[p]:starts[p + 1]]`. Vertices and faces are compared by
64-bit hashes: among ten million, the chance that any two collide is three in a million.
"""

import numpy as np
from numba import njit

# Ear clipping is quadratic at worst, so a mesh gets this many steps, and 300 more for each corner.
EAR_STEPS = 150_000_000


@njit(cache=True, nogil=True)
def _mix(key: np.uint64) -> np.uint64:
    """The SplitMix64 step."""
    key += np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@njit(cache=True, nogil=True)
def _vertex_keys(bits: np.ndarray, keys: np.ndarray) -> None:
    for v in range(len(keys)):
        key = np.uint64(0)
        for k in range(3):
            word = bits[v, k]
            key = _mix(key ^ word if word << np.uint64(1) else key)  # -0 counts as 0
        keys[v] = key


@njit(cache=True, nogil=True)
def _polygon_keys(corners: np.ndarray, starts: np.ndarray, keys: np.ndarray) -> None:
    """A sum over undirected edges, so that neither the winding nor the first corner counts."""
    for p in range(len(keys)):
        key = np.uint64(0)
        for k in range(starts[p], starts[p + 1]):
            a, b = corners[k], corners[k - 1 if k > starts[p] else starts[p + 1] - 1]
            key += _mix(np.uint64(np.int64(min(a, b)) << 32 | max(a, b)))
        keys[p] = key


@njit(cache=True, nogil=True)
def _probe(keys: np.ndarray, table: np.ndarray, first: np.ndarray) -> None:
    mask = len(table) - 1
    for i in range(len(keys)):
        slot = np.int64(keys[i]) & mask
        while table[slot] and keys[table[slot] - 1] != keys[i]:
            slot = (slot + 1) & mask
        if not table[slot]:
            table[slot] = i + 1
        first[i] = table[slot] - 1


def _first_equal(keys: np.ndarray) -> np.ndarray:
    first = np.empty(len(keys), np.int32)
    _probe(keys, np.zeros(2 << len(keys).bit_length(), np.int32), first)
    return first


@njit(cache=True, nogil=True)
def _rename(corners: np.ndarray, names: np.ndarray) -> None:
    for k in range(len(corners)):
        corners[k] = names[corners[k]]


def weld(vertices: np.ndarray, corners: np.ndarray) -> None:
    """Change `corners` to name the first of `vertices` float64 [V, 3] at each place."""
    keys = np.empty(len(vertices), np.uint64)
    _vertex_keys(vertices.view(np.uint64), keys)
    _rename(corners, _first_equal(keys))


@njit(cache=True, nogil=True)
def _compact(
    vertices: np.ndarray, faces: np.ndarray, keep: np.ndarray, names: np.ndarray, out: np.ndarray
) -> tuple[int, int]:
    kept = used = 0
    for f in range(len(faces)):
        if keep[f]:
            for k in range(3):
                faces[kept, k] = faces[f, k]
                names[faces[f, k]] = 1
            kept += 1
    for v in range(len(vertices)):
        if names[v]:
            for k in range(3):
                out[used, k] = vertices[v, k]
            names[v] = used
            used += 1
    return used, kept


def compact(vertices: np.ndarray, faces: np.ndarray, keep: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vertices and faces left by `keep` bool [F], in their old order. `faces` is overwritten."""
    names, out = np.zeros(len(vertices), np.int32), np.empty_like(vertices)
    used, kept = _compact(vertices, faces, keep, names, out)
    if used < len(vertices):
        _rename(faces[:kept].reshape(-1), names)
    return out[:used], faces[:kept]


def unrepeated(corners: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Bool [F]: which polygons are not an earlier one again, in either winding."""
    keys = np.empty(len(starts) - 1, np.uint64)
    _polygon_keys(corners, starts, keys)
    return _first_equal(keys) == np.arange(len(keys), dtype=np.int32)


@njit(cache=True, nogil=True)
def _normal(vertices: np.ndarray, a: int, b: int, c: int) -> tuple[float, float, float]:
    x, y, z = vertices[a, 0], vertices[a, 1], vertices[a, 2]
    ux, uy, uz = vertices[b, 0] - x, vertices[b, 1] - y, vertices[b, 2] - z
    vx, vy, vz = vertices[c, 0] - x, vertices[c, 1] - y, vertices[c, 2] - z
    return uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx


@njit(cache=True, nogil=True)
def _areas(vertices: np.ndarray, faces: np.ndarray, out: np.ndarray) -> None:
    for f in range(len(faces)):
        x, y, z = _normal(vertices, faces[f, 0], faces[f, 1], faces[f, 2])
        out[f] = 0.5 * (x * x + y * y + z * z) ** 0.5


def areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The area [F] of each triangle."""
    out = np.empty(len(faces))
    _areas(vertices, faces, out)
    return out


@njit(cache=True, nogil=True)
def _turn(vertices: np.ndarray, a: int, b: int, c: int, normal: tuple[float, float, float]) -> float:
    """Positive where a, b, c turn the way the polygon does."""
    x, y, z = _normal(vertices, a, b, c)
    return x * normal[0] + y * normal[1] + z * normal[2]


@njit(cache=True, nogil=True)
def _clip_ears(
    vertices: np.ndarray,
    corners: np.ndarray,
    starts: np.ndarray,
    wanted: np.ndarray,
    scratch: np.ndarray,
    faces: np.ndarray,
) -> int:
    before, after, reflex = scratch[0], scratch[1], scratch[2]
    count, steps = 0, EAR_STEPS + 300 * len(corners)
    for p in range(len(wanted)):
        ring = corners[starts[p] : starts[p + 1]]
        size = len(ring)
        if size < 3 or not wanted[p]:
            continue
        nx = ny = nz = 0.0
        for k in range(2, size):
            x, y, z = _normal(vertices, ring[0], ring[k - 1], ring[k])
            nx, ny, nz = nx + x, ny + y, nz + z
        normal, blockers = (nx, ny, nz), 0
        for k in range(size):
            before[k], after[k] = k - 1 if k else size - 1, k + 1 if k + 1 < size else 0
            if _turn(vertices, ring[before[k]], ring[k], ring[after[k]], normal) <= 0:
                reflex[blockers] = k
                blockers += 1
        k, misses = 1, 0
        while size > 2:
            a, b, c = ring[before[k]], ring[k], ring[after[k]]
            turn = _turn(vertices, a, b, c, normal)
            ear = turn >= 0
            for r in range(blockers if turn > 0 else 0):
                steps -= 1
                q = ring[reflex[r]]
                if (after[reflex[r]] < 0) | (q == a) | (q == b) | (q == c):
                    continue
                slack = -1e-12 * turn  # a corner on the cut blocks it, however it was rounded
                if (
                    _turn(vertices, c, a, q, normal) >= slack
                    and _turn(vertices, a, b, q, normal) >= slack
                    and _turn(vertices, b, c, q, normal) >= slack
                ):
                    ear = False
                    break
            steps -= 1
            if steps < 0:
                return -1
            following = after[k]
            misses += 1
            if ear or misses > size:  # a polygon that crosses itself may have no ear
                faces[count, 0], faces[count, 1], faces[count, 2] = a, b, c
                count += 1
                after[before[k]], before[following], after[k] = following, before[k], -1
                size, misses = size - 1, 0
            k = following
    return count


def triangulate(vertices: np.ndarray, corners: np.ndarray, starts: np.ndarray) -> np.ndarray | None:
    """Triangles int32 [F, 3] that cover each distinct polygon, or None if that takes too long.

    A convex polygon becomes the fan from its first corner.
    """
    sizes = np.diff(starts)
    faces = np.empty((np.maximum(sizes - 2, 0).sum(), 3), np.int32)
    scratch = np.empty((3, sizes.max()), np.int32)
    count = _clip_ears(vertices, corners, starts, unrepeated(corners, starts), scratch, faces)
    return faces[:count] if count >= 0 else None
