"""Labelling images with a segmenter and writing the results, for `segment` and `predict` alike."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from texpipe.io.images import write_label_png, write_png
from texpipe.io.label_maps import LabelRule, truth_indices
from texpipe.io.manifest import Sample
from texpipe.io.regions import Margin, read_sample
from texpipe.io.spreadsheets import write_csv
from texpipe.io.store import create_h5
from texpipe.measurement.scores import segmentation_scores
from texpipe.report.page import write_page
from texpipe.report.previews import overlay, preview_uri
from texpipe.report.segmentation import SHOWN, sections

Result = dict[str, Any]


def label_images(model: Any, record: dict[str, Any], probabilities: bool, folder: Path) -> list[Result]:
    """Write each image's label map, overlay and perhaps probabilities, and return its areas and scores."""
    names, results = [str(name) for name in model.classes_], []
    for number, entry in enumerate(record["images"]):
        sample, stem = Sample(**entry["sample"]), entry["stem"]
        image, mask = read_sample(sample, Margin(*record["margin"]))
        with ExitStack() as stack:
            stored = None
            if probabilities:
                file = stack.enter_context(
                    create_h5(folder / "probabilities" / f"{stem}.h5", "probabilities", {"classes": names})
                )
                chunks = (*np.minimum(image.shape[:2], 128), len(names))
                stored = file.create_dataset("probabilities", (*image.shape[:2], len(names)), np.float32, chunks=chunks)
            labels = model.predict(image, mask, stored)
        write_label_png(folder / "labels" / f"{stem}.png", labels)
        picture = overlay(image, labels, names)
        write_png(folder / "overlays" / f"{stem}.png", picture)
        areas = sum(np.bincount(rows[rows >= 0], minlength=len(names)) for rows in np.array_split(labels, 16))
        result = {"path": sample.name, "labels": f"labels/{stem}.png", "pixels": np.asarray(areas).tolist()}
        if number < SHOWN:
            result["preview"] = preview_uri(picture, 380)
        if sample.label_map:
            truth = truth_indices(sample.label_map, LabelRule(*record["rule"]), record["names"], record["by_name"])
            result["scores"] = segmentation_scores(labels, np.where(labels < 0, np.int16(-1), truth))
        results.append(result)
    return results


def summarise_labels(results: list[Result], names: list[str], pixel_size: float | None, unit: str, page: Path) -> None:
    """Write the report, and the tables beside it."""
    folder = page.parent
    write_csv(folder / "classes.csv", ["index", "name"], enumerate(names))
    header = ["path", "labels", "index", "name", "pixels", "fraction", *["area", "unit"] * bool(pixel_size)]
    rows = (
        [
            result["path"],
            result["labels"],
            index,
            names[index],
            pixels,
            round(pixels / sum(result["pixels"]), 6),
        ]
        + ([float(f"{pixels * pixel_size**2:.12g}"), f"{unit}^2"] if pixel_size else [])
        for result in results
        for index, pixels in enumerate(result["pixels"])
    )
    write_csv(folder / "areas.csv", header, rows)
    if "scores" in results[0]:
        scored = ([result["path"], *np.round(list(result["scores"].values()), 4).tolist()] for result in results)
        write_csv(folder / "scores.csv", ["path", *results[0]["scores"]], scored)
    write_page(page, "Texture segmentation", sections(results, names, pixel_size, unit))
