"""Batches of tensors on the device. This is all that a method sees: no names and no labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gen3d.data.dataset import Dataset
from gen3d.runtime import Runtime

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Batch:
    """B shapes.

    `shell` and `solid` are 0 or 1 [B, R, R, R], `points` [B, P, 3], and `views` [B, 12, S, S] in 0..1.
    """

    ids: Tensor
    arrays: Tensors
    has: Tensors  # by representation, bool [B]; a missing one's array is zeros

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, name: str) -> Tensor:
        return self.arrays[name]

    def holding(self, arrays: Tensors) -> "Batch":
        return replace(self, arrays=arrays)


class Batches:
    """Reads a dataset's rows. They stay on a GPU that has room, and stream from the mapped files if not."""

    def __init__(
        self,
        data: Dataset,
        runtime: Runtime,
        resident: bool = False,
        outside: Callable[[bool], np.ndarray] | None = None,
    ) -> None:
        self.outside = outside  # works out a pretrained model's vector for every shape, in place or not
        self.runtime, self.side = runtime, data.resolution.voxels
        self._arrays, self._rows = data.arrays, data.rows
        self._bits = runtime.tensor(np.unpackbits(np.arange(256, dtype="u1")[:, None], axis=1)).to(
            runtime.dtype
        )
        self._has = {
            name: runtime.tensor(np.array([name in record.representations for record in data.records], bool))
            for name in ("voxels", "points", "views")
        }
        size = len(data) * sum(array[0].nbytes for array in data.arrays.values())
        self._resident = {}
        if resident and runtime.has_room(size):
            self._resident = {name: runtime.tensor(array[data.rows]) for name, array in data.arrays.items()}

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def on_device(self) -> bool:
        return bool(self._resident)

    def take(self, ids: np.ndarray | Tensor, names: set[str]) -> Batch:
        """The named arrays of these shapes."""
        index = self.runtime.tensor(ids)
        arrays = {}
        for name in sorted(names):
            if self._resident:
                stored = self._resident[name][index]
            else:
                stored = self.runtime.tensor(self._arrays[name][self._rows[np.asarray(ids)]])
            if name in ("shell", "solid"):
                arrays[name] = F.embedding(stored.int(), self._bits).view(-1, *[self.side] * 3)
            else:
                arrays[name] = stored.float().div_(255) if stored.dtype == torch.uint8 else stored.float()
        return Batch(index, arrays, {name: has[index] for name, has in self._has.items()})

    def in_order(self, names: set[str], most: int | None = None, size: int = 32) -> Iterator[Batch]:
        """Every shape once, or the first `most`."""
        count = min(len(self), most or len(self))
        for start in range(0, count, size):
            yield self.take(np.arange(start, min(start + size, count)), names)
