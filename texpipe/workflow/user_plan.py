"""The files and jobs of `classify`, `features` and `segment`, from what their check wrote down."""

from functools import cached_property

from texpipe.core.errors import InputError
from texpipe.descriptors import DESCRIPTORS
from texpipe.io.store import read_json
from texpipe.segmentation.settings import SegmenterSettings
from texpipe.workflow.config import Config
from texpipe.workflow.params import job


class UserPlan:
    def __init__(self, config: Config) -> None:
        self.config = config

    @cached_property
    def overview(self) -> dict[str, int]:
        try:
            return read_json("work/inputs/overview.json")
        except FileNotFoundError:
            raise InputError(
                "Start this target with `texpipe classify`, `features` or `segment`, which check the inputs first."
            ) from None

    def shards(self, pattern: str) -> list[str]:
        return [pattern.format(shard=index) for index in range(self.overview["shards"])]

    def threads(self, cores: int) -> int:
        """Few shards share the cores out among themselves."""
        return max(1, min(cores, 8) // self.overview["shards"])

    def scaled(self, of: str, per_million: float, base: int, attempt: int) -> int:
        """A resource that grows with a count of pixel values, and doubles on each retry."""
        return round((base + per_million * self.overview[of] / 1e6) * 2 ** (attempt - 1))

    def descriptor_job(self, stage: str) -> str:
        settings = self.config.classify
        return job(
            f"workflow.stages.classify:{stage}",
            uses=[DESCRIPTORS[settings.descriptor]],
            descriptor=settings.descriptor,
            descriptor_settings=settings.descriptor_settings,
            device=self.config.device,
        )

    def train_job(self) -> str:
        settings = self.config.segment.model_dump(include=set(SegmenterSettings.model_fields))
        return job("workflow.stages.segment:train", settings=settings, seed=self.config.seed, device=self.config.device)
