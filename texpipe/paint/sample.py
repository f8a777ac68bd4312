"""A small project for a first try, made of scikit-image's CC0 photographs of brick, grass and gravel."""

from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage import data

from texpipe.io.images import write_png
from texpipe.paint.project import Project

_COLOURS = {"brick": "#e8703a", "grass": "#2fb67c", "gravel": "#4a90e2"}
_SCENES, _SIDE = 4, 512


def scene(number: int) -> tuple[np.ndarray, np.ndarray]:
    """An image, and its true classes from 0."""
    random = np.random.default_rng(number)
    fields = ndimage.gaussian_filter(random.normal(size=(3, _SIDE // 8, _SIDE // 8)), (0, 7, 7))
    truth = ndimage.zoom(fields - fields.mean(axis=(1, 2), keepdims=True), (1, 8, 8), order=1).argmax(axis=0)
    textures = [np.rot90(getattr(data, name)(), 2 * (number % 2)) for name in _COLOURS]
    return np.choose(truth, textures), truth


def _stroke(is_inside: np.ndarray) -> np.ndarray:
    """A short wave through the middle of a region."""
    depth = ndimage.distance_transform_edt(np.pad(is_inside, 1))[1:-1, 1:-1]
    down, across = np.indices(depth.shape) - np.reshape(np.unravel_index(depth.argmax(), depth.shape), (2, 1, 1))
    line = (np.abs(across) < 0.7 * depth.max()) & (down == np.rint(0.2 * depth.max() * np.sin(across / 16)))
    return ndimage.distance_transform_edt(~line) < 4


def fill_with_sample(project: Project) -> None:
    """One stroke for each class, so that there is a result to improve on at once."""
    scenes = [scene(number) for number in range(_SCENES)]
    paths = [Path(project.folder, "images", f"garden-{number + 1}.png") for number in range(_SCENES)]
    for path, (image, _) in zip(paths, scenes, strict=True):
        write_png(path, image)
    project.add_images(paths)
    for index, (name, colour) in enumerate(_COLOURS.items()):
        value = project.set_class(index + 1, name, colour)
        project.paste(0, 0, (0, 0), value * _stroke(scenes[0][1] == index).astype(np.uint8))
