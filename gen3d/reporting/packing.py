"""Pictures and simplified shapes as text, small enough to put thousands in a page."""

import base64
import io
import zlib

import numpy as np
from PIL import Image

from gen3d.formats.shapes import Mesh, PointCloud, Shape, ViewSet
from gen3d.geometry.represent import square_views
from gen3d.geometry.skin import pick_points, unit_mesh

_STEPS = 255  # along a shape's longest side
_BYTES_A_FACE = 2.5  # at the least, once deflated
_BYTES_A_POINT = 3
_MOST_VIEWS = 12


def image_uri(image: np.ndarray, quality: int = 85) -> str:
    """A picture uint8 [H, W] or [H, W, 3] as a WebP data URI."""
    stream = io.BytesIO()
    Image.fromarray(image).save(stream, "WEBP", quality=quality, method=2)
    return "data:image/webp;base64," + base64.b64encode(stream.getvalue()).decode()


def pack(shape: Shape, up: str, budget: int) -> str:
    """What viewer.js turns: a strip of pictures, or geometry of at most `budget` bytes in base64."""
    if isinstance(shape, ViewSet):
        views = square_views(shape, min(len(shape.images), _MOST_VIEWS), round(budget**0.5))
        return image_uri(np.hstack(list(views)), 50)
    frame, mesh = unit_mesh(shape, up)
    if isinstance(shape, PointCloud):
        points = frame.to_unit(pick_points(shape.points, min(len(shape.points), budget // _BYTES_A_POINT)))
        mesh = Mesh(points, np.arange(len(points)).repeat(3).reshape(-1, 3))
    low, high = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
    mesh = Mesh((mesh.vertices - low) * (_STEPS / max((high - low).max(), 1e-9)), mesh.faces)
    cell = 1.0
    while True:
        coarse = clustered(mesh, cell)
        size = _BYTES_A_FACE * len(coarse.faces)
        if size <= budget and (size := len(packed := _deflated(coarse))) <= budget:
            return base64.b64encode(packed).decode()
        cell *= float(np.clip((size / budget) ** 0.6, 1.15, 3))


def clustered(mesh: Mesh, cell: float) -> Mesh:
    """The mesh, which lies in [0, 255]³, with the vertices of each cell merged at their mean.

    Each face's corners are sorted, as the viewer lights both sides. A part thinner than a cell stays as
    a line (a, b, b) or a dot (a, a, a), so that legs and wires do not vanish.
    """
    keys = (mesh.vertices / cell + 0.5).astype(np.int64) @ (1, 1 << 9, 1 << 18)
    _, ids, counts = np.unique(keys, return_inverse=True, return_counts=True)
    vertices = np.stack([np.bincount(ids, column) / counts for column in mesh.vertices.T], axis=1)
    if len(vertices) >= 1 << 16:  # more than the format can number
        return clustered(mesh, 2 * cell)
    a, b, c = corners = np.sort(ids[mesh.faces], axis=1).T
    size = (len(vertices),) * 3
    whole = (a != b) & (b != c)
    faces = np.stack(
        np.unravel_index(np.unique(np.ravel_multi_index(tuple(corners[:, whole]), size)), size), axis=1
    )
    edges = faces[:, [0, 1, 0]] * len(vertices) + faces[:, [1, 2, 2]]
    starts, ends = np.divmod(np.setdiff1d((a * len(vertices) + c)[~whole & (a != c)], edges), len(vertices))
    faces = np.concatenate([faces, np.stack([starts, ends, ends], axis=1)])
    dots = np.flatnonzero(np.bincount(faces.ravel(), minlength=len(vertices)) == 0)
    return Mesh(vertices, np.concatenate([faces, dots.repeat(3).reshape(-1, 3)]))


def _deflated(mesh: Mesh) -> bytes:
    """Counts uint16 [2], vertex steps uint8 [3, V], then the low and high bytes [2, 3, F] of face steps."""
    steps = np.diff(mesh.vertices.round().astype(int), axis=0, prepend=0).T.astype(np.uint8)
    a, b, c = mesh.faces.T
    faces = np.stack([np.diff(a, prepend=0), b - a, c - b])
    counts = np.array([len(mesh.vertices), len(mesh.faces)], "<u2")
    planes = np.stack([faces, faces >> 8]).astype(np.uint8)
    return zlib.compress(counts.tobytes() + steps.tobytes() + planes.tobytes())
