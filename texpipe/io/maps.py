"""A label map or mask that belongs to an image, read a window at a time."""

from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from texpipe.core.errors import InputError
from texpipe.core.tiling import Window, tiles
from texpipe.io.geo import Place
from texpipe.io.images import open_image
from texpipe.io.label_maps import LabelMap, Mark, is_painted_over, kept_by, painted_marks, plain_marks
from texpipe.io.picture import Picture, upright
from texpipe.io.source import naming

LARGE = 1 << 25  # Planes of more pixels are worked on in parts.
_PART_SIDE = 1024
PAINT_MARKER = "paint.json"  # Makes a folder a project of `texpipe paint`.

Part = tuple[int, Window]  # A plane's number, and a window of it.
# What lies outside an annotation's shapes: by its format, or "open" if the pixels must tell.
Outside = Literal["unlabelled", "background", "open"]


class Frame(NamedTuple):
    """The upright image that a map belongs to."""

    name: str
    shape: tuple[int, ...]
    orientation: int = 1
    stack: tuple[tuple[str, int], ...] = ()
    place: Place | None = None

    @property
    def planes(self) -> int:
        return int(np.prod([size for _, size in self.stack]))

    @property
    def is_large(self) -> bool:
        return self.shape[0] * self.shape[1] > LARGE

    def parts(self) -> list[Part]:
        side = _PART_SIDE if self.is_large else max(self.shape[:2])
        return [
            (plane, tile.place) for plane in range(self.planes) for tile in tiles(self.shape, side, remainder="even")
        ]


class Survey(NamedTuple):
    marks: list[Mark]
    counts: np.ndarray  # (parts, 1 + marks): the transparent pixels, then each mark's.
    parts: list[Part]
    busiest: int  # The part with the most pixels off its commonest value.
    typical: LabelMap  # That part.


class MapFile:
    outside: Outside = "open"

    def __init__(self, path: str, frame: Frame) -> None:
        self.path, self.frame = path, frame

    def _read(self, plane: int, window: Window) -> LabelMap:
        raise NotImplementedError

    @cached_property
    def survey(self) -> Survey:
        """One pass over the whole map."""
        parts, found, most = self.frame.parts(), [], -1
        with naming(self.path, "label file"):
            for index, part in enumerate(parts):
                own = self._read(*part)
                counts = [int(np.count_nonzero(own.places == mark)) for mark in range(-1, len(own.marks))]
                found.append((counts[0], list(zip(own.marks, counts[1:], strict=True))))
                if (rest := sum(counts) - max(counts)) > most:
                    most, busiest, typical = rest, index, own
        marks = list({mark: None for _, pairs in found for mark, count in pairs if count})
        marks.sort(key=lambda mark: (mark.number is None, mark.number, mark.name, mark.colour))
        table = [
            [clear, *(sum(count for own, count in pairs if own == mark) for mark in marks)] for clear, pairs in found
        ]
        return Survey(marks, np.array(table), parts, busiest, _renumbered(typical, marks))

    def read(self, index: int) -> LabelMap:
        """One of the survey's parts, with its marks."""
        if index == self.survey.busiest:
            return self.survey.typical
        with naming(self.path, "label file"):
            return _renumbered(self._read(*self.survey.parts[index]), self.survey.marks)

    def drawn_parts(self) -> np.ndarray:
        """Which parts are in a plane that anyone drew on. In a stack, a plane of nothing but 0 was passed over."""
        marks, counts, parts, *_ = self.survey
        blank = [0, *(place for place, mark in enumerate(marks, 1) if mark.number == 0)]
        planes = np.array([plane for plane, _ in parts])
        is_drawn = np.bincount(planes, np.delete(counts, blank, axis=1).sum(axis=1)) > 0
        # Where most planes have labels, the blank ones are truly empty.
        return is_drawn[planes] | (is_drawn.mean() > 0.5 or not is_drawn.any() or bool(self.survey.typical.legend))


def _renumbered(own: LabelMap, marks: list[Mark]) -> LabelMap:
    if own.marks == marks:
        return own
    return LabelMap(marks, own.classes([marks.index(mark) if mark in marks else -1 for mark in own.marks]), own.legend)


def _in_frame(places: np.ndarray, frame: Frame) -> np.ndarray:
    """Some programs show a photograph turned as its EXIF says, and others as it is stored."""
    turned = upright(places, frame.orientation)
    if turned.shape != frame.shape[:2]:
        return places
    if turned.shape == places.shape and not np.array_equal(turned, places):
        raise InputError(
            f"{frame.name} has an EXIF rotation, and nothing shows whether this was drawn on it turned or as stored. "
            "Save the photograph without that tag, lying as this does."
        )
    return turned


class _Raster(MapFile):
    def __init__(self, path: str, frame: Frame, decode: Callable[[Picture], LabelMap], may_be_flat: bool) -> None:
        super().__init__(path, frame)
        self.source, self._decode = open_image(path, is_map=True), decode
        if self.source.planes != frame.planes and not (may_be_flat and self.source.planes == 1):
            raise InputError(
                f"{path}: it has {self.source.planes} planes, but {frame.name} has {frame.planes}. Make them match."
            )
        is_painted = (Path(path).parent.parent / PAINT_MARKER).exists()  # On the upright image.
        self._may_be_unturned = frame.orientation in range(2, 9) and self.source.orientation == 1 and not is_painted
        size, wanted = (self.source.height, self.source.width), frame.shape[:2]
        if size != wanted and not (self._may_be_unturned and frame.orientation > 4 and size == wanted[::-1]):
            raise InputError(
                f"{path}: it is {size[1]} x {size[0]}, but {frame.name} is {wanted[1]} x {wanted[0]}. Resize it."
            )

        if frame.place and self.source.place and not frame.place.coincides(self.source.place, wanted):
            raise InputError(f"{path}: it lies elsewhere on the map than {frame.name}. Warp it to that image's grid.")

    @cached_property
    def _whole(self) -> LabelMap:
        picture = self.source.picture()
        whole = self._decode(picture)
        # What texpipe wrote lies as the upright image does.
        return (
            whole._replace(places=_in_frame(whole.places, self.frame))
            if self._may_be_unturned and not picture.legend
            else whole
        )

    def _read(self, plane: int, window: Window) -> LabelMap:
        if self.source.planes > 1 or (self.frame.is_large and self.source.is_windowed and not self._may_be_unturned):
            return self._decode(self.source.picture(plane % self.source.planes, window))
        return self._whole._replace(places=self._whole.places[window])


class RasterMap(_Raster):
    """`declared` are values known to be classes, however thin."""

    def __init__(self, path: str, frame: Frame, declared: Collection[str] = ()) -> None:
        super().__init__(path, frame, lambda picture: plain_marks(picture, declared), may_be_flat=False)
        if is_painted_over(self.source.picture(0, self.source.centre)):
            self._decode = painted_marks


class Mask(_Raster):
    """One plane may serve a whole stack."""

    def __init__(self, path: str, frame: Frame) -> None:
        super().__init__(path, frame, lambda picture: LabelMap([], kept_by(picture)), may_be_flat=True)

    def kept(self, plane: int, window: Window) -> np.ndarray:
        with naming(self.path):
            return self._read(plane, window).places
