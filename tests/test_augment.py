import numpy as np
import pytest
import torch

from gen3d.data.augment import Pose, Warp, augment_points, augment_views, augment_voxels, mirrored, turn_plane
from gen3d.data.batches import Batches
from gen3d.data.builtin import make_shape
from gen3d.data.pose import agreeing_turns, survey
from gen3d.data.prepare import from_shapes
from gen3d.formats.shapes import Mesh
from gen3d.geometry.frame import transformed
from gen3d.runtime import Runtime
from gen3d.settings import Augment, Resolution

ALL = {"shell", "points", "views"}


def batches(*shapes):
    return Batches(from_shapes(shapes, Resolution(), "z"), Runtime("cpu", "float32"))


def batch(*shapes):
    return batches(*shapes).take(np.arange(len(shapes)), ALL)


def inside(points, cells):
    """The share of points [P, 3] that lie in filled cells."""
    return cells[tuple(((points + 1) * 16).long().clamp(0, 31).T)].mean()


def quarter_turn(axis, turns):
    a, b = turn_plane(axis)
    once = np.eye(3)
    once[[a, a, b, b], [a, b, a, b]] = 0, -1, 1, 0
    return np.linalg.matrix_power(once, turns)


@pytest.mark.parametrize("axis", range(3))
def test_a_mirrored_batch_is_the_mirrored_mesh_prepared(lopsided, axis):
    # A face exactly on a cell's wall has no mirror image in cells, so this solid has none.
    lopsided = Mesh(lopsided.vertices**1.1, lopsided.faces)
    image = Mesh(lopsided.vertices * np.where(np.arange(3) == axis, -1, 1), lopsided.faces)
    ours, theirs = mirrored(batch(lopsided), axis), batch(image)
    after, before = ((x["views"] - theirs["views"]).abs().mean() for x in (ours, batch(lopsided)))
    assert after < 0.05 * before  # pixels exactly on an edge may go either way
    assert (ours["shell"] != theirs["shell"]).sum() < 0.02 * theirs["shell"].sum()
    assert inside(ours["points"][0], theirs["shell"][0]) > 0.98


@pytest.mark.parametrize("axis", range(3))
def test_turns_move_voxels_and_points_as_they_would_the_mesh(lopsided, axis):
    four = batch(*[lopsided] * 4)
    warp = Warp.stretching(4, 0, "cpu").turned(torch.arange(4), axis)
    for turns, (cells, points) in enumerate(zip(warp.voxels(four["shell"]), warp.points(four["points"]))):
        assert torch.equal(cells, four["shell"][0].rot90(turns, turn_plane(axis)))
        torch.testing.assert_close(
            points, four["points"][0] @ torch.tensor(quarter_turn(axis, turns).T).float()
        )


def test_stretched_voxels_still_hold_the_stretched_points(lopsided):
    torch.manual_seed(0)
    eight, warp = batch(*[lopsided] * 8), Warp.stretching(8, 0.15, "cpu")
    for cells, points in zip(warp.voxels(eight["shell"]), warp.points(eight["points"])):
        assert inside(points, cells) > 0.5 and 0.5 < cells.sum() / eight["shell"][0].sum() < 2
    plate = torch.zeros(8, 32, 32, 32)
    plate[:, 9] = 1
    assert Warp.stretching(8, 0.3, "cpu").voxels(plate).flatten(1).any(1).all()


def test_no_augmentation_changes_nothing(lopsided):
    one = batch(lopsided)
    assert torch.equal(augment_voxels(one["shell"], Augment(), Pose()), one["shell"])
    torch.testing.assert_close(
        augment_views(one["views"], Augment(), Pose()), one["views"], atol=1e-4, rtol=0
    )


def test_the_papers_shifts_and_jitter():
    torch.manual_seed(0)
    how = Augment(shift=2, jitter=0.01)
    cells, views = torch.zeros(100, 32, 32, 32), torch.zeros(20, 12, 64, 64)
    cells[:, 16, 16, 16] = views[..., 32, 32] = 1
    assert augment_voxels(cells, how, Pose()).nonzero()[:, 1:].unique().tolist() == [*range(14, 19)]
    assert (augment_views(views, how, Pose()) > 0.99).nonzero()[:, 2:].unique().tolist() == [*range(28, 37)]
    assert augment_points(torch.zeros(9, 999, 3), how, Pose(), 999).std() == pytest.approx(0.01, rel=0.05)


def test_pictures_of_a_collection_on_its_side_are_stood_up():
    rod = Mesh(
        np.array([[0, -1, 0], [0.05, 1, 0], [0, 1, 0.05], [-0.05, 1, 0.0]]),
        np.array([[0, 1, 2], [0, 2, 3]], "i4"),
    )
    for view in augment_views(batch(rod)["views"], Augment(turns="auto"), Pose(0, 1))[0] > 0.05:
        assert view.any(1).sum() > 4 * view.any(0).sum()


@pytest.mark.parametrize("axis", [1, 2])
def test_shapes_that_face_different_ways_are_noticed_and_turned_to_agree(axis):
    rng = np.random.default_rng(0)
    chairs = [transformed(make_shape("chair", rng), quarter_turn(0, 2 - axis)) for _ in range(40)]
    assert survey(batches(*chairs))[0] == Pose(0, None)
    given = rng.integers(4, size=40)
    scattered = batches(*(transformed(chair, quarter_turn(axis, n)) for chair, n in zip(chairs, given)))
    assert survey(scattered)[0].turn_axis == axis
    assert np.bincount((agreeing_turns(scattered, axis).numpy() + given) % 4).max() >= 38
