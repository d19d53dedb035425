import csv
import shutil
import zipfile

import numpy as np
import pytest
import torch
import trimesh
from conftest import SMALL
from scipy.spatial import KDTree
from sklearn.metrics import average_precision_score

import gen3d
from gen3d.commands.files import output_names, write_series
from gen3d.errors import Gen3dError
from gen3d.formats.read import read


@pytest.fixture
def chair(shapes_folder):
    return min((shapes_folder / "chair" / "test").iterdir())


def gap(a, b):
    """The root of the Chamfer distance between two sets of points, over the first's longest side."""
    squares = [np.mean(KDTree(y).query(x)[0] ** 2) for x, y in ((a, b), (b, a))]
    return np.sqrt(sum(squares)) / np.ptp(a, axis=0).max()


def surface(path):
    return trimesh.sample.sample_surface(trimesh.load(path, force="mesh"), 2000, seed=0)[0]


def test_evaluate_scores_the_vectors_that_embed_writes(sat_run, shapes_folder, tmp_path):
    gen3d.embed(sat_run, shapes_folder, out=tmp_path / "f.npz")
    stored = np.load(tmp_path / "f.npz")
    assert stored["features"].shape[1] <= 256 and stored["names"][0].endswith(".obj")
    labels = np.array([name.split("/")[0] for name in stored["names"]])
    cosine, others = stored["features"] @ stored["features"].T, ~np.eye(len(labels), dtype=bool)
    expected = [
        average_precision_score(labels[o] == label, row[o]) for label, row, o in zip(labels, cosine, others)
    ]
    scores = gen3d.evaluate(sat_run, split="all")
    assert scores["retrieval_map"]["all"] == pytest.approx(100 * np.mean(expected), abs=0.01)
    assert scores["retrieval_map"]["all"] > 50 and set(scores["svm_accuracy"]) == {
        "all",
        "voxels",
        "points",
        "views",
    }


def test_features_do_not_depend_on_company_or_on_how_the_shape_is_given(sat_run, shapes_folder, chair):
    model = gen3d.load(sat_run)
    together = model.describe(shapes_folder)
    expected = together.features[together.names.index(chair.relative_to(shapes_folder).as_posix())]
    for given in (chair, [str(chair)], trimesh.load(chair, process=False)):
        np.testing.assert_allclose(model.embed(given)[0], expected, atol=1e-3)


def test_encoders_are_plain_modules(sat_run, chair):
    model = gen3d.load(sat_run)
    inputs = model.preprocess([chair, np.random.default_rng(0).random((500, 3))])
    for name, encoder in model.encoders.items():
        latent = encoder(inputs[name])
        latent.sum().backward()
        assert isinstance(encoder, torch.nn.Module) and latent.shape == (2, 128)


@pytest.mark.parametrize("up", ["x", "y", "z"])
def test_an_export_lands_on_its_input(sae_run, chair, tmp_path, up):
    mesh = trimesh.load(chair, process=False)
    x, y, z = mesh.vertices.T * 25
    mesh.vertices = np.stack({"x": (z, y, -x), "y": (x, z, -y), "z": (x, y, z)}[up], 1) + [1000, -50, 7]
    mesh.export(tmp_path / "far.ply")
    gen3d.export(sae_run, tmp_path / "far.ply", out=tmp_path / "out", up=up)
    made = trimesh.load(tmp_path / "out" / "far.obj")
    assert made.is_watertight and made.volume > 0
    assert gap(surface(tmp_path / "far.ply"), surface(tmp_path / "out" / "far.obj")) < 0.15


@pytest.mark.parametrize("method", ["sat", "sae"])
def test_every_kind_goes_out_and_back_in(method, request, shapes_folder, tmp_path):
    run, mixed = request.getfixturevalue(f"{method}_run"), tmp_path / "mixed"
    for to, source, name in [
        ("mesh", "views", "mug"),
        ("points", "voxels", "lamp"),
        ("views", "points", "chair"),
        ("voxels", "all", "table"),
    ]:
        gen3d.export(run, shapes_folder / name / "test", out=tmp_path / to, to=to, source=source)
        shutil.copytree(
            tmp_path / to, mixed / "train", dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*")
        )
    assert sorted(read(path).kind for path in (mixed / "train").iterdir()) == sorted(
        ["mesh", "points", "views", "voxels"] * 2
    )
    trained = getattr(gen3d, f"train_{method}")(mixed, out=tmp_path / "run", epochs=4, set=SMALL)
    assert trained["shapes"] == (8 if method == "sat" else 6)
    assert gen3d.embed(tmp_path / "run", mixed, out=tmp_path / "f.npz")["shapes"] == 8
    assert np.isfinite(np.load(tmp_path / "f.npz")["features"]).all()
    assert gen3d.embed(tmp_path / "run", mixed, out=tmp_path / "g.npz", source="points")["skipped"] == 2
    assert gen3d.export(run, mixed, out=tmp_path / "again")["written"] == 8
    assert gen3d.evaluate(tmp_path / "run", split="all")["shapes"] == 8


