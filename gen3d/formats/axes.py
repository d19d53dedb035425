"""The rotations that stand a shape upright."""

import numpy as np

# `points @ UPRIGHT[up].T` turns the axis `up` to +Z, and `points @ UPRIGHT[up]` turns it back.
UPRIGHT: dict[str, np.ndarray] = {
    "x": np.array([[0.0, 0, -1], [0, 1, 0], [1, 0, 0]]),
    "y": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
    "z": np.eye(3),
}
