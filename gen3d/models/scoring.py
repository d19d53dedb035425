"""Score a model on a dataset: its features, its reconstructions and its samples."""

from itertools import permutations
from typing import Any

import numpy as np

from gen3d import console
from gen3d.data.augment import turn_plane
from gen3d.data.batches import Batches
from gen3d.data.dataset import Dataset
from gen3d.data.pose import agreeing_turns
from gen3d.evaluation.generation import generation_scores
from gen3d.evaluation.iou import iou, nearest_iou
from gen3d.evaluation.retrieval import matching, mean_average_precision
from gen3d.evaluation.svm import cross_validated_accuracy, few_label_accuracy, svm_accuracy
from gen3d.geometry.sample import sample_points
from gen3d.geometry.surface import to_mesh
from gen3d.geometry.voxelise import fill
from gen3d.models.base import Model
from gen3d.models.trained import Trained

Scores = dict[str, Any]
MOST_FOR_IOU = 1000
MOST_REFERENCES = 128  # the cost of generation scores grows as its square
DRAWS = 5
POINTS = 2048


def _labelled(data: Dataset) -> np.ndarray:
    return np.array([label is not None for label in data.labels], bool)


def feature_scores(model: Model, scored: Dataset, fitted: Dataset | None) -> Scores:
    """Retrieval within `scored`, and an SVM fitted on `fitted` or, without that, cross-validated."""
    scored = scored.having(model.sources)
    vectors = model.vectors_by_source(scored, ["all", *model.sources])
    has = {
        source: np.array([bool({*model.needs(source)} & {*r.representations}) for r in scored.records])
        for source in vectors
    }
    scores: Scores = {}
    if pairs := [(a, b, both) for a, b in permutations(model.sources, 2) if (both := has[a] & has[b]).any()]:
        scores["matching"] = {f"{a}>{b}": matching(vectors[a][0][m], vectors[b][0][m]) for a, b, m in pairs}
    labels = np.array(scored.labels, str)
    usable = {source: rows for source in vectors if (rows := has[source] & _labelled(scored)).any()}

    def retrieval(width: int | None) -> Scores:
        maps = {s: mean_average_precision(vectors[s][0][m, :width], labels[m]) for s, m in usable.items()}
        return {source: value for source, value in maps.items() if value is not None}

    if not (maps := retrieval(None)):
        cause = "fewer than two classes, or none with two shapes" if usable else "no labels"
        scores["note"] = f"No MAP or SVM: these shapes have {cause}. Subfolders name the classes."
        return scores
    scores["retrieval_map"] = maps
    if model.plain_width:
        scores["retrieval_map_without_graph"] = retrieval(model.plain_width)
    fitted = fitted and fitted.having(model.sources).where(lambda record: record.label is not None)
    if not fitted or len(set(fitted.labels)) < 2:
        accuracy = {s: cross_validated_accuracy(vectors[s][1][m], labels[m]) for s, m in usable.items()}
        return scores | {"svm_accuracy": accuracy, "svm_protocol": "five-fold cross-validation"}
    scores |= {"svm_accuracy": {}, "svm_protocol": "fitted on the training split"}
    for source, (_, known) in model.vectors_by_source(fitted, list(usable)).items():
        rows = [i for i, r in enumerate(fitted.records) if {*model.needs(source)} & {*r.representations}]
        sets = (
            known[rows],
            np.array(fitted.labels)[rows],
            vectors[source][1][usable[source]],
            labels[usable[source]],
        )
        if len(set(sets[1])) > 1:
            scores["svm_accuracy"][source] = svm_accuracy(*sets)
        if source == "all":
            scores["few_label_accuracy"] = {str(n): few_label_accuracy(*sets, n)[0] for n in (1, 5, 20)}
    return scores


def iou_scores(model: Trained, scored: Dataset) -> Scores:
    """The mean IoU of filled grids, decoded from each source."""
    scored = scored.having(["voxels"]).by_content()
    scored = scored.subset(range(min(len(scored), MOST_FOR_IOU)))
    if not len(scored) or "voxels" not in model.decoders:
        return {}
    truth, scores = scored.cells(), {}
    for source in ["all", *model.sources]:
        made = [
            fill(logits > model.method.level(source))
            for logits in model.logits(model.latents(scored, source))
        ]
        scores[source] = float(iou(np.stack(made), truth).mean())
    return {"iou": scores}


def _clouds(grids: np.ndarray) -> np.ndarray:
    """Surface points [N, P, 3]. An empty grid becomes a dot, and scores as badly as it should."""
    meshes = (to_mesh(cells, 0.5) for cells in grids)
    dot = np.zeros((POINTS, 3), np.float32)
    return np.stack([sample_points(mesh, POINTS, seed) if mesh else dot for seed, mesh in enumerate(meshes)])


def _facing_one_way(model: Trained, *sets: Dataset) -> list[np.ndarray]:
    """The grids of parts of one dataset, turned as training turned its own."""
    grids, axis = [data.cells() for data in sets], model.method.pose.turn_axis
    if axis is not None:
        turns = iter(agreeing_turns(Batches(sets[0].joined(*sets[1:]), model.runtime), axis).tolist())
        grids = [
            np.stack([np.rot90(cells, next(turns), turn_plane(axis)) for cells in part]) for part in grids
        ]
    return grids


def sample_scores(model: Trained, scored: Dataset, training: Dataset, floor: bool = True) -> Scores:
    """Samples against `scored`, beside real training shapes scored as if they were samples."""
    scored, training = (data.having(["voxels"]).by_content() for data in (scored, training))
    count = min(len(scored), MOST_REFERENCES)
    if count < 2:
        return {"generation_note": "No generation scores: they need at least 2 shapes. Try --split all."}
    parts = [scored.subset(range(count)), *([training] if len(training) else [])]
    reference, *known = _facing_one_way(model, *parts)
    console.note(f"Comparing {DRAWS} draws of {count} samples with as many real shapes.")
    draws = [model.sampled_cells(model.noise(count, seed)) for seed in range(DRAWS)]
    clouds = _clouds(reference)
    made = generation_scores([_clouds(draw) for draw in draws], clouds)
    scores: Scores = {name: mean for name, (mean, _) in made.items()}
    scores["spread"] = {name: spread for name, (_, spread) in made.items()}
    scores["empty_samples"] = float(100 * np.mean([~draw.any((1, 2, 3)) for draw in draws]))
    for bank in known:
        if floor and len(bank) >= count:
            picks = (np.random.default_rng(seed).permutation(len(bank))[:count] for seed in range(DRAWS))
            real = generation_scores([_clouds(bank[pick]) for pick in picks], clouds)
            scores["real_shapes"] = {name: mean for name, (mean, _) in real.items()}
        scores["nearest_train_iou"] = {
            "samples": float(nearest_iou(np.concatenate(draws), bank).mean()),
            "test": float(nearest_iou(reference, bank).mean()),
        }
    return scores
