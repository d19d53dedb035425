"""Augmentation of whole batches, on the device. Every draw comes from torch's seeded generator."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gen3d.data.batches import Batch
from gen3d.geometry.render import CAMERAS
from gen3d.settings import Augment


@dataclass(frozen=True)
class Pose:
    """What a collection's shapes have in common. Axes are 0, 1 and 2 of the unit frame."""

    mirror_axis: int = 0
    turn_axis: int | None = None  # None: they face one way


def turn_plane(axis: int) -> tuple[int, int]:
    """A quarter turn about `axis` takes the first of these axes to the second."""
    return (axis + 1) % 3, (axis + 2) % 3


@dataclass(frozen=True)
class Warp:
    """For each of B shapes: perhaps swap the axes of `plane`, scale each axis (by sign too), and shift."""

    scale: Tensor  # [B, 3]
    shift: Tensor  # [B, 3], in the unit frame
    swap: Tensor | None = None  # bool [B]
    plane: tuple[int, int] = (0, 1)

    @staticmethod
    def stretching(count: int, amount: float, device: torch.device) -> "Warp":
        scale = torch.empty(count, 3, device=device).uniform_(-amount, amount).exp()
        return Warp(scale, torch.zeros_like(scale))

    def turned(self, turns: Tensor, axis: int) -> "Warp":
        """The same, after `turns` [B] quarter turns about `axis`."""
        a, b = turn_plane(axis)
        scale = self.scale.clone()
        scale[:, a] *= 1 - 2 * ((turns == 1) | (turns == 2)).float()
        scale[:, b] *= 1 - 2 * (turns >= 2).float()
        return Warp(scale, self.shift, turns % 2 == 1, (a, b))

    def points(self, points: Tensor) -> Tensor:
        if self.swap is not None:
            columns = list(points.unbind(2))
            a, b = self.plane
            columns[a], columns[b] = columns[b], columns[a]
            points = torch.where(self.swap[:, None, None], torch.stack(columns, 2), points)
        return points * self.scale[:, None] + self.shift[:, None]

    def voxels(self, cells: Tensor) -> Tensor:
        """Resample [B, R, R, R] with one small matrix per axis. Shrinking loses no thin part."""
        if self.swap is not None:
            swapped = cells.transpose(self.plane[0] + 1, self.plane[1] + 1)
            cells = torch.where(self.swap[:, None, None, None], swapped, cells)
        count, side = cells.shape[:2]
        centres = cell_centres(side, cells.device)
        moved = self.scale[..., None] * centres + self.shift[..., None]
        reach = self.scale.abs().clamp(min=1)[..., None, None] / side
        x, y, z = (
            ((centres[:, None] - moved[..., None, :]).abs() <= reach).to(cells.dtype).unbind(1)
        )  # [B, out, in]
        cells = x @ cells.reshape(count, side, -1)
        cells = cells.view(count, -1, side) @ z.mT
        return (y[:, None] @ cells.view(count, side, side, side)).clamp_(max=1)


def cell_centres(side: int, device: torch.device) -> Tensor:
    return (torch.arange(side, device=device) * 2 + 1) / side - 1


def _coin(count: int, device: torch.device, chance: float = 0.5) -> Tensor:
    return torch.rand(count, device=device) < chance


@cache
def _mirrored_cameras(axis: int, device: torch.device) -> Tensor:
    directions = CAMERAS[:, 2]
    order = ((directions * np.where(np.arange(3) == axis, -1, 1)) @ directions.T).argmax(1)
    return torch.from_numpy(order).to(device)


def mirrored(batch: Batch, axis: int, chance: float = 1.0) -> Batch:
    """The exact mirror image of each shape, or of a random part of them, in every representation."""
    arrays, chosen = {}, _coin(len(batch), batch.ids.device, chance)
    for name, x in batch.arrays.items():
        if name == "points":
            image = x.clone()
            image[..., axis] *= -1
        elif name == "views":
            image = x[:, _mirrored_cameras(axis, x.device)].flip(2 if axis == 2 else 3)
        else:
            image = x.flip(axis + 1)
        arrays[name] = torch.where(chosen.view(-1, *[1] * (x.ndim - 1)), image, x)
    return batch.holding(arrays)


def _draw_warp(count: int, side: int, how: Augment, pose: Pose, device: torch.device) -> Warp:
    warp = Warp.stretching(count, how.stretch, device)
    warp.shift.copy_(torch.randint(-how.shift, how.shift + 1, (count, 3), device=device) * 2 / side)
    if how.mirror:
        warp.scale[:, pose.mirror_axis] *= 1 - 2 * _coin(count, device).float()
    if how.turns != "none" and pose.turn_axis is not None:
        warp = warp.turned(torch.randint(4, (count,), device=device), pose.turn_axis)
    return warp


