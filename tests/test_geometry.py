"""Frames, voxels, points and views, each against a slow twin or a known answer."""

import itertools

import numpy as np
import pytest
import trimesh

from gen3d.errors import ShapeError
from gen3d.formats.shapes import Mesh, PointCloud, ViewSet, VoxelGrid
from gen3d.geometry.axes import QUARTER_TURNS
from gen3d.geometry.frame import Frame, grid_from_unit, transformed
from gen3d.geometry.render import CAMERAS, rasterise, render_views
from gen3d.geometry.represent import represent
from gen3d.geometry.sample import sample_points
from gen3d.geometry.triangles import normals_and_areas
from gen3d.geometry.voxelise import fill, voxelise


def boxes(*bounds):
    joined = trimesh.util.concatenate([trimesh.creation.box(bounds=corners) for corners in bounds])
    return Mesh(np.array(joined.vertices), np.array(joined.faces, dtype=np.int32))


def soup(corners):
    vertices = np.reshape(corners, (-1, 3)).astype(float)
    return Mesh(vertices, np.arange(len(vertices), dtype=np.int32).reshape(-1, 3))


def random_triangles(seed, count):
    """Large ones, small ones and slivers."""
    rng = np.random.default_rng(seed)
    corners = rng.uniform(-0.3, 0.3, (count, 3, 3)) * rng.choice([0.1, 1], (count, 1, 1))
    corners[::3, 2] = corners[::3, 1] + rng.normal(0, 0.003, corners[::3, 1].shape)
    return corners + rng.uniform(-0.25, 0.25, (count, 1, 3))


def centres(grid):
    return grid.origin + grid.cell * (np.argwhere(grid.cells) + 0.5)


def in_order(points):
    return points[np.lexsort(points.round(6).T)]


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


STEP = boxes([[0, 0, 0], [3, 2, 1.1]], [[0, 0, 1.1], [1, 1.3, 2.7]])


@pytest.mark.parametrize("up", "xyz")
def test_frame_stands_the_shape_in_the_unit_sphere_and_takes_it_back(up):
    frame = Frame.around(STEP.vertices, up)
    unit = frame.to_unit(STEP.vertices)
    assert np.linalg.norm(unit, axis=1).max() == pytest.approx(1)
    np.testing.assert_allclose(unit.min(axis=0), -unit.max(axis=0))
    np.testing.assert_allclose(
        frame.to_unit(frame.centre + frame.scale * np.eye(3)["xyz".index(up)]), [0, 0, 1]
    )
    np.testing.assert_allclose(frame.from_unit(unit), STEP.vertices, atol=1e-12)


@pytest.mark.parametrize("up", "xyz")
def test_grid_returns_to_the_files_frame(up):
    shape = represent(STEP, up, voxels=8)
    expected = shape.frame.from_unit((np.argwhere(shape.solid) + 0.5) / 4 - 1)
    np.testing.assert_allclose(
        in_order(centres(grid_from_unit(shape.solid, shape.frame))), in_order(expected)
    )


def test_quarter_turns_move_cells_as_they_move_points():
    grid = VoxelGrid(np.random.default_rng(0).random((3, 4, 5)) > 0.5, np.array([1.0, 2, 3]), 0.5)
    for turn in QUARTER_TURNS:
        expected = transformed(PointCloud(centres(grid)), turn).points
        np.testing.assert_allclose(in_order(centres(transformed(grid, turn))), in_order(expected))


def separating_axis_voxels(triangle, resolution):
    middles = (np.array(list(itertools.product(range(resolution), repeat=3))) + 0.5) * 2 / resolution - 1
    edges = triangle - np.roll(triangle, 1, axis=0)
    axes = [*np.eye(3), np.cross(*edges[:2]), *(np.cross(e, a) for e in edges for a in np.eye(3))]
    touching = np.ones(len(middles), dtype=bool)
    for axis in axes:
        heights, reach = (triangle - middles[:, None]) @ axis, np.abs(axis).sum() / resolution
        touching &= (heights.min(axis=1) <= reach) & (heights.max(axis=1) >= -reach)
    return touching.reshape((resolution,) * 3)


