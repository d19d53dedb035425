"""Open a run, or `pretrained`."""

from gen3d import storage
from gen3d.errors import Gen3dError
from gen3d.models.base import Model
from gen3d.models.pretrained import USUAL_WEIGHTS, Pretrained
from gen3d.models.trained import Trained
from gen3d.training.run import Run


def _pretrained_weights(run: storage.PathLike) -> str | None:
    name, _, weights = str(run).partition(":")
    if name == "pretrained" and isinstance(run, str):
        return weights or USUAL_WEIGHTS
    return storage.read_manifest(Run(run).config, "run").get("pretrained")


def load(run: storage.PathLike, device: str = "auto") -> Model:
    """Open a run folder, `pretrained`, or `pretrained:FOLDER` for DINOv2 weights that are on disk."""
    weights = _pretrained_weights(run)
    return Pretrained(weights, device) if weights else Trained(Run(run), device)


def load_trained(run: storage.PathLike, device: str = "auto") -> Trained:
    """The same, for a job that needs decoders."""
    if _pretrained_weights(run):
        raise Gen3dError(
            "`pretrained` gives features, but no shapes. Use a run from train-sat, -sae or -wgan."
        )
    return Trained(Run(run), device)
