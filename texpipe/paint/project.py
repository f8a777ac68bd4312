"""A paint project: an examples folder that refers to its images, and is saved with every change."""

import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from threading import Lock, RLock
from typing import NamedTuple

import numpy as np

from texpipe.core.errors import InputError, refuse
from texpipe.core.tiling import Window
from texpipe.io.classes import NO_CLASS, LabelClass, read_classes, with_colours
from texpipe.io.files import composed
from texpipe.io.folders import output_stems, sample_of
from texpipe.io.images import open_image
from texpipe.io.layouts import PROJECT_SHEET
from texpipe.io.maps import PAINT_MARKER
from texpipe.io.sheets import read_rows
from texpipe.io.source import ImageSource
from texpipe.io.spreadsheets import write_csv
from texpipe.io.store import FORMAT_VERSION, damaged, read_json, write_json
from texpipe.paint.maps import (
    NO_RUNS,
    SIDE,
    VALUES,
    LabelStore,
    PngMap,
    ending_for,
    open_map,
    painted,
    runs_between,
    runs_by_tile,
    tile_window,
)

MARKER, SHEET, CLASSES = PAINT_MARKER, PROJECT_SHEET, "classes.csv"
_BLANK = "101014"  # Not grey, since the jobs would read a palette of greys by its greys.
_OPEN_IMAGES = 4  # Some formats can only be read whole.


class Spot(NamedTuple):
    """One tile of one plane."""

    image: int
    plane: int
    row: int
    column: int


class Painted(NamedTuple):
    counts: np.ndarray  # A tile's pixels by value.
    revision: int  # When it last changed.


