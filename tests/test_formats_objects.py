"""Writing, pictures, and shapes given as Python objects."""

import io

import numpy as np
import pytest
import trimesh
from PIL import Image

from gen3d.errors import Gen3dError, ShapeError
from gen3d.formats.axes import UPRIGHT
from gen3d.formats.read import from_object, read
from gen3d.formats.shapes import Mesh, PointCloud, VoxelGrid
from gen3d.formats.write import encode, encode_png

BALL = trimesh.creation.icosphere(1).apply_scale([1, 2, 3])
VIEW = np.pad(np.arange(40, 184, dtype=np.uint8).reshape(12, 12), 4)


def written(folder, shape, suffix):
    (folder / f"a{suffix}").write_bytes(encode(shape, suffix))
    return read(folder / f"a{suffix}")


@pytest.mark.parametrize("axis", "xyz")
def test_upright_is_a_rotation_that_takes_the_axis_to_z(axis):
    assert UPRIGHT[axis][:, "xyz".index(axis)].tolist() == [0, 0, 1]
    assert np.linalg.det(UPRIGHT[axis]) == pytest.approx(1)


@pytest.mark.parametrize("suffix", [".obj", ".ply", ".stl", ".glb"])
@pytest.mark.parametrize("offset", [0, 5e8])
def test_a_written_mesh_reads_back_here_and_in_trimesh(tmp_path, suffix, offset):
    mesh = Mesh(BALL.vertices + offset, BALL.faces, "y")
    back = written(tmp_path, mesh, suffix)
    other = trimesh.load_mesh(tmp_path / f"a{suffix}", process=False)
    for corners in back.vertices[back.faces], other.triangles:
        np.testing.assert_allclose(corners - offset, BALL.triangles, atol=1e-6)


def test_glb_is_turned_to_y_up(tmp_path):
    back = written(tmp_path, Mesh(BALL.vertices, BALL.faces), ".glb")
    np.testing.assert_allclose(back.vertices @ UPRIGHT["y"].T, BALL.vertices, atol=1e-6)


def test_points_and_grids_read_back(tmp_path):
    assert np.array_equal(
        written(tmp_path, PointCloud(BALL.vertices + 1e7), ".ply").points, BALL.vertices + 1e7
    )
    cells = np.random.default_rng(0).random((9, 20, 14)) < 0.01
    back = written(tmp_path, VoxelGrid(cells, np.array([1e7 + 0.1, 2, 3]), 0.25), ".binvox")
    assert np.array_equal(np.argwhere(back.cells), np.argwhere(cells))
    assert (back.origin.tolist(), back.cell) == ([1e7 + 0.1, 2, 3], 0.25)
    with pytest.raises(Gen3dError, match="cannot be written"):
        encode(back, ".obj")


def test_our_own_views_read_back_exactly_and_in_order(tmp_path):
    views = [np.roll(VIEW, i, axis=0) for i in range(12)]
    for i, view in enumerate(views):
        (tmp_path / f"{i}.png").write_bytes(encode_png(view))
    assert np.array_equal(read(tmp_path).images, views)


@pytest.mark.parametrize(
    "pixels",
    [
        VIEW.astype(np.uint16) * 257,
        np.where(VIEW, VIEW, 255),
        np.dstack([np.where(VIEW, VIEW, 230)] * 3),
        np.dstack([np.where(VIEW, VIEW, 99)] * 3 + [(VIEW > 0) * np.uint8(255)]),
        np.dstack([np.where(VIEW, VIEW, 255), np.full_like(VIEW, 255)]),
    ],
    ids=["16 bits", "on white", "on grey", "alpha", "opaque alpha"],
)
def test_depth_alpha_and_background_give_the_same_view(tmp_path, pixels):
    Image.fromarray(pixels).save(tmp_path / "a.PNG")
    assert np.array_equal(read(tmp_path).images[0], VIEW)


def test_a_black_silhouette_stays_visible(tmp_path):
    Image.fromarray(VIEW == 0).save(tmp_path / "a.png")
    assert np.array_equal(read(tmp_path).images[0], (VIEW > 0) * 255)


def test_a_cut_picture_is_named(tmp_path):
    stream = io.BytesIO()
    Image.fromarray(VIEW).save(stream, "JPEG")
    (tmp_path / "a.jpg").write_bytes(stream.getvalue()[:-40])
    with pytest.raises(ShapeError, match="a.jpg cannot be read"):
        read(tmp_path)


def test_objects_become_the_right_kind():
    scene = trimesh.Scene()
    scene.add_geometry(BALL, transform=np.diag([-2.0, 1, 1, 1]))
    mirrored = from_object(scene)
    assert trimesh.Trimesh(mirrored.vertices, mirrored.faces).volume == pytest.approx(2 * BALL.volume)
    given = {
        "mesh": [BALL, mirrored],
        "points": [
            trimesh.PointCloud(BALL.vertices),
            BALL.vertices.tolist(),
            BALL.vertices.T,
            BALL.vertices[None],
        ],
        "voxels": [
            np.ones((12, 12, 12), np.uint8) * 255,
            np.ones((4, 9, 9), np.uint8),
            np.full((1, 5, 5, 5), 0.9),
        ],
        "views": [np.stack([VIEW] * 12)],
    }
    for kind, objects in given.items():
        assert [from_object(x).kind for x in objects] == [kind] * len(objects)


@pytest.mark.parametrize(
    "x",
    [
        None,
        [],
        [[1, 2]],
        [[0, 0, np.nan], [1, 1, 1]],
        np.zeros((4, 4, 4)),
        trimesh.Trimesh(),
        trimesh.Scene(),
    ],
)
def test_an_unusable_object_is_refused(x):
    with pytest.raises(ShapeError):
        from_object(x)
