"""Stanford PLY, as text or in either byte order."""

import re
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numba import njit

from gen3d.errors import ShapeError
from gen3d.formats import build, limits
from gen3d.formats.shapes import Shape
from gen3d.formats.text import Rows, as_utf8, copy_runs, scan

TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
TYPES |= {"float": "f4", "double": "f8", "float16": "f2", "float32": "f4", "float64": "f8"}
TYPES |= {f"{u}int{8 * size}": f"{u or 'i'}{size}" for u in ("", "u") for size in (1, 2, 4, 8)}
ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
CORNERS = ("vertex_indices", "vertex_index")
END = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(?:\r\n|\n|\r|\Z)", re.I)
HEADER_BYTES = 2**20

# The values of the properties that matter, by name. A list's lengths come under "sizes".
Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Property:
    name: str
    dtype: np.dtype
    length: np.dtype | None  # the type of a list's length


@dataclass(frozen=True)
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)

    def wants(self, prop: Property) -> bool:
        if prop.length is None:
            return self.name == "vertex" and prop.name in ("x", "y", "z")
        return self.name in ("face", "tristrips") and prop.name in CORNERS


def parse(data: bytes) -> Shape:
    """The mesh in a PLY file, or its points if it has no faces."""
    data = as_utf8(data)
    if not data[:100].lstrip().lower().startswith(b"ply"):
        raise ShapeError("line 1: not a PLY file, which begins with 'ply'")
    end = END.search(data, 0, HEADER_BYTES)
    if not end:
        raise ShapeError("cut off: the header has no 'end_header' line")
    is_text, elements = _header(scan(data[: end.start()]))
    rows = scan(data, end.end()) if is_text else None
    at, columns, blames = 0 if is_text else end.end(), {}, {}
    for element in elements:
        if rows is not None:
            columns[element.name] = _text_columns(rows, at, element)
            blames[element.name] = partial(rows.error_after, at)
            at += element.count
        else:
            columns[element.name], at = _binary_columns(data, at, element)
    if rows is not None and at < len(rows):
        raise rows.error(at, "more follows than the header gives")
    if rows is None and data[at:].strip(b"\0\r\n \x1a"):
        raise ShapeError(f"it has {len(data) - at:,} bytes more than its header gives")

    if not {"x", "y", "z"} <= columns.get("vertex", {}).keys():
        raise ShapeError("it has no vertices with x, y and z")
    vertices = np.stack([columns["vertex"][axis] for axis in "xyz"], axis=1, dtype=np.float64)
    if columns.get("tristrips") and not columns.get("face"):
        return build.mesh(vertices, _unstrip(columns["tristrips"]), blame_vertex=blames.get("vertex"))
    if "face" not in columns:
        return build.cloud(vertices, blame=blames.get("vertex"))
    if not columns["face"]:
        raise ShapeError("its faces have no list named vertex_indices")
    corners, sizes = columns["face"]["corners"], columns["face"]["sizes"]
    return build.mesh(
        vertices, corners, sizes, blame_vertex=blames.get("vertex"), blame_face=blames.get("face")
    )


def _header(rows: Rows) -> tuple[bool, list[Element]]:
    """Whether the body is text, and the elements that take any room in it."""
    order, elements = "", list[Element]()
    for row in range(1, len(rows)):
        match rows.text(row).lower().split():
            case ["format", name, *_] if name in ORDERS:
                order = ORDERS[name]
            case ["element", name, count] if order and count.isdecimal():
                elements.append(Element(name, int(count)))
            case ["property", "list", length, kind, name] if elements and length in TYPES and kind in TYPES:
                prop = Property(name, np.dtype(order + TYPES[kind]), np.dtype(order + TYPES[length]))
                elements[-1].properties.append(prop)
            case ["property", kind, name] if elements and kind in TYPES:
                elements[-1].properties.append(Property(name, np.dtype(order + TYPES[kind]), None))
            case ["format" | "element" | "property", *_]:
                raise rows.error(row, "this header line is not valid here")
    return order == "=", [element for element in elements if element.count and element.properties]


