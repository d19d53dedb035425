"""The `search` command."""

from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from gen3d import console
from gen3d.data.discovery import Entry
from gen3d.data.prepare import report_skipped
from gen3d.errors import Gen3dError, ShapeError
from gen3d.geometry.pictures import contact_sheet, thumbnail
from gen3d.models.index import Index, Originals, open_index
from gen3d.models.indexing import collect
from gen3d.models.search import Hits, rank
from gen3d.storage import PathLike, atomic, refuse_existing

SHEET_ROWS, SHEET_COLUMNS, TILE = 100, 20, 128


def search(
    index: PathLike,
    shapes: PathLike,
    *,
    top: int = 10,
    out: PathLike | None = None,
    up: Literal["x", "y", "z"] | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> dict[str, list[dict[str, Any]]]:
    """Find the indexed shapes that are most like each query.

    A query's size, position, orientation, triangles and file format do not matter. Scores are at
    most 1, which is what a copy of the query gets.

    Args:
        index: A folder made by `gen3d index`.
        shapes: The queries: one shape file, or a folder, zip or prepared dataset of them.
        top: How many shapes to list for each query.
        out: Also draw the results as a contact sheet, in this PNG or JPEG file.
        up: The queries' up axis, where their format fixes none. Otherwise the index's.
        device: auto, cpu, cuda, cuda:N or mps.
        overwrite: Replace the picture if it exists.

    Example:
        gen3d search my-index bracket.stl --top 5 --out found.png
    """
    if top < 1:
        raise Gen3dError(f"--top must be at least 1, not {top}.")
    if out is not None:
        if Path(out).suffix.lower() not in (".png", ".jpg", ".jpeg"):
            raise Gen3dError(f"--out names a picture, so {out} should end in .png or .jpg.")
        refuse_existing([Path(out)], overwrite)
    opened = open_index(index)
    _, found, prepared_up = collect(shapes)
    axis = up or prepared_up or opened.up
    hits: dict[Entry, Hits] = {}
    skipped = list(found.skipped)
    with console.progress("Searching", len(found.entries)) as update:
        for done, result in enumerate(rank(opened, found.entries, top, axis, device)):
            entry = found.entries[done]
            if not isinstance(result, Gen3dError):
                hits[entry] = result
            elif found.single:
                raise result
            else:
                skipped.append((entry.name, str(result)))
            update(done + 1)
    report_skipped(skipped)
    if not hits:
        raise Gen3dError(f"{shapes} holds no shape that gen3d can use.")
    if out is not None:
        with atomic(Path(out)) as draft:
            Image.fromarray(_sheet(opened, hits, axis)).save(draft)
    return {
        entry.name: [{"name": opened.items[row].name, "score": score} for row, score in rows]
        for entry, rows in hits.items()
    }


def _sheet(index: Index, hits: dict[Entry, Hits], up: str) -> np.ndarray:
    """A row for each query: itself, then what was found. A file that has changed or gone is blank."""
    originals = Originals(index)

    @cache
    def picture(row: int) -> np.ndarray:
        try:
            return thumbnail(originals.read(row), TILE, index.up)
        except ShapeError as error:
            console.note(f"No picture of {index.items[row].name}: {error}.")
            return np.full((TILE, TILE), 240, np.uint8)

    shown = {entry: rows[:SHEET_COLUMNS] for entry, rows in list(hits.items())[:SHEET_ROWS]}
    if shown != hits:
        console.note(f"The picture stops at {SHEET_ROWS} queries and {SHEET_COLUMNS} results for each.")
    pictures, captions = [], []
    for entry, rows in shown.items():
        pictures.append([thumbnail(entry.read(), TILE, up), *(picture(row) for row, _ in rows)])
        captions.append(["query", *(f"{index.items[row].name} {score:.2f}" for row, score in rows)])
    return contact_sheet(pictures, [entry.name for entry in shown], captions)
