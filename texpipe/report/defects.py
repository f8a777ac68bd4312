"""The report on flaws, and its pictures."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from texpipe.detection.threshold import Threshold
from texpipe.report.previews import LARGEST_OVERLAY, displayable, preview_uri
from texpipe.report.sections import Card, Section, as_grid

_MOST_CARDS, _MOST_ROWS = 48, 1000
_CARD_HEIGHT, _CARD_WIDTH = 160, 520
_HEAT, _OUTLINE = np.array([255, 170, 0]), (255, 0, 0)
_GLOW = 0.5  # How far below the threshold the tint starts.


class Inspected(NamedTuple):
    """One image's result."""

    name: str
    score: float
    flaws: list[dict[str, Any]]
    is_larger: bool = False  # Far larger than any good image.
    truth: bool | None = None


def heat_overlay(image: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The image (H, W, C), tinted as its heat (H, W) nears 0, with the flaws outlined. However small, they show."""
    if (step := -(-max(heat.shape) // (2 * LARGEST_OVERLAY))) > 1:
        for axis in (0, 1):
            heat = np.maximum.reduceat(heat, np.arange(0, heat.shape[axis], step), axis)
    weight = 0.35 * (1 + heat[..., None] / _GLOW).clip(0, 1)
    picture = (displayable(image[::step, ::step]) * (1 - weight) + _HEAT * weight).astype(np.uint8)
    if (is_flaw := heat > 0).any():
        around = ndimage.maximum_filter(is_flaw, 3 + 2 * (max(heat.shape) // 400))
        picture[around & ~is_flaw] = _OUTLINE
    return picture


def card_picture(overlay: np.ndarray, worst: np.ndarray, nearest: np.ndarray) -> str:
    """An overlay, then its worst patch and the nearest good one, enlarged."""
    whole = Image.fromarray(overlay)
    whole.thumbnail((_CARD_WIDTH, _CARD_HEIGHT))
    card = Image.new("RGB", (whole.width + 2 * (_CARD_HEIGHT + 4), _CARD_HEIGHT), "white")
    card.paste(whole)
    for place, patch in enumerate((worst, nearest)):
        enlarged = Image.fromarray(displayable(patch)).resize((_CARD_HEIGHT,) * 2, Image.Resampling.BICUBIC)
        card.paste(enlarged, (whole.width + 4 + place * (_CARD_HEIGHT + 4), 0))
    return preview_uri(np.asarray(card), card.width)


def rate_line(threshold: Threshold, asked: float) -> str:
    if threshold.sources < 2:
        return "The good images are all from one source, so no false-alarm rate can be given. Add others."
    line = (
        f"False alarms to expect: {threshold.rate:.1%} of good images (95% interval {threshold.interval[0]:.1%} to "
        f"{threshold.interval[1]:.1%}), from {threshold.sources} held-out sources."
    )
    needed = int(np.ceil(1 / asked - 1 - 1e-9))
    return line + (f" To support {100 * asked:g}%, give at least {needed}." if threshold.rate > asked + 1e-9 else "")


def defect_sections(
    results: Sequence[Inspected],
    picture: Callable[[int], str],
    lines: Sequence[str],
    suspects: Sequence[Card],
    metrics: Mapping[str, Any] | None,
) -> list[Section]:
    ranking = sorted(range(len(results)), key=lambda index: -results[index].score)

    def cards(title: str, caption: str, indices: Sequence[int]) -> Section:
        shown = [
            Card(
                picture=picture(index),
                caption=f"{each.name}: {'defective' if each.score > 0 else 'good'}, {each.score:.2f}",
            )
            for index, each in ((index, results[index]) for index in indices[:_MOST_CARDS])
        ]
        more = f" These are the first {len(shown)} of {len(indices)}." if len(shown) < len(indices) else ""
        return Section(title=title, caption=caption + more if shown else "None.", cards=shown)

    sections = [Section(title="Verdicts", caption=" ".join(lines))]
    if suspects:
        caption = "These score far above the other good images, so the model was fitted without them. Look at them."
        sections.append(Section(title="Suspect good images", caption=caption, cards=list(suspects)))
    if metrics:
        misses = [index for index in ranking[::-1] if results[index].truth and results[index].score <= 0]
        alarms = [index for index in ranking if not results[index].truth and results[index].score > 0]
        sections += [
            Section(title="Against the truth", grid=as_grid([metrics], 3)),
            cards("Misses", "Defective images that passed, lowest score first.", misses),
            cards("False alarms", "Good images that were flagged.", alarms),
        ]
    caption = "Each image, its worst patch, and the nearest good patch. A score above 0 is a defect."
    flaws = [{"path": results[index].name} | flaw for index in ranking for flaw in results[index].flaws]
    columns = ["path", "score", "area", "major_axis", "minor_axis", "centre_x", "centre_y", "unit"]
    sections.append(cards("Worst first", caption, ranking))
    if flaws:
        caption = "Where the heat is above 0. A faint, thin flaw may measure too wide. All are in flaws.csv."
        sections.append(Section(title="Flaws", caption=caption, grid=as_grid(flaws[:_MOST_ROWS], 2, columns)))
    return sections
