"""Copies, overlapping crops and groups: what validation must never split."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import TEXTURES, crops
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from texpipe import Invariants, TextureClassifier, read_image
from texpipe.classification import overlaps
from texpipe.classification.duplicates import Likeness, find_sources
from texpipe.classification.evaluation import metrics
from texpipe.classification.plan import plan_training
from texpipe.core.intensity import Facts

GRAVEL = TEXTURES["gravel"]


def likenesses(images):
    return [Likeness.of(np.atleast_3d(image), None, image.ndim == 2) for image in images]


def sources(images, groups=None):
    return find_sources(np.zeros(len(images), int), groups or [""] * len(images), likenesses(images))[0].tolist()


def jpeg(image, quality=90):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def poses(image):
    return [np.rot90(side, turns) for side in (image, image.T) for turns in range(4)]


def validate(images, labels):
    model, images = TextureClassifier(Invariants()), [*map(np.atleast_3d, images)]
    facts = [*map(Facts.of, images)]
    plan = plan_training(facts, likenesses(images), labels, [""] * len(images), "auto", model.descriptor)
    described = model.describe([(image, None) for image in images], plan)
    return metrics(plan.pieces(described), model.cross_validate(described, plan), plan.names)


def test_copies_share_a_source_and_other_images_do_not():
    originals = crops(GRAVEL, 128, 8)
    resized = np.asarray(Image.fromarray(originals[3]).resize((96, 96)))
    copies = [originals[0].astype(np.uint16) * 257, jpeg(originals[1], 80), np.rot90(originals[2]), resized]
    assert sources(originals + copies, [""] * 6 + ["a", "a"] + [""] * 4) == [0, 1, 2, 3, 4, 5, 6, 6, 0, 1, 2, 3]


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA, pd.NaT, "", " "])
def test_a_missing_group_is_no_group(blank):
    images = crops(GRAVEL, 32, 4)
    assert sources(images, [blank, 7, blank, 7]) == [0, 1, 2, 1]


@pytest.mark.parametrize("save", [np.asarray, jpeg, lambda image: np.asarray(Image.fromarray(image).reduce(2))])
def test_the_poses_of_a_lone_photograph_are_one_source(save):
    first, *others = poses(GRAVEL[:96, :128])
    assert sources([first, *map(save, others)]) == [0] * 8


def test_poses_do_not_leak_into_the_area_split():
    """Two parts of one even texture cannot be told apart, unless the held-out pixels were trained on."""
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(2, 512, 512)), (0, 1.5, 1.5))
    scores = validate([pose for each in noise for pose in poses(0.5 + 0.3 * each)], np.repeat([0, 1], 8))
    assert (scores["protocol"], scores["sources"], scores["predictions"]) == ("area split", 2, 32)
    assert scores["accuracy"] < 0.75


@given(st.integers(0, 7), st.integers(-40, 40), st.integers(-40, 40), st.sampled_from([*TEXTURES]), st.booleans())
def test_crops_that_overlap_are_one_source(pose, down, across, name, is_lossy):
    texture, save = TEXTURES[name], jpeg if is_lossy else np.asarray
    other = poses(texture[100 + down : 196 + down, 100 + across : 212 + across])[pose]
    assert sources([save(each) for each in (texture[100:196, 100:196], texture[300:396, :96], other)]) == [0, 1, 0]


def test_overlapping_crops_of_one_texture_score_as_chance():
    random = np.random.default_rng(0)
    photographs = crops(GRAVEL, 128, 16)
    images = [
        each[top : top + 96, left : left + 96] for each in photographs for top, left in random.integers(33, size=(6, 2))
    ]
    scores = validate(images, np.repeat(random.permutation(16) % 2, 6))
    assert scores["sources"] == 16 and scores["accuracy"] < 0.75


def test_crops_that_are_no_repeats_share_no_pixel(monkeypatch):
    random, tried, agree = np.random.default_rng(0), [], overlaps._agree
    monkeypatch.setattr(overlaps, "_agree", lambda *arguments: tried.append(1) or agree(*arguments))
    corners = random.integers(300, size=(400, 2))
    images = [poses(GRAVEL[top : top + 64, left : left + 64])[top % 8] for top, left in corners]
    found, repeats = find_sources(np.zeros(400, int), [""] * 400, likenesses(images))
    kept = corners[~repeats]
    assert not found.any() and len(kept) > 12 and len(tried) < 3 * len(images)
    assert (np.abs(kept[:, None] - kept).max(axis=2) >= 64)[~np.eye(len(kept), dtype=bool)].all()


ROWS, COLUMNS = np.indices((128, 128))


@pytest.mark.parametrize(
    "pattern",
    [
        np.full((128, 128), 100),
        100 + 80 * ((ROWS // 8 + COLUMNS // 8) % 2),
        120 + 40 * np.sin(ROWS / 1.7) + 40 * np.sin(COLUMNS / 2.1),
        20 + 0.8 * np.tile(GRAVEL[:24, :24], (6, 6)),
    ],
    ids=["flat", "chequered", "waves", "printed"],
)
@pytest.mark.parametrize("noise", [0.5, 4])
def test_distinct_images_of_a_periodic_or_flat_texture_stay_apart(pattern, noise):
    random = np.random.default_rng(0)
    images = [pattern[top : top + 64, left : left + 64] for top, left in random.integers(40, size=(30, 2))]
    assert len(set(sources([random.normal(image, noise).round().astype(np.uint8) for image in images]))) == 30


def test_a_shared_caption_or_logo_is_no_overlap():
    images = [crop.copy() for crop in crops(GRAVEL, 128, 8)]
    for index, image in enumerate(images):
        image[-24:] = TEXTURES["grass"][:24, :128]
        image[10:40, 10 * index : 10 * index + 30] = TEXTURES["grass"][100:130, :30]
    assert sources(images) == [*range(8)]


@pytest.mark.parametrize("pattern", ["outex13/c00[1-5]*", "real/classes-land-use/Res*/*", "real/defects-fabric/good/*"])
def test_distinct_real_images_stay_apart(data, pattern):
    found = sources([read_image(path) for path in sorted(data.glob(pattern))])
    assert len(set(found)) == len(found) > 10


def test_real_overlapping_crops_are_found(data):
    folder = data / "real/classes-steel-surface/inclusion"
    assert sources([read_image(folder / f"inclusion_{number}.jpg") for number in (1, 126, 4)]) == [0, 1, 0]
