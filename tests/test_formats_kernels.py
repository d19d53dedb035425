"""The fast kernels against slow, obvious twins."""

import math

import numpy as np
import pytest

from gen3d.formats import build, triangles
from gen3d.formats.text import keyword, scan


def slow_number(word):
    try:
        return float(word)
    except ValueError:
        return math.nan


def test_the_scanner_agrees_with_split_and_float():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=3000) * 10.0 ** rng.integers(-25, 25, 3000)
    words = [
        format(x, form) for x, form in zip(numbers, rng.choice(["g", ".17g", "+E", ".6f", ".30f"], 3000))
    ]
    words += ["".join(rng.choice(list("0123456789+-.e"), 3)) for _ in range(1000)] + ["word"] * 50
    gaps = rng.choice([" ", " ", "\t ", "\n", "\r\n", "\r", "# 1 2\n", "\n\n "], len(words))
    text = "".join(word + gap for word, gap in zip(rng.permutation(words), gaps))
    expected = [cells for line in text.splitlines() if (cells := line.partition("#")[0].split())]
    rows = scan(text.encode())
    assert np.diff(rows.starts).tolist() == list(map(len, expected))
    assert (rows.keywords == keyword("word")).tolist() == [cells[0] == "word" for cells in expected]
    np.testing.assert_allclose(rows.values, [slow_number(w) for cells in expected for w in cells], rtol=1e-15)


def test_cleaning_agrees_with_sets():
    rng = np.random.default_rng(0)
    vertices = rng.integers(-1, 2, (60, 3)) * rng.choice([-1.0, 1.0], (60, 3))
    faces = rng.integers(0, 50, (3000, 3))
    expected = {}
    for a, b, c in vertices[faces]:
        if np.cross(b - a, c - a).any():
            expected.setdefault(frozenset(map(tuple, (a, b, c))), [a, b, c])
    mesh = build.mesh(vertices, faces)
    assert np.array_equal(mesh.vertices[mesh.faces], list(expected.values()))
    assert len(mesh.vertices) == len(set().union(*expected))


def assert_covers(outline, rng):
    """Triangles that all face one way and add up to the shoelace area neither overlap nor stray."""
    x, y = outline.T
    expected = (x * np.roll(y, -1) - y * np.roll(x, -1)).sum() / 2
    frame = np.linalg.qr(rng.normal(size=(3, 3)))[0][:2]
    corners = np.roll(np.arange(len(outline)), rng.integers(len(outline)))
    mesh = build.mesh(outline @ frame, corners, np.array([len(outline)]))
    a, b, c = mesh.vertices[mesh.faces].swapaxes(0, 1)
    signed = np.cross(b - a, c - a) @ np.cross(*frame) / 2
    assert signed.min() > -1e-9
    assert triangles.areas(mesh.vertices, mesh.faces).sum() == pytest.approx(expected)


def test_stars_and_combs_are_triangulated_inside_their_outlines():
    rng = np.random.default_rng(0)
    for size in list(range(4, 44)) * 5:
        angles = (np.arange(size) + rng.uniform(0, 0.9, size)) * 2 * np.pi / size
        assert_covers(np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(0.1, 1, (size, 1)), rng)
        tops = [(x, height) for i, height in enumerate(rng.integers(1, 4, size)) for x in (-i, -i - 1)]
        assert_covers(np.array([(0, 0), *tops, (-size, 0)], float), rng)


def test_a_polygon_bridged_to_its_hole_keeps_the_hole():
    rng = np.random.default_rng(0)
    frame = [(0, 0), (3, 0), (3, 3), (0, 3), (0, 0), (1, 1), (1, 2), (2, 2), (2, 1), (1, 1)]
    for _ in range(100):
        assert_covers(np.array(frame, float), rng)
