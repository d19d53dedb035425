"""glTF 2.0, as .gltf or .glb: the default scene in its rest pose. No image is opened."""

import base64
import json
import re
import struct
from collections.abc import Callable
from functools import cache
from typing import Any
from urllib.parse import unquote

import numpy as np

from gen3d.errors import ShapeError
from gen3d.formats import build, limits, scene
from gen3d.formats.shapes import Shape
from gen3d.formats.sources import Source
from gen3d.formats.text import as_utf8

SUFFIXES = (".glb", ".gltf")
COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
TRIANGLES, STRIP, FAN = 4, 5, 6
COMPRESSIONS = {"KHR_draco_mesh_compression": "Draco", "EXT_meshopt_compression": "meshopt"}
COMPRESSIONS["KHR_meshopt_compression"] = "meshopt"
FILE_URI = re.compile(rb'"uri"\s*:\s*"(?!data:)')
Json = dict[str, Any]


def parse(data: bytes, load: Callable[[str], bytes]) -> Shape:
    """The shape in a glTF file. `load` gives the content of a file that it refers to."""
    text, blob = _chunks(data) if data.startswith(b"glTF") else (data, memoryview(b""))
    document = _document(text)
    for extension in document.get("extensionsRequired", ()):
        if extension in COMPRESSIONS:
            raise ShapeError(f"{COMPRESSIONS[extension]}-compressed glTF is not read. Export it uncompressed")
    return _Asset(document, blob, load).shape()


def companions(source: Source, name: str) -> list[str]:
    """The files that hold a glTF file's buffers. Faults are left for `parse` to report."""
    try:
        head = source.load(name, 20)
        is_binary = head.startswith(b"glTF")
        text = (
            source.load(name, 20 + int.from_bytes(head[12:16], "little"))[20:]
            if is_binary
            else source.load(name)
        )
        uris = (
            {buffer.get("uri") for buffer in _document(text)["buffers"]} if FILE_URI.search(text) else set()
        )
        return sorted(
            source.beside(name, unquote(uri)) for uri in uris if uri and not uri.startswith("data:")
        )
    except limits.REFUSED:
        return []


def _chunks(data: bytes) -> tuple[bytes, memoryview]:
    version, length, size = struct.unpack_from("<III", data.ljust(20), 4)
    if max(20 + size, length) > len(data):
        raise ShapeError(f"cut off: it has {len(data):,} bytes, fewer than its header gives")
    if version != 2:
        raise ShapeError(f"it is glTF version {version}, and only version 2 is read")
    return data[20 : 20 + size], memoryview(data)[28 + size : length]


def _document(text: bytes) -> Json:
    try:
        document = json.loads(as_utf8(text).decode(errors="replace"))
    except json.JSONDecodeError as error:
        raise ShapeError(f"line {error.lineno}: cut off, or not glTF: {error.msg}") from None
    if not isinstance(document, dict) or not str(document.get("asset", {}).get("version")).startswith("2"):
        raise ShapeError("it is not glTF version 2")
    return document


def _matrix(node: Json) -> np.ndarray:
    if "matrix" in node:
        return np.array(node["matrix"], np.float64).reshape(4, 4).T
    x, y, z, w = map(float, node.get("rotation", (0, 0, 0, 1)))
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    rotation = np.eye(3) + 2 / (x * x + y * y + z * z + w * w) * (w * cross + cross @ cross)
    matrix = np.eye(4)
    matrix[:3, :3] = rotation * np.array(node.get("scale", (1, 1, 1)), np.float64)
    matrix[:3, 3] = node.get("translation", (0, 0, 0))
    return matrix


