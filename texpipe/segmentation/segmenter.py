"""The segmenter for people's own images."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from texpipe.core.arrays import Batch, as_batch, as_image, as_masks
from texpipe.core.device import resolve_device
from texpipe.core.errors import InputError
from texpipe.core.intensity import Facts, Profile, bounding_box, training_profile
from texpipe.core.workers import Workers
from texpipe.io.store import under_prefix, with_prefix
from texpipe.io.stored import State, StoredModel
from texpipe.segmentation.calibration import mean_iou
from texpipe.segmentation.committee import Committee
from texpipe.segmentation.examples import UNLABELLED, as_labels, index_examples
from texpipe.segmentation.features import Features, load_backbones
from texpipe.segmentation.fitting import fit_committee
from texpipe.segmentation.levels import Levels
from texpipe.segmentation.refinement import refine_in_tiles
from texpipe.segmentation.released import ReleasedNetworks
from texpipe.segmentation.settings import BUDGETS, Effort, SegmenterSettings
from texpipe.segmentation.validation import Validation
from texpipe.segmentation.views import FeatureCache, Viewer

_DEFAULTS = SegmenterSettings()
_FEW_STEPS = 400  # Whoever asks for fewer wants a quick fit.
_CACHE_MEGABYTES = 300


class Labelled(NamedTuple):
    labels: np.ndarray
    unfamiliar: bool | None  # None from a model that cannot tell.


class TextureSegmenter(StoredModel, BaseEstimator):
    """Learns to label each pixel from whole textures, label maps or scribbles, and says how well it does.

    Integer images are scaled by their type's range, and floats are taken as given. Nothing is adapted to
    the image being labelled.

    Parameters
    ----------
    effort : "fast", "standard" or "best"; `steps`, if given, sets the length of the networks' training instead
    min_region : regions of fewer pixels join their largest neighbour. None lets the examples decide
    backbone : "auto", "none", or pretrained networks by their names on the hub or their folders, between commas
    smoothing : the price of a border, from 0 to about 16. None lets the examples decide

    `min_region` and `smoothing` can be changed on a fitted model. `min_region_` and `smoothing_` are those in use.
    """

    kind = "segmenter"
    validation_: Validation | None = None

    def __init__(
        self,
        effort: Effort = _DEFAULTS.effort,
        steps: int | None = _DEFAULTS.steps,
        min_region: int | None = _DEFAULTS.min_region,
        random_state: int | np.random.RandomState | None = 0,
        device: str = "auto",
        backbone: str | None = _DEFAULTS.backbone,
        smoothing: float | None = _DEFAULTS.smoothing,
    ) -> None:
        self.effort = effort
        self.steps = steps
        self.min_region = min_region
        self.random_state = random_state
        self.device = device
        self.backbone = backbone
        self.smoothing = smoothing

    def _settings(self) -> SegmenterSettings:
        return SegmenterSettings.checked({name: getattr(self, name) for name in SegmenterSettings.model_fields})

    @property
    def min_region_(self) -> np.ndarray:
        """By class."""
        given = self._settings().min_region
        return np.broadcast_to(self.committee_.blend.min_region if given is None else given, len(self.classes_))

    @property
    def smoothing_(self) -> float:
        given = self._settings().smoothing
        return self.committee_.blend.smoothing if given is None else given

    def fit(
        self,
        images: Batch,
        labels: Sequence[Any],
        masks: Sequence[np.ndarray | None] | None = None,
        checkpoint: Path | None = None,
        progress: Callable[[float], None] | None = None,
        cache: FeatureCache | None = None,
    ) -> Self:
        """Each label is a class for its whole image, or a map (H, W) with -1 where unlabelled.

        An interrupted fit of the same data and settings resumes from the file `checkpoint`, and others named after it.
        `progress` is told the share that is done, and may raise to cancel, which leaves the model as it was.
        `cache` keeps the images' features for later calls.
        """
        settings, batch = self._settings(), as_batch(images)
        kept = as_masks(masks, images)
        classes, examples = index_examples(batch, labels, kept)
        profile = training_profile([Facts.of(*pair) for pair in zip(batch, kept, strict=True)])
        backbones, notice = cache.backbones(settings.backbone) if cache else load_backbones(settings.backbone)
        budget = BUDGETS["fast" if settings.steps and settings.steps < _FEW_STEPS else settings.effort]
        viewer = Viewer(
            examples,
            Features((cache and cache.levels) or Levels.of(examples, profile), backbones, budget.token_pitch),
            cache or FeatureCache(_CACHE_MEGABYTES),
            resolve_device(self.device),
            seed=int(check_random_state(self.random_state).randint(1 << 31)),
            keeps_all=cache is not None,
        )
        committee, self.validation_ = fit_committee(
            viewer, len(classes), budget, settings.steps, checkpoint and Path(checkpoint), Workers(progress)
        )
        self._forget_examples()
        self.committee_: Committee | ReleasedNetworks = committee
        self.classes_, self.profile_, self.notice_ = classes, profile, notice
        self.from_maps_ = not all(example.is_texture for example in examples)
        return self

    def label(
        self,
        image: np.ndarray,
        mask: np.ndarray | None = None,
        probabilities: Any = None,
        cache: FeatureCache | None = None,
        is_part: bool = False,
    ) -> Labelled:
        """As `predict`, and whether the image is unlike all the examples.

        With `is_part`, the caller has checked the whole image, of which this part may well be dark or tiny.
        """
        check_is_fitted(self, "committee_")
        pixels = as_image(image)
        (mask,) = self._kept([image], [mask])
        self.profile_.check([] if is_part else [Facts.of(pixels, mask)])
        labels, box, is_strange = np.full(pixels.shape[:2], UNLABELLED, np.int16), bounding_box(mask), []
        inside = None if mask is None else mask[box]
        for part in self.committee_.parts(pixels[box], inside, self.smoothing_, cache):
            rows, columns = (
                slice((by.start or 0) + each.start, (by.start or 0) + each.stop)
                for each, by in zip(part.place, box, strict=True)
            )
            labels[rows, columns] = part.probabilities.max(dim=0).indices.cpu().numpy()
            is_strange.append(part.is_strange)
            if probabilities is not None:
                shares = part.probabilities.permute(1, 2, 0).cpu().numpy()
                probabilities[rows, columns] = shares if mask is None else shares * mask[rows, columns, None]
        if mask is not None:
            labels[~mask] = UNLABELLED
        cells = np.concatenate(is_strange)
        return Labelled(refine_in_tiles(labels, self.min_region_), bool(cells.mean() > 0.5) if len(cells) else None)

    def predict(self, image: np.ndarray, mask: np.ndarray | None = None, probabilities: Any = None) -> np.ndarray:
        """Indices (H, W) into `classes_`, and -1 where `mask` is false.

        `probabilities`, an array or HDF5 data set (H, W, classes) of zeros, is filled in along the way.
        """
        return self.label(image, mask, probabilities).labels

    def predict_proba(self, image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """Probabilities (H, W, classes), calibrated on held-out labels, before small regions are removed."""
        check_is_fitted(self, "committee_")
        probabilities = np.zeros((*as_image(image).shape[:2], len(self.classes_)), np.float32)
        self.label(image, mask, probabilities)
        return probabilities

    def score(self, images: Batch, labels: Sequence[Any], masks: Sequence[np.ndarray | None] | None = None) -> float:
        """The mean over the true classes of their IoU on all labelled pixels, from 0 to 1. Labels are as for `fit`."""
        kept = self._kept(images, masks)
        arrays = as_labels(as_batch(images), labels)
        count = len(self.classes_) + 1  # The last stands for every class that the model does not know.
        confusion = np.zeros(count**2, int)
        for image, truth, mask in zip(images, arrays, kept, strict=True):
            found = self.predict(image, mask)
            indices = np.where(np.isin(truth, self.classes_), np.searchsorted(self.classes_, truth), count - 1)
            is_scored = (found >= 0) & (truth != UNLABELLED if truth.ndim else True)
            confusion += np.bincount((indices * count + found)[is_scored], minlength=count**2)
        if not confusion.any():
            raise InputError("No labelled pixel lies inside the masks, so there is nothing to score.")
        return mean_iou(confusion.reshape(count, count))

    def _state(self) -> State:
        check_is_fitted(self, "committee_")
        arrays, settings = self.committee_.state()
        seed = int(self.random_state) if isinstance(self.random_state, Integral) else None
        parameters = self._settings().model_dump() | {"random_state": seed}
        arrays = arrays | with_prefix("validation", self.validation_.arrays() if self.validation_ else {})
        return arrays | {"classes": self.classes_.tolist()}, settings | {
            "parameters": parameters,
            "from_maps": self.from_maps_,
            "profile": self.profile_._asdict(),
        }

    @classmethod
    def _from_state(cls, arrays: Mapping[str, Any], settings: Mapping[str, Any], device: str) -> Self:
        model = cls(**{"backbone": None} | settings["parameters"], device=device)
        model.classes_, model.from_maps_ = arrays["classes"], settings["from_maps"]
        model.profile_ = Profile(**settings["profile"])
        restore = ReleasedNetworks if "network" in settings else Committee.from_state
        model.committee_ = restore(arrays, settings, model.profile_, resolve_device(device))
        if validation := under_prefix("validation", arrays):
            model.validation_ = Validation.from_arrays(validation)
        return model
