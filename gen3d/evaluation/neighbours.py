"""Exact nearest neighbours by dot product, in bounded memory."""

from collections.abc import Iterator

import numpy as np
import torch

BLOCK = 1 << 23  # scores held at one time
Rows = np.ndarray | torch.Tensor  # tensors are multiplied on their own device


def unit(x: np.ndarray) -> np.ndarray:
    """The rows of `x` [..., D] as float32 of length one. A row of zeros stays zero."""
    x = np.asarray(x, dtype=np.float32)
    length = np.linalg.norm(x, axis=-1, keepdims=True)
    return x / np.where(length > 0, length, np.float32(1))


def score_blocks(queries: Rows, bank: Rows) -> Iterator[tuple[slice, torch.Tensor]]:
    """Yield a range of `queries` [Q, D] and its dot products [rows, N] with `bank` [N, D]."""
    left, right = (
        x if isinstance(x, torch.Tensor) else torch.from_numpy(np.require(x, np.float32, ["C", "W"]))
        for x in (queries, bank)
    )
    rows = max(32, BLOCK // max(1, len(bank)))
    for start in range(0, len(queries), rows):
        yield slice(start, start + rows), left[start : start + rows] @ right.T


def nearest(queries: Rows, bank: Rows, k: int, *, skip_self: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The scores [Q, k] and row numbers [Q, k] of each query's best rows in `bank`, best first.

    With `skip_self`, query i never gets row i. `k` is cut to the number of rows on offer.
    """
    k = max(0, min(k, len(bank) - skip_self))
    scores = np.empty((len(queries), k), np.float32)
    ids = np.empty((len(queries), k), np.int64)
    for rows, block in score_blocks(queries, bank):
        if skip_self:
            block.diagonal(rows.start).fill_(-torch.inf)
        best = block.topk(k)
        scores[rows], ids[rows] = best.values.cpu().numpy(), best.indices.cpu().numpy()
    return scores, ids
