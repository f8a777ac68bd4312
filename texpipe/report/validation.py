"""How good a segmentation is, in plain words and pictures."""

import numpy as np

from texpipe.io.classes import Legend
from texpipe.io.examples import Examples
from texpipe.measurement.classes import class_scores
from texpipe.report.previews import displayable, preview_uri, tinted
from texpipe.report.sections import Card, Grid, Section, as_grid
from texpipe.segmentation.validation import Place, Validation

SCORE_WORDS = (
    "Found is the share of a class's true pixels that got its label, and right is the share of its labels that are "
    "true. Overlap (IoU) counts both kinds of error."
)
_NOTHING = (
    "Too little is labelled to hold any of it out, so the result is unchecked. Label each class in two places or more."
)
_CAUTIONS = {
    "images": "Each image was predicted without its own labels.",
    "strokes": (
        "Each stroke was predicted without its own labels. Other images may score lower, as may the borders that "
        "strokes avoid."
    ),
    "blocks": "Each block of an image was predicted without its own labels. Other images may score lower.",
}
_GRADES = ((0.9, "very good"), (0.75, "good"), (0.5, "fair"), (0, "poor"))
_CARD_HEIGHT = 160


def _verdict(confusion: np.ndarray, legend: Legend, index: int, iou: float) -> str:
    if not confusion[index].any():
        return "not checked: it has too few labels"
    grade = next(word for least, word in _GRADES if iou >= least)
    lost, gained = (np.where(np.arange(len(legend)) == index, 0, each[index]) for each in (confusion, confusion.T))
    if iou >= _GRADES[0][0]:
        return grade
    if lost.max() >= gained.max():
        return f"{grade}; mostly taken for {legend[lost.argmax()].name}"
    return f"{grade}; mostly takes pixels from {legend[gained.argmax()].name}"


def score_grid(confusion: np.ndarray, legend: Legend) -> Grid:
    scores = class_scores(confusion)
    columns = {"overlap": scores.iou, "found": scores.recall, "right": scores.precision}
    columns |= {"true share": scores.true_fraction, "predicted share": scores.predicted_fraction}
    rows = [
        {"class": each.name}
        | {f"{title} (%)": 100 * float(values[index]) for title, values in columns.items()}
        | {"in words": _verdict(confusion, legend, index, scores.iou[index])}
        for index, each in enumerate(legend)
    ]
    return as_grid(rows, 1)


def validation_line(validation: Validation | None, legend: Legend) -> str:
    if validation is None:
        return _NOTHING
    is_checked = validation.confusion.sum(axis=1) > 0
    iou = np.where(is_checked, class_scores(validation.confusion).iou, np.nan)
    weakest = int(np.nanargmin(iou))
    line = (
        f"On held-out {validation.held_out}: mean IoU {np.nanmean(iou):.1%}; the weakest class is "
        f"{legend[weakest].name}, at {iou[weakest]:.1%}."
    )
    unchecked = [each.name for each, checked in zip(legend, is_checked, strict=True) if not checked]
    return f"{line} Too few labels to check: {', '.join(unchecked)}." if unchecked else line


def _card(place: Place, examples: Examples, with_labels: bool) -> Card:
    height, width = place.predicted.shape
    window = (slice(place.top, place.top + height), slice(place.left, place.left + width))
    image, labels = np.atleast_3d(examples.images[place.example])[window], examples.labels[place.example]
    labels = labels[window] if np.ndim(labels) else np.full((height, width), examples.names.index(labels))
    panels = [
        displayable(image),
        *(
            tinted(image, each, examples.legend)
            for each in ([labels, place.predicted] if with_labels else [place.predicted])
        ),
    ]
    strip = np.hstack([np.pad(panel, ((0, 0), (0, 2), (0, 0)), constant_values=255) for panel in panels])
    zoom = -(-_CARD_HEIGHT // height)
    picture = preview_uri(strip.repeat(zoom, axis=0).repeat(zoom, axis=1), _CARD_HEIGHT * len(panels))
    return Card(picture=picture, caption=f"{examples.paths[place.example]}, at x {place.left}, y {place.top}")


def validation_sections(validation: Validation | None, examples: Examples) -> list[Section]:
    if validation is None:
        return [Section(title="How good it is", caption=_NOTHING)]
    legend, keys = examples.legend, [each[:2] for each in examples.legend]
    caption = f"{validation_line(validation, legend)} {_CAUTIONS[validation.held_out]} {SCORE_WORDS}"
    pictures = [
        ("The worst places", "The image, your labels, and what was predicted without them.", validation.worst, True),
        (
            "Where to label next",
            "The image, and the prediction, where the model is least sure.",
            validation.unsure,
            False,
        ),
    ]
    return [
        Section(title="How good it is", caption=caption, grid=score_grid(validation.confusion, legend)),
        *(
            Section(
                title=title, caption=text, legend=keys, cards=[_card(place, examples, with_labels) for place in places]
            )
            for title, text, places, with_labels in pictures
            if places
        ),
    ]
