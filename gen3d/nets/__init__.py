"""The networks: one module per representation, and the generative parts."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from gen3d.formats.shapes import Shape
from gen3d.nets import points, views, voxels
from gen3d.nets.base import Decoder, Encoder
from gen3d.settings import Settings


@dataclass(frozen=True)
class Parts:
    encoder: Callable[[Settings], Encoder]
    decoder: Callable[[Settings], Decoder]
    shapes: Callable[
        [Tensor, float], list[Shape]
    ]  # a batch in the unit frame; cells above the level are filled


REPRESENTATIONS = {
    "voxels": Parts(voxels.VoxelEncoder, voxels.VoxelDecoder, voxels.as_shapes),
    "points": Parts(points.PointEncoder, points.PointDecoder, points.as_shapes),
    "views": Parts(views.ViewEncoder, views.ViewDecoder, views.as_shapes),
}
