"""Applying a saved model, in this process: the same checks and stages, without Snakemake's start-up."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from texpipe.core.errors import InputError, refuse
from texpipe.core.progress import progress_bar
from texpipe.io.manifest import Sample
from texpipe.io.regions import read_samples
from texpipe.io.spreadsheets import write_csv
from texpipe.jobs.models import load, model_kind
from texpipe.workflow.config import Config
from texpipe.workflow.inspection import inspect, unfit_for
from texpipe.workflow.ownership import WORK, Ledger, check_apart
from texpipe.workflow.session import lock_folder
from texpipe.workflow.user_inputs import check_targets
from texpipe.workflow.user_jobs import STAGING, extra_inputs, files_of, find_targets, segmentation_files

_CHUNK = 256


def _classify(model: Any, samples: Sequence[Sample], config: Config, staging: Path) -> None:
    rows: list[tuple[Any, ...]] = []
    with progress_bar() as bar:
        for start in bar.track(range(0, len(samples), _CHUNK), description="classifying"):
            chunk = samples[start : start + _CHUNK]
            probabilities, is_unfamiliar = model.judge(read_samples(chunk, config.region.margin))
            rows += zip(
                (sample.name for sample in chunk),
                model.classes_[probabilities.argmax(axis=1)].tolist(),
                probabilities.max(axis=1).round(6).tolist(),
                is_unfamiliar.tolist(),
                strict=True,
            )
    write_csv(staging / "predictions.csv", ["path", "predicted", "confidence", "unfamiliar"], rows)
    if unfamiliar := sum(row[-1] for row in rows):
        print(f"{unfamiliar} of {len(rows)} images are unlike every class; see the column 'unfamiliar'.")


def _segment(model: Any, records: dict[str, Any], config: Config, staging: Path) -> None:
    from texpipe.workflow.stages.labelling import label_images, summarise_labels

    results = []
    with progress_bar() as bar:
        for name in bar.track([name for name in records if name.startswith("shard")], description="labelling"):
            results += label_images(model, records[name], config.segment.probabilities, staging)
    summarise_labels(
        results,
        [str(name) for name in model.classes_],
        config.segment.pixel_size,
        config.segment.unit,
        staging / "report.html",
    )


def predict(model_path: Path, roots: Sequence[Path], config: Config) -> None:
    is_segmenter = model_kind(model_path) == "segmenter"
    if not is_segmenter and (config.segment.truth or config.segment.probabilities or config.segment.pixel_size):
        raise InputError(
            f"{model_path} is a classifier, and --truth, --probabilities and --pixel-size are for segmenters."
        )
    problems: list[str] = []
    samples = find_targets(roots, config, problems)
    output = Path(config.output)
    products = segmentation_files(samples, config) if is_segmenter else ["predictions.csv"]
    check_apart(output, [*roots, *extra_inputs(config)], files_of(samples))
    Ledger(output, "predict", [model_path, *roots]).check_free(products)
    model = load(model_path, config.device)
    if is_segmenter:
        names = [str(name) for name in model.classes_]
        records = check_targets(samples, model.profile_, names, model.from_maps_, config, problems)
    else:
        images = inspect(samples, config.region.margin, problems)
        refuse(problems + unfit_for(model.profile_, images))
    staging = output / WORK / STAGING
    with lock_folder(output / WORK):
        if is_segmenter:
            _segment(model, records, config, staging)
        else:
            _classify(model, samples, config, staging)
        Ledger(output, "predict", [model_path, *roots]).publish({name: staging / name for name in products})
        shutil.rmtree(staging)
