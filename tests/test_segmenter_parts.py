"""The segmenter's parts, each against an independent oracle."""

from itertools import product

import numpy as np
import pytest
import torch
from helpers import TEXTURES
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from torch.nn import functional

from texpipe.backbones import RESNET
from texpipe.backbones.resnet import ResNet
from texpipe.backbones.weights import Weights
from texpipe.core.intensity import Facts, Profile
from texpipe.segmentation import mixing, refinement
from texpipe.segmentation.committee import network_opinion
from texpipe.segmentation.edges import snapped
from texpipe.segmentation.examples import index_examples
from texpipe.segmentation.features import Features, values_at
from texpipe.segmentation.folds import FOLDS, NEVER, split_examples
from texpipe.segmentation.heads import HeadGroup, Recipe, Table
from texpipe.segmentation.lessons import Lessons
from texpipe.segmentation.levels import Levels
from texpipe.segmentation.networks.energy import EnergyUNet
from texpipe.segmentation.potts import potts_beliefs
from texpipe.segmentation.sampling import PATCHWORKS, SCENE, Batches
from texpipe.segmentation.shares import agreement, class_shares, matching_offsets
from texpipe.segmentation.views import VIEWS, FeatureCache, Viewer, choose_windows

GRAVEL = TEXTURES["gravel"][..., None]


def prepared(images, labels, masks=None):
    classes, examples = index_examples(images, labels, masks or [None] * len(images))
    levels = Levels.of(examples, Profile.summarise([Facts.of(image) for image in images]))
    return examples, split_examples(examples, len(classes)), levels


def test_the_resnet_equals_that_of_transformers(pretrained):
    from transformers import ResNetConfig, ResNetModel

    weights, renamed = Weights.load(RESNET), {}
    parts = {"conv1": "layer.0.convolution", "bn1": "layer.0.normalization", "conv2": "layer.1.convolution"}
    parts |= {
        "bn2": "layer.1.normalization",
        "downsample.0": "shortcut.convolution",
        "downsample.1": "shortcut.normalization",
    }
    for key, value in weights.tensors("cpu").items():
        layer, _, name = key.rpartition(".")
        if layer in ("conv1", "bn1"):
            renamed[f"embedder.embedder.{parts[layer][8:]}.{name}"] = value
        elif layer[:6] in ("layer1", "layer2", "layer3"):
            renamed[f"encoder.stages.{int(layer[5]) - 1}.layers.{layer[7]}.{parts[layer[9:]]}.{name}"] = value
    oracle = ResNetModel(ResNetConfig(hidden_sizes=[64, 128, 256], depths=[2, 2, 2], layer_type="basic")).eval()
    oracle.load_state_dict(renamed)
    inputs = torch.tensor(GRAVEL[:70, :90, 0] / 64 - 2).float().expand(1, 3, -1, -1)
    expected = oracle(inputs, output_hidden_states=True).hidden_states[1:]
    for found, wanted in zip(ResNet(weights).maps(inputs[:, :1]), expected, strict=True):
        np.testing.assert_allclose(found, wanted.detach(), atol=1e-3)


def test_a_head_labels_a_whole_image_as_it_was_trained_on_single_pixels():
    _, _, levels = prepared([GRAVEL] * 2, [0, 1])
    maps = Features(levels, []).maps(levels.standardise(GRAVEL[:96, :512], None, "cpu"))
    values = values_at(maps, *torch.tensor(np.indices((96, 512))).float().flatten(1))
    exact = torch.cat([functional.interpolate(each, (96, 512), mode="bilinear") for each in maps], dim=1)
    np.testing.assert_allclose(values, exact[0].flatten(1).T, atol=1e-4)
    table = Table(values, (values[:, 0] > 0).long(), [each.shape[1] for each in maps])
    group = HeadGroup(table, Recipe(table.depths[:2], 8, 20, 0.01), torch.ones(2, len(values)), 2, 0)
    group.train(lambda: None)
    expected = group._forward(table.values[:, : group.inputs])[2][1].log_softmax(dim=0)
    np.testing.assert_allclose(group.heads()[1].evidence(maps).flatten(1), expected, atol=1e-3)


