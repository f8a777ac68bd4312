"""Reading a true label map in a model's classes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from texpipe.core.errors import InputError
from texpipe.core.tiling import Window, band_rows
from texpipe.io.annotations import open_map
from texpipe.io.classes import LEFT_OUT, NO_CLASS, Legend
from texpipe.io.label_maps import OUTSIDE, LabelMap, Mark
from texpipe.io.label_store import BAND_PIXELS
from texpipe.io.manifest import Sample
from texpipe.io.maps import Frame, MapFile
from texpipe.io.named import has_names, name_key
from texpipe.io.readings import CLEAR_LEAD, as_indices, is_named, is_same, stated_reading


class Truth(NamedTuple):
    """A map with each mark's class, or -1, if it holds the training maps' values, and if it holds indices."""

    file: MapFile
    as_values: list[int] | None
    as_indices: list[int] | None = None
    complaint: str = ""

    def _reading(self, joint: np.ndarray) -> list[int]:
        """Where the two differ, the indices count only if every class agrees with them far better."""
        if self.as_indices is not None and self.as_indices != self.as_values:
            values, indices = (
                [row[index] / row.sum() for row, index in zip(joint, reading, strict=False) if index >= 0 and row.any()]
                for reading in (self.as_values or [], self.as_indices)
            )
            if (
                len(indices) > 1
                and min(indices) > CLEAR_LEAD
                and np.mean(indices) > max(0.5, np.mean(values or 0) + CLEAR_LEAD)
            ):
                return self.as_indices
        if self.as_values is None:
            raise InputError(f"{self.complaint} If it holds class indices, end its name with _indices.")
        return self.as_values

    def confusion(self, predicted: Callable[[int, Window], np.ndarray], classes: int) -> np.ndarray:
        """Pixel counts (true, predicted). `predicted(plane, window)` gives indices, -1 where left out."""
        marks, _, parts, *_ = self.file.survey
        joint = np.zeros((len(marks), classes), np.int64)
        for index in np.flatnonzero(self.file.drawn_parts()).tolist():
            places, labels = self.file.read(index).places, predicted(*parts[index])
            for rows in band_rows(places.shape, BAND_PIXELS):
                pairs = (places[rows].astype(np.int32) * classes + labels[rows])[
                    (places[rows] >= 0) & (labels[rows] >= 0)
                ]
                joint += np.bincount(pairs, minlength=joint.size).reshape(joint.shape)
        confusion = (np.arange(classes)[:, None] == self._reading(joint)) @ joint
        if not confusion.any():
            raise InputError(f"{self.file.path}: it labels no pixel that is kept, so there is nothing to score.")
        return confusion


def _by_value(mark: Mark, values: list[list[str]]) -> int | None:
    own = mark.colour if values[-1][0].startswith("#") else str(mark.number)
    exact = [index for index, each in enumerate(values) if own in each]
    alike = [index for index, each in enumerate(values) if any(is_same(own, value) for value in each)]
    return next(iter(exact + alike), None)


def _as_values(marks: list[Mark], legend: Legend, values: list[list[str]], unlabelled: str | None) -> list[int | None]:
    """A colour that is a class's counts before any number, since palettes get reordered."""
    colours = [each.colour for each in legend]
    is_coloured = any(mark.is_paletted or mark.number is None for mark in marks)
    by_colour = is_coloured and any(mark.colour in colours and mark.colour != "#000000" for mark in marks)
    is_binary = [mark.number for mark in marks] in ([0, 255], [255]) and values == [["0"], ["1"]]

    def class_of(mark: Mark) -> int | None:
        if is_named(mark, unlabelled, by_colour and any(is_named(other, unlabelled, True) for other in marks)):
            return -1
        if by_colour and mark.colour in colours:
            return colours.index(mark.colour)
        return int(mark.number == 255) if is_binary else _by_value(mark, values)

    found = [class_of(mark) for mark in marks]
    # A number must not take a class that a colour has.
    is_taken = [
        by_colour and mark.colour not in colours and index != -1 and found.count(index) > 1
        for mark, index in zip(marks, found, strict=True)
    ]
    return [None if taken else index for index, taken in zip(found, is_taken, strict=True)]


