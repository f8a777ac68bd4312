import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import save
from PIL import Image, ImageOps

from texpipe import InputError, read_image
from texpipe.io import images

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


def test_alpha_becomes_a_mask(tmp_path):
    picture = images.read_picture(save(tmp_path / "a.png", np.dstack([GREY, (GREY > 99) * np.uint8(255)])))
    assert np.array_equal(picture.pixels, GREY) and np.array_equal(picture.opaque, GREY > 99)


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
