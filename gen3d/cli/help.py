"""The help pages, made from the commands' signatures and docstrings."""

import shutil
import textwrap
from collections.abc import Iterable

import gen3d
from gen3d.cli.signatures import Command, Option, dashed, describe

LEFT = 24  # the width of the column of names


def _spelled(option: Option) -> str:
    if option.choices and "str" not in option.types:
        value = "|".join(map(str, option.choices))
    elif option.types & {"int", "float"} and not option.positional:
        value = "N"
    else:
        value = option.name.upper()
    if option.positional:
        return value
    if option.is_switch:
        return f"--no-{dashed(option.name)}" if option.default else option.flag
    return f"{option.flag} {value}"


def _meaning(option: Option) -> str:
    if option.default is None or option.is_switch:
        return option.meaning
    return f"{option.meaning} Default: {option.default}."


def _listing(rows: Iterable[tuple[str, str]]) -> str:
    width = max(60, min(110, shutil.get_terminal_size().columns)) - LEFT
    margin = "\n" + " " * LEFT
    lines = []
    for name, meaning in rows:
        start = f"  {name}".ljust(LEFT) if len(name) < LEFT - 3 else f"  {name}{margin}"
        lines.append(start + margin.join(textwrap.wrap(meaning, width, break_on_hyphens=False)))
    return "\n".join(lines)


def usage(command: Command) -> str:
    """One line with the command's positional arguments and required flags."""
    shown = [option for option in command.options if option.positional or option.required]
    words = [_spelled(option) if option.required else f"[{_spelled(option)}]" for option in shown]
    return " ".join(["gen3d", dashed(command.name), *words, "[options]"])


def command_help(command: Command) -> str:
    """What `gen3d COMMAND --help` prints."""
    options = _listing((_spelled(option), _meaning(option)) for option in command.options)
    example = textwrap.indent(command.example, "  ")
    return f"Usage: {usage(command)}\n\n{command.description}\n\n{options}\n\nExample:\n{example}"


def overview() -> str:
    """What `gen3d --help` prints."""
    commands = _listing((dashed(name), describe(name).description.split("\n")[0]) for name in gen3d.COMMANDS)
    return (
        "Usage: gen3d COMMAND [arguments] [--json]\n\n"
        f"Learn from a folder of 3D shapes with no labels.\n\n{commands}\n\n"
        "Start with `gen3d demo`. `gen3d COMMAND --help` explains each option and gives an example.\n"
        "`gen3d --version` prints the version."
    )
