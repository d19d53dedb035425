"""How well features find shapes of the same class, or the same shape in another representation."""

import numpy as np

from gen3d.evaluation.neighbours import nearest, score_blocks, unit


def average_precision(scores: np.ndarray, relevant: np.ndarray) -> float:
    """The average precision, 0 to 1, of `scores` [N], where `relevant` [N] marks at least one hit.

    Equal scores share one threshold, as in scikit-learn, so their order does not matter.
    """
    hits = np.sort(scores[relevant])
    found = len(hits) - np.searchsorted(hits, hits)
    returned = len(scores) - np.searchsorted(np.sort(scores), hits)
    return float(np.mean(found / returned))


def mean_average_precision(
    features: np.ndarray, labels: np.ndarray, targets: np.ndarray | None = None
) -> float | None:
    """Retrieval MAP in percent: each row of `features` [N, D] ranks all other shapes by cosine.

    `targets` [N, D] are the same shapes in another representation, to be ranked instead. A shape
    alone in its class is no query. None if that leaves no query, or there is only one class.
    """
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(sizes) < 2 or sizes.max() < 2:
        return None
    queries = unit(features)
    precisions = []
    for rows, block in score_blocks(queries, queries if targets is None else unit(targets)):
        for query, scores in enumerate(block.numpy(), rows.start):
            if sizes[classes[query]] > 1:
                relevant = classes == classes[query]
                scores[query], relevant[query] = -np.inf, False
                precisions.append(average_precision(scores, relevant))
    return 100 * float(np.mean(precisions))


def matching(a: np.ndarray, b: np.ndarray) -> float:
    """The percentage of rows of `a` [N, D] whose nearest row of `b` [N, D], by cosine, is their own."""
    _, ids = nearest(unit(a), unit(b), 1)
    return 100 * float(np.mean(ids[:, 0] == np.arange(len(a))))
