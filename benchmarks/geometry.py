"""Time the geometry steps on one core, and optionally the pretrained features beside plain DINOv2.

python benchmarks/geometry.py FOLDER [--shapes 200] [--pretrained]
"""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from gen3d.formats.read import read
from gen3d.formats.shapes import Shape
from gen3d.geometry.axes import own_axes
from gen3d.geometry.pictures import thumbnail
from gen3d.geometry.represent import represent
from gen3d.geometry.surface import to_mesh


def report(name: str, step: Callable[[Any], object], inputs: Sequence[Any]) -> None:
    step(inputs[0])
    times = []
    for item in inputs:
        start = time.thread_time()
        step(item)
        times.append(1000 * (time.thread_time() - start))
    print(f"{name:<10} median {np.median(times):5.2f} ms, mean {np.mean(times):5.2f} ms")


def compare_with_plain_dinov2(shapes: Sequence[Shape]) -> None:
    """Ours includes drawing the pictures. The plain model is given its twelve 140² views for free."""
    import torch
    from transformers import Dinov2Model

    from gen3d.models.image_features import ImageFeatures

    ours = ImageFeatures(device="cpu")
    plain = Dinov2Model.from_pretrained("facebook/dinov2-small").to(torch.bfloat16)
    views = torch.randn(12, 3, 140, 140, dtype=torch.bfloat16)
    steps = {"ours": lambda lot: ours.vectors(lot, "z"), "plain": lambda lot: [plain(views) for _ in lot]}
    for name, step in steps.items():
        with torch.inference_mode():
            step(shapes[:2])
            start = time.perf_counter()
            step(shapes)
        print(f"{name:<10} {len(shapes) / (time.perf_counter() - start):.1f} shapes a second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder with OFF files anywhere below it")
    parser.add_argument("--shapes", type=int, default=200)
    parser.add_argument("--pretrained", action="store_true")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.rglob("*.off"))
    shapes = [read(path) for path in paths[:: max(1, len(paths) // arguments.shapes)][: arguments.shapes]]

    with threadpool_limits(1):
        report("represent", lambda shape: represent(shape, "z"), shapes)
        report("to_mesh", lambda grid: to_mesh(grid, 0.5), [represent(shape, "z").solid for shape in shapes])
        report("thumbnail", thumbnail, shapes)
        report("own_axes", own_axes, shapes)
    if arguments.pretrained:
        compare_with_plain_dinov2(shapes)


if __name__ == "__main__":
    main()
