"""Scoring cells. Each member was fitted without one fold of the good images, so their scores can be held out.

A member adds up opinions: a small network's, which has learned to tell good cells from made-up flaws, and the
distances from Gaussians of the good cells, which answer to flaws of other kinds too. The network answers for each
kind of flaw apart, so that smudges on good parts raise the bar for stains, but not for cracks.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch.nn import functional

from texpipe.backbones.linear import linear
from texpipe.core.adam import Adam
from texpipe.detection.features import Maps, box_mean, on_cells
from texpipe.io.store import under_prefix, with_prefix

_WIDTH, _STEPS, _RATE, _DECAY = 48, 600, 4e-3, 1.0
_FLAWED_ROWS, _GOOD_ROWS = 40, 256  # In a batch: of each kind of flaw, and of good cells.
_ROUND = 60  # The steps between searches for hard good cells.
_RIDGE = 0.01
_LEAST_WAY, _MOST_WAY = 0.5, 1.5
_DISTANCE_WEIGHTS = (0.2, 0.3)  # For the usual parts, where the small network has 1.
_FAR = 2  # What a distance has beyond this counts in full, whatever the small network makes of a thing so strange.
_AROUND, _AROUND_WEIGHT = 9, 0.3  # Cells, over which a wide faint flaw adds up.
_BLOCK = 4096


class Rows(NamedTuple):
    """Cells to learn from."""

    values: torch.Tensor  # (n, features), in half precision.
    images: torch.Tensor  # (n,) The good image that each comes from.

    @classmethod
    def join(cls, parts: Sequence[tuple[int, torch.Tensor]]) -> Self:
        images = [torch.full((len(values),), image) for image, values in parts]
        return cls(torch.cat([values for _, values in parts]), torch.cat(images))

    def take(self, which: torch.Tensor) -> Self:
        return type(self)(self.values[which], self.images[which])

    def without(self, images: np.ndarray) -> Self:
        kept = ~torch.isin(self.images, torch.as_tensor(images))
        return self if kept.all() else self.take(kept)


def usual_parts(maps: Maps) -> list[torch.Tensor]:
    """The features (D, h, w) that each have a Gaussian: the own, and the network's latest."""
    own, *pretrained = maps.parts
    return [box_mean(part, 3, 3) for part in (own, *pretrained[-1:])]


def _logits(rows: torch.Tensor, first: torch.Tensor, bias: torch.Tensor, last: torch.Tensor) -> torch.Tensor:
    """(n, members, kinds)"""
    hidden = linear(rows, first, bias).relu().unflatten(1, (len(last), _WIDTH))
    return torch.einsum("nmw,mkw->nmk", hidden, last[..., 1:]) + last[..., 0]


@torch.enable_grad()
def _train(
    good: Rows, flawed: Sequence[Rows], is_seen: torch.Tensor, centre: torch.Tensor, scale: torch.Tensor, seed: int
) -> list[torch.Tensor]:
    """All members at once, each blind to the images that it has not seen (images, members)."""
    random, members, kinds = torch.Generator().manual_seed(seed), is_seen.shape[1], len(flawed)
    shapes = (members * _WIDTH, len(centre)), (members * _WIDTH,), (members, kinds, 1 + _WIDTH)
    weights = [(torch.randn(shape, generator=random) / (3 * shape[-1]) ** 0.5).requires_grad_() for shape in shapes]
    optimiser = Adam(weights, _DECAY)
    targets = torch.cat([torch.eye(kinds).repeat_interleave(_FLAWED_ROWS, 0), torch.zeros(_GOOD_ROWS, kinds)])[:, None]
    worth = torch.where(targets.any(2, keepdim=True), 2 * targets, 1)  # Flaws of other kinds count neither way.
    chances = torch.ones(len(good.values))
    for step in range(_STEPS):
        if step and not step % _ROUND:  # False alarms come from the few good cells that look like flaws.
            with torch.no_grad():
                logits = torch.cat([_logits((each - centre) / scale, *weights) for each in good.values.split(_BLOCK)])
            doubts = (logits.sigmoid() * is_seen[good.images][..., None]).mean(1) + 1e-9
            chances = 1 + (doubts / doubts.mean(0)).mean(1)
        if not step % _ROUND:
            batches = torch.multinomial(chances, _ROUND * _GOOD_ROWS, True, generator=random).view(_ROUND, -1)
        parts = [rows.take(torch.randint(len(rows.values), (_FLAWED_ROWS,), generator=random)) for rows in flawed]
        values, images = map(torch.cat, zip(*parts, good.take(batches[step % _ROUND]), strict=True))
        logits, counted = _logits((values - centre) / scale, *weights), is_seen[images][..., None] * worth
        loss = functional.binary_cross_entropy_with_logits(logits, targets.expand_as(logits), counted)
        optimiser.step(torch.autograd.grad(loss, weights), _RATE * (1 - step / _STEPS))
    return [each.detach() for each in weights]


