"""Each loss against a worked example."""

import math
from collections import Counter

import pytest
import torch
from pytest import approx
from torch import tensor

from gen3d.methods import losses
from gen3d.methods.base import iou_by_level
from gen3d.methods.graph import walk
from gen3d.methods.sat import shuffle
from gen3d.nets.generative import Flow
from gen3d.nets.points import chamfer
from gen3d.nets.views import ViewDecoder
from gen3d.nets.voxels import weighted_cross_entropy
from gen3d.settings import Settings


def test_a_missed_cell_costs_gamma_and_a_false_one_the_rest():
    loss = weighted_cross_entropy(tensor([[0.0, math.log(3)]]), tensor([[1.0, 0.0]]), 0.97)
    assert loss.item() == approx((0.97 * math.log(2) + 0.03 * math.log(4)) / 2)


def test_chamfer_uses_plain_distances_and_has_a_gradient_where_points_meet():
    a = tensor([[[0.0, 0, 0], [3, 4, 0]]], requires_grad=True)
    loss = chamfer(a, tensor([[[0.0, 0, 0]]]))
    loss.backward()
    assert loss.item() == approx(2.5)
    torch.testing.assert_close(a.grad, tensor([[[0.0, 0, 0], [0.3, 0.4, 0]]]))


def test_chamfer_equals_its_slow_twin():
    torch.manual_seed(0)
    a, b = torch.randn(3, 70, 3, requires_grad=True), torch.randn(3, 45, 3)
    gaps = (a[:, :, None] - b[:, None]).norm(dim=3)
    slow, fast = gaps.amin(1).mean(1) + gaps.amin(2).mean(1), chamfer(a, b)
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(torch.autograd.grad(fast.sum(), a), torch.autograd.grad(slow.sum(), a))


def test_the_view_loss_is_the_mean_absolute_difference():
    loss = ViewDecoder(Settings(method="sat")).loss(tensor([[0.5, 0.0]]), {"views": tensor([[0.25, 0.75]])})
    assert loss.item() == approx(0.5)


def test_agglomeration():
    vectors = tensor([[[1.0, 0], [0, 1]], [[1, 0], [1, 0]]])
    apart = math.sqrt(2 - math.sqrt(2))  # from an axis to the diagonal
    terms = [apart - 0 + 1, apart - math.sqrt(2) + 1, 0 - apart + 1, 0 - apart + 1]
    assert losses.agglomeration(vectors, torch.ones(2, 2, dtype=bool)).item() == approx(sum(terms) / 4)


def test_agreement_ignores_what_a_shape_lacks():
    vectors = torch.eye(3)[:, None].repeat(1, 2, 1)
    present = torch.ones(3, 2, dtype=bool)
    two, three = math.log(1 + math.exp(-2)), math.log(1 + 2 * math.exp(-2))
    assert losses.agreement(vectors, present, 0.5).item() == approx(three)
    present[2, 0], vectors[2, 0] = False, vectors[0, 0]
    assert losses.agreement(vectors, present, 0.5).item() == approx((two + three) / 2)


def test_neighbourhood_is_cross_entropy_to_where_walks_end():
    loss = losses.neighbourhood(
        tensor([[[1.0, 0]]]), tensor([[True]]), torch.eye(2), tensor([[0.25, 0.75]]), 1
    )
    assert loss.item() == approx(math.log(math.e + 1) - 0.25)


def test_soft_iou_and_divergence():
    assert losses.soft_iou(torch.zeros(1, 2), tensor([[1.0, 0]])).item() == approx(1 - 0.5 / 1.5)
    assert losses.divergence(tensor([[2.0, 0]]), tensor([[0, 1.0]])).item() == approx(2 + (math.e - 2) / 2)


def test_the_penalty_takes_the_norm_over_all_cells_and_survives_a_flat_critic():
    real, fake = torch.ones(2, 2, 2, 2), torch.zeros(2, 2, 2, 2)
    weight = tensor(3.0, requires_grad=True)

    def critic(x):
        return weight * x.flatten(1).sum(1)

    parts = losses.critic_losses(critic, real, fake, "wgan-gp", 10)
    penalty = (3 * math.sqrt(8) - 1) ** 2
    assert {k: v.item() for k, v in parts.items()} == approx(
        {"wasserstein": 24, "penalty": penalty, "critic": 10 * penalty - 24}
    )
    weight.data.zero_()
    losses.gradient_penalty(critic, real, fake).backward()
    assert weight.grad.isfinite()


