import pkgutil

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import TEXTURES
from scipy import linalg, ndimage, stats
from skimage import color, data

from texpipe import CurveletBank, InputError
from texpipe.core.adam import Adam
from texpipe.curvelet import CurveletFeatures
from texpipe.curvelet.settings import Energy
from texpipe.papers.ewt.baselines import cooccurrence_neighbour, markov_field
from texpipe.papers.ewt.inputs import MosaicSet, as_tensor, input_channels, render_recipe, to_hsv
from texpipe.papers.ewt.masks import disc_mask, noise_mask
from texpipe.papers.ewt.networks import ARCHITECTURES
from texpipe.papers.ewt.recipes import Jitter, draw_recipe
from texpipe.papers.ewt.tables import claim
from texpipe.segmentation import training
from texpipe.segmentation.layouts import voronoi_mask
from texpipe.segmentation.networks.base import Inputs
from texpipe.segmentation.networks.compact import CompactUNet
from texpipe.segmentation.settings import Optimiser
from texpipe.segmentation.training import Trainer

PLAIN = Jitter(zoom=0, contrast=0, brightness=0, rotation=0, blur=0)


def build(name, inputs, width):
    torch.manual_seed(0)
    return pkgutil.resolve_name(ARCHITECTURES[name].location)(inputs, 2, width)


def mosaics(features=None, seed=0):
    random = np.random.default_rng(seed)
    masks = np.stack([voronoi_mask(64, 2, random) for _ in range(16)])
    recipes = np.stack([draw_recipe(2, 2, PLAIN, random) for _ in masks])
    return MosaicSet([as_tensor(TEXTURES[name], "cpu") for name in ("brick", "grass")], masks, recipes, features)


def test_noise_masks_have_five_regions_and_a_median_cut():
    mask = noise_mask(256, np.random.default_rng(1))
    assert np.array_equal(mask, noise_mask(256, np.random.default_rng(1)))
    assert (mask == 0).mean() == 0.5
    assert [ndimage.label(mask == region)[1] for region in range(1, mask.max() + 1)] == [1] * 4


def test_the_test_layout_has_five_equal_regions():
    np.testing.assert_allclose(np.bincount(disc_mask(512).ravel()) / 512**2, 0.2, atol=1e-3)


