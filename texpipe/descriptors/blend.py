"""The classifier's own choice of features: two pretrained networks, the invariants and Mixer."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import PositiveInt
from sklearn.base import clone

from texpipe.backbones import CONVNEXT, DINOV2
from texpipe.backbones.weights import NotAtHand, locate, pinned
from texpipe.core.settings import Settings
from texpipe.descriptors.base import Descriptor, Examples, Part
from texpipe.descriptors.colours import colour_matrix
from texpipe.descriptors.mixer.pyramid import Fused
from texpipe.descriptors.mixer.settings import PyramidSettings
from texpipe.descriptors.networks import OnNetworks

Effort = Literal["full", "light", "least"]

# The more examples there are, the less each further view adds, and the more it costs.
_MOST_PIECES: dict[Effort, float] = {"full": 1500, "light": 5000, "least": np.inf}


class _Sides(NamedTuple):
    """The sides at which each network sees a typical image: upright, then turned by a right angle."""

    convnext: tuple[int, ...]
    dinov2: tuple[int, ...] = ()


_SIDES = {"full": _Sides((128, 128), (224, 126)), "light": _Sides((128, 64)), "least": _Sides((128,))}
_MOST_ZOOM = {"light": 1.5, "least": 0.75}
_SMALLEST_SIDE = 32
# With few examples, Mixer adds most at full size, with many units and strong regularisation. Many can use its pyramid.
_WIDE_MIXER = PyramidSettings(widths=(111,), gammas=(0.3, 3))
_USUAL_SIDE = 256
_FINE_ZOOM = 0.5


class _BlendSettings(Settings):
    effort: Effort | None
    side: PositiveInt | None


class Blend(OnNetworks):
    """Pooled features of ConvNeXt and DINOv2, each averaged over two views, then `Fused`.

    Parameters
    ----------
    widths, gammas : of `Fused`, if not those that the effort gives
    convnext, dinov2 : a name on the Hugging Face hub, or a folder
    effort : "full"; "light" or "least" for fewer views, of ConvNeXt alone
    side : the images' typical shorter side. It fixes the magnification, so that images of any size compare
    colours : see `as_rgb`

    A classifier sets those of the last three that are None from its examples.
    """

    prefers_whole = True

    def __init__(
        self,
        widths: Sequence[int] | None = None,
        gammas: Sequence[float] | None = None,
        convnext: str = CONVNEXT,
        dinov2: str = DINOV2,
        effort: Effort | None = None,
        side: int | None = None,
        colours: Sequence[Sequence[float]] | None = None,
        device: str = "auto",
    ) -> None:
        self.widths = widths
        self.gammas = gammas
        self.convnext = convnext
        self.dinov2 = dinov2
        self.effort = effort
        self.side = side
        self.colours = colours
        self.device = device

    def _sides(self) -> _Sides:
        settings = _BlendSettings.checked({name: getattr(self, name) for name in _BlendSettings.model_fields})
        return _SIDES[settings.effort or "full"]

    def _fused(self, defaults: PyramidSettings | None = None) -> Fused:
        given = {name: value for name in ("widths", "gammas") if (value := getattr(self, name)) is not None}
        defaults = defaults or (_WIDE_MIXER if self.effort in ("full", None) else PyramidSettings())
        settings = PyramidSettings.checked(defaults.model_dump() | given)
        return Fused(settings.widths, settings.gammas, self.device)

    def backbones(self) -> dict[str, str]:
        return {kind: getattr(self, kind) for kind, sides in self._sides()._asdict().items() if sides}

    def available(self) -> tuple[Descriptor, str]:
        try:
            for name in self.backbones().values():
                locate(name)
        except NotAtHand as error:
            if (self.convnext, self.dinov2) != (CONVNEXT, DINOV2):
                raise
            notice = f"{error} The classifier goes without pretrained features, and is likely to be less accurate."
            return self._fused(PyramidSettings()), notice
        return self, ""

    def suited(self, examples: Examples) -> Descriptor:
        suited = clone(self).set_params(
            effort=self.effort or next(name for name, most in _MOST_PIECES.items() if examples.pieces <= most),
            side=self.side or examples.side,
            colours=colour_matrix(examples.pixels) if self.colours is None else self.colours,
        )
        return suited.set_params(**{kind: pinned(name) for kind, name in suited.backbones().items()})

    def _network_features(self, images: list[np.ndarray], masks: list[np.ndarray | None]) -> list[np.ndarray]:
        """The features of texture, and with DINOv2 those of its last layer, which knows what kind of thing it sees."""
        from texpipe.descriptors.views import View, pooled

        typical, networks = self.side or _USUAL_SIDE, self.networks()
        largest = max(_SMALLEST_SIDE, typical * _MOST_ZOOM.get(str(self.effort), np.inf))
        convnext, dinov2 = (
            [
                View(side, side / typical, turns)
                for turns, side in enumerate(np.minimum(sides, largest).astype(int).tolist())
            ]
            for sides in self._sides()
        )
        if dinov2 and convnext[1].zoom < _FINE_ZOOM:  # In one view, large images keep their fine grain.
            convnext[1] = convnext[1]._replace(side=int(min(_FINE_ZOOM * typical, _USUAL_SIDE)), zoom=_FINE_ZOOM)

        def each(kind: str, views: list[View]) -> np.ndarray:
            return np.array([pooled(networks[kind], view, images, masks, self.colours, self.device) for view in views])

        features = [each("convnext", convnext).mean(axis=0)]
        if dinov2:
            seen, width = each("dinov2", dinov2), networks["dinov2"].width
            features += [seen[..., : 3 * width].mean(axis=0), seen[0, :, 2 * width :]]
        return features

    def parts(self, channels: int, side: int) -> list[Part]:
        widths = {kind: network.width for kind, network in self.networks().items()}
        texture = 2 * widths["convnext"] + 3 * widths.get("dinov2", 0)
        networks = texture + 2 * widths.get("dinov2", 0)
        fused = self._fused()
        usable, total = fused.invariant_features(channels, side)
        mixer = 4 * len(fused.gammas) * sum(width + 1 for width in fused.widths)
        parts = [
            Part("texture", 0, texture, 1.0),
            Part("kind", texture, networks, 0.5),
            Part("invariants", networks, networks + usable, 0.2),
            Part("mixer", networks + total, networks + total + mixer, 0.25),
        ]
        return [part for part in parts if part.start < part.stop]

    def _describe(self, images: list[np.ndarray], masks: list[np.ndarray | None]) -> np.ndarray:
        return np.hstack([*self._network_features(images, masks), self._fused()._describe(images, masks)])
