"""The EWT-FCNT paper's tables. Each function takes the score records, the missing sets and the budget."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from scipy import stats

from texpipe.measurement.scores import PRAGUE_NAMES, SEISM_NAMES
from texpipe.papers.datasets.registry import PROBLEM_SETS
from texpipe.papers.ewt.methods import method_title
from texpipe.papers.tables import NOT_RUN, Table, not_run_notes, published
from texpipe.report.sections import as_grid

TITLES = {name: problem_set.title for name, problem_set in PROBLEM_SETS.items()}
_KEYS = ("dataset", "method", "refined", "source", "budget", "problems")
_PUBLISHED_AS = {TITLES["uiuc_plain"]: TITLES["uiuc"]}
Row = dict[str, Any]


def seism_average(records: pd.DataFrame) -> pd.Series:
    return records[list(SEISM_NAMES)].mean(axis=1)


def _computed(records: pd.DataFrame, budget: str, summarise: Callable[[pd.DataFrame], Row]) -> Iterator[Row]:
    """As in the paper, results are refined, and FCNT's are also given as they come."""
    if records.empty:
        return
    for (dataset, method, refined), group in records.groupby(["dataset", "method", "refined"], sort=False):
        if refined or method.endswith("fcnt"):
            values = (
                TITLES[dataset],
                method_title(method),
                "yes" if refined else "no",
                "computed",
                budget,
                len(group),
            )
            yield dict(zip(_KEYS, values, strict=True)) | summarise(group)


def _interleave(computed: list[Row], name: str, missing: Sequence[str]) -> list[Row]:
    """Put each published row under the computed row of the same data set and method, and the others last."""
    paper = {
        (row["dataset"], row["method"], row.get("refined")): row | {"source": "published"}
        for row in published(name).to_dict("records")
    }
    rows = []
    for row in computed:
        rows.append(row)
        if reference := paper.pop((row["dataset"], row["method"], row.get("refined")), None):
            rows.append(reference)
    absent = [{"dataset": TITLES[dataset], "method": "all", "source": NOT_RUN} for dataset in missing]
    return [*rows, *absent, *paper.values()]


def _listed(numbers: Sequence[int]) -> str:
    if len(numbers) == 1:
        return f"problem {numbers[0]}"
    return "problems " + (f"1 to {len(numbers)}" if max(numbers) == len(numbers) else ", ".join(map(str, numbers)))


def _budget_note(records: pd.DataFrame, budget: str, training: str) -> str:
    numbers = records.groupby("dataset", sort=False).problem.unique().items() if len(records) else ()
    subsets = "".join(f" {TITLES[name]}: {_listed(used)} of {PROBLEM_SETS[name].problems}." for name, used in numbers)
    return f"Budget '{budget}': {training}.{subsets}"


def table1(records: pd.DataFrame, missing: Mapping[str, str], budget: str, training: str) -> Table:
    def summarise(group: pd.DataFrame) -> Row:
        average = seism_average(group)
        return group[list(SEISM_NAMES)].mean().to_dict() | {
            "average": average.mean(),
            "deviation": average.std(),
        }

    rows = _interleave(list(_computed(records, budget, summarise)), "ewt_table1", list(missing))
    averages = {
        tuple(row.get(key) for key in _KEYS[:3]): row["average"] for row in rows if row["source"] == "published"
    }
    for row in rows:
        key = (_PUBLISHED_AS.get(row["dataset"], row["dataset"]), row["method"], row.get("refined"))
        if row["source"] == "computed" and key in averages:
            row["difference"] = row["average"] - averages[key]
    caption = (
        f"The six SEISM measures (%). {_budget_note(records, budget, training)} The deviation is over problems, and "
        "the difference is from the published average. The paper does not name its UIUC textures, so the problems "
        "here are generated. In 'UIUC' no pixel is in both training and test; in the plain reading many are."
    )
    grid = as_grid(rows, 2, (*_KEYS, *SEISM_NAMES, "average", "deviation", "difference"))
    return Table("EWT-FCNT, Table 1: grey mosaics", caption, grid, not_run=not_run_notes(missing, TITLES))


