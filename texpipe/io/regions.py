"""Reading a sample's image together with the part of it that counts."""

from collections.abc import Iterable, Iterator

import numpy as np

from texpipe.core.arrays import Margin, as_image
from texpipe.core.errors import InputError
from texpipe.io.images import read_picture
from texpipe.io.manifest import Sample


def check_same_size(path: str, shape: tuple[int, ...], sample: Sample, image_shape: tuple[int, ...]) -> None:
    if shape[:2] != image_shape[:2]:
        raise InputError(
            f"{path}: it is {shape[1]} x {shape[0]}, but {sample.name} is {image_shape[1]} x "
            f"{image_shape[0]}. Resize it."
        )


def read_sample(sample: Sample, margin: Margin) -> tuple[np.ndarray, np.ndarray | None]:
    """The image (H, W, C), and where it is opaque, inside the margin and not 0 in its mask; None if everywhere."""
    pixels, kept, _ = read_picture(sample.path)
    if not (sample.mask or any(margin) or kept is not None):
        return as_image(pixels, f"{sample.name}: it"), None
    height, width = pixels.shape[:2]
    inside = np.zeros((height, width), bool)
    inside[margin.top : max(height - margin.bottom, 0), margin.left : max(width - margin.right, 0)] = True
    if kept is not None:
        inside &= kept
    if sample.mask:
        mask, opaque, _ = read_picture(sample.mask)
        check_same_size(sample.mask, mask.shape, sample, pixels.shape)
        is_set = np.asarray(np.atleast_3d(mask).any(axis=2))
        # A mask painted in black on a transparent layer keeps what is painted.
        inside &= is_set if opaque is None else opaque & (is_set | ~is_set[opaque].any())
    if not inside.any():
        raise InputError(
            f"{sample.name}: its mask, margin or transparency leaves it empty. A mask keeps what is not 0."
        )
    if pixels.dtype.kind == "f":  # NaN is fine where it is left out.
        np.copyto(np.atleast_3d(pixels), 0, where=~inside[..., None])
    return as_image(pixels, f"{sample.name}: it"), inside


def read_samples(samples: Iterable[Sample], margin: Margin) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    return (read_sample(sample, margin) for sample in samples)
