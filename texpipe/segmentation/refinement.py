"""Removing small regions from a label map."""

import heapq

import numpy as np
from skimage.measure import label

from texpipe.core.tiling import tiles

_TILE = 2048


def _neighbours(regions: np.ndarray, count: int) -> list[set[int]]:
    neighbours: list[set[int]] = [set() for _ in range(count)]
    for first, second in ((regions[1:], regions[:-1]), (regions[:, 1:], regions[:, :-1])):
        differs = (first != second) & (first > 0) & (second > 0)
        for pair in np.unique(first[differs].astype(np.int64) * count + second[differs]).tolist():
            one, other = divmod(pair, count)
            neighbours[one].add(other)
            neighbours[other].add(one)
    return neighbours


def refine(labels: np.ndarray, min_pixels: float | np.ndarray) -> np.ndarray:
    """Give each 4-connected region under `min_pixels` the class of its largest neighbour, smallest first.

    `labels` is (H, W) with classes from 0; pixels of -1 stay as they are. `min_pixels` may be given by class.
    The paper's refinement (section 4.1) is 0.5 % of the image.
    """
    regions, last = label(labels, background=-1, connectivity=1, return_num=True)
    sizes = np.bincount(regions.ravel()).tolist()
    classes = np.zeros(last + 1, labels.dtype)
    classes[regions] = labels
    least = (np.asarray(min_pixels)[classes] if np.ndim(min_pixels) else np.full(last + 1, min_pixels)).tolist()
    neighbours = _neighbours(regions, last + 1)
    absorbed = []
    queue = [(size, region) for region, size in enumerate(sizes) if size < least[region]]
    heapq.heapify(queue)
    while queue:
        size, region = heapq.heappop(queue)
        if size != sizes[region] or not neighbours[region]:
            continue
        largest = max(neighbours[region], key=lambda other: (sizes[other], -other))
        # Taking the new class also connects the region to its other neighbours of that class.
        bridged = [other for other in neighbours[region] if classes[other] == classes[largest] and other != largest]
        for part in (region, *bridged):
            for other in neighbours[part]:
                neighbours[other].discard(part)
                if other != largest:
                    neighbours[other].add(largest)
                    neighbours[largest].add(other)
            neighbours[part] = set()
            sizes[largest] += sizes[part]
            absorbed.append((part, largest))
        if sizes[largest] < least[largest]:
            heapq.heappush(queue, (sizes[largest], largest))
    for part, largest in reversed(absorbed):
        classes[part] = classes[largest]
    return classes[regions]


def refine_in_tiles(labels: np.ndarray, min_pixels: int | np.ndarray) -> np.ndarray:
    """As `refine`, in bounded memory. A region that reaches across a tile's margin is too large to be removed."""
    if (most := int(np.max(min_pixels))) <= 1:
        return labels
    refined = np.empty_like(labels)
    for place, window, inner in tiles(labels.shape, max(_TILE, most), most):
        refined[place] = refine(labels[window], min_pixels)[inner]
    return refined
