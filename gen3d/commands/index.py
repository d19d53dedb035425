"""The `index` command."""

import shlex
import time
from pathlib import Path
from typing import Any, Literal

import numpy as np
from filelock import FileLock

from gen3d.data.prepare import report_skipped
from gen3d.errors import Gen3dError
from gen3d.models.graph import FEWEST_TO_WHITEN, fit_whitening, link, whiten
from gen3d.models.index import LOCK, MANIFEST, Index, claim_folder, new_part, open_index, write_index
from gen3d.models.indexing import collect, embed_entries
from gen3d.models.load import load
from gen3d.storage import PathLike, atomic


def index(
    run: PathLike,
    shapes: PathLike,
    *,
    out: PathLike,
    up: Literal["x", "y", "z"] | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Index a collection, for `search` and `duplicates`.

    The index holds a copy of the model, so it works after the run is gone. Run the command again
    to bring it up to date: only new and changed files are embedded.

    Args:
        run: A run that has an encoder, or `pretrained`.
        shapes: A folder or zip of shape files, a prepared dataset, or one file.
        out: The index's folder.
        up: The files' up axis, where their format fixes none. Otherwise the run's.
        device: auto, cpu, cuda, cuda:N or mps.
        overwrite: Replace an index of another model or another collection.

    Example:
        gen3d index pretrained my-models --out my-index
    """
    started, folder = time.perf_counter(), Path(out)
    source, found, prepared_up = collect(shapes)
    model = load(run, device)
    model.needs("all")
    claim_folder(folder)
    with FileLock(folder / LOCK):
        old = _previous(folder, source, model.fingerprint, overwrite)
        axis = up or prepared_up or (old.up if old else model.up)
        made = embed_entries(found.entries, model, axis, old if old and old.up == axis else None)
        skipped = sorted(found.skipped + made.skipped)
        report_skipped(skipped)
        if not made.items:
            raise Gen3dError(f"{shapes} holds no shape that gen3d can use.")
        if not old or (made.items, source, axis) != (old.items, old.source, old.up):
            copy = old.model if old else new_part("model")
            if not old:
                with atomic(folder / copy) as draft:
                    model.save(draft)
            arrays = {key: np.stack([row[key] for row in made.rows]) for key in made.rows[0]}
            if model.pose_free and len(made.items) >= FEWEST_TO_WHITEN:
                arrays["whitening"] = fit_whitening(arrays["features"])
            arrays["neighbours"] = link(whiten(arrays["features"], arrays.get("whitening")))
            write_index(Index(folder, source, axis, model.fingerprint, copy, made.items, arrays))
    quoted = shlex.quote(str(out))
    return {
        "index": str(out),
        "shapes": len(made.items),
        "embedded": made.new,
        "removed": len(old.rows.keys() - {item.name for item in made.items}) if old else 0,
        "skipped": [{"name": name, "reason": reason} for name, reason in skipped],
        "seconds": time.perf_counter() - started,
        "next": [f"gen3d search {quoted} FILE", f"gen3d duplicates {quoted}"],
    }


def _previous(folder: Path, source: Path, fingerprint: str, overwrite: bool) -> Index | None:
    """The index in `folder`, if its rows can be used again. A collection may have moved."""
    if not (folder / MANIFEST).exists():
        return None
    old = open_index(folder)
    if not overwrite:
        if old.fingerprint != fingerprint:
            raise Gen3dError(
                f"{folder} was made with another model. Choose another --out, or pass --overwrite."
            )
        if old.source.exists() and not old.source.samefile(source):
            raise Gen3dError(f"{folder} indexes {old.source}. Choose another --out, or pass --overwrite.")
    return old if old.fingerprint == fingerprint else None
