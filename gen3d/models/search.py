"""Rank an index's shapes by their likeness to a query that may lie in any pose."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from gen3d.data.discovery import Entry
from gen3d.formats.shapes import Shape, ViewSet
from gen3d.geometry.axes import QUARTER_TURNS, own_axes
from gen3d.geometry.frame import transformed
from gen3d.geometry.invariants import PROPORTIONS, Moments, moments, outline, signature
from gen3d.geometry.sketch import TURNED, sketch
from gen3d.models.base import Model
from gen3d.models.index import Index
from gen3d.models.indexing import upright
from gen3d.models.load import load

TWIN = 1e-4  # signatures this close belong to copies of one shape
NEAR_COPY = 0.99  # a sketch this like the query's puts its shape first
SHORTLIST = 4096  # shapes of like proportions, that choose a query's pose
POSES = 4  # the most, of a query's 48, that are embedded


@lru_cache(maxsize=2)
def _model(folder: Path, device: str) -> Model:
    return load(folder, device)


def _twins(index: Index, own: np.ndarray) -> np.ndarray:
    """The rows whose signature is `own`, the closest first."""
    signatures = index.arrays["signatures"]
    rows = np.flatnonzero(np.abs(signatures[:, 0] - own[0]) < TWIN)
    gaps = np.abs(signatures[rows] - own).max(1)
    return rows[gaps.argsort(kind="stable")][: np.count_nonzero(gaps < TWIN)]


def _shortlist(index: Index, own: Moments) -> np.ndarray:
    """The rows whose proportions are most like these."""
    gaps = sum(np.abs(index.arrays["signatures"][:, PROPORTIONS].T - own.signature[PROPORTIONS, None]))
    return np.argpartition(gaps, min(SHORTLIST, len(index.items)) - 1)[:SHORTLIST]


def _likely_poses(
    index: Index, shape: Shape, axes: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, int | None]:
    """The rotations [K, 3, 3] that make the shape's sketch most like one of `rows`, and its near-copy.

    The choice is among the quarter turns of the shape as it lies, and of the shape straightened. Its
    principal `axes` find a near-copy that those miss.
    """
    starts = np.stack([np.eye(3), own_axes(shape)])
    starts = starts[: 1 if np.allclose(*starts) else 2]
    sketches = np.concatenate([sketch(transformed(shape, start))[TURNED] for start in starts])
    likeness = sketches @ index.arrays["sketches"][rows].T
    unlike = (1 - likeness.max(1)).clip(0)
    poses = unlike.argsort(kind="stable")[:POSES]
    turns = np.concatenate(QUARTER_TURNS @ starts[:, None])[poses[unlike[poses] <= 2 * unlike.min() + 1e-4]]
    if likeness.max() > NEAR_COPY:
        return turns, int(rows[likeness[poses[0]].argmax()])

    likeness = sketch(transformed(shape, axes))[TURNED] @ index.arrays["principal_sketches"][rows].T
    if likeness.max() > NEAR_COPY:
        turn, best = np.unravel_index(likeness.argmax(), likeness.shape)
        return (index.arrays["axes"][rows[best]].T @ QUARTER_TURNS[turn] @ axes)[None], int(rows[best])
    return turns, None


def _scores(index: Index, shape: Shape, device: str) -> np.ndarray:
    """The scores [N] of an upright shape that has no copy in the index, in the pose that suits it best."""
    model = _model(index.folder / index.model, device)
    if model.pose_free or isinstance(shape, ViewSet):
        return index.scores(model.features([shape], "z")[0])
    own = moments(outline(shape))
    rows = _shortlist(index, own)
    turns, near_copy = _likely_poses(index, shape, own.axes, rows)
    features = model.features([transformed(shape, turn) for turn in turns], "z")
    best = (features @ index.arrays["features"][rows].T).max(1).argmax()
    return index.scores(features[best], first=near_copy)


def rank(index: Index, query: Entry, top: int, up: str, device: str) -> list[tuple[int, float]]:
    """The `top` rows and their scores, best first.

    Copies of the query come first with a score of 1, and one of them lends it its features, so that
    the whole list is the same however the query was turned or saved.
    """
    row = index.row_like(query.name, query.digest())
    if row is None:
        shape = query.read()
        twins = _twins(index, signature(shape)).tolist()
    else:
        twins = [
            row,
            *(twin for twin in _twins(index, index.arrays["signatures"][row]).tolist() if twin != row),
        ]
    if twins:
        scores = index.scores(index.arrays["features"][twins[0]])
        scores[twins] = 1
    else:
        scores = _scores(index, upright(shape, up), device)
    best = np.argpartition(-scores, min(top, len(scores)) - 1)[:top]
    rows = dict.fromkeys([*twins, *best[np.lexsort((best, -scores[best]))].tolist()])
    return [(row, float(scores[row])) for row in rows][:top]
