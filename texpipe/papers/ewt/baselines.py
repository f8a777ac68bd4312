"""Stand-ins for two rivals in the EWT-FCNT paper's Table 3, whose own code and settings are not published."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import fft, ndimage
from skimage.feature import graycomatrix
from skimage.transform import downscale_local_mean, resize
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from texpipe.core.arrays import to_unit
from texpipe.descriptors.gabor import gabor_bank
from texpipe.segmentation.potts import potts_beliefs

_CELL, _SMOOTHING, _SCALES, _BORDER_PRICE = 4, 1.5, 4, 8
_STRIDE, _WINDOW, _GREY_LEVELS = 8, 32, 16


def _fit(model: object, features: Callable[[np.ndarray], np.ndarray], textures: Sequence[np.ndarray]) -> Pipeline:
    cells = [maps.reshape(-1, maps.shape[2]) for maps in map(features, textures)]
    classes = np.repeat(np.arange(len(cells)), [len(each) for each in cells])
    return make_pipeline(StandardScaler(), model).fit(np.concatenate(cells), classes)


def _colour_and_gabor(image: np.ndarray) -> np.ndarray:
    """Local mean colours and log Gabor magnitudes (H / 4, W / 4, C + 16)."""
    pixels = to_unit(np.atleast_3d(image))
    grey = pixels.mean(axis=2)
    magnitudes = np.abs(fft.ifft2(fft.fft2(grey - grey.mean()) * gabor_bank(grey.shape, _SCALES).astype(np.float32)))
    maps = downscale_local_mean(np.dstack([pixels, *magnitudes.reshape(-1, *grey.shape)]), (_CELL, _CELL, 1))
    maps = ndimage.gaussian_filter(maps, _SMOOTHING, axes=(0, 1))
    return np.dstack([maps[..., : pixels.shape[2]], np.log(maps[..., pixels.shape[2] :] + 1e-4)])


def markov_field(textures: Sequence[np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    """A Gaussian per class over colour and Gabor features, under a Potts prior. Returns the labelling function."""
    priors = np.full(len(textures), 1 / len(textures))
    model = _fit(QuadraticDiscriminantAnalysis(priors=priors, reg_param=0.01), _colour_and_gabor, textures)

    def label(image: np.ndarray) -> np.ndarray:
        maps = _colour_and_gabor(image)
        evidence = model.predict_log_proba(maps.reshape(-1, maps.shape[2])).reshape(*maps.shape[:2], -1)
        return resize(
            potts_beliefs(evidence.clip(-50), _BORDER_PRICE).argmax(axis=2).astype(np.uint8), image.shape[:2], 0
        )

    return label


def _cooccurrence(image: np.ndarray) -> np.ndarray:
    """Per window and channel, the mean level, and the contrast, homogeneity and energy at eight offsets."""
    levels = (to_unit(np.atleast_3d(image)) * _GREY_LEVELS).clip(0, _GREY_LEVELS - 1).astype(np.uint8)
    margin = (_WINDOW - _STRIDE) // 2
    padded = np.pad(levels, [(margin, margin + _STRIDE), (margin, margin + _STRIDE), (0, 0)], "reflect")
    shape = (-(-len(levels) // _STRIDE), -(-levels.shape[1] // _STRIDE), levels.shape[2])
    gaps = np.subtract.outer(*[np.arange(_GREY_LEVELS)] * 2).ravel() ** 2
    features = np.empty((*shape, 25))
    for row, column, channel in np.ndindex(shape):
        window = padded[row * _STRIDE :, column * _STRIDE :, channel][:_WINDOW, :_WINDOW]
        counts = graycomatrix(window, (1, 3), np.arange(4) * np.pi / 4, _GREY_LEVELS).reshape(len(gaps), -1)
        shares = counts / counts.sum(axis=0)
        statistics = np.log1p(gaps @ shares), 1 / (1 + gaps) @ shares, np.linalg.norm(shares, axis=0)
        features[row, column, channel] = np.concatenate([[window.mean()], *statistics])
    return features.reshape(*shape[:2], -1)


def cooccurrence_neighbour(textures: Sequence[np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    """Each window takes the class of its nearest training window. Returns the labelling function."""
    model = _fit(KNeighborsClassifier(1), _cooccurrence, textures)

    def label(image: np.ndarray) -> np.ndarray:
        maps = _cooccurrence(image)
        classes = model.predict(maps.reshape(-1, maps.shape[2])).reshape(maps.shape[:2])
        return resize(classes.astype(np.uint8), image.shape[:2], 0)

    return label
