"""Pictures for an image model: upright, lit like a photograph, on white, and filling their frames."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from gen3d.formats.shapes import Mesh, ViewSet
from gen3d.geometry.render import cameras_at, rasterise
from gen3d.geometry.triangles import normals_and_areas
from gen3d.geometry.upright import upright_poses

WHITE = 255  # the background, and nothing else

_SIZE = 224
_AZIMUTHS = np.radians([35, 155, 295])
_CAMERAS = cameras_at(np.stack([np.sin(_AZIMUTHS), -np.cos(_AZIMUTHS), np.full(3, 0.47)], axis=1))
SIDES = len(_CAMERAS)
_LIGHT = np.array([-0.42, 0.68, 0.6])  # in the camera's axes
_BRIGHTEST = 235
_MOST_PICTURES = 12
_BARE = 0.02  # a patch that the shape covers less of is background


@dataclass(frozen=True, eq=False)
class Patches:
    """The patches of a square picture that show the shape."""

    pixels: np.ndarray  # uint8 [K, patch * patch]
    places: np.ndarray  # [K], counted along the rows
    side: int  # patches along the picture's side


def portraits(mesh: Mesh) -> list[np.ndarray]:
    """Five square grey uint8 pictures of a mesh that lies along its own axes.

    The likeliest way up is often wrong, so two of them stand it the next likeliest way.
    """
    normals, _ = normals_and_areas(mesh)
    first, second = upright_poses(mesh)[:2]
    return [_portrait(mesh, normals, camera) for camera in (*_CAMERAS @ first, *_CAMERAS[:2] @ second)]


def portraits_in_place(mesh: Mesh) -> list[np.ndarray]:
    """`SIDES` such pictures of a mesh as it stands."""
    normals, _ = normals_and_areas(mesh)
    return [_portrait(mesh, normals, camera) for camera in _CAMERAS]


def reframed(views: ViewSet) -> list[np.ndarray]:
    """Up to twelve of a view set's own pictures, framed as `portraits` are."""
    pictures = []
    count = min(len(views.images), _MOST_PICTURES)
    for index in np.arange(count) * len(views.images) // count:
        image = Image.fromarray(views.images[index])
        left, top, right, bottom = image.getbbox() or (0, 0, *image.size)
        side = max(right - left, bottom - top) + 2
        left, top = (left + right - side) // 2, (top + bottom - side) // 2
        greys = np.asarray(image.crop((left, top, left + side, top + side)))
        pictures.append(np.where(greys > 0, 0.7 * greys, WHITE).astype(np.uint8))
    return pictures


def busiest_patches(picture: np.ndarray, patch: int, count: int, most_side: int) -> Patches:
    """`count` patches of `picture` [S, S], enlarged as far as they can still hold the whole shape.

    So a thin shape is seen in more detail than a bulky one, at the same cost. Spare patches go to the
    background beside the shape. The picture becomes at most `most_side` patches wide.
    """
    from scipy.ndimage import uniform_filter

    covered = Image.fromarray((picture != WHITE) * np.uint8(255)).resize((112, 112), Image.Resampling.BOX)
    for side in range(most_side, 0, -1):
        cover = np.asarray(covered.resize((side, side), Image.Resampling.BOX))
        if np.count_nonzero(cover > _BARE * 255) <= count or (side - 1) ** 2 < count:
            break
    interest = cover + 0.1 * uniform_filter(cover.astype(np.float64), 3, mode="constant")
    places = np.argsort(-interest.ravel(), kind="stable")[:count]
    pixels = np.asarray(Image.fromarray(picture).resize((side * patch,) * 2, Image.Resampling.BILINEAR))
    pixels = pixels.reshape(side, patch, side, patch).swapaxes(1, 2).reshape(side * side, -1)
    return Patches(pixels[places], places, side)


def _portrait(mesh: Mesh, normals: np.ndarray, camera: np.ndarray) -> np.ndarray:
    """Lit from the upper left, and darker with distance."""
    points, normals = camera @ mesh.vertices.T, normals @ camera.T
    low, high = points.min(axis=1), points.max(axis=1)
    framed = Mesh((points.T - (low + high) / 2) * (1.96 / (high - low)[:2].max()), mesh.faces)
    (seen, _), (heights, _) = rasterise(framed, normals, np.eye(3)[None], _SIZE)
    key = (normals @ _LIGHT) * np.where(normals[:, 2] < 0, -1, 1)
    greys = _BRIGHTEST * (0.15 + 0.55 * np.maximum(key, 0) + 0.25 * np.abs(normals[:, 2]))
    covered = seen >= 0
    nearness = heights[covered] - heights[covered].min()
    picture = np.full(seen.shape, WHITE, dtype=np.uint8)
    picture[covered] = greys.take(seen[covered]) * (0.45 + nearness * (0.55 / (nearness.max() + 1e-6)))
    return picture
