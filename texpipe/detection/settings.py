"""Settings of the defect detector."""

from pydantic import Field

from texpipe.core.settings import Settings


class DetectorSettings(Settings):
    false_alarm_rate: float = Field(default=0.05, gt=0, le=0.5)
    pretrained: bool = True
