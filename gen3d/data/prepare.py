"""Turn shapes into a prepared dataset, in memory or on disk, redoing only what changed."""

import hashlib
import secrets
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock

from gen3d import console, storage
from gen3d.data.dataset import Dataset, Record, check_classes, layout
from gen3d.data.discovery import Collection, Entry, find
from gen3d.errors import Gen3dError, ShapeError
from gen3d.formats.shapes import Shape
from gen3d.geometry.represent import represent
from gen3d.geometry.workers import workers
from gen3d.settings import Resolution

if TYPE_CHECKING:
    from gen3d.runtime import Runtime  # `prepare` has no need of torch

MANIFEST = "dataset.json"
# Raise it when a file would be read or drawn differently, so that cached shapes are prepared again.
REVISION = 1
Row = dict[str, np.ndarray]


def _prepare_shape(shape: Shape, resolution: Resolution, up: str) -> tuple[dict[str, Any], Row]:
    """The part of a record that the shape itself gives, and its row of each array."""
    made = represent(shape, up, **resolution.model_dump())
    row = {}
    for name, (dtype, size) in layout(resolution).items():
        value = getattr(made, name)
        if value is None:
            row[name] = np.zeros(size, dtype)
        else:
            row[name] = np.packbits(value) if value.dtype == bool else value.astype(dtype)
    present = {"voxels": made.shell, "points": made.points, "views": made.views}
    return {
        "kind": shape.kind,
        "centre": made.frame.centre.tolist(),
        "scale": float(made.frame.scale),
        "up": made.frame.up,
        "representations": [name for name, value in present.items() if value is not None],
    }, row


def from_shapes(
    shapes: Sequence[Shape], resolution: Resolution, up: str, names: Sequence[str] | None = None
) -> Dataset:
    """Prepare shapes that are already in memory."""
    if not shapes:
        raise Gen3dError("No shapes were given.")
    with workers() as pool:
        made = list(pool.map(lambda shape: _prepare_shape(shape, resolution, up), shapes))
    records = [
        Record(name, None, None, "", hashlib.sha256(row["views"].data).hexdigest(), **facts)
        for name, (facts, row) in zip(names or map(str, range(len(shapes))), made)
    ]
    arrays = {name: np.stack([row[name] for _, row in made]) for name in layout(resolution)}
    return Dataset(records, np.arange(len(records)), arrays, resolution, up, held=shapes)


def is_prepared(path: Path) -> bool:
    return (path / MANIFEST).is_file() and any(path.glob("arrays-*"))


def _open(folder: Path, manifest: dict[str, Any]) -> Dataset:
    resolution = Resolution(**manifest["resolution"])
    records = [Record(**record) for record in manifest["records"]]
    try:
        arrays: dict[str, np.ndarray] = {
            name: np.memmap(folder / manifest["arrays"] / f"{name}.bin", dtype, "r", 0, (len(records), *size))
            for name, (dtype, size) in layout(resolution).items()
        }
    except (FileNotFoundError, ValueError):
        raise Gen3dError(
            f"The arrays in {folder} are missing or cut short. Delete it and try again."
        ) from None
    skipped = [(name, cause) for name, cause in manifest["skipped"]]
    rows = np.arange(len(records))
    return Dataset(records, rows, arrays, resolution, manifest["up"], Path(manifest["source"]), skipped)


def _prepare_entries(
    entries: list[Entry], resolution: Resolution, up: str, olds: Sequence[Dataset]
) -> Iterator[tuple[Record, Row] | tuple[str, str]]:
    """Each entry's record and row, or its name and why it was skipped. Rows of `olds` are reused."""
    stamped = {(record.name, record.stamp): record.digest for old in olds for record in old.records}
    known = {
        (record.digest, Path(record.name).suffix): (old, i)
        for old in olds
        for i, record in enumerate(old.records)
    }

    def one(entry: Entry) -> tuple[Record, Row] | tuple[str, str]:
        place: dict[str, Any] = {key: getattr(entry, key) for key in ("name", "label", "split", "stamp")}
        try:
            digest = stamped.get((entry.name, entry.stamp)) or entry.digest()
            if same := known.get((digest, Path(entry.name).suffix)):
                old, i = same
                return replace(old.records[i], **place), {name: x[i] for name, x in old.arrays.items()}
            facts, row = _prepare_shape(entry.read(), resolution, up)
        except ShapeError as error:
            return entry.name, str(error)
        return Record(**place, digest=digest, **facts), row

    with workers() as pool, console.progress("Preparing", len(entries)) as update:
        for start in range(0, len(entries), 512):  # in lots, so that finished rows cannot pile up
            for done, result in enumerate(pool.map(one, entries[start : start + 512]), start + 1):
                update(done)
                yield result


