"""A linear support vector machine on frozen descriptors, and the accuracies that it gives.

The objective is that of scikit-learn's `LinearSVC`: one class against the rest, squared hinge.
All classes are solved together by L-BFGS on matrix products, which is many times quicker on wide
descriptors than liblinear's class-by-class passes.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax

COSTS = (1.0, 10.0, 100.0)  # the choices of C, for rows of about unit length
DEFAULT_COST = 10.0  # where there are too few rows to choose
HELD_OUT = 5  # one row in this many chooses C, or is a fold
FEWEST_HELD_OUT = 50
MOST_TO_CHOOSE = 5000
STEPS = 60
DRAWS = 10


@dataclass(frozen=True)
class Svm:
    """`weights` [D, K] and `bias` [K] for the `classes` [K], on descriptors as they come."""

    classes: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    def margins(self, x: np.ndarray) -> np.ndarray:
        """Each class's decision value [N, K] for descriptors [N, D]."""
        return x @ self.weights + self.bias

    def predict(self, x: np.ndarray) -> np.ndarray:
        """The labels [N] of descriptors [N, D]."""
        return self.classes[self.margins(x).argmax(1)]

    def confidence(self, x: np.ndarray) -> np.ndarray:
        """How far the best class leads, from 0 to 1 [N]. It ranks doubt, and is not a probability."""
        return softmax(4 * self.margins(x), axis=1).max(1)


def solve(x: torch.Tensor, signs: torch.Tensor, cost: float, start: torch.Tensor) -> torch.Tensor:
    """The weights [D, K] that minimise |w|²/2 + C Σ max(0, 1 - sign · x w)², signs [N, K] being ±1."""
    weights = start.clone()
    optimiser = torch.optim.LBFGS([weights], max_iter=STEPS, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        shortfall = (1 - signs * (x @ weights)).clamp_(min=0)
        weights.grad = (weights - 2 * cost * ((shortfall * signs).T @ x).T).contiguous()
        return weights.square().sum() / 2 + cost * shortfall.square().sum()

    optimiser.step(loss)
    return weights


def _ranks_in_class(labels: np.ndarray, seed: int) -> np.ndarray:
    """A random order within each class: row i is the `ranks[i]`-th of its class, from 0."""
    order = np.random.default_rng(seed).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    ranks = np.empty(len(labels), np.int64)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks


def _choose_cost(x: torch.Tensor, signs: torch.Tensor, ids: np.ndarray) -> tuple[float, torch.Tensor]:
    """The C that does best on held-out training rows, and its weights [D, K] to go on from."""
    weights = torch.zeros(x.shape[1], signs.shape[1])
    ranks = _ranks_in_class(ids, 0)
    used = np.argsort(ranks, kind="stable")[:MOST_TO_CHOOSE]
    held = ranks[used] % HELD_OUT == HELD_OUT - 1
    if held.sum() < FEWEST_HELD_OUT:
        return DEFAULT_COST, weights
    fit, check = used[~held], used[held]
    trials = []
    for cost in COSTS:
        weights = solve(x[fit], signs[fit], cost, weights)
        trials.append((np.mean((x[check] @ weights).argmax(1).numpy() == ids[check]), cost, weights))
    return max(trials, key=lambda trial: trial[0])[1:]


def fit_svm(descriptors: np.ndarray, labels: np.ndarray) -> Svm:
    """Fit on standardised `descriptors` [N, D] with `labels` [N], choosing C on those rows alone."""
    classes, ids = np.unique(labels, return_inverse=True)
    x = np.ones((len(ids), descriptors.shape[1] + 1), np.float32)  # the last column carries the bias
    x[:, :-1] = descriptors
    mean, spread = x[:, :-1].mean(0, dtype=np.float64), x[:, :-1].std(0, dtype=np.float64)
    scale = np.where(spread > 1e-6 * spread.max(), spread, np.inf) * np.sqrt(len(spread))
    x[:, :-1] -= mean
    x[:, :-1] /= scale
    rows = torch.from_numpy(x)
    signs = torch.from_numpy(np.where(ids[:, None] == np.arange(len(classes)), 1, -1)).float()
    span = None
    if 2 * len(rows) < rows.shape[1]:  # the weights lie in the rows' span, which is a smaller space
        span, triangle = torch.linalg.qr(rows.T)
        rows = triangle.T.contiguous()
    found = solve(rows, signs, *_choose_cost(rows, signs, ids))
    solution = (found if span is None else span @ found).numpy()
    weights = solution[:-1] / scale[:, None]
    return Svm(classes, weights, solution[-1] - mean @ weights)


def svm_accuracy(train_x: np.ndarray, train_y: np.ndarray, test_x: np.ndarray, test_y: np.ndarray) -> float:
    """The percentage of test rows that an SVM fitted on the training rows labels rightly."""
    return 100 * float(np.mean(fit_svm(train_x, train_y).predict(test_x) == test_y))


def cross_validated_accuracy(x: np.ndarray, y: np.ndarray) -> float | None:
    """Five-fold accuracy in percent, over the classes of two rows or more. None without two such."""
    y = np.asarray(y)
    _, ids, sizes = np.unique(y, return_inverse=True, return_counts=True)
    if np.sum(sizes > 1) < 2:
        return None
    folds = np.where(sizes[ids] > 1, (_ranks_in_class(ids, 0) + ids) % HELD_OUT, -1)
    tests = [folds == fold for fold in np.unique(folds[folds >= 0])]
    accuracies = [svm_accuracy(x[~test], y[~test], x[test], y[test]) for test in tests]
    return float(np.average(accuracies, weights=[test.sum() for test in tests]))


def few_label_accuracy(
    train_x: np.ndarray, train_y: np.ndarray, test_x: np.ndarray, test_y: np.ndarray, per_class: int
) -> tuple[float, float]:
    """Mean and standard deviation of the accuracy over seeded draws of `per_class` labels a class."""
    train_y = np.asarray(train_y)
    draws = (_ranks_in_class(train_y, seed) < per_class for seed in range(DRAWS))
    accuracies = [svm_accuracy(train_x[drawn], train_y[drawn], test_x, test_y) for drawn in draws]
    return float(np.mean(accuracies)), float(np.std(accuracies))
