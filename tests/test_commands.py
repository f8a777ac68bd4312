import json
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
import tifffile
from helpers import (
    REFERENCE,
    TEXTURES,
    class_folders,
    crops,
    modification_times,
    read_rows,
    refused,
    save,
    succeed,
)

import texpipe
from texpipe.descriptors.base import make_descriptor
from texpipe.io.images import read_picture
from texpipe.io.store import FORMAT_VERSION
from texpipe.jobs.ownership import lock_folder

ODD_NAMES = {"brick": "=1+{x} <b>é", "grass": "007", "gravel": "it's $a_b$"}


@pytest.fixture(scope="module")
def classified(tmp_path_factory):
    root = tmp_path_factory.mktemp("classify")
    examples = class_folders(root / "my {images}")
    for name, odd in ODD_NAMES.items():
        (examples / name).rename(examples / odd)
    save(examples / "007/colour.TIF", np.dstack([crops(TEXTURES["grass"], 60, 1, 40)[0]] * 3))
    save(examples / "007/<i>mislabelled.png", crops(TEXTURES["brick"], 48, 1, 50)[0])
    shutil.copy(examples / "007/0.png", examples / "007/copy.png")
    before = modification_times(examples)
    succeed("classify", examples, "-o", root / "out {1}")
    assert modification_times(examples) == before
    return examples, root / "out {1}"


def test_classify_writes_its_results(classified):
    _, output = classified
    rows, scores = read_rows(output / "predictions.csv"), json.loads((output / "metrics.json").read_text())
    assert list(rows[0])[:4] == ["path", "label", "predicted", "confidence"] and len(rows) == 21
    assert scores["accuracy"] == np.mean([row["label"] == row["predicted"] for row in rows]) > 0.8
    assert scores["interval"][0] < scores["accuracy"] < scores["interval"][1]
    assert (scores["protocol"], scores["sources"]) == ("grouped cross-validation", 20)
    assert texpipe.load(output / "model.h5").classes_.tolist() == sorted(ODD_NAMES.values())


def test_names_stay_text(classified):
    _, output = classified
    assert {row["label"] for row in read_rows(output / "predictions.csv")} == {
        "'=1+{x} <b>é",
        "007",
        "it's $a_b$",
    }
    page = (output / "report.html").read_text()
    assert "&lt;i&gt;mislabelled.png" in page and "<b>" not in page


def test_an_unchanged_job_computes_nothing(classified):
    examples, output = classified
    before = modification_times(output / ".texpipe/steps")
    (examples / "007/0.png").touch()
    succeed("classify", examples, "-o", output)
    assert modification_times(output / ".texpipe/steps") == before


def test_predict_agrees_with_python_and_loads_no_slow_library(classified, tmp_path):
    image = save(tmp_path / "in/a.png", TEXTURES["gravel"][-128:, -128:])
    model = classified[1] / "model.h5"
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "texpipe",
        "predict",
        model,
        image,
        "-o",
        tmp_path / "out",
    ]
    imported = {
        line.split("|")[-1].strip()
        for line in subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    }
    assert "numpy" in imported and not imported & {"torch", "snakemake", "matplotlib"}
    (row,) = read_rows(tmp_path / "out/predictions.csv")
    assert row["predicted"] == ODD_NAMES["gravel"]
    assert float(row["confidence"]) == pytest.approx(
        texpipe.load(model).predict_proba([texpipe.read_image(image)]).max(), abs=1e-5
    )


