"""Stacks of layers from the words of a recipe, such as `conv16 pool res32 res32`.

| Word | Layer |
| --- | --- |
| `convC`, `deconvC` | C filters of size 3 and stride 1; `k4` and `s2` after it change those |
| `resC` | Two convolutions, added to their input |
| `pool` | The maximum of 2 cells along each axis |
| `denseC` | Fully connected, after flattening |
| `patchP`, `unpatchP` | Move blocks of P cells along each axis into channels, and back |
"""

import re
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gen3d.errors import Gen3dError
from gen3d.nets.transposed import Deconv3d
from gen3d.runtime import channels_last

CONV: dict[int, Any] = {2: nn.Conv2d, 3: nn.Conv3d}
DECONV: dict[int, Any] = {2: nn.ConvTranspose2d, 3: Deconv3d}
NORM: dict[int, Any] = {0: nn.BatchNorm1d, 2: nn.BatchNorm2d, 3: nn.BatchNorm3d}
POOL: dict[int, Any] = {2: nn.MaxPool2d, 3: nn.MaxPool3d}
LEAK = 0.2
WORD = re.compile(
    r"(?:(conv|deconv|res|dense|patch|unpatch|start)([1-9]\d*)|(pool))(?:k([1-9]))?(?:s([1-9]))?"
)


@dataclass(frozen=True)
class Word:
    kind: str
    size: int
    kernel: int
    stride: int


def parse(text: str) -> list[Word]:
    words = []
    for word in text.split() or [""]:
        if not (match := WORD.fullmatch(word)):
            raise Gen3dError(f"'{word}' in '{text}' is not a layer. docs/settings.md lists them.")
        kind, size, pool, kernel, stride = match.groups()
        words.append(Word(kind or pool, int(size or 0), int(kernel or 3), int(stride or 1)))
    return words


def scaled(size: int, width: float) -> int:
    return max(1, round(size * width))


def dense(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)
    )