def test_pictures_alone_can_be_trained_on(sat_run, shapes_folder, tmp_path):
    gen3d.export(sat_run, shapes_folder / "mug" / "train", out=tmp_path / "views", to="views")
    gen3d.train_sat(tmp_path / "views", out=tmp_path / "run", epochs=4, set=SMALL)
    assert gen3d.load(tmp_path / "run").reconstruct(tmp_path / "views", to="views")[0].shape == (12, 64, 64)
    with pytest.raises(Gen3dError, match="voxels"):
        gen3d.train_sae(tmp_path / "views", out=tmp_path / "sae", epochs=1)


def test_suffixes_stay_only_where_names_would_collide():
    names = ["a/b.off", "c.obj", "C.stl", "c.obj.ply", "d.v2.off"]
    assert output_names(names, ".obj") == ["a/b.obj", "c.obj.obj", "C.stl.obj", "c.obj.ply.obj", "d.v2.obj"]


def test_inputs_and_earlier_results_are_safe(sat_run, chair, tmp_path):
    shutil.copy(chair, tmp_path)
    shutil.copy(chair, tmp_path / "other.obj")
    for shapes in (tmp_path, tmp_path / chair.name):
        with pytest.raises(Gen3dError, match="is an input"):
            gen3d.export(sat_run, shapes, out=tmp_path, overwrite=True)
    assert (tmp_path / chair.name).read_bytes() == chair.read_bytes()
    gen3d.export(sat_run, tmp_path, out=tmp_path / "out")
    with pytest.raises(Gen3dError, match="already exists"):
        gen3d.export(sat_run, tmp_path, out=tmp_path / "out")
    assert gen3d.export(sat_run, tmp_path, out=tmp_path / "out", overwrite=True)["written"] == 2


def test_a_zip_gives_what_its_folder_gives(sat_run, shapes_folder, tmp_path):
    with zipfile.ZipFile(tmp_path / "mugs.zip", "w") as archive:
        for path in (shapes_folder / "mug").rglob("*.obj"):
            archive.write(path, path.relative_to(shapes_folder / "mug"))
    model = gen3d.load(sat_run)
    assert np.array_equal(model.embed(tmp_path / "mugs.zip"), model.embed(shapes_folder / "mug"))


@pytest.mark.parametrize("method", ["sae", "wgan"])
def test_samples_are_closed_distinct_and_repeatable(method, request, tmp_path):
    run = request.getfixturevalue(f"{method}_run")
    for name, seed, count in [("a", 0, 4), ("b", 0, 2), ("c", 1, 2)]:
        assert (
            gen3d.sample(run, count=count, out=tmp_path / name, seed=seed, format="stl")["written"] == count
        )
    a, b, c = ([trimesh.load(path) for path in sorted((tmp_path / name).glob("*.stl"))] for name in "abc")
    assert (
        all(mesh.is_watertight and mesh.volume > 0 for mesh in a)
        and len({mesh.volume for mesh in a + c}) == 6
    )
    assert [mesh.volume for mesh in b] == pytest.approx([mesh.volume for mesh in a[:2]], rel=1e-3)
    assert (tmp_path / "a" / "samples.png").exists()


def test_an_empty_sample_is_reported_and_not_written(lopsided, tmp_path):
    assert write_series([lopsided, None], 2, tmp_path, "sample", "obj", False)["empty"] == ["sample_001.obj"]
    assert [path.name for path in tmp_path.glob("*.obj")] == ["sample_000.obj"]


def test_interpolation_ends_on_its_two_shapes(sae_run, wgan_run, shapes_folder, chair, tmp_path):
    mug = min((shapes_folder / "mug" / "test").iterdir())
    assert gen3d.interpolate(sae_run, chair, mug, steps=3, out=tmp_path)["written"] == 3
    for step, end in zip((0, 2), gen3d.load(sae_run).reconstruct([chair, mug])):
        assert trimesh.load(tmp_path / f"step_00{step}.obj").bounds == pytest.approx(end.bounds, abs=1e-3)
    gan = gen3d.load(wgan_run)
    assert gan.interpolate(3, 5, 3)[2].volume == pytest.approx(gan.sample(1, seed=5)[0].volume, rel=1e-3)
    with pytest.raises(Gen3dError, match="seeds"):
        gan.interpolate(chair, mug)


def test_a_run_says_what_it_cannot_do(sat_run, wgan_run, chair, tmp_path):
    with pytest.raises(Gen3dError, match="train-sae"):
        gen3d.sample(sat_run, out=tmp_path)
    with pytest.raises(Gen3dError, match="reads none"):
        gen3d.embed(wgan_run, chair, out=tmp_path / "f.npz")


def test_classify_labels_shapes_and_keeps_names_as_text(sat_run, shapes_folder, tmp_path):
    for name, label in [("mug", "=mug"), ("chair", "chair")]:
        shutil.copytree(shapes_folder / name / "train", tmp_path / "known" / label)
        shutil.copytree(shapes_folder / name / "test", tmp_path / "new", dirs_exist_ok=True)
    gen3d.classify(sat_run, tmp_path / "known", tmp_path / "new", out=tmp_path / "c.csv")
    with (tmp_path / "c.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["class"] for row in rows] == ["chair", "chair", "'=mug", "'=mug"]
    assert all(0.5 <= float(row["confidence"]) <= 1 for row in rows)
