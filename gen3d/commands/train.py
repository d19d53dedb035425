"""Train a method on a folder of shapes."""

import statistics
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

from gen3d import console
from gen3d.data.dataset import Dataset, class_list
from gen3d.data.prepare import open_data
from gen3d.errors import Gen3dError, unknown
from gen3d.methods import METHODS
from gen3d.models.load import load_trained
from gen3d.models.pretrained import Pretrained
from gen3d.runtime import Runtime
from gen3d.settings import Axis, MethodName, Settings, load_recipe, parse_changes
from gen3d.storage import PathLike
from gen3d.training import session
from gen3d.training.run import Config, Run


class TrainOptions(TypedDict, total=False):
    """The options that every training command takes.

    Args:
        out: The run's folder. Default: outputs/sat, outputs/sae or outputs/wgan.
        recipe: A recipe's name, or a TOML file of settings. Default: default.
        classes: Train on these subfolders alone, such as chair,table.
        epochs: Train for this many passes over the shapes, in all stages together.
        minutes: Train for this long, counting all the work after preparing. Default: the recipe's.
        batch_size: Shapes in a step, for each process.
        seed: The seed of every random draw. Default: 0.
        device: auto, cpu, cuda, cuda:N or mps. Default: auto, which is CUDA where there is one.
        up: The axis that points up, in files whose format does not fix it. Default: z.
        init: Start from this run's encoders and decoders.
        set: Change settings, as key=value,key=value. docs/settings.md lists them.
        resume: Go on from the run's last checkpoint. Options left out stay as they were.
        overwrite: Replace the run that is already in the folder.
    """

    out: PathLike | None
    recipe: PathLike | None
    classes: str | Sequence[str] | None
    epochs: int | None
    minutes: float | None
    batch_size: int | None
    seed: int | None
    device: str
    up: Axis | None
    init: PathLike | None
    set: str | Mapping[str, Any] | None
    resume: bool
    overwrite: bool


def train_sat(data: PathLike, **options: Unpack[TrainOptions]) -> dict[str, Any]:
    """Learn features for finding similar shapes, and to turn voxels, points and views into one another.

    Recipes: default (our own), pretrained (joins DINOv2), paper and paper-aligned (the paper's networks).

    Args:
        data: A folder or zip of shape files, or a prepared dataset.

    Example:
        gen3d train-sat models/ --out outputs/sat --minutes 5
    """
    return train("sat", data, options)


def train_sae(data: PathLike, **options: Unpack[TrainOptions]) -> dict[str, Any]:
    """Learn to rebuild shapes from voxels, points or views, and to make new ones.

    Recipes: default (our own), paper, autoencoder, vae and vae-gan.

    Args:
        data: A folder or zip of shape files, or a prepared dataset.

    Example:
        gen3d train-sae models/ --classes chair --out outputs/chairs --minutes 15
    """
    return train("sae", data, options)


def train_wgan(data: PathLike, **options: Unpack[TrainOptions]) -> dict[str, Any]:
    """Learn to make new shapes with a GAN.

    Recipes: default (our own: WGAN-GP on an autoencoder's latents), paper (on voxels) and gan (vanilla).

    Args:
        data: A folder or zip of shape files, or a prepared dataset.

    Example:
        gen3d train-wgan models/ --classes chair --out outputs/gan --minutes 20
    """
    return train("wgan", data, options)


def _settings(method: MethodName, options: TrainOptions, earlier: Config | None) -> Settings:
    """The recipe, with the networks of `init`, changed by `set` and then by the flags."""
    if earlier and not options.get("recipe"):
        settings = earlier.settings
    else:
        settings = load_recipe(method, str(options.get("recipe") or "default"))
    if init := options.get("init"):
        source = Run(init).read_config().settings
        if source.method == "wgan" or "voxels" not in source.nets.representations:
            raise Gen3dError(
                f"--init needs a SAT or SAE run that has a voxel decoder, and {init} is not one."
            )
        if method != source.method and method != "wgan":
            raise Gen3dError(f"train-{method} can start only from a {method} run, and {init} is not one.")
        nets = source.nets.model_copy(update={"representations": ("voxels",)} if method == "wgan" else {})
        sae = settings.sae.model_copy(update={"kl": source.sae.kl})
        settings = settings.model_copy(update={"nets": nets, "resolution": source.resolution, "sae": sae})
    flags: Mapping[str, Any] = options
    changes = {
        f"train.{k}": flags[k]
        for k in ("epochs", "minutes", "batch_size", "seed")
        if flags.get(k) is not None
    }
    if method == "sat" and "train.batch_size" in changes:
        changes["agree.batch_size"] = changes["train.batch_size"]
    settings = settings.changed(parse_changes(options.get("set"))).changed(changes)
    METHODS[method](settings)  # layers that do not fit are refused before any work
    return settings


