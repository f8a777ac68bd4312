"""Checking the images that a segmenter is to label, and planning the steps."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from texpipe.core.errors import InputError, refuse
from texpipe.core.intensity import Facts, Profile
from texpipe.io.classes import Legend
from texpipe.io.codings import check_unlabelled
from texpipe.io.folders import output_stems
from texpipe.io.label_maps import Mark
from texpipe.io.manifest import Sample
from texpipe.io.maps import LARGE
from texpipe.io.regions import Scan, Treatment
from texpipe.io.truth import read_truth
from texpipe.jobs.config import JobConfig
from texpipe.jobs.inputs import Digests, inspect, shards
from texpipe.jobs.labelling import Labelling, label
from texpipe.jobs.models import legend_of, load
from texpipe.jobs.runner import Outline
from texpipe.jobs.segment_tables import summarise
from texpipe.jobs.steps import Needs, Workspace, is_done

_CHECKED_PARTS = 9


class Model(NamedTuple):
    """A segmenter, which may be yet to be trained."""

    path: Path
    key: str
    legend: Legend
    profile: Profile
    treatment: Treatment
    usual_mask: np.ndarray | None = None
    trained_by: Path | None = None
    marks: Sequence[Mark] = ()  # Of its training maps.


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
    samples: Sequence[Sample],
    config: JobConfig,
    problems: list[str],
    workspace: Workspace,
    digests: Digests,
) -> Outline:
    settings = config.segment
    overrides = settings.model_dump(include={"min_region", "smoothing"}, exclude_none=True)
    how = Labelling(
        model.treatment, overrides, device=config.device, **settings.model_dump(include=set(Labelling._fields))
    )
    images = [
        (sample, stem, workspace.folder("image", model.key, how, sample, stem, digests.of([sample])))
        for sample, stem in zip(samples, output_stems(samples), strict=True)
    ]

    def look(sample: Sample) -> tuple[int, list[Mark]]:
        _check_pixels(scan := Scan(sample, how.treatment, model.usual_mask), model.profile)
        truth = sample.label_map and read_truth(sample, scan.frame, model.legend, how.unlabelled).file.survey.typical
        return scan.frame.planes * scan.shape[0] * scan.shape[
            1
        ] * model.profile.channels, truth.marks if truth and not truth.legend else []

    pending = [image for image in images if not is_done(image[2])]
    seen = [found for _, found in inspect([sample for sample, _, _ in pending], look, problems)]
    refuse(problems)
    if len(pending) == len(images):
        check_unlabelled(how.unlabelled, [*model.marks, *(mark for _, marks in seen for mark in marks)])
    sizes, after = [size for size, _ in seen], [model.trained_by] if model.trained_by else []
    parts = []
    for part in shards(sizes):
        needs = Needs(
            2000 + 12e-6 * min(max(sizes[part]), LARGE * model.profile.channels),
            10 + 1e-7 * sum(sizes[part]),
            4,
            can_use_gpu=True,
        )
        parts.append(workspace.add(label, needs, after, model=model.path, images=pending[part], how=how))
    folders = [folder for _, _, folder in images]
    workspace.add(
        summarise, Needs(1500), [*after, *parts], model=model.path, trained=model.trained_by, images=folders, how=how
    )
    return Outline(model.key, {folder: digests[sample.path] for sample, _, folder in images})


def plan_prediction(
    path: Path,
    samples: Sequence[Sample],
    config: JobConfig,
    problems: list[str],
    workspace: Workspace,
    digests: Digests,
) -> Outline:
    segmenter = load(path, "cpu")
    model = Model(
        path.absolute(),
        digests[str(path)],
        legend_of(segmenter),
        segmenter.profile_,
        config.treatment(segmenter),
        segmenter.mask_,
    )
    return plan_labelling(model, samples, config, problems, workspace, digests)