def table3(records: pd.DataFrame, missing: Mapping[str, str], budget: str, training: str) -> Table:
    names = [*PRAGUE_NAMES, "VI"]
    computed = list(_computed(records, budget, lambda group: group[names].mean().to_dict()))
    caption = (
        f"Prague-style criteria: unofficial, since only the benchmark's server has the official ones. "
        f"{_budget_note(records, budget, training)} Only rows of 'Prague colour' compare with the published ones. "
        "The stand-ins are not the published programs: one is a Gaussian Markov random field on colour and Gabor "
        "features, and the other a nearest neighbour on co-occurrence features."
    )
    grid = as_grid(_interleave(computed, "ewt_table3", list(missing)), 2, (*_KEYS, *names))
    return Table("EWT-FCNT, Table 3: Prague criteria", caption, grid, not_run=not_run_notes(missing, TITLES))


def _timings(number: int, records: pd.DataFrame, missing: Mapping[str, str], budget: str, training: str) -> Table:
    computed = _computed(records, budget, lambda group: {"milliseconds": group.milliseconds.mean()})
    rows = [row for row in computed if row.pop("refined") == "yes"]
    caption = (
        f"Time to label one image, features included, with the job's threads or GPU. "
        f"{_budget_note(records, budget, training)} The published times are from full-width networks on a GTX 1080 Ti."
    )
    columns = [*(key for key in _KEYS if key != "refined"), "milliseconds"]
    grid = as_grid(_interleave(rows, f"ewt_table{number}", list(missing)), 2, columns)
    return Table(f"EWT-FCNT, Table {number}: timings", caption, grid)


def table2(records: pd.DataFrame, **context: Any) -> Table:
    return _timings(2, records, **context)


def table4(records: pd.DataFrame, **context: Any) -> Table:
    return _timings(4, records, **context)


def _verdict(gains: pd.Series) -> Row:
    """Student's 95 % interval of the mean gain over problems."""
    if len(gains) < 2:
        return {"low": None, "high": None, "verdict": "undecided"}
    reach = stats.t.ppf(0.975, len(gains) - 1) * gains.sem()
    low, high = gains.mean() - reach, gains.mean() + reach
    return {"low": low, "high": high, "verdict": "curvelets" if low > 0 else "pixels" if high < 0 else "undecided"}


def claim(records: pd.DataFrame, missing: Mapping[str, str], budget: str, training: str) -> Table:
    """The paper's claim, that curvelet features beat pixels for each network, problem by problem."""
    rows: list[Row] = []
    for dataset, group in records[records.refined].groupby("dataset", sort=False) if len(records) else ():
        accuracy = group.pivot_table("CO", "problem", "method", sort=False)
        for network in (name for name in accuracy if f"ewt_{name}" in accuracy):
            pixels, curvelets = accuracy[network].dropna(), accuracy[f"ewt_{network}"].dropna()
            gains = curvelets - pixels
            rows.append(
                {"dataset": TITLES[dataset], "network": method_title(network), "budget": budget, "problems": len(gains)}
                | {"pixels": pixels.mean(), "curvelets": curvelets.mean(), "gain": gains.mean()}
                | {"problems_won": int((gains > 0).sum())}
                | _verdict(gains)
            )
    verdicts = [row["verdict"] for row in rows]
    caption = (
        "Refined pixel accuracy (%) after equal training on the same mosaics, with the 95 % interval of the gain over "
        f"problems. Of {len(rows)} rows, curvelets win {verdicts.count('curvelets')} and pixels "
        f"{verdicts.count('pixels')}. {_budget_note(records, budget, training)}"
    )
    return Table("EWT-FCNT: do curvelets beat pixels?", caption, as_grid(rows, 2, () if rows else ["dataset"]))