class Patch(nn.Module):
    """[B, C, n·P, ...] to [B, P^d·C, n, ...], or with `undo` back. One gather: far quicker than a permute."""

    order: Tensor

    def __init__(self, d: int, channels: int, blocks: int, size: int, undo: bool = False) -> None:
        super().__init__()
        self.d, self.side = d, blocks * size if undo else blocks
        cells = torch.arange((blocks * size) ** d * channels).view(*[blocks, size] * d, channels)
        order = cells.permute(*range(0, 2 * d, 2), *range(1, 2 * d, 2), -1).flatten()
        self.register_buffer("order", order.argsort() if undo else order, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return unflatten(Flatten()(x).gather(1, self.order.expand(len(x), -1)), self.d, self.side)


class Residual(nn.Module):
    def __init__(self, d: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            CONV[d](inputs, outputs, 3, padding=1, bias=False),
            NORM[d](outputs),
            nn.ReLU(inplace=True),
            CONV[d](outputs, outputs, 3, padding=1, bias=False),
            NORM[d](outputs),
        )
        self.skip = nn.Identity() if inputs == outputs else CONV[d](inputs, outputs, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.body(x) + self.skip(x), inplace=True)


class Stack(nn.Module):
    """The layers that `words` name, for inputs of `d` dimensions, each `side` cells long.

    Hidden layers get BatchNorm and ReLU; a `critic`'s get LeakyReLU alone. With `bare_end`, the last
    layer that has weights gets neither, and keeps its size whatever the width.
    """

    def __init__(
        self,
        words: list[Word],
        d: int,
        channels: int,
        side: int,
        width: float,
        *,
        bare_end: bool = False,
        critic: bool = False,
    ) -> None:
        super().__init__()
        self.d, self.channels, self.side = d, channels, side
        weighted = [i for i, word in enumerate(words) if word.kind in ("conv", "deconv", "dense")]
        last = weighted[-1] if bare_end and weighted else None
        self.layers = nn.ModuleList()
        for i, word in enumerate(words):
            size = word.size if i == last else scaled(word.size, width)
            layer = self._layer(word, size, bias=critic or i == last)
            if self.side < 1 or self.channels < 1:
                raise Gen3dError(
                    "These layers shrink their input to nothing. Use fewer, or a finer resolution."
                )
            if i in weighted and i != last:
                after = (
                    [nn.LeakyReLU(LEAK, inplace=True)]
                    if critic
                    else [NORM[self.d](size), nn.ReLU(inplace=True)]
                )
                layer = nn.Sequential(layer, *after)
            self.layers.append(layer)

    @property
    def size(self) -> int:
        """How many numbers come out for each input."""
        return self.channels * self.side**self.d

    def _layer(self, word: Word, size: int, bias: bool) -> nn.Module:
        d, inputs, kernel, stride = self.d, self.channels, word.kernel, word.stride
        if word.kind == "dense":
            layer = nn.Linear(self.size, size, bias=bias)
            self.d, self.channels, self.side = 0, size, 1
            return nn.Sequential(Flatten(), layer) if d else layer
        if d == 0 or word.kind == "start":
            raise Gen3dError(f"A '{word.kind}' layer cannot stand there. docs/settings.md lists the layers.")
        if word.kind == "pool":
            self.side //= 2
            return POOL[d](2)
        if word.kind in ("patch", "unpatch") and (
            self.side % word.size if word.kind == "patch" else inputs % word.size**d
        ):
            raise Gen3dError(f"'{word.kind}{word.size}' does not divide what comes before it.")
        if word.kind == "patch":
            self.channels, self.side = inputs * word.size**d, self.side // word.size
            return Patch(d, inputs, self.side, word.size)
        if word.kind == "unpatch":
            self.channels, self.side = inputs // word.size**d, self.side * word.size
            return Patch(d, self.channels, self.side // word.size, word.size, undo=True)
        self.channels, padding = size, (kernel - stride + 1) // 2
        if word.kind == "res":
            return Residual(d, inputs, size)
        if word.kind == "conv":
            self.side = (self.side + 2 * padding - kernel) // stride + 1
            return CONV[d](inputs, size, kernel, stride, padding, bias=bias)
        self.side *= stride
        return DECONV[d](inputs, size, kernel, stride, padding, (kernel - stride) % 2, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        x = channels_last(x)
        for layer in self.layers:
            x = layer(x)
        return x


class Flatten(nn.Module):
    """[B, C, ...] to [B, n], cell by cell: no copy when channels are last."""

    def forward(self, x: Tensor) -> Tensor:
        return x.movedim(1, -1).flatten(1)


def largest(x: Tensor) -> tuple[Tensor, Tensor]:
    """`x.max(1)` for [B, P, C], by the pooling kernel, which is ten times quicker on a CPU."""
    values, places = F.max_pool2d(x[:, :, None].movedim(3, 1), (x.shape[1], 1), return_indices=True)
    return values.flatten(1), places.flatten(1)


def unflatten(x: Tensor, d: int, side: int) -> Tensor:
    """The inverse of `Flatten`."""
    return x.reshape(len(x), *[side] * d, -1).movedim(-1, 1)


def decoder_stack(text: str, d: int, side: int, width: float) -> tuple[int, int, Stack]:
    """For `startC` and the layers after it: the first map's channels and side, and those layers."""
    start, *words = parse(text)
    growth = 1
    for word in words:
        growth *= {"deconv": word.stride, "unpatch": word.size}.get(word.kind, 1)
    channels = scaled(start.size, width)
    stack = Stack(words, d, channels, side // growth, width, bare_end=True)
    if start.kind != "start" or (stack.channels, stack.side) != (1, side):
        raise Gen3dError(f"'{text}' must begin with `start`, and end in one channel of side {side}.")
    return channels, side // growth, stack
