"""WGAN-GP and the vanilla GAN, played on voxels or on an autoencoder's latents."""

from copy import deepcopy
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from gen3d.data.batches import Batch, Batches, Tensors
from gen3d.methods import losses
from gen3d.methods.base import Optimiser, Stage, Step
from gen3d.methods.sae import Autoencoder
from gen3d.nets.generative import Critic, LatentCritic, LatentSpace, Mlp
from gen3d.settings import Settings


class Gan(Autoencoder):
    """The generator is noise, then a `mapper` in the latent game, then the voxel decoder.

    The `player` is the part of it that the critic trains, and samples come from its `averaged` weights.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        size, prior = settings.nets.latent, settings.prior
        self.faces_one_way = 1.0
        self.on_latents = settings.gan.space == "latent"
        self.space = LatentSpace(size)
        self.mapper = Mlp(size, size, prior.width, prior.depth) if self.on_latents else None
        self.critic = LatentCritic(size, prior.width, prior.depth) if self.on_latents else Critic(settings)
        self.averaged = deepcopy(self.player)

    @property
    def player(self) -> nn.Module:
        return self.mapper or self.decoders["voxels"]

    def stages(self, data: Batches) -> list[Stage]:
        gan, prior = self.settings.gan, self.settings.prior
        game = Stage(
            "latent game" if self.on_latents else "voxel game",
            1,
            prior.batch_size if self.on_latents else self.settings.train.batch_size,
            {
                "generator": Optimiser([self.player], gan.lr, (0.5, 0.9)),
                "critic": Optimiser([self.critic], gan.lr, (0.5, 0.9)),
            },
            partial(self._play, data),
            begin=partial(self._begin, data),
            finish=partial(self._finish, data),
            finish_shapes=64,
            batches=gan.critic_steps,
            repeats=self.on_latents,
        )
        if not self.on_latents or self.facts.get("borrowed"):
            return [game]
        first = replace(self.autoencoding(data, 1 - prior.share), speed_counts=False)
        return [first, replace(game, share=prior.share)]

    def _begin(self, data: Batches) -> None:
        if "turn_axis" not in self.facts:
            self.find_turns(data)
        if self.on_latents or self.facts.get("borrowed"):
            self.collect_latents(data, self.space)  # so that noise lands where the decoder has been trained
        self.averaged.load_state_dict(self.player.state_dict())

    def encode(self, batch: Batch, name: str) -> Tensor:
        z = super().encode(batch, name)
        return nn.functional.normalize(z, dim=1) if self.facts.get("borrowed") == "sat" else z

    def _generate(self, player: nn.Module, noise: Tensor) -> Tensor:
        """What the critic is shown: coordinates in the latent space, or logits of cells."""
        spread = self.settings.gan.spread
        if self.on_latents:
            return noise * self.space.spread + player(noise * spread)
        if self.facts.get("borrowed"):
            return player(self.space(noise * self.space.spread)).float() - self.level()
        return player(noise * spread).float()

    def _fake(self, count: int, device: torch.device) -> Tensor:
        made = self._generate(self.player, torch.randn(count, self.settings.nets.latent, device=device))
        return (
            made if self.on_latents else made.tanh() if self.settings.gan.output == "tanh" else made.sigmoid()
        )

    def _real(self, data: Batches, ids: Tensor) -> Tensor:
        if self.on_latents:
            return self.real_latents(data.runtime.tensor(ids))
        which = self.settings.nets.voxels_out
        cells = self.posed(data.take(ids, {which}), 0)[which].float()
        return cells * 2 - 1 if self.settings.gan.output == "tanh" else cells

    def _play(self, data: Batches, step: Step) -> Tensors:
        gan = self.settings.gan
        with data.runtime.autocast():
            for ids in step.ids:
                real = self._real(data, ids)
                with torch.no_grad():
                    fake = self._fake(len(real), real.device)
                parts = losses.critic_losses(self.critic, real, fake, gan.objective, gan.penalty)
                step.descend("critic", parts["critic"])
            loss = losses.generator_loss(self.critic(self._fake(len(real), real.device)), gan.objective)
        step.descend("generator", loss)
        with torch.no_grad():
            # Early on, the average reaches back over the last twentieth of the steps.
            rate = (20 / (data.runtime.tensor(step.index) + 20)).clamp(min=1 - gan.average)
            for mean, latest in zip(self.averaged.parameters(), self.player.parameters()):
                mean.lerp_(latest, rate)
            for mean_buffer, buffer in zip(self.averaged.buffers(), self.player.buffers()):
                mean_buffer.copy_(buffer)
        return parts | {"generator": loss}

    def _finish(self, data: Batches) -> None:
        """Measure BatchNorm's statistics for the averaged weights, which no step has run."""
        norms = [m for m in self.averaged.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm3d)]
        for norm in norms:
            norm.reset_running_stats()
            norm.momentum = None
            norm.train()
        for _ in range(8 if norms else 0):
            with data.runtime.autocast():
                self._generate(
                    self.averaged, torch.randn(32, self.settings.nets.latent, device=data.runtime.device)
                )
        self.averaged.eval()
        self.forget()

    def sample(self, noise: Tensor) -> Tensor:
        made = self._generate(self.averaged, noise)
        return self.decoders["voxels"](self.space(made)) if self.on_latents else made + self.level()
