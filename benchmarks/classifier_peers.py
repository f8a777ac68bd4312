"""The classifier against its peers on the same splits, and how well it notices unfamiliar images.

Usage: python benchmarks/classifier_peers.py [accuracy|unfamiliar|times] [PATTERN] [FOLDER]. PATTERN picks rows by
"images/method". Features are kept in FOLDER (results/classifier_peers); delete it when a descriptor changes. Every
method gets one core, and times are processor seconds.

Settings were chosen on every second image of the two real sets, and on the odd-numbered classes of the others.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import hashlib
import re
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from common import DATA, heading, row, tile_set
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from torch.nn import functional

import texpipe
from texpipe.backbones.weights import Weights
from texpipe.core.tiling import tiles
from texpipe.descriptors.base import Descriptor, Part
from texpipe.descriptors.views import imagenet_inputs

RESNET = "timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf"
REAL = {"Steel surface": "classes-steel-surface", "Land use": "classes-land-use"}
SETS = [*REAL, "Outex13", "USPtex", "UIUC tiles"]


class Collection(NamedTuple):
    images: np.ndarray
    classes: np.ndarray
    is_unseen: np.ndarray  # By the choice of settings.
    photographs: np.ndarray | None = None  # Where training is on one and testing on the other.


@cache
def collection(name: str) -> Collection:
    if name in REAL:
        folders = [sorted(folder.iterdir()) for folder in sorted((DATA / "real" / REAL[name]).iterdir())]
        rows = [
            (np.atleast_3d(texpipe.read_image(path)), number, index % 2 == 0)
            for number, paths in enumerate(folders)
            for index, path in enumerate(paths)
        ]
        images, classes, is_unseen = map(np.array, zip(*rows, strict=True))
        return Collection(images[..., :1] if name == "Steel surface" else images, classes, is_unseen)
    if name == "UIUC tiles":
        rows = [
            (image[tile.place], int(folder.name[1:3]), True, photograph)
            for folder in sorted((DATA / "uiuc").glob("T*"))[1::2]
            for photograph, path in enumerate(sorted(folder.glob("*.jpg"))[:2])
            for image in [np.atleast_3d(texpipe.read_image(path))]
            for tile in tiles(image.shape, 128, remainder="drop")
        ]
        return Collection(*map(np.array, zip(*rows, strict=True)))
    images, classes = tile_set(name.lower())
    return Collection(images[classes % 2 == 0], classes[classes % 2 == 0], np.ones(np.sum(classes % 2 == 0), bool))


def draws(name: str, per_class: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Random training rows, and the rows to test."""
    _, classes, _, photographs = collection(name)
    for draw in range(12 if name in REAL else 4):
        random = np.random.default_rng(draw)
        pool = np.ones(len(classes), bool) if photographs is None else photographs == draw % 2
        members = (np.flatnonzero(pool & (classes == each)) for each in np.unique(classes))
        training = np.concatenate([random.permutation(each)[:per_class] for each in members])
        yield training, np.setdiff1d(np.arange(len(classes)), training if photographs is None else np.flatnonzero(pool))


class Peer(Descriptor):
    """Pooled features of a frozen network, for images at 224 x 224."""

    def __init__(self, network: str = "DINOv2", device: str = "cpu") -> None:
        self.network = network
        self.device = device

    def _describe(self, images: list[np.ndarray], masks: list[Any]) -> np.ndarray:
        run = _dinov2 if self.network == "DINOv2" else _resnet
        resize = partial(functional.interpolate, size=224, mode="bicubic", antialias=True)
        return np.array([run(resize(imagenet_inputs(image)[None]))[0] for image in images])


_dinov2_network = cache(lambda: texpipe.Pretrained().networks()["dinov2"])
_resnet_tensors = cache(lambda: Weights.load(RESNET).tensors("cpu"))


def _dinov2(inputs: torch.Tensor) -> torch.Tensor:
    """The mean tokens of blocks 4 and 12, then the output's class token and mean token."""
    early, last = _dinov2_network().states(inputs, [4, 12])
    output = _dinov2_network().normalised(last)
    return torch.cat([early[:, 1:].mean(1), last[:, 1:].mean(1), output[:, 0], output[:, 1:].mean(1)], dim=1)