def _by_legend(label_map: LabelMap, legend: Legend) -> list[int | None]:
    """The classes of a map that texpipe wrote, perhaps with another model."""
    written = label_map.legend
    found: list[int | None] = []
    for place in as_indices(label_map.marks, [str(index) for index in range(len(written))]) or ["?"] * len(
        label_map.marks
    ):
        own = written[int(place)] if place.isdigit() else None
        matches = [index for index, each in enumerate(legend) if own and each.name == own.name]
        matches += [
            index for index, each in enumerate(legend) if own and set(each.value.split()) & set(own.value.split())
        ]
        found.append(next(iter(matches), None) if place else -1)
    return found


def _by_name(file: MapFile, legend: Legend, unlabelled: str | None) -> list[int]:
    """The outside is the model's background, or its other class if it has two and the shapes are all of one."""
    index_of = {key: index for index, each in enumerate(legend) for key in (*each.value.split(), name_key(each.name))}
    marks = [mark for mark in file.survey.marks if mark != OUTSIDE and not NO_CLASS.fullmatch(name_key(mark.name))]
    if strays := [mark.name for mark in marks if name_key(mark.name) not in index_of]:
        raise InputError(
            f"{file.path}: its class {strays[0]!r} is none of the model's: {', '.join(each.name for each in legend)}."
        )
    found = {mark: index_of[name_key(mark.name)] for mark in marks}
    drawn = set(found.values())
    outside = index_of.get(OUTSIDE.name, 1 - min(drawn) if len(legend) == 2 and len(drawn) == 1 else -1)
    if unlabelled == "none" or not (unlabelled == "0" or file.outside == "unlabelled" or outside in drawn):
        found[OUTSIDE] = outside
    return [found.get(mark, -1) for mark in file.survey.marks]


def read_truth(sample: Sample, frame: Frame, legend: Legend, unlabelled: str | None) -> Truth:
    """It may hold the training maps' values, the classes' colours, or indices as texpipe writes them."""
    values = [each.value.split() or [str(index)] for index, each in enumerate(legend)]
    order = [each[0] for each in values]
    file = open_map(sample, frame, [value for each in values for value in each])
    path, label_map = file.path, file.survey.typical
    if has_names(label_map.marks):
        return Truth(file, _by_name(file, legend, unlabelled))
    marks, stated = label_map.marks, stated_reading(path)
    found = _by_legend(label_map, legend) if label_map.legend else _as_values(marks, legend, values, unlabelled)
    reading = None if label_map.legend or stated == "values" else as_indices(marks, order)
    indices = None if reading is None else [order.index(value) if value else -1 for value in reading]
    # Classes that are colours or visible greys can't be mistaken for small numbers.
    are_apart = not any(value.isdigit() and 0 < int(value) <= len(order) for value in order)
    if indices and (
        stated or (are_apart and None in found and any(0 < (mark.number or 0) < LEFT_OUT for mark in marks))
    ):
        found = [*indices]
    if set(found) <= {-1} and set(indices or ()) <= {-1}:
        raise InputError(f"{path}: no pixel is labelled, so there is nothing to score.")
    if None not in found:
        return Truth(file, [index for index in found if index is not None], indices)
    stray = marks[found.index(None)]
    known = ", ".join(
        value if value == each.name else f"{value} for {each.name}" for value, each in zip(order, legend, strict=True)
    )
    shown = stray.colour if stray.number is None or stray.is_paletted else stray.number
    complaint = f"{path}: the value {shown} is no class. Use {known}, or name it with --unlabelled."
    if indices is None:
        raise InputError(complaint)
    return Truth(file, None, indices, complaint)
