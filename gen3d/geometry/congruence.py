"""Decide whether two shapes are the same, but for a rotation, a scale, a shift and their triangles.

Both are centred and scaled by their moments. Rotations are proposed from principal axes and from
outermost vertices, which also serve symmetric shapes. The most promising one is refined and then
checked at full resolution. The points where it fails are kept to judge the other rotations, so that
a small feature picks its one rotation out of the hundreds that a gear or a disc allows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from gen3d.formats.shapes import Mesh, PointCloud, VoxelGrid
from gen3d.geometry.invariants import moments, outline
from gen3d.geometry.proximity import TriangleTree
from gen3d.geometry.sample import sample_points
from gen3d.geometry.skin import pick_points
from gen3d.geometry.triangles import normals_and_areas

# Lengths are in units of a shape's spread.
ROUGH = 0.05  # how far off a proposed rotation may leave a point, and still be worth refining
MOST_ANCHORS = 600
MOST_ROTATIONS = 1500
ATTEMPTS = 6
FITTED = 384  # points that refine a rotation
SPREAD_OUT = 4096  # points that check the inside of large faces
MOST_EDGES = 30_000
FLIPS = np.array([np.diag(signs) for signs in ((1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1))])

Probes = np.ndarray  # [P, 4]: points, and how far each is from the surface that it belongs to


class Surface:
    """A shape with its centre at the origin and a spread of one, ready to be compared."""

    def __init__(self, shape: Mesh | PointCloud | VoxelGrid) -> None:
        self.kind = shape.kind
        shape = outline(shape)
        self.moments = moments(shape)
        points = shape.vertices if isinstance(shape, Mesh) else shape.points
        self.vertices = (points - self.moments.centre) / self.moments.spread
        self.radii = np.linalg.norm(self.vertices, axis=1)
        if isinstance(shape, Mesh):
            mesh = Mesh(self.vertices, shape.faces)
            self.faces, self.normals = shape.faces, normals_and_areas(mesh)[0]
            self.samples = sample_points(mesh, SPREAD_OUT).astype(np.float64)
        else:
            self.faces, self.normals = np.arange(len(points)).repeat(3).reshape(-1, 3), np.zeros_like(points)
            self.samples = pick_points(self.vertices, min(len(points), SPREAD_OUT))

    @cached_property
    def tree(self) -> TriangleTree:
        return TriangleTree(self.vertices[self.faces])

    def distances(self, points: np.ndarray, reach: float) -> np.ndarray:
        """The distances [...] of `points` [..., 3] from the surface, up to `reach`."""
        ways, _ = self.tree.nearest(points.reshape(-1, 3), reach)
        return np.linalg.norm(ways, axis=1).reshape(points.shape[:-1])

    def probes(self, step: float) -> Probes:
        """Every vertex, every face's middle, points by area, and points a `step` past the edges.

        The last find a hole in a sheet, which has no wall to give it away.
        """
        if self.kind != "mesh":
            return _on_surface(self.vertices)
        corners = self.vertices[self.faces]
        some = pick_points(np.arange(len(corners)), min(len(corners), MOST_EDGES // 3))
        starts, ends = corners[some], corners[some][:, [1, 2, 0]]
        outward = np.cross(ends - starts, self.normals[some, None])
        outward /= np.linalg.norm(outward, axis=2, keepdims=True) + 1e-300
        beyond = ((starts + ends) / 2 + step * outward).reshape(-1, 3)
        on = _on_surface(np.concatenate([self.samples, self.vertices, corners.mean(1)]))
        return np.concatenate([on, np.column_stack([beyond, self.distances(beyond, step)])])


def _on_surface(points: np.ndarray) -> Probes:
    return np.column_stack([points, np.zeros(len(points))])


@dataclass(frozen=True)
class _Pose:
    """The map from p to `scale` · `rotation` p + `shift`."""

    rotation: np.ndarray
    scale: float
    shift: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.scale * points @ self.rotation.T + self.shift

    def inverse(self) -> "_Pose":
        return _Pose(self.rotation.T, 1 / self.scale, -self.shift @ self.rotation / self.scale)


def _frames(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Rotations [K, 3, 3] whose rows lie along `first` [3], towards each of `second` [K, 3], and across."""
    across = np.cross(first, second)
    rows = np.stack([np.broadcast_to(first, across.shape), np.cross(across, first), across], 1)
    return rows / np.linalg.norm(rows, axis=2, keepdims=True)


def _best_apart(points: np.ndarray, errors: np.ndarray, slack: float, most: int) -> np.ndarray:
    """Up to `most` of `points` whose error is within `slack`, the best first, one to a neighbourhood."""
    order = np.flatnonzero(errors < slack)
    order = order[errors[order].argsort()]
    cells = np.round(points[order] / slack).astype(np.int64) @ (1, 1 << 20, 1 << 40)
    return points[order[np.sort(np.unique(cells, return_index=True)[1])[:most]]]


