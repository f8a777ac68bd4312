"""Label images: a pixel's value, palette index or colour is its class."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage

from texpipe.errors import InputError
from texpipe.images import MAX_CLASSES, Picture, read_picture

Coding = Literal["index", "value", "colour"]


class LabelRule(NamedTuple):
    """How to read a set of label images. `unlabelled` is a class name, "none", or None if it was not given."""

    coding: Coding
    unlabelled: str | None


def class_name(code: int, coding: Coding) -> str:
    return f"#{code:06x}" if coding == "colour" else str(code)


def _colours(pixels: np.ndarray) -> np.ndarray:
    channels = np.atleast_3d(pixels >> 8 if pixels.dtype == np.uint16 else pixels).astype(np.int32)
    return channels @ np.array([0x10000, 0x100, 1] if channels.shape[2] == 3 else [0x10101], np.int32)


def _read(path: str) -> Picture:
    picture = read_picture(path)
    pixels = picture.pixels
    if Path(path).suffix.lower() in (".jpg", ".jpeg") or (pixels.ndim == 3 and pixels.shape[2] != 3):
        raise InputError(f"{path}: JPEG and multichannel files can't hold exact labels. Save it as a grey or RGB PNG.")
    if pixels.dtype.kind == "f" and not np.array_equal(pixels, np.rint(pixels)):
        raise InputError(f"{path}: labels must be whole numbers. Save it with integer values.")
    return picture


def choose_coding(paths: Sequence[str]) -> Coding:
    """Palette indices if all files agree on what they mean; else colours if any has one; else grey values."""
    pairs, all_indexed, any_colour = set(), True, False
    for path in dict.fromkeys(paths):
        try:
            pixels, opaque, indices = _read(path)
        except InputError:
            continue  # It is reported when the file is read for its labels.
        shown = np.ones(pixels.shape[:2], bool) if opaque is None else opaque
        any_colour |= pixels.ndim == 3 and bool((pixels != pixels[..., :1])[shown].any())
        if all_indexed := all_indexed and indices is not None:
            assert indices is not None
            pairs |= {
                divmod(pair, 1 << 24)
                for pair in np.unique((indices.astype(np.int64) << 24 | _colours(pixels))[shown]).tolist()
            }
    if all_indexed and (len(set(paths)) == 1 or len(pairs) == len(dict(pairs)) == len({colour for _, colour in pairs})):
        return "index"
    return "colour" if any_colour else "value"


def _unlabelled_code(rule: LabelRule) -> int | None:
    if rule.unlabelled in (None, "none"):
        return None
    assert rule.unlabelled is not None
    if rule.unlabelled.startswith("#"):
        return int(rule.unlabelled[1:], 16) if rule.coding == "colour" else int(rule.unlabelled[1:3], 16)
    return int(rule.unlabelled) * (0x10101 if rule.coding == "colour" else 1)


def read_label_map(path: str, rule: LabelRule) -> np.ndarray:
    """Class codes (H, W), and -1 where the file is transparent, is -1, or has the unlabelled value."""
    pixels, opaque, indices = _read(path)
    if rule.coding == "colour":
        codes = _colours(pixels)
    else:
        codes = (np.atleast_3d(pixels)[..., 0] if indices is None or rule.coding == "value" else indices).astype(
            np.int32
        )
    if opaque is not None:
        codes[~opaque] = -1
    if (unlabelled := _unlabelled_code(rule)) is not None:
        codes[codes == unlabelled] = -1
    if codes.min() < -1:
        raise InputError(f"{path}: labels must not be negative, except -1 for unlabelled.")
    return codes


def _is_scribbled(strokes: np.ndarray, codes: np.ndarray) -> bool:
    """Whether what lies on the dominant value is thin, or is a few separate patches of several classes."""
    thickness = max(9, min(strokes.shape) // 20)
    if ndimage.minimum_filter(strokes, thickness, mode="nearest").sum() < 0.1 * strokes.sum():
        return True
    return strokes.mean() < 0.2 and len(np.unique(codes[strokes])) > 1


def check_label_map(path: str, codes: np.ndarray, rule: LabelRule) -> list[int]:
    """The classes in a training map, unless its meaning is in doubt."""
    values, counts = np.unique(codes, return_counts=True)
    classes = values[values >= 0]
    if len(classes) > MAX_CLASSES or (counts[values >= 0] < np.sort(counts)[-2:][0] / 50).sum() > 12:
        raise InputError(
            f"{path}: it has {len(classes)} different values, as smoothed edges give. Draw with a hard brush."
        )
    field = int(values[counts.argmax()])
    is_blank = field in (0, 255, 0xFFFF, 0xFFFFFF) and counts.max() > codes.size / 2
    if rule.unlabelled is None and values[0] >= 0 and is_blank and _is_scribbled(codes != field, codes):
        name = class_name(field, rule.coding)
        shown = f"'{name}'" if rule.coding == "colour" else name
        raise InputError(
            f"{path}: it looks like strokes on a field of {name}. Pass --unlabelled {shown} if that means unlabelled, "
            "or --unlabelled none if it is a class."
        )
    return classes.tolist()


def truth_indices(path: str, rule: LabelRule, names: Sequence[str], by_name: bool) -> np.ndarray:
    """A truth map as indices into `names`. Its values are class names if `by_name`, and class indices otherwise."""
    codes = read_label_map(path, rule)
    index_of = {(name if by_name else str(index)): index for index, name in enumerate(names)} | {"": -1}
    values = np.unique(codes)
    found = [class_name(value, rule.coding) if value >= 0 else "" for value in values.tolist()]
    if unknown := [name for name in found if name not in index_of]:
        known = ", ".join(names if by_name else (f"{index} for {name}" for index, name in enumerate(names)))
        raise InputError(f"{path}: the value {unknown[0]} is no class. Use {known}, or name it with --unlabelled.")
    if found == [""]:
        raise InputError(f"{path}: no pixel is labelled, so there is nothing to score.")
    return np.array([index_of[name] for name in found], np.int16)[np.searchsorted(values, codes)]