def test_the_heads_gradients_are_those_of_autograd():
    random = torch.Generator().manual_seed(0)
    values, classes = torch.randn(50, 7, generator=random), torch.randint(3, (50,), generator=random)
    weights = torch.rand(2, 50, generator=random)
    group = HeadGroup(Table(values, classes, [3, 4]), Recipe([3, 4], 5, 1, 0.01), weights, 3, 0)
    found = group._gradients(values, classes, weights)
    layers = [each.requires_grad_() for each in group.layers]
    losses = functional.cross_entropy(group._forward(values)[2], classes.expand(2, -1), reduction="none")
    for one, other in zip(found, torch.autograd.grad((losses * weights).sum(), layers), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)


@pytest.mark.parametrize("view", [number for number, view in enumerate(VIEWS) if not view.light])
def test_labels_turn_with_their_pixels(view):
    examples, split, levels = prepared(
        [smooth := ndimage.gaussian_filter(GRAVEL[:300, :410] / 1, (5, 5, 0))] * 2, [0, 1]
    )
    viewer = Viewer(examples, Features(levels, []), FeatureCache(), "cpu", 0, False)
    window, places = choose_windows(examples, split, 9)[-1], np.array([[0, 5, 40], [3, 100, 17]])
    maps, moved = viewer.turned(window, view, places, False)
    expected = (levels.profile.conform(smooth)[window.tile.place][*places] - levels.centre) / levels.spread
    np.testing.assert_allclose(values_at(maps, *torch.tensor(moved.copy()).float())[:, 0], expected[:, 0], atol=0.02)


@given(st.integers(0, 1000))
def test_snapping_is_the_toggle_mapping(seed):
    values = np.random.default_rng(seed).random((9, 13), np.float32)
    low, high = ndimage.minimum_filter(values, 3), ndimage.maximum_filter(values, 3)
    expected = np.where(high - low > 0.8, np.where(high - values < values - low, high, low), values)
    assert np.array_equal(snapped(torch.tensor(values)[None], torch.tensor(values), 0.8)[0], expected)


def test_many_examples_are_covered_by_few_windows():
    labels = [np.zeros((512, 512), int) for _ in range(30)]
    labels[17][400:403, 10:13] = 1
    examples, split, _ = prepared([GRAVEL] * 30, labels)
    windows = choose_windows(examples, split, 8)
    assert len(windows) == 8 and windows[0].counts[1] == 9


def test_with_many_classes_the_checked_windows_shrink():
    examples, _, _ = prepared([GRAVEL] * 60, list(range(60)))
    checked = Lessons.of(examples, 60, 64).checked
    assert {window.example for window in checked} == set(range(60))
    assert 60 * sum(window.labels.size for window in checked) < 50e6


def test_strokes_spread_only_inside_regions_that_they_confirm():
    found, strokes = np.repeat([0, 1, 0], 50)[None].repeat(80, axis=0), np.full((80, 150), -1)
    strokes[10::20, 5:30], strokes[10::20, 60:90] = 0, 1
    examples, _, _ = prepared([GRAVEL[:80, :150]], [strokes])
    spread = Lessons.of(examples, 2, 8).spread([found], 8).examples[0].labels
    assert np.array_equal(spread[0], np.repeat([0, -1, 1, -1], [42, 16, 34, 58]))
    assert np.array_equal(examples[0].labels, strokes)


def test_folds_keep_images_and_strokes_whole_and_every_class_in_training():
    strokes = np.full((128, 128), -1)
    strokes[4::8, 10:100] = np.arange(16)[:, None] % 2
    strokes[0, :5] = 2
    _, split, _ = prepared([GRAVEL[:128, :128]], [strokes])
    folds = split.of(0, strokes, np.s_[:, :])
    assert (
        split.kind == "strokes"
        and (folds[strokes == 2] == NEVER).all()
        and not np.ptp(folds[4::8, 10:100], axis=1).any()
    )
    assert all(set(folds[strokes == value]) == set(range(FOLDS)) for value in (0, 1))
    _, split, _ = prepared([GRAVEL[:64, :64]] * 10, [0, 1] * 5)
    assert (
        split.kind == "images"
        and len({(index % 2, folds[0, 0]) for index, folds in enumerate(split.folds)}) == 2 * FOLDS
    )
    _, split, _ = prepared([GRAVEL] * 2, [0, 1])
    folds = split.folds[0]
    assert split.kind == "blocks" and not (ndimage.maximum_filter(folds, 11) != folds)[split.is_clear[0]].any()


