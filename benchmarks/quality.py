"""How good a run's meshes are, measured from the files that the commands write.

python benchmarks/quality.py exports RUN DATA [--source views] [--count 50] [--classes chair]
python benchmarks/quality.py samples RUN DATA [--count 99]
"""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

import gen3d
from gen3d.data.dataset import Dataset, class_list
from gen3d.evaluation.generation import chamfer_matrix
from gen3d.formats.read import read
from gen3d.geometry.sample import sample_points


def clouds(meshes: Any) -> np.ndarray:
    """Points [N, 2048, 3] on each mesh."""
    return np.stack([sample_points(mesh, 2048) for mesh in meshes])


def boxed(points: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Each cloud, moved and scaled as its partner in `like` needs for a centred box of longest side 1."""
    low, high = like.min(1, keepdims=True), like.max(1, keepdims=True)
    return (points - (low + high) / 2) / (high - low).max(2, keepdims=True)


def soundness(paths: list[Path]) -> dict[str, int]:
    meshes = [trimesh.load_mesh(path) for path in paths]
    good = {round(mesh.volume, 6) for mesh in meshes if mesh.is_watertight and mesh.volume > 0}
    return {"meshes": len(meshes), "closed, outward and distinct": len(good)}


def exports(run: str, test: Dataset, work: Path, count: int, source: str) -> dict[str, Any]:
    """How near each export is to its unseen input, over that input's longest side."""
    test = test.subset(range(min(count, len(test))))
    paths = []
    for i, name in enumerate(test.names):
        gen3d.export(run, test.source / name, out=work / str(i), source=source)
        paths.extend((work / str(i)).glob("*.obj"))
    given, made = clouds(test.shapes()), clouds(map(read, paths))
    gaps = np.sqrt(chamfer_matrix(boxed(made, given), boxed(given, given)))
    ranks = (gaps < gaps.diagonal()[:, None]).sum(1)
    return soundness(paths) | {
        "median root Chamfer": float(np.median(gaps.diagonal())),
        "own input among the three nearest": float(np.mean(ranks < 3)),
    }


def samples(run: str, test: Dataset, work: Path, count: int, source: str) -> dict[str, Any]:
    """The class of each sample's nearest test shape."""
    gen3d.sample(run, count=count, out=work)
    paths = sorted(work.glob("*.obj"))
    made, real = clouds(map(read, paths)), clouds(test.shapes())
    nearest = chamfer_matrix(boxed(made, made), boxed(real, real)).argmin(1)
    return soundness(paths) | {"nearest test shape's class": Counter(test.labels[i] for i in nearest)}


def main() -> None:
    jobs = {"exports": exports, "samples": samples}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("run")
    parser.add_argument("data")
    parser.add_argument("--count", type=int, default=99)
    parser.add_argument("--source", default="all")
    parser.add_argument("--classes")
    args = parser.parse_args()
    test = (
        gen3d.load(args.run).prepare(args.data, classes=class_list(args.classes)).split("test").by_content()
    )
    with tempfile.TemporaryDirectory() as work:
        print(json.dumps(jobs[args.job](args.run, test, Path(work), args.count, args.source), indent=1))


if __name__ == "__main__":
    main()
