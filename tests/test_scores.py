"""The scores against slow, obvious twins and cases with known answers."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score
from sklearn.svm import LinearSVC

from gen3d.evaluation import neighbours, svm
from gen3d.evaluation.generation import chamfer_matrix, generation_scores
from gen3d.evaluation.iou import collapse, iou, nearest_iou
from gen3d.evaluation.neighbours import nearest, unit
from gen3d.evaluation.retrieval import matching, mean_average_precision


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_unit_keeps_zero_rows():
    np.testing.assert_allclose(unit(np.array([[3, 4], [0, 0]])), [[0.6, 0.8], [0, 0]])


@pytest.mark.parametrize("skip_self", [False, True])
def test_nearest_agrees_with_a_full_sort_across_blocks(rng, monkeypatch, skip_self):
    monkeypatch.setattr(neighbours, "BLOCK", 1)
    x = unit(rng.normal(size=(70, 8)))
    full = x @ x.T - 9 * skip_self * np.eye(70)
    scores, ids = nearest(x, x, 5, skip_self=skip_self)
    np.testing.assert_array_equal(ids, np.argsort(-full)[:, :5])
    np.testing.assert_allclose(scores, np.take_along_axis(full, ids, 1), atol=1e-6)
    assert nearest(x[:1], x[:1], 5, skip_self=skip_self)[1].shape == (1, 1 - skip_self)


@pytest.mark.parametrize("crossed", [False, True])
def test_map_is_scikit_learns_with_ties(rng, monkeypatch, crossed):
    monkeypatch.setattr(neighbours, "BLOCK", 1)
    features, targets = rng.choice([-0.5, 0.5], size=(2, 50, 4))
    labels = np.append(rng.choice(["a", "b", "c"], 49), "alone")
    scores = features @ (targets if crossed else features).T
    expected = [
        average_precision_score(np.delete(labels == labels[i], i), np.delete(scores[i], i)) for i in range(49)
    ]
    found = mean_average_precision(features, labels, targets if crossed else None)
    assert found == pytest.approx(100 * np.mean(expected))


@pytest.mark.parametrize("labels", [[0, 0, 0], [0, 1, 2]])
def test_no_score_without_classes_to_compare(labels):
    assert mean_average_precision(np.eye(3), np.array(labels)) is None
    assert svm.cross_validated_accuracy(np.eye(3), np.array(labels)) is None


def test_matching_counts_own_rows():
    assert matching(np.eye(4), 3 * np.eye(4)[[0, 1, 3, 2]]) == 50


def test_solver_finds_liblinears_optimum(rng):
    x, y = unit(rng.normal(size=(120, 10))), rng.integers(3, size=120)
    signs = torch.from_numpy(np.where(y[:, None] == np.arange(3), 1, -1)).float()
    ours = svm.solve(torch.from_numpy(x), signs, 10.0, torch.zeros(10, 3))
    np.testing.assert_allclose(ours.T, LinearSVC(C=10, fit_intercept=False).fit(x, y).coef_, atol=5e-3)


@pytest.mark.parametrize("width", [30, 200])
def test_a_fitted_svm_has_the_margins_of_scikit_learns_however_wide_the_rows(rng, width):
    x, y = rng.normal(size=(60, width)), np.arange(40) % 4
    scaled = (x - x[:40].mean(0)) / x[:40].std(0) / np.sqrt(width)
    plain = LinearSVC(C=svm.DEFAULT_COST, tol=1e-6).fit(scaled[:40], y).decision_function(scaled[40:])
    np.testing.assert_allclose(svm.fit_svm(x[:40], y).margins(x[40:]), plain, rtol=0.03, atol=0.03)


def test_svm_separates_blobs_whatever_the_columns_units(rng):
    ids = np.arange(400) % 4
    x = (3 * rng.normal(size=(4, 20))[ids] + rng.normal(size=(400, 20))) * np.logspace(-2, 2, 20) + 7
    x[:, 0] = 1
    y = np.array(list("abcd"))[ids]
    assert svm.svm_accuracy(x[:300], y[:300], x[300:], y[300:]) == 100
    assert svm.cross_validated_accuracy(x[:40], y[:40]) == 100
    assert svm.few_label_accuracy(x[:300], y[:300], x[300:], y[300:], 1)[0] > 90
    sure, torn = svm.fit_svm(x, y).confidence(np.stack([x[0], x.mean(0)]))
    assert 0 < torn < 0.5 < sure <= 1


def test_cross_validation_gives_chance_on_noise(rng):
    assert svm.cross_validated_accuracy(rng.normal(size=(100, 200)), np.arange(100) % 4) < 45


def test_iou_against_plain_counting(rng):
    a, bank = rng.random((2, 6, 5, 5, 5)) < 0.4
    plain = np.array([[(x & y).sum() / (x | y).sum() for y in bank] for x in a])
    np.testing.assert_allclose(iou(a, bank), plain.diagonal())
    np.testing.assert_allclose(nearest_iou(a, bank), plain.max(1))
    assert iou(a & False, a & False).tolist() == [1] * 6


@pytest.mark.parametrize(("p", "q"), [(1, 5), (32, 33), (500, 256)])
def test_chamfer_against_all_pairs(rng, p, q):
    def plain(a, b):
        squares = [[cdist(x, y, "sqeuclidean") for y in b] for x in a]
        return [[d.min(0).mean() + d.min(1).mean() for d in row] for row in squares]

    a, b = rng.normal(size=(3, p, 3)), rng.random((4, q, 3))
    np.testing.assert_allclose(chamfer_matrix(a, b), plain(a, b), rtol=1e-5)
    np.testing.assert_allclose(chamfer_matrix(a), plain(a, a), rtol=1e-5)


def ellipsoids(rng, count=100):
    return unit(rng.normal(size=(count, 64, 3))) * rng.uniform(0.2, 1, (count, 1, 3))


def test_draws_of_the_reference_distribution_cannot_be_told_apart(rng):
    scores = generation_scores([ellipsoids(rng) for _ in range(4)], ellipsoids(rng))
    assert scores["one_nna"][0] == pytest.approx(50, abs=8)
    assert scores["one_nna"][1] > 0
    assert scores["coverage"][0] > 45


def test_a_collapsed_generator_is_caught(rng):
    reference = ellipsoids(rng)
    fair = generation_scores([ellipsoids(rng)], reference)
    collapsed = generation_scores([ellipsoids(rng, 1).repeat(100, 0)], reference)
    assert collapsed["one_nna"][0] > 95
    assert collapsed["coverage"][0] == pytest.approx(1)
    assert collapsed["mmd"][0] > fair["mmd"][0] and collapsed["jsd"][0] > fair["jsd"][0]


def test_empty_alike_and_shapeless_samples_are_each_named(rng):
    def boxes():
        return (np.indices((16, 16, 16)) < rng.integers(3, 10, (32, 3, 1, 1, 1))).all(1)

    real = boxes()
    assert collapse(boxes(), real) is None
    assert collapse(np.zeros_like(real), real) == "100% of its samples are empty"
    assert "alike" in collapse(real[[0] * 32], real)
    assert "nothing like" in collapse(rng.random(real.shape) < 0.5, real)


def test_a_copying_generator_is_caught(rng):
    reference = ellipsoids(rng)
    scores = generation_scores([reference[::-1]], reference)
    assert scores == {"one_nna": (0, 0), "coverage": (100, 0), "mmd": (0, 0), "jsd": (0, 0)}


def test_scoring_keeps_the_users_number_of_threads():
    program = (
        "import torch; from gen3d.evaluation.generation import chamfer_matrix; torch.set_num_threads(1);"
        "chamfer_matrix(torch.rand(2, 64, 3).numpy()); assert torch.get_num_threads() == 1"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
