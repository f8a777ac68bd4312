"""From images to normal equations, on whichever device."""

from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np

from texpipe.core.device import resolve_device, single_blas_thread, thread_count, thread_map
from texpipe.descriptors.mixer.on_cpu import image_sums
from texpipe.descriptors.mixer.sums import Moments, PatchStatistics, Sums, branch_moments
from texpipe.descriptors.mixer.weights import Encoder

type Finish[Result] = Callable[[list[dict[str, Moments]], PatchStatistics], Result]


def map_moments[Result](
    finish: Finish[Result],
    images: Sequence[np.ndarray],
    masks: Sequence[np.ndarray | None],
    encoders: Sequence[Encoder],
    patch_size: int,
    device: str,
) -> list[Result]:
    """Call `finish` for each image (H, W, C) with its moments, per encoder and branch, and its statistics.

    The moments depend on no gamma, so one pass serves any number of them.
    """
    centres = [encoder.mean_embedding() for encoder in encoders]

    def complete(result: tuple[PatchStatistics, list[Sums]]) -> Result:
        statistics, sums = result
        return finish([branch_moments(*pair, statistics) for pair in zip(sums, centres, strict=True)], statistics)

    pairs = list(zip(images, masks, strict=True))
    # The solves are small, and BLAS threads would only compete with ours.
    with single_blas_thread():
        if (device := resolve_device(device)) == "cpu":
            within = max(1, thread_count() // len(pairs))
            return thread_map(lambda pair: complete(image_sums(*pair, encoders, patch_size, within)), pairs)

        from texpipe.descriptors.mixer.on_torch import batch_sums, pixels_per_pass

        results = []
        for shape, group in groupby(pairs, lambda pair: pair[0].shape):
            alike, kept = zip(*group, strict=True)
            size = min(256, max(1, pixels_per_pass(encoders, device) // (shape[0] * shape[1])))
            for start in range(0, len(alike), size):
                part = slice(start, start + size)
                results += thread_map(complete, batch_sums(alike[part], kept[part], encoders, patch_size, device))
        return results
