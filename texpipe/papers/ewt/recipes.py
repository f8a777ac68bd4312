"""Recipes: which texture fills each region of a training mosaic, and how."""

import numpy as np
from pydantic import NonNegativeFloat

from texpipe.core.settings import Settings

RECIPE_FIELDS = ("texture", "zoom", "angle", "row", "column", "contrast", "brightness", "blur")


class Jitter(Settings):
    """Bounds of random changes to each region; all 0 pastes the textures as they are."""

    zoom: NonNegativeFloat = 0.3
    contrast: NonNegativeFloat = 0.3
    brightness: NonNegativeFloat = 0.1
    rotation: NonNegativeFloat = 0.1
    blur: NonNegativeFloat = 1.5


def draw_recipe(regions: int, textures: int, jitter: Jitter, random: np.random.Generator) -> np.ndarray:
    """What fills each region of one mosaic: (regions, len(RECIPE_FIELDS)). Textures repeat only if they must."""
    order = np.concatenate([random.permutation(textures) for _ in range(-(-regions // textures))])
    zoom, angle, row, column, contrast, brightness, blur = random.uniform(-1, 1, (7, regions))
    columns = [
        order[:regions],
        np.exp(jitter.zoom * zoom),
        jitter.rotation * angle,
        row,
        column,
        np.exp(jitter.contrast * contrast),
        jitter.brightness * brightness,
        jitter.blur * np.maximum(blur, 0),
    ]
    return np.stack(columns, axis=1)