def _held_out(opinion: Callable[[torch.Tensor], torch.Tensor], rows: Rows, folds: np.ndarray) -> torch.Tensor:
    values = torch.cat([opinion(each.float()) for each in rows.values.split(_BLOCK)])
    return values[torch.arange(len(values)), torch.from_numpy(folds)[rows.images]]


def _usual_peak(values: torch.Tensor, images: torch.Tensor) -> torch.Tensor:
    """How far above the median most good images reach. A few hidden flaws leave that alone."""
    return torch.stack([values[images == each].max() for each in images.unique()]).quantile(0.75) - values.median()


def _distance_standard(values: torch.Tensor, images: torch.Tensor) -> torch.Tensor:
    """The median on good cells, and the way from there to their top thousandth, as far as that is usual."""
    way = (values.quantile(0.999) - values.median()).minimum(_MOST_WAY * _usual_peak(values, images))
    return torch.stack([values.median(), way.clamp(min=0.5)])


def _kind_standard(values: torch.Tensor, images: torch.Tensor, flawed: torch.Tensor) -> torch.Tensor:
    """The median and the usual peak. On spotless images any drift would pass that, so it is part way to `flawed`."""
    way = _usual_peak(values, images).maximum(_LEAST_WAY * (flawed.median() - values.median()))
    return torch.stack([values.median(), way.clamp(min=0.5)])


