"""The steps of `features`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from texpipe.classification import tiles
from texpipe.classification.settings import ClassifierSettings, shortest_side
from texpipe.core.errors import refuse
from texpipe.core.intensity import Facts, Profile, training_problems
from texpipe.descriptors.base import Descriptor, make_descriptor
from texpipe.io.manifest import Sample
from texpipe.io.regions import Scan, Treatment, each_plane
from texpipe.io.spreadsheets import write_csv
from texpipe.jobs.config import JobConfig
from texpipe.jobs.describing import join_shards, masked_images, save_features, save_shard, shard_needs
from texpipe.jobs.inputs import Digests, inspect, shards
from texpipe.jobs.runner import Outline, Summary
from texpipe.jobs.steps import PRODUCTS, Needs, Workspace, record_of


def _descriptor(settings: ClassifierSettings, device: str = "cpu") -> Descriptor:
    return make_descriptor(settings.exported_descriptor, settings.descriptor_settings, device)


def _tile(settings: ClassifierSettings) -> int:
    return 0 if settings.tile == "auto" else settings.tile


def check(_: Path, samples: list[Sample], treatment: Treatment, problems: list[str]) -> list[Facts]:
    seen = inspect(samples, lambda sample: Facts.of(*Scan(sample, treatment).whole()), problems)
    facts = [each for _, each in seen]
    refuse(problems + (training_problems(facts, [sample.name for sample, _ in seen]) if seen else []))
    return facts


def describe(
    folder: Path,
    samples: list[Sample],
    treatment: Treatment,
    profile: Profile,
    settings: ClassifierSettings,
    device: str,
) -> None:
    save_shard(
        folder,
        tiles.describe(masked_images(samples, treatment), _descriptor(settings, device), profile, _tile(settings)),
    )


def gather(
    folder: Path,
    parts: list[Path],
    samples: list[Sample],
    treatment: Treatment,
    channels: int,
    side: int,
    settings: ClassifierSettings,
) -> Summary:
    described, descriptor, tile = join_shards(parts), _descriptor(settings), _tile(settings)
    invariant = descriptor.invariant_features(channels, tile or side)
    save_features(
        folder / PRODUCTS / "features.h5",
        described,
        samples,
        descriptor,
        invariant_features=invariant,
        tile=tile,
        margin=treatment.margin,
    )
    places = ["top", "left"] if tile else []
    rows = zip(described.images.tolist(), described.corners[:, : len(places)].tolist(), described.features, strict=True)
    write_csv(
        folder / PRODUCTS / "features.csv",
        ["path", *places, *(f"f{index}" for index in range(described.features.shape[1]))],
        ([samples[image].name, *corner, *values] for image, corner, values in rows),
    )
    return Summary([])


def plan_features(
    samples: Sequence[Sample], config: JobConfig, problems: list[str], workspace: Workspace, digests: Digests
) -> Outline:
    treatment, settings = config.treatment(), config.classify
    samples = [plane for sample in samples for plane in each_plane(sample)]
    facts = record_of(
        workspace.now(check, digests.of(samples), samples=samples, treatment=treatment, problems=problems), list[Facts]
    )
    profile, sizes = Profile.summarise(facts), [each.size for each in facts]
    common: dict[str, Any] = {"treatment": treatment, "settings": settings}
    parts = [
        workspace.add(
            describe,
            shard_needs(sizes[part]),
            contents=digests.of(samples[part]),
            samples=samples[part],
            profile=profile,
            device=config.device,
            **common,
        )
        for part in shards(sizes)
    ]
    rows = sum(sizes) // _tile(settings) ** 2 if _tile(settings) else len(samples)
    needs = Needs(600 + 0.05 * rows, 10 + rows / 1e4)
    workspace.add(
        gather,
        needs,
        parts,
        parts=parts,
        samples=samples,
        channels=profile.channels,
        side=shortest_side(facts),
        **common,
    )
    return Outline()
