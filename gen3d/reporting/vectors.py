"""Where each shape lies on the map, and which colour it has."""

import warnings

import numpy as np
from scipy.spatial import KDTree

from gen3d.data.dataset import Dataset
from gen3d.evaluation.neighbours import unit
from gen3d.models.base import Model

_COARSE = 8  # cells or pixels along a side
_MOST_CLUSTERS = 10
_FEWEST_FOR_TSNE = 8
_BOX = (1.5, 1.0)


class Remembering(Model):
    """A slow model with one source, which looks at each shape once for both the scores and the map."""

    def __init__(self, model: Model) -> None:
        self._model, self.recipe, self.sources = model, model.recipe, model.sources
        self.up = model.up
        self._known: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def vectors_by_source(
        self, data: Dataset, sources: list[str]
    ) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        if len(new := data.where(lambda record: record.name not in self._known)):
            self._known.update(zip(new.names, zip(*self._model.vectors_by_source(new, ["all"])["all"])))
        features, descriptors = map(np.stack, zip(*(self._known[name] for name in data.names)))
        return dict.fromkeys(sources, (features, descriptors))


def _pooled(array: np.ndarray, axes: range) -> np.ndarray:
    for axis in axes:
        starts = np.arange(_COARSE) * array.shape[axis] // _COARSE
        array = np.add.reduceat(array, starts, axis, np.float32)
    return unit(array.ravel())


def features_of(model: Model, data: Dataset) -> np.ndarray:
    """Unit vectors [N, D]. With no encoder they are coarse voxels, or coarse pixels for sets of pictures."""
    if model.sources:
        return model.embed(data)
    rows = []
    for i, record in enumerate(data.records):
        cells = _pooled(data.subset([i]).cells()[0], range(3))
        pixels = _pooled(data.arrays["views"][data.rows[i]], range(1, 3))
        rows.append(np.concatenate([cells, pixels * ("voxels" not in record.representations)]))
    return np.stack(rows)


def positions(features: np.ndarray) -> np.ndarray:
    """Points [N, 2] within [-1, 1]², wider than tall: t-SNE, or principal components for a handful."""
    from sklearn.manifold import TSNE

    points = _principal(features, 50)
    points += np.random.default_rng(0).normal(0, 1e-3, points.shape)  # parts identical shapes
    if len(points) >= _FEWEST_FOR_TSNE:
        perplexity = min(30, (len(points) - 1) / 3)
        points = TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(points)
    points = _spread(_principal(points, 2))
    points -= (points.min(axis=0) + points.max(axis=0)) / 2
    return points / (np.abs(points).max() or 1)


def _spread(points: np.ndarray) -> np.ndarray:
    """Points [N, 2] scaled to a landscape box, and crowded ones pushed apart to give thumbnails room."""
    points = points * _BOX / np.maximum(np.ptp(points, axis=0), 1e-12)
    room = 0.75 * np.sqrt(np.prod(_BOX) / len(points))
    for gap in room * np.linspace(0.1, 1.5, 150).clip(max=1):
        a, b = KDTree(points).query_pairs(gap, output_type="ndarray").T
        offsets = points[a] - points[b]
        pushes = (gap * unit(offsets) - offsets) / 2
        np.add.at(points, a, pushes)
        np.add.at(points, b, -pushes)
    return points


def _principal(points: np.ndarray, most: int) -> np.ndarray:
    centred = points.astype(float) - points.mean(axis=0)
    return centred @ np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :most]


def groups(labels: list[str | None], features: np.ndarray) -> tuple[list[str], list[int]]:
    """The legend's entries and each shape's place in it: classes or, with no labels, k-means clusters."""
    if any(labels):
        legend, ids = np.unique([label or "(no class)" for label in labels], return_inverse=True)
        return legend.tolist(), ids.tolist()
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    count = min(round(np.sqrt(len(features) / 2)), _MOST_CLUSTERS)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # copies leave fewer clusters
        found, ids = np.unique(
            KMeans(count, n_init=3, random_state=0).fit_predict(features), return_inverse=True
        )
    return [f"cluster {i + 1}" for i in range(len(found))], ids.tolist()
