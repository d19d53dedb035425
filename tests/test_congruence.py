"""Which shapes count as the same, and the geometry that decides it."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from gen3d.data.builtin import CLASSES, make_shape
from gen3d.formats.shapes import Mesh, PointCloud, VoxelGrid
from gen3d.geometry.axes import QUARTER_TURNS
from gen3d.geometry.congruence import Surface, scale_between
from gen3d.geometry.frame import transformed
from gen3d.geometry.invariants import signature
from gen3d.geometry.proximity import TriangleTree
from gen3d.geometry.sketch import TURNED, sketch

TURN = Rotation.from_rotvec([0.4, -1.1, 2.0]).as_matrix()


def between(a, b):
    return scale_between(Surface(a), Surface(b), 0.002)


def ours(mesh):
    return Mesh(np.array(mesh.vertices), np.array(mesh.faces, np.int32))


def disguised(mesh, scale=25.4):
    """Subdivided, turned, scaled, moved and rounded as STL does."""
    vertices, faces = trimesh.remesh.subdivide(mesh.vertices, mesh.faces)
    moved = (scale * vertices @ TURN.T + 90).astype(np.float32)
    return Mesh(moved.astype(np.float64), faces[::-1].astype(np.int32))


def joined(*parts):
    return ours(trimesh.util.concatenate(parts))


def stud(at, size=0.02):
    return trimesh.creation.box([size] * 3).apply_translation(at)


def gear(teeth):
    mesh = trimesh.creation.cylinder(1, 0.3, sections=4 * teeth)
    steps = np.round(np.arctan2(*mesh.vertices.T[:2]) * 2 * teeth / np.pi).astype(int)
    mesh.vertices[steps % 4 < 2, :2] *= 0.9
    return mesh


def washer(hole, height):
    return trimesh.creation.annulus(hole, 1, height, sections=64)


def sheet(hole):
    top = washer(hole, 1)
    return ours(top.submesh([top.face_normals[:, 2] > 0.5], append=True))


def test_tree_agrees_with_trying_every_triangle():
    rng = np.random.default_rng(0)
    corners = rng.normal(size=(77, 1, 3)) + 0.3 * rng.normal(size=(77, 3, 3))
    points = rng.normal(size=(50, 3))
    ways, faces = TriangleTree(corners).nearest(points, 99)
    plain = np.array([trimesh.triangles.closest_point(corners, np.tile(p, (77, 1))) - p for p in points])
    np.testing.assert_allclose(ways, plain[np.arange(50), np.linalg.norm(plain, axis=2).argmin(1)], atol=1e-5)
    np.testing.assert_allclose(ways, plain[np.arange(50), faces], atol=1e-5)


SAME = {name: make_shape(name, np.random.default_rng(1)) for name in CLASSES} | {
    "cube": ours(trimesh.creation.box()),
    "sphere": ours(trimesh.creation.icosphere(2)),
    "icosahedron": ours(trimesh.creation.icosahedron()),
    "torus": ours(trimesh.creation.torus(1, 0.3)),
    "gear": ours(gear(20)),
    "gear with three studs": joined(
        gear(60), *(stud([0.5 * np.cos(t), 0.5 * np.sin(t), 0.16]) for t in np.arange(3) * 2 * np.pi / 3)
    ),
    "cube with a stud": joined(trimesh.creation.box(), stud([0.5, 0.1, 0.3])),
    "sheet": sheet(0.3),
    "needle": ours(trimesh.creation.box([1, 0.002, 0.002])),
}


@pytest.mark.parametrize("name", SAME)
def test_a_disguised_copy_is_the_same_shape(name):
    shape, copy = SAME[name], disguised(SAME[name])
    assert between(shape, copy) == pytest.approx(25.4, rel=1e-4)
    assert between(copy, shape) == pytest.approx(1 / 25.4, rel=1e-4)
    np.testing.assert_allclose(signature(shape), signature(copy), atol=1e-4)


def test_a_curved_surface_may_be_tessellated_anew():
    coarse, fine = (ours(trimesh.creation.cylinder(1, 3, sections=count)) for count in (32, 50))
    assert between(coarse, disguised(fine, 2)) == pytest.approx(2, rel=0.01)


HANDED = joined(trimesh.creation.box([3, 2, 1]), stud([1, 0.5, 0.5], 0.05))
DIFFERENT = {
    "20 and 21 teeth": (ours(gear(20)), ours(gear(21))),
    "left and right": (HANDED, Mesh(HANDED.vertices * (-1, 1, 1), HANDED.faces[:, ::-1])),
    "a chair 1% wider": (SAME["chair"], Mesh(SAME["chair"].vertices * (1.01, 1, 1), SAME["chair"].faces)),
    "a pinhole": (ours(washer(0, 0.2)), ours(washer(0.002, 0.2))),
    "a hole in a sheet": (sheet(0), sheet(0.005)),
    "an inner part": (SAME["cube"], joined(trimesh.creation.box(), stud([0, 0, 0], 0.005))),
}


@pytest.mark.parametrize("name", DIFFERENT)
def test_near_misses_are_other_shapes(name):
    a, b = DIFFERENT[name]
    assert between(a, disguised(b)) is None
    assert between(b, a) is None


def test_clouds_and_grids_match_their_own_kind():
    rng = np.random.default_rng(0)
    points, cells = rng.random((500, 3)), rng.random((9, 8, 7)) < 0.5
    assert between(PointCloud(points), PointCloud(3 * points[::-1] @ TURN.T)) == pytest.approx(3)
    assert between(PointCloud(points), PointCloud(-points)) is None
    grid = VoxelGrid(cells, np.zeros(3), 1.0)
    assert between(grid, VoxelGrid(np.rot90(cells), np.ones(3), 2.0)) == pytest.approx(2)
    assert between(grid, VoxelGrid(cells[::-1], np.zeros(3), 1.0)) is None


def test_turning_a_sketch_is_sketching_the_turned_shape():
    turned = [sketch(transformed(SAME["lamp"], turn)) for turn in QUARTER_TURNS]
    np.testing.assert_allclose(sketch(SAME["lamp"])[TURNED], turned, atol=1e-3)
