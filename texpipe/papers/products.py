"""Stages that turn results into tables, figures and the report."""

import pkgutil
from pathlib import Path
from typing import Any

import pandas as pd

from texpipe.io.store import read_json, write_json, write_text
from texpipe.report.page import write_page
from texpipe.report.sections import Section


def _records(results: list[Path]) -> pd.DataFrame:
    records = [record for path in results for record in read_json(path)]
    return pd.DataFrame(records) if records else pd.DataFrame(columns=["dataset"])


def table(
    maker: str,
    context: dict[str, Any],
    csv: Path,
    markdown: Path,
    latex: Path,
    section: Path,
    results: list[Path] | None = None,
) -> None:
    made = pkgutil.resolve_name(maker)(_records(results or []), **context)
    write_text(csv, made.as_csv())
    write_text(markdown, made.as_markdown())
    write_text(latex, made.as_latex())
    write_json(section, made.as_section().model_dump())


def figure(maker: str, context: dict[str, Any], results: list[Path], picture: Path, section: Path) -> None:
    write_json(section, pkgutil.resolve_name(maker)(_records(results), **context).save(picture).model_dump())


def report(sections: list[Path], title: str, page: Path, summary: Path) -> None:
    parts = [Section(**read_json(path)) for path in sections]
    write_page(page, title, parts)
    write_text(
        summary,
        "".join(f"{note}\n" for note in dict.fromkeys(note for part in parts for note in part.not_run)),
    )
