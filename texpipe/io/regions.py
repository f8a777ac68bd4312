"""Reading a sample's image together with the part of it that counts."""

from typing import NamedTuple

import numpy as np

from texpipe.core.arrays import Margin, as_image
from texpipe.core.errors import InputError
from texpipe.io.images import read_picture
from texpipe.io.label_maps import Frame, read_mask
from texpipe.io.manifest import Sample


class Region(NamedTuple):
    image: np.ndarray  # (H, W, C)
    mask: np.ndarray | None  # (H, W), or None if all of it counts.
    frame: Frame


def read_sample(sample: Sample, margin: Margin, usual_mask: np.ndarray | None = None, brightest: float = 1) -> Region:
    """What counts is opaque, inside the margin, and kept by the sample's mask, or else a `usual_mask` of its size.

    `brightest` is a model's highest training value, as a share of the type's range.
    """
    picture = read_picture(sample.path)
    pixels = picture.pixels
    if picture.gain > 1 and brightest * picture.gain <= 1:  # The model learned from such values as they are stored.
        pixels = np.rint(pixels / np.float32(picture.gain)).astype(pixels.dtype)
    frame = Frame(sample.name, pixels.shape, picture.orientation)
    parts = [picture.opaque, margin.inside(pixels.shape) if any(margin) else None]
    if sample.mask:
        parts.append(read_mask(sample.mask, frame))
    elif usual_mask is not None and usual_mask.shape == pixels.shape[:2]:
        parts.append(usual_mask)
    masks = [part for part in parts if part is not None]
    kept = np.logical_and.reduce(masks) if masks else None
    if kept is not None and not kept.any():
        raise InputError(
            f"{sample.name}: its mask, margin, transparency, nodata or NaN leaves it empty. A mask keeps what is not 0."
        )
    if kept is not None and pixels.dtype.kind == "f":
        np.copyto(np.atleast_3d(pixels), 0, where=~kept[..., None])
    return Region(as_image(pixels, f"{sample.name}: it"), kept, frame)
