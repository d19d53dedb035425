"""One fast scanner for the text formats: bytes in, rows of numbers out."""

import json
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from gen3d.errors import ShapeError

LF, CR, SPACE, HASH, PLUS, COMMA, MINUS, DOT, SLASH, ZERO, NINE, BACKSLASH, E, F, V = b"\n\r #+,-./09\\efv"
LOWER = 0x20
POWERS = np.array([float(f"1e{n}") for n in range(309)])
LINE = re.compile(rb"[^\r\n]{0,300}")


def as_utf8(data: bytes) -> bytes:
    """Text with no byte-order mark and one byte for each ASCII character."""
    encoding = json.detect_encoding(data)
    return data if encoding == "utf-8" else data.decode(encoding, "replace").encode()


def keyword(word: str) -> int:
    """The number that stands for a row's first word in `Rows.keywords`."""
    return int.from_bytes(word.encode()[-7:], "big")


@dataclass(frozen=True)
class Rows:
    """The R lines that are not blank. Row r is `values[starts[r]:starts[r + 1]]`, with NaN for a word."""

    data: bytes
    values: np.ndarray
    starts: np.ndarray  # [R + 1]
    offsets: np.ndarray  # [R], where each row begins in `data`
    keywords: np.ndarray  # [R], 0 for a row that begins with a number

    def __len__(self) -> int:
        return len(self.offsets)

    def text(self, row: int) -> str:
        """The start of a row, as it was written."""
        line = LINE.match(self.data, self.offsets[row])
        return line[0].decode(errors="replace").strip() if line else ""

    def error(self, row: int, cause: str) -> ShapeError:
        """An error that names and quotes a row's line."""
        feeds, returns, both = (self.data.count(end, 0, self.offsets[row]) for end in (b"\n", b"\r", b"\r\n"))
        return ShapeError(f"line {feeds + returns - both + 1}: {cause}: {self.text(row)[:60]!r}")

    def error_after(self, first: int, index: int, cause: str) -> ShapeError:
        """The error for a row counted from `first`."""
        return self.error(first + index, cause)

    def cut_off(self, cause: str) -> ShapeError:
        """The error for a file that ends too soon."""
        if not len(self):
            return ShapeError(f"cut off: {cause}, and nothing follows the header")
        return self.error(len(self) - 1, f"cut off: {cause}, and the file ends at")

    def lengths(self, at: np.ndarray, rows: np.ndarray, cause: str) -> np.ndarray:
        """The lengths of the lists that begin with one at `values[at]`, and must fit in their `rows`."""
        given = self.values[at]
        sizes = given.astype(np.int64)
        self.require((sizes == given) & (sizes >= 0) & (sizes < self.starts[1:][rows] - at), rows, cause)
        return sizes

    def require(self, good: np.ndarray, rows: np.ndarray, cause: str) -> None:
        """Raise for the first of `rows` [N] that is not `good` [N]."""
        if not good.all():
            raise self.error(rows[good.argmin()], cause)

    @cached_property
    def widths(self) -> np.ndarray:
        """How many values [R] each row holds."""
        return np.diff(self.starts)

    def runs(self, first: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """`values[first[i]:first[i] + sizes[i]]` for each i, joined. The caller has checked that they fit."""
        out = np.empty(sizes.sum())
        copy_runs(self.values, first, sizes, out)
        return out

    def points(self, rows: np.ndarray, columns: tuple[int, ...] = (0, 1, 2)) -> np.ndarray:
        """Three columns [N, 3] of `rows` [N]."""
        low, span = min(columns), max(columns) - min(columns) + 1
        self.require(self.widths[rows] >= low + span, rows, "a coordinate is missing")
        block = self.runs(self.starts[rows] + low, np.full(len(rows), span)).reshape(-1, span)
        return block if columns == (low, low + 1, low + 2) else block[:, np.subtract(columns, low)]


def scan(data: bytes, begin: int = 0, obj: bool = False) -> Rows:
    """Split `data[begin:]` at white space, leaving out `#` comments.

    With `obj`, only `v` and `f` rows are read past their first word. In those a backslash joins
    lines, and a number ends at a slash.
    """
    text = np.frombuffer(data, np.uint8)
    tokens, lines = _count(text[begin:])
    values = np.empty(tokens)
    starts, offsets, keywords = np.empty((3, lines + 1), np.int64)
    count = _scan(text, begin, obj, values, starts, offsets, keywords)
    return Rows(data, values[: starts[count]], starts[: count + 1], offsets[:count], keywords[:count])


@njit(cache=True, nogil=True)
def copy_runs(values: np.ndarray, first: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the runs of `values` that begin at `first` [N] and have `sizes` [N]."""
    at = 0
    for i in range(len(first)):
        for k in range(sizes[i]):
            out[np.uint64(at + k)] = values[np.uint64(first[i] + k)]
        at += sizes[i]


@njit(cache=True, nogil=True)
def _count(text: np.ndarray) -> tuple[int, int]:
    """Upper bounds on the tokens and on the rows."""
    tokens = lines = 1
    for i in range(len(text) - 1):
        this, following = text[i], text[i + 1]
        tokens += (this <= SPACE) & (following > SPACE)
        lines += ((this == LF) | (this == CR)) & (following != LF) & (following != CR)
    return tokens, min(tokens, lines)


@njit(cache=True, nogil=True, inline="always")
def _at(text: np.ndarray, i: int) -> int:
    """The byte at `i`, or a line end past the text. An unsigned index spares the wrap-around test."""
    return int(text[np.uint64(i)]) if i < len(text) else LF


@njit(cache=True, nogil=True, error_model="numpy")
def _scan(
    text: np.ndarray,
    i: int,
    obj: bool,
    values: np.ndarray,
    starts: np.ndarray,
    offsets: np.ndarray,
    keywords: np.ndarray,
) -> int:
    rows = count = 0
    fresh, joined = True, False
    while i < len(text):
        c = _at(text, i)
        if c <= SPACE:
            if (c == LF) | (c == CR):
                fresh = not joined
                joined &= (c == CR) & (_at(text, i + 1) == LF)
            i += 1
            continue
        skip = c == HASH
        if not skip:
            begin, negative = i, c == MINUS
            if negative | (c == PLUS):
                i += 1
            mantissa = digits = exponent = fraction = 0
            while True:
                c = _at(text, i)
                if ZERO <= c <= NINE:
                    digits += 1
                    if mantissa < 10**17:
                        mantissa = mantissa * 10 + c - ZERO
                        exponent -= fraction
                    else:
                        exponent += 1 - fraction
                elif ((c == DOT) | (c == COMMA)) & (fraction == 0):
                    fraction = 1
                else:
                    break
                i += 1
            if (c | LOWER == E) & (digits > 0):
                sign = _at(text, i + 1)
                i += 2 if (sign == MINUS) | (sign == PLUS) else 1
                power = digits = 0
                c = _at(text, i)
                while ZERO <= c <= NINE:
                    power = min(power * 10 + c - ZERO, 9999)
                    digits += 1
                    i += 1
                    c = _at(text, i)
                exponent += -power if sign == MINUS else power
            value = float(-mantissa if negative else mantissa)
            if exponent:
                scale = POWERS[min(abs(exponent), 308)]
                value = value / scale if exponent < 0 else value * scale
            word = 0
            if (c > SPACE) | (digits == 0):
                if (digits == 0) | (not ((c == HASH) | (obj & ((c == SLASH) | (c == BACKSLASH))))):
                    value = np.nan
                while (c > SPACE) & (c != HASH):
                    joined = obj & (c == BACKSLASH) & (not fresh)
                    i += 1
                    c = _at(text, i)
                if joined & (i == begin + 1):
                    continue
                if fresh & (value != value):
                    for k in range(max(begin, i - 7), i):
                        word = word << 8 | _at(text, k) | LOWER
            else:
                joined = False
            if fresh:
                starts[rows], offsets[rows], keywords[rows] = count, begin, word
                rows += 1
                fresh = False
                skip = obj & (word != V) & (word != F)
            values[count] = value
            count += 1
        while skip & (c != LF) & (c != CR):
            i += 1
            c = _at(text, i)
    starts[rows] = count
    return rows
