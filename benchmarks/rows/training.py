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


def ours(method: str, batch: int, device: str, changes: str, work: Path) -> float:
    options = {"recipe": "paper", "minutes": 0.3, "batch_size": batch, "device": device, "set": changes}
    if device != "cpu":  # a GPU spends its first seconds choosing kernels
        options["minutes"] = 1
    train = getattr(gen3d, f"train_{method}")
    return train(work / "shapes", out=work / "run", overwrite=True, **options)["shapes_per_second"]


def rows(work: Path, meshes: Path, device: str) -> Iterator[Row]:
    on_cpu = device == "cpu"
    write_shapes(work / "shapes", 14 if on_cpu else 60)
    for method in CPU_BATCHES:
        batches = CPU_BATCHES[method] if on_cpu else GPU_BATCHES
        peer = {"`plain_torch.py`": max(plain(method, batch, device) for batch in batches)}
        for changes in [""] if on_cpu else ["", "replay=true"]:
            best = max(ours(method, batch, device, changes, work) for batch in batches)
            yield Row(f"`train-{method} --recipe paper{changes and ' --set '}{changes}`", best, peer)
