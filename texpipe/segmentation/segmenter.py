"""The segmenter for people's own images."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from texpipe.core.arrays import Batch, as_batch, as_image, as_masks
from texpipe.core.device import resolve_device
from texpipe.core.intensity import Facts, Profile, bounding_box, training_profile
from texpipe.core.tiling import Window, tiles
from texpipe.descriptors.pretrained import WINDOW
from texpipe.io.store import under_prefix, with_prefix
from texpipe.io.stored import State, StoredModel
from texpipe.segmentation.backbone import Probe, fit_probe
from texpipe.segmentation.ensemble import train_members
from texpipe.segmentation.examples import UNLABELLED, Example, index_examples
from texpipe.segmentation.inference import MARGIN, TILE, probabilities_of
from texpipe.segmentation.networks.compact import CompactUNet
from texpipe.segmentation.networks.energy import GAIN, EnergyUNet
from texpipe.segmentation.refinement import refine
from texpipe.segmentation.sampling import ExampleMosaics
from texpipe.segmentation.scribbles import PRICES, border_price, spread_strokes
from texpipe.segmentation.settings import EFFORT_STEPS, Effort, Optimiser, SegmenterSettings
from texpipe.segmentation.training import Trainer
from texpipe.segmentation.validation import Validation

_DEFAULTS = SegmenterSettings()
_NETWORKS: dict[str, type[EnergyUNet | CompactUNet]] = {"energy_unet": EnergyUNet, "compact_unet": CompactUNet}
_WIDTHS = [24, 32, 48, 64]
_OPTIMISER = Optimiser(
    name="adamw", rate=1e-2, weight_decay=0.05, betas=(0.9, 0.99), schedule="one_cycle", averaging=0.03
)
# Past a few hundred steps, another network gains more than longer training does.
_STEPS_PER_NETWORK, _MAX_NETWORKS = 450, 8
_PROBE_WINDOWS = 16
_SAMPLED_PIXELS = 100_000


class Labelled(NamedTuple):
    labels: np.ndarray
    unfamiliar: bool | None  # None from a model that cannot tell.


class TextureSegmenter(StoredModel, BaseEstimator):
    """Learns to label each pixel from whole textures, label maps or scribbles, with a few small U-Nets.

    Integer images are scaled by their type's range, and floats are taken as given. Nothing is adapted to
    the image being labelled.

    Parameters
    ----------
    effort : "fast", "standard" or "best"; `steps`, if given, sets the length of training instead
    min_region : regions of fewer pixels join their largest neighbour
    backbone : a pretrained DINOv2 that adds its opinion, by its name on the hub or its folder
    """

    kind = "segmenter"
    validation_: Validation | None = None

    def __init__(
        self,
        effort: Effort = _DEFAULTS.effort,
        steps: int | None = _DEFAULTS.steps,
        min_region: int = _DEFAULTS.min_region,
        random_state: int = 0,
        device: str = "auto",
        backbone: str | None = _DEFAULTS.backbone,
    ) -> None:
        self.effort = effort
        self.steps = steps
        self.min_region = min_region
        self.random_state = random_state
        self.device = device
        self.backbone = backbone

    def fit(
        self,
        images: Batch,
        labels: Sequence[Any],
        masks: Sequence[np.ndarray | None] | None = None,
        checkpoint: Path | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> Self:
        """Each label is a class for its whole image, or a map (H, W) with -1 where unlabelled.

        An interrupted fit of the same data resumes from the file `checkpoint`, and others named after it.
        """
        settings = SegmenterSettings.checked({name: getattr(self, name) for name in SegmenterSettings.model_fields})
        self._forget_examples()
        batch = as_batch(images)
        kept = as_masks(masks, batch)
        classes, examples = index_examples(batch, labels, kept)
        self.profile_ = training_profile([Facts.of(*pair) for pair in zip(batch, kept, strict=True)])
        self.centre_, self.spread_, covariance = self._levels(examples)
        mosaics = ExampleMosaics(examples, self._prepare, self.random_state)
        self.probe_ = None
        if settings.backbone:
            windows = mosaics.surroundings(WINDOW, _PROBE_WINDOWS)
            self.probe_ = fit_probe(settings.backbone, ((GAIN * inputs, known) for inputs, known in windows))
        self.classes_, self.widths_ = classes, _WIDTHS
        self.from_maps_ = any(np.ndim(label) for label in labels)
        steps = settings.steps or EFFORT_STEPS[settings.effort]
        count = max(1, min(steps // _STEPS_PER_NETWORK, _MAX_NETWORKS))
        trainer = partial(self._trainer, covariance, steps // count)
        # With label maps, the other networks learn from the first one's regions.
        early = 1 if self.from_maps_ else count
        self.networks_: list[Any] = train_members(trainer, range(early), mosaics, checkpoint)
        self.smoothing_ = border_price(self.networks_, mosaics) if self.from_maps_ else PRICES[0]
        # Where thin things forbid smoothing, those regions are too ragged to learn from.
        if count > early and self.smoothing_:
            spread = spread_strokes(self.networks_, mosaics, self.smoothing_)
            mosaics = ExampleMosaics(spread, self._prepare, self.random_state)
        self.networks_ += train_members(trainer, range(early, count), mosaics, checkpoint)
        return self

    def _trainer(self, covariance: np.ndarray, steps: int, member: int) -> Trainer:
        torch.default_generator.manual_seed(seed := _MAX_NETWORKS * self.random_state + member)
        network = EnergyUNet(self.profile_.channels, len(self.classes_), _WIDTHS).to(resolve_device(self.device))
        network.whiten_colours(torch.from_numpy(covariance))
        return Trainer(network, _OPTIMISER, steps, seed)

    def _levels(self, examples: Sequence[Example]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The labelled pixels' mean and range per channel, which keep dim data precise, and their scaled covariance."""
        samples = []
        for image, labels in examples:
            positions = np.flatnonzero(labels >= 0)
            positions = positions[:: len(positions) * len(examples) // _SAMPLED_PIXELS + 1]
            samples.append(self.profile_.conform(image[divmod(positions, labels.shape[1])][None])[0].astype(np.float64))
        values = np.concatenate(samples)
        centre, deviations = values.mean(axis=0), values.std(axis=0)
        spread = GAIN * np.where(deviations > 0, deviations, 1)
        scaled = (values - centre) / spread
        return centre.astype(np.float32), spread.astype(np.float32), scaled.T @ scaled / len(scaled)

    def _prepare(self, pixels: np.ndarray, mask: np.ndarray | None) -> torch.Tensor:
        values = (self.profile_.conform(pixels) - self.centre_) / self.spread_
        if mask is not None:
            values[~mask] = 0  # The training pixels' mean.
        return torch.from_numpy(values).to(resolve_device(self.device)).permute(2, 0, 1).clamp(-0.5, 0.5)

    def _tile_probabilities(self, image: np.ndarray, mask: np.ndarray | None) -> Iterator[tuple[Window, torch.Tensor]]:
        box = bounding_box(mask)
        top, left = box[0].start or 0, box[1].start or 0
        for (rows, columns), window, inner in tiles(image[box].shape, TILE, MARGIN):
            inputs = self._prepare(image[box][window], None if mask is None else mask[box][window])
            place = (
                slice(top + rows.start, top + rows.stop),
                slice(left + columns.start, left + columns.stop),
            )
            yield place, probabilities_of(self.networks_, self.probe_, inputs, self.smoothing_)[:, inner[0], inner[1]]

    def predict(self, image: np.ndarray, mask: np.ndarray | None = None, probabilities: Any = None) -> np.ndarray:
        """Indices (H, W) into `classes_`, and -1 where `mask` is false.

        `probabilities`, an array or HDF5 data set (H, W, classes) of zeros, is filled in along the way.
        """
        check_is_fitted(self, "networks_")
        pixels = as_image(image)
        (mask,) = self._kept([pixels], [mask])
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

    def label(self, image: np.ndarray, mask: np.ndarray | None = None, probabilities: Any = None) -> Labelled:
        """As `predict`, and whether the image is unlike all the examples."""
        return Labelled(self.predict(image, mask, probabilities), None)

    def predict_proba(self, image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """Probabilities (H, W, classes), before small regions are removed."""
        check_is_fitted(self, "networks_")
        probabilities = np.zeros((*np.shape(image)[:2], len(self.classes_)), np.float32)
        self.predict(image, mask, probabilities)
        return probabilities

    def _state(self) -> State:
        check_is_fitted(self, "networks_")
        parameters = {name: value for name, value in self.get_params().items() if name != "device"}
        settings = {
            "parameters": parameters,
            "network": next(name for name, kind in _NETWORKS.items() if isinstance(self.networks_[0], kind)),
            "networks": len(self.networks_),
            "widths": self.widths_,
            "from_maps": self.from_maps_,
            "smoothing": self.smoothing_,
            "profile": self.profile_._asdict(),
        }
        arrays = {"classes": self.classes_.tolist(), "centre": self.centre_, "spread": self.spread_}
        arrays |= {"probe": self.probe_.weights} if self.probe_ else {}
        for member, network in enumerate(self.networks_):
            arrays |= with_prefix(f"weights/{member}", network.arrays())
        return arrays, settings

    @classmethod
    def _from_state(cls, arrays: Mapping[str, Any], settings: Mapping[str, Any], device: str) -> Self:
        model = cls(**settings["parameters"], device=device)
        model.classes_, model.centre_, model.spread_ = arrays["classes"], arrays["centre"], arrays["spread"]
        model.profile_, model.widths_, model.from_maps_ = (
            Profile(**settings["profile"]),
            settings["widths"],
            settings["from_maps"],
        )
        model.smoothing_ = settings["smoothing"]
        model.probe_ = Probe(model.backbone, arrays["probe"]) if model.backbone else None
        model.networks_ = []
        # Format 1 holds one network, directly under "weights".
        for prefix in [f"weights/{member}" for member in range(settings.get("networks", 0))] or ["weights"]:
            network = _NETWORKS[settings["network"]](model.profile_.channels, len(model.classes_), model.widths_)
            network.load_arrays(under_prefix(prefix, arrays))
            model.networks_.append(network.to(resolve_device(device), memory_format=torch.channels_last).eval())  # type: ignore[call-overload]
        return model
