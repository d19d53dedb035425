"""Prepare a dataset ahead of training."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gen3d.data.discovery import find
from gen3d.data.prepare import MANIFEST, is_prepared, report_skipped, store
from gen3d.errors import Gen3dError
from gen3d.settings import Axis, Resolution, Settings, parse_changes
from gen3d.storage import PathLike, read_manifest, refuse_existing


def prepare(
    data: PathLike,
    *,
    out: PathLike = "outputs/dataset",
    up: Axis = "z",
    set: str | Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Turn shape files into voxels, points and views, in a folder that stands in for them as DATA.

    Other commands do this by themselves, in a cache. Run it again to take in what has changed.

    Args:
        data: A folder or zip of shape files.
        out: The dataset's folder.
        up: The axis that points up, in files whose format does not fix it.
        set: Change the sizes, as voxels=32,points=2048,image=64.
        overwrite: Replace a dataset that was made from other files or settings.

    Example:
        gen3d prepare models/ --out outputs/dataset
    """
    source, folder = Path(data), Path(out)
    sizes = {
        f"resolution.{key.removeprefix('resolution.')}": value for key, value in parse_changes(set).items()
    }
    smallest = {"nets.points_in": 1, "nets.points_out": 1}  # so that any count of points is allowed
    resolution: Resolution = Settings(method="sat").changed(sizes | smallest).resolution
    if is_prepared(source):
        raise Gen3dError(f"{source} is already a prepared dataset.")
    if folder.resolve() == source.resolve():
        raise Gen3dError("--out is the data's own folder. Choose another.")
    found = find(source)
    wanted = {"source": str(source.resolve()), "up": up, "resolution": resolution.model_dump()}
    if not (is_prepared(folder) and wanted.items() <= read_manifest(folder / MANIFEST, "dataset").items()):
        refuse_existing([folder / MANIFEST], overwrite)
    dataset = store(source, found, folder, resolution, up)
    report_skipped(dataset.skipped)
    return {
        "out": str(folder),
        "shapes": len(dataset),
        "classes": sorted(label for label in {*dataset.labels} if label is not None),
        "splits": {name: len(dataset.split(name)) for name in ("train", "val", "test")},
        "skipped": len(dataset.skipped),
        "skipped_files": [{"name": name, "cause": cause} for name, cause in dataset.skipped],
    }
