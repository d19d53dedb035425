"""Geomview's OFF, with its C, N and ST variants and ModelNet's glued header."""

import re
from functools import partial

import numpy as np

from gen3d.errors import ShapeError
from gen3d.formats import build
from gen3d.formats.shapes import Shape
from gen3d.formats.text import Rows, as_utf8, scan

GAP = rb"(?:\s|#[^\r\n]*+)"
HEADER = re.compile(
    rb"%s*+(?:(?:ST)?C?N?OFF)?%s*+(\d{1,18})%s++(\d{1,18})(?![^\s#])(?:[ \t]+(\d{1,18}))?" % (GAP, GAP, GAP),
    re.I,
)


def parse(data: bytes) -> Shape:
    """The mesh in an OFF file, or its points if it has no faces."""
    data = as_utf8(data)
    header = HEADER.match(data)
    if not header:
        start = scan(data[:65536])
        cause = "expected a text OFF header in three dimensions, with counts of vertices and faces"
        raise start.error(0, cause) if len(start) else ShapeError(cause)
    vertices, faces, edges = (int(count or 0) for count in header.groups())
    if 2 * (vertices + faces) > len(data):
        raise scan(data[: header.end()], header.start(1)).error(
            0, f"cut off: {len(data):,} bytes cannot hold {vertices:,} vertices and {faces:,} faces"
        )
    rows = scan(data, header.end())
    if len(rows) < vertices + faces or (vertices and rows.starts[1] < 3):
        return _free_form(rows, vertices, faces)
    if len(rows) - vertices - faces not in (0, edges) and not rows.keywords[vertices + faces]:
        raise rows.error(
            vertices + faces, f"more follows the header's {vertices:,} vertices and {faces:,} faces"
        )

    points = rows.points(np.arange(vertices))
    face_rows = np.arange(vertices, vertices + faces)
    first = rows.starts[vertices : vertices + faces]
    sizes = rows.lengths(first, face_rows, "expected a face: a count, then that many indices")
    return build.mesh(
        points,
        rows.runs(first + 1, sizes),
        sizes,
        blame_vertex=rows.error,
        blame_face=partial(rows.error_after, vertices),
    )


def _free_form(rows: Rows, vertices: int, faces: int) -> Shape:
    """The format lets lines break anywhere. That is trusted only if the numbers come out even."""
    at, first = 3 * vertices, list[int]()
    while len(first) < faces and at < len(rows.values) and 0 < rows.values[at] < len(rows.values):
        first.append(at)
        at += 1 + int(rows.values[at])
    if len(first) < faces or at != len(rows.values):
        raise rows.cut_off(f"the header gives {vertices:,} vertices and {faces:,} faces")
    sizes = rows.values[first].astype(np.int64)
    corners = rows.runs(np.array(first, np.int64) + 1, sizes)
    return build.mesh(rows.values[: 3 * vertices].reshape(-1, 3), corners, sizes)
