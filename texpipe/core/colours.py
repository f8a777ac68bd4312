"""Colours for classes that bring none of their own."""

import colorsys

import numpy as np

# Okabe and Ito's colour-blind palette, then hues spaced by the golden angle.
_FIRST = ("0072b2", "e69f00", "009e73", "cc79a7", "f0e442", "d55e00", "56b4e9")


def class_colours(count: int) -> np.ndarray:
    """(count, 3) uint8."""
    rest = [
        colorsys.hsv_to_rgb((0.75 + 0.381966 * i) % 1, 0.9 - 0.25 * (i % 3), 255 - 90 * (i % 2)) for i in range(count)
    ]
    return np.array([*(list(bytes.fromhex(code)) for code in _FIRST), *rest][:count], np.uint8)
