"""The neighbour graph of the training shapes: walks on it, and the graph step."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gen3d.evaluation.neighbours import nearest
from gen3d.methods.details import Details
from gen3d.settings import Graph

WIDTH = 128  # half of the most numbers that `features` may have
SHORT_STEPS = 2
SMOOTHING = 0.8
DETAILS_SHARE = 0.8  # of what the long walks leave


def walk(vectors: Tensor, count: int, most: int, keep: float = 0.0) -> tuple[Tensor, int]:
    """The mean of `vectors` [N, D] over where random walks from each row end, and those walks' length.

    Each row is linked, both ways, to its `count` nearest. The walks take up to `most` steps, and stop before
    their means have less than `keep` of the vectors' variance. So they go far only where clusters hold them.
    """
    near = torch.from_numpy(nearest(vectors, vectors, count, skip_self=True)[1]).to(vectors.device)
    rows = torch.arange(len(near), device=near.device).repeat_interleave(near.shape[1])
    starts, ends = torch.cat([rows, near.flatten()]), torch.cat([near.flatten(), rows])
    ends, degrees = ends[starts.argsort(stable=True)], starts.bincount()
    offsets, least = degrees.cumsum(0) - degrees, keep * _variance(vectors)
    for taken in range(most):
        moved = F.embedding_bag(ends, vectors, offsets, mode="mean")
        if keep and _variance(moved) < least:
            return vectors, taken
        vectors = moved
    return vectors, most


def _variance(vectors: Tensor) -> Tensor:
    return (vectors - vectors.mean(0)).square().sum()


class Walks(nn.Module):
    """Where walks from a vector's nearest training shapes would end."""

    bank: Tensor
    ends: Tensor

    def __init__(self, neighbours: int, steps: int) -> None:
        super().__init__()
        self.neighbours, self.steps = neighbours, steps
        self.register_buffer("bank", torch.empty(0))
        self.register_buffer("ends", torch.empty(0))

    def fit(self, vectors: Tensor) -> None:
        self.bank = vectors
        self.ends = F.normalize(walk(vectors, self.neighbours, self.steps)[0], dim=1)

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """The unit mean of those ends [B, D], and the cosine [B, 1] with the nearest training shape."""
        # Weights fall to zero at the first neighbour left out, so the result is continuous in the vector.
        scores, ids = (vectors @ self.bank.T).topk(min(self.neighbours + 1, len(self.bank)))
        weights = scores - scores[:, -1:] + 1e-6
        return F.normalize((weights[..., None] * self.ends[ids]).sum(1), dim=1), scores[:, :1]


class GraphStep(nn.Module):
    """Appends to a feature its details, smoothed by short walks, and then the ends of long walks.

    Only training shapes are in the graphs, so a result never depends on what else is being embedded.
    Where they form no large clusters, all long walks end alike, and the details decide the ranking.
    """

    def __init__(self, how: Graph) -> None:
        super().__init__()
        self.blend, self.details = how.blend, Details()
        self.short, self.long = Walks(how.neighbours, SHORT_STEPS), Walks(how.neighbours, how.steps)

    @property
    def plain_width(self) -> int:
        """How many numbers of the result are the feature as it came, or 0 if the step was not fitted."""
        return self.long.bank.shape[-1]

    def fit(self, features: Tensor, hidden: Tensor, present: Tensor) -> None:
        self.long.fit(features)
        if room := min(WIDTH, 2 * (WIDTH - features.shape[1])):
            self.details.fit(hidden, present, room)
            self.short.fit(self.details(hidden, present))

    def forward(self, features: Tensor, hidden: Tensor, present: Tensor, encoders: slice) -> Tensor:
        """For features [B, D], which these `encoders` made from their hidden layers [B, K, H]."""
        if not self.plain_width:
            return features
        own = [features]
        if len(self.short.bank):
            details = self.details(hidden, present, encoders)
            ends, likeness = self.short(details)
            # A shape unlike any training shape is left as it is: their classes may not be its own.
            details = F.normalize(details + SMOOTHING * likeness.relu() ** 4 * (ends - details), dim=1)
            own = [features * (1 - DETAILS_SHARE) ** 0.5, details * DETAILS_SHARE**0.5]
        parts = [torch.cat(own, 1) * (1 - self.blend) ** 0.5, self.long(features)[0] * self.blend**0.5]
        return F.normalize(torch.cat(parts, 1), dim=1)


class PretrainedJoin(nn.Module):
    """Joins our features with an image model's vectors, in the training shapes' main directions."""

    mean: Tensor
    axes: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.empty(0))
        self.register_buffer("axes", torch.empty(0))

    def joined(self, ours: Tensor, theirs: Tensor) -> Tensor:
        return F.normalize(torch.cat([ours, F.normalize(theirs - self.mean, dim=1)], 1), dim=1)

    def fit(self, ours: Tensor, theirs: Tensor) -> None:
        joined = self.joined(ours, theirs).cpu().double()
        self.axes = torch.linalg.eigh(joined.T @ joined).eigenvectors[:, -WIDTH:].to(ours).contiguous()

    def forward(self, ours: Tensor, theirs: Tensor) -> Tensor:
        return F.normalize(self.joined(ours, theirs) @ self.axes, dim=1) if len(self.axes) else ours
