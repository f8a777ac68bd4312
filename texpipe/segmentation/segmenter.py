"""The segmenter for people's own images."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from texpipe.arrays import Batch, as_batch, as_image, as_masks
from texpipe.device import resolve_device
from texpipe.intensity import Facts, Profile, bounding_box, training_profile
from texpipe.segmentation.examples import UNLABELLED, Example, ExampleMosaics, index_examples
from texpipe.segmentation.networks.compact import CompactUNet
from texpipe.segmentation.refinement import refine
from texpipe.segmentation.settings import EFFORT_STEPS, Effort, Optimiser, SegmenterSettings
from texpipe.segmentation.tiling import Window, steady_probabilities, tile_margin, tiles
from texpipe.segmentation.training import Trainer
from texpipe.store import PathLike, save_h5, under_prefix, with_prefix

_DEFAULTS = SegmenterSettings()
_WIDTHS = [16, 24, 32, 48, 64]
_OPTIMISER = Optimiser(
    name="adamw", rate=4e-3, weight_decay=0.05, betas=(0.9, 0.99), schedule="one_cycle", averaging=0.03
)
# The network's range of [0, 1] covers this many standard deviations of the training pixels.
_DEVIATIONS = 8
_SMOOTHING = 6
_SAMPLED_PIXELS = 100_000


class TextureSegmenter(BaseEstimator):
    """Learns to label each pixel from whole textures, label maps or scribbles, with a small U-Net.

    Integer images are scaled by their type's range, and floats are taken as given. A pixel's label depends on
    its surroundings alone.

    Parameters
    ----------
    effort : "fast", "standard" or "best"; `steps`, if given, sets the length of training instead
    min_region : regions of fewer pixels join their largest neighbour
    """

    def __init__(
        self,
        effort: Effort = _DEFAULTS.effort,
        steps: int | None = _DEFAULTS.steps,
        min_region: int = _DEFAULTS.min_region,
        random_state: int = 0,
        device: str = "auto",
    ) -> None:
        self.effort = effort
        self.steps = steps
        self.min_region = min_region
        self.random_state = random_state
        self.device = device

    def fit(
        self,
        images: Batch,
        labels: Sequence[Any],
        masks: Sequence[np.ndarray | None] | None = None,
        checkpoint: Path | None = None,
    ) -> Self:
        """Each label is a class for its whole image, or a map (H, W) with -1 where unlabelled.

        An interrupted fit of the same data resumes from the file `checkpoint`.
        """
        settings = SegmenterSettings.checked({name: getattr(self, name) for name in SegmenterSettings.model_fields})
        batch = as_batch(images)
        kept = as_masks(masks, batch)
        classes, examples = index_examples(batch, labels, kept)
        self.profile_ = training_profile([Facts.of(*pair) for pair in zip(batch, kept, strict=True)])
        self.centre_, self.spread_ = self._levels(examples)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.random_state)
            network = CompactUNet(self.profile_.channels, len(classes), _WIDTHS).to(resolve_device(self.device))
            trainer = Trainer(network, _OPTIMISER, settings.steps or EFFORT_STEPS[settings.effort], self.random_state)
            trainer.run(ExampleMosaics(examples, self._prepare, self.random_state).batch, checkpoint=checkpoint)
        self.from_maps_ = any(np.ndim(label) for label in labels)
        # Label maps may show thin things, which smoothing would erase.
        self.smoothing_ = 0 if self.from_maps_ else _SMOOTHING
        self.classes_, self.widths_ = classes, _WIDTHS
        self.network_ = cast(CompactUNet, trainer.result)
        return self

    def _levels(self, examples: Sequence[Example]) -> tuple[np.ndarray, np.ndarray]:
        """Each channel's mean and range over the labelled pixels, so that dim data keeps its precision."""
        samples = []
        for image, labels in examples:
            positions = np.flatnonzero(labels >= 0)
            positions = positions[:: len(positions) * len(examples) // _SAMPLED_PIXELS + 1]
            samples.append(self.profile_.conform(image[divmod(positions, labels.shape[1])][None])[0].astype(np.float64))
        values = np.concatenate(samples)
        deviations = values.std(axis=0)
        return values.mean(axis=0).astype(np.float32), (_DEVIATIONS * np.where(deviations > 0, deviations, 1)).astype(
            np.float32
        )

    def _prepare(self, pixels: np.ndarray, mask: np.ndarray | None) -> torch.Tensor:
        values = (self.profile_.conform(pixels) - self.centre_) / self.spread_ + np.float32(0.5)
        if mask is not None:
            values[~mask] = 0.5  # The training pixels' mean.
        return torch.from_numpy(values).to(resolve_device(self.device)).permute(2, 0, 1).clamp(0, 1)

    def _tile_probabilities(self, image: np.ndarray, mask: np.ndarray | None) -> Iterator[tuple[Window, torch.Tensor]]:
        box = bounding_box(mask)
        top, left = box[0].start or 0, box[1].start or 0
        for (rows, columns), window, inner in tiles(image[box].shape, tile_margin(self.network_)):
            inputs = self._prepare(image[box][window], None if mask is None else mask[box][window]) - 0.5
            place = (
                slice(top + rows.start, top + rows.stop),
                slice(left + columns.start, left + columns.stop),
            )
            yield place, steady_probabilities(self.network_, inputs, self.smoothing_)[:, inner[0], inner[1]]

    def predict(self, image: np.ndarray, mask: np.ndarray | None = None, probabilities: Any = None) -> np.ndarray:
        """Indices (H, W) into `classes_`, and -1 where `mask` is false.

        `probabilities`, an array or HDF5 data set (H, W, classes) of zeros, is filled in along the way.
        """
        check_is_fitted(self, "network_")
        pixels = as_image(image)
        (mask,) = as_masks([mask], [pixels])
        self.profile_.check([Facts.of(pixels, mask)])
        labels = np.full(pixels.shape[:2], UNLABELLED, np.int16)
        for place, shares in self._tile_probabilities(pixels, mask):
            labels[place] = shares.max(dim=0).indices.cpu().numpy()
            if probabilities is not None:
                tile = shares.permute(1, 2, 0).cpu().numpy()
                probabilities[place] = tile if mask is None else tile * mask[place][..., None]
        if mask is not None:
            labels[~mask] = UNLABELLED
        return refine(labels, self.min_region)

    def predict_proba(self, image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """Probabilities (H, W, classes), before small regions are removed."""
        check_is_fitted(self, "network_")
        probabilities = np.zeros((*np.shape(image)[:2], len(self.classes_)), np.float32)
        self.predict(image, mask, probabilities)
        return probabilities

    def save(self, path: PathLike) -> None:
        """Write the model as HDF5, for `texpipe.load`."""
        check_is_fitted(self, "network_")
        parameters = {name: value for name, value in self.get_params().items() if name != "device"}
        settings = {
            "parameters": parameters,
            "network": "compact_unet",
            "widths": self.widths_,
            "from_maps": self.from_maps_,
            "smoothing": self.smoothing_,
            "profile": self.profile_._asdict(),
        }
        arrays = {"classes": self.classes_.tolist(), "centre": self.centre_, "spread": self.spread_}
        save_h5(path, "segmenter", arrays | with_prefix("weights", self.network_.arrays()), settings)

    @classmethod
    def restore(cls, arrays: Mapping[str, Any], settings: Mapping[str, Any], device: str) -> Self:
        model = cls(**settings["parameters"], device=device)
        model.classes_, model.centre_, model.spread_ = arrays["classes"], arrays["centre"], arrays["spread"]
        model.profile_, model.widths_, model.from_maps_ = (
            Profile(**settings["profile"]),
            settings["widths"],
            settings["from_maps"],
        )
        model.smoothing_ = settings["smoothing"]
        network = CompactUNet(model.profile_.channels, len(model.classes_), model.widths_)
        network.load_arrays(under_prefix("weights", arrays))
        model.network_ = network.to(resolve_device(device), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        return model
