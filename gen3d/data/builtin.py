"""Procedural shapes for the demo and the tests: Z up, closed parts that face outward."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from gen3d.errors import unknown
from gen3d.formats.shapes import Mesh
from gen3d.formats.write import encode
from gen3d.storage import PathLike, write_bytes

# A part is a stack of R rings of S points [R, S, 3], each anticlockwise seen from the next.
Part = np.ndarray

SQUARE = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]], float)
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
CIRCLE = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], 1)
OCTAGON = CIRCLE[::3]


def _stack(outline: np.ndarray, levels: ArrayLike) -> Part:
    """An `outline` [S, 2] at each of the `levels` [R, 5]: centre x, y, z and half-sizes in x and y."""
    rows = np.asarray(levels, float)
    rings = rows[:, None, :3].repeat(len(outline), 1)
    rings[..., :2] += outline * rows[:, None, 3:]
    return rings


def _box(x: float, y: float, bottom: float, top: float, half_x: float, half_y: float) -> Part:
    return _stack(SQUARE, [(x, y, z, half_x, half_y) for z in (bottom, top)])


def _lathe(profile: list[tuple[float, float]], outline: np.ndarray = CIRCLE, x: float = 0) -> Part:
    """A profile of (radius, height) pairs, turned about an upright axis through `x`."""
    return _stack(outline, [(x, 0, z, radius, radius) for radius, z in profile])


def _pipe(x: ArrayLike, z: ArrayLike, radius: float) -> Part:
    """A round pipe along a path in the XZ plane."""
    path = np.stack([x, np.zeros_like(x), z], 1)
    along = np.gradient(path, axis=0)
    across = along[:, ::-1] * (1, 0, -1) / np.linalg.norm(along, axis=1, keepdims=True)
    return path[:, None] + radius * (OCTAGON[:, :1] * across[:, None] + OCTAGON[:, 1:] * (0, 1, 0))


def _pair(part: Part) -> list[Part]:
    """A part and its mirror image in x."""
    return [part, part[:, ::-1] * (-1, 1, 1)]


def _legs(rng: Generator, x: float, y: float, height: float) -> list[Part]:
    """Four legs, two slabs or one pedestal under a top whose half-sizes are `x` and `y`."""
    style, thick = rng.random(), rng.uniform(0.03, 0.05)
    if style < 0.18:
        foot = min(x, y) * rng.uniform(0.7, 1)
        return [_lathe([(foot, 0), (foot, 0.03), (1.2 * thick, 0.09), (1.2 * thick, height)])]
    x, y = x - 1.3 * thick, y - 1.3 * thick
    if style < 0.33:
        return _pair(_box(x, 0, 0, height, 0.8 * thick, y))
    outline = SQUARE if rng.random() < 0.5 else 1.15 * OCTAGON
    splay, tip = 1 + rng.uniform(0.1, 0.25) * (style > 0.75), thick * rng.uniform(0.7, 1)
    parts = []
    for end in (y, -y):
        levels = [(x * splay, end * splay, 0, tip, tip), (x, end, height, thick, thick)]
        parts += _pair(_stack(outline, levels))
    if style < 0.5:
        rail = height * rng.uniform(0.2, 0.4)
        parts += _pair(_box(x, 0, rail, rail + 0.05, 0.6 * thick, y))
    return parts


def _chair(rng: Generator) -> list[Part]:
    x, y, seat = rng.uniform(0.23, 0.33), rng.uniform(0.22, 0.29), rng.uniform(0.3, 0.5)
    top, back = seat + rng.uniform(0.05, 0.11), rng.uniform(0.35, 0.65)
    lean, style = rng.uniform(0, 0.25), rng.random()

    def panel(centre: float, half: float, low: float, high: float, thick: float = 0.028) -> Part:
        heights = (low * back, high * back)
        return _stack(SQUARE, [(centre, y - 0.035 + lean * z, top - 0.02 + z, half, thick) for z in heights])

    parts = [_box(0, 0, seat, top, x, y), *_legs(rng, x, y, seat + 0.01)]
    if style < 0.4:
        parts.append(panel(0, x - 0.002, 0, 1, rng.uniform(0.028, 0.05)))
    else:
        parts += [*_pair(panel(x - 0.035, 0.033, 0, 1, 0.033)), panel(0, x - 0.04, 0.78, 0.98)]
        if style < 0.6:
            parts.append(panel(0, x - 0.04, 0.36, 0.54))
        elif style < 0.8:
            parts += _pair(panel(0.3 * x, 0.03, 0, 0.8, 0.024))
        else:
            parts.append(panel(0, x - 0.04, rng.uniform(0.35, 0.6), 0.78))
    if rng.random() < 0.4:
        arm = top + rng.uniform(0.13, 0.2)
        parts += _pair(_box(x - 0.02, 0.02, arm, arm + 0.05, 0.04, y - 0.01))
        parts += _pair(_box(x - 0.03, 0.07 - y, top - 0.01, arm + 0.01, 0.026, 0.028))
    return parts


def _table(rng: Generator) -> list[Part]:
    x, y, height = rng.uniform(0.42, 0.7), rng.uniform(0.28, 0.45), rng.uniform(0.3, 0.65)
    top, style = height + rng.uniform(0.05, 0.08), rng.random()
    if style < 0.3:
        y = x * rng.choice([0.7, 1])
        oval = _stack(CIRCLE, [(0, 0, z, x, y) for z in (height, top)])
        return [oval, *_legs(rng, 0.68 * x, 0.68 * y, height + 0.01)]
    inset = rng.uniform(0.85, 0.99)
    parts = [_box(0, 0, height, top, x, y), *_legs(rng, inset * x, inset * y, height + 0.01)]
    if style < 0.5:
        parts.append(_box(0, 0, height - rng.uniform(0.06, 0.12), height + 0.01, 0.82 * x, 0.8 * y))
    return parts


def _lamp(rng: Generator) -> list[Part]:
    foot, stem, style = rng.uniform(0.14, 0.24), rng.uniform(0.026, 0.038), rng.random()
    wide, tall, height = rng.uniform(0.2, 0.34), rng.uniform(0.22, 0.38), rng.uniform(0.45, 0.8)
    parts, reach = [_lathe([(foot, 0), (foot, 0.035), (stem, rng.uniform(0.05, 0.12))])], 0.0
    if style < 0.3:
        reach, wide, tall = rng.uniform(0.35, 0.5), 0.7 * wide, 0.7 * tall
        arc = np.linspace(0, np.pi, 9)
        x, z = reach * (1 - np.cos(arc)) / 2, height + tall - 0.02 + 0.4 * reach * np.sin(arc)
        parts.append(_pipe(np.append(0, x), np.append(0.02, z), stem))
        height -= 0.01
    else:
        along = np.linspace(0, 1, 10)
        belly = rng.uniform(0.07, 0.15) * (style < 0.65) * np.sin(np.pi * along ** rng.uniform(0.6, 1)) ** 2
        parts.append(_lathe(list(zip(stem + belly, 0.02 + along * height))))
    along = np.linspace(0, 1, 6)
    dome = rng.random() < 0.35
    narrowing = np.sqrt(1 - 0.93 * along**2) if dome else 1 - rng.uniform(0.05, 0.65) * along
    return [*parts, _lathe(list(zip(wide * narrowing, height + tall * along)), x=reach)]


def _mug(rng: Generator) -> list[Part]:
    along = np.linspace(0, 1, 6)
    height, rim, wall = rng.uniform(0.55, 1), rng.uniform(0.3, 0.44), rng.uniform(0.05, 0.07)
    taper, belly = rng.uniform(-0.12, 0.35), rng.uniform(-0.06, 0.18)
    radii = rim * (1 - taper * (1 - along) ** 2 + belly * np.sin(np.pi * along))
    outside = list(zip(radii, height * along))
    inside = [(radius - wall, max(z, wall)) for radius, z in outside[::-1]]
    arc = np.linspace(-np.pi / 2, np.pi / 2, 11)
    z = height * (rng.uniform(0.5, 0.58) + rng.uniform(0.22, 0.31) * np.sin(arc))
    bow = rng.uniform(0.2, 0.32) * np.cos(arc).round(9) ** rng.uniform(0.5, 1)
    handle = _pipe(np.interp(z, height * along, radii) - wall / 2 + bow, z, rng.uniform(0.035, 0.05))
    return [_lathe(outside + inside), handle]


def _bottle(rng: Generator) -> list[Part]:
    body, neck = rng.uniform(0.12, 0.26), rng.uniform(0.04, 0.075)
    shoulder, slope, belly = rng.uniform(0.4, 0.62), rng.uniform(0.12, 0.28), rng.uniform(-0.15, 0.3)
    along = np.linspace(0, 1, 7)
    lower = zip(body * (1 + belly * np.sin(np.pi * along)), 0.02 + shoulder * along)
    curve = neck + (body - neck) * (1 + np.cos(np.pi * along[1:])) / 2
    upper = zip(curve, 0.02 + shoulder + slope * along[1:])
    cap, lip = neck * rng.uniform(1.15, 1.4), rng.uniform(0.93, 0.97)
    bottle = _lathe([(0.85 * body, 0), *lower, *upper, (neck, lip), (cap, lip), (cap, 1)])
    return [bottle * (1, rng.uniform(0.6, 0.8) if body > 0.2 and rng.random() < 0.5 else 1, 1)]


def _airplane(rng: Generator) -> list[Part]:
    radius, sweep = rng.uniform(0.05, 0.08), rng.uniform(0, 0.65)

    def along_y(part: Part) -> Part:
        return part[..., [1, 2, 0]]

    def wing(y: float, chord: float, span: float, taper: float) -> Part:
        """Built upright, as the fin stands."""
        levels = [(0, y, 0, 0.026, chord), (0, y + sweep * span, span, 0.018, taper * chord)]
        return _stack(OCTAGON, levels)

    def laid_flat(part: Part) -> list[Part]:
        return _pair(part[..., ::-1] * (1, 1, -1))

    outline = [(0.15, -0.5), (0.6, -0.46), (0.9, -0.39), (1, -0.3), (1, 0.15), (0.7, 0.35), (0.35, 0.5)]
    span, root = rng.uniform(0.35, 0.6), rng.uniform(-0.16, -0.04)
    parts = [
        along_y(_lathe([(radius * share, y) for share, y in outline], CIRCLE[::2])),
        *laid_flat(wing(root, rng.uniform(0.08, 0.13) + 0.12 * sweep, span, rng.uniform(0.3, 0.8))),
        *laid_flat(wing(0.41, 0.07, rng.uniform(0.14, 0.22), 0.6)),
        wing(0.39, 0.085, rng.uniform(0.15, 0.24), 0.55),
    ]
    engine = along_y(_lathe([(0.036, -0.13), (0.04, -0.07), (0.025, 0.02)], OCTAGON))
    for share in (0.38, 0.66)[: rng.integers(3)]:
        parts += _pair(engine + (share * span, root + sweep * share * span, -0.04))
    return parts


_MAKERS: dict[str, Callable[[Generator], list[Part]]] = {
    "airplane": _airplane,
    "bottle": _bottle,
    "chair": _chair,
    "lamp": _lamp,
    "mug": _mug,
    "table": _table,
}
CLASSES = tuple(_MAKERS)


@cache
def _faces(rings: int, sides: int) -> np.ndarray:
    """The triangles [F, 3] that join a part's rings and close its two ends."""
    a = np.arange(rings * sides).reshape(rings, sides)
    b = np.roll(a, -1, 1)
    walls = np.stack([a[:-1], b[:-1], b[1:], a[:-1], b[1:], a[1:]], -1).reshape(-1, 3)
    fan = np.array([(0, i, i + 1) for i in range(1, sides - 1)])
    return np.concatenate([walls, fan[:, ::-1], fan + a[-1, 0]])


def make_shape(name: str, rng: Generator) -> Mesh:
    """A random shape of one of the `CLASSES`, about one unit across."""
    if name not in _MAKERS:
        raise unknown("built-in class", name, CLASSES)
    parts = _MAKERS[name](rng)
    starts = np.cumsum([0] + [part.size // 3 for part in parts])
    faces = np.concatenate([_faces(*part.shape[:2]) + start for part, start in zip(parts, starts)])
    return Mesh(np.concatenate([part.reshape(-1, 3) for part in parts]), faces.astype(np.int32))


def write_shapes(folder: PathLike, per_class: int, seed: int = 0) -> None:
    """Write `<class>/<train|test>/<class>_0001.obj` and so on. Every fifth shape is a test shape."""
    for kind, name in enumerate(CLASSES):
        for number in range(1, per_class + 1):
            mesh = make_shape(name, np.random.default_rng([seed, kind, number]))
            split = "train" if number % 5 else "test"
            write_bytes(Path(folder, name, split, f"{name}_{number:04d}.obj"), encode(mesh, ".obj"))
