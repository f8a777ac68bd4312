"""Checking a user's inputs, and writing down what the rules need to know about them.

Files under work/inputs are rewritten only when their content changes, which is what makes Snakemake rerun a stage.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from texpipe.classification.duplicates import pixel_digest, source_groups
from texpipe.classification.settings import shortest_side, tile_side
from texpipe.core.errors import InputError, refuse
from texpipe.core.intensity import Profile, training_problems
from texpipe.io.folders import output_stems
from texpipe.io.images import MAX_CLASSES
from texpipe.io.label_maps import (
    LabelRule,
    MapSummary,
    choose_coding,
    class_name,
    doubtful_maps,
    read_label_map,
    summarise_label_map,
    truth_indices,
)
from texpipe.io.manifest import Sample
from texpipe.io.regions import check_same_size
from texpipe.io.store import json_text, write_text
from texpipe.workflow.config import Config
from texpipe.workflow.inspection import Inspected, collect, inspect, spelling_problems, unfit_for

INPUTS = Path("work/inputs")
_SHARD_IMAGES = 600
_SHARD_PIXELS = 100_000_000

Records = dict[str, Any]


def write_records(work: Path, records: Records) -> None:
    for name, value in records.items():
        path, text = work / INPUTS / f"{name}.json", json_text(value)
        if not path.exists() or path.read_text("utf-8") != text:
            write_text(path, text)


def _shards(images: Sequence[Inspected], common: Records, stems: Sequence[str] = ()) -> Records:
    shards: list[list[Records]] = [[]]
    pixels = 0
    for index, image in enumerate(images):
        if len(shards[-1]) == _SHARD_IMAGES or pixels > _SHARD_PIXELS:
            shards.append([])
            pixels = 0
        sample = {"path": image.sample.path, "mask": image.sample.mask}
        if stems:
            sample |= {"name": image.sample.name, "label_map": image.sample.label_map}
        shards[-1].append({"sample": sample, "content": image.content} | ({"stem": stems[index]} if stems else {}))
        pixels += image.shape[0] * image.shape[1]
    sizes = [image.shape[0] * image.shape[1] * (image.shape[2] + 2) for image in images]
    overview = {"shards": len(shards), "largest": max(sizes), "total": sum(sizes)}
    return {"overview": overview} | {f"shard{index}": common | {"images": shard} for index, shard in enumerate(shards)}


def _inspect_training(
    samples: Sequence[Sample], config: Config, problems: list[str]
) -> tuple[list[Inspected], Profile]:
    images = inspect(samples, config.region.margin, problems)
    if not images:
        refuse(problems or ["There are no images."])
    facts = [image.facts for image in images]
    problems += training_problems(facts, [image.sample.name for image in images])
    return images, Profile.summarise(facts)


def _class_problems(samples: Sequence[Sample]) -> list[str]:
    labels = sorted({sample.label for sample in samples})
    lone = [f"There is only one class, {labels[0]!r} ({samples[0].name}). Add a second one."] * (len(labels) == 1)
    return lone + spelling_problems(labels)


def _examples(images: Sequence[Inspected], common: Records) -> Records:
    side = common["tile"] or shortest_side([image.facts for image in images])
    return common | {"samples": [image.sample._asdict() for image in images], "side": side}


def check_features(samples: Sequence[Sample], config: Config, problems: list[str]) -> Records:
    images, profile = _inspect_training(samples, config, problems)
    refuse(problems)
    common = {
        "profile": profile._asdict(),
        "margin": config.region.margin,
        "tile": 0 if config.classify.tile == "auto" else config.classify.tile,
        "for_training": False,
    }
    return _shards(images, common) | {"examples": _examples(images, common)}


def check_classify(samples: Sequence[Sample], config: Config, problems: list[str]) -> Records:
    images, profile = _inspect_training(samples, config, problems)
    problems += _class_problems(samples)
    names, classes = np.unique([image.sample.label for image in images], return_inverse=True)
    facts = [image.facts for image in images]
    sources = source_groups(classes, [image.sample.group for image in images], [image.likeness for image in images])
    side = tile_side(config.classify.tile, facts, classes, sources)
    for index, name in enumerate(names.tolist()):
        members = np.flatnonzero(classes == index)
        can_split = side and any(max(facts[member].height, facts[member].width) >= 2 * side for member in members)
        if len(set(sources[members])) == 1 and not can_split:
            problems.append(
                f"{images[members[0]].sample.name}: class {name!r} has a lone source (one image, group "
                "or set of copies), "
                "which is not cut into tiles. Add another image, or pass a --tile of at most half its side."
            )
    refuse(problems)
    common = {"profile": profile._asdict(), "margin": config.region.margin, "tile": side, "for_training": True}
    return _shards(images, common) | {"examples": _examples(images, common) | {"sources": sources}}


def _check_map(image: Inspected, rule: LabelRule) -> tuple[MapSummary, str]:
    codes = read_label_map(image.sample.label_map, rule)
    check_same_size(image.sample.label_map, codes.shape, image.sample, image.shape)
    return summarise_label_map(image.sample.label_map, codes), pixel_digest(codes[..., None].astype(np.float32), True)


def _check_truth(image: Inspected, rule: LabelRule, names: Sequence[str], by_name: bool) -> str:
    truth = truth_indices(image.sample.label_map, rule, names, by_name)
    check_same_size(image.sample.label_map, truth.shape, image.sample, image.shape)
    return pixel_digest(truth[..., None], True)


def check_targets(
    samples: Sequence[Sample],
    profile: Profile,
    names: Sequence[str],
    by_name: bool,
    config: Config,
    problems: list[str],
) -> Records:
    """Images to label, with their truth maps in `label_map`."""
    images = inspect(samples, config.region.margin, problems)
    problems += unfit_for(profile, images)
    truths = [sample.label_map for sample in samples if sample.label_map]
    coding = "colour" if by_name and any(name.startswith("#") for name in names) else choose_coding(truths)
    rule = LabelRule(coding, config.segment.unlabelled)
    for index, image in enumerate(images):
        if image.sample.label_map and names:
            images[index] = image._replace(
                content=f"{image.content}{collect(problems, _check_truth, image, rule, names, by_name)}"
            )
    refuse(problems)
    common = {"margin": config.region.margin, "rule": rule, "names": names, "by_name": by_name}
    return _shards(images, common, output_stems(samples))


def check_segment(samples: Sequence[Sample], targets: Sequence[Sample], config: Config, problems: list[str]) -> Records:
    images, profile = _inspect_training(samples, config, problems)
    has_maps = bool(samples[0].label_map)
    rule = LabelRule(choose_coding([sample.label_map for sample in samples if has_maps]), config.segment.unlabelled)
    contents = [image.content for image in images]
    if has_maps:
        maps = [collect(problems, _check_map, image, rule) for image in images]
        names = [
            class_name(code, rule.coding)
            for code in sorted({code for each in maps if each for code in each[0].classes})
        ]
        problems += doubtful_maps([each[0] for each in maps if each], rule)
        contents += [each[1] for each in maps if each]
        if not all(maps):
            names = []  # The truth can't be checked against half a list.
        elif len(names) < 2:
            problems.append(
                f"{Path(samples[0].label_map).parent}: the label maps hold {len(names)} classes. Label at least two."
            )
    else:
        names = sorted({sample.label for sample in samples})
        problems += _class_problems(samples)
    if len(names) > MAX_CLASSES:
        raise InputError(f"There are {len(names)} classes, and the limit is {MAX_CLASSES}.")
    examples = {
        "samples": [sample._replace(name="")._asdict() for sample in samples],
        "content": contents,
        "margin": config.region.margin,
        "rule": rule,
    }
    records = check_targets(targets, profile, names, has_maps, config, problems)
    records["overview"]["examples"] = sum(int(np.prod(image.shape[:2])) * (image.shape[2] + 2) for image in images)
    return records | {"examples": examples}
