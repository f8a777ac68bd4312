"""Labels from other programs, as examples and as truth."""

import base64
import json
import shutil

import h5py
import numpy as np
import pytest
import rasterio.warp
import roifile
import tifffile
from helpers import TEXTURES, save, write_geotiff
from PIL import Image
from pycocotools import mask as coco_masks

import texpipe
from texpipe import InputError
from texpipe.io.label_maps import OUTSIDE
from texpipe.io.layouts import find_examples
from texpipe.io.manifest import Sample
from texpipe.io.maps import Frame
from texpipe.io.truth import read_truth

SCENE = np.hstack([TEXTURES["grass"][:96, :64] // 3, TEXTURES["gravel"][:96, :64] // 3 + 150])
BOXES = {"lawn": (8, 10, 50, 80), "path": (72, 20, 120, 70)}  # Left, top, right, bottom.
EXPECTED = np.full(SCENE.shape, -1)
EXPECTED[10:80, 8:50], EXPECTED[20:70, 72:120] = 0, 1
COLOURS = {"lawn": [0, 200, 0], "path": [255, 0, 0]}


def ring(name):
    left, top, right, bottom = BOXES[name]
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def feature(points, **properties):
    return {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [points]}, "properties": properties}


def write_json(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def qupath(root):
    features = [feature(ring(name), classification={"name": name, "color": COLOURS[name]}) for name in BOXES]
    return write_json(
        root / "a.geojson", {"type": "FeatureCollection", "features": [*features, feature(ring("lawn"), name="note")]}
    )


def old_qupath(root):
    packed = {name: int.from_bytes(bytes([255, *COLOURS[name]]), signed=True) for name in BOXES}
    return write_json(
        root / "annotations/a.png.json",
        [feature(ring(name), classification={"name": name, "colorRGB": packed[name]}) for name in BOXES],
    )


def labelme(root):
    shapes = [
        {"label": "lawn", "points": ring("lawn")[:4], "shape_type": "polygon"},
        {"label": "path", "points": [[120, 70], [72, 20]], "shape_type": "rectangle"},
    ]
    data = base64.b64encode((root / "a.png").read_bytes()).decode()
    return write_json(
        root / "a.json",
        {"shapes": shapes, "imagePath": "..\\old\\a.png", "imageData": data, "imageHeight": 96, "imageWidth": 128},
    )


def imagej(root):
    rois = [roifile.ImagejRoi.frompoints(ring(name)[:4], name=f"{name}-{number}") for number, name in enumerate(BOXES)]
    for roi, name in zip(rois, BOXES, strict=True):
        roi.stroke_color = bytes([255, *COLOURS[name]])
    roifile.roiwrite(root / "RoiSet.zip", rois)
    return root / "RoiSet.zip"


def painted_over(root):
    picture = np.dstack([SCENE] * 3)
    picture[EXPECTED == 0], picture[EXPECTED == 1] = COLOURS.values()
    (root / "classes.csv").write_text("name,colour\nlawn,#00c800\npath,#ff0000\n")
    return save(root / "a_mask.png", picture)


def ilastik(root, axes="yxc", stated="C:\\Users\\lab\\a.png", strokes=EXPECTED[5:, 3:, None], corner=(5, 3, 0)):
    tags = json.dumps({"axes": [{"key": key} for key in axes]})
    with h5py.File(root / "project.ilp", "w") as file:
        for name, value in {"filePath": stated, "location": "FileSystem", "axistags": tags}.items():
            file[f"Input Data/infos/lane0000/Raw Data/{name}"] = value
        file["PixelClassification/LabelNames"], file["PixelClassification/LabelColors"] = (
            list(BOXES),
            list(COLOURS.values()),
        )
        block = file.create_dataset(
            "PixelClassification/LabelSets/labels000/block0000", data=(strokes + 1).astype(np.uint8)
        )
        block.attrs["blockSlice"] = (
            f"[{','.join(f'{start}:{start + size}' for start, size in zip(corner, strokes.shape, strict=True))}]"
        )
    return root / "project.ilp"


@pytest.fixture
def root(tmp_path):
    return save(tmp_path / "set/a.png", SCENE).parent


@pytest.mark.parametrize("write", [qupath, old_qupath, labelme, imagej, painted_over, ilastik])
def test_each_format_as_example_and_as_truth(root, write):
    path = write(root)
    examples = texpipe.read_examples(path if write is ilastik else root)
    assert examples.names == list(BOXES)
    assert write is labelme or [each.colour for each in examples.legend] == ["#00c800", "#ff0000"]
    np.testing.assert_array_equal(examples.labels, [EXPECTED])
    np.testing.assert_array_equal(examples.images, [SCENE])
    truth = read_truth(
        Sample("", label_map=str(path), map_part="0"), Frame("a", SCENE.shape), examples.legend[::-1], None
    )
    assert truth.confusion(lambda *_: np.zeros(SCENE.shape, int), 2).tolist() == [[50 * 48, 0], [70 * 42, 0]]


def test_labelme_with_its_image_inside(root):
    path = labelme(root)
    (root / "a.png").unlink()
    for given in (root, path):
        np.testing.assert_array_equal(texpipe.read_examples(given).images, [SCENE])


def test_a_single_class_has_a_background_and_a_hole_is_in_it(root):
    outer = feature(ring("path"), classification={"name": "pore"})
    outer["geometry"]["coordinates"].append([[80, 30], [90, 30], [90, 40], [80, 40], [80, 30]])
    write_json(root / "a.geojson", [outer])
    examples = texpipe.read_examples(root)
    assert examples.names == ["background", "pore"] and examples.labels[0].sum() == 50 * 48 - 100


def test_an_outside_that_is_unlike_the_classes_needs_the_option(root):
    save(root / "a.png", np.where(EXPECTED < 0, np.uint8(255), SCENE))
    qupath(root)
    with pytest.raises(InputError, match=r"--unlabelled 0 .* --unlabelled none"):
        texpipe.read_examples(root)
    np.testing.assert_array_equal(texpipe.read_examples(root, "none").labels, [EXPECTED + 1])
    np.testing.assert_array_equal(texpipe.read_examples(root, 0).labels, [EXPECTED])


@pytest.mark.parametrize("is_compressed", [False, True])
def test_coco_polygons_and_runs(root, is_compressed):
    save(root / "a.png", np.where(EXPECTED < 0, np.uint8(255), SCENE))
    is_path = np.asfortranarray(EXPECTED == 1, np.uint8)
    edges = np.flatnonzero(np.diff(is_path.ravel("F"), prepend=0, append=1))
    counts = coco_masks.encode(is_path)["counts"].decode() if is_compressed else np.diff(edges, prepend=0).tolist()
    outlines = [[np.ravel(ring("lawn")).tolist()], {"size": [96, 128], "counts": counts}]
    content = {
        "images": [{"id": 7, "file_name": "a.png", "height": 96, "width": 128}],
        "categories": [{"id": number + 3, "name": name} for number, name in enumerate([*BOXES, "unused"])],
        "annotations": [
            {"image_id": 7, "category_id": number + 3, "segmentation": each} for number, each in enumerate(outlines)
        ],
    }
    examples = texpipe.read_examples(write_json(root / "instances.json", content))
    assert examples.names == ["background", *BOXES]
    np.testing.assert_array_equal(examples.labels, [EXPECTED + 1])


@pytest.mark.parametrize("crs", ["EPSG:32633", "EPSG:4326", None])
def test_geojson_on_a_geotiff(tmp_path, crs):
    transform = rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)
    write_geotiff(tmp_path / "a.tif", SCENE, "EPSG:32633", transform)

    def placed(points):
        return (
            np.transpose(
                rasterio.warp.transform("EPSG:32633", crs, *(transform @ tuple(np.transpose(points))))
            ).tolist()
            if crs
            else points
        )

    write_json(tmp_path / "a.geojson", {"features": [feature(placed(ring(name)), id=1, Cover=name) for name in BOXES]})
    np.testing.assert_array_equal(texpipe.read_examples(tmp_path).labels, [EXPECTED])


def test_strokes_on_a_few_slices_of_a_stack(tmp_path):
    stack = np.stack([SCENE + number for number in range(7)])
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    rois = [roifile.ImagejRoi.frompoints(ring(name)[:4], name=name, position=4) for name in BOXES]
    roifile.roiwrite(tmp_path / "a.zip", rois)
    project = ilastik(tmp_path, "zyx", "a.tif", EXPECTED[None], (4, 0, 0))
    for path in (tmp_path, project):
        examples = texpipe.read_examples(path)
        np.testing.assert_array_equal((examples.images, examples.labels), ([stack[4]], [EXPECTED]))
    (tmp_path / "a.zip").unlink()
    tifffile.imwrite(tmp_path / "a_labels.tif", (np.arange(7) == 4)[:, None, None] * (EXPECTED + 1).astype(np.uint8))
    assert texpipe.read_examples(tmp_path, "none").paths == [f"{tmp_path}/a.tif#4"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("FeS,FeS2,SiO2", ["FeS", "FeS2", "SiO2"]),
        ("Al2O3-1,Al2O3-1-1,TiO2-1", ["Al2O3", "TiO2"]),
        ("pore 1,pore 2,grain 1,grain 2", ["grain", "pore"]),
        ("Gleason 3,Gleason 3,Gleason 4", ["Gleason 3", "Gleason 4"]),
        ("phase 1,phase 2,pore", "could count"),
        ("type 1,type 2", "could count"),
        ("pore-1,0065-0090", "has no class"),
    ],
)
def test_imagej_names_and_thick_lines(root, names, expected):
    line = {"roitype": roifile.ROI_TYPE.LINE, "x1": 10, "x2": 90, "stroke_width": 5}
    rois = [
        roifile.ImagejRoi(name=name, y1=10 + 20 * row, y2=10 + 20 * row, **line)
        for row, name in enumerate(names.split(","))
    ]
    roifile.roiwrite(root / "a.zip", rois, name=[str(number) for number in range(len(rois))])
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            texpipe.read_examples(root, 0)
    else:
        examples = texpipe.read_examples(root, 0)
        assert examples.names == expected and (examples.labels[0] >= 0).sum() == pytest.approx(
            400 * len(rois), rel=0.02
        )


