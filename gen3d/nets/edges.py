"""Where a shape has edges, and which way they run. Nothing here is learnt.

The encoders are taught to ignore stretches and cuts, and lose some of a shape's layout with them. These
histograms keep it, and err on other shapes than the encoders do.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from gen3d.data.augment import cell_centres

ZONES = 4  # along each axis
HEADINGS = 6  # in half a turn


def _in_zones(maps: Tensor, dimensions: int) -> Tensor:
    """Unit vectors [B, n]: the roots of `maps` summed over overlapping zones of their last `dimensions`."""
    side = maps.shape[-1]
    places = (torch.arange(side, device=maps.device) + 0.5) * ZONES / side - 0.5
    shares = (1 - (places[:, None] - torch.arange(ZONES, device=maps.device)).abs()).relu()
    for _ in range(dimensions):
        maps = (maps @ (shares / shares.sum(0))).movedim(-1, -dimensions)
    return F.normalize(maps.flatten(1).sqrt(), dim=1)


def _slope(x: Tensor, axis: int) -> Tensor:
    """The difference between each cell's two neighbours along an `axis` below 0, with zeros outside."""
    padded, side = F.pad(x, (0, 0) * (-axis - 1) + (1, 1)), x.shape[axis]
    return padded.narrow(axis, 2, side) - padded.narrow(axis, 0, side)


def picture_edges(pictures: Tensor) -> Tensor:
    """A unit vector for each shape's pictures [B, V, S, S]: how much edge of each heading a zone has."""
    across, down = _slope(pictures, -1), _slope(pictures, -2)
    strength = torch.hypot(across, down).sqrt_()
    heading = torch.atan2(down, across).mul_(HEADINGS / math.pi).add_(HEADINGS)
    lower = heading.floor()
    upper_share = (heading - lower) * strength
    bins = lower.long()[:, :, None] % HEADINGS
    maps = pictures.new_zeros(*pictures.shape[:2], HEADINGS, *pictures.shape[2:])
    maps.scatter_(2, bins, (strength - upper_share)[:, :, None])
    maps.scatter_(2, (bins + 1) % HEADINGS, upper_share[:, :, None])
    return _in_zones(maps, 2)


def squared_up(cells: Tensor) -> Tensor:
    """Grids [B, R, R, R] zoomed to fill the frame, and stretched halfway to a cube."""
    count, side = cells.shape[:2]
    centres = cell_centres(side, cells.device)
    filled = torch.stack([cells.amax(others) for others in ((2, 3), (1, 3), (1, 2))], 1)
    reach = (filled * centres.abs()).amax(2) + 1 / side
    taken = (reach * reach.amax(1, keepdim=True)).sqrt()[..., None] * centres
    x, y, z = (1 - (taken[..., None] - centres).abs() * side / 2).relu().unbind(1)  # [B, out, in]
    cells = (x @ cells.reshape(count, side, -1)).view(count, -1, side) @ z.mT
    return y[:, None] @ cells.view(count, side, side, side)


def grid_edges(cells: Tensor) -> Tensor:
    """For grids [B, R, R, R], two unit vectors end to end: which way each zone's surface faces, and the
    edges of the six depth maps.
    """
    cells = squared_up(cells)
    slopes = torch.stack([_slope(cells, axis) for axis in (-3, -2, -1)], 1)
    faces = _in_zones(torch.cat([slopes, -slopes], 1).relu_(), 3)
    heights = torch.arange(1, cells.shape[1] + 1, device=cells.device) / cells.shape[1]
    depths = [
        (cells * ramp.view(-1, *[1] * (3 - axis))).amax(axis)
        for axis in (1, 2, 3)
        for ramp in (heights, heights.flip(0))
    ]
    return torch.cat([faces, picture_edges(torch.stack(depths, 1))], 1)


EDGES: dict[str, Callable[[Tensor], Tensor]] = {"voxels": grid_edges, "views": picture_edges}
