"""The classes of a set of training maps, and each file's way to them."""

from collections.abc import Callable, Sequence

import numpy as np

from texpipe.core.errors import InputError, refuse
from texpipe.io.classes import LEFT_OUT, NO_CLASS, LabelClass, Legend, with_colours
from texpipe.io.label_maps import Mark
from texpipe.io.readings import BRIGHT, DARK, Reader, Reading, Summary, is_named, rank, unified

_SPARSE = 0.8  # The field's share of a map with few labels.


def _doubts(maps: Sequence[Summary], readings: Sequence[Reading], declared: set[str]) -> list[str]:
    """Complaints about maps whose field could be a class or unlabelled: thin strokes, or a few of several classes."""
    are_few = [each.field is not None and each.shares[each.field] > _SPARSE for each in maps]
    all_are_sparse = all(are_few) and len({value for reading in readings for value in reading}) > 2
    complaints = []
    for each, reading, is_sparse in zip(maps, readings, are_few, strict=True):
        if each.field is None or each.legend or not (value := reading[each.field]) or value in declared:
            continue
        if each.strokes_are_thin or all_are_sparse or (is_sparse and len(reading) > 2):
            name = repr(value) if value.startswith("#") else value
            complaints.append(
                f"{each.path}: it looks like strokes on a field of {name}. Pass --unlabelled {name} if that means "
                "unlabelled, or --unlabelled none if it is a class."
            )
    return complaints


def _mixed_codes(maps: Sequence[Summary], readings: Sequence[Reading]) -> list[str]:
    """Maps of small numbers beside maps of greys, which are likely to be the same classes."""
    numbers = [
        [int(value) for value in reading if value.isdigit() and 0 < int(value) != LEFT_OUT] for reading in readings
    ]
    small = [each.path for each, own in zip(maps, numbers, strict=True) if own and max(own) < DARK]
    wide = [
        each.path for each, own in zip(maps, numbers, strict=True) if own and min(own) >= DARK and max(own) >= BRIGHT
    ]
    if not small or not wide or len(small) + len(wide) < sum(map(bool, numbers)):
        return []
    return [f"{small[0]} and {wide[0]} code their classes in different ways. List each value's name in a classes.csv."]


def check_unlabelled(unlabelled: str | None, marks: Sequence[Mark]) -> None:
    """255 is the custom for unlabelled pixels, and may be named for maps that have none."""
    if (
        marks
        and not any(mark.name for mark in marks)
        and unlabelled not in (None, "none", "-1", str(LEFT_OUT))
        and not any(is_named(mark, unlabelled) for mark in marks)
    ):
        held = sorted({mark.colour if mark.number is None else str(mark.number) for mark in marks}, key=rank)
        raise InputError(f"--unlabelled {unlabelled} matches no pixel. The label maps hold {', '.join(held[:12])}.")


def _legend(maps: Sequence[Summary], readings: Sequence[Reading], sheet: Legend) -> Legend:
    """Names and colours come from the sheet, then from maps that texpipe wrote, then from the marks themselves."""
    inherited = [own._replace(value=own.value or str(index)) for each in maps for index, own in enumerate(each.legend)]
    shown = [
        LabelClass(value, mark.colour if mark.is_paletted or value.startswith("#") else "", value)
        for each, reading in zip(maps, readings, strict=True)
        for mark, value in zip(each.marks, reading, strict=True)
        if value
    ]
    classes: dict[str, LabelClass] = {}
    for value in sorted({each.value for each in shown}, key=rank):
        accounts = [each for each in [*sheet, *inherited, *shown] if value in each.value.split()]
        colour = value if value.startswith("#") else next((each.colour for each in accounts if each.colour), "")
        first = classes.get(key := accounts[0].name.casefold())
        classes[key] = (
            first._replace(value=f"{first.value} {value}")
            if first
            else LabelClass(accounts[0].name, accounts[0].colour or colour, value)
        )
    return with_colours(list(classes.values()))


def _in_terms_of(maps: Sequence[Summary], sheet: Legend, unlabelled: str | None) -> Legend:
    """A sheet may tell its classes by their colours, or number them from 0 whatever values the maps have."""
    marks = [mark for each in maps if not each.legend for mark in each.marks if not is_named(mark, unlabelled)]
    is_coloured = any(mark.number is None for mark in marks)
    if is_coloured or (any(mark.is_paletted for mark in marks) and not any(each.value for each in sheet)):
        return tuple(
            each._replace(value=each.colour) if each.colour and "#" not in each.value else each for each in sheet
        )
    numbers = sorted({mark.number or 0 for mark in marks})
    is_counted = sorted(each.value for each in sheet) == sorted(map(str, range(len(numbers))))
    if is_counted and (numbers == [*range(1, len(numbers) + 1)] or not any(0 < number < DARK for number in numbers)):
        return tuple(each._replace(value=str(numbers[int(each.value)])) for each in sheet)
    return sheet


def read_coding(
    maps: Sequence[Summary], sheet: Legend, unlabelled: str | None, looks: Callable[[int], list[np.ndarray]]
) -> tuple[Legend, list[list[int]]]:
    """The classes, and per map each mark's class or -1. `looks(index)` describes the pixels under a map's marks."""
    sheet = _in_terms_of(maps, sheet, unlabelled)
    void = [
        value
        for each in sheet
        if NO_CLASS.fullmatch(each.name) and unlabelled != "none"
        for value in each.value.split()
    ]
    sheet = tuple(each for each in sheet if not set(each.value.split()) & set(void))
    reader = Reader(maps, sheet, [*void, *filter(None, [unlabelled])])
    listed = [each.value.split()[0] for each in sheet if each.value]
    reader.readings = unified(reader.readings, reader.declared)
    order = reader.order()
    reader.settle(listed if listed and not set(order) <= {*reader.declared, str(LEFT_OUT)} else order, looks)
    readings, problems = reader.readings, []
    for each, reading in zip(maps, readings, strict=True):
        for place, value in enumerate(reading):
            if value and listed and value not in reader.declared:
                # The field of strokes, which the sheet does not call a class.
                if value == str(LEFT_OUT) or (
                    place == each.field and (each.strokes_are_thin or each.shares[place] > _SPARSE)
                ):
                    reading[place] = "" if unlabelled is None else value
                else:
                    problems.append(
                        f"{each.path}: classes.csv has no row for its value {value}. Add one, named "
                        "unlabelled if it is no class."
                    )
    is_answered = unlabelled == "none" or any(is_named(mark, unlabelled) for each in maps for mark in each.marks)
    if not is_answered and (doubts := _doubts(maps, readings, reader.declared)):
        problems += [f"--unlabelled {unlabelled} matches no pixel of the examples.", *doubts] if unlabelled else doubts
    refuse(problems + ([] if listed else _mixed_codes(maps, readings)))
    legend = _legend(maps, readings, sheet)
    index_of = {value: index for index, each in enumerate(legend) for value in each.value.split()}
    return legend, [[index_of.get(value, -1) for value in reading] for reading in readings]
