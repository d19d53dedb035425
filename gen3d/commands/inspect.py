"""The `inspect` command."""

from pathlib import Path
from typing import Any, Literal

import numpy as np

from gen3d.data.discovery import find
from gen3d.formats import hdf5
from gen3d.formats.read import read, suffix_of
from gen3d.formats.shapes import Mesh, PointCloud, Shape, VoxelGrid
from gen3d.formats.triangles import areas
from gen3d.storage import PathLike


def inspect(file: PathLike, *, up: Literal["x", "y", "z"] | None = None) -> dict[str, Any]:
    """Show what is read from one shape file.

    Bounds and area are in the file's own units and axes, with stray vertices and repeated faces
    dropped. A grid's bounds are those of its filled cells. Of an HDF5 set, the first shape is shown.

    Args:
        file: A shape file, or a folder of pictures of one shape.
        up: The file's up axis, where its format fixes none. Otherwise z.

    Example:
        gen3d inspect chair.obj --json
    """
    extra = {}
    if suffix_of(Path(file).name) in hdf5.SUFFIXES:
        entries = find(file).entries
        shape, extra = entries[0].read(), {"shapes": len(entries)}
    else:
        shape = read(file)
    return {
        "kind": shape.kind,
        "bounds": None,
        "area": None,
        **_measure(shape),
        "up": shape.up or up or "z",
        **extra,
    }


def _measure(shape: Shape) -> dict[str, Any]:
    if isinstance(shape, Mesh):
        return {
            "bounds": _bounds(shape.vertices),
            "area": float(areas(shape.vertices, shape.faces).sum()),
            "vertices": len(shape.vertices),
            "faces": len(shape.faces),
        }
    if isinstance(shape, PointCloud):
        return {"bounds": _bounds(shape.points), "points": len(shape.points)}
    if isinstance(shape, VoxelGrid):
        filled = [np.flatnonzero(shape.cells.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        corners = np.array([(along[0], along[-1] + 1) for along in filled]).T
        return {
            "bounds": _bounds(shape.origin + shape.cell * corners),
            "cells": int(np.count_nonzero(shape.cells)),
            "extent": (corners[1] - corners[0]).tolist(),
            "grid": list(shape.cells.shape),
        }
    return {
        "views": len(shape.images),
        "sizes": [list(size) for size in sorted({i.shape for i in shape.images})],
    }


def _bounds(points: np.ndarray) -> list[list[float]]:
    return [points.min(axis=0).tolist(), points.max(axis=0).tolist()]
