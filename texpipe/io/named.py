"""The classes of label files that name them, and what lies outside their shapes."""

from collections.abc import Callable, Sequence

import numpy as np

from texpipe.core.errors import InputError, refuse
from texpipe.io.classes import NO_CLASS, LabelClass, Legend, with_colours
from texpipe.io.files import composed, natural_key
from texpipe.io.label_maps import OUTSIDE, Mark
from texpipe.io.looks import distinct_share
from texpipe.io.maps import Outside
from texpipe.io.readings import Summary, is_named

_SLIVERS = 0.02  # Of an image, as remain between shapes that were meant to cover it.
# The share of the outside that must look like no class. Strokes show less of their classes than outlines do.
_UNLIKE, _UNLIKE_STROKES, _UNLIKE_BACKGROUND = 0.4, 0.6, 0.25
_SPARSE = 0.9


def name_key(name: str) -> str:
    """LabelMe writes _background_."""
    return composed(name).casefold().strip("_ ")


def has_names(marks: Sequence[Mark]) -> bool:
    return any(mark.name for mark in marks)


def _class_of(mark: Mark, each: Summary) -> LabelClass | None:
    if mark.name:
        value = mark.name if mark.name.startswith("#") else str(mark.number or "")
        return LabelClass(mark.name, mark.colour, value)
    if each.legend and mark.number is not None:
        return each.legend[mark.number] if mark.number < len(each.legend) else None
    if mark.number is None:
        return LabelClass(mark.colour, mark.colour, mark.colour)
    raise InputError(f"{each.path}: it numbers its classes, and other label files name theirs. Use one kind of file.")


def _outside_is_a_class(
    maps: Sequence[Summary], outside: Outside, names: set[str], looks: Callable[[int], list[np.ndarray]]
) -> bool:
    drawn = [index for index, each in enumerate(maps) if OUTSIDE in each.marks and len(each.marks) > 1][:8]
    if outside == "unlabelled" or OUTSIDE.name in names:
        return False
    if len(names) == 1:
        return True
    shares = [maps[index].shares[maps[index].marks.index(OUTSIDE)] for index in drawn]
    if max(shares, default=0) < _SLIVERS:
        return False
    seen: dict[Mark, list[np.ndarray]] = {}
    for index in drawn:
        for mark, features in zip(maps[index].marks, looks(index), strict=True):
            seen.setdefault(mark, []).append(features)
    joined = {mark: np.concatenate(parts) for mark, parts in seen.items()}
    are_strokes = min(shares) > _SPARSE and all(maps[index].strokes_are_thin for index in drawn)
    limit = _UNLIKE_BACKGROUND if outside == "background" else _UNLIKE_STROKES if are_strokes else _UNLIKE
    is_unlike = distinct_share(joined.pop(OUTSIDE), list(joined.values())) > limit
    if is_unlike != (outside == "background"):
        raise InputError(
            f"{maps[drawn[0]].path}: what lies outside its labels looks {'unlike' if is_unlike else 'like'} "
            "its classes. "
            "Pass --unlabelled 0 if it is just not labelled, or --unlabelled none if it is a class, the background."
        )
    return is_unlike


def read_names(
    maps: Sequence[Summary],
    outside: Outside,
    sheet: Legend,
    unlabelled: str | None,
    looks: Callable[[int], list[np.ndarray]],
) -> tuple[Legend, list[list[int]]]:
    """As `read_coding`. The outside has the value 0, and becomes the class "background" unless it is unlabelled."""

    def stated(own: LabelClass | None) -> LabelClass | None:
        if own is None or NO_CLASS.fullmatch(name_key(own.name)):
            return None
        row = next(
            (row for row in sheet if name_key(row.name) == name_key(own.name) or row.colour == own.value != ""), own
        )
        return own._replace(name=row.name, colour=row.colour or own.colour)

    found = [
        [
            None if mark == OUTSIDE or (is_named(mark, unlabelled) and mark.name) else stated(_class_of(mark, each))
            for mark in each.marks
        ]
        for each in maps
    ]
    classes: dict[str, LabelClass] = {}
    for own in (own for row in found for own in row if own):
        classes.setdefault(name_key(own.name), own)
    refuse([] if classes else [f"{maps[0].path}: nothing is labelled in it. Draw some labels."])
    has_outside = any(OUTSIDE in each.marks for each in maps)
    is_class = has_outside and (
        unlabelled == "none" or (unlabelled != "0" and _outside_is_a_class(maps, outside, set(classes), looks))
    )
    if is_class:
        classes.setdefault(OUTSIDE.name, stated(LabelClass(OUTSIDE.name, "")) or LabelClass(OUTSIDE.name, ""))
    order = sorted(classes, key=lambda key: (key != OUTSIDE.name, natural_key(classes[key].value or key)))
    lookups = [
        [
            order.index(name_key(own.name)) if own else 0 if mark == OUTSIDE and is_class else -1
            for mark, own in zip(each.marks, row, strict=True)
        ]
        for each, row in zip(maps, found, strict=True)
    ]
    return with_colours([classes[key] for key in order]), lookups
