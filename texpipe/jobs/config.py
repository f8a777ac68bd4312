"""The settings of the jobs on people's own images."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat

from texpipe.classification.settings import ClassifierSettings
from texpipe.core.arrays import Margin
from texpipe.core.device import DEVICE_PATTERN
from texpipe.core.errors import InputError
from texpipe.core.settings import Settings, check_choice
from texpipe.detection.settings import DetectorSettings
from texpipe.io.classes import UNLABELLED_PATTERN
from texpipe.io.regions import Treatment
from texpipe.io.units import PixelSize
from texpipe.segmentation.settings import SegmenterSettings

SECTIONS = ("region", "classify", "segment", "defects")


def _as_margin(value: Any) -> Any:
    """One number for all sides, or four: top, right, bottom, left."""
    if isinstance(value, dict):
        return value
    sides = value.split(",") if isinstance(value, str) else value if isinstance(value, list | tuple) else [value]
    if len(sides) not in (1, 4) or not all(str(side).strip().isdigit() for side in sides):
        raise ValueError("must be one whole number of pixels, or four: top,right,bottom,left")
    return list(sides) * (4 // len(sides))


class Region(Settings):
    margin: Annotated[Margin, BeforeValidator(_as_margin)] | None = None
    mask: str | None = None


class Segment(SegmenterSettings):
    unlabelled: Annotated[str, Field(pattern=UNLABELLED_PATTERN)] | None = None
    truth: str | None = None
    probabilities: bool = False
    objects: bool = False
    outlines: bool = False
    pixel_size: PositiveFloat | None = None
    slice_spacing: PositiveFloat | None = None
    unit: str = "um"


class JobConfig(Settings):
    output: str = "results"
    device: str = Field(default="auto", pattern=DEVICE_PATTERN)
    seed: NonNegativeInt = 0
    region: Region = Region()
    classify: ClassifierSettings = ClassifierSettings()
    segment: Segment = Segment()
    defects: DetectorSettings = DetectorSettings()

    def treatment(self, model: Any = None) -> Treatment:
        """For a model, new images lose what its examples lost, unless a margin or mask is given."""
        margin, side = self.region.margin, self.segment.pixel_size
        spacing, unit = self.segment.slice_spacing, self.segment.unit
        given = Treatment(
            margin or Margin(),
            PixelSize(side, side, unit=unit) if side else None,
            given_spacing=(spacing, unit) if spacing else None,
        )
        if model is None:
            return given
        return given._replace(
            margin=margin or model.margin_,
            model_size=model.pixel_size_,
            brightest=model.profile_.high,
            has_usual_mask=self.region.mask is None,
        )

    @classmethod
    def layer(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Each option that is not None, under the section that has a key of its name."""
        sections = {name: section for section in SECTIONS for name in type(getattr(cls(), section)).model_fields}
        layer: dict[str, Any] = {}
        for name, value in options.items():
            if value is None:
                continue
            try:
                check_choice(name, [*sections, "output", "device", "seed"], "setting")
            except ValueError as error:
                raise InputError(str(error)) from None
            place = layer.setdefault(sections[name], {}) if name in sections else layer
            place[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
        return layer

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        return cls.checked(cls.layer(options))
