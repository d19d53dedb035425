"""Replayed and compiled steps against ordinary ones. With a GPU, the other tests' runs use it too."""

import pytest
import torch
from conftest import SMALL

import gen3d
from gen3d.training.run import Run

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

RUNS = {
    "sat": ("sat", "default", ",train.lr=1e-4"),
    "sat-paper": ("sat", "paper", ",train.lr=1e-4"),
    "sae": ("sae", "default", ",train.lr=1e-4,prior.share=0.3"),
    "sae-paper": ("sae", "paper", ",train.lr=1e-4,prior.share=0.3"),
    "vae-gan": ("sae", "vae-gan", ",train.lr=1e-4"),
    "wgan-paper": ("wgan", "paper", ",critic_steps=2"),
}


@pytest.mark.parametrize(
    "name, how", [*((name, "replay=true") for name in RUNS), ("sae-paper", "compile=always")]
)
def test_a_tuned_run_has_the_losses_of_a_plain_one(name, how, shapes_folder, tmp_path):
    method, recipe, changes = RUNS[name]

    def losses(out, how):
        changed = f"{SMALL}{changes},precision=float32,checkpoint_seconds=0,{how}"  # so every step is logged
        train = getattr(gen3d, f"train_{method}")
        train(shapes_folder, out=out, recipe=recipe, epochs=7, batch_size=16, set=changed)
        return {(row["step"], k): v for row in Run(out).read_metrics() for k, v in row["losses"].items()}

    plain = losses(tmp_path / "plain", "replay=false")
    assert max(plain)[0] > 8
    assert losses(tmp_path / "tuned", how) == pytest.approx(plain, rel=0.03, abs=0.005)
