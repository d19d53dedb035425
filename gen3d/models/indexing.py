"""From shape files to the rows of an index, redoing only what changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from gen3d import console, storage
from gen3d.data import prepare
from gen3d.data.discovery import Collection, Entry, find
from gen3d.errors import Gen3dError, ShapeError
from gen3d.formats.axes import UPRIGHT
from gen3d.formats.shapes import Shape, ViewSet
from gen3d.geometry.axes import own_axes
from gen3d.geometry.frame import transformed
from gen3d.geometry.invariants import moments, outline, signature
from gen3d.geometry.sketch import sketch
from gen3d.geometry.workers import workers
from gen3d.models.base import Model
from gen3d.models.index import Index, Item

LOT = 64  # shapes in memory at one time
Row = dict[str, np.ndarray]


def collect(shapes: storage.PathLike) -> tuple[Path, Collection, str | None]:
    """Where the shape files are, the files, and their up axis if `shapes` is a prepared dataset.

    A prepared dataset is too coarse to search in every pose, so its source files stand in for it.
    """
    source, up = Path(shapes), None
    if prepare.is_prepared(source):
        manifest = storage.read_manifest(source / prepare.MANIFEST, "dataset")
        source, up = Path(manifest["source"]), manifest["up"]
    return source.absolute(), find(source), up


def upright(shape: Shape, up: str) -> Shape:
    """The shape with Z up. Its format's own axis wins over `up`."""
    return replace(transformed(shape, UPRIGHT[shape.up or up]), up="z")


def straightened(shape: Shape) -> Shape:
    """The shape turned by the least that lays its own axes along X, Y and Z.

    One that would only be tipped about X or Y, as a chair with a leaning back would, stands as it
    was meant to, and is left alone.
    """
    turn = own_axes(shape)
    return shape if max(turn[0, 0], turn[1, 1]) > 0.9999 else transformed(shape, turn)


def _sketches(shape: Shape) -> Row:
    """What tells a query how to lie: sketches as the shape is embedded and on its principal axes."""
    axes = np.eye(3) if isinstance(shape, ViewSet) else moments(outline(shape)).axes
    return {
        "sketches": sketch(shape),
        "axes": np.ascontiguousarray(axes),
        "principal_sketches": sketch(transformed(shape, axes)),
    }


@dataclass
class Embedded:
    """The usable shapes with their rows, the others with their causes, and how many rows are new."""

    items: list[Item]
    rows: list[Row]
    skipped: list[tuple[str, str]]
    new: int = 0


def features_or_errors(model: Model, shapes: Sequence[Shape]) -> list[np.ndarray | Gen3dError]:
    """Each shape's features [D], or the reason why this model can make none."""
    try:
        return list(model.features(shapes, "z")) if shapes else []
    except Gen3dError as error:
        return [error] if len(shapes) == 1 else [features_or_errors(model, [shape])[0] for shape in shapes]


def embed_entries(entries: Sequence[Entry], model: Model, up: str, old: Index | None) -> Embedded:
    """A row for each entry. Files whose content is in `old` are not read."""
    stamped = {(item.name, item.stamp): item.digest for item in (old.items if old else ())}

    def look(entry: Entry) -> tuple[Item, Row, Shape | None] | ShapeError:
        try:
            digest = stamped.get((entry.name, entry.stamp)) or entry.digest()
            item = Item(entry.name, entry.split, entry.stamp, digest)
            if old and (row := old.row_like(entry.name, digest)) is not None:
                return (
                    item,
                    {
                        key: array[row]
                        for key, array in old.arrays.items()
                        if key not in ("neighbours", "whitening")
                    },
                    None,
                )
            shape = upright(entry.read(), up)
            arrays = {"signatures": signature(shape)}
            if not model.pose_free:
                shape = straightened(shape)
                arrays |= _sketches(shape)
            return item, arrays, shape
        except ShapeError as error:
            return error

    done = Embedded([], [], [])
    with (
        threadpool_limits(1, "blas"),  # the pool has the cores
        workers() as pool,
        console.progress("Indexing", len(entries)) as update,
    ):
        for start in range(0, len(entries), LOT):
            lot = entries[start : start + LOT]
            seen = list(pool.map(look, lot))
            fresh = iter(
                features_or_errors(model, [one[2] for one in seen if isinstance(one, tuple) and one[2]])
            )
            for entry, one in zip(lot, seen):
                if isinstance(one, ShapeError):
                    done.skipped.append((entry.name, str(one)))
                    continue
                item, row, shape = one
                features = next(fresh) if shape else row["features"]
                if isinstance(features, Gen3dError):
                    done.skipped.append((entry.name, str(features)))
                    continue
                done.items.append(item)
                done.rows.append(row | {"features": features})
                done.new += shape is not None
            update(start + len(lot))
    return done
