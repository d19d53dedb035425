"""The command line: check the arguments, call the API through fire, print the result."""

import io
import os
import sys
from collections.abc import Sequence
from typing import Any

import gen3d
from gen3d.cli.arguments import parse
from gen3d.cli.help import command_help, overview
from gen3d.cli.printing import as_json, as_text, printable
from gen3d.cli.signatures import describe
from gen3d.errors import Gen3dError

HELP = {"-h", "--help"}


def _call(name: str, values: dict[str, Any]) -> Any:
    """Run a command. Fire sees only checked names and Python literals, so it has nothing to guess."""
    import fire

    from gen3d.console import stderr

    stderr.quiet = _rank() != "0"
    literals = [f"--{key}={value!r}" for key, value in values.items()]
    return fire.Fire(getattr(gen3d, name), command=literals, name="gen3d", serialize=lambda _: None)


def _rank() -> str:
    return os.environ.get("RANK", "0") if "WORLD_SIZE" in os.environ else "0"


def _answer(words: list[str]) -> str:
    """What the command line `words` prints on stdout."""
    options = words[: words.index("--")] if "--" in words else words
    if "--version" in options:
        return f"gen3d {gen3d.__version__}"
    name = next((word for word in words if word not in {*HELP, "help", "--json"}), None)
    if name is None:
        return overview()
    command = describe(name)
    if words[0] == "help" or HELP.intersection(options):
        return command_help(command)
    words.remove(name)
    values = parse(command, words)
    wants_json = values.pop("json", False)
    result = _call(command.name, values)
    return as_json(result) if wants_json else as_text(command.name, result)


def _fail(message: str, code: int) -> int:
    """Every rank says why it stops: the cause may be one that rank 0 never meets."""
    who = "gen3d" if _rank() == "0" else f"gen3d (rank {_rank()})"
    print(f"{who}: " + "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return code


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command line and return the exit code: 0, 2 for a mistake, 130 after Ctrl-C."""
    # By default an idle thread spins for so long that training beside any other program is ten times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        answer = _answer(list(sys.argv[1:] if argv is None else argv))
        if answer and _rank() == "0":
            print(answer, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again on exit
    except Gen3dError as error:
        return _fail(str(error), 2)
    except OSError as error:
        path = error.filename2 or error.filename
        return _fail(f"{path}: {error.strerror}." if path else f"{error.strerror or error}.", 2)
    except KeyboardInterrupt:
        return _fail("Stopped.", 130)
    return 0
