import numpy as np
import pytest
from helpers import REFERENCE, TEXTURES
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from texpipe import CurveletBank, InputError
from texpipe.curvelet import CurveletFeatures, detect_boundaries, polar_spectra
from texpipe.curvelet.boundaries import (
    Partition,
    lifetimes_of,
    local_minima,
    partition_spectrum,
    scale_space_minima,
)
from texpipe.curvelet.merging import merge_partitions
from texpipe.curvelet.settings import Detection, Energy
from texpipe.curvelet.thresholds import lifetime_threshold
from texpipe.curvelet.windows import transition_widths

VECTORS = np.load(REFERENCE / "ewt_vectors.npz")
CASES = [key.removesuffix(".image") for key in VECTORS if key.endswith(".image")]
BANK = CurveletBank([0.5, 1.5], [-2, -1, 0])
GRAVEL = TEXTURES["gravel"][:45, :58] / 255


@pytest.mark.parametrize("case", CASES)
def test_detection_equals_pyewt(case):
    image = VECTORS[f"{case}.image"]
    for axis, spectrum in zip(("radial", "angular"), polar_spectra(image), strict=True):
        np.testing.assert_allclose(spectrum, VECTORS[f"{case}.{axis}"], rtol=1e-10)
        assert np.array_equal(lifetimes_of(scale_space_minima(spectrum, 0.16)), VECTORS[f"{case}.py.{axis}_lifetimes"])
        for rule in ("mean", "halfnormal"):
            if (key := f"{case}.py.{axis}_kept_{rule}") in VECTORS:
                assert np.array_equal(partition_spectrum(spectrum, Detection(rule=rule)).cuts, VECTORS[key])
    radial, angular = detect_boundaries(image)
    np.testing.assert_allclose(radial, VECTORS[f"{case}.py.omega"], atol=1e-9)
    np.testing.assert_allclose(angular, VECTORS[f"{case}.py.theta"], atol=1e-9)
    widths = [VECTORS[f"{case}.py.gamma"], VECTORS[f"{case}.py.dtheta"]]
    np.testing.assert_allclose(transition_widths(radial, angular, image.shape), widths, atol=1e-9)
    logged = detect_boundaries(image, log=True)[0] * len(VECTORS[f"{case}.radial"]) / np.pi
    np.testing.assert_allclose(logged, VECTORS[f"{case}.py.radial_kept_log"])


def test_a_flat_valley_is_one_minimum():
    assert local_minima(np.array([3, 1, 1, 1, 1, 2, 2, 3, 0, 4, 5, 1, 2])).tolist() == [3, 8]


@pytest.mark.parametrize(("rule", "kept"), [("kmeans", [20, 22, 30]), ("empirical", [30])])
def test_rules_without_reference_vectors(rule, kept):
    lifetimes = np.array([1, 2, 2, 3, 20, 22, 30])
    assert lifetimes[lifetime_threshold(lifetimes, rule, 40)[1]].tolist() == kept


def off_nyquist(shape):
    return np.outer(*(np.arange(size) != size / 2 for size in shape))


@pytest.mark.parametrize("shape", [(32, 32), (33, 33), (30, 41)])
def test_filters_equal_pyewt_off_the_nyquist_lines(shape):
    ours = CurveletBank(VECTORS["fixed.omega"], VECTORS["fixed.theta"]).filters(shape)
    theirs = VECTORS[f"fixed.py.bank{shape[0]}x{shape[1]}"]
    np.testing.assert_allclose(ours[:, off_nyquist(shape)], theirs[:, off_nyquist(shape)], atol=1e-9)


@pytest.mark.parametrize("case", ["gravel64", "grass45x58"])
def test_coefficients_equal_pyewt_wherever_its_frame_is_tight(case):
    image, reference = VECTORS[f"{case}.image"], VECTORS[f"{case}.py.bank"]
    is_sound = off_nyquist(image.shape) & np.isclose((reference**2).sum(axis=0), 1, atol=1e-12, rtol=0)
    assert is_sound.mean() > 0.25
    ours = CurveletBank(VECTORS[f"{case}.py.omega"], VECTORS[f"{case}.py.theta"]).transform(image)[[0, 1, -1]]
    difference = np.fft.fft2(ours - VECTORS[f"{case}.py.coef"], norm="ortho")
    # Squares that sum to 1 within 1e-12 leave room for filters that differ by 1e-6.
    assert np.abs(difference[:, is_sound]).max() < 1e-5


