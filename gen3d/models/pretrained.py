"""`pretrained`: a public image model on our own renders, with no training."""

import hashlib
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from gen3d import console, storage
from gen3d.data.dataset import Dataset
from gen3d.data.prepare import REVISION
from gen3d.formats.shapes import Shape
from gen3d.models.base import Model
from gen3d.settings import Resolution

USUAL_WEIGHTS = "facebook/dinov2-small"
LOT = 64


class Pretrained(Model):
    recipe = "pretrained"
    resolution = Resolution()
    up = "z"
    sources = ["views"]
    pose_free = True

    def __init__(self, weights: str = USUAL_WEIGHTS, device: str = "auto") -> None:
        from gen3d.models.image_features import ImageFeatures

        self.weights = str(Path(weights).resolve()) if Path(weights).is_dir() else weights
        self.images = ImageFeatures(self.weights, device)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(f"pretrained:{self.weights}".encode()).hexdigest()

    def save(self, folder: Path) -> None:
        storage.write_manifest(folder / "config.json", "run", {"pretrained": self.weights})

    def vectors_by_source(
        self, data: Dataset, sources: list[str]
    ) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        vectors = self.vectors(data)
        return dict.fromkeys(sources, (self.images.features(vectors), vectors))

    def vectors(self, data: Dataset, in_place: bool = False) -> np.ndarray:
        """What a trained run joins to its own features. Those of a folder's files are kept in the cache."""
        vectors = np.empty((len(data), self.images.width(in_place)), np.float32)
        folder = storage.cache_folder() / "pretrained" / f"{self.images.digest[:20]}-{REVISION}-{in_place:d}"
        files = [None if data.held else folder / f"{r.digest}-{r.up}.npy" for r in data.records]
        missing = []
        for i, file in enumerate(files):
            if file and file.exists():
                vectors[i] = np.load(file)
            else:
                missing.append(i)
        shapes = data.subset(missing).shapes()
        with console.progress("Looking at the shapes", len(missing)) as update:
            for start in range(0, len(missing), LOT):
                lot = missing[start : start + LOT]
                vectors[lot] = self.images.vectors(list(islice(shapes, LOT)), data.up, in_place)
                for i in lot:
                    if file := files[i]:
                        with storage.atomic(file) as draft:
                            np.save(draft, vectors[i])
                update(start + len(lot))
        return vectors

    def features(self, shapes: Sequence[Shape], up: str | None = None) -> np.ndarray:
        """An index takes the full width, and finds its own collection's main directions in it."""
        return self.images.vectors(shapes, up or self.up)
