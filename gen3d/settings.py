"""Typed settings, and the recipes and overrides that fill them in.

The values here are what a setting is when no recipe names it. `docs/settings.md` explains them.
"""

import re
import tomllib
from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from gen3d.errors import Gen3dError, unknown

MethodName = Literal["sat", "sae", "wgan"]
Representation = Literal["voxels", "points", "views"]
Source = Literal["all", "voxels", "points", "views"]
Axis = Literal["x", "y", "z"]
Count = Annotated[int, Field(gt=0)]
Whole = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Amount = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Representations = Annotated[
    tuple[Representation, ...],
    Field(min_length=1),
    BeforeValidator(lambda v: tuple(dict.fromkeys(v.split("+") if isinstance(v, str) else v))),
]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Resolution(Section):
    """The sizes of a prepared shape."""

    voxels: Annotated[int, Field(ge=16, le=128, multiple_of=16)] = 32
    points: Annotated[int, Field(ge=64, le=65536)] = 2048
    image: Annotated[int, Field(ge=16, le=256, multiple_of=16)] = 64


class Nets(Section):
    """The networks. `gen3d.nets.layers` defines the words that list their layers."""

    representations: Representations = ("voxels", "points", "views")
    latent: Count = 128
    latent_grid: bool = False  # the latent is a coarse grid of cells, not a plain vector
    feature: Annotated[int, Field(ge=0, le=128)] = 0  # 0: the latent is the feature
    hidden: Count = 512
    width: Positive = 1.0
    decoder_width: Positive = 1.0
    voxels_in: Literal["shell", "solid"] = "solid"
    voxels_out: Literal["shell", "solid"] = "solid"
    points_in: Count = 256
    points_out: Count = 512
    frequencies: Whole = 6
    view_join: Literal["max", "mean"] = "max"
    voxel_encoder: str = "patch4 conv64k1 conv64s2 conv64 conv128s2"
    point_encoder: str = "dense64 dense64 dense256"
    view_encoder: str = "patch4 conv64k4s2 conv64 conv128s2 dense256"
    voxel_decoder: str = "start64 conv64 deconv64k4s2 conv64k1 unpatch4"
    point_decoder: str = "dense512 dense512"
    view_decoder: str = "start64 deconv64k2s2 conv64k1 unpatch8"


class Augment(Section):
    """Changes to the inputs alone, drawn afresh for each representation."""

    turns: Literal["none", "auto", "x", "y", "z"] = "none"
    mirror: bool = False
    stretch: Amount = 0.0  # each axis, by up to e to this power
    shift: Whole = 0  # in cells; pictures move as far, in pixels
    jitter: Amount = 0.0
    cut: Share = 0.0  # the chance of losing a half-space


class Train(Section):
    epochs: Count | None = None
    minutes: Positive | None = 10
    batch_size: Annotated[int, Field(ge=2)] = 32
    seed: Whole = 0
    lr: Positive = 2e-3
    weight_decay: Amount = 0.05
    schedule: Literal["cosine", "constant"] = "cosine"
    precision: Literal["auto", "float32"] = "auto"
    replay: bool = False  # record steps as CUDA graphs
    compile: Literal["auto", "always", "never"] = "never"
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.0  # of the training split, kept for validation
    checkpoint_seconds: Amount = 45


class Agree(Section):
    """SAT's first stage, in which the encoders learn features by agreeing with each other."""

    share: Annotated[float, Field(ge=0, lt=1)] = 0.0
    batch_size: Annotated[int, Field(ge=2)] = 64
    views: Annotated[int, Field(ge=1, le=12)] = 4
    temperature: Positive = 0.1
    neighbour_weight: Amount = 1.0
    neighbours_after: Share = 0.25
    keep: Share = 0.6  # of the features' variance: a neighbourhood widens while its mean keeps this much
    augment: Augment = Augment(turns="auto", mirror=True, stretch=0.3, jitter=0.01, cut=0.5)


class Graph(Section):
    """The neighbour graph of the training shapes."""

    blend: Share = 0.0  # the graph step's part in `features`
    neighbours: Count = 6
    steps: Count = 80
    edges: bool = False  # histograms of the voxels' and views' edges join the features
    pretrained: str = ""  # a model hub name or a folder: outside weights join the features


class Sat(Section):
    shuffle: bool = True
    gamma: Annotated[float, Field(gt=0, lt=1)] = 0.97
    agglomeration: Amount = 0.01
    mirror_pairs: bool = False  # mirror a shape's inputs and targets together


class Sae(Section):
    switch: Literal["step", "shape"] = "step"
    turns: Literal["none", "auto", "x", "y", "z"] = "auto"  # turn shapes to face one way
    soft_iou: Amount = 0.0
    noise: Amount = 0.0
    stretch: Amount = 0.0  # of inputs and targets together
    mirror_pairs: bool = False
    kl: Amount = 0.0  # above 0, a variational autoencoder
    adversarial: Amount = 0.0  # above 0, a critic judges the reconstructions


class Prior(Section):
    """The networks that learn the training shapes' latents: the flow, or the latent game's players."""

    share: Annotated[float, Field(gt=0, lt=1)] = 0.15
    batch_size: Annotated[int, Field(ge=2)] = 256
    width: Count = 512
    depth: Count = 3
    stretch: Amount = 0.08  # of the extra copies of each shape


