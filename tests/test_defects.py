import json
import pickle

import numpy as np
import pytest
import torch
from conftest import weights_at_hand
from helpers import REFERENCE, TEXTURES, crops, read_rows, refused, save, succeed
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import texpipe
from texpipe import DefectDetector, InputError
from texpipe.backbones import rounding
from texpipe.detection import committee
from texpipe.detection.outlines import at_half_height, narrow
from texpipe.detection.threshold import HeldOut, choose_threshold, suspects_among
from texpipe.detection.windows import Windows
from texpipe.jobs.defects_truth import auroc, tally


def weave(seed, shape=(64, 64), exposure=1.0):
    random, (rows, columns) = np.random.default_rng(seed), np.indices(shape)
    threads = np.sin(rows + random.uniform(0, 7)) * np.sin(0.8 * columns + random.uniform(0, 7))
    return (exposure * (120 + 30 * threads + random.normal(0, 6, shape))).clip(0, 255).astype(np.uint8)


def holed(image, top=30, left=20, side=5):
    image = image.copy()
    image[top : top + side, left : left + side] //= 5
    return image


GOOD = [weave(seed, exposure=0.6 + seed / 20) for seed in range(12)]


@pytest.fixture(scope="module", autouse=True)
def short_lessons():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(committee, "_STEPS", 70)
        yield


@pytest.fixture(scope="module")
def detector():
    return DefectDetector().fit(GOOD)


@pytest.fixture(scope="module", params=["own features", "pretrained"])
def either_detector(request, detector):
    if request.param == "own features":
        return detector
    with weights_at_hand():
        return DefectDetector().fit(GOOD)


def test_flaws_are_found_and_exposure_is_none(detector):
    fine = [weave(100 + seed, exposure=0.6 + seed / 20) for seed in range(12)]
    assert detector.predict(fine).sum() <= 1 and detector.predict([holed(each) for each in fine]).all()
    assert detector.predict([np.zeros((64, 64), np.uint8), TEXTURES["grass"][:64, :64]]).all()
    assert "own features" in detector.notice_ and not len(detector.suspects_)


@pytest.mark.parametrize(("shape", "place"), [((61, 1500), (20, 1103)), ((900, 70), (448, 60)), ((27, 33), (8, 8))])
def test_a_small_flaw_is_found_in_its_place_at_any_size(either_detector, shape, place):
    detector = either_detector
    image = holed(weave(50, shape), *place, side=4)
    heat = detector.defect_map(image)
    assert heat.shape == shape and heat.max() == pytest.approx(detector.decision_function([image])[0])
    assert heat.max() > 0 and np.abs(np.argwhere(heat > 0) - place).max() < 40
    assert np.abs(np.subtract(np.unravel_index(heat.argmax(), shape), place)).max() <= 10


@pytest.mark.parametrize("shape", [(61, 700), (70, 70), (200, 203)])
def test_another_size_of_image_is_no_flaw(either_detector, shape):
    assert not either_detector.predict([weave(51, shape)])[0]


@given(*[st.tuples(st.integers(2, 150), st.integers(2, 150))] * 3)
def test_windows_cover_an_image_once_in_the_good_images_sizes(one, other, grid):
    windows, cells = Windows.of([one, other]), np.arange(np.prod(grid)).reshape(grid)
    tiles = windows.tiles(grid)
    assert sorted(np.concatenate([cells[tile.window][tile.inner] for tile in tiles], axis=None)) == [*range(cells.size)]
    sizes = np.array([cells[tile.window].shape for tile in tiles])
    assert (sizes >= np.minimum(windows.least, grid)).all() and (sizes <= np.maximum(one, other)).all()


def test_a_strong_flaw_does_not_spread_over_its_image(either_detector):
    (image := weave(52))[:, 10:16] = 255
    is_flaw = either_detector.defect_map(image) > 0
    assert is_flaw[:, 10:16].mean() > 0.9 and not is_flaw[:, 40:].any()


