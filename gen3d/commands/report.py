"""Write the HTML report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gen3d import console, storage
from gen3d.commands.evaluate import Split, score, shapes_of
from gen3d.commands.files import refuse_inputs
from gen3d.data.dataset import Dataset
from gen3d.models.load import load
from gen3d.models.trained import Trained
from gen3d.reporting.originals import with_stand_ins
from gen3d.reporting.page import render
from gen3d.reporting.vectors import Remembering
from gen3d.settings import Axis
from gen3d.storage import PathLike

MOST_SHAPES = 5000  # on the map


def _refuse_inputs(page: Path, run: PathLike, data: PathLike, found: Dataset) -> None:
    """A shape or a run may be many files, so all but a web page in their folders counts as an input."""
    refuse_inputs([page], found.source or data, found.names)
    for folder in (Path(path).resolve() for path in (run, data, found.source or data)):
        if page.suffix.lower() != ".html" and page.resolve().is_relative_to(folder):
            refuse_inputs([page], folder, [str(page.resolve().relative_to(folder))])


def report(
    run: PathLike,
    data: PathLike | None = None,
    *,
    out: PathLike = "outputs/report.html",
    classes: str | Sequence[str] | None = None,
    up: Axis | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write one offline HTML page: a map of the collection, and the run's scores, curves and pictures.

    Args:
        run: A run's folder, or `pretrained`.
        data: The shapes to map. Default: those that the run was given.
        out: The HTML file to write.
        classes: Show these subfolders alone, such as chair,table. Default: those that the run trained on.
        up: The axis that points up, in files whose format does not fix it. Default: the run's.
        device: auto, cpu, cuda, cuda:N or mps.
        overwrite: Replace the file if it exists.

    Example:
        gen3d report outputs/sat --out outputs/report.html
    """
    page = Path(out)
    storage.refuse_existing([page], overwrite)
    model = load(run, device)
    found = shapes_of(model, data, classes, up)
    if data is None:
        assert isinstance(model, Trained)
        data = str(model.config.data["path"])
    _refuse_inputs(page, run, data, found)
    model = model if isinstance(model, Trained) else Remembering(model)
    found, notes = with_stand_ins(model.readable(found, "all") if model.sources else found)
    shown = found
    if len(found) > MOST_SHAPES:
        shown = found.by_content().subset(range(MOST_SHAPES))
        notes.append(f"The map, its neighbours and its filter cover a sample of {MOST_SHAPES:,} shapes.")
    split: Split = "test" if len(found.split("test")) > 1 else "all"
    if split == "all":
        notes.append("There are too few test shapes, so all are scored, any that the run trained on too.")
    for note in notes:
        console.note(note)
    scores = score(model, found, split)
    html = render(Path(data).resolve().name, model, found, shown, scores, notes)
    storage.write_bytes(page, html.encode(errors="replace"))
    return {"out": str(page), "shapes": len(found), "shown": len(shown), "bytes": page.stat().st_size}
