"""Reading a sheet: CSV, TSV or Excel."""

import csv
import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from texpipe.core.errors import InputError
from texpipe.io.manifest import Sample
from texpipe.io.spreadsheets import unguarded
from texpipe.io.store import damaged

_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
SHEET_SUFFIXES = (".csv", ".tsv", ".txt", *_WORKBOOKS, *_OTHER_WORKBOOKS)
_COLUMNS = {"path", "label", "group", "mask", "label_map", "split", "name", "value", "index", "colour"}
_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_MISSING = re.compile(r"^(#?N/?A|<NA>|nan|null|none|-|\?)$", re.IGNORECASE)
_FAILED_FORMULA = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!)")

Table = list[tuple[int, list[str]]]  # Rows with their line numbers.
Row = tuple[str, dict[str, str]]  # Where it is, and its cells by column.


def _workbook_tables(sheet: Path) -> Iterator[Table]:
    import openpyxl

    try:
        with sheet.open("rb") as file, warnings.catch_warnings(action="ignore"):
            pages = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            for page in pages:
                page.reset_dimensions()  # Some programs state too few rows.
            tables = [list(page.values) for page in pages if page.sheet_state == "visible"]
    except Exception as error:  # The zip, the XML and the workbook each fail in their own way.
        raise damaged(sheet, error) from error
    for rows in tables:
        yield [(line, ["" if cell is None else str(cell) for cell in row]) for line, row in enumerate(rows, 1)]


def _text_tables(sheet: Path) -> Iterator[Table]:
    """The text as split by each separator."""
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(sheet.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise InputError(f"{sheet} holds NUL characters, so it is not plain text. Save it as 'CSV UTF-8'.")
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        try:
            yield [(reader.line_num, cells) for cells in reader]
        except csv.Error as error:
            raise InputError(f"{sheet} is not a CSV or TSV sheet: {error}.") from error


def read_rows(
    sheet: Path, required: set[str], problems: list[str], aliases: Mapping[str, str] = {}, one_of: Sequence[str] = ()
) -> list[Row]:
    """The rows below the header that names the `required` columns, and `one_of` others. Titles may come before it."""

    def names(cells: list[str]) -> list[str]:
        plain = [cell.strip().lower() for cell in cells]
        return [name if aliases.get(name) in plain else aliases.get(name, name) for name in plain]

    def is_header(found: list[str]) -> bool:
        return required <= set(found) and (not one_of or not set(one_of).isdisjoint(found))

    if (suffix := sheet.suffix.lower()) in _OTHER_WORKBOOKS:
        raise InputError(f"{sheet}: this kind of workbook is not supported. Save it as .xlsx or CSV.")
    found = []
    for table in (_workbook_tables if suffix in _WORKBOOKS else _text_tables)(sheet):
        starts = [index for index, (_, cells) in enumerate(table[:_TITLE_LINES]) if is_header(names(cells))]
        found += [table[start:] for start in starts[:1]]
    if not found:
        raise InputError(f"{sheet}: no header row names {' and '.join([*required, *one_of[:1]])}. Add one.")
    if suffix in _WORKBOOKS and len(found) > 1:
        raise InputError(f"{sheet}: {len(found)} of its worksheets have such a table. Keep one, or hide the others.")
    (_, titles), *body = max(found, key=lambda table: len(table[0][1]))
    header, rows = names(titles), []
    required = required | ({*one_of[:1]} if set(one_of[1:]).isdisjoint(header) else set())
    if repeated := [name for name in _COLUMNS if header.count(name) > 1]:
        raise InputError(f"{sheet}: two columns are named {repeated[0]}. Rename one.")
    for line, cells in body:
        row = dict(zip(header, (unguarded(cell.strip()) for cell in [*cells, *[""] * len(header)]), strict=False))
        place = f"{sheet}, line {line}"
        if not any(row.values()) or names(cells) == header:
            continue
        if suffix not in _WORKBOOKS and any(cell.strip() for cell in cells[len(header) :]):
            problems.append(f"{place}: more cells than columns. Put names that hold the separator in quotes.")
        elif empty := sorted(name for name in required if not row[name] or _FAILED_FORMULA.match(row[name])):
            problems.append(f"{place}: the {empty[0]} is empty or an error. Fill it in, or delete the row.")
        else:
            rows.append((place, row))
    if not rows and not problems:
        raise InputError(f"{sheet} has no rows below its header. Add some.")
    return rows


def read_sheet(sheet: Path, problems: list[str], labelled: bool = True) -> list[Sample]:
    """A sheet with the columns path, label or label_map (if `labelled`), and optionally group, mask and split."""

    def resolve(text: str) -> str:
        """Paths count from the sheet's folder, and may have Windows separators."""
        return text and str(sheet.absolute().parent / text.replace("\\", "/"))

    rows = read_rows(sheet, {"path"}, problems, one_of=("label", "label_map") if labelled else ())
    return [
        Sample(
            resolve(row["path"]),
            mask=resolve(row.get("mask", "")),
            label_map=resolve(row.get("label_map", "")) if labelled else "",
            name=row["path"],
            label=row.get("label", ""),
            group=_MISSING.sub("", row.get("group", "")),
            split=row.get("split", ""),
        )
        for _, row in rows
        if not labelled or row.get("label_map", True)  # An image without strokes is no example.
    ]
