"""Rank an index's shapes by their likeness to a query that may lie in any pose."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from gen3d.data.discovery import Entry
from gen3d.errors import Gen3dError, ShapeError
from gen3d.formats.shapes import Shape, ViewSet
from gen3d.geometry.axes import QUARTER_TURNS, own_axes
from gen3d.geometry.frame import transformed
from gen3d.geometry.invariants import PROPORTIONS, Moments, moments, outline, signature
from gen3d.geometry.sketch import TURNED, sketch
from gen3d.geometry.workers import workers
from gen3d.models.base import Model
from gen3d.models.index import Index
from gen3d.models.indexing import LOT, features_or_errors, upright
from gen3d.models.load import load

TWIN = 1e-4  # signatures this close belong to copies of one shape
NEAR_COPY = 0.99  # a sketch this like the query's puts its shape first
SHORTLIST = 4096  # shapes of like proportions, that choose a query's pose
POSES = 4  # the most, of a query's 48, that are embedded
Hits = list[tuple[int, float]]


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


@dataclass
class _Query:
    """What is known of a query before any network runs."""

    twins: list[int]
    poses: Sequence[Shape] = ()  # to embed, where it has no twins
    shortlist: np.ndarray | None = None
    near_copy: int | None = None


def _look(index: Index, up: str, entry: Entry) -> _Query | Gen3dError:
    try:
        row = index.row_like(entry.name, entry.digest())
        if row is not None:
            return _Query([row, *_twins(index, index.arrays["signatures"][row]).tolist()])
        shape = entry.read()
    except ShapeError as error:
        return error
    if twins := _twins(index, signature(shape)).tolist():
        return _Query(twins)
    shape = upright(shape, up)
    if "sketches" not in index.arrays or isinstance(shape, ViewSet):
        return _Query([], [shape])
    own = moments(outline(shape))
    rows = _shortlist(index, own)
    turns, near_copy = _likely_poses(index, shape, own.axes, rows)
    return _Query([], [transformed(shape, turn) for turn in turns], rows, near_copy)


def _hits(index: Index, query: _Query, features: np.ndarray, top: int) -> Hits:
    """For a query whose poses have these features [K, D]. The pose nearest to the shortlist is used."""
    if query.twins:
        scores = index.scores(index.arrays["features"][query.twins[0]])
        scores[query.twins] = 1
    else:
        pose = (
            (features @ index.arrays["features"][query.shortlist].T).max(1).argmax()
            if len(features) > 1
            else 0
        )
        scores = index.scores(features[pose], first=query.near_copy)
    best = np.argpartition(-scores, min(top, len(scores)) - 1)[:top]
    rows = dict.fromkeys([*query.twins, *best[np.lexsort((best, -scores[best]))].tolist()])
    return [(row, float(scores[row])) for row in rows][:top]


def rank(
    index: Index, entries: Sequence[Entry], top: int, up: str, device: str
) -> Iterator[Hits | Gen3dError]:
    """For each query its `top` rows and their scores, best first, or the reason why it has none.

    Copies of the query come first with a score of 1, and one of them lends it its features, so that
    the whole list is the same however the query was turned or saved.
    """
    # NumPy's idle threads would spin on the cores that the pool and torch need.
    with threadpool_limits(1, "blas"), workers() as pool:
        for start in range(0, len(entries), LOT):
            queries = list(pool.map(partial(_look, index, up), entries[start : start + LOT]))
            posed = [shape for query in queries if isinstance(query, _Query) for shape in query.poses]
            made = iter(
                features_or_errors(_model(index.folder / index.model, device), posed) if posed else ()
            )
            for query in queries:
                if isinstance(query, Gen3dError):
                    yield query
                    continue
                features = [next(made) for _ in query.poses]
                errors = [one for one in features if isinstance(one, Gen3dError)]
                yield errors[0] if errors else _hits(index, query, np.array(features), top)
