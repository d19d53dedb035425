"""Learn from a folder of 3D shapes with no labels: find similar ones, transcode them, make new ones.

Every command is a function here, and `load` opens a run. Each is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gen3d.errors import Gen3dError

if TYPE_CHECKING:
    from gen3d.commands.classify import classify
    from gen3d.commands.demo import demo
    from gen3d.commands.duplicates import duplicates
    from gen3d.commands.embed import embed
    from gen3d.commands.evaluate import evaluate
    from gen3d.commands.export import export
    from gen3d.commands.index import index
    from gen3d.commands.inspect import inspect
    from gen3d.commands.interpolate import interpolate
    from gen3d.commands.prepare import prepare
    from gen3d.commands.report import report
    from gen3d.commands.reproduce import reproduce
    from gen3d.commands.sample import sample
    from gen3d.commands.search import search
    from gen3d.commands.train import train_sae, train_sat, train_wgan
    from gen3d.models.load import load

__version__ = "0.2.0"
__all__ = [
    "demo",
    "inspect",
    "prepare",
    "train_sat",
    "train_sae",
    "train_wgan",
    "evaluate",
    "embed",
    "export",
    "sample",
    "interpolate",
    "classify",
    "index",
    "search",
    "duplicates",
    "report",
    "reproduce",
    "load",
    "Gen3dError",
]

# Each command's module, in the order of the help. `train_sat` lives in `train`.
COMMANDS = {name: f"gen3d.commands.{name.partition('_')[0]}" for name in __all__[: __all__.index("load")]}


def __getattr__(name: str) -> Any:
    if name not in COMMANDS and name != "load":
        raise AttributeError(f"module 'gen3d' has no attribute '{name}'")
    return getattr(import_module(COMMANDS.get(name, "gen3d.models.load")), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
