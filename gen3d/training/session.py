"""From a configuration and training shapes to a finished run folder."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from gen3d import console, storage
from gen3d.data.batches import Batches
from gen3d.data.dataset import Dataset
from gen3d.errors import Gen3dError
from gen3d.methods import METHODS, Method
from gen3d.runtime import Runtime
from gen3d.training.board import Board
from gen3d.training.loop import Loop
from gen3d.training.run import Config, Run, write_tensors


def borrow(method: Method, source: Run) -> None:
    """Start from another run's weights: all the encoders and decoders that the two have in common."""
    theirs, state = source.read_weights()
    ours = method.state_dict()
    shared = {
        name: x for name, x in theirs.items() if name.startswith(("encoders.", "decoders.")) and name in ours
    }
    if any(x.shape != ours[name].shape for name, x in shared.items()):
        raise Gen3dError(f"The networks of {source.folder} have other sizes than these settings ask for.")
    method.load_state_dict(shared, strict=False)
    method.facts = {
        "borrowed": source.read_config().settings.method,
        "levels": state["facts"].get("levels", {}),
    }


@contextmanager
def _owning(run: Run, runtime: Runtime) -> Iterator[None]:
    """Keep a second trainer out of the folder."""
    if runtime.rank:
        yield
        return
    try:
        lock = FileLock(storage.output_folder(run.folder) / ".lock").acquire(timeout=0)
    except Timeout:
        raise Gen3dError(f"Another command is training in {run.folder}.") from None
    with lock:
        for draft in run.folder.glob(".draft-*"):  # left by a kill
            draft.unlink()
        yield


def train(
    run: Run,
    config: Config,
    shapes: Dataset,
    runtime: Runtime,
    resuming: bool,
    outside: Callable[[bool], np.ndarray] | None = None,
) -> dict[str, Any]:
    """Train in `run`, from its checkpoint if `resuming`."""
    started, settings = time.monotonic(), config.settings
    runtime.seed(settings.train.seed)
    method = METHODS[settings.method](settings)
    runtime.place(method)
    if config.init and not (resuming and run.checkpoint.exists()):
        borrow(method, Run(config.init))
    with _owning(run, runtime):
        if runtime.rank == 0:
            (run.write_config if resuming else run.start)(config)
            console.note(f"Recipe {config.recipe}. {settings.about}")
            console.note(f"Training on {len(shapes)} shapes, on {runtime}.")
        runtime.agree([0])  # no rank reads the folder before it is ready
        data = Batches(shapes, runtime, resident=True, outside=outside)
        loop = Loop(method, data, run, started)
        captions = [(record.name, record.label or "none") for record in shapes.records]
        with Board(run, method, data, loop.place.steps, captions, config.data["sample_up"]) as board:
            result = loop(board)
        if runtime.rank == 0:
            write_tensors(run.weights, method.state_dict(), {"facts": method.facts, "result": result})
            run.checkpoint.unlink()
    return result
