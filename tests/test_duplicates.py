"""`duplicates`, from files to groups. Which shapes are the same is tested in test_congruence.py."""

import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image

import gen3d
from gen3d.data.builtin import make_shape

CHAIR = make_shape("chair", np.random.default_rng(1))


@pytest.fixture
def shapes(tmp_path):
    return tmp_path / "shapes"


@pytest.fixture
def indexed(sat_run, shapes, tmp_path):
    return lambda: gen3d.index(sat_run, shapes, out=tmp_path / "index")["index"]


def save(path, mesh=CHAIR, scale=1, turn=0, subdivide=False):
    mesh = trimesh.Trimesh(mesh.vertices * scale, mesh.faces)
    mesh.apply_transform(trimesh.transformations.rotation_matrix(turn, [1, 2, 3], [5, 0, 0]))
    path.parent.mkdir(parents=True, exist_ok=True)
    (mesh.subdivide() if subdivide else mesh).export(path)


def grouped(index, **options):
    return [group["names"] for group in gen3d.duplicates(index, **options)["groups"]]


def test_copies_are_grouped_with_their_scales_and_leaks(shapes, indexed):
    save(shapes / "test/a.obj")
    save(shapes / "train/b.stl", scale=25.4, turn=1, subdivide=True)
    save(shapes / "train/c.glb", scale=0.5, turn=2)
    save(shapes / "train/similar.obj", scale=(1.02, 1, 1))
    save(shapes / "train/x.off", trimesh.creation.box())
    save(shapes / "train/y.ply", trimesh.creation.box(), scale=3, turn=1)
    assert gen3d.duplicates(indexed()) == {
        "groups": [
            {
                "names": ["test/a.obj", "train/b.stl", "train/c.glb"],
                "scales": pytest.approx([1, 25.4, 0.5], rel=1e-4),
                "leaks": True,
            },
            {"names": ["train/x.off", "train/y.ply"], "scales": pytest.approx([1, 3]), "leaks": False},
        ],
        "unchecked": [],
    }


def test_many_left_and_right_copies_make_two_groups(shapes, indexed):
    stud = trimesh.creation.box([0.05] * 3).apply_translation([1, 0.5, 0.5])
    part = trimesh.creation.box([3, 2, 1]) + stud
    for number in range(18):
        save(shapes / f"{number:02}.stl", part, scale=(-1) ** number, turn=number)
    groups = gen3d.duplicates(indexed())["groups"]
    assert [group["names"] for group in groups] == [[f"{n:02}.stl" for n in range(i, 18, 2)] for i in (0, 1)]
    assert not any(group["leaks"] for group in groups)


def test_near_matches_do_not_chain(shapes, indexed):
    for step in range(12):
        save(shapes / f"{step:02}.obj", trimesh.creation.box([1 + 0.002 * step, 0.8, 0.6]))
    index = indexed()
    assert 1 < max(map(len, grouped(index))) < 9
    assert len(grouped(index, tolerance=0.02)[0]) == 12


def test_clouds_grids_and_pictures_are_grouped_too(shapes, indexed):
    rng = np.random.default_rng(0)
    points, cells = rng.random((300, 3)), rng.random((8, 8, 8)) < 0.5
    (shapes / "views1").mkdir(parents=True)
    arrays = {"cloud1": points, "cloud2": 2 * points[::-1], "grid1": cells, "grid2": np.rot90(cells)}
    for name, array in arrays.items():
        np.save(shapes / name, array)
    Image.fromarray(np.pad(np.full((9, 9), 200, np.uint8), 9)).save(shapes / "views1/0.png")
    shutil.copytree(shapes / "views1", shapes / "views2")
    assert grouped(indexed()) == [
        ["cloud1.npy", "cloud2.npy"],
        ["grid1.npy", "grid2.npy"],
        ["views1", "views2"],
    ]


def test_changed_and_missing_files_are_reported_and_never_confirmed(shapes, indexed):
    for name in "abcd":
        save(shapes / f"{name}.obj")
    index = indexed()
    (shapes / "a.obj").unlink()
    save(shapes / "b.obj", scale=(2, 1, 1))
    save(shapes / "c.obj")
    result = gen3d.duplicates(index)
    assert [group["names"] for group in result["groups"]] == [["c.obj", "d.obj"]]
    assert result["unchecked"] == [
        {"name": "a.obj", "reason": "the file is gone"},
        {"name": "b.obj", "reason": "the file has changed since it was indexed"},
    ]
    shutil.rmtree(shapes)
    with pytest.raises(gen3d.Gen3dError, match="is gone"):
        gen3d.duplicates(index)
