"""Pictures of people's images, for overlays and reports."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from texpipe.io.classes import Legend, colours_of
from texpipe.io.images import encode_image
from texpipe.report.page import data_uri

LARGEST_OVERLAY = 2048
_TINT = 0.4


def displayable(image: np.ndarray) -> np.ndarray:
    """(H, W, 3) uint8. Deeper images are stretched, and multispectral ones shown as their mean."""
    if image.dtype != np.uint8 or image.shape[2] not in (1, 3):
        values = image.astype(np.float32) if image.shape[2] == 3 else image.mean(axis=2, keepdims=True)
        low, high = np.percentile(values, [0.5, 99.5])
        image = (255 * np.clip((values - low) / ((high - low) or 1), 0, 1)).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(image, (*image.shape[:2], 3)))


def preview_uri(image: np.ndarray, side: int) -> str:
    step = max(1, max(image.shape[:2]) // (4 * side))
    picture = Image.fromarray(displayable(image[::step, ::step]))
    picture.thumbnail((side, side))
    return data_uri(encode_image(np.asarray(picture), "JPEG"), "jpeg")


def _legend(legend: Legend, width: int) -> np.ndarray:
    names = [each.name for each in legend]
    size = max(12, width // 45)
    package = find_spec("matplotlib")  # Its font has the accents that Pillow's lacks.
    assert package and package.origin
    font = ImageFont.truetype(Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
    places, left, top = [], size // 2, size // 2
    for name in names:
        length = round(font.getlength(name[:60].replace("\n", " "))) + 3 * size
        if left + length > width and left > size:
            left, top = size // 2, top + 3 * size // 2
        places.append((left, top))
        left += length
    strip = Image.new("RGB", (width, top + 3 * size // 2), "white")
    draw = ImageDraw.Draw(strip)
    for name, colour, (left, top) in zip(names, colours_of(legend).tolist(), places, strict=True):
        draw.rectangle((left, top, left + size, top + size), tuple(colour), "grey")
        draw.text((left + 1.4 * size, top - size / 10), name[:60].replace("\n", " "), "black", font)
    return np.asarray(strip)


def tinted(image: np.ndarray, labels: np.ndarray, legend: Legend) -> np.ndarray:
    """The image (H, W, C) in its classes' colours, with borders drawn."""
    is_border = (np.diff(labels, axis=0, append=labels[-1:]) != 0) | (
        np.diff(labels, axis=1, append=labels[:, -1:]) != 0
    )
    weight = np.where(labels < 0, 0, np.where(is_border, 1, _TINT)).astype(np.float32)[..., None]
    return (displayable(image) * (1 - weight) + colours_of(legend)[labels] * weight).astype(np.uint8)


def overlay(image: np.ndarray, labels: np.ndarray, legend: Legend) -> np.ndarray:
    """`tinted`, with a legend below."""
    picture = tinted(image, labels, legend)
    return np.vstack([picture, _legend(legend, picture.shape[1])])
