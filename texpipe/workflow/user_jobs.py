"""The commands on people's own images: find the files, check them, run the rules, publish the results."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

from texpipe.io.files import fingerprint
from texpipe.io.folders import (
    companions,
    labelled_images,
    output_stems,
    plain_images,
    segmentation_examples,
)
from texpipe.io.manifest import Sample
from texpipe.io.store import write_text
from texpipe.workflow import user_inputs
from texpipe.workflow.code_hash import code_hash
from texpipe.workflow.config import Config
from texpipe.workflow.inspection import with_fitting_masks, with_masks
from texpipe.workflow.launcher import is_informative, run_workflow
from texpipe.workflow.ownership import WORK, Ledger, check_apart
from texpipe.workflow.session import lock_folder

STAGING = "results"
# Two rules can't make the same file.
_STAGED_AS = {
    ("classify", "model.h5"): "classifier.h5",
    ("classify", "report.html"): "classification.html",
    ("segment", "model.h5"): "segmenter.h5",
    ("segment", "report.html"): "segmentation.html",
}


def files_of(samples: Sequence[Sample]) -> list[str]:
    return [path for sample in samples for path in (sample.path, sample.mask, sample.label_map) if path]


def extra_inputs(config: Config) -> list[Path]:
    return [Path(path) for path in (config.region.mask, config.segment.truth) if path]


def find_targets(roots: Sequence[Path], config: Config, problems: list[str]) -> list[Sample]:
    samples = with_masks(plain_images(roots, problems), config.region.mask, problems)
    if config.segment.truth is None:
        return samples
    truths = companions(samples, Path(config.segment.truth), "truth map", problems)
    return [sample._replace(label_map=truth) for sample, truth in zip(samples, truths, strict=True)]


def segmentation_files(samples: Sequence[Sample], config: Config) -> list[str]:
    patterns = ["labels/{}.png", "overlays/{}.png", *["probabilities/{}.h5"] * config.segment.probabilities]
    names = [pattern.format(stem) for stem in output_stems(samples) for pattern in patterns]
    return [*names, "classes.csv", "areas.csv", *["scores.csv"] * bool(config.segment.truth), "report.html"]


def _run(
    job: str,
    roots: Sequence[Path],
    samples: Sequence[Sample],
    problems: list[str],
    check: Callable[[], user_inputs.Records],
    products: Sequence[str],
    config: Config,
    options: Sequence[str],
) -> None:
    output, files = Path(config.output), files_of(samples)
    work = output / WORK
    check_apart(output, [*roots, *extra_inputs(config)], files)
    # Other examples make another model, and so another job.
    owner = job if job == "features" else f"{job} {roots[0].resolve()}"
    Ledger(output, owner, roots).check_free(products)
    # Decoding every image again is spared when no file, setting or check has changed.
    state = [
        samples,
        fingerprint(path for path in files if Path(path).exists()),
        config.region,
        config.classify.tile,
        config.segment.unlabelled,
    ]
    state_text = hashlib.sha256(repr([job, state, code_hash("texpipe.workflow.user_inputs:*")]).encode()).hexdigest()
    checked = work / "checked.txt"

    def is_current() -> bool:
        return not problems and checked.exists() and checked.read_text() == state_text

    records = None if is_current() else check()
    with lock_folder(work):
        if not is_current():
            checked.unlink(missing_ok=True)
            user_inputs.write_records(work, records or check())
            write_text(checked, state_text)
        run_workflow(config, work, [job], options)
        if not is_informative(options):
            staged = {name: work / STAGING / _STAGED_AS.get((job, name), name) for name in products}
            Ledger(output, owner, roots).publish(staged)


def classify(root: Path, config: Config, options: Sequence[str]) -> None:
    problems: list[str] = []
    samples = with_masks(labelled_images(root, problems), config.region.mask, problems)
    products = ["model.h5", "features.h5", "predictions.csv", "metrics.json", "report.html"]
    _run(
        "classify",
        [root],
        samples,
        problems,
        lambda: user_inputs.check_classify(samples, config, problems),
        products,
        config,
        options,
    )


def features(roots: Sequence[Path], config: Config, options: Sequence[str]) -> None:
    problems: list[str] = []
    samples = with_masks(plain_images(roots, problems), config.region.mask, problems)
    products = ["features.h5", "features.csv"]
    _run(
        "features",
        roots,
        samples,
        problems,
        lambda: user_inputs.check_features(samples, config, problems),
        products,
        config,
        options,
    )


def segment(root: Path, roots: Sequence[Path], config: Config, options: Sequence[str]) -> None:
    problems: list[str] = []
    examples = with_fitting_masks(segmentation_examples(root, problems), config.region.mask)
    targets = find_targets(roots, config, problems)
    products = ["model.h5", *segmentation_files(targets, config)]

    def check() -> user_inputs.Records:
        return user_inputs.check_segment(examples, targets, config, problems)

    _run("segment", [root, *roots], [*examples, *targets], problems, check, products, config, options)
