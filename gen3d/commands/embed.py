"""Write shapes' features to a file."""

from pathlib import Path
from typing import Any

import numpy as np

from gen3d.commands.files import refuse_inputs
from gen3d.models.load import load
from gen3d.settings import Axis, Source
from gen3d.storage import PathLike, atomic, refuse_existing


def embed(
    run: PathLike,
    shapes: PathLike,
    *,
    out: PathLike = "outputs/features.npz",
    source: Source = "all",
    up: Axis | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write `names`, `features` (compare them by cosine) and `descriptors` (for a classifier) to an NPZ file.

    Args:
        run: A run's folder, or `pretrained`.
        shapes: A shape file, a folder or zip of them, or a prepared dataset.
        out: The file to write.
        source: The representation to read each shape from.
        up: The axis that points up, in files whose format does not fix it. Default: the run's.
        device: auto, cpu, cuda, cuda:N or mps.
        overwrite: Replace the file if it exists.

    Example:
        gen3d embed outputs/sat models/ --out outputs/features.npz
    """
    path = Path(out)
    refuse_existing([path], overwrite)
    model = load(run, device)
    model.needs(source)
    data = model.readable(model.prepare(shapes, up), source)
    refuse_inputs([path], shapes, data.names)
    made = model.describe(data, source)
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(file, names=np.array(made.names), features=made.features, descriptors=made.descriptors)
    return {
        "out": str(path),
        "shapes": len(data),
        "skipped": len(data.skipped),
        "features": made.features.shape[1],
        "descriptors": made.descriptors.shape[1],
    }
