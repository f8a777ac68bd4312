import numpy as np
import pytest
from helpers import TEXTURES, crops, labelled_crops
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.stats import binomtest
from skimage import data
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import texpipe
from texpipe import InputError, Mixer, PyramidMixer, TextureClassifier
from texpipe.classification.evaluation import cross_validate
from texpipe.classification.folds import REPEAT, Pieces, folds
from texpipe.classification.lda import tune_discriminant
from texpipe.classification.tiles import Described, cut, strips_of
from texpipe.measurement.classes import wilson_interval
from texpipe.papers.datasets.benchmarks import cut_tiles

UNSEEN, UNSEEN_LABELS = labelled_crops(64, 16, start=32)


@pytest.fixture(scope="module")
def model():
    return TextureClassifier().fit(*labelled_crops(64, 12))


def whole_images(classes, groups=None):
    rows = np.arange(len(classes))
    return Pieces(classes, rows if groups is None else groups, rows, 0 * rows, 0 * rows)


def test_it_recognises_unseen_images_without_certainty(model):
    assert model.score(UNSEEN, UNSEEN_LABELS) > 0.95
    confidence = model.predict_proba(UNSEEN).max(axis=1)
    assert confidence.mean() > 0.8 and confidence.max() < 0.9999


@pytest.mark.parametrize(("side", "count"), [(48, 2), (128, 2), (256, 1)])
def test_one_or_two_images_per_class_are_enough(side, count):
    assert TextureClassifier().fit(*labelled_crops(side, count)).score(UNSEEN, UNSEEN_LABELS) > 0.8


@pytest.mark.parametrize("side", [40, 128, 256])
def test_size_and_mask_area_do_not_matter(model, side):
    corners = [texture[-side:, -side:] for texture in TEXTURES.values()]
    masks = [np.pad(np.ones((side, side), bool), (512 - side, 0))] * 3
    assert model.predict(corners).tolist() == list(TEXTURES)
    np.testing.assert_allclose(model.predict_proba(list(TEXTURES.values()), masks), model.predict_proba(corners))


@pytest.mark.parametrize(
    "convert", [lambda x: x.astype(np.uint16) * 257, lambda x: np.dstack([x] * 3), lambda x: x / 255]
)
def test_bit_depth_and_grey_as_rgb_change_nothing(model, convert):
    np.testing.assert_allclose(
        model.predict_proba([convert(x) for x in UNSEEN[::8]]), model.predict_proba(UNSEEN[::8]), atol=1e-4
    )


@pytest.mark.parametrize("share", [0.02, 0.05, 0.1, 0.3])
def test_speckled_masks_do_not_matter(model, share):
    mask = np.random.default_rng(0).random((64, 64)) > share
    assert (model.predict(UNSEEN, [mask] * len(UNSEEN)) == UNSEEN_LABELS).mean() > 0.9


def test_turned_images_are_recognised(model):
    turned = [
        cut_tiles(ndimage.rotate(texture, 40, reshape=False)[128:384, 128:384], 64) for texture in TEXTURES.values()
    ]
    assert model.score([tile for tiles in turned for tile in tiles], np.repeat(list(TEXTURES), 16)) > 0.85


def test_classes_that_differ_only_in_direction_are_told_apart():
    tiles = crops(TEXTURES["brick"], 64, 48)
    images, labels = [tile.T if index % 2 else tile for index, tile in enumerate(tiles)], np.arange(48) % 2
    assert TextureClassifier().fit(images[:12], labels[:12]).score(images[12:], labels[12:]) > 0.95


def test_dim_16_bit_data_keeps_its_precision():
    images, labels = labelled_crops(64, 8)
    dim = TextureClassifier().fit([image.astype(np.uint16) + 500 for image in images], labels)
    assert dim.score([image.astype(np.uint16) + 500 for image in UNSEEN], UNSEEN_LABELS) > 0.95
    with pytest.raises(InputError, match="another scale"):
        dim.predict(UNSEEN[:1])


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (UNSEEN[0].astype(float), "another scale"),
        (UNSEEN[0].astype(np.uint16), "another scale"),
        (UNSEEN[0][:8], "too small"),
        (np.ones((32, 32, 5)), "5 channels"),
    ],
)
def test_images_that_the_model_cannot_take_are_refused(model, image, message):
    with pytest.raises(InputError, match=message):
        model.predict([image])


def test_training_images_on_two_scales_are_refused():
    images, labels = labelled_crops(32, 3)
    with pytest.raises(InputError, match=r"Image 0: .*another scale"):
        TextureClassifier().fit([images[0].astype(float), *images[1:]], labels)


def test_images_unlike_every_class_are_flagged(model):
    noise = np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)
    assert model.is_unfamiliar([noise, data.checkerboard(), np.zeros((64, 64), np.uint8)]).all()
    assert model.is_unfamiliar(UNSEEN).mean() < 0.15  # From the other half of each photograph.


def test_a_saved_model_predicts_the_same(model, tmp_path):
    model.save(tmp_path / "model.h5")
    loaded = texpipe.load(tmp_path / "model.h5")
    assert np.array_equal(loaded.predict_proba(UNSEEN[::8]), model.predict_proba(UNSEEN[::8]))
    assert loaded.classes_.tolist() == list(TEXTURES)


