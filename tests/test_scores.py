import numpy as np
import pytest
from helpers import REFERENCE
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import label

from texpipe import InputError, read_image, segmentation_scores
from texpipe.measurement.scores import PRAGUE_NAMES, SEISM_NAMES
from texpipe.segmentation.refinement import refine

VECTORS = np.load(REFERENCE / "metric_vectors.npz")


@pytest.mark.parametrize("case", range(8))
def test_reference_vectors(case):
    scores = segmentation_scores(VECTORS[f"pred_{case}"], VECTORS[f"truth_{case}"])
    np.testing.assert_allclose(
        [scores[name] / 100 for name in SEISM_NAMES], VECTORS["seism_values"][case, :6], atol=1e-9, rtol=0
    )
    np.testing.assert_allclose(
        [scores[name] for name in PRAGUE_NAMES], VECTORS["prague_values_unofficial"][case], atol=1e-9
    )


def test_published_means_of_an_unsupervised_method(data):
    truth = read_image(data / "outex-mosaics" / "gt.png")
    folder = data / "outex-scored"
    scores = [segmentation_scores(read_image(path), truth, match_labels=True) for path in folder.glob("seg*.png")]
    lines = (folder / "quantitativeEvaluation_.txt").read_text().splitlines()
    published = {line.split()[0]: float(line.split()[2]) for line in lines if line}
    for name in ("CA", "CO", "CC"):
        assert np.mean([each[name] for each in scores]) / 100 == pytest.approx(published[name], abs=1e-6)


def test_unlabelled_truth_is_left_out():
    assert segmentation_scores(np.array([[0, 1, 1, 0]]), np.array([[0, 1, -1, -1]]))["CO"] == 100


def test_maps_of_different_sizes_are_refused():
    with pytest.raises(InputError, match="one size"):
        segmentation_scores(np.zeros((2, 3)), np.zeros((3, 2)))


def test_a_small_region_joins_its_largest_neighbour():
    labels = np.array([[0, 0, 0, 2, 1, 1, 1, 1, -1, 2]])
    assert refine(labels, 2).tolist() == [[0, 0, 0, 1, 1, 1, 1, 1, -1, 2]]


@given(seed=st.integers(0, 1000), size=st.integers(1, 40))
def test_refinement_removes_small_regions_and_keeps_large_ones(seed, size):
    labels = np.random.default_rng(seed).integers(3, size=(12, 15))

    def region_sizes(values):
        regions = label(values, background=-1, connectivity=1)
        return np.bincount(regions.ravel())[regions]

    refined = refine(labels, size)
    assert region_sizes(refined).min() >= size
    assert (refined == labels)[region_sizes(labels) >= size].all()
