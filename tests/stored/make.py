"""Write the stores that `test_stored.py` opens: `python tests/stored/make.py tests/stored/format-N`.

Do this once for each new format, and never replace an earlier archive.
"""

import shutil
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import trimesh

import gen3d

TINY = "nets.width=0.0625,decoder_width=0.0625,points_in=32,points_out=32,latent=64"


def results():
    """What the stores in the working folder give."""
    found = {name: gen3d.load(name, "cpu").describe("dataset").descriptors for name in ("sat", "sae")}
    found["features"] = gen3d.load("sat", "cpu").embed("dataset")
    for name in ("sae", "wgan"):
        model = gen3d.load(name, "cpu")
        found[f"{name} sample"] = next(model.sampled_logits(model.noise(1, 0)))[::4, ::4, ::4]
    found["scores"] = [hit["score"] for hit in gen3d.search("index", "shapes/train/0.stl")["0.stl"]]
    if Path("joined").exists():
        for source in ("all", "points"):
            found[f"joined {source}"] = gen3d.load("joined", "cpu").embed("shapes", source)
    return found


def make_joined():
    """A run of the pretrained recipe, and one that was stopped in its first stage."""
    from transformers import Dinov2Config, Dinov2Model

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 28}
    Dinov2Model(Dinov2Config(**sizes)).save_pretrained("weights")
    changes = f"{TINY},latent=4,feature=8,nets.hidden=128,pretrained=weights,checkpoint_seconds=0"
    gen3d.train_sat("shapes", out="joined", epochs=20, set=changes)
    with (
        patch("gen3d.methods.sat.Sat._fit_features", side_effect=KeyboardInterrupt),
        suppress(KeyboardInterrupt),
    ):
        gen3d.train_sat("shapes", out="stopped", epochs=20, set=changes)


def make():
    Path("shapes/train").mkdir(parents=True)
    for i in range(4):
        trimesh.creation.box([1, 1.3 + i, 0.4]).export(f"shapes/train/{i}.stl")
    gen3d.prepare("shapes", out="dataset")
    gen3d.train_sat("dataset", out="sat", epochs=20, set=f"{TINY},latent=4,nets.hidden=128")
    for method in ("sae", "wgan"):
        getattr(gen3d, f"train_{method}")(
            "dataset", out=method, epochs=20, set=f"{TINY},prior.width=8,prior.depth=1"
        )
    gen3d.index("sat", "shapes", out="index")
    make_joined()
    for events in Path().glob("*/tensorboard"):
        shutil.rmtree(events)
    for manifest in Path().rglob("*.json"):
        manifest.write_text(manifest.read_text().replace(f"{Path.cwd()}/", ""))
    np.savez("expected.npz", **results())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with chdir(folder):
            make()
        shutil.make_archive(sys.argv[1], "zip", folder)
