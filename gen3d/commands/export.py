"""Rebuild shapes from their latents, in any representation."""

from pathlib import Path
from typing import Any, Literal

from gen3d import console
from gen3d.commands.files import MeshFormat, files_of, output_names, refuse_inputs, write_shape
from gen3d.models.load import load_trained
from gen3d.settings import Axis, Source
from gen3d.storage import PathLike, output_folder, refuse_existing


def export(
    run: PathLike,
    shapes: PathLike,
    *,
    out: PathLike = "outputs/export",
    source: Source = "all",
    to: Literal["mesh", "points", "views", "voxels"] = "mesh",
    format: MeshFormat = "obj",
    up: Axis | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Encode each shape, decode it, and write the result in its own file's position, scale and axes.

    Args:
        run: The folder of a SAT or SAE run.
        shapes: A shape file, a folder or zip of them, or a prepared dataset.
        out: The folder to write in. Each result takes its input's name.
        source: The representation to read each shape from.
        to: What to write: a closed mesh, points as PLY, a folder of twelve PNG views, or voxels as binvox.
        format: The file format of meshes.
        up: The axis that points up, in files whose format does not fix it. Default: the run's.
        device: auto, cpu, cuda, cuda:N or mps.
        overwrite: Replace earlier results. Inputs are never replaced.

    Example:
        gen3d export outputs/sat models/chair/ --out outputs/export --source views
    """
    model = load_trained(run, device)
    model.needs(source)
    model.check_target(to)
    data = model.readable(model.prepare(shapes, up), source)
    suffix = {"mesh": f".{format}", "points": ".ply", "voxels": ".binvox", "views": ""}[to]
    paths = [Path(out) / name for name in output_names(data.names, suffix)]
    files = [file for path in paths for file in files_of(path, to == "views")]
    refuse_inputs(paths, shapes, data.names)
    refuse_existing(files, overwrite)
    output_folder(Path(out))
    made = model.transcode(data, source, to)
    with console.progress("Writing", len(data)) as update:
        for done, (path, shape) in enumerate(zip(paths, made), 1):
            write_shape(path, shape)
            update(done)
    return {"out": str(out), "written": len(paths), "skipped": len(data.skipped)}
