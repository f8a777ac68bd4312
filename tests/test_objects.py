import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import label, regionprops

import texpipe
from texpipe.measurement import components


def blobs(seed, shape):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1 + seed % 3 / 2)
    return np.digitize(noise, np.quantile(noise, [0.03, 0.5, 0.8])) - 1


def measured(labels, band_pixels, pixel_size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(components, "BAND_PIXELS", band_pixels)
        return texpipe.measure_objects(labels, pixel_size)


def assert_agrees(table, regions, columns):
    for column, name in columns.items():
        np.testing.assert_allclose(table[column], [getattr(region, name) for region in regions], rtol=1e-4, atol=5e-3)


@given(st.integers(0, 1000), st.integers(1, 2000))
def test_objects_agree_with_regionprops_wherever_the_bands_are_cut(seed, band_pixels):
    labels = blobs(seed, (40, 50))
    table, regions = measured(labels, band_pixels, 0.3), regionprops(label(labels, -1), spacing=0.3)
    assert table["name"].tolist() == [str(labels[tuple(region.coords[0])]) for region in regions]
    columns = {
        "pixels": "num_pixels",
        "area": "area",
        "equivalent_diameter": "equivalent_diameter_area",
        "perimeter": "perimeter",
    }
    assert_agrees(table, regions, columns | {"major_axis": "axis_major_length", "minor_axis": "axis_minor_length"})
    np.testing.assert_allclose(table[["centre_y", "centre_x"]], [region.centroid for region in regions])
    turns = table["orientation"] - [region.orientation for region in regionprops(label(labels, -1))]
    assert (np.abs(np.sin(turns)) < 1e-4)[table["major_axis"] > 1.001 * table["minor_axis"]].all()
    is_exposed = ndimage.binary_dilation(labels < 0, border_value=1)
    assert table["touches_edge"].tolist() == [is_exposed[tuple(region.coords.T)].any() for region in regions]


@given(st.integers(0, 1000), st.integers(1, 500))
def test_objects_are_joined_across_slices(seed, band_pixels):
    labels, spacing = blobs(seed, (9, 20, 24)), (2, 0.5, 0.25)
    table, regions = measured(labels, band_pixels, spacing), regionprops(label(labels, -1), spacing=spacing)
    assert_agrees(
        table,
        regions,
        {"volume": "area", "equivalent_diameter": "equivalent_diameter_area", "major_axis": "axis_major_length"},
    )
    np.testing.assert_allclose(table[["centre_z", "centre_y", "centre_x"]], [region.centroid for region in regions])
    is_exposed = ndimage.binary_dilation(labels < 0, border_value=1)
    assert table["touches_edge"].tolist() == [is_exposed[tuple(region.coords.T)].any() for region in regions]


def test_a_boolean_map_an_empty_one_and_mistakes():
    assert texpipe.measure_objects(np.pad(np.eye(3, dtype=bool), 2))[["pixels", "touches_edge"]].values.tolist() == [
        [3, False]
    ]
    assert texpipe.measure_objects(np.full((4, 4), -1)).empty
    for arguments in ([np.ones((4, 4))], [np.ones((4, 4), int), -1], [np.ones((4, 4), int), (1, 2, 3)]):
        with pytest.raises(texpipe.InputError):
            texpipe.measure_objects(*arguments)
