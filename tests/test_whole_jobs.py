"""The commands that run many others, at the smallest size."""

import json
import os
from contextlib import chdir

import numpy as np
import pytest
import trimesh
from conftest import SMALL

import gen3d
from gen3d.commands.experiments import bench
from gen3d.data.scans import scan
from gen3d.errors import Gen3dError
from gen3d.models.graph import fit_whitening, whiten


def test_the_demo_leaves_meshes_events_and_a_report(tmp_path):
    result = gen3d.demo(out=tmp_path, minutes=0.02, count=10)
    meshes = [trimesh.load(path) for path in (tmp_path / "reconstructions").glob("*.obj")]
    assert len(meshes) == 12 and all(mesh.is_watertight and mesh.volume > 0 for mesh in meshes)
    assert any(tmp_path.glob("sat/tensorboard/events*")) and (tmp_path / "report.html").exists()
    assert result["retrieval_map"]["all"] > 0
    with pytest.raises(Gen3dError, match="overwrite"):
        gen3d.demo(out=tmp_path)


@pytest.mark.parametrize(
    ("paper", "tables", "picture"), [("sat", 8, "fig3-tsne.png"), ("sae", 2, "samples.png")]
)
def test_reproduce_prints_every_table_and_resumes(
    shapes_folder, tmp_path, monkeypatch, paper, tables, picture
):
    train, trained = bench.train, []

    def small(method, data, options):
        trained.append(options["out"])
        if len(trained) == 3:
            raise KeyboardInterrupt
        sizes = {"nets.width": 0.125, "decoder_width": 0.125, "points_in": 32, "points_out": 32}
        return train(method, data, options | {"set": options["set"] | sizes, "batch_size": 2})

    monkeypatch.setattr(bench, "train", small)
    monkeypatch.setattr("gen3d.methods.base.LEVEL_SHAPES", 2)
    monkeypatch.setattr("gen3d.training.board.Board.finish", lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        gen3d.reproduce(
            paper, shapes_folder, out=tmp_path, minutes=0.001, classes="chair,mug", other=shapes_folder
        )
    with pytest.raises(Gen3dError, match="another minutes"):
        gen3d.reproduce(paper, shapes_folder, out=tmp_path, minutes=1, resume=True)
    result = gen3d.reproduce(paper, shapes_folder, out=tmp_path, resume=True)
    assert len(trained) - 1 == len(set(trained)) == gen3d.commands.reproduce.PAPERS[paper][1]
    assert len(result["tables"]) == tables and (tmp_path / picture).exists() and json.dumps(result)
    assert (tmp_path / "results.md").read_text().count("\n## ") == tables


def test_a_scan_is_a_noisy_part_of_the_surface():
    rng = np.random.default_rng(0)
    sphere = rng.normal(size=(2000, 3))
    seen = scan(sphere / np.linalg.norm(sphere, axis=1, keepdims=True), rng)
    assert 600 < len(seen) < 1800 and np.linalg.norm(seen, axis=1).std() == pytest.approx(0.01, rel=0.2)


@pytest.mark.parametrize("turns", ["auto", "z"])
def test_the_pretrained_recipe_joins_outside_weights_and_says_so(shapes_folder, tmp_path, turns):
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, image_size=56)
    Dinov2Model(config).save_pretrained(tmp_path / "weights")
    options = {"recipe": "pretrained", "classes": "chair,mug", "epochs": 6}
    with chdir(tmp_path):  # the run must find its weights from elsewhere too
        changes = f"{SMALL},pretrained=weights,agree.augment.turns={turns}"
        gen3d.train_sat(shapes_folder, out="run", set=changes, **options)
    ours = gen3d.load(tmp_path / "run").describe(shapes_folder / "mug")
    teacher = gen3d.load(f"pretrained:{tmp_path / 'weights'}")
    theirs = teacher.vectors(teacher.prepare(shapes_folder / "mug"), in_place=turns == "auto")
    assert ours.features.shape == (10, 256)
    np.testing.assert_allclose(ours.descriptors[:, -theirs.shape[1] :], theirs, atol=1e-5)
    assert gen3d.evaluate(tmp_path / "run")["outside_weights"]
    assert gen3d.evaluate(f"pretrained:{tmp_path / 'weights'}", shapes_folder, classes="chair,mug")[
        "retrieval_map"
    ]


def test_a_whitened_index_finds_a_stretched_shape(shapes_folder, tmp_path, monkeypatch):
    from transformers import Dinov2Config, Dinov2Model

    monkeypatch.setattr("gen3d.commands.index.FEWEST_TO_WHITEN", 10)
    Dinov2Model(Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2)).save_pretrained(
        tmp_path / "w"
    )
    for _ in range(2):
        made = gen3d.index(f"pretrained:{tmp_path / 'w'}", shapes_folder, out=tmp_path / "index")
    trimesh.load(shapes_folder / "lamp/test/lamp_0005.obj").apply_scale([1, 1, 1.02]).export(
        tmp_path / "q.stl"
    )
    assert made["embedded"] == 0
    assert (
        gen3d.search(tmp_path / "index", tmp_path / "q.stl")["q.stl"][0]["name"] == "lamp/test/lamp_0005.obj"
    )


def test_whitening_removes_what_all_vectors_share():
    vectors = (np.random.default_rng(0).normal(size=(300, 8)) + 10).astype(np.float32)
    assert np.abs(whiten(vectors, fit_whitening(vectors)).mean(0)).max() < 0.03


@pytest.mark.skipif("GEN3D_MODELNET10" not in os.environ, reason="GEN3D_MODELNET10 names no folder")
def test_modelnet10_is_learnt(tmp_path):
    gen3d.train_sat(os.environ["GEN3D_MODELNET10"], out=tmp_path, epochs=20)
    scores = gen3d.evaluate(tmp_path)
    assert scores["retrieval_map"]["all"] >= 68 and scores["svm_accuracy"]["all"] >= 90
