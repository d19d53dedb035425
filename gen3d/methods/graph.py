"""The neighbour graph of the training shapes: walks on it, and the graph step."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gen3d.evaluation.neighbours import nearest
from gen3d.settings import Graph

WIDTH = 128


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


class GraphStep(nn.Module):
    """Appends to a feature where walks from its nearest training shapes would end.

    Only training shapes are in the graph, so a result never depends on what else is being embedded.
    Where they form no large clusters, all walks end alike, and the step changes no ranking.
    """

    bank: Tensor
    ends: Tensor

    def __init__(self, how: Graph) -> None:
        super().__init__()
        self.how = how
        self.register_buffer("bank", torch.empty(0))
        self.register_buffer("ends", torch.empty(0))

    def fit(self, vectors: Tensor) -> None:
        self.bank = vectors
        self.ends = F.normalize(walk(vectors, self.how.neighbours, self.how.steps)[0], dim=1)

    def forward(self, features: Tensor) -> Tensor:
        count, blend = self.how.neighbours, self.how.blend
        if not len(self.bank):
            return features
        # Weights fall to zero at the first neighbour left out, so the result is continuous in the feature.
        scores, ids = (features @ self.bank.T).topk(min(count + 1, len(self.bank)))
        weights = scores - scores[:, -1:] + 1e-6
        ends = F.normalize((weights[..., None] * self.ends[ids]).sum(1), dim=1)
        return F.normalize(torch.cat([features * (1 - blend) ** 0.5, ends * blend**0.5], 1), dim=1)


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
