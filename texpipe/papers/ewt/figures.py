"""The EWT-FCNT paper's pictures, for one data set."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from texpipe.core.colours import class_colours
from texpipe.curvelet.boundaries import FIRST_ANGLE, Partition
from texpipe.papers.ewt.methods import method_title, split_method
from texpipe.papers.ewt.networks import ARCHITECTURES
from texpipe.papers.ewt.problems import Problem
from texpipe.report.plots import Plot, panels

_LINES = {"curvelets": "-", "pixels": "--", "signed": ":"}


class Case(NamedTuple):
    """A problem, each method's label maps, and their score records."""

    problem: Problem
    raw: Mapping[str, np.ndarray]
    refined: Mapping[str, np.ndarray]
    scores: pd.DataFrame


def _show(axes: Any, pixels: np.ndarray, title: str) -> None:
    axes.imshow(pixels, cmap="gray")
    axes.set_title(textwrap.fill(title, 26), fontsize=8)
    axes.set_axis_off()


def _coloured(labels: np.ndarray) -> np.ndarray:
    return class_colours(int(labels.max()) + 1)[labels]


def _show_result(axes: Any, case: Case, method: str, refined: bool) -> None:
    accuracy = case.scores[(case.scores.method == method) & (case.scores.refined == refined)].CO.item()
    title = f"{method_title(method)}{'' if refined else ', raw'} {accuracy:.1f}"
    _show(axes, _coloured((case.refined if refined else case.raw)[method]), title)


def spectra(
    title: str, partitions: Sequence[tuple[Partition, Partition]], radial: np.ndarray, angular: np.ndarray
) -> Plot:
    figure, ((by_radius, by_angle, plane),) = panels(1, 3, 4, 3.8)
    for side, (axes, start, merged) in enumerate([(by_radius, 0, radial), (by_angle, FIRST_ANGLE, angular)]):
        for pair in partitions:
            spectrum, cuts = pair[side]
            positions = start + np.pi * np.arange(len(spectrum)) / len(spectrum)
            axes.plot(positions, np.log10(np.abs(spectrum) + 1e-9), ".-", lw=0.6, ms=4, markevery=cuts.tolist())
        for boundary in merged:
            axes.axvline(boundary, color="black", lw=0.6)
        axes.set(xlabel=("radius", "angle")[side] + " (radians)", ylabel="log10 magnitude")
    turn = np.exp(1j * np.linspace(0, 2 * np.pi, 200))
    lines = [radius * turn for radius in radial]
    lines += [np.array([radial.min(initial=0), 5]) * sign * np.exp(1j * angle) for angle in angular for sign in (1, -1)]
    for line in lines:
        plane.plot(line.real, line.imag, color="black", lw=0.6)
    plane.set(xlim=(-np.pi, np.pi), ylim=(np.pi, -np.pi), aspect="equal", title="Fourier partition")
    caption = (
        "Problem 1: each texture's spectra with its own boundaries (dots), and the merged ones (lines): "
        f"{len(radial)} rings and {max(1, len(angular))} sectors."
    )
    return Plot(f"{title}: spectra and boundaries", caption, figure)


def training(title: str, mosaics: Mapping[str, np.ndarray], curves: Mapping[str, np.ndarray]) -> Plot:
    figure, ((mask, losses, accuracies),) = panels(1, 3, 4, 3.4)
    _show(mask, _coloured(mosaics["recipes"][0, :, 0].astype(int)[mosaics["masks"][0]]), "a training mask")
    networks = list(dict.fromkeys(split_method(method)[1] for method in curves))
    for method, (steps, loss, accuracy) in ((method, curve.T) for method, curve in curves.items()):
        kind, network = split_method(method)
        style = f"C{networks.index(network)}{_LINES[kind]}"
        losses.plot(steps, loss, style)
        accuracies.plot(steps, 100 * accuracy, style, label=method_title(method))
    losses.set(xlabel="step", ylabel="training loss")
    accuracies.set(xlabel="step", ylabel="validation accuracy (%)")
    accuracies.legend(fontsize=7)
    caption = "Problem 1. Validation uses further mosaics of the training textures, never the test image."
    return Plot(f"{title}: training", caption, figure)


def segmentations(title: str, cases: Sequence[Case]) -> Plot:
    methods = cases[0].scores.method.unique()
    shown = [(method, refined) for method in methods for refined in (False, True) if refined or method.endswith("fcnt")]
    across = -(-(len(shown) + 2) // 2)
    figure, axes = panels(2 * len(cases), across, 1.7, 1.85)
    for panel in axes.flat:
        panel.set_axis_off()
    for row, case in zip(axes.reshape(len(cases), -1), cases, strict=True):
        _show(row[0], case.problem.image, f"problem {case.scores.problem[0]}")
        _show(row[1], _coloured(case.problem.truth), "truth")
        for panel, (method, refined) in zip(row[2:], shown, strict=False):
            if method in case.refined:
                _show_result(panel, case, method, refined)
    return Plot(f"{title}: segmentations", "The first problems, with each result's pixel accuracy (%).", figure)


def worst_problems(records: pd.DataFrame) -> tuple[str, list[int]]:
    """Of the networks that ran on all problems, the best, and its four worst problems."""
    refined = records[records.refined & records.method.map(lambda name: split_method(name)[1] in ARCHITECTURES)]
    refined = refined[refined.groupby("method").problem.transform("size") == refined.problem.nunique()]
    method = refined.groupby("method").CO.mean().idxmax()
    return method, refined[refined.method == method].nsmallest(4, "CO").problem.tolist()


def failures(title: str, method: str, cases: Sequence[Case]) -> Plot:
    figure, axes = panels(3, len(cases), 2.2, 2.3)
    for (image, truth, result), case in zip(axes.T, cases, strict=True):
        _show(image, case.problem.image, f"problem {case.scores.problem[0]}")
        _show(truth, _coloured(case.problem.truth), "truth")
        _show_result(result, case, method, True)
    return Plot(f"{title}: worst cases", f"The worst problems of the best network, {method_title(method)}.", figure)
