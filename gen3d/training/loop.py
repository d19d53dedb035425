"""The one training loop. It runs a method's stages within a budget, and can stop and go on at any step."""

import math
import signal
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gen3d import console
from gen3d.data.batches import Batches, Tensors
from gen3d.errors import Gen3dError
from gen3d.methods.base import Method, Moment, Stage, Step
from gen3d.runtime import Runtime
from gen3d.runtime.replay import Replays
from gen3d.training.board import Board
from gen3d.training.compiling import compiled, worth_compiling
from gen3d.training.run import Run, read_tensors, write_tensors

LOG_SECONDS = 2.0
WARM_STEPS = 3  # left out of the speed: kernels are being chosen
BEGIN, ORDER, STEP, FINISH = range(4)  # keep the random streams apart


@dataclass
class Place:
    """How far a run has come."""

    stage: int = 0
    step: int = 0  # within the stage
    steps: int = 0  # in all
    seconds: float = 0.0
    began: float | None = None  # when the stage's first step did; None before its `begin`
    speeds: dict[str, list[float]] = field(default_factory=dict)  # by stage: timed shapes, and their seconds


@lru_cache(maxsize=4)
def _epoch_order(size: int, *key: int) -> np.ndarray:
    return np.random.default_rng(key).permutation(size)


