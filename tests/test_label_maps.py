"""A class keeps its identity, however its maps were saved."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import TEXTURES, paletted, save
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFilter
from skimage.draw import disk
from sklearn.metrics import confusion_matrix

import texpipe
from texpipe import InputError
from texpipe.io.classes import LabelClass, write_label_png
from texpipe.io.manifest import Sample
from texpipe.io.maps import Frame, Mask, RasterMap
from texpipe.io.source import WHOLE
from texpipe.io.truth import read_truth

SIDE = 128
FRAME = Frame("a", (SIDE, SIDE))
TRUTH = np.digitize(np.add.outer(np.arange(SIDE) // 3, np.arange(SIDE)), [60, 110]).astype(np.uint8)
SCENE = np.choose(TRUTH, [texture[:SIDE, :SIDE] // 2 + 50 * n for n, texture in enumerate(TEXTURES.values())])
IS_STROKE = np.broadcast_to(np.arange(SIDE)[:, None] % 32 < 2, TRUTH.shape)
STROKES = np.where(IS_STROKE, TRUTH.astype(int), -1)
DISC = np.zeros((SIDE, SIDE), np.uint8)
DISC[disk((60, 70), 45)] = 1
COLOURS = np.array([[0, 0, 255], [0, 200, 0], [255, 0, 0]], np.uint8)
HEXES = ["#0000ff", "#00c800", "#ff0000"]
WHITE = [255, 255, 255]


@pytest.fixture
def read(tmp_path):
    """Reads maps of SCENE, each an array or a function that writes a path."""

    def read(*maps, unlabelled=None, suffix=".png", sheet=None):
        for name, each in zip("abcdef", maps, strict=False):
            save(tmp_path / f"images/{name}.png", SCENE)
            (path := tmp_path / f"labels/{name}{suffix}").parent.mkdir(exist_ok=True)
            each(path) if callable(each) else save(path, each)
        if sheet:
            (tmp_path / "classes.csv").write_text(sheet)
        return texpipe.read_examples(tmp_path, unlabelled)

    return read


def read_mask(path, frame):
    return Mask(path, frame).kept(0, WHOLE)


def read_label_map(path, frame):
    return RasterMap(path, frame).survey.typical


def scored(path, legend, predicted, unlabelled=None):
    truth = read_truth(Sample("", label_map=str(path)), FRAME, legend, unlabelled)
    return truth.confusion(lambda _, window: predicted[window].astype(int), len(legend))


def legend_of(values):
    return tuple(LabelClass(value, colour, value) for value, colour in zip(values, HEXES, strict=False))


def resaved(mode):
    def write(path):
        if mode == "P":  # As an optimiser packs it.
            paletted(path, 2 - TRUTH, [[2] * 3, [1] * 3, [0] * 3])
        else:
            Image.fromarray(TRUTH).convert(mode).save(path)

    return write


CODINGS = {
    "from 1": ((TRUTH + 1) * IS_STROKE, 0, ["1", "2", "3"]),
    "greys": ((TRUTH + 1) * 80 * IS_STROKE, 0, ["80", "160", "240"]),
    "colours": (np.where(IS_STROKE[..., None], COLOURS[TRUTH], np.uint8(255)), "#FFFFFF", HEXES),
}


@pytest.mark.parametrize("mode", [None, "L", "RGB", "RGBA", "P"])
@pytest.mark.parametrize("coding", CODINGS)
def test_an_output_map_works_as_an_example_and_as_truth(read, tmp_path, coding, mode):
    strokes, unlabelled, values = CODINGS[coding]
    write = resaved(mode) if mode else lambda path: write_label_png(path, TRUTH, legend_of(values))
    examples = read(strokes, write, unlabelled=unlabelled)
    assert examples.names == values
    np.testing.assert_array_equal(examples.labels, [STROKES, TRUTH])
    for option in (None, str(unlabelled)):
        predicted = np.roll(TRUTH, 5, axis=1)
        confusion = scored(tmp_path / "labels/b.png", examples.legend, predicted, option)
        np.testing.assert_array_equal(confusion, confusion_matrix(TRUTH.ravel(), predicted.ravel()))


def test_an_output_map_corrected_in_the_classes_own_colours(read):
    corrected = np.dstack([TRUTH] * 3)
    corrected[:20, :20] = COLOURS[2]
    labels = read(CODINGS["colours"][0], corrected, unlabelled="#ffffff").labels[1]
    assert (labels[:20, :20] == 2).all() and np.array_equal(labels[20:], TRUTH[20:])


def test_left_out_pixels_of_an_output_map_stay_unlabelled_without_its_transparency(read):
    labels = read(CODINGS["from 1"][0], np.where(DISC, TRUTH, np.uint8(255)), unlabelled=0).labels[1]
    np.testing.assert_array_equal(labels, np.where(DISC, TRUTH.astype(int), -1))


def test_a_map_that_lacks_a_class_is_not_taken_for_indices(read):
    partial = (TRUTH + 1) * (TRUTH < 2)
    labels = read(CODINGS["from 1"][0], partial, unlabelled=0).labels[1]
    np.testing.assert_array_equal(labels, partial.astype(int) - 1)


def test_where_the_pixels_cannot_tell_values_from_indices_the_name_must(read, tmp_path):
    scrambled = np.ascontiguousarray(np.digitize(np.arange(SIDE), [40, 80]).astype(np.uint8)[:, None].repeat(SIDE, 1))
    with pytest.raises(InputError, match="_values or _indices"):
        read(CODINGS["from 1"][0], scrambled, unlabelled=0)
    (tmp_path / "labels/b.png").rename(tmp_path / "labels/b_indices.png")
    np.testing.assert_array_equal(texpipe.read_examples(tmp_path, 0).labels[1], scrambled)


def test_a_model_that_is_wrong_everywhere_does_not_bend_the_truth(tmp_path):
    assert scored(save(tmp_path / "a.png", 0 * TRUTH + 1), legend_of("12"), 0 * TRUTH + 1).trace() == 0
    with pytest.raises(InputError, match="the value 0 is no class"):
        scored(save(tmp_path / "b.png", DISC), legend_of("12"), 0 * DISC)


@given(st.permutations(range(3)))
def test_the_order_of_a_palette_does_not_matter(tmp_path_factory, order):
    root = tmp_path_factory.mktemp("palettes")
    save(root / "images/a.png", SCENE)
    paletted(root / "labels/a.png", TRUTH, COLOURS)
    other = paletted(root.with_suffix(".png"), np.argsort(order).astype(np.uint8)[TRUTH], COLOURS[list(order)])
    legend = texpipe.read_examples(root).legend
    assert [each.colour for each in legend] == HEXES
    assert scored(other, legend, TRUTH).trace() == TRUTH.size
    save(root / "images/b.png", SCENE)
    other.rename(root / "labels/b.png")
    np.testing.assert_array_equal(texpipe.read_examples(root).labels, [TRUTH, TRUTH])


@pytest.mark.parametrize("unlabelled", ["#ffffff", 3])
def test_palette_strokes_on_white(read, unlabelled):
    examples = read(
        lambda path: paletted(path, np.where(IS_STROKE, TRUTH, 3), [*COLOURS, WHITE]), unlabelled=unlabelled
    )
    np.testing.assert_array_equal(examples.labels[0], STROKES)


@pytest.mark.parametrize(("labels", "unlabelled"), [(TRUTH, 9), (TRUTH, "#ff00ff"), (CODINGS["from 1"][0], 255)])
def test_an_unlabelled_that_matches_nothing_is_refused(read, labels, unlabelled):
    with pytest.raises(InputError, match="matches no pixel"):
        read(labels, unlabelled=unlabelled)


@pytest.mark.parametrize(
    ("labels", "sheet"),
    [
        (TRUTH, "index,name\n0,pore\n1,Clay\n2,=quartz\n"),
        (TRUTH + 1, "index,name\n0,pore\n1,Clay\n2,=quartz\n"),
        (TRUTH + 5, "My classes\n\nName;Value\n'=quartz;7\nClay;6\npore;5\n"),
        (COLOURS[TRUTH], "name,color\npore,blue\nClay,00C800\n=quartz,255 0 0\n"),
    ],
)
def test_a_sheet_names_the_classes(read, labels, sheet):
    examples = read(labels, sheet=sheet)
    assert examples.names == ["pore", "Clay", "=quartz"]
    np.testing.assert_array_equal(examples.labels[0], TRUTH)


def test_a_sheet_gives_colours_joins_values_and_leaves_out_an_unlisted_field(read):
    examples = read(np.where(IS_STROKE, TRUTH, np.uint8(255)), sheet="value,name,colour\n0,a,#123456\n1,b,\n2,b,\n")
    assert examples.legend == (LabelClass("a", "#123456", "0"), LabelClass("b", "#0072b2", "1 2"))
    np.testing.assert_array_equal(examples.labels[0], STROKES.clip(max=1))
    with pytest.raises(InputError, match="no row for its value 2"):
        read(TRUTH, sheet="value,name\n0,a\n1,b\n")
    with pytest.raises(InputError, match="no row for its value 0"):
        read(DISC * (1 + (TRUTH > 1)).astype(np.uint8), sheet="value,name\n1,a\n2,b\n")


def enlarged(pixels, method, factor=2):
    return lambda path: Image.fromarray(pixels[::factor, ::factor]).resize((SIDE, SIDE), method).save(path)


SMEARS = {
    "bilinear": lambda pixels: enlarged(pixels, Image.BILINEAR),
    "bilinear by 4": lambda pixels: enlarged(pixels, Image.BILINEAR, 4),
    "bicubic": lambda pixels: enlarged(pixels, Image.BICUBIC),
    "lanczos": lambda pixels: enlarged(pixels, Image.LANCZOS),
    "blurred": lambda pixels: lambda path: Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(1.5)).save(path),
    "jpeg": lambda pixels: lambda path: Image.fromarray(pixels).save(path, "JPEG"),
    "webp": lambda pixels: lambda path: Image.fromarray(pixels).save(path, "WEBP"),
    "once jpeg": lambda pixels: lambda path: (SMEARS["jpeg"](pixels)(path), Image.open(path).copy().save(path)),
}


@pytest.mark.parametrize("smear", SMEARS)
@pytest.mark.parametrize("kind", ["binary", "greys", "colours"])
def test_values_from_resizing_or_lossy_saving_are_no_classes(read, smear, kind):
    truth = DISC if kind == "binary" else np.where(DISC, TRUTH, 0)
    pixels = {"binary": 255 * DISC, "greys": np.array([0, 128, 255], np.uint8)[truth], "colours": COLOURS[truth]}[kind]
    if smear == "webp" or ("jpeg" in smear and kind == "colours"):  # Whole blocks are off in value.
        with pytest.raises(InputError, match="lossy saving"):
            read(SMEARS[smear](pixels))
        return
    examples = read(SMEARS[smear](pixels))
    assert len(examples.names) == truth.max() + 1
    assert (examples.labels[0] == truth).mean() > (0.96 if "4" in smear else 0.98)


@pytest.mark.parametrize("smear", SMEARS)
def test_nor_do_they_become_a_masks_area(tmp_path, smear):
    SMEARS[smear](255 * DISC)(tmp_path / "mask.png")
    assert read_mask(str(tmp_path / "mask.png"), FRAME).sum() == pytest.approx(DISC.sum(), rel=0.015)


def test_indices_in_a_lossy_file_are_refused(read):
    with pytest.raises(InputError, match="lossy saving"):
        read(SMEARS["jpeg"](TRUTH))


@pytest.mark.parametrize("value", [1, 128, 200])
def test_a_hairline_class_is_no_artefact(read, value):
    labels = 255 * DISC
    labels[20:100, 64] = value
    assert (read(labels).labels[0] == 1).sum() == 80


def test_a_rim_of_one_value_between_two_others_needs_the_sheet(read):
    labels = np.repeat([0, 128, 255], [60, 1, 67]).astype(np.uint8)[None].repeat(SIDE, axis=0)
    with pytest.raises(InputError, match="the value 128 lies only along borders"):
        read(labels)
    assert read(labels, sheet="value,name\n0,a\n128,rim\n255,b").names == ["a", "rim", "b"]


@pytest.mark.parametrize(
    "other",
    [
        DISC,
        DISC > 0,
        DISC * np.uint16(65535),
        np.dstack([255 * DISC] * 3),
        lambda path: paletted(path, 1 - DISC, [WHITE, [0, 0, 0]]),
    ],
)
def test_files_that_code_one_class_in_different_ways(read, other):
    examples = read(255 * DISC, other)
    assert examples.names == ["0", "255"]
    np.testing.assert_array_equal(examples.labels, [DISC, DISC])


def test_colours_that_were_rounded_differently_are_one_class(read):
    assert read(COLOURS[TRUTH], np.minimum(COLOURS, 254)[TRUTH]).names == HEXES


def test_codings_that_cannot_be_matched_are_refused(read):
    with pytest.raises(InputError, match="in different ways"):
        read(TRUTH, 128 * DISC)


def tiff(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels, **options)


COLOUR_MAP = np.zeros((3, 256), np.uint16)
COLOUR_MAP[:, :3] = 257 * COLOURS.T.astype(np.uint16)
ALPHA = (255 * IS_STROKE).astype(np.uint8)
HALF_SHOWN = np.rint(np.dstack([COLOURS[TRUTH], ALPHA]) * (IS_STROKE[..., None] * 0.6)).astype(np.uint8)


def palette_with_alpha(path):
    image = Image.merge("PA", [Image.frombytes("P", (SIDE, SIDE), TRUTH.tobytes()), Image.fromarray(ALPHA)])
    image.putpalette(COLOURS.tobytes())
    image.save(path)


@pytest.mark.parametrize(
    ("write", "expected", "colours"),
    [
        (tiff(TRUTH, photometric="miniswhite"), TRUTH, None),
        (tiff(DISC > 0), DISC, None),
        (tiff(STROKES.astype(np.int64)), STROKES, None),
        (tiff(STROKES.astype(np.uint64)), STROKES, None),
        (tiff(np.where(IS_STROKE, TRUTH, np.nan)), STROKES, None),
        (tiff(STROKES.astype(np.uint8), extratags=[(42113, "s", 0, "255")]), STROKES, None),
        (tiff(np.dstack([TRUTH] * 3).astype(np.uint16), photometric="rgb"), TRUTH, None),
        (tiff(TRUTH.astype(np.uint16), bitspersample=12), TRUTH, None),
        (tiff(COLOURS[TRUTH] * np.uint16(257), photometric="rgb"), TRUTH, HEXES),
        (tiff(COLOURS[TRUTH].astype(np.uint16), photometric="rgb"), TRUTH, HEXES),
        (lambda path: path.write_bytes(imagecodecs.png_encode(COLOURS[TRUTH] * np.uint16(257))), TRUTH, HEXES),
        (tiff(TRUTH, colormap=COLOUR_MAP), TRUTH, HEXES),
        (palette_with_alpha, STROKES, HEXES),
        (tiff(HALF_SHOWN, extrasamples=["assocalpha"]), STROKES, HEXES),
        (tiff(np.dstack([COLOURS[TRUTH], ALPHA // 2])), STROKES, HEXES),
    ],
)
def test_label_files_of_every_kind(read, write, expected, colours):
    examples = read(write, suffix=".tif")
    np.testing.assert_array_equal(examples.labels[0], expected)
    if colours:
        assert [each.colour for each in examples.legend] == colours
    else:
        assert examples.names == [str(value) for value in range(expected.max() + 1)]


def test_soft_strokes_on_a_transparent_layer(read):
    layer = Image.new("RGBA", (4 * SIDE, 4 * SIDE))
    for row, colour in zip((80, 240, 400), HEXES, strict=True):
        ImageDraw.Draw(layer).line((20, row, 490, row + 70), colour, 24)
    assert read(np.asarray(layer.resize((SIDE, SIDE), Image.BILINEAR))).names == HEXES


INVERTED_RAMP = np.arange(255, -1, -1).repeat(3).reshape(-1, 3)


@pytest.mark.parametrize(
    "write",
    [
        tiff(255 * DISC, photometric="miniswhite"),
        tiff(DISC > 0),
        tiff(DISC == 0, photometric="miniswhite", metadata=None),
        tiff(DISC.astype(np.float32)),
        tiff(DISC * np.int64(7)),
        lambda path: paletted(path, 255 * DISC, INVERTED_RAMP),
        lambda path: paletted(path, DISC, [WHITE, [200, 0, 0]]),
        lambda path: paletted(path, 1 - DISC, [WHITE, [0, 0, 0]]),
        lambda path: save(path, np.dstack([0 * DISC, 255 * DISC])),
        lambda path: save(path, np.maximum(SCENE, 1) * DISC),
    ],
)
def test_masks_of_every_kind(tmp_path, write):
    write(tmp_path / "mask.png")
    np.testing.assert_array_equal(read_mask(str(tmp_path / "mask.png"), FRAME), DISC > 0)


def test_a_map_on_a_photograph_with_an_exif_rotation(tmp_path):
    path = str(save(tmp_path / "map.png", TRUTH[:100]))
    as_stored = read_label_map(path, Frame("a.jpg", (SIDE, 100), 6))
    np.testing.assert_array_equal(as_stored.places, np.rot90(TRUTH[:100], -1))
    np.testing.assert_array_equal(read_label_map(path, Frame("a.jpg", (100, SIDE), 6)).places, TRUTH[:100])
    for read_file in (read_label_map, read_mask):
        with pytest.raises(InputError, match="EXIF rotation"):
            read_file(path, Frame("a.jpg", (100, SIDE), 3))
    write_label_png(path, TRUTH, legend_of("123"))
    np.testing.assert_array_equal(read_label_map(path, Frame("a.jpg", TRUTH.shape, 6)).places, TRUTH)


def test_strokes_on_a_field_of_0_need_the_option(read):
    strokes = CODINGS["from 1"][0]
    with pytest.raises(InputError, match="--unlabelled 0"):
        read(strokes)
    assert read(strokes, unlabelled="none").names == ["0", "1", "2", "3"]


def test_patches_of_several_classes_on_0_need_it_even_in_separate_files(read):
    patch = np.pad(np.ones((32, 32), np.uint8), 48)
    assert read(patch).names == ["0", "1"]
    with pytest.raises(InputError, match="--unlabelled 0"):
        read(patch, 2 * patch)


def test_the_real_sets_read_as_they_lie(data):
    for folder in ("coating", "steel", "membranes"):
        examples = texpipe.read_examples(data / "real" / folder)
        assert len(examples.images) == 4 and not examples.names[0].isdigit()
        for path, labels in zip(examples.paths, examples.labels, strict=True):
            expected = np.array(Image.open(path.replace("images", "labels"))).astype(int)
            np.testing.assert_array_equal(labels, np.where(expected == 255, -1, expected))
