"""A trained run, loaded: embed, transcode, interpolate and sample."""

import hashlib
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from gen3d import console
from gen3d.data.batches import Batch, Batches
from gen3d.data.dataset import Dataset
from gen3d.errors import Gen3dError, unknown
from gen3d.evaluation.iou import collapse
from gen3d.formats.axes import UPRIGHT
from gen3d.formats.shapes import Mesh, PointCloud, Shape, ViewSet, VoxelGrid
from gen3d.geometry.frame import Frame, grid_from_unit
from gen3d.geometry.represent import represent
from gen3d.geometry.sample import sample_points
from gen3d.geometry.voxelise import fill
from gen3d.methods import METHODS, Sat
from gen3d.models.base import Model, Shapes
from gen3d.models.pretrained import Pretrained
from gen3d.nets import REPRESENTATIONS, Decoder, Encoder
from gen3d.runtime import Runtime
from gen3d.training.previews import surface
from gen3d.training.run import Run, write_tensors

if TYPE_CHECKING:
    import trimesh

LOT = 32


def placed(shape: Shape, frame: Frame) -> Shape:
    """From the unit frame to a file's own position, scale and axes."""
    if isinstance(shape, Mesh):
        return Mesh(frame.from_unit(shape.vertices), shape.faces, frame.up)
    if isinstance(shape, PointCloud):
        return PointCloud(frame.from_unit(shape.points), frame.up)
    return grid_from_unit(shape.cells, frame) if isinstance(shape, VoxelGrid) else shape


def familiar(shape: Shape | None) -> Any:
    """A mesh as a `trimesh.Trimesh`; points, cells and pictures as arrays."""
    import trimesh  # slow to import, and no command needs it

    if isinstance(shape, Mesh):
        return trimesh.Trimesh(shape.vertices, shape.faces, process=False)
    if isinstance(shape, ViewSet):
        return np.stack(shape.images)
    return shape and (shape.points if isinstance(shape, PointCloud) else shape.cells)


