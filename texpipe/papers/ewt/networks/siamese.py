"""A stand-in for the Siamese net of Yamada et al. (2018), whose layers the paper does not give."""

import torch
from torch import nn
from torch.nn import functional

from texpipe.segmentation.networks.base import Inputs, Network, conv, enlarge

_EMBEDDING = 64
_WINDOWS_PER_STEP = 512
# Centres the 30-pixel field of view on each 8 x 8 cell.
_PADDING = 11


class SiameseNet(Network):
    """Embeds windows so that those of one texture lie close, and labels each by the nearest class mean.

    Neighbouring windows share their convolutions, so they are taken every 8 pixels and the distances interpolated.
    """

    stride = 8
    class_means: torch.Tensor

    def __init__(self, inputs: Inputs, classes: int, width: int) -> None:
        super().__init__()
        widths = [sum(inputs), max(8, width // 2), 2 * max(8, width // 2), 4 * max(8, width // 2)]
        stages = [nn.Sequential(conv(widths[i], widths[i + 1], padding=0), nn.MaxPool2d(2)) for i in range(3)]
        self.embed = nn.Sequential(nn.ReflectionPad2d(_PADDING), *stages, nn.Conv2d(widths[3], _EMBEDDING, 2))
        with torch.no_grad():  # Distances start inside the margin of 1.
            self.embed[-1].weight.mul_(0.1)  # type: ignore[operator]
        self.register_buffer("class_means", torch.zeros(classes, _EMBEDDING))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        # Minus the squared distance, less the embedding's own norm, which all classes share.
        means = self.class_means
        closeness = functional.conv2d(self.embed(inputs), 2 * means[:, :, None, None], -means.square().sum(dim=1))
        return enlarge(closeness, self.stride)

    def loss(self, inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """D^2 for pairs of one class and max(0, 1 - D)^2 for the others, with both kinds weighted equally."""
        embeddings = self.embed(inputs).permute(0, 2, 3, 1).flatten(0, 2).float()
        with torch.autocast(
            "cuda" if inputs.is_cuda else "cpu", enabled=False
        ):  # Distances are small differences of products.
            return self._contrast(embeddings, labels)

    def _contrast(self, embeddings: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        centres = labels[:, self.stride // 2 :: self.stride, self.stride // 2 :: self.stride].flatten()
        chosen = torch.randperm(len(centres), device=centres.device)[:_WINDOWS_PER_STEP]
        embeddings, centres = embeddings[chosen], centres[chosen]
        members = functional.one_hot(centres, len(self.class_means)).T.float()
        with torch.no_grad():
            counts = members.sum(dim=1, keepdim=True)
            self.class_means.lerp_(members @ embeddings / counts.clamp(min=1), 0.1 * counts.clamp(max=1))
        norms = embeddings.square().sum(dim=1)
        squared = (norms[:, None] + norms - 2 * embeddings @ embeddings.T).clamp(min=1e-8)
        same = members.T @ members
        pull = (same * squared).sum() / same.sum()
        push = ((1 - same) * functional.relu(1 - squared.sqrt()).square()).sum() / (1 - same).sum().clamp(min=1)
        return pull + push
