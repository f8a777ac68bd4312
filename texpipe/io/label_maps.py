"""Label images: a pixel's value, palette index or colour is its class."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage

from texpipe.core.errors import InputError
from texpipe.io.images import MAX_CLASSES, Picture, read_picture

Coding = Literal["index", "value", "colour"]

_MAX_TINY_CLASSES = 12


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


class MapSummary(NamedTuple):
    """A training map's classes. If it is mostly black or white, `field` is that code, and the rest are its marks."""

    path: str
    classes: list[int]
    field: int | None = None
    marks_are_thin: bool = False
    marks_are_few: bool = False


def summarise_label_map(path: str, codes: np.ndarray) -> MapSummary:
    values, counts = np.unique(codes, return_counts=True)
    classes = values[values >= 0].tolist()
    if len(classes) > MAX_CLASSES or (counts[values >= 0] < np.sort(counts)[-2:][0] / 50).sum() > _MAX_TINY_CLASSES:
        raise InputError(f"{path}: it has {len(classes)} different values, as smoothed edges give. Use a hard brush.")
    field = int(values[counts.argmax()])
    if values[0] < 0 or field not in (0, 255, 0xFFFF, 0xFFFFFF) or counts.max() <= codes.size / 2:
        return MapSummary(path, classes)
    marks = codes != field
    cores = ndimage.minimum_filter(marks, max(9, min(marks.shape) // 20), mode="nearest")
    return MapSummary(path, classes, field, cores.sum() < 0.1 * marks.sum(), marks.mean() < 0.2)


def doubtful_maps(maps: Sequence[MapSummary], rule: LabelRule) -> list[str]:
    """Complaints about maps whose field could be a class or unlabelled: thin marks, or a few of several classes."""
    if rule.unlabelled is not None:
        return []
    all_classes = {code for each in maps for code in each.classes}
    all_are_sparse = all(each.marks_are_few for each in maps) and len(all_classes) > 2
    complaints = []
    for path, classes, field, are_thin, are_few in maps:
        if field is not None and (are_thin or all_are_sparse or (are_few and len(classes) > 2)):
            name = repr(class_name(field, rule.coding)) if rule.coding == "colour" else field
            complaints.append(
                f"{path}: it looks like strokes on a field of {name}. Pass --unlabelled {name} if that means "
                "unlabelled, or --unlabelled none if it is a class."
            )
    return complaints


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