class Trained(Model):
    """Runs in float32, so that a shape's result does not depend on the batch that it is in."""

    def __init__(self, run: Run, device: str = "auto") -> None:
        self.run, self.config = run, run.read_config()
        self.settings = settings = self.config.settings
        self.recipe, self.resolution, self.up = (
            self.config.recipe,
            settings.resolution,
            self.config.data["up"],
        )
        self.runtime = Runtime(device, "float32")
        weights, state = run.read_weights()
        if not run.weights.exists():
            console.note(
                f"{run.folder} has not finished, so its last checkpoint is used. --resume finishes it."
            )
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
            self.method = METHODS[settings.method](settings)
        try:
            self.method.restore(weights)
        except RuntimeError:
            raise Gen3dError(
                f"The weights in {run.folder} do not fit the networks in its config.json."
            ) from None
        self.method.facts = state["facts"]
        self.runtime.place(self.method.eval())
        self.sources = [] if settings.method == "wgan" else list(self.method.encoders)
        if isinstance(self.method, Sat):
            self.plain_width = self.method.graph.plain_width
        self.sample_frame = Frame(
            np.zeros(3), self.config.data["sample_scale"], self.config.data["sample_up"]
        )

    @property
    def encoders(self) -> dict[str, Encoder]:
        """Plain `nn.Module`s, from what `preprocess` makes to latents."""
        return {name: self.method.encoders[name] for name in self.sources}

    @property
    def decoders(self) -> dict[str, Decoder]:
        return dict(self.method.decoders)

    @cached_property
    def fingerprint(self) -> str:
        # A setting that is newer than the run must not change it.
        digest = hashlib.sha256(self.settings.model_dump_json(exclude_unset=True).encode())
        for tensor in self.method.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()

    def save(self, folder: Path) -> None:
        copy = Run(folder)
        copy.write_config(self.config)
        write_tensors(copy.weights, self.method.state_dict(), {"facts": self.method.facts})

    def needs(self, source: str) -> list[str]:
        if not self.sources:
            raise Gen3dError(
                f"{self.run.folder} is a GAN, which makes shapes but reads none. Use a SAT or SAE run."
            )
        return super().needs(source)

    def preprocess(self, shapes: Shapes, up: str | None = None) -> dict[str, Tensor]:
        """Each encoder's input for these shapes, on the model's device."""
        data = self.prepare(shapes, up)
        batch = Batches(data, self.runtime).take(np.arange(len(data)), self.method.reads())
        return {name: net.input(batch) for name, net in self.encoders.items() if batch.has[name].all()}

    def _batches(self, data: Dataset, source: str) -> Iterator[Batch]:
        with console.progress("Encoding", len(data)) as update:
            for i, batch in enumerate(
                Batches(data, self.runtime).in_order(self.method.reads(source), size=LOT)
            ):
                update(i * LOT)
                yield batch

    # ---- Features

    @cached_property
    def _teacher(self) -> Pretrained:
        return Pretrained(self.settings.graph.pretrained, str(self.runtime.device))

    @torch.no_grad()
    def vectors_by_source(
        self, data: Dataset, sources: list[str]
    ) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Features and descriptors from each source, running each encoder once."""
        joined = self.settings.graph.pretrained and "all" in sources
        in_place = self.method.facts.get("in_place", False)
        outside = self.runtime.tensor(self._teacher.vectors(data, in_place)) if joined else None
        parts = []
        for batch in self._batches(data, "all" if len(sources) > 1 else sources[0]):
            if outside is not None:
                batch = batch.holding(batch.arrays | {"outside": outside[batch.ids]})
            parts.append(self.method.describe(batch, sources))

        def whole(source: str, which: int) -> np.ndarray:
            return torch.cat([part[source][which] for part in parts]).cpu().numpy()

        return {source: (whole(source, 0), whole(source, 1)) for source in sources}

    # ---- Decoding

    @torch.no_grad()
    def latents(self, data: Dataset, source: str = "all") -> Tensor:
        self.check(data, source)
        return torch.cat([self.method.latent(batch, source) for batch in self._batches(data, source)])

    @staticmethod
    def _each(network: Callable[[Tensor], Tensor], inputs: Tensor) -> Iterator[Tensor]:
        for lot in inputs.split(LOT):
            with torch.no_grad():
                outputs = network(lot).cpu()
            yield from outputs

    def logits(self, latents: Tensor) -> Iterator[np.ndarray]:
        return (cells.numpy() for cells in self._each(self.method.decoders["voxels"], latents))

    def check_target(self, to: str) -> None:
        targets = [
            *self.method.decoders,
            *(["mesh", "points", "views"] if "voxels" in self.method.decoders else []),
        ]
        if to not in targets:
            raise unknown("output for this run", to, set(targets))

    def decode(self, latents: Tensor, to: str, source: str = "all") -> Iterator[Shape]:
        """Shapes in the unit frame. A run with no decoder for points or views takes them from its mesh."""
        self.check_target(to)
        if to != "voxels" and to in self.method.decoders:
            for output in self._each(self.method.decoders[to], latents):
                yield REPRESENTATIONS[to].shapes(output[None], 0)[0]
            return
        for logits in self.logits(latents):
            # A decoder that is unsure of every cell still gives its likeliest ones.
            level = min(self.method.level(source), float(np.quantile(logits, 0.999)) - 1e-3)
            if to == "voxels":
                yield VoxelGrid(fill(logits > level), np.full(3, -1.0), 2 / len(logits))
            elif (mesh := surface(logits, level)) is None:
                raise Gen3dError(f"{self.run.folder} decodes an empty shape. Train it for longer.")
            elif to == "points":
                yield PointCloud(sample_points(mesh, self.resolution.points).astype(float))
            else:
                yield (
                    mesh
                    if to == "mesh"
                    else ViewSet(tuple(represent(mesh, "z", image=self.resolution.image).views))
                )

    def transcode(self, data: Dataset, source: str = "all", to: str = "mesh") -> Iterator[Shape]:
        """Each shape from its latent alone, in its own file's frame."""
        decoded = self.decode(self.latents(data, source), to, source)
        return (placed(shape, record.frame) for shape, record in zip(decoded, data.records))

    def reconstruct(
        self, shapes: Shapes, source: str = "all", to: str = "mesh", up: str | None = None
    ) -> list[Any]:
        """For each shape a `trimesh.Trimesh` or, `to` points, voxels or views, an array."""
        return [familiar(shape) for shape in self.transcode(self.prepare(shapes, up), source, to)]

    # ---- New shapes

    def noise(self, count: int, seed: int) -> Tensor:
        """A seed's first shapes are the same whatever the count."""
        if self.settings.method == "sat":
            raise Gen3dError(
                f"{self.run.folder} is a SAT run, which makes no new shapes. Use train-sae or train-wgan."
            )
        if count < 1 or seed < 0:
            raise Gen3dError("The count must be at least 1, and a seed at least 0.")
        shape = (count, self.settings.nets.latent)
        return self.runtime.tensor(np.random.default_rng(seed).standard_normal(shape, np.float32))

    def sampled_logits(self, noise: Tensor) -> Iterator[np.ndarray]:
        return (cells.numpy() for cells in self._each(self.method.sample, noise))

    def sampled_cells(self, noise: Tensor) -> np.ndarray:
        """Filled grids, bool [N, R, R, R]."""
        return np.stack([fill(logits > self.method.level()) for logits in self.sampled_logits(noise)])

    def sampled_meshes(self, noise: Tensor) -> Iterator[Shape | None]:
        """In the training files' axes and at their median size. An empty sample is None."""
        meshes = (surface(logits, self.method.level()) for logits in self.sampled_logits(noise))
        return (mesh and placed(mesh, self.sample_frame) for mesh in meshes)

    def sample(self, count: int = 1, seed: int = 0) -> "list[trimesh.Trimesh]":
        """New shapes. Empty ones are reported and left out."""
        meshes = [familiar(mesh) for mesh in self.sampled_meshes(self.noise(count, seed)) if mesh]
        if len(meshes) < count:
            console.note(f"{count - len(meshes)} of {count} samples came out empty.")
        return meshes

    def between(
        self, a: Shapes, b: Shapes, steps: int, source: str = "all", up: str | None = None
    ) -> Iterator[Shape | None]:
        """Meshes from `a` to `b`, which for a GAN are seeds. They move from one's frame to the other's."""
        if steps < 2:
            raise Gen3dError("There must be at least 2 steps, one for each end.")
        t = torch.linspace(0, 1, steps, device=self.runtime.device)
        if not self.sources:
            if not (str(a).isdecimal() and str(b).isdecimal()):
                raise Gen3dError(f"A GAN goes between two seeds, such as 0 and 1, and not '{a}' and '{b}'.")
            first, last = (self.noise(1, int(seed)) for seed in (a, b))
            noise = torch.lerp(first, last, t[:, None])
            # A straight line would sag toward the origin, where the generator has never been.
            return self.sampled_meshes(
                noise / noise.norm(dim=1, keepdim=True) * torch.lerp(first.norm(), last.norm(), t)[:, None]
            )
        ends = [self.prepare(str(end) if isinstance(end, int) else end, up) for end in (a, b)]
        if any(len(end) != 1 for end in ends):
            raise Gen3dError("Each end must be one shape, and not a folder of them.")
        start, stop = (end.records[0].frame for end in ends)
        stop_centre = UPRIGHT[start.up].T @ UPRIGHT[stop.up] @ stop.centre
        frames = (
            Frame(
                start.centre + (stop_centre - start.centre) * at,
                start.scale + (stop.scale - start.scale) * at,
                start.up,
            )
            for at in t.tolist()
        )
        first, last = (self.latents(end, source) for end in ends)
        return map(placed, self.decode(self.method.blend(first, last, t), "mesh", source), frames)

    def interpolate(self, a: Shapes, b: Shapes, steps: int = 8) -> "list[trimesh.Trimesh | None]":
        """The meshes on the way from `a` to `b`, both included. For a GAN, those are seeds."""
        return [familiar(mesh) for mesh in self.between(a, b, steps)]

    def collapsed(self, training: Dataset) -> bool:
        """Whether training gave a generator that is of no use. The cause is reported."""
        real = training.subset(range(min(4 * LOT, len(training)))).cells()
        if cause := collapse(self.sampled_cells(self.noise(LOT, 0)), real):
            console.note(f"The generator has collapsed or is undertrained: {cause}. Train for longer.")
        return bool(cause)
