"""`index` and `search`, from files to ranked names."""

import json
import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

import gen3d
from gen3d import Gen3dError, storage
from gen3d.data.builtin import write_shapes
from gen3d.evaluation.neighbours import unit
from gen3d.evaluation.retrieval import average_precision, mean_average_precision
from gen3d.formats.read import read
from gen3d.geometry.axes import QUARTER_TURNS
from gen3d.geometry.represent import represent
from gen3d.geometry.sample import sample_points
from gen3d.models.graph import NeighbourGraph, link

CHAIR = "chair/train/chair_0001.obj"
TURN = Rotation.from_rotvec([0.4, -1.1, 2.0]).as_matrix()


@pytest.fixture
def shapes(tmp_path):
    write_shapes(tmp_path / "shapes", 2)
    return tmp_path / "shapes"


@pytest.fixture
def index(sat_run, shapes, tmp_path):
    gen3d.index(sat_run, shapes, out=tmp_path / "index")
    return tmp_path / "index"


def disguise(original, turn, path, stretch=1.0):
    mesh = trimesh.load(original).subdivide()
    mesh.vertices = 25.4 * (mesh.vertices * (stretch, 1, 1)) @ turn.T + 300
    mesh.export(path)
    return path


def names(index, query, **options):
    (hits,) = gen3d.search(index, query, **options).values()
    return [hit["name"] for hit in hits]


def test_every_indexed_shape_comes_first_for_itself(index, shapes):
    found = gen3d.search(index, shapes, top=99)
    assert len(found) == 12
    for query, hits in found.items():
        scores = [hit["score"] for hit in hits]
        assert hits[0] == {"name": query, "score": 1}
        assert len({hit["name"] for hit in hits}) == 12 and scores == sorted(scores, reverse=True)


@pytest.mark.parametrize("turn", [QUARTER_TURNS[7], TURN])
def test_a_disguised_copy_gets_the_originals_results(index, shapes, tmp_path, turn):
    assert names(index, disguise(shapes / CHAIR, turn, tmp_path / "q.stl")) == names(index, shapes / CHAIR)


def test_a_near_copy_is_found_in_any_pose_after_the_run_and_the_files_are_gone(sat_run, shapes, tmp_path):
    gen3d.index(shutil.copytree(sat_run, tmp_path / "run"), shapes, out=tmp_path / "index")
    turns = [*QUARTER_TURNS[::7], TURN]
    queries = [disguise(shapes / CHAIR, turn, tmp_path / f"{i}.ply", 1.003) for i, turn in enumerate(turns)]
    shutil.rmtree(tmp_path / "run")
    shutil.rmtree(shapes)
    assert [names(tmp_path / "index", query, top=1) for query in queries] == [[CHAIR]] * len(turns)


def test_a_folder_of_queries_gets_what_each_would_alone(index, tmp_path, monkeypatch):
    monkeypatch.setattr("gen3d.models.search.LOT", 5)
    write_shapes(tmp_path / "queries", 2, seed=7)
    together = gen3d.search(index, tmp_path / "queries")
    assert len(together) == 12
    for query, hits in together.items():
        (alone,) = gen3d.search(index, tmp_path / "queries" / query).values()
        assert [hit["score"] for hit in hits] == pytest.approx([hit["score"] for hit in alone], abs=1e-4)
        assert hits[0]["name"] == alone[0]["name"]


def test_a_tilted_point_sample_finds_its_mesh(index, shapes, tmp_path):
    lamp = "lamp/train/lamp_0002.obj"
    np.save(tmp_path / "scan.npy", sample_points(read(shapes / lamp), 2048, seed=1) @ TURN.T)
    assert names(index, tmp_path / "scan.npy", top=1) == [lamp]


def test_every_kind_can_be_indexed_and_can_ask(sat_run, index, shapes, tmp_path, capsys):
    made, folder = represent(read(shapes / CHAIR), "z"), tmp_path / "kinds"
    (folder / "views").mkdir(parents=True)
    np.save(folder / "points.npy", made.points)
    np.save(folder / "grid.npy", made.solid)
    for number, view in enumerate(made.views):
        Image.fromarray(view).save(folder / "views" / f"{number}.png")
    (folder / "broken.off").write_text("OFF\n8 6 0\n")
    assert set(gen3d.search(index, folder)) == {"grid.npy", "points.npy", "views"}
    assert "broken.off" in capsys.readouterr().err
    result = gen3d.index(sat_run, folder, out=tmp_path / "mixed")
    assert (result["shapes"], [item["name"] for item in result["skipped"]]) == (3, ["broken.off"])
    assert names(tmp_path / "mixed", folder / "views")[0] == "views"


