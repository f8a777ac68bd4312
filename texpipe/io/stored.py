"""What every saved model has in common."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from texpipe.core.arrays import Batch, Margin, as_masks
from texpipe.io.classes import LabelClass, Legend
from texpipe.io.store import PathLike, save_h5
from texpipe.io.units import PixelSize

State = tuple[dict[str, Any], dict[str, Any]]  # Arrays by their paths in the file, and settings as JSON.


class StoredModel:
    """An estimator that is saved with what a job knew of its examples: their margin and their classes' identity."""

    kind: ClassVar[str]
    margin_: Margin = Margin()
    mask_: np.ndarray | None = None  # One mask that served all of several examples, as for a logo.
    legend_: Legend = ()
    pixel_size_: PixelSize | None = None  # Its examples'. The jobs resample images of another known size.
    notice_: str = ""  # One line for the user, if the model lacks the pretrained features that it would have used.

    def _state(self) -> State:
        raise NotImplementedError

    @classmethod
    def _from_state(cls, arrays: Mapping[str, Any], settings: Mapping[str, Any], device: str) -> Self:
        raise NotImplementedError

    def _forget_examples(self) -> None:
        """For `fit`, since these belonged to an earlier one."""
        for name in ("margin_", "mask_", "pixel_size_", "legend_", "notice_"):
            vars(self).pop(name, None)

    def _kept(self, images: Batch, masks: Sequence[np.ndarray | None] | None) -> list[np.ndarray | None]:
        """The checked masks of images to predict. One that is given none loses what every example lost."""
        if len(given := [None] * len(images) if masks is None else list(masks)) == len(images):
            given = [
                self._usual(np.shape(image)) if mask is None else mask
                for image, mask in zip(images, given, strict=True)
            ]
        return as_masks(given, images)

    def _usual(self, shape: tuple[int, ...]) -> np.ndarray | None:
        if self.mask_ is not None and self.mask_.shape == shape[:2]:
            return self.margin_.inside(shape) & self.mask_
        return self.margin_.inside(shape) if any(self.margin_) else None

    def save(self, path: PathLike) -> None:
        """Write the model as HDF5, for `texpipe.load`."""
        arrays, settings = self._state()
        arrays |= {} if self.mask_ is None else {"mask": self.mask_.astype(np.uint8)}
        legend = [each._asdict() for each in self.legend_]
        save_h5(
            path,
            self.kind,
            arrays,
            settings
            | {"margin": self.margin_, "legend": legend, "pixel_size": self.pixel_size_, "notice": self.notice_},
        )

    @classmethod
    def restore(cls, arrays: Mapping[str, Any], settings: Mapping[str, Any], device: str) -> Self:
        model = cls._from_state(arrays, settings, device)
        # Formats 1 and 2 have none of these.
        model.notice_ = settings.get("notice", "")
        model.margin_ = Margin(*settings.get("margin", ()))
        model.mask_ = arrays["mask"] > 0 if "mask" in arrays else None
        model.pixel_size_ = PixelSize(*size) if (size := settings.get("pixel_size")) else None
        model.legend_ = tuple(LabelClass(**each) for each in settings.get("legend", ()))
        return model