def _rotations(a: Surface, b: Surface, slack: float) -> np.ndarray:
    """Proper rotations [K, 3, 3] that may take `a` to `b`."""
    found = [b.moments.axes.T @ FLIPS @ a.moments.axes]
    tip, reach = a.vertices[a.radii.argmax()], a.radii.max()
    widths = np.linalg.norm(np.cross(a.vertices, tip / reach), axis=1)
    side, width = a.vertices[widths.argmax()], widths.max()
    if width > 2 * slack:  # a needle has only its principal axis
        own, height = _frames(tip, side[None])[0], side @ tip / reach
        tips = _best_apart(b.vertices, np.abs(b.radii - reach), slack, MOST_ANCHORS)
        ring = np.abs(b.radii - np.linalg.norm(side)) < slack
        sides, radii = b.vertices[ring], b.radii[ring]
        for other in tips:
            heights = sides @ other / np.linalg.norm(other)
            errors = np.hypot(heights - height, np.sqrt((radii**2 - heights**2).clip(0)) - width)
            matches = _best_apart(sides, errors, slack, MOST_ROTATIONS // len(tips))
            found.append(_frames(other, matches).swapaxes(1, 2) @ own)
    return np.concatenate(found)


def _refine(a: Surface, b: Surface, rotation: np.ndarray, reach: float) -> _Pose:
    """Slide `a` onto `b` by Gauss-Newton steps on the distances of points to the surface."""
    pose = _Pose(rotation, 1.0, np.zeros(3))
    for _ in range(12):
        points = pose(a.samples[:FITTED])
        ways, faces = b.tree.nearest(points, reach)
        gaps = np.linalg.norm(ways, axis=1, keepdims=True)
        normals = np.where(gaps > 1e-6, ways / (gaps + 1e-300), b.normals[faces]) * (gaps < reach)
        slopes = np.column_stack([np.cross(points, normals), normals, (points * normals).sum(1)])
        step = np.linalg.lstsq(slopes, (ways * normals).sum(1), rcond=0.01)[0]
        turn, growth = Rotation.from_rotvec(step[:3]).as_matrix(), np.exp(step[6])
        pose = _Pose(turn @ pose.rotation, growth * pose.scale, growth * turn @ pose.shift + step[3:6])
        if np.abs(step).max() < 1e-5:
            break
    return pose


def scale_between(a: Surface, b: Surface, tolerance: float) -> float | None:
    """How many times larger `b` is than `a` if they are the same shape, and otherwise None.

    `tolerance` is how far apart the surfaces may lie, as a share of the diameter. Where most of the
    area agrees far better than that, what differs is an edit and not another tessellation, so only
    a quarter of it is allowed. A mirror image is another shape.
    """
    allowed = tolerance * 2 * a.radii.max()
    rough = ROUGH + 2 * allowed
    if a.kind != b.kind or abs(a.radii.max() - b.radii.max()) > rough:
        return None
    rotations = _rotations(a, b, 0.01 + allowed)
    misfits = np.zeros(len(rotations))

    def judge(witnesses: Probes, target: Surface) -> None:
        """Raise each rotation's misfit to the worst that these points show."""
        hopeful = misfits < rough
        turns = rotations[hopeful].swapaxes(1, 2) if target is b else rotations[hopeful]
        errors = np.abs(target.distances(witnesses[:, :3] @ turns, 2 * rough) - witnesses[:, 3])
        misfits[hopeful] = np.maximum(misfits[hopeful], errors.max(1))

    def fits(probes: Probes, pose: _Pose, target: Surface, limit: float) -> bool:
        """Check in growing lots, as most failures show early."""
        for lot in np.split(probes, [256, 4096, 32768]):
            errors = np.abs(target.distances(pose(lot[:, :3]), 2 * rough) - pose.scale * lot[:, 3])
            if errors.max(initial=0) > limit:
                judge(lot[errors.argsort()[-3:]], target)
                return False
        return True

    judge(_on_surface(a.samples[:24]), b)
    for _ in range(ATTEMPTS):
        best = misfits.argmin()
        if misfits[best] >= rough:
            break
        misfits[best] = np.inf
        pose = _refine(a, b, rotations[best], 2 * rough)
        usual = np.quantile(b.distances(pose(a.samples[:FITTED]), rough), 0.9)
        limit = float(np.clip(20 * usual, allowed / 4, allowed))
        sides = ((a, pose, b), (b, pose.inverse(), a))
        if all(fits(_on_surface(one.samples), way, other, limit) for one, way, other in sides) and all(
            fits(one.probes(2 * allowed), way, other, limit) for one, way, other in sides
        ):
            return pose.scale * b.moments.spread / a.moments.spread
    return None