def _write_arrays(
    folder: Path, found: Collection, resolution: Resolution, up: str, olds: Sequence[Dataset]
) -> tuple[list[Record], list[tuple[str, str]]]:
    records, skipped = [], list(found.skipped)
    folder.mkdir()
    # Plain writes: a full disk is then an error, where a mapped file would kill the process.
    with ExitStack() as stack:
        files = {
            name: stack.enter_context((folder / f"{name}.bin").open("wb")) for name in layout(resolution)
        }
        for first, second in _prepare_entries(found.entries, resolution, up, olds):
            if isinstance(first, Record) and isinstance(second, dict):
                records.append(first)
                for name, file in files.items():
                    file.write(second[name].tobytes())
            else:
                skipped.append((str(first), str(second)))
    return records, skipped


def store(
    source: Path,
    found: Collection,
    folder: Path,
    resolution: Resolution,
    up: str,
    parts: Sequence[Dataset] = (),
) -> Dataset:
    """Bring the dataset in `folder` up to date. Its manifest is swapped last, so it is always whole."""
    made_with = {"resolution": resolution.model_dump(), "up": up, "revision": REVISION}
    listing = (
        [(e.name, e.label, e.split, e.stamp) for e in found.entries],
        found.skipped,
        str(source.resolve()),
    )
    state = hashlib.sha256(ascii(listing).encode()).hexdigest()
    with FileLock(storage.output_folder(folder) / ".lock"):
        olds = list(parts)
        if (folder / MANIFEST).exists():
            manifest = storage.read_manifest(folder / MANIFEST, "dataset")
            if made_with.items() <= manifest.items() and is_prepared(folder):
                olds.append(_open(folder, manifest))
                if manifest["state"] == state:
                    return olds[-1]
        arrays = folder / f"arrays-{uuid.uuid4().hex[:12]}"
        with storage.atomic(arrays) as draft:
            records, skipped = _write_arrays(draft, found, resolution, up, olds)
            if not records:
                report_skipped(skipped)
                raise Gen3dError(f"{source} holds no shape that gen3d can use.")
        manifest = made_with | {
            "source": str(source.resolve()),
            "state": state,
            "arrays": arrays.name,
            "skipped": skipped,
            "records": [vars(record) for record in records],
        }
        storage.write_manifest(folder / MANIFEST, "dataset", manifest)
        for stale in {*folder.glob("arrays-" + "[0-9a-f]" * 12), *folder.glob(".draft-*")} - {arrays}:
            shutil.rmtree(stale, ignore_errors=True)  # Windows keeps it while it is mapped
        return _open(folder, manifest)


def _store_together(
    source: Path, found: Collection, folder: Path, resolution: Resolution, up: str, ranks: "Runtime"
) -> Dataset:
    """`store`, with a first preparation shared out. Parts that a host cannot see, it makes itself."""
    if not ranks.agree([not is_prepared(folder)])[0]:
        return store(source, found, folder, resolution, up)
    job = int(ranks.agree([secrets.randbits(48)])[0])
    parts = [folder / f"part-{job}-{rank}" for rank in range(ranks.world)]
    try:
        with suppress(Gen3dError):  # the last `store` meets the same fault, on every rank
            mine = Collection(found.entries[ranks.rank :: ranks.world], [], False)
            store(source, mine, parts[ranks.rank], resolution, up)
        ranks.agree([0])
        made = [_open(p, storage.read_manifest(p / MANIFEST, "dataset")) for p in parts if is_prepared(p)]
        ranks.agree([0])  # all have opened them
        return store(source, found, folder, resolution, up, made)
    finally:
        shutil.rmtree(parts[ranks.rank], ignore_errors=True)


def report_skipped(skipped: Sequence[tuple[str, str]]) -> None:
    for name, cause in skipped:
        console.note(f"Skipped {cause}" if name in cause else f"Skipped {name}: {cause}")
    if skipped:
        console.note(f"{len(skipped)} skipped in all.")


def open_data(
    path: storage.PathLike,
    resolution: Resolution,
    up: str | None,
    usual_up: str = "z",
    classes: Sequence[str] | None = None,
    ranks: "Runtime | None" = None,
) -> Dataset:
    """The dataset for a file, folder, zip or prepared dataset. Folders and zips go through the cache.

    `up` is what the user asked for. Without it a prepared dataset keeps its own, and files get `usual_up`.
    """
    source = Path(path)
    if is_prepared(source):
        data = _open(source, storage.read_manifest(source / MANIFEST, "dataset"))
        if (data.resolution, data.up) != (resolution, up or data.up):
            raise Gen3dError(
                f"{source} was prepared with {data.resolution} up={data.up}, and this needs "
                f"{resolution} up={up or data.up}. Prepare it again, or give the shape files."
            )
    elif (found := find(source)).single and found.entries:
        return from_shapes([found.entries[0].read()], resolution, up or usual_up, [found.entries[0].name])
    else:
        check_classes(classes, [entry.label for entry in found.entries])
        key = hashlib.sha256(ascii((str(source.resolve()), resolution, up or usual_up)).encode()).hexdigest()
        job = source, found, storage.cache_folder() / "datasets" / key[:20], resolution, up or usual_up
        data = _store_together(*job, ranks) if ranks and ranks.world > 1 else store(*job)
    report_skipped(data.skipped)
    return data.of_classes(classes)