def test_voxels_match_the_separating_axis_test():
    line = [[-0.8, -0.33, 0.11], [0.7, 0.52, 0.41], [0.7, 0.52, 0.41]]
    for triangle in [*random_triangles(0, 60) * 1.7, np.array(line)]:
        np.testing.assert_array_equal(voxelise(soup(triangle), 13), separating_axis_voxels(triangle, 13))


def test_fill_closes_cavities_but_not_cups():
    cells = np.ones((5, 5, 5), dtype=bool)
    cells[1:4, 1:4, 1:4] = False
    cells[0, 0, 0] = False  # meets the cavity only at a corner
    assert fill(cells).sum() == 124
    cells[2, 2, 4] = False
    np.testing.assert_array_equal(fill(cells), cells)


def test_normals_and_areas_match_trimesh():
    corners = random_triangles(1, 30)
    normals, areas = normals_and_areas(soup(corners))
    np.testing.assert_allclose(normals, trimesh.triangles.normals(corners)[0], atol=1e-9)
    np.testing.assert_allclose(areas, trimesh.triangles.area(corners))


def test_any_prefix_of_the_points_is_spread_by_area():
    mesh = soup([[[0, 0, 0], [1, 0, 0], [0, 1, 0]], [[0, 0, 1], [3, 0, 1], [0, 1, 1]]])
    points = sample_points(mesh, 4000)
    assert points.dtype == np.float32
    assert points[:, 2].mean() == pytest.approx(0.75, abs=0.001)
    assert points[:400, 2].mean() == pytest.approx(0.75, abs=0.06)
    np.testing.assert_allclose(points[points[:, 2] == 1].mean(axis=0), [1, 1 / 3, 1], atol=0.03)
    np.testing.assert_array_equal(points, sample_points(mesh, 4000))
    assert not np.array_equal(points, sample_points(mesh, 4000, seed=1))


def test_sampling_equals_its_slow_twin():
    triangles = np.random.default_rng(0).normal(size=(9, 3, 3))
    areas = np.linalg.norm(np.cross(*np.diff(triangles, axis=1).swapaxes(0, 1)), axis=1)
    expected = []
    for i, (along, out, across, _) in enumerate(np.random.default_rng(5).random((50, 4))):
        triangle = triangles[np.searchsorted(areas.cumsum(), (i + along) / 50 * areas.sum())]
        expected.append([1 - out**0.5, out**0.5 * (1 - across), out**0.5 * across] @ triangle)
    points = sample_points(soup(triangles), 50, seed=5)
    np.testing.assert_allclose(in_order(points), in_order(np.array(expected)), atol=1e-5)


def pixel_centres(size):
    steps = (np.arange(size) + 0.5) * 2 / size - 1
    return np.stack(np.meshgrid(steps, -steps), axis=-1)


def test_pixels_are_covered_where_a_triangle_touches_their_diamond():
    size = 24
    diamonds = pixel_centres(size)[:, :, None] + np.array([[1, 0], [0, 1], [-1, 0], [0, -1]]) / size
    for triangle in random_triangles(2, 24):
        for camera, view in zip(CAMERAS, render_views(soup(triangle), size)):
            flat = triangle @ camera[:2].T
            axes = np.array([[1, 1], [1, -1], *((flat - np.roll(flat, 1, axis=0)) @ [[0, 1], [-1, 0]])])
            ours, theirs = flat @ axes.T, diamonds @ axes.T
            apart = (theirs.min(axis=2) > ours.max(axis=0)) | (theirs.max(axis=2) < ours.min(axis=0))
            np.testing.assert_array_equal(view > 0, ~apart.any(axis=2))


def test_the_nearest_face_is_the_one_a_ray_meets():
    size, corners = 96, random_triangles(3, 12)
    mesh = soup(corners)
    seen, heights = rasterise(mesh, normals_and_areas(mesh)[0], CAMERAS[:6], size)
    rays = np.concatenate([pixel_centres(size), np.ones((size, size, 1))], axis=2)
    for view, camera in enumerate(CAMERAS):
        hits = []
        for triangle in corners @ camera.T:
            weights = rays @ np.linalg.inv(np.column_stack([triangle[:, :2], np.ones(3)]))
            hits.append(np.where((weights >= 0).all(axis=2), weights @ triangle[:, 2], -np.inf))
        nearest, hit = np.max(hits, axis=0), np.isfinite(hits).any(axis=0)
        same = hit & (seen[view] == np.argmax(hits, axis=0))
        np.testing.assert_allclose(heights[view][same], nearest[same], atol=1e-5)
        assert (heights[view][hit & ~same] > nearest[hit & ~same]).all()  # the rim of a nearer face
        assert same.sum() > 0.75 * hit.sum()


