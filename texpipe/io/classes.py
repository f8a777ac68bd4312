"""A class's identity, and the files that state it."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ImageColor
from PIL.PngImagePlugin import PngInfo

from texpipe.core.colours import class_colours
from texpipe.core.errors import InputError, refuse
from texpipe.io.images import write_png
from texpipe.io.pillow import LEGEND_KEY
from texpipe.io.sheets import read_rows
from texpipe.io.spreadsheets import write_csv
from texpipe.io.store import PathLike

LEFT_OUT = 255
NO_CLASS = re.compile(r"unlabell?ed|ignored?\*?|region\*|no ?data", re.IGNORECASE)  # Names that mean none.
UNLABELLED_PATTERN = r"^(none|-?\d+|#[0-9a-fA-F]{6})$"
_VALUE = re.compile(r"-?\d+|#[0-9a-f]{6}")


class LabelClass(NamedTuple):
    """Its index is its place in the legend. `value` is what it was in the user's label maps, if there were any."""

    name: str
    colour: str  # "#rrggbb"
    value: str = ""  # A whole number or "#rrggbb"; several are separated by spaces.


Legend = tuple[LabelClass, ...]


def with_colours(classes: Sequence[LabelClass]) -> Legend:
    """Give a colour to each class that has none."""
    taken = {each.colour for each in classes}
    spare = (text for colour in class_colours(2 * len(classes)) if (text := f"#{colour.tobytes().hex()}") not in taken)
    return tuple(each if each.colour else each._replace(colour=next(spare)) for each in classes)


def colours_of(legend: Legend) -> np.ndarray:
    """(classes, 3) uint8."""
    return np.array([ImageColor.getrgb(each.colour) for each in legend], np.uint8)


def legend_text(legend: Legend) -> str:
    return json.dumps([each._asdict() for each in legend])


def write_label_png(path: PathLike, labels: np.ndarray, legend: Legend) -> None:
    """Class indices (H, W) as grey values, with the legend as text; -1 becomes a transparent 255."""
    (text := PngInfo()).add_text(LEGEND_KEY, legend_text(legend))
    stored = labels.astype(np.uint8, copy=False)
    write_png(path, stored, pnginfo=text, **({"transparency": LEFT_OUT} if stored.max() == LEFT_OUT else {}))


def parse_legend(text: str) -> Legend:
    """The inverse of `legend_text`."""
    try:
        legend = tuple(
            LabelClass(*(str(each[field]) for field in LabelClass._fields)) for each in json.loads(text or "[]")
        )
        if not all(map(_VALUE.fullmatch, (part for each in legend for part in [each.colour, *each.value.split()]))):
            raise ValueError("a colour or value is wrong")
        return legend
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"its list of classes is damaged ({error}). Save it again without its text.") from error


def write_classes(path: PathLike, legend: Legend) -> None:
    write_csv(path, ["index", *LabelClass._fields], ((index, *each) for index, each in enumerate(legend)))


def _colour(text: str) -> str:
    if re.fullmatch(r"\d+([ ,;]+\d+){2}", text):
        text = f"rgb({re.sub('[ ,;]+', ',', text)})"
    return text and f"#{bytes(ImageColor.getrgb(re.sub('^(?=[0-9a-fA-F]{6}$)', '#', text))[:3]).hex()}"


def read_classes(path: Path) -> Legend:
    """A sheet of `name`, and any of `value`, `index` and `colour`. The index stands in for a missing value."""
    problems: list[str] = []
    rows = read_rows(path, {"name"}, problems, aliases={"color": "colour", "id": "index", "class": "name"})
    # In the sheets of version 0.2, a class from label maps is named by its value.
    is_named_by_value = all(_VALUE.fullmatch(row["name"]) for _, row in rows)
    classes = []
    for place, row in rows:
        value = row.get("value", row["name"] if is_named_by_value else row.get("index", "")).lower()
        values = [part if part.startswith("#") else re.sub(r"^0+(?=\d)|[.,]0$", "", part) for part in value.split()]
        try:
            classes.append(LabelClass(row["name"], _colour(row.get("colour", "")), " ".join(values)))
        except ValueError:
            problems.append(f"{place}: {row['colour']!r} is no colour. Write it as #rrggbb.")
        if not all(map(_VALUE.fullmatch, values)):
            problems.append(f"{place}: {value!r} is no label value. Write a whole number or #rrggbb.")
    listed = [value for each in classes for value in each.value.split()]
    problems += [f"{path}: the value {value} has two rows. Keep one." for value in listed if listed.count(value) > 1]
    refuse(problems)
    return tuple(classes)
