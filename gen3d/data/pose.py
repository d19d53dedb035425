"""Find out, with no labels, how a collection's shapes are posed, and turn them to agree."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gen3d.data.augment import Pose, turn_plane
from gen3d.data.batches import Batches

SURVEYED = 800
# Shapes face different ways when this share of the close pairs match clearly better after a turn.
TURNED_SHARE = 0.15


def _sketches(data: Batches, most: int | None = None) -> Tensor:
    """Blurred 16³ grids of unit length, on the host."""
    parts = []
    for batch in data.in_order({"shell"}, most, size=256):
        coarse = F.adaptive_avg_pool3d(batch["shell"][:, None].float(), 16)
        parts.append(F.avg_pool3d(coarse, 3, 1, 1)[:, 0].sqrt().cpu())
    sketches = torch.cat(parts)
    return F.normalize(sketches.flatten(1), dim=1).view_as(sketches)


def _turned(sketches: Tensor, turns: int, axis: int) -> Tensor:
    return sketches.rot90(turns, [a + 1 for a in turn_plane(axis)]).flatten(1)


def survey(data: Batches) -> tuple[Pose, float]:
    """The collection's pose, and the share of close pairs that match better after a turn."""
    sketches = _sketches(data, SURVEYED)
    flat = sketches.flatten(1)
    symmetry = torch.stack([(sketches * sketches.flip(axis + 1)).sum() for axis in range(3)])

    def best_match(turns: int, axis: int) -> Tensor:
        return (_turned(sketches, turns, axis) @ flat.T).fill_diagonal_(0).amax(1)

    as_they_lie, shares = best_match(0, 0), []
    for axis in range(3):
        turned = torch.stack([best_match(turns, axis) for turns in (1, 2, 3)]).amax(0)
        best = torch.maximum(turned, as_they_lie)
        close = best >= best.median()  # a shape with no likeness matches anything, any way round
        shares.append(float(((1 - turned) < 0.8 * (1 - as_they_lie) - 1e-3)[close].float().mean()))
    axis = max((2, 1, 0), key=shares.__getitem__)
    if shares[axis] < TURNED_SHARE:
        return Pose(int(symmetry.argmax())), shares[axis]
    symmetry[axis] = 0
    return Pose(int(symmetry.argmax()), axis), shares[axis]


def agreeing_turns(data: Batches, axis: int) -> Tensor:
    """The quarter turns [N] about `axis` that bring each shape nearest to the mean of them all."""
    sketches = _sketches(data)
    choices = torch.stack([_turned(sketches, turns, axis) for turns in range(4)], 1)
    best, tightest = torch.zeros(len(choices), dtype=torch.long), 0.0
    for template in choices[:8, 0]:  # several starts, as the mean can settle on a blend of two poses
        for _ in range(8):
            turns = (choices @ template).argmax(1)
            template = choices[torch.arange(len(choices)), turns].mean(0)
        if template.norm() > tightest:
            best, tightest = turns, float(template.norm())
    return (best - best.mode().values) % 4  # the commonest pose stays as it is