def test_every_problem_is_listed_and_earlier_results_stay(classified):
    examples, output = classified
    before, bad = modification_times(output), examples / "007/bad"
    save(bad / "small.png", TEXTURES["grass"][:5, :5])
    (bad / "cut.png").write_bytes((examples / "007/1.png").read_bytes()[:300])
    (bad / "empty.png").touch()
    tifffile.imwrite(bad / "nan.tif", np.full((32, 32), np.nan, np.float32))
    tifffile.imwrite(
        bad / "bands.tif", np.zeros((32, 32, 6), np.uint8), planarconfig="contig", photometric="minisblack"
    )
    save(bad / "clear.png", np.zeros((32, 32, 4), np.uint8))
    save(examples / "alone/only.png", crops(TEXTURES["brick"], 48, 1, 70)[0])
    message = refused("classify", examples, "-o", output)
    shutil.rmtree(bad)
    shutil.rmtree(examples / "alone")
    causes = {"small.png": "too small", "cut.png": "truncated", "empty.png": "empty", "nan.tif": "NaN"}
    causes |= {"bands.tif": "6 channels", "clear.png": "empty", "only.png": "lone"}
    for name, cause in causes.items():
        assert any(cause in line.partition(name)[2] for line in message.splitlines()), (name, message)
    assert modification_times(output) == before


def test_outputs_that_would_do_harm_are_refused(classified, tmp_path):
    examples, output = classified
    (tmp_path / "report.html").write_text("mine")
    assert "overlaps" in refused("classify", examples, "-o", examples / "out")
    assert "overlaps" in refused("classify", examples, "-o", examples.parent)
    assert "would be overwritten" in refused("classify", examples, "-o", tmp_path)
    assert "would be overwritten" in refused("demo", "-o", tmp_path)
    assert "another job" in refused("features", examples, "-o", output)
    assert "another job" in refused("classify", class_folders(tmp_path / "other"), "-o", output)
    with lock_folder(output / ".texpipe"):
        assert "Another run" in refused("classify", examples, "-o", output)
    assert (tmp_path / "report.html").read_text() == "mine" and not (examples / "out").exists()


def test_a_failing_job_leaves_the_published_results(classified):
    examples, output = classified
    before = (output / "model.h5").read_bytes()
    assert "widths" in refused("classify", examples, "-o", output, "--set", "classify.descriptor_settings.widths=[0]")
    assert (output / "model.h5").read_bytes() == before


def test_one_photograph_per_class_is_split_by_area_and_a_data_bar_left_out(tmp_path):
    lines = ["Path;Label"]
    for index, (name, texture) in enumerate(TEXTURES.items()):
        save(tmp_path / f"{name}.png", np.vstack([texture[:256], np.full((64, 512), 100 * index, np.uint8)]))
        lines.append(f"{name}.png;{name}")
    (tmp_path / "sheet.csv").write_text("\n".join(lines))
    succeed("classify", tmp_path / "sheet.csv", "-o", tmp_path / "out", "--margin", "0,0,64,0", "--tile", "64")
    scores, rows = (
        json.loads((tmp_path / "out/metrics.json").read_text()),
        read_rows(tmp_path / "out/predictions.csv"),
    )
    assert scores["protocol"] == "area split" and scores["accuracy"] > 0.9
    assert len(rows) == 3 * 4 * 8 and max(int(row["top"]) for row in rows) == 192


def test_features_equal_the_descriptors(tmp_path):
    examples = class_folders(tmp_path / "in", count=1)
    succeed("features", examples, "-o", tmp_path / "out", "--descriptor", "mixer")
    expected = texpipe.Mixer().transform([texture[:48, :48] for texture in TEXTURES.values()])
    with h5py.File(tmp_path / "out/features.h5") as file:
        np.testing.assert_allclose(file["features"], expected, rtol=1e-6)
    np.testing.assert_allclose(
        [list(map(float, list(row.values())[1:])) for row in read_rows(tmp_path / "out/features.csv")],
        expected,
        rtol=1e-6,
    )


