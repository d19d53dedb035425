"""NumPy arrays and NPY files, told apart by their shape."""

import io
import math
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from gen3d.errors import ShapeError
from gen3d.formats import build, limits, pictures
from gen3d.formats.shapes import Shape

MOST_VIEWS = 12
MOST_COLUMNS = 16


def from_array(array: np.ndarray) -> Shape:
    """Points [P, 3 or more], views uint8 [N, H, H], or a grid [X, Y, Z]."""
    if array.dtype.kind not in "biuf":
        raise ShapeError(f"it holds values of type {array.dtype}, not numbers")
    if not array.size:
        raise ShapeError("the array is empty")
    if array.ndim > 3 or (array.ndim == 3 and array.dtype.kind == "f" and array.shape[::2] == (1, 3)):
        array = array.squeeze()
    if array.ndim == 2 and array.shape[0] == 3 and array.shape[1] > MOST_COLUMNS:
        array = array.T
    if array.ndim == 2 and 3 <= array.shape[1] <= MOST_COLUMNS:
        return build.cloud(array[:, :3])
    if array.ndim != 3:
        raise ShapeError(
            f"an array of shape {array.shape} is not points [P, 3 to {MOST_COLUMNS}], "
            "a grid [X, Y, Z] or views [N, H, H]"
        )
    limits.check(array.size, limits.CELLS, "cells")
    count, height, width = array.shape
    low, high = array.min(), array.max()
    if array.dtype == np.uint8 and high > 1 and count <= MOST_VIEWS and height == width > count:
        return pictures.view_set(list(array))
    if array.dtype.kind == "f" and low >= 0 and high <= 1 and (width != 3 or np.isin(array, (0, 1)).all()):
        return build.grid(array >= 0.5, np.zeros(3), 1.0)
    if low >= 0 and np.isfinite(high) and (array.dtype.kind != "f" or (array == np.floor(array)).all()):
        return build.grid(array > 0, np.zeros(3), 1.0)
    raise ShapeError(
        f"an array of shape {array.shape} with values from {low:g} to {high:g} is not an occupancy grid. "
        "Save a distance field as `field < 0`, and a batch of point clouds as one file each"
    )


def parse(data: bytes) -> Shape:
    """The shape in an NPY file. The header is believed only as far as the bytes go."""
    stream = io.BytesIO(data)
    try:
        header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, fortran, dtype = header(stream)
    except (ValueError, SyntaxError, TokenError):
        raise ShapeError("cut off, or not NPY: its header cannot be read") from None
    if dtype.hasobject:
        raise ShapeError("it holds pickled objects, which are never loaded")
    count = math.prod(shape)
    if count < 0 or count * dtype.itemsize > len(data) - stream.tell():
        raise ShapeError(f"cut off: {len(data):,} bytes cannot hold an array of shape {shape}")
    array = np.frombuffer(data, dtype, count, stream.tell()).reshape(shape, order="F" if fortran else "C")
    if {"x", "y", "z"} <= set(dtype.names or ()):
        array = np.stack([array[axis].reshape(-1) for axis in "xyz"], axis=1)
    return from_array(array.copy())
