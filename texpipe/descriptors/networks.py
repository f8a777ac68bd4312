"""What descriptors on pretrained networks share: loading them once, and keeping them in a model."""

import pkgutil
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from texpipe.backbones.weights import Source, Weights, locate
from texpipe.descriptors.base import Descriptor
from texpipe.io.store import under_prefix, with_prefix

_KINDS = {"convnext": "texpipe.backbones.convnext:ConvNext", "dinov2": "texpipe.backbones.dinov2:Dinov2"}


@lru_cache(maxsize=4)
def _load(kind: str, name: str, source: Source, compact: bool) -> Any:
    """`source` is an argument so that changed files are read again."""
    network = pkgutil.resolve_name(_KINDS[kind])(Weights.load(name))
    return type(network)(network.weights.compact()) if compact else network


class OnNetworks(Descriptor):
    compact = True  # Whether weights are rounded as they are for a model file.
    _loaded: tuple[object, dict[str, Any]] = (None, {})

    def backbones(self) -> dict[str, str]:
        """The name or folder of each kind of network that it needs."""
        raise NotImplementedError

    def networks(self) -> dict[str, Any]:
        if self._loaded[0] != (wanted := (self.backbones(), self.compact)):
            self._loaded = (
                wanted,
                {kind: _load(kind, str(name), locate(name), self.compact) for kind, name in wanted[0].items()},
            )
        return self._loaded[1]

    def arrays(self) -> dict[str, Any]:
        stored = (with_prefix(kind, network.weights.arrays()) for kind, network in self.networks().items())
        return {name: array for each in stored for name, array in each.items()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        if arrays:  # Formats 1 and 2 hold only the names.
            self._loaded = (
                (self.backbones(), self.compact),
                {
                    kind: pkgutil.resolve_name(_KINDS[kind])(Weights.from_arrays(under_prefix(kind, arrays)))
                    for kind in self.backbones()
                },
            )
