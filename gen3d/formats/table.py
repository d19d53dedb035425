"""Points in columns: XYZ, PTS, TXT and CSV, as scanners and spreadsheets write them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from gen3d.errors import ShapeError
from gen3d.formats import build, limits
from gen3d.formats.shapes import Shape
from gen3d.formats.text import as_utf8, scan

SAMPLE_BYTES, SAMPLE_LINES = 16384, 60
DELIMITERS = (";", "\t", "|", ",", " ")  # a space stands for any run of white space
LINE = re.compile(rb"([^\r\n]*)(?:\r\n|\r|\n|\Z)")
NUMBER = re.compile(r"[-+]?(?:[0-9][0-9.,]*|[.,][0-9]+)(?:e[-+]?[0-9]+)?|[-+]?(?:nan|inf)", re.I)
DIGIT_GAP = re.compile(r"(?<=[0-9])[ '’\u00a0\u202f](?=[0-9]{3}(?![0-9]))")
GROUPED = {
    mark: re.compile(rf"[-+]?[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})+(?:[{point}][0-9]*)?")
    for mark, point in (",.", ".,")
}
COMMENT = re.compile(r'[ \t"]*(//|%|#(?!N/A|[A-Z/0]+[!?]))')  # a spreadsheet's #N/A is a missing value
SPACED_COMMAS = re.compile(r"[0-9]\s+[-+]?[0-9]+,[0-9]+\s+[-+]?[0-9]")  # as in "1,5 2,5 3,5"
UNIT = re.compile(r"\s*[(\[][^)\]]*[)\]]")
AFFIX = (
    r"(?:(?:pos|position|points?|coords?|coordinate|vertex|p)[ _.:-]?)?(?:{})"
    r"(?:[ _./-]?(?:coord\w*|pos\w*|[mc]?m|in|ft))?"
)
AXES = [
    re.compile(AFFIX.format(names), re.I)
    for names in ("x|easting|points:0", "y|northing|points:1", "z|elevation|points:2")
]
INDEX = re.compile(r"|#|id|index|no\.?|nr\.?|n|name|point|unnamed: 0", re.I)


@dataclass(frozen=True)
class Layout:
    """How a table is laid out, judged from its first lines."""

    delimiter: str
    columns: tuple[int, ...]
    width: int  # cells in the first row of points
    line: int  # that row's line, from 1
    begin: int  # and its first byte
    above: list[str]  # the lines before it
    header: list[str]
    named: bool  # whether the header names x, y and z


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return [cell.strip('"') for cell in line.partition("#")[0].split()]
    cells = (
        next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        if '"' in line
        else line.split(delimiter)
    )
    return [cell.strip() for cell in cells]


def _plain(cell: str) -> str:
    """A number without a comment after it, the gaps that group its digits, or a typographer's minus."""
    return DIGIT_GAP.sub("", cell.partition("#")[0].strip().lstrip("'").replace("−", "-"))


def _is_blank(line: str) -> bool:
    return not line.strip(' \t,;|"\u00a0\x1a') or bool(COMMENT.match(line))


def _dialect(line: str) -> tuple[str, int] | None:
    """The first delimiter that gives three numbers, and the column of the first."""
    for delimiter in DELIMITERS:
        numbers = [i for i, cell in enumerate(_cells(line, delimiter)) if NUMBER.fullmatch(_plain(cell))]
        if len(numbers) < 3 or (delimiter == "," and SPACED_COMMAS.search(line)):
            continue
        if (
            delimiter != "\t" or "\t\t" not in line.strip() or numbers[-1] - numbers[-3] == 2
        ):  # not mere alignment
            return delimiter, numbers[0]
    return None


def _named_columns(header: list[str]) -> tuple[int, ...]:
    found = [[i for i, name in enumerate(header) if axis.fullmatch(name)] for axis in AXES]
    return tuple(columns[0] for columns in found) if all(found) else ()


def _header(line: str, delimiter: str) -> list[str]:
    return _cells(UNIT.sub("", re.sub(r"^\s*(#(?![,;\t])|//|%) *", "", line)), delimiter)


