"""The jobs through each interface, and what they reuse, keep and remember."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from helpers import (
    ROOT,
    TEXTURES,
    class_folders,
    crops,
    modification_times,
    read_rows,
    refused,
    save,
    succeed,
    texpipe_command,
)
from PIL import Image
from sklearn.metrics import jaccard_score, precision_score, recall_score

import texpipe
from texpipe import InputError
from texpipe.io.store import load_h5
from texpipe.jobs import inputs, labelling

TRUTH = np.repeat([0, 1], 48).astype(np.uint8)[None].repeat(64, axis=0)
COLOURS = np.array([[0, 0, 255], [255, 0, 0]], np.uint8)
QUICK = {"steps": 20}


def scene(start):
    brick, grass = (TEXTURES[name][start : start + 64, :96] for name in ("brick", "grass"))
    return np.where(TRUTH, grass // 2 + 120, brick // 2)


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    root = tmp_path_factory.mktemp("painted")
    for number in range(2):
        save(root / f"examples/images/{number}.png", scene(64 * number))
        save(root / f"examples/masks/{number}.png", COLOURS[TRUTH])
    (root / "examples/classes.csv").write_text("name,colour\nwall,#0000ff\nlawn,#ff0000\n")
    for number in range(3):
        save(root / f"scans/{number}.png", scene(128 + 64 * number))
    save(root / "truth.png", COLOURS[np.roll(TRUTH, 6, axis=1)])
    return root


@pytest.fixture(scope="module")
def segmented(painted):
    return texpipe.segment(
        painted / "examples", painted / "scans", painted / "out", truth=painted / "truth.png", **QUICK
    )


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return texpipe.classify(class_folders(tmp_path_factory.mktemp("samples")), descriptor="lpq")


def test_classes_keep_their_names_and_colours(segmented):
    assert segmented.classes.values.tolist() == [[0, "wall", "#0000ff", "#0000ff"], [1, "lawn", "#ff0000", "#ff0000"]]
    assert segmented.model.classes_.tolist() == ["#0000ff", "#ff0000"] and segmented.model.legend_[1].name == "lawn"
    overlay = np.asarray(Image.open(segmented.folder / "overlays/0.png")).astype(int)
    assert (overlay[:64, :30, 2] > overlay[:64, :30, 0] + 90).all()
    assert {(0, 0, 255), (255, 0, 0)} <= set(map(tuple, overlay[64:].reshape(-1, 3).tolist()))
    assert "background: #0000ff" in segmented.report.read_text() and "lawn" in segmented._repr_html_()


def test_class_scores_equal_scikit_learns(segmented):
    truth, labels = np.roll(TRUTH, 6, axis=1).ravel(), segmented.labels(1).ravel()
    rows = segmented.class_scores[2:4]
    assert rows["path"].str.endswith("1.png").all() and (labels == TRUTH.ravel()).mean() > 0.9
    for name, score in (("iou", jaccard_score), ("precision", precision_score), ("recall", recall_score)):
        np.testing.assert_allclose(rows[name], score(truth, labels, average=None), atol=1e-6)
    np.testing.assert_allclose(rows["dice"], 2 * rows["iou"] / (1 + rows["iou"]), atol=1e-5)
    np.testing.assert_allclose(rows["predicted_fraction"], segmented.areas["fraction"][2:4])


def test_its_own_maps_are_a_perfect_truth(segmented, painted):
    again = texpipe.predict(segmented, painted / "scans", truth=segmented.folder / "labels")
    assert (again.class_scores["iou"] == 1).all()


def published(folder):
    """Every result, with HDF5 files as their contents."""

    def content(path):
        return load_h5(path, "features", "classifier", "segmenter") if path.suffix == ".h5" else path.read_bytes()

    files = (path for path in folder.rglob("*") if path.is_file() and ".texpipe" not in path.parts)
    return {str(path.relative_to(folder)): content(path) for path in files}


@pytest.mark.parametrize("job", ["classify", "features", "segment", "predict"])
def test_python_the_command_and_snakemake_give_the_same_files(job, painted, segmented, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "profiles/default").mkdir(parents=True)
    (tmp_path / "profiles/default/config.yaml").write_text("dry-run: true")
    samples, mask = (
        class_folders(tmp_path / "samples", 32, 4),
        save(tmp_path / "mask.png", np.tri(32, k=20, dtype=np.uint8)),
    )
    arguments, settings = {
        "classify": ([samples], {"descriptor": "lpq", "mask": mask}),
        "features": ([samples], {"descriptor": "clbp", "tile": 16}),
        "segment": ([painted / "examples", painted / "scans"], {"margin": 2}),
        "predict": ([segmented.folder / "model.h5", painted / "scans"], {"pixel_size": 0.5}),
    }[job]
    getattr(texpipe, job)(*arguments, out="python", **settings, **QUICK)
    (tmp_path / "quick.yaml").write_text(json.dumps({"segment": QUICK, "mixer": {"widths": 9}}))
    command = [
        job,
        *arguments,
        "--config",
        "quick.yaml",
        *(f"--{name.replace('_', '-')}={value}" for name, value in settings.items()),
    ]
    monkeypatch.setattr(inputs, "_SHARD_IMAGES", 2 if job in ("segment", "predict") else 6)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    succeed(*command, "-o", "command")
    succeed(*command, "-o", "snakemake", "--", "--cores", "1")
    log = (tmp_path / "snakemake/.texpipe/logs/snakemake.log").read_text()
    assert log.count("rule label:") + log.count("rule describe:") == 2
    for name in ("command", "snakemake"):
        np.testing.assert_equal(published(tmp_path / name), published(tmp_path / "python"))


def test_stopping_early_or_losing_snakemakes_records_publishes_nothing_stale(tmp_path):
    command = ["features", class_folders(tmp_path / "in", count=1), "-o", out := tmp_path / "out", "--descriptor"]
    succeed(*command, "lpq")
    before = (out / "features.csv").read_bytes()
    for options in (["--touch"], ["--until", "describe"]):
        outcome = texpipe_command(*command, "clbp", "--", *options)
        assert "unchanged" in outcome.errors and not outcome.output and (out / "features.csv").read_bytes() == before
    shutil.rmtree(out / ".texpipe/.snakemake")
    succeed(*command, "clbp")
    assert len(read_rows(out / "features.csv")[0]) == 201


def test_new_images_and_another_clean_up_reuse_the_model(painted, segmented, tmp_path, monkeypatch):
    shutil.copytree(segmented.folder, out := tmp_path / "moved")
    monkeypatch.setattr(texpipe.TextureSegmenter, "fit", lambda *_: pytest.fail("It trained again."))
    arguments = painted / "examples", [painted / "scans", save(tmp_path / "new/a.png", scene(400))], out
    before = modification_times(out / "labels")
    assert len(texpipe.segment(*arguments, truth=painted / "truth.png", **QUICK).areas) == 8
    assert before.items() < modification_times(out / "labels").items()
    coarse = texpipe.segment(*arguments, min_region=5000, **QUICK)
    assert len(np.unique(coarse.labels())) == 1 and coarse.model.min_region == 5000
    assert (out / "earlier/1/scores.csv").exists() and "earlier" in coarse.summary[-1]


def test_an_unchanged_run_reads_no_image_and_says_the_same(painted, segmented, monkeypatch):
    monkeypatch.setattr(inputs, "content_digest", lambda _: pytest.fail("It read a file."))
    again = texpipe.segment(
        painted / "examples", painted / "scans", painted / "out", truth=painted / "truth.png", **QUICK
    )
    assert again.summary == segmented.summary and "Against the truth" in again.summary[-1]


def test_an_interrupted_predict_goes_on_where_it_was(painted, segmented, tmp_path, monkeypatch):
    label_one, seen = labelling._label_one, []

    def flaky(segmenter, sample, *others):
        seen.append(sample.path[-5])
        if len(seen) == 2:
            raise KeyboardInterrupt
        return label_one(segmenter, sample, *others)

    monkeypatch.setattr(labelling, "_label_one", flaky)
    with pytest.raises(KeyboardInterrupt):
        texpipe.predict(segmented, painted / "scans", tmp_path)
    assert texpipe.predict(segmented, painted / "scans", tmp_path).areas.equals(segmented.areas)
    assert seen == list("0112")


def test_results_of_files_that_have_moved_on_are_kept(segmented, tmp_path):
    inbox, out = tmp_path / "inbox", tmp_path / "out"
    save(inbox / "monday.png", scene(0))
    save(inbox / "scan.png", scene(64))
    first = published(texpipe.predict(segmented, inbox, out).folder)
    (inbox / "monday.png").unlink()
    save(inbox / "scan.png", scene(64)[:, ::-1])
    result = texpipe.predict(segmented, inbox, out)
    second = published(out)
    assert str(out / "earlier/1") in result.summary[-1] and len(result.areas) == 2
    assert second["labels/monday.png"] == first["labels/monday.png"]
    assert all(second[f"earlier/1/{name}"] == first[name] for name in ("areas.csv", "labels/scan.png", "report.html"))


@pytest.mark.parametrize("option", ["margin", "mask"])
def test_a_model_remembers_to_leave_out_the_data_bar(tmp_path, option):
    def with_bar(image, level):
        return np.vstack([image, np.random.default_rng(level).integers(level, size=(32, 48), dtype=np.uint8)])

    new = []
    for name, texture in TEXTURES.items():
        for number, crop in enumerate(crops(texture, 48, 7)):
            save(tmp_path / f"samples/{name}/{number}.png", with_bar(crop, 1))
        new.append(save(tmp_path / f"new/{name}.png", with_bar(texture[-48:, -48:], 255)))
    mask = save(tmp_path / "mask.png", with_bar(np.ones((48, 48), np.uint8), 1))
    result = texpipe.classify(
        tmp_path / "samples", descriptor="lpq", **{option: {"margin": (0, 0, 32, 0), "mask": mask}[option]}
    )
    bare = [texture[-48:, -48:] for texture in TEXTURES.values()]
    expected = result.model.predict_proba(bare, [np.ones((48, 48), bool)] * 3)
    np.testing.assert_allclose(result.model.predict_proba([*map(texpipe.read_image, new)]), expected, atol=1e-5)
    np.testing.assert_allclose(texpipe.predict(result, new).predictions["confidence"], expected.max(axis=1), atol=1e-5)
    whole = texpipe.predict(result, new, margin=0, mask="none").predictions
    assert not np.allclose(whole["confidence"], expected.max(axis=1), atol=1e-4)


def test_nodata_is_no_area(segmented, tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", scene(0).clip(1) * np.tri(64, 96, 40, np.uint8), extratags=[(42113, "s", 0, "0")]
    )
    result = texpipe.predict(segmented.model, tmp_path / "a.tif")
    assert result.areas["pixels"].sum() == np.tri(64, 96, 40).sum()
    np.testing.assert_array_equal(segmented.model.predict(texpipe.read_image(tmp_path / "a.tif")), result.labels())


def test_a_name_of_eighty_chinese_letters(segmented, tmp_path):
    result = texpipe.predict(segmented, save(tmp_path / f"{'岩' * 80}.png", scene(0)), probabilities=True)
    assert result.areas["labels"][0] == f"labels/{'岩' * 80}.png" and result.labels().shape == TRUTH.shape


def test_a_classifier_is_scored_against_a_sheet_or_folders(classifier, tmp_path):
    new = [save(tmp_path / f"new/{name}/{name}.png", texture[-96:, -96:]) for name, texture in TEXTURES.items()]
    assert texpipe.predict(classifier, tmp_path / "new", truth=tmp_path / "new").accuracy == 1
    (sheet := tmp_path / "truth.csv").write_text("path,label\nbrick.png,BRICK\ngrass.png,grass\ngravel.png,grass\n")
    result = texpipe.predict(classifier, new, truth=sheet)
    assert result.accuracy == pytest.approx(2 / 3) and "grass, taken for gravel" in result.report.read_text()
    sheet.write_text("path,label\nbrick.png,brik\n")
    with pytest.raises(InputError, match=r"(?s)grass.png: it needs exactly one label.*'brik' is none"):
        texpipe.predict(classifier, new, truth=sheet)


def test_a_test_folder_is_reported_on_and_not_trained_on(tmp_path):
    class_folders(tmp_path / "train")
    for name, texture in TEXTURES.items():
        save(tmp_path / f"test/{name}/new.png", texture[-96:, -96:])
    save(tmp_path / "test/brick/wrong.png", TEXTURES["grass"][-96:, :96])
    shutil.copy(tmp_path / "train/grass/0.png", tmp_path / "test/grass/leak.png")
    result = texpipe.classify(tmp_path, descriptor="lpq")
    assert (result.metrics["protocol"], result.accuracy, result.metrics["left_out"]) == ("test set", 0.75, 1)
    assert len(result.predictions) == 5 and len(texpipe.load_features(result.folder / "features.h5")[0]["paths"]) == 18


def test_so_is_that_of_a_set_with_maps(painted, tmp_path):
    shutil.copytree(painted / "examples", tmp_path / "train")
    save(tmp_path / "test/images/0.png", scene(300))
    save(tmp_path / "test/masks/0.png", COLOURS[1 - TRUTH])
    result = texpipe.segment(tmp_path, **QUICK)
    assert result.class_scores["iou"].max() < 0.1 and len(result.areas) == 2
    assert "texpipe segment" in refused("classify", tmp_path / "train", "-o", tmp_path / "out")


def test_examples_fit_the_estimators(painted, tmp_path):
    examples = texpipe.read_examples(class_folders(tmp_path, count=5))
    model = texpipe.TextureClassifier("lpq").fit(examples.images, examples.labels, examples.groups, examples.masks)
    assert model.classes_.tolist() == examples.names == list(TEXTURES)


def test_mistakes_in_python_name_their_remedy(painted):
    with pytest.raises(InputError, match="did you mean 'effort'"):
        texpipe.segment(painted / "examples", painted / "scans", efort="fast")
    with pytest.raises(InputError, match="For arrays"):
        texpipe.features([scene(0)])


def test_the_jobs_need_no_papers_and_change_no_setting_of_the_process(painted, tmp_path):
    shutil.copytree(ROOT / "texpipe", tmp_path / "texpipe", ignore=shutil.ignore_patterns("papers"))
    shutil.copytree(ROOT / "rules", tmp_path / "rules")
    shutil.copy(ROOT / "config.yaml", tmp_path)
    script = """
import os, sys, matplotlib, numpy, sklearn, torch, threadpoolctl
from PIL import Image
def state():
    return (dict(os.environ), Image.MAX_IMAGE_PIXELS, torch.get_num_threads(), torch.get_rng_state().tolist(),
            matplotlib.rcParams["text.parse_math"], numpy.random.get_state()[1].tolist(), numpy.geterr())
before = state()
import texpipe.cli
assert texpipe.__file__.startswith(os.getcwd())
for arguments in (["classify", sys.argv[1], "-o", "a"], ["segment", *sys.argv[2:], "-o", "b", "--set=segment.steps=5"]):
    try:
        texpipe.cli.main(arguments)
    except SystemExit as exit:
        assert not exit.code
assert state() == before and "snakemake" not in sys.modules
"""
    samples = class_folders(tmp_path / "samples", 32, 5)
    subprocess.run(
        [sys.executable, "-c", script, samples, painted / "examples", painted / "scans"], cwd=tmp_path, check=True
    )
