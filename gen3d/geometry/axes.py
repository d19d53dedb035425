"""Axes that belong to a shape and turn with it."""

import itertools
import math

import numpy as np

from gen3d.formats.axes import UPRIGHT
from gen3d.formats.shapes import Mesh, Shape, ViewSet
from gen3d.geometry.skin import unit_mesh
from gen3d.geometry.triangles import faces_by_area, normals_and_areas

_SIGNED_PERMUTATIONS = [
    np.eye(3)[list(order)] * np.array(signs)[:, None] + 0.0
    for order in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]
QUARTER_TURNS = np.array([turn for turn in _SIGNED_PERMUTATIONS if np.linalg.det(turn) > 0])

_TOLERANCE = math.radians(0.25)  # directions this close are the same
_PROBES = 512  # normals drawn by area to propose directions, which are then weighed exactly
_MOST_DIRECTIONS = 24
_MAIN_SHARE = 0.1  # of the area, facing one way, for that way to be an axis
_SECOND_SHARE = 0.02


def own_axes(shape: Shape) -> np.ndarray:
    """The rotation [3, 3], for `transformed`, that lays the shape's own axes along X, Y and Z.

    Flat faces give the axes where there are enough of them, and the surface's principal components give
    the rest. Of the 24 rotations that would do, this is the one nearest the identity.
    """
    if isinstance(shape, ViewSet):
        return np.eye(3)
    frame, mesh = unit_mesh(shape, "z")
    normals, areas = normals_and_areas(mesh)
    axes = _axes(normals, areas, moments(mesh, areas)[1])
    options = QUARTER_TURNS @ axes @ UPRIGHT[frame.up]
    nearest = options[np.trace(options, axis1=1, axis2=2).argmax()]
    return np.eye(3) if np.abs(nearest - np.eye(3)).max() < _TOLERANCE else nearest


def canonical_pose(mesh: Mesh) -> np.ndarray:
    """The rotation [3, 3] to a pose that depends on the shape alone, however it was turned.

    Its own axes are ordered from the longest (X) to the shortest (Z). The two along which it is most
    lopsided point to its light end.
    """
    normals, areas = normals_and_areas(mesh)
    centre, covariance = moments(mesh, areas)
    axes = _axes(normals, areas, covariance)
    corners = (axes @ (mesh.vertices - centre).T).take(mesh.faces.T, axis=1)  # [axis, corner, F]
    sums, squares = corners.sum(axis=1), corners * corners
    skews = (sums * (sums * sums + 3 * squares.sum(axis=1)) + 2 * (squares * corners).sum(axis=1)) @ areas
    spreads = np.diag(axes @ covariance @ axes.T)
    lopsided = np.abs(skews) / (spreads + 1e-9) ** 1.5
    # Spreads that differ only by rounding count as equal, and the skews then decide.
    order = np.argsort(-spreads * (1 + 1e-3 * lopsided / (lopsided.max() + 1e-30)))
    pose = (axes * np.where(skews < 0, -1, 1)[:, None])[order]
    pose[lopsided[order].argmin()] *= np.sign(np.linalg.det(pose))
    return pose


def moments(mesh: Mesh, areas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The exact mean [3] and covariance [3, 3] of the surface."""
    weights = areas / areas.sum()
    corners = mesh.vertices.take(mesh.faces.T, axis=0)
    sums = corners.sum(axis=0)
    centre = weights @ sums / 3
    second = sum((points.T * weights) @ points for points in (*corners, sums)) / 12
    return centre, second - np.outer(centre, centre)


def _axes(normals: np.ndarray, areas: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """A rotation [3, 3] whose rows are the shape's axes, in no set order."""
    directions, shares = _flat_directions(normals, areas)
    if not (shares >= _MAIN_SHARE).any():
        first, second = np.linalg.eigh(covariance)[1].T[:2]
        return np.array([first, second, np.cross(first, second)])

    square = np.abs(directions @ directions.T) < _TOLERANCE
    pairs = square & (shares >= _MAIN_SHARE)[:, None] & (shares >= _SECOND_SHARE)
    if pairs.any():  # the pair that, with the direction square to both, has the most area
        totals = 1.001 * shares[:, None] + shares + (square * shares) @ square
        first, second = directions[list(np.unravel_index((totals * pairs).argmax(), pairs.shape))]
    else:  # the longest way within the main flat
        first = directions[shares.argmax()]
        flatten = np.eye(3) - np.outer(first, first)
        second = np.linalg.eigh(flatten @ covariance @ flatten)[1][:, 2]
    third = np.cross(first, second)
    third /= np.linalg.norm(third)
    return np.array([first, np.cross(third, first), third])


def _flat_directions(normals: np.ndarray, areas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The directions [K, 3] that much of the surface faces, either way, and their shares [K] of the area."""
    probes = normals[faces_by_area(areas, (np.arange(_PROBES) + 0.5) / _PROBES)].astype(np.float32)
    alike = np.abs(probes @ probes.T) > math.cos(_TOLERANCE)
    votes = np.count_nonzero(alike, axis=1)
    directions = []
    shares: list[float] = []
    while votes.max() > 2 and len(shares) < _MOST_DIRECTIONS:
        best = votes.argmax()
        votes[alike[best]] = 0
        cosines = normals @ probes[best]
        members = np.flatnonzero(np.abs(cosines) > math.cos(_TOLERANCE))
        total = (areas[members] * cosines[members]) @ normals[members]
        directions.append(total / np.linalg.norm(total))
        shares.append(areas[members].sum())
    return np.reshape(directions, (-1, 3)), np.array(shares) / areas.sum()
