"""Voxels [B, R, R, R]: their encoder, and the decoder that is also the GAN's generator."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from gen3d.data.augment import Pose, augment_voxels
from gen3d.data.batches import Batch
from gen3d.errors import Gen3dError
from gen3d.formats.shapes import Shape, VoxelGrid
from gen3d.nets.base import Decoder, Encoder
from gen3d.nets.layers import Flatten, Stack, Word, decoder_stack, dense, unflatten
from gen3d.settings import Augment, Settings


class VoxelEncoder(Encoder):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.reads = settings.nets.voxels_in
        self.trunk = self.grid_trunk(settings, 1)
        self.add_heads(settings, self.trunk.size, self.trunk.size)

    def read(self, x: Tensor) -> tuple[Tensor, Tensor]:
        cells = self.trunk(x[:, None])
        flat = Flatten()(cells)
        return flat, cells if self.gridded else flat

    def augmented(self, batch: Batch, how: Augment, pose: Pose) -> Tensor:
        return augment_voxels(self.input(batch), how, pose)


def weighted_cross_entropy(logits: Tensor, target: Tensor, gamma: float) -> Tensor:
    """Eq. 2, as a mean over each shape's cells: a missed cell costs `gamma`, a false one `1 - gamma`."""
    target = target.float()
    weight = (1 - gamma) + (2 * gamma - 1) * target
    return (
        F.binary_cross_entropy_with_logits(logits.float(), target, weight, reduction="none")
        .flatten(1)
        .mean(1)
    )


class VoxelDecoder(Decoder):
    """Latents [B, L] to logits [B, R, R, R]."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        nets = settings.nets
        self.writes, self.gamma, self.gridded = nets.voxels_out, settings.sat.gamma, nets.latent_grid
        channels, self.side, body = decoder_stack(
            nets.voxel_decoder, 3, settings.resolution.voxels, nets.decoder_width
        )
        cells = self.side**3
        self.stem: nn.Module
        if not self.gridded:
            self.stem = dense(nets.latent, channels * cells)
        elif nets.latent % cells:
            raise Gen3dError(f"A grid latent must be a multiple of {cells} long.")
        else:
            self.stem = Stack([Word("conv", channels, 3, 1)], 3, nets.latent // cells, self.side, 1)
        self.body = body

    def expect(self, logit: float) -> None:
        """Start every cell at this logit. Learning that most are empty would take hundreds of steps."""
        nn.init.constant_([p for name, p in self.body.named_parameters() if name.endswith("bias")][-1], logit)

    def forward(self, z: Tensor) -> Tensor:
        start = (
            self.stem(unflatten(z, 3, self.side)) if self.gridded else unflatten(self.stem(z), 3, self.side)
        )
        return self.body(start)[:, 0]

    def loss(self, output: Tensor, batch: Batch) -> Tensor:
        return weighted_cross_entropy(output, batch[self.writes], self.gamma)


def as_shapes(output: Tensor, level: float) -> list[Shape]:
    return [VoxelGrid(cells, np.full(3, -1.0), 2 / len(cells)) for cells in (output > level).cpu().numpy()]
