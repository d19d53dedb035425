"""The neighbour graph of the training shapes, and walks on it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gen3d.evaluation.neighbours import nearest


def walk(vectors: Tensor, values: Tensor, count: int, most: int, keep: float = 0.0) -> tuple[Tensor, int]:
    """The mean of `values` [N, E] over where random walks from each row end, and those walks' length.

    Each of `vectors` [N, D] is linked, both ways, to its `count` nearest. The walks take up to `most` steps,
    and stop before their means have less than `keep` of the values' variance. So they go far only where
    clusters hold them.
    """
    near = torch.from_numpy(nearest(vectors, vectors, count, skip_self=True)[1]).to(vectors.device)
    rows = torch.arange(len(near), device=near.device).repeat_interleave(near.shape[1])
    starts, ends = torch.cat([rows, near.flatten()]), torch.cat([near.flatten(), rows])
    ends, degrees = ends[starts.argsort(stable=True)], starts.bincount()
    offsets, least = degrees.cumsum(0) - degrees, keep * _variance(values)
    for taken in range(most):
        moved = F.embedding_bag(ends, values, offsets, mode="mean")
        if keep and _variance(moved) < least:
            return values, taken
        values = moved
    return values, most


def _variance(vectors: Tensor) -> Tensor:
    return (vectors - vectors.mean(0)).square().sum()


class Walks(nn.Module):
    """Where walks from a vector's nearest training shapes would end."""

    bank: Tensor
    ends: Tensor

    def __init__(self, neighbours: int) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.register_buffer("bank", torch.empty(0))
        self.register_buffer("ends", torch.empty(0))

    def fit(self, vectors: Tensor, steps: int) -> None:
        self.bank = vectors
        self.ends = F.normalize(walk(vectors, vectors, self.neighbours, steps)[0], dim=1)

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """The unit mean of those ends [B, D], and the cosine [B, 1] with the nearest training shape."""
        # Weights fall to zero at the first neighbour left out, so the result is continuous in the vector.
        scores, ids = (vectors @ self.bank.T).topk(min(self.neighbours + 1, len(self.bank)))
        weights = scores - scores[:, -1:] + 1e-6
        return F.normalize((weights[..., None] * self.ends[ids]).sum(1), dim=1), scores[:, :1]
