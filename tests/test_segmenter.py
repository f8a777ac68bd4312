"""The segmenter as people use it. Without the `pretrained` fixture it has only its own features."""

import pickle

import numpy as np
import pytest
import torch
from helpers import REFERENCE, TEXTURES
from scipy import ndimage
from skimage import data, draw
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import texpipe
from texpipe import InputError, TextureSegmenter
from texpipe.segmentation import committee, features, sampling
from texpipe.segmentation.settings import BUDGETS
from texpipe.segmentation.views import FeatureCache

TRUTH = np.digitize(np.add.outer(np.arange(256), np.arange(512)), [280, 490])
MOSAIC = np.choose(TRUTH, [texture[256:] for texture in TEXTURES.values()])


def iou(found, truth):
    return (found & truth).sum() / (found | truth).sum()


def discs(seed, levels=(40, 170), radii=(2, 5), count=60, side=192, noise=8):
    """An image of small discs, and its classes."""
    random, truth = np.random.default_rng(seed), np.zeros((side, side), int)
    for index in range(count):
        disc = draw.disk(random.uniform(0, side, 2), random.uniform(*radii), shape=truth.shape)
        truth[disc] = 1 + index % (len(levels) - 1)
    return random.normal(np.take(levels, truth), noise).clip(0, 255).astype(np.uint8), truth


def dabs(truth, count=8, seed=0):
    """A few short strokes of each class."""
    random, strokes = np.random.default_rng(seed), np.full(truth.shape, -1)
    for value in np.unique(truth):
        for row, column in random.permutation(np.argwhere(ndimage.binary_erosion(truth == value)))[:count]:
            stroke = np.s_[max(row - 1, 0) : row + 1, max(column - 8, 0) : column + 8]
            strokes[stroke] = np.where(truth[stroke] == value, value, strokes[stroke])
    return strokes


@pytest.fixture(scope="module")
def model():
    return TextureSegmenter("fast").fit([texture[:256] for texture in TEXTURES.values()], list(TEXTURES))


@pytest.fixture(scope="module")
def disc_model():
    return TextureSegmenter("fast").fit(*zip(*map(discs, range(3)), strict=True))


def test_it_labels_a_mosaic_of_unseen_pixels(model):
    assert model.classes_.tolist() == list(TEXTURES)
    assert (model.predict(MOSAIC) == TRUTH).mean() > 0.95
    assert model.score([texture[256:] for texture in TEXTURES.values()], list(TEXTURES)) > 0.96


def test_it_says_when_it_lacks_pretrained_weights(model):
    assert "not on this machine" in model.notice_ and "\n" not in model.notice_
    assert not TextureSegmenter("fast", backbone="none").fit([MOSAIC[:64, 200:264]], [TRUTH[:64, 200:264]]).notice_
    with pytest.raises(InputError, match="OFFLINE"):
        TextureSegmenter(backbone="facebook/dinov2-small").fit([MOSAIC], [TRUTH])


def test_a_crop_agrees_with_the_whole_image(model):
    crop = (slice(21, 230), slice(37, 400))
    assert (model.predict(MOSAIC[crop]) == model.predict(MOSAIC)[crop]).mean() >= 0.98


def test_a_faint_hue_tells_classes_apart():
    random, hues = np.random.default_rng(0), np.array([[0, 0, 0], [0.5, 0, -0.5]])
    grass = (0.9 * TEXTURES["grass"][..., None] + 10 + random.normal(0, 1, (512, 512, 3))).astype(np.float32)
    model = TextureSegmenter(steps=60).fit([grass[:256, :256] + hue for hue in hues], [0, 1])
    assert (model.predict(grass[256:] + hues[TRUTH % 2]) == TRUTH % 2).mean() > 0.95


def test_a_colour_cast_does_not_mislead_where_texture_tells():
    image = np.dstack([MOSAIC] * 3) * np.array([[0.8, 0.8, 0.77], [0.77, 0.8, 0.8], [0.8, 0.77, 0.8]])[TRUTH] / 255
    model = TextureSegmenter("fast").fit([image], [TRUTH])
    assert (model.predict(image * [0.96, 1, 1.04]) == TRUTH).mean() > 0.95


