"""What each command takes, read from its source, so that help and checking import nothing heavy."""

import ast
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gen3d import COMMANDS
from gen3d.errors import unknown


@dataclass(frozen=True)
class Option:
    """One parameter. `types` names the members of its annotation's union, such as "int" or "None"."""

    name: str
    meaning: str
    types: frozenset[str]
    choices: tuple[Any, ...] = ()
    positional: bool = False
    required: bool = False
    default: Any = None

    @property
    def flag(self) -> str:
        return "--" + dashed(self.name)

    @property
    def label(self) -> str:
        return self.name.upper() if self.positional else self.flag

    @property
    def is_switch(self) -> bool:
        return self.types - {"None"} == {"bool"}


@dataclass(frozen=True)
class Command:
    """A function of `gen3d.commands`, as the command line shows it."""

    name: str
    description: str
    options: tuple[Option, ...]
    example: str


JSON = Option("json", "Print the result as one JSON value.", frozenset({"bool"}))


def dashed(name: str) -> str:
    return name.replace("_", "-")


@cache
def _statements(module: str) -> list[ast.stmt]:
    spec = find_spec(module)
    assert spec and spec.origin, f"{module} is missing"
    return ast.parse(Path(spec.origin).read_bytes()).body


def _definition(module: str, name: str) -> tuple[str, Any]:
    """The function, class or value that `name` means in `module`, and its home. None if not ours."""
    for node in _statements(module):
        match node:
            case ast.FunctionDef(name=found) | ast.ClassDef(name=found) if found == name:
                return module, node
            case ast.Assign(targets=[ast.Name(found)]) | ast.AnnAssign(target=ast.Name(found)) if (
                found == name
            ):
                return module, node.value
            case ast.ImportFrom(module=str(home)) if home.startswith("gen3d."):
                if name in (alias.name for alias in node.names):
                    return _definition(home, name)
    return module, None


def _members(module: str, node: Any) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Each member of an annotation's union: its name, and its values if it is a `Literal`."""
    match node:
        case ast.BinOp(left=left, right=right):
            yield from _members(module, left)
            yield from _members(module, right)
        case ast.Subscript(value=ast.Name("Literal"), slice=values):
            listed = ast.literal_eval(values)
            yield "Literal", listed if isinstance(listed, tuple) else (listed,)
        case ast.Subscript(value=ast.Name("Required" | "NotRequired"), slice=inner):
            yield from _members(module, inner)
        case ast.Subscript(value=generic):
            yield ast.unparse(generic), ()
        case ast.Name(name) if isinstance((alias := _definition(module, name))[1], ast.expr):
            yield from _members(*alias)
        case ast.Attribute(value=ast.Name(owner), attr=name):  # after `from gen3d import owner`
            yield from _members(f"gen3d.{owner}", ast.Name(name))
        case _:
            yield ast.unparse(node), ()


def _sections(node: ast.FunctionDef | ast.ClassDef) -> dict[str, str]:
    """A Google-style docstring's sections by title. The text before them is under ""."""
    first, *rest = re.split(r"^([A-Z]\w+):$", ast.get_docstring(node) or "", flags=re.MULTILINE)
    return {
        title: textwrap.dedent(text).strip() for title, text in zip(["", *rest[::2]], [first, *rest[1::2]])
    }


def _option(module: str, owner: Any, name: str, annotation: Any, **usage: Any) -> Option:
    """The parameter `name` of a function or TypedDict `owner`, whose `Args:` give its meaning."""
    entry = re.search(rf"^{name}:(.*(?:\n .*)*)", _sections(owner).get("Args", ""), re.MULTILINE)
    members = list(_members(module, annotation))
    return Option(
        name,
        " ".join(entry[1].split()) if entry else "",
        frozenset(kind for kind, _ in members),
        tuple(value for _, values in members for value in values),
        **usage,
    )


def _options(module: str, function: ast.FunctionDef) -> Iterator[Option]:
    args = function.args
    no_defaults = [None] * (len(args.args) - len(args.defaults))
    for arg, default in zip(args.args + args.kwonlyargs, [*no_defaults, *args.defaults, *args.kw_defaults]):
        value = _definition(module, default.id)[1] if isinstance(default, ast.Name) else default
        usage = {"positional": arg in args.args, "required": default is None}
        shown = value.value if isinstance(value, ast.Constant) else None
        yield _option(module, function, arg.arg, arg.annotation, default=shown, **usage)
    match args.kwarg:
        case ast.arg(annotation=ast.Subscript(slice=ast.Name(shared))):  # **options: Unpack[shared]
            home, fields = _definition(module, shared)
            for field in fields.body:
                if isinstance(field, ast.AnnAssign):
                    required = ast.unparse(field.annotation).startswith("Required[")
                    yield _option(
                        home, fields, ast.unparse(field.target), field.annotation, required=required
                    )


def describe(typed: str) -> Command:
    """The command of this name, which may have dashes or underscores."""
    name = typed.replace("-", "_")
    if name not in COMMANDS:
        raise unknown("command", typed, map(dashed, COMMANDS))
    module, function = _definition(COMMANDS[name], name)
    sections = _sections(function)
    return Command(name, sections[""], (*_options(module, function), JSON), sections.get("Example", ""))
