"""Make the shapes between two others."""

from typing import Any

from gen3d.commands.files import MeshFormat, write_series
from gen3d.models.load import load_trained
from gen3d.settings import Axis, Source
from gen3d.storage import PathLike


def interpolate(
    run: PathLike,
    a: PathLike | int,
    b: PathLike | int,
    *,
    steps: int = 8,
    out: PathLike = "outputs/interpolation",
    source: Source = "all",
    format: MeshFormat = "obj",
    up: Axis | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Make the meshes on the way from one shape to another, with a contact sheet.

    Args:
        run: A run's folder.
        a: The first shape's file. For a GAN, a seed: the first shape that `sample` makes from it.
        b: The last shape's file, or seed.
        steps: How many meshes to make, both ends included.
        out: The folder to write in.
        source: The representation to read the two shapes from.
        format: The meshes' file format.
        up: The axis that points up, in files whose format does not fix it. Default: the run's.
        device: auto, cpu, cuda, cuda:N or mps.
        overwrite: Replace earlier results.

    Example:
        gen3d interpolate outputs/chairs models/chair/a.obj models/chair/b.obj --steps 8 --out outputs/between
    """
    meshes = load_trained(run, device).between(a, b, steps, source, up)
    return write_series(meshes, steps, out, "step", format, overwrite)
