"""A set of examples, in memory."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from texpipe.core.errors import InputError, collect, refuse
from texpipe.core.intensity import MIN_SIDE, bounding_box
from texpipe.core.tiling import Window
from texpipe.io.annotations import open_map
from texpipe.io.classes import UNLABELLED_PATTERN, LabelClass, Legend, read_classes, with_colours
from texpipe.io.codings import check_unlabelled, read_coding
from texpipe.io.files import composed
from texpipe.io.images import MAX_CLASSES
from texpipe.io.label_maps import Mark
from texpipe.io.layouts import find_examples
from texpipe.io.looks import looks
from texpipe.io.manifest import Sample
from texpipe.io.maps import MapFile
from texpipe.io.named import has_names, read_names
from texpipe.io.pairing import split_named
from texpipe.io.readings import summarise
from texpipe.io.regions import Scan, Treatment, common_size, nearest
from texpipe.io.store import PathLike
from texpipe.io.units import PixelSize

_MAX_PIXELS = 50_000_000  # Of stacks and huge images together.
_CONTEXT = 192


class Examples(NamedTuple):
    """Lists as the estimators' `fit` takes them, with an entry per image, labelled slice, or part of a huge image."""

    images: list[np.ndarray]
    labels: list[Any]  # A class's name, or a map (H, W) of indices into `names`, -1 where unlabelled.
    masks: list[np.ndarray | None]
    groups: list[str]
    paths: list[str]
    legend: Legend
    marks: list[Mark]  # All that the user's own maps hold.
    places: list[tuple[Sample, int, Window]]  # Each entry's file, plane and window.
    pixel_size: PixelSize | None  # To which entries of another known size were resampled.

    @property
    def names(self) -> list[str]:
        """Of the classes."""
        return [each.name for each in self.legend]


def classes_sheet(root: Path, samples: Sequence[Sample]) -> Path | None:
    """A classes.csv among the examples or their maps, or above them if they are the training part of a set."""
    folders = [
        root if root.is_dir() else root.parent,
        *(Path(sample.label_map).parent for sample in samples[:1] if sample.label_map),
    ]
    folders += [root.absolute().parent] if split_named(root.absolute().name) else []
    names = ("classes.csv", "classes.tsv", "classes.xlsx")
    found = (
        path for folder in folders if folder.is_dir() for path in sorted(folder.iterdir()) if path.name.lower() in names
    )
    return next(map(Path.absolute, found), None)


def named_classes(samples: Sequence[Sample], sheet: Legend) -> Legend:
    colours = {composed(each.name).casefold(): each.colour for each in sheet}
    return with_colours(
        [LabelClass(name, colours.get(name.casefold(), "")) for name in sorted({sample.label for sample in samples})]
    )


def _chosen(counts: np.ndarray, budget: float) -> np.ndarray:
    """Parts with labels, from their pixels (parts, classes). If too many, an even sample that shows every class."""
    labelled = np.flatnonzero(counts.any(axis=1))
    if len(labelled) <= budget:
        return labelled
    return np.union1d(
        labelled[np.linspace(0, len(labelled) - 1, max(int(budget), 1)).astype(int)],
        counts.argmax(axis=0)[counts.any(axis=0)],
    )


def _around_labels(labels: np.ndarray, window: Window) -> tuple[np.ndarray, Window]:
    rows, columns = (
        slice(max(side.start - _CONTEXT, 0), min(side.stop + _CONTEXT, size))
        for side, size in zip(bounding_box(labels >= 0), labels.shape, strict=True)
    )
    top, left = window[0].start, window[1].start
    return labels[rows, columns], (
        slice(top + rows.start, top + rows.stop),
        slice(left + columns.start, left + columns.stop),
    )


def open_maps(
    scans: Sequence[Scan], sheet: Legend, unlabelled: str | None
) -> tuple[list[MapFile], Legend, list[list[int]]]:
    problems: list[str] = []
    declared = [value for each in sheet for value in [*each.value.split(), each.colour] if value]
    declared += [] if unlabelled in (None, "none") else [str(unlabelled)]
    files = [file for scan in scans if (file := collect(problems, open_map, scan.sample, scan.frame, declared))]
    summaries = [summary for file in files if (summary := collect(problems, summarise, file))]
    refuse(problems)

    def looks_of(index: int) -> list[np.ndarray]:
        survey = files[index].survey
        return looks(scans[index].read(*survey.parts[survey.busiest]).image, survey.typical)

    if any(has_names(each.marks) for each in summaries):
        return files, *read_names(summaries, files[0].outside, sheet, unlabelled, looks_of)
    return files, *read_coding(summaries, sheet, unlabelled, looks_of)