@pytest.mark.parametrize("bounds", [PATCHWORKS[2], SCENE])
def test_unlabelled_masked_and_held_out_pixels_never_become_examples(bounds):
    bands = np.repeat([0, -1, 1, -1, 1], 40)[None].repeat(200, axis=0)
    is_example = (bands >= 0) & (np.arange(200) < 160)
    mask = np.broadcast_to(np.arange(200) < 170, (200, 200)) & (is_example | (bands < 0))
    images = [np.zeros((200, 200, 1)), is_example[..., None] * 1.0]
    examples, split, levels = prepared(images, [bands] * 2, [mask] * 2)
    pixels, labels = Batches(examples, split, 0, levels, bounds._replace(patches=20), "cpu", 0).draw(
        np.random.default_rng(0), 1
    )
    assert set(labels[:, 0].unique().tolist()) == {-1, 0, 1}
    assert (pixels[:, 0][labels[:, 0] >= 0] > 0).float().mean() > 0.99


@pytest.mark.parametrize("bounds", [PATCHWORKS[0], SCENE])
def test_batches_networks_and_features_stay_on_their_device(bounds):
    """PyTorch's `meta` device refuses to be mixed with the CPU, as CUDA does."""
    examples, split, levels = prepared([np.dstack([GRAVEL[:100, :100], GRAVEL[100:200, :100]])] * 2, [0, 1])
    inputs, labels = Batches(examples, split, 0, levels, bounds._replace(patches=2), "meta", 0).draw(
        np.random.default_rng(0), 1
    )
    network = EnergyUNet(2, 2, [8, 8], is_sharp=bounds is SCENE).to("meta")
    network.loss(inputs, labels).backward()
    assert all(parameter.grad.is_meta for parameter in network.parameters())
    assert all(
        each.is_meta for each in (*network_opinion([network.eval()], inputs[0]), *Features(levels, []).maps(inputs[0]))
    )


@given(st.integers(0, 1000), st.floats(0.05, 0.5))
def test_class_shares_are_found_from_unlabelled_pixels(seed, share):
    random = np.random.default_rng(seed)
    values = random.normal(np.where(truth := random.random(5000) < share, 1.7, -1.7))
    evidence = -((values - np.array([[-1.7], [1.7]])) ** 2) / 2
    shares = class_shares(evidence, np.full(5000, -1))
    found = (evidence + matching_offsets(evidence, shares)[:, None]).argmax(axis=0)
    assert found.mean() == pytest.approx(truth.mean(), abs=0.015)


def test_offsets_are_trusted_only_as_far_as_images_agree_on_them():
    random, sources = np.random.default_rng(0), np.arange(8000) % 4
    labels = random.integers(2, size=8000)
    scores = random.normal(size=(2, 8000)) + (labels == np.arange(2)[:, None])
    assert agreement(scores + np.array([[2], [0]]), labels, sources) > 0.95
    scores[0] += np.array([4, 4, -4, -4])[sources]
    assert agreement(scores, labels, sources) < 0.3


def test_the_mix_trusts_the_expert_that_knows():
    random = np.random.default_rng(0)
    truth = random.integers(3, size=3000)
    opinions = random.normal(size=(2, 3, 3000)) + np.array([0, 1.5])[:, None, None] * (truth == np.arange(3)[:, None])
    opinions[1, 0] += 1
    blend = mixing._fit_mix(opinions, np.ones((2, 3000)), truth, np.array([0.5, 0.5]))
    assert blend.weights[1] > 0.8
    assert np.diff(blend.weights @ blend.offsets) == pytest.approx([blend.weights[1], 0], abs=0.2)


@given(st.integers(0, 1000), st.floats(0.1, 2))
def test_the_potts_model_finds_the_best_labels_of_a_row(seed, price):
    evidence = np.random.default_rng(seed).normal(size=(1, 6, 3))

    def worth(labels):
        return evidence[0, range(6), labels].sum() - price * np.count_nonzero(np.diff(labels))

    best = max(map(worth, product(range(3), repeat=6)))
    assert worth(potts_beliefs(evidence, price, 200)[0].argmax(axis=1)) == pytest.approx(best, abs=1e-4)


@given(st.integers(0, 1000), st.integers(0, 12))
def test_small_regions_are_removed_alike_in_tiles(seed, least):
    labels = (np.random.default_rng(seed).random((70, 50)) < 0.2).astype(np.int16)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(refinement, "_TILE", 24)
        found = refinement.refine_in_tiles(labels, least)
    assert (found == refinement.refine(labels, least)).mean() > 0.995
