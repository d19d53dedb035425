"""The comparisons of the Switch-Autoencoder report, which gives pictures but no figures."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gen3d.commands.experiments.bench import Bench, Row, Table
from gen3d.geometry.pictures import contact_sheet
from gen3d.models.scoring import iou_scores, sample_scores
from gen3d.models.trained import Trained
from gen3d.training.previews import picture

AUTOENCODERS = [
    Row("SAE", "sae", "default", {"representations": "voxels+views"}),
    Row("autoencoder", "sae", "autoencoder"),
    Row("VAE", "sae", "vae"),
    Row("VAE-GAN", "sae", "vae-gan"),
]
GANS = [
    Row("WGAN-GP", "wgan", "paper"),
    Row("vanilla GAN", "wgan", "gan"),
    Row("sigmoid", "wgan", "paper", {"output": "sigmoid"}),
    Row("half width", "wgan", "paper", {"nets.width": 0.5, "decoder_width": 0.5}),
    Row("N(0, 1)", "wgan", "paper", {"spread": 1}),
]
RUNS = len(AUTOENCODERS) + len(GANS)
SHOWN = 8


def _scores(bench: Bench, floor: bool, model: Trained) -> dict[str, Any]:
    """Score the run, and leave a strip of its samples, and one of its reconstructions, in its folder."""
    strips = {"samples": model.sampled_meshes(model.noise(SHOWN, 0))}
    scores = sample_scores(model, bench.scored, bench.training, floor)
    if model.sources:
        shown = bench.scored.having(["voxels"]).by_content()
        strips["reconstructions"] = model.transcode(shown.subset(range(min(SHOWN, len(shown)))), "voxels")
        scores |= iou_scores(model, bench.scored)
    for name, meshes in strips.items():
        strip = np.hstack([picture(mesh, up=mesh.up or "z") if mesh else picture(None) for mesh in meshes])
        bench.picture(str((model.run.folder / f"{name}.png").relative_to(bench.folder)), strip)
    return scores | {"folder": model.run.folder.name}


def tables(bench: Bench, other: Path | None) -> list[Table]:
    rows = AUTOENCODERS + GANS
    results = {row.name: bench.result(row, partial(_scores, bench, row is rows[0])) for row in rows}
    for name, shown in (("samples", rows), ("reconstructions", AUTOENCODERS)):
        folders = (bench.folder / "runs" / results[row.name]["folder"] for row in shown)
        strips = [[np.asarray(Image.open(folder / f"{name}.png"))] for folder in folders]
        bench.picture(f"{name}.png", contact_sheet(strips, [row.name for row in shown]))
    first, keys = results[rows[0].name], ("one_nna", "coverage", "mmd", "jsd")
    copying = first.get("nearest_train_iou", {}).get("test")
    return [
        Table(
            "Reconstruction",
            "IoU on unseen shapes, with our compact networks. The report says that the SAE's look "
            "better than the autoencoder's.",
            ("", "From voxels", "From views"),
            [(row.name, *map(results[row.name]["iou"].get, ("voxels", "views"))) for row in AUTOENCODERS],
        ),
        Table(
            "New shapes",
            "The five GANs have the report's networks, and each after the first changes one thing. "
            "The report finds all four changes worse.",
            ("", "1-NNA", "Its spread", "Coverage", "MMD", "JSD", "Nearest training IoU", "Steps"),
            [
                *(
                    (
                        name,
                        result.get("one_nna"),
                        result.get("spread", {}).get("one_nna"),
                        *map(result.get, keys[1:]),
                        result.get("nearest_train_iou", {}).get("samples"),
                        result["steps"],
                    )
                    for name, result in results.items()
                ),
                (
                    "real shapes",
                    (real := first.get("real_shapes", {})).get("one_nna"),
                    None,
                    *map(real.get, keys[1:]),
                    copying,
                    None,
                ),
            ],
        ),
    ]
