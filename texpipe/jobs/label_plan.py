"""Checking the images that a segmenter is to label, and planning the steps."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from texpipe.core.errors import InputError
from texpipe.core.intensity import Facts, Profile
from texpipe.io.classes import Legend
from texpipe.io.codings import check_unlabelled
from texpipe.io.folders import output_stems
from texpipe.io.label_maps import Mark
from texpipe.io.manifest import Sample
from texpipe.io.maps import LARGE
from texpipe.io.regions import Scan
from texpipe.io.truth import read_truth
from texpipe.jobs.applying import Application, Model
from texpipe.jobs.config import JobConfig
from texpipe.jobs.inputs import Digests
from texpipe.jobs.labelling import Labelling, label
from texpipe.jobs.models import legend_of, load
from texpipe.jobs.runner import Outline
from texpipe.jobs.segment_tables import summarise
from texpipe.jobs.steps import Needs, Workspace

_CHECKED_PARTS = 9


def _check_pixels(scan: Scan, profile: Profile) -> None:
    """A stack or a huge image passes if any of a few parts does, since others may well be dark or empty."""
    parts, problem = scan.frame.parts(), ""
    scan.zoom_to(scan.treatment.model_size)
    for index in np.unique(np.linspace(0, len(parts) - 1, _CHECKED_PARTS).astype(int)).tolist():
        image, mask = scan.read(*parts[index])
        if mask is None or mask.any():
            if not (problem := profile.problem(Facts.of(image, mask))):
                return
        elif len(parts) == 1 and not scan.source.place:  # A mosaic's edge has tiles without data.
            raise scan.empty()
    if problem:
        raise InputError(f"{scan.sample.name}: {problem}")


def plan_labelling(
    model: Model,
    legend: Legend,
    marks: Sequence[Mark],
    samples: Sequence[Sample],
    config: JobConfig,
    problems: list[str],
    workspace: Workspace,
    digests: Digests,
) -> Outline:
    """`marks` are those of the model's training maps."""
    settings = config.segment
    overrides = settings.model_dump(include={"min_region", "smoothing"}, exclude_none=True)
    how = Labelling(
        model.treatment, overrides, device=config.device, **settings.model_dump(include=set(Labelling._fields))
    )
    application = Application(model, how, zip(samples, output_stems(samples), strict=True), workspace, digests)

    def look(sample: Sample) -> tuple[int, list[Mark]]:
        _check_pixels(scan := Scan(sample, how.treatment, model.usual_mask), model.profile)
        truth = sample.label_map and read_truth(sample, scan.frame, legend, how.unlabelled).file.survey.typical
        size = scan.frame.planes * math.prod(scan.shape) * model.profile.channels
        return size, truth.marks if truth and not truth.legend else []

    def needs(sizes: Sequence[int]) -> Needs:
        megabytes = 2000 + 12e-6 * min(max(sizes), LARGE * model.profile.channels)
        return Needs(megabytes, 10 + 1e-7 * sum(sizes), 4, can_use_gpu=True)

    seen = application.inspect(look, problems)
    if len(seen) == len(samples):
        check_unlabelled(how.unlabelled, [*marks, *(mark for _, own in seen for mark in own)])
    after = application.add_shards(label, [size for size, _ in seen], needs, how=how)
    workspace.add(
        summarise, Needs(1500), after, model=model.path, trained=model.fitted_by, images=application.folders, how=how
    )
    return application.outline


def plan_prediction(
    path: Path,
    samples: Sequence[Sample],
    config: JobConfig,
    problems: list[str],
    workspace: Workspace,
    digests: Digests,
) -> Outline:
    segmenter = load(path, "cpu")
    model = Model.saved(path, segmenter, config, digests)
    return plan_labelling(model, legend_of(segmenter), (), samples, config, problems, workspace, digests)
