"""The papers' sections of config.yaml."""

from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
)

from texpipe.core.settings import Odd, Settings, one_of
from texpipe.curvelet.settings import Detection, Energy, Merging
from texpipe.descriptors import RIVALS
from texpipe.descriptors.mixer.settings import MixerSettings, Width
from texpipe.papers.datasets.registry import PROBLEM_SETS, SOURCES, TILE_SETS
from texpipe.papers.ewt.methods import InputKind
from texpipe.papers.ewt.networks import ARCHITECTURES, BASELINES
from texpipe.papers.ewt.recipes import Jitter
from texpipe.segmentation.settings import Optimiser, Schedule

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
    minor_problems: PositiveInt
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
        minor_problems=1,
        cache_gb=0.1,
    )
    standard: Budget = Budget(
        width=8,
        steps=1600,
        batch=10,
        crop=48,
        mosaics=128,
        largest_mosaic=384,
        grey_masks="voronoi",
        grey_problems=10,
        prague_problems=3,
        minor_problems=2,
        cache_gb=8,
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
        minor_problems=100,
        cache_gb=0,
    )


class EwtExperiments(Settings):
    budget: Literal["smoke", "standard", "paper"] = "standard"
    budgets: Budgets = Budgets()
    datasets: Annotated[tuple[ProblemSetName, ...], _LISTED, _UNIQUE] = ()
    networks: Annotated[tuple[NetworkName, ...], _SOME, _LISTED, _UNIQUE] = tuple(ARCHITECTURES)
    inputs: Annotated[tuple[InputKind, ...], _SOME, _LISTED, _UNIQUE] = ("pixels", "curvelets", "signed")
    baselines: Annotated[tuple[BaselineName, ...], _LISTED, _UNIQUE] = tuple(BASELINES)
    detection: Detection = Detection(step=0.5, log=True)
    merging: Merging = Merging(narrow_low_pass=True)
    grey_energy: Energy = Energy()
    colour_energy: Energy = Energy(window=19, low_pass=True)
    jitter: Jitter = Jitter()
    optimiser: Optimiser = Optimiser()
    refinement: float = Field(default=0.005, ge=0, lt=1)
