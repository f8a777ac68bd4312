"""Ways to part a photograph into a square for training, and the area that test regions are cut from."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from texpipe.papers.datasets.registry import Recipe

Cut = tuple[np.ndarray, np.ndarray]

OUTEX_DEGREES = (0, 5, 10, 15, 30, 45, 60, 75, 90)
_MEAN_LEVEL = 128
_LIGHT_PER_PIXEL = 0.001  # A quarter of the brightness across a region.
_DISC_SURPLUS = 4  # The test layout's disc is a little wider than a quadrant.


def _strict(photograph: np.ndarray, side: int, _: np.random.Generator) -> Cut:
    """The top left corner, and the columns to its right."""
    return photograph[:side, :side], photograph[:, side:]


def _plain(photograph: np.ndarray, side: int, _: np.random.Generator) -> Cut:
    """The middle, and the whole photograph."""
    top, left = (np.array(photograph.shape[:2]) - side) // 2
    return photograph[top : top + side, left : left + side], photograph


def outex_places(shape: tuple[int, ...], side: int, angle: float) -> list[np.ndarray]:
    """Coordinates (2, side, side) of two turned squares, pushed into opposite corners of a photograph."""
    down, across = np.indices((side, side)) - (side - 1) / 2
    turned = np.stack([down * np.cos(angle) - across * np.sin(angle), down * np.sin(angle) + across * np.cos(angle)])
    reach = turned.max()
    return [turned + reach, turned + (np.array(shape) - 1 - reach)[:, None, None]]


def _outex(photograph: np.ndarray, side: int, random: np.random.Generator) -> Cut:
    """As in Outex_SS: grey, of one mean level, turned by one of nine angles, and lit more from one side."""
    grey = np.atleast_3d(photograph).mean(axis=2)
    angle, light = np.radians(random.choice(OUTEX_DEGREES)), random.uniform(0, 2 * np.pi)
    down, across = np.indices(grey.shape) - np.array(grey.shape)[:, None, None] / 2
    lit = grey * np.exp(_LIGHT_PER_PIXEL * (down * np.sin(light) + across * np.cos(light)))
    squares = (
        ndimage.map_coordinates(lit, each, mode="mirror")
        for each in outex_places(grey.shape, side + _DISC_SURPLUS, angle)
    )
    training, test = ((each * _MEAN_LEVEL / each.mean()).round().clip(0, 255).astype(np.uint8) for each in squares)
    return training[:side, :side], test


CUTS: dict[Recipe, Callable[[np.ndarray, int, np.random.Generator], Cut]] = {
    "strict": _strict,
    "plain": _plain,
    "outex": _outex,
}
