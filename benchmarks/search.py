"""How well and how fast `index`, `search` and `duplicates` work.

python benchmarks/search.py planted MODELNET10 RUN [--queries 100] [--keep FOLDER]
python benchmarks/search.py pretrained PSB
python benchmarks/search.py scale RUN [--vectors 100000]
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import trimesh
from scipy.spatial.transform import Rotation

import gen3d
from gen3d.data.builtin import CLASSES, make_shape, write_shapes
from gen3d.data.discovery import find
from gen3d.evaluation.neighbours import unit
from gen3d.evaluation.retrieval import average_precision, mean_average_precision
from gen3d.formats.shapes import Mesh
from gen3d.formats.write import encode
from gen3d.geometry.axes import QUARTER_TURNS
from gen3d.geometry.sample import sample_points
from gen3d.models.graph import link
from gen3d.models.index import open_index, write_index
from gen3d.storage import write_bytes


def timed(work: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(*args, **kwargs), time.perf_counter() - started


def plant(mesh: Mesh, form: str, turn: np.ndarray, path: Path, rng: np.random.Generator) -> None:
    """Save the mesh turned, scaled and moved: subdivided, slightly stretched, or as 2,048 points."""
    size = np.ptp(mesh.vertices, axis=0).max()
    stretch = rng.permutation([0.98, 1, 1.02]) if form == "stretched" else 1
    vertices = (mesh.vertices * stretch @ turn.T + size * rng.normal(size=3)) * 10 ** rng.uniform(-2, 2)
    path.parent.mkdir(parents=True, exist_ok=True)
    if form == "points":
        np.save(f"{path}.npy", sample_points(Mesh(vertices, mesh.faces), 2048, seed=1))
    else:
        vertices, faces = trimesh.remesh.subdivide(vertices, mesh.faces)
        write_bytes(Path(f"{path}.stl"), encode(Mesh(vertices, faces.astype(np.int32)), ".stl"))


def planted(work: Path, data: Path, run: str, queries: int) -> dict[str, Any]:
    """Do disguised test files find their originals, and are they grouped with them?"""
    rng, shapes, index = np.random.default_rng(0), work / "shapes", work / "index"
    entries = [entry for entry in find(data).entries if entry.split in ("test", None)]
    for entry in entries:
        (shapes / entry.name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(data / entry.name, shapes / entry.name)
    gen3d.index(run, shapes, out=index)
    chosen = [entries[i] for i in rng.permutation(len(entries))[:queries]]
    turns = {
        "quarter turns": QUARTER_TURNS[rng.integers(24, size=len(chosen))],
        "any rotation": Rotation.from_quat(rng.normal(size=(len(chosen), 4))).as_matrix(),
    }
    searches = {}
    for kind, rotations in turns.items():
        for form in ("subdivided", "stretched", "points"):
            for entry, turn in zip(chosen, rotations):
                plant(entry.read(), form, turn, work / form / kind / entry.name, rng)
            found = gen3d.search(index, work / form / kind, top=5)
            right = [query[:-4] in [hit["name"] for hit in hits] for query, hits in found.items()]
            searches[f"{form}, {kind}"] = 100 * sum(right) / len(chosen)

    shutil.copytree(work / "subdivided", shapes / "~planted")
    gen3d.index(run, shapes, out=index)
    result, seconds = timed(gen3d.duplicates, index)
    groups = [set(group["names"]) for group in result["groups"]]
    pairs = [{entry.name, f"~planted/{kind}/{entry.name}.stl"} for kind in turns for entry in chosen]
    labels = {entry.name: entry.label for entry in entries}
    real = [sorted(group & labels.keys()) for group in groups if len(group & labels.keys()) > 1]
    return {
        "shapes": len(entries),
        "original in the top five, percent": searches,
        "planted copies": len(pairs),
        "not grouped": [sorted(pair) for pair in pairs if not any(pair <= group for group in groups)],
        "groups of real duplicates": len(real),
        "groups that mix classes": [names for names in real if len({labels[name] for name in names}) > 1],
        "duplicates seconds": seconds,
    }


def plain_dinov2_speed() -> float:
    """Shapes a second of the bare bf16 forward pass on twelve 140² views, at its best batch size."""
    from transformers import AutoModel

    from gen3d.models.pretrained import USUAL_WEIGHTS

    model, speeds = AutoModel.from_pretrained(USUAL_WEIGHTS).eval().bfloat16(), []
    with torch.inference_mode():
        for shapes in (1, 2, 4, 8):
            pixels = torch.randn(12 * shapes, 3, 140, 140).bfloat16()
            seconds = [timed(model, pixels)[1] for _ in range(1 + 16 // shapes)]
            speeds.append(shapes / np.median(seconds[1:]))
    return float(max(speeds))


def pretrained(work: Path, data: Path) -> dict[str, Any]:
    """The whole `index pretrained` command beside plain DINOv2, then every shape as a query."""
    command = [sys.executable, "-m", "gen3d", "index", "pretrained", data, "--out", work / "index"]
    _, seconds = timed(subprocess.run, [*command, "--device", "cpu"], check=True, stdout=subprocess.DEVNULL)
    plain, index = plain_dinov2_speed(), open_index(work / "index")
    labels = {entry.name: entry.label for entry in find(data).entries}
    precisions = []
    for query, hits in gen3d.search(work / "index", data, top=len(labels)).items():
        relevant = np.array([labels[hit["name"]] == labels[query] for hit in hits if hit["name"] != query])
        if relevant.any():
            precisions.append(average_precision(-np.arange(len(relevant)), relevant))
    in_order = np.array([labels[item.name] for item in index.items])
    return {
        "map": 100 * np.mean(precisions),
        "map without re-ranking": mean_average_precision(index.arrays["features"], in_order),
        "index shapes a second": len(index.items) / seconds,
        "plain shapes a second": plain,
        "ratio": len(index.items) / seconds / plain,
    }


def scale(work: Path, run: str, vectors: int) -> dict[str, Any]:
    """Search times in an index that is filled up with noisy copies of real rows."""
    rng, folder = np.random.default_rng(0), work / "index"
    write_shapes(work / "shapes", 40)
    gen3d.index(run, work / "shapes", out=folder)
    small = open_index(folder)
    rows = np.arange(vectors) % len(small.items)
    arrays = {key: array[rows] for key, array in small.arrays.items() if key != "neighbours"}
    for array in arrays.values():
        array[len(small.items) :] += 0.02 * rng.standard_normal(array[len(small.items) :].shape, np.float32)
    arrays |= {key: unit(arrays[key]) for key in arrays.keys() - {"signatures", "axes"}}
    arrays["neighbours"], linking = timed(link, arrays["features"])
    made_up = [small.items[0]._replace(name=f"{row}.obj", digest=str(row)) for row in range(vectors)]
    write_index(replace(small, items=small.items + made_up[len(small.items) :], arrays=arrays))

    novel = [work / f"{name}.stl" for name in CLASSES]
    for path in novel:
        write_bytes(path, encode(make_shape(path.stem, rng), ".stl"))
    _, first = timed(gen3d.search, folder, novel[0])
    queries = {"a new shape": novel * 3, "an indexed file": sorted(work.glob("shapes/*/test/*"))}
    times = {
        kind: [timed(gen3d.search, folder, path)[1] for path in paths] for kind, paths in queries.items()
    }
    tracemalloc.start()
    gen3d.duplicates(folder)
    return {
        "vectors": list(arrays["features"].shape),
        "neighbour graph seconds": linking,
        "first search seconds": first,
        "median milliseconds after that": {
            kind: 1000 * np.median(seconds) for kind, seconds in times.items()
        },
        "duplicates peak megabytes": tracemalloc.get_traced_memory()[1] / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    jobs = parser.add_subparsers(required=True)
    for job in (planted, pretrained, scale):
        options = jobs.add_parser(job.__name__, help=job.__doc__)
        options.set_defaults(job=job)
        options.add_argument("--keep", type=Path, help="a new folder to work in, which is then kept")
        if job is not scale:
            options.add_argument("data", type=Path)
        if job is not pretrained:
            options.add_argument("run")
    jobs.choices["planted"].add_argument("--queries", type=int, default=100)
    jobs.choices["scale"].add_argument("--vectors", type=int, default=100_000)
    arguments = vars(parser.parse_args())
    job, keep = arguments.pop("job"), arguments.pop("keep")
    with tempfile.TemporaryDirectory() as temporary:
        print(json.dumps(job(keep or Path(temporary), **arguments), indent=1))


if __name__ == "__main__":
    main()
