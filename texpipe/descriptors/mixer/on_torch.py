"""The sums of a batch of images, from PyTorch: the path for GPUs."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch.nn import functional

from texpipe.core.device import batch_size
from texpipe.core.tiling import band_rows
from texpipe.descriptors.bands import first_pixel, padded_band
from texpipe.descriptors.mixer.sums import PatchStatistics, Sums, patch_statistics
from texpipe.descriptors.mixer.weights import NORM_EPSILON, Encoder

# Products run in float32 over this many pixels, and are added up in float64.
_TILE = 1024


def pixels_per_pass(encoders: Sequence[Encoder], device: str) -> int:
    """How many pixels fit on the device at once."""
    return batch_size(
        device,
        max(16 * heads * (width + 2 * inputs) for heads, width, inputs in (e.weights.shape for e in encoders)),
    )


def _product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """Sum of outer products over (..., tiles, pixels, a) and (..., tiles, pixels, b), as float64 (..., a, b)."""
    return (left.mT @ right).sum(dim=-3, dtype=torch.float64)


def _encode(patches: torch.Tensor, encoder: Encoder) -> list[torch.Tensor]:
    """`Sums` per image for patches (n, C, tiles, pixels, 1 + J * J), which are all 0 where left out."""
    weights, centres = patches.new_tensor(encoder.weights), patches.new_tensor(encoder.mean_embedding())
    embeddings = functional.normalize((patches @ weights.mT[:, None]).sigmoid_(), dim=-1, eps=NORM_EPSILON)
    embeddings = embeddings.sub_(centres[:, None, None]).mul_(-patches[..., :1])
    mixed = embeddings.sum(dim=1, keepdim=True)
    grams = torch.cat([_product(embeddings, embeddings), _product(mixed, mixed)], dim=1)
    return [grams, _product(patches, embeddings), _product(patches, mixed)]


def batch_sums(
    images: Sequence[np.ndarray],
    masks: Sequence[np.ndarray | None],
    encoders: Sequence[Encoder],
    patch_size: int,
    device: str,
) -> list[tuple[PatchStatistics, list[Sums]]]:
    """For images of one shape (H, W, C): each one's statistics, and its sums under each encoder."""
    shape = images[0].shape
    origins = np.stack([first_pixel(image, mask) for image, mask in zip(images, masks, strict=True)])
    kept = np.stack([np.ones(shape[:2], bool) if mask is None else mask for mask in masks])
    bands = band_rows(shape, pixels_per_pass(encoders, device) // len(images))

    def patches_by_band() -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Patches (n, C, J * J, pixels) less the origin, and which pixels count (n, 1, 1, pixels)."""
        for rows in bands:
            stack = np.stack([padded_band(image, rows, patch_size) for image in images])
            band = torch.from_numpy(stack if stack.dtype == np.uint8 else stack.astype(np.float64)).to(device)
            band = (band - torch.from_numpy(origins).to(device)[:, None, None]).permute(0, 3, 1, 2)
            patches = band.unfold(2, patch_size, 1).unfold(3, patch_size, 1).permute(0, 1, 4, 5, 2, 3)
            weight = torch.from_numpy(kept[:, rows]).to(device).reshape(len(images), 1, 1, -1)
            yield patches.flatten(4).flatten(2, 3) * weight, weight

    totals = np.sum([torch.stack([x.sum(-1), x.square().sum(-1)]).cpu().numpy() for x, _ in patches_by_band()], axis=0)
    statistics = [patch_statistics(*values) for values in zip(kept.sum(axis=(1, 2)), *totals, origins, strict=True)]
    mean = torch.from_numpy(np.stack([each.mean for each in statistics]) - origins[..., None]).to(device)
    scale = torch.from_numpy(np.stack([each.scale for each in statistics])).to(device)
    running = [[torch.zeros((), device=device)] * len(Sums._fields) for _ in encoders]
    for patches, weight in patches_by_band():
        patches = functional.pad(((patches - mean[..., None]) / scale[..., None]).float(), (0, 0, 1, 0), value=-1)
        patches = functional.pad(patches * weight, (0, -patches.shape[-1] % _TILE))
        tiles = patches.mT.unflatten(2, (-1, _TILE)).contiguous()
        for sums, encoder in zip(running, encoders, strict=True):
            sums[:] = [old + new for old, new in zip(sums, _encode(tiles, encoder), strict=True)]
    on_host = [[part.cpu().numpy() for part in sums] for sums in running]
    return [
        (each, [Sums(*(part[index] for part in sums)) for sums in on_host]) for index, each in enumerate(statistics)
    ]
