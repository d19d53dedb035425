"""The losses that belong to no one decoder. K counts representations, and vectors have unit length."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from gen3d.methods.base import centre, masked_mean
from gen3d.nets.generative import Critic


def agglomeration(vectors: Tensor, present: Tensor) -> Tensor:
    """SAT's Eq. 5 for [B, K, D]: each vector is to be 1 nearer its own shape's centre than another's."""
    own = centre(vectors, present)[:, None]
    other = own.roll(1, 0)  # batches are in random order
    return masked_mean(F.relu((vectors - own).norm(dim=2) - (vectors - other).norm(dim=2) + 1), present)


def agreement(vectors: Tensor, present: Tensor, temperature: float) -> Tensor:
    """InfoNCE for [B, K, D]: a vector must find its own shape in the batch, in each other representation."""
    logits = torch.einsum("aid,bjd->ijab", vectors, vectors) / temperature
    has = present.T
    chosen = logits.masked_fill(~has[None, :, None], -1e4).log_softmax(3).diagonal(dim1=2, dim2=3)
    different = ~torch.eye(len(has), dtype=torch.bool, device=has.device)
    return masked_mean(-chosen, has[:, None] & has[None] & different[..., None])


def neighbourhood(
    vectors: Tensor, present: Tensor, bank: Tensor, targets: Tensor, temperature: float
) -> Tensor:
    """Cross entropy from [B, K, D] over a `bank` [N, D], given its mean [B, D] under the target weights."""
    logits = vectors @ bank.T / temperature
    wanted = (vectors * targets[:, None]).sum(2) / temperature
    return masked_mean(logits.logsumexp(2) - wanted, present)


def soft_iou(logits: Tensor, target: Tensor) -> Tensor:
    """One minus the IoU of probabilities, for each shape: [B]."""
    odds, target = logits.sigmoid().flatten(1), target.flatten(1)
    both = (odds * target).sum(1)
    return 1 - both / (odds.sum(1) + target.sum(1) - both).clamp(min=1e-6)


def divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """The KL divergence of each diagonal Gaussian [B, L] from N(0, 1): [B]."""
    return (mean.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2


def gradient_penalty(critic: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor) -> Tensor:
    """(|slope| - 1)² at a random point between each real and fake sample. The norm covers all its cells."""
    where = torch.rand(len(real), *[1] * (real.ndim - 1), device=real.device)
    mix = torch.lerp(real, fake, where)
    if isinstance(critic, Critic):
        slope = critic.slope(mix)
    else:
        (slope,) = torch.autograd.grad(critic(mix.requires_grad_()).sum(), mix, create_graph=True)
    return (slope.flatten(1).norm(dim=1) - 1).square().mean()


def critic_losses(
    critic: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor, objective: str, penalty: float
) -> dict[str, Tensor]:
    """The critic's loss under "critic", with the parts worth watching."""
    on_real, on_fake = critic(torch.cat([real, fake])).chunk(2)
    if objective == "vanilla":
        return {"critic": F.softplus(-on_real).mean() + F.softplus(on_fake).mean()}
    distance, slope = on_real.mean() - on_fake.mean(), gradient_penalty(critic, real, fake)
    return {"critic": penalty * slope - distance, "wasserstein": distance, "penalty": slope}


def generator_loss(on_fake: Tensor, objective: str) -> Tensor:
    return F.softplus(-on_fake).mean() if objective == "vanilla" else -on_fake.mean()
