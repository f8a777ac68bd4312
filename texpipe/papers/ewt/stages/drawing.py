"""The stage that draws one data set's pictures."""

from pathlib import Path

import pandas as pd

from texpipe.io.store import load_h5, read_json, write_json
from texpipe.papers.datasets.registry import PROBLEM_SETS
from texpipe.papers.ewt import figures as ewt_figures
from texpipe.papers.ewt.problems import Problem
from texpipe.papers.ewt.stages.problems import load_partitions

_SHOWN = 5


def draw(
    dataset: str,
    problems: list[Path],
    boundaries: Path,
    bank: Path,
    mosaics: Path,
    networks: list[Path],
    predictions: list[Path],
    refined: list[Path],
    scores: list[Path],
    pictures: list[Path],
    sections: list[Path],
) -> None:
    """`boundaries`, `bank`, `mosaics` and `networks` are those of the first problem."""
    title = PROBLEM_SETS[dataset].title

    def case(index: int) -> ewt_figures.Case:
        maps = [load_h5(paths[index], "labels")[0] for paths in (predictions, refined)]
        return ewt_figures.Case(Problem.load(problems[index]), maps[0], maps[1], pd.DataFrame(read_json(scores[index])))

    records = pd.DataFrame([record for path in scores for record in read_json(path)])
    method, worst = ewt_figures.worst_problems(records)
    numbers = [int(path.parent.name) for path in problems]
    curves = {path.parent.name: load_h5(path, "network")[0]["curve"] for path in networks}
    plots = [
        ewt_figures.spectra(title, load_partitions(boundaries), **load_h5(bank, "bank")[0]),
        ewt_figures.training(title, load_h5(mosaics, "mosaics")[0], curves),
        ewt_figures.segmentations(title, [case(index) for index in range(min(_SHOWN, len(problems)))]),
        ewt_figures.failures(title, method, [case(numbers.index(number)) for number in worst]),
    ]
    for plot, picture, section in zip(plots, pictures, sections, strict=True):
        write_json(section, plot.save(picture).model_dump())
