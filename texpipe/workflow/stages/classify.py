"""Stages of `classify` and `features`."""

from pathlib import Path
from typing import Any

import numpy as np

from texpipe.classification.classifier import TextureClassifier
from texpipe.classification.evaluation import HeldOut, cross_validate, metrics
from texpipe.classification.folds import Pieces
from texpipe.classification.tiles import Described, describe, strips_of
from texpipe.core.intensity import Profile
from texpipe.descriptors.base import InvariantColumns, make_descriptor
from texpipe.io.manifest import Sample
from texpipe.io.regions import Margin, read_samples
from texpipe.io.spreadsheets import write_csv
from texpipe.io.store import load_h5, read_json, save_h5, write_json


def describe_shard(
    shard: Path, descriptor: str, descriptor_settings: dict[str, Any], device: str, features: Path
) -> None:
    record = read_json(shard)
    images = read_samples((Sample(**image["sample"]) for image in record["images"]), Margin(*record["margin"]))
    described = describe(
        images,
        make_descriptor(descriptor, descriptor_settings, device),
        Profile(**record["profile"]),
        record["tile"],
        record["for_training"],
    )
    save_h5(features, "features", described._asdict())


def gather(
    examples: Path,
    shards: list[Path],
    descriptor: str,
    descriptor_settings: dict[str, Any],
    device: str,
    features: Path,
) -> None:
    record, parts, first = read_json(examples), [], 0
    for shard in shards:
        part = Described(**load_h5(shard, "features")[0])
        parts.append(part._replace(images=part.images + first))
        first = parts[-1].images[-1] + 1
    described = Described(*(np.concatenate(field) for field in zip(*parts, strict=True)))
    columns = {
        name: np.array([sample[field] for sample in record["samples"]])[described.images]
        for name, field in (("paths", "name"), ("labels", "label"))
    }
    made = make_descriptor(descriptor, descriptor_settings, device)
    settings = {
        "descriptor": descriptor,
        "descriptor_settings": made.settings(),
        "invariant_features": made.invariant_features(record["profile"]["channels"], record["side"]),
        "tile": record["tile"],
        "margin": record["margin"],
    }
    save_h5(features, "features", described._asdict() | columns, settings)


def export(features: Path, sheet: Path) -> None:
    arrays, settings = load_h5(features, "features")
    places = 2 if settings["tile"] else 0
    header = [
        "path",
        *["top", "left"][:places],
        *(f"f{index}" for index in range(arrays["features"].shape[1])),
    ]
    rows = zip(arrays["paths"].tolist(), arrays["corners"].tolist(), arrays["features"], strict=True)
    write_csv(sheet, header, ([path, *corner[:places], *values] for path, corner, values in rows))


def load_examples(examples: Path, features: Path) -> tuple[dict[str, Any], Described, np.ndarray, Pieces]:
    """The check's record with the features' settings, the features, the class names, and each row's origin."""
    arrays, settings = load_h5(features, "features")
    record = read_json(examples) | settings
    described = Described(*(arrays[name] for name in Described._fields))
    names, classes = np.unique(arrays["labels"], return_inverse=True)
    return (
        record,
        described,
        names,
        Pieces(classes, np.array(record["sources"])[described.images], described.images, strips_of(described)),
    )


def evaluate(examples: Path, features: Path, held_out: Path, predictions: Path, scores: Path) -> None:
    record, described, names, pieces = load_examples(examples, features)
    result = cross_validate(described, pieces, InvariantColumns(*record["invariant_features"]))
    summary = metrics(pieces, result, names) | {"tile": record["tile"]}
    columns = {
        "path": [record["samples"][image]["name"] for image in pieces.images[result.rows]],
        "label": names[pieces.classes[result.rows]].tolist(),
        "predicted": names[result.predicted].tolist(),
        "confidence": result.confidence.round(6).tolist(),
        "unfamiliar": result.unfamiliar.tolist(),
    }
    if pieces.in_lone_source().any():
        columns["top"], columns["left"] = described.corners[result.rows].T.tolist()
    save_h5(held_out, "held-out predictions", result._asdict())
    write_csv(predictions, list(columns), zip(*columns.values(), strict=True))
    write_json(scores, summary)


def fit(
    examples: Path,
    features: Path,
    descriptor: str,
    descriptor_settings: dict[str, Any],
    device: str,
    model: Path,
) -> None:
    record, described, names, _ = load_examples(examples, features)
    classifier = TextureClassifier(make_descriptor(descriptor, descriptor_settings, device), record["tile"])
    from texpipe.classification.plan import Plan

    classes = np.unique([sample["label"] for sample in record["samples"]], return_inverse=True)[1]
    plan = Plan(
        names, classes, np.array(record["sources"]), Profile(**record["profile"]), record["tile"], record["side"]
    )
    classifier.fit_described(described, plan).save(model)


def report(examples: Path, features: Path, held_out: Path, scores: Path, page: Path) -> None:
    from texpipe.report.classification import write_report

    record, described, names, pieces = load_examples(examples, features)
    side = record["tile"] if pieces.in_lone_source().any() else 0

    def picture(row: int) -> tuple[str, np.ndarray]:
        sample = Sample(**record["samples"][pieces.images[row]])
        ((image, _),) = read_samples([sample], Margin(*record["margin"]))
        top, left = described.corners[row]
        return sample.name, image[top : top + side, left : left + side] if side else image

    result = HeldOut(**load_h5(held_out, "held-out predictions")[0])
    write_report(page, read_json(scores), described.features, pieces.classes, result, names, picture)
