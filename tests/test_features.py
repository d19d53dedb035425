"""The edges against slow twins, and how they join the encoders' features."""

import itertools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from gen3d.evaluation.retrieval import mean_average_precision
from gen3d.methods.features import Features, Guess
from gen3d.nets.edges import HEADINGS, ZONES, grid_edges, picture_edges, squared_up
from gen3d.settings import load_recipe


def zone_shares(side):
    """[ZONES, side]: a tent around each zone's middle."""
    tents = [[max(0, 1 - abs((i + 0.5) * ZONES / side - 0.5 - z)) for i in range(side)] for z in range(ZONES)]
    return tents / np.sum(tents, 1, keepdims=True)


def slow_picture_edges(pictures):
    side = pictures.shape[-1]
    padded, shares = np.pad(pictures, ((0, 0), (1, 1), (1, 1))), zone_shares(side)
    counts = np.zeros((len(pictures), HEADINGS, ZONES, ZONES))
    for view, row, column, k in np.ndindex(*pictures.shape, HEADINGS):
        across = padded[view, row + 1, column + 2] - padded[view, row + 1, column]
        down = padded[view, row + 2, column + 1] - padded[view, row, column + 1]
        off = abs(math.remainder(math.atan2(down, across) / math.pi * HEADINGS - k, HEADINGS))
        strength = math.hypot(across, down) ** 0.5 * max(0, 1 - off)
        counts[view, k] += strength * np.outer(shares[:, row], shares[:, column])
    return np.sqrt(counts.ravel() / counts.sum())


def test_picture_edges_equal_their_slow_twin():
    torch.manual_seed(0)
    pictures = torch.rand(2, 3, 16, 16) * (torch.rand(2, 3, 16, 16) < 0.6)
    slow = [slow_picture_edges(one) for one in pictures.numpy()]
    np.testing.assert_allclose(picture_edges(pictures), slow, atol=1e-5)


def test_grid_edges_equal_their_slow_twin():
    torch.manual_seed(0)
    cells = (torch.rand(1, 16, 16, 16) < 0.1).float()
    cells[:, :, :4] = cells[:, :, -4:] = 0
    grid, shares = squared_up(cells)[0].numpy(), zone_shares(16)
    slopes = np.gradient(np.pad(grid, 1))
    faces = [(sign * slope[1:-1, 1:-1, 1:-1]).clip(0) for sign in (1, -1) for slope in slopes]
    counts = np.einsum("fxyz,ax,by,cz->fabc", faces, shares, shares, shares, optimize=True).ravel()
    heights = np.arange(1, 17) / 16
    depths = [
        (np.moveaxis(grid, axis, 2) * heights[::way]).max(2)
        for axis, way in itertools.product(range(3), (1, -1))
    ]
    slow = np.concatenate([np.sqrt(counts / counts.sum()), slow_picture_edges(np.stack(depths))])
    np.testing.assert_allclose(grid_edges(cells)[0], slow, atol=1e-3)


def test_a_box_is_zoomed_and_stretched_halfway_to_a_cube():
    cells = torch.zeros(1, 32, 32, 32)
    cells[:, 8:24, 14:18, 8:24] = 1
    filled = squared_up(cells)[0] > 0.5
    assert [int(filled.sum(axis).max()) for axis in range(3)] == [32, 16, 32]


def test_blank_input_has_no_edges():
    assert not picture_edges(torch.zeros(1, 2, 16, 16)).any()
    assert not grid_edges(torch.zeros(1, 16, 16, 16)).any()


def test_each_encoder_guesses_the_same_vector():
    torch.manual_seed(0)
    wanted = torch.randn(300, 8)
    hidden = torch.stack([wanted @ torch.randn(8, 16) for _ in range(2)], 1) + 3
    present = torch.stack([torch.ones(300), torch.arange(300) >= 10], 1).bool()
    guess = Guess()
    guess.fit(hidden * present[..., None], present, wanted)
    first, second = (guess(hidden[:, i : i + 1], present[:, i : i + 1], slice(i, i + 1)) for i in range(2))
    assert min(F.cosine_similarity(x, wanted)[10:].mean() for x in (first, second)) > 0.98
    torch.testing.assert_close(guess(hidden, present)[:10], first[:10])


def fitted(ours, fixed):
    """A graph step fitted on the first 400 rows, its walks' length, and every row's features."""
    features = Features(load_recipe("sat", "default"))
    hidden, present = ours[:, None], torch.ones(len(ours), 1, dtype=torch.bool)
    features.learn([fixed[:400]])
    steps = features.fit(ours[:400], features.reduce([fixed[:400]]), hidden[:400], present[:400])
    return features, steps, features(ours, hidden, present, slice(None), [fixed])


def test_the_graph_step_gathers_large_clusters_for_shapes_that_it_has_not_seen():
    torch.manual_seed(0)
    labels = torch.arange(500) % 4
    ours = F.normalize(3 * torch.randn(4, 64)[labels % 2] + torch.randn(500, 64), dim=1)
    # Only these tell class 0 from 2, and 1 from 3. A class is a long, thin cloud.
    fixed = torch.randn(4, 200)[labels] + torch.randn(500, 2) @ torch.randn(2, 200)
    features, steps, result = fitted(ours, fixed)
    alone, plain, whole = (
        mean_average_precision(x[400:].numpy(), labels[400:].numpy())
        for x in (ours, result[:, : features.plain_width], result)
    )
    assert result.shape == (500, 256) and steps >= 10
    assert alone + 10 < plain < whole - 10


def test_the_graph_step_counts_for_little_where_there_are_no_clusters():
    torch.manual_seed(0)
    features, steps, result = fitted(F.normalize(torch.randn(500, 64), dim=1), torch.randn(500, 200))
    assert steps < 2 and result[:, : features.plain_width].norm(dim=1).min() > 0.95


@pytest.mark.parametrize("scale", [1e-2, 1e3])
def test_fixed_parts_count_alike_whatever_their_scale_and_what_is_lacking_counts_as_the_mean(scale):
    torch.manual_seed(0)
    features, parts = (
        Features(load_recipe("sat", "default")),
        [torch.randn(50, 5), scale * torch.randn(50, 5)],
    )
    parts[0][0] = torch.nan
    features.learn(parts)
    first, second = (features.basis[at : at + 5].norm() * parts[at // 5][1:].std() for at in (0, 5))
    assert first / second == pytest.approx(1, abs=0.1)
    filled = [torch.cat([parts[0][1:].mean(0, keepdim=True), parts[0][1:]]), parts[1]]
    torch.testing.assert_close(features.reduce(parts), features.reduce(filled))
