"""Reading a true label map in a model's classes."""

from typing import NamedTuple

import numpy as np

from texpipe.core.errors import InputError
from texpipe.io.classes import LEFT_OUT, Legend
from texpipe.io.codings import CLEAR_LEAD, as_indices, is_named, is_same, stated_reading
from texpipe.io.label_maps import Frame, LabelMap, Mark, read_label_map


class Truth(NamedTuple):
    """A map with each mark's class, or -1, if it holds the training maps' values, and if it holds indices."""

    path: str
    label_map: LabelMap
    as_values: list[int] | None
    as_indices: list[int] | None
    complaint: str

    def classes(self, predicted: np.ndarray) -> np.ndarray:
        """(H, W). Where the two readings differ, the indices count only if every class agrees with them far better."""
        if self.as_indices not in (None, self.as_values):
            assert self.as_indices is not None
            votes = [
                predicted[(self.label_map.places == mark) & (predicted >= 0)] for mark in range(len(self.as_indices))
            ]
            fits = [
                [np.mean(own == index) for own, index in zip(votes, reading, strict=True) if index >= 0 and len(own)]
                for reading in (self.as_values or [-1] * len(votes), self.as_indices)
            ]
            if len(fits[1]) > 1 and np.mean(fits[1]) > max(0.5, np.mean(fits[0] or 0) + CLEAR_LEAD):
                return self.label_map.classes(self.as_indices)
        if self.as_values is None:
            raise InputError(f"{self.complaint} If it holds class indices, end its name with _indices.")
        return self.label_map.classes(self.as_values)


def _by_value(mark: Mark, values: list[list[str]]) -> int | None:
    own = mark.colour if values[0][0].startswith("#") else str(mark.number)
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


def read_truth(path: str, frame: Frame, legend: Legend, unlabelled: str | None) -> Truth:
    """It may hold the training maps' values, the classes' colours, or indices as texpipe writes them."""
    values = [each.value.split() or [str(index)] for index, each in enumerate(legend)]
    order = [each[0] for each in values]
    label_map = read_label_map(path, frame, [value for each in values for value in each])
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
    if None not in found and max(filter(None, found), default=0) <= 0 and 0 not in found:
        raise InputError(f"{path}: no pixel is labelled, so there is nothing to score.")
    if None not in found:
        return Truth(path, label_map, [index for index in found if index is not None], indices, "")
    stray = marks[found.index(None)]
    known = ", ".join(
        value if value == each.name else f"{value} for {each.name}" for value, each in zip(order, legend, strict=True)
    )
    shown = stray.colour if stray.number is None or stray.is_paletted else stray.number
    complaint = f"{path}: the value {shown} is no class. Use {known}, or name it with --unlabelled."
    if indices is None:
        raise InputError(complaint)
    return Truth(path, label_map, None, indices, complaint)
