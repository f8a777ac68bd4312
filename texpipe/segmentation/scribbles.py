"""What a first network can learn about label maps: how much smoothing they bear, and where strokes may spread."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from skimage.measure import label

from texpipe.core.tiling import tiles
from texpipe.segmentation.examples import MASKED, UNLABELLED, Example
from texpipe.segmentation.inference import MARGIN, evidence_of, probabilities_of, settle
from texpipe.segmentation.networks.energy import EnergyUNet
from texpipe.segmentation.sampling import ExampleMosaics

PRICES = (16.0, 4.0, 0.0)  # Of a border, per pair of cells.
_AFFORDABLE_LOSS = 0.15
_TRIAL_SIDE, _TRIALS = 256, 16
_SPREAD_TILE, _SPREAD_PIXELS = 512, 6_000_000
_CLEARANCE = 17  # The side of the square around a pixel in which no border may be predicted.


def border_price(networks: Sequence[EnergyUNet], mosaics: ExampleMosaics) -> float:
    """The highest price at which no class loses its labelled pixels, as thin or tiny things would."""
    classes = len(mosaics.anchors)
    hits, counts = np.zeros((len(PRICES), classes)), np.zeros(classes)
    for inputs, truth in mosaics.surroundings(_TRIAL_SIDE, _TRIALS):
        evidence = evidence_of(networks, None, inputs)
        counts += np.bincount(truth[truth >= 0], minlength=classes)
        for index, price in enumerate(PRICES):
            found = settle(*evidence, price).max(dim=0).indices[: len(truth), : truth.shape[1]].cpu().numpy()
            hits[index] += np.bincount(truth[truth == found], minlength=classes)
    return PRICES[(hits >= hits[-1] - _AFFORDABLE_LOSS * counts).all(axis=1).argmax()]


def spread_strokes(networks: Sequence[EnergyUNet], mosaics: ExampleMosaics, price: float) -> list[Example]:
    """The examples with the insides of predicted regions labelled too, where a stroke of that class confirms them."""
    spread, budget = [], _SPREAD_PIXELS
    for image, strokes in mosaics.examples:
        labels = strokes
        for place, window, inner in tiles(strokes.shape, _SPREAD_TILE, MARGIN):
            is_open = strokes[place] == UNLABELLED
            if budget > 0 and is_open.mean() > 0.5 and (strokes[place] >= 0).any():
                inputs = mosaics.prepare(image[window], strokes[window] != MASKED)
                found = probabilities_of(networks, None, inputs, price).max(dim=0).indices.cpu().numpy()
                regions = label(found, background=-1)
                is_confirmed = np.isin(regions, regions[found == strokes[window]])
                is_inside = ndimage.maximum_filter(found, _CLEARANCE) == ndimage.minimum_filter(found, _CLEARANCE)
                labels = strokes.copy() if labels is strokes else labels
                np.copyto(labels[place], found[inner], "unsafe", is_open & (is_confirmed & is_inside)[inner])
                budget -= found.size
        spread.append(Example(image, labels))
    return spread