def _draw_cut(count: int, dimensions: int, chance: float, device: torch.device) -> tuple[Tensor, Tensor]:
    """Half-spaces `normal · x <= offset` to keep. Each holds the centre; most hold everything."""
    normal = F.normalize(torch.randn(count, dimensions, device=device), dim=1)
    offset = torch.empty(count, device=device).uniform_(0.05, 0.6)
    return normal, offset + 9 * ~_coin(count, device, chance)


def _cut_grid(grids: Tensor, chance: float) -> Tensor:
    """Cut pictures [B, S, S] or grids [B, R, R, R]."""
    dimensions = grids.ndim - 1
    normal, offset = _draw_cut(len(grids), dimensions, chance, grids.device)
    ramps = normal[..., None] * cell_centres(grids.shape[1], grids.device)
    room = offset[:, None] - ramps[:, 0]
    if dimensions == 3:
        room = room[..., None] - ramps[:, 1, None]
    return torch.where(
        ramps[:, -1].view(len(grids), *[1] * (dimensions - 1), -1) <= room[..., None], grids, 0
    )


def augment_voxels(cells: Tensor, how: Augment, pose: Pose) -> Tensor:
    cells = _draw_warp(len(cells), cells.shape[1], how, pose, cells.device).voxels(cells)
    return _cut_grid(cells, how.cut) if how.cut else cells


def augment_points(points: Tensor, how: Augment, pose: Pose, count: int) -> Tensor:
    """`count` of each shape's points [B, P, 3], changed. The paper shifts voxels and views, not points."""
    warp = _draw_warp(len(points), 1, how.model_copy(update={"shift": 0}), pose, points.device)
    points = warp.points(points)
    stored, device = points.shape[1], points.device
    window = torch.randint(stored, (), device=device) + torch.arange(min(2 * count, stored), device=device)
    points = points.index_select(1, window % stored)  # they are stored in random order
    if how.cut:
        normal, offset = _draw_cut(len(points), 3, how.cut, points.device)
        lost = (points * normal[:, None]).sum(2) > offset[:, None]
        kept = (~lost).sum(1, keepdim=True).clamp(min=1)
        order = lost.byte().argsort(dim=1, stable=True)
        order = order.gather(1, torch.arange(count, device=points.device) % kept)
        points = points.gather(1, order[..., None].expand(-1, -1, 3))
    points = points[:, :count]
    return points + how.jitter * torch.randn_like(points)


@cache
def _uprighting(axis: int, device: torch.device) -> Tensor:
    """For each camera, the turn [12, 2, 2] of its picture that makes `axis` point up."""
    right, up = CAMERAS[:, 0, axis], CAMERAS[:, 1, axis]
    angle = np.arctan2(right, up)
    turns = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return torch.from_numpy(turns.transpose(2, 0, 1)).float().to(device)


def augment_views(views: Tensor, how: Augment, pose: Pose, count: int = 12) -> Tensor:
    """`count` of each shape's views [B, 12, S, S], each changed on its own.

    With turns, a collection that lies on its side is also stood up in every picture.
    """
    shapes, total, side = views.shape[:3]
    device = views.device
    cameras = torch.arange(total, device=device).expand(shapes, -1)
    if count < total:
        cameras = torch.rand(shapes, total, device=device).argsort(1)[:, :count]
        views = views[torch.arange(shapes, device=device)[:, None], cameras]
    pictures = views.flatten(0, 1)
    scale = torch.empty(len(pictures), 1, 2, device=device).uniform_(-how.stretch, how.stretch).exp()
    if how.mirror:
        scale[:, 0, 0] *= 1 - 2 * _coin(len(pictures), device).float()
    axis = 2 if how.turns == "none" or pose.turn_axis is None else pose.turn_axis
    linear = _uprighting(axis, device)[cameras.flatten()] * scale
    reach = 2 * how.shift
    shift = torch.randint(-reach, reach + 1, (len(pictures), 2), device=device) * 2 / side
    centres = cell_centres(side, device)
    across, down = linear[..., :1] * centres + shift[..., None], linear[..., 1:] * centres
    grid = (across[:, :, None] + down[..., None]).movedim(1, -1)
    pictures = F.grid_sample(pictures[:, None], grid, align_corners=False)[:, 0]
    return (_cut_grid(pictures, how.cut) if how.cut else pictures).view(shapes, count, side, side)
