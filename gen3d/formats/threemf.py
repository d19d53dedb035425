"""3MF: what its build places, in the file's own unit."""

from array import array
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import unquote
from xml.parsers import expat

import numpy as np

from gen3d.errors import ShapeError
from gen3d.formats import scene
from gen3d.formats.shapes import Shape
from gen3d.formats.sources import Archive

Key = tuple[str, str]  # an object's part of the archive, and its id there
BUILD = "build"  # stands as the id of the object that holds the build's items


@dataclass
class _Object:
    shown: bool = True
    coordinates: array = field(default_factory=lambda: array("d"))
    corners: array = field(default_factory=lambda: array("q"))
    children: list[tuple[Key, np.ndarray]] = field(default_factory=list)


def parse(data: bytes) -> Shape:
    """The mesh in a 3MF file. Supports and other helper objects are left out."""
    archive = Archive(data)
    members = {_key(name): name for name in archive.members}

    def load(path: str) -> bytes:
        if path not in members:
            raise ShapeError(f"it is not whole 3MF: {path} is missing")
        return archive.load(members[path])

    model = cache(lambda path: _objects(path, load(path)))

    def find(key: Key) -> _Object:
        if key[1] not in model(key[0]):
            raise ShapeError(f"it places object {key[1]!r}, which it does not define")
        return model(key[0])[key[1]]

    @cache
    def part(key: Key) -> scene.Part:
        return scene.checked(
            *(np.asarray(flat).reshape(-1, 3) for flat in (find(key).coordinates, find(key).corners))
        )

    root = _root(load("_rels/.rels")) if "_rels/.rels" in members else "3d/3dmodel.model"
    found = scene.walk([((root, BUILD), np.eye(4))], lambda key: find(key).children)
    return scene.join([(part(key), matrix) for key, matrix in found if find(key).shown], "z")


def _key(path: str) -> str:
    return unquote(path).lstrip("/").lower()


def _run(parser: expat.XMLParserType, path: str, xml: bytes) -> None:
    def refuse(*_: object) -> None:
        raise ValueError("3MF allows no document type")

    parser.StartDoctypeDeclHandler = refuse
    try:
        for begin in range(0, len(xml) + 1, 2**28):
            parser.Parse(xml[begin : begin + 2**28], begin + 2**28 > len(xml))
    except (expat.ExpatError, ValueError, OverflowError) as error:
        raise ShapeError(f"{path}, line {parser.CurrentLineNumber}: {error}") from None
    except KeyError as error:
        raise ShapeError(
            f"{path}, line {parser.CurrentLineNumber}: the attribute {error} is missing"
        ) from None


def _root(relationships: bytes) -> str:
    """The part that holds the build."""
    found: list[dict[str, str]] = []
    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda _, attributes: found.append(attributes)
    _run(parser, "_rels/.rels", relationships)
    targets = [link["Target"] for link in found if link.get("Type", "").endswith("/3dmodel")]
    if not targets:
        raise ShapeError("it is not 3MF: it names no 3D model")
    return _key(targets[0])


def _objects(path: str, xml: bytes) -> dict[str, _Object]:
    objects = {BUILD: _Object()}
    current = _Object()

    def start(tag: str, given: dict[str, str]) -> None:
        nonlocal current
        space, _, tag = tag.rpartition(" ")
        if space and "/core/" not in space:
            return
        if tag == "triangle":
            current.corners.extend((int(given["v1"]), int(given["v2"]), int(given["v3"])))
        elif tag == "vertex":
            current.coordinates.extend((float(given["x"]), float(given["y"]), float(given["z"])))
        elif tag == "object":
            current = objects[given["id"]] = _Object(given.get("type", "model") in ("model", "surface"))
        elif tag in ("component", "item"):
            matrix = np.eye(4)
            if "transform" in given:
                matrix[:3] = np.array(given["transform"].split(), np.float64).reshape(4, 3).T
            home = next((_key(value) for name, value in given.items() if name.endswith(" path")), path)
            (objects[BUILD] if tag == "item" else current).children.append(
                ((home, given["objectid"]), matrix)
            )

    parser = expat.ParserCreate(namespace_separator=" ")
    parser.StartElementHandler = start
    _run(parser, path, xml)
    return objects