def _text_columns(rows: Rows, first: int, element: Element) -> Columns:
    if first + element.count > len(rows):
        raise rows.cut_off(f"the header gives {element.count:,} of '{element.name}'")
    own = np.arange(first, first + element.count)
    at, ends, columns = rows.starts[own], rows.starts[own + 1], {}
    cause = f"this '{element.name}' does not have the values that the header gives"
    for prop in element.properties:
        rows.require(at < ends, own, cause)
        if prop.length is not None:
            sizes = rows.lengths(at, own, cause)
            if element.wants(prop):
                columns = {"corners": rows.runs(at + 1, sizes), "sizes": sizes}
            at = at + sizes
        elif element.wants(prop):
            columns[prop.name] = rows.values[at]
        at = at + 1
    return columns


def _binary_columns(data: bytes, at: int, element: Element) -> tuple[Columns, int]:
    """The element's columns, and where it ends."""
    props = element.properties
    least = [(prop.dtype if prop.length is None else prop.length).itemsize for prop in props]
    cut = ShapeError(f"cut off: {len(data):,} bytes cannot hold the {element.count:,} of '{element.name}'")
    if at + element.count * sum(least) > len(data):
        raise cut
    limits.check(element.count, limits.POINTS, f"of '{element.name}'")
    wanted = {i: prop for i, prop in enumerate(props) if element.wants(prop)}
    if all(prop.length is None for prop in props):
        columns: Columns = {
            prop.name: np.ndarray(element.count, prop.dtype, data, at + sum(least[:i]), (sum(least),))
            for i, prop in wanted.items()
        }
        return columns, at + element.count * sum(least)

    layout = np.array([(size, 0 if p.length is None else p.dtype.itemsize) for size, p in zip(least, props)])
    big = any(prop.length is not None and prop.length.str[0] == ">" for prop in props)
    places, columns = np.empty(element.count, np.int64), {}
    for i, prop in list(wanted.items())[:3] or [(0, props[0])]:
        end = _walk(np.frombuffer(data, np.uint8), at, layout, big, i, places)
        if end < 0:
            raise cut
        if wanted and prop.length is not None:
            sizes = _gather(data, prop.length, places).astype(np.int64)
            if sizes.min() < 0 or prop.length.kind == "f":
                raise ShapeError("a face's count of corners is not a whole number above 0")
            limits.check(int(sizes.sum()), 3 * limits.FACES, "corners")
            corners = np.empty(sizes.sum(), prop.dtype)
            step = prop.dtype.itemsize
            copy_runs(np.frombuffer(data, np.uint8), places + least[i], sizes * step, corners.view(np.uint8))
            columns = {"corners": corners, "sizes": sizes}
        elif wanted:
            columns[prop.name] = _gather(data, prop.dtype, places)
    return columns, end


def _gather(data: bytes, dtype: np.dtype, places: np.ndarray) -> np.ndarray:
    """The values that begin at the given bytes, aligned or not."""
    return np.ndarray(len(data) - dtype.itemsize + 1, dtype, data, 0, (1,))[places]


@njit(cache=True, nogil=True)
def _walk(data: np.ndarray, at: int, layout: np.ndarray, big: bool, wanted: int, places: np.ndarray) -> int:
    """Note where one property lies in each record. Returns the end, or -1 if the data ends first.

    `layout` [K, 2] gives each property's bytes (a list's are those of its length) and its items' bytes.
    """
    for record in range(len(places)):
        for k in range(len(layout)):
            size, length = layout[k, 0], 0
            if at + size > len(data):
                return -1
            if k == wanted:
                places[record] = at
            for byte in range(size if layout[k, 1] else 0):
                length = min(length << 8 | data[at + (byte if big else size - 1 - byte)], 1 << 40)
            at += size + length * layout[k, 1]
    return at if at <= len(data) else -1


def _unstrip(strips: Columns) -> np.ndarray:
    """Triangles [F, 3] from strips, in which -1 starts afresh."""
    joined = np.insert(strips["corners"].astype(np.float64), np.cumsum(strips["sizes"]), -1)
    pieces = np.split(joined, np.flatnonzero(joined == -1) + 1)
    return np.concatenate([build.strip(piece[:-1]) for piece in pieces])
