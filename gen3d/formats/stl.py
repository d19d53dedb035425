"""STL, as text or binary. Stored normals are ignored: the winding says which side is out."""

import re

import numpy as np

from gen3d.errors import ShapeError
from gen3d.formats import build, limits
from gen3d.formats.shapes import Shape
from gen3d.formats.text import as_utf8, keyword, scan

HEADER, RECORD = 84, 50
TEXT = re.compile(rb"\s*(#[^\r\n]*\s+)*solid[^\x00-\x08]*\Z", re.I)
WORDS = re.compile(rb"[ \t](?=(?:facet|outer|vertex|endloop|endfacet|endsolid)\b)", re.I)


def parse(data: bytes) -> Shape:
    """The mesh in an STL file. A binary file's header may begin with 'solid' too."""
    count = int.from_bytes(data[80:HEADER], "little")
    if len(data) != HEADER + RECORD * count and TEXT.match(as_utf8(data[:512])):
        return _text(as_utf8(data))
    held = (len(data) - HEADER) // RECORD
    if count == 0 and len(data) == HEADER + RECORD * held:
        count = held  # a writer that streams cannot go back to fill it in
    if count > held:
        raise ShapeError(f"cut off, or not STL: {len(data):,} bytes cannot hold the header's {count:,} faces")
    if count < held and data[HEADER + RECORD * count :].strip(b"\0\r\n \x1a"):
        raise ShapeError(f"its header gives {count:,} faces, and it holds {held:,}")
    if not count:
        raise ShapeError("it holds no faces")
    limits.check(count, limits.FACES, "faces")
    corners = np.ndarray((count, 9), "<f4", data, HEADER + 12, (RECORD, 4))
    return build.mesh(corners.astype(np.float64).reshape(-1, 3), np.arange(3 * count, dtype=np.int32))


def _text(data: bytes) -> Shape:
    rows = scan(data)
    most = np.where(rows.keywords == keyword("facet"), 5, np.where(rows.keywords == keyword("vertex"), 4, 2))
    named = np.isin(rows.keywords, [keyword("solid"), keyword("endsolid")])
    if len(rows) == 1 or (~named & (rows.widths > most)).any():
        rows = scan(WORDS.sub(b"\n", data))  # the format lets several statements share a line
    if not rows.text(len(rows) - 1).lower().replace(" ", "").startswith("endsolid"):
        raise rows.cut_off("'endsolid' is missing")
    vertex_rows, loop_ends = (
        np.flatnonzero(rows.keywords == keyword(word)) for word in ("vertex", "endloop")
    )
    rows.require(
        vertex_rows < loop_ends.max(initial=0), vertex_rows, "'endloop' is missing after this vertex"
    )
    sizes = np.diff(np.searchsorted(vertex_rows, loop_ends), prepend=0)
    rows.require(sizes >= 3, loop_ends, "a facet needs three vertices")
    return build.mesh(
        rows.points(vertex_rows, (1, 2, 3)),
        np.arange(len(vertex_rows), dtype=np.int32),
        sizes,
        blame_vertex=lambda vertex, cause: rows.error(vertex_rows[vertex], cause),
    )
