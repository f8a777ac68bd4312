"""The classifier for people's own images."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from texpipe.classification.committee import Committee, fit_committee
from texpipe.classification.duplicates import Likeness, is_missing
from texpipe.classification.evaluation import HeldOut, cross_validate
from texpipe.classification.folds import Pieces
from texpipe.classification.leave_one_out import class_means
from texpipe.classification.panel import Panel, fit_panel
from texpipe.classification.plan import Plan, plan_training
from texpipe.classification.settings import ClassifierSettings, Tile
from texpipe.classification.tiles import Described, Masked, describe
from texpipe.core.arrays import Batch, as_batch, as_masks
from texpipe.core.device import thread_map
from texpipe.core.errors import InputError
from texpipe.core.intensity import Facts, Profile
from texpipe.descriptors.base import Descriptor, Masks, descriptor_name, make_descriptor
from texpipe.io.store import under_prefix, with_prefix
from texpipe.io.stored import State, StoredModel

_DEFAULTS = ClassifierSettings()


class Verdicts(NamedTuple):
    probabilities: np.ndarray  # (n, classes)
    unfamiliar: np.ndarray  # (n,)


def _fit_rows(
    descriptor: Descriptor, described: Described, plan: Plan, pieces: Pieces, rows: np.ndarray
) -> Panel | Committee:
    if parts := descriptor.parts(plan.profile.channels, plan.side):
        return fit_committee(described.features, parts, pieces, rows)
    return fit_panel(described, descriptor.invariant_features(plan.profile.channels, plan.side), pieces, rows)


def _about(descriptor: Descriptor) -> dict[str, Any]:
    return {"descriptor": descriptor_name(descriptor), "descriptor_settings": descriptor.settings()}


class TextureClassifier(StoredModel, ClassifierMixin, BaseEstimator):
    """Learns texture classes from a few images each: a descriptor, then calibrated shrinkage LDA.

    The default descriptor uses pretrained networks. If their weights are not at hand, it says so in `notice_`.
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    def fit(self, images: Batch, labels: ArrayLike, groups: ArrayLike | None = None, masks: Masks = None) -> Self:
        """`groups` names each image's source; settings are validated on other sources than they were fitted on."""
        batch = as_batch(images)
        pairs = list(zip(batch, as_masks(masks, images), strict=True))
        given = np.full(len(batch), "") if groups is None else np.asarray(groups, object)
        if np.shape(labels) != (len(batch),) or given.shape != (len(batch),):
            raise InputError(f"There are {len(batch)} images, and each needs one label, and one group if any has.")
        if any(map(is_missing, np.asarray(labels, object))):
            raise InputError("Some labels are missing, as None, NaN or blank. Label those images, or leave them out.")
        if type_of_target(np.asarray(labels).tolist()) == "continuous":
            raise InputError("The labels are continuous values, but classes are needed. Use names or whole numbers.")
        facts = [Facts.of(*pair) for pair in pairs]
        likenesses = thread_map(lambda at: Likeness.of(*pairs[at], facts[at].channels == 1), range(len(pairs)))
        tile = ClassifierSettings.checked({"tile": self.tile}).tile
        plan = plan_training(facts, likenesses, labels, given.tolist(), tile, self._descriptor())
        return self.fit_described(self.describe(pairs, plan), plan)

    def describe(self, images: Iterable[Masked], plan: Plan) -> Described:
        """The first half of `fit`. Each image's rows depend on it alone, so the images can be shared out."""
        return describe(images, self._planned(plan), plan.profile, plan.tile, for_training=True)

    def fit_described(self, described: Described, plan: Plan) -> Self:
        """The second half of `fit`."""
        self._forget_examples()
        self.classes_, self.profile_, self.descriptor_ = plan.names, plan.profile, self._planned(plan)
        self.tile_, self.centred_, self.notice_ = plan.tile, False, plan.notice
        self.panel_ = _fit_rows(
            self.descriptor_, described, plan, plan.pieces(described), np.arange(len(described.images))
        )
        return self

    def cross_validate(self, described: Described, plan: Plan) -> HeldOut:
        """Predictions for each source by a model that was fitted without it."""
        pieces = plan.pieces(described)
        return cross_validate(
            described.features, pieces, partial(_fit_rows, self._planned(plan), described, plan, pieces)
        )

    def _descriptor(self) -> Descriptor:
        if isinstance(self.descriptor, str):
            return make_descriptor(self.descriptor, {}, self.device)
        return clone(self.descriptor)

    def _planned(self, plan: Plan) -> Descriptor:
        asked = self._descriptor()
        return (make_descriptor(plan.stand_in, {}, asked.device) if plan.stand_in else asked).set_params(
            **plan.settings
        )

    def judge(self, images: Iterable[Masked]) -> Verdicts:
        """For checked images (H, W, C) with their masks, each by the mean features of its tiles."""
        described = describe(images, self.descriptor_, self.profile_, self.tile_, centred=self.centred_)
        features = class_means(described.features, described.images, described.images[-1] + 1)
        return Verdicts(self.panel_.probabilities(features), self.panel_.is_unfamiliar(features))

    def _verdicts(self, images: Batch, masks: Masks) -> Verdicts:
        check_is_fitted(self)
        batch = as_batch(images)
        pairs = list(zip(batch, self._kept(images, masks), strict=True))
        self.profile_.check([Facts.of(*pair) for pair in pairs])
        return self.judge(pairs)

    def predict_proba(self, images: Batch, masks: Masks = None) -> np.ndarray:
        """Calibrated probabilities (n, classes), in the order of `classes_`."""
        return self._verdicts(images, masks).probabilities

    def predict(self, images: Batch, masks: Masks = None) -> np.ndarray:
        probabilities = self.predict_proba(images, masks)
        return self.classes_[probabilities.argmax(axis=1)]

    def score(self, X: Batch, y: ArrayLike, sample_weight: ArrayLike | None = None, masks: Masks = None) -> float:
        """The accuracy on images `X` with labels `y`."""
        return float(accuracy_score(y, self.predict(X, masks), sample_weight=sample_weight))

    def is_unfamiliar(self, images: Batch, masks: Masks = None) -> np.ndarray:
        """Whether each image is unlike every class, whatever its probabilities say."""
        return self._verdicts(images, masks).unfamiliar

    def _state(self) -> State:
        check_is_fitted(self)
        settings = _about(self.descriptor_) | {
            "asked": _about(self._descriptor()),  # For fitting again, on other examples.
            "tile": self.tile,
            "tile_side": self.tile_,
            "centred": self.centred_,
            "profile": self.profile_._asdict(),
        }
        arrays = self.panel_.arrays() | with_prefix("descriptor", self.descriptor_.arrays())
        return arrays | {"classes": self.classes_.tolist()}, settings

    @classmethod
    def _from_state(cls, arrays: Mapping[str, Any], settings: Mapping[str, Any], device: str) -> Self:
        asked, fitted = (
            make_descriptor(each["descriptor"], each["descriptor_settings"], device)
            for each in (settings.get("asked", settings), settings)
        )
        fitted.restore(under_prefix("descriptor", arrays))
        model = cls(asked, settings["tile"], device)
        model.classes_, model.profile_, model.descriptor_ = arrays["classes"], Profile(**settings["profile"]), fitted
        model.tile_, model.centred_ = settings["tile_side"], settings.get("centred", True)
        model.panel_ = (Committee if "starts" in arrays else Panel).from_arrays(arrays)
        return model
