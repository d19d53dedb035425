"""What the loop asks of a method, and what all methods share."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gen3d.data.augment import Pose
from gen3d.data.batches import Batch, Batches, Tensors
from gen3d.data.pose import survey
from gen3d.nets import REPRESENTATIONS, Decoder, Encoder
from gen3d.nets.voxels import VoxelDecoder
from gen3d.settings import Settings

LEVEL_SHAPES = 128
MOSTLY_EMPTY = -3.0  # the logit of one cell in twenty


@dataclass(frozen=True)
class Moment:
    """Where the next step stands in its stage."""

    index: int
    progress: float  # from 0 to 1
    batch_size: int
    ranks: int
    shared: np.random.Generator  # gives the same draws on every rank


@dataclass(frozen=True)
class Step:
    """One step of a stage. Torch's generator has been seeded for this step and rank.

    A GPU records a step and replays it without running its Python. So a step branches on `form` alone, reads
    no tensor on the host, and changes the method's buffers only in place.
    """

    form: Any  # what the stage's `plan` chose
    index: Tensor
    ids: Tensor  # the shapes of each batch, [batches, B]
    descend: Callable[[str, Tensor], None]  # one update by the named optimiser


@dataclass(frozen=True)
class Optimiser:
    modules: Sequence[nn.Module]
    lr: float
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.0


@dataclass(frozen=True)
class Stage:
    """A share of the budget. Only its optimisers' modules are in training mode.

    `begin` and `finish` run once, so whatever they fit must go into the method's buffers or facts.
    """

    name: str
    share: float
    batch_size: int
    optimisers: dict[str, Optimiser]
    step: Callable[[Step], Tensors]  # returns the losses to log
    plan: Callable[[Moment], Hashable] = lambda moment: None  # runs before each step, and picks its form
    begin: Callable[[], None] = lambda: None
    finish: Callable[[], None] = lambda: None
    finish_shapes: float = 0  # `finish` takes about as long as training on this many shapes
    batches: int = 1  # drawn in a step
    repeats: bool = False  # a batch may be larger than the data
    speed_counts: bool = True  # toward the run's shapes per second


class Method(nn.Module):
    """A method's networks, with the `facts` that it decided from the training shapes."""

    def __init__(self, settings: Settings, decodes: Sequence[str]) -> None:
        super().__init__()
        self.settings = settings
        self.encoders: dict[str, Encoder] = nn.ModuleDict(  # type: ignore[assignment]
            {name: REPRESENTATIONS[name].encoder(settings) for name in settings.nets.representations}
        )
        self.decoders: dict[str, Decoder] = nn.ModuleDict(  # type: ignore[assignment]
            {name: REPRESENTATIONS[name].decoder(settings) for name in decodes}
        )
        self.facts: dict[str, Any] = {}
        from_nothing = settings.method == "wgan" and settings.gan.space == "voxels"
        if not from_nothing and isinstance(decoder := dict(self.decoders).get("voxels"), VoxelDecoder):
            decoder.expect(self.neutral_level + MOSTLY_EMPTY)

    def stages(self, data: Batches) -> list[Stage]:
        raise NotImplementedError

    def main_optimiser(self, *modules: Any) -> Optimiser:
        return Optimiser(modules, self.settings.train.lr, weight_decay=self.settings.train.weight_decay)

    def restore(self, state: Tensors) -> None:
        """Load weights. Buffers take the stored sizes, since some have a row per training shape."""
        for name, buffer in self.named_buffers():
            if name in state:
                buffer.resize_(state[name].shape)
        self.load_state_dict(state)

    @property
    def pose(self) -> Pose:
        return Pose(self.facts.get("mirror_axis", 0), self.facts.get("turn_axis"))

    def survey(self, data: Batches, turns: str) -> None:
        """Decide the mirror plane and, where `turns` is "auto", whether the shapes face different ways."""
        pose, share = survey(data)
        axis = pose.turn_axis if turns == "auto" else None if turns == "none" else "xyz".index(turns)
        self.facts |= {"mirror_axis": pose.mirror_axis, "turn_axis": axis, "turned_share": round(share, 3)}

    def sources(self, source: str) -> list[str]:
        return list(self.encoders) if source == "all" else [source]

    def reads(self, source: str = "all") -> set[str]:
        """The arrays that a batch needs to be encoded from `source`."""
        return {self.encoders[name].reads for name in self.sources(source)}

    @property
    def arrays(self) -> set[str]:
        """The arrays that a training batch needs."""
        return self.reads() | {decoder.writes for decoder in self.decoders.values()}

    def encode(self, batch: Batch, name: str) -> Tensor:
        """The latents [B, L] from one representation."""
        raise NotImplementedError

    def latent(self, batch: Batch, source: str) -> Tensor:
        """The latents [B, L] that the decoders read."""
        raise NotImplementedError

    def describe(self, batch: Batch, sources: Sequence[str]) -> dict[str, tuple[Tensor, Tensor]]:
        """By source: unit features for retrieval, and wider descriptors for a linear classifier."""
        raise NotImplementedError

    def blend(self, a: Tensor, b: Tensor, t: Tensor) -> Tensor:
        """Latents [T, L] on the way from `a` to `b`."""
        return torch.lerp(a, b, t[:, None])

    def level(self, source: str = "voxels") -> float:
        """The logit above which a cell decoded from `source` counts as filled."""
        return float(self.facts.get("levels", {}).get(source, self.neutral_level))

    @property
    def neutral_level(self) -> float:
        return 0.0

    def fit_levels(self, data: Batches) -> None:
        """For each source, choose the level that gives the best IoU on training shapes."""
        if "voxels" not in self.decoders:
            return
        decoder, levels = self.decoders["voxels"], {}
        offsets = torch.linspace(-3, 3, 25, device=data.runtime.device)
        for source in ["all", *self.encoders]:
            total = torch.zeros_like(offsets)
            for batch in data.in_order(self.reads(source) | {decoder.writes}, LEVEL_SHAPES):
                with data.runtime.autocast():
                    logits = decoder(self.latent(batch, source))
                total += iou_by_level(
                    logits.float() - self.neutral_level, batch[decoder.writes], offsets
                ).sum(0)
            levels[source] = self.neutral_level + (float(offsets[total.argmax()]) if total.any() else 0)
        self.facts["levels"] = levels

    def sample(self, noise: Tensor) -> Tensor:
        """Voxel logits of new shapes, from N(0, 1) noise [B, L]."""
        raise NotImplementedError


def iou_by_level(logits: Tensor, target: Tensor, levels: Tensor) -> Tensor:
    """IoU [B, K] at each of K evenly spaced, rising levels, from one histogram per shape."""
    passed = ((logits.flatten(1) - levels[0]) / (levels[1] - levels[0])).ceil().clamp(0, len(levels)).long()
    target = target.flatten(1).float()
    both, filled = (
        target.new_zeros(len(target), len(levels) + 1)
        .scatter_add_(1, passed, weight)
        .flip(1)
        .cumsum(1)
        .flip(1)
        for weight in (target, torch.ones_like(target))
    )
    return (both / (filled + target.sum(1, keepdim=True) - both).clamp(min=1))[:, 1:]


def masked_mean(values: Tensor, present: Tensor) -> Tensor:
    """The mean of the `values` that are `present`, or 0 if none is."""
    return (values * present).sum() / present.sum().clamp(min=1)


def centre(vectors: Tensor, present: Tensor) -> Tensor:
    """The unit mean [B, D] of each shape's vectors [B, K, D] over the representations [B, K] that it has."""
    return F.normalize((vectors * present[..., None]).sum(1), dim=1)
