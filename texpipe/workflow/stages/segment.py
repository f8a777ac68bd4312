"""Stages of `segment`."""

from pathlib import Path
from typing import Any

import numpy as np

from texpipe.io.label_maps import LabelRule, class_name, read_label_map
from texpipe.io.manifest import Sample
from texpipe.io.regions import Margin, read_samples
from texpipe.io.store import load_h5, read_json, write_json
from texpipe.workflow.stages.labelling import label_images, summarise_labels


def train(examples: Path, settings: dict[str, Any], seed: int, device: str, key: str, model: Path) -> None:
    from texpipe.segmentation.segmenter import TextureSegmenter

    record = read_json(examples)
    samples, rule = [Sample(**sample) for sample in record["samples"]], LabelRule(*record["rule"])
    images, masks = zip(*read_samples(samples, Margin(*record["margin"])), strict=True)
    labels = [read_label_map(sample.label_map, rule) if sample.label_map else sample.label for sample in samples]
    segmenter = TextureSegmenter(**settings, random_state=seed, device=device)
    segmenter.fit(images, labels, masks, checkpoint=Path("work", f"checkpoint-{key}.h5"))
    if segmenter.from_maps_ and rule.coding == "colour":
        segmenter.classes_ = np.array([class_name(code, rule.coding) for code in segmenter.classes_])
    segmenter.save(model)
    for checkpoint in Path("work").glob("checkpoint-*.h5"):
        checkpoint.unlink()


def label(model: Path, shard: Path, probabilities: bool, device: str, results: Path) -> None:
    """The pictures go beside the model. They are not declared outputs, since users' names may hold braces."""
    from texpipe.segmentation.segmenter import TextureSegmenter

    segmenter = TextureSegmenter.restore(*load_h5(model, "segmenter"), device)
    write_json(results, label_images(segmenter, read_json(shard), probabilities, model.parent))


def summarise(model: Path, results: list[Path], pixel_size: float | None, unit: str, page: Path) -> None:
    names = [str(name) for name in load_h5(model, "segmenter")[0]["classes"]]
    summarise_labels([result for path in results for result in read_json(path)], names, pixel_size, unit, page)
