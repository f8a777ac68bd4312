"""The report on classified images."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import svds

from texpipe.io.classes import Legend, colours_of
from texpipe.io.manifest import Sample
from texpipe.report.plots import Plot, as_label, panels
from texpipe.report.previews import preview_uri
from texpipe.report.sections import Card, Section, as_grid

_NAMED_CLASSES = 25
_MATRIX_CLASSES = 300
_MAPPED = 3000
_SHOWN = 60


class Judgement(NamedTuple):
    """A classifier's verdicts, one per image or per tile. Classes are indices into the legend."""

    samples: list[Sample]
    legend: Legend
    predicted: np.ndarray
    confidence: np.ndarray
    unfamiliar: np.ndarray
    truth: np.ndarray | None = None
    scores: dict[str, Any] | None = None  # As in metrics.json.
    corners: np.ndarray | None = None  # Of tiles.
    features: tuple[np.ndarray, np.ndarray] | None = None  # Of the training set, with their classes.


def _summary(scores: Mapping[str, Any]) -> Section:
    low, high = (100 * bound for bound in scores["interval"])
    row = {
        "accuracy (%)": 100 * scores["accuracy"],
        "95 % interval": f"{low:.1f} to {high:.1f}",
        "balanced accuracy (%)": 100 * scores["balanced_accuracy"],
        "mean confidence (%)": 100 * scores["mean_confidence"],
        "images": scores["images"],
        "independent sources": scores["sources"],
        "tile side": scores["tile"] or "none",
    }
    return Section(
        title=f"Accuracy, by {scores['protocol']}",
        caption=scores["protocol_description"],
        grid=as_grid([row], 1),
    )


def _confusion(truth: np.ndarray, predicted: np.ndarray, names: np.ndarray) -> Plot:
    is_wrong = truth != predicted
    errors = np.bincount(np.append(truth[is_wrong], predicted[is_wrong]), minlength=len(names))
    shown = np.sort(np.argsort(-errors, kind="stable")[:_MATRIX_CLASSES])
    counts = np.array([np.bincount(predicted[truth == index], minlength=len(names))[shown] for index in shown])
    shares = counts / np.bincount(truth, minlength=len(names))[shown, None].clip(1)
    side = min(3.5 + len(shown) / 4, 9)
    figure, ((axes,),) = panels(1, 1, side, side)
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="predicted", ylabel="true")
    if len(shown) <= _NAMED_CLASSES:
        labels = [as_label(name) for name in names[shown]]
        axes.set_xticks(range(len(shown)), labels, rotation=45, ha="right")
        axes.set_yticks(range(len(shown)), labels)
        for row, column in np.argwhere(counts):
            axes.text(
                column,
                row,
                counts[row, column],
                ha="center",
                va="center",
                color="w" if shares[row, column] > 0.4 else "k",
            )
    pairs, sizes = np.unique(np.stack([truth, predicted])[:, is_wrong], axis=1, return_counts=True)
    worst = [
        {"true": names[pairs[0, i]], "predicted": names[pairs[1, i]], "count": sizes[i]}
        for i in np.argsort(-sizes, kind="stable")[:10]
    ]
    caption = "Held-out predictions, shaded by their share of the true class, and the commonest confusions."
    if len(shown) < len(names):
        caption += f" The {len(shown)} most confused classes are drawn."
    return Plot("Confusion matrix", caption, figure, as_grid(worst, 0))


def _map(features: np.ndarray, classes: np.ndarray, legend: Legend) -> Plot:
    names = [each.name for each in legend]
    rows = np.random.default_rng(0).permutation(len(features))[:_MAPPED]
    sample = features[rows].astype(np.float64)
    standard = (sample - sample.mean(axis=0)) / (sample.std(axis=0) + 1e-30)
    points = np.zeros((len(rows), 2))
    if min(standard.shape) > 2 and standard.any():
        axes, spreads, _ = svds(standard, 2, v0=np.linspace(1, 2, min(standard.shape)))
        points = (axes * spreads)[:, ::-1]
    figure, ((axes,),) = panels(1, 1, 8, 5.5)
    colours = colours_of(legend) / 255
    axes.scatter(*points.T, s=14, c=colours[classes[rows]])
    if len(names) <= _NAMED_CLASSES:
        keys = [axes.scatter([], [], color=colour) for colour in colours]
        figure.legend(keys, [as_label(name) for name in names], loc="outside right upper")
    axes.set(xticks=[], yticks=[])
    caption = (
        "The features' first two principal components, found without the labels. Classes that "
        "overlap here may still differ."
    )
    return Plot("Map", caption, figure)


def _cards(judgement: Judgement, rows: np.ndarray, picture: Callable[[int], np.ndarray]) -> list[Card]:
    def caption(row: int) -> str:
        verdict = f"{judgement.legend[judgement.predicted[row]].name} ({judgement.confidence[row]:.0%})"
        truth = "" if judgement.truth is None else f"{judgement.legend[judgement.truth[row]].name}, taken for "
        return f"{truth}{verdict}: {judgement.samples[row].name}"

    return [Card(picture=preview_uri(picture(row), 160), caption=caption(row)) for row in rows[:_SHOWN]]


def _without_truth(judgement: Judgement, picture: Callable[[int], np.ndarray]) -> list[Section]:
    predicted, doubtful = judgement.predicted, np.argsort(judgement.confidence, kind="stable")
    counts = [
        {
            "class": each.name,
            "images": members.sum(),
            "share (%)": 100 * members.mean(),
            "unfamiliar": judgement.unfamiliar[members].sum(),
        }
        for index, each in enumerate(judgement.legend)
        if (members := predicted == index).any()
    ]
    strangers = _cards(judgement, np.flatnonzero(judgement.unfamiliar), picture)
    caption = (
        f"{judgement.unfamiliar.sum()} are unlike every class, whatever their confidence says."
        if strangers
        else "None."
    )
    return [
        Section(title="Classes", caption="predictions.csv has each image's.", grid=as_grid(counts, 1)),
        Section(title="Unfamiliar images", caption=caption, cards=strangers),
        Section(
            title="The least certain",
            caption="Check these first.",
            cards=_cards(judgement, doubtful[: _SHOWN // 3], picture),
        ),
    ]


def classification_sections(judgement: Judgement, picture: Callable[[int], np.ndarray]) -> list[Section]:
    """`picture(row)` gives the pixels behind a verdict."""
    truth, scores = judgement.truth, judgement.scores
    if truth is None or scores is None:
        return _without_truth(judgement, picture)
    wrong = np.flatnonzero(truth != judgement.predicted)
    cards = _cards(judgement, wrong[np.argsort(-judgement.confidence[wrong], kind="stable")], picture)
    plots = [_confusion(truth, judgement.predicted, np.array([each.name for each in judgement.legend]))]
    plots += [_map(*judgement.features, judgement.legend)] if judgement.features else []
    caption = f"{len(cards)} of {len(wrong)}, the most confident first. Check their labels." if cards else "None."
    return [
        _summary(scores),
        Section(
            title="Classes",
            caption="The weakest come first.",
            grid=as_grid(sorted(scores["classes"], key=lambda row: row["f1"]), 3),
        ),
        *(plot.as_section() for plot in plots),
        Section(title="Misclassified images", caption=caption, cards=cards),
    ]
