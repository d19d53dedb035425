"""Score a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args

from gen3d import console
from gen3d.data.dataset import Dataset, class_list
from gen3d.errors import Gen3dError, unknown
from gen3d.models.base import Model
from gen3d.models.load import load
from gen3d.models.scoring import feature_scores, iou_scores, sample_scores
from gen3d.models.trained import Trained
from gen3d.settings import Axis
from gen3d.storage import PathLike

Split = Literal["test", "val", "train", "all"]


def shapes_of(
    model: Model, data: PathLike | None, classes: str | Sequence[str] | None, up: Axis | None
) -> Dataset:
    """`data` or else the run's own, in the classes asked for or else those that the run trained on."""
    trained_on = model.config.data if isinstance(model, Trained) else {}
    if data is None and not trained_on:
        raise Gen3dError("`pretrained` has no data of its own. Name a folder of shapes after it.")
    if data is None and not Path(trained_on["path"]).exists():
        raise Gen3dError(
            f"The run's data is no longer at {trained_on['path']}. Name its new place after the run."
        )
    found = model.prepare(trained_on["path"] if data is None else data, up, class_list(classes))
    own = trained_on.get("classes")
    if not classes and own and set(own) <= set(found.labels):
        console.note(f"Using the classes that the run trained on: {', '.join(own)}. --classes changes that.")
        return found.of_classes(own)
    return found


def score(model: Model, found: Dataset, split: Split) -> dict[str, Any]:
    holdout = model.settings.train.holdout if isinstance(model, Trained) else 0.0
    scored, training = found.split(split, holdout), found.split("train", holdout)
    if not len(scored):
        hint = " To set shapes aside for it, train with --set holdout=0.1." if split == "val" else ""
        raise Gen3dError(f"None of the {len(found)} shapes is in the {split} split. Try --split all.{hint}")
    scores = {"recipe": model.recipe, "split": split, "shapes": len(scored), "skipped": len(found.skipped)}
    scores["outside_weights"] = not isinstance(model, Trained) or bool(model.settings.graph.pretrained)
    if model.sources:
        scored = model.readable(scored, "all")
        scores |= feature_scores(model, scored, training if split in ("test", "val") else None)
    if isinstance(model, Trained):
        scores |= iou_scores(model, scored) if model.sources else {}
        scores |= sample_scores(model, scored, training) if model.settings.method != "sat" else {}
    return scores


def evaluate(
    run: PathLike,
    data: PathLike | None = None,
    *,
    split: Split = "test",
    classes: str | Sequence[str] | None = None,
    up: Axis | None = None,
    device: str = "auto",
) -> dict[str, Any]:
    """Score a run's features, reconstructions and samples. docs/scores.md defines each score.

    Args:
        run: A run's folder, or `pretrained`.
        data: The shapes to score on. Default: those that the run was given.
        split: Which of them to score.
        classes: Score these subfolders alone, such as chair,table. Default: those that the run trained on.
        up: The axis that points up, in files whose format does not fix it. Default: the run's.
        device: auto, cpu, cuda, cuda:N or mps.

    Example:
        gen3d evaluate outputs/sat
    """
    if split not in get_args(Split):
        raise unknown("split", split, get_args(Split))
    model = load(run, device)
    return score(model, shapes_of(model, data, classes, up), split)
