"""Rerun a paper's experiments."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from gen3d import storage
from gen3d.commands.experiments import sae, sat
from gen3d.commands.experiments.bench import Bench, markdown
from gen3d.data.dataset import class_list
from gen3d.data.prepare import open_data
from gen3d.errors import Gen3dError, unknown
from gen3d.settings import Axis, Resolution

PAPERS = {"sat": (sat.tables, sat.RUNS), "sae": (sae.tables, sae.RUNS)}
TRAINING_SHARE = 0.75  # of the budget; the rest is for scoring


def reproduce(
    paper: Literal["sat", "sae"],
    data: storage.PathLike,
    *,
    out: storage.PathLike | None = None,
    minutes: float | None = None,
    classes: str | Sequence[str] | None = None,
    other: storage.PathLike | None = None,
    up: Axis | None = None,
    device: str = "auto",
    resume: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Rerun a paper's experiments at equal budgets, and print each table beside the published one.

    Args:
        paper: sat for the Shape Auto-Transcoder, or sae for the Switch-Autoencoder and WGAN-GP.
        data: A folder or zip of shape files, or a prepared dataset. For sat, subfolders must name classes.
        out: The folder for the runs, the pictures and results.md. Default: outputs/reproduce-sat or -sae.
        minutes: The budget. Training gets three quarters, and scoring takes what it needs. Default: 60.
        classes: Use these subfolders alone, such as chair.
        other: For sat, the other collection to train on. Default: the built-in shapes.
        up: The axis that points up, in files whose format does not fix it. Default: z.
        device: auto, cpu, cuda, cuda:N or mps.
        resume: Go on from what is already done in the folder.
        overwrite: Begin again, removing what is already done.

    Example:
        gen3d reproduce sae ModelNet10/ --classes chair --out outputs/sae-tables --minutes 60
    """
    if paper not in PAPERS:
        raise unknown("paper", paper, PAPERS)
    folder = Path(out or f"outputs/reproduce-{paper}")
    plan = folder / "plan.json"
    before = json.loads(plan.read_bytes()) if resume and not overwrite and plan.exists() else {}
    minutes = before.get("minutes", 60) if minutes is None else minutes
    if minutes <= 0 or (other and not Path(other).exists()):
        raise Gen3dError("--minutes must be above 0." if minutes <= 0 else f"{other} does not exist.")
    made = [folder / name for name in ("runs", "scans", "built-in", "results.md", "plan.json")]
    if not before and not overwrite and any(path.exists() for path in made):
        raise Gen3dError(
            f"{folder} already holds results. Pass --resume or --overwrite, or choose another --out."
        )
    chosen, up = class_list(classes) or before.get("classes"), up or before.get("up")
    other = str(Path(other).resolve()) if other else before.get("other")
    found = open_data(data, Resolution(), up, classes=chosen).having(["voxels"])
    if paper == "sat":
        found = found.where(lambda record: record.label is not None)
        if len(set(found.labels)) < 2:
            raise Gen3dError("The SAT paper's tables need at least two classes, as subfolders of meshes.")
    asked = {
        "paper": paper,
        "data": found.fingerprint,
        "minutes": minutes,
        "classes": chosen,
        "other": other,
        "up": up,
    }
    if changed := [key for key in before if before[key] != asked[key]]:
        raise Gen3dError(f"{folder} cannot go on, because it was begun with another {' and '.join(changed)}.")
    for path in made[:3] if not before else ():
        shutil.rmtree(path, ignore_errors=True)
    storage.write_bytes(storage.output_folder(folder) / plan.name, json.dumps(asked).encode())

    tables, runs = PAPERS[paper]
    each = minutes * TRAINING_SHARE / runs
    test, training = found.split("test"), found.split("train")
    bench = Bench(folder, Path(data).resolve(), chosen, up, device, each, test or training, training)
    results = [table.as_dict() for table in tables(bench, Path(other) if other else None)]
    heading = (
        f"Each row trained for {60 * each:.0f} s on {len(training)} shapes, with one seed, and was scored on "
        + (f"{len(test)} test shapes." if test else "those same shapes, as there is no test split.")
        + (" The networks are our compact ones, with the paper's losses." if paper == "sat" else "")
    )
    text = "\n\n".join([heading, *map(markdown, results)])
    storage.write_bytes(folder / "results.md", f"{text}\n".encode(errors="backslashreplace"))
    return {
        "out": str(folder),
        "tables": results,
        "text": f"{text}\n\nThe pictures and results.md are in {folder}.",
    }
