"""Transposed 3D convolutions, by the kernels that a CPU runs well.

PyTorch's own leaves the channels-last layout, and is slow to find its weights' gradient. Here it is run
as a plain convolution's backward pass. To one channel, it takes the sub-pixel form.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gen3d.runtime import channels_last, compute_dtype, has_slow_transposes


def _sub_pixel(x: Tensor, weight: Tensor) -> Tensor:
    """Size 4, stride 2 and padding 1, to one channel: each cell of a 2³ block is a filter of size 2."""
    filters = weight.reshape(-1, 2, 2, 2, 2, 2, 2).permute(2, 4, 6, 0, 1, 3, 5).flatten(0, 2).flip(2, 3, 4)
    blocks = F.conv3d(x, channels_last(filters), padding=1).unflatten(1, (2, 2, 2))
    cells = blocks.permute(0, 4, 1, 5, 2, 6, 3).reshape(len(x), 1, *[2 * blocks.shape[-1]] * 3)
    return cells[..., 1:-1, 1:-1, 1:-1]


def _gradient(which: int, x: Tensor, weight: Tensor, above: Tensor, stride: int, padding: int) -> Tensor:
    """A plain convolution's gradient for `x` (0) or `weight` (1), given its output's."""
    wanted = [i == which for i in range(3)]
    return torch.ops.aten.convolution_backward(
        above, x, weight, None, [stride] * 3, [padding] * 3, [1] * 3, False, [0] * 3, 1, wanted
    )[which]


class _Transposed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: int, padding: int, side: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.steps = stride, padding
        if (*weight.shape[1:3], stride, padding, side) == (1, 4, 2, 1, 2 * x.shape[2]):
            return _sub_pixel(x, weight).contiguous()
        # Only the size and layout of the convolution's input are read.
        like = x.new_empty(len(x), side, side, side, weight.shape[1]).movedim(4, 1)
        return _gradient(0, like, weight, x, stride, padding)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), gradient = ctx.saved_tensors, channels_last(gradient)
        to_x = F.conv3d(gradient, weight, None, *ctx.steps) if ctx.needs_input_grad[0] else None
        to_weight = _gradient(1, gradient, weight, x, *ctx.steps) if ctx.needs_input_grad[1] else None
        return to_x, to_weight, None, None, None


def transposed(x: Tensor, weight: Tensor, stride: int, padding: int, side: int) -> Tensor:
    """`F.conv_transpose3d` of cubes [B, I, n, n, n], to cubes [B, O, side, side, side]."""
    if not has_slow_transposes(x.device):
        spare = side - ((x.shape[2] - 1) * stride - 2 * padding + weight.shape[2])
        return F.conv_transpose3d(x, weight, None, stride, padding, spare)
    dtype = compute_dtype(x)
    return _Transposed.apply(channels_last(x.to(dtype)), weight.to(dtype), stride, padding, side)


class Deconv3d(nn.ConvTranspose3d):
    """One whose output is `stride` times as long as its input."""

    def forward(self, x: Tensor, output_size: list[int] | None = None) -> Tensor:
        stride = self.stride[0]
        y = transposed(x, self.weight, stride, int(self.padding[0]), x.shape[2] * stride)
        return y if self.bias is None else y + self.bias.view(-1, 1, 1, 1).to(y.dtype)
