"""Made-up flaws, from which a detector learns which departures from the good images matter."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

KINDS = ("spot", "line", "stain", "wear")  # A stain has another tone, and wear only another texture.
_FLAWS = 4  # On one image.
_WIDEST_SPOT, _GLARE = 16, 0.3


def _between(random: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** random.random())


def _shape(size: tuple[int, ...], random: np.random.Generator) -> tuple[np.ndarray, float, bool]:
    """How much of each pixel (H, W) a blob, a crack or a straight line covers; its width; and whether it is a blob."""
    canvas = Image.new("L", (size[1], size[0]))
    draw, centre, kind = ImageDraw.Draw(canvas), random.random(2) * canvas.size, random.random()
    if kind < 0.6:
        width = _between(random, 4, max(0.6 * min(size), 8))
        angles = np.linspace(0, 2 * np.pi, 24)
        radii = width / 2 * np.exp(ndimage.gaussian_filter1d(random.normal(0, 0.5, 24), 1.5, mode="wrap"))
        stretch = _between(random, 0.6, 1.7) ** np.array([1, -1])
        draw.polygon((centre + stretch * (radii * [np.cos(angles), np.sin(angles)]).T).ravel().tolist(), 255)
    elif kind < 0.8:
        width = _between(random, 1, 4)
        angles = random.uniform(0, 2 * np.pi) + np.cumsum(random.normal(0, 0.3, random.integers(4, 20)))
        path = centre + 5 * np.cumsum([np.cos(angles), np.sin(angles)], axis=1).T
        draw.line(path.ravel().tolist(), 255, round(width))
    else:  # Threads and rollers run along the image's axes.
        width, reach = _between(random, 1.5, 24), _between(random, 20, 300) * np.eye(2)[random.integers(2)]
        draw.line([*(centre - reach), *(centre + reach)], 255, round(width))
    cover = ndimage.gaussian_filter(np.asarray(canvas, np.float32) / 255, 0.4 + width * random.uniform(0, 0.06))
    return cover, width, kind < 0.6


def _other_detail(detail: np.ndarray, random: np.random.Generator) -> np.ndarray:
    kind = random.integers(4)
    if kind == 0:
        return ndimage.gaussian_filter(detail, (*random.permutation([random.uniform(1, 3), random.uniform(0, 2)]), 0))
    if kind == 1:
        return detail * random.choice([random.uniform(0, 0.4), random.uniform(1.7, 3)])
    angle, zoom = random.uniform(0, np.pi) if kind == 2 else random.normal(0, 0.15), _between(random, 0.5, 1.5)
    matrix = zoom * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    planes = np.moveaxis(detail, 2, 0)
    return np.dstack([ndimage.affine_transform(plane, matrix, order=1, mode="mirror") for plane in planes])


def drifted(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """An image (H, W, 3) as on another day: in other focus, contrast and light, and perhaps the other way up."""
    shading, softer = ndimage.uniform_filter(image, (15, 15, 1)), ndimage.uniform_filter(image, (3, 3, 1))
    detail = (image + random.uniform(-0.4, 0.4) * (softer - image) - shading) * _between(random, 0.8, 1.25)
    down, across = (ndimage.gaussian_filter1d(random.normal(0, 0.08, side), 8) for side in image.shape[:2])
    light = (_between(random, 0.9, 1.1) + down[:, None] + across)[..., None]
    image = (shading + detail) * light
    if random.random() < _GLARE and shading.max() > 1.2 * np.median(shading):  # Highlights burn out.
        image = image.clip(max=max(np.quantile(shading, random.uniform(0.85, 1)), 1.2 * np.median(shading)))
    return np.rot90(image, 2 * int(random.integers(2))).astype(np.float32)


def with_flaws(image: np.ndarray, is_grey: bool, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An image (H, W, 3) of about 0 to 255 with a few flaws of tone or texture, and where each kind is (K, H, W)."""
    shading = ndimage.uniform_filter(image, (15, 15, 1))
    detail, is_flaw = image - shading, np.zeros((len(KINDS), *image.shape[:2]), bool)
    brightest = max(255, image.max())
    for _ in range(_FLAWS):
        cover, width, is_blob = _shape(image.shape[:2], random)
        # A small flaw needs more contrast to be seen, and so always has some.
        changes_tone = width < 8 or random.random() < 0.7
        other = _other_detail(detail, random) if not changes_tone or random.random() < 0.5 else detail
        contrast = np.maximum(detail.std(), 0.15 * shading) * _between(random, 0.7, 3) * (1 + 2 / width)
        tint = 1 + random.normal(0, 0.4, image.shape[2]) * (not is_grey) * random.integers(2)
        tone = changes_tone * random.choice([-1, -1, 1]) * contrast * tint
        dimming = ((shading + tone) / shading.clip(1)).clip(0.1, 1)
        image = image + cover[..., None] * (dimming * (shading + other) + tone.clip(0) - image)
        small, large = "spot" if is_blob else "line", "stain" if changes_tone else "wear"
        is_flaw[KINDS.index(small if width < (_WIDEST_SPOT if is_blob else 8) else large)] |= cover > 0.3
    return image.clip(0, brightest).astype(np.float32), is_flaw
