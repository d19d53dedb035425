"""The neighbour graph of the training shapes: how far to trust it, walks on it, and the graph step."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gen3d.evaluation.neighbours import nearest
from gen3d.settings import Graph

WIDTH = 128


def neighbour_table(vectors: Tensor, count: int) -> Tensor:
    """Each row's nearest other rows, [N, count]."""
    host = vectors.float().cpu().numpy()
    return torch.from_numpy(nearest(host, host, count, skip_self=True)[1]).long().to(vectors.device)


def walk(table: Tensor, starts: Tensor, steps: int, walkers: int) -> Tensor:
    """Where `walkers` random walks from each of `starts` [B] end: [B, walkers]."""
    at = starts[:, None].expand(-1, walkers)
    for choice in torch.randint(table.shape[1], (steps, *at.shape), device=at.device):
        at = table[at, choice]
    return at


def diffuse(table: Tensor, values: Tensor, steps: int) -> Tensor:
    """The mean of `values` [N, D] over where each row's walks end, exactly."""
    for _ in range(steps):
        values = F.embedding_bag(table, values, mode="mean")
    return values


def choose_neighbourhood(vectors: Tensor, given: Graph) -> tuple[int, int]:
    """How many neighbours a shape has, and how many steps a walk takes."""
    count = given.neighbours or max(2, min(20, round(len(vectors) / 200)))
    return min(count, len(vectors) - 1), given.steps or count


class GraphStep(nn.Module):
    """Appends to a feature where walks from its nearest training shapes would end.

    Only training shapes are in the graph, so a result never depends on what else is being embedded.
    """

    bank: Tensor
    ends: Tensor

    def __init__(self, blend: float) -> None:
        super().__init__()
        self.blend = blend
        self.register_buffer("bank", torch.empty(0))
        self.register_buffer("ends", torch.empty(0))

    def fit(self, vectors: Tensor, count: int, steps: int) -> None:
        self.bank = vectors
        ends = diffuse(neighbour_table(vectors, count), vectors, steps)
        self.ends = F.normalize(ends - ends.mean(0), dim=1)

    def forward(self, features: Tensor, count: int) -> Tensor:
        if not len(self.bank):
            return features
        # Weights fall to zero at the first neighbour left out, so the result is continuous in the feature.
        scores, ids = (features @ self.bank.T).topk(min(count + 1, len(self.bank)))
        weights = scores - scores[:, -1:] + 1e-6
        ends = F.normalize((weights[..., None] * self.ends[ids]).sum(1), dim=1)
        return F.normalize(torch.cat([features * (1 - self.blend) ** 0.5, ends * self.blend**0.5], 1), dim=1)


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
