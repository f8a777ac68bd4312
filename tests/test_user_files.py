"""Folders and sheets as they lie."""

import re
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from helpers import TEXTURES, save
from hypothesis import given
from hypothesis import strategies as st

from texpipe import InputError
from texpipe.io.folders import output_stems, plain_images
from texpipe.io.layouts import find_examples
from texpipe.io.manifest import Sample
from texpipe.io.sheets import read_sheet
from texpipe.io.spreadsheets import read_table, write_csv
from texpipe.jobs.inputs import matched, with_masks

HALVES = np.repeat([0, 7], 16).astype(np.uint8)[None].repeat(32, axis=0)
ROWS = [("sub/é 1.png", "007"), ("b.png", "NA")]


def lay_out(root, names):
    """A name that starts with + is a label map; the others are different textures."""
    for index, name in enumerate(re.split(r"(?<=\.\w{3}) ", names)):
        save(root / name.lstrip("+"), HALVES if name[0] == "+" else TEXTURES["grass"][index : index + 32, :32])


def found_in(root, *fields):
    samples = find_examples(root, problems := [])
    assert not problems
    return sorted(tuple(getattr(each, field).removeprefix(f"{root}/") for field in fields) for each in samples)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "path,label\nsub/é 1.png,007\nb.png,NA\n",
        "PATH;Label\r\n\r\nsub\\é 1.png;007\r\n;\r\nb.png;NA\r\n",
        "My scans, spring\n\nnote\t Label \tPath\nx\t007\tsub/é 1.png\n\tNA\tb.png",
        'path, label,,\r"sub/é 1.png", "007",,\rb.png , NA\r',
    ],
)
def test_sheets_as_people_save_them(tmp_path, text, encoding):
    (sheet := tmp_path / "sheet.csv").write_text(text, encoding, newline="")
    assert found_in(sheet, "path", "label") == sorted((str(tmp_path / path), label) for path, label in ROWS)


def test_a_workbook_with_a_cover_page_and_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    page = book.create_sheet()
    for row in (["Scans"], [], [None, "Path", "Label"], [None, "a.png", 1], [], [None, "b.png", "1"]):
        page.append(row)
    book.save(tmp_path / "sheet.XLSX")
    assert found_in(tmp_path / "sheet.XLSX", "name", "label") == [("a.png", "1"), ("b.png", "1")]


def test_labels_and_groups_retyped_in_another_case_are_the_same(tmp_path):
    rows = "a,Red sand,S1\nb,red  sand.,s1\nc,Red sand,\nd,A,\ne,a,\n"
    (sheet := tmp_path / "sheet.csv").write_text(f"path,label,group\n{rows}")
    assert found_in(sheet, "label", "group") == [
        ("A", ""),
        ("Red sand", ""),
        ("Red sand", "S1"),
        ("Red sand", "S1"),
        ("a", ""),
    ]


def test_missing_values_are_no_group_or_class(tmp_path):
    (sheet := tmp_path / "sheet.csv").write_text("path,label,group\na,NA,NA\nb,x,#N/A\nc,#N/A,1\n")
    samples = read_sheet(sheet, problems := [])
    assert [(each.label, each.group) for each in samples] == [("NA", ""), ("x", "")]
    assert "line 4" in problems[0]


def test_a_test_folder_without_labels_is_passed_over(tmp_path):
    lay_out(tmp_path, "train/oak/1.png train/ash/1.png test/1.png test/2.png")
    assert found_in(tmp_path, "label", "split") == [("ash", "train"), ("oak", "train")]


def test_faulty_rows_are_listed_by_line(tmp_path):
    (sheet := tmp_path / "sheet.csv").write_text("title\npath,label\na.png,\nb,c.png,x\n")
    read_sheet(sheet, problems := [])
    assert "line 3: the label is empty" in problems[0] and "line 4: more cells" in problems[1]


@pytest.mark.parametrize(("suffix", "message"), [("csv", "no header"), ("xlsx", "damaged"), ("xls", "Save it as")])
def test_unreadable_sheets_name_the_cause(tmp_path, suffix, message):
    (sheet := tmp_path / f"sheet.{suffix}").write_text("file,class\na,b")
    with pytest.raises(InputError, match=message):
        read_sheet(sheet, [])


