"""Reading a CSV or TSV sheet of images."""

import csv
import io
from pathlib import Path

from texpipe.core.errors import InputError
from texpipe.io.manifest import Sample

SHEET_SUFFIXES = (".csv", ".tsv", ".txt")
_COLUMNS = ("path", "label", "group", "mask")
_TITLE_LINES = 50


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _delimiter(lines: list[str], required: set[str], sheet: Path) -> tuple[int, str]:
    """The header's line index and its separator. Title rows may come before it."""
    for index, line in enumerate(lines[:_TITLE_LINES]):
        for delimiter in ",;\t|":
            if required <= set(_names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))):
                return index, delimiter
    raise InputError(
        f"{sheet}: no header row names the columns {' and '.join(sorted(required, reverse=True))}. Add one."
    )


def _resolve(sheet: Path, text: str) -> str:
    """Paths count from the sheet's folder, and may have Windows separators."""
    return str(sheet.absolute().parent / text.replace("\\", "/")) if text else ""


def read_sheet(sheet: Path, problems: list[str], labelled: bool = True) -> list[Sample]:
    """The rows of a sheet with the columns path, label (if `labelled`) and optionally group and mask."""
    try:
        lines = io.StringIO(sheet.read_text(encoding="utf-8-sig")).readlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{sheet} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    if any("\0" in line for line in lines):
        raise InputError(f"{sheet} holds NUL characters, so it is not plain text. Save it as 'CSV UTF-8'.")
    required = {"path", "label"} if labelled else {"path"}
    samples = []
    try:
        start, delimiter = _delimiter(lines, required, sheet)
        if not labelled:  # A lone "path" is matched by any separator, so the header's other columns decide.
            delimiter = max(",;\t|", key=lines[start].count)
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        header = _names(next(reader))
        if repeated := [name for name in _COLUMNS if header.count(name) > 1]:
            raise InputError(f"{sheet}: two columns are named {repeated[0]}. Rename one.")
        for cells in reader:
            row = dict(zip(header, (cell.strip() for cell in cells), strict=False))
            place = f"{sheet}, line {start + reader.line_num}"
            if not any(row.values()) or _names(cells) == header:
                continue
            if any(cell.strip() for cell in cells[len(header) :]):
                problems.append(f"{place}: more cells than columns. Put names that hold {delimiter!r} in quotes.")
            elif empty := sorted(name for name in required if not row.get(name)):
                problems.append(f"{place}: the {empty[0]} is empty. Fill it in, or delete the row.")
            else:
                path, label, group, mask = (row.get(name, "") for name in _COLUMNS)
                samples.append(Sample(_resolve(sheet, path), label, group, _resolve(sheet, mask), name=path))
    except csv.Error as error:
        raise InputError(f"{sheet} is not a CSV or TSV sheet: {error}.") from error
    if not samples and not problems:
        raise InputError(f"{sheet} lists no images. Add a row per image.")
    return samples
