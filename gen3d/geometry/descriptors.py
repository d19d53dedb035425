"""Cheap descriptors of a shape's layout, which an image model's features largely ignore."""

import numpy as np

from gen3d.formats.shapes import Mesh
from gen3d.geometry.axes import moments
from gen3d.geometry.render import rasterise
from gen3d.geometry.triangles import normals_and_areas

_CAMERAS = np.array([np.roll(np.eye(3), shift, axis=1) for shift in range(3)])
_SIZE = 48
_BINS = 5
_FREQUENCIES = 5
_RINGS = 7
_PAIRS = np.random.RandomState(0).random_sample((2, 12_000))  # a stream that no NumPy version changes
_LENGTHS, _ANGLES = 6, 3
_ZONES, _HEADINGS = 3, 4
# Each part varies between shapes by its own amount, which these even out.
_WEIGHTS = np.array([0.9, 1.1, 0.45, 0.6, 0.5])
WIDTH = _BINS**3 + 3 * _FREQUENCIES**2 + _RINGS**2 + _LENGTHS * _ANGLES**3 + 3 * _ZONES**2 * _HEADINGS


def describe_layout(mesh: Mesh) -> np.ndarray:
    """A unit vector float32 [WIDTH] for a mesh in its canonical pose, alike for its mirror images.

    It is read from depth maps along the axes, so parts hidden inside do not count. For most of it the
    shape is stretched halfway to equal spreads, which makes proportions matter less.
    """
    true_normals, areas = normals_and_areas(mesh)
    centre, covariance = moments(mesh, areas)
    radius = np.sqrt(np.trace(covariance))
    reach = 2.7 * np.sqrt((np.sqrt(np.abs(np.diag(covariance))) + 0.03 * radius) * radius)
    normals, seen, heights = _depth_maps(mesh, centre, reach)

    view, row, column = np.nonzero(seen >= 0)
    in_view = np.stack([(2 * column + 1) / _SIZE - 1, 1 - (2 * row + 1) / _SIZE, heights[view, row, column]])
    cameras = np.concatenate([_CAMERAS, _CAMERAS * [[-1], [1], [-1]]])
    points, faces = np.einsum("ip,pij->pj", in_view, cameras[view]), seen[view, row, column]
    parts = [
        _occupancy(points),
        _spectra(heights),
        _slants(points, normals[faces]),
        _pairs(points * reach, true_normals[faces]),
        _edges(mesh),
    ]
    roots = [np.sqrt(part.ravel() / max(part.sum(), 1e-30)) for part in parts]
    weights = _WEIGHTS / np.linalg.norm(_WEIGHTS)
    return np.concatenate([weight * root for weight, root in zip(weights, roots)]).astype(np.float32)


def _depth_maps(mesh: Mesh, centre: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, ...]:
    """Normals [F, 3], then faces and heights [6, S, S], with `centre` ± `reach` stretched to [-1, 1]³."""
    stretched = Mesh((mesh.vertices - centre) / reach, mesh.faces)
    normals, _ = normals_and_areas(stretched)
    return normals, *rasterise(stretched, normals, _CAMERAS, _SIZE)


def _occupancy(points: np.ndarray) -> np.ndarray:
    """Where `points` [P, 3] lie once the eight octants are folded into one."""
    x, y, z = (_shares(np.abs(values), _BINS) for values in points.T)
    return (x[:, None] * y).reshape(_BINS**2, -1) @ z.T


def _spectra(heights: np.ndarray) -> np.ndarray:
    """The low frequencies of depth maps [6, S, S], with opposite views and mirrored frequencies added."""
    strengths = np.abs(np.fft.rfft2(np.clip(heights + 1, 0, 2)))[:, :, :_FREQUENCIES]
    rows = np.arange(_FREQUENCIES)
    return (strengths[:, rows] + strengths[:, -rows]).reshape(2, -1).sum(axis=0)


def _slants(points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Distance from the centre against how squarely the surface there faces it."""
    distances = np.linalg.norm(points, axis=1) + 1e-9
    facing = np.abs((points * normals).sum(axis=1)) / distances
    return _shares(distances, _RINGS) @ _shares(facing, _RINGS).T


def _pairs(points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """For pairs of points: their distance, and the angles among their normals and the line between them."""
    if not len(points):
        return np.zeros(_LENGTHS * _ANGLES**3)
    ends = (_PAIRS * len(points)).astype(np.intp)
    (start, end), (first, second) = points.take(ends, axis=0), normals.take(ends, axis=0)
    lengths = np.sqrt(np.vecdot(end - start, end - start)) + 1e-9
    line = (end - start) / lengths[:, None]
    cosines = np.abs([np.vecdot(first, line), np.vecdot(second, line), np.vecdot(first, second)])
    places = np.vstack([_LENGTHS / 2.4 * lengths / lengths.mean(), _ANGLES * cosines]).astype(np.intp)
    shape = (_LENGTHS, _ANGLES, _ANGLES, _ANGLES)
    bins = np.ravel_multi_index(tuple(places), shape, mode="clip")
    counts = np.bincount(bins, minlength=np.prod(shape)).reshape(shape)
    return counts + counts.swapaxes(1, 2)


def _edges(mesh: Mesh) -> np.ndarray:
    """Where depth changes, and in which direction, once the shape is stretched to fill a cube."""
    low, high = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
    reach = np.maximum(high - low, 0.02 * (high - low).max()) / 1.96
    _, seen, heights = _depth_maps(mesh, (low + high) / 2, reach)
    down, across = np.abs(np.gradient(np.where(seen >= 0, heights.clip(-1, 1) + 1.5, 0), axis=(1, 2)))
    headings = np.rint(np.arctan2(down, across) * ((_HEADINGS - 1) / (np.pi / 2))).astype(np.intp)
    zones = np.abs(2 * np.arange(_SIZE) + 1 - _SIZE) * _ZONES // _SIZE
    axes = np.arange(6)[:, None, None] % 3
    bins = ((axes * _ZONES + zones[:, None]) * _ZONES + zones) * _HEADINGS + headings
    return np.bincount(bins.ravel(), np.sqrt(np.hypot(down, across)).ravel(), 3 * _ZONES**2 * _HEADINGS)


def _shares(values: np.ndarray, bins: int) -> np.ndarray:
    """How much [bins, P] each of `values` [P] counts in even bins over [0, 1]: it is split between two."""
    places = np.clip(values * bins - 0.5, 0, bins - 1)
    return np.maximum(1 - np.abs(places - np.arange(bins)[:, None]), 0)