@pytest.mark.parametrize(
    "estimator",
    [
        TextureClassifier(Mixer((9,))),
        *(make_pipeline(each, StandardScaler(), RidgeClassifier()) for each in (Mixer((9,)), PyramidMixer((9, 9)))),
    ],
)
def test_scikit_learn_tools_take_the_estimators(estimator):
    images, labels = labelled_crops(48, 9)
    assert cross_val_score(clone(estimator), np.stack(images), labels, cv=3, error_score="raise").mean() > 0.8


def test_predicting_before_fitting_is_refused():
    with pytest.raises(NotFittedError):
        TextureClassifier().predict(UNSEEN)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9)), min_size=1, max_size=40))
def test_folds_hold_out_everything_once_and_never_split_a_group(extra):
    classes, groups = np.array([(each, 10 + 2 * each + copy) for each in range(3) for copy in range(2)] + extra).T
    splits = list(folds(whole_images(classes, groups), 5))
    assert sorted(np.concatenate([held_out for _, held_out in splits])) == list(range(len(classes)))
    assert not any(set(groups[training]) & set(groups[held_out]) for training, held_out in splits)


def test_evaluation_is_at_chance_when_only_the_sources_differ():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 4)
    features, classes = random.normal(size=(60, 80))[groups] + 0.1 * random.normal(size=(240, 80)), groups % 2
    honest, leaky = (
        cross_validate(
            features, pieces, lambda rows, pieces=pieces: tune_discriminant(features, pieces, rows).discriminant
        )
        for pieces in (whole_images(classes, groups), whole_images(classes))
    )
    assert (honest.predicted == classes).mean() < 0.68 and (leaky.predicted == classes).mean() > 0.9
    assert honest.confidence.mean() < 0.68


def test_confidence_matches_accuracy_on_unbalanced_overlapping_classes():
    random = np.random.default_rng(0)
    classes = random.choice(3, 6000, p=[0.7, 0.2, 0.1])
    features = 0.2 * random.normal(size=(3, 60))[classes] + random.standard_t(5, size=(6000, 60))
    probabilities = tune_discriminant(features[:600], whole_images(classes[:600])).discriminant.probabilities(
        features[600:]
    )
    is_right, confidence = probabilities.argmax(axis=1) == classes[600:], probabilities.max(axis=1)
    for half in (confidence < np.median(confidence), confidence >= np.median(confidence)):
        assert confidence[half].mean() == pytest.approx(is_right[half].mean(), abs=0.05)


def test_the_interval_is_wilsons():
    np.testing.assert_allclose(wilson_interval(0.9, 40), binomtest(36, 40).proportion_ci(method="wilson"), atol=1e-4)


@given(st.integers(16, 200), st.integers(16, 200), st.integers(16, 80))
def test_tiles_cover_the_image_and_strips_share_no_more_than_an_edge(height, width, side):
    corners, tiles = zip(*cut(np.zeros((height, width, 1)), None, side), strict=True)
    assert {tile.shape[:2] for tile, _ in tiles} == {(min(side, height), min(side, width))}
    strips = strips_of(Described(None, np.zeros(len(tiles), int), np.array(corners), None), side)
    covered = np.zeros((strips.max() + 2, height, width), bool)
    for strip, (top, left) in zip(strips, corners, strict=True):
        covered[strip, top : top + side, left : left + side] = True
    assert covered.any(axis=0).all()
    assert (covered[:REPEAT].sum(axis=0) > 1).sum() <= 2 * max(height, width)


def test_what_lies_in_the_remainder_counts():
    images, labels = crops(TEXTURES["gravel"], 100, 24), np.arange(24) % 2
    images = [
        np.vstack([image[:88], TEXTURES["brick"][at : at + 12, :100]]) if at % 2 else image
        for at, image in enumerate(images)
    ]
    assert TextureClassifier(tile=64).fit(images[:12], labels[:12]).score(images[12:], labels[12:]) == 1


@pytest.mark.parametrize("name", ["ssn", "cntd"])
def test_eight_bit_methods_take_dim_images(name, tmp_path):
    images, labels = labelled_crops(64, 8)
    dim, unseen = ([image.astype(np.uint16) + 500 for image in each] for each in (images, UNSEEN))
    TextureClassifier(name).fit(dim, labels).save(tmp_path / "model.h5")
    model = texpipe.load(tmp_path / "model.h5")
    assert model.descriptor_.value_range == pytest.approx(np.quantile(dim, [0.002, 0.998]) / 257, abs=0.04)
    assert (
        model.score(unseen, UNSEEN_LABELS)
        >= TextureClassifier(name).fit(images, labels).score(UNSEEN, UNSEEN_LABELS) - 0.03
    )


@pytest.mark.parametrize("count", [30, 300])
def test_the_discriminant_is_shrinkage_lda(count):
    random, classes = np.random.default_rng(0), np.arange(count) % 3
    features = random.normal(size=(count, 60)) @ random.normal(size=(60, 60)) + classes[:, None]
    model = tune_discriminant(features, whole_images(classes)).discriminant
    residuals = model.standardise(features) - model.means[classes]
    covariance = (1 - model.shrinkage) * residuals.T @ residuals / (count - 3) + model.shrinkage * np.eye(60)
    np.testing.assert_allclose(model.weights @ covariance, model.means, atol=1e-8)
