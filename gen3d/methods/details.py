"""What tells small classes apart: the encoders' hidden layers, with their spread evened out."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gen3d.methods.base import centre

SHAPES_PER_DIRECTION = 7  # with fewer, every training shape would get a direction to itself
EVENNESS = 0.4  # the power of its variance by which a direction is divided; 0.5 would be whitening
RIDGE = 0.005


class Details(nn.Module):
    """One linear map for each of K encoders, into the main directions of all their hidden layers together."""

    mean: Tensor  # [K, H]
    maps: Tensor  # [K, H, D]

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.empty(0))
        self.register_buffer("maps", torch.empty(0))

    def fit(self, hidden: Tensor, present: Tensor, width: int) -> None:
        """From the training shapes' layers [N, K, H], of which those `present` [N, K] count."""
        has = present[..., None]
        self.mean = (hidden * has).sum(0) / has.sum(0).clamp(min=1)
        centred = (hidden - self.mean).mul_(has)
        joined = centred.flatten(1)
        variances, axes = torch.linalg.eigh((joined.T @ joined).cpu().double())
        kept = min(width, max(1, len(hidden) // SHAPES_PER_DIRECTION), len(axes))
        scales = (variances[-kept:] / variances[-1].clamp(min=1e-9)).clamp(min=1e-4) ** -EVENNESS
        wanted = joined @ F.pad(axes[:, -kept:] * scales, (0, width - kept)).to(joined)
        maps = []
        for own in centred.unbind(1):
            gram = (own.T @ own).cpu().double()
            gram.diagonal().add_(RIDGE * gram.diagonal().mean() + 1e-9)
            maps.append(torch.linalg.solve(gram, (own.T @ wanted).cpu().double()))
        self.maps = torch.stack(maps).to(hidden)

    def forward(self, hidden: Tensor, present: Tensor, encoders: slice = slice(None)) -> Tensor:
        """Unit vectors [B, D], from the layers [B, K, H] of these `encoders`."""
        each = torch.einsum("bkh,khd->bkd", hidden - self.mean[encoders], self.maps[encoders])
        return centre(F.normalize(each.float(), dim=2), present)
