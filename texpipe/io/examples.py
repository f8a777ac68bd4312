"""A set of examples, read whole."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from texpipe.core.arrays import Margin
from texpipe.core.errors import InputError, collect, refuse
from texpipe.io.classes import UNLABELLED_PATTERN, LabelClass, Legend, read_classes, with_colours
from texpipe.io.codings import check_unlabelled, read_coding, summarise
from texpipe.io.files import composed
from texpipe.io.images import MAX_CLASSES
from texpipe.io.label_maps import LabelMap, Mark, read_label_map
from texpipe.io.layouts import find_examples
from texpipe.io.looks import looks
from texpipe.io.manifest import Sample
from texpipe.io.pairing import split_named
from texpipe.io.regions import Region, read_sample
from texpipe.io.store import PathLike


class Examples(NamedTuple):
    """Lists with an entry per image, as the estimators' `fit` takes them, and the classes."""

    images: list[np.ndarray]
    labels: list[Any]  # A class's name, or a map (H, W) of indices into `names`, -1 where unlabelled.
    masks: list[np.ndarray | None]
    groups: list[str]
    paths: list[str]
    legend: Legend
    marks: list[Mark]  # All that the user's own maps hold.

    @property
    def names(self) -> list[str]:
        """Of the classes."""
        return [each.name for each in self.legend]


def classes_sheet(root: Path, samples: Sequence[Sample]) -> Path | None:
    """A classes.csv among the examples or their maps, or above them if they are the training part of a set."""
    folders = [root, *(Path(sample.label_map).parent for sample in samples[:1] if sample.label_map)]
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


def _mapped_classes(
    samples: Sequence[Sample], regions: Sequence[Region], sheet: Legend, unlabelled: str | None
) -> tuple[Legend, list[np.ndarray], list[Mark]]:
    problems: list[str] = []
    declared = [value for each in sheet for value in [*each.value.split(), each.colour] if value]
    declared += [] if unlabelled in (None, "none") else [str(unlabelled)]
    read = [
        collect(problems, read_label_map, sample.label_map, region.frame, declared)
        for sample, region in zip(samples, regions, strict=True)
    ]
    refuse(problems)
    maps: list[LabelMap] = [each for each in read if each]
    summaries = [summarise(sample.label_map, each) for sample, each in zip(samples, maps, strict=True)]
    legend, lookups = read_coding(summaries, sheet, unlabelled, lambda index: looks(regions[index].image, maps[index]))
    return (
        legend,
        [each.classes(lookup) for each, lookup in zip(maps, lookups, strict=True)],
        list({mark: 0 for each in maps if not each.legend for mark in each.marks}),
    )


def load_examples(samples: Sequence[Sample], sheet: Path | None, margin: Margin, unlabelled: str | None) -> Examples:
    problems: list[str] = []
    regions = [region for sample in samples if (region := collect(problems, read_sample, sample, margin))]
    refuse(problems if samples else ["There are no examples."])
    stated = read_classes(sheet) if sheet else ()
    labels: list[Any]
    if samples[0].label_map:
        legend, labels, marks = _mapped_classes(samples, regions, stated, unlabelled)
        seen = {
            index
            for each, region in zip(labels, regions, strict=True)
            for index in np.unique(each if region.mask is None else each[region.mask])
        }
        refuse(
            [
                f"Class {each.name} is labelled only where the margin or a mask leaves pixels out. Label it "
                "elsewhere too."
                for index, each in enumerate(legend)
                if index not in seen
            ]
        )
    else:
        legend, labels, marks = named_classes(samples, stated), [sample.label for sample in samples], []
    if samples[0].label_map and len(legend) > MAX_CLASSES:
        raise InputError(f"There are {len(legend)} classes, and the limit is {MAX_CLASSES}.")
    images = [image[..., 0] if image.shape[2] == 1 else image for image, _, _ in regions]
    groups, paths = [sample.group for sample in samples], [sample.name for sample in samples]
    return Examples(images, labels, [region.mask for region in regions], groups, paths, legend, marks)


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
    examples = load_examples(samples, classes_sheet(Path(path), samples), Margin(), text)
    check_unlabelled(text, examples.marks)
    return examples
