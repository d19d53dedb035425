"""Make new shapes."""

from typing import Any

from gen3d.commands.files import MeshFormat, write_series
from gen3d.models.load import load_trained
from gen3d.storage import PathLike


def sample(
    run: PathLike,
    *,
    count: int = 16,
    out: PathLike = "outputs/samples",
    seed: int = 0,
    format: MeshFormat = "obj",
    device: str = "auto",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Make new shapes, as closed meshes in the training files' axes and size, with a contact sheet.

    Args:
        run: The folder of an SAE or WGAN run.
        count: How many shapes to make.
        out: The folder to write in.
        seed: The same seed gives the same shapes.
        format: The meshes' file format.
        device: auto, cpu, cuda, cuda:N or mps.
        overwrite: Replace earlier samples.

    Example:
        gen3d sample outputs/chairs --count 16 --out outputs/samples
    """
    model = load_trained(run, device)
    return write_series(
        model.sampled_meshes(model.noise(count, seed)), count, out, "sample", format, overwrite
    )
