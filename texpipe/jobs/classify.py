"""The steps of `classify`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from texpipe.classification.classifier import TextureClassifier
from texpipe.classification.duplicates import Likeness, find_sources
from texpipe.classification.evaluation import metrics
from texpipe.classification.plan import Plan, plan_training
from texpipe.classification.settings import ClassifierSettings
from texpipe.core.errors import refuse
from texpipe.core.intensity import Facts, training_problems
from texpipe.descriptors.base import make_descriptor
from texpipe.io.classes import read_classes
from texpipe.io.examples import named_classes
from texpipe.io.layouts import lone_class
from texpipe.io.manifest import Sample
from texpipe.io.regions import Scan, Treatment, each_plane
from texpipe.jobs.config import JobConfig
from texpipe.jobs.describing import join_shards, masked_images, save_features, save_shard, shard_needs
from texpipe.jobs.inputs import Digests, at_common_size, inspect, shards, shared_mask
from texpipe.jobs.judging import plan_judging, write_judgement
from texpipe.jobs.runner import Outline, Summary
from texpipe.jobs.steps import PRODUCTS, Needs, Workspace, record_of
from texpipe.report.classification import Judgement


class Checked(NamedTuple):
    plan: Plan
    sizes: list[int]  # Of the training images, then of the test images.
    test_sources: list[int]  # -1 for a test image that shares its source with a training image.


def _classifier(settings: ClassifierSettings, device: str) -> TextureClassifier:
    return TextureClassifier(
        make_descriptor(settings.descriptor, settings.descriptor_settings, device), settings.tile, device
    )


def _look(image: np.ndarray, mask: np.ndarray | None) -> tuple[Facts, Likeness]:
    facts = Facts.of(image, mask)
    return facts, Likeness.of(image, mask, facts.channels == 1)


def _lone_sources(samples: Sequence[Sample], facts: Sequence[Facts], plan: Plan) -> list[str]:
    return [
        f"{samples[at].name}: class {samples[at].label!r} has a lone source (one image, or a set of copies or "
        "overlapping crops), which is not cut into tiles. Add another image, or pass a --tile of at most half its side."
        for at in plan.unsplittable(facts)
    ]


def check(
    _: Path, samples: list[Sample], treatment: Treatment, settings: ClassifierSettings, problems: list[str]
) -> Checked:
    """`samples` are the training images, then the test images."""
    seen = inspect(samples, lambda sample: _look(*Scan(sample, treatment).whole()), problems)
    refuse([] if seen else problems)
    unfit = training_problems([facts for _, (facts, _) in seen], [sample.name for sample, _ in seen])
    problems += unfit + lone_class([sample for sample in samples if sample.split != "test"])
    # The others are checked further, so that one message has all the problems.
    culprits = {problem.partition(": ")[0] for problem in unfit}
    usable = [(sample, *each) for sample, each in seen if sample.name not in culprits]
    refuse(problems if len({sample.label for sample, _, _ in usable if sample.split != "test"}) < 2 else [])
    samples, facts, likenesses = map(list, zip(*usable, strict=True))
    count = sum(sample.split != "test" for sample in samples)
    labels, groups = [sample.label for sample in samples], [sample.group for sample in samples]
    descriptor = make_descriptor(settings.descriptor, settings.descriptor_settings, "cpu")
    plan = plan_training(facts[:count], likenesses[:count], labels[:count], groups[:count], settings.tile, descriptor)
    sizes = [each.size for each in facts]
    if count == len(samples):
        refuse(problems + _lone_sources(samples, facts, plan))
        return Checked(plan, sizes, [])
    problems += [
        f"The class {name!r} is only among the test images. Add training images of it."
        for name in set(labels) - set(labels[:count])
    ]
    sources = find_sources(np.unique(labels, return_inverse=True)[1], groups, likenesses)[0]
    tested = np.where(np.isin(sources[count:], sources[:count]), -1, sources[count:])
    refuse(
        problems
        + (
            []
            if tested.max() >= 0
            else ["Every test image is a copy, crop or group mate of a training image. Add new ones."]
        )
    )
    return Checked(plan, sizes, tested.tolist())


def describe(
    folder: Path, samples: list[Sample], treatment: Treatment, plan: Plan, settings: ClassifierSettings, device: str
) -> None:
    save_shard(folder, _classifier(settings, device).describe(masked_images(samples, treatment), plan))


def fit(
    folder: Path,
    checked: Path,
    parts: list[Path],
    samples: list[Sample],
    treatment: Treatment,
    settings: ClassifierSettings,
    sheet: Path | None,
) -> str:
    """Returns the model's notice."""
    plan, described = record_of(checked, Checked).plan, join_shards(parts)
    model = _classifier(settings, "cpu").fit_described(described, plan)
    model.margin_, model.mask_, model.pixel_size_ = treatment.margin, shared_mask(samples), treatment.model_size
    model.legend_ = named_classes(samples, read_classes(sheet) if sheet else ())
    model.save(folder / PRODUCTS / "model.h5")
    invariant = model.descriptor_.invariant_features(plan.profile.channels, plan.side)
    save_features(
        folder / PRODUCTS / "features.h5",
        described,
        samples,
        model.descriptor_,
        invariant_features=invariant,
        tile=plan.tile,
        margin=treatment.margin,
    )
    return model.notice_


