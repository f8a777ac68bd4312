"""Copy a reproduction's tables into the docs: python benchmarks/fill_docs.py [RESULTS]

A table follows a line `<!-- NAME: COLUMN, COLUMN, ... -->`. Rows that were not run are left out.
"""

import re
import sys
from functools import partial
from pathlib import Path

import pandas as pd

from texpipe.papers.tables import NOT_RUN, markdown_lines
from texpipe.report.sections import as_grid

PLACE = re.compile(r"^(<!-- (\w+): (.+) -->)\n(?:\n(?:\|.*\n)+)?", re.MULTILINE)


def filled(results: Path, place: re.Match[str]) -> str:
    table = pd.read_csv(results / "tables" / f"{place[2]}.csv", dtype=str, keep_default_na=False, encoding="utf-8-sig")
    rows = [row for row in table.to_dict("records") if row.get("source") != NOT_RUN]
    return "\n".join([place[1], "", *markdown_lines(as_grid(rows, 2, place[3].split(", "))), ""])


if __name__ == "__main__":
    root = Path(__file__).parents[1]
    for page in root.glob("docs/results*.md"):
        text = PLACE.sub(partial(filled, Path((*sys.argv, root / "results")[1])), page.read_text("utf-8"))
        page.write_text(text, "utf-8")
