"""Each estimator and network on a real GPU, against the CPU. They need no Snakemake and no benchmark images."""

import pkgutil

import numpy as np
import pytest
import torch
from helpers import TEXTURES, crops, labelled_crops

import texpipe
from texpipe import DefectDetector, TextureClassifier, TextureSegmenter
from texpipe.core.device import has_bfloat16
from texpipe.papers.ewt.networks import ARCHITECTURES
from texpipe.segmentation.networks.base import Inputs, seeded
from texpipe.segmentation.settings import Optimiser
from texpipe.segmentation.training import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

TRUTH = np.add.outer(np.arange(256) // 128, np.arange(256) // 128)
MOSAIC = np.choose(TRUTH, [each[256:, 256:] for each in TEXTURES.values()])


@pytest.fixture(params=["with weights", "without"])
def weights(request):
    if request.param == "with weights":
        request.getfixturevalue("pretrained")


def on_the_cpu(model, folder):
    model.save(folder / "model.h5")
    return texpipe.load(folder / "model.h5", device="cpu")


@pytest.mark.parametrize("kind", ["textures", "map", "strokes", "colour"])
def test_a_segmenter_learns_and_predicts_alike_on_the_cpu(weights, kind, tmp_path):
    image = np.dstack([MOSAIC, MOSAIC // 2, 255 - MOSAIC]) if kind == "colour" else MOSAIC
    images, labels = [image], [np.where(np.arange(256) % 32 == 16, TRUTH, -1) if kind == "strokes" else TRUTH]
    if kind == "textures":
        images, labels = [each[:256, :256] for each in TEXTURES.values()], [0, 1, 2]
    model = TextureSegmenter(steps=400, device="cuda").fit(images, labels)
    found = model.predict(image)
    assert (found == TRUTH).mean() > 0.9 and (on_the_cpu(model, tmp_path).predict(image) == found).mean() > 0.995


def test_a_classifier_learns_and_predicts_alike_on_the_cpu(weights, tmp_path):
    model, (unseen, truth) = TextureClassifier(device="cuda").fit(*labelled_crops(64, 6)), labelled_crops(64, 6, 40)
    assert model.score(unseen, truth) > 0.9
    np.testing.assert_allclose(
        on_the_cpu(model, tmp_path).predict_proba(unseen), model.predict_proba(unseen), atol=0.02
    )


def test_a_detector_finds_a_hole_and_scores_alike_on_the_cpu(weights, tmp_path):
    *good, image = crops(TEXTURES["grass"], 128, 12)
    (holed := image.copy())[40:80, 40:80] //= 8
    model = DefectDetector(device="cuda").fit(good)
    scores = model.decision_function([image, holed])
    assert scores[1] > scores[0] + 0.5
    np.testing.assert_allclose(on_the_cpu(model, tmp_path).decision_function([image, holed]), scores, atol=0.1)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_each_network_learns(name):
    def draw(random, _):
        labels = torch.tensor(np.kron(random.integers(2, size=(4, 2, 2)), np.ones((64, 64), int)), device="cuda")
        return torch.tensor(random.normal(size=(4, 1, 128, 128)), device="cuda").float() + labels[:, None], labels

    with seeded(0):
        network = pkgutil.resolve_name(ARCHITECTURES[name].location)(Inputs(1, 0), 2, 8)
    (trainer := Trainer(network.cuda(), Optimiser(), 60, 0, has_bfloat16("cuda"))).run(draw)
    assert trainer.curve[-1][1] < 0.7 * trainer.curve[0][1]
