"""Pictures of what a method does, for TensorBoard and for people."""

import numpy as np
import torch

from gen3d.data.batches import Batch
from gen3d.formats.shapes import Mesh, PointCloud, Shape, VoxelGrid
from gen3d.geometry.pictures import contact_sheet, thumbnail
from gen3d.geometry.surface import to_mesh
from gen3d.methods.base import Method
from gen3d.nets import REPRESENTATIONS

SIZE = 96


def surface(logits: np.ndarray, level: float) -> Mesh | None:
    """The closed surface, in the unit frame, around the cells whose logit is above `level`."""
    return to_mesh((1 + np.tanh((logits - level) / 2)) / 2, 0.5)


def picture(shape: Shape | None, size: int = SIZE, up: str = "z") -> np.ndarray:
    """A thumbnail, or a blank for a shape that came out empty."""
    dot = isinstance(shape, PointCloud) and not np.ptp(shape.points, axis=0).any()
    if shape is None or dot or (isinstance(shape, VoxelGrid) and not shape.cells.any()):
        return np.full((size, size, 3), 255, np.uint8)
    return thumbnail(shape, size, up)


@torch.no_grad()
def transcodings(method: Method, batch: Batch, size: int = SIZE) -> np.ndarray:
    """A row per shape: each input, followed by what every decoder makes of it. A missing one is blank."""
    columns, titles, present = [], [], []
    batch = batch.holding({name: x.float() for name, x in batch.arrays.items()})
    for name, encoder in method.encoders.items():
        columns.append(REPRESENTATIONS[name].shapes(encoder.input(batch), 0.5))
        titles.append(f"{name.upper()} IN")
        z = method.latent(batch, name)
        for target, decoder in method.decoders.items():
            columns.append(REPRESENTATIONS[target].shapes(decoder(z), method.level(name)))
            titles.append(f"to {target}")
        present += [batch.has[name].tolist()] * (1 + len(method.decoders))
    rows = [
        [picture(column[i] if has[i] else None, size) for column, has in zip(columns, present)]
        for i in range(len(batch))
    ]
    return contact_sheet(rows, captions=[titles] * len(rows))


def grid(pictures: list[np.ndarray], captions: list[str] | None = None, across: int = 8) -> np.ndarray:
    starts = range(0, len(pictures), across)
    labels = [captions[i : i + across] for i in starts] if captions else None
    return contact_sheet([pictures[i : i + across] for i in starts], captions=labels)