@pytest.mark.parametrize("inset", [3, 6, 10, 25])
def test_boxes_in_every_texture_leave_the_rest_unlabelled(root, inset):
    save(root / "a.png", np.hstack([texture[:200, :70] for texture in TEXTURES.values()]))
    corners = np.array(
        [[inset, inset], [70 - inset, inset], [70 - inset, 200 - inset], [inset, 200 - inset], [inset, inset]]
    )
    write_json(
        root / "a.geojson",
        [feature(np.add(corners, (70 * at, 0)).tolist(), label=name) for at, name in enumerate(TEXTURES)],
    )
    assert texpipe.read_examples(root).names == list(TEXTURES)


@pytest.mark.parametrize(("crs", "east"), [("EPSG:32633", 500600), ("EPSG:32634", 5e5)])
def test_a_raster_that_lies_elsewhere_is_refused(tmp_path, crs, east):
    write_geotiff(tmp_path / "a.tif", SCENE, "EPSG:32633", (10, 0, 5e5, 0, -10, 4e6))
    write_geotiff(tmp_path / "a_labels.tif", EXPECTED.astype(np.int16), "EPSG:32633", (10, 0, 500001, 0, -10, 4e6))
    np.testing.assert_array_equal(texpipe.read_examples(tmp_path).labels, [EXPECTED])
    write_geotiff(tmp_path / "a_labels.tif", EXPECTED.astype(np.int16), crs, (10, 0, east, 0, -10, 4e6))
    with pytest.raises(InputError, match="lies elsewhere"):
        texpipe.read_examples(tmp_path)


