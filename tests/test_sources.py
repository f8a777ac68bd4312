"""`open_image`: axes, windows and calibration."""

import zlib

import numcodecs
import numpy as np
import pytest
import tifffile
import zarr
from helpers import save, write_geotiff, write_ome_zarr
from hypothesis import given
from hypothesis import strategies as st

import texpipe
from texpipe import InputError
from texpipe.io import tiff

VALUES = np.random.default_rng(0).integers(4000, size=(2, 3, 2, 40, 50), dtype=np.uint16)  # TZCYX
EXPECTED = np.moveaxis(VALUES, 2, -1)
OME_SIZE = {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.25, "PhysicalSizeZ": 2}
WRITERS = {
    "imagej": lambda path: tifffile.imwrite(
        path, VALUES, imagej=True, resolution=(2, 4), metadata={"axes": "TZCYX", "unit": "micron", "spacing": 2}
    ),
    "ome": lambda path: tifffile.imwrite(
        path, VALUES.swapaxes(1, 2), ome=True, tile=(16, 16), compression="zlib", metadata={"axes": "TCZYX"} | OME_SIZE
    ),
    "0.4": lambda path: write_ome_zarr(path, VALUES.swapaxes(1, 2), "tczyx", [1, 1, 2, 0.25, 0.5], "0.4"),
    "0.5": lambda path: write_ome_zarr(path, VALUES.swapaxes(1, 2), "tczyx", [1, 1, 2, 0.25, 0.5], "0.5"),
}


@pytest.fixture(
    scope="module",
    params=[(name, is_huge) for name in WRITERS for is_huge in (False, True) if name[0] != "0" or is_huge],
)
def source(request, tmp_path_factory):
    name, is_huge = request.param
    WRITERS[name](path := tmp_path_factory.mktemp("stack") / "image")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiff, "_SMALL_BYTES", 0 if is_huge else tiff._SMALL_BYTES)
        return texpipe.open_image(path)


def test_axes_and_calibration(source):
    assert (source.axes, source.shape, source.dtype) == ("TZYXC", EXPECTED.shape, np.uint16)
    assert source.pixel_size == (0.5, 0.25, 2, "um")
    np.testing.assert_array_equal(source.read(4, slice(5, 9)), EXPECTED[1, 1, 5:9])
    np.testing.assert_array_equal(source[..., 1], EXPECTED[..., 1])


@given(st.tuples(*(st.integers(-side, side - 1) | st.slices(side) for side in EXPECTED.shape)))
def test_any_window_equals_the_arrays(source, index):
    if EXPECTED[index].size:
        np.testing.assert_array_equal(source[index], EXPECTED[index])


@pytest.mark.parametrize("options", [{}, {"metadata": None}])
def test_plain_pages_are_slices_however_they_were_appended(tmp_path, options):
    for page in VALUES[0, :, 0]:
        tifffile.imwrite(tmp_path / "a.tif", page, append=True, **options)
    source = texpipe.open_image(tmp_path / "a.tif")
    assert source.axes == "ZYX" and source.pixel_size is None
    np.testing.assert_array_equal(source, VALUES[0, :, 0])


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True},
        {"ome": True},
        {"metadata": None},
        {"compression": "zlib"},
        {"imagej": True, "compression": "zlib"},
    ],
)
@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
def test_a_stack_that_is_cut_off_is_refused(tmp_path, options, share):
    tifffile.imwrite(path := tmp_path / "a.tif", VALUES.reshape(-1, 40, 50), **options)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"a\.tif: truncated"):
        texpipe.open_image(path).read()


def test_a_window_of_a_huge_tiff_is_read_alone(tmp_path):
    pixels = np.arange(512 * 512).reshape(512, 512).astype(np.uint8)
    tile, empty = zlib.compress(pixels.tobytes()), zlib.compress(bytes(pixels.size))
    tiles = (tile if number == 80 else empty for number in range(79 * 79))
    tifffile.imwrite(
        tmp_path / "a.tif", tiles, shape=(40000, 40000), dtype="uint8", tile=(512, 512), compression="zlib"
    )
    source = texpipe.open_image(tmp_path / "a.tif")
    np.testing.assert_array_equal(source[512:1024, 512:1024], pixels)
    with pytest.raises(InputError, match="over the limit"):
        texpipe.read_image(tmp_path / "a.tif")