@pytest.mark.parametrize(
    "flaw", [np.s_[40:45, 30:35], np.s_[20:22, 10:80], np.s_[30:70, 25:60]], ids=["dot", "line", "stain"]
)
def test_a_flaw_is_outlined_at_its_own_size(either_detector, flaw):
    image, truth = weave(53, (96, 96)), np.zeros((96, 96), bool)
    truth[flaw] = True
    heat = either_detector.defect_map(image := np.where(truth, image // 4, image))
    assert heat.max() == pytest.approx(either_detector.decision_function([image])[0])
    assert ((heat > 0) & truth).sum() / ((heat > 0) | truth).sum() > 0.7


@given(st.floats(0.01, 3), st.floats(1, 3))
def test_a_flaws_extent_does_not_depend_on_how_far_it_passes_the_threshold(peak, threshold):
    rows, columns = np.indices((40, 40)) - 20
    bump = np.exp(-(rows**2 + columns**2) / 50)
    cells = (peak + threshold) * bump - threshold
    shaped = at_half_height(cells, threshold, (40, 40))
    assert np.array_equal(shaped > 0, bump > 0.5) and shaped.max() == cells.max()


def test_an_image_that_is_warm_all_over_is_not_one_flaw():
    cells = np.full((20, 20), -0.2)
    cells[5, 5] = 0.3
    assert (at_half_height(cells, 1.2, (20, 20)) > 0).sum() == 1


def test_a_patch_of_another_texture_is_not_narrowed_to_its_brightest_specks():
    random, heat = np.random.default_rng(0), np.full((96, 96), -1, np.float32)
    image, heat[30:70, 30:70] = random.normal(size=(96, 96, 1)), 1
    image[30:70, 30:70] *= 3
    narrow(heat, image, np.ones((96, 96), bool))
    assert (heat > 0).sum() == 1600


def test_small_and_large_good_images_share_the_rate():
    """The scores are maxima of exponential cells, whose Gumbel law has a scale of 1."""
    random, areas = np.random.default_rng(0), np.tile([100, 1600], 1000)
    scores = np.array([random.exponential(size=area).max() for area in areas])
    alike = scores - np.log(areas / 1600)
    threshold = choose_threshold(HeldOut(alike, np.arange(2000), np.empty(0, int), 1, 0, areas.tolist()), 0.1)
    assert [np.mean(scores[areas == area] > threshold.at(area)) for area in (100, 1600)] == pytest.approx(
        [0.1, 0.1], abs=0.02
    )
    assert threshold.at(10) == threshold.at(100)


def test_a_far_smaller_image_is_refused_where_its_size_alone_would_flag_it(either_detector):
    if either_detector.notice_:
        assert not either_detector.predict([weave(57, (24, 24))])[0]
    else:
        with pytest.raises(InputError, match=r"576 pixels is so much smaller.*at least 819"):
            either_detector.predict([weave(57, (24, 24))])


def test_threads_change_no_score(either_detector):
    images = [holed(weave(54, (64, 300))), weave(55), weave(56)]
    alone = either_detector.decision_function(images)
    torch.set_num_threads(2)
    try:
        together, heat = either_detector.decision_function(images), either_detector.defect_map(images[0])
    finally:
        torch.set_num_threads(1)
    assert together == pytest.approx(alone, abs=1e-4) and heat.max() == pytest.approx(alone[0], abs=1e-4)


def test_what_is_masked_counts_for_nothing(detector):
    clean, mask = weave(60, (96, 96)), np.ones((96, 96), bool)
    mask[25:40, 15:30] = mask[:5] = False
    heat = detector.defect_map(holed(clean), mask)
    assert np.array_equal(heat, detector.defect_map(np.ma.masked_array(clean, ~mask)))
    assert heat[~mask].max() == heat.min() and heat.max() < detector.decision_function([holed(clean)])[0] / 2


def test_flaws_among_the_good_images_are_pointed_out_and_do_not_blind_it():
    model = DefectDetector(pretrained=False).fit([*GOOD[:10], holed(GOOD[10]), holed(GOOD[11], 10, 40)])
    assert sorted(model.suspects_) == [10, 11] and model.predict([holed(weave(70))])[0] and not model.notice_


def test_copies_and_groups_are_one_source_and_fitting_is_seeded():
    state, images = torch.get_rng_state(), [*GOOD[:4], GOOD[0][::-1]]
    first, second = (clone(DefectDetector()).fit(images, groups=["a", "b", "b", "", ""]) for _ in range(2))
    assert first.threshold_.sources == 3 and first.threshold_.rate == 0.25
    assert first.threshold_ == second.threshold_ and torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    "image",
    [weave(0, (128, 160)), np.zeros((16, 16)), np.dstack([weave(seed).astype(np.uint16) for seed in range(5)])],
    ids=["weave", "blank", "five dim channels"],
)
@pytest.mark.parametrize("has_weights", [False, True])
def test_one_good_image_gives_a_model_but_no_rate(image, has_weights, request):
    if has_weights:
        request.getfixturevalue("pretrained")
    model = DefectDetector(pretrained=has_weights).fit([image])
    assert model.threshold_.interval == (0, 1) and model.held_out_scores_.shape == (1,)
    spoiled = image.copy()
    spoiled[4:12, 4:12] = 255
    assert model.predict([image, spoiled]).tolist() == [False, True]


@pytest.mark.parametrize(("count", "rate", "supported"), [(9, 0.05, 0.1), (39, 0.05, 0.05), (50, 0.2, 10 / 51)])
def test_the_rate_and_its_interval_hold_for_any_law_of_scores(count, rate, supported):
    random, none = np.random.default_rng(0), np.empty(0, int)
    found = [
        choose_threshold(HeldOut(random.random(count), np.arange(count), none, 0, 0, [1]), rate) for _ in range(1000)
    ]
    true_rates = np.array([1 - each.value for each in found])
    assert found[0].rate == pytest.approx(supported) and true_rates.mean() == pytest.approx(supported, rel=0.1)
    assert np.mean(true_rates > found[0].interval[1]) == pytest.approx(0.025, abs=0.015)


def test_ordinary_scores_are_seldom_suspected():
    draws = np.random.default_rng(0).gumbel(size=(300, 20))
    assert np.mean([len(suspects_among(scores, 1)) > 0 for scores in draws]) < 0.05


@given(st.integers(0, 1000))
def test_pooled_auroc_is_scikit_learns(seed):
    random = np.random.default_rng(seed)
    truth = np.arange(200) % 3 == 0
    heat = (random.normal(size=200) + truth).round(1)
    rows = tally(heat[:70], truth[:70]) + tally(heat[70:], truth[70:])
    assert auroc(np.array(rows)) == pytest.approx(roc_auc_score(truth, heat))


def test_mistakes_are_refused(detector):
    for call, message in [
        (lambda: DefectDetector(false_alarm_rate=5).fit(GOOD), "false_alarm_rate"),
        (lambda: DefectDetector().fit(GOOD, [0, 1] * 6), "good images alone"),
        (lambda: DefectDetector().fit(GOOD, groups=[1]), "one group"),
        (lambda: detector.predict(GOOD[0]), "a batch is needed"),
        (lambda: detector.predict([GOOD[0].astype(float)]), "another scale"),
        (lambda: detector.defect_map(GOOD[0][:8]), "too small"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_a_pretrained_model_is_self_contained(pretrained, tmp_path, monkeypatch):
    model = DefectDetector().fit(GOOD[:5])
    model.save(tmp_path / "model.h5")
    monkeypatch.setattr("texpipe.backbones.weights.locate", None)
    heat = texpipe.load(tmp_path / "model.h5").defect_map(image := holed(weave(80)))
    assert not model.notice_ and heat[32, 22] > 0 and np.array_equal(heat, model.defect_map(image))
    assert np.array_equal(pickle.loads(pickle.dumps(model)).defect_map(image), heat)
    scores = model.decision_function(images := [image, weave(81)])
    monkeypatch.setattr(rounding, "has_integer_products", lambda _: False)  # As on another processor.
    np.testing.assert_allclose(model.decision_function(images), scores, atol=0.25, rtol=0.25)


def test_a_stored_detector_predicts_as_it_did():
    heat = texpipe.load(REFERENCE / "format3/detector.h5").defect_map(holed(crops(TEXTURES["brick"], 96, 1, 20)[0]))
    assert heat.max() == pytest.approx(0.8494, abs=2e-3)  # By the commit that stored it.
    assert heat[30:35, 20:25].min() > 0 and (heat > 0).mean() < 0.05


def test_the_command_and_predict(tmp_path):
    good, new, masks, out = (tmp_path / name for name in ("good", "new", "masks", "out"))
    for index, image in enumerate([*GOOD[:11], holed(GOOD[11])]):
        save(good / f"{index}.png", image)
    truth = np.zeros((3, 64, 160), bool)
    truth[0, 30:35, 20:25] = truth[0, 10:18, 130:138] = truth[2, :9, :9] = True  # The last has no flaw to see.
    save(new / "a.png", holed(holed(weave(90, (64, 160))), 10, 130, 8))
    for index, name in enumerate("bc"):
        save(new / f"{name}.png", weave(91 + index, (64, 160)))
    save(masks / "a.png", truth[0])
    save(masks / "c_mask.png", truth[2])
    printed = succeed("defects", good, new, "-o", out, "--truth", masks, "--pixel-size", "0.5", "--unit", "mm")
    assert "To support 5%, give at least 19" in printed and "11.png" in printed and "Missed 1 of 2" in printed
    rows, maps = read_rows(out / "defects.csv"), [texpipe.read_image(out / f"maps/{name}.tif") for name in "abc"]
    assert [row["defective"] for row in rows] == ["True", "False", "False"]
    assert [float(row["score"]) for row in rows] == pytest.approx([each.max() for each in maps])
    metrics = json.loads((out / "metrics.json").read_text())
    assert metrics["pixel_auroc"] == pytest.approx(roc_auc_score(truth.ravel(), np.ravel(maps)), abs=1e-3)
    numbers, flaws = ndimage.label(maps[0] > 0)[0], read_rows(out / "flaws.csv")
    assert len(flaws) == 2
    for flaw in flaws:
        own = numbers == numbers[round(2 * float(flaw["centre_y"])), round(2 * float(flaw["centre_x"]))]
        assert (float(flaw["area"]), float(flaw["score"])) == pytest.approx((own.sum() / 4, maps[0][own].max()), 1e-3)
    page = (out / "report.html").read_text()
    assert all(title in page for title in ("Suspect good images", "Misses", "Worst first", "own features"))
    assert (out / "overlays/a.png").exists()

    (sheet := tmp_path / "truth.csv").write_text("path,defective\nnew/a.png,yes\nnew/b.png,no\nc.png,good\n")
    again = texpipe.predict(out / "model.h5", new, truth=sheet)
    assert again.defects["score"].tolist() == pytest.approx([float(row["score"]) for row in rows])
    assert (again.metrics["image_auroc"], again.metrics["pixel_auroc"], again.good) == (1, None, None)

    other = ("predict", out / "model.h5", new, "-o", tmp_path / "other", "--truth")
    sheet.write_text("path,label\nnew/a.png,maybe\n")
    assert "neither good nor defective" in (errors := refused(*other, sheet)) and "exactly one label" in errors
    assert "no mask has the name" in refused(*other, good)
    save(masks / "a.png", truth[0, :20])
    assert "Resize it" in refused(*other, masks)
    (good / "3.png").write_bytes(b"broken")
    assert "3.png" in refused("defects", good, new, "-o", out)
    assert callable(texpipe.defects)
