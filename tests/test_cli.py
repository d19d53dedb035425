"""The command line: each of fire's traps, help, errors and printing."""

import json
import os
import shlex
import subprocess
import sys

import pytest

import gen3d
from gen3d.cli import main
from gen3d.cli.arguments import parse
from gen3d.cli.printing import as_text
from gen3d.cli.signatures import dashed, describe

ECHO = '''
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict, Unpack

from gen3d import storage
from gen3d.errors import Gen3dError
from gen3d.storage import PathLike

Source = Literal["all", "voxels"]
calls = []


class Shared(TypedDict, total=False):
    """Shared options.

    Args:
        classes: Which classes,
            such as: a,b.
    """

    classes: str | Sequence[str] | None
    set: str | Mapping[str, object] | None
    batch_size: int | None
    minutes: float


def echo(
    data: PathLike, more: storage.PathLike | None = None, *, source: Source = "all", resume: bool = False,
    **options: Unpack[Shared],
):
    """Say it back.

    Args:
        source: Where from.

    Example:
        gen3d echo shapes
    """
    calls.append(data)
    errors = {"bad": Gen3dError("No \\x1b[2J good."), "full": OSError(28, "No space left", "a.npz")}
    if data in errors or data == "stop":
        raise errors.get(data, KeyboardInterrupt)
    return {"data": data, "more": more, "source": source, "resume": resume, "nan": float("nan"), **options}
'''


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line that may use `echo`. Gives the exit code, stdout, stderr and echo's calls."""
    (tmp_path / "echo_command.py").write_text(ECHO)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(gen3d.COMMANDS, "echo", "echo_command")

    def run(*words):
        calls = __import__("echo_command").calls
        calls.clear()
        return main(words), *capsys.readouterr(), list(calls)

    return run


def echoed(run, *words):
    code, out, err, _ = run("echo", "--json", *words)
    assert (code, err) == (0, "")
    return json.loads(out, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    "path",
    ["1e5", "2024_01", "1.10", "run#2", "a,b", "None", "[x]", "-", "-1", "a=b", "it's", "C:\\n", "椅\udcff"],
)
def test_paths_stay_as_typed(run, path):
    assert echoed(run, "x", path)["more"] == echoed(run, f"--data={path}")["data"] == path


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--resume x", {"resume": True, "data": "x"}),
        ("x --resume false", {"resume": False, "more": None}),
        ("x --resume=False", {"resume": False}),
        ("x --no-resume", {"resume": False}),
        ("x --classes a,b --classes 1.10", {"classes": "a,b,1.10"}),
        ("x --set a=1 --set=b=2,c=3", {"set": "a=1,b=2,c=3"}),
        ("x --batch_size 8 --minutes -0.5", {"batch_size": 8, "minutes": -0.5}),
        ("--source voxels -- --help -x", {"source": "voxels", "data": "--help", "more": "-x"}),
    ],
)
def test_values_reach_the_function(run, words, expected):
    assert expected.items() <= echoed(run, *words.split()).items()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("ehco x", "Did you mean 'echo'"),
        ("echo x --minuets 1", "Did you mean '--minutes'"),
        ("echo x -r", "Unknown option '-r'"),
        ("echo x --source voxel", "Did you mean 'voxels'"),
        ("echo x --batch-size 1.5", "whole number"),
        ("echo x --minutes nan", "takes a number"),
        ("echo x --classes", "--classes needs a value"),
        ("echo x --classes --resume", "--classes needs a value"),
        ("echo x --resume=maybe", "true or false"),
        ("echo x --minutes 1 --minutes 2", "twice"),
        ("echo x y z", "'z' is one argument too many"),
        ("echo", "Missing DATA"),
    ],
)
def test_a_mistake_stops_before_any_work(run, words, message):
    code, out, err, calls = run(*words.split())
    assert (code, out, calls) == (2, "", [])
    assert message in err and err.count("\n") == 1


@pytest.mark.parametrize("words", ["echo x --help", "echo -h --typo", "help echo", "--help echo"])
def test_help_runs_nothing(run, words):
    code, out, _, calls = run(*words.split())
    assert (code, calls) == (0, [])
    for part in (
        "DATA [MORE]",
        "all|voxels",
        "Where from. Default: all.",
        "classes, such as: a,b.",
        "echo shapes",
    ):
        assert part in out


@pytest.mark.parametrize(
    ("word", "code", "message"),
    [("bad", 2, "No \\x1b[2J good."), ("full", 2, "a.npz: No space left."), ("stop", 130, "Stopped.")],
)
def test_failures_give_one_line(run, word, code, message):
    assert run("echo", word)[:3] == (code, "", f"gen3d: {message}\n")


def test_only_the_first_rank_prints_the_result(run, monkeypatch):
    monkeypatch.setattr("gen3d.console.stderr.quiet", False)
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    assert run("echo", "x") == (0, "", "", ["x"])


@pytest.mark.parametrize("name", list(gen3d.COMMANDS))
def test_every_command_explains_its_options_and_has_an_example_that_parses(name):
    command = describe(name)
    assert [option.name for option in command.options if not option.meaning] == []
    assert all(option.choices or option.types & {"str", "int", "float", "bool"} for option in command.options)
    examples = [shlex.split(line, comments=True) for line in command.example.splitlines()]
    own = [words[2:] for words in examples if words[:2] == ["gen3d", dashed(name)]]
    assert [parse(command, words) for words in own]
    assert getattr(gen3d, name).__name__ == name


def test_help_imports_nothing_heavy():
    script = (
        "import sys, gen3d.cli; gen3d.cli.main([]); gen3d.cli.main(['train-sat', '--help']);"
        "sys.exit(bool({'torch', 'numpy', 'fire'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "duplicates" in done.stdout and "--minutes" in done.stdout


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "gen3d", "--version"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_an_ascii_console_survives_any_name(run, tmp_path):
    script = "import gen3d.cli; gen3d.COMMANDS['echo'] = 'echo_command'; gen3d.cli.main(['echo', '\\u6905'])"
    env = os.environ | {"PYTHONIOENCODING": "ascii", "PYTHONPATH": str(tmp_path)}
    assert b"\\u6905" in subprocess.run([sys.executable, "-c", script], env=env, capture_output=True).stdout


def test_results_print_as_text():
    result = {
        "retrieval_map": {"all": 72.04321},
        "files": list(range(20)),
        "skipped": [{"name": "a\nb_c.obj", "reason": None}],
        "next": ["gen3d demo"],
    }
    assert as_text("evaluate", result).splitlines() == [
        "retrieval map",
        "  all  72.04",
        "files          0, 1, 2, 3, 4, 5, 6, 7 and 12 more",
        "skipped",
        "  name        reason",
        "  a\\nb_c.obj  -",
        "",
        "Next, try:",
        "  gen3d demo",
    ]
    assert as_text("reproduce", {"text": "a\nb", "rows": [1]}) == "a\nb"
    assert as_text("demo", None) == ""


def test_search_and_duplicates_are_never_cut_short():
    names = [f"{'deep/' * 30}{number}.obj" for number in range(99)]
    found = as_text("search", {"text": [{"name": name, "score": 0.5} for name in names]})
    groups = [{"names": names, "scales": [25.4] * 99, "leaks": True}]
    grouped = as_text("duplicates", {"groups": groups, "unchecked": []})
    assert all(name in found and name in grouped for name in names)
    assert "leaks" in grouped and "25.4" in grouped
