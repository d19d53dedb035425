"""Views [B, V, S, S]: an encoder that shares one network among them, and a decoder of all twelve."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gen3d.data.augment import Pose, augment_views
from gen3d.data.batches import Batch
from gen3d.formats.shapes import Shape, ViewSet
from gen3d.geometry.render import CAMERAS
from gen3d.nets.base import Decoder, Encoder
from gen3d.nets.layers import Flatten, Stack, decoder_stack, dense, largest, parse, unflatten
from gen3d.settings import Augment, Settings

VIEWS = len(CAMERAS)


def _pixels_behind_cells(side: int, image: int) -> Tensor:
    """For each cell and view, the pixel that the cell's centre falls on: [R³, 12] into 12·S²."""
    centres = (np.indices([side] * 3).reshape(3, -1).T * 2 + 1) / side - 1
    column, row = (
        np.clip((sign * centres @ CAMERAS[:, axis].T + 1) * image / 2, 0, image - 1).astype(int)
        for axis, sign in ((0, 1), (1, -1))
    )
    return torch.from_numpy((np.arange(VIEWS) * image + row) * image + column)


class ViewEncoder(Encoder):
    reads = "views"
    behind: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        nets, size = settings.nets, settings.resolution
        self.join, self.side = nets.view_join, size.voxels
        if nets.latent_grid:
            self.register_buffer("behind", _pixels_behind_cells(size.voxels, size.image), persistent=False)
            self.trunk = self.grid_trunk(settings, 2)
        else:
            self.trunk = Stack(parse(nets.view_encoder), 2, 1, size.image, nets.width)
        self.add_heads(settings, self.trunk.size, VIEWS * self.trunk.size)

    def carve(self, x: Tensor) -> Tensor:
        """Push the views back through the grid: [B, 2, R, R, R].

        One channel is a soft visual hull, and the other each cell's mean shade.
        """
        pictures = x.permute(1, 2, 3, 0).contiguous()  # shapes last, so that one look-up serves them all
        covered = F.avg_pool2d(pictures.sign().movedim(3, 1), 3, 1, 1).movedim(1, 3)
        table = torch.cat([(1 - 1.5 * covered).relu(), pictures], 3).flatten(0, 2)
        missed, shade = F.embedding_bag(self.behind, table, mode="sum").T.chunk(2)
        hull = (-missed / 2).exp()
        return unflatten(torch.stack([hull, hull * shade / VIEWS], 2), 3, self.side)

    def read(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if self.gridded:
            cells = self.trunk(self.carve(x))
            return cells, cells
        each = Flatten()(self.trunk(x.flatten(0, 1)[:, None])).unflatten(0, x.shape[:2])
        return largest(each)[0] if self.join == "max" else each.mean(1), each.flatten(1)

    def augmented(self, batch: Batch, how: Augment, pose: Pose) -> Tensor:
        return augment_views(batch["views"], how, pose)


class ViewDecoder(Decoder):
    writes = "views"

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        nets = settings.nets
        channels, self.side, body = decoder_stack(
            nets.view_decoder, 2, settings.resolution.image, nets.decoder_width
        )
        self.stem = dense(nets.latent, VIEWS * channels * self.side**2)
        self.body = body

    def forward(self, z: Tensor) -> Tensor:
        pictures = self.body(unflatten(self.stem(z).view(len(z) * VIEWS, -1), 2, self.side))
        return pictures[:, 0].unflatten(0, (len(z), VIEWS)).sigmoid()

    def loss(self, output: Tensor, batch: Batch) -> Tensor:
        return (output - batch["views"]).abs().flatten(1).mean(1)  # Eq. 4, as a mean


def as_shapes(output: Tensor, level: float) -> list[Shape]:
    return [ViewSet(tuple(views)) for views in (output.float() * 255).round().byte().cpu().numpy()]
