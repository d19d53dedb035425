"""Two gloo processes under `torchrun`."""

import subprocess
import sys
from pathlib import Path

import torch

from gen3d.training.run import Run


def test_ranks_share_gradients_and_end_with_equal_weights(shapes_folder, tmp_path):
    worker = Path(__file__).with_name("ranks_worker.py")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    local = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run([*launch, *local, worker, shapes_folder, tmp_path], check=True, timeout=300)
    assert [len((tmp_path / f"prepared-{rank}").read_text()) for rank in range(2)] == [30, 30]
    assert not list(tmp_path.rglob("part-*"))
    for method in ("sat", "sae", "wgan"):
        first, second = (torch.load(tmp_path / f"{method}-{rank}.pt") for rank in range(2))
        torch.testing.assert_close(first, second, atol=0, rtol=0)
        stored = Run(tmp_path / method).read_weights()[0]
        torch.testing.assert_close(first, {name: stored[name] for name in first}, atol=0, rtol=0)
    shared, joined = torch.load(tmp_path / "gradients.pt")
    torch.testing.assert_close(shared, joined)