def test_the_vanilla_objective():
    parts = losses.critic_losses(lambda x: x[:, 0], tensor([[math.log(3)]]), tensor([[0.0]]), "vanilla", 10)
    assert parts["critic"].item() == approx(-math.log(0.75) - math.log(0.5))
    assert losses.generator_loss(tensor([math.log(3)]), "vanilla").item() == approx(-math.log(0.75))
    assert losses.generator_loss(tensor([2.0, 4.0]), "wgan-gp").item() == -3


def test_an_untrained_flow_draws_from_the_latents_gaussian():
    torch.manual_seed(0)
    latents = torch.randn(4000, 2) @ tensor([[2.0, 1], [0, 0.5]]) + tensor([5.0, -1])
    flow = Flow(2, 8, 1)
    coordinates = flow.space.fit(latents)
    drawn = flow(torch.randn(4000, 2))
    torch.testing.assert_close(drawn.T.cov(), latents.T.cov(), atol=0.05, rtol=0.1)
    torch.testing.assert_close(drawn.mean(0), latents.mean(0), atol=0.1, rtol=0)
    # For a Gaussian of spread s, the least loss at time t is s² / ((1 - t)² + t²s²).
    t, s = torch.linspace(0, 1, 1000)[:, None] ** 2, flow.space.spread
    least = (s**2 / ((1 - t) ** 2 + (t * s) ** 2)).mean()
    assert flow.loss(coordinates.repeat(10, 1)).item() == approx(least.item(), rel=0.05)


@torch.no_grad()
def test_a_flow_that_misses_the_latents_spread_is_given_it_back():
    torch.manual_seed(0)
    latents, flow = torch.randn(4000, 2) * tensor([3.0, 1]), Flow(2, 8, 1)
    flow.space.fit(latents)
    torch.nn.init.normal_(flow.net.last.weight)
    assert flow(torch.randn(4000, 2)).std(0).tolist() != approx([3, 1], rel=0.15)
    flow.match_spread(torch.randn(4000, 2))
    assert flow(torch.randn(4000, 2)).std(0).tolist() == approx([3, 1], rel=0.15)


def test_each_shape_gets_its_own_permutation_among_what_it_has():
    torch.manual_seed(0)
    latents = torch.arange(3.0).view(1, 3, 1).repeat(600, 1, 1)
    present = torch.ones(600, 3, dtype=bool)
    counts = Counter(map(tuple, shuffle(latents, present)[..., 0].tolist()))
    assert len(counts) == 6 and min(counts.values()) > 70
    present[:, 1] = False
    assert set(map(tuple, shuffle(latents, present)[..., 0].tolist())) == {(0, 1, 2), (2, 1, 0)}


def test_walks_equal_powers_of_the_dense_transition_matrix():
    torch.manual_seed(0)
    vectors, values = torch.randn(9, 4), torch.randn(9, 2)
    near = (vectors @ vectors.T).fill_diagonal_(-torch.inf).topk(2).indices
    links = torch.zeros(9, 9).scatter_(1, near, 1)
    links = links + links.T
    torch.testing.assert_close(
        walk(vectors, values, 2, 3)[0], (links / links.sum(1, keepdim=True)).matrix_power(3) @ values
    )


def test_walks_go_far_only_where_clusters_hold_them():
    torch.manual_seed(0)
    scattered = torch.randn(200, 32)
    clustered = scattered + 3 * torch.randn(4, 32).repeat(50, 1)
    assert walk(clustered, clustered, 6, 100, 0.3)[1] == 100
    assert walk(scattered, scattered, 6, 100, 0.3)[1] < 3


@pytest.mark.parametrize("seed", range(3))
def test_iou_by_level_equals_its_slow_twin(seed):
    torch.manual_seed(seed)
    logits, target, levels = 2 * torch.randn(2, 500), torch.rand(2, 500) < 0.3, torch.linspace(-3, 3, 7)
    slow = [((logits > t) & target).sum(1) / ((logits > t) | target).sum(1) for t in levels]
    torch.testing.assert_close(iou_by_level(logits, target, levels), torch.stack(slow, 1))
