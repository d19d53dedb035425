"""The built-in shapes are sound solids, varied, and repeatable."""

import numpy as np
import pytest
import trimesh

from gen3d.data.builtin import CLASSES, make_shape, write_shapes
from gen3d.errors import Gen3dError


@pytest.mark.parametrize("name", CLASSES)
def test_every_part_is_closed_and_faces_outward(name):
    rng = np.random.default_rng(0)
    sizes = set()
    for _ in range(12):
        shape = make_shape(name, rng)
        mesh = trimesh.Trimesh(shape.vertices, shape.faces, process=False)
        assert mesh.is_watertight and mesh.is_winding_consistent
        assert all(part.volume > 0 for part in mesh.split())
        sizes.add(tuple(mesh.extents))
    assert len(sizes) == 12


def test_a_fifth_is_for_testing_and_the_seed_fixes_the_files(tmp_path):
    def written(folder, seed):
        write_shapes(tmp_path / folder, 5, seed)
        return [path.read_bytes() for path in sorted((tmp_path / folder).rglob("*.obj"))]

    assert written("a", 0) == written("b", 0) != written("c", 1)
    assert len(list(tmp_path.glob("a/*/train/*.obj"))) == 4 * len(CLASSES)
    assert [path.name for path in tmp_path.glob("a/mug/test/*")] == ["mug_0005.obj"]


def test_an_unknown_class_is_named():
    with pytest.raises(Gen3dError, match="Did you mean 'chair'"):
        make_shape("chiar", np.random.default_rng(0))
