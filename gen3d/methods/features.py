"""From the encoders' outputs to SAT's `features`: the join with fixed vectors, and the graph step.

*Ours* is the encoders' own feature [B, D]. *Fixed* vectors owe nothing to training: the edges, and a
pretrained model's. All is fitted on training shapes, so a result never depends on what else is embedded.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gen3d.methods.base import centre
from gen3d.methods.graph import Walks, walk
from gen3d.settings import Settings

WIDTH = 128  # half of the most numbers that `features` may have
FIXED_WIDTH = 256
FIXED_WEIGHT = 1.3  # beside ours
EVENNESS = 0.3  # the power of its variance by which a direction is divided; 0.5 would be whitening
SHAPES_PER_DIRECTION = 7  # with fewer, every training shape would get a direction to itself
REACH = 3  # the graph step's walks are this many neighbourhoods long
WIDE_STEPS = 30  # shorter walks find no large clusters, and count for less
RIDGE = 0.005


def main_directions(rows: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """The sums of squares [K] of `rows` [N, D] along their main axes [D, K], largest first."""
    squares, axes = torch.linalg.eigh((rows.T @ rows).cpu().double())
    return squares.flip(0)[:most].to(rows), axes.flip(1)[:, :most].to(rows).contiguous()


class Guess(nn.Module):
    """One linear map for each of K encoders, from its hidden layer into a common space."""

    mean: Tensor  # [K, H]
    maps: Tensor  # [K, H, W]

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.empty(0))
        self.register_buffer("maps", torch.empty(0))

    def fit(self, hidden: Tensor, present: Tensor, wanted: Tensor) -> None:
        """From the training shapes' layers [N, K, H], of which those `present` [N, K] count, to [N, W]."""
        has = present[..., None]
        self.mean = (hidden * has).sum(0) / has.sum(0).clamp(min=1)
        maps = []
        for own in (hidden - self.mean).mul_(has).unbind(1):
            gram = (own.T @ own).cpu().double()
            gram.diagonal().add_(RIDGE * gram.diagonal().mean() + 1e-9)
            maps.append(torch.linalg.solve(gram, (own.T @ wanted).cpu().double()))
        self.maps = torch.stack(maps).to(hidden)

    def forward(self, hidden: Tensor, present: Tensor, encoders: slice = slice(None)) -> Tensor:
        """Unit vectors [B, W], from the layers [B, K, H] of these `encoders`."""
        each = torch.einsum("bkh,khd->bkd", hidden - self.mean[encoders], self.maps[encoders])
        return centre(F.normalize(each.float(), dim=2), present)


class Features(nn.Module):
    """The joined vector, and then where walks from its nearest training shapes end."""

    mean: Tensor  # of the fixed vectors, [T]
    basis: Tensor  # their main directions, [T, R]
    axes: Tensor  # from ours and those to the joined vector, [D + R, W]
    evenness: Tensor  # scales [W] that bring out its faint directions, for linking
    share: Tensor  # the graph step's weight

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.how, self.keep = settings.graph, settings.agree.keep
        self.guess, self.walks = Guess(), Walks(settings.graph.neighbours)
        for name in ("mean", "basis", "axes", "evenness"):
            self.register_buffer(name, torch.empty(0))
        self.register_buffer("share", torch.zeros(1))

    @property
    def plain_width(self) -> int:
        """How many numbers of the result come before the graph step, or 0 if there is none."""
        return self.walks.bank.shape[-1]

    def learn(self, parts: Sequence[Tensor]) -> None:
        """Find the main directions of some shapes' fixed vectors. Each part [N, T] counts alike.

        NaN stands for what a shape lacks.
        """
        means = [part.nanmean(0).nan_to_num() for part in parts]
        centred = [(part - mean).nan_to_num_() for part, mean in zip(parts, means)]
        scales = torch.cat([x.norm().clamp(min=1e-3).reciprocal().expand(x.shape[1]) for x in centred])
        self.mean = torch.cat(means)
        rows = torch.cat(centred, 1).mul_(scales)
        self.basis = scales[:, None] * main_directions(rows, min(FIXED_WIDTH, len(rows)))[1]

    def reduce(self, parts: Sequence[Tensor]) -> Tensor:
        """Fixed vectors in those directions, of unit length: [B, R]."""
        return F.normalize((torch.cat(list(parts), 1) - self.mean).nan_to_num_() @ self.basis, dim=1)

    def _joined(self, ours: Tensor, reduced: Tensor) -> Tensor:
        return torch.cat([ours, FIXED_WEIGHT * reduced], 1)

    def _linking(self, joined: Tensor) -> Tensor:
        return F.normalize(joined * self.evenness, dim=1)

    def _directions(self, ours: Tensor, reduced: Tensor) -> tuple[Tensor, Tensor]:
        """The `axes` and `evenness` that suit these shapes. Directions that do not exist are zeros."""
        squares, axes = main_directions(self._joined(ours, reduced), WIDTH)
        least = squares[min(len(ours) // SHAPES_PER_DIRECTION, len(squares) - 1)]
        evenness = (squares.clamp(min=least) / squares[0]).clamp(min=1e-4) ** -EVENNESS
        return F.pad(axes, (0, WIDTH - len(squares))), F.pad(evenness, (0, WIDTH - len(squares)))

    def neighbourhoods(self, ours: Tensor, reduced: Tensor) -> tuple[Tensor, int]:
        """The mean of ours over each shape's neighbourhood, and their width in steps."""
        axes, evenness = self._directions(ours, reduced)
        linking = F.normalize(self._joined(ours, reduced) @ axes * evenness, dim=1)
        return walk(linking, ours, self.how.neighbours, self.how.steps, self.keep)

    def fit(self, ours: Tensor, reduced: Tensor, hidden: Tensor, present: Tensor) -> int:
        """Fit all that is left after `learn`, and return the neighbourhoods' width."""
        self.axes, self.evenness = self._directions(ours, reduced)
        width = self.neighbourhoods(ours, reduced)[1]
        steps = min(REACH * width, self.how.steps)
        joined = F.normalize(self._joined(ours, reduced) @ self.axes, dim=1)
        self.guess.fit(hidden, present, joined)
        if self.how.blend:
            self.walks.fit(self._linking(joined), steps)
            self.share.fill_(self.how.blend * min(1, steps / WIDE_STEPS))
        return width

    def forward(
        self, ours: Tensor, hidden: Tensor, present: Tensor, encoders: slice, fixed: Sequence[Tensor] | None
    ) -> Tensor:
        """For `ours`, which these `encoders` made from their hidden layers [B, K, H].

        Without `fixed`, and for a shape that lacks a representation, the joined vector is guessed.
        """
        if not len(self.guess.maps):
            return ours
        joined = self.guess(hidden, present, encoders)
        if fixed is not None:
            exact = self._joined(ours, self.reduce(fixed) if fixed else ours[:, :0]) @ self.axes
            joined = torch.where(present.all(1, keepdim=True), F.normalize(exact, dim=1), joined)
        if not self.plain_width:
            return joined
        ends = self.walks(self._linking(joined))[0]
        return F.normalize(torch.cat([joined * (1 - self.share).sqrt(), ends * self.share.sqrt()], 1), dim=1)
