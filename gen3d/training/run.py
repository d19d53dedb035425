"""A run folder: its configuration, checkpoint and final weights."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from gen3d import storage
from gen3d.data.batches import Tensors
from gen3d.errors import Gen3dError
from gen3d.settings import Settings


@dataclass(frozen=True)
class Config:
    """What a run was asked to do."""

    recipe: str
    settings: Settings
    data: dict[str, Any]  # path, classes, up, shapes, fingerprint, and the samples' axis and size
    init: str | None = None

    def differences(self, other: "Config") -> list[str]:
        """What would make `other` a different run. The data may have moved."""
        ours, theirs = (
            config.settings.flat()
            | {key: config.data[key] for key in ("classes", "up")}
            | {"init": config.init}
            for config in (self, other)
        )
        found = [
            f"{key} was {ours[key]} and is now {theirs[key]}" for key in ours if ours[key] != theirs[key]
        ]
        if self.data["fingerprint"] != other.data["fingerprint"]:
            found.append(
                f"the training shapes differ ({self.data['shapes']} then, {other.data['shapes']} now)"
            )
        return found


def write_tensors(path: Path, tensors: Tensors, state: Mapping[str, Any]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    storage.write_bytes(path, save(plain, {"state": json.dumps(state)}))


def read_tensors(path: Path) -> tuple[Tensors, dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            names = file.keys()
            # Copied, so that the file is not left mapped.
            return {name: file.get_tensor(name).clone() for name in names}, json.loads(
                file.metadata()["state"]
            )
    except SafetensorError as error:
        raise Gen3dError(f"{path} is damaged: {error}.") from None


class Run:
    def __init__(self, folder: storage.PathLike) -> None:
        self.folder = Path(folder)
        self.config = self.folder / "config.json"
        self.weights = self.folder / "weights.safetensors"
        self.checkpoint = self.folder / "checkpoint.safetensors"
        self.metrics = self.folder / "metrics.jsonl"
        self.events = self.folder / "tensorboard"

    @property
    def occupied(self) -> bool:
        return any(
            path.exists() for path in (self.config, self.weights, self.checkpoint, self.metrics, self.events)
        )

    def read_config(self) -> Config:
        stored = storage.read_manifest(self.config, "run")
        try:
            settings = Settings.model_validate(stored["settings"])
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"]))
            raise Gen3dError(
                f"{self.config} has a setting that cannot be used: {where}: {fault['msg']}."
            ) from None
        return Config(stored["recipe"], settings, stored["data"], stored["init"])

    def write_config(self, config: Config) -> None:
        content = vars(config) | {"settings": config.settings.model_dump(mode="json")}
        storage.write_manifest(self.config, "run", content)

    def start(self, config: Config) -> None:
        """Begin afresh, removing an earlier run's files and no others."""
        for path in (self.weights, self.checkpoint, self.metrics):
            path.unlink(missing_ok=True)
        shutil.rmtree(self.events, ignore_errors=True)
        self.write_config(config)

    def read_weights(self) -> tuple[Tensors, dict[str, Any]]:
        """The final weights and facts or, from an unfinished run, the latest."""
        if not self.weights.exists() and not self.checkpoint.exists():
            raise Gen3dError(f"{self.folder} stopped before its first checkpoint. Train it with --resume.")
        tensors, state = read_tensors(self.weights if self.weights.exists() else self.checkpoint)
        return {name: x for name, x in tensors.items() if not name.startswith("optimiser/")}, state

    def read_metrics(self) -> list[dict[str, Any]]:
        """The logged losses. A last line that a kill cut short is left out."""
        lines = self.metrics.read_text("utf-8").split("\n")[:-1] if self.metrics.exists() else []
        return [json.loads(line) for line in lines]
