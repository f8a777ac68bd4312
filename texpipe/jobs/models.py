"""Loading a saved model of either kind, or a feature file."""

import pkgutil
from typing import Any, NamedTuple

import numpy as np

from texpipe.core.arrays import Margin
from texpipe.core.errors import InputError
from texpipe.io.classes import LabelClass, Legend, with_colours
from texpipe.io.manifest import Sample
from texpipe.io.regions import Region, read_sample
from texpipe.io.store import PathLike, load_h5, open_h5
from texpipe.io.stored import StoredModel

# By name, so that loading a classifier does not import torch.
_KINDS = {
    "classifier": "texpipe.classification.classifier:TextureClassifier",
    "segmenter": "texpipe.segmentation.segmenter:TextureSegmenter",
}


def model_kind(path: PathLike) -> str:
    with open_h5(path, *_KINDS) as file:
        return file.attrs["kind"]


def load(path: PathLike, device: str = "auto") -> Any:
    """Open a `TextureClassifier` or `TextureSegmenter`. The file holds numbers and text alone, so no code is run."""
    kind = model_kind(path)
    arrays, settings = load_h5(path, kind)
    try:
        return pkgutil.resolve_name(_KINDS[kind]).restore(arrays, settings, device)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged: a part of the model is missing or wrong ({error}). Restore it."
        ) from error


def legend_of(model: Any) -> Legend:
    """A model that was fitted in Python, or stored in format 1 or 2, knows only its `classes_`."""
    names = [str(int(name) if isinstance(name, np.bool_) else name) for name in model.classes_]
    values = names if getattr(model, "from_maps_", False) else [""] * len(names)
    return model.legend_ or with_colours(
        [
            LabelClass(name, value if value.startswith("#") else "", value)
            for name, value in zip(names, values, strict=True)
        ]
    )


class Treatment(NamedTuple):
    """How new images are read for a model. Unless told otherwise, they lose what its examples lost."""

    margin: Margin
    brightest: float
    has_usual_mask: bool = False

    @classmethod
    def of(cls, model: Any, margin: Margin | None, mask: str | None) -> "Treatment":
        return cls(model.margin_ if margin is None else margin, model.profile_.high, mask is None)

    def read(self, sample: Sample, model: StoredModel | None = None) -> Region:
        usual_mask = model.mask_ if model and self.has_usual_mask else None
        region = read_sample(sample, self.margin, usual_mask, self.brightest)
        # The model must not fall back on a margin that has been overridden.
        is_overridden = region.mask is None and model and (any(model.margin_) or model.mask_ is not None)
        return region._replace(mask=np.ones(region.image.shape[:2], bool)) if is_overridden else region


def load_features(path: PathLike) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays of a features.h5 (features, paths, labels, images and corners), and the settings behind them."""
    return load_h5(path, "features")