def test_system_files_are_ignored_and_other_pictures_reported(tmp_path):
    names = "a/1.PNG a/deep/2.jpg a/._1.PNG a/Thumbs.db .hidden/3.png __MACOSX/a/4.png 10/5.tif 10/6.HEIC .DS_Store"
    for name in names.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    samples = find_examples(tmp_path, problems := [])
    assert [(Path(each.path).name, each.label) for each in samples] == [("5.tif", "10"), ("1.PNG", "a"), ("2.jpg", "a")]
    assert len(problems) == 1 and "6.HEIC" in problems[0]


@pytest.mark.parametrize(
    ("image", "label_map"),
    [
        ("images/{}.tif", "masks/{}.png"),
        ("Images/{}.tif", "Annotations/{}_Labels.png"),
        ("img/{}.jpg", "GT/{}.png"),
        ("scans/{}.png", "ground_truth/{}.png"),
        ("train/{}.tif", "train_annot/{}_mask.tif"),
        ("JPEGImages/{}.jpg", "SegmentationClass/{}.png"),
        ("images/day{}/a.png", "labels/day{}/a.png"),
        ("{}.png", "{}_mask.png"),
        ("{}_sat.jpg", "{}-gt.png"),
        ("image_{}.png", "mask_{}.png"),
        ("{}.jpg", "{}.png"),
        ("imagesTr/c_00{}_0000.png", "labelsTr/c_00{}.png"),
        ("a{}.tif", "a{}_Simple Segmentation.tif"),
        ("a{}.tif", "Mask of a{}.tif"),
        ("core{}/image.png", "core{}/label.png"),
    ],
)
def test_images_with_their_maps(tmp_path, image, label_map):
    pairs = [(image.format(number), label_map.format(number)) for number in (1, 2)]
    lay_out(tmp_path, " ".join(f"{one} +{other}" for one, other in pairs))
    assert found_in(tmp_path, "path", "label_map") == pairs
    assert [each.path for each in plain_images([tmp_path], [])] == [str(tmp_path / one) for one, _ in pairs]


def test_images_with_names_like_those_of_maps_are_still_processed(tmp_path):
    lay_out(tmp_path, "raw/a.png target_2.png a.png a_roi.png +a_mask.png")
    assert [Path(each.path).name for each in plain_images([tmp_path], [])] == [
        "a.png",
        "a_roi.png",
        "a.png",
        "target_2.png",
    ]


def test_strays_among_images_and_maps_are_reported(tmp_path):
    lay_out(tmp_path, "Images/a.tif Images/c.tif +labels/A.png +labels/d.png +scribbles/a.png")
    samples = find_examples(tmp_path, problems := [])
    assert [Path(sample.label_map).name for sample in samples] == ["A.png"]
    assert len(problems) == 2 and "c.tif" in problems[0] and "d.png" in problems[1]


def test_classes_may_be_called_masks_and_maps_need_a_known_name(tmp_path):
    lay_out(tmp_path / "goods", "masks/1.png masks/2.png gloves/1.png gloves/2.png")
    assert found_in(tmp_path / "goods", "label") == [("gloves",)] * 2 + [("masks",)] * 2
    lay_out(tmp_path / "odd", "bilder/1.png bilder/2.png +masken/1_hand.png +masken/2_hand.png")
    with pytest.raises(InputError, match="masken seems to hold label maps"):
        find_examples(tmp_path / "odd", [])


@pytest.mark.parametrize(
    "pattern",
    [
        "{split}/{label}/1.png",
        "{label}/{split}/1.png",
        "set/{split}/{label}/1.png",
        "{split}/{label}_1.png {split}/{label}_2.png",
    ],
)
def test_train_and_test_folders_are_no_classes(tmp_path, pattern):
    lay_out(
        tmp_path,
        " ".join(
            pattern.format(split=split, label=label) for split in ("Training_set", "val") for label in ("oak", "ash")
        ),
    )
    assert set(found_in(tmp_path, "label", "split")) == {
        (label, split) for label in ("oak", "ash") for split in ("train", "test")
    }