def _resnet(inputs: torch.Tensor) -> torch.Tensor:
    """The means of the four stages."""

    def layer(state: torch.Tensor, kernel: str, norm: str, stride: int = 1) -> torch.Tensor:
        weight = _resnet_tensors()[f"{kernel}.weight"]
        statistics = (_resnet_tensors()[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(functional.conv2d(state, weight, None, stride, weight.shape[3] // 2), *statistics)

    state, means = functional.max_pool2d(layer(inputs, "conv1", "bn1", 2).relu(), 3, 2, 1), []
    for stage, index in np.ndindex(4, 2):
        block, stride = f"layer{stage + 1}.{index}", 2 if stage and not index else 1
        change = layer(layer(state, f"{block}.conv1", f"{block}.bn1", stride).relu(), f"{block}.conv2", f"{block}.bn2")
        shortcut = layer(state, f"{block}.downsample.0", f"{block}.downsample.1", 2) if stride == 2 else state
        state = (shortcut + change).relu()
        means.append(state.mean(dim=(2, 3)))
    return torch.cat(means[1::2], dim=1)


class WithoutMixer(texpipe.Blend):
    def parts(self, channels: int, side: int) -> list[Part]:
        return [part for part in super().parts(channels, side) if part.name != "mixer"]


def _logistic(network: str, columns: slice, _: str) -> Any:
    pick = FunctionTransformer(lambda features: features[:, columns])
    return make_pipeline(Peer(network), pick, StandardScaler(), LogisticRegression(max_iter=1000))


def _paper(name: str) -> Any:
    direct, mixed = (1e4, 1e5) if name == "Outex13" else (1, 1)
    return make_pipeline(texpipe.Mixer(gamma_direct=direct, gamma_mixed=mixed), LinearDiscriminantAnalysis())


METHODS: dict[str, Callable[[str], Any]] = {
    "Mixer paper": _paper,
    "ResNet-18": partial(_logistic, "ResNet-18", slice(None)),
    "DINOv2, blocks": partial(_logistic, "DINOv2", slice(768)),
    "DINOv2, output": partial(_logistic, "DINOv2", slice(768, None)),
    "texpipe, no weights": lambda _: texpipe.TextureClassifier("fused"),
    "texpipe, no Mixer": lambda _: texpipe.TextureClassifier(WithoutMixer()),
    "texpipe": lambda _: texpipe.TextureClassifier(),
}


def remember_features(folder: Path) -> None:
    """Make descriptors compute each image once."""
    describe = Descriptor.describe
    folder.mkdir(parents=True, exist_ok=True)

    def remembering(self: Descriptor, images: list[np.ndarray], masks: list[Any]) -> np.ndarray:
        start = repr((self.settings(), isinstance(self, texpipe.Blend))).encode()
        paths = [folder / f"{hashlib.sha1(start + image.tobytes()).hexdigest()}.npy" for image in images]
        if new := {path: image for path, image in zip(paths, images, strict=True) if not path.exists()}:
            for path, features in zip(new, describe(self, list(new.values()), [None] * len(new)), strict=True):
                np.save(path, features)
        return np.array([np.load(path) for path in paths])

    Descriptor.describe = remembering


def accuracy(name: str, method: str) -> list[object]:
    images, classes, is_unseen, _ = collection(name)
    scores = np.zeros((2, 2))
    for index, count in enumerate((3, 10)):
        each = []
        for training, test in draws(name, count):
            is_right = (
                METHODS[method](name).fit(images[training], classes[training]).predict(images[test]) == classes[test]
            )
            each.append((is_right.mean(), is_right[is_unseen[test]].mean()))
        scores[:, index] = 100 * np.mean(each, axis=0)
    return [f"{score:.2f}" for score in scores.ravel()]


def _foreign(name: str) -> list[np.ndarray]:
    """Ten images of each other collection, brought to this one's size and channels so that neither betrays them."""
    _, side, _, channels = collection(name).images.shape
    others = [each for each in map(collection, SETS) if each is not collection(name)]
    chosen = [
        image for each in others for image in np.random.default_rng(0).permutation(each.images[each.is_unseen])[:10]
    ]
    planes = [torch.tensor(image).permute(2, 0, 1)[None].float() for image in chosen]
    planes = [each.mean(1, keepdim=True) if channels == 1 else each.expand(-1, 3, -1, -1) for each in planes]
    resized = torch.cat([functional.interpolate(each, side, mode="bilinear", antialias=True) for each in planes])
    return list(resized.round().byte().permute(0, 2, 3, 1).numpy())


def unfamiliar(name: str, method: str) -> list[object]:
    """Each draw leaves out another class, or a tenth of the classes."""
    images, classes, is_unseen, _ = collection(name)
    names, cells = np.unique(classes), []
    for count in (3, 10):
        rates = []
        for draw, (training, test) in zip(range(6 if name in REAL else 2), draws(name, count), strict=False):
            is_left_out = np.isin(classes, names[draw % len(names) :: 10])
            training, test = training[~is_left_out[training]], test[is_unseen[test]]
            model = METHODS[method](name).fit(images[training], classes[training])
            flags = model.is_unfamiliar(images[test])
            foreign = model.is_unfamiliar(_foreign(name))
            rates.append([flags[~is_left_out[test]].mean(), foreign.mean(), flags[is_left_out[test]].mean()])
        cells += (100 * np.mean(rates, axis=0)).tolist()
    return cells


def times(name: str, method: str) -> list[object]:
    images, classes, *_ = collection(name)
    training, test = next(draws(name, 10))
    METHODS[method](name).fit(images[training[::5]], classes[training[::5]])  # Loads code and weights.
    start = time.process_time()
    model = METHODS[method](name).fit(images[training], classes[training])
    middle = time.process_time()
    model.predict(images[test[:40]])
    return [middle - start, 1000 * (time.process_time() - middle) / 40]


RATES = ("false alarms", "other collections", "classes left out")
TABLES = {
    "accuracy": (accuracy, ["3 a class", "10 a class", "3, unseen images", "10, unseen images"]),
    "unfamiliar": (unfamiliar, [f"{count}: {rate}" for count in (3, 10) for rate in RATES]),
    "times": (times, ["Fit on 10 a class, s", "Predict, ms an image"]),
}


def main(table: str = "accuracy", pattern: str = "", folder: str = "results/classifier_peers") -> None:
    measure, columns = TABLES[table]
    if table != "times":
        remember_features(Path(folder))
    methods = ["texpipe, no weights", "texpipe"] if table == "unfamiliar" else METHODS
    heading("Images", "Method", *columns)
    for name in SETS:
        for method in (method for method in methods if re.search(pattern, f"{name}/{method}")):
            row(name, method, *measure(name, method))


if __name__ == "__main__":
    main(*sys.argv[1:])