def test_direction_alone_tells_classes_apart():
    def streaks(seed):
        noise = np.random.default_rng(seed).normal(size=(2, 192, 192))
        truth = (np.add.outer(np.arange(192), np.arange(192)) // 96 + seed) % 2
        return np.choose(
            truth, [ndimage.gaussian_filter(noise[0], (0.6, 3)), ndimage.gaussian_filter(noise[1], (3, 0.6))]
        ), truth

    model = TextureSegmenter("fast").fit(*zip(*map(streaks, range(2)), strict=True))
    image, truth = streaks(2)
    assert (model.predict(image) == truth).mean() > 0.93


@pytest.mark.parametrize("labelling", [np.copy, dabs])
def test_small_things_are_all_found_and_their_area_is_right(labelling):
    (image, labels), (unseen, truth) = discs(0), discs(9)
    found = TextureSegmenter("fast").fit([image], [labelling(labels)]).predict(unseen)
    assert ndimage.label(found)[1] == pytest.approx(ndimage.label(truth)[1], abs=3)
    assert found.mean() == pytest.approx(truth.mean(), rel=0.1)


def test_whole_examples_of_flat_tones_do_not_smooth_small_things_away():
    random, (image, truth) = np.random.default_rng(0), discs(0)
    examples = [random.normal(level, 8, (64, 64)).clip(0, 255).astype(np.uint8) for level in (40, 170)]
    assert TextureSegmenter(steps=2).fit(examples, [0, 1]).score([image], [truth]) > 0.97


def test_each_class_has_its_own_smallest_region():
    (_, small), (_, large) = discs(0, radii=(1.5, 2.5)), discs(1, radii=(9, 14), count=8)
    truth = np.where(large, 2, small)
    image = np.take([40, 240, 140], truth).astype(np.uint8)
    model = TextureSegmenter("fast").fit([image], [truth])
    specks = np.full((64, 64), 40, np.uint8)
    specks[10:14, 10:14], specks[40:44, 40:44] = 240, 140
    assert np.unique(model.predict(specks)).tolist() == [0, 1] and model.min_region_[2] > 16 > model.min_region_[1]


def test_two_rare_bright_classes_are_told_apart():
    (image, labels), (unseen, truth) = (discs(seed, (40, 170, 250), (4, 6), 8, 256, 4) for seed in (0, 1))
    found = TextureSegmenter(steps=30).fit([image], [labels]).predict(unseen)
    assert min(iou(found == value, truth == value) for value in (1, 2)) > 0.9


def test_thin_things_in_a_label_map_are_not_smoothed_away():
    def cracked(texture, period):
        cracks = np.add.outer(np.arange(256), np.arange(256) // 3) % period < 2
        return np.where(cracks, texture // 3, texture), cracks

    (image, cracks), (unseen, truth) = (
        cracked(TEXTURES["brick"][:256, :256], 40),
        cracked(TEXTURES["brick"][256:, 256:], 53),
    )
    assert iou(TextureSegmenter(steps=40).fit([image], [cracks.astype(int)]).predict(unseen) == 1, truth) > 0.9


@pytest.mark.parametrize("is_rim_a_class", [False, True])
def test_a_middling_class_lines_an_edge_only_if_strokes_say_so(is_rim_a_class):
    pores = discs(3, radii=(8, 14), count=20)[1] > 0
    truth = np.where(pores, 0, 2)
    if is_rim_a_class:
        truth[ndimage.binary_dilation(pores, iterations=2) & ~pores] = 1
    truth[:, :24] = 1
    random, inside = np.random.default_rng(0), np.ones(truth.shape, bool)
    image = (ndimage.gaussian_filter(np.take([30.0, 110, 190], truth), 0.7) + random.normal(0, 3, truth.shape)) / 255
    if not is_rim_a_class:
        inside = ndimage.maximum_filter(truth, 7) == ndimage.minimum_filter(truth, 7)
    strokes = np.where(inside & (np.arange(192)[:, None] % 12 == 5), truth, -1)
    found = TextureSegmenter("fast").fit([image], [strokes]).predict(image)
    rims = (found[:, 32:] == 1).sum()
    assert rims == pytest.approx((truth[:, 32:] == 1).sum(), rel=0.15, abs=60)
    assert (found == 0).sum() == pytest.approx((truth == 0).sum(), rel=0.08)


def test_learning_between_strokes_keeps_held_out_strokes_unseen(pretrained, monkeypatch):
    """The classes are drawn at random, so a score above chance could only come from a leak."""
    small = BUDGETS["standard"]._replace(viewed=4, head_steps=150)
    monkeypatch.setitem(BUDGETS, "standard", small)
    strokes, random = np.full((256, 256), -1), np.random.default_rng(0)
    for index, cell in enumerate(random.permutation(64)):
        top, left = np.multiply(32, divmod(cell, 8))
        strokes[top + 14 : top + 17, left + 8 : left + 24] = index % 2
    model = TextureSegmenter().fit([image := TEXTURES["gravel"][:256, :256]], [strokes])
    confusion = model.validation_.confusion
    assert np.mean(confusion.diagonal() / confusion.sum(axis=1)) < 0.65 < model.score([image], [strokes])


def test_the_pores_of_a_real_slice_are_found_from_a_few_strokes(data):
    image, strokes = (texpipe.read_image(data / f"real/few-strokes/{part}/slice.png") for part in ("images", "labels"))
    strokes = strokes.astype(int) - 1
    found = TextureSegmenter("fast").fit([image], [strokes]).predict(image)
    assert (found == 0).mean() == pytest.approx(0.116, abs=0.035) and (found[strokes == 0] == 0).mean() > 0.9


def test_the_clean_up_can_be_changed_after_fitting_and_is_stored(disc_model, tmp_path):
    image, truth = discs(9)
    changed = pickle.loads(pickle.dumps(disc_model)).set_params(min_region=40)
    changed.save(tmp_path / "model.h5")
    sizes = np.bincount(ndimage.label(texpipe.load(tmp_path / "model.h5").predict(image))[0].ravel())
    assert sizes.min() >= 40 > np.bincount(ndimage.label(disc_model.predict(image))[0].ravel()).min()
    assert changed.set_params(min_region=None, smoothing=16).predict(image).mean() < truth.mean() / 2
    with pytest.raises(InputError, match="smoothing"):
        changed.set_params(smoothing=-1).predict(image)


def test_validation_foretells_the_score_and_probabilities_are_honest():
    def blurry(seed):
        image, truth = discs(seed, (100, 112), (5, 12), 25, noise=30)
        return image, truth

    model = TextureSegmenter("fast").fit(*zip(*map(blurry, range(4)), strict=True))
    images, truths = zip(*map(blurry, range(4, 8)), strict=True)
    confusion = model.validation_.confusion
    foretold = np.mean(confusion.diagonal() / (confusion.sum(axis=0) + confusion.sum(axis=1) - confusion.diagonal()))
    assert model.validation_.held_out == "images" and foretold < 0.9
    assert foretold == pytest.approx(model.score(images, truths), abs=0.04)
    chances, truth = np.stack([model.predict_proba(image)[..., 1] for image in images]), np.stack(truths)
    for low in (0, 0.25, 0.5, 0.75):
        is_in = (chances >= low) & (chances < low + 0.25)
        assert truth[is_in].mean() == pytest.approx(chances[is_in].mean(), abs=0.12)


def test_validation_sees_through_labels_that_mean_nothing():
    blocks = np.kron(np.random.default_rng(0).integers(2, size=(8, 8)), np.ones((32, 32), int))
    strokes = np.where((np.arange(256)[:, None] % 32 // 2 == 8) & (np.arange(256) % 32 // 8 == 1), blocks, -1)
    validation = TextureSegmenter("fast").fit([TEXTURES["gravel"][:256, :256]], [strokes]).validation_
    recalls = validation.confusion.diagonal() / validation.confusion.sum(axis=1)
    assert validation.held_out == "strokes" and recalls.mean() < 0.7 and validation.unsure


def test_the_worst_place_is_where_the_labels_are_wrong_in_the_images_own_coordinates():
    images, labels = map(list, zip(*(discs(seed, side=256) for seed in range(3)), strict=True))
    labels[1][200:230, 190:220] = 1
    mask = np.pad(np.ones((200, 216), bool), [(56, 0), (40, 0)])
    worst = TextureSegmenter("fast").fit(images, labels, [None, mask, None]).validation_.worst[0]
    assert (worst.example, worst.top, worst.left, worst.predicted.shape) == (1, 156, 148, (100, 108))
    assert (worst.predicted == discs(1, side=256)[1][156:, 148:]).mean() > 0.97


def test_one_stroke_a_class_gives_a_model_but_no_validation():
    image, strokes = np.repeat([[0.2, 0.8]], 64, axis=0).repeat(32, axis=1), np.full((64, 64), -1)
    strokes[10, 5:15], strokes[40, 45:55] = 0, 1
    model = TextureSegmenter("fast").fit([image], [strokes])
    assert model.validation_ is None and (model.predict(image) == (image > 0.5)).mean() > 0.9


def test_a_class_in_one_image_only_is_learned_and_never_held_out():
    images, labels = zip(*(discs(seed, side=96) for seed in range(3)), strict=True)
    images[1][40:60, 40:60], labels[1][40:60, 40:60] = 255, 2
    model = TextureSegmenter("fast").fit(images, labels)
    assert model.validation_.confusion.any(axis=1).tolist() == [True, True, False]
    assert model.score(images, labels) > 0.95


def test_an_image_unlike_the_examples_is_unfamiliar(model, disc_model):
    assert model.label(MOSAIC).unfamiliar is False and disc_model.label(discs(9)[0]).unfamiliar is False
    assert model.label(data.text()).unfamiliar and disc_model.label(MOSAIC).unfamiliar


def test_tiles_leave_no_seams(model, monkeypatch):
    image = np.vstack([MOSAIC, MOSAIC])[:501, :299]
    whole = model.predict_proba(image)
    monkeypatch.setattr(committee, "_tile_side", lambda *_: 256)
    np.testing.assert_allclose(model.predict_proba(image), whole, atol=1e-3)


def test_a_small_region_survives_in_a_large_image(model):
    image = np.tile(TEXTURES["grass"], (2, 2))
    image[700:764, 700:764] = TEXTURES["brick"][300:364, 300:364]
    assert (model.predict(image)[700:764, 700:764] == 0).mean() > 0.7


def test_masked_pixels_are_unlabelled_and_without_influence(model):
    mask = np.ones(MOSAIC.shape, bool)
    mask[-40:] = mask[50:90, 50:90] = False
    labels = model.predict(MOSAIC, mask)
    assert np.array_equal(labels < 0, ~mask)
    assert np.array_equal(labels, model.predict(np.ma.array(np.where(mask, MOSAIC, 255), mask=~mask)))


def test_masked_pixels_have_no_part_in_fitting_or_scoring():
    (image, truth), mask = discs(0, side=96), np.ones((96, 96), bool)
    mask[30:60, 40:] = False
    first, second = (
        TextureSegmenter(steps=3).fit([np.where(mask, image, value)], [np.where(mask, truth, value)], [mask])
        for value in (0, 255)
    )
    assert np.array_equal(first.predict_proba(image), second.predict_proba(image))
    assert (
        first.score([image], [np.where(mask, truth, 1)], [mask])
        > 0.95
        > first.score([image], [np.where(mask, truth, 1)])
    )


def test_bit_depth_and_grey_as_rgb_change_nothing(model):
    assert np.array_equal(model.predict(np.dstack([MOSAIC.astype(np.uint16) * 257] * 3)), model.predict(MOSAIC))
    with pytest.raises(InputError, match="another scale"):
        model.predict(MOSAIC.astype(float))
    with pytest.raises(InputError, match="one at a time"):
        model.predict([MOSAIC])


def test_scribbles_on_dim_16_bit_data_with_class_0():
    image, scribbles = MOSAIC.astype(np.uint16) + 3000, np.full(TRUTH.shape, -1)
    scribbles[20::50] = scribbles[21::50] = TRUTH[20::50] * 5
    fitted = TextureSegmenter("fast").fit([image], [scribbles])
    assert fitted.classes_.tolist() == [0, 5, 10]
    assert (fitted.predict(image) == TRUTH).mean() > 0.93


@pytest.mark.parametrize("channels", [2, 40])
def test_a_class_may_show_in_any_one_of_many_channels(pretrained, channels):
    def stack(seed):
        image, truth = discs(seed, (100, 140), (4, 9), 15, 96)
        bands = [
            ndimage.gaussian_filter(np.random.default_rng([seed, each]).normal(size=(96, 96)), 2) for each in range(5)
        ]
        return 1e-4 * np.dstack([*(bands[each % 5] for each in range(channels - 1)), image / 1000]), truth

    model = TextureSegmenter("fast").fit(*zip(*map(stack, range(2)), strict=True))
    assert model.score(*zip(stack(2), strict=True)) > 0.9


def test_a_model_with_pretrained_features_is_self_contained_and_seamless(pretrained, tmp_path, monkeypatch):
    model = TextureSegmenter("fast").fit([MOSAIC[:128, 128:]], [dabs(TRUTH[:128, 128:])])
    assert not model.notice_ and (model.predict(MOSAIC) == TRUTH).mean() > 0.9
    model.set_params(smoothing=0).save(tmp_path / "model.h5")
    image = np.hstack([MOSAIC, MOSAIC])[:70, :901]
    whole = model.predict_proba(image)
    monkeypatch.setattr(features.Weights, "load", lambda *_: pytest.fail("It looked for weights outside its file."))
    assert np.array_equal(texpipe.load(tmp_path / "model.h5").predict_proba(image), whole)
    monkeypatch.setattr(committee, "_tile_side", lambda *_: 320)
    np.testing.assert_allclose(model.predict_proba(image), whole, atol=1e-3)


def test_a_saved_model_predicts_and_validates_the_same(model, tmp_path):
    model.save(tmp_path / "model.h5")
    loaded = texpipe.load(tmp_path / "model.h5")
    assert np.array_equal(loaded.predict_proba(MOSAIC), model.predict_proba(MOSAIC))
    np.testing.assert_equal(loaded.validation_, model.validation_)
    assert loaded.get_params() == model.get_params() and loaded.notice_ == model.notice_
    assert (tmp_path / "model.h5").stat().st_size < 2e6


@pytest.mark.parametrize("version", [1, 2])
def test_a_model_of_an_older_format_can_be_saved_again(version, tmp_path):
    old = texpipe.load(REFERENCE / f"format{version}/segmenter.h5")
    old.save(tmp_path / "model.h5")
    assert np.array_equal(texpipe.load(tmp_path / "model.h5").predict_proba(MOSAIC), old.predict_proba(MOSAIC))
    assert old.label(MOSAIC).unfamiliar is None and old.validation_ is None


def test_a_checkpoint_serves_the_same_fit_only(monkeypatch, tmp_path):
    image, truth = discs(0, side=64)

    def fit(image=image, truth=truth, **settings):
        return TextureSegmenter(**{"steps": 3} | settings).fit([image], [truth], None, tmp_path / "checkpoint.h5")

    first = fit()
    monkeypatch.setattr(sampling.Batches, "draw", lambda *_: 1 / 0)
    assert np.array_equal(fit().predict_proba(image), first.predict_proba(image))
    for change in ({"image": image[::-1]}, {"truth": 1 - truth}, {"steps": 2}, {"random_state": 1}):
        with pytest.raises(ZeroDivisionError):
            fit(**change)


def test_fitting_is_seeded_for_any_thread_count_and_changes_no_setting():
    (image, truth), state, results = discs(0, side=128), torch.get_rng_state(), []
    for threads in (1, 2):
        seen = set()
        with threadpool_limits(threads, "openmp"):
            model = TextureSegmenter(steps=4)
            model.fit([image], [truth], progress=lambda _, seen=seen: seen.add(torch.get_num_threads()))
            assert seen == {threads} == {torch.get_num_threads()}
        results.append(model.predict_proba(image))
    np.testing.assert_allclose(*results, atol=1e-5)
    assert torch.equal(state, torch.get_rng_state())


def test_any_random_state_works_and_clones_are_unfitted(tmp_path):
    image, truth = discs(0, side=64)
    models = [
        TextureSegmenter("fast", random_state=state).fit([image], [truth])
        for state in (None, np.random.RandomState(0), 0)
    ]
    first, second, third = (model.predict_proba(image) for model in models)
    assert not np.array_equal(first, second) and np.array_equal(second, third)
    models[1].save(tmp_path / "model.h5")
    assert clone(models[2]).get_params() == models[2].get_params() and not hasattr(clone(models[2]), "classes_")


def test_progress_rises_to_one_and_raising_cancels(disc_model):
    (image, truth), seen = discs(0, side=64), []
    TextureSegmenter(steps=20).fit([image], [truth], progress=seen.append)
    assert seen == sorted(seen) and seen[-1] == 1 and len(set(seen)) > 5

    def cancel(share):
        if share > 0.185:
            raise KeyboardInterrupt

    model = pickle.loads(pickle.dumps(disc_model)).set_params(steps=2000)
    with pytest.raises(KeyboardInterrupt):
        model.fit([image], [1 - truth], progress=cancel)
    assert np.array_equal(model.predict(image), disc_model.predict(image))


def test_a_refit_with_a_cache_computes_no_features_and_equals_a_fresh_fit(monkeypatch):
    (image, truth), cache = discs(0, side=100), FeatureCache()
    TextureSegmenter("fast").fit([image], [dabs(truth, 3)], cache=cache).label(image, cache=cache)
    fresh = TextureSegmenter("fast").fit([image], [more := dabs(truth, 9)]).predict(image)
    monkeypatch.setattr(features.Features, "maps", lambda *_: pytest.fail("Features were computed again."))
    model = TextureSegmenter("fast").fit([image], [more], cache=cache)
    assert np.array_equal(model.label(image, cache=cache).labels, fresh)


@pytest.mark.parametrize(
    ("labels", "message"),
    [([TRUTH[1:]], "shape"), ([0 * TRUTH], "1 classes"), ([TRUTH / 2], "integers"), ([TRUTH, TRUTH], "2 labels")],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(InputError, match=message):
        TextureSegmenter().fit([MOSAIC], labels)
