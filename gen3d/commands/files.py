"""Naming and writing the files that commands produce."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from gen3d import console, storage
from gen3d.errors import Gen3dError
from gen3d.formats.shapes import Shape, ViewSet
from gen3d.formats.write import encode, encode_png
from gen3d.training.previews import grid, picture

MeshFormat = Literal["obj", "ply", "stl", "glb"]
MOST_ON_SHEET = 64


def output_names(names: Sequence[str], suffix: str) -> list[str]:
    """Each name with `suffix` in place of its own or, where two would then collide, after it."""
    made = [str(PurePosixPath(name).with_suffix("")) + suffix for name in names]
    whole = [name + suffix for name in names]
    # Letter case is ignored, as some disks ignore it. Keeping one suffix can cause another collision.
    while True:
        counts = Counter(name.casefold() for name in made)
        again = [long if counts[name.casefold()] > 1 else name for name, long in zip(made, whole)]
        if again == made:
            return made
        made = again


def refuse_inputs(outputs: Iterable[Path], shapes: storage.PathLike, names: Sequence[str]) -> None:
    """Never write over a file that is being read, even when told to overwrite."""
    root = Path(shapes)
    existing = {path.resolve() for path in outputs if path.exists()}
    for path in [root, *(root / name for name in names)] if existing else []:
        if path.resolve() in existing:
            raise Gen3dError(f"{path} is an input, and would be replaced. Choose another --out.")


def files_of(path: Path, views: bool) -> list[Path]:
    """Where a shape is written: one file, or a folder of twelve pictures."""
    return [path / f"{i:02}.png" for i in range(12)] if views else [path]


def write_shape(path: Path, shape: Shape) -> None:
    if isinstance(shape, ViewSet):
        for file, image in zip(files_of(path, views=True), shape.images):
            storage.write_bytes(file, encode_png(image))
    else:
        storage.write_bytes(path, encode(shape, path.suffix))


def write_series(
    meshes: Iterable[Shape | None],
    count: int,
    out: storage.PathLike,
    stem: str,
    format: MeshFormat,
    overwrite: bool,
) -> dict[str, Any]:
    """Write `count` numbered meshes and a contact sheet. An empty one is reported and gets no file."""
    folder = Path(out)
    paths = [folder / f"{stem}_{i:0{max(3, len(str(count - 1)))}}.{format}" for i in range(count)]
    sheet = folder / f"{stem}s.png"
    storage.refuse_existing([*paths, sheet], overwrite)
    pictures, empty = [], []
    with console.progress("Writing", count) as update:
        for i, (path, mesh) in enumerate(zip(paths, meshes)):
            if mesh is None:
                empty.append(path.name)
                path.unlink(missing_ok=True)  # an older one must not pass for it
            else:
                storage.output_folder(folder)
                write_shape(path, mesh)
            if i < MOST_ON_SHEET:
                pictures.append(picture(mesh, 160, mesh.up or "z" if mesh else "z"))
            update(i + 1)
    if len(empty) == count:
        raise Gen3dError(f"All {count} shapes came out empty. Train the run for longer.")
    if empty:
        console.note(f"{len(empty)} of {count} came out empty, and were not written: {', '.join(empty)}")
    storage.write_bytes(sheet, encode_png(grid(pictures, [path.stem for path in paths[:MOST_ON_SHEET]])))
    return {"out": str(folder), "written": count - len(empty), "empty": empty, "sheet": str(sheet)}