def test_without_jitter_a_mosaic_holds_its_textures_own_pixels():
    random = np.random.default_rng(0)
    ramps = [torch.arange(1600.0).reshape(1, 40, 40) / 6400 + offset for offset in (0, 0.25, 0.5)]
    pixels, classes = render_recipe(ramps, voronoi_mask(32, 3, random), draw_recipe(3, 3, PLAIN, random))
    positions = (pixels[0] * 6400).numpy()
    np.testing.assert_allclose(positions, positions.round(), atol=0.01)
    assert np.array_equal(positions.round() // 1600, classes)


@pytest.mark.parametrize(("method", "least"), [(markov_field, 0.85), (cooccurrence_neighbour, 0.7)])
def test_the_stand_ins_of_table_3_segment_textures(method, least):
    truth = np.digitize(np.add.outer(np.arange(250), np.arange(499)), [280, 490])
    label = method([texture[:256] for texture in TEXTURES.values()])
    assert (label(np.choose(truth, [texture[256:506, :499] for texture in TEXTURES.values()])) == truth).mean() > least


@pytest.mark.parametrize("is_decoupled", [False, True])
def test_adam_equals_torchs_own_whatever_the_gradients_layout(is_decoupled):
    start, *gradients = torch.randn(6, 4, 3, 2, 2, generator=torch.Generator().manual_seed(0))
    ours, theirs = start.contiguous(memory_format=torch.channels_last), start.clone()
    optimiser = Adam([ours], 0.1, (0.8, 0.9), is_decoupled)
    reference = (torch.optim.AdamW if is_decoupled else torch.optim.Adam)([theirs], 0.05, (0.8, 0.9), weight_decay=0.1)
    for theirs.grad in gradients:
        optimiser.step([theirs.grad], 0.05)
        reference.step()
    torch.testing.assert_close(ours, theirs)


def test_the_verdict_on_curvelets_is_a_paired_t_test():
    pixels = np.array([80, 90, 70, 85.0])
    accuracies = {
        "fcnt": pixels,
        "ewt_fcnt": pixels + np.array([1, 2, 1, 2]),
        "da": pixels[:3],
        "ewt_da": pixels[:3] - [1, 9, 0],
    }
    records = [
        {"dataset": "uiuc", "problem": number, "method": method, "refined": True, "CO": value}
        for method, values in accuracies.items()
        for number, value in enumerate(values, 1)
    ]
    grid = claim(pd.DataFrame(records), {}, "smoke", "").grid
    for cells, name, verdict in zip(grid.rows, ("fcnt", "da"), ("curvelets", "undecided"), strict=True):
        row = dict(zip(grid.header, cells, strict=True))
        interval = stats.ttest_rel(accuracies[f"ewt_{name}"], accuracies[name]).confidence_interval()
        assert [row["low"], row["high"], row["verdict"]] == [*(f"{end:.2f}" for end in interval), verdict]
        assert row["problems"] == str(len(accuracies[name]))


def test_signed_features_are_the_coefficients_whitened():
    bank, image = CurveletBank([0.5, 1.5], [-2, 0]), TEXTURES["brick"][:32, :32] / np.float32(255)
    coefficients = bank.transform(image)[1:].reshape(-1, image.size).astype(float)
    expected = linalg.fractional_matrix_power(np.cov(coefficients), -0.5) @ coefficients
    found = CurveletFeatures(bank, Energy(signed=True)).transform(image)
    np.testing.assert_allclose(found.reshape(expected.shape), expected, atol=1e-3)
    with pytest.raises(InputError, match="no window and no log"):
        Energy.checked({"signed": True, "log": True})


def test_hsv_equals_scikit_image():
    image = data.immunohistochemistry()[:64, :64]
    np.testing.assert_allclose(to_hsv(as_tensor(image, "cpu")).permute(1, 2, 0), color.rgb2hsv(image), atol=1e-4)


def test_caching_features_changes_no_batch():
    features = CurveletFeatures(CurveletBank([0.5, 1.5], [-2, -1, 0]))
    computed, cached = mosaics(features), mosaics(features)
    cached.cache = np.stack([cached.curvelets(index).numpy() for index in range(10)])
    assert torch.equal(*(each.batch(np.random.default_rng(0), 8, 32)[0] for each in (computed, cached)))


@pytest.mark.parametrize("name", ARCHITECTURES)
@pytest.mark.parametrize("curvelets", [False, True])
def test_every_network_learns(name, curvelets):
    features = CurveletFeatures(CurveletBank([0.4, 1, 2], [-2, -1, 0])) if curvelets else None
    examples, unseen = mosaics(features), mosaics(features, seed=1)
    trainer = Trainer(build(name, input_channels(False, features), 4), Optimiser(), 80, 0)
    validation = [(inputs.float(), labels) for inputs, labels in map(unseen.example, range(4))]
    trainer.run(lambda random, _: examples.batch(random, 4, 64), validation)
    assert trainer.curve[-1][2] > 0.8


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_one_full_width_step_on_two_streams(name):
    network = build(name, Inputs(3, 12), 64)
    before = next(network.parameters()).detach().clone()
    batch = torch.randn(2, 15, 48, 48), torch.randint(2, (2, 48, 48))
    result = Trainer(network, Optimiser(), 1, 0).run(lambda *_: batch)
    assert not torch.equal(before, next(result.parameters()))
    logits = result.logits(torch.randn(15, 37, 50))
    assert logits.shape == (2, 37, 50) and logits.isfinite().all()


@pytest.mark.parametrize(("name", "millions"), [("fcnt", 76.8), ("unet", 31.0)])
def test_full_widths_have_the_original_sizes(name, millions):
    with torch.device("meta"):
        network = build(name, Inputs(3, 0), 64)
    assert sum(parameter.numel() for parameter in network.parameters()) / 1e6 == pytest.approx(millions, abs=0.15)


@pytest.mark.parametrize("name", [*ARCHITECTURES, "compact"])
def test_networks_keep_every_tensor_on_their_device(name):
    network = CompactUNet(5, 2, [8, 8, 8]) if name == "compact" else build(name, Inputs(3, 2), 4)
    inputs, labels = (
        torch.zeros(2, 5, 64, 64, device="meta"),
        torch.zeros(2, 64, 64, dtype=torch.long, device="meta"),
    )
    assert network.to("meta").loss(inputs, labels).is_meta


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    examples, drawn = mosaics(), []

    def train(limit, checkpoint):
        drawn.clear()

        def draw(random, _):
            if len(drawn) == limit:
                raise KeyboardInterrupt
            drawn.append(None)
            return examples.batch(random, 2, 32)

        return Trainer(build("fcnt", Inputs(1, 0), 4), Optimiser(), 8, 0).run(draw, checkpoint=checkpoint).arrays()

    whole = train(None, None)
    with pytest.raises(KeyboardInterrupt):
        train(5, tmp_path / "checkpoint.h5")
    resumed = train(None, tmp_path / "checkpoint.h5")
    assert len(drawn) == 3
    assert all(np.array_equal(whole[name], resumed[name]) for name in whole)
