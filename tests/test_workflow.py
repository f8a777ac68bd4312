"""The papers' workflow, on one demo run that the tests share."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from helpers import ROOT, TEXTURES, modification_times, read_rows, refused, save, succeed

import texpipe
from texpipe.papers.datasets.benchmarks import cut_tiles


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    output = tmp_path_factory.mktemp("demo") / "my results"
    assert f"Report: {output / 'report.html'}" in succeed("demo", "-o", output)
    return output


def planned(*arguments, folder=ROOT):
    """The jobs of a dry run, counted by rule. `folder` holds the package and workflow to use."""
    command = [sys.executable, "-m", "texpipe", *map(str, arguments), "--", "--dry-run", "--quiet", "rules"]
    environment = os.environ | {"PYTHONPATH": str(folder)}
    result = subprocess.run(command, capture_output=True, text=True, check=True, cwd=folder, env=environment)
    counts = dict(re.findall(r"^(\w+) +(\d+)$", result.stdout + result.stderr, re.MULTILINE))
    return {rule: int(count) for rule, count in counts.items() if rule not in ("all", "total", "page")}


def test_the_workflow_gives_what_the_library_gives(demo):
    tiles = np.concatenate([cut_tiles(texture[..., None], 24) for texture in TEXTURES.values()])
    labels = np.repeat([0, 1, 2], len(tiles) // 3)
    accuracy = 100 * (texpipe.leave_one_out_lda(texpipe.Mixer((9, 19)).transform(list(tiles)), labels) == labels).mean()
    row = read_rows(demo / "tables/mixer_table1.csv")[0]
    assert (row["embedded"], row["outex13"], row["average"]) == (f"{accuracy:.1f}", "not run", "not run")


def test_tables_name_their_budget_and_keep_stand_ins_apart(demo):
    for name, methods in (("ewt_table1", 14), ("ewt_table2", 11), ("ewt_table3", 12), ("ewt_table4", 10)):
        computed = [row for row in read_rows(demo / f"tables/{name}.csv") if row["source"] == "computed"]
        assert len(computed) == methods
        assert all(
            "stand-in" in row["dataset"] and (row["budget"], row["problems"]) == ("smoke", "1") for row in computed
        )
        assert (
            "smoke" in (demo / f"tables/{name}.tex").read_text() and "smoke" in (demo / f"tables/{name}.md").read_text()
        )


def test_table2_sets_computed_rivals_beside_the_published_ones(demo):
    tiles = np.concatenate([cut_tiles(texture[..., None], 24) for texture in TEXTURES.values()])
    labels = np.repeat([0, 1, 2], len(tiles) // 3)
    accuracy = 100 * (texpipe.leave_one_out_lda(texpipe.SST().transform(list(tiles)), labels) == labels).mean()
    ours, theirs = (row for row in read_rows(demo / "tables/mixer_table2.csv") if row["method"] == "SST")
    assert (ours["source"], ours["embedded"], ours["features"]) == ("computed", f"{accuracy:.1f}", "126")
    assert float(ours["milliseconds"]) > 0 and (theirs["source"], theirs["outex13"]) == ("published", "96.8")


def test_no_job_uses_more_memory_than_it_asks_for(demo):
    records = {path: json.loads(path.read_text()) for path in (demo / "provenance").rglob("*.json")}
    assert len(records) > 50
    assert not [path for path, each in records.items() if each["used"]["memory_mb"] > each["requested"]["memory_mb"]]


def test_the_report_is_self_contained(demo):
    sources = re.findall(r'src="(.{5})', (demo / "report.html").read_text())
    assert sources == ["data:"] * len(list((demo / "figures").iterdir())) and len(sources) == 12


def test_results_record_what_made_them(demo):
    record = json.loads((demo / "provenance/work/ewt/embedded/1/ewt_fcnt/network.h5.json").read_text())
    bank = json.loads((demo / "provenance/work/ewt/embedded/1/bank.h5.json").read_text())
    assert record["inputs"]["work/ewt/embedded/1/bank.h5"] == bank["sha256"]
    assert record["settings"]["seed"] == 0 and record["versions"]["torch"] and record["device"] in ("cpu", "cuda")


def test_a_second_run_does_nothing_on_any_core_count(demo):
    before = modification_times(demo / "tables")
    assert "up to date" in succeed("demo", "-o", demo, "--", "--cores", "1")
    assert modification_times(demo / "tables") == before
    assert "Nothing to be done" in (demo / "logs/snakemake.log").read_text()


def test_one_stage_reruns_alone_and_says_so(demo, tmp_path):
    shutil.copytree(demo, tmp_path / "copy")
    output = succeed("demo", "-o", tmp_path / "copy", "--", "--forcerun", "ewt_merge", "--until", "ewt_merge")
    assert output.startswith("Ran: ewt_merge (2).") and "Report" not in output
    assert "old results as new" in refused("demo", "-o", tmp_path / "copy", "--", "--touch")


def test_a_new_width_computes_only_itself_and_its_pairs(demo):
    jobs = planned("demo", "-o", demo, "--set", "mixer.widths=[9, 19, 29, 39]")
    assert jobs == {"mixer_describe": 2, "mixer_branches": 1, "mixer_fused": 3, "table": 2, "mixer_figure": 2}


def test_a_changed_setting_reruns_only_what_follows_it(demo):
    shutil.rmtree(demo / ".snakemake")
    assert planned("demo", "-o", demo, "--set", "ewt.refinement=0.01") == {
        "ewt_score": 2,
        "table": 5,
        "ewt_figures": 2,
    }
    assert not list(demo.glob("work/ewt/*/*/features*.h5"))
    assert planned("demo", "-o", demo, "--set", "ewt.budgets.smoke.cache_gb=0") == {}
    jobs = planned("demo", "-o", demo, "--set", "ewt.grey_energy.window=3")
    # The five networks on energies. Signed coefficients take no window.
    assert (jobs["ewt_cache"], jobs["ewt_train"], jobs["ewt_predict"]) == (1, 5, 1) and "ewt_detect" not in jobs


def test_changed_code_reruns_its_stages_and_a_reinstall_or_comment_nothing(demo, tmp_path):
    for name in ("texpipe", "rules", "workflow_scripts", "envs", "profiles"):
        shutil.copytree(
            ROOT / name,
            tmp_path / name,
            copy_function=shutil.copy,
            ignore=shutil.ignore_patterns("__pycache__"),
        )
    for name in ("Snakefile", "config.yaml"):
        shutil.copy(ROOT / name, tmp_path)
    network = tmp_path / "texpipe/papers/ewt/networks/pspnet.py"
    network.write_text(network.read_text() + "# A comment.\n")
    assert planned("demo", "-o", demo, folder=tmp_path) == {}
    network.write_text(network.read_text().replace("0.4 *", "0.5 *"))
    jobs = planned("demo", "-o", demo, folder=tmp_path)
    assert jobs == {
        "ewt_train": 4,
        "ewt_predict": 2,
        "ewt_score": 2,
        "table": 5,
        "ewt_figures": 2,
    }


def test_missing_sets_are_explained_and_picked_up_later(tmp_path):
    (data := tmp_path / "data").mkdir()
    options = ["-o", tmp_path / "out", "--data", data, "--set", "mixer.best_widths=9", "--set", "mixer.rivals=[]"]
    succeed("reproduce", "mixer_table2", *options)
    row = read_rows(tmp_path / "out/tables/mixer_table2.csv")[0]
    assert (row["source"], row["mbt"]) == ("computed", "not run") and float(row["embedded"]) > 90
    assert f"usherbrooke.ca/, and put the archive or its files in {data / 'mbt'}" in refused(
        "reproduce", "mbt", *options
    )
    assert "was asked for, but is not there" in refused("reproduce", "curet", *options, "--", "--dry-run")
    assert "Unknown target" in refused("reproduce", "tabel", *options)
    save(data / "mbt/a.png", TEXTURES["brick"])
    assert planned("reproduce", "mixer_table2", *options)["mixer_describe"] == 4
    assert "expected 154 classes" in refused("reproduce", "mixer_table2", *options)


def test_plain_snakemake_checks_its_config(tmp_path):
    command = [
        sys.executable,
        "-m",
        "snakemake",
        "--cores",
        "all",
        "--config",
        f"output={tmp_path}",
        "devcie=cpu",
    ]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode and "did you mean 'device'" in result.stderr and "Traceback" not in result.stderr


def test_the_paper_budget_plans_every_problem(data, tmp_path):
    jobs = planned("reproduce", "ewt", "-o", tmp_path, "--data", data, "--set", "ewt.budget=paper")
    assert (jobs["problem"], jobs["ewt_train"]) == (3 * 100 + 20 + 20, 3 * 100 * 11 + 20 * 9 + 20 * 8)


def test_the_standard_budget_runs_the_minor_networks_on_fewer_problems(data, tmp_path):
    jobs = planned("reproduce", "ewt", "-o", tmp_path, "--data", data, "--set", "ewt.datasets=uiuc_plain")
    assert (jobs["problem"], jobs["ewt_train"], jobs["ewt_baselines"]) == (10, 10 * 5 + 2 * 6, 10)


def test_the_headline_cell_of_outex13(data, tmp_path):
    settings = ["--set=mixer.datasets=outex13", "--set=mixer.rivals=lpq"]
    succeed("reproduce", "mixer_table2", "-o", tmp_path, "--data", data, *settings)
    rows = read_rows(tmp_path / "tables/mixer_table2.csv")
    assert [row["outex13"] for row in rows if row["source"] == "computed"] == ["97.8", "80.1"]


def test_the_prague_submission(data, tmp_path):
    settings = ["ewt.budget=smoke", "ewt.networks=fcnt", "ewt.inputs=pixels", "ewt.datasets=prague_grey"]
    settings += ["ewt.budgets.smoke.prague_problems=2", "ewt.baselines=texpipe"]
    succeed(
        "reproduce",
        "ewt_submissions",
        "figures/ewt_prague_grey-worst.png",
        "-o",
        tmp_path,
        "--data",
        data,
        *(f"--set={each}" for each in settings),
    )
    with zipfile.ZipFile(tmp_path / "submissions/prague_grey/fcnt.zip") as archive:
        assert archive.namelist() == ["data.xml", "seg1_1_1.png", "seg10_1_1.png"]
        labels = texpipe.read_image(archive.extract("seg1_1_1.png", tmp_path))
    assert labels.shape == (512, 512) and set(np.unique(labels)) <= {0, 1, 2}
    scores = json.loads((tmp_path / "work/ewt/prague_grey/1/scores.json").read_text())
    assert scores[-1]["method"].startswith("texpipe") and scores[-1]["CO"] > 90
