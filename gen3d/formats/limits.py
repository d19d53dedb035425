"""How large an input may be. Each limit is checked before the memory is taken."""

import csv
import struct

from gen3d.errors import ShapeError

FILE_BYTES = 3 * 2**30
FACES = 50_000_000
POINTS = 100_000_000
CELLS = 1024**3
PICTURES = 360
PIXELS = 250_000_000  # in all the pictures of one shape
PARTS = 200_000  # placed objects in a scene
HDF5_ROWS = 2_000_000
COORDINATE = 1e30
# Packed data may always grow to FREE_EXPANSION bytes, and past that to EXPANSION times its size.
EXPANSION = 200
FREE_EXPANSION = 64 * 2**20

# What a structure that contradicts itself raises, in a library or on being indexed.
MALFORMED: tuple[type[Exception], ...] = (
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError),
    *(SyntaxError, struct.error, csv.Error),
)
REFUSED: tuple[type[Exception], ...] = (ShapeError, *MALFORMED)


def check(count: int, limit: int, what: str) -> None:
    """Refuse a count past its limit."""
    if count > limit:
        raise ShapeError(f"it has {count:,} {what}, and the limit is {limit:,}")


def check_expansion(packed: int, unpacked: int) -> None:
    """Refuse packed data that would grow too far."""
    check(unpacked, FILE_BYTES, "bytes")
    if unpacked > max(FREE_EXPANSION, EXPANSION * packed):
        raise ShapeError(
            f"it would expand from {packed:,} to {unpacked:,} bytes, and the limit is {EXPANSION} times"
        )
