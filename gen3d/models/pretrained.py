"""`pretrained`: a public image model on our own renders, with no training."""

import hashlib
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from gen3d import console, storage
from gen3d.data.dataset import Dataset
from gen3d.formats.shapes import Shape
from gen3d.models.base import Model
from gen3d.settings import Resolution

USUAL_WEIGHTS = "facebook/dinov2-small"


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
        shapes, parts = data.shapes(), []
        with console.progress("Looking at the shapes", len(data)) as update:
            while lot := list(islice(shapes, 64)):
                parts.append(self.images.describe(lot, data.up))
                update(64 * len(parts))
        features, descriptors = map(np.concatenate, zip(*parts))
        return dict.fromkeys(sources, (features, descriptors))

    def vectors(self, data: Dataset) -> np.ndarray:
        """What a trained run joins to its own features."""
        return self.describe(data).descriptors

    def features(self, shapes: Sequence[Shape], up: str | None = None) -> np.ndarray:
        """An index takes the full width, and finds its own collection's main directions in it."""
        return self.images.vectors(shapes, up or self.up)
