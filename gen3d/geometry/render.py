"""An orthographic rasteriser that needs no display.

A pixel is covered when the surface touches the diamond inscribed in it. So a part thinner than a pixel
still draws an unbroken line, and coverage does not depend on how the surface was cut into triangles.
"""

import math

import numpy as np
from numba import njit

from gen3d.formats.shapes import Mesh
from gen3d.geometry.triangles import arrays, normals_and_areas

_AMBIENT = 32  # the grey of a face seen edge-on
_FRINGE = 2.0  # pixels by which a face that misses a pixel's centre must be nearer than one that covers it


def cameras_at(positions: np.ndarray) -> np.ndarray:
    """Cameras [V, 3, 3], rows (right, up, towards the camera), at `positions` [V, 3] off the Z axis."""
    towards = positions / np.linalg.norm(positions, axis=1, keepdims=True)
    right = np.cross([0.0, 0.0, 1.0], towards)
    right /= np.linalg.norm(right, axis=1, keepdims=True)
    return np.stack([right, np.cross(towards, right), towards], axis=1)


_PHI = (1 + math.sqrt(5)) / 2
_HALF_ICOSAHEDRON = np.array([np.roll([0, sign, _PHI], shift) for shift in range(3) for sign in (1, -1)])
CAMERAS = cameras_at(np.concatenate([_HALF_ICOSAHEDRON, -_HALF_ICOSAHEDRON]))  # i + 6 is opposite i


def render_views(mesh: Mesh, size: int) -> np.ndarray:
    """Pictures uint8 [12, S, S] from `CAMERAS`, lit from the camera on both sides of a face."""
    normals, _ = normals_and_areas(mesh)
    seen, _ = rasterise(mesh, normals, CAMERAS[:6], size)
    greys = np.zeros((6, len(normals) + 1), dtype=np.uint8)  # the last is the background's
    greys[:, :-1] = _AMBIENT + 0.5 + (255 - _AMBIENT) * np.abs(CAMERAS[:6, 2] @ normals.T)
    return np.stack([greys[view % 6].take(faces) for view, faces in enumerate(seen)])


def rasterise(
    mesh: Mesh, normals: np.ndarray, cameras: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """What `cameras` [V, 3, 3] see over [-1, 1]², then what the V opposite cameras see, for no more work.

    Returns the face at each pixel, int32 [2V, S, S] with -1 for none, and its height towards the camera,
    float32 [2V, S, S] with -inf for none. Row 0 is the top. `normals` [F, 3] are the faces'.
    """
    vertices, faces = arrays(mesh)
    half = size / 2
    seen = np.full((2, len(cameras), size, size), -1, dtype=np.int32)
    heights = np.full(seen.shape, -np.inf, dtype=np.float32)
    for view, camera in enumerate(cameras):
        to_pixels = camera.T * [half, -half, half]
        facing = np.abs(normals @ camera[2])
        _draw(vertices @ to_pixels, faces, facing, view, seen, heights)
    seen[1], heights[1] = seen[1, :, :, ::-1], heights[1, :, :, ::-1]
    return seen.reshape(-1, size, size), heights.reshape(-1, size, size) / np.float32(half)


@njit(cache=True, nogil=True, error_model="numpy")
def _draw(
    points: np.ndarray, faces: np.ndarray, facing: np.ndarray, view: int, seen: np.ndarray, top: np.ndarray
) -> None:
    """Keep the highest and the lowest face at each pixel. `points` [V, 3] are in pixels from the middle."""
    size = seen.shape[2]
    middle = size / 2 - 0.5
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, ay, az = points[a, 0] + middle, points[a, 1] + middle, points[a, 2]
        bx, by, bz = points[b, 0] + middle, points[b, 1] + middle, points[b, 2]
        cx, cy, cz = points[c, 0] + middle, points[c, 1] + middle, points[c, 2]
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if area < 0:
            bx, by, bz, cx, cy, cz, area = cx, cy, cz, bx, by, bz, -area
        # Each edge, named for the corner it faces, and how far a diamond reaches across it.
        adx, ady, bdx, bdy, cdx, cdy = cx - bx, cy - by, ax - cx, ay - cy, bx - ax, by - ay
        a_reach, b_reach = max(abs(adx), abs(ady)) / 2, max(abs(bdx), abs(bdy)) / 2
        c_reach = max(abs(cdx), abs(cdy)) / 2
        sum_low, sum_high = min(ax + ay, bx + by, cx + cy) - 0.5, max(ax + ay, bx + by, cx + cy) + 0.5
        gap_low, gap_high = min(ax - ay, bx - by, cx - cy) - 0.5, max(ax - ay, bx - by, cx - cy) + 0.5
        x_low, x_high = max(min(ax, bx, cx) - 0.5, 0.0), min(max(ax, bx, cx) + 0.5, size - 1.0)
        y_low, y_high = max(min(ay, by, cy) - 0.5, 0.0), min(max(ay, by, cy) + 0.5, size - 1.0)

        for y in range(math.ceil(y_low), math.floor(y_high) + 1):
            left, right = max(x_low, sum_low - y, gap_low + y), min(x_high, sum_high - y, gap_high + y)
            a_row, b_row = adx * (y - by) + ady * bx, bdx * (y - cy) + bdy * cx
            c_row = cdx * (y - ay) + cdy * ax
            if right - left > 3:
                left, right = _narrowed(left, right, a_row + a_reach, ady)
                left, right = _narrowed(left, right, b_row + b_reach, bdy)
                left, right = _narrowed(left, right, c_row + c_reach, cdy)
            if left > right:
                continue
            for x in range(math.ceil(left), math.floor(right) + 1):
                wa, wb, wc = a_row - ady * x, b_row - bdy * x, c_row - cdy * x
                if min(wa + a_reach, wb + b_reach, wc + c_reach) < 0:
                    continue
                if min(wa, wb, wc) >= -1e-9 and area > 1e-6:
                    z, handicap = (wa * az + wb * bz + wc * cz) / area, 0.0
                else:  # the height of the edge that the centre lies beyond
                    if wa < 0 and a_reach >= max(b_reach * (wb < 0), c_reach * (wc < 0)):
                        z = bz + (cz - bz) * _along(x - bx, y - by, adx, ady)
                    elif wb < 0 and b_reach >= c_reach * (wc < 0):
                        z = cz + (az - cz) * _along(x - cx, y - cy, bdx, bdy)
                    else:
                        z = az + (bz - az) * _along(x - ax, y - ay, cdx, cdy)
                    handicap = _FRINGE + 1 - facing[face]
                if z - handicap > top[0, view, y, x]:
                    top[0, view, y, x], seen[0, view, y, x] = z - handicap, face
                if -z - handicap > top[1, view, y, x]:
                    top[1, view, y, x], seen[1, view, y, x] = -z - handicap, face


@njit(cache=True, nogil=True, error_model="numpy")
def _narrowed(left: float, right: float, offset: float, slope: float) -> tuple[float, float]:
    """The part of [left, right] where offset - slope * x is not negative."""
    if slope > 0:
        return left, min(right, offset / slope)
    if slope < 0:
        return max(left, offset / slope), right
    return left, right


@njit(cache=True, nogil=True, error_model="numpy")
def _along(x: float, y: float, dx: float, dy: float) -> float:
    """The fraction of the way along the segment from 0 to (dx, dy) that is nearest to (x, y)."""
    return min(max((x * dx + y * dy) / (dx * dx + dy * dy + 1e-30), 0.0), 1.0)
