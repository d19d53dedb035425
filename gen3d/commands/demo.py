"""The whole path on built-in shapes."""

from pathlib import Path
from typing import Any

from gen3d import console, storage
from gen3d.commands.files import write_shape
from gen3d.commands.report import report
from gen3d.commands.sample import sample
from gen3d.commands.train import train_sae, train_sat
from gen3d.data.builtin import CLASSES, write_shapes
from gen3d.errors import Gen3dError
from gen3d.formats.write import encode_png
from gen3d.geometry.pictures import contact_sheet
from gen3d.models.load import load_trained
from gen3d.models.scoring import feature_scores, iou_scores
from gen3d.training.previews import picture

PARTS = ("shapes", "sat", "sae", "reconstructions", "samples", "report.html")


def demo(
    *,
    out: storage.PathLike = "outputs/demo",
    minutes: float = 2.0,
    count: int = 80,
    device: str = "auto",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Generate chairs, lamps, mugs and more, train on them, and write reconstructions, samples and a report.

    Args:
        out: The folder to write in.
        minutes: How long to train, for SAT and the Switch-Autoencoder together.
        count: How many shapes of each class to generate.
        device: auto, cpu, cuda, cuda:N or mps.
        overwrite: Replace an earlier demo.

    Example:
        gen3d demo
    """
    if count < 10 or minutes <= 0:
        raise Gen3dError("The demo needs a --count of at least 10, and --minutes above 0.")
    folder = Path(out)
    shapes, sat, sae, rebuilt, samples, page = (folder / part for part in PARTS)
    if any(path.exists() for path in (shapes, sat, sae, rebuilt, samples, page)) and not overwrite:
        raise Gen3dError(f"{folder} already holds a demo. Choose another --out, or pass --overwrite.")
    storage.output_folder(folder)
    console.note(f"Generating {count} shapes each of: {', '.join(CLASSES)}.")
    write_shapes(shapes, count)
    train_sat(shapes, out=sat, minutes=minutes / 2, device=device, overwrite=True, set={"agree.share": 0.3})
    train_sae(shapes, out=sae, minutes=minutes / 2, device=device, overwrite=True, set={"prior.share": 0.25})

    model = load_trained(sat, device)
    data = model.prepare(shapes)
    test = data.split("test")
    scores = feature_scores(model, test, data.split("train")) | iou_scores(model, test)
    shown = test.subset([test.labels.index(name) + i for name in CLASSES for i in range(2)])
    meshes = list(model.transcode(shown))
    storage.output_folder(rebuilt)
    for name, mesh in zip(shown.names, meshes):
        write_shape(rebuilt / Path(name).name, mesh)
    rows = [shown.shapes(), meshes, load_trained(sae, device).transcode(shown, "views")]
    sheet = contact_sheet([[*map(picture, row)] for row in rows], ["unseen input", "SAT", "SAE, from views"])
    storage.write_bytes(rebuilt / "reconstructions.png", encode_png(sheet))
    sample(sae, count=24, out=samples, device=device, overwrite=True)
    report(sat, out=page, device=device, overwrite=True)
    return {
        **{name: scores[name] for name in ("retrieval_map", "svm_accuracy", "iou")},
        "reconstructions": str(rebuilt),
        "samples": str(samples),
        "report": str(page),
        "next": [
            f"tensorboard --logdir {folder}",
            f"gen3d index {sat} {shapes} --out {folder / 'index'}",
            f"gen3d search {folder / 'index'} {shapes / shown.names[0]}",
            "gen3d train-sat YOUR_FOLDER --out outputs/mine --minutes 10",
        ],
    }
