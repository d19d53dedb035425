"""The commands that use a run, beside a plain loop over the same weights.

The plain loop takes one shape at a time. It reads and writes with trimesh and scores with scikit-learn, but
has gen3d's own voxeliser, renderer and mesher. Its search tries the query's 24 quarter turns.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from sklearn.metrics import average_precision_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import gen3d
from gen3d.data.builtin import write_shapes
from gen3d.geometry.axes import QUARTER_TURNS
from gen3d.models.trained import Trained
from gen3d.storage import cache_folder
from rows import Row, rate

PER_CLASS = 60


def plain_evaluate(model: Trained, paths: list[Path]) -> None:
    labels, test = np.array([p.parts[-3] for p in paths]), np.array([p.parts[-2] == "test" for p in paths])
    shapes = [model.prepare(trimesh.load_mesh(path)) for path in paths]
    for source in ("all", *model.sources):
        made = [model.describe(shape, source) for shape in shapes]
        features, wide = (
            np.concatenate([getattr(x, key) for x in made]) for key in ("features", "descriptors")
        )
        make_pipeline(StandardScaler(), LinearSVC()).fit(wide[~test], labels[~test]).predict(wide[test])
        for i in np.flatnonzero(test):
            average_precision_score(labels[test] == labels[i], features[test] @ features[i])
            model.reconstruct(shapes[i], source, "voxels")


def plain_search(model: Trained, bank: np.ndarray, turns: np.ndarray, mesh: trimesh.Trimesh) -> np.ndarray:
    posed = [trimesh.Trimesh(mesh.vertices @ turn.T, mesh.faces, process=False) for turn in turns]
    return np.argsort(-(model.embed(posed) @ bank.T).max(0))


def python(*arguments: Any) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def rows(work: Path, meshes: Path, device: str) -> Iterator[Row]:
    shapes, known, out = work / "shapes", work / "known", work / "out.obj"
    write_shapes(known, 20)
    gen3d.train_sat(known, out=work / "sat", minutes=0.25, device=device, set="agree.share=0.2")
    gen3d.train_sae(known, out=work / "sae", minutes=0.25, device=device)
    gen3d.index(work / "sat", known, out=work / "index", device=device)
    sat, sae = gen3d.load(work / "sat", device), gen3d.load(work / "sae", device)
    bank = sat.embed(known)
    write_shapes(shapes, PER_CLASS, seed=1)
    paths = sorted(shapes.rglob("*.obj"))

    def each(step: Any) -> Any:
        return lambda: [step(trimesh.load_mesh(path)) for path in paths]

    jobs = {
        "embed": ([work / "sat", shapes], {"out": work / "features.npz"}, each(sat.embed)),
        "export": (
            [work / "sat", shapes],
            {"out": work / "exports"},
            each(lambda mesh: sat.reconstruct(mesh)[0].export(out)),
        ),
        "sample": (
            [work / "sae"],
            {"out": work / "samples", "count": len(paths)},
            lambda: [mesh.export(out) for seed in range(len(paths)) for mesh in sae.sample(1, seed)],
        ),
        "search": ([work / "index", shapes], {}, each(partial(plain_search, sat, bank, QUARTER_TURNS))),
        "evaluate": ([work / "sat", shapes], {}, partial(plain_evaluate, sat, paths)),
    }
    for name, (arguments, options, plain) in jobs.items():
        shutil.rmtree(cache_folder())  # nothing prepared is used again
        cache_folder().mkdir()
        ours = rate(len(paths), partial(getattr(gen3d, name), *arguments, device=device, **options))
        yield Row(f"`{name}`", ours, {"a plain loop": rate(len(paths), plain)})
        if name == "search":
            as_it_lies = rate(len(paths), each(partial(plain_search, sat, bank, np.eye(3)[None])))
            yield Row("`search`", ours, {"a plain loop that tries no turns": as_it_lies})
    theirs = rate(3, lambda: [python("-c", "import torch") for _ in range(3)])
    yield Row(
        "`gen3d --help`",
        rate(3, lambda: [python("-m", "gen3d", "--help") for _ in range(3)]),
        {"`import torch`": theirs},
    )
