"""Flaws drawn or grafted on good images. The defect detector's settings are chosen on these, and not on test images."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

import texpipe

KINDS = ("spot", "crack", "thread", "stain", "wear", "chip", "snag", "band")
GRAFTS = dict.fromkeys(("inclusion", "scratches", "patches"), False) | dict.fromkeys(
    ("pitted_surface", "rolled-in_scale", "crazing"), True
)


class Problem(NamedTuple):
    name: str
    good: list[np.ndarray]
    images: list[np.ndarray]
    masks: list[np.ndarray]


def flawed(image: np.ndarray, kind: str, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An 8-bit image (H, W, C) with one flaw of about its texture's own contrast, and the flaw's mask."""
    pixels, shape = image.astype(np.float32), image.shape[:2]
    shading = ndimage.gaussian_filter(pixels, (6, 6, 0))
    contrast = max((pixels - shading).std(), 0.17 * pixels.mean())
    centre, sign, axis = random.uniform(0.1, 0.9, 2) * shape, random.choice([-1, 1]), random.integers(2)
    if kind == "chip":
        centre[axis] = random.choice([0, shape[axis] - 1])
    offsets = np.indices(shape) - centre[:, None, None]

    def blob(least: float, most: float) -> np.ndarray:
        noise = ndimage.gaussian_filter(random.normal(size=shape), least)
        radii = random.uniform(least, most, (2, 1, 1))
        return np.hypot(*offsets / radii) + 0.15 * (noise - noise[tuple(centre.astype(int))]) / noise.std() < 1

    softness = 0.7
    if kind == "spot":
        mask, other = blob(2, 5), shading + sign * contrast * random.uniform(2, 4)
    elif kind == "crack":
        path = np.cumsum(random.normal(random.uniform(-0.5, 0.5), 0.5, shape[1 - axis]))
        path = np.expand_dims(path - path[int(centre[1 - axis])], axis)
        mask = (np.abs(offsets[axis] - path) < 1.1) & (np.abs(offsets[1 - axis]) < random.uniform(12, 50))
        other = pixels - contrast * random.uniform(1.5, 3)
    elif kind == "thread":
        mask = (np.abs(offsets[axis]) < random.uniform(1, 3)) & (np.abs(offsets[1 - axis]) < random.uniform(30, 250))
        other = np.roll(pixels, random.integers(2, 6), 1 - axis) + sign * contrast * random.uniform(0.4, 1)
    elif kind == "stain":
        mask, other, softness = blob(10, min(shape) / 3), pixels + sign * contrast * random.uniform(1, 2), 2
    elif kind == "wear":
        detail = pixels - shading if sign > 0 else ndimage.gaussian_filter(pixels - shading, (1, 1, 0))
        mask, other, softness = blob(10, min(shape) / 3), shading + detail * (1.7 if sign > 0 else 0.8), 2
    elif kind == "chip":
        mask, other = blob(6, 20), shading * random.uniform(0.3, 0.7) + (pixels - shading)[::-1]
    elif kind == "snag":
        mask = blob(6, 20)
        moves = ndimage.gaussian_filter(random.normal(size=(2, *shape)), (0, 4, 4))
        places = np.indices(shape) + 3 * moves / moves.std()
        other = np.dstack([ndimage.map_coordinates(each, places, mode="mirror") for each in pixels.transpose(2, 0, 1)])
    else:
        mask, softness = np.abs(offsets[axis]) < random.uniform(6, min(shape) / 5), 2
        other = ndimage.gaussian_filter1d(pixels, 1.0, random.integers(2)) + sign * contrast * random.uniform(0.5, 1.2)
    share = ndimage.gaussian_filter(mask.astype(np.float32), softness)[..., None]
    return np.rint(pixels + share * (other - pixels)).clip(0, 255).astype(np.uint8), mask


def grafted(
    image: np.ndarray, donor: np.ndarray, is_area: bool, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """As `flawed`, with a real flaw from grey steel (h, w): its plainest mark, or an area of its surface."""
    pixels, shape = image.astype(np.float32), image.shape[:2]
    donor = np.rot90(ndimage.zoom(donor.astype(np.float32), random.uniform(0.5, 1), order=1), random.integers(4))
    donor = donor[: shape[0], : shape[1]]
    relief = donor / ndimage.gaussian_filter(donor, 15) - 1
    strength = np.abs(ndimage.gaussian_filter(relief, 1.2))
    if is_area:
        field = ndimage.gaussian_filter(random.normal(size=donor.shape), 10)
        strength = ndimage.distance_transform_edt(np.pad(np.ones(np.subtract(donor.shape, 2)), 1))
        strength *= np.exp(0.4 * field / field.std())
    parts = ndimage.label(strength > (0.3 if is_area else 0.5) * strength.max())[0]
    mark = parts == parts.flat[strength.argmax()]
    relief *= (random.uniform(0.1, 0.2) if is_area else random.uniform(0.25, 0.5)) / np.sqrt(np.mean(relief[mark] ** 2))
    room = np.subtract(shape, donor.shape)
    padding = [(before := random.integers(each + 1), each - before) for each in room]
    mask, relief = np.pad(mark, padding), np.pad(relief, padding)
    shading = ndimage.gaussian_filter(pixels, (6, 6, 0))
    other = (shading + (pixels - shading) * (0.4 if is_area else 1)) * (1 + relief[..., None])
    share = ndimage.gaussian_filter(mask.astype(np.float32), 3 if is_area else 0.7)[..., None]
    return np.rint(pixels + share * (other - pixels)).clip(0, 255).astype(np.uint8), mask


def problems(data: Path) -> Iterator[Problem]:
    """The real sets' good images, and twelve textures: some are fitted, and the rest are scored whole and flawed."""
    sets = [(name, sorted(data.glob(f"real/defects-{name}/good/*")), 32) for name in ("tiles", "fabric")]
    for name, step in (("outex13", 11), ("usptex", 31)):
        sets += [(name, sorted(data.glob(f"{name}/c{5 + step * at:03}_*")), 8) for at in range(6)]
    for seed, (name, paths, count) in enumerate(sets):
        random = np.random.default_rng(seed)
        images = [np.atleast_3d(texpipe.read_image(paths[at])) for at in random.permutation(len(paths))]
        fitted = len(images) * 2 // 3
        rest = images[fitted:]
        pairs = [(image, np.zeros(image.shape[:2], bool)) for image in rest]
        pairs += [flawed(rest[at % len(rest)], KINDS[at % len(KINDS)], random) for at in range(count)]
        yield Problem(name, images[:fitted], *map(list, zip(*pairs, strict=True)))


def grafted_problems(data: Path) -> Iterator[Problem]:
    """The real sets' good images, with the flaws of another real set."""
    for name in ("tiles", "fabric"):
        random = np.random.default_rng(0)
        images = [np.atleast_3d(texpipe.read_image(path)) for path in sorted(data.glob(f"real/defects-{name}/good/*"))]
        rest = images[::3]
        pairs = [(image, np.zeros(image.shape[:2], bool)) for image in rest]
        for kind, is_area in GRAFTS.items():
            for path in sorted(data.glob(f"real/classes-steel-surface/{kind}/*"))[:5]:
                donor = np.atleast_3d(texpipe.read_image(path))[..., 0]
                pairs.append(grafted(rest[len(pairs) % len(rest)], donor, is_area, random))
        yield Problem(name, [each for at, each in enumerate(images) if at % 3], *map(list, zip(*pairs, strict=True)))
