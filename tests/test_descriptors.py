"""The comparison methods and the invariants, against published values, scikit-image and literal loops."""

from itertools import product

import numpy as np
import pytest
from helpers import TEXTURES
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import fft, ndimage, signal, stats
from skimage import data
from skimage.feature import local_binary_pattern
from sklearn.base import clone

import texpipe
from texpipe.descriptors import DESCRIPTORS
from texpipe.descriptors.base import make_descriptor
from texpipe.descriptors.gabor import gabor_bank

Y, X, C = np.indices((32, 32, 3))
PATTERN = (7 * X**2 + 13 * Y**2 + 5 * X * Y + (C + 1) * (11 * X + 17 * Y) + 29 * C) % 256
PHOTO = data.chelsea()[100:164, 150:214]
OFFLINE = [name for name in DESCRIPTORS if name not in ("pretrained", "blend", "auto")]


def features(descriptor, image, mask=None):
    return descriptor.transform([image], [mask])[0]


@pytest.mark.parametrize(
    ("descriptor", "count", "first", "last", "norm"),
    [
        (texpipe.SST(), 756, [-254.867, -101.298, -14.595], 4.877, 1602.01),
        (texpipe.VCTex(), 648, [-39.4616, 14.1737, 24.8190], 8.7609, 398.854),
    ],
)
def test_autoencoders_match_their_authors_code(descriptor, count, first, last, norm):
    values = features(descriptor, PATTERN)
    assert len(values) == count
    np.testing.assert_allclose([*values[:3], values[-1], np.linalg.norm(values)], [*first, last, norm], 2e-4, 2e-2)


def neighbours(shape, row, column, low, high):
    for y, x in np.ndindex(shape[:2]):
        if low < (squared := (y - row) ** 2 + (x - column) ** 2) <= high:
            yield y, x, squared


def test_ssn_equals_a_loop_over_links():
    image = PHOTO[:9, :10].astype(float)
    found = features(texpipe.SSN(), image).reshape(6, 2, 3, 3, 6)
    for (radius, bins), between, channel in product([(1, 5), (4, 20)], (0, 1), (0, 2)):
        maps = np.zeros((3, 9, 10))
        for row, column in np.ndindex(9, 10):
            low = -1 if between and radius == 1 else (radius - 1) ** 2
            for (y, x, squared), other in product(neighbours(image.shape, row, column, low, radius**2), range(3)):
                if (other != channel) == between:
                    rise = image[row, column, channel] - image[y, x, other]
                    weight = ((abs(rise) + 1) * (squared + 1) - 1) / (256 * (radius**2 + 1) - 1)
                    maps[:, row, column] += rise >= 0, weight * (rise >= 0), weight * (rise <= 0)
        for values, factor, result in zip(maps, (1, 10, 10), found[radius - 1, between, channel], strict=True):
            edges = np.linspace(values.min(), values.max(), bins * (1 + between) * factor + 1)
            shares = np.histogram(values, [-np.inf, *edges[1:-1] + 1e-11, np.inf])[0] / values.size
            powers = shares[shares > 0] ** 2
            expected = [values.mean(), values.std(ddof=1), powers.sum(), -powers @ np.log(powers)]
            np.testing.assert_allclose(result, [*expected, stats.skew(shares), stats.kurtosis(shares, fisher=False)])


@pytest.mark.parametrize("signed", [False, True])
def test_cntd_equals_a_loop_over_links(signed):
    image = TEXTURES["gravel"][:9, :10].astype(float)
    thresholds, degrees = 0.005 + 0.015 * np.arange(36), []
    for row, column in np.ndindex(image.shape):
        y, x, squared = np.array(list(neighbours(image.shape, row, column, 0, 9))).T
        differences = image[row, column] - image[y, x]
        weights = (squared + 9 * (differences if signed else np.abs(differences)) / 255) / 18
        degrees.append((weights[:, None] <= thresholds + 1e-12).sum(axis=0))
    shares = [np.bincount(each) / image.size for each in np.transpose(degrees)]
    expected = [[each @ each for each in shares], [*map(stats.entropy, shares)], np.mean(np.add(degrees, 1) ** 2, 0)]
    np.testing.assert_allclose(features(texpipe.CNTD(signed), image), np.ravel(expected), atol=1e-12)


@pytest.mark.filterwarnings("ignore:Applying")
def test_clbp_equals_scikit_image_and_scipy():
    image = TEXTURES["grass"][:40, :40] + np.random.default_rng(0).integers(64, size=(40, 40)) / 64
    inner = np.s_[2:-2, 2:-2]
    signs = local_binary_pattern(image, 16, 2, "uniform")[inner].astype(int)
    angles = np.arange(16) * np.pi / 8
    ring = [ndimage.shift(image, (2 * np.sin(angle), -2 * np.cos(angle)), order=1) for angle in angles]
    magnitudes = np.abs(ring - image)[:, 2:-2, 2:-2]
    bits = magnitudes >= magnitudes.mean()
    labels = np.where((bits != np.roll(bits, 1, axis=0)).sum(axis=0) <= 2, bits.sum(axis=0), 17)
    codes = (image[inner] >= image.mean()) * 324 + labels * 18 + signs
    np.testing.assert_allclose(features(texpipe.CLBP(16, 2), image), np.bincount(codes.ravel(), None, 648) / codes.size)


