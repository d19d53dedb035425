"""What each rank does in `test_ranks.py`."""

import os
import sys
import weakref
from pathlib import Path

import torch
from conftest import SMALL

import gen3d
from gen3d.data import prepare
from gen3d.nets.generative import Critic
from gen3d.runtime import Runtime
from gen3d.settings import load_recipe
from gen3d.training.loop import Loop, descend

data, out = map(Path, sys.argv[1:])
runtime, run_loop = Runtime("cpu"), Loop.__call__


def keeping_weights(loop, board):
    result = run_loop(loop, board)
    torch.save(dict(loop.method.named_parameters()), out / f"{loop.method.settings.method}-{runtime.rank}.pt")
    return result


def counting(*arguments):
    with (out / f"prepared-{runtime.rank}").open("a") as tally:
        tally.write(".")
    return prepare_shape(*arguments)


prepare_shape, prepare._prepare_shape = prepare._prepare_shape, counting
os.environ["GEN3D_CACHE"] = str(out / "cache")
Loop.__call__ = keeping_weights
with runtime.training():
    group = weakref.ref(torch.distributed.group.WORLD)
    gen3d.train_sat(data, out=out / "sat", epochs=3, batch_size=8, set=SMALL, device="cpu")
    gen3d.train_sae(data, out=out / "sae", epochs=2, batch_size=8, set=SMALL + ",switch=step", device="cpu")
    gen3d.train_wgan(data, out=out / "wgan", minutes=0.03, batch_size=8, set=SMALL, device="cpu")

    torch.manual_seed(0)
    critic, grids = (
        Critic(load_recipe("wgan", "paper").changed({"nets.width": 0.1})),
        torch.rand(4, 32, 32, 32),
    )
    joined = torch.autograd.grad(critic(grids).square().mean(), list(critic.parameters()))
    loss = critic(grids.chunk(2)[runtime.rank]).square().mean()
    descend(torch.optim.SGD(critic.parameters(), 0), loss, runtime)
    if runtime.rank == 0:
        torch.save(([p.grad for p in critic.parameters()], list(joined)), out / "gradients.pt")
assert group() is None, "The group's threads are still running, and can abort the process as it exits."
