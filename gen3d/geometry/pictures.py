"""Pictures for people: thumbnails and contact sheets."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gen3d.formats.shapes import Mesh, PointCloud, Shape, ViewSet, VoxelGrid
from gen3d.geometry.frame import Frame
from gen3d.geometry.render import cameras_at, rasterise
from gen3d.geometry.represent import square_views
from gen3d.geometry.skin import coarsened, pick_points
from gen3d.geometry.triangles import normals_and_areas

_CAMERA = cameras_at(np.array([[0.58, -0.82, 0.46]]))[0]
_OVERSAMPLE = 2
_FILL = 0.9  # of the picture's side
_KEY_LIGHT = np.array([-0.42, 0.68, 0.6])  # in the camera's axes
_SHADED, _LIT = np.array([34, 58, 102]), np.array([176, 208, 244])
_LEVELS = np.linspace(0, 1, 255)[:, None]
_PALETTE = np.concatenate([_SHADED + _LEVELS * (_LIT - _SHADED), [[255, 255, 255]]]).astype(np.uint8)
_MOST_DOTS = 4096
_MOST_CUBES = 64  # along a side
_GAP = 6
_TEXT = (50, 56, 68)


def thumbnail(shape: Shape, size: int = 128, up: str = "z") -> np.ndarray:
    """A three-quarter view on white, uint8 [S, S, 3]: points as dots, cells as cubes, views as a mosaic."""
    if isinstance(shape, ViewSet):
        return _mosaic(shape, size)
    up = shape.up or up
    if isinstance(shape, PointCloud):
        mesh = _dots(_in_view(pick_points(shape.points, min(len(shape.points), _MOST_DOTS)), up))
    else:
        mesh = shape if isinstance(shape, Mesh) else _cubes(shape)
        mesh = Mesh(_in_view(mesh.vertices, up), mesh.faces)
    picture = Image.fromarray(_PALETTE.take(_shade(mesh, size * _OVERSAMPLE), axis=0))
    return np.array(picture.resize((size, size), Image.Resampling.HAMMING))


def contact_sheet(
    rows: Sequence[Sequence[np.ndarray]],
    row_titles: Sequence[str] | None = None,
    captions: Sequence[Sequence[str]] | None = None,
) -> np.ndarray:
    """Rows of uint8 pictures, grey or RGB, on one white sheet, uint8 [H, W, 3].

    `row_titles` go to the left of the rows, and `captions[row][column]` under the pictures. Text too long
    for its place loses its beginning, since file names differ at the end.
    """
    font = ImageFont.load_default(12)
    height = max((picture.shape[0] for row in rows for picture in row), default=0)
    width = max((picture.shape[1] for row in rows for picture in row), default=0)
    pitch_x, pitch_y = width + _GAP, height + _GAP + (16 if captions else 0)

    def fitted(text: str, room: int) -> str:
        text = " ".join(text.split())
        tails = ("..." + text[start:] if start else text for start in range(len(text)))
        return next((tail for tail in tails if font.getlength(tail) <= room), "")

    titles = [fitted(title, 200) for title in row_titles or ()]
    left = _GAP + max((math.ceil(font.getlength(title)) + _GAP for title in titles), default=0)
    columns = max(map(len, rows), default=0)
    sheet = Image.new("RGB", (left + columns * pitch_x, _GAP + len(rows) * pitch_y), "white")
    draw = ImageDraw.Draw(sheet)
    for row, pictures in enumerate(rows):
        top = _GAP + row * pitch_y
        if titles:
            draw.text((_GAP, top + height / 2), titles[row], _TEXT, font, anchor="lm")
        for column, picture in enumerate(pictures):
            x = left + column * pitch_x + (width - picture.shape[1]) // 2
            sheet.paste(Image.fromarray(picture), (x, top + (height - picture.shape[0]) // 2))
        for column, caption in enumerate(captions[row] if captions else ()):
            middle = left + column * pitch_x + width / 2
            draw.text((middle, top + height + 1), fitted(caption, width), _TEXT, font, anchor="ma")
    return np.array(sheet)


def _in_view(points: np.ndarray, up: str) -> np.ndarray:
    """`points` [P, 3] in the camera's axes, centred and scaled to fill the picture."""
    seen = _CAMERA @ Frame.around(points, up).to_unit(points).T
    low, high = seen.min(axis=1), seen.max(axis=1)
    return (seen.T - (low + high) / 2) * (2 * _FILL / max((high - low)[:2].max(), 1e-6))


def _shade(mesh: Mesh, size: int) -> np.ndarray:
    """Palette entries [S, S] for a mesh seen from +Z: two soft lights, and shadow beside nearer parts."""
    from scipy.ndimage import uniform_filter

    normals, _ = normals_and_areas(mesh)
    (seen, _), (heights, _) = rasterise(mesh, normals, np.eye(3)[None], size)
    covered = seen >= 0
    key = (normals @ _KEY_LIGHT) * np.where(normals[:, 2] < 0, -1, 1)
    light = (0.14 + 0.7 * np.clip((key + 0.3) / 1.3, 0, 1) ** 1.4 + 0.2 * np.abs(normals[:, 2])).take(seen)
    heights = np.where(covered, heights, 0)
    window = size // 24 * 2 + 1
    around = uniform_filter(heights, window) / (uniform_filter(covered.astype(np.float32), window) + 1e-6)
    light *= 1 - np.clip(2.5 * (around - heights), -0.08, 0.45)
    return np.where(covered, 254 * np.clip(light, 0, 1), 255).astype(np.uint8)


def _dots(points: np.ndarray) -> Mesh:
    """A low six-sided cone, facing +Z, at each of `points` [P, 3]."""
    angles = np.arange(6) * np.pi / 3
    cone = np.concatenate([np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1), [[0, 0, 0.5]]])
    fan = np.array([[side, (side + 1) % 6, 6] for side in range(6)])
    radius = min(0.6 / math.sqrt(len(points)), 0.04)
    faces = len(cone) * np.arange(len(points))[:, None, None] + fan
    return Mesh((points[:, None] + radius * cone).reshape(-1, 3), faces.reshape(-1, 3))


def _cubes(grid: VoxelGrid) -> Mesh:
    """The walls between filled and empty cells."""
    cells = np.pad(coarsened(grid, _MOST_CUBES).cells, 1)
    squares = []
    for axis in range(3):
        outline = np.roll([[1, 0, 0], [1, 1, 0], [1, 1, 1], [1, 0, 1]], axis, axis=1)
        squares.append(np.argwhere(np.diff(cells, axis=axis))[:, None] + outline)
    corners = np.concatenate(squares)
    faces = 4 * np.arange(len(corners))[:, None, None] + np.array([[0, 1, 2], [0, 2, 3]])
    return Mesh(corners.reshape(-1, 3).astype(np.float64), faces.reshape(-1, 3))


def _mosaic(views: ViewSet, size: int) -> np.ndarray:
    side = min(math.isqrt(len(views.images) - 1) + 1, 3)
    count, tile = min(len(views.images), side * side), -(-size // side)
    tiles = np.zeros((side * side, tile, tile), dtype=np.uint8)
    tiles[:count] = square_views(views, count, tile)
    greys = tiles.reshape(side, side, tile, tile).swapaxes(1, 2).reshape(side * tile, -1)[:size, :size]
    cover = np.minimum(greys / 32, 1)[..., None]  # a decoder's background is only nearly 0
    return (255 - cover * (255 - _PALETTE[greys - np.uint8(1)])).round().astype(np.uint8)
