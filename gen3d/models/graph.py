"""Re-ranking on a collection's own neighbour graph.

Each vector is averaged with its nearest neighbours, twice. That pulls the members of a family
together, so that a query also finds the neighbours of its neighbours.
"""

import numpy as np
from scipy.sparse import csr_array

from gen3d.evaluation.neighbours import nearest, unit

NEIGHBOURS = 6  # counting the shape itself
SHAPES_PER_NEIGHBOUR = 10  # a small collection gets fewer, or all of it would blur into one
ONE_SIDED = 0.3  # the weight of a neighbour that has nearer neighbours of its own
PLAIN_SHARE = 0.2  # of the score, that comes from the vectors as they are
WHITENED = 128  # directions kept
FEWEST_TO_WHITEN = 128  # fewer shapes span too little to describe a query


def fit_whitening(vectors: np.ndarray) -> np.ndarray:
    """A map [D + 1, K], its last row a shift, that centres vectors and partly evens out their spread.

    A general image model spends most of its variance on what all renders share, and this takes that away.
    """
    mean = vectors.mean(0)
    variances, axes = np.linalg.eigh(((vectors - mean).T @ (vectors - mean)).astype(float))
    linear = axes[:, -WHITENED:] * (variances[-WHITENED:] + variances.mean() + 1e-9) ** -0.25
    return np.vstack([linear, -mean @ linear]).astype(np.float32)


def whiten(vectors: np.ndarray, whitening: np.ndarray | None) -> np.ndarray:
    return vectors if whitening is None else unit(vectors @ whitening[:-1] + whitening[-1])


def link(features: np.ndarray) -> np.ndarray:
    """The rows [N, K] nearest to each of `features` [N, D], which include itself or its equals."""
    return nearest(features, features, min(NEIGHBOURS, 1 + len(features) // SHAPES_PER_NEIGHBOUR))[1]


def _weights(mutual: np.ndarray) -> np.ndarray:
    return np.where(mutual, 1, ONE_SIDED).astype(np.float32)


class NeighbourGraph:
    """Unit `features` [N, D] and the `neighbours` [N, K] that `link` gave them."""

    def __init__(self, features: np.ndarray, neighbours: np.ndarray) -> None:
        count, self._width = neighbours.shape
        starts = np.arange(count + 1) * self._width
        weights = _weights((neighbours[neighbours] == np.arange(count)[:, None, None]).any(2))
        edges = csr_array((weights.ravel(), neighbours.ravel(), starts), (count, count))
        self._reach = np.einsum("nd,nd->n", features, features[neighbours[:, -1]]) - 1e-5
        self._features = features
        self._once = unit(edges @ features)
        self._twice = unit(edges @ self._once)

    def scores(self, query: np.ndarray, first: int | None = None) -> np.ndarray:
        """How like a unit `query` [D] each shape is [N], at most 1.

        The nearest shape keeps its lead, and only the row `first` goes before it.
        """
        plain = self._features @ query
        near = np.argpartition(-plain, self._width - 1)[: self._width]
        averaged = unit(_weights(plain[near] >= self._reach[near]) @ self._once[near])
        scores = PLAIN_SHARE * plain + (1 - PLAIN_SHARE) * (self._twice @ averaged)
        scores[plain.argmax()] = scores.max() + 1e-6
        if first is not None:
            scores[first] = scores.max() + 1e-6
        return scores.clip(max=1)
