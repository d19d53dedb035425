"""The Switch-Autoencoder (Wu), with its plain, variational and adversarial relatives."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gen3d.data.augment import Warp, mirrored
from gen3d.data.batches import Batch, Batches, Tensors
from gen3d.data.pose import agreeing_turns
from gen3d.methods import losses
from gen3d.methods.base import LEVEL_SHAPES, Method, Moment, Optimiser, Stage, Step
from gen3d.nets.generative import Critic, Flow, LatentSpace
from gen3d.settings import Augment, Settings

PRIOR_LATENTS = 20_000  # a prior learns from at most about this many, in up to PRIOR_COPIES copies a shape
PRIOR_COPIES = 16
CALIBRATION = 512  # samples that are drawn to compare a prior with the training shapes
MOST_LIFT = 1.5  # of samples' logits


class Autoencoder(Method):
    """Encoders that feed one voxel decoder. `Sae` adds a prior to it, and `Gan` a generator."""

    turns: Tensor  # for each training shape, the quarter turns that make it face as the others do
    latents: Tensor  # what a prior is to learn, as coordinates in its `LatentSpace`

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, ["voxels"])
        self.judge = Critic(settings) if settings.sae.adversarial else None
        self.register_buffer("turns", torch.empty(0, dtype=torch.long))
        self.register_buffer("latents", torch.empty(0))
        # How often a voxel input is turned to agree. Exports need the other poses too.
        self.faces_one_way = 0.5

    def find_turns(self, data: Batches) -> None:
        self.survey(data, self.settings.sae.turns)
        if self.pose.turn_axis is not None:
            self.turns = agreeing_turns(data, self.pose.turn_axis).to(data.runtime.device)

    def posed(self, batch: Batch, stretch: float, chance: float = 1.0) -> Batch:
        """Grids and points, stretched alike and, with this chance, turned to face as the others do."""
        if not stretch and self.pose.turn_axis is None:
            return batch
        warp = Warp.stretching(len(batch), stretch, batch.ids.device)
        warp.scale.div_(warp.scale.square().mean(1, keepdim=True).sqrt())  # real shapes all have one size
        if self.pose.turn_axis is not None:
            chosen = torch.rand(len(batch), device=batch.ids.device) < chance
            warp = warp.turned(self.turns[batch.ids] * chosen, self.pose.turn_axis)
        move = {"points": warp.points, "shell": warp.voxels, "solid": warp.voxels}
        return batch.holding({name: move[name](x) for name, x in batch.arrays.items()})

    def autoencoding(self, data: Batches, share: float) -> Stage:
        optimisers = {"all": self.main_optimiser(self.encoders, self.decoders)}
        if self.judge:
            optimisers["critic"] = Optimiser([self.judge], self.settings.gan.lr, (0.5, 0.9))
        return Stage(
            "autoencode",
            share,
            self.settings.train.batch_size,
            optimisers,
            partial(self._autoencode, data),
            plan=self._switch,
            begin=partial(self.find_turns, data),
            finish=partial(self.fit_levels, data),
            finish_shapes=1.5 * min(LEVEL_SHAPES, len(data)),
        )

    def _switch(self, moment: Moment) -> str | None:
        """The encoder that reads the whole batch, or None if each reads a share."""
        names = list(self.encoders)
        whole = self.settings.sae.switch == "step" or moment.batch_size < 2 * len(names) + 2
        return names[moment.shared.integers(len(names))] if whole else None

    def _shares(self, step: Step) -> list[tuple[str, Tensor]]:
        ids, names = step.ids[0], [step.form] if step.form else list(self.encoders)
        shares = np.cumsum([1 if name == "points" else 2 for name in names])  # points are nearly voxels
        return list(zip(names, ids.tensor_split([math.ceil(len(ids) * s / shares[-1]) for s in shares[:-1]])))

    def _autoencode(self, data: Batches, step: Step) -> Tensors:
        how, decoder, augment = self.settings.sae, self.decoders["voxels"], self.settings.augment
        codes, targets, shares = [], [], self._shares(step)
        for name, ids in shares:
            encoder = self.encoders[name]
            batch = data.take(ids, {encoder.reads, decoder.writes})
            if name != "views":  # a stretched shape's views cannot be had from its pictures
                batch = self.posed(batch, how.stretch, self.faces_one_way)
            if how.mirror_pairs:
                batch = mirrored(batch, self.pose.mirror_axis, 0.5)
            x = encoder.input(batch) if augment == Augment() else encoder.augmented(batch, augment, self.pose)
            with data.runtime.autocast():
                codes.append(encoder(x).float())
            targets.append(batch[decoder.writes].float())
        z, target, parts = torch.cat(codes), torch.cat(targets), {}
        if how.kl:
            mean, log_variance = z.chunk(2, 1)
            parts["divergence"] = losses.divergence(mean, log_variance).mean()
            z = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        elif how.noise:
            z = z + how.noise * z.std(0).square().mean().sqrt() * torch.randn_like(z)
        with data.runtime.autocast():
            logits = decoder(z).float()
        each = F.binary_cross_entropy_with_logits(logits, target, reduction="none").flatten(1).mean(1)
        parts |= {name: x.mean() for (name, _), x in zip(shares, each.split([len(ids) for _, ids in shares]))}
        loss = each.mean() + how.kl * parts.get("divergence", 0) / target[0].numel()
        if how.soft_iou:
            parts["soft_iou"] = losses.soft_iou(logits, target).mean()
            loss = loss + how.soft_iou * parts["soft_iou"]
        if self.judge:
            with data.runtime.autocast():
                loss = loss + how.adversarial * self._judged(self.judge, logits, target, step, parts)
        step.descend("all", loss)
        return parts

    def _judged(self, judge: Critic, logits: Tensor, real: Tensor, step: Step, parts: Tensors) -> Tensor:
        """VAE-GAN: update the critic on reconstructions and samples, then return what it makes of them."""
        gan = self.settings.gan
        drawn = self.decoders["voxels"](torch.randn(len(real), self.settings.nets.latent, device=real.device))
        half = len(real) // 2
        fake = torch.cat([logits[:half], drawn[half:].float()]).sigmoid()
        parts |= losses.critic_losses(judge, real, fake.detach(), gan.objective, gan.penalty)
        step.descend("critic", parts["critic"])
        parts["generator"] = losses.generator_loss(judge(fake), gan.objective)
        return parts["generator"]

    def collect_latents(self, data: Batches, space: LatentSpace) -> None:
        """Encode the training shapes, facing one way, with mirrored and slightly stretched copies."""
        how, latents = self.settings.prior, []
        copies = min(PRIOR_COPIES, math.ceil(PRIOR_LATENTS / len(data))) if how.stretch else 1
        for copy in range(copies):
            for batch in data.in_order(self.reads("voxels"), size=64):
                batch = self.posed(batch, how.stretch if copy else 0)
                if copy % 2 and self.settings.sae.mirror_pairs:
                    batch = mirrored(batch, self.pose.mirror_axis)
                with data.runtime.autocast():
                    latents.append(self.encode(batch, "voxels"))
        self.latents = space.fit(torch.cat(latents))
        self.facts["latent_copies"] = copies

    def real_latents(self, ids: Tensor) -> Tensor:
        """One copy, at random, of each of these shapes."""
        copies = self.facts["latent_copies"]
        return self.latents[ids + torch.randint_like(ids, copies) * (len(self.latents) // copies)]

    def forget(self) -> None:
        """Drop what only training needs."""
        self.turns, self.latents = self.turns[:0], self.latents[:0]

    def encode(self, batch: Batch, name: str) -> Tensor:
        encoder = self.encoders[name]
        return encoder(encoder.input(batch))[:, : self.settings.nets.latent].float()

    def latent(self, batch: Batch, source: str) -> Tensor:
        """From all: each shape's voxels if it has them, since they say the most, else what it has."""
        first, *others = sorted(self.sources(source), key=lambda name: name != "voxels")
        z, found = self.encode(batch, first), batch.has[first]
        for name in others if not found.all() else ():
            z, found = torch.where(found[:, None], z, self.encode(batch, name)), found | batch.has[name]
        return z


