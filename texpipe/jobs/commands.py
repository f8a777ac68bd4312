"""Each job from its paths and settings. What is slow to import waits until there is work to do."""

import pkgutil
from collections.abc import Callable, Sequence
from pathlib import Path

from texpipe.core.errors import InputError
from texpipe.io.examples import classes_sheet
from texpipe.io.folders import output_stems, plain_images
from texpipe.io.layouts import find_examples, true_labels
from texpipe.io.manifest import Sample
from texpipe.jobs.config import JobConfig
from texpipe.jobs.inputs import Digests, with_masks, with_truth_maps
from texpipe.jobs.models import model_kind
from texpipe.jobs.runner import Job, Outline
from texpipe.jobs.steps import Workspace


def _planner(location: str, *arguments: object) -> Callable[[Workspace, Digests], Outline]:
    return lambda workspace, digests: pkgutil.resolve_name(f"texpipe.jobs.{location}")(*arguments, workspace, digests)


def _targets(roots: Sequence[Path], config: JobConfig, problems: list[str]) -> list[Sample]:
    """The images in `roots`, other than masks and truth that lie among them."""
    others = [Path(path).absolute() for path in (config.region.mask, config.segment.truth) if path]
    others = [other for other in others if not any(root.absolute().is_relative_to(other) for root in roots)]
    samples = plain_images(roots, problems)
    return [sample for sample in samples if not any(Path(sample.path).is_relative_to(other) for other in others)]


def _with_truth_maps(samples: list[Sample], truth: str | None, problems: list[str]) -> list[Sample]:
    return samples if truth is None else with_truth_maps(samples, Path(truth), problems)


def _segmentation_files(samples: Sequence[Sample], config: JobConfig) -> list[str]:
    """Those whose names are known before any image is opened."""
    names = [f"{folder}/{stem}.png" for stem in output_stems(samples) for folder in ("labels", "overlays")]
    names += ["scores.csv", "class_scores.csv"] if any(sample.label_map for sample in samples) else []
    return [*names, "classes.csv", "areas.csv", "report.html", *(["objects.csv"] if config.segment.objects else [])]


def classify_job(root: Path, config: JobConfig) -> Job:
    problems: list[str] = []
    samples = find_examples(root, problems, with_annotations=False)
    if any(sample.label_map for sample in samples):
        raise InputError(
            f"{root} holds images with label maps or masks, such as {samples[0].label_map}. To learn from label maps, "
            "use `texpipe segment`. To leave pixels out, move the masks to a folder of their own and pass --mask."
        )
    samples, sheet = with_masks(samples, config.region.mask, problems), classes_sheet(root, samples)
    products = ["model.h5", "features.h5", "predictions.csv", "metrics.json", "report.html"]
    plan = _planner("classify:plan_classify", samples, sheet, config, problems)
    # Other examples make another model, and so another job.
    return Job(f"classify {root.resolve()}", [root], samples, [sheet] if sheet else [], problems, products, plan)


def features_job(roots: Sequence[Path], config: JobConfig) -> Job:
    problems: list[str] = []
    samples = with_masks(_targets(roots, config, problems), config.region.mask, problems)
    plan = _planner("features:plan_features", samples, config, problems)
    return Job("features", roots, samples, [], problems, ["features.h5", "features.csv"], plan)


def segment_job(root: Path, roots: Sequence[Path], config: JobConfig) -> Job:
    """The test part of the examples, if they have one, is labelled and scored too."""
    problems: list[str] = []
    found = find_examples(root, problems)
    examples = [sample for sample in found if sample.split != "test"]
    tests = {Path(sample.path).resolve(): sample for sample in found if sample.split == "test"}
    targets = _with_truth_maps(_targets(roots, config, problems), config.segment.truth, problems)
    for index, sample in enumerate(targets if tests else []):
        test = tests.pop(Path(sample.path).resolve(), sample)
        targets[index] = (
            sample._replace(label_map=test.label_map, map_part=test.map_part) if not sample.label_map else sample
        )
    if not (targets := targets + list(tests.values())) and not problems:
        raise InputError(f"Name the images to segment, since {root} has no test folder.")
    samples = with_masks(examples + targets, config.region.mask, problems, cut_outs=len(examples))
    examples, targets, sheet = samples[: len(examples)], samples[len(examples) :], classes_sheet(root, examples)
    products = ["model.h5", "validation.csv", *_segmentation_files(targets, config)]
    plan = _planner("segment:plan_segment", examples, sheet, targets, config, problems)
    return Job(f"segment {root.resolve()}", [root, *roots], samples, [sheet] if sheet else [], problems, products, plan)


def _inspected(samples: list[Sample], config: JobConfig, problems: list[str]) -> tuple[list[Sample], list[str]]:
    """The images for a defect detector, and the files that it writes."""
    from texpipe.jobs.defects_truth import with_truth

    samples = with_truth(samples, Path(config.segment.truth), problems) if config.segment.truth else samples
    names = [name for stem in output_stems(samples) for name in (f"maps/{stem}.tif", f"overlays/{stem}.png")]
    return samples, [*names, "defects.csv", "flaws.csv", "metrics.json", "report.html"]


def defects_job(root: Path, roots: Sequence[Path], config: JobConfig) -> Job:
    from texpipe.jobs.defects_truth import DEFECTIVE, verdict_of

    problems: list[str] = []
    good = _targets([root], config, problems)
    problems += [
        f"{sample.name}: it is among the good images, but listed as {sample.label}. Remove it."
        for sample in good
        if verdict_of(sample.label) == DEFECTIVE
    ]
    good = with_masks(good, config.region.mask, problems, cut_outs=len(good))
    samples = with_masks(_targets(roots, config, problems), config.region.mask, problems)
    samples, products = _inspected(samples, config, problems)
    if not (good and samples) and not problems:
        raise InputError("Name some good images, and some to inspect.")
    plan = _planner("defects:plan_defects", good, samples, config, problems)
    products += ["model.h5", "good.csv"]
    return Job(f"defects {root.resolve()}", [root, *roots], good + samples, [], problems, products, plan)


def predict_job(model: Path, roots: Sequence[Path], config: JobConfig) -> Job:
    problems: list[str] = []
    kind, truth = model_kind(model), config.segment.truth
    samples = with_masks(_targets(roots, config, problems), config.region.mask, problems)
    if kind == "segmenter":
        samples = _with_truth_maps(samples, truth, problems)
        module, products = "label_plan", _segmentation_files(samples, config)
    elif config.segment.probabilities or config.segment.objects or config.segment.outlines:
        raise InputError(f"{model} is a {kind}, and --probabilities, --objects and --outlines are for segmenters.")
    elif kind == "detector":
        module, (samples, products) = "defects", _inspected(samples, config, problems)
    else:
        samples = true_labels(samples, Path(truth), problems) if truth else samples
        module, products = "judging", ["predictions.csv", "report.html", *(["metrics.json"] if truth else [])]
    plan = _planner(f"{module}:plan_prediction", model, samples, config, problems)
    return Job("predict", [model, *roots], samples, [model], problems, products, plan)