def stream(size: int, start: int, length: int, *key: int) -> np.ndarray:
    """A stretch of the endless list of shape ids in which every epoch is a fresh permutation."""
    epochs = range(start // size, (start + length - 1) // size + 1)
    return np.concatenate([_epoch_order(size, *key, epoch) for epoch in epochs])[start % size :][:length]


def rate(progress: float, step: int, schedule: str) -> float:
    """The learning rate's multiplier: a short warm-up and a cosine, or none."""
    return 1.0 if schedule == "constant" else min(1, (step + 1) / 30) * (1 + math.cos(math.pi * progress)) / 2


def descend(optimiser: torch.optim.Optimizer, loss: Tensor, runtime: Runtime) -> None:
    """One update of this optimiser's parameters alone, by their gradient averaged over the ranks."""
    parameters = _parameters(optimiser)
    optimiser.zero_grad()
    with torch.autocast(runtime.device.type, enabled=False):
        loss.backward(inputs=parameters)
    runtime.average(p.grad for p in parameters if p.grad is not None)
    optimiser.step()


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Note the first Ctrl-C or SIGTERM, so that the step can end. A second one acts as usual."""
    asked = threading.Event()
    on_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if on_main}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def ask(*_: object) -> None:
        asked.set()
        restore()

    for number in before:
        signal.signal(number, ask)
    try:
        yield asked
    finally:
        restore()


class Loop:
    def __init__(self, method: Method, data: Batches, run: Run, started: float) -> None:
        """`started` is the `time.monotonic()` from which the budget counts."""
        self.method, self.data, self.run, self.runtime = method, data, run, data.runtime
        self.train = method.settings.train
        self.place = Place()
        self.saved: Tensors = {}  # the optimisers' state, from a checkpoint
        if run.checkpoint.exists():
            tensors, state = read_tensors(run.checkpoint)
            self.saved = {name: tensors.pop(name) for name in list(tensors) if name.startswith("optimiser/")}
            method.restore(tensors)
            method.facts, self.place = state["facts"], Place(**state["place"])
        self.zero = started - self.place.seconds
        self.stages = method.stages(data)
        self.optimisers: dict[str, torch.optim.Optimizer] = {}
        self.replays: Replays | None = None

    def now(self) -> float:
        return time.monotonic() - self.zero

    def __call__(self, board: Board) -> dict[str, Any]:
        """Train to the end, and return the speed and the time taken."""
        with _stop_requests() as stop, console.progress("Training", 1) as show:
            for stage in self.stages[self.place.stage :]:
                self.method.eval()
                if self.place.began is None:
                    self._once(stage.begin, BEGIN)
                    self.place.began = self.now()
                board.announce(stage.name)
                self._steps(stage, board, stop, show)
                self.method.eval()
                self._once(stage.finish, FINISH)
                self.optimisers, self.saved, self.replays = {}, {}, None
                self.place.stage, self.place.step, self.place.began = self.place.stage + 1, 0, None
                self._save()
        board.finish(self.place.steps)
        speeds = self.place.speeds
        shapes, seconds = np.sum([speeds[stage.name] for stage in self.stages if stage.speed_counts], 0)
        return {
            "shapes_per_second": round(float(shapes / seconds), 1),
            "seconds": round(self.now(), 1),
            "steps": self.place.steps,
            "stages": [
                {"name": name, "shapes_per_second": round(n / s, 1)} for name, (n, s) in speeds.items()
            ],
        }

    def _once(self, work: Callable[[], None], purpose: int) -> None:
        # Every rank fits the same thing from the same statistics.
        self.runtime.average(buffer for name, buffer in self.method.named_buffers() if ".running_" in name)
        self.runtime.seed(self.train.seed, purpose, self.place.stage)
        with torch.no_grad():
            work()

    def _make_optimisers(self, stage: Stage) -> None:
        self.method.requires_grad_(False)
        for name, spec in stage.optimisers.items():
            parameters = [p for module in spec.modules for p in module.train().requires_grad_().parameters()]
            groups: list[dict[str, Any]] = [
                {"params": [p for p in parameters if p.ndim > 1], "weight_decay": spec.weight_decay},
                {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
            ]
            lr = torch.tensor(spec.lr, device=self.runtime.device)  # a replayed step reads it afresh
            self.optimisers[name] = optimiser = torch.optim.AdamW(
                groups, lr, spec.betas, fused=True, capturable=bool(self.replays)
            )
            for i, parameter in enumerate(_parameters(optimiser)):
                if (steps := self.saved.get(f"optimiser/{name}/{i}/step")) is not None:
                    # The fused kernel needs each moment laid out in memory as its parameter is.
                    optimiser.state[parameter] = {"step": steps.to(parameter.device)} | {
                        key: torch.empty_like(parameter).copy_(self.saved[f"optimiser/{name}/{i}/{key}"])
                        for key in ("exp_avg", "exp_avg_sq")
                    }

    def _progress(self, stage: Stage, shapes_per_step: int, now: float) -> float:
        """How far through the stage the next step is. At 1 the stage is over."""
        place = self.place
        if self.train.epochs:
            if stage.repeats:  # its steps are cheap, so it takes as many as a stage of ordinary batches would
                shapes_per_step = min(self.train.batch_size * self.runtime.world, len(self.data))
            return place.step / math.ceil(stage.share * self.train.epochs * len(self.data) / shapes_per_step)
        if place.step == 0 or place.began is None or self.train.minutes is None:
            return 0.0
        shapes, seconds = place.speeds[stage.name]
        finishing = (
            stage.finish_shapes * self.runtime.world * seconds / shapes if place.step > WARM_STEPS else 0
        )
        end = 60 * self.train.minutes * sum(s.share for s in self.stages[: place.stage + 1])
        # However slow the finish, the steps get at least a third of what the stage has.
        return (now - place.began) / max(end - place.began - finishing, (end - place.began) / 3, 1e-6)

    def _step(self, stage: Stage, size: int, progress: float) -> tuple[Hashable, Tensors]:
        """Take a step, and return its form and its losses."""
        runtime, place, seed = self.runtime, self.place, self.train.seed
        for name, optimiser in self.optimisers.items():
            lr = stage.optimisers[name].lr * rate(progress, place.step, self.train.schedule)
            optimiser.defaults["lr"].fill_(lr)
        shared = np.random.default_rng((seed, STEP, place.stage, place.step))
        form = stage.plan(Moment(place.step, progress, size, runtime.world, shared))
        first = place.step * stage.batches
        starts = (np.arange(first, first + stage.batches) * runtime.world + runtime.rank) * size
        ids = [stream(len(self.data), start, size, seed, ORDER, place.stage) for start in starts.tolist()]
        inputs = torch.from_numpy(np.concatenate([[place.step], *ids]))

        def update(name: str, loss: Tensor) -> None:
            descend(self.optimisers[name], loss, runtime)

        def work(inputs: Tensor) -> Tensors:
            losses = stage.step(Step(form, inputs[0], inputs[1:].view(-1, size), update))
            return {name: value.detach().float() for name, value in losses.items()}

        runtime.seed(seed, STEP, place.stage, place.step, runtime.rank)
        losses = self.replays(form, work, inputs) if self.replays else work(inputs)
        runtime.keep_pace()
        return form, losses

    def _steps(self, stage: Stage, board: Board, stop: threading.Event, show: Callable[..., None]) -> None:
        place, runtime = self.place, self.runtime
        self.replays = runtime.replays() if self.train.replay and self.data.on_device else None
        self._make_optimisers(stage)
        modules = worth_compiling(stage, self.train, self.data)
        forms: Counter[Hashable] = Counter()
        size = (
            stage.batch_size
            if stage.repeats
            else max(2, min(stage.batch_size, len(self.data) // runtime.world))
        )
        shapes_per_step = size * stage.batches * runtime.world
        earlier = sum(s.share for s in self.stages[: place.stage])
        losses: dict[str, list[Tensor]] = defaultdict(list)
        logged = saved = self.now()
        while True:
            now = self.now() if runtime.rank == 0 else 0.0  # one rank owns the clock
            progress = self._progress(stage, shapes_per_step, now) if runtime.rank == 0 else 0.0
            now, progress, stopping = runtime.agree([now, progress, stop.is_set()])
            saving = stopping or now - saved >= self.train.checkpoint_seconds
            start, waited = self.now(), 0.0
            if losses and (saving or progress >= 1 or now - logged >= LOG_SECONDS):
                means = {name: float(torch.stack(values).mean()) for name, values in losses.items()}
                waited = self.now() - start  # for a GPU to finish the steps that were queued
                if runtime.agree([not all(map(math.isfinite, means.values()))])[0]:
                    raise self._diverged()
                done = earlier + stage.share * min(progress, 1)
                board.losses(stage.name, place.steps, now, done, means)
                show(done, stage.name)
                losses, logged = defaultdict(list), now
            if progress >= 1:
                return
            if saving:
                self._save()
                saved = now
            if stopping:
                console.note(f"Stopped and saved in {self.run.folder}. Add --resume to go on.")
                raise KeyboardInterrupt
            board.pictures_if_due(place.steps)
            start = self.now()
            with compiled(modules):
                form, latest = self._step(stage, size, progress)
            for name, value in latest.items():
                losses[name].append(value)
            forms[form] += 1
            if place.step <= WARM_STEPS:
                place.speeds[stage.name] = [0.0, 0.0]
            if place.step <= WARM_STEPS or forms[form] > WARM_STEPS:
                shapes, seconds = place.speeds[stage.name]
                place.speeds[stage.name] = [shapes + shapes_per_step, seconds + self.now() - start + waited]
            place.step, place.steps = place.step + 1, place.steps + 1

    def _diverged(self) -> Gen3dError:
        kept = "The last good checkpoint is kept" if self.run.checkpoint.exists() else "Nothing was saved"
        return Gen3dError(
            f"The loss or the weights became NaN by step {self.place.steps}. {kept} in {self.run.folder}. "
            "Train again with a smaller rate (--set train.lr=... or gan.lr=...) or --set precision=float32."
        )

    def _save(self) -> None:
        tensors = self.method.state_dict()
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise self._diverged()
        for name, optimiser in self.optimisers.items():
            for i, parameter in enumerate(_parameters(optimiser)):
                state = optimiser.state.get(parameter, {})
                tensors |= {f"optimiser/{name}/{i}/{key}": value for key, value in state.items()}
        self.place.seconds = self.now()
        if self.runtime.rank == 0:
            write_tensors(
                self.run.checkpoint, tensors, {"facts": self.method.facts, "place": asdict(self.place)}
            )


def _parameters(optimiser: torch.optim.Optimizer) -> list[Tensor]:
    return [parameter for group in optimiser.param_groups for parameter in group["params"]]
