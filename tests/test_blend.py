"""The default classifier, with the pretrained weights and without."""

import pickle

import numpy as np
import pytest
from conftest import hub_cache
from helpers import TEXTURES, class_folders, crops, labelled_crops, succeed
from skimage import data as samples

import texpipe
from texpipe import Blend, Fused, InputError, TextureClassifier
from texpipe.backbones import DINOV2, REVISIONS
from texpipe.classification.committee import fit_committee
from texpipe.classification.folds import Pieces
from texpipe.descriptors.base import Examples, Part
from texpipe.descriptors.colours import as_rgb, colour_matrix

IMAGES, LABELS = labelled_crops(64, 4)
UNSEEN, UNSEEN_LABELS = labelled_crops(64, 3, start=40)


def test_without_weights_it_runs_and_says_so(tmp_path):
    model = TextureClassifier().fit(IMAGES, LABELS)
    model.save(tmp_path / "model.h5")
    loaded = texpipe.load(tmp_path / "model.h5")
    assert type(loaded.descriptor_) is Fused and isinstance(loaded.descriptor, Blend)
    assert "without pretrained" in loaded.notice_ and "\n" not in loaded.notice_
    assert not TextureClassifier("fused").fit(IMAGES, LABELS).notice_


@pytest.mark.parametrize("name", ["no/such", "/no/such/folder"])
def test_a_backbone_that_the_user_named_is_never_done_without(name):
    with pytest.raises(InputError, match="no/such"):
        TextureClassifier(Blend(convnext=name)).fit(IMAGES, LABELS)


def test_the_default_is_self_contained_and_knows_the_unfamiliar(pretrained, tmp_path):
    model = TextureClassifier().fit(IMAGES, LABELS)
    model.save(tmp_path / "model.h5")
    strangers = [samples.coins()[:64, :64], samples.text()[:64, :64], samples.camera()[100:164, 200:264]]
    with hub_cache(tmp_path):
        loaded = texpipe.load(tmp_path / "model.h5")
        verdicts = loaded.judge([(image[..., None], None) for image in UNSEEN + strangers])
        copy = pickle.loads(pickle.dumps(loaded)).predict_proba(UNSEEN[:1])
    assert not model.notice_ and loaded.descriptor_.networks()["dinov2"].weights.revision == REVISIONS[DINOV2]
    assert loaded.classes_[verdicts.probabilities[:9].argmax(axis=1)].tolist() == UNSEEN_LABELS.tolist()
    assert verdicts.unfamiliar[9:].all() and verdicts.unfamiliar[:9].sum() <= 2
    assert np.array_equal(copy, model.predict_proba(UNSEEN[:1]))
    np.testing.assert_allclose(copy[0], verdicts.probabilities[0], atol=1e-4)  # Whatever else is in the batch.
    assert model.descriptor_.parts(1, 64)[-1].stop == model.descriptor_.transform(UNSEEN[:1]).shape[1]
    assert (tmp_path / "model.h5").stat().st_size < 40e6


def test_the_command_fits_the_same_model_and_features_keep_their_columns(pretrained, tmp_path):
    folder = class_folders(tmp_path / "samples", 64, 4)
    succeed("classify", folder, "-o", tmp_path / "out", "--set", "classify.descriptor_settings.effort=light")
    expected = TextureClassifier(Blend(effort="light")).fit(IMAGES, LABELS).predict_proba(UNSEEN)
    np.testing.assert_allclose(texpipe.load(tmp_path / "out/model.h5").predict_proba(UNSEEN), expected, atol=1e-4)
    succeed("features", folder, "-o", tmp_path / "features")
    arrays, settings = texpipe.load_features(tmp_path / "features/features.h5")
    assert (settings["descriptor"], arrays["features"].shape) == ("fused", (12, 1619))


def _hot(image):
    dim = image.astype(np.uint16) + 500
    dim[3, 5] = 65535
    return dim


def _bands(image, count):
    return np.dstack([image * np.cos(band) + 1000 * band for band in range(count)])


@pytest.mark.parametrize(
    "convert",
    [_hot, lambda x: x * 1e-6, lambda x: x * 40.0 - 9000, lambda x: _bands(x, 2), lambda x: _bands(x, 40)],
    ids=["dim", "tiny", "negative", "2 bands", "40 bands"],
)
def test_networks_get_an_ordinary_picture_from_any_values(convert):
    image = np.atleast_3d(convert(TEXTURES["gravel"][:128, :128]))
    rgb = as_rgb(image, colour_matrix(image.reshape(128 * 128, -1)))
    assert 25 < rgb.std() < 75 and 70 < rgb.mean() < 180 and rgb.max() < 900
    assert abs(np.corrcoef(rgb.mean(axis=2).ravel(), TEXTURES["gravel"][:128, :128].ravel())[0, 1]) > 0.98


@pytest.mark.parametrize("convert", [_hot, lambda x: _bands(x, 6)], ids=["dim", "bands"])
def test_the_networks_alone_tell_dim_or_many_banded_images_apart(pretrained, convert):
    model = TextureClassifier(Blend(effort="light")).fit([*map(convert, IMAGES)], LABELS)
    model.panel_.weights[1:] = 0
    assert model.score([*map(convert, UNSEEN)], UNSEEN_LABELS) == 1


def test_size_masks_and_direction(pretrained):
    tiles = crops(TEXTURES["brick"], 64, 28)
    images, labels = [tile.T if index % 2 else tile for index, tile in enumerate(tiles)], np.arange(28) % 2
    model = TextureClassifier(Blend(effort="light")).fit(images[:12], labels[:12])
    assert model.score(images[12:], labels[12:]) > 0.9
    large = TEXTURES["brick"][-200:, -150:]
    assert model.predict([large, large.T, large[:40, :40]]).tolist() == [0, 1, 0]
    mask = np.hypot(*np.indices((64, 64)) - 32) < 30
    hidden = [np.where(mask, images[12], fill) for fill in (0, images[13])]
    np.testing.assert_allclose(*model.predict_proba(hidden, [mask, mask]), atol=1e-4)


def test_many_examples_get_fewer_views(pretrained):
    suited = [Blend().suited(Examples(np.arange(256.0)[:, None], 64, count)) for count in (30, 3000, 10_000)]
    assert [each.effort for each in suited] == ["full", "light", "least"]
    assert [*suited[2].backbones()] == ["convnext"]
    assert suited[2].parts(1, 64)[-1].stop == suited[2].transform(UNSEEN[:1]).shape[1]


def test_the_committee_follows_the_part_that_is_right_and_stays_calibrated():
    random = np.random.default_rng(0)
    classes, rows = random.choice(3, 3000, p=[0.6, 0.3, 0.1]), np.arange(3000)
    telling = 0.4 * random.normal(size=(3, 20))[classes] + random.normal(size=(3000, 20))
    features = np.hstack([random.normal(size=(3000, 200)), telling, telling])
    parts = [Part("noise", 0, 200, 1), Part("one", 200, 220, 0.2), Part("the same", 220, 240, 0.2)]
    committee = fit_committee(features, parts, Pieces(classes, rows, rows, 0 * rows, 0 * rows), rows[:400])
    probabilities = committee.probabilities(features[400:])
    accuracy = np.mean(probabilities.argmax(axis=1) == classes[400:])
    alone = committee.members[1].probabilities(telling[400:]).argmax(axis=1) == classes[400:]
    assert accuracy > alone.mean() - 0.01 > 0.75
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.03)
