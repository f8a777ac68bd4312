"""Kills, interrupts and full disks. The long runs are opt-in: name them in TEXPIPE_SLOW_TESTS."""

import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import ROOT, TEXTURES, class_folders, read_rows, refused, save, succeed

from texpipe.io.store import load_h5

TEXPIPE = [sys.executable, "-m", "texpipe"]


def opt_in(name):
    return pytest.mark.skipif(
        name not in os.environ.get("TEXPIPE_SLOW_TESTS", ""), reason=f"TEXPIPE_SLOW_TESTS lacks '{name}'"
    )


def start(*arguments):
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
    log = output / ".texpipe/logs/train.log"
    for send, number in ((os.killpg, signal.SIGINT), (os.killpg, signal.SIGKILL), (os.kill, signal.SIGKILL)):
        log.unlink(missing_ok=True)
        process = start(*command)
        wait_until(log.exists, process)
        send(process.pid, number)
        errors = process.communicate()[1]
        assert "Traceback" not in errors and ("Interrupted" in errors) == (number == signal.SIGINT)
    succeed(*command)
    assert all((output / name).read_bytes() == (calm / name).read_bytes() for name in ("labels/scene.png", "areas.csv"))


@pytest.mark.parametrize(("mount_options", "message"), [("size=300k", "disk is full"), ("ro", "No permission")])
def test_a_full_or_read_only_disk_gets_a_clear_message(segment, tmp_path, mount_options, message):
    if subprocess.run(["sh", "-c", "unshare --mount true"], capture_output=True, check=False).returncode:
        pytest.skip("mounting a small disk needs root")
    (disk := tmp_path / "disk").mkdir()
    script = f'mount -t tmpfs -o {mount_options} none "$0" && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", script, disk, *TEXPIPE, *segment, "-o", disk / "out"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 2 and message in result.stderr and "Traceback" not in result.stderr, result.stderr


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
