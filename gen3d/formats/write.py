"""Shapes and pictures to the bytes of a file."""

import io
import json
import math
import struct

import numpy as np
from PIL import Image

from gen3d.errors import Gen3dError
from gen3d.formats.axes import UPRIGHT
from gen3d.formats.shapes import Mesh, PointCloud, Shape, VoxelGrid

FAR = 100  # in a shape's own sizes from the origin. Beyond it float32 keeps under five digits of the shape


def encode(shape: Shape, suffix: str) -> bytes:
    """A mesh as .obj, .ply, .stl or .glb; a point cloud as .ply; a grid as .binvox."""
    match shape, suffix.lower():
        case Mesh() as mesh, ".obj":
            return _obj(mesh)
        case Mesh() as mesh, ".ply":
            return _ply(mesh.vertices, mesh.faces)
        case Mesh() as mesh, ".stl":
            return _stl(mesh)
        case Mesh() as mesh, ".glb":
            return _glb(mesh)
        case PointCloud() as cloud, ".ply":
            return _ply(cloud.points, None)
        case VoxelGrid() as grid, ".binvox":
            return _binvox(grid)
    raise Gen3dError(f"A shape of kind '{shape.kind}' cannot be written as {suffix}.")


def encode_png(image: np.ndarray) -> bytes:
    """A picture uint8 [H, W], [H, W, 3] or [H, W, 4]."""
    stream = io.BytesIO()
    Image.fromarray(image).save(stream, "PNG")
    return stream.getvalue()


def _remoteness(points: np.ndarray) -> float:
    """How many of its own sizes a shape reaches from the origin; at least 1."""
    size = float(np.ptp(points, axis=0).max()) if len(points) else 0.0
    return max(1.0, float(np.abs(points).max()) / size) if size > 0 else 1.0


def _lines(template: str, rows: np.ndarray) -> bytes:
    return (template * len(rows) % tuple(rows.reshape(-1).tolist())).encode()


def _obj(mesh: Mesh) -> bytes:
    number = f" %.{min(17, 8 + math.ceil(math.log10(_remoteness(mesh.vertices))))}g"
    return _lines(f"v{number * 3}\n", mesh.vertices) + _lines("f %d %d %d\n", mesh.faces + 1)


def _ply(points: np.ndarray, faces: np.ndarray | None) -> bytes:
    kind, code = ("double", "<f8") if _remoteness(points) > FAR else ("float", "<f4")
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(points)}\n"
    header += "".join(f"property {kind} {axis}\n" for axis in "xyz")
    body = points.astype(code).tobytes()
    if faces is not None:
        header += f"element face {len(faces)}\nproperty list uchar int vertex_indices\n"
        records = np.empty(len(faces), [("size", "u1"), ("corners", "<i4", 3)])
        records["size"], records["corners"] = 3, faces
        body += records.tobytes()
    return f"{header}end_header\n".encode() + body


def _stl(mesh: Mesh) -> bytes:
    """Binary STL has only float32, so a far shape is written as text."""
    corners = mesh.vertices[mesh.faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
    facets = np.concatenate([normals[:, None], corners], axis=1)
    if _remoteness(mesh.vertices) > FAR:
        facet = "facet normal %g %g %g\nouter loop\n" + "vertex %r %r %r\n" * 3 + "endloop\nendfacet\n"
        return b"solid gen3d\n" + _lines(facet, facets) + b"endsolid gen3d\n"
    records = np.zeros(len(facets), [("facet", "<f4", (4, 3)), ("spare", "<u2")])
    records["facet"] = facets
    return struct.pack("<80sI", b"gen3d", len(records)) + records.tobytes()


def _glb(mesh: Mesh) -> bytes:
    """glTF has only float32 vertices, so a far shape's position goes in its node."""
    if not len(mesh.faces):
        raise Gen3dError("A mesh with no faces cannot be written as .glb.")
    vertices = mesh.vertices @ UPRIGHT[mesh.up or "z"].T @ UPRIGHT["y"]
    centre = vertices.mean(axis=0) if _remoteness(vertices) > FAR else np.zeros(3)
    positions, indices = (vertices - centre).astype("<f4"), mesh.faces.astype("<u4")
    bounds = {"min": positions.min(axis=0).tolist(), "max": positions.max(axis=0).tolist()}
    document = {
        "asset": {"version": "2.0", "generator": "gen3d"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0, "translation": centre.tolist()}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1, "material": 0}]}],
        "materials": [{"pbrMetallicRoughness": {"baseColorFactor": [0.7, 0.7, 0.7, 1], "metallicFactor": 0}}],
        "accessors": [
            {"bufferView": 0, "componentType": 5126, "count": len(positions), "type": "VEC3", **bounds},
            {"bufferView": 1, "componentType": 5125, "count": indices.size, "type": "SCALAR"},
        ],
        "bufferViews": [
            {"buffer": 0, "byteLength": positions.nbytes, "target": 34962},
            {"buffer": 0, "byteOffset": positions.nbytes, "byteLength": indices.nbytes, "target": 34963},
        ],
        "buffers": [{"byteLength": positions.nbytes + indices.nbytes}],
    }
    text, blob = json.dumps(document).encode(), positions.tobytes() + indices.tobytes()
    text += b" " * (-len(text) % 4)
    head = struct.pack("<4sIII4s", b"glTF", 2, 28 + len(text) + len(blob), len(text), b"JSON")
    return head + text + struct.pack("<I4s", len(blob), b"BIN") + blob


def _binvox(grid: VoxelGrid) -> bytes:
    """Other readers take only cubes, so the grid is padded to one. Cells are stored in x, z, y order."""
    side = max(grid.cells.shape)
    flat = np.pad(grid.cells, [(0, side - n) for n in grid.cells.shape]).transpose(0, 2, 1).reshape(-1)
    starts = np.union1d(np.flatnonzero(flat[1:] != flat[:-1]) + 1, np.arange(0, flat.size, 255))
    pairs = np.stack([flat[starts], np.diff(starts, append=flat.size)], axis=1).astype(np.uint8)
    x, y, z = map(float, grid.origin)
    header = (
        f"#binvox 1\ndim {side} {side} {side}\ntranslate {x} {y} {z}\nscale {float(grid.cell) * side}\ndata\n"
    )
    return header.encode() + pairs.tobytes()