def test_cameras_are_upright_rotations_on_the_icosahedron():
    np.testing.assert_allclose(
        CAMERAS @ CAMERAS.transpose(0, 2, 1), np.tile(np.eye(3), (12, 1, 1)), atol=1e-12
    )
    np.testing.assert_allclose(np.linalg.det(CAMERAS), 1)
    assert (CAMERAS[:, 0, 2] == 0).all() and (CAMERAS[:, 1, 2] > 0).all()
    cosines = np.sort(CAMERAS[:, 2] @ CAMERAS[:, 2].T, axis=1)
    np.testing.assert_allclose(cosines[:, 6:11], 5**-0.5)


def test_tessellation_winding_scale_and_position_change_nothing():
    vertices, faces = trimesh.remesh.subdivide(*trimesh.remesh.subdivide(STEP.vertices, STEP.faces))
    plain, other = represent(STEP, "z"), represent(Mesh(vertices * 25.4 + 7, faces[:, ::-1]), "z")
    np.testing.assert_array_equal(plain.shell, other.shell)
    np.testing.assert_array_equal(plain.views > 0, other.views > 0)
    assert (plain.views != other.views).mean() < 0.01


def test_the_formats_up_axis_wins():
    fixed = represent(Mesh(STEP.vertices, STEP.faces, up="y"), "z")
    np.testing.assert_array_equal(fixed.shell, represent(STEP, "y").shell)


def test_clouds_and_grids_resemble_their_mesh():
    mesh, fine = represent(STEP, "y"), represent(STEP, "y", voxels=160)
    for shape in (
        *(PointCloud(sample_points(STEP, 2000, seed).astype(float)) for seed in range(6)),
        grid_from_unit(mesh.shell, mesh.frame),
        grid_from_unit(fine.shell, fine.frame),
    ):
        other = represent(shape, "y")
        assert other.points.shape == (2048, 3) and other.points.dtype == np.float32
        assert other.frame.scale == pytest.approx(mesh.frame.scale, rel=0.05)
        assert iou(other.solid, mesh.solid) > 0.8
        assert iou(other.views > 0, mesh.views > 0) > 0.9
        assert np.abs(other.views - mesh.views.astype(int)).mean() < 12


@pytest.mark.parametrize(
    "shape",
    [
        soup([[0, 0, 5], [1, 0, 5], [0, 1, 5]]),
        PointCloud(np.random.default_rng(0).random((300, 3)) * [1, 1, 0]),
        PointCloud(np.array([[0.0, 0, 0], [1, 2, 0], [1, 2, 0]])),
        VoxelGrid(np.ones((9, 7, 1), dtype=bool), np.zeros(3), 1.0),
    ],
)
def test_flat_shapes_show_in_every_view(shape):
    flat = represent(shape, "z")
    assert flat.views.any(axis=(1, 2)).all() and flat.shell.any()
    assert np.abs(flat.points[:, 2]).max() < 0.1


def test_a_view_set_is_padded_resized_and_repeated():
    shape = represent(
        ViewSet(tuple(np.full((10, 20), grey, np.uint8) for grey in (50, 100, 150))), "y", image=8
    )
    assert shape.shell is None and shape.solid is None and shape.points is None
    assert shape.views[:, 4, 4].tolist() == [50] * 4 + [100] * 4 + [150] * 4
    assert not shape.views[:, [0, -1]].any()


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        (PointCloud(np.ones((5, 3))), "no size"),
        (soup([[0, 0, 0], [1, 0, 0], [2, 0, 0]]), "no surface"),
        (VoxelGrid(np.zeros((2, 2, 2), dtype=bool), np.zeros(3), 1.0), "no filled cells"),
    ],
)
def test_shapes_with_nothing_to_draw_say_so(shape, cause):
    with pytest.raises(ShapeError, match=cause):
        represent(shape, "z")
