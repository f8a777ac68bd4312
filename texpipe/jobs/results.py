"""What a job gives back in Python: its files, read when they are asked for."""

import html
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from texpipe.io.images import open_image
from texpipe.io.label_store import signed
from texpipe.io.spreadsheets import read_table
from texpipe.io.store import read_json
from texpipe.jobs.models import load, load_features

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass
class Result:
    folder: Path
    summary: list[str]  # What the command prints.
    scratch: object = field(default=None, repr=False)  # Keeps a temporary folder for as long as the result lives.

    def _table(self, name: str) -> DataFrame | None:
        path = self.folder / f"{name}.csv"
        return read_table(path) if path.exists() else None


@dataclass
class ModelResult(Result):
    model_path: Path = field(default=Path(), repr=False)
    device: str = field(default="auto", repr=False)

    @cached_property
    def model(self) -> Any:
        return load(self.model_path, self.device)

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def _repr_html_(self) -> str:
        page = html.escape(self.report.read_text("utf-8"))
        return (
            f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 40em; border: 0; background: #fff"></iframe>'
        )


class Classification(ModelResult):
    @cached_property
    def predictions(self) -> DataFrame:
        return read_table(self.folder / "predictions.csv")

    @cached_property
    def metrics(self) -> dict[str, Any] | None:
        """None from `predict` without truth."""
        return read_json(path) if (path := self.folder / "metrics.json").exists() else None

    @property
    def accuracy(self) -> float | None:
        return self.metrics["accuracy"] if self.metrics else None


class Segmentation(ModelResult):
    @cached_property
    def areas(self) -> DataFrame:
        return read_table(self.folder / "areas.csv")

    @cached_property
    def classes(self) -> DataFrame:
        return read_table(self.folder / "classes.csv")

    @cached_property
    def validation(self) -> DataFrame | None:
        return self._table("validation")

    @cached_property
    def scores(self) -> DataFrame | None:
        return self._table("scores")

    @cached_property
    def class_scores(self) -> DataFrame | None:
        return self._table("class_scores")

    @cached_property
    def objects(self) -> DataFrame | None:
        return self._table("objects")

    def labels(self, image: int = 0) -> np.ndarray:
        """An image's class indices, by its place in `areas`, with -1 where it was left out."""
        return signed(open_image(self.folder / self.areas["labels"].unique()[image])[...])


class Defects(ModelResult):
    @cached_property
    def defects(self) -> DataFrame:
        return read_table(self.folder / "defects.csv")

    @cached_property
    def flaws(self) -> DataFrame:
        return read_table(self.folder / "flaws.csv")

    @cached_property
    def good(self) -> DataFrame | None:
        return self._table("good")

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return read_json(self.folder / "metrics.json")


class Features(Result):
    @cached_property
    def features(self) -> np.ndarray:
        return load_features(self.folder / "features.h5")[0]["features"]

    @cached_property
    def table(self) -> DataFrame:
        return read_table(self.folder / "features.csv")

    def _repr_html_(self) -> str:
        return self.table.to_html(max_rows=10, max_cols=10)
