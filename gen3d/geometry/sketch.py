"""A coarse picture of where a shape's surface lies, cheap to turn and to compare."""

import numpy as np

from gen3d.formats.shapes import Mesh, Shape, ViewSet
from gen3d.geometry.axes import QUARTER_TURNS
from gen3d.geometry.frame import Frame
from gen3d.geometry.invariants import outline
from gen3d.geometry.sample import sample_points
from gen3d.geometry.skin import pick_points

SIDE = 6
POINTS = 2048
_TICKS = np.arange(SIDE) - (SIDE - 1) / 2
_CELLS = np.stack(np.meshgrid(_TICKS, _TICKS, _TICKS, indexing="ij"), -1).reshape(-1, 3)
# `sketch(shape)[TURNED[t]]` is the sketch of the shape turned by `QUARTER_TURNS[t]`.
TURNED = ((_CELLS @ QUARTER_TURNS - _TICKS[0]) @ (SIDE * SIDE, SIDE, 1)).round().astype(np.int64)


def sketch(shape: Shape) -> np.ndarray:
    """The blurred density of the surface on a grid, float32 [SIDE³] of length one. Zero for pictures."""
    if isinstance(shape, ViewSet):
        return np.zeros(SIDE**3, np.float32)
    shape = outline(shape)
    if isinstance(shape, Mesh):
        centred = Mesh(Frame.around(shape.vertices, "z").to_unit(shape.vertices), shape.faces)
        points, half = sample_points(centred, POINTS), np.abs(centred.vertices).max()
    else:
        points = Frame.around(shape.points, "z").to_unit(pick_points(shape.points, POINTS))
        half = np.abs(points).max()
    x, y, z = (1 - np.abs(points.T[:, None] * (_TICKS[-1] / half) - _TICKS[:, None])).clip(0)
    density = (x[:, None] * y).reshape(SIDE * SIDE, -1) @ z.T
    return np.sqrt(density / density.sum()).astype(np.float32).ravel()
