"""The Shape Auto-Transcoder (Furuya and Ohbuchi, 2020), and the stage that our recipe puts before it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import torch
import torch.nn.functional as F
from torch import Tensor

from gen3d.data.augment import Warp, augment_views, mirrored
from gen3d.data.batches import Batch, Batches, Tensors
from gen3d.methods import format_1, losses
from gen3d.methods.base import LEVEL_SHAPES, Method, Moment, Stage, Step, centre, masked_mean
from gen3d.methods.features import Features
from gen3d.nets.edges import EDGES
from gen3d.settings import Augment, Settings

MOST_TO_LEARN = 128  # batches of fixed vectors, from which their main directions are found


def shuffle(latents: Tensor, present: Tensor) -> Tensor:
    """Eq. 1: permute each shape's own latents [B, K, L] afresh, among the representations that it has."""
    slots = (~present).byte().argsort(dim=1, stable=True)
    drawn = (torch.rand(present.shape, device=latents.device) + ~present).argsort(1)
    order = torch.empty_like(slots).scatter_(1, slots, drawn)
    return latents.gather(1, order[..., None].expand_as(latents))


class Sat(Method):
    bank: Tensor  # each training shape's latest feature
    targets: Tensor  # the bank's mean over its neighbourhood
    outside: Tensor  # its fixed vectors, reduced

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, settings.nets.representations)
        self.graph = Features(settings)
        self.register_buffer("bank", torch.empty(0))
        self.register_buffer("targets", torch.empty(0))
        self.register_buffer("outside", torch.empty(0))

    def restore(self, state: Tensors) -> None:
        if "graph.long.bank" in state:
            features, state = format_1.migrate(state, self.settings)
            self.graph = features.to(self.bank.device)
        super().restore(state)

    @property
    def neutral_level(self) -> float:
        gamma = self.settings.sat.gamma
        return math.log(gamma / (1 - gamma))

    def _present(self, batch: Batch, source: str = "all") -> Tensor:
        return torch.stack([batch.has[name] for name in self.sources(source)], 1)

    # ---- Training

    def stages(self, data: Batches) -> list[Stage]:
        agree, train = self.settings.agree, self.settings.train
        heads = [encoder.latent for encoder in self.encoders.values()]
        transcode = Stage(
            "transcode",
            1 - agree.share,
            train.batch_size,
            {"all": self.main_optimiser(*(heads if agree.share else [self.encoders]), self.decoders)},
            partial(self._transcode, data),
            finish=partial(self.fit_levels, data),
            finish_shapes=1.5 * min(LEVEL_SHAPES, len(data)),
        )
        if not agree.share:
            return [replace(transcode, begin=partial(self.survey, data, self.settings.augment.turns))]
        first = Stage(
            "agree",
            agree.share,
            agree.batch_size,
            {"all": self.main_optimiser(self.encoders)},
            partial(self._agree, data),
            plan=self._plan_agreeing,
            begin=partial(self._begin_agreeing, data),
            finish=partial(self._fit_features, data),
            finish_shapes=len(data) / 2,
        )
        return [first, transcode]

    def _begin_agreeing(self, data: Batches) -> None:
        self.survey(data, self.settings.agree.augment.turns)
        self.bank = torch.zeros(len(data), self.settings.nets.feature, device=data.runtime.device)
        batches = data.in_order(self.reads())
        if data.outside:
            self.facts["in_place"] = self.pose.turn_axis is None
            outside = data.runtime.tensor(data.outside(self.facts["in_place"]))
            batches = (b.holding(b.arrays | {"outside": outside[b.ids]}) for b in batches)
        fixed = (self._fixed(batch, "all", self._edges(batch)) for batch in batches)
        first = [torch.cat(part) for part in zip(*islice(fixed, MOST_TO_LEARN))]
        self.outside = self.bank[:, :0]
        if first:
            self.graph.learn(first)
            self.outside = torch.cat([self.graph.reduce(first), *map(self.graph.reduce, fixed)])

    def _plan_agreeing(self, moment: Moment) -> bool:
        """Whether the step has neighbourhoods to aim at. They are found afresh once an epoch."""
        how, epoch = self.settings.agree, len(self.bank) / (moment.batch_size * moment.ranks)
        aims = (
            bool(how.neighbour_weight) and moment.progress >= how.neighbours_after and moment.index >= epoch
        )
        if aims and (not len(self.targets) or moment.index % max(20, int(epoch)) == 0):
            targets = self.graph.neighbourhoods(self.bank, self.outside)[0]
            self.targets.resize_as_(self.bank).copy_(targets)
        return aims

    def _agree(self, data: Batches, step: Step) -> Tensors:
        """Each encoder's feature must find the same shape in the others', and then its neighbourhood."""
        how, runtime = self.settings.agree, data.runtime
        batch = data.take(step.ids[0], self.reads())
        present, features = self._present(batch), []
        for name, encoder in self.encoders.items():
            if name == "views":
                x = augment_views(batch["views"], how.augment, self.pose, how.views)
            else:
                x = encoder.augmented(batch, how.augment, self.pose)
            with runtime.autocast():
                features.append(encoder.describe(x)[0].float())
        vectors = F.normalize(torch.stack(features, 1), dim=2)
        self._remember(runtime.gather(batch.ids), runtime.gather(centre(vectors.detach(), present)))
        parts = {"agreement": losses.agreement(vectors, present, how.temperature)}
        if step.form:
            targets = self.targets[batch.ids]
            parts["neighbours"] = losses.neighbourhood(vectors, present, self.bank, targets, how.temperature)
        step.descend("all", parts["agreement"] + how.neighbour_weight * parts.get("neighbours", 0))
        return parts

    def _remember(self, ids: Tensor, features: Tensor) -> None:
        # Summed, not assigned: a shape can come twice in a batch that spans two epochs.
        F.normalize(self.bank.index_add(0, ids, features), dim=1, out=self.bank)

    def _fit_features(self, data: Batches) -> None:
        with data.runtime.autocast():
            parts = [(*self._read(b, "all"), self._present(b)) for b in data.in_order(self.reads())]
        vectors, hidden, present = map(torch.cat, zip(*parts))
        self.facts["walk_steps"] = self.graph.fit(centre(vectors, present), self.outside, hidden, present)
        self.bank, self.targets, self.outside = self.bank[:0], self.targets[:0], self.outside[:0]

    def _transcode(self, data: Batches, step: Step) -> Tensors:
        """The paper's step: changed inputs, a shuffle of their latents, and unchanged targets."""
        how = self.settings.sat
        batch = data.take(step.ids[0], self.arrays)
        if how.mirror_pairs:
            batch = mirrored(batch, self.pose.mirror_axis, 0.5)
        present, augment = self._present(batch), self.settings.augment
        inputs = [
            encoder.input(batch) if augment == Augment() else encoder.augmented(batch, augment, self.pose)
            for encoder in self.encoders.values()
        ]
        with data.runtime.autocast():
            latents = torch.stack([encoder(x) for encoder, x in zip(self.encoders.values(), inputs)], 1)
            latents = F.normalize(latents.float(), dim=2)
            routed = shuffle(latents, present) if how.shuffle else latents
            outputs = [decoder(z) for decoder, z in zip(self.decoders.values(), routed.unbind(1))]
        parts = {
            name: masked_mean(decoder.loss(output, batch), batch.has[name])
            for (name, decoder), output in zip(self.decoders.items(), outputs)
        }
        pull = losses.agglomeration(latents, present)
        step.descend("all", sum(parts.values(), how.agglomeration * pull))
        return parts | {"agglomeration": pull}

    # ---- Use

    def encode(self, batch: Batch, name: str) -> Tensor:
        encoder = self.encoders[name]
        return F.normalize(encoder(encoder.input(batch)).float(), dim=1)

    def latent(self, batch: Batch, source: str) -> Tensor:
        latents = torch.stack([self.encode(batch, name) for name in self.sources(source)], 1)
        return centre(latents, self._present(batch, source))

    def blend(self, a: Tensor, b: Tensor, t: Tensor) -> Tensor:
        return F.normalize(super().blend(a, b, t), dim=1)

    def _poses(self, batch: Batch, name: str) -> Iterator[Tensor]:
        """The encoder's input in each pose that its feature was trained to ignore."""
        encoder, pose = self.encoders[name], self.pose
        if not self.settings.agree.share or pose.turn_axis is None:
            yield encoder.input(batch)
        elif name == "views":
            yield augment_views(batch["views"], Augment(turns="auto"), pose)  # stands them up, no more
        else:
            x = encoder.input(batch)
            for turns in range(4):
                warp = Warp.stretching(len(x), 0, x.device).turned(
                    torch.full_like(batch.ids, turns), pose.turn_axis
                )
                yield warp.points(x) if name == "points" else warp.voxels(x)

    def _read(self, batch: Batch, source: str) -> tuple[Tensor, Tensor]:
        """Each encoder's feature [B, K, D] and hidden layer [B, K, H], averaged over the poses."""
        features, hidden = [], []
        for name in self.sources(source):
            posed, layers = zip(*map(self.encoders[name].describe, self._poses(batch, name)))
            features.append(F.normalize(F.normalize(torch.stack(posed).float(), dim=2).sum(0), dim=1))
            hidden.append(torch.stack(layers).float().mean(0) * batch.has[name][:, None])
        return torch.stack(features, 1), torch.stack(hidden, 1)

    def _edges(self, batch: Batch, source: str = "all") -> Tensors:
        """By representation, averaged over the poses. NaN where a shape lacks it."""
        found = {}
        for name in self.sources(source) if self.settings.graph.edges else ():
            if name in EDGES:
                edges = torch.stack([EDGES[name](x.float()) for x in self._poses(batch, name)]).mean(0)
                if name == "views" and self.pose.turn_axis is not None:  # a camera may see any side
                    edges = F.normalize(edges.unflatten(1, (batch[name].shape[1], -1)).mean(1), dim=1)
                found[name] = edges.masked_fill(~batch.has[name][:, None], torch.nan)
        return found

    def _fixed(self, batch: Batch, source: str, edges: Tensors) -> list[Tensor]:
        """The edges, and a pretrained model's vectors, as far as the run and `source` have them."""
        own = [edges[name] for name in self.sources(source) if name in edges]
        parts = [torch.cat(own, 1)] if own else []
        return [*parts, batch["outside"]] if source == "all" and "outside" in batch.arrays else parts

    def describe(self, batch: Batch, sources: Sequence[str]) -> dict[str, tuple[Tensor, Tensor]]:
        whole = self._read(batch, "all") if len(sources) > 1 else None
        edges, described = self._edges(batch, "all" if whole else sources[0]), {}
        for source in sources:
            first = list(self.encoders).index(self.sources(source)[0])
            encoders = slice(first, first + len(self.sources(source)))
            vectors, hidden = (x[:, encoders] for x in whole) if whole else self._read(batch, source)
            present = self._present(batch, source)
            feature, wide = centre(vectors, present), hidden.flatten(1)
            if not self.settings.agree.share:
                # The paper joins its features end to end, and gives that same vector to the SVM.
                vectors = torch.where(present[..., None], vectors, feature[:, None])
                feature = wide = F.normalize(vectors.flatten(1), dim=1)
            else:
                fixed = self._fixed(batch, source, edges)
                wide = torch.cat([wide, *fixed], 1).nan_to_num_()
                complete = len(self.sources(source)) == len(self.encoders) and (
                    not self.settings.graph.pretrained or (source == "all" and "outside" in batch.arrays)
                )
                feature = self.graph(feature, hidden, present, encoders, fixed if complete else None)
            described[source] = feature, wide
        return described
