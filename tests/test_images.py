import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import save
from PIL import Image, ImageOps

from texpipe import InputError, read_image
from texpipe.core.arrays import as_masks
from texpipe.core.intensity import Facts, training_problems, training_profile
from texpipe.io.files import is_image

RANDOM = np.random.default_rng(0)
RGB = RANDOM.integers(256, size=(20, 30, 3), dtype=np.uint8)
GREY = RGB[..., 0]
DEEP = RANDOM.integers(65536, size=(20, 30, 3), dtype=np.uint16)
BANDS = RANDOM.random((20, 30, 7), dtype=np.float32)


def assert_reads_as(path, expected):
    image = read_image(path)
    assert image.dtype == expected.dtype
    assert np.array_equal(image, expected)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [(f"a.{suffix}", pixels) for suffix in ("PNG", "bmp", "tif", "pnm") for pixels in (RGB, GREY, GREY > 99)]
    + [("a.gif", GREY), ("a.webp", RGB), ("a.png", DEEP[..., 0]), ("a.pgm", DEEP[..., 0])],
)
def test_lossless_formats(tmp_path, name, pixels):
    assert_reads_as(save(tmp_path / name, pixels, lossless=True), pixels)


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (DEEP, {"byteorder": ">"}, DEEP),
        (DEEP, {"compression": "lzw"}, DEEP),
        (np.moveaxis(RGB, 2, 0), {"planarconfig": "separate", "photometric": "rgb"}, RGB),
        (BANDS, {"planarconfig": "contig", "photometric": "minisblack", "compression": "zlib"}, BANDS),
        (np.moveaxis(BANDS, 2, 0), {"imagej": True, "metadata": {"axes": "CYX"}}, BANDS),
        (GREY, {"photometric": "miniswhite"}, 255 - GREY),
        (np.dstack([RGB, 0 * GREY + 255]), {"extrasamples": ["unassalpha"]}, RGB),
        (np.dstack([RGB, GREY]), {}, np.dstack([RGB, GREY])),
        (np.dstack([255 - RGB, 0 * GREY]), {"photometric": "separated"}, RGB),
        (GREY, {"extratags": [(274, "H", 1, 6)]}, np.rot90(GREY, -1)),
    ],
)
def test_tiff_layouts(tmp_path, stored, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    assert_reads_as(tmp_path / "a.tif", expected)


def test_16_bit_colour_keeps_its_precision(tmp_path):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(DEEP))
    (tmp_path / "a.ppm").write_bytes(b"P6 30 20 65535\n" + DEEP.astype(">u2").tobytes())
    assert_reads_as(tmp_path / "a.png", DEEP)
    assert_reads_as(tmp_path / "a.ppm", DEEP)


@pytest.mark.parametrize("suffix", ["png", "gif", "tif", "bmp"])
def test_palettes_are_applied(tmp_path, suffix):
    paletted = Image.fromarray(RGB).quantize(16)
    paletted.save(tmp_path / f"a.{suffix}")
    assert_reads_as(tmp_path / f"a.{suffix}", np.asarray(paletted.convert("RGB")))


KEPT = np.arange(600).reshape(20, 30) % 7 > 1


def nodata(value):
    return {"extratags": [(42113, "s", 0, value)]}


def with_gdal_mask(path):
    with tifffile.TiffWriter(path) as file:
        file.write(RGB, metadata=None)
        file.write(KEPT, photometric="mask", subfiletype=4, metadata=None)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: save(path, np.dstack([GREY, KEPT * np.uint8(255)]), format="PNG"),
        lambda path: tifffile.imwrite(path, np.dstack([RGB, KEPT * np.uint8(255)])),
        lambda path: tifffile.imwrite(
            path, (RGB * [0, 1, 1] | [0, 1, 0]).astype(np.uint8) * KEPT[..., None], **nodata("0")
        ),
        lambda path: tifffile.imwrite(
            path,
            np.where(KEPT[..., None] | [1, 0, 1], RGB.astype(np.int16), -9999),
            photometric="rgb",
            **nodata("-9999"),
        ),
        lambda path: tifffile.imwrite(
            path, np.where(KEPT, BANDS[..., 0], np.finfo(np.float32).min), **nodata("-3.4e38")
        ),
        lambda path: tifffile.imwrite(path, np.where(KEPT, BANDS[..., 0], np.nan), **nodata("nan")),
        with_gdal_mask,
        lambda path: (tifffile.imwrite(path, RGB), tifffile.imwrite(f"{path}.msk", KEPT * np.uint8(255))),
    ],
)
def test_transparent_and_nodata_pixels_are_left_out(tmp_path, write):
    write(tmp_path / "a.tif")
    np.testing.assert_array_equal(as_masks(None, [read_image(tmp_path / "a.tif")])[0], KEPT)


