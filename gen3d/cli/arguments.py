"""Check a command's words before anything runs. All of fire's traps are closed here.

Left alone, fire runs a command before it notices a mistyped flag, reads the path `1e5` as a number
and `a,b` as a tuple, cuts `run#2` short, takes `false` for true, lets a switch swallow the next
word, and keeps only the last of a repeated flag.
"""

import math
import re
from collections import deque
from typing import Any

from gen3d.cli.help import usage
from gen3d.cli.signatures import Command, Option, dashed
from gen3d.errors import Gen3dError, unknown

TRUTHS = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}
LISTS = {"Sequence", "Mapping"}  # given as `a,b`, so repeating the flag adds to them


def _convert(option: Option, text: str) -> Any:
    """The value that `text` stands for. Wherever a string will do, it stays as typed."""
    if not text:
        raise Gen3dError(f"{option.label} needs a value.")
    if option.is_switch:
        if text.lower() not in TRUTHS:
            raise Gen3dError(f"{option.label} is true or false, not '{text}'.")
        return TRUTHS[text.lower()]
    if "str" in option.types:
        return text
    if option.choices:
        choices = {str(choice): choice for choice in option.choices}
        if text not in choices:
            raise unknown(option.label, text, choices)
        return choices[text]
    kind, wanted = (float, "a number") if "float" in option.types else (int, "a whole number")
    try:
        if math.isfinite(number := kind(text)):
            return number
    except (ValueError, OverflowError):
        pass
    raise Gen3dError(f"{option.label} takes {wanted}, not '{text}'.")


def _read_flag(command: Command, word: str, rest: deque[str]) -> tuple[Option, str]:
    """The option that `word` names and its text, which may be taken from the words that follow."""
    typed, equals, text = word.partition("=")
    flags = {option.flag: option for option in command.options}
    negated = flags.get(re.sub("^--no-?", "--", dashed(typed)))
    option = flags.get(dashed(typed))
    if option is None:
        if negated and negated.is_switch and not equals:
            return negated, "false"
        raise unknown("option", typed, (flag for flag in flags if not flags[flag].positional))
    if equals:
        return option, text
    if option.is_switch:
        return option, rest.popleft() if rest and rest[0].lower() in ("true", "false") else "true"
    return option, rest.popleft() if rest and not rest[0].startswith("--") else ""


def parse(command: Command, words: list[str]) -> dict[str, Any]:
    """The keyword arguments that `words` give to `command`."""
    values: dict[str, Any] = {}
    loose: list[str] = []
    rest = deque(words)
    while rest:
        word = rest.popleft()
        if word == "--":
            loose += rest
            break
        if not re.match(r"--|-[A-Za-z]", word):
            loose.append(word)
            continue
        option, text = _read_flag(command, word, rest)
        value = _convert(option, text)
        if option.name in values and option.types & LISTS:
            value = f"{values[option.name]},{value}"
        elif values.get(option.name, value) != value:
            raise Gen3dError(f"{option.flag} is given twice, with different values.")
        values[option.name] = value

    places = [option for option in command.options if option.positional and option.name not in values]
    if len(loose) > len(places):
        raise Gen3dError(f"'{loose[len(places)]}' is one argument too many. Usage: {usage(command)}")
    values |= {option.name: _convert(option, word) for option, word in zip(places, loose)}
    if missing := [
        option.label for option in command.options if option.required and option.name not in values
    ]:
        raise Gen3dError(f"Missing {' and '.join(missing)}. Usage: {usage(command)}")
    return values