def layout(data: bytes) -> Layout | None:
    """The layout that most of the first lines share, or None if they hold no points. `data` is UTF-8."""
    found = list(islice(LINE.finditer(data, 0, SAMPLE_BYTES), 4 * SAMPLE_LINES))
    lines = [match[1].decode(errors="replace") for match in found]
    filled = list(islice((i for i, line in enumerate(lines) if not _is_blank(line)), SAMPLE_LINES))
    dialects = {i: dialect for i in filled if (dialect := _dialect(lines[i]))}
    if not dialects:
        return None
    if {("\t", 0), (" ", 0)} <= set(dialects.values()):
        dialects = {i: (" " if mark == "\t" else mark, column) for i, (mark, column) in dialects.items()}
    (delimiter, column), _ = Counter(reversed(dialects.values())).most_common(1)[0]
    first = next(i for i, dialect in dialects.items() if dialect == (delimiter, column))
    cells = _cells(lines[first], delimiter)
    width = len(cells)
    named = _header_line(lines[: first + 1], delimiter, width)
    if named is not None:
        header = _header(lines[named], delimiter)
        first = next((i for i, (mark, _) in dialects.items() if i > named and mark == delimiter), first)
    elif delimiter == "," and cells == list(map(str, range(width))) and "." in "".join(lines):
        header, first = cells, first + 1  # the column numbers that pandas writes
    else:
        above = [_header(lines[i], delimiter) for i in filled if i < first and delimiter != " "]
        header = above[-1] if above and len(above[-1]) == width and all(above[-1][1:]) else []
    for i in (i for i in filled if (-1 if named is None else named) < i < first):
        cells = _cells(lines[i], delimiter)
        numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
        numbered = [cell for cell in cells if cell] == list(map(str, range(numbers))) and cells == header
        if numbers >= 2 and not numbered and (named is not None or numbers >= len(cells) - 1):
            raise _error(i + 1, lines[i], "expected three coordinates")
    column = max(column, int(width > 3 and bool(header and INDEX.fullmatch(header[0]))))
    columns = _named_columns(header) or (column, column + 1, column + 2)
    return Layout(
        delimiter, columns, width, first + 1, found[first].start(), lines[:first], header, named is not None
    )


def _header_line(lines: list[str], delimiter: str, width: int) -> int | None:
    """The line that names x, y and z. A comment or a title counts only if it has a name for each column."""
    headers = {i: _header(line, delimiter) for i, line in enumerate(lines)}
    naming = [i for i, header in headers.items() if _named_columns(header)]
    for i in naming:
        if len(headers[i]) == width:
            return i
    for i in (i for i in naming if not _is_blank(lines[i])):
        if delimiter == " " and _named_columns(headers[i]) != (0, 1, 2):
            raise _error(i + 1, lines[i], f"this header does not have one word for each of {width} columns")
        return i
    return None


def holds_points(head: bytes) -> bool:
    """Whether a TXT or CSV file that begins so is points, and not notes or a list of names.

    Raises ShapeError for a table of numbers that may be either.
    """
    head = as_utf8(head)
    lines = [
        line for line in head.decode(errors="replace").splitlines()[:SAMPLE_LINES] if not _is_blank(line)
    ][-8:]
    if 2 * sum(_dialect(line) is not None for line in lines) < len(lines) or not (found := layout(head)):
        return False
    if found.named or not any(map(str.isalpha, "".join(found.header))):
        return found.named or found.columns[0] == 0 or bool(found.header)
    raise ShapeError("it is a table of numbers, but its header does not name columns x, y and z")


def _error(number: int, line: str, cause: str) -> ShapeError:
    return ShapeError(f"line {number}: {cause}: {line.strip()[:60]!r}")


