"""SAT runs of format 1. Their features are made as they were, since indexes hold such vectors."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gen3d.data.batches import Tensors
from gen3d.methods.features import Features, Guess
from gen3d.methods.graph import Walks
from gen3d.settings import Settings

SMOOTHING = 0.8
DETAILS_SHARE = 0.8  # of what the long walks leave


class FittedFeatures(Features):
    """The feature, perhaps joined to a pretrained model's; details smoothed by short walks; long walks."""

    def __init__(self, settings: Settings) -> None:
        nn.Module.__init__(self)
        self.how = how = settings.graph
        self.details, self.short, self.long = Guess(), Walks(how.neighbours), Walks(how.neighbours)
        self.join = nn.Module()
        self.join.register_buffer("mean", torch.empty(0))
        self.join.register_buffer("axes", torch.empty(0))

    @property
    def plain_width(self) -> int:
        return self.long.bank.shape[-1]

    def forward(
        self, ours: Tensor, hidden: Tensor, present: Tensor, encoders: slice, fixed: Sequence[Tensor] | None
    ) -> Tensor:
        mean, axes = self.join.buffers()
        if len(axes):
            theirs = F.normalize(fixed[0] - mean, dim=1) if fixed else mean.new_zeros(len(ours), len(mean))
            ours = F.normalize(torch.cat([ours, theirs], 1) @ axes, dim=1)
        if not self.plain_width:
            return ours
        own = [ours]
        if len(self.short.bank):
            details = self.details(hidden, present, encoders)
            ends, likeness = self.short(details)
            details = F.normalize(details + SMOOTHING * likeness.relu() ** 4 * (ends - details), dim=1)
            own = [ours * (1 - DETAILS_SHARE) ** 0.5, details * DETAILS_SHARE**0.5]
        blend = self.how.blend
        parts = [torch.cat(own, 1) * (1 - blend) ** 0.5, self.long(ours)[0] * blend**0.5]
        return F.normalize(torch.cat(parts, 1), dim=1)


def migrate(state: Tensors, settings: Settings) -> tuple[Features, Tensors]:
    """The module that makes a run's features, and its weights as that module names them.

    A run that had not yet fitted its features goes on as a new one.
    """
    state = {f"graph.{name}" if name.startswith("join.") else name: x for name, x in state.items()}
    if len(state["graph.long.bank"]) or len(state["graph.join.axes"]) or not settings.agree.share:
        return FittedFeatures(settings), state
    features = Features(settings)
    state = {name: x for name, x in state.items() if not name.startswith("graph.")}
    if len(state["outside"]):
        features.learn([state["outside"]])
        state["outside"] = features.reduce([state["outside"]])
    else:
        state["outside"] = state["bank"][..., :0]
    return features, state | features.state_dict(prefix="graph.")
