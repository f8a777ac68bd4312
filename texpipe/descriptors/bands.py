"""Cutting images into padded bands, so that memory does not grow with the image."""

import numpy as np


def padded_band(image: np.ndarray, rows: slice, patch_size: int) -> np.ndarray:
    """Rows of an image (H, W, C) with the margin that their patches need, edges replicated (equation 4)."""
    half = patch_size // 2
    top, bottom = max(rows.start - half, 0), min(rows.stop + half, len(image))
    missing = (top - rows.start + half, rows.stop + half - bottom)
    return np.pad(image[top:bottom], (missing, (half, half), (0, 0)), "edge")


def first_pixel(image: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """A kept pixel's values (C,). Subtracting them keeps sums of squares exact on dim or flat images."""
    return image[(0, 0) if mask is None else divmod(int(mask.argmax()), mask.shape[1])].astype(np.float64)
