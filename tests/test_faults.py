"""Kills, interrupts and full disks. The long runs are opt-in: name them in TEXPIPE_SLOW_TESTS."""

import os
import random
import shutil
import signal
import struct
import subprocess
import sys
import time
import zlib

import h5py
import numpy as np
import psutil
import pytest
from helpers import REFERENCE, ROOT, TEXTURES, class_folders, read_rows, refused, save, succeed

from texpipe import InputError
from texpipe.io.store import load_h5, save_h5

TEXPIPE = [sys.executable, "-m", "texpipe"]


def opt_in(name):
    return pytest.mark.skipif(
        name not in os.environ.get("TEXPIPE_SLOW_TESTS", ""), reason=f"TEXPIPE_SLOW_TESTS lacks '{name}'"
    )


def start(*arguments):
    # A shell's background job ignores SIGINT, and so would its children, unless it has a handler.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return subprocess.Popen([*TEXPIPE, *map(str, arguments)], stderr=subprocess.PIPE, text=True, start_new_session=True)


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)


@pytest.fixture
def segment(tmp_path):
    scene = save(tmp_path / "scene.png", np.hstack([texture[-64:, -64:] for texture in TEXTURES.values()]))
    return ["segment", class_folders(tmp_path / "examples", 64, 1), scene, "--set", "segment.steps=20"]


def test_after_ctrl_c_or_a_kill_the_same_command_finishes_alike(segment, tmp_path):
    succeed(*segment, "-o", calm := tmp_path / "calm")
    command = [*segment, "-o", output := tmp_path / "out"]
    lock = output / ".texpipe/.lock"
    for send, number, options in (
        (os.killpg, signal.SIGINT, []),
        (os.killpg, signal.SIGKILL, []),
        (os.kill, signal.SIGTERM, ["--", "--cores", "1"]),
        (os.kill, signal.SIGKILL, ["--", "--cores", "1"]),
    ):
        for path in [lock, *output.glob(".texpipe/logs/*.log")]:
            path.unlink(missing_ok=True)
        process = start(*command, *options)
        wait_until((lambda: any(output.glob(".texpipe/logs/train*"))) if options else lock.exists, process)
        others = psutil.Process(process.pid).children(recursive=True)
        send(process.pid, number)
        errors = process.communicate()[1]
        assert "Traceback" not in errors and ("Interrupted" in errors) == (number != signal.SIGKILL)
        _, alive = psutil.wait_procs(others, timeout=5)
        assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive) and not (output / "areas.csv").exists()
    succeed(*command)
    assert all((output / name).read_bytes() == (calm / name).read_bytes() for name in ("labels/scene.png", "areas.csv"))


