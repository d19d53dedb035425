"""Points [B, P, 3]: a PointNet encoder, a dense decoder and the Chamfer loss."""

import torch
from torch import Tensor, nn

from gen3d.data.augment import Pose, augment_points
from gen3d.data.batches import Batch
from gen3d.formats.shapes import PointCloud, Shape
from gen3d.nets.base import Decoder, Encoder
from gen3d.nets.layers import Stack, parse
from gen3d.settings import Augment, Settings


class PointEncoder(Encoder):
    reads = "points"

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        nets = settings.nets
        self.count, self.frequencies, self.side = nets.points_in, nets.frequencies, settings.resolution.voxels
        if nets.latent_grid:
            self.trunk = self.grid_trunk(settings, 1)
        else:
            self.trunk = Stack(parse(nets.point_encoder), 0, 3 + 6 * nets.frequencies, 1, nets.width)
        self.add_heads(settings, self.trunk.size, self.trunk.size)

    def read(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if self.gridded:
            i, j, k = ((x + 1) * self.side / 2).long().clamp(0, self.side - 1).unbind(2)
            hit = x.new_zeros(len(x), self.side**3).scatter_(1, (i * self.side + j) * self.side + k, 1)
            cells = self.trunk(hit.view(-1, 1, *[self.side] * 3))
            return cells, cells
        angles = (x[..., None] * torch.pi * 1.6 ** torch.arange(self.frequencies, device=x.device)).flatten(2)
        each = self.trunk(torch.cat([x, angles.sin(), angles.cos()], 2).flatten(0, 1))
        pooled = each.unflatten(0, x.shape[:2]).max(1).values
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
        with torch.no_grad(), torch.autocast(x.device.type, enabled=False):
            nearest = torch.baddbmm(y.square().sum(2)[:, None], x, y.mT, alpha=-2).min(2).indices
        return (x - y.gather(1, nearest[..., None].expand(-1, -1, 3))).norm(dim=2).mean(1)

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