class Project:
    """Safe to use from several threads. A removed class keeps its pixels, whose value then means unlabelled."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.lock, self.revision = folder.resolve(), RLock(), 0
        self.paths: list[str] = []  # From the project's folder.
        self.classes: dict[int, LabelClass] = {}
        self.removed: set[int] = set()
        self._maps: dict[int, LabelStore] = {}
        self._painted: dict[Spot, Painted] = {}
        self._sheet: list[tuple[str, str]] = []
        self._open, self._opening = lru_cache(_OPEN_IMAGES)(open_image), Lock()
        self._viewed: dict[int, ImageSource] = {}
        self._shapes: dict[int, tuple[int, int, int]] = {}
        self.identity = uuid.uuid4().hex
        if (self.folder / MARKER).exists():
            self._load()

    def _load(self) -> None:
        about = read_json(self.folder / MARKER)
        if not isinstance(about, dict) or not isinstance(about.get("format_version"), int) or "id" not in about:
            raise damaged(self.folder / MARKER, "it lacks its format version or id")
        if about["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.folder} was made by a newer texpipe. Upgrade texpipe to open it.")
        self.identity = str(about["id"])
        for each in with_colours(read_classes(self.folder / CLASSES)):
            values = [int(value) if value.isdigit() else VALUES for value in each.value.split()]
            if NO_CLASS.fullmatch(each.name):
                self.removed |= {value for value in values if 0 < value < VALUES}
            elif len(values) == 1 and 0 < values[0] < VALUES:
                self.classes[values[0]] = each
            else:
                raise damaged(self.folder / CLASSES, f"{each.name} needs one value from 1 to {VALUES - 1}")
        problems: list[str] = []
        rows = read_rows(self.folder / SHEET, {"path"}, problems)
        refuse(problems)
        self._sheet = [(row["path"], row.get("label_map", "")) for _, row in rows]
        self.paths = [path for path, _ in self._sheet]
        for image, (_, name) in enumerate(self._sheet):
            if name:
                self._attach(image, name)
        # A map that is not in the sheet has only erased strokes, or was written just before the server was killed.
        for image, stem in enumerate(self._stems()):
            for name in (f"labels/{stem}_values.png", f"labels/{stem}_values.zarr"):
                if image not in self._maps and (self.folder / name).exists() and not self._is_taken(name):
                    self._attach(image, name)
        self._save_sheet()

    def _stems(self) -> list[str]:
        return output_stems([sample_of(self.path_of(image)) for image in range(len(self.paths))])

    def _is_taken(self, name: str) -> bool:
        return any(each.path == self.folder / name for each in self._maps.values())

    def _attach(self, image: int, name: str) -> None:
        if not (self.folder / name).resolve().is_relative_to(self.folder):
            raise InputError(f"{self.folder / SHEET}: {name} lies outside the project. Open it with --labels instead.")
        self._maps[image] = labels = open_map(self.folder / name)
        for plane, row, column in labels.stored_tiles():
            self._count(Spot(image, plane, row, column), labels.read(plane, tile_window(row, column)))

    def _count(self, spot: Spot, values: np.ndarray) -> None:
        self._painted.pop(spot, None)
        if values.any():
            self._painted[spot] = Painted(np.bincount(values.ravel(), minlength=VALUES), self.revision)

    def path_of(self, image: int) -> Path:
        return Path(os.path.normpath(self.folder / self.paths[image].replace("\\", "/")))

    def source(self, image: int) -> ImageSource:
        if not 0 <= image < len(self.paths):
            raise InputError(f"The project has no image {image}.")
        if viewed := self._viewed.get(image):
            return viewed
        with self._opening:
            return self._open(self.path_of(image))

    def keep_open(self, image: int) -> None:
        """The image in view stays at hand, however many others are read in the background."""
        self._viewed = {image: self.source(image)}

    def shape(self, image: int) -> tuple[int, int, int]:
        """Planes, height and width."""
        if image not in self._shapes:
            source = self.source(image)
            shape = (source.planes, source.height, source.width)
            if image in self._maps and self._maps[image].shape != shape:
                raise InputError(f"{self.path_of(image)} no longer has the size of its strokes. Put the old one back.")
            self._shapes[image] = shape
        return self._shapes[image]

    def add_images(self, paths: Iterable[Path]) -> list[int]:
        """Their numbers. Those that the project has already keep theirs."""
        names = [Path(os.path.relpath(path.parent.resolve() / path.name, self.folder)).as_posix() for path in paths]
        known = set(self.paths)
        self.paths = [*self.paths, *(name for name in dict.fromkeys(names) if name not in known)]
        numbers = {name: number for number, name in enumerate(self.paths)}
        return [numbers[name] for name in names]

    def save(self) -> None:
        """The marker comes last, so that a folder which has it is complete."""
        self._save_classes(self.classes, self.removed)
        self._save_sheet()
        about = {"kind": "paint project", "format_version": FORMAT_VERSION, "id": self.identity}
        write_json(self.folder / MARKER, about)

    def _save_sheet(self) -> None:
        used = {spot.image for spot in self.painted()}
        sheet = [
            (path, self._maps[image].path.relative_to(self.folder).as_posix() if image in used else "")
            for image, path in enumerate(self.paths)
        ]
        if sheet != self._sheet:
            write_csv(self.folder / SHEET, ["path", "label_map"], sheet)
            self._sheet = sheet

    def _save_classes(self, classes: dict[int, LabelClass], removed: set[int]) -> None:
        rows = [(value, each.name, each.colour) for value, each in sorted(classes.items())]
        nothing = (" ".join(map(str, [0, *sorted(removed)])), "unlabelled", "")
        write_csv(self.folder / CLASSES, ["value", "name", "colour"], [nothing, *rows])
        self.classes, self.removed = dict(sorted(classes.items())), removed

    def _palette(self) -> bytes:
        colours = (self.classes[value].colour[1:] if value in self.classes else _BLANK for value in range(VALUES))
        return bytes.fromhex("".join(colours))

    def set_class(self, value: int | None = None, name: str = "", colour: str = "") -> int:
        """Add a class, change one, or bring a removed one back. Returns its value."""
        with self.lock:
            if value is None:
                value = max([0, *self.classes, *self.removed]) + 1
            if not 0 < value < VALUES:
                raise InputError(f"A project can have {VALUES - 1} classes, counting removed ones.")
            old, others = self.classes.get(value), [each for own, each in self.classes.items() if own != value]
            taken = {each.name.casefold() for each in others}
            spare = (f"Class {number}" for number in range(value, 3 * VALUES) if f"class {number}" not in taken)
            name = composed(" ".join(name.split())) or (old.name if old else next(spare))
            if name.casefold() in taken:
                raise InputError(f"Another class is named {name}. Choose another name.")
            if NO_CLASS.fullmatch(name) or re.search(r"[\x00-\x1f\ud800-\udfff]", name):
                raise InputError(f"{name!r} cannot be a class's name. Choose another.")
            new = with_colours([*others, LabelClass(name, colour or (old.colour if old else ""), str(value))])[-1]
            was_removed = value in self.removed
            self._save_classes(self.classes | {value: new}, self.removed - {value})
            if was_removed:
                self.revision += 1
                self._save_sheet()
            if not old or old.colour != new.colour:
                self._recolour(value)
            return value

    def _recolour(self, value: int) -> None:
        for image in {spot.image for spot, each in self._painted.items() if each.counts[value]}:
            if isinstance(labels := self._maps[image], PngMap):
                labels.write(0, iter(()), self._palette())

    def remove_class(self, value: int) -> None:
        with self.lock:
            if value in self.classes:
                others = {own: each for own, each in self.classes.items() if own != value}
                self._save_classes(others, self.removed | {value})
                self.revision += 1
                self._save_sheet()

    def painted(self) -> dict[Spot, Painted]:
        """The tiles that hold any class, the latest last."""
        with self.lock:
            values = list(self.classes)
            return {spot: each for spot, each in self._painted.items() if each.counts[values].any()}

    def labels(self, image: int, plane: int, window: Window) -> np.ndarray:
        """(h, w) uint8 values of the classes, and 0 elsewhere. The image must have a map."""
        with self.lock:
            lookup = np.zeros(VALUES, np.uint8)
            lookup[list(self.classes)] = list(self.classes)
            return lookup[self._maps[image].read(plane, window)]

    def _map_of(self, image: int) -> LabelStore:
        if image not in self._maps:
            shape = self.shape(image)
            stem, suffix = self._stems()[image], ending_for(shape)
            while (self.folder / f"labels/{stem}{suffix}").exists() or self._is_taken(f"labels/{stem}{suffix}"):
                stem += "_"
            self._maps[image] = open_map(self.folder / f"labels/{stem}{suffix}", shape)
        return self._maps[image]

    def edit(self, image: int, plane: int, runs: np.ndarray) -> np.ndarray:
        """Paint runs and save them. Returns the runs that undo it."""
        planes, height, width = self.shape(image)
        rows, starts, lengths, values, _ = runs.T
        is_inside = (rows >= 0) & (rows < height) & (starts >= 0) & (lengths > 0) & (starts + lengths <= width)
        if not (0 <= plane < planes and is_inside.all()):
            raise InputError("The stroke lies outside the image.")
        undoing = [NO_RUNS]

        def parts() -> Iterator[tuple[Window, np.ndarray]]:
            for row, column, own in runs_by_tile(runs):
                old = labels.read(plane, tile_window(row, column))
                new = painted(old, own)
                undoing.append(runs_between(new, old) + np.array([row * SIDE, column * SIDE, 0, 0, 0]))
                yield tile_window(row, column), new
                self._count(Spot(image, plane, row, column), new)

        with self.lock:
            if not set(values.tolist()) <= {0, *self.classes, *self.removed}:
                raise InputError("The stroke is of a class that the project lacks.")
            labels = self._map_of(image)
            self.revision += 1
            try:
                labels.write(plane, parts(), self._palette())
            except OSError:
                for row, column, _ in runs_by_tile(runs):
                    self._count(Spot(image, plane, row, column), labels.read(plane, tile_window(row, column)))
                raise
            self._save_sheet()
        return np.concatenate(undoing)

    def paste(self, image: int, plane: int, corner: Sequence[int], values: np.ndarray) -> None:
        """Paint the pixels of a map (h, w) that are not 0, where there is no label yet."""
        runs = runs_between(np.zeros_like(values), values) + np.array([*corner, 0, 0, 0])
        if len(runs):
            self.edit(image, plane, runs)
