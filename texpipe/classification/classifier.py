"""The classifier for people's own images."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from texpipe.classification.duplicates import Likeness
from texpipe.classification.evaluation import HeldOut, cross_validate
from texpipe.classification.leave_one_out import class_means
from texpipe.classification.panel import Panel, fit_panel
from texpipe.classification.plan import Plan, plan_training
from texpipe.classification.settings import ClassifierSettings, Tile
from texpipe.classification.tiles import Described, Masked, describe
from texpipe.core.arrays import Batch, as_batch, as_masks
from texpipe.core.errors import InputError
from texpipe.core.intensity import Facts, Profile
from texpipe.descriptors.base import Descriptor, InvariantColumns, descriptor_name, make_descriptor
from texpipe.io.stored import State, StoredModel

Masks = Sequence[np.ndarray | None] | None

_DEFAULTS = ClassifierSettings()


class Verdicts(NamedTuple):
    probabilities: np.ndarray  # (n, classes)
    unfamiliar: np.ndarray  # (n,)


class TextureClassifier(StoredModel, ClassifierMixin, BaseEstimator):
    """Learns texture classes from a few images each: a descriptor, then calibrated shrinkage LDA.

    Integer images are scaled by their type's range, and floats are taken as given.

    Parameters
    ----------
    descriptor : a name in `texpipe.descriptors.DESCRIPTORS`, or a descriptor
    tile : the side of the tiles that images are cut into, 0 for none, or "auto" to cut when examples are few
    """

    kind = "classifier"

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
        batch = as_batch(images)
        pairs = list(zip(batch, as_masks(masks, batch), strict=True))
        given = np.full(len(batch), "") if groups is None else np.asarray(groups)
        if np.shape(labels) != (len(batch),) or given.shape != (len(batch),):
            raise InputError(f"There are {len(batch)} images, and each needs one label, and one group if any has.")
        facts = [Facts.of(*pair) for pair in pairs]
        likenesses = [Likeness.of(*pair, each.channels == 1) for pair, each in zip(pairs, facts, strict=True)]
        tile = ClassifierSettings.checked({"tile": self.tile}).tile
        plan = plan_training(facts, likenesses, labels, given.tolist(), tile)
        return self.fit_described(self.describe(pairs, plan), plan)

    def describe(self, images: Iterable[Masked], plan: Plan) -> Described:
        """The first half of `fit`. Each image's rows depend on it alone, so the images can be shared out."""
        return describe(images, self._descriptor(), plan.profile, plan.tile, for_training=True)

    def fit_described(self, described: Described, plan: Plan) -> Self:
        """The second half of `fit`."""
        self._forget_examples()
        self.classes_, self.profile_, self.tile_ = plan.names, plan.profile, plan.tile
        self.descriptor_ = self._descriptor()
        self.panel_ = fit_panel(described, self._columns(plan), plan.pieces(described))
        return self

    def cross_validate(self, described: Described, plan: Plan) -> HeldOut:
        """Predictions for each source by a model that was fitted without it."""
        return cross_validate(described, plan.pieces(described), self._columns(plan))

    def _columns(self, plan: Plan) -> InvariantColumns:
        return self._descriptor().invariant_features(plan.profile.channels, plan.side)

    def _descriptor(self) -> Descriptor:
        if isinstance(self.descriptor, str):
            return make_descriptor(self.descriptor, {}, self.device)
        return clone(self.descriptor)

    def judge(self, images: Iterable[Masked]) -> Verdicts:
        """For checked images (H, W, C) with their masks, each by the mean features of its tiles."""
        described = describe(images, self.descriptor_, self.profile_, self.tile_)
        features = class_means(described.features, described.images, described.images[-1] + 1)
        return Verdicts(self.panel_.probabilities(features), self.panel_.is_unfamiliar(features))

    def _verdicts(self, images: Batch, masks: Masks) -> Verdicts:
        check_is_fitted(self)
        batch = as_batch(images)
        pairs = list(zip(batch, self._kept(batch, masks), strict=True))
        self.profile_.check([Facts.of(*pair) for pair in pairs])
        return self.judge(pairs)

    def predict_proba(self, images: Batch, masks: Masks = None) -> np.ndarray:
        """Calibrated probabilities (n, classes), in the order of `classes_`."""
        return self._verdicts(images, masks).probabilities

    def predict(self, images: Batch, masks: Masks = None) -> np.ndarray:
        probabilities = self.predict_proba(images, masks)
        return self.classes_[probabilities.argmax(axis=1)]

    def is_unfamiliar(self, images: Batch, masks: Masks = None) -> np.ndarray:
        """Whether each image is unlike every class, whatever its probabilities say."""
        return self._verdicts(images, masks).unfamiliar

    def _state(self) -> State:
        check_is_fitted(self)
        settings = {
            "descriptor": descriptor_name(self.descriptor_),
            "descriptor_settings": self.descriptor_.settings(),
            "tile": self.tile,
            "tile_side": self.tile_,
            "profile": self.profile_._asdict(),
        }
        arrays = self.panel_.arrays() | {"classes": self.classes_.tolist()}
        return arrays, settings

    @classmethod
    def _from_state(cls, arrays: Mapping[str, Any], settings: Mapping[str, Any], device: str) -> Self:
        descriptor = make_descriptor(settings["descriptor"], settings["descriptor_settings"], device)
        model = cls(descriptor, settings["tile"], device)
        model.classes_, model.profile_ = arrays["classes"], Profile(**settings["profile"])
        model.tile_, model.descriptor_, model.panel_ = settings["tile_side"], descriptor, Panel.from_arrays(arrays)
        return model
