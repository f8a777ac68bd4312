"""Applying a classifier to images, and writing down its verdicts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from texpipe.classification.duplicates import Likeness, find_sources
from texpipe.core.arrays import Array
from texpipe.core.errors import InputError, refuse
from texpipe.core.intensity import Facts
from texpipe.io.classes import Legend
from texpipe.io.files import composed
from texpipe.io.manifest import Sample
from texpipe.io.regions import Scan, Treatment, each_plane
from texpipe.io.spreadsheets import write_csv
from texpipe.io.store import write_json
from texpipe.jobs.config import JobConfig
from texpipe.jobs.describing import shard_needs
from texpipe.jobs.inputs import Digests, inspect, shards
from texpipe.jobs.models import legend_of, load
from texpipe.jobs.runner import Outline, Summary
from texpipe.jobs.steps import PRODUCTS, Needs, Workspace, record_of
from texpipe.measurement.classes import accuracy_metrics
from texpipe.report.classification import Judgement, classification_sections
from texpipe.report.page import write_page

_TEST_SET = (
    "The model was fitted without these images. Those that are copies or crops of each other, or share a group, "
    "count once in the interval."
)


class Verdicts(NamedTuple):
    predicted: Array
    confidence: Array
    unfamiliar: Array


def write_judgement(folder: Path, judgement: Judgement, treatment: Treatment, notice: str) -> Summary:
    names, scores = np.array([each.name for each in judgement.legend]), judgement.scores
    columns: dict[str, list[Any]] = {"path": [sample.name for sample in judgement.samples]}
    if judgement.truth is not None:
        columns["label"] = names[judgement.truth].tolist()
    columns["predicted"], columns["confidence"] = (
        names[judgement.predicted].tolist(),
        judgement.confidence.round(6).tolist(),
    )
    columns["unfamiliar"] = judgement.unfamiliar.tolist()
    if judgement.corners is not None:
        columns["top"], columns["left"] = judgement.corners.T.tolist()
    write_csv(folder / "predictions.csv", list(columns), zip(*columns.values(), strict=True))

    def picture(row: int) -> np.ndarray:
        image = Scan(judgement.samples[row], treatment).whole().image
        if judgement.corners is None or scores is None:
            return image
        top, left = judgement.corners[row]
        return image[top : top + scores["tile"], left : left + scores["tile"]]

    write_page(folder / "report.html", "Texture classification", classification_sections(judgement, picture), notice)
    lines = []
    if scores:
        write_json(folder / "metrics.json", scores)
        low, high = scores["interval"]
        lines.append(
            f"Accuracy: {scores['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}), by {scores['protocol']}"
        )
        if scores.get("left_out"):
            lines.append(f"{scores['left_out']} test images share a source with training images, and are not scored.")
    if judgement.features is None and (count := judgement.unfamiliar.sum()):
        lines.append(f"{count} of {len(judgement.samples)} images are unlike every class; see the column 'unfamiliar'.")
    return Summary(lines, notice)


def judge(_: Path, model: Path, samples: list[Sample], treatment: Treatment, device: str) -> Verdicts:
    classifier = load(model, device)
    probabilities, unfamiliar = classifier.judge(
        Scan(sample, treatment, classifier.mask_).whole() for sample in samples
    )
    return Verdicts(probabilities.argmax(axis=1), probabilities.max(axis=1), unfamiliar)


def summarise(
    folder: Path, model: Path, parts: list[Path], samples: list[Sample], sources: list[int], treatment: Treatment
) -> Summary:
    """With `sources`, the samples' labels are their truth; -1 keeps one from being scored."""
    classifier = load(model, "cpu")
    legend = legend_of(classifier)
    verdicts = Verdicts(*map(np.concatenate, zip(*(record_of(part, Verdicts) for part in parts), strict=True)))
    judgement = Judgement(samples, legend, *verdicts)
    if sources:
        index_of = {each.name: index for index, each in enumerate(legend)}
        truth, is_scored = np.array([index_of[sample.label] for sample in samples]), np.array(sources) >= 0
        independent = len(set(sources) - {-1})
        predicted, confidence = verdicts.predicted[is_scored], verdicts.confidence[is_scored]
        scores = accuracy_metrics(truth[is_scored], predicted, confidence, np.array(list(index_of)), independent)
        scores |= {"protocol": "test set", "protocol_description": _TEST_SET, "tile": classifier.tile_}
        scores |= {"images": is_scored.sum(), "sources": independent, "left_out": (~is_scored).sum()}
        judgement = judgement._replace(truth=truth, scores=scores)
    return write_judgement(folder / PRODUCTS, judgement, treatment, classifier.notice_)


def plan_judging(
    workspace: Workspace,
    model: Path,
    after: list[Path],
    model_digest: str,
    samples: Sequence[Sample],
    sizes: Sequence[int],
    sources: list[int],
    treatment: Treatment,
    device: str,
    digests: Digests,
) -> None:
    parts = [
        workspace.add(
            judge,
            shard_needs(sizes[part]),
            after,
            [model_digest, digests.of(samples[part])],
            model=model,
            samples=samples[part],
            treatment=treatment,
            device=device,
        )
        for part in shards(sizes)
    ]
    workspace.add(
        summarise,
        Needs(1200),
        parts,
        model=model,
        parts=parts,
        samples=samples,
        sources=sources,
        treatment=treatment,
    )


def _with_class_names(samples: Sequence[Sample], legend: Legend, problems: list[str]) -> list[Sample]:
    names = {composed(each.name).casefold(): each.name for each in legend} | {each.name: each.name for each in legend}
    found = [names.get(sample.label) or names.get(sample.label.casefold(), "") for sample in samples]
    problems += [
        f"The true label {sample.label!r} is none of the model's classes: "
        f"{', '.join(each.name for each in legend[:20])}."
        for sample, name in zip(samples, found, strict=True)
        if sample.label and not name
    ]
    return [sample._replace(label=name) for sample, name in zip(samples, found, strict=True)]


def plan_prediction(
    model: Path,
    samples: Sequence[Sample],
    config: JobConfig,
    problems: list[str],
    workspace: Workspace,
    digests: Digests,
) -> Outline:
    classifier, has_truth = load(model, "cpu"), bool(config.segment.truth)
    treatment = config.treatment(classifier)
    samples = [plane for sample in samples for plane in each_plane(sample)]
    samples = _with_class_names(samples, legend_of(classifier), problems) if has_truth else samples

    def look(sample: Sample) -> tuple[int, Likeness | None]:
        region = Scan(sample, treatment, classifier.mask_).whole()
        facts = Facts.of(region.image, region.mask)
        if problem := classifier.profile_.problem(facts):
            raise InputError(f"{sample.name}: {problem}")
        return facts.size, Likeness.of(region.image, region.mask, facts.channels == 1) if has_truth else None

    seen = [each for _, each in inspect(samples, look, problems)]
    refuse(problems)
    sources = []
    if has_truth:
        classes = np.unique([sample.label for sample in samples], return_inverse=True)[1]
        likenesses = [each for _, each in seen if each]
        sources = find_sources(classes, [sample.group for sample in samples], likenesses)[0].tolist()
    digest = digests[str(model)]
    plan_judging(
        workspace,
        model.absolute(),
        [],
        digest,
        samples,
        [size for size, _ in seen],
        sources,
        treatment,
        config.device,
        digests,
    )
    return Outline(digest)