@pytest.mark.parametrize(
    "options",
    [
        {"resolution": (300, 300)},
        {"imagej": True, "resolution": (72, 72), "metadata": {"unit": "inch"}},
        {"imagej": True, "resolution": (118.11, 118.11), "metadata": {"unit": "cm"}},
        {"imagej": True, "metadata": {"unit": "pixel"}},
        {"ome": True, "metadata": {"PhysicalSizeX": 352.7778, "PhysicalSizeY": 352.7778}},
    ],
)
def test_a_printers_resolution_is_no_calibration(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", VALUES[0, 0, 0], **options)
    assert texpipe.open_image(tmp_path / "a.tif").pixel_size is None
    assert texpipe.open_image(save(tmp_path / "a.png", VALUES[0, 0, 0], dpi=(5000, 5000))).pixel_size is None


@pytest.mark.parametrize(("rows", "kept"), [(40, 32), (32, 32)])
def test_feis_data_bar_is_left_out_unless_it_was_cut_off(tmp_path, rows, kept):
    text = "[Scan]\nPixelWidth=2e-09\nPixelHeight=2e-09\n[Image]\nResolutionY=32\n[PrivateFei]\nDatabarHeight=8\n"
    tifffile.imwrite(tmp_path / "a.tif", VALUES[0, 0, 0, :rows], extratags=[(34682, "s", 0, text)], metadata=None)
    source = texpipe.open_image(tmp_path / "a.tif")
    assert source.pixel_size == (0.002, 0.002, None, "um") and np.ma.count(source.read()) == kept * 50


@pytest.mark.parametrize(("crs", "unit"), [("EPSG:32633", "m"), ("EPSG:2263", "us-ft")])
def test_a_geotiffs_pixels_are_in_its_own_units(tmp_path, crs, unit):
    source = texpipe.open_image(write_geotiff(tmp_path / "a.tif", VALUES[0, 0, 0], crs, (10, 0, 5e5, 0, -20, 4e6)))
    assert source.pixel_size == (10, 20, None, unit) and source.place.crs == crs


def test_what_cannot_be_one_image_or_could_run_code_is_refused(tmp_path):
    zarr.create_group(tmp_path / "plate.zarr", attributes={"plate": {}})
    zarr.create_array(
        tmp_path / "pickled.zarr", shape=(4, 4), dtype="u1", zarr_format=2, compressors=numcodecs.Pickle()
    )
    np.save(tmp_path / "objects.npy", np.full((4, 4), None))
    WRITERS["0.5"](tmp_path / "broken.zarr")
    (tmp_path / "broken.zarr/zarr.json").write_text("{")
    causes = {
        "plate.zarr": "a plate",
        "pickled.zarr": "pickle",
        "objects.npy": "not a readable",
        "broken.zarr": "not a readable",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            texpipe.open_image(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "axes", "shape", "size"),
    [
        ("imagej/5d.tif", "TZYXC", (5, 5, 16, 16, 3), (17e4, 13e-6, 8e-3)),
        ("imagej/3d_c.tif", "ZYXC", (5, 16, 16, 3), (2, 11e-3, 13e4)),
        ("ome-tiff/z-series.ome.tif", "ZYX", (5, 167, 439), None),
        ("ome-zarr/6001240_labels_v0.5.zarr", "ZYXC", (236, 68, 67, 2), (1.4416, 1.4416, 0.5002)),
        ("ome-zarr/plate_ones_mip.zarr/B/03/0", "YXC", None, (0.1625, 0.1625, 1)),
        ("sem/FEI-Helios-Ebeam-16bits.tif", "YX", (471, 512), (3.3724, 3.3724, None)),
        ("sem/test_tiff_Zeiss_SEM_1k.tif", "YX", (768, 1024), (2.615, 2.615, None)),
        ("sem/test_tiff_Zeiss_SEM_512pix.tif", "YX", (384, 512), (0.01165, 0.01165, None)),
    ],
)
def test_other_programs_files(data, name, axes, shape, size):
    source = texpipe.open_image(data / "formats" / name)
    assert source.axes == axes and shape in (None, source.shape)
    assert [side for side in (source.pixel_size or ())[:3] if side] == pytest.approx(
        [*filter(None, size or ())], rel=1e-4
    )
