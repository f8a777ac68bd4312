"""The report of `classify`."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from texpipe.classification.evaluation import HeldOut
from texpipe.io.store import PathLike
from texpipe.report.colours import class_colours
from texpipe.report.page import write_page
from texpipe.report.plots import Plot, panels
from texpipe.report.previews import preview_uri
from texpipe.report.sections import Card, Section, as_grid

_NAMED_CLASSES = 25
_MATRIX_CLASSES = 300
_MAPPED = 3000
_SHOWN = 60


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
    shares = counts / np.bincount(truth)[shown, None]
    side = min(3.5 + len(shown) / 4, 9)
    figure, ((axes,),) = panels(1, 1, side, side)
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="predicted", ylabel="true")
    if len(shown) <= _NAMED_CLASSES:
        labels = [name[:24] for name in names[shown]]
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


def _map(features: np.ndarray, classes: np.ndarray, names: np.ndarray) -> Plot:
    rows = np.random.default_rng(0).permutation(len(features))[:_MAPPED]
    sample = features[rows].astype(np.float64)
    with np.errstate(invalid="ignore", divide="ignore"):
        points = PCA(2, random_state=0).fit_transform((sample - sample.mean(axis=0)) / (sample.std(axis=0) + 1e-30))
    figure, ((axes,),) = panels(1, 1, 8, 5.5)
    colours = class_colours(len(names)) / 255
    axes.scatter(*points.T, s=14, c=colours[classes[rows]])
    if len(names) <= _NAMED_CLASSES:
        keys = [axes.scatter([], [], color=colour) for colour in colours]
        figure.legend(keys, [name[:24] for name in names], loc="outside right upper")
    axes.set(xticks=[], yticks=[])
    caption = (
        "The features' first two principal components, found without the labels. Classes that "
        "overlap here may still differ."
    )
    return Plot("Map", caption, figure)


def write_report(
    path: PathLike,
    scores: Mapping[str, Any],
    features: np.ndarray,
    classes: np.ndarray,
    held_out: HeldOut,
    names: np.ndarray,
    picture: Callable[[int], tuple[str, np.ndarray]],
) -> None:
    """`picture(row)` gives the name and pixels behind a row of `features`."""
    truth = classes[held_out.rows]
    wrong = np.flatnonzero(truth != held_out.predicted)
    cards = []
    for index in wrong[np.argsort(-held_out.confidence[wrong], kind="stable")][:_SHOWN]:
        name, pixels = picture(held_out.rows[index])
        verdict = (
            f"{names[truth[index]]}, taken for {names[held_out.predicted[index]]} ({held_out.confidence[index]:.0%})"
        )
        cards.append(Card(picture=preview_uri(pixels, 160), caption=f"{verdict}: {name}"))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Glyphs that the plots' font lacks.
        plots = [
            plot.as_section() for plot in (_confusion(truth, held_out.predicted, names), _map(features, classes, names))
        ]
    per_class = as_grid(sorted(scores["classes"], key=lambda row: row["f1"]), 3)
    caption = f"{len(cards)} of {len(wrong)}, the most confident first. Check their labels." if cards else "None."
    sections = [
        _summary(scores),
        Section(title="Classes", caption="The weakest come first.", grid=per_class),
        *plots,
        Section(title="Misclassified images", caption=caption, cards=cards),
    ]
    write_page(path, "Texture classification", sections)