@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    radial=st.sets(st.integers(1, 313), max_size=6),
    angular=st.sets(st.integers(-235, 78), max_size=6),
)
def test_the_bank_is_a_tight_frame_and_transform_applies_it(shape, radial, angular):
    bank = CurveletBank(np.array(sorted(radial)) / 100, np.array(sorted(angular)) / 100)
    filters, image = bank.filters(shape), np.random.default_rng(0).normal(size=shape)
    np.testing.assert_allclose((filters**2).sum(axis=0), 1, atol=1e-12)
    np.testing.assert_allclose(bank.transform(image), np.fft.ifft2(filters * np.fft.fft2(image)), atol=1e-12)


def test_merging_by_hand():
    def partition(cuts, peaks):
        return Partition(np.isin(np.arange(100), peaks).astype(float), np.array(cuts))

    def merged(partitions, narrowest, circular):
        return (merge_partitions(partitions, narrowest * np.pi / 100, circular) * 100 / np.pi).round(6).tolist()

    # No peak lies between 20 and 30, and then 60 to 64 is too narrow.
    radial = [partition([20, 60], [10, 40, 62]), partition([30, 64], [5, 50, 90])]
    assert merged(radial, 0, False) == [25, 60, 64]
    assert merged(radial, 5, False) == [25, 62]
    # The support from 96 round to 2 holds no peak.
    assert merged([partition([2, 50], [20, 70]), partition([50, 96], [30, 80])], 0, True) == [50, 99]


def test_a_narrow_low_pass_can_be_spared():
    partitions = [Partition(np.isin(np.arange(100), [1, 5, 20, 60]).astype(float), np.array([3, 7, 40]))]
    cuts = [merge_partitions(partitions, 8 * np.pi / 100, False, spared) * 100 / np.pi for spared in (0, 1)]
    assert [each.round(6).tolist() for each in cuts] == [[40], [5, 40]]


def test_merged_supports_are_wider_than_the_thresholds():
    bank = CurveletBank.from_textures([TEXTURES["brick"][:128, :128], TEXTURES["grass"][:101, :150]])
    assert len(bank.radial) > 2 and len(bank.angular) > 1
    assert np.diff([0, *bank.radial, np.pi]).min() > 0.2
    assert np.diff([*bank.angular, bank.angular[0] + np.pi]).min() > 0.07


def test_an_image_without_boundaries_gives_finite_features():
    flat = np.zeros((16, 16))
    assert np.isfinite(CurveletFeatures(CurveletBank.from_textures([flat])).transform(flat)).all()


@pytest.mark.parametrize(("window", "low_pass"), [(1, False), (19, True)])
def test_features_are_zca_of_local_energy(window, low_pass):
    squares = BANK.transform(GRAVEL)[0 if low_pass else 1 :] ** 2
    energy = ndimage.uniform_filter(squares, (1, window, window), mode="constant").reshape(len(squares), -1)
    variances, axes = np.linalg.eigh(np.cov(energy))
    expected = axes / np.sqrt(variances) @ axes.T @ (energy - energy.mean(axis=1, keepdims=True))
    ours = CurveletFeatures(BANK, Energy(window=window, low_pass=low_pass, ridge=1e-12)).transform(GRAVEL)
    np.testing.assert_allclose(ours.reshape(expected.shape), expected, atol=0.02)


def test_dictionary_whitening_is_fitted_on_all_textures_together():
    textures = [texture[:100, :100] / 255 for texture in TEXTURES.values()]
    features = CurveletFeatures(BANK, Energy(whitening="dictionary"), textures)
    pooled = np.hstack([features.transform(texture).reshape(6, -1) for texture in textures])
    np.testing.assert_allclose(np.cov(pooled), np.eye(6), atol=1e-3)
    assert np.abs(features.transform(textures[0]).mean(axis=(1, 2))).max() > 0.1


@pytest.mark.parametrize(("radial", "angular"), [([1, 1], []), ([0], []), ([4], []), ([1], [0, 4])])
def test_bad_boundaries_are_refused(radial, angular):
    with pytest.raises(InputError):
        CurveletBank(radial, angular)
