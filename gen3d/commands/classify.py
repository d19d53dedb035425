"""Label many shapes from a few labelled ones."""

import csv
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from gen3d.commands.files import refuse_inputs
from gen3d.errors import Gen3dError
from gen3d.evaluation.svm import fit_svm
from gen3d.models.load import load
from gen3d.settings import Axis
from gen3d.storage import PathLike, atomic, refuse_existing


def _as_text(cell: str) -> str:
    """Stop a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else cell


def classify(
    run: PathLike,
    labelled: PathLike,
    shapes: PathLike,
    *,
    out: PathLike = "outputs/classes.csv",
    up: Axis | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Fit a linear SVM on labelled shapes, and write a CSV of other shapes' name, class and confidence.

    Confidence runs from 0 to 1, and ranks doubt: it is not a calibrated probability.

    Args:
        run: A run's folder, or `pretrained`.
        labelled: A folder with a subfolder of examples for each class. One example each is enough.
        shapes: The shapes to label: a file, a folder or zip, or a prepared dataset.
        out: The file to write.
        up: The axis that points up, in files whose format does not fix it. Default: the run's.
        device: auto, cpu, cuda, cuda:N or mps.
        overwrite: Replace the file if it exists.

    Example:
        gen3d classify outputs/sat examples/ models/ --out outputs/classes.csv
    """
    path = Path(out)
    refuse_existing([path], overwrite)
    model = load(run, device)
    examples, data = (model.readable(model.prepare(folder, up), "all") for folder in (labelled, shapes))
    refuse_inputs([path], shapes, data.names)
    refuse_inputs([path], labelled, examples.names)
    examples = examples.where(lambda record: record.label is not None)
    if len(set(examples.labels)) < 2:
        raise Gen3dError(f"{labelled} needs at least two subfolders of shapes, each named for its class.")
    # Where some shapes are only pictures, all are read from their views, so that like meets like.
    pictures = any(record.kind == "views" for record in examples.records + data.records)
    source = "views" if pictures else "all"
    svm = fit_svm(model.describe(examples, source).descriptors, np.array(examples.labels))
    descriptors = model.describe(data, source).descriptors
    predicted = svm.predict(descriptors).tolist()
    with (
        atomic(path) as draft,
        draft.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(["name", "class", "confidence"])
        for name, label, confidence in zip(data.names, predicted, svm.confidence(descriptors)):
            writer.writerow([_as_text(name), _as_text(label), f"{confidence:.3f}"])
    counts = [{"class": label, "shapes": count} for label, count in Counter(predicted).most_common()]
    return {
        "out": str(path),
        "examples": len(examples),
        "shapes": len(data),
        "skipped": len(data.skipped),
        "classes": counts,
    }