def test_mistakes_are_named(root):
    path = ilastik(root, stated="gone.png")
    with pytest.raises(InputError, match=r"its image gone\.png is not there"):
        texpipe.read_examples(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=r"project\.ilp: truncated"):
        texpipe.read_examples(path)
    write_json(root / "a.geojson", [feature((np.array(ring("lawn")) + 500).tolist())])
    with pytest.raises(InputError, match="all its shapes lie outside"):
        texpipe.read_examples(root)
    write_json(root / "a.geojson", [feature(ring("lawn"), owner="x", depth=3)])
    with pytest.raises(InputError, match="could be the class"):
        texpipe.read_examples(root)


def test_other_json_beside_images_is_no_annotation(tmp_path):
    for name in ("oak", "ash"):
        write_json(save(tmp_path / name / "1.png", SCENE).with_suffix(".json"), {"exposure": 3})
    assert [sample.label for sample in find_examples(tmp_path, [])] == ["ash", "oak"]


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("PixelClass", (128, 128)),
        ("PixelClass3Channel", (255, 256, 3)),
        ("PixelClass3D", (64, 64)),
        ("PixelClassification2d3c", (73, 187, 3)),
    ],
)
def test_real_ilastik_projects(data, name, shape):
    examples = texpipe.read_examples(path := data / f"formats/ilastik/{name}.ilp")
    with h5py.File(path) as file:
        drawn = sum(np.count_nonzero(block) for block in file["PixelClassification/LabelSets/labels000"].values())
    assert examples.images[0].shape == shape and sum((each >= 0).sum() for each in examples.labels) == drawn
    assert examples.legend[0].name == "Label 1"


def test_labelmes_own_rendering_and_a_real_painted_picture(data, tmp_path):
    examples = texpipe.read_examples(shutil.copy(data / "formats/labelme/apc2016_obj3.json", tmp_path), "none")
    names = (
        (data / "formats/labelme/apc2016_obj3/label_names.txt")
        .read_text()
        .replace("_background_", OUTSIDE.name)
        .split()
    )
    rendered = np.array(names)[np.array(Image.open(data / "formats/labelme/apc2016_obj3/label.png"))]
    assert (np.array(examples.names)[examples.labels[0]] == rendered).mean() > 0.998
    assert len(texpipe.read_examples(data / "formats/labelme/primitives.json", 0).names) > 4
    with pytest.raises(InputError, match="--unlabelled none"):
        texpipe.read_examples(data / "formats/painted-over")
    assert texpipe.read_examples(data / "formats/painted-over", "none").names == ["background", "#0000ff", "#ff0000"]
