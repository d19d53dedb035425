"""binvox: a header, then run lengths over cells in x, z, y order."""

import math
import re

import numpy as np

from gen3d.errors import ShapeError
from gen3d.formats import build, limits
from gen3d.formats.shapes import Shape

END = re.compile(rb"\ndata[ \t]*\r?\n")


def parse(data: bytes) -> Shape:
    """The grid in a binvox file, placed by its `translate` and `scale`."""
    end = END.search(data, 0, 65536)
    if not data.startswith(b"#binvox") or not end:
        raise ShapeError("cut off, or not binvox: expected '#binvox', a header, and a line 'data'")
    header = {words[0]: words[1:] for words in map(bytes.split, data[: end.start()].splitlines()) if words}
    sides = [int(word) for word in header.get(b"dim", ())]
    origin = np.array([float(word) for word in header.get(b"translate", (0, 0, 0))])
    if len(sides) != 3 or min(sides) < 1 or len(origin) != 3:
        raise ShapeError("its header needs three sizes after 'dim', and three numbers after 'translate'")
    cells = math.prod(sides)
    limits.check(cells, limits.CELLS, "cells")
    pairs = np.frombuffer(data, np.uint8, (len(data) - end.end()) // 2 * 2, end.end()).reshape(-1, 2)
    held = int(pairs[:, 1].sum(dtype=np.int64))
    if held != cells:
        raise ShapeError(f"{'cut off' if held < cells else 'damaged'}: it holds {held:,} of {cells:,} cells")
    grid = np.repeat(pairs[:, 0] > 0, pairs[:, 1]).reshape(sides).transpose(0, 2, 1)
    return build.grid(grid, origin, float(header[b"scale"][0]) / max(sides) if b"scale" in header else 1.0)
