"""Typed models of config.yaml, and the merging of its layers."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from texpipe.classification.settings import ClassifierSettings
from texpipe.core.device import DEVICE_PATTERN
from texpipe.core.errors import InputError
from texpipe.core.settings import Odd, Settings, one_of
from texpipe.curvelet.settings import Detection, Energy, Merging
from texpipe.descriptors import RIVALS
from texpipe.descriptors.mixer.settings import MixerSettings, Width
from texpipe.io.regions import Margin
from texpipe.papers.datasets.registry import PROBLEM_SETS, SOURCES, TILE_SETS
from texpipe.papers.ewt.networks import ARCHITECTURES, BASELINES
from texpipe.papers.ewt.recipes import Jitter
from texpipe.segmentation.settings import Optimiser, Schedule, SegmenterSettings

# The Snakefile of a checkout is preferred, since an editable install's packaged copy is frozen.
_CHECKOUT = Path(__file__).parents[2]
WORKFLOW_ROOT = _CHECKOUT if (_CHECKOUT / "rules" / "mixer.smk").exists() else Path(__file__).parent / "packaged"

_LISTED = BeforeValidator(lambda value: [value] if isinstance(value, str | int | float) else value)
_UNIQUE = AfterValidator(lambda values: tuple(dict.fromkeys(values)))
_ASCENDING = AfterValidator(lambda values: tuple(sorted(set(values))))
_SOME = Field(min_length=1)

SourceName = Annotated[str, one_of(SOURCES)]
TileSetName = Annotated[str, one_of(TILE_SETS)]
ProblemSetName = Annotated[str, one_of(PROBLEM_SETS)]
RivalName = Annotated[str, one_of(RIVALS)]
BaselineName = Annotated[str, one_of(BASELINES)]
NetworkName = Annotated[str, one_of(ARCHITECTURES)]


class Data(Settings):
    folder: str | None = None
    sources: dict[SourceName, Annotated[tuple[str, ...], _LISTED]] = Field(default_factory=dict)
    check_hashes: bool = True


class MixerExperiments(Settings):
    datasets: Annotated[tuple[TileSetName, ...], _LISTED, _UNIQUE] = ()
    widths: Annotated[tuple[Width, ...], _SOME, _LISTED, _ASCENDING] = tuple(range(9, 110, 10))
    best_widths: Annotated[tuple[Width, ...], _SOME, _LISTED, _ASCENDING] = MixerSettings().widths
    rivals: Annotated[tuple[RivalName, ...], _LISTED, _UNIQUE] = tuple(RIVALS)
    patch_size: Odd = MixerSettings().patch_size
    gammas: dict[TileSetName, tuple[PositiveFloat, PositiveFloat]] = Field(
        default={"outex13": (1e4, 1e5), "curet": (1e4, 1e5)}
    )
    grid_width: Width = 59
    grid_gammas: Annotated[tuple[PositiveFloat, ...], _SOME, _LISTED, _ASCENDING] = tuple(
        float(f"1e{power}") for power in range(-5, 6)
    )
    unbiased: bool = True
    shard_size: PositiveInt = 800


class Budget(Schedule):
    mosaics: PositiveInt
    largest_mosaic: int = Field(ge=32, multiple_of=16)
    grey_masks: Literal["noise", "voronoi"]
    grey_problems: PositiveInt
    prague_problems: PositiveInt
    cache_gb: NonNegativeFloat


class Budgets(Settings):
    smoke: Budget = Budget(
        width=4,
        steps=30,
        batch=4,
        crop=64,
        mosaics=8,
        largest_mosaic=128,
        grey_masks="noise",
        grey_problems=1,
        prague_problems=1,
        cache_gb=0.1,
    )
    standard: Budget = Budget(
        width=8,
        steps=600,
        batch=4,
        crop=128,
        mosaics=128,
        largest_mosaic=256,
        grey_masks="voronoi",
        grey_problems=5,
        prague_problems=2,
        cache_gb=3,
    )
    paper: Budget = Budget(
        width=64,
        steps=5000,
        batch=4,
        crop=512,
        mosaics=1000,
        largest_mosaic=512,
        grey_masks="noise",
        grey_problems=100,
        prague_problems=20,
        cache_gb=0,
    )


class EwtExperiments(Settings):
    budget: Literal["smoke", "standard", "paper"] = "standard"
    budgets: Budgets = Budgets()
    datasets: Annotated[tuple[ProblemSetName, ...], _LISTED, _UNIQUE] = ()
    networks: Annotated[tuple[NetworkName, ...], _SOME, _LISTED, _UNIQUE] = tuple(ARCHITECTURES)
    inputs: Annotated[tuple[Literal["pixels", "curvelets"], ...], _SOME, _LISTED, _UNIQUE] = (
        "pixels",
        "curvelets",
    )
    baselines: Annotated[tuple[BaselineName, ...], _LISTED, _UNIQUE] = tuple(BASELINES)
    detection: Detection = Detection()
    merging: Merging = Merging()
    grey_energy: Energy = Energy()
    colour_energy: Energy = Energy(window=19, low_pass=True)
    jitter: Jitter = Jitter()
    optimiser: Optimiser = Optimiser()
    refinement: float = Field(default=0.005, ge=0, lt=1)


def _as_margin(value: Any) -> Any:
    """One number for all sides, or four: top, right, bottom, left."""
    if isinstance(value, dict):
        return value
    sides = value.split(",") if isinstance(value, str) else value if isinstance(value, list | tuple) else [value]
    if len(sides) not in (1, 4) or not all(str(side).strip().isdigit() for side in sides):
        raise ValueError("must be one whole number of pixels, or four: top,right,bottom,left")
    return list(sides) * (4 // len(sides))


class Region(Settings):
    margin: Annotated[Margin, BeforeValidator(_as_margin)] = Margin()
    mask: str | None = None


class Segment(SegmenterSettings):
    unlabelled: Annotated[str, Field(pattern=r"^(none|-?\d+|#[0-9a-fA-F]{6})$")] | None = None
    truth: str | None = None
    probabilities: bool = False
    pixel_size: PositiveFloat | None = None
    unit: str = "um"


class Config(Settings):
    output: str = "results"
    device: str = Field(default="auto", pattern=DEVICE_PATTERN)
    seed: NonNegativeInt = 0
    data: Data = Data()
    region: Region = Region()
    classify: ClassifierSettings = ClassifierSettings()
    segment: Segment = Segment()
    mixer: MixerExperiments = MixerExperiments()
    ewt: EwtExperiments = EwtExperiments()

    def anchored(self, folder: Path) -> "Config":
        """The same, with the data paths made absolute, since jobs run in the output folder."""

        def absolute(location: str) -> str:
            return location if "://" in location else str(folder / Path(location).expanduser())

        sources = {name: tuple(map(absolute, locations)) for name, locations in self.data.sources.items()}
        data_folder = absolute(self.data.folder or os.environ.get("TEXPIPE_DATA") or "data")
        return self.model_copy(
            update={"data": self.data.model_copy(update={"folder": data_folder, "sources": sources})}
        )


def merge(base: Mapping[str, Any], overlay: Mapping[str, Any]) -> dict[str, Any]:
    """Sections merge deeply, and an empty one changes nothing; other values are replaced."""
    merged = dict(base)
    for key, value in overlay.items():
        if isinstance(merged.get(key), Mapping) and isinstance(value, Mapping | None):
            value = merge(merged[key], value or {})
        merged[key] = value
    return merged


def _parse(text: str | bytes, origin: object) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"{origin} is not valid YAML: {error}") from error


def read_layer(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: no such config file. Check the path.")
    layer = _parse(path.read_bytes(), path) or {}
    if not isinstance(layer, dict):
        raise InputError(f"{path} must hold 'key: value' lines, as config.yaml does.")
    return layer


def parse_assignment(assignment: str) -> dict[str, Any]:
    """Turn "a.b=1" into {"a": {"b": 1}}."""
    key, equals, text = assignment.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set needs key.sub=value, not {assignment!r}.")
    # To YAML, a colour such as #ff0000 is a comment.
    return nested(key.strip(), text if text.startswith("#") else _parse(text, f"The value of --set {key}"))


def nested(key: str, value: Any) -> dict[str, Any]:
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def load_config(layers: Sequence[Mapping[str, Any]] = ()) -> Config:
    """config.yaml, then each layer over it."""
    values = read_layer(WORKFLOW_ROOT / "config.yaml")
    for layer in layers:
        values = merge(values, layer)
    return Config.checked(values)
