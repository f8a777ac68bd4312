from pathlib import Path

import numpy as np
import pytest
from helpers import save
from PIL import Image

from texpipe import InputError
from texpipe.core.errors import refuse
from texpipe.io.folders import labelled_images, output_stems, segmentation_examples
from texpipe.io.label_maps import LabelRule, choose_coding, doubtful_maps, read_label_map, summarise_label_map
from texpipe.io.manifest import Sample
from texpipe.io.sheets import read_sheet
from texpipe.papers.tables import Table
from texpipe.report.sections import Grid

HALVES = np.repeat([0, 7], 50).astype(np.uint8)[None].repeat(100, axis=0)
STROKES = np.zeros((100, 100), np.uint8)
STROKES[20:23, 10:90], STROKES[70:73, 10:90] = 1, 2


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nsub/é 1.png,007\nb.png,NA\n",
        "\ufeffPATH;Label\r\n\r\nsub\\é 1.png;007\r\n;\r\nb.png;NA\r\n",
        "My scans, spring\n\nnote\t Label \tPath\nx\t007\tsub/é 1.png\n\tNA\tb.png",
        'path, label,,\r"sub/é 1.png", "007",,\rb.png , NA\r',
    ],
)
def test_sheets_as_people_save_them(tmp_path, text):
    (sheet := tmp_path / "sheet.csv").write_text(text, "utf-8", newline="")
    problems = []
    rows = [(sample.path, sample.label) for sample in read_sheet(sheet, problems)]
    assert (rows, problems) == ([(str(tmp_path / "sub/é 1.png"), "007"), (str(tmp_path / "b.png"), "NA")], [])


def test_faulty_rows_are_listed_by_line(tmp_path):
    (sheet := tmp_path / "sheet.csv").write_text("title\npath,label\na.png,\nb,c.png,x\n")
    read_sheet(sheet, problems := [])
    assert "line 3: the label is empty" in problems[0] and "line 4: more cells" in problems[1]


@pytest.mark.parametrize(
    ("content", "message"), [(b"file,class\na,b", "no header"), ("path,label\né,b".encode("cp1252"), "UTF-8")]
)
def test_unreadable_sheets_name_the_cause(tmp_path, content, message):
    (sheet := tmp_path / "sheet.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_sheet(sheet, [])


def test_system_files_are_ignored_and_other_pictures_reported(tmp_path):
    for name in [
        "a/1.PNG",
        "a/deep/2.jpg",
        "a/._1.PNG",
        "a/Thumbs.db",
        ".hidden/3.png",
        "__MACOSX/a/4.png",
        "10/5.tif",
        "10/6.HEIC",
        ".DS_Store",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    samples = labelled_images(tmp_path, problems := [])
    assert [(Path(sample.path).name, sample.label) for sample in samples] == [
        ("5.tif", "10"),
        ("1.PNG", "a"),
        ("2.jpg", "a"),
    ]
    assert len(problems) == 1 and "6.HEIC" in problems[0]


def test_label_maps_are_matched_by_name_and_strays_reported(tmp_path):
    for name in [
        "Images/a.tif",
        "Images/b.tif",
        "Images/c.tif",
        "labels/A.png",
        "labels/b_Labels.png",
        "labels/d.png",
    ]:
        save(tmp_path / name, HALVES)
    samples = segmentation_examples(tmp_path, problems := [])
    assert [Path(sample.label_map).name for sample in samples] == ["A.png", "b_Labels.png"]
    assert "c.tif" in problems[0] and "d.png" in problems[1]


def test_output_names_never_collide():
    stems = output_stems(
        [Sample(path) for path in ["/x/a.png", "/x/A.png", "/y/x/a.png", "/x/a.tif", "/x/x_a_tif.png", "/x/b.png"]]
    )
    assert len({stem.lower() for stem in stems}) == 6 and stems[-2:] == ["x_a_tif", "b"]


def paletted(path, indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(np.array(colours, np.uint8).tobytes())
    image.save(path)
    return str(path)


def classes_of(*paths, unlabelled=None):
    rule = LabelRule(choose_coding([str(path) for path in paths]), unlabelled)
    maps = [summarise_label_map(path, read_label_map(str(path), rule)) for path in paths]
    refuse(doubtful_maps(maps, rule))
    return [each.classes for each in maps]


def test_labels_keep_their_values_indices_or_colours(tmp_path):
    assert (
        classes_of(save(tmp_path / "grey.png", HALVES), save(tmp_path / "rgb.png", np.dstack([HALVES] * 3)))
        == [[0, 7]] * 2
    )
    assert classes_of(save(tmp_path / "deep.png", HALVES * np.uint16(100))) == [[0, 700]]
    assert classes_of(save(tmp_path / "colour.png", np.dstack([HALVES, 0 * HALVES, 0 * HALVES]))) == [[0, 0x070000]]
    first = paletted(tmp_path / "first.png", HALVES // 7, [[255, 0, 0], [0, 0, 255]])
    assert classes_of(first) == [[0, 1]]
    # The same picture with its palette reordered: only the colours can be trusted.
    second = paletted(tmp_path / "second.png", 1 - HALVES // 7, [[0, 0, 255], [255, 0, 0]])
    assert classes_of(first, second) == [[0xFF, 0xFF0000]] * 2


def test_strokes_on_a_field_of_0_need_the_option(tmp_path):
    path = save(tmp_path / "strokes.png", STROKES)
    with pytest.raises(InputError, match="--unlabelled 0"):
        classes_of(path)
    assert classes_of(path, unlabelled="0") == [[1, 2]]
    assert classes_of(path, unlabelled="none") == [[0, 1, 2]]


def test_transparent_pixels_are_unlabelled_and_0_stays_a_class(tmp_path):
    assert classes_of(save(tmp_path / "a.png", np.dstack([STROKES // 2, (STROKES > 0) * np.uint8(255)]))) == [[0, 1]]


def test_a_solid_object_on_class_0_is_a_full_map(tmp_path):
    assert classes_of(save(tmp_path / "a.png", np.pad(np.ones((30, 30), np.uint8), 35))) == [[0, 1]]


def test_patches_of_several_classes_on_0_need_the_option_even_in_separate_files(tmp_path):
    paths = [save(tmp_path / f"{value}.png", np.pad(np.full((30, 30), value, np.uint8), 35)) for value in (1, 2)]
    with pytest.raises(InputError, match="--unlabelled 0"):
        classes_of(*paths)


def test_text_stays_text_in_latex():
    assert (
        r"a\_b \& 5\% \textbackslash{}x\{\}" in Table("", "", Grid(header=["h"], rows=[[r"a_b & 5% \x{}"]])).as_latex()
    )
