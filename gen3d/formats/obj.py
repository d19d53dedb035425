"""Wavefront OBJ. Only positions and faces count, so no material or texture is opened."""

import numpy as np

from gen3d.errors import ShapeError
from gen3d.formats import build
from gen3d.formats.shapes import Shape
from gen3d.formats.text import Rows, as_utf8, keyword, scan


def parse(data: bytes) -> Shape:
    """The mesh in an OBJ file, or its points if it has no faces."""
    rows = scan(as_utf8(data), obj=True)
    vertex_rows, face_rows, surfaces = (
        np.flatnonzero(rows.keywords == keyword(word)) for word in ("v", "f", "surf")
    )
    if len(surfaces):
        raise rows.error(surfaces[0], "free-form surfaces are not read. Export them as polygons")
    if not len(vertex_rows):
        cause = "not an OBJ mesh: it has no 'v' lines"
        raise rows.error(0, f"{cause}, and begins") if len(rows) else ShapeError(cause)
    vertices = rows.points(vertex_rows, (1, 2, 3))
    sizes = rows.widths[face_rows] - 1
    rows.require(sizes >= 3, face_rows, "cut off: a face needs three corners")
    _check_whole(rows, face_rows)
    corners = rows.runs(rows.starts[face_rows] + 1, sizes)
    backward = corners < 0
    if backward.any():
        corners[backward] += np.repeat(np.searchsorted(vertex_rows, face_rows), sizes)[backward] + 1
    corners -= 1
    return build.mesh(
        vertices,
        corners,
        sizes,
        blame_vertex=lambda vertex, cause: rows.error(vertex_rows[vertex], cause),
        blame_face=lambda face, cause: rows.error(face_rows[face], f"{cause}, which count from 1"),
    )


def _check_whole(rows: Rows, face_rows: np.ndarray) -> None:
    """OBJ has no counts, so a cut shows only in what it leaves behind."""
    if rows.data.endswith(bytes(16)):
        raise rows.cut_off("zero bytes stand for the rest")
    if not len(face_rows):
        if (rows.keywords == keyword("vt")).any():
            raise rows.cut_off("it has texture coordinates but no faces")
    elif face_rows[-1] == len(rows) - 1 and rows.data[-1] > ord(" "):
        words = rows.data[rows.offsets[-1] :].partition(b"#")[0].split()
        if len({(word.count(b"/"), word.endswith(b"/")) for word in words[-2:] if word != b"\\"}) > 1:
            raise rows.cut_off("the last corner is unfinished")
