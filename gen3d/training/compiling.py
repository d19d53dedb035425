"""`torch.compile` on a GPU, which fuses BatchNorm with its neighbours. Only long runs repay the wait."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import nn

from gen3d.data.batches import Batches
from gen3d.errors import Gen3dError
from gen3d.methods.base import Stage
from gen3d.nets.layers import Stack
from gen3d.settings import Train

LEAST_MINUTES = 5
LEAST_SHAPES = 1_000_000  # where the budget is in epochs


def worth_compiling(stage: Stage, train: Train, data: Batches) -> dict[nn.Module, Callable]:
    """A compiled `forward` for each stack of layers that the stage trains, or for none."""
    if train.compile == "always" and not data.runtime.can_compile:
        raise Gen3dError("compile=always needs an NVIDIA GPU, Triton, gcc and Python's headers.")
    length = (train.minutes or 0) / LEAST_MINUTES + (train.epochs or 0) * len(data) / LEAST_SHAPES
    wanted = stage.share * length >= 1 if train.compile == "auto" else train.compile == "always"
    if not (wanted and data.runtime.can_compile):
        return {}
    trained = (part for spec in stage.optimisers.values() for net in spec.modules for part in net.modules())
    return {part: torch.compile(part.forward, dynamic=False) for part in trained if isinstance(part, Stack)}


@contextmanager
def compiled(forwards: dict[nn.Module, Callable]) -> Iterator[None]:
    """Use them for one step. Previews have other batch sizes, each of which would be compiled again."""
    for module, forward in forwards.items():
        module.forward = forward
    try:
        with torch._dynamo.config.patch(recompile_limit=64):  # all stacks share one function
            yield
    finally:
        for module in forwards:
            del module.forward
