"""Loading a saved model of any kind, or a feature file."""

import pkgutil
from typing import Any

import numpy as np

from texpipe.core.errors import InputError
from texpipe.io.classes import LabelClass, Legend, with_colours
from texpipe.io.store import PathLike, load_h5, open_h5

# By name, so that loading a classifier does not import torch.
_KINDS = {
    "classifier": "texpipe.classification.classifier:TextureClassifier",
    "segmenter": "texpipe.segmentation.segmenter:TextureSegmenter",
    "detector": "texpipe.detection.detector:DefectDetector",
}


def model_kind(path: PathLike) -> str:
    with open_h5(path, *_KINDS) as file:
        return file.attrs["kind"]


def load(path: PathLike, device: str = "auto") -> Any:
    """Open a classifier, a segmenter or a defect detector. The file holds numbers and text alone, so no code is run."""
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


def load_features(path: PathLike) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays of a features.h5 (features, paths, labels, images and corners), and the settings behind them."""
    return load_h5(path, "features")