def _training_shapes(data: Dataset, settings: Settings) -> Dataset:
    needed = settings.nets.representations if settings.method == "sat" else ["voxels"]
    split = data.split("train", settings.train.holdout)
    shapes = split.having(needed).by_content()
    if len(shapes) < len(split):
        console.note(f"Leaving out {len(split) - len(shapes)} shapes that have no {' or '.join(needed)}.")
    if len(shapes) < 2:
        raise Gen3dError(
            f"Training needs at least 2 shapes with {' or '.join(needed)}. Of the {len(data)} found, "
            f"the training split has {len(shapes)}. "
            "To train on every shape, put them all in a folder named train."
        )
    return shapes


def _usable(settings: Settings, shapes: Dataset) -> Settings:
    """Leave out the networks of representations that no training shape has."""
    kept = [name for name in settings.nets.representations if len(shapes.having([name]))]
    return settings.changed({"nets.representations": kept})


def train(method: MethodName, data: PathLike, options: TrainOptions) -> dict[str, Any]:
    for name in options.keys() - TrainOptions.__annotations__.keys():
        raise unknown("option", name, TrainOptions.__annotations__)
    run = Run(options.get("out") or Path("outputs") / method)
    if options.get("resume") and options.get("overwrite"):
        raise Gen3dError("--resume goes on with a run and --overwrite replaces it. Give one of them.")
    earlier = run.read_config() if options.get("resume") and run.occupied else None
    if earlier and earlier.settings.method != method:
        raise Gen3dError(f"{run.folder} is a run of train-{earlier.settings.method}, not train-{method}.")
    if run.occupied and not earlier and not options.get("overwrite"):
        raise Gen3dError(
            f"{run.folder} already holds a run. Pass --resume or --overwrite, or choose another --out."
        )
    init = str(Path(given).resolve()) if (given := options.get("init")) else earlier and earlier.init
    if init == str(run.folder.resolve()):
        raise Gen3dError("--init and --out name the same run. Choose another --out.")
    settings = _settings(method, options, earlier)
    runtime = Runtime(options.get("device", "auto"), settings.train.precision)
    teacher = (
        Pretrained(settings.graph.pretrained, str(runtime.device)) if settings.graph.pretrained else None
    )
    if teacher and not (earlier and earlier.settings == settings):
        settings = settings.changed({"graph.pretrained": teacher.weights})  # a folder's whole path
    before = earlier.data if earlier else {}
    classes = class_list(options.get("classes")) or before.get("classes")
    with runtime.training():
        up = options.get("up") or before.get("up") or (Run(init).read_config().data["up"] if init else None)
        found = open_data(data, settings.resolution, up, classes=classes, ranks=runtime)
        shapes = _training_shapes(found, settings)
        records = shapes.records
        about_data = {
            "path": str(Path(data).resolve()),
            "classes": classes,
            "up": found.up,
            "shapes": len(shapes),
            "fingerprint": shapes.fingerprint,
            "sample_up": statistics.mode(record.up for record in records),
            "sample_scale": statistics.median(record.scale for record in records),
        }
        recipe = str(options.get("recipe") or (earlier.recipe if earlier else "default"))
        config = Config(recipe, _usable(settings, shapes), about_data, init or None)
        if earlier and (differences := earlier.differences(config)):
            raise Gen3dError(f"{run.folder} cannot go on, because {'; '.join(differences)}.")
        if earlier and run.weights.exists():
            console.note(f"{run.folder} has already finished.")
            result = run.read_weights()[1]["result"]
        else:
            outside = partial(teacher.vectors, shapes) if teacher else None
            result = session.train(run, config, shapes, runtime, earlier is not None, outside)
    if method != "sat" and runtime.rank == 0:
        result["collapsed"] = load_trained(run.folder, str(runtime.device)).collapsed(shapes)
    return {
        "run": str(run.folder),
        "recipe": recipe,
        "shapes": len(shapes),
        "skipped": len(found.skipped),
        **result,
    }
