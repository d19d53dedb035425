"""The Point Cloud Library's PCD: ascii, binary and binary_compressed."""

import re
import struct

import numpy as np
from numba import njit

from gen3d.errors import ShapeError
from gen3d.formats import build, limits
from gen3d.formats.shapes import Shape
from gen3d.formats.text import as_utf8, scan

END = re.compile(rb"[\r\n][ \t]*DATA[ \t]+(ascii|binary_compressed|binary)[ \t]*(?:\r\n|\n|\r)", re.I)
LZF_GROWTH = 88  # three bytes stand for at most 264


def parse(data: bytes) -> Shape:
    """The points in a PCD file. Those at NaN, which mark where a scanner saw nothing, are dropped."""
    data = as_utf8(data)
    end = END.search(data, 0, 65536)
    if not end:
        raise ShapeError("cut off, or not PCD: no line 'DATA ascii', 'binary' or 'binary_compressed'")
    lines = data[: end.start()].decode(errors="replace").lower().splitlines()
    header = {words[0]: words[1:] for words in map(str.split, lines) if words}
    fields = header.get("fields", header.get("columns", []))
    if not {"x", "y", "z"} <= set(fields):
        raise ShapeError("its FIELDS do not include x, y and z")
    axes = [fields.index(axis) for axis in "xyz"]
    repeats = [int(word) for word in header.get("count", ["1"] * len(fields))]
    count = (
        int(header["points"][0]) if "points" in header else int(header["width"][0]) * int(header["height"][0])
    )
    limits.check(count, limits.POINTS, "points")
    if count < 1 or len(repeats) != len(fields) or min(repeats) < 1:
        raise ShapeError("its header gives no points, or a COUNT that does not fit its FIELDS")

    if end[1].lower() == b"ascii":
        points = _text(data, end.end(), count, sum(repeats), tuple(sum(repeats[:axis]) for axis in axes))
    else:
        types = [
            np.dtype(f"<{kind}{size}") for kind, size in zip(header["type"], header["size"], strict=True)
        ]
        widths = [dtype.itemsize * repeat for dtype, repeat in zip(types, repeats, strict=True)]
        packed = end[1].lower() != b"binary"
        body = _unpack(data[end.end() :], count * sum(widths)) if packed else data[end.end() :]
        if len(body) < count * sum(widths):
            raise ShapeError(f"cut off: {len(data):,} bytes cannot hold {count:,} points")
        # Plain data lies point after point, and packed data field after field.
        places = [
            (sum(widths[:i]) * count, widths[i]) if packed else (sum(widths[:i]), sum(widths)) for i in axes
        ]
        columns: list[np.ndarray] = [
            np.ndarray(count, types[i], body, at, (step,)) for i, (at, step) in zip(axes, places)
        ]
        points = np.stack(columns, axis=1, dtype=np.float64)
    return build.cloud(points[~np.isnan(points).any(axis=1)])


def _text(data: bytes, begin: int, count: int, width: int, columns: tuple[int, ...]) -> np.ndarray:
    rows = scan(data, begin)
    if len(rows) < count:
        raise rows.cut_off(f"the header gives {count:,} points")
    if len(rows) > count:
        raise rows.error(count, f"more follows the header's {count:,} points")
    every = np.arange(count)
    rows.require(rows.widths == width, every, f"expected {width} values")
    points = rows.points(every, columns)
    for row in np.flatnonzero(np.isnan(points).any(axis=1)).tolist():
        if "nan" not in rows.text(row).lower():
            raise rows.error(row, "a coordinate is not a number")
    return points


def _unpack(body: bytes, size: int) -> bytes:
    packed, claimed = struct.unpack_from("<II", body.ljust(8))
    if packed > len(body) - 8 or claimed != size or size > LZF_GROWTH * packed:
        raise ShapeError("cut off: its packed data cannot hold the header's points")
    out = np.empty(size, np.uint8)
    if _lzf(np.frombuffer(body, np.uint8, packed, 8), out) != size:
        raise ShapeError("its packed data is damaged")
    return out.tobytes()


@njit(cache=True, nogil=True)
def _lzf(packed: np.ndarray, out: np.ndarray) -> int:
    """Undo LZF. Returns the bytes written, or -1 if anything points out of range."""
    i = at = 0
    while i < len(packed):
        control = int(np.int64(packed[i]))
        literal, long = control < 32, control >> 5 == 7
        taken = control + 2 if literal else 3 if long else 2
        if i + taken > len(packed):
            return -1
        length = control + 1 if literal else (control >> 5) + 2 + (packed[i + 1] if long else 0)
        back = 0 if literal else ((control & 31) << 8) + packed[i + taken - 1] + 1
        if at + length > len(out) or back > at:
            return -1
        for k in range(length):
            out[at + k] = packed[i + 1 + k] if literal else out[at + k - back]
        i, at = i + taken, at + length
    return at
