"""The one place that knows about devices, precision and ranks."""

import ctypes
import os
import platform
import shutil
import sysconfig
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from llvmlite.binding import get_host_cpu_features
from torch import Tensor, nn

from gen3d.errors import Gen3dError
from gen3d.geometry.pairing import nearest_in_sets
from gen3d.runtime.replay import Replays


def _choose(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise Gen3dError(f"Unknown device '{name}'. Use auto, cpu, cuda, cuda:N or mps.") from None
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if (device.index or 0) >= present.get(device.type, 0):
        raise Gen3dError(f"This machine has no device '{name}' that PyTorch can use. Try --device cpu.")
    return device


def _has_bf16(device: torch.device) -> bool:
    """Whether bf16 is done in hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool(get_host_cpu_features().get("avx512bf16"))


@cache
def _keep_freed_memory() -> None:
    """Stop glibc from handing each large tensor back to the system, to fault it in again next step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(-1, 1 << 30)  # M_TRIM_THRESHOLD
        mallopt(-4, 0)  # M_MMAP_MAX


def channels_last(x: Tensor) -> Tensor:
    """Images and grids in the layout that fast convolutions want; other tensors as they are."""
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(x.ndim)
    return x if layout is None else x.to(memory_format=layout)


def compute_dtype(x: Tensor) -> torch.dtype:
    """The type in which a layer would compute on `x`."""
    kind = x.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else x.dtype


def has_slow_transposes(device: torch.device) -> bool:
    """Whether `nets.transposed` has been measured to beat PyTorch's own there."""
    return device.type == "cpu"


def nearest_points(x: Tensor, y: Tensor) -> Tensor:
    """For each of the points `x` [B, P, 3], the index [B, P] of the nearest of `y` [B, Q, 3]."""
    x, y = x.detach().float(), y.detach().float()
    if x.device.type == "cpu":
        return torch.from_numpy(nearest_in_sets(x.mT.contiguous().numpy(), y.contiguous().numpy())).long()
    with torch.autocast(x.device.type, enabled=False):  # |x|² is the same for every candidate
        return torch.baddbmm(y.square().sum(2)[:, None], x, y.mT, alpha=-2).argmin(2)


class Runtime:
    """A device, its fastest safe precision, and this process's place among the ranks."""

    def __init__(self, device: str = "auto", precision: str = "auto") -> None:
        self.device = _choose(device)
        self.dtype = torch.bfloat16 if precision == "auto" and _has_bf16(self.device) else torch.float32
        self.rank, self.world = 0, 1
        self._queued: deque[torch.cuda.Event] = deque()
        _keep_freed_memory()

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type
        ranks = f", {self.world} processes" if self.world > 1 else ""
        return f"{name} in {str(self.dtype).removeprefix('torch.')}{ranks}"

    def autocast(self) -> AbstractContextManager[object]:
        # Uncached: a step may update weights and then use them again.
        enabled = self.dtype != torch.float32
        return torch.autocast(self.device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)

    def place(self, module: nn.Module) -> None:
        module.to(self.device)
        for parameter in module.parameters():
            parameter.data = channels_last(parameter.data)

    def tensor(self, array: np.ndarray | Tensor) -> Tensor:
        """Copy to the device without waiting for the work queued there."""
        x = array if isinstance(array, Tensor) else torch.from_numpy(np.ascontiguousarray(array))
        if self.device.type == "cuda" and x.is_cpu:
            return x.pin_memory().to(self.device, non_blocking=True)
        return x.to(self.device)

    def keep_pace(self) -> None:
        """Call after each step. The host stays two steps ahead of a GPU, so its clock tells the truth."""
        if self.device.type == "cuda":
            self._queued.append(torch.cuda.current_stream().record_event())
            if len(self._queued) > 2:
                self._queued.popleft().synchronize()

    def replays(self) -> Replays | None:
        """What records and replays steps, where that has been seen to work: on a single GPU."""
        return Replays(self.device) if self.device.type == "cuda" and self.world == 1 else None

    @property
    def can_compile(self) -> bool:
        """`torch.compile` needs Triton, which needs a C compiler and Python's headers."""
        headers = Path(sysconfig.get_path("include"), "Python.h")
        return self.device.type == "cuda" and all(
            [find_spec("triton"), shutil.which("gcc"), headers.exists()]
        )

    def has_room(self, size: int) -> bool:
        """Whether data of this many bytes should live on the device, rather than stream to it."""
        return self.device.type == "cuda" and size < torch.cuda.mem_get_info(self.device)[0] // 3

    def seed(self, *key: int) -> None:
        """Make all that follows depend on `key` alone."""
        seed = int(np.random.SeedSequence(key).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)

    @contextmanager
    def training(self) -> Iterator[None]:
        """Join the other ranks when started by `torchrun`, and turn exhausted memory into advice."""
        cuda = self.device.type == "cuda"
        if cuda:
            torch.cuda.set_device(self.device)
            torch.backends.cudnn.benchmark = True
        joins = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized()
        if joins:
            # Optimisers import this, and its default arguments keep any group that exists by then. That
            # group's threads would outlive `destroy_process_group`, and can abort the process as it exits.
            import_module("torch.distributed.nn")
            dist.init_process_group("cpu:gloo,cuda:nccl" if cuda else "gloo")
        if dist.is_available() and dist.is_initialized():
            self.rank, self.world = dist.get_rank(), dist.get_world_size()
        try:
            yield
        except torch.OutOfMemoryError:
            raise Gen3dError(
                f"{self} ran out of memory. Try a smaller --batch-size, or --set nets.width=0.5."
            ) from None
        finally:
            if joins:
                dist.destroy_process_group()

    def agree(self, values: Sequence[float]) -> list[float]:
        """The largest of each value over the ranks. It passes through the host, so no GPU waits."""
        if self.world == 1:
            return list(values)
        shared = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(shared, dist.ReduceOp.MAX)
        return shared.tolist()

    def gather(self, x: Tensor) -> Tensor:
        """Every rank's rows, joined in rank order."""
        if self.world == 1:
            return x
        parts = [torch.empty_like(x) for _ in range(self.world)]
        dist.all_gather(parts, x.contiguous())
        return torch.cat(parts)

    def average(self, tensors: Iterable[Tensor]) -> None:
        """Replace each tensor by its mean over the ranks, in one exchange."""
        if self.world == 1 or not (parts := list(tensors)):
            return
        joined = torch.cat([part.flatten() for part in parts]) / self.world
        dist.all_reduce(joined)
        for part, mean in zip(parts, joined.split([part.numel() for part in parts])):
            part.copy_(mean.view(part.shape))
