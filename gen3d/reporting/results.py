"""A run's scores, curves and pictures, ready for the template."""

from collections import defaultdict
from typing import Any

import numpy as np

from gen3d.data.batches import Batches
from gen3d.data.dataset import Dataset
from gen3d.models.trained import Trained
from gen3d.reporting.packing import image_uri
from gen3d.training.previews import grid, picture, transcodings

_SIZE = 160
_EXAMPLES = 8
_SAMPLES = 24
_MOST_POINTS = 200  # on a curve
_BY_SOURCE = {
    "retrieval_map": ("Retrieval MAP, %", ".1f"),
    "retrieval_map_without_graph": ("The same without the graph step", ".1f"),
    "svm_accuracy": ("Linear SVM accuracy, %", ".1f"),
    "iou": ("Reconstruction IoU", ".3f"),
}
_OF_SAMPLES = {
    "one_nna": ("1-NNA, % (50 is best)", ".1f"),
    "coverage": ("Coverage, % (higher is better)", ".1f"),
    "mmd": ("MMD (lower is better)", ".4f"),
    "jsd": ("JSD (lower is better)", ".4f"),
}


def tables(scores: dict[str, Any], sources: list[str]) -> list[list[list[str]]]:
    """Tables of text, each with its heading row first."""

    def row(title: str, style: str, *values: float | None) -> list[str]:
        return [title, *("–" if value is None else format(value, style) for value in values)]

    columns = ["all", *sources] if len(sources) > 1 else ["all"]
    features = [
        row(*look, *map(scores[key].get, columns)) for key, look in _BY_SOURCE.items() if key in scores
    ]
    real = scores.get("real_shapes", {})
    samples = [row(*look, scores[key], real.get(key)) for key, look in _OF_SAMPLES.items() if key in scores]
    if nearest := scores.get("nearest_train_iou"):
        samples.append(row("IoU with the nearest training shape", ".3f", nearest["samples"], nearest["test"]))
    if "empty_samples" in scores:
        samples.append(row("Empty, %", ".1f", scores["empty_samples"], None))
    both = ([["Read from", *columns], *features], [["Generation", "samples", "real shapes"], *samples])
    return [table for table in both if len(table) > 1]


def curves(metrics: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A chart for each stage's each loss, with its points in a box of 100 by 100."""
    series = defaultdict(list)
    for line in metrics:
        for name, value in line["losses"].items():
            if np.isfinite(value):
                series[line["stage"], name].append((line["step"], value))
    charts = []
    for (stage, name), logged in series.items():
        parts = np.array_split(np.array(logged), min(len(logged), _MOST_POINTS))
        points = np.array([part.mean(axis=0) for part in parts])
        low, high = points.min(axis=0), points.max(axis=0)
        box = 50 + 100 * (points - (low + high) / 2) / np.maximum(high - low, 1e-12)
        path = " ".join(f"{x:.1f},{100 - y:.1f}" for x, y in [box[0], *box])  # a lone point shows as a dot
        steps = logged[0][0], logged[-1][0]
        charts.append(
            {"stage": stage, "name": name, "path": path, "steps": steps, "range": (low[1], high[1])}
        )
    return charts


def _examples(data: Dataset, count: int) -> Dataset:
    """Picked by content, not by quality: the first of every class, then the second, and so on."""
    data = data.by_content()
    seen: dict[str | None, int] = defaultdict(int)
    turns = []
    for label in data.labels:
        seen[label] += 1
        turns.append(seen[label])
    return data.subset(np.argsort(turns, kind="stable")[:count])


def pictures(model: Trained, scored: Dataset) -> dict[str, Any]:
    """Those of `reconstructions`, `transcodings` and `samples` that the run can make."""
    made: dict[str, Any] = {}
    if model.sources and "voxels" in model.decoders:
        few = _examples(scored, _EXAMPLES)
        made["reconstructions"] = [
            (name, *(image_uri(picture(shape, _SIZE, few.up)) for shape in pair))
            for name, *pair in zip(few.names, few.shapes(), model.transcode(few))
        ]
    whole = scored.where(lambda record: {*model.sources} <= {*record.representations})
    if model.sources and len(whole):
        batch = next(Batches(_examples(whole, 4), model.runtime).in_order(model.method.reads()))
        made["transcodings"] = image_uri(transcodings(model.method, batch), 92)
    if model.settings.method != "sat":
        meshes = model.sampled_meshes(model.noise(_SAMPLES, 0))
        made["samples"] = image_uri(grid([picture(mesh, _SIZE) for mesh in meshes]))
    return made