class _Asset:
    def __init__(self, document: Json, blob: memoryview, load: Callable[[str], bytes]) -> None:
        self.document, self.blob, self.load = document, blob, cache(load)
        self.buffer = cache(self._buffer)
        self.world: dict[int, np.ndarray] = {}
        self.decoded = 0

    def item(self, kind: str, index: int) -> Json:
        items = self.document.get(kind, ())
        if not 0 <= index < len(items):
            raise ShapeError(f"it refers to entry {index} of '{kind}', which has {len(items)}")
        return items[index]

    def shape(self) -> Shape:
        nodes = self.document.setdefault(
            "nodes", [{"mesh": i} for i in range(len(self.document.get("meshes", ())))]
        )
        limits.check(len(nodes), limits.PARTS, "parts")
        if self.document.get("scenes"):
            roots = self.item("scenes", self.document.get("scene", 0)).get("nodes", [])
        else:
            roots = sorted(set(range(len(nodes))) - {i for node in nodes for i in node.get("children", ())})
        local = cache(lambda index: (index, _matrix(self.item("nodes", index))))
        found = scene.walk(map(local, roots), cache(lambda i: list(map(local, nodes[i].get("children", ())))))
        self.world = dict(found)
        parts, placed = cache(self.parts), list[tuple[scene.Part, np.ndarray]]()
        for index, matrix in found:
            node = nodes[index]
            if "mesh" in node:
                own = parts(node["mesh"], node.get("skin"), tuple(node.get("weights", ())))
                copies = [np.eye(4)] if "skin" in node else [matrix @ copy for copy in self.copies(node)]
                limits.check(len(placed) + len(own) * len(copies), limits.PARTS, "or more parts")
                placed += [(part, copy) for part in own for copy in copies]
        return scene.join(placed, "y")

    def copies(self, node: Json) -> list[np.ndarray]:
        """The matrices of a node's GPU instances, or the identity."""
        given = node.get("extensions", {}).get("EXT_mesh_gpu_instancing", {}).get("attributes", {})
        columns = {key.lower(): self.accessor(index) for key, index in given.items()}
        limits.check(max(map(len, columns.values()), default=0), limits.PARTS, "parts")
        return [_matrix(dict(zip(columns, row))) for row in zip(*columns.values())] or [np.eye(4)]

    def parts(self, mesh: int, skin: int | None, weights: tuple[float, ...]) -> list[scene.Part]:
        parts, described = [], self.item("meshes", mesh)
        for primitive in described["primitives"]:
            attributes = primitive["attributes"]
            if "POSITION" not in attributes:
                continue
            vertices = self.accessor(attributes["POSITION"])
            if vertices.shape[1] != 3:
                raise ShapeError("its positions do not have three coordinates")
            for weight, target in zip(weights or described.get("weights", ()), primitive.get("targets", ())):
                if weight and "POSITION" in target:
                    vertices = vertices + float(weight) * self.accessor(target["POSITION"])
            if skin is not None and "JOINTS_0" in attributes:
                vertices = self.skinned(vertices, attributes, self.item("skins", skin))
            parts.append(scene.checked(vertices, self.faces(primitive, len(vertices))))
        return parts

    def faces(self, primitive: Json, vertices: int) -> np.ndarray:
        mode = primitive.get("mode", TRIANGLES)
        if mode not in (TRIANGLES, STRIP, FAN):
            return np.empty((0, 3), np.int32)
        indices = self.accessor(primitive["indices"])[:, 0] if "indices" in primitive else np.arange(vertices)
        if mode == STRIP:
            return build.strip(indices)
        if mode == FAN:
            return np.stack(np.broadcast_arrays(indices[:1], indices[1:-1], indices[2:]), axis=1)
        if len(indices) % 3:
            raise ShapeError(f"{len(indices):,} indices do not make whole triangles")
        return indices.reshape(-1, 3)

    def skinned(self, vertices: np.ndarray, attributes: Json, skin: Json) -> np.ndarray:
        """The vertices in the world, where the joints put them. Their own node's matrix does not count."""
        joints = np.array([self.world.get(joint, np.eye(4)) for joint in skin["joints"]])
        if "inverseBindMatrices" in skin:
            joints = joints @ self.accessor(skin["inverseBindMatrices"])[: len(joints)].reshape(-1, 4, 4).mT
        points, moved = np.c_[vertices, np.ones(len(vertices))], np.zeros((len(vertices), 4))
        for key in (key for key in attributes if key.startswith("JOINTS_")):
            shares = self.accessor(attributes[key.replace("JOINTS", "WEIGHTS")])
            for joint, share in zip(self.accessor(attributes[key]).T, shares.T):
                moved += share[:, None] * np.einsum("vij,vj->vi", joints[joint], points)
        return moved[:, :3] / moved[:, 3:]

    def accessor(self, index: int) -> np.ndarray:
        """An accessor's values [N, width]."""
        accessor = self.item("accessors", index)
        count, width = int(accessor["count"]), WIDTHS[accessor["type"]]
        dtype = np.dtype(COMPONENTS[accessor["componentType"]])
        if "bufferView" in accessor:
            values = self.view(accessor, count, width, dtype)
        else:
            limits.check(
                count * width * dtype.itemsize, limits.FREE_EXPANSION, "bytes of values with no data"
            )
            values = np.zeros((count, width), dtype)
        if sparse := accessor.get("sparse"):
            where = self.view(
                sparse["indices"],
                sparse["count"],
                1,
                np.dtype(COMPONENTS[sparse["indices"]["componentType"]]),
            )
            values = values.copy()
            values[where[:, 0]] = self.view(sparse["values"], sparse["count"], width, dtype)
        if "bufferView" not in accessor or sparse:
            self.decoded += values.nbytes
            limits.check(self.decoded, limits.FILE_BYTES // 4, "or more bytes of sparse values")
        return np.maximum(values / np.iinfo(dtype).max, -1) if accessor.get("normalized") else values

    def view(self, user: Json, count: int, width: int, dtype: np.dtype) -> np.ndarray:
        view = self.item("bufferViews", user["bufferView"])
        begin, offset = view.get("byteOffset", 0), user.get("byteOffset", 0)
        stride = view.get("byteStride") or width * dtype.itemsize
        held = self.buffer(view["buffer"])[begin : begin + view["byteLength"]]
        if min(begin, offset, count) < 0 or stride < width * dtype.itemsize:
            raise ShapeError("an accessor has an impossible offset, count or stride")
        if offset + (count - 1) * stride + width * dtype.itemsize > len(held):
            raise ShapeError(f"cut off: a buffer view of {len(held):,} bytes cannot hold {count:,} values")
        return np.ndarray((count, width), dtype, held, offset, (stride, dtype.itemsize))

    def _buffer(self, index: int) -> memoryview:
        uri = self.item("buffers", index).get("uri")
        if uri is None:
            return self.blob
        if uri.startswith("data:"):
            return memoryview(base64.b64decode(uri.partition(",")[2] + "=="))
        try:
            return memoryview(self.load(unquote(uri)))
        except ShapeError as error:
            raise ShapeError(f"its buffer {uri[:200]!r}: {error}") from None