def test_segment_from_scribbles_then_predict(tmp_path):
    truth = np.repeat([1, 2], 80).astype(np.uint8)[None].repeat(128, axis=0)
    image = np.where(truth == 1, TEXTURES["brick"][:128, :160], TEXTURES["grass"][:128, :160])
    save(tmp_path / "examples/images/a.png", image)
    save(tmp_path / "examples/labels/a.png", truth * (np.arange(128) % 20 < 2)[:, None])
    for folder in ("x", "y"):
        save(tmp_path / f"in/{folder}/{{a}}.png", image)
    options = [
        "--truth",
        save(tmp_path / "truth.png", truth),
        "--pixel-size",
        "0.5",
        "--margin",
        "0,0,8,0",
        "--probabilities",
    ]
    command = [
        "segment",
        tmp_path / "examples",
        tmp_path / "in",
        "-o",
        (out := tmp_path / "out"),
        "--set",
        "segment.steps=60",
        *options,
    ]
    assert "--unlabelled 0" in refused(*command)
    succeed(*command, "--unlabelled", "0")

    assert read_rows(out / "classes.csv") == [
        {"index": "0", "name": "1", "colour": "#0072b2", "value": "1"},
        {"index": "1", "name": "2", "colour": "#e69f00", "value": "2"},
    ]
    first, _ = sorted((out / "labels").iterdir())
    labels, kept = (picture := read_picture(first)).pixels, picture.opaque
    assert kept[:120].all() and not kept[120:].any()
    accuracy = (labels + 1 == truth)[:120].mean()
    assert accuracy > 0.9 and float(read_rows(out / "scores.csv")[0]["CO"]) == pytest.approx(100 * accuracy, abs=1e-3)
    assert float(read_rows(out / "areas.csv")[0]["area"]) == (labels == 0).sum() / 4
    with h5py.File(out / "probabilities" / f"{first.stem}.h5") as file:
        np.testing.assert_allclose(file["probabilities"][()].sum(axis=2), kept, atol=1e-5)
    assert texpipe.read_image(out / "overlays" / first.name).shape[0] > 128

    succeed("predict", out / "model.h5", tmp_path / "in", "-o", tmp_path / "again", *options)
    for name in ("areas.csv", "scores.csv", f"labels/{first.name}"):
        assert (tmp_path / "again" / name).read_bytes() == (out / name).read_bytes()


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("kind", ["classifier", "segmenter"])
def test_models_of_every_format_still_open(kind, version):
    model, images = (
        texpipe.load(REFERENCE / f"format{version}/{kind}.h5"),
        [texture[-96:, -96:] for texture in TEXTURES.values()],
    )
    probabilities = (
        model.predict_proba(images) if kind == "classifier" else model.predict_proba(np.hstack(images))[::16, ::16]
    )
    np.testing.assert_allclose(probabilities, np.load(REFERENCE / f"format{version}/{kind}.npy"), atol=2e-3)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_feature_files_of_every_format_still_open(version):
    arrays, settings = texpipe.load_features(REFERENCE / f"format{version}/features.h5")
    descriptor = make_descriptor(settings["descriptor"], settings["descriptor_settings"], "cpu")
    np.testing.assert_allclose(
        arrays["features"][0], descriptor.transform([TEXTURES["brick"][:48, :48]])[0], rtol=1e-2, atol=1e-2
    )
    assert arrays["labels"][0] == "brick"


@pytest.mark.parametrize(
    ("damage", "message"),
    [("cut", "damaged"), ("flip", "damaged"), ("newer", "Upgrade texpipe"), ("kind", "is a features file")],
)
def test_unusable_models_get_a_clear_message(tmp_path, damage, message):
    path = shutil.copy(
        REFERENCE / f"format1/{'features' if damage == 'kind' else 'classifier'}.h5", tmp_path / "model.h5"
    )
    content = bytearray(path.read_bytes())
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] += FORMAT_VERSION * (damage == "newer")
        content[file["features" if damage == "kind" else "discriminant/weights"].id.get_chunk_info(0).byte_offset] ^= 1
    if damage in ("cut", "flip"):
        path.write_bytes(content[: len(content) // 2 if damage == "cut" else None])
    assert message in refused("predict", path, save(tmp_path / "in/a.png", TEXTURES["brick"]), "-o", tmp_path / "out")
