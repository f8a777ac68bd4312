"""Loading a saved model of either kind, or a feature file."""

import pkgutil
from typing import Any

import numpy as np

from texpipe.core.errors import InputError
from texpipe.io.store import PathLike, load_h5, open_h5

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
    except (KeyError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged: a part of the model is missing or wrong ({error}). Restore it."
        ) from error


def load_features(path: PathLike) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays of a features.h5 (features, paths, labels, images and corners), and the settings behind them."""
    return load_h5(path, "features")
