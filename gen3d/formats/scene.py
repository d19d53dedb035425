"""Flatten a tree of placed objects into one shape."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

import numpy as np

from gen3d.errors import ShapeError
from gen3d.formats import build, limits
from gen3d.formats.shapes import Shape

Node = TypeVar("Node", bound=Hashable)
Part = tuple[np.ndarray, np.ndarray]  # vertices [V, 3] and faces [F, 3], of which there may be none
DEPTH = 1000


def walk(
    roots: Iterable[tuple[Node, np.ndarray]], children: Callable[[Node], list[tuple[Node, np.ndarray]]]
) -> list[tuple[Node, np.ndarray]]:
    """Every node under `roots`, each time it is used, with its matrix [4, 4] to the world."""
    found: list[tuple[Node, np.ndarray]] = []
    level = list(roots)
    for _ in range(DEPTH):
        found += level
        limits.check(
            len(found) + sum(len(children(node)) for node, _ in level), limits.PARTS, "or more parts"
        )
        level = [(child, matrix @ local) for node, matrix in level for child, local in children(node)]
        if not level:
            return found
    raise ShapeError(f"an object contains itself, or they nest more than {DEPTH} deep")


def checked(vertices: np.ndarray, faces: np.ndarray) -> Part:
    """A part whose faces name its own vertices, less the vertices that it shares and does not use."""
    if faces.size and (faces.dtype.kind not in "iu" or faces.min() < 0 or faces.max() >= len(vertices)):
        raise ShapeError(f"a face's index names none of its object's {len(vertices):,} vertices")
    if 0 < faces.size < len(vertices):
        return vertices[faces.reshape(-1)], np.arange(faces.size, dtype=np.int32).reshape(-1, 3)
    return vertices, faces.astype(np.int32)


def join(placed: list[tuple[Part, np.ndarray]], up: str | None) -> Shape:
    """One mesh of all the parts with faces, or else one cloud. Mirrored parts still face outward."""
    placed = [item for item in placed if len(item[0][1])] or placed
    limits.check(sum(len(faces) for (_, faces), _ in placed), limits.FACES, "faces")
    limits.check(sum(len(vertices) for (vertices, _), _ in placed), 3 * limits.FACES, "vertices")
    all_vertices, all_faces, count = [np.empty((0, 3))], [np.empty((0, 3), np.int32)], 0
    for (vertices, faces), matrix in placed:
        moved = not np.array_equal(matrix, np.eye(4))
        all_vertices.append(vertices @ matrix[:3, :3].T + matrix[:3, 3] if moved else vertices)
        all_faces.append((faces[:, ::-1] if np.linalg.det(matrix[:3, :3]) < 0 else faces) + count)
        count += len(vertices)
    return build.mesh(np.concatenate(all_vertices), np.concatenate(all_faces), up=up)
