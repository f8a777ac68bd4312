"""The steps of `defects`, and of `predict` with a detector."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from scipy import ndimage

from texpipe.core.errors import InputError
from texpipe.core.intensity import Facts, Profile
from texpipe.core.progress import progress_bar
from texpipe.detection.settings import DetectorSettings
from texpipe.io.folders import output_stems
from texpipe.io.images import write_png
from texpipe.io.manifest import Sample
from texpipe.io.maps import Mask
from texpipe.io.regions import Region, Scan, Treatment, each_plane, nearest
from texpipe.io.source import WHOLE
from texpipe.io.spreadsheets import write_csv
from texpipe.io.store import atomic, write_json, write_text
from texpipe.jobs.applying import Application, Model
from texpipe.jobs.config import JobConfig
from texpipe.jobs.defects_truth import DEFECTIVE, Tally, auroc, tally
from texpipe.jobs.describing import shard_needs
from texpipe.jobs.features import check
from texpipe.jobs.inputs import Digests, at_common_size, shared_mask
from texpipe.jobs.models import load
from texpipe.jobs.runner import Outline, Summary
from texpipe.jobs.steps import PRODUCTS, Needs, Workspace, finish, is_done, record_of
from texpipe.measurement.objects import measure_objects
from texpipe.report.defects import Inspected, card_picture, defect_sections, heat_overlay, rate_line
from texpipe.report.page import write_page
from texpipe.report.sections import Card

_CARD = "card.txt"
_FAR_LARGER = 2
_SMALL = 1 << 21  # Values, of an image that may be in memory beside others.
_FLAW_COLUMNS = (
    *("path", "flaw", "score", "pixels", "area", "equivalent_diameter", "major_axis", "minor_axis", "orientation"),
    *("centre_x", "centre_y", "touches_edge", "unit"),
)


def learn(
    folder: Path, samples: list[Sample], treatment: Treatment, settings: DetectorSettings, seed: int, device: str
) -> list[Card]:
    """Returns pictures of the good images that seem to have a flaw."""
    from texpipe.detection.detector import DefectDetector

    def read(index: int) -> Region:
        return Scan(samples[index], treatment).whole()

    detector = DefectDetector(**settings.model_dump(), random_state=seed, device=device)
    detector.fit_reading(read, [sample.group for sample in samples])
    detector.margin_, detector.mask_ = treatment.margin, shared_mask(samples)
    detector.pixel_size_ = treatment.model_size
    detector.save(folder / PRODUCTS / "model.h5")
    rows = (
        (sample.name, round(score, 4), index in detector.suspects_)
        for index, (sample, score) in enumerate(zip(samples, detector.held_out_scores_.tolist(), strict=True))
    )
    write_csv(folder / PRODUCTS / "good.csv", ["path", "score", "suspect"], rows)
    cards = []
    for index in detector.suspects_.tolist():
        finding = detector.examine(*(region := read(index)))
        picture = card_picture(heat_overlay(region.image, finding.heat), finding.worst, finding.nearest)
        cards.append(Card(picture=picture, caption=samples[index].name))
    return cards


def _flaws(heat: np.ndarray, scan: Scan, unit: str) -> list[dict[str, Any]]:
    if not (is_flaw := heat > 0).any():
        return []
    size = scan.pixel_size if scan.source.place or not scan.pixel_size else scan.pixel_size.to(unit)
    table = measure_objects(is_flaw, size).rename(columns={"object": "flaw"})
    # Both number the objects by their first pixel, row by row.
    numbers, count = ndimage.label(is_flaw, np.ones((3, 3)))
    table["score"] = ndimage.maximum(heat[is_flaw], numbers[is_flaw], np.arange(1, count + 1)).astype(float).round(4)
    return table[list(_FLAW_COLUMNS[1:])].fillna(0).to_dict("records")


def _true_flaws(scan: Scan) -> np.ndarray:
    return Mask(scan.sample.label_map, scan.frame).kept(scan.sample.plane or 0, WHOLE)


def examine(
    _: Path,
    model: Path,
    images: list[tuple[Sample, str, Path]],
    treatment: Treatment,
    unit: str,
    has_masks: bool,
    device: str,
    are_small: bool,
) -> None:
    """Each image has a folder of its own, so that a killed run goes on where it was."""
    from texpipe.core.workers import side_by_side

    detector = load(model, device)

    def one(image: tuple[Sample, str, Path]) -> None:
        sample, stem, folder = image
        scan = Scan(sample, treatment, detector.mask_)
        region = scan.read(sample.plane or 0)
        try:
            finding = detector.examine(*(zoomed := region.zoomed(scan.zoom)))
        except InputError as error:
            raise InputError(f"{sample.name}: {error}") from None
        heat = nearest(finding.heat, scan.shape)
        with atomic(folder / PRODUCTS / "maps" / f"{stem}.tif") as temporary:
            tifffile.imwrite(temporary, heat)
        write_png(folder / PRODUCTS / "overlays" / f"{stem}.png", overlay := heat_overlay(region.image, heat))
        write_text(folder / _CARD, card_picture(overlay, finding.worst, finding.nearest))
        truth, counts = sample.label == DEFECTIVE if sample.label else None, []
        if has_masks:
            kept = np.ones(scan.shape, bool) if region.mask is None else region.mask
            is_flaw = (_true_flaws(scan) if sample.label_map else np.zeros(scan.shape, bool))[kept]
            truth, counts = bool(is_flaw.any()), tally(heat[kept], is_flaw)
        is_larger = zoomed.image[..., 0].size > _FAR_LARGER * detector.threshold_.area
        finish(folder, (Inspected(sample.name, finding.score, _flaws(heat, scan, unit), is_larger, truth), counts))
        bar.advance(task)

    pending = [each for each in images if not is_done(each[2])]
    with progress_bar() as bar:
        task = bar.add_task("images", total=len(pending))
        if are_small:
            side_by_side(one, pending)
        else:
            for image in pending:
                one(image)


def _metrics(results: Sequence[Inspected], counts: Tally) -> tuple[dict[str, Any], str]:
    scores, truth = np.array([each.score for each in results]), np.array([each.truth for each in results])
    metrics = {
        "image_auroc": auroc(np.column_stack([scores, ~truth, truth])),
        "pixel_auroc": auroc(np.array(counts)) if counts else None,
        "defective": int(truth.sum()),
        "misses": int((scores[truth] <= 0).sum()),
        "good": int((~truth).sum()),
        "false_alarms": int((scores[~truth] > 0).sum()),
    }
    areas = [f"{area:.1%} per {kind}" for kind in ("image", "pixel") if (area := metrics[f"{kind}_auroc"]) is not None]
    line = "Missed {misses} of {defective} defective images, and flagged {false_alarms} of {good} good ones."
    return metrics, line.format(**metrics) + (f" AUROC: {', '.join(areas)}." if areas else "")


def summarise(folder: Path, model: Path, fitted: Path | None, images: list[Path], unmasked: int) -> Summary:
    detector, out = load(model, "cpu"), folder / PRODUCTS
    records = [record_of(image, tuple[Inspected, Tally]) for image in images]
    results, suspects = [result for result, _ in records], record_of(fitted, list[Card]) if fitted else []
    has_truth = results[0].truth is not None
    header = ["path", "score", "defective", "flaws", *(["truth"] if has_truth else [])]
    rows = ((each.name, each.score, each.score > 0, len(each.flaws), each.truth)[: len(header)] for each in results)
    write_csv(out / "defects.csv", header, rows)
    flaws = ([each.name, *flaw.values()] for each in results for flaw in each.flaws)
    write_csv(out / "flaws.csv", _FLAW_COLUMNS, flaws)
    threshold = detector.threshold_
    lines = [
        f"{sum(each.score > 0 for each in results)} of {len(results)} images are defective.",
        rate_line(threshold, detector.false_alarm_rate),
    ]
    if larger := sum(each.is_larger for each in results):
        lines.append(f"{larger} images are far larger than any good one, so that rate is only an estimate for them.")
    if suspects:
        lines.append(
            f"These good images seem flawed, and were left out: {', '.join(each.caption for each in suspects)}."
        )
    scores: dict[str, Any] = {}
    if has_truth:
        scores, line = _metrics(results, [row for _, counts in records for row in counts])
        lines.append(line + (f" The {unmasked} images without a mask count as good." if unmasked else ""))
    rates = {"false_alarm_rate": threshold.rate, "interval": threshold.interval, "sources": threshold.sources}
    write_json(out / "metrics.json", rates | scores)
    sections = defect_sections(results, lambda index: (images[index] / _CARD).read_text(), lines, suspects, scores)
    write_page(out / "report.html", "Defects", sections, detector.notice_)
    return Summary(lines, detector.notice_)


def _plan_examining(
    model: Model,
    files: Sequence[Sample],
    config: JobConfig,
    problems: list[str],
    workspace: Workspace,
    digests: Digests,
) -> Outline:
    has_masks = any(sample.label_map for sample in files)
    how = {"treatment": model.treatment, "unit": config.segment.unit, "has_masks": has_masks, "device": config.device}
    planes = [
        (plane, stem if plane.plane is None else f"{stem}#{plane.plane}")
        for sample, stem in zip(files, output_stems(files), strict=True)
        for plane in each_plane(sample)
    ]
    application = Application(model, how, planes, workspace, digests)

    def look(sample: Sample) -> int:
        facts = Facts.of(*(scan := Scan(sample, model.treatment, model.usual_mask)).whole())
        if problem := model.profile.problem(facts):
            raise InputError(f"{sample.name}: {problem}")
        if sample.label_map:
            _true_flaws(scan)
        return facts.size

    sizes = application.inspect(look, problems)
    after = application.add_shards(examine, sizes, shard_needs, are_small=max(sizes, default=0) <= _SMALL, **how)
    workspace.add(
        summarise,
        Needs(1500),
        after,
        model=model.path,
        fitted=model.fitted_by,
        images=application.folders,
        unmasked=sum(not sample.label_map for sample, _ in planes) if has_masks else 0,
    )
    return application.outline


def plan_defects(
    good: Sequence[Sample],
    samples: Sequence[Sample],
    config: JobConfig,
    problems: list[str],
    workspace: Workspace,
    digests: Digests,
) -> Outline:
    good = [plane for sample in good for plane in each_plane(sample)]
    treatment, contents = at_common_size(good, config.treatment()), digests.of(good)
    source: dict[str, Any] = {"samples": good, "treatment": treatment}
    checked = workspace.now(check, contents, problems=problems, **source)
    facts = record_of(checked, list[Facts])
    profile, needs = Profile.summarise(facts), shard_needs([each.size for each in facts])
    needs = needs._replace(megabytes=needs.megabytes + 1000)
    fitted = workspace.add(
        learn, needs, contents=contents, settings=config.defects, seed=config.seed, device=config.device, **source
    )
    treatment = treatment._replace(brightest=profile.high)
    model = Model(fitted / PRODUCTS / "model.h5", fitted.name, profile, treatment, fitted_by=fitted)
    return _plan_examining(model, samples, config, problems, workspace, digests)


def plan_prediction(
    path: Path,
    samples: Sequence[Sample],
    config: JobConfig,
    problems: list[str],
    workspace: Workspace,
    digests: Digests,
) -> Outline:
    model = Model.saved(path, load(path, "cpu"), config, digests)
    return _plan_examining(model, samples, config, problems, workspace, digests)
