"""Intersection over union of voxel grids. Two empty grids agree fully."""

import numpy as np


def _packed(grids: np.ndarray) -> np.ndarray:
    """Bool grids [N, R, R, R] as uint64 words [N, W]."""
    octets = np.packbits(grids.reshape(len(grids), np.prod(grids.shape[1:])), axis=1)
    return np.pad(octets, ((0, 0), (0, -octets.shape[1] % 8))).view(np.uint64)


def _count(words: np.ndarray) -> np.ndarray:
    return np.bitwise_count(words).sum(-1, dtype=np.int32)


def _ratio(both: np.ndarray, either: np.ndarray) -> np.ndarray:
    return np.where(either > 0, both / np.maximum(either, 1), 1.0)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The IoU [N] of each pair of bool grids [N, R, R, R]."""
    left, right = _packed(a), _packed(b)
    return _ratio(_count(left & right), _count(left | right))


def nearest_iou(a: np.ndarray, bank: np.ndarray) -> np.ndarray:
    """The best IoU [N] of each bool grid of `a` [N, R, R, R] with any of `bank` [M, R, R, R]."""
    words = _packed(bank)
    sizes = _count(words)
    best = np.empty(len(a))
    for row, grid in enumerate(_packed(a)):
        both = _count(words & grid)
        best[row] = _ratio(both, sizes + _count(grid) - both).max()
    return best


def collapse(made: np.ndarray, real: np.ndarray) -> str | None:
    """What is plainly wrong with sampled grids [N, R, R, R], beside at least two `real` ones."""
    if (empty := np.mean(~made.any((1, 2, 3)))) > 0.5:
        return f"{empty:.0%} of its samples are empty"
    variety, usual = (1 - iou(cells, np.roll(cells, 1, 0)).mean() for cells in (made, real))
    if variety < 0.25 * usual:
        return "its samples are nearly all alike"
    if nearest_iou(made, real[::2]).mean() < 0.5 * nearest_iou(real[1::2], real[::2]).mean():
        return "its samples look nothing like the training shapes"
    return None