def _labelled_parts(
    scan: Scan, file: MapFile | None, lookup: Sequence[int], pixels: float
) -> Iterator[tuple[int, Window, Any]]:
    """Planes and windows, of about this many pixels in all, with their maps or else the sample's label."""
    parts = scan.frame.parts()
    budget = pixels * len(parts) / (scan.frame.planes * scan.shape[0] * scan.shape[1])
    if file is None:
        yield from ((*parts[index], scan.sample.label) for index in _chosen(np.ones((len(parts), 1)), budget))
        return
    counts = np.where(file.drawn_parts()[:, None] & (np.array(lookup) >= 0), file.survey.counts[:, 1:], 0)
    for index in _chosen(counts, budget).tolist():
        (plane, window), labels = parts[index], file.read(index).classes(lookup)
        if scan.frame.is_large:
            labels, window = _around_labels(labels, window)
        yield plane, window, labels


def load_examples(
    samples: Sequence[Sample], sheet: Path | None, treatment: Treatment, unlabelled: str | None, resample: bool = True
) -> Examples:
    problems: list[str] = []
    scans = [scan for sample in samples if (scan := collect(problems, Scan, sample, treatment))]
    refuse(problems if samples else ["There are no examples."])
    stated = read_classes(sheet) if sheet else ()
    files, legend, lookups = (
        open_maps(scans, stated, unlabelled) if samples[0].label_map else ([], named_classes(samples, stated), [])
    )
    if files and len(legend) > MAX_CLASSES:
        raise InputError(f"There are {len(legend)} classes, and the limit is {MAX_CLASSES}.")
    marks = list({mark: 0 for file in files if not file.survey.typical.legend for mark in file.survey.marks})
    size = common_size([scan.pixel_size for scan in scans]) if resample else None
    examples, seen = Examples([], [], [], [], [], legend, marks, [], size), set()
    share = _MAX_PIXELS / max(1, sum(scan.frame.planes > 1 or scan.frame.is_large for scan in scans))

    def add(scan: Scan, file: MapFile | None, lookup: Sequence[int]) -> None:
        parts, before = list(_labelled_parts(scan, file, lookup, share)), len(examples.images)
        for plane, window, labels in parts:
            image, mask = scan.read(plane, window).zoomed(scan.zoom_to(size))
            # A part at the rim of what is kept may be too small to learn from.
            if mask is not None and (
                not mask.any() or (len(parts) > 1 and min(mask[bounding_box(mask)].shape) < MIN_SIDE)
            ):
                continue
            if file:
                labels = nearest(labels, image.shape)
                seen.update(np.unique(labels if mask is None else labels[mask]).tolist())
            examples.images.append(image[..., 0] if image.shape[2] == 1 else image)
            examples.labels.append(labels)
            examples.masks.append(mask)
            examples.groups.append(scan.sample.group or (scan.sample.path if len(parts) > 1 else ""))
            examples.paths.append(f"{scan.sample.name}#{plane}" if scan.frame.stack else scan.sample.name)
            examples.places.append((scan.sample, plane, window))
        if parts and len(examples.images) == before:
            raise scan.empty()

    for scan, file, lookup in zip_longest(scans, files, lookups):
        collect(problems, add, scan, file, lookup)
    refuse(problems)
    lost = [each.name for index, each in enumerate(legend) if files and index not in seen]
    refuse(
        [
            f"Class {name} is labelled only where the margin or a mask leaves pixels out. Label it elsewhere too."
            for name in lost
        ]
    )
    return examples


def read_examples(path: PathLike, unlabelled: str | int | None = None) -> Examples:
    """Read a folder or sheet as the jobs do. Of a set with a test part, only the training part is read.

    `unlabelled` is the value or "#rrggbb" in label maps that is no class, or "none".
    """
    problems: list[str] = []
    samples = [sample for sample in find_examples(Path(path), problems) if sample.split != "test"]
    refuse(problems)
    text = None if unlabelled is None else str(unlabelled)
    if text and not re.fullmatch(UNLABELLED_PATTERN, text):
        raise InputError(f"unlabelled must be a whole number, '#rrggbb' or 'none', not {unlabelled!r}.")
    examples = load_examples(samples, classes_sheet(Path(path), samples), Treatment(), text)
    check_unlabelled(text, examples.marks)
    return examples
