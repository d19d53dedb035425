"""Numbers that describe a surface whatever its pose, size and triangles."""

import zlib
from dataclasses import dataclass

import numpy as np

from gen3d.errors import ShapeError
from gen3d.formats.shapes import Mesh, PointCloud, Shape, ViewSet, VoxelGrid
from gen3d.geometry.triangles import normals_and_areas

SIGNATURE = 8  # its length
PROPORTIONS = slice(0, 4)  # the part that changes least when inner or doubled faces come and go

# Dunavant's six points of a triangle, with their weights: exact for polynomials up to degree four.
_RULE = [
    (np.roll([1 - 2 * near, near, near], turn), weight)
    for near, weight in ((0.445948490915965, 0.223381589678011), (0.091576213509771, 0.109951743655322))
    for turn in range(3)
]


@dataclass(frozen=True, eq=False)
class Moments:
    """A surface's `centre` [3], its root mean square distance from there, its principal `axes` as the
    rows of a rotation [3, 3], and its `signature` [SIGNATURE]."""

    centre: np.ndarray
    spread: float
    axes: np.ndarray
    signature: np.ndarray


def outline(shape: Mesh | PointCloud | VoxelGrid) -> Mesh | PointCloud:
    """A grid as the centres of the filled cells that touch an empty one. Other shapes as they are."""
    if not isinstance(shape, VoxelGrid):
        return shape
    from scipy.ndimage import binary_erosion

    cells = np.argwhere(shape.cells & ~binary_erosion(shape.cells))
    return PointCloud(shape.origin + shape.cell * (cells + 0.5), shape.up)


def moments(shape: Mesh | PointCloud) -> Moments:
    """Exact moments by area, or by point for a cloud."""
    if isinstance(shape, Mesh):
        points, faces, rule = shape.vertices, shape.faces.T, _RULE
        weights = normals_and_areas(shape)[1]
    else:
        points, faces, rule = shape.points, np.arange(len(shape.points))[None], [(np.ones(1), 1.0)]
        weights = np.ones(len(points))
    area, weights = weights.sum(), weights / weights.sum()
    corners = np.ascontiguousarray(points.T).take(faces, axis=1)  # [axis, corner, F]
    centre = (corners @ weights).mean(1)
    radius = np.sqrt(np.square(points - centre).sum(1).max())
    if not radius > 0:
        raise ShapeError("The shape has no size: it is one point or one cell.")
    corners -= centre[:, None, None]
    corners /= radius

    second, third, fourth = np.zeros((3, 3)), np.zeros(3), 0.0
    for mix, share in rule:
        x = mix @ corners
        weighted, squares = x * (share * weights), np.einsum("af,af->f", x, x)
        second += weighted @ x.T
        third += weighted @ squares
        fourth += share * (weights * squares) @ squares
    unit = np.sqrt(second.trace())
    variances, axes = np.linalg.eigh(second / unit**2)
    axes[:, 0] *= np.sign(np.linalg.det(axes))
    lean = third @ axes / unit**3
    # The volume spanned by the lean, and the lean stretched once and twice: a mirror changes its sign.
    handedness = np.linalg.det(lean * variances ** np.arange(3)[:, None]) / (lean @ lean + 1e-4)
    signature = [
        *np.sqrt(variances.clip(0)),
        np.log(fourth / unit**4) / 4,
        np.log(unit) / 2,
        np.linalg.norm(lean) / 2,
        50 * handedness,
        np.log(area / (unit * radius) ** 2 if isinstance(shape, Mesh) else area) / 4,
    ]
    return Moments(centre, float(unit * radius), axes.T, np.array(signature, np.float32))


def signature(shape: Shape) -> np.ndarray:
    """[SIGNATURE] numbers that a turned, scaled or subdivided copy shares. For pictures, a hash."""
    if isinstance(shape, ViewSet):
        seed = [zlib.crc32(image.tobytes()) for image in shape.images]
        return np.random.default_rng(seed).uniform(-9, -1, SIGNATURE).astype(np.float32)
    return moments(outline(shape)).signature