def test_lpq_equals_whitened_convolutions_up_to_the_naming_of_codes():
    image = TEXTURES["grass"][:40, :40] + np.random.default_rng(0).random((40, 40))
    wave, flat = np.exp(-2j * np.pi * np.arange(-1, 2) / 3), np.ones(3)
    kernels = [np.outer(*pair) for pair in ((flat, wave), (wave, flat), (wave, wave), (wave, wave.conj()))]
    kernels = np.array([part for kernel in kernels for part in (kernel.real, kernel.imag)])
    places = np.indices((3, 3)).reshape(2, 9).T
    scaled = np.diag(1 + np.arange(7, -1, -1) / 1e6) @ kernels.reshape(8, 9)
    axes = np.linalg.eigh(scaled @ 0.9 ** np.linalg.norm(places[:, None] - places, axis=2) @ scaled.T)[1]
    codes = 2 ** np.arange(8) @ (axes.T @ [signal.convolve2d(image, each, "valid").ravel() for each in kernels] > 0)
    expected = np.sort(np.bincount(codes, minlength=256)) / codes.size
    np.testing.assert_allclose(np.sort(features(texpipe.LPQ(), image)), expected)


@pytest.mark.parametrize("highest", [1 / 3, 0.5])
def test_opponent_gabor_equals_filtering_each_channel(highest):
    planes = (PHOTO - PHOTO.mean(axis=(0, 1))).transpose(2, 0, 1)
    responses = fft.ifft2(fft.fft2(planes)[:, None, None] * gabor_bank((64, 64), 6, highest))
    energies = np.sqrt(np.mean(np.abs(responses) ** 2, axis=(3, 4)))
    unit = responses / energies[..., None, None]
    expected = [*energies.ravel()]
    for one, other in ((0, 1), (0, 2), (1, 2)):
        differences = [
            *(unit[one] - unit[other]),
            *(unit[one, :-1] - unit[other, 1:]),
            *(unit[one, 1:] - unit[other, :-1]),
        ]
        expected += [*np.sqrt(np.mean(np.abs(differences) ** 2, axis=(2, 3))).ravel()]
    np.testing.assert_allclose(features(texpipe.OpponentGabor(highest=highest), PHOTO), expected, atol=1e-6)


@settings(max_examples=10)
@given(turns=st.integers(0, 3), mirrored=st.booleans(), channels=st.integers(1, 5), top=st.integers(0, 200))
def test_invariants_survive_turning_and_mirroring(turns, mirrored, channels, top):
    image = np.dstack([data.chelsea(), TEXTURES["grass"][:300, :451], TEXTURES["brick"][:300, :451]])
    image = image[top : top + 64, :64, :channels]
    upright = features(texpipe.Invariants(), image)
    assert len(upright) == texpipe.Invariants().invariant_features(channels, 64).total
    moved = features(texpipe.Invariants(), np.rot90(image[::-1] if mirrored else image, turns))
    np.testing.assert_allclose(moved, upright, atol=1e-3)


def test_invariants_change_less_with_any_angle_than_with_the_texture():
    def turned(texture, angle):
        return features(texpipe.Invariants(), ndimage.rotate(texture, angle, reshape=False)[128:384, 128:384])[7:]

    before, after = (np.array([turned(each, angle) for each in TEXTURES.values()]) for angle in (5, 40))
    distances = np.linalg.norm(before[:, None] - after, axis=2)
    assert (2 * distances.diagonal() < distances[~np.eye(3, dtype=bool)].reshape(3, 2).min(axis=1)).all()


@pytest.mark.parametrize("name", OFFLINE)
def test_any_image_gives_finite_features_of_one_length(name):
    descriptor = clone(make_descriptor(name, {}, "cpu"))
    for channels in (1, 2, 4):
        noise = np.random.default_rng(0).integers(256, size=(19, 530, channels), dtype=np.uint8)
        batch = [noise, noise[:2, :1], 0 * noise[:, :16], noise[:, :16] * 1e-6, noise[:, :16] * 1e4 - 5e5]
        assert np.isfinite(descriptor.fit_transform(batch)).all()


@pytest.mark.parametrize("name", OFFLINE)
def test_what_a_mask_hides_changes_nothing(name):
    descriptor, mask = make_descriptor(name, {}, "cpu"), np.hypot(*np.indices((64, 64)) - 30) < 28
    mask[20:24, 30] = mask[40, 40] = False
    other = np.where(mask[..., None], PHOTO, 255 - PHOTO)
    np.testing.assert_allclose(features(descriptor, other, mask), features(descriptor, PHOTO, mask), 1e-5, 1e-5)
    assert not np.allclose(features(descriptor, other), features(descriptor, PHOTO), 1e-3)


@pytest.mark.parametrize("name", OFFLINE)
@pytest.mark.parametrize("flat_rows", [40, 64])
def test_rounding_noise_in_a_flat_area_changes_nothing(name, flat_rows):
    clean = PHOTO.astype(np.float32)
    clean[:flat_rows] = 137.3
    noisy = clean.copy()
    noisy[:flat_rows] += np.spacing(clean[:flat_rows]) * np.random.default_rng(0).integers(-1, 2, (flat_rows, 64, 3))
    expected, found = make_descriptor(name, {}, "cpu").transform([clean, noisy])
    assert np.linalg.norm(found - expected) <= 1e-3 * np.linalg.norm(expected) + 1e-9


@pytest.mark.parametrize("descriptor", [texpipe.Mixer((9,), patch_size=5), texpipe.SST(), texpipe.VCTex()])
def test_a_rectangular_mask_is_a_crop(descriptor):
    mask = np.pad(np.ones((40, 50), bool), [(10, 14), (0, 14)])
    masked, cropped = features(descriptor, PHOTO, mask), features(descriptor, PHOTO[10:50, :50])
    assert np.linalg.norm(masked - cropped) < 1e-3 * np.linalg.norm(cropped)
