"""PNG and JPEG pictures as grey views on a background of 0."""

import io
import re
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

from gen3d.errors import ShapeError
from gen3d.formats import limits
from gen3d.formats.shapes import ViewSet

SUFFIXES = (".png", ".jpg", ".jpeg")
NOISE = 8  # grey levels by which JPEG disturbs a plain background
PLAIN_SHARE = 0.75  # of the border, for it to be a background


def name_order(name: str) -> list[str | int]:
    """A sort key that puts `2.png` before `10.png`."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name.lower()))]


def parse(names: Sequence[str], load: Callable[[str], bytes]) -> ViewSet:
    """The views in the named files."""
    limits.check(len(names), limits.PICTURES, "pictures of one shape")
    images, pixels = [], 0
    for name in sorted(names, key=name_order):
        try:
            with Image.open(io.BytesIO(load(name)), formats=("PNG", "JPEG")) as image:
                pixels += image.width * image.height
                limits.check(pixels, limits.PIXELS, "pixels")
                images.append(_grey(image))
        except Image.UnidentifiedImageError:
            raise ShapeError(f"{name} is not a PNG or JPEG picture") from None
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise ShapeError(f"{name} cannot be read: {error}") from None
    return view_set(images)


def _grey(image: Image.Image) -> np.ndarray:
    ImageOps.exif_transpose(image, in_place=True)
    if isinstance(image, PngImagePlugin.PngImageFile) and image.mode.startswith("I"):
        deep = np.asarray(image, np.int32)
        shown = deep != image.info.get("transparency", -1)
        return _clear_background(((deep + 128) // 257 * shown).astype(np.uint8))
    if not image.has_transparency_data:
        return _clear_background(np.array(image.convert("L")))
    grey, alpha = np.moveaxis(np.asarray(image.convert("RGBA").convert("LA"), np.uint16), 2, 0)
    if alpha.min() == 255:
        return _clear_background(grey.astype(np.uint8))
    return _keep_visible(((grey * alpha + 127) // 255).astype(np.uint8), alpha > 127)


def _clear_background(grey: np.ndarray) -> np.ndarray:
    """Set a plain background of any shade to 0. Parts of the object in that shade go with it."""
    border = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]]).astype(np.int16)
    shade = int(np.median(border))
    if border.min() == 0 and (border == 0).mean() > 1 - PLAIN_SHARE:
        return grey
    if (np.abs(border - shade) <= NOISE).mean() < PLAIN_SHARE:
        return grey
    shown = np.abs(grey.astype(np.int16) - shade) > NOISE
    return _keep_visible(grey * shown, shown)


def _keep_visible(grey: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Black on a background of 0 would vanish: a black silhouette turns white, and other black turns 1."""
    return np.maximum(grey, shown * np.uint8(255 if grey.max() <= NOISE else 1))


def view_set(images: Sequence[np.ndarray], up: str | None = None) -> ViewSet:
    """Check pictures uint8 [H, W]."""
    if any(image.ndim != 2 or image.dtype != np.uint8 for image in images):
        raise ShapeError("views must be uint8 arrays [H, W]")
    if not any(image.any() for image in images):
        raise ShapeError("its pictures are all blank")
    return ViewSet(tuple(images), up)
