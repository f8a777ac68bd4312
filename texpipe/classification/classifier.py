"""The classifier for people's own images."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from texpipe.arrays import Batch, as_batch, as_masks
from texpipe.classification.folds import Pieces
from texpipe.classification.leave_one_out import class_means
from texpipe.classification.panel import Panel, fit_panel
from texpipe.classification.settings import ClassifierSettings, Tile, shortest_side, tile_side
from texpipe.classification.tiles import Masked, describe, strips_of
from texpipe.descriptors.base import Descriptor, descriptor_name, make_descriptor
from texpipe.errors import InputError
from texpipe.intensity import Facts, Profile, training_profile
from texpipe.store import PathLike, save_h5

Masks = Sequence[np.ndarray | None] | None

_DEFAULTS = ClassifierSettings()


class TextureClassifier(ClassifierMixin, BaseEstimator):
    """Learns texture classes from a few images each: a descriptor, then calibrated shrinkage LDA.

    Integer images are scaled by their type's range, and floats are taken as given.

    Parameters
    ----------
    descriptor : a name in `texpipe.descriptors.DESCRIPTORS`, or a descriptor
    tile : the side of the tiles that images are cut into, 0 for none, or "auto" to cut when examples are few
    """

    def __init__(
        self,
        descriptor: str | Descriptor = _DEFAULTS.descriptor,
        tile: Tile = _DEFAULTS.tile,
        device: str = "auto",
    ) -> None:
        self.descriptor = descriptor
        self.tile = tile
        self.device = device

    def fit(self, images: Batch, labels: ArrayLike, groups: ArrayLike | None = None, masks: Masks = None) -> Self:
        """`groups` names each image's source; settings are validated on other sources than they were fitted on."""
        from texpipe.datasets.duplicates import Likeness, source_groups

        batch = as_batch(images)
        pairs = list(zip(batch, as_masks(masks, batch), strict=True))
        given = np.full(len(batch), "") if groups is None else np.asarray(groups)
        if np.shape(labels) != (len(batch),) or given.shape != (len(batch),):
            raise InputError(f"There are {len(batch)} images, and each needs one label, and one group if any has.")
        names, classes = np.unique(labels, return_inverse=True)
        if len(names) < 2:
            raise InputError("At least two classes are needed.")
        facts = [Facts.of(*pair) for pair in pairs]
        profile = training_profile(facts)
        likenesses = [Likeness.of(*pair, each.channels == 1) for pair, each in zip(pairs, facts, strict=True)]
        sources = source_groups(classes, given.tolist(), likenesses)
        side = tile_side(ClassifierSettings.checked({"tile": self.tile}).tile, facts, classes, sources)
        descriptor = self._descriptor()
        described = describe(pairs, descriptor, profile, side, for_training=True)
        pieces = Pieces(classes[described.images], sources[described.images], described.images, strips_of(described))
        columns = descriptor.invariant_features(profile.channels, side or shortest_side(facts))
        return self.adopt(names, profile, side, fit_panel(described, columns, pieces))

    def adopt(self, classes: np.ndarray, profile: Profile, side: int, panel: Panel) -> Self:
        """Become fitted, from parts computed elsewhere."""
        self.classes_, self.profile_, self.tile_, self.panel_ = classes, profile, side, panel
        self.descriptor_ = self._descriptor()
        return self

    def _descriptor(self) -> Descriptor:
        if isinstance(self.descriptor, str):
            return make_descriptor(self.descriptor, {}, self.device)
        return clone(self.descriptor)

    def mean_features(self, images: Iterable[Masked]) -> np.ndarray:
        """Features (n, d) of checked images with their masks, averaged over each one's tiles."""
        described = describe(images, self.descriptor_, self.profile_, self.tile_)
        return class_means(described.features, described.images, described.images[-1] + 1)

    def _features(self, images: Batch, masks: Masks) -> np.ndarray:
        check_is_fitted(self)
        batch = as_batch(images)
        pairs = list(zip(batch, as_masks(masks, batch), strict=True))
        self.profile_.check([Facts.of(*pair) for pair in pairs])
        return self.mean_features(pairs)

    def predict_proba(self, images: Batch, masks: Masks = None) -> np.ndarray:
        """Calibrated probabilities (n, classes), in the order of `classes_`."""
        features = self._features(images, masks)
        return self.panel_.probabilities(features)

    def predict(self, images: Batch, masks: Masks = None) -> np.ndarray:
        probabilities = self.predict_proba(images, masks)
        return self.classes_[probabilities.argmax(axis=1)]

    def is_unfamiliar(self, images: Batch, masks: Masks = None) -> np.ndarray:
        """Whether each image is unlike every class, whatever its probabilities say."""
        features = self._features(images, masks)
        return self.panel_.is_unfamiliar(features)

    def save(self, path: PathLike) -> None:
        """Write the model as HDF5, for `texpipe.load`."""
        check_is_fitted(self)
        settings = {
            "descriptor": descriptor_name(self.descriptor_),
            "descriptor_settings": self.descriptor_.settings(),
            "tile": self.tile,
            "tile_side": self.tile_,
            "profile": self.profile_._asdict(),
        }
        arrays = self.panel_.arrays() | {"classes": self.classes_.tolist()}
        save_h5(path, "classifier", arrays, settings)

    @classmethod
    def restore(cls, arrays: Mapping[str, Any], settings: Mapping[str, Any], device: str) -> Self:
        descriptor = make_descriptor(settings["descriptor"], settings["descriptor_settings"], device)
        model = cls(descriptor, settings["tile"], device)
        return model.adopt(
            arrays["classes"], Profile(**settings["profile"]), settings["tile_side"], Panel.from_arrays(arrays)
        )
