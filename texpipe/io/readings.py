"""Reading each map of a set in the same values, whether it holds those or the indices that texpipe writes."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from texpipe.core.errors import InputError
from texpipe.io.classes import LEFT_OUT, Legend
from texpipe.io.label_maps import OUTSIDE, Mark
from texpipe.io.looks import resemblance
from texpipe.io.maps import MapFile

CLEAR_LEAD = 0.25  # How much better one reading of a map must fit the pixels than the other.
_BLACK, _WHITE = "#000000", "#ffffff"
DARK, BRIGHT = 32, 128  # Grey values under the first are meant as numbers, and those over the second to be seen.
_SAME_COLOUR = 8

Reading = list[str]  # Per mark, its class's value; empty if it is unlabelled.


class Summary(NamedTuple):
    """A map without its pixels. If it is mostly black or white, `field` is that mark, and the rest are strokes."""

    path: str
    marks: list[Mark]
    legend: Legend
    shares: list[float]
    field: int | None = None
    strokes_are_thin: bool = False


def summarise(file: MapFile) -> Summary:
    marks, places, legend = file.survey.typical
    totals = file.survey.counts[file.drawn_parts()].sum(axis=0)
    shares = (totals[1:] / totals.sum()).tolist()
    summary = Summary(file.path, marks, legend, shares)
    if not shares or (totals[0] and OUTSIDE not in marks) or shares[field := int(np.argmax(shares))] <= 0.5:
        return summary
    if marks[field].number not in (0, 255) and marks[field].colour not in (_BLACK, _WHITE):
        return summary
    strokes = places != field
    cores = ndimage.minimum_filter(strokes, max(9, min(strokes.shape) // 20), mode="nearest")
    return summary._replace(field=field, strokes_are_thin=cores.sum() < 0.1 * strokes.sum())


def is_named(mark: Mark, value: str | None, by_colour: bool = False) -> bool:
    """Whether a number or "#rrggbb" means this mark. `by_colour` distrusts the order of a palette."""
    if value is None or value == "none":
        return False
    if value.startswith("#"):
        return mark.colour == value.lower()
    return (
        mark.colour == f"#{int(value) * 0x010101:06x}" if by_colour and mark.is_paletted else mark.number == int(value)
    )


def stated_reading(path: str) -> str:
    """Whether the file's name says that it holds "indices" or "values", if it does."""
    return next((word for word in ("indices", "values") if Path(path).stem.lower().endswith(f"_{word}")), "")


def _needs_colours(maps: Sequence[Summary]) -> bool:
    """Unless every mark has a number, and all palettes agree on what the numbers look like."""
    if any(mark.number is None for each in maps for mark in each.marks):
        return True
    undecided = [each for each in maps if stated_reading(each.path) != "values"]
    paletted = [each for each in undecided if any(mark.is_paletted for mark in each.marks)]
    pairs = {(mark.number, mark.colour) for each in paletted for mark in each.marks}
    most_alike = max((len(each.marks) - len({mark.colour for mark in each.marks}) for each in paletted), default=0)
    return len(dict(pairs)) < len(pairs) or len({colour for _, colour in pairs}) < len(pairs) - most_alike


def rank(value: str) -> int:
    return int(value[1:], 16) if value.startswith("#") else int(value)


def is_same(one: str, other: str) -> bool:
    """Whether two files may code one class so: at 8 and 16 bits, or in colours that were rounded differently."""
    if one.startswith("#") and other.startswith("#"):
        first, second = (np.frombuffer(bytes.fromhex(each[1:]), np.uint8).astype(int) for each in (one, other))
        return np.abs(first - second).max() <= _SAME_COLOUR and first.max() >= DARK
    return one.isdigit() and other.isdigit() and max(int(one), int(other)) == 257 * min(int(one), int(other))


def unified(readings: list[Reading], declared: set[str]) -> list[Reading]:
    """With one value for all that are the same, unless some file has both."""
    kept: list[str] = []
    usual = {"": ""}
    values = {value for reading in readings for value in reading} - {""}
    for value in sorted(values, key=lambda value: (value not in declared, -value.count("f"), rank(value))):
        alike = (other for other in kept if value not in declared and is_same(value, other))
        usual[value] = next(
            (other for other in alike if not any({value, other} <= set(each) for each in readings)), value
        )
        kept += [value] if usual[value] == value else []
    return [[usual[value] for value in reading] for reading in readings]


def as_indices(marks: Sequence[Mark], order: Sequence[str]) -> Reading | None:
    """The reading as a map that texpipe wrote, on which the classes' own values may have been painted."""
    reading = []
    for mark in marks:
        own = [value for value in order if is_named(mark, value)]
        if mark.number is not None and mark.number < len(order) and not mark.is_paletted:
            reading.append(order[mark.number])
        elif own and (mark.number is None or mark.number >= DARK or mark.is_paletted):
            reading.append(own[0])
        elif mark.number == LEFT_OUT:
            reading.append("")
        else:
            return None
    return reading


