"""Group an index's copies: signatures and features propose, the files' full geometry confirms."""

from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from gen3d import console
from gen3d.errors import ShapeError
from gen3d.formats.shapes import ViewSet
from gen3d.geometry.congruence import Surface, scale_between
from gen3d.geometry.invariants import PROPORTIONS
from gen3d.models.index import Index, Originals

# How far signatures may differ, in tolerances: all of it, or its proportions if the features agree.
NEAR, LOOSE = 3, 10
EQUAL = 1e-4  # signatures this close are always checked
PATIENCE = 6  # other proposals that may fail before a shape's further ones are dropped

Group = dict[int, float]  # rows, and their sizes relative to the first


def _scale(a: Surface | ViewSet, b: Surface | ViewSet, tolerance: float) -> float | None:
    if isinstance(a, Surface) and isinstance(b, Surface):
        return scale_between(a, b, tolerance)
    if isinstance(a, ViewSet) and isinstance(b, ViewSet) and len(a.images) == len(b.images):
        return 1.0 if all(map(np.array_equal, a.images, b.images)) else None
    return None


def find_groups(index: Index, tolerance: float) -> tuple[list[Group], dict[int, str]]:
    """The groups of copies, and the rows that could not be checked with the reason for each.

    Every member is confirmed against its group's first, so near-matches never chain.
    """
    originals, unchecked = Originals(index), {}
    signatures, neighbours = index.arrays["signatures"], index.arrays["neighbours"]
    tree = KDTree(signatures)
    free = np.ones(len(signatures), bool)

    def set_aside(row: int, error: ShapeError) -> None:
        unchecked[row], free[row] = str(error), False

    @lru_cache(maxsize=16)
    def geometry(row: int) -> Surface | ViewSet | None:
        try:
            shape = originals.read(row)
            return shape if isinstance(shape, ViewSet) else Surface(shape)
        except ShapeError as error:
            set_aside(row, error)
            return None

    def group_of(first: int) -> Group:
        alike = neighbours[first]
        alike = alike[
            np.abs(signatures[alike] - signatures[first])[:, PROPORTIONS].max(1) < LOOSE * tolerance
        ]
        rows = np.union1d(
            alike, tree.query_ball_point(signatures[first], max(NEAR * tolerance, EQUAL), p=np.inf)
        )
        rows = rows[free[rows]]
        gaps = np.abs(signatures[rows] - signatures[first]).max(1)
        group, failures = {first: 1.0}, 0
        for gap, row in sorted(zip(gaps.tolist(), rows.tolist())):
            if failures == PATIENCE or (a := geometry(first)) is None:
                break
            if (b := geometry(row)) and (scale := _scale(a, b, tolerance)):
                group[row], free[row] = scale, False
            else:
                failures += gap > EQUAL
        return dict(sorted(group.items()))

    for row in range(len(free)):
        try:
            originals.entry(row)
        except ShapeError as error:
            set_aside(row, error)
    groups = []
    with console.progress("Comparing", len(free)) as update:
        for first in range(len(free)):
            if free[first]:
                free[first] = False
                groups.append(group_of(first))
            update(first + 1)
    return [group for group in groups if len(group) > 1], unchecked
