"""The steps of `segment` that learn from the examples."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from texpipe.core.errors import InputError, collect, refuse
from texpipe.core.intensity import Facts, Profile, training_problems
from texpipe.core.progress import progress_bar
from texpipe.io.classes import Legend
from texpipe.io.examples import load_examples
from texpipe.io.images import MAX_CLASSES
from texpipe.io.label_maps import Mark
from texpipe.io.layouts import lone_class
from texpipe.io.manifest import Sample
from texpipe.io.regions import Scan, Treatment
from texpipe.io.units import PixelSize
from texpipe.jobs.applying import Model
from texpipe.jobs.config import JobConfig
from texpipe.jobs.inputs import Digests, inspect, shared_mask
from texpipe.jobs.label_plan import plan_labelling
from texpipe.jobs.runner import Outline
from texpipe.jobs.steps import Needs, Workspace, record_of
from texpipe.report.sections import Section
from texpipe.report.validation import validation_sections
from texpipe.segmentation.settings import SegmenterSettings


class Source(NamedTuple):
    """The arguments of `load_examples`."""

    samples: list[Sample]
    sheet: Path | None
    treatment: Treatment
    unlabelled: str | None


class Checked(NamedTuple):
    legend: Legend
    profile: Profile
    marks: list[Mark]
    size: int
    pixel_size: PixelSize | None


def check(_: Path, source: Source) -> Checked:
    examples = load_examples(*source)
    facts = [Facts.of(np.atleast_3d(image), mask) for image, mask in zip(examples.images, examples.masks, strict=True)]
    first, count = source.samples[0], len(examples.legend)
    problems = training_problems(facts, examples.paths) + ([] if first.label_map else lone_class(source.samples))
    if first.label_map and count < 2:
        problems.append(f"{Path(first.label_map).parent}: the label maps hold {count} classes. Label at least two.")
    if count > MAX_CLASSES:
        raise InputError(f"There are {count} classes, and the limit is {MAX_CLASSES}.")
    refuse(problems)
    return Checked(
        examples.legend, Profile.summarise(facts), examples.marks, sum(each.size for each in facts), examples.pixel_size
    )


def train(folder: Path, source: Source, settings: dict[str, Any], seed: int, device: str) -> list[Section]:
    """Returns the report's sections on validation, which need the examples' pixels."""
    from texpipe.segmentation.segmenter import TextureSegmenter

    examples, model = load_examples(*source), TextureSegmenter(**settings, random_state=seed, device=device)
    with progress_bar() as bar:
        task = bar.add_task("learning", total=1)
        model.fit(
            examples.images,
            examples.labels,
            examples.masks,
            folder / "checkpoint.h5",
            lambda share: bar.update(task, completed=share),
        )
    if model.from_maps_:  # It was given indices, and `classes_` holds the maps' own values, or else their names.
        values = [each.value.partition(" ")[0] for each in examples.legend]
        model.classes_ = np.array(
            [*map(int, values)] if all(map(str.isdigit, values)) else values if all(values) else examples.names
        )
    model.margin_, model.mask_ = source.treatment.margin, shared_mask(source.samples)
    model.legend_, model.pixel_size_ = examples.legend, examples.pixel_size
    model.save(folder / "model.h5")
    for path in folder.glob("checkpoint*"):
        path.unlink()
    return validation_sections(model.validation_, examples)


def plan_segment(
    examples: Sequence[Sample],
    sheet: Path | None,
    samples: Sequence[Sample],
    config: JobConfig,
    problems: list[str],
    workspace: Workspace,
    digests: Digests,
) -> Outline:
    treatment = config.treatment()
    source = Source(list(examples), sheet, treatment, config.segment.unlabelled)
    contents = [digests.of(examples), sheet and digests[str(sheet)]]
    checked = None if problems else collect(problems, lambda: workspace.now(check, contents, source=source))
    if checked is None:
        inspect([*examples, *samples], lambda sample: Scan(sample, treatment).source.shape, problems)
        refuse(problems)
    assert checked
    legend, profile, marks, size, pixel_size = record_of(checked, Checked)
    settings = config.segment.model_dump(include=SegmenterSettings.model_fields.keys() - {"min_region", "smoothing"})
    trained = workspace.add(
        train,
        Needs(2500 + 24e-6 * size, 60, 4, True),
        contents=contents,
        source=source,
        settings=settings,
        seed=config.seed,
        device=config.device,
    )
    treatment = treatment._replace(model_size=pixel_size, brightest=profile.high)
    model = Model(trained / "model.h5", trained.name, profile, treatment, fitted_by=trained)
    return plan_labelling(model, legend, marks, samples, config, problems, workspace, digests)
