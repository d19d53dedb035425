"""A command's result as JSON, or as text for people."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from rich.cells import cell_len

LONGEST_LIST = 8
LONGEST_TABLE = 40


def printable(text: str) -> str:
    """Spell out control characters, so that a file's name cannot steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def as_json(result: Any) -> str:
    """Strict JSON, in which a number that is not finite becomes null."""
    return json.dumps(json.loads(json.dumps(result), parse_constant=lambda _: None), indent=1)


def _title(key: Any) -> str:
    return str(key).replace("_", " ") if str(key).isidentifier() else printable(str(key))


def _cell(value: Any) -> str:
    """One value on one line."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.1f}".removesuffix(".0")
    if isinstance(value, dict):
        return ", ".join(f"{_title(key)} {_cell(item)}" for key, item in value.items()) or "none"
    if isinstance(value, list | tuple):
        shown = [f"({_cell(item)})" if _is_nested(item) else _cell(item) for item in value[:LONGEST_LIST]]
        more = f" and {len(value) - len(shown)} more" if len(value) > len(shown) else ""
        return ", ".join(shown) + more or "none"
    return printable(str(value))


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict | list | tuple)


def _aligned(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    widths = [max(map(cell_len, column)) for column in zip(*rows)]
    padded = ((cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths)) for row in rows)
    return [indent + "  ".join(row).rstrip() for row in padded]


def _table(records: Sequence[dict[str, Any]], indent: str) -> list[str]:
    keys = list(dict.fromkeys(key for record in records for key in record))
    rows = [[_cell(record.get(key)) for key in keys] for record in records[:LONGEST_TABLE]]
    more = [f"{indent}and {len(records) - len(rows)} more (--json lists all)"] * (len(records) > len(rows))
    return _aligned([list(map(_title, keys)), *rows], indent) + more


def _are_records(items: Any) -> bool:
    return bool(items) and all(isinstance(item, dict) for item in items)


def _fields(result: dict[str, Any], indent: str = "") -> Iterator[str]:
    width = max((cell_len(_title(key)) for key in result), default=0)
    for key, value in result.items():
        title, inner = indent + _title(key), indent + "  "
        if isinstance(value, list) and _are_records(value):
            yield from (title, *_table(value, inner))
        elif isinstance(value, dict) and _are_records(value.values()):
            yield from (title, *_table([{"": name} | row for name, row in value.items()], inner))
        elif isinstance(value, dict) and value:
            yield from (title, *_fields(value, inner))
        else:
            yield f"{title}{' ' * (width - cell_len(_title(key)))}  {_cell(value)}"


def _search(result: dict[str, Any]) -> Iterator[str]:
    for query, hits in result.items():
        rows = [(f"{n:>3}", f"{hit['score']:.3f}", printable(hit["name"])) for n, hit in enumerate(hits, 1)]
        yield from (printable(query), *_aligned([("  #", "score", "name"), *rows]), "")


def _duplicates(result: dict[str, Any]) -> Iterator[str]:
    groups = result["groups"]
    for number, group in enumerate(groups, 1):
        rows = [(f"{scale:.6g}", printable(name)) for name, scale in zip(group["names"], group["scales"])]
        yield f"Group {number}" + (": leaks across the split" if group["leaks"] else "")
        yield from (*_aligned([("scale", "name"), *rows], "  "), "")
    if unchecked := result["unchecked"]:
        rows = [(printable(item["name"]), printable(item["reason"])) for item in unchecked]
        yield from ("Not checked", *_aligned(rows, "  "), "")
    files, leaks = sum(len(group["names"]) for group in groups), sum(group["leaks"] for group in groups)
    summary = f"Groups: {len(groups)}, holding {files} files." + f" Groups that leak: {leaks}." * (leaks > 0)
    yield f"{summary} Nothing was deleted." if groups else "No duplicates found."


OWN_LAYOUTS = {"search": _search, "duplicates": _duplicates}


def as_text(command: str, result: dict[str, Any] | None) -> str:
    """The result for people. A "text" key stands for the rest; "next" lists commands to try."""
    if result is None:
        return ""
    if command in OWN_LAYOUTS:
        return "\n".join(OWN_LAYOUTS[command](result)).rstrip()
    rest = {key: value for key, value in result.items() if key != "next"}
    lines = list(map(printable, result["text"].splitlines()) if "text" in result else _fields(rest))
    if result.get("next"):
        lines += ["", "Next, try:", *(f"  {printable(line)}" for line in result["next"])]
    return "\n".join(lines)