class Gan(Section):
    space: Literal["voxels", "latent"] = "voxels"
    objective: Literal["wgan-gp", "vanilla"] = "wgan-gp"
    output: Literal["tanh", "sigmoid"] = "tanh"
    spread: Positive = 0.33
    critic: str = "conv32k4s2 conv64k4s2 conv128k4s2 conv256k4s2"
    critic_steps: Count = 5
    penalty: Amount = 10
    lr: Positive = 1e-4
    average: Annotated[float, Field(ge=0, lt=1)] = 0.999


class Settings(Section):
    method: MethodName
    about: str = ""
    resolution: Resolution = Resolution()
    nets: Nets = Nets()
    augment: Augment = Augment()
    train: Train = Train()
    agree: Agree = Agree()
    graph: Graph = Graph()
    sat: Sat = Sat()
    sae: Sae = Sae()
    prior: Prior = Prior()
    gan: Gan = Gan()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        nets = self.nets
        if (self.train.epochs is None) == (self.train.minutes is None):
            raise ValueError("give epochs or minutes, but not both")
        if max(nets.points_in, nets.points_out) > self.resolution.points:
            raise ValueError("nets.points_in and nets.points_out cannot exceed resolution.points")
        if self.method == "sat" and bool(self.agree.share) != bool(nets.feature):
            raise ValueError("agree.share and nets.feature must both be 0, or both above 0")
        if (self.graph.blend or self.graph.edges or self.graph.pretrained) and not nets.feature:
            raise ValueError("graph.blend, graph.edges and graph.pretrained need nets.feature above 0")
        if self.method != "sat" and "voxels" not in nets.representations:
            raise ValueError("nets.representations must include voxels")
        if nets.latent_grid and nets.feature:
            raise ValueError("nets.latent_grid needs nets.feature to be 0")
        return self

    def flat(self) -> dict[str, Any]:
        """Every setting under its dotted name."""
        return dict(flatten(self.model_dump(mode="json")))

    def changed(self, changes: Mapping[str, Any]) -> "Settings":
        """A copy with dotted names set to new values. A name that is unique needs no section."""
        values = self.flat()
        given = {_full_name(name, values, self.method): value for name, value in flatten(changes)}
        if given.keys() & {"train.epochs", "train.minutes"}:
            values |= {"train.epochs": None, "train.minutes": None}
        tree: dict[str, Any] = {}
        for name, value in (values | given).items():
            *sections, key = name.split(".")
            node = tree
            for section in sections:
                node = node.setdefault(section, {})
            node[key] = value
        try:
            return Settings.model_validate(tree)
        except ValidationError as error:
            fault = error.errors()[0]
            where = f" {'.'.join(map(str, fault['loc']))} = {fault['input']!r}" if fault["loc"] else "s"
            raise Gen3dError(f"Bad setting{where}: {fault['msg'].removeprefix('Value error, ')}.") from None


SECTIONS = {
    "sat": {"resolution", "nets", "train", "augment", "agree", "graph", "sat"},
    "sae": {"resolution", "nets", "train", "augment", "sae", "prior", "gan"},
    "wgan": {"resolution", "nets", "train", "augment", "sae", "prior", "gan"},
}


def _full_name(name: str, values: Mapping[str, Any], method: MethodName) -> str:
    known = [key for key in values if key.split(".")[0] in {"about", *SECTIONS[method]}]
    matches = [name] if name in known else [key for key in known if key.endswith(f".{name}")]
    if len(matches) > 1:
        raise Gen3dError(f"The setting '{name}' could be any of: {', '.join(matches)}.")
    if not matches:
        raise unknown(f"{method} setting", name, known if "." in name else {k.split(".")[-1] for k in known})
    return matches[0]


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def parse_changes(changes: str | Mapping[str, Any] | None) -> dict[str, Any]:
    """Read `key=value,key=value`. Values stay text until `Settings` gives them their types."""
    if not isinstance(changes, str):
        return dict(flatten(changes or {}))
    pairs = [part.partition("=") for part in re.split(r",(?=[^,]*=)", changes.strip(", ")) if part]
    for key, equals, _ in pairs:
        if not equals:
            raise Gen3dError(f"--set takes key=value pairs, and '{key}' has no value.")
    return {key.strip(): value.strip() for key, _, value in pairs}


def recipe_names(method: MethodName) -> list[str]:
    names = (file.name for file in files("gen3d.recipes").iterdir())
    return sorted(n[len(method) + 1 : -len(".toml")] for n in names if n.startswith(f"{method}-"))


def load_recipe(method: MethodName, recipe: str) -> Settings:
    """A named recipe, or a TOML file. Its `base` names the recipe that it changes."""
    if recipe in recipe_names(method):
        text, base = (files("gen3d.recipes") / f"{method}-{recipe}.toml").read_bytes(), None
    elif Path(recipe).is_file():
        text, base = Path(recipe).read_bytes(), "default"
    else:
        raise unknown(f"{method} recipe", recipe, recipe_names(method))
    try:
        changes = tomllib.loads(text.decode("utf-8-sig"))
    except ValueError as error:
        raise Gen3dError(f"{recipe} is not a UTF-8 TOML file: {error}.") from None
    base = changes.pop("base", base)
    changes.setdefault("about", f"The {base} recipe, changed.")
    if base is not None and base not in recipe_names(method):
        raise unknown("base recipe", str(base), recipe_names(method))
    return (load_recipe(method, base) if base else Settings(method=method)).changed(changes)