def evaluate(
    folder: Path,
    checked: Path,
    parts: list[Path],
    fitted: Path,
    samples: list[Sample],
    treatment: Treatment,
    settings: ClassifierSettings,
    sheet: Path | None,
) -> Summary:
    plan, described = record_of(checked, Checked).plan, join_shards(parts)
    held_out, pieces = _classifier(settings, "cpu").cross_validate(described, plan), plan.pieces(described)
    rows, is_by_area = held_out.rows, pieces.in_lone_source().any()
    judgement = Judgement(
        [samples[image] for image in pieces.images[rows]],
        named_classes(samples, read_classes(sheet) if sheet else ()),
        held_out.predicted,
        held_out.confidence,
        held_out.unfamiliar,
        truth=pieces.classes[rows],
        scores=metrics(pieces, held_out, plan.names) | {"tile": plan.tile},
        corners=described.corners[rows] if is_by_area else None,
        features=(described.features, pieces.classes),
    )
    return write_judgement(folder / PRODUCTS, judgement, treatment, record_of(fitted, str))


def plan_classify(
    samples: Sequence[Sample],
    sheet: Path | None,
    config: JobConfig,
    problems: list[str],
    workspace: Workspace,
    digests: Digests,
) -> Outline:
    treatment = at_common_size(samples, config.treatment())
    samples = [plane for sample in samples for plane in each_plane(sample)]
    training, tests = (
        [sample for sample in samples if (sample.split == "test") == is_test] for is_test in (False, True)
    )
    common: dict[str, Any] = {"treatment": treatment, "settings": config.classify}
    checked = workspace.now(check, digests.of(training + tests), samples=training + tests, problems=problems, **common)
    plan, sizes, test_sources = record_of(checked, Checked)
    # Without the lists that grow with the set, a shard stays valid while other shards change.
    bare = plan._replace(
        names=plan.names[:0], classes=plan.classes[:0], sources=plan.sources[:0], repeats=plan.repeats[:0]
    )
    parts = [
        workspace.add(
            describe,
            shard_needs(sizes[part]),
            contents=digests.of(training[part]),
            samples=training[part],
            plan=bare,
            device=config.device,
            **common,
        )
        for part in shards(sizes[: len(training)])
    ]
    rows = sum(sizes) // plan.tile**2 if plan.tile else len(samples)
    needs = Needs(1200 + 0.1 * rows, 10 + rows / 2000, 4)
    common |= {
        "checked": checked,
        "parts": parts,
        "samples": training,
        "sheet": sheet,
        "contents": sheet and digests[str(sheet)],
    }
    fitted = workspace.add(fit, needs, parts, **common)
    if tests:
        treatment = treatment._replace(brightest=plan.profile.high)
        plan_judging(
            workspace,
            fitted / PRODUCTS / "model.h5",
            [fitted],
            "",
            tests,
            sizes[len(training) :],
            test_sources,
            treatment,
            config.device,
            digests,
        )
    else:
        workspace.add(evaluate, needs, [fitted], fitted=fitted, **common)
    return Outline(fitted.name)
