"""Any file, folder of pictures or Python object to a checked shape."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gen3d.errors import ShapeError
from gen3d.formats import (
    arrays,
    binvox,
    build,
    gltf,
    hdf5,
    limits,
    obj,
    off,
    pcd,
    pictures,
    ply,
    scene,
    stl,
    table,
    threemf,
)
from gen3d.formats.shapes import Mesh, PointCloud, Shape, ViewSet, VoxelGrid
from gen3d.formats.sources import Folder, Source
from gen3d.storage import PathLike

PARSERS: dict[str, Callable[[bytes], Shape]] = {
    ".off": off.parse,
    ".obj": obj.parse,
    ".ply": ply.parse,
    ".stl": stl.parse,
    ".3mf": threemf.parse,
    ".pcd": pcd.parse,
    ".pts": partial(table.parse, counted=True),
    ".xyz": table.parse,
    ".txt": table.parse,
    ".csv": table.parse,
    ".npy": arrays.parse,
    ".binvox": binvox.parse,
}
SUFFIXES = frozenset((*PARSERS, *gltf.SUFFIXES, *hdf5.SUFFIXES))
UNWRITTEN = 2**22  # zero bytes at the end of a large file, which is then refused unread
# 3D files that are not read, and so are listed as skipped.
UNREAD = re.compile(
    r"\.(3dm|3ds|abc|amf|blend|brep|c4d|catpart|dae|drc|dwg|dxf|e57|f3d|fbx|fcstd|ifc|iges|igs|ipt"
    r"|las|laz|lwo"
    r"|max|ptx|scad|skp|sldasm|sldprt|step|stp|usd[acz]?|vdb|vox|vrml|vt[kpu]|wrl|x3d|x_[tb]"
    r"|(off|obj|ply|stl|glb|xyz|pcd|binvox|tar)\.(gz|bz2|xz)|tar|tgz|7z|rar)$",
    re.I,
)


def suffix_of(name: str) -> str:
    """A name's last suffix, in lower case."""
    _, dot, suffix = name.rpartition("/")[2].rpartition(".")
    return dot + suffix.lower() if dot else ""


def why_unread(suffix: str) -> str:
    """The cause to give for a kind of file that is not read."""
    if suffix in pictures.SUFFIXES:
        return "pictures are read a folder at a time, so give the folder that holds this shape's views"
    kind = f"{suffix} files" if suffix else "files with no suffix"
    return f"{kind} are not read. Convert it to one of {', '.join(sorted(SUFFIXES))}"


@contextmanager
def named(name: str) -> Iterator[None]:
    """Make whatever goes wrong with one input a ShapeError that begins with its name."""
    try:
        with np.errstate(all="ignore"):
            yield
    except ShapeError as error:
        raise ShapeError(f"{name}: {error}.") from None
    except OSError as error:
        raise ShapeError(f"{name}: it cannot be read: {error.strerror}.") from None
    except MemoryError:
        raise ShapeError(f"{name}: there is not enough memory to read it.") from None
    except limits.MALFORMED as error:
        raise ShapeError(f"{name}: it is malformed ({type(error).__name__}: {str(error)[:200]}).") from error


def read_file(source: Source, name: str) -> Shape:
    """The shape in one file. Errors give the cause alone: see `named`."""
    suffix = suffix_of(name)
    if suffix not in SUFFIXES:
        raise ShapeError(why_unread(suffix))
    if suffix in hdf5.SUFFIXES:
        sets = hdf5.PointSets(source, name)
        if sets.count > 1:
            raise ShapeError(f"it holds {sets.count:,} shapes, and one is needed here")
        return sets.read(0)
    with source.open(name) as file:
        size = file.seek(0, os.SEEK_END)
        if size > 16 * UNWRITTEN and suffix != ".npy":
            file.seek(size - UNWRITTEN)
            if file.read() == bytes(UNWRITTEN):
                raise ShapeError("cut off: its end is all zero bytes, as an unfinished download leaves it")
        file.seek(0)
        data = file.read()
    if not data:
        raise ShapeError("the file is empty")
    if data.startswith(b"version https://git-lfs"):
        raise ShapeError("line 1: it is a Git LFS pointer, not the file itself. Run `git lfs pull`")
    if data[:200].lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise ShapeError("line 1: it is a web page, not a shape. Download it again")
    if suffix in gltf.SUFFIXES:
        return gltf.parse(data, lambda relative: source.load(source.beside(name, relative)))
    return PARSERS[suffix](data)


def read_views(source: Source, names: Sequence[str]) -> ViewSet:
    """The view set in some pictures of one folder. Errors give the cause alone: see `named`."""
    files = {name.rpartition("/")[2]: name for name in names}
    return pictures.parse(list(files), lambda file: source.load(files[file]))


def read(path: PathLike) -> Shape:
    """The shape in a file, or in a folder of pictures."""
    path = Path(path)
    with named(str(path)):
        if not path.exists():
            raise ShapeError("there is no such file or folder")
        if not path.is_dir():
            return read_file(Folder(path.parent), path.name)
        folder = Folder(path)
        names = [
            name for name in folder.names()[0] if "/" not in name and suffix_of(name) in pictures.SUFFIXES
        ]
        if not names:
            raise ShapeError("a folder is one shape only if it holds PNG or JPEG pictures, and this has none")
        return read_views(folder, names)


def from_object(x: Any) -> Shape:
    """The shape in a Shape, a trimesh mesh, scene or point cloud, or an array, checked as a file is."""
    with named(f"The {type(x).__name__} given"):
        if isinstance(x, Mesh):
            return _triangles(x.vertices, x.faces, x.up)
        if isinstance(x, PointCloud):
            return _triangles(x.points, np.empty((0, 3)), x.up)
        if isinstance(x, VoxelGrid):
            return build.grid(x.cells, x.origin, x.cell, x.up)
        if isinstance(x, ViewSet):
            return pictures.view_set(x.images, x.up)
        trimesh = sys.modules.get("trimesh")  # whoever holds one of its objects has imported it
        if trimesh and isinstance(x, trimesh.Scene):
            placed = [x.graph[node] for node in x.graph.nodes_geometry]
            return scene.join(
                [(scene.checked(*_arrays(x.geometry[key])), matrix) for matrix, key in placed], None
            )
        if trimesh and isinstance(x, trimesh.Trimesh | trimesh.PointCloud):
            return _triangles(*_arrays(x))
        return arrays.from_array(np.asarray(x.detach().cpu() if hasattr(x, "detach") else x))


def _arrays(geometry: Any) -> scene.Part:
    return np.asarray(geometry.vertices), np.asarray(getattr(geometry, "faces", ())).reshape(-1, 3)


def _triangles(vertices: Any, faces: Any, up: str | None = None) -> Shape:
    vertices, faces = np.array(vertices, np.float64), np.asarray(faces)
    if vertices.shape[1:] != (3,) or (faces.size and faces.shape[1:] != (3,)):
        raise ShapeError(f"expected vertices [V, 3] and faces [F, 3], not {vertices.shape} and {faces.shape}")
    return build.mesh(vertices, faces, up=up)