def test_associated_alpha_is_undone(tmp_path):
    faded = np.rint(np.dstack([RGB, 0 * GREY + 255]) * 0.6).astype(np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", faded, extrasamples=["assocalpha"])
    np.testing.assert_allclose(read_image(tmp_path / "a.tif").astype(int), RGB, atol=1)


@pytest.mark.parametrize("subfiletype", [0, 1])
def test_a_thumbnail_on_the_first_page_is_passed_over(tmp_path, subfiletype):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(RGB[::4, ::4], subfiletype=subfiletype, metadata=None)
        file.write(DEEP[..., 0], metadata=None)
    assert_reads_as(tmp_path / "a.tif", DEEP[..., 0])


def test_a_grey_palette_with_a_few_coloured_marks_is_grey(tmp_path):
    palette, pixels = np.tile(257 * np.arange(256, dtype=np.uint16), (3, 1)), GREY | 1
    palette[0, 10::10], pixels[0, :5] = 0, 20
    tifffile.imwrite(tmp_path / "a.tif", pixels, colormap=palette)
    assert_reads_as(tmp_path / "a.tif", pixels)
    assert read_image(tmp_path / "a.tif").mask.sum() == 5


def test_twelve_bits_fill_the_range_of_sixteen(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", DEEP[..., 0] >> 4, bitspersample=12)
    np.testing.assert_allclose(read_image(tmp_path / "a.tif").astype(int), DEEP[..., 0], atol=16)


@pytest.mark.parametrize(
    ("one", "other", "is_refused"),
    [
        (GREY / 255, GREY / 1, True),
        (DEEP >> 4, DEEP, True),
        (RGB.astype(np.uint16), DEEP, True),
        (GREY / 255, GREY / 200, False),
        (GREY // 20, GREY, False),
        (DEEP >> 2, DEEP, False),
    ],
)
def test_images_of_one_type_on_two_scales_do_not_train_together(one, other, is_refused):
    problems = training_problems([Facts.of(np.atleast_3d(image)) for image in (one, other)], ["one", "other"])
    assert [problem.partition(":")[0] for problem in problems if "another scale" in problem] == ["one"] * is_refused


def test_signed_and_unsigned_integers_hold_the_same_numbers():
    unsigned, signed = DEEP >> 4, (DEEP >> 4).astype(np.int16)
    for one, other in ((unsigned, signed), (signed, unsigned)):
        profile = training_profile([Facts.of(one)])
        np.testing.assert_array_equal(profile.conform(other), profile.conform(one))
    assert "others are uint16" in training_problems([Facts.of(unsigned), Facts.of(signed)], "ab")[0]


def test_bands_last_as_tifffile_writes_them(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", BANDS)
    assert_reads_as(tmp_path / "a.tif", BANDS)


def test_a_flipped_bit_in_a_png_is_noticed(tmp_path):
    content = bytearray((path := save(tmp_path / "a.png", GREY, compress_level=0)).read_bytes())
    content[300] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="not a readable image"):
        read_image(path)


FORMATS = {
    "all-nodata.tif": (2475, 71, 4),
    "float_nan.tif": (2, 3),
    "float_raster_with_nodata.tif": (12, 13),
    "rgb-byte-tenth.tif": (71, 79, 3),
    "ome.tiff": (6, 6, 2),
    "spot3_0d_3_mask.tif": (512, 512, 3),
    "test_tiff_Zeiss_SEM_512pix.tif": (384, 512),
}


def test_other_programs_files_are_read_right_or_refused_by_name(data):
    for path in filter(is_image, (data / "formats").rglob("*")):
        if path.parent.name == "imagej" or path.name in ("z-series.ome.tif", "6001240_labels_v0.5.zarr"):
            with pytest.raises(InputError, match=f"{path.name}: a stack of"):
                read_image(path)
        elif path.name == "plate_ones_mip.zarr":
            with pytest.raises(InputError, match="it is a plate"):
                read_image(path)
        elif path.name in FORMATS:
            image = read_image(path)
            assert image.shape == FORMATS[path.name]
            assert np.ma.is_masked(image) == (path.parent.name == "geotiff" or "512pix" in path.name)
        else:
            with Image.open(path) as oracle:
                shown = (
                    oracle.convert("L" if "Zeiss" in path.name else "RGB") if oracle.mode in ("P", "RGBA") else oracle
                )
                np.testing.assert_array_equal(read_image(path), shown)


def test_cmyk_jpeg_becomes_rgb(tmp_path):
    Image.new("RGB", (16, 16), (200, 100, 50)).convert("CMYK").save(tmp_path / "a.JPG", quality=95)
    np.testing.assert_allclose(read_image(tmp_path / "a.JPG")[0, 0], (200, 100, 50), atol=2)


def test_other_tiff_colour_spaces_are_converted_or_refused(tmp_path):
    Image.fromarray(RGB).convert("YCbCr").save(tmp_path / "a.tif")
    np.testing.assert_allclose(read_image(tmp_path / "a.tif").astype(int), RGB, atol=4)
    Image.new("LAB", (20, 20)).save(tmp_path / "b.tif")
    with pytest.raises(InputError, match="CIELAB"):
        read_image(tmp_path / "b.tif")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    with Image.open(path := save(tmp_path / "a.jpg", RGB, exif=exif)) as image:
        assert_reads_as(path, np.asarray(ImageOps.exif_transpose(image)))


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "webp"])
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_cut_off_files_are_refused(tmp_path, suffix, share):
    path = save(tmp_path / f"a.{suffix}", RGB)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=rf"a\.{suffix}: (truncated|the file is empty)"):
        read_image(path)


@pytest.mark.parametrize("suffix", ["tif", "gif"])
def test_stacks_are_refused(tmp_path, suffix):
    path = save(tmp_path / f"a.{suffix}", GREY, save_all=True, append_images=[Image.fromarray(255 - GREY)])
    with pytest.raises(InputError, match="stack of 2 pages"):
        read_image(path)


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 30000 30000 255\n")
    with pytest.raises(InputError, match="over the limit"):
        read_image(tmp_path / "a.pgm")