def parse(data: bytes, counted: bool = False) -> Shape:
    """The points in a table. With `counted`, as in PTS, a line of one number counts those that follow."""
    data = as_utf8(data)
    found = layout(data)
    if found is None:
        first = data[:200].decode(errors="replace").splitlines() or [""]
        raise _error(1, first[0], "found no rows of three numbers, in a file that begins")
    counts = [int(line.strip()) for line in found.above if counted and line.strip().isdecimal()][-1:]
    points = _plain_points(data, found)
    if points is None:
        points = _numbers(list(_spelled_rows(data, found, counts if counted else None)))
    if counts and sum(counts) != len(points):
        raise ShapeError(
            f"line {found.line - 1}: cut off or miscounted: {len(points):,} of {sum(counts):,} points"
        )
    cloud = build.cloud(points)
    numbering = points[0, 0] in (0, 1) and len(points) > 4 and (np.diff(points[:, 0]) == 1).all()
    if numbering and found.width > 3 and found.columns[0] == 0 and not found.named:
        raise ShapeError(
            f"line {found.line}: the first column may number the rows. Add a header that names x, y and z"
        )
    return cloud


def _plain_points(data: bytes, found: Layout) -> np.ndarray | None:
    """The points [P, 3] of a table that is nothing but full rows of plain numbers: the fast way."""
    body = data[found.begin :].replace(found.delimiter.encode(), b" ")
    if (
        b"," in body
        or (found.header and len(found.header) != found.width)
        or max(found.columns) >= found.width
    ):
        return None
    rows = scan(body)
    if not len(rows) or (rows.widths != found.width).any():
        return None
    if found.delimiter != " " and data.count(found.delimiter.encode(), found.begin) != len(rows) * (
        found.width - 1
    ):
        return None
    points = rows.points(np.arange(len(rows)), found.columns)
    return points if (np.abs(points) <= limits.COORDINATE).all() else None


def _spelled_rows(data: bytes, found: Layout, counts: list[int] | None) -> Iterator[tuple[int, str]]:
    """Each coordinate's line and text, three to a point. Further lines of counts are added to `counts`."""
    lines = data[found.begin :].splitlines()
    model = _cells(lines[0].decode(errors="replace"), found.delimiter)
    for number, raw in enumerate(lines, found.line):
        line = raw.decode(errors="replace")
        if _is_blank(line):
            continue
        if counts is not None and line.strip().isdecimal():
            counts.append(int(line.strip()))
            continue
        cells = _cells(line, found.delimiter)
        coordinates = [_plain(cells[column]) for column in found.columns if column < len(cells)]
        if len(coordinates) < 3 or not all(map(NUMBER.fullmatch, coordinates)):
            if found.header and _header(line, found.delimiter) == found.header:
                continue
            raise _error(number, line, "expected three coordinates")
        width = len(found.header) or found.width
        if any(NUMBER.fullmatch(cell) for cell in cells[width:]):
            raise _error(
                number, line, f"more than {width} values. With decimal commas, separate by semicolons"
            )
        unfinished = not found.header or (number == found.line + len(lines) - 1 and data[-1:] not in b"\r\n")
        if unfinished and any(map(NUMBER.fullmatch, model[len(cells) :])):
            raise _error(number, line, f"cut off: fewer than {found.width} values")
        for coordinate in coordinates:
            yield number, coordinate


def _numbers(cells: list[tuple[int, str]]) -> np.ndarray:
    """Points [P, 3], with one decimal mark for the whole table: the one that its cells prove."""
    texts = [text for _, text in cells]
    commas = [(number, text) for number, text in cells if "," in text]
    if commas:
        # A mark is decimal if some cell cannot be using it to group thousands.
        comma, dot = (
            any(mark in text and not GROUPED[mark].fullmatch(text) for text in texts) for mark in ",."
        )
        if comma and dot:
            raise _error(*commas[0], "the table has both decimal commas and decimal points")
        if (
            not (comma or dot)
            and len(commas) < len(texts)
            and all(text.count(",") == 1 for _, text in commas)
        ):
            raise _error(*commas[0], "this comma may be decimal or group thousands. Save with decimal points")
        decimal = comma or (not dot and all(text.count(",") == 1 for _, text in commas))
        texts = [
            text.replace(".", "").replace(",", ".") if decimal else text.replace(",", "") for text in texts
        ]
    values = scan(" ".join(texts).encode()).values
    bad = ~(np.abs(values) <= limits.COORDINATE)
    if bad.any():
        raise _error(*cells[int(bad.argmax())], "a coordinate is not a usable number")
    return values.reshape(-1, 3)
