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
# Each part varies between shapes by its own amount, which these even out.
_WEIGHTS = np.array([0.6, 0.75, 0.3])
WIDTH = _BINS**3 + len(_CAMERAS) * _FREQUENCIES**2 + _RINGS**2


def describe_layout(mesh: Mesh) -> np.ndarray:
    """A unit vector float32 [WIDTH] for a mesh in its canonical pose. Mirroring an axis changes nothing.

    It is read from six depth maps, so parts hidden inside do not count. The shape is first stretched
    halfway to equal spreads, which makes proportions matter less.
    """
    centre, covariance = moments(mesh, normals_and_areas(mesh)[1])
    radius = np.sqrt(np.trace(covariance))
    spreads = np.sqrt(np.abs(np.diag(covariance))) + 0.03 * radius
    mesh = Mesh((mesh.vertices - centre) / (2.7 * np.sqrt(spreads * radius)), mesh.faces)
    normals, _ = normals_and_areas(mesh)
    seen, heights = rasterise(mesh, normals, _CAMERAS, _SIZE)

    view, row, column = np.nonzero(seen >= 0)
    in_view = np.stack([(2 * column + 1) / _SIZE - 1, 1 - (2 * row + 1) / _SIZE, heights[view, row, column]])
    cameras = np.concatenate([_CAMERAS, _CAMERAS * [[-1], [1], [-1]]])
    points = np.einsum("ip,pij->pj", in_view, cameras[view])
    parts = [_occupancy(points), _spectra(heights), _slants(points, normals[seen[view, row, column]])]
    weighted = [
        weight * np.sqrt(part.ravel() / max(part.sum(), 1e-30)) for weight, part in zip(_WEIGHTS, parts)
    ]
    return (np.concatenate(weighted) / np.linalg.norm(_WEIGHTS)).astype(np.float32)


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


def _shares(values: np.ndarray, bins: int) -> np.ndarray:
    """How much [bins, P] each of `values` [P] counts in even bins over [0, 1]: it is split between two."""
    places = np.clip(values * bins - 0.5, 0, bins - 1)
    return np.maximum(1 - np.abs(places - np.arange(bins)[:, None]), 0)
