"""The `duplicates` command."""

from typing import Any

from gen3d.errors import Gen3dError
from gen3d.models.duplicates import find_groups
from gen3d.models.index import open_index
from gen3d.storage import PathLike

LOOSEST = 0.02


def duplicates(index: PathLike, *, tolerance: float = 0.002) -> dict[str, Any]:
    """Group the indexed files that hold the same shape.

    A copy may be turned, scaled, remeshed or saved in another format. A mirror image is not a copy.
    Each match is confirmed on the files themselves, so they must still be where they were indexed.
    Nothing is deleted.

    Args:
        index: A folder made by `gen3d index`.
        tolerance: How far apart two surfaces may lie, as a share of the shape's diameter. Raise it
            to match coarser remeshings, at the risk of joining shapes that differ by that much.

    Example:
        gen3d duplicates my-index --json
    """
    if not 0 < tolerance <= LOOSEST:
        raise Gen3dError(f"--tolerance must be above 0 and at most {LOOSEST}, not {tolerance}.")
    opened = open_index(index)
    if not opened.source.exists():
        raise Gen3dError(
            f"Duplicates are confirmed on the indexed files, and {opened.source} is gone. "
            "If it has moved, run `gen3d index` on its new place with the same --out."
        )
    groups, unchecked = find_groups(opened, tolerance)
    items = opened.items
    return {
        "groups": [
            {
                "names": [items[row].name for row in group],
                "scales": [float(f"{scale:.6g}") for scale in group.values()],
                "leaks": len({items[row].split for row in group}) > 1,
            }
            for group in groups
        ],
        "unchecked": [
            {"name": items[row].name, "reason": reason} for row, reason in sorted(unchecked.items())
        ],
    }
