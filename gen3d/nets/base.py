"""What every encoder and decoder has in common. B counts shapes, L is the latent's length."""

from torch import Tensor, nn

from gen3d.data.augment import Pose
from gen3d.data.batches import Batch
from gen3d.errors import Gen3dError
from gen3d.nets.layers import Flatten, Stack, dense, parse, scaled
from gen3d.settings import Augment, Settings


class Encoder(nn.Module):
    """A trunk, then heads for the latent and the feature.

    A subclass's `read` gives two summaries: `pooled`, which ignores the order of points and views, and
    `placed`, which keeps it. The feature comes from the first. The latent is that same feature, as in the
    papers, or has its own head on the second, or is a coarse grid (`nets.latent_grid`).
    """

    reads: str  # which array of a batch is the input
    trunk: Stack

    def add_heads(self, settings: Settings, pooled: int, placed: int) -> None:
        nets = settings.nets
        hidden = scaled(nets.hidden, nets.width)
        copies = 2 if settings.sae.kl else 1  # a variational encoder gives means and log variances
        self.gridded, self.separate = nets.latent_grid, bool(nets.feature)
        self.latent: nn.Module
        if self.gridded:
            cells = self.trunk.side**3
            if self.trunk.d != 3 or nets.latent % cells or copies > 1:
                raise Gen3dError(
                    f"A grid latent cannot be variational, and must be a multiple of {cells} long. "
                    f"Try --set nets.latent={cells}."
                )
            self.latent = nn.Sequential(
                nn.Conv3d(self.trunk.channels, nets.latent // cells, 3, padding=1), Flatten()
            )
            return
        self.hidden = dense(pooled, hidden)
        self.latent = nn.Linear(hidden, nets.latent * copies)
        if self.separate:
            self.feature = nn.Linear(hidden, nets.feature)
            self.latent = nn.Sequential(dense(placed, hidden), self.latent)

    def grid_trunk(self, settings: Settings, channels: int) -> Stack:
        """The voxel encoder's layers, for an input that has been spread over a grid."""
        nets = settings.nets
        return Stack(parse(nets.voxel_encoder), 3, channels, settings.resolution.voxels, nets.width)

    def read(self, x: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def input(self, batch: Batch) -> Tensor:
        """What `forward` takes for these shapes."""
        return batch[self.reads]

    def augmented(self, batch: Batch, how: Augment, pose: Pose) -> Tensor:
        """The same, changed at random."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        """The latent [B, L]."""
        pooled, placed = self.read(x)
        return self.latent(placed if self.gridded or self.separate else self.hidden(pooled))

    def describe(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The feature, and the wider layer before it."""
        pooled, placed = self.read(x)
        if self.gridded:
            latent = self.latent(placed)
            return latent, latent
        hidden = self.hidden(pooled)
        return (self.feature if self.separate else self.latent)(hidden), hidden


class Decoder(nn.Module):
    writes: str  # which array of a batch is the target

    def loss(self, output: Tensor, batch: Batch) -> Tensor:
        """The paper's transcoding loss for each shape, [B]."""
        raise NotImplementedError
