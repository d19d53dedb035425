import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
import trimesh
from conftest import SMALL
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gen3d
from gen3d import storage
from gen3d.errors import Gen3dError
from gen3d.methods import losses
from gen3d.settings import recipe_names
from gen3d.training.loop import stream
from gen3d.training.run import Run

TINY = "nets.width=0.125,decoder_width=0.125,points_in=32,points_out=32,nets.hidden=64"


def train(method, data, out, changes="", **options):
    extra = ",prior.width=16,prior.batch_size=8" if method != "sat" else ""
    options = {"epochs": 2, "batch_size": 8} | options
    return getattr(gen3d, f"train_{method}")(data, out=out, set=f"{TINY}{extra},{changes}", **options)


def same_weights(a, b):
    (ours, state), (theirs, other) = Run(a).read_weights(), Run(b).read_weights()
    return state["facts"] == other["facts"] and all(torch.equal(x, theirs[name]) for name, x in ours.items())


@pytest.fixture(scope="module")
def few(shapes_folder, tmp_path_factory):
    """Eight training chairs and two test ones."""
    return shutil.copytree(shapes_folder / "chair", tmp_path_factory.mktemp("few") / "chair")


def test_every_epoch_visits_every_shape_once():
    ids = np.concatenate([stream(10, start, 4, 0) for start in range(0, 20, 4)])
    assert sorted(ids[:10]) == sorted(ids[10:]) == [*range(10)] and ids[:10].tolist() != ids[10:].tolist()


RECIPES = [(m, r) for m in ("sat", "sae", "wgan") for r in recipe_names(m) if r != "pretrained"]


@pytest.mark.parametrize(("method", "recipe"), RECIPES)
def test_every_recipe_trains_saves_loads_and_evaluates(few, tmp_path, method, recipe):
    assert train(method, few, tmp_path, recipe=recipe)["shapes_per_second"] > 0
    scores = gen3d.evaluate(tmp_path)
    assert scores["recipe"] == recipe and "retrieval_map" not in scores
    assert method == "wgan" or (0 <= scores["iou"]["voxels"] <= 1 and "no labels" in scores["note"])
    assert method == "sat" or 0 <= scores["one_nna"] <= 100


def test_the_papers_losses_fall(few, tmp_path, monkeypatch):
    monkeypatch.setattr("gen3d.training.loop.LOG_SECONDS", 0)
    train("sat", few, tmp_path, "train.lr=0.01,points_out=512", recipe="paper-aligned", epochs=20)
    log = [row["losses"] for row in Run(tmp_path).read_metrics()]
    for name in ("voxels", "points", "views"):
        assert np.mean([row[name] for row in log[-4:]]) < 0.9 * np.mean([row[name] for row in log[:4]])


def test_names_labels_and_test_shapes_do_not_reach_training(shapes_folder, tmp_path):
    (tmp_path / "flat" / "train").mkdir(parents=True)
    for i, path in enumerate(sorted(shapes_folder.glob("*/train/*"), reverse=True)):
        shutil.copy(path, tmp_path / "flat" / "train" / f"{i}.obj")
    train("sat", shapes_folder, tmp_path / "a")
    train("sat", tmp_path / "flat", tmp_path / "b")
    train("sat", shapes_folder, tmp_path / "c", seed=1)
    assert same_weights(tmp_path / "a", tmp_path / "b") and not same_weights(tmp_path / "a", tmp_path / "c")


