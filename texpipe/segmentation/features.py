"""What the heads see of an image: local filters at five scales, and the maps of pretrained networks."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch.nn import functional

from texpipe.backbones import DINOV2, RESNET
from texpipe.backbones.dinov2 import Dinov2
from texpipe.backbones.resnet import ResNet
from texpipe.backbones.weights import NotAtHand, Weights
from texpipe.core.intensity import Profile
from texpipe.core.tiling import Tile, Window, tiles
from texpipe.io.store import under_prefix, with_prefix
from texpipe.segmentation.levels import Levels
from texpipe.segmentation.mosaics import blurred

Backbone = ResNet | Dinov2
Maps = list[torch.Tensor]  # Each (1, D, H / stride, W / stride), channels last.

STRIDE = 32  # Of the coarsest map. Windows start at its multiples.
LOCAL_MAPS = 5  # At strides 1, 2, 4, 8 and 16. They come first.
_TOKEN_TILE, _TOKEN_MARGIN = 512, 64


def _backbone(weights: Weights) -> Backbone:
    return (Dinov2 if "model_type" in weights.config else ResNet)(weights)


def _needed(name: str) -> Backbone:
    """In 8 bits, as a model file holds it. The last third of a transformer's blocks would add nothing."""
    network = _backbone(Weights.load(name))
    if isinstance(network, Dinov2):
        network = network.shortened(-(-2 * network.depth // 3))
    return _backbone(network.weights.compact())


def load_backbones(setting: str | None) -> tuple[list[Backbone], str]:
    """The networks that a `backbone` setting names, and a line for the user if the default's are not at hand."""
    if setting != "auto":
        names = [] if setting is None or setting.lower() == "none" else setting.split(",")
        return [_needed(name.strip()) for name in names], ""
    try:
        return [_needed(name) for name in (RESNET, DINOV2)], ""
    except NotAtHand as error:
        return [], f"{error} The segmenter uses only its own features, which is usually less accurate."


def padded(inputs: torch.Tensor, margin: int = 0) -> torch.Tensor:
    """Inputs (C, H, W) mirrored out by `margin`, and at their ends to whole cells of `STRIDE`."""
    rows, columns = (
        np.pad(np.arange(size), (margin, margin + -(size + 2 * margin) % STRIDE), "reflect")
        for size in inputs.shape[1:]
    )
    return inputs if (len(rows), len(columns)) == inputs.shape[1:] else inputs[:, rows][:, :, columns]


def _gaussian(maps: torch.Tensor, sigma: float) -> torch.Tensor:
    return blurred(maps[0].contiguous(), sigma)[None]


def _shape(smooth: torch.Tensor, sigma: float) -> tuple[torch.Tensor, torch.Tensor]:
    """Each channel's slope and principal curvatures, which no turn changes; and the first's slopes in 4 directions."""
    around = functional.pad(smooth.contiguous(), (1, 1, 1, 1), "replicate")
    rises, centre = around[..., 2:] - around[..., :-2], around[..., 1:-1, 1:-1]
    across, down = rises[..., 1:-1, :], around[..., 2:, 1:-1] - around[..., :-2, 1:-1]
    bend_across = around[..., 1:-1, 2:] + around[..., 1:-1, :-2] - 2 * centre
    bend_down = around[..., 2:, 1:-1] + around[..., :-2, 1:-1] - 2 * centre
    twist = (rises[..., 2:, :] - rises[..., :-2, :]) / 2
    mean, gap = bend_across + bend_down, ((bend_across - bend_down).square() + twist.square()).sqrt()
    slope = (across.square() + down.square()).sqrt()
    across, down = across[:, :1], down[:, :1]
    return (
        torch.cat([sigma * slope, sigma**2 * (mean + gap), sigma**2 * (mean - gap)], dim=1),
        torch.cat([across, down, (across + down) * 0.5**0.5, (across - down) * 0.5**0.5], dim=1),
    )


def _halved(maps: torch.Tensor) -> torch.Tensor:
    """As `avg_pool2d`, but faster with few channels."""
    rows = maps[..., ::2, :] + maps[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]).mul_(0.25)


def _compressed(values: torch.Tensor) -> torch.Tensor:
    """Faint and strong edges both count."""
    return values.abs().mul_(4).log1p_().copysign_(values)


def _local_maps(whitened: torch.Tensor, main: torch.Tensor) -> Maps:
    """Values of all channels and shapes of the main components; from the second map on, also texture energies."""
    finest, smooth = _gaussian(main, 0.7), _gaussian(main, 1.5)
    (finest_shapes, slopes), (shapes, _) = _shape(finest, 0.7), _shape(smooth, 1.5)
    shapes = torch.cat([finest_shapes, shapes], dim=1)
    maps, energies = [[whitened, finest, smooth, _compressed(shapes)]], shapes.new_empty((1, 0, *shapes.shape[2:]))
    for _ in range(1, LOCAL_MAPS):
        energies = _gaussian(_halved(torch.cat([energies, shapes.abs(), slopes.abs()], dim=1)), 1)
        smooth = _gaussian(_halved(smooth), 1.3)
        shapes, slopes = _shape(smooth, 1.5)
        maps.append([smooth, _compressed(shapes), (energies + 0.02).log()])
        if whitened.shape[1] > main.shape[1]:
            maps[-1].append(whitened := _gaussian(_halved(whitened), 0.7))
    return [torch.cat([each.permute(0, 2, 3, 1) for each in parts], dim=3).permute(0, 3, 1, 2) for parts in maps]


class Features:
    """Turns standardised pixels into maps. It learns nothing from labels."""

    def __init__(self, levels: Levels, backbones: Sequence[Backbone], token_pitch: float = STRIDE) -> None:
        """`token_pitch` is the distance in pixels between a transformer's tokens, beside a ResNet."""
        self.levels, self.backbones = levels, backbones
        self.convolutional = [each for each in self.backbones if isinstance(each, ResNet)]
        self.transformers = [each for each in self.backbones if isinstance(each, Dinov2)]
        self.tones = len(levels.centre) + 2 * levels.components().shape[1]  # The first features are plain values.
        # Beside a ResNet, a transformer need only tell the wider scene, at a fraction of the cost.
        self.token_pitch = token_pitch if self.convolutional else STRIDE // 2
        self.token_side = STRIDE if self.token_pitch == STRIDE else STRIDE // 2  # Of the cells of their maps.

    def _mixed(self, inputs: torch.Tensor, mix: np.ndarray) -> torch.Tensor:
        return (inputs.permute(1, 2, 0) @ inputs.new_tensor(mix)).permute(2, 0, 1)[None]

    def _picture(self, inputs: torch.Tensor) -> torch.Tensor:
        """Grey or RGB as it is. Other channels show their main component as brightness, and the next as colours."""
        if len(inputs) in (1, 3):
            return inputs[None]
        components = self.levels.components()
        colours = np.array([[1, 1, 1], [0.4, 0, -0.4], [-0.2, 0.4, -0.2]])[: components.shape[1]]
        return self._mixed(inputs, components @ colours)

    def brightness(self, maps: Maps) -> torch.Tensor:
        """The main component (H, W), smoothed over about a pixel."""
        first = len(self.levels.centre)
        return (maps[0][0, first] + maps[0][0, (first + self.tones) // 2]) / 2

    def token_tiles(self, shape: tuple[int, ...]) -> list[Tile]:
        """Each token depends on its whole window, so these lie on a grid of their own, whatever tiles are labelled."""
        return list(tiles(shape, _TOKEN_TILE, _TOKEN_MARGIN)) if self.transformers else []

    def cells(self, window: Window) -> tuple[Any, ...]:
        """The index into a token map of a window of the image."""
        return (
            ...,
            *(
                slice(each.start // self.token_side, -(-each.stop // STRIDE) * STRIDE // self.token_side)
                for each in window
            ),
        )

    def tokens(self, inputs: torch.Tensor) -> Maps:
        """For one window (C, H, W), from the middle and the end of each transformer."""
        picture, maps = self._picture(padded(inputs)), []
        for network in self.transformers:
            for each in network.maps(picture, [-(-network.depth // 2), network.depth], self.token_pitch):
                normal = functional.layer_norm(each.permute(0, 2, 3, 1), each.shape[1:2]).permute(0, 3, 1, 2)
                grid = [side // self.token_side for side in picture.shape[2:]]
                maps.append(functional.interpolate(normal, grid, mode="bilinear"))
        return maps

    @torch.no_grad()
    def maps(self, inputs: torch.Tensor, tokens: Maps | None = None) -> Maps:
        """For standardised inputs (C, H, W). `tokens` are those of the same window, if they are known."""
        inputs = padded(inputs)
        maps = _local_maps(self._mixed(inputs, self.levels.whitening()), self._mixed(inputs, self.levels.components()))
        for network in self.convolutional:
            # A ResNet centres each cell on its first pixel. Starting two pixels in moves that to the middle.
            maps += network.maps(self._picture(inputs)[..., 2:, 2:])
        maps += self.tokens(inputs) if tokens is None else tokens
        return [each.contiguous(memory_format=torch.channels_last) for each in maps]

    def arrays(self) -> dict[str, Any]:
        arrays = {name: getattr(self.levels, name) for name in Levels._fields[1:]} | {"token_pitch": self.token_pitch}
        for index, network in enumerate(self.backbones):
            arrays |= with_prefix(f"backbones/{index}", network.weights.arrays())
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], profile: Profile) -> Self:
        count = sum(name.endswith("/about") for name in arrays)
        weights = [Weights.from_arrays(under_prefix(f"backbones/{index}", arrays)) for index in range(count)]
        levels = Levels(profile, *(arrays[name] for name in Levels._fields[1:]))
        return cls(levels, [_backbone(each) for each in weights], float(arrays["token_pitch"]))


def values_at(maps: Maps, rows: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
    """All maps, interpolated at pixels of the first: (N, D)."""
    values = []
    for each in maps:
        height, width = each.shape[2:]
        stride = maps[0].shape[2] // height
        corners, weights = [], []
        for positions, size in ((rows, height), (columns, width)):
            exact = ((positions + 0.5) / stride - 0.5).clamp(0, size - 1)
            low = exact.long()
            corners.append(torch.stack([low, (low + 1).clamp(max=size - 1)], dim=1))
            weights.append(torch.stack([1 - exact + low, exact - low], dim=1))
        values.append(
            functional.embedding_bag(
                (corners[0][:, :, None] * width + corners[1][:, None]).flatten(1),
                each[0].permute(1, 2, 0).reshape(height * width, -1),
                mode="sum",
                per_sample_weights=(weights[0][:, :, None] * weights[1][:, None]).flatten(1),
            )
        )
    return torch.cat(values, dim=1)
