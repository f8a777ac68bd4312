from itertools import product

import numpy as np
import pytest
import torch
from helpers import TEXTURES
from hypothesis import given
from hypothesis import strategies as st

import texpipe
from texpipe import InputError, TextureSegmenter
from texpipe.papers.ewt.baselines import cooccurrence_neighbour, markov_field
from texpipe.segmentation import segmenter
from texpipe.segmentation.examples import index_examples
from texpipe.segmentation.potts import potts_beliefs
from texpipe.segmentation.sampling import ExampleMosaics
from texpipe.segmentation.scribbles import spread_strokes

TRUTH = np.digitize(np.add.outer(np.arange(256), np.arange(512)), [280, 490])
MOSAIC = np.choose(TRUTH, [texture[256:] for texture in TEXTURES.values()])


@pytest.fixture(scope="module")
def model():
    return TextureSegmenter("fast").fit([texture[:256] for texture in TEXTURES.values()], list(TEXTURES))


def test_it_labels_a_mosaic_of_unseen_pixels(model):
    assert model.classes_.tolist() == list(TEXTURES)
    assert (model.predict(MOSAIC) == TRUTH).mean() > 0.95


@pytest.mark.parametrize("name", TEXTURES)
def test_one_texture_alone_gets_its_class(model, name):
    assert (model.classes_[model.predict(TEXTURES[name][256:])] == name).mean() >= 0.98


def test_a_crop_agrees_with_the_whole_image(model):
    crop = (slice(21, 230), slice(37, 400))
    assert (model.predict(MOSAIC[crop]) == model.predict(MOSAIC)[crop]).mean() >= 0.98


def test_a_faint_hue_tells_classes_apart():
    random, hues = np.random.default_rng(0), np.array([[0, 0, 0], [0.5, 0, -0.5]])
    grass = (0.9 * TEXTURES["grass"][..., None] + 10 + random.normal(0, 1, (512, 512, 3))).astype(np.float32)
    model = TextureSegmenter(steps=60).fit([grass[:256] + hue for hue in hues], [0, 1])
    assert (model.predict(grass[256:] + hues[TRUTH % 2]) == TRUTH % 2).mean() > 0.95


def test_tiles_leave_no_seams(model, monkeypatch):
    image = np.vstack([MOSAIC, MOSAIC])[:501, :499]
    whole = model.predict_proba(image)
    monkeypatch.setattr(segmenter, "TILE", 128)
    np.testing.assert_allclose(model.predict_proba(image), whole, atol=1e-4)


def test_opposite_borders_do_not_leak(model):
    changed = np.hstack([MOSAIC[:, :-50], 255 - MOSAIC[:, -50:]])
    np.testing.assert_allclose(model.predict_proba(changed)[:, :100], model.predict_proba(MOSAIC)[:, :100], atol=1e-5)


def test_a_small_region_survives_in_a_large_image(model):
    image = np.tile(TEXTURES["grass"], (3, 3))
    image[700:764, 700:764] = TEXTURES["brick"][300:364, 300:364]
    assert (model.predict(image)[700:764, 700:764] == 0).mean() > 0.7


def test_masked_pixels_are_unlabelled_and_without_influence(model):
    mask = np.ones(MOSAIC.shape, bool)
    mask[-40:] = mask[50:90, 50:90] = False
    labels = model.predict(MOSAIC, mask)
    assert np.array_equal(labels < 0, ~mask)
    assert np.array_equal(labels, model.predict(np.where(mask, MOSAIC, 255), mask))


def test_bit_depth_and_grey_as_rgb_change_nothing(model):
    assert np.array_equal(model.predict(np.dstack([MOSAIC.astype(np.uint16) * 257] * 3)), model.predict(MOSAIC))
    with pytest.raises(InputError, match="another scale"):
        model.predict(MOSAIC.astype(float))
    with pytest.raises(InputError, match="one at a time"):
        model.predict([MOSAIC])


def test_a_saved_model_predicts_the_same(model, tmp_path):
    model.save(tmp_path / "model.h5")
    assert np.array_equal(texpipe.load(tmp_path / "model.h5").predict(MOSAIC), model.predict(MOSAIC))
    assert (tmp_path / "model.h5").stat().st_size < 2e6


def test_scribbles_on_dim_16_bit_data_with_class_0():
    image, scribbles = MOSAIC.astype(np.uint16) + 3000, np.full(TRUTH.shape, -1)
    scribbles[20::50] = scribbles[21::50] = TRUTH[20::50] * 5
    fitted = TextureSegmenter(steps=200).fit([image], [scribbles])
    assert fitted.classes_.tolist() == [0, 5, 10]
    assert (fitted.predict(image) == TRUTH).mean() > 0.9