@pytest.mark.parametrize(
    ("method", "recipe"),
    [("sat", "default"), ("sae", "default"), ("sae", "vae-gan"), ("wgan", "default"), ("wgan", "paper")],
)
def test_stopping_at_every_step_changes_nothing(few, tmp_path, monkeypatch, method, recipe):
    options = {"recipe": recipe, "epochs": 12 if recipe == "paper" else 6}
    steps = train(method, few, tmp_path / "whole", **options)["steps"]
    step, stops = gen3d.training.loop.Loop._step, 0

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return step(*arguments)

    monkeypatch.setattr(gen3d.training.loop.Loop, "_step", interrupted)
    while not Run(tmp_path / "broken").weights.exists():
        try:
            train(method, few, tmp_path / "broken", resume=True, **options)
        except KeyboardInterrupt:
            stops += 1
    assert stops >= steps - 1 >= 2 and same_weights(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize(
    ("method", "stop"), [("sat", "kill"), ("sae", "kill"), ("wgan", "kill"), ("sae", "terminate")]
)
def test_a_killed_run_resumes_to_the_same_weights(few, tmp_path, method, stop):
    changes = f"{TINY},checkpoint_seconds={0 if stop == 'kill' else 99}"
    command = [
        sys.executable,
        "-m",
        "gen3d",
        f"train-{method}",
        few,
        "--out",
        tmp_path / "a",
        "--set",
        changes,
    ]
    run = Run(tmp_path / "a")
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    with subprocess.Popen(
        [*command, "--epochs", "16"], env=environment, stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if line.startswith("Stage"))
        while stop == "kill" and not run.checkpoint.exists():
            time.sleep(0.01)
        time.sleep(0.05)
        getattr(process, stop)()
    assert not run.weights.exists() and (run.checkpoint.exists() or sys.platform == "win32")
    trainer = getattr(gen3d, f"train_{method}")
    trainer(few, out=tmp_path / "a", resume=True)
    trainer(few, out=tmp_path / "b", epochs=16, set=changes)
    assert same_weights(tmp_path / "a", tmp_path / "b")
    steps = [row["step"] for row in run.read_metrics()]
    assert steps == sorted(set(steps))


def test_a_full_disk_leaves_the_last_checkpoint(few, tmp_path, monkeypatch):
    write, writes = storage.Path.write_bytes, []

    def filling(path, data):
        writes.extend([path] * (path.suffix == ".safetensors"))
        if len(writes) == 3:
            write(path, data[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(storage.Path, "write_bytes", filling)
        train("sat", few, tmp_path / "a", "checkpoint_seconds=0", epochs=6)
    assert Run(tmp_path / "a").read_weights()[1]["place"]["steps"] == 1
    for name in "ab":
        train("sat", few, tmp_path / name, "checkpoint_seconds=0", epochs=6, resume=True)
    assert same_weights(tmp_path / "a", tmp_path / "b")


def test_nan_stops_the_run_and_the_last_good_checkpoint_stays(few, tmp_path, monkeypatch):
    factors, real = iter([1, 1, 1]), losses.soft_iou
    monkeypatch.setattr(losses, "soft_iou", lambda *a: real(*a) * next(factors, float("nan")))
    with pytest.raises(Gen3dError, match="NaN"):
        train("sae", few, tmp_path, "checkpoint_seconds=0", epochs=9)
    weights, state = Run(tmp_path).read_weights()
    assert state["place"]["steps"] == 3 and all(x.isfinite().all() for x in weights.values())


def test_a_run_is_neither_replaced_nor_resumed_as_another(few, shapes_folder, tmp_path):
    first = train("sat", few, tmp_path)
    for data, options, message in [
        (few, {}, "already holds a run"),
        (few, {"resume": True, "epochs": 3}, "train.epochs was 2 and is now 3"),
        (shapes_folder, {"resume": True}, "training shapes differ"),
        (few, {"resume": True, "up": "y"}, "up was z and is now y"),
    ]:
        with pytest.raises(Gen3dError, match=message):
            train("sat", data, tmp_path, **options)
    assert gen3d.train_sat(few, out=tmp_path, resume=True) == first
    (tmp_path / "notes.txt").write_text("mine")
    train("sae", few, tmp_path, overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    config = json.loads(Run(tmp_path).config.read_text())
    Run(tmp_path).config.write_text(json.dumps(config | {"version": 99}))
    with pytest.raises(Gen3dError, match="Upgrade"):
        gen3d.load(tmp_path)


def test_a_mistyped_class_stops_before_any_work(shapes_folder, tmp_path):
    with pytest.raises(Gen3dError, match="Did you mean 'chair'"):
        train("sat", shapes_folder, tmp_path / "run", classes="chiar")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("method", ["sat", "sae", "wgan"])
def test_two_shapes_train_even_if_flat_and_one_gets_a_message(tmp_path, method):
    folder = tmp_path / "data" / "train"
    folder.mkdir(parents=True)
    (folder / "a.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    with pytest.raises(Gen3dError, match="at least 2 shapes"):
        train(method, folder.parent, tmp_path / "run")
    trimesh.creation.box().export(folder / "b.stl")
    assert train(method, folder.parent, tmp_path / "run", epochs=4)["shapes"] == 2
    with pytest.raises(Gen3dError, match="--split all"):
        gen3d.evaluate(tmp_path / "run")
    assert gen3d.evaluate(tmp_path / "run", split="all")["shapes"] == 2


@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize("source", ["sat", "sae"])
def test_a_gan_can_start_from_a_trained_decoder(few, tmp_path, source, recipe):
    train(source, few, tmp_path / "a")
    result = train("wgan", few, tmp_path / "b", "gan.lr=1e-9", recipe=recipe, init=tmp_path / "a")
    assert [stage["name"] for stage in result["stages"]] == [
        "latent game" if recipe == "default" else "voxel game"
    ]
    ours, theirs = (dict(gen3d.load(tmp_path / name).decoders["voxels"].named_parameters()) for name in "ba")
    torch.testing.assert_close(ours, theirs)


def test_a_collapsed_generator_is_reported(few, tmp_path, capfd):
    assert train("wgan", few, tmp_path, "spread=1e-9", recipe="paper")["collapsed"]
    assert "collapsed" in capfd.readouterr().err


def test_minutes_run_every_stage(few, tmp_path):
    result = gen3d.train_wgan(few, out=tmp_path, minutes=0.01, set=SMALL)
    assert [stage["name"] for stage in result["stages"]] == ["autoencode", "latent game"]


def test_tensorboard_gets_losses_pictures_and_the_projector(few, tmp_path):
    train("sat", few, tmp_path / "sat")
    train("wgan", few, tmp_path / "wgan")
    sat, gan = (
        EventAccumulator(str(Run(tmp_path / name).events)).Reload().Tags() for name in ("sat", "wgan")
    )
    assert {f"transcode/{name}" for name in ("voxels", "points", "views", "agglomeration")} < {
        *sat["scalars"]
    }
    assert {"latent game/wasserstein", "latent game/penalty"} < {*gan["scalars"]}
    assert (sat["images"], gan["images"]) == (["transcodings"], ["samples"])
    assert (Run(tmp_path / "sat").events / "projector_config.pbtxt").exists()
