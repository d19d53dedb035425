"""Each point's nearest in another small set, by brute force in vector instructions."""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True, fastmath=True)
def nearest_in_sets(queries: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For `queries` float32 [B, 3, P] and `targets` float32 [B, Q, 3], the nearest target's index [B, P]."""
    count = queries.shape[2]
    places = np.zeros((len(queries), count), np.int32)
    best = np.empty(count, np.float32)
    for b in range(len(queries)):
        xs, ys, zs, place = queries[b, 0], queries[b, 1], queries[b, 2], places[b]
        best[:] = 1e30
        for j in range(targets.shape[1]):
            x, y, z, index = targets[b, j, 0], targets[b, j, 1], targets[b, j, 2], np.int32(j)
            for i in range(count):
                dx, dy, dz = xs[i] - x, ys[i] - y, zs[i] - z
                gap = dx * dx + dy * dy + dz * dz
                place[i] = index if gap < best[i] else place[i]
                best[i] = min(gap, best[i])
    return places
