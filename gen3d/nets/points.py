"""Points [B, P, 3]: a PointNet encoder, a dense decoder and the Chamfer loss."""

import torch
from torch import Tensor, nn

from gen3d.data.augment import Pose, augment_points
from gen3d.data.batches import Batch
from gen3d.formats.shapes import PointCloud, Shape
from gen3d.nets.base import Decoder, Encoder
from gen3d.nets.layers import Stack, largest, parse, scaled
from gen3d.runtime import nearest_points
from gen3d.settings import Augment, Settings


class PooledDense(nn.Module):
    """A dense layer with BatchNorm and ReLU on every point [B, P, I], then the maximum over points: [B, C].

    The result is that of the plain layers, but the wide tensor is neither normalised nor kept. BatchNorm's
    statistics follow from the input's covariance, and only each channel's winning point gets a gradient.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        weight, norm = self.linear.weight, self.norm
        mean, variance = norm.running_mean, norm.running_var
        assert mean is not None and variance is not None and norm.momentum is not None
        with torch.no_grad():
            # Where BatchNorm's scale is negative, the smallest value wins.
            sign = torch.where(norm.weight < 0, -1.0, 1.0)
            top, winners = largest(x @ (weight * sign[:, None]).T)
        if not self.training and not torch.is_grad_enabled():
            return norm(top * sign).relu()
        rows = x.flatten(0, 1)
        chosen = rows.index_select(
            0, (winners + x.shape[1] * torch.arange(len(x), device=x.device)[:, None]).flatten()
        )
        top = (chosen.view(len(x), *weight.shape) * weight.to(x.dtype)).sum(2, dtype=weight.dtype)
        if self.training:
            centre = rows.mean(0)
            centred = rows - centre
            covariance = (centred.T @ centred).to(weight.dtype) / len(rows)
            with torch.autocast(x.device.type, enabled=False):
                now = weight @ centre.to(weight.dtype), ((weight @ covariance) * weight).sum(1).clamp(min=0)
            mean.lerp_(now[0].detach(), norm.momentum)
            variance.lerp_(now[1].detach() * len(rows) / (len(rows) - 1), norm.momentum)
            mean, variance = now
        return ((top - mean) * (variance + norm.eps).rsqrt() * norm.weight + norm.bias).relu()


class PointEncoder(Encoder):
    reads = "points"

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        nets = settings.nets
        self.count, self.frequencies, self.side = nets.points_in, nets.frequencies, settings.resolution.voxels
        if nets.latent_grid:
            self.trunk = self.grid_trunk(settings, 1)
        else:
            *words, last = parse(nets.point_encoder)
            self.trunk = Stack(words, 0, 3 + 6 * nets.frequencies, 1, nets.width)
            self.pool = PooledDense(self.trunk.size, scaled(last.size, nets.width))
        size = self.trunk.size if nets.latent_grid else self.pool.linear.out_features
        self.add_heads(settings, size, size)

    def read(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if self.gridded:
            i, j, k = ((x + 1) * self.side / 2).long().clamp(0, self.side - 1).unbind(2)
            hit = x.new_zeros(len(x), self.side**3).scatter_(1, (i * self.side + j) * self.side + k, 1)
            cells = self.trunk(hit.view(-1, 1, *[self.side] * 3))
            return cells, cells
        angles = (x[..., None] * torch.pi * 1.6 ** torch.arange(self.frequencies, device=x.device)).flatten(2)
        each = self.trunk(torch.cat([x, angles.sin(), angles.cos()], 2).flatten(0, 1))
        pooled = self.pool(each.unflatten(0, x.shape[:2]))
        return pooled, pooled

    def input(self, batch: Batch) -> Tensor:
        return batch["points"][:, : self.count]

    def augmented(self, batch: Batch, how: Augment, pose: Pose) -> Tensor:
        return augment_points(batch["points"], how, pose, self.count)


def chamfer(a: Tensor, b: Tensor) -> Tensor:
    """Eq. 3 with means, [B]: plain distances from each point to the other set's nearest, both ways.

    The search keeps no distance matrix for the backward pass, and `norm` has a finite gradient at zero.
    """

    def one_way(x: Tensor, y: Tensor) -> Tensor:
        return (x - y.gather(1, nearest_points(x, y)[..., None].expand(-1, -1, 3))).norm(dim=2).mean(1)

    a, b = a.float(), b.float()
    return one_way(a, b) + one_way(b, a)


class PointDecoder(Decoder):
    writes = "points"

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        nets = settings.nets
        self.body = Stack(parse(nets.point_decoder), 0, nets.latent, 1, nets.decoder_width)
        self.out = nn.Linear(self.body.size, 3 * nets.points_out)

    def forward(self, z: Tensor) -> Tensor:
        return self.out(self.body(z)).float().tanh().view(len(z), -1, 3)

    def loss(self, output: Tensor, batch: Batch) -> Tensor:
        return chamfer(output, batch["points"][:, : output.shape[1]])


def as_shapes(output: Tensor, level: float) -> list[Shape]:
    return [PointCloud(points) for points in output.cpu().double().numpy()]
