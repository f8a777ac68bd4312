import pandas as pd

from texpipe.papers.mixer import figures as mixer_figures
from texpipe.papers.mixer import tables as mixer_tables
from texpipe.papers.tables import Table
from texpipe.report.sections import Grid


def pair_records(accuracies):
    return pd.DataFrame(
        [{"dataset": name, "widths": [39, 109], "accuracy": value} for name, value in accuracies.items()]
    )


def test_an_average_needs_all_four_sets():
    some = mixer_tables.table1(pair_records({"outex13": 97.79, "usptex": 99.5}), {"mbt": "Get it."})
    assert some.as_csv() == "omega1,omega2,outex13,curet,usptex,mbt,average\n39,109,97.8,not run,99.5,not run,not run\n"
    assert "1 of 2 computed cells" in some.caption and "-0.2" in some.shown.rows[0] and some.not_run == ["MBT: Get it."]
    every = mixer_tables.table1(pair_records({"outex13": 90.0, "curet": 92.0, "usptex": 94.0, "mbt": 96.0}), {})
    assert every.grid.rows[0][-1] == "93.0"


def test_figure_3_finds_the_best_paired_average():
    grids = {"outex13": [99, 95, 80, 80], "curet": [80, 95, 99, 80], "usptex": [90, 90, 90, 91]}
    gammas = [(1.0, 1.0), (1.0, 10.0), (10.0, 1.0), (10.0, 10.0)]
    records = pd.DataFrame(
        {"dataset": name, "gamma_direct": direct, "gamma_mixed": mixed, "accuracy": accuracy}
        for name, accuracies in grids.items()
        for (direct, mixed), accuracy in zip(gammas, accuracies, strict=True)
    )
    assert [row[1] for row in mixer_figures.figure3(records, {}).grid.rows] == ["1, 10", "not run"]


def test_text_stays_text_in_latex():
    table = Table("", "", Grid(header=["h"], rows=[[r"a_b & 5% \x{}"]]))
    assert r"a\_b \& 5\% \textbackslash{}x\{\}" in table.as_latex()
