"""The pretrained image features, on a tiny DINOv2 with random weights."""

import sys
from unittest.mock import patch

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial.transform import Rotation

import gen3d
from gen3d.errors import Gen3dError
from gen3d.formats.shapes import Mesh, PointCloud, ViewSet
from gen3d.geometry.axes import QUARTER_TURNS
from gen3d.geometry.frame import grid_from_unit, transformed
from gen3d.geometry.portraits import WHITE, busiest_patches
from gen3d.geometry.represent import represent
from gen3d.models.image_features import ImageFeatures

transformers = pytest.importorskip("transformers")


def boxes(*bounds):
    joined = trimesh.util.concatenate([trimesh.creation.box(bounds=corners) for corners in bounds])
    return Mesh(np.array(joined.vertices), np.array(joined.faces, dtype=np.int32))


STEP = boxes([[0, 0, 0], [3, 2, 1.1]], [[0, 0, 1.1], [1, 1.3, 2.7]])
TABLE = boxes([[-2, -1, 2], [2, 1, 2.2]], [[-0.2, -0.2, 0], [0.2, 0.2, 2]])


@pytest.fixture(scope="module")
def plain():
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.1}
    return transformers.Dinov2Model(transformers.Dinov2Config(image_size=70, patch_size=14, **sizes)).eval()


@pytest.fixture(scope="module")
def model(plain, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dinov2")
    plain.save_pretrained(folder)
    return ImageFeatures(str(folder), "cpu")


@pytest.mark.parametrize("count", [64, 30])
def test_skipping_patches_matches_the_plain_model_on_those_patches(plain, model, count):
    picture = np.full((112, 112), WHITE, dtype=np.uint8)
    picture[10:60, 30:90] = np.random.default_rng(0).integers(0, 230, (50, 60))
    patches = busiest_patches(picture, 14, count, 8)
    assert patches.side == 8

    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    pixels = ((torch.from_numpy(picture) / 255 - mean) / deviation)[None]
    kept = [0, *(patches.places + 1)]
    with torch.no_grad(), plain.embeddings.register_forward_hook(lambda _, __, tokens: tokens[:, kept]):
        tokens = plain(pixels).last_hidden_state[0]
    np.testing.assert_allclose(model.encode([patches])[0], [tokens[0], tokens[1:].mean(0)], atol=0.04)


def test_every_kind_gets_a_unit_vector_of_its_own(model):
    step = represent(STEP, "z")
    cloud, grid = PointCloud(step.points.astype(float)), grid_from_unit(step.solid, step.frame)
    blank = np.zeros((5, 9), dtype=np.uint8)
    shapes = [STEP, TABLE, cloud, grid, ViewSet((*step.views, blank)), ViewSet((blank,))]
    threads = torch.get_num_threads()
    vectors = model.vectors(shapes, "z")
    features = model.features(vectors)
    assert torch.get_num_threads() == threads
    assert features.shape == (6, 256) and features.dtype == vectors.dtype == np.float32
    for rows in (features, vectors):
        np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(model.vectors([grid], "z")[0], vectors[3], atol=1e-6)
    assert (features[2:4] @ features[0] > features[2:4] @ features[1]).all()
    assert model.features(model.vectors([], "z")).shape == (0, 256)


@pytest.mark.parametrize("mesh", [STEP, TABLE])
def test_pose_scale_and_triangles_do_not_matter(model, mesh):
    vertices, faces = trimesh.remesh.subdivide(mesh.vertices * 25.4 + 3, mesh.faces)
    turns = [*QUARTER_TURNS[::3], Rotation.from_rotvec([0.3, 1.1, -0.7]).as_matrix()]
    vectors = model.vectors([transformed(Mesh(vertices, faces), turn) for turn in turns], "y")
    assert (vectors @ model.vectors([mesh], "z")[0]).min() > 0.9995


def test_missing_or_wrong_weights_say_what_to_do(tmp_path):
    with pytest.raises(Gen3dError, match="pretrained:FOLDER"):
        ImageFeatures(str(tmp_path), "cpu")
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(Gen3dError, match="a DINOv2 model is needed"):
        ImageFeatures(str(tmp_path), "cpu")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(Gen3dError, match=r"extra \[pretrained\]"):
        ImageFeatures()


def test_a_folders_vectors_are_cached_by_content_and_by_weights(plain, tmp_path, monkeypatch):
    monkeypatch.setenv("GEN3D_CACHE", str(tmp_path / "cache"))
    plain.save_pretrained(tmp_path / "weights")
    shapes, name = tmp_path / "shapes", f"pretrained:{tmp_path / 'weights'}"
    shapes.mkdir()
    for i in range(3):
        trimesh.creation.box([1, 2 + i, 3]).export(shapes / f"{i}.stl")
    first = gen3d.load(name).embed(shapes)
    trimesh.creation.cone(1, 2).export(shapes / "1.stl")
    model = gen3d.load(name)
    with patch.object(model.images, "vectors", wraps=model.images.vectors) as looked:
        second = model.embed(shapes)
    assert [len(call.args[0]) for call in looked.call_args_list] == [1]
    np.testing.assert_allclose(second, [first[0], model.embed(shapes / "1.stl")[0], first[2]], atol=0.01)
    transformers.Dinov2Model(plain.config).save_pretrained(tmp_path / "weights")
    assert np.abs(gen3d.load(name).embed(shapes) - second).max(1).min() > 0.01


def test_in_place_a_turn_changes_the_vector_and_a_scale_does_not(model):
    views = ViewSet(tuple(represent(STEP, "z").views[:2]))
    shapes = [STEP, Mesh(3 * STEP.vertices + 1, STEP.faces), transformed(STEP, QUARTER_TURNS[5]), views]
    vectors = model.vectors(shapes, "z", in_place=True)
    moved, turned, _ = np.linalg.norm(vectors[1:] - vectors[0], axis=1)
    assert vectors.shape == (4, 3 * 32) and moved < turned / 5
