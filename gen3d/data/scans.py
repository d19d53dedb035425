"""Stand-ins for scans: the partial, noisy point clouds that a few depth cameras would see."""

import io
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from gen3d import storage
from gen3d.data.dataset import Dataset, split_of

CAMERAS, PIXELS, DEPTH, NOISE = 2, 16, 0.1, 0.01


def scan(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The unit-frame `points` [P, 3] that are in front from a random direction or two, with noise."""
    seen = np.zeros(len(points), bool)
    for turn in Rotation.from_quat(rng.normal(size=(CAMERAS, 4))).as_matrix():
        across, down, depth = (points @ turn).T
        pixel = np.ravel_multi_index(
            ((np.stack([across, down]) + 1) * PIXELS / 2).astype(int), (PIXELS, PIXELS), "clip"
        )
        front = np.full(PIXELS**2, np.inf)
        np.minimum.at(front, pixel, depth)
        seen |= depth < front[pixel] + DEPTH
    return points[seen] + rng.normal(0, NOISE, (seen.sum(), 3))


def write_scans(data: Dataset, folder: Path) -> None:
    """A Z-up scan of every shape, as `<class>/<split>/<number>.npy`."""
    data = data.having(["points"])
    with storage.atomic(folder) as draft:
        for i, (record, row) in enumerate(zip(data.records, data.rows)):
            cloud = io.BytesIO()
            np.save(
                cloud, scan(data.arrays["points"][row].astype(float), np.random.default_rng(i)).astype("f4")
            )
            place = draft / (record.label or "") / split_of(record.split, record.digest)
            storage.write_bytes(place / f"{i}.npy", cloud.getvalue())
