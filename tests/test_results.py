"""Labels and measurements come back with their images' axes, scale and place."""

import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.features
import tifffile
from helpers import TEXTURES, save, write_geotiff, write_ome_zarr
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader
from scipy import ndimage
from skimage.measure import label

import texpipe
from texpipe.io import maps
from texpipe.jobs import labelling

NOISE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(6, 96, 128)), (1, 5, 5))
PORES = np.quantile(NOISE, 0.75) < NOISE
STACK = np.where(PORES, 30, 130).astype(np.uint8) + TEXTURES["grass"][:96, :128] // 8
IMAGEJ = {"imagej": True, "resolution": (2, 2), "metadata": {"axes": "ZYX", "unit": "um", "spacing": 3}}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    root = tmp_path_factory.mktemp("stack")
    (root / "examples").mkdir()
    strokes = (PORES + 1) * (np.arange(96) % 12 < 2)[:, None] * (np.arange(6) % 4 == 1)[:, None, None]
    tifffile.imwrite(root / "examples/core.tif", STACK, **IMAGEJ)
    tifffile.imwrite(root / "examples/core_labels.tif", strokes.astype(np.uint8))
    tifffile.imwrite(root / "truth.tif", (PORES + 1).astype(np.uint8))
    (root / "examples/classes.csv").write_text("value,name,colour\n1,grain,#ffff00\n2,pore,#0000ff\n")
    options = {"objects": True, "outlines": True, "probabilities": True, "truth": root / "truth.tif"}
    return texpipe.segment(root / "examples", root / "examples/core.tif", effort="fast", **options)


def test_a_stack_comes_back_as_one_with_its_calibration(result):
    with tifffile.TiffFile(result.folder / "labels/core.tif") as file:
        labels = file.asarray()
        assert (file.series[0].axes, file.pages[0].resolution) == ("ZYX", (2, 2))
        assert (file.imagej_metadata["unit"], file.imagej_metadata["spacing"]) == ("um", 3)
    assert (labels == PORES).mean() > 0.98 and np.array_equal(result.labels(), labels)
    assert result.class_scores["recall"][1] == pytest.approx(labels[PORES].mean(), abs=1e-6)
    with h5py.File(result.folder / "probabilities/core.h5") as file:
        assert (file["probabilities"][()].argmax(axis=3) == labels).mean() > 0.99


def test_areas_per_slice_and_in_total_and_objects_across_slices(result):
    labels, pores = result.labels(), result.areas[result.areas["name"] == "pore"]
    assert pores["slice"].tolist() == [*"012345", "all"] and set(pores["volume_unit"]) == {"um^3"}
    np.testing.assert_allclose(pores["area"], np.append(labels.sum(axis=(1, 2)), labels.sum()) / 4)
    assert pores["volume"].iloc[-1] == labels.sum() * 0.75
    objects = result.objects[result.objects["name"] == "pore"]
    assert objects["volume"].tolist() == (np.bincount(label(labels).ravel())[1:] * 0.75).tolist()
    assert "Object sizes" in result.report.read_text()


def test_a_label_stack_and_its_outlines_are_a_perfect_truth(result, tmp_path):
    tifffile.imwrite(tmp_path / "core.tif", STACK, **IMAGEJ)
    for truth in ("labels", "outlines"):
        scores = texpipe.predict(result, tmp_path / "core.tif", truth=result.folder / truth).class_scores
        assert scores["iou"].tolist() == [1, 1]


