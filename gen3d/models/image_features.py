"""Shape features from a pretrained DINOv2 image model, with no training.

A shape is put in a pose of its own, so the way it was turned in its file does not matter. The model sees
five pictures of it, but only the patches that show the shape, and descriptors of its layout are joined on.
Where a collection is known to face one way, it can instead be seen *in place*, with each side kept apart.
"""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch.nn import functional

from gen3d.errors import Gen3dError
from gen3d.evaluation.neighbours import unit
from gen3d.formats.shapes import Mesh, Shape, ViewSet
from gen3d.geometry import descriptors
from gen3d.geometry.axes import canonical_pose
from gen3d.geometry.portraits import SIDES, Patches, busiest_patches, portraits, portraits_in_place, reframed
from gen3d.geometry.skin import unit_mesh
from gen3d.runtime import Runtime

FEATURES = 256
_PATCHES = 63  # of each picture; with the class token, a length that attention kernels like
_MOST_SIDE = 16  # patches
_LAYOUT_WEIGHT = 1.7  # beside the image model's unit vector
_LOT = 4  # shapes in one pass of the model
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's, as DINOv2 was trained


class ImageFeatures:
    """DINOv2 from `weights`, a name on the Hugging Face hub or a folder that `save_pretrained` wrote."""

    def __init__(self, weights: str = "facebook/dinov2-small", device: str = "auto") -> None:
        self._runtime = Runtime(device)
        model = _load(weights).requires_grad_(False)
        embeddings, width = model.embeddings, model.config.hidden_size
        self._patch: int = model.config.patch_size

        # The pictures are grey, so normalising three channels and embedding them is one small matrix.
        convolution = embeddings.patch_embeddings.projection
        kernel = convolution.weight.flatten(2) / torch.tensor(_DEVIATION)[:, None]  # [D, 3, patch²]
        bias = convolution.bias - kernel.sum(2) @ torch.tensor(_MEAN)
        self._kernel = (kernel.sum(1) / 255).T.to(self._runtime.device)
        self._class = (embeddings.cls_token + embeddings.position_embeddings[:, :1]).to(self._runtime.device)
        # One table of positions for each picture width, end to end.
        sides = range(1, _MOST_SIDE + 1)
        tables = [
            embeddings.interpolate_pos_encoding(torch.empty(1, side**2 + 1, width), *[side * self._patch] * 2)
            for side in sides
        ]
        self._positions = (torch.cat([table[0, 1:] for table in tables]) + bias).to(self._runtime.device)
        self._first_position = dict(zip(sides, np.cumsum([0, *np.square(sides)])))

        self._layers = model.encoder.layer.to(self._runtime.device, self._runtime.dtype)
        self._norm = model.layernorm.to(self._runtime.device)
        self._hidden: int = width
        # RandomState's stream is frozen across NumPy versions, as stored features need.
        noise = np.random.RandomState(0).standard_normal((self.width(), min(FEATURES, self.width())))
        basis, triangle = np.linalg.qr(noise)
        self._projection = (basis * np.sign(np.diag(triangle))).astype(np.float32)

    def width(self, in_place: bool = False) -> int:
        return SIDES * self._hidden if in_place else self._hidden + descriptors.WIDTH

    @cached_property
    def digest(self) -> str:
        """Changes with the weights, wherever they came from, and with the precision."""
        digest = hashlib.sha256(str(self._runtime.dtype).encode())
        for x in (
            self._kernel,
            self._class,
            self._positions,
            *self._layers.parameters(),
            *self._norm.parameters(),
        ):
            digest.update(x.float().cpu().numpy().tobytes())
        return digest.hexdigest()

    def features(self, vectors: np.ndarray) -> np.ndarray:
        """Unit features float32 [N, 256]: a fixed projection of `vectors`."""
        return unit(vectors @ self._projection)

    def vectors(self, shapes: Sequence[Shape], up: str, in_place: bool = False) -> np.ndarray:
        """Unit vectors float32 [N, D]. Each depends on its own shape alone; on its pose, only `in_place`."""
        # Whole shapes on each core beat sharing out small matrices, most of all on a busy machine.
        threads = torch.get_num_threads()
        size = min(_LOT, len(shapes) // threads + 1)
        lots = [shapes[start : start + size] for start in range(0, len(shapes), size)]
        try:
            with (
                threadpool_limits(1, "blas"),
                ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool,
            ):
                look = partial(self._rows_in_place if in_place else self._rows, up=up)
                rows = [row for lot in pool.map(look, lots) for row in lot]
        finally:
            torch.set_num_threads(threads)
        return unit(np.reshape(rows, (len(shapes), self.width(in_place))))

    @torch.inference_mode()
    def encode(self, pictures: Sequence[Patches]) -> np.ndarray:
        """Each picture's class token and mean patch token, float32 [V, 2, D]."""
        pixels = self._runtime.tensor(np.stack([picture.pixels for picture in pictures]))
        places = np.stack([self._first_position[picture.side] + picture.places for picture in pictures])
        tokens = pixels.float() @ self._kernel + functional.embedding(
            self._runtime.tensor(places), self._positions
        )
        tokens = torch.cat([self._class.expand(len(tokens), -1, -1), tokens], dim=1).to(self._runtime.dtype)
        for layer in self._layers:
            tokens = layer(tokens)
        tokens = self._norm(tokens.float())
        return torch.stack([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1).cpu().numpy()

    def _rows(self, shapes: Sequence[Shape], up: str) -> np.ndarray:
        """For each shape, what the model sees and then its layout."""
        views, layouts = zip(*(self._look(shape, up) for shape in shapes))
        tokens = unit(self.encode([picture for pictures in views for picture in pictures]))
        pooled = np.add.reduceat(tokens, np.cumsum([0, *map(len, views[:-1])]))
        return np.hstack([unit(unit(pooled).sum(axis=1)), _LAYOUT_WEIGHT * np.stack(layouts)])

    def _look(self, shape: Shape, up: str) -> tuple[list[Patches], np.ndarray]:
        """The shape's pictures, and its layout, which is zero for a view set."""
        if isinstance(shape, ViewSet):
            pictures, layout = reframed(shape), np.zeros(descriptors.WIDTH, dtype=np.float32)
        else:
            _, mesh = unit_mesh(shape, up)
            mesh = Mesh(mesh.vertices @ canonical_pose(mesh).T, mesh.faces)
            pictures, layout = portraits(mesh), descriptors.describe_layout(mesh)
        return [self._patches(picture) for picture in pictures], layout

    def _rows_in_place(self, shapes: Sequence[Shape], up: str) -> np.ndarray:
        """For each shape, what the model sees from each side in turn."""
        pictures = []
        for shape in shapes:
            own = (
                reframed(shape) if isinstance(shape, ViewSet) else portraits_in_place(unit_mesh(shape, up)[1])
            )
            pictures += [self._patches(own[side * len(own) // SIDES]) for side in range(SIDES)]
        return unit(unit(self.encode(pictures)).sum(axis=1)).reshape(len(shapes), -1)

    def _patches(self, picture: np.ndarray) -> Patches:
        return busiest_patches(picture, self._patch, _PATCHES, _MOST_SIDE)


def _load(weights: str) -> Any:
    try:
        from transformers import AutoConfig, Dinov2Model
    except ImportError:
        raise Gen3dError(
            "The pretrained model needs the extra [pretrained]. Run: pip install transformers"
        ) from None
    try:
        config = AutoConfig.from_pretrained(weights)
        if config.model_type != "dinov2":
            raise Gen3dError(f"'{weights}' is a {config.model_type} model, but a DINOv2 model is needed.")
        return Dinov2Model.from_pretrained(weights, config=config, use_safetensors=True).float().eval()
    except (OSError, ValueError) as error:
        raise Gen3dError(
            f"The image model '{weights}' could not be loaded: {str(error).splitlines()[0]}\n"
            "Its first use needs the network. With none, download its config.json and model.safetensors "
            "elsewhere, and name their folder as pretrained:FOLDER."
        ) from None
