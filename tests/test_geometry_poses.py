"""Axes, poses and descriptors that belong to a shape, and pictures of it."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from gen3d.formats.shapes import Mesh, PointCloud, ViewSet, VoxelGrid
from gen3d.geometry.axes import QUARTER_TURNS, canonical_pose, moments, own_axes
from gen3d.geometry.descriptors import describe_layout
from gen3d.geometry.frame import transformed
from gen3d.geometry.pictures import contact_sheet, thumbnail
from gen3d.geometry.portraits import WHITE, busiest_patches
from gen3d.geometry.sample import sample_points
from gen3d.geometry.triangles import normals_and_areas
from gen3d.geometry.upright import upright_poses


def joined(*parts):
    whole = trimesh.util.concatenate(parts)
    return Mesh(np.array(whole.vertices), np.array(whole.faces, dtype=np.int32))


def box(low, high):
    return trimesh.creation.box(bounds=[low, high])


def ball(radii, centre):
    return trimesh.creation.icosphere(2).apply_scale(radii).apply_translation(centre)


def subdivided(mesh):
    return Mesh(*trimesh.remesh.subdivide(mesh.vertices, mesh.faces, np.arange(len(mesh.faces) // 2)))


LEGS = [box([x, y, 0], [x + 0.1, y + 0.1, 1]) for x in (0, 0.9) for y in (0, 0.9)]
CHAIR = joined(box([0, 0, 1], [1, 1, 1.1]), box([0, 0.9, 1.1], [1, 1, 2]), *LEGS)
BLOB = joined(ball([3, 2, 1], [0, 0, 0]), ball([1, 1, 1], [2, 1, 1]))
OVAL_TRAY = joined(trimesh.creation.cylinder(1, 0.1, sections=64).apply_scale([2, 1, 1]))
TURNS = Rotation.from_rotvec(np.random.default_rng(0).normal(size=(5, 3))).as_matrix()


def test_quarter_turns_are_the_cubes_rotations():
    np.testing.assert_array_equal(QUARTER_TURNS[0], np.eye(3))
    cube = Rotation.create_group("O").as_matrix().round()
    assert sorted(QUARTER_TURNS.tolist()) == sorted(cube.tolist())


def test_moments_match_a_dense_sample():
    points = sample_points(CHAIR, 100_000).astype(float)
    centre, covariance = moments(CHAIR, normals_and_areas(CHAIR)[1])
    np.testing.assert_allclose(centre, points.mean(axis=0), atol=3e-3)
    np.testing.assert_allclose(covariance, np.cov(points.T), atol=3e-3)


def test_aligned_shapes_are_left_exactly_as_they_are():
    cloud = PointCloud(sample_points(joined(box([0, 0, 0], [1, 2, 3])), 2000).astype(float))
    for shape in (CHAIR, Mesh(CHAIR.vertices, CHAIR.faces, up="y"), cloud, ViewSet(())):
        np.testing.assert_array_equal(own_axes(shape), np.eye(3))


@pytest.mark.parametrize("mesh", [CHAIR, BLOB, OVAL_TRAY])
def test_own_axes_turn_with_the_shape_whatever_its_triangles(mesh):
    for turn in TURNS:
        axes = own_axes(transformed(subdivided(mesh), turn))
        assert np.abs(axes @ turn @ own_axes(mesh).T - QUARTER_TURNS).max(axis=(1, 2)).min() < 1e-6
        assert np.trace(axes) >= np.trace(QUARTER_TURNS @ axes, axis1=1, axis2=2).max() - 1e-9


@pytest.mark.parametrize("mesh", [CHAIR, BLOB])
def test_the_canonical_pose_undoes_any_turn(mesh):
    pose = canonical_pose(mesh)
    assert np.linalg.det(pose) == pytest.approx(1)
    for turn in [*QUARTER_TURNS, *TURNS]:
        np.testing.assert_allclose(
            canonical_pose(transformed(subdivided(mesh), turn)) @ turn, pose, atol=1e-6
        )


def test_a_chair_is_stood_on_its_legs():
    for turn in QUARTER_TURNS[::5]:
        poses = upright_poses(transformed(CHAIR, turn))
        np.testing.assert_allclose(np.linalg.det(poses), 1)
        np.testing.assert_allclose(np.abs(poses[0] @ turn), np.eye(3))
        assert (poses[0] @ turn)[2, 2] == 1


def test_layout_ignores_mirrors_and_hidden_parts():
    layout = describe_layout(BLOB)
    hidden = joined(trimesh.Trimesh(BLOB.vertices, BLOB.faces), ball([0.4] * 3, [0.4, 0.2, 0.2]))
    assert np.linalg.norm(layout) == pytest.approx(1)
    assert layout @ describe_layout(transformed(BLOB, np.diag([-1, 1, 1]))) > 0.999
    assert layout @ describe_layout(hidden) > 0.99 > 0.95 > layout @ describe_layout(CHAIR)


def test_patches_hold_the_whole_shape_and_enlarge_thin_ones():
    thin, bulky = np.full((2, 64, 64), WHITE, dtype=np.uint8)
    thin[:, 29:35], bulky[:] = 0, 0
    patches = busiest_patches(thin, 4, 40, 16)
    assert patches.side == 16 and patches.pixels.shape == (40, 16)
    assert (patches.pixels == 0).sum() == (thin == 0).sum()
    assert busiest_patches(bulky, 4, 40, 16).side == 7


@pytest.mark.parametrize(
    "shape",
    [
        CHAIR,
        PointCloud(sample_points(CHAIR, 500).astype(float)),
        VoxelGrid(np.ones((100, 60, 1), dtype=bool), np.zeros(3), 1.0),
        ViewSet((np.pad(np.full((9, 5), 200, np.uint8), 3),) * 5),
    ],
)
def test_thumbnails_show_the_shape_on_white(shape):
    picture = thumbnail(shape, 50)
    assert picture.shape == (50, 50, 3) and picture.dtype == np.uint8
    assert (picture[[0, -1]] == 255).all()
    assert 0.05 < (picture[..., 0] < 230).mean() < 0.8


def test_thumbnails_stand_the_up_axis_upright():
    lying = Mesh(CHAIR.vertices[:, [0, 2, 1]] * [1, 1, -1], CHAIR.faces)
    assert np.abs(thumbnail(lying, up="y") - thumbnail(CHAIR).astype(int)).mean() < 0.1


def test_a_contact_sheet_holds_ragged_rows_and_any_text():
    red, grey = np.full((40, 40, 3), [255, 0, 0], np.uint8), np.full((20, 30), 7, np.uint8)
    bare = contact_sheet([[red, grey], [red]])
    titled = contact_sheet([[red, grey], [red]], ["pièce\n1", "椅子" * 99], [["a" * 99, ""], ["b"]])
    for sheet in (bare, titled):
        assert (sheet == [255, 0, 0]).all(axis=2).sum() == 3200 and (sheet == 7).all(axis=2).sum() == 600
    assert titled.shape[0] > bare.shape[0] and bare.shape[1] < titled.shape[1] < bare.shape[1] + 210