@pytest.mark.parametrize(("mount_options", "message"), [("size=300k", "disk is full"), ("ro", "No permission")])
def test_a_full_or_read_only_disk_gets_a_clear_message(tmp_path, mount_options, message):
    if subprocess.run(["sh", "-c", "unshare --mount true"], capture_output=True, check=False).returncode:
        pytest.skip("mounting a small disk needs root")
    (disk := tmp_path / "disk").mkdir()
    script = f'mount -t tmpfs -o {mount_options} none "$0" && exec "$@"'
    predict = [
        "predict",
        REFERENCE / "format1/segmenter.h5",
        save(tmp_path / "a.png", TEXTURES["brick"]),
        "--probabilities",
    ]
    command = ["unshare", "--mount", "sh", "-c", script, disk, *TEXPIPE, *predict, "-o", disk / "out"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 2 and message in result.stderr and "Traceback" not in result.stderr, result.stderr


def test_an_image_that_does_not_fit_in_memory_gets_a_message(tmp_path):
    content = bytearray(save(tmp_path / "a.png", np.zeros((8, 8, 3), np.uint8)).read_bytes())
    content[16:24] = struct.pack(">II", 19000, 19000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    command = [
        "sh",
        "-c",
        'ulimit -v 1500000; exec "$@"',
        "sh",
        *TEXPIPE,
        "features",
        tmp_path / "a.png",
        "-o",
        tmp_path / "out",
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 2 and "a.png: there is not enough memory" in result.stderr, result.stderr


def test_a_flipped_bit_anywhere_is_named_or_harmless(tmp_path):
    arrays, settings = {"names": ["oak", "ash"], "weights": np.arange(9.0), "knee": 0.5}, {"tile": 64}
    save_h5(path := tmp_path / "model.h5", "features", arrays, settings)
    content = path.read_bytes()
    for position in [
        *range(0, 1100, 7),
        content.index(b"oak"),
        content.index(b"64}"),
        content.index(struct.pack("d", 0.5)),
    ]:
        path.write_bytes(content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :])
        try:
            np.testing.assert_equal(load_h5(path, "features"), (arrays, settings))
        except InputError as error:
            assert "model.h5" in str(error) and "damaged" in str(error)


def test_a_file_that_is_open_elsewhere_is_not_called_damaged(tmp_path):
    save_h5(path := tmp_path / "a.h5", "features", {"a": [1]})
    for mode in ("r", "r+"):
        with h5py.File(path, mode):
            assert load_h5(path, "features")[0]["a"] == 1


@pytest.mark.parametrize("pattern", ["ledger.json", "steps/check-*/done.json"])
def test_damaged_records_are_named(tmp_path, pattern):
    command = ["features", class_folders(tmp_path / "in", count=1), "-o", tmp_path / "out", "--descriptor"]
    succeed(*command, "lpq")
    (record,) = (tmp_path / "out/.texpipe").glob(pattern)
    record.write_bytes(record.read_bytes()[:20])
    assert f"{record} is damaged" in refused(*command, "clbp")


def test_compiled_code_follows_the_file_that_it_calls_and_needs_no_writable_folder(tmp_path):
    head = "from texpipe.core.compiled import compiled\n"
    (tmp_path / "outer.py").write_text(f"{head}from inner import inner\n@compiled\ndef outer(): return inner()")

    def result(value, **variables):
        (tmp_path / "inner.py").write_text(f"{head}@compiled\ndef inner(): return {value}")
        command = [sys.executable, "-B", "-c", "from outer import outer; print(outer())"]
        return int(subprocess.check_output(command, cwd=tmp_path, env=os.environ | variables))

    assert (result(1), result(2)) == (1, 2) and list(tmp_path.glob("__pycache__/*.nbi"))
    shutil.rmtree(tmp_path / "__pycache__")
    (tmp_path / "__pycache__").touch()
    assert result(3, XDG_CACHE_HOME=os.devnull, HOME=os.devnull) == 3


def test_an_image_replaced_by_an_older_one_or_added_deep_down_is_noticed(tmp_path):
    images, output = class_folders(tmp_path / "in", count=1), tmp_path / "out"

    def features():
        succeed("features", images, "-o", output)
        return load_h5(output / "features.h5", "features")[0]["features"]

    before = features()
    os.utime(save(images / "brick/0.png", TEXTURES["grass"][:48, :48]), (0, 0))
    assert np.array_equal(features()[0], before[1])
    save(images / "gravel/deep/1.png", TEXTURES["brick"][:48, :48])
    assert np.array_equal(features()[3], before[0])
    (output / "features.csv").write_text("my notes")
    assert "has been changed" in refused("features", images, "-o", output)


def results_of(output):
    """Every table without its timings, and every label map."""
    tables = {
        path.name: [row | {"milliseconds": ""} for row in read_rows(path)] for path in output.glob("tables/*.csv")
    }
    paths = sorted(output.glob("work/ewt/*/*/refined.h5"))
    assert len(tables) == 9 and len(paths) == 2
    return tables, [labels.tolist() for path in paths for labels in load_h5(path, "labels")[0].values()]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    succeed("demo", "-o", output := tmp_path_factory.mktemp("undisturbed"))
    return results_of(output)


@opt_in("kills")
def test_twenty_kills_across_all_stages(undisturbed, tmp_path):
    moments, log = random.Random(0), tmp_path / "out/logs/snakemake.log"
    command = ["demo", "-o", tmp_path / "out", "--set", "mixer.shard_size=500"]
    for _ in range(20):
        log.unlink(missing_ok=True)
        process = start(*command)
        # Each run must get further by itself before it is killed in turn.
        wait_until(lambda: log.exists() and log.read_text().count("Finished jobid") >= 2, process)
        time.sleep(moments.uniform(0, 1.5))
        assert process.poll() is None
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    succeed(*command)
    assert results_of(tmp_path / "out") == undisturbed


@opt_in("slurm")
def test_slurm_gives_the_local_results(undisturbed, tmp_path):
    command = [
        ROOT / "tests/with_slurm.sh",
        *TEXPIPE,
        "demo",
        "-o",
        tmp_path,
        "--",
        "--profile",
        "slurm",
        "--cores",
        "2",
    ]
    subprocess.run(command, check=True, timeout=3000)
    assert "SLURM jobid" in (tmp_path / "logs/snakemake.log").read_text()
    assert results_of(tmp_path) == undisturbed


@opt_in("slurm")
def test_every_job_runs_on_slurm_with_a_relative_output(segment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples, scene = class_folders(tmp_path / "samples").name, segment[2]
    jobs = {
        "classify": (["classify", samples], "predictions.csv"),
        "features": (["features", samples], "features.csv"),
        "segment": (segment, "areas.csv"),
        "predict": (["predict", "segment/model.h5", scene], "areas.csv"),
    }
    for name, (command, table) in jobs.items():
        succeed(*command, "-o", name)
        options = ["-o", f"{name} on slurm", "--", "--profile", "slurm", "--cores", "1"]
        subprocess.run([ROOT / "tests/with_slurm.sh", *TEXPIPE, *map(str, command), *options], check=True, timeout=900)
        assert "SLURM jobid" in (tmp_path / f"{name} on slurm/.texpipe/logs/snakemake.log").read_text()
        assert read_rows(tmp_path / f"{name} on slurm" / table) == read_rows(tmp_path / name / table)


@opt_in("slurm")
def test_sigterm_cancels_the_slurm_jobs(segment, tmp_path):
    script = """"$@" & launcher=$!
    until squeue --noheader --states=RUNNING | grep -q .; do sleep 0.2; done
    kill $launcher; wait $launcher; sleep 2; squeue --noheader --states=all --format=%T"""
    command = [
        *TEXPIPE,
        *map(str, segment[:3]),
        "--effort=best",
        "-o",
        tmp_path / "out",
        "--",
        "--profile=slurm",
        "--cores=1",
    ]
    states = subprocess.check_output(
        [ROOT / "tests/with_slurm.sh", "sh", "-c", script, "sh", *command], text=True, timeout=300
    )
    assert set(states.split()) in ({"CANCELLED"}, {"COMPLETING"})
