"""Applying a segmenter to images, and writing down its maps, areas and scores."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from texpipe.core.errors import InputError, refuse
from texpipe.core.intensity import Facts, Profile
from texpipe.core.progress import progress_bar
from texpipe.io.classes import Legend, write_label_png
from texpipe.io.codings import check_unlabelled
from texpipe.io.folders import output_stems
from texpipe.io.images import write_png
from texpipe.io.label_maps import Mark
from texpipe.io.manifest import Sample
from texpipe.io.regions import Region
from texpipe.io.store import create_h5
from texpipe.io.truth import read_truth
from texpipe.jobs.config import JobConfig, files_for
from texpipe.jobs.inputs import Digests, inspect, shards
from texpipe.jobs.models import Treatment, legend_of, load
from texpipe.jobs.runner import Outline
from texpipe.jobs.segment_tables import summarise
from texpipe.jobs.steps import PRODUCTS, Needs, Workspace, finish, is_done
from texpipe.measurement.classes import class_areas, confusion_matrix
from texpipe.measurement.scores import segmentation_scores
from texpipe.report.previews import overlay
from texpipe.report.segmentation import Measured

_CHUNK = 128


class Labelling(NamedTuple):
    """All that decides an image's results, beside the model."""

    treatment: Treatment
    overrides: dict[str, Any]  # Settings of the clean-up, which need no training.
    unlabelled: str | None
    probabilities: bool
    device: str


class Model(NamedTuple):
    """A segmenter, which may be yet to be trained."""

    path: Path
    key: str
    legend: Legend
    profile: Profile
    treatment: Treatment
    trained_by: Path | None = None
    marks: Sequence[Mark] = ()  # Of its training maps.
    loaded: Any = None


def _label_one(segmenter: Any, sample: Sample, stem: str, how: Labelling, folder: Path) -> Measured:
    legend = legend_of(segmenter)
    image, mask, frame = how.treatment.read(sample, segmenter)
    with ExitStack() as stack:
        stored = None
        if how.probabilities:
            settings = {"classes": [each.name for each in legend]}
            file = stack.enter_context(create_h5(folder / "probabilities" / f"{stem}.h5", "probabilities", settings))
            chunks = (*np.minimum(image.shape[:2], _CHUNK), len(legend))
            stored = file.create_dataset("probabilities", (*image.shape[:2], len(legend)), np.float32, chunks=chunks)
        labels, unfamiliar = segmenter.label(image, mask, stored)
    write_label_png(folder / "labels" / f"{stem}.png", labels, legend)
    write_png(folder / "overlays" / f"{stem}.png", overlay(image, labels, legend))
    measured = Measured(sample.name, stem, class_areas(labels, len(legend)), unfamiliar)
    if not sample.label_map:
        return measured
    truth = np.where(
        labels < 0, np.int16(-1), read_truth(sample.label_map, frame, legend, how.unlabelled).classes(labels)
    )
    if truth.max() < 0:
        raise InputError(f"{sample.label_map}: it labels only pixels that are left out, so there is nothing to score.")
    return measured._replace(
        confusion=confusion_matrix(truth, labels, len(legend)), scores=segmentation_scores(labels, truth)
    )


def label(_: Path, model: Path, images: list[tuple[Sample, str, Path]], how: Labelling) -> None:
    """Each image has a folder of its own, so that a killed run goes on where it was."""
    segmenter = load(model, how.device).set_params(**how.overrides)
    with progress_bar() as bar:
        for sample, stem, folder in bar.track(images, description="images"):
            if not is_done(folder):
                finish(folder, _label_one(segmenter, sample, stem, how, folder / PRODUCTS))


def plan_labelling(
    model: Model,
    samples: Sequence[Sample],
    config: JobConfig,
    problems: list[str],
    workspace: Workspace,
    digests: Digests,
) -> Outline:
    settings = config.segment
    overrides = settings.model_dump(include={"min_region", "smoothing"}, exclude_none=True)
    how = Labelling(model.treatment, overrides, settings.unlabelled, settings.probabilities, config.device)
    images = [
        (sample, stem, workspace.folder("image", model.key, how, sample, stem, digests.of([sample])))
        for sample, stem in zip(samples, output_stems(samples), strict=True)
    ]

    def look(sample: Sample, region: Region) -> tuple[int, list[Mark]]:
        if problem := model.profile.problem(Facts.of(region.image, region.mask)):
            raise InputError(f"{sample.name}: {problem}")
        truth = sample.label_map and read_truth(sample.label_map, region.frame, model.legend, how.unlabelled).label_map
        return region.image.size, truth.marks if truth and not truth.legend else []

    pending = [image for image in images if not is_done(image[2])]
    seen = inspect(
        [sample for sample, _, _ in pending], lambda sample: how.treatment.read(sample, model.loaded), look, problems
    )
    refuse(problems)
    if len(pending) == len(images):
        check_unlabelled(how.unlabelled, [*model.marks, *(mark for _, (_, marks) in seen for mark in marks)])
    sizes, after = [size for _, (size, _) in seen], [model.trained_by] if model.trained_by else []
    parts = [
        workspace.add(
            label,
            Needs(1500 + 24e-6 * max(sizes[part]), 10 + 1e-7 * sum(sizes[part]), 4, True),
            after,
            model=model.path,
            images=pending[part],
            how=how,
        )
        for part in shards(sizes)
    ]
    workspace.add(
        summarise,
        Needs(1200),
        [*after, *parts],
        model=model.path,
        trained=model.trained_by,
        images=[folder for _, _, folder in images],
        overrides=overrides,
        pixel_size=settings.pixel_size,
        unit=settings.unit,
    )
    return Outline(
        model.key, {name: digests[sample.path] for sample, stem, _ in images for name in files_for(stem, config)}
    )


def plan_prediction(
    path: Path,
    samples: Sequence[Sample],
    config: JobConfig,
    problems: list[str],
    workspace: Workspace,
    digests: Digests,
) -> Outline:
    segmenter = load(path, "cpu")
    treatment = Treatment.of(segmenter, config.region.margin, config.region.mask)
    model = Model(
        path.absolute(), digests[str(path)], legend_of(segmenter), segmenter.profile_, treatment, loaded=segmenter
    )
    return plan_labelling(model, samples, config, problems, workspace, digests)
