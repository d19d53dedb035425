"""Rank an index's shapes by their likeness to a query that may lie in any pose."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from gen3d.data.discovery import Entry
from gen3d.evaluation.neighbours import nearest
from gen3d.formats.shapes import Mesh, PointCloud, Shape, ViewSet, VoxelGrid
from gen3d.geometry.axes import QUARTER_TURNS, own_axes
from gen3d.geometry.frame import transformed
from gen3d.geometry.invariants import PROPORTIONS, moments, outline, signature
from gen3d.geometry.sketch import TURNED, sketch
from gen3d.models.base import Model
from gen3d.models.index import Index
from gen3d.models.indexing import upright
from gen3d.models.load import load

TWIN = 1e-4  # signatures this close belong to copies of one shape
NEAR_COPY = 0.99  # a sketch this like the query's puts its shape first
SHORTLIST = 256  # shapes of like proportions, among which a tilted near-copy is sought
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


def _near_copy(index: Index, shape: Mesh | PointCloud | VoxelGrid) -> tuple[Shape, int] | None:
    """A near-copy that only principal axes reveal: the shape turned to lie like it, and its row."""
    own = moments(outline(shape))
    gaps = np.abs(index.arrays["signatures"][:, PROPORTIONS] - own.signature[PROPORTIONS]).sum(1)
    rows = np.argpartition(gaps, min(SHORTLIST, len(gaps)) - 1)[:SHORTLIST]
    likeness = sketch(transformed(shape, own.axes))[TURNED] @ index.arrays["principal_sketches"][rows].T
    if likeness.max() < NEAR_COPY:
        return None
    turn, best = np.unravel_index(likeness.argmax(), likeness.shape)
    row = int(rows[best])
    return transformed(shape, index.arrays["axes"][row].T @ QUARTER_TURNS[turn] @ own.axes), row


def _likely_poses(index: Index, shape: Mesh | PointCloud | VoxelGrid) -> tuple[list[Shape], int | None]:
    """The shape in the poses where its sketch is most like one in the index, and its near-copy's row.

    The choice is among the quarter turns of the shape as it lies, and of the shape straightened.
    """
    starts = [shape, transformed(shape, own_axes(shape))]
    sketches = np.stack([sketch(start) for start in starts])
    if sketches[0] @ sketches[1] > 0.9999:
        sketches = sketches[:1]
    scores, rows = nearest(np.concatenate(sketches[:, TURNED]), index.arrays["sketches"], 1)
    poses = np.argsort(-scores[:, 0], kind="stable")[:POSES]
    unlike = 1 - scores[poses, 0]
    is_near = unlike[0] < 1 - NEAR_COPY
    if not is_near and (found := _near_copy(index, shape)):
        return [found[0]], found[1]
    chosen = (divmod(pose, len(TURNED)) for pose in poses[unlike <= 2 * unlike[0] + 1e-4])
    turned = [transformed(starts[start], QUARTER_TURNS[turn]) for start, turn in chosen]
    return turned, rows[poses[0], 0] if is_near else None


def _scores(index: Index, shape: Shape, device: str) -> np.ndarray:
    """The scores [N] of an upright shape that has no copy in the index, in the pose that suits it best."""
    model = _model(index.folder / index.model, device)
    if model.pose_free or isinstance(shape, ViewSet):
        return index.graph.scores(model.features([shape], "z")[0])
    poses, near_copy = _likely_poses(index, shape)
    features = model.features(poses, "z")
    best = nearest(features, index.arrays["features"], 1)[0].argmax() if len(poses) > 1 else 0
    return index.graph.scores(features[best], first=near_copy)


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
        scores = index.graph.scores(index.arrays["features"][twins[0]])
        scores[twins] = 1
    else:
        scores = _scores(index, upright(shape, up), device)
    best = np.argpartition(-scores, min(top, len(scores)) - 1)[:top]
    rows = dict.fromkeys([*twins, *best[np.lexsort((best, -scores[best]))].tolist()])
    return [(row, float(scores[row])) for row in rows][:top]
