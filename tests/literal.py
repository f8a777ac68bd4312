"""Mixer transcribed from the paper, equation by equation, sharing no code with texpipe.

In float64 it is the tests' oracle; in float32 it is the benchmarks' baseline.
"""

from functools import cache

import torch
from torch.nn import functional


@cache
def random_weights(*shape):
    length = shape[0] * shape[1] * shape[2]
    values = torch.zeros(length)
    values[0] = length + 1
    for index in range(length - 1):
        values[index + 1] = ((length + 2) * values[index] + (length + 3)) % length**2
    values = values.double()
    return ((values - values.mean()) / values.std()).reshape(shape)


def with_bias(matrices):
    return torch.cat([-torch.ones_like(matrices[:, :1]), matrices], dim=1)


def ridge(targets, embeddings, gamma):
    identity = torch.eye(embeddings.shape[1]).to(embeddings)
    return targets @ embeddings.mT @ torch.linalg.inv(embeddings @ embeddings.mT + gamma * identity)


def literal_mixer(
    image,
    widths=(39, 109),
    gamma_direct=1.0,
    gamma_mixed=1.0,
    patch_size=3,
    branches=("direct", "mixed"),
    mask=None,
    dtype=torch.float64,
    device="cpu",
):
    channels = torch.atleast_3d(torch.tensor(image)).to(device, dtype).permute(2, 0, 1)[:, None]
    patches = functional.unfold(functional.pad(channels, [patch_size // 2] * 4, "replicate"), patch_size)
    if mask is not None:
        patches = patches[:, :, mask.ravel()]
    standard = with_bias((patches - patches.mean(2, keepdim=True)) / (patches.std(2, keepdim=True) + 1e-10))
    features = []
    for width in widths:
        weights = random_weights(len(channels), width, patch_size**2 + 1).to(patches)
        embeddings = with_bias(functional.normalize(torch.sigmoid(weights @ standard), dim=1, eps=1e-10))
        decoders = []
        if "direct" in branches:
            decoders.append(ridge(patches, embeddings, gamma_direct))
        if "mixed" in branches:
            decoders.append(ridge(patches, embeddings.mean(0, keepdim=True), gamma_mixed))
        stacked = torch.cat(decoders).reshape(-1, width + 1)
        second, third, fourth = (((stacked - stacked.mean(0)) ** power).mean(0) for power in (2, 3, 4))
        features += [stacked.mean(0), second.sqrt(), third / second**1.5, fourth / second**2 - 3]
    return torch.cat(features).cpu().numpy()
