import numpy as np
import pytest
import torch
from helpers import REFERENCE, TEXTURES
from hypothesis import given
from hypothesis import strategies as st
from literal import literal_mixer
from skimage import data

from texpipe import InputError, Mixer, PyramidMixer
from texpipe.descriptors.levels import extended
from texpipe.descriptors.mixer import moments, on_torch
from texpipe.descriptors.mixer.weights import congruential_sequence, normal_encoder

COLOUR = data.immunohistochemistry()


def statistic_errors(ours, oracle):
    return np.linalg.norm((ours - oracle).reshape(4, -1), axis=1) / np.linalg.norm(oracle.reshape(4, -1), axis=1)


@pytest.mark.parametrize(
    ("length", "first", "last"),
    [(476, [477, 1909, 6677, 20021, 54325], 66144), (3270, [3271, 13085, 45792, 134104, 382652], 9591712)],
)
def test_generator_rounds_as_float32(length, first, last):
    values = congruential_sequence(length)
    assert (values[:5].tolist(), values[-1]) == (first, last)


@pytest.mark.parametrize("case", ["colour", "colour_strong", "grey"])
def test_reference_vectors(case):
    vectors = np.load(REFERENCE / "mixer_vectors.npz")
    features = Mixer(vectors[f"{case}.widths"], *vectors[f"{case}.gammas"]).transform([vectors[f"{case}.image"]])[0]
    expected = vectors[f"{case}.features"]
    assert np.linalg.norm(features - expected) < 1e-4 * np.linalg.norm(expected)


@pytest.mark.parametrize("gamma", [1e-5, 1, 1e5])
def test_each_statistic_matches_the_equations(gamma):
    image = COLOUR[:200, :200]
    ours = Mixer((109,), gamma, gamma).transform([image])[0]
    assert statistic_errors(ours, literal_mixer(image, (109,), gamma, gamma)).max() < (1e-3 if gamma >= 1 else 1e-2)


@given(
    shape=st.tuples(st.integers(6, 40), st.integers(6, 40), st.integers(1, 5)),
    width=st.integers(2, 50),
    patch_size=st.sampled_from([3, 5, 7]),
    branches=st.sampled_from([("direct",), ("mixed",), ("direct", "mixed")]),
    dtype=st.sampled_from(["uint8", "int16", "uint16", "float32", "float64"]),
    masked=st.booleans(),
)
def test_any_shape_and_setting_matches_the_equations(shape, width, patch_size, branches, dtype, masked):
    random = np.random.default_rng(0)
    image = random.uniform(0, 255, shape).astype(dtype)
    mask = random.random(shape[:2]) < 0.7 if masked else None
    ours = Mixer((width,), 2, 5, patch_size, branches).transform([image], [mask])[0]
    oracle = literal_mixer(
        extended(image, mask, patch_size // 2).astype(float), (width,), 2, 5, patch_size, branches, mask
    )
    assert statistic_errors(ours, oracle).max() < 1e-3


@pytest.mark.parametrize(
    "device",
    ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))],
)
def test_the_gpu_path_matches_the_equations(device, monkeypatch):
    original = on_torch.batch_sums
    monkeypatch.setattr(moments, "resolve_device", lambda _: "cuda")
    monkeypatch.setattr(on_torch, "pixels_per_pass", lambda *_: 5000)
    monkeypatch.setattr(on_torch, "batch_sums", lambda *arguments: original(*arguments[:-1], device))
    images = [COLOUR[:40, :50], COLOUR[40:80, :50], COLOUR[:120, 100:190].astype(np.uint16)]
    masks = [None, COLOUR[:40, :50, 0] > 140, None]
    for features, image, mask in zip(Mixer((29,)).transform(images, masks), images, masks, strict=True):
        assert (
            statistic_errors(features, literal_mixer(extended(image, mask, 1).astype(float), (29,), mask=mask)).max()
            < 1e-3
        )


def test_thread_count_changes_nothing(monkeypatch):
    alone = Mixer((19,)).transform([COLOUR])
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert np.array_equal(alone, Mixer((19,)).transform([COLOUR]))


@pytest.mark.parametrize("descriptor", [Mixer(), Mixer((1,), patch_size=1), PyramidMixer()])
@pytest.mark.parametrize("image", [np.zeros((20, 20)), np.full((20, 20, 3), 0.1), np.ones((1, 1), bool)])
def test_flat_images_give_finite_features(descriptor, image):
    assert np.isfinite(descriptor.transform([image])).all()


@pytest.mark.parametrize(
    ("descriptor", "images", "message"),
    [
        (Mixer(), COLOUR, "one image"),
        (Mixer(), [], "no images"),
        (Mixer(), [np.full((9, 9), np.nan)], "NaN"),
        (Mixer(), [COLOUR, COLOUR[..., 0]], "channel"),
        (Mixer(patch_size=4), [COLOUR], "odd"),
        (Mixer(branches=("mix",)), [COLOUR], "branches"),
        (Mixer(device="gpu"), [COLOUR], "device"),
    ],
)
def test_bad_input_is_refused(descriptor, images, message):
    with pytest.raises(InputError, match=message):
        descriptor.transform(images)


def test_pyramid_features_do_not_depend_on_size():
    tile = TEXTURES["gravel"][:96, :96]

    def change(descriptor):
        small, large = descriptor.transform([np.tile(tile, (2, 2)), np.tile(tile, (6, 6))])
        return np.linalg.norm(small - large) / np.linalg.norm(large)

    assert change(PyramidMixer()) < 0.03 < change(Mixer(gamma_direct=1e4, gamma_mixed=1e5))


def test_pyramid_ignores_masked_pixels():
    image, mask = COLOUR[:64, :64], np.tri(64, dtype=bool)
    first, second = PyramidMixer().transform([image, image * mask[..., None]], [mask, mask])
    assert np.array_equal(first, second)


def test_pyramid_weights_stay_distinct_with_many_channels():
    assert len(np.unique(normal_encoder(12, 109, 3, 0).weights.reshape(-1, 10), axis=0)) == 12 * 109
