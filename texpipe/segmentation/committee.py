"""A fitted segmenter's experts, and how their opinions become probabilities."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from texpipe.core.intensity import Profile
from texpipe.core.tiling import Window, tiles
from texpipe.io.store import under_prefix, with_prefix
from texpipe.io.stored import State
from texpipe.segmentation.edges import snapped
from texpipe.segmentation.features import Features, Maps, padded
from texpipe.segmentation.heads import Head
from texpipe.segmentation.networks.base import Network, enlarge
from texpipe.segmentation.networks.energy import CELL, GAIN, EnergyUNet
from texpipe.segmentation.novelty import Novelty, cells_of
from texpipe.segmentation.smoothing import USUAL_BORDER, smoothed
from texpipe.segmentation.views import FeatureCache

# All are multiples of every stride. The margin covers the networks' reach, which is 160 pixels.
TILE, MARGIN = 640, 192
_RESNET_MARGIN, _FILTER_MARGIN = 128, 96  # Heads alone reach only as far as their maps.
HEADS = 3
FLOOR = -10  # One expert can count only so much against a class.
_MANY_CLASSES = 16
_MIRRORED = 32
_SHIFTS = ((0, 0), (16, 24), (24, 12), (4, 16))


class Part(NamedTuple):
    """Probabilities (N, h, w) for a place in the image, and which of its cells are unlike the examples."""

    place: Window
    probabilities: torch.Tensor
    is_strange: np.ndarray


class Blend(NamedTuple):
    """Each expert's weight (E,) and offsets (E, N), and what held-out labels say of the clean-up."""

    weights: np.ndarray
    offsets: np.ndarray
    sharpness: float = 1
    smoothing: float = 0
    min_region: int | np.ndarray = 0  # For all classes, or for each.
    edge_step: float = 0  # The least height of an edge that borders move onto, if any.

    def evidence(self, opinions: Sequence[torch.Tensor]) -> torch.Tensor:
        """Log probabilities (N, ...) from those of the experts, or of the first few."""
        weights = self.weights[: len(opinions)] / self.weights[: len(opinions)].sum()
        total = opinions[0].new_tensor(weights @ self.offsets[: len(opinions)]).view(-1, *[1] * (opinions[0].ndim - 1))
        for opinion, weight in zip(opinions, weights.tolist(), strict=True):
            total = total.add(opinion.clamp(min=FLOOR), alpha=weight)
        return total.log_softmax(dim=0)

    def with_expert(self, weight: float) -> Self:
        """One more, which has no offsets."""
        offsets = np.vstack([self.offsets, np.zeros(self.offsets.shape[1])])
        return self._replace(weights=np.r_[(1 - weight) * self.weights, weight], offsets=offsets)

    def cleaned(self, evidence: torch.Tensor, brightness: torch.Tensor, borders: Any = None) -> torch.Tensor:
        """Scores (N, H, W), smoothed and moved onto edges. `borders` are the networks', if there are any."""
        if borders is None:
            borders = evidence.new_full([-(-side // CELL) for side in brightness.shape], USUAL_BORDER)
        return snapped(smoothed(evidence, borders, self.smoothing), brightness, self.edge_step)


def _tile_side(length: int, margin: int) -> int:
    """A tile that needs no margin at one end or both may be larger, in the same memory."""
    if length <= TILE + 2 * margin:
        return length
    return TILE + margin if length <= 2 * (TILE + margin) else TILE


def compact_arrays(network: Network) -> dict[str, np.ndarray]:
    """With the kernels in half precision."""
    return {name: value.astype(np.float16) if value.ndim == 4 else value for name, value in network.arrays().items()}


@torch.no_grad()
def network_opinion(networks: Sequence[EnergyUNet], inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Log probabilities (N, H, W), and the chances (H / 4, W / 4) of a border, for inputs (C, H, W) of whole cells.

    Strided layers answer differently to a shifted image, so each network looks from another offset. A mirror looks
    more like the lost surroundings than padding does.
    """
    mirrored, (height, width) = padded(inputs / GAIN, _MIRRORED), inputs.shape[1:]
    shares, borders, step = inputs.new_zeros(()), [], 1 if networks[0].is_sharp else 2
    for network, (down, across) in zip(networks, cycle(_SHIFTS)):
        scores, coarse = network.scores(network.as_batch(mirrored[:, down:, across:]))
        top, left = _MIRRORED - down, _MIRRORED - across
        shares = shares + scores[0, :, top // step :, left // step :][:, : height // step, : width // step].softmax(0)
        borders.append(coarse[0, 0, top // CELL :, left // CELL :][: height // CELL, : width // CELL])
    logs = (shares / len(networks) + 1e-9).log()
    return logs if step == 1 else enlarge(logs[None], step)[0], torch.stack(borders).mean(dim=0).sigmoid()


class Committee(NamedTuple):
    """The experts are heads on tones, on the finest maps and on all maps; and the networks together, if any."""

    features: Features
    heads: list[Head]
    networks: list[EnergyUNet]
    blend: Blend
    novelty: Novelty | None

    def _token_maps(self, read: Callable[[Window], torch.Tensor], shape: tuple[int, ...]) -> Maps:
        maps: Maps = []
        for place, window, inner in self.features.token_tiles(shape):
            parts = self.features.tokens(read(window))
            grid = [each.stop for each in self.features.cells(np.s_[0 : shape[0], 0 : shape[1]])[1:]]
            maps = maps or [each.new_empty((*each.shape[:2], *grid)) for each in parts]
            for whole, part in zip(maps, parts, strict=True):
                whole[self.features.cells(place)] = part[self.features.cells(inner)]
        return maps

    def parts(
        self, image: np.ndarray, mask: np.ndarray | None, smoothing: float, cache: FeatureCache | None = None
    ) -> Iterator[Part]:
        """Tile by tile, for an image (H, W, C)."""
        device, blend = str(self.heads[0].first.device), self.blend._replace(smoothing=smoothing)

        def read(window: Window) -> torch.Tensor:
            return self.features.levels.standardise(image[window], None if mask is None else mask[window], device)

        is_one_window = len(self.features.token_tiles(image.shape)) <= 1
        tokens = None if is_one_window else self._token_maps(read, image.shape)
        heads_margin = _RESNET_MARGIN if self.features.convolutional else _FILTER_MARGIN
        margin = MARGIN if self.networks or smoothing else heads_margin
        side = _tile_side(max(image.shape[:2]), margin) if self.blend.offsets.shape[1] <= _MANY_CLASSES else TILE // 2
        for place, window, inner in tiles(image.shape, side, margin):
            inputs = padded(read(window))
            own = tokens and [each[self.features.cells(window)] for each in tokens]
            maps = cache.maps(self.features, inputs, own) if cache else self.features.maps(inputs, own)
            cells, _ = cells_of(maps, inner, None if mask is None else mask[window])
            opinions = [head.evidence(maps) for head in self.heads]
            brightness, borders = self.features.brightness(maps), None
            del maps
            if self.networks:
                opinion, found = network_opinion(self.networks, inputs)
                borders = None if self.networks[0].is_sharp else found  # A scene's smoothing was chosen without them.
                opinions.append(opinion)
            scores = blend.cleaned(blend.evidence(opinions), brightness, borders)[:, inner[0], inner[1]]
            is_strange = self.novelty.is_strange(cells) if self.novelty else np.zeros(0, bool)
            yield Part(place, (self.blend.sharpness * scores).softmax(dim=0), is_strange)

    def state(self) -> State:
        arrays = self.features.arrays() | with_prefix("blend", self.blend._asdict())
        arrays |= with_prefix("novelty", self.novelty._asdict() if self.novelty else {})
        for index, head in enumerate(self.heads):
            arrays |= with_prefix(f"heads/{index}", {name: value.cpu() for name, value in head._asdict().items()})
        for index, network in enumerate(self.networks):
            arrays |= with_prefix(f"networks/{index}", compact_arrays(network))
        return arrays, {"sharp": [network.is_sharp for network in self.networks]}

    @classmethod
    def from_state(cls, arrays: Mapping[str, Any], settings: Mapping[str, Any], profile: Profile, device: str) -> Self:
        def record(prefix: str) -> dict[str, Any]:
            return {name: value if value.ndim else value.item() for name, value in under_prefix(prefix, arrays).items()}

        heads = [
            Head(**{name: torch.tensor(value, device=device) for name, value in record(f"heads/{index}").items()})
            for index in range(HEADS)
        ]
        blend = Blend(**record("blend"))
        networks = [
            EnergyUNet.restored(
                under_prefix(f"networks/{index}", arrays),
                device,
                profile.channels,
                len(arrays["classes"]),
                is_sharp=is_sharp,
            )
            for index, is_sharp in enumerate(settings["sharp"])
        ]
        novelty = Novelty(**record("novelty")) if record("novelty") else None
        return cls(Features.from_arrays(arrays, profile), heads, networks, blend, novelty)