class Reader:
    """Reads each map as values, unless it turns out to hold the indices that texpipe writes."""

    def __init__(self, maps: Sequence[Summary], sheet: Legend, unlabelled: Sequence[str]) -> None:
        self.maps, self.declared = maps, {value for each in sheet for value in each.value.split()}
        plain = [each for each in maps if not each.legend]
        inherited = [own.value for each in maps for own in each.legend]
        self.by_colour = _needs_colours(plain) or any(value.startswith("#") for value in [*inherited, *self.declared])
        self.readings = [[self._value(mark, unlabelled) for mark in each.marks] for each in maps]

    def _value(self, mark: Mark, unlabelled: Sequence[str]) -> str:
        if any(is_named(mark, value, self.by_colour) for value in unlabelled):
            return ""
        return mark.colour if self.by_colour else str(mark.number)

    def _seniority(self, index: int) -> float:
        """The higher a map's numbers, the less it can hold indices. 255 may just be what was left out."""
        numbers = [np.inf if mark.number is None else mark.number for mark in self.maps[index].marks]
        return max([number for number in numbers if number != LEFT_OUT], default=0) or max(numbers, default=0)

    def _is_tiny(self, value: str) -> bool:
        """A grey that passes for black, among real colours."""
        return (
            value.startswith("#")
            and value[1:3] * 3 == value[1:]
            and 0 < int(value[1:3], 16) < DARK / 2
            and value not in self.declared
        )

    def order(self) -> list[str]:
        """The values by index, as texpipe would have numbered them."""
        for each in self.maps:
            if each.legend:
                return [(own.value or str(index)).split()[0] for index, own in enumerate(each.legend)]
        found: set[str] = set()
        for index in sorted(range(len(self.maps)), key=self._seniority, reverse=True):
            reading, each = self.readings[index], self.maps[index]
            is_possible = (
                found and as_indices(each.marks, sorted(found, key=rank)) and stated_reading(each.path) != "values"
            )
            if not is_possible and stated_reading(each.path) != "indices":
                found |= {value for value in reading if value and not self._is_tiny(value)}
        return sorted(found, key=rank)

    def settle(self, order: list[str], looks: Callable[[int], list[np.ndarray]]) -> None:
        is_for_show = any(value.startswith("#") or rank(value) >= BRIGHT for value in order) and not any(
            value.isdigit() and 0 < int(value) < DARK for value in order
        )
        doubtful = {}
        for index, each in enumerate(self.maps):
            own_order = [(own.value or str(place)).split()[0] for place, own in enumerate(each.legend)]
            other, stated = as_indices(each.marks, own_order or order), stated_reading(each.path)
            is_new = not set(self.readings[index]) <= {"", *order}
            if each.legend or stated == "indices" or (any(map(self._is_tiny, self.readings[index])) and is_for_show):
                if other is None:
                    raise InputError(
                        f"{each.path}: it holds class indices, but also values that are no index of "
                        f"{', '.join(own_order or order)}. Paint with indices or with those values alone."
                    )
                self.readings[index] = other
            elif other is None or stated or other == self.readings[index]:
                continue
            elif is_for_show:
                self.readings[index] = other if is_new else self.readings[index]
            elif not any(
                mark.number == LEFT_OUT and not value
                for mark, value in zip(each.marks, self.readings[index], strict=True)
            ):
                doubtful[index] = other
        if doubtful:
            self._decide_by_looks(doubtful, order, looks)

    def _decide_by_looks(
        self, doubtful: dict[int, Reading], order: list[str], looks: Callable[[int], list[np.ndarray]]
    ) -> None:
        sure = [index for index in range(len(self.maps)) if index not in doubtful]
        seen = [pair for index in sure[:8] for pair in zip(self.readings[index], looks(index), strict=True)]
        known = [np.concatenate([part for own, part in seen if own == value] or [np.empty(0)]) for value in order]
        usual_cover = max((self._cover(index) for index in sure), default=0)
        for index, other in doubtful.items():
            own, each = self.readings[index], self.maps[index]
            shares = resemblance(known, looks(index))
            fits = [
                np.mean(
                    [row[order.index(value)] for row, value in zip(shares, reading, strict=True) if value in order] or 0
                )
                for reading in (own, other)
            ]
            is_like_output = each.marks[0].number == 0 and (
                own[0] not in ("", *order) or self._cover(index) > 3 * usual_cover
            )
            nearest = [order[row.argmax()] for row in shares]
            fits_indices = (
                len(own) > 1
                and fits[1] > fits[0] + CLEAR_LEAD
                and all(value in ("", best) for value, best in zip(other, nearest, strict=True))
            )
            if fits_indices and (is_like_output or not each.strokes_are_thin):
                self.readings[index] = other
            elif fits_indices or (is_like_output and fits[0] < fits[1] + CLEAR_LEAD):
                raise InputError(
                    f"{each.path}: its numbers could be the other maps' values ({', '.join(order)}), or the indices "
                    "from 0 that texpipe writes. End its name with _values or _indices."
                )

    def _cover(self, index: int) -> float:
        return sum(share for share, value in zip(self.maps[index].shares, self.readings[index], strict=True) if value)