@pytest.mark.parametrize(
    ("image", "label_map"),
    [("{}/images/1.png", "{}/labels/1.png"), ("{}/1.png", "{}_annot/1.png"), ("images/{}/1.png", "masks/{}/1.png")],
)
def test_train_and_test_parts_with_maps(tmp_path, image, label_map):
    expected = [(image.format(split), label_map.format(split), split) for split in ("test", "train")]
    lay_out(tmp_path, " ".join(f"{one} +{other}" for one, other, _ in expected))
    assert found_in(tmp_path, "path", "label_map", "split") == expected


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (
            "crazing_1 crazing_2 rolled-in_scale_1 Rolled-in_scale_12 rolled-in_scale_3",
            ["crazing"] * 2 + ["rolled-in_scale"] * 3,
        ),
        ("c001_01 c001_02 c002_01 c002_02", ["c001"] * 2 + ["c002"] * 2),
        ("ash ash(1) oak1 oak2", ["ash"] * 2 + ["oak"] * 2),
        ("1_ash 2_ash 3_oak 4_oak", ["ash"] * 2 + ["oak"] * 2),
        ("D1 D2 D3", ["D1", "D2", "D3"]),
        ("10 11 20", ["10", "11", "20"]),
        ("steel_304 wood", ["steel_304", "wood"]),
        ("steel_304 steel_316 wood", "could count examples"),
        ("phase1 phase2 pore", "could count examples"),
        ("FeS FeS2 SiO2", ["FeS", "FeS2", "SiO2"]),
        ("IMG_001 IMG_002", "do not give their classes"),
        (" ".join(f"s{number}" for number in range(20)), "do not give their classes"),
    ],
)
def test_a_flat_folder(tmp_path, names, labels):
    lay_out(tmp_path, " ".join(f"{name}.jpg" for name in names.split()))
    if isinstance(labels, str):
        with pytest.raises(InputError, match=labels):
            find_examples(tmp_path, [])
    else:
        assert found_in(tmp_path, "label") == [(label,) for label in labels]


@pytest.mark.parametrize(
    ("maps", "expected"),
    [
        ("+m/x/a.png +m/y/a.png", ["m/x/a.png", "m/y/a.png"]),
        ("+m/x/a.png", None),
        ("+m/a.png", None),
        ("+m/x/a.png +m/z/a.png", None),
    ],
)
def test_no_map_serves_the_namesake_in_another_folder(tmp_path, maps, expected):
    lay_out(tmp_path, f"in/x/a.png in/y/a.png in/z/b.png {maps}")
    found = matched(plain_images([tmp_path / "in/x", tmp_path / "in/y"], []), tmp_path / "m", "mask", problems := [])
    assert found == [str(tmp_path / name) for name in expected] if expected else "y/a.png" in problems[0]


def test_nor_does_a_scans_mask_serve_an_example_of_its_name(tmp_path):
    lay_out(tmp_path, "examples/a.png scans/a.png +m/scans/a.png +flat/a.png")
    samples = plain_images([tmp_path / "examples", tmp_path / "scans"], [])
    assert [bool(each.mask) for each in with_masks(samples, str(tmp_path / "m"), [], 1)] == [False, True]
    with_masks(samples, str(tmp_path / "flat"), problems := [], 1)
    assert "have its name" in problems[0]


@given(
    st.lists(
        st.tuples(st.sampled_from("xy"), st.sampled_from(["a", "A", "x_a_png", "岩" * 83, "岩" * 82 + "a"])), min_size=1
    )
)
def test_output_names_never_collide_or_grow_too_long(names):
    stems = output_stems([Sample(f"/{folder}/{stem}.png") for folder, stem in names])
    assert len({stem.lower() for stem in stems}) == len(names) and max(len(stem.encode()) for stem in stems) <= 250


def test_tables_come_back_with_their_text(tmp_path):
    write_csv(tmp_path / "a.csv", ["name", "iou"], [["007", 0.5], ["NA", ""], ["=1", 1]])
    table = read_table(tmp_path / "a.csv")
    assert table["name"].tolist() == ["007", "NA", "=1"] and table["iou"].fillna(-1).tolist() == [0.5, -1, 1]
