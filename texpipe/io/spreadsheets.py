"""Writing CSV that spreadsheets open safely, and reading it back."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from texpipe.io.store import PathLike, atomic

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_GUARD = re.compile(r"^'(?=[=+@\t\r-])")
_TEXT_COLUMNS = ("path", "labels", "label", "predicted", "name", "colour", "value", "unit")


def _as_text(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def unguarded(cell: str) -> str:
    return _GUARD.sub("", cell)


def csv_text(rows: Iterable[Sequence[str]]) -> str:
    """CSV of the program's own words and numbers, which need no guard."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write rows that may hold users' text."""
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_as_text, header))
        writer.writerows(map(_as_text, row) for row in rows)


def read_table(path: PathLike) -> Any:
    """What `write_csv` wrote, as a DataFrame in which names such as 007 and NA stay text."""
    import pandas as pd

    header = pd.read_csv(path, nrows=0).columns
    gaps = {name: [""] for name in header if name not in _TEXT_COLUMNS}
    return pd.read_csv(path, converters=dict.fromkeys(_TEXT_COLUMNS, unguarded), keep_default_na=False, na_values=gaps)
