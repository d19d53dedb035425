"""The critic of voxels, and the small networks that work on latents."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gen3d.errors import Gen3dError
from gen3d.nets.layers import LEAK, Flatten, Stack, parse, unflatten
from gen3d.nets.transposed import transposed
from gen3d.runtime import channels_last
from gen3d.settings import Settings


class Critic(nn.Module):
    """Grids [B, R, R, R] to scores [B]. It has no BatchNorm, which would mix the samples' penalties."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        words = parse(settings.gan.critic)
        if any(word.kind != "conv" for word in words):
            raise Gen3dError(f"gan.critic takes only `conv` layers, and is '{settings.gan.critic}'.")
        self.trunk = Stack(words, 3, 1, settings.resolution.voxels, settings.nets.width, critic=True)
        self.score = nn.Linear(self.trunk.size, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.score(Flatten()(self.trunk(x[:, None])))[:, 0].float()

    def slope(self, x: Tensor) -> Tensor:
        """Each score's gradient [B, R, R, R] in its grid, as a function of the weights.

        The critic is piecewise linear, so this is the transposed network with each unit held on its side of
        zero. Differentiating twice gives the same, but also sends zeros back through the whole forward pass.
        """
        maps, layers = [channels_last(x[:, None])], list(self.trunk.layers)
        with torch.no_grad():
            for layer in layers:
                maps.append(layer(maps[-1]))
        slope = unflatten(self.score.weight.expand(len(x), -1), 3, self.trunk.side).to(maps[-1].dtype)
        for layer in reversed(layers):
            conv = cast(nn.Conv3d, next(layer.children()))
            slope = torch.ops.aten.leaky_relu_backward(slope, maps.pop(), LEAK, True)
            slope = transposed(slope, conv.weight, conv.stride[0], int(conv.padding[0]), maps[-1].shape[2])
        return slope[:, 0].to(x.dtype)


class Mlp(nn.Module):
    """A residual network on vectors, whose output starts at zero."""

    def __init__(self, inputs: int, outputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))
            for _ in range(depth)
        )
        self.last = nn.Linear(width, outputs)
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        for block in self.blocks:
            x = x + block(x)
        return self.last(x).float()


class LatentCritic(nn.Module):
    """Vectors [B, L] to scores [B]."""

    def __init__(self, size: int, width: int, depth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width if i else size, width) for i in range(depth))
        self.score = nn.Linear(width, 1)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = F.leaky_relu(layer(x), LEAK)
        return self.score(x)[:, 0].float()


class LatentSpace(nn.Module):
    """The principal axes of the training latents. Coordinates along them have a mean variance of 1."""

    mean: Tensor
    axes: Tensor
    spread: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("axes", torch.eye(size))
        self.register_buffer("spread", torch.ones(size))

    def fit(self, latents: Tensor) -> Tensor:
        """Fit to latents [N, L], and return their coordinates."""
        self.mean.copy_(latents.mean(0))
        centred = (latents - self.mean).cpu().double()
        variances, axes = torch.linalg.eigh(centred.T @ centred / len(centred))
        scale = variances.mean().clamp(min=1e-12).sqrt()
        self.axes.copy_(axes.T * scale)
        self.spread.copy_(variances.clamp(min=0).sqrt() / scale)
        return (centred @ axes / scale).to(latents)

    def forward(self, coordinates: Tensor) -> Tensor:
        return coordinates @ self.axes + self.mean


class Flow(nn.Module):
    """A flow-matching prior: the velocity that carries N(0, 1) along straight lines to the latents.

    The exact velocity for a Gaussian of the latents' own spread is built in, and the network learns the rest.
    Times are drawn and stepped through as squares: a shape's outline is settled while noise still dominates.
    """

    gain: Tensor

    def __init__(self, size: int, width: int, depth: int) -> None:
        super().__init__()
        self.space = LatentSpace(size)
        self.net = Mlp(size + 16, size, width, depth)
        self.register_buffer("gain", torch.ones(size))

    def velocity(self, x: Tensor, t: Tensor) -> Tensor:
        spread = self.space.spread.clamp(min=0.01)
        variance = (1 - t) ** 2 + (t * spread) ** 2
        angles = t * torch.arange(1, 9, device=x.device) * torch.pi
        signal = x * t * spread**2 / variance  # the Gaussian's guess at where x is going
        learnt = self.net(torch.cat([signal, angles.sin(), angles.cos()], 1))
        return (t * spread**2 - (1 - t)) / variance * x + learnt * spread / variance.sqrt()

    def loss(self, coordinates: Tensor) -> Tensor:
        noise, t = torch.randn_like(coordinates), torch.rand_like(coordinates[:, :1]).square()
        return F.mse_loss(self.velocity(torch.lerp(noise, coordinates, t), t), coordinates - noise)

    def _carry(self, x: Tensor, steps: int = 24) -> Tensor:
        """From noise to coordinates, by the midpoint rule."""
        for i in range(steps):
            t, length = x.new_full((len(x), 1), (i / steps) ** 2), (2 * i + 1) / steps**2
            x = x + length * self.velocity(x + self.velocity(x, t) * length / 2, t + length / 2)
        return x

    def match_spread(self, noise: Tensor) -> None:
        """A briefly trained flow hugs the mean shape, so give each axis the latents' own spread back."""
        self.gain.copy_(self.space.spread / self._carry(noise).std(0).clamp(min=1e-6))

    def forward(self, noise: Tensor) -> Tensor:
        """Latents from N(0, 1) noise [B, L]."""
        return self.space(self._carry(noise) * self.gain)
