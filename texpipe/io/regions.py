"""Reading a sample's image together with the part of it that counts."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from texpipe.core.arrays import Margin, as_image
from texpipe.core.errors import InputError
from texpipe.core.tiling import Window
from texpipe.io.images import open_image
from texpipe.io.manifest import Sample
from texpipe.io.maps import Frame, Mask
from texpipe.io.source import WHOLE, ImageSource
from texpipe.io.units import PixelSize, metres_in

_SAME_SIZE = 1.05  # Pixel sizes within this factor need no resampling.
_MAX_ZOOM = 16

Zoom = tuple[float, float]  # Down and across.


class Region(NamedTuple):
    image: np.ndarray  # (H, W, C)
    mask: np.ndarray | None  # (H, W), or None if all of it counts.

    def zoomed(self, zoom: Zoom) -> Region:
        if zoom == (1, 1):
            return self
        height, width = (max(1, round(side * factor)) for side, factor in zip(self.image.shape, zoom, strict=False))
        image, dtype = self.image, self.image.dtype
        if self.mask is not None and self.mask.any():  # What is left out must not bleed into the rest.
            image = np.where(self.mask[..., None], image, image[self.mask].mean(axis=0, dtype=np.float32))
        planes = (Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(image, 2, 0))
        resized = np.dstack(
            [np.asarray(plane.resize((width, height), Image.Resampling.BICUBIC)) for plane in planes]
        ).clip(image.min(), image.max())
        mask = None if self.mask is None else nearest(self.mask, (height, width))
        return Region((resized if dtype.kind == "f" else np.rint(resized)).astype(dtype), mask)


def nearest(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """An array (H, W, ...) at another size."""
    if array.shape[:2] == shape[:2]:
        return array
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int) for old, new in zip(array.shape[:2], shape, strict=False)
    )
    return array[rows][:, columns]


@lru_cache(4)
def _open_stack(path: str, part: str, _modified: int) -> ImageSource:
    """Its planes are samples of their own, and finding them all anew for each would take quadratic time."""
    return open_image(path, part)


class Treatment(NamedTuple):
    """How images are read: as a model's examples were, unless told otherwise."""

    margin: Margin = Margin()
    given_size: PixelSize | None = None  # Overrides the files'.
    model_size: PixelSize | None = None  # To which images of a known size are resampled.
    brightest: float = 1  # The model's highest training value, as a share of the type's range.
    has_usual_mask: bool = False
    given_spacing: tuple[float, str] | None = None  # Of slices, with its unit.


class Scan:
    """An open image. What counts is opaque, inside the margin, and kept by its mask or else the `usual_mask`."""

    def __init__(self, sample: Sample, treatment: Treatment, usual_mask: np.ndarray | None = None) -> None:
        self.sample, self.treatment = sample, treatment
        self.source = source = (
            open_image(sample.path, sample.part)
            if sample.plane is None
            else _open_stack(sample.path, sample.part, Path(sample.path).stat().st_mtime_ns)
        )
        self.shape = (source.height, source.width)
        self.frame = Frame(sample.name, self.shape, source.orientation, tuple(source.stack.items()), source.place)
        self._mask = Mask(sample.mask, self.frame) if sample.mask else None
        is_usual = treatment.has_usual_mask and not sample.mask and np.shape(usual_mask) == self.shape  # type: ignore[arg-type]
        self._usual_mask = usual_mask if is_usual else None
        own, given = source.pixel_size, treatment.given_size
        spacing = own.to(given.unit).z if own and given and metres_in(given.unit) else None
        self.pixel_size = given._replace(z=spacing) if given else own
        if self.pixel_size and treatment.given_spacing:
            length, unit = treatment.given_spacing
            self.pixel_size = self.pixel_size._replace(
                z=PixelSize(length, length, unit=unit).to(self.pixel_size.unit).x
            )

    def zoom_to(self, wanted: PixelSize | None) -> Zoom:
        if not (wanted and self.pixel_size and metres_in(self.pixel_size.unit) and metres_in(wanted.unit)):
            return 1, 1
        own = self.pixel_size.to(wanted.unit)
        zoom = own.y / wanted.y, own.x / wanted.x
        if (change := max(*zoom, 1 / min(zoom))) > _MAX_ZOOM:
            raise InputError(
                f"{self.sample.name}: its pixels measure {own.x:.4g} {own.unit}, and the examples' "
                f"{wanted.x:.4g}, over "
                f"{_MAX_ZOOM} times as much or as little. Check its calibration, or pass --pixel-size."
            )
        return zoom if change > _SAME_SIZE else (1, 1)

    @property
    def zoom(self) -> Zoom:
        return self.zoom_to(self.treatment.model_size)

    def read(self, plane: int = 0, window: Window = WHOLE) -> Region:
        """At the file's own scale. The mask may keep nothing."""
        picture, margin = self.source.picture(plane, window), self.treatment.margin
        pixels, masks = picture.pixels, [picture.opaque]
        if picture.gain > 1 and self.treatment.brightest * picture.gain <= 1:  # The model learned from them as stored.
            pixels = np.rint(pixels / np.float32(picture.gain)).astype(pixels.dtype)
        if any(margin):
            rows, columns = (np.arange(side)[part] for side, part in zip(self.shape, window, strict=True))
            inside = (rows >= margin.top) & (rows < self.shape[0] - margin.bottom)
            masks.append(inside[:, None] & (columns >= margin.left) & (columns < self.shape[1] - margin.right))
        masks += [
            self._mask.kept(plane, window) if self._mask else None,
            None if self._usual_mask is None else self._usual_mask[window],
        ]
        given = [mask for mask in masks if mask is not None]
        kept = np.logical_and.reduce(given) if given else None
        if kept is not None and pixels.dtype.kind == "f":
            pixels = np.where(kept.T, pixels.T, 0).T
        return Region(as_image(pixels, f"{self.sample.name}: it"), kept)

    def empty(self) -> InputError:
        return InputError(
            f"{self.sample.name}: its mask, margin, transparency, nodata or NaN leaves it empty. A mask keeps "
            "what is not 0."
        )

    def whole(self) -> Region:
        """The sample's plane, at the model's scale."""
        region = self.read(self.sample.plane or 0)
        if region.mask is not None and not region.mask.any():
            raise self.empty()
        return region.zoomed(self.zoom)


def common_size(sizes: list[PixelSize | None]) -> PixelSize | None:
    """The middle one of those that are known."""
    known = sorted(size._replace(z=None).to("um") for size in sizes if size and metres_in(size.unit))
    return known[(len(known) - 1) // 2] if known else None


def each_plane(sample: Sample) -> list[Sample]:
    """A stack's planes as samples of one group. A file that can't be opened is left for the check to report."""
    try:
        planes = (
            1 if Path(sample.path).suffix.lower() in (".png", ".jpg") else open_image(sample.path, sample.part).planes
        )
    except InputError:
        planes = 1
    if planes == 1:
        return [sample]
    return [
        sample._replace(plane=plane, name=f"{sample.name}#{plane}", group=sample.group or sample.path)
        for plane in range(planes)
    ]
