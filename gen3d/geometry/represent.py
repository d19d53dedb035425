"""Any shape as voxels, points and views, all in one frame."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from gen3d.formats.shapes import PointCloud, Shape, ViewSet
from gen3d.geometry.frame import Frame
from gen3d.geometry.render import CAMERAS, render_views
from gen3d.geometry.sample import sample_points
from gen3d.geometry.skin import fill_leaky, pick_points, unit_mesh
from gen3d.geometry.voxelise import fill, voxelise


@dataclass(frozen=True, eq=False)
class Represented:
    """One shape in its unit frame. A set of pictures has only `views`."""

    frame: Frame
    shell: np.ndarray | None  # bool [R, R, R], indexed [x, y, z]: the cells that the surface overlaps
    solid: np.ndarray | None  # the same with closed cavities filled
    points: np.ndarray | None  # float32 [P, 3] in random order
    views: np.ndarray  # uint8 [12, S, S] on a background of 0


def represent(shape: Shape, up: str, *, voxels: int = 32, points: int = 2048, image: int = 64) -> Represented:
    """The shape as `voxels`³ cells, `points` points and twelve `image`² views.

    `up` is the file's upright axis, unless its format fixes one.
    """
    if isinstance(shape, ViewSet):
        frame = Frame(np.zeros(3), 1.0, "z")
        return Represented(frame, None, None, None, square_views(shape, len(CAMERAS), image))
    frame, mesh = unit_mesh(shape, up)
    shell = voxelise(mesh, voxels)
    if isinstance(shape, PointCloud):
        solid, cloud = fill_leaky(shell), frame.to_unit(pick_points(shape.points, points)).astype(np.float32)
    else:
        solid, cloud = fill(shell), sample_points(mesh, points)
    return Represented(frame, shell, solid, cloud, render_views(mesh, image))


def square_views(views: ViewSet, count: int, size: int) -> np.ndarray:
    """The pictures as uint8 [count, S, S]: padded to squares, resized, and evenly repeated or thinned."""
    squares = []
    for index in np.arange(count) * len(views.images) // count:
        picture = views.images[index]
        spare = max(picture.shape) - np.array(picture.shape)
        padded = np.pad(picture, np.stack([spare // 2, spare - spare // 2], axis=1))
        squares.append(np.asarray(Image.fromarray(padded).resize((size, size), Image.Resampling.BILINEAR)))
    return np.stack(squares)