def test_an_ome_time_series(result, tmp_path):
    size = {
        "PhysicalSizeX": 500,
        "PhysicalSizeXUnit": "nm",
        "PhysicalSizeY": 0.5,
        "PhysicalSizeZ": 3,
        "TimeIncrement": 7,
    }
    tifffile.imwrite(
        tmp_path / "a.ome.tif", STACK.reshape(2, 3, 96, 128), photometric="minisblack", metadata={"axes": "TZYX"} | size
    )
    found = texpipe.predict(result, tmp_path / "a.ome.tif", objects=True, unit="nm")
    with tifffile.TiffFile(found.folder / "labels/a.tif") as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        assert (file.series[0].axes, pixels["PhysicalSizeX"], pixels["PhysicalSizeZ"], pixels["TimeIncrement"]) == (
            "TZYX",
            0.5,
            3,
            7,
        )
        np.testing.assert_array_equal(file.asarray().reshape(STACK.shape), result.labels())
    totals = found.areas[found.areas["slice"] == "all"].groupby("time")["volume"].sum()
    assert totals.tolist() == found.objects.groupby("time")["volume"].sum().tolist() == [3 * 96 * 128 * 0.75e9] * 2


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr(result, tmp_path, version):
    write_ome_zarr(tmp_path / "in/a.ome.zarr", STACK[None], "czyx", [1, 3, 0.5, 0.5], version)
    found = texpipe.predict(result, tmp_path / "in", tmp_path / "out")
    location = parse_url(tmp_path / "out/labels/a.ome.zarr")
    (node, *_) = Reader(location)()
    np.testing.assert_array_equal(node.data[0], result.labels())
    assert node.metadata["coordinateTransformations"] == [[{"type": "scale", "scale": [3, 0.5, 0.5]}]]
    assert location.version == version and node.metadata["color"][1] == [0, 0, 1, 1]
    assert found.areas["volume"].equals(result.areas["volume"])
    again = texpipe.predict(result, tmp_path / "in", truth=tmp_path / "out/labels")
    assert again.class_scores["iou"].tolist() == [1, 1]


@pytest.fixture
def uncalibrated(result):
    model = texpipe.load(result.folder / "model.h5")
    model.pixel_size_ = None
    return model


def test_a_geotiff_keeps_its_place(uncalibrated, tmp_path):
    transform, is_gap = rasterio.Affine(10, 0, 5e5, 0, -10, 4e6), np.tri(96, 128, -60, bool)
    path = write_geotiff(tmp_path / "a.tif", STACK[0] * ~is_gap, "EPSG:32633", transform, nodata=0)
    found = texpipe.predict(uncalibrated, path, outlines=True, objects=True)
    with rasterio.open(found.folder / "labels/a.tif") as file:
        assert (file.crs, file.transform, file.nodata, file.compression.name) == (
            "EPSG:32633",
            transform,
            255,
            "deflate",
        )
        assert file.block_shapes == [(512, 512)] and file.colormap(1)[1] == (0, 0, 255, 255)
        labels = file.read(1)
    assert np.array_equal(labels == 255, is_gap) and found.areas["area"][1] == 100 * (labels == 1).sum()
    outlines = json.loads((found.folder / "outlines/a.geojson").read_text())
    shapes = [(each["geometry"], int(each["properties"]["class"] == "pore")) for each in outlines["features"]]
    np.testing.assert_array_equal(rasterio.features.rasterize(shapes, labels.shape, 255, transform=transform), labels)
    assert (
        outlines["crs"]["properties"]["name"].endswith("32633") and found.objects["map_x"].between(5e5, 5.0128e5).all()
    )


def test_a_tile_without_data_does_not_stop_a_batch(uncalibrated, tmp_path):
    for number in range(2):
        write_geotiff(tmp_path / f"{number}.tif", STACK[0] * number, "EPSG:32633", (10, 0, 5e5, 0, -10, 4e6), nodata=0)
    found = texpipe.predict(uncalibrated, tmp_path, objects=True, outlines=True)
    assert (found.labels(0) == -1).all() and found.areas["pixels"].sum() == STACK[0].size


def test_a_spacing_that_the_file_lacks_is_asked_for(result, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK[:2], **IMAGEJ | {"metadata": {"axes": "ZYX", "unit": "um"}})
    assert any("--slice-spacing" in line for line in texpipe.predict(result, tmp_path).summary)
    assert texpipe.predict(result, tmp_path, slice_spacing=4).areas["volume"][-2:].sum() == STACK[:2].size


