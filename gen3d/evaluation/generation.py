"""Scores of generated shapes against real ones, after PointFlow: 1-NNA, coverage, MMD and JSD."""

from collections.abc import Sequence
from itertools import repeat

import numba
import numpy as np
from scipy.spatial.distance import jensenshannon

from gen3d.geometry.proximity import median_order
from gen3d.geometry.workers import workers

LEAF = 32  # points that are compared, or skipped, together
JSD_GRID = 28


def _leaves(clouds: np.ndarray) -> tuple[np.ndarray, ...]:
    """Split clouds [A, P, 3] at medians into L compact leaves each, repeating points to fill them.

    Gives the points [A, L, 3 * LEAF] (all x, all y, all z), their weights in the mean
    [A, L, LEAF], and each leaf's lowest and highest corner [A, 6, L].
    """
    count, size, _ = clouds.shape
    slots = median_order(clouds, LEAF)
    points = clouds[np.arange(count)[:, None, None], slots % size].swapaxes(2, 3)
    boxes = np.concatenate([points.min(3), points.max(3)], 2).swapaxes(1, 2)
    parts = points.reshape(count, -1, 3 * LEAF), (slots < size) / size, boxes
    return tuple(np.ascontiguousarray(part, np.float32) for part in parts)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _mean_squared_gaps(
    points: np.ndarray, weights: np.ndarray, box: np.ndarray, others: np.ndarray, boxes: np.ndarray
) -> np.ndarray:
    """The mean squared distance [B] from one cloud's points to each other cloud's nearest point.

    A leaf is skipped when no point is nearer to its box than to the best found so far. The inner
    loops have a fixed length and no branches, so that they compile to vector instructions.
    """
    zero = np.float32(0)
    means = np.zeros(len(others))
    best = np.empty(LEAF, np.float32)
    here = np.empty(3 * LEAF, np.float32)
    apart = np.empty(others.shape[1], np.float32)
    for cloud in range(len(others)):
        for leaf in range(len(points)):
            for i in range(3 * LEAF):
                here[i] = points[leaf, i]
            first, least = 0, np.float32(1e30)
            for other in range(len(apart)):
                gap = zero
                for axis in range(3):
                    offset = box[axis, leaf] + box[axis + 3, leaf]
                    offset -= boxes[cloud, axis, other] + boxes[cloud, axis + 3, other]
                    gap += offset * offset
                if gap < least:
                    first, least = other, gap
            for other in range(len(apart)):
                gap = zero
                for axis in range(3):
                    below = boxes[cloud, axis, other] - box[axis + 3, leaf]
                    offset = max(below, box[axis, leaf] - boxes[cloud, axis + 3, other], zero)
                    gap += offset * offset
                apart[other] = gap
            worst = np.float32(1e30)
            for i in range(LEAF):
                best[i] = worst
            for step in range(len(apart)):
                other = first ^ step  # walks the tree outwards from the closest leaf
                if apart[other] >= worst:
                    continue
                x0, y0, z0 = boxes[cloud, 0, other], boxes[cloud, 1, other], boxes[cloud, 2, other]
                x1, y1, z1 = boxes[cloud, 3, other], boxes[cloud, 4, other], boxes[cloud, 5, other]
                hopeful = False
                for i in range(LEAF):
                    x = here[i] - min(max(here[i], x0), x1)
                    y = here[LEAF + i] - min(max(here[LEAF + i], y0), y1)
                    z = here[2 * LEAF + i] - min(max(here[2 * LEAF + i], z0), z1)
                    hopeful |= x * x + y * y + z * z < best[i]
                if not hopeful:
                    continue
                for j in range(LEAF):
                    x0 = others[cloud, other, j]
                    y0 = others[cloud, other, LEAF + j]
                    z0 = others[cloud, other, 2 * LEAF + j]
                    for i in range(LEAF):
                        x, y, z = here[i] - x0, here[LEAF + i] - y0, here[2 * LEAF + i] - z0
                        best[i] = min(best[i], x * x + y * y + z * z)
                worst = zero
                for i in range(LEAF):
                    worst = max(worst, best[i])
            total = zero
            for i in range(LEAF):
                total += weights[leaf, i] * best[i]
            means[cloud] += total
    return means


def chamfer_matrix(a: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
    """Exact Chamfer distances [A, B] between clouds [A, P, 3] and [B, Q, 3].

    Each is the sum of both directions' mean squared distance. Without `b`, `a` meets itself at
    half the cost.
    """

    def directed(source: tuple[np.ndarray, ...], target: tuple[np.ndarray, ...]) -> np.ndarray:
        with workers() as pool:
            return np.stack(list(pool.map(_mean_squared_gaps, *source, repeat(target[0]), repeat(target[2]))))

    left = _leaves(a)
    if b is None:
        one_way = directed(left, left)
        return one_way + one_way.T
    right = _leaves(b)
    return directed(left, right) + directed(right, left).T


def _jsd(a: np.ndarray, b: np.ndarray) -> float:
    """The Jensen-Shannon divergence, in bits, of where two sets' points lie in a cube around `b`."""
    low, high = b.min((0, 1)), b.max((0, 1))
    side = float((high - low).max()) or 1.0

    def counts(clouds: np.ndarray) -> np.ndarray:
        places = (clouds.reshape(-1, 3) - (low + high) / 2) / side + 0.5
        cells = (places * JSD_GRID).astype(np.int64).clip(0, JSD_GRID - 1)
        return np.bincount(np.ravel_multi_index(cells.T, (JSD_GRID,) * 3), minlength=JSD_GRID**3)

    return float(jensenshannon(counts(a), counts(b), base=2) ** 2)


def _nearest_other(clouds: np.ndarray) -> np.ndarray:
    """Each cloud's Chamfer distance [n] to the nearest other one of its set."""
    distances = chamfer_matrix(clouds)
    np.fill_diagonal(distances, np.inf)
    return distances.min(1)


def generation_scores(draws: Sequence[np.ndarray], reference: np.ndarray) -> dict[str, tuple[float, float]]:
    """Mean and standard deviation of each score over `draws` of clouds [n, P, 3].

    `one_nna` (50 is ideal, and a copy of the reference gives 0) and `coverage` are percentages.
    """
    among_reference = _nearest_other(reference)
    rows = []
    for draw in draws:
        across = chamfer_matrix(draw, reference)
        told_apart = np.concatenate([_nearest_other(draw) < across.min(1), among_reference < across.min(0)])
        coverage = len(np.unique(across.argmin(1))) / len(reference)
        rows.append((100 * told_apart.mean(), 100 * coverage, across.min(0).mean(), _jsd(draw, reference)))
    columns = zip(("one_nna", "coverage", "mmd", "jsd"), np.transpose(rows))
    return {name: (float(values.mean()), float(values.std())) for name, values in columns}
