"""Rank an index's shapes by their likeness to a query that may lie in any pose."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from gen3d.data.discovery import Entry
from gen3d.evaluation.neighbours import nearest
from gen3d.formats.shapes import Shape, ViewSet
from gen3d.geometry.axes import QUARTER_TURNS
from gen3d.geometry.frame import transformed
from gen3d.geometry.invariants import signature
from gen3d.geometry.sketch import TURNED, sketch
from gen3d.models.base import Model
from gen3d.models.index import Index
from gen3d.models.indexing import straightened, upright
from gen3d.models.load import load

TWIN = 1e-4  # signatures this close belong to copies of one shape
POSES = 4  # of a query's 48, those that are embedded


@lru_cache(maxsize=2)
def _model(folder: Path, device: str) -> Model:
    return load(folder, device)


def _twins(index: Index, own: np.ndarray) -> np.ndarray:
    """The rows whose signature is `own`, the closest first."""
    signatures = index.arrays["signatures"]
    rows = np.flatnonzero(np.abs(signatures[:, 0] - own[0]) < TWIN)
    gaps = np.abs(signatures[rows] - own).max(1)
    return rows[gaps.argsort(kind="stable")][: np.count_nonzero(gaps < TWIN)]


def _likely_poses(index: Index, shape: Shape) -> list[Shape]:
    """The shape in the poses where its sketch is most like one in the index.

    The choice is among the quarter turns of the shape as it lies, and of the shape straightened.
    """
    starts = [shape, straightened(shape)]
    sketches = np.stack([sketch(start) for start in starts])
    if sketches[0] @ sketches[1] > 0.9999:
        sketches = sketches[:1]
    likeness = nearest(np.concatenate(sketches[:, TURNED]), index.arrays["sketches"], 1)[0][:, 0]
    chosen = (divmod(pose, len(TURNED)) for pose in np.argsort(-likeness, kind="stable")[:POSES])
    return [transformed(starts[start], QUARTER_TURNS[turn]) for start, turn in chosen]


def embed_query(index: Index, shape: Shape, up: str, device: str) -> np.ndarray:
    """The shape's features [D] in the pose that suits the index best."""
    model, shape = _model(index.folder / index.model, device), upright(shape, up)
    if model.pose_free or isinstance(shape, ViewSet):
        return model.features([shape], "z")[0]
    features = model.features(_likely_poses(index, shape), "z")
    return features[nearest(features, index.arrays["features"], 1)[0].argmax()]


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
    features = index.arrays["features"][twins[0]] if twins else embed_query(index, shape, up, device)
    scores = index.graph.scores(features)
    scores[twins] = 1
    best = np.argpartition(-scores, min(top, len(scores)) - 1)[:top]
    rows = dict.fromkeys([*twins, *best[np.lexsort((best, -scores[best]))].tolist()])
    return [(row, float(scores[row])) for row in rows][:top]
