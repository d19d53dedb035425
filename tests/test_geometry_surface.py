"""Grids to meshes, with each marching cubes library."""

import io

import numpy as np
import pytest
import trimesh

from gen3d.geometry import surface
from gen3d.geometry.surface import to_mesh

CENTRES = np.stack(np.meshgrid(*[(np.arange(32) + 0.5) / 16 - 1] * 3, indexing="ij"), axis=-1)
RADII = np.linalg.norm(CENTRES, axis=-1)


@pytest.fixture(autouse=True, params=["PyMCubes", "scikit-image"])
def library(request, monkeypatch):
    if request.param == "PyMCubes":
        pytest.importorskip("mcubes")
    else:
        monkeypatch.setattr(surface, "mcubes", None)


def reloaded(field, level=0.5):
    """Through STL, which keeps float32 corners and no indices."""
    mesh = to_mesh(field, level)
    saved = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(file_type="stl")
    loaded = trimesh.load(io.BytesIO(saved), file_type="stl")
    assert len(loaded.vertices) == len(mesh.vertices)
    assert loaded.is_volume  # closed, consistently wound and outward
    return loaded


@pytest.mark.parametrize("level", [0.25, 0.5, 0.75, 0.97])
def test_noise_gives_closed_outward_meshes(level):
    noise = np.random.default_rng(0).random((14, 14, 14))
    for field in (noise, noise > level, np.round(noise * 4) / 4):  # the last sits exactly on the level
        assert np.abs(reloaded(field, level).vertices).max() < 1.1


def test_a_ball_of_cells_is_smooth_and_keeps_its_size():
    ball = reloaded(RADII < 0.7)
    assert ball.volume == pytest.approx((RADII < 0.7).sum() / 16**3, rel=0.02)
    outward = ball.triangles_center / np.linalg.norm(ball.triangles_center, axis=1, keepdims=True)
    assert np.degrees(np.arccos((ball.face_normals * outward).sum(axis=1).clip(max=1))).mean() < 7


def test_the_surface_lies_at_the_level():
    field = 1 / (1 + np.exp(8 * (RADII - 0.6)))
    for level in (0.5, 0.9):
        radius = np.linalg.norm(reloaded(field, level).vertices, axis=1).mean()
        assert radius == pytest.approx(0.6 - np.log(level / (1 - level)) / 8, abs=0.02)


def test_cavities_are_filled():
    assert reloaded((RADII < 0.7) & (RADII > 0.5)).volume == pytest.approx(reloaded(RADII < 0.7).volume)


def test_specks_go_but_thin_and_separate_parts_stay():
    cells = np.zeros((32, 32, 32), dtype=bool)
    cells[4:28, 4:28, 20] = True  # a plate
    cells[6, 6, 2:20] = True  # its leg
    cells[20, 20, 2:12] = True  # a rod on its own
    cells[2:4, 2, 30] = True  # a speck
    mesh = reloaded(cells)
    assert mesh.body_count == 2
    in_cells = (mesh.vertices + 1) * 16
    assert in_cells[:, 2].max() < 21.5 and in_cells[:, 2].min() < 2.5
    leg = in_cells[(np.abs(in_cells[:, 2] - 8) < 1) & (in_cells[:, 0] < 10)]
    plate = in_cells[(np.abs(in_cells[:, :2] - 14) < 2).all(axis=1)]
    assert np.ptp(leg[:, 0]) >= 0.99 and np.ptp(plate[:, 2]) >= 0.99


def test_full_single_and_empty_grids():
    np.testing.assert_allclose(reloaded(np.ones((16, 16, 16))).bounds, [[-1] * 3, [1] * 3], atol=0.04)
    single = np.zeros((8, 8, 8), dtype=bool)
    single[0, 3, 7] = True
    np.testing.assert_allclose(reloaded(single).bounds, [[-1, -0.25, 0.75], [-0.75, 0, 1]], atol=1e-6)
    assert to_mesh(np.full((8, 8, 8), 0.4), 0.5) is None