def test_thin_things_in_a_label_map_are_not_smoothed_away():
    def cracked(texture, period):
        cracks = np.add.outer(np.arange(256), np.arange(256) // 3) % period < 3
        return np.where(cracks, texture // 3, texture), cracks

    (image, cracks), (unseen, truth) = (
        cracked(TEXTURES["brick"][:256, :256], 40),
        cracked(TEXTURES["brick"][256:, 256:], 53),
    )
    found = TextureSegmenter(steps=150).fit([image], [cracks.astype(int)]).predict(unseen) == 1
    assert (found & truth).sum() / (found | truth).sum() > 0.6


def test_strokes_spread_only_inside_regions_that_they_confirm(model):
    strokes = np.full(TRUTH.shape, -1)
    strokes[60:63, 20:100], strokes[128:131, 230:300] = 0, 1
    _, examples = index_examples([MOSAIC[..., None]], [strokes], [None])
    ((_, spread),) = spread_strokes(model.networks_, ExampleMosaics(examples, model._prepare, 0), model.smoothing_)
    assert (spread == TRUTH)[TRUTH < 2].mean() > 0.8 and (spread == TRUTH)[spread >= 0].mean() > 0.995
    assert (spread == -1)[TRUTH == 2].mean() > 0.99 and np.array_equal(examples[0].labels, strokes)


@pytest.mark.parametrize(("method", "least"), [(markov_field, 0.85), (cooccurrence_neighbour, 0.7)])
def test_the_stand_ins_of_table_3_segment_textures(method, least):
    label = method([texture[:256] for texture in TEXTURES.values()])
    assert (label(MOSAIC[:250, :499]) == TRUTH[:250, :499]).mean() > least


def test_several_networks_resume_and_are_stored_alike(monkeypatch, tmp_path):
    monkeypatch.setattr(segmenter, "_STEPS_PER_NETWORK", 4)
    arguments = [[texture[:64, :64] for texture in TEXTURES.values()], [0, 1, 2], None, tmp_path / "checkpoint.h5"]
    (first := TextureSegmenter(steps=8).fit(*arguments)).save(tmp_path / "model.h5")
    monkeypatch.setattr(ExampleMosaics, "batch", lambda *_: pytest.fail("A finished network was trained again."))
    for other in (TextureSegmenter(steps=8).fit(*arguments), texpipe.load(tmp_path / "model.h5")):
        assert len(other.networks_) == 2
        assert np.array_equal(other.predict_proba(MOSAIC[:64]), first.predict_proba(MOSAIC[:64]))


def test_networks_trained_side_by_side_equal_those_trained_in_turn(monkeypatch):
    monkeypatch.setattr(segmenter, "_STEPS_PER_NETWORK", 4)
    before, results = torch.get_num_threads(), []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        model = TextureSegmenter(steps=8).fit([texture[:64, :64] for texture in TEXTURES.values()], [0, 1, 2])
        assert torch.get_num_threads() == threads
        results.append([network.arrays() for network in model.networks_])
    torch.set_num_threads(before)
    np.testing.assert_equal(*results)


@given(st.integers(0, 1000), st.floats(0.1, 2))
def test_the_potts_model_finds_the_best_labels_of_a_row(seed, price):
    evidence = np.random.default_rng(seed).normal(size=(1, 6, 3))

    def worth(labels):
        return evidence[0, range(6), labels].sum() - price * np.count_nonzero(np.diff(labels))

    best = max(map(worth, product(range(3), repeat=6)))
    assert worth(potts_beliefs(evidence, price, 200)[0].argmax(axis=1)) == pytest.approx(best, abs=1e-4)


def test_unlabelled_and_masked_pixels_never_become_examples():
    bands = np.repeat([0, -1, 1, -1, 1], 40)[None].repeat(200, axis=0)
    is_example = (bands >= 0) & (np.arange(200) < 160)
    _, examples = index_examples(
        [is_example[..., None]],
        [bands],
        [np.broadcast_to(np.arange(200) < 170, (200, 200)) & (is_example | (bands < 0))],
    )
    mosaics = ExampleMosaics(examples, lambda pixels, _: torch.tensor(pixels).float().permute(2, 0, 1), 0)
    pixels, labels = mosaics.batch(2, np.random.default_rng(0), 1)
    labels = labels[:, 0]
    assert set(labels.unique().tolist()) == {-1, 0, 1}
    assert (pixels[:, 0][labels >= 0] > 0.3).all()


def test_fitting_is_seeded_and_leaves_torchs_generator_alone():
    state = torch.get_rng_state()
    first, second = (TextureSegmenter(steps=3).fit([MOSAIC], [TRUTH]).predict_proba(MOSAIC) for _ in range(2))
    assert np.array_equal(first, second) and torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([TRUTH[1:]], "shape"),
        ([0 * TRUTH], "1 classes"),
        ([TRUTH / 2], "integers"),
        ([TRUTH, TRUTH], "2 labels"),
    ],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(InputError, match=message):
        TextureSegmenter().fit([MOSAIC], labels)