def test_indexing_again_embeds_only_what_changed(sat_run, index, shapes, tmp_path):
    assert gen3d.index(sat_run, shapes, out=index)["embedded"] == 0
    (shapes / CHAIR).rename(shapes / "renamed.obj")
    trimesh.creation.box().export(shapes / "mug/train/mug_0001.obj")
    trimesh.creation.cone(1, 2).export(shapes / "cone.stl")
    moved = shapes.rename(tmp_path / "moved")
    result = gen3d.index(sat_run, moved, out=index)
    assert (result["shapes"], result["embedded"], result["removed"]) == (13, 2, 1)
    assert names(index, moved / "renamed.obj")[0] == "renamed.obj"
    assert len(list(index.glob("vectors-*"))) == len(list(index.glob("model-*"))) == 1


def test_an_index_inside_the_collection_is_not_indexed(sat_run, shapes):
    results = [gen3d.index(sat_run, shapes, out=shapes / "index") for _ in range(2)]
    assert [(result["shapes"], result["skipped"]) for result in results] == [(12, [])] * 2


def test_a_failed_write_leaves_the_last_good_index(sat_run, index, shapes, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    before = names(index, shapes / CHAIR, top=99)
    trimesh.creation.box().export(shapes / "box.stl")
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(storage, "write_manifest", full_disk)
        gen3d.index(sat_run, shapes, out=index)
    assert names(shutil.copytree(index, index.with_name("as-on-disk")), shapes / CHAIR, top=99) == before
    assert gen3d.index(sat_run, shapes, out=index)["embedded"] == 1


def test_nothing_is_overwritten_unasked(sat_run, index, shapes):
    for folder in (shapes, sat_run):
        with pytest.raises(Gen3dError, match="holds other files"):
            gen3d.index(sat_run, shapes, out=folder, overwrite=True)
    with pytest.raises(Gen3dError, match="--overwrite"):
        gen3d.index(sat_run, shapes / "mug", out=index)
    assert gen3d.index(sat_run, shapes / "mug", out=index, overwrite=True)["shapes"] == 2


@pytest.mark.parametrize(
    ("change", "message"), [({"version": 99}, "Upgrade"), ({"fingerprint": "x"}, "another model")]
)
def test_another_format_or_model_is_refused(sat_run, index, shapes, change, message):
    manifest = index / "index.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(Gen3dError, match=message):
        gen3d.index(sat_run, shapes, out=index)


def test_a_prepared_dataset_stands_for_its_files(sat_run, shapes, tmp_path):
    gen3d.prepare(shapes, out=tmp_path / "prepared")
    gen3d.index(sat_run, tmp_path / "prepared", out=tmp_path / "index")
    assert gen3d.search(tmp_path / "index", tmp_path / "prepared")[CHAIR][0]["name"] == CHAIR


def test_the_contact_sheet_has_a_tile_for_each_result(index, shapes, tmp_path):
    (shapes / "mug/train/mug_0001.obj").unlink()
    gen3d.search(index, shapes / "chair", top=12, out=tmp_path / "sheet.png")
    width, height = Image.open(tmp_path / "sheet.png").size
    assert width > 13 * 128 and height // 128 == 2
    with pytest.raises(Gen3dError, match="already exists"):
        gen3d.search(index, shapes / CHAIR, out=tmp_path / "sheet.png")


def test_mistakes_are_named(index, shapes):
    with pytest.raises(Gen3dError, match="not a gen3d index"):
        gen3d.search(shapes, shapes)
    with pytest.raises(Gen3dError, match="at least 1"):
        gen3d.search(index, shapes, top=0)


def test_re_ranking_helps_on_families_and_keeps_the_nearest_first():
    rng, labels = np.random.default_rng(0), np.arange(200) % 20
    features = unit(rng.normal(size=(20, 32))[labels] + 0.9 * rng.normal(size=(200, 32)))
    graph = NeighbourGraph(features, link(features))
    scores = np.array([graph.scores(query) for query in features])
    assert scores.argmax(1).tolist() == list(range(200))
    precisions = [
        average_precision(np.delete(scores[i], i), np.delete(labels == labels[i], i)) for i in range(200)
    ]
    assert 100 * np.mean(precisions) > mean_average_precision(features, labels) + 5