class Sae(Autoencoder):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        prior = settings.prior
        self.flow = None if settings.sae.kl else Flow(settings.nets.latent, prior.width, prior.depth)

    def stages(self, data: Batches) -> list[Stage]:
        flow, prior = self.flow, self.settings.prior
        if flow is None:
            return [self.autoencoding(data, 1)]

        def step(step: Step) -> Tensors:
            real = self.real_latents(data.runtime.tensor(step.ids[0]))
            with data.runtime.autocast():
                loss = flow.loss(real)
            step.descend("all", loss)
            return {"flow": loss}

        fit = Stage(
            "prior",
            prior.share,
            prior.batch_size,
            {"all": Optimiser([flow], 1e-3, weight_decay=0.01)},
            step,
            begin=partial(self.collect_latents, data, flow.space),
            finish=partial(self._calibrate, data, flow),
            finish_shapes=16 * CALIBRATION + 60 * min(CALIBRATION, 2 * len(data)),
            repeats=True,
            speed_counts=False,
        )
        return [self.autoencoding(data, 1 - prior.share), fit]

    def _calibrate(self, data: Batches, flow: Flow) -> None:
        """Make samples vary as much as the training shapes, and fill as many cells, which saves thin legs."""
        decoder = self.decoders["voxels"]
        noise = torch.randn(CALIBRATION, self.settings.nets.latent, device=data.runtime.device)
        flow.match_spread(noise)
        real = [batch[decoder.writes].flatten(1).float().mean(1) for batch in data.in_order({decoder.writes})]
        with data.runtime.autocast():
            logits = torch.cat([decoder(z).float() for z in flow(noise[: 2 * len(data)]).split(64)])
        level = np.quantile(logits.cpu().numpy(), 1 - float(torch.cat(real).mean()))
        self.facts["sample_lift"] = float(np.clip(self.level() - level, -MOST_LIFT, MOST_LIFT))
        self.forget()

    def describe(self, batch: Batch, sources: Sequence[str]) -> dict[str, tuple[Tensor, Tensor]]:
        described = {}
        for source in sources:
            z = self.latent(batch, source)
            centred = z - self.flow.space.mean if self.flow else z
            if self.flow and z.shape[1] > 256:
                centred = centred @ self.flow.space.axes[-256:].T
            described[source] = F.normalize(centred, dim=1), z
        return described

    def sample(self, noise: Tensor) -> Tensor:
        return self.decoders["voxels"](self.flow(noise) if self.flow else noise) + self.facts.get(
            "sample_lift", 0
        )
