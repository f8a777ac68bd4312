"""Which images are truly defective, and how well scores tell them from the good ones."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from texpipe.io.files import is_folder
from texpipe.io.folders import list_images, sample_of
from texpipe.io.layouts import labelled_from
from texpipe.io.manifest import Sample
from texpipe.io.pairing import companions
from texpipe.io.sheets import SHEET_SUFFIXES, read_rows

GOOD, DEFECTIVE = "good", "defective"
_WORDS = dict.fromkeys((GOOD, "ok", "normal", "pass", "false", "no", "0"), GOOD) | dict.fromkeys(
    (DEFECTIVE, "defect", "bad", "ng", "fail", "true", "yes", "1"), DEFECTIVE
)
_LEVELS = 1024  # To a unit of heat near the threshold. Pixels within one level count as ties.

Tally = list[tuple[int, int, int]]  # A level of heat, and how many good and flawed pixels have it.


def verdict_of(label: str) -> str:
    return _WORDS.get(label.casefold(), "")


def with_truth(samples: Sequence[Sample], truth: Path, problems: list[str]) -> list[Sample]:
    """From a sheet or the images' own folders, a `label` each. From masks, a `label_map`, or else the label good."""
    if truth.is_file() and truth.suffix.lower() in SHEET_SUFFIXES:
        rows = read_rows(truth, {"path", "label"}, problems, aliases={DEFECTIVE: "label"})
        listed = [sample_of(truth.parent / row["path"].replace("\\", "/"), row["label"]) for _, row in rows]
    else:
        images, files = {Path(sample.path).resolve() for sample in samples}, list_images(truth, problems)
        if masks := [path for path in files if path.resolve() not in images]:
            if is_folder(truth) or len(samples) > 1:
                root = truth if is_folder(truth) else truth.parent
                found = companions(samples, root, masks, "mask", problems, optional=len(samples))
            else:
                found = [str(truth.absolute())]
            if not any(found):
                problems.append(f"{truth}: no mask has the name of an image. Name each mask as its image.")
            pairs = zip(samples, found, strict=True)
            return [sample._replace(label_map=mask, label="" if mask else GOOD) for sample, mask in pairs]
        listed = [sample_of(path, path.parent.name) for path in files]
    labelled = labelled_from(samples, listed, truth, problems)
    unknown = {sample.label for sample in labelled if sample.label and not verdict_of(sample.label)}
    problems += [f"{truth}: the label {label!r} is neither good nor defective. Change it." for label in sorted(unknown)]
    return [sample._replace(label=verdict_of(sample.label)) for sample in labelled]


def tally(heat: np.ndarray, is_flaw: np.ndarray) -> Tally:
    """Pixels' heat and truth (n,), in a form that pools over any number of images."""
    levels = np.rint(np.arcsinh(heat) * _LEVELS).astype(np.int32)
    lowest = int(levels.min())
    counts = np.bincount(2 * (levels - lowest) + is_flaw, minlength=2 * (levels.max() - lowest + 1)).reshape(-1, 2)
    return [(lowest + level, good, flawed) for level, (good, flawed) in enumerate(counts.tolist()) if good or flawed]


def auroc(rows: np.ndarray) -> float | None:
    """From rows (n, 3) of a score and its counts of good and of flawed. None unless there are both."""
    ranks = np.unique(rows[:, 0], return_inverse=True)[1]
    good, flawed = (np.bincount(ranks, counts) for counts in rows[:, 1:].T)
    pairs = good.sum() * flawed.sum()
    return float(flawed @ (good.cumsum() - good / 2) / pairs) if pairs else None