class _Heads(NamedTuple):
    centre: torch.Tensor  # (features,)
    scale: torch.Tensor
    first: torch.Tensor  # (members * width, features)
    bias: torch.Tensor
    last: torch.Tensor  # (members, kinds, 1 + width)

    @classmethod
    def fit(cls, good: Rows, flawed: Sequence[Rows], is_seen: torch.Tensor, seed: int) -> Self:
        sample = good.values[:: -(-len(good.values) // (2 * _BLOCK))].float()
        centre, scale = sample.mean(0), sample.std(0)
        scale += 0.3 * scale.quantile(0.02) + 1e-3
        return cls(centre, scale, *_train(good, flawed, is_seen, centre, scale, seed))

    def judge(self, rows: torch.Tensor) -> torch.Tensor:
        return _logits((rows - self.centre) / self.scale, self.first, self.bias, self.last)

    def judge_maps(self, maps: Maps, members: slice) -> torch.Tensor:
        """These members' mean (kinds, h, w). The first layer is linear, so it comes before coarse maps are enlarged."""
        first, bias = (each.unflatten(0, (-1, _WIDTH))[members].flatten(0, 1) for each in (self.first, self.bias))
        first, last = first / self.scale, self.last[members]
        hidden = bias - first @ self.centre
        by_size: dict[torch.Size, torch.Tensor] = {}
        for part, weight in zip(maps.parts, first.split([len(part) for part in maps.parts], dim=1), strict=True):
            own = linear(part.permute(1, 2, 0), weight.contiguous(), torch.zeros_like(bias))
            by_size[own.shape] = by_size.get(own.shape, 0) + own
        for own in by_size.values():
            hidden = hidden + on_cells(own.permute(2, 0, 1), maps.grid).permute(1, 2, 0)
        second = last[..., 1:].transpose(0, 1).flatten(1) / len(last)
        return functional.linear(hidden.relu_(), second, last[..., 0].mean(0)).permute(2, 0, 1)


@dataclass
class _Gaussians:
    whitening: torch.Tensor  # (members * D, D)
    offsets: torch.Tensor  # (members, D)

    @classmethod
    def fit(cls, usual: Rows, is_seen: torch.Tensor) -> Self:
        matrices, offsets = [], []
        for seen in is_seen.T:
            rows = usual.values[seen[usual.images] > 0].float()
            rows -= (centre := rows.mean(0))
            variances, axes = torch.linalg.eigh((rows.T @ rows).double() / len(rows))
            matrices.append((axes / (variances.clamp(min=0) + _RIDGE * variances.mean() + 1e-6).sqrt()).T.float())
            offsets.append(-matrices[-1] @ centre)
        return cls(torch.cat(matrices), torch.stack(offsets))

    @cached_property
    def _joint(self) -> tuple[torch.Tensor, torch.Tensor]:
        """One whitening and offset that give the root mean square of all members' distances."""
        stacked = torch.column_stack([self.whitening, self.offsets.flatten()]).double() / len(self.offsets) ** 0.5
        triangle = torch.linalg.qr(stacked, "r").R.float()
        return triangle[:, :-1].contiguous(), triangle[:, -1].contiguous()

    def judge(self, rows: torch.Tensor) -> torch.Tensor:
        return linear(rows, self.whitening, self.offsets.flatten()).unflatten(1, self.offsets.shape).norm(dim=2)

    def judge_map(self, part: torch.Tensor, member: int | None) -> torch.Tensor:
        """The distances (1, h, w) of features (D, h, w), by one member or by all."""
        layer = self._joint if member is None else (self.whitening.split(len(part))[member], self.offsets[member])
        return linear(part.permute(1, 2, 0), *layer).norm(dim=2)[None]


class Committee(NamedTuple):
    """Each part judges rows (n, features), and gives (n, members)."""

    heads: _Heads
    distances: list[_Gaussians]
    standards: torch.Tensor  # (opinions, 2)

    @classmethod
    def fit(
        cls, good: Rows, odd: Rows, flawed: Sequence[Rows], usual: Sequence[Rows], folds: np.ndarray, seed: int
    ) -> Self:
        """`folds` has each image's. A member whose fold is all that there is holds nothing out."""
        is_seen = torch.from_numpy(folds[:, None] != np.arange(folds.max() + 1))
        is_seen = (is_seen | ~is_seen.any(0)).float()
        fine = Rows(*map(torch.cat, zip(good, odd, strict=True)))
        heads = _Heads.fit(fine, flawed, is_seen, seed)
        distances = [_Gaussians.fit(rows, is_seen) for rows in usual]
        logits = _held_out(heads.judge, good, folds)
        standards = [
            _kind_standard(logits[:, kind], good.images, _held_out(heads.judge, rows, folds)[:, kind])
            for kind, rows in enumerate(flawed)
        ]
        standards += [
            _distance_standard(_held_out(each.judge, rows, folds), rows.images)
            for each, rows in zip(distances, usual, strict=True)
        ]
        return cls(heads, distances, torch.stack(standards))

    def plain_flaw(self, flawed: Sequence[Rows], folds: np.ndarray) -> float:
        """The heat of a made-up flaw that is plain to see."""
        heats = [
            (_held_out(self.heads.judge, rows, folds)[:, kind] - middle) / spread
            for kind, (rows, (middle, spread)) in enumerate(zip(flawed, self.standards, strict=False))
        ]
        return float(torch.cat(heats).quantile(0.75))

    def heat(self, maps: Maps, member: int | None = None) -> np.ndarray:
        """Of each cell (h, w), by one member or by all. About half of the good cells are below 0, and few above 1."""
        chosen = slice(None) if member is None else slice(member, member + 1)
        suspicion = self.heads.judge_maps(maps, chosen)
        opinions = [suspicion.lerp(box_mean(suspicion, _AROUND, _AROUND), _AROUND_WEIGHT)]
        for distance, part in zip(self.distances, usual_parts(maps), strict=True):
            opinions.append(on_cells(distance.judge_map(part, member), maps.grid))
        middles, spreads = self.standards.T[..., None, None]
        standard = (torch.cat(opinions) - middles) / spreads
        kinds, distances = standard.split([len(suspicion), len(self.distances)])
        total = kinds.amax(0) + sum(weight * each for weight, each in zip(_DISTANCE_WEIGHTS, distances, strict=False))
        farthest = distances.amax(0)
        return torch.where(farthest > _FAR, total.maximum(farthest - _FAR), total).numpy()

    def arrays(self) -> dict[str, Any]:
        tensors = {"standards": self.standards} | with_prefix("heads", self.heads._asdict())
        for index, distance in enumerate(self.distances):
            tensors |= with_prefix(f"distance{index}", asdict(distance))
        return {name: each.numpy() for name, each in tensors.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        def tensors(prefix: str) -> dict[str, torch.Tensor]:
            return {name: torch.from_numpy(each) for name, each in under_prefix(prefix, arrays).items()}

        heads = _Heads(**tensors("heads"))
        count = len(arrays["standards"]) - heads.last.shape[1]
        distances = [_Gaussians(**tensors(f"distance{index}")) for index in range(count)]
        return cls(heads, distances, torch.from_numpy(arrays["standards"]))