def test_areas_on_the_globe_equal_those_in_an_equal_area_projection(uncalibrated, tmp_path):
    path = write_geotiff(tmp_path / "a.tif", STACK[0], "EPSG:4326", (0.01, 0, 10, 0, -0.01, 61))
    found = texpipe.predict(uncalibrated, path, objects=True)
    xs, ys = rasterio.warp.transform("EPSG:4326", "EPSG:6933", 10 + 0.01 * np.arange(97), 61 - 0.01 * np.arange(97))
    expected = (found.labels().sum(axis=1) * -np.diff(xs) * np.diff(ys)).sum()
    assert found.areas["area"][1] == pytest.approx(expected, rel=1e-6) and found.areas["unit"][1] == "m^2"
    assert found.objects.query("name == 'pore'")["area"].sum() == pytest.approx(expected, rel=1e-4)


def test_an_image_at_another_pixel_size_is_resampled_to_the_models(result, tmp_path):
    finer = STACK[2].repeat(3, axis=0).repeat(3, axis=1)
    tifffile.imwrite(tmp_path / "a.tif", finer, imagej=True, resolution=(6, 6), metadata={"unit": "um"})
    for found in (
        texpipe.predict(result, tmp_path / "a.tif"),
        texpipe.predict(result, save(tmp_path / "a.png", finer), pixel_size=1 / 6),
    ):
        labels = found.labels()
        assert np.array_equal(labels, labels[::3, ::3].repeat(3, axis=0).repeat(3, axis=1))
        assert (labels[::3, ::3] == result.labels()[2]).mean() > 0.99
        assert found.areas["area"].sum() == pytest.approx(96 * 128 / 4)
    with pytest.raises(texpipe.InputError, match="over 16 times"):
        texpipe.predict(result, tmp_path / "a.tif", pixel_size=100)


def test_a_huge_image_has_no_seams_and_resumes(result, tmp_path, monkeypatch):
    image = np.block([[STACK[2 * row + column] for column in range(2)] for row in range(3)])
    tifffile.imwrite(tmp_path / "a.tif", image, tile=(64, 64))
    whole = texpipe.predict(result, tmp_path / "a.tif", objects=True)
    monkeypatch.setattr(labelling, "LARGE", 1000)
    monkeypatch.setattr(labelling, "BLOCK", 192)
    label_block, calls = labelling._label_block, []

    def flaky(*arguments):
        calls.append(arguments[3])
        if len(calls) == 3:
            raise KeyboardInterrupt
        return label_block(*arguments)

    monkeypatch.setattr(labelling, "_label_block", flaky)
    with pytest.raises(KeyboardInterrupt):
        texpipe.predict(result, tmp_path / "a.tif", tmp_path / "out", objects=True)
    parts = texpipe.predict(result, tmp_path / "a.tif", tmp_path / "out", objects=True)
    assert len(calls) == 5 and np.array_equal(parts.labels(), whole.labels())
    pd.testing.assert_frame_equal(parts.objects, whole.objects)


def test_strokes_on_a_huge_image_are_read_with_their_surroundings_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(maps, "LARGE", 1000)
    image, strokes = np.tile(STACK[0], (32, 24)), np.zeros((3072, 3072), np.uint8)
    strokes[500:502, 400:600], strokes[2500, 2400:2500] = 1, 2
    for name, pixels in (("a.tif", image), ("a_labels.tif", strokes)):
        tifffile.imwrite(tmp_path / name, pixels, tile=(256, 256))
    examples = texpipe.read_examples(tmp_path, 0)
    assert [each.shape for each in examples.images] == [(386, 584), (385, 484)]
    for (_, _, window), pixels, labels in zip(examples.places, examples.images, examples.labels, strict=True):
        assert np.array_equal(pixels, image[window]) and np.array_equal(labels + 1, strokes[window])


def test_the_planes_of_a_stack_are_images_of_one_source(tmp_path):
    for number, (name, texture) in enumerate(list(TEXTURES.items())[:2] * 2):
        (tmp_path / name).mkdir(exist_ok=True)
        tifffile.imwrite(
            tmp_path / f"{name}/{number}.tif", texture[100 * number :][:48, :240].reshape(48, 5, 48).swapaxes(0, 1)
        )
    classified = texpipe.classify(tmp_path, descriptor="lpq")
    assert (classified.metrics["images"], classified.metrics["sources"]) == (20, 4)
    shutil.rmtree(tmp_path / "grass")
    assert texpipe.features(tmp_path, descriptor="lpq").table["path"][1].endswith("0.tif#1")
