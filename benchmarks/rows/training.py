"""The `paper` recipes beside `plain_torch.py`, each side at its best batch size."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import gen3d
from gen3d.data.builtin import write_shapes
from rows import Row

PLAIN = Path(__file__).parents[1] / "plain_torch.py"
CPU_BATCHES = {"sat": (4, 8), "sae": (4, 8), "wgan": (16, 64)}
GPU_BATCHES = (32, 128, 256)


def plain(method: str, batch: int, device: str) -> float:
    """In a process of its own, which inherits none of gen3d's tuning."""
    command = [sys.executable, PLAIN, method, "--batch", str(batch), "--device", device]
    return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-2])


def rows(work: Path, meshes: Path, device: str) -> Iterator[Row]:
    write_shapes(work / "shapes", 14 if device == "cpu" else 60)
    for method, batches in CPU_BATCHES.items():
        ours, theirs = [], []
        for batch in batches if device == "cpu" else GPU_BATCHES:
            options = {"recipe": "paper", "minutes": 0.3, "batch_size": batch, "device": device}
            result = getattr(gen3d, f"train_{method}")(
                work / "shapes", out=work / f"{method}{batch}", **options
            )
            ours.append(result["shapes_per_second"])
            theirs.append(plain(method, batch, device))
        yield Row(f"`train-{method} --recipe paper`", max(ours), {"`plain_torch.py`": max(theirs)})
