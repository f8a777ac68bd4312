import ast
import subprocess
import sys
import tomllib
from types import SimpleNamespace

import pytest
import yaml
from helpers import ROOT

from texpipe import InputError
from texpipe.papers.settings import Budgets
from texpipe.workflow import code_hash, params
from texpipe.workflow.config import parse_assignment
from texpipe.workflow.reproduction import Config, load_config

LAYERS = [
    {"cli", "__main__"},
    {"paint"},
    {"workflow"},
    {"jobs"},
    {"papers"},
    {"report"},
    {"classification", "segmentation", "detection"},
    {"measurement"},
    {"descriptors", "curvelet", "backbones"},
    {"io"},
    {"core"},
    {"version", "__init__"},
]


def dotted_keys(mapping):
    return {
        f"{key}.{inner}"
        for key, value in mapping.items()
        for inner in (dotted_keys(value) if isinstance(value, dict) and value else [""])
    }


def test_the_standard_budget_caches_all_features_of_any_usual_bank():
    """A mosaic that is not cached costs a whole transform for each small crop, which takes a hundred times as long."""
    budget, channels = Budgets().standard, 200
    assert 2 * channels * budget.mosaics * budget.largest_mosaic**2 <= 1e9 * budget.cache_gb


def test_config_yaml_states_every_default():
    written = yaml.safe_load((ROOT / "config.yaml").read_text())
    assert Config.checked(written) == Config()
    assert dotted_keys(written) == dotted_keys(Config().model_dump())


def test_the_conda_environment_lists_the_packages_dependencies():
    required = set(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    listed = set(yaml.safe_load((ROOT / "envs/texpipe.yaml").read_text())["dependencies"][-1]["pip"])
    assert {each.partition(">")[0] for each in required - listed} == {
        "snakemake",
        "typer",
        "torch",
        "starlette",
        "uvicorn",
    }


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("mixer.widht=3", "unknown key 'widht'; did you mean 'widths'"),
        ("ewt.budgets.paper.step=3", "did you mean 'steps'"),
        ("mixer.datasets=[usptx]", "did you mean 'usptex'"),
        ("mixer.patch_size=4", "mixer.patch_size: must be odd"),
        ("region.margin=1,2", "four"),
        ("seed", "key.sub=value"),
    ],
)
def test_mistakes_name_their_remedy(assignment, message):
    with pytest.raises(InputError, match=message):
        load_config([parse_assignment(assignment)])


def test_overrides_keep_their_neighbours_and_convert_types():
    layers = [
        *map(parse_assignment, ["ewt.colour_energy.ridge=1e-3", "mixer.widths=9", "segment.unlabelled=#ff0000"]),
        {"data": None},
    ]
    config = load_config(layers)
    assert (config.ewt.colour_energy.ridge, config.ewt.colour_energy.window) == (0.001, 19)
    assert (config.mixer.widths, config.segment.unlabelled) == ((9,), "#ff0000")


def test_imports_run_one_way():
    depth = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    # Each may be imported only down to this package.
    lowest = {"snakemake": "workflow", "matplotlib": "report"}
    for path in (ROOT / "texpipe").rglob("*.py"):
        package = path.relative_to(ROOT / "texpipe").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            modules = [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            for module in modules + [alias.name for alias in (node.names if isinstance(node, ast.Import) else ())]:
                if module.startswith("texpipe."):
                    assert depth[module.split(".")[1]] >= depth[package], f"{path} imports {module}"
                assert depth[package] <= depth[lowest.get(module.split(".")[0], "version")], f"{path} imports {module}"
                assert package != "jobs" or not module.startswith("texpipe.papers"), path


@pytest.mark.parametrize(
    ("device", "is_local", "expected"), [("auto", True, 1), ("auto", False, 0), ("cuda", False, 1), ("cpu", True, 0)]
)
def test_a_card_in_this_machine_makes_no_cluster_job_ask_for_one(monkeypatch, device, is_local, expected):
    monkeypatch.setattr(params, "has_cuda_driver", lambda: True)
    workflow = SimpleNamespace(global_resources={"gpu": 1}, local_exec=True)
    request = params.gpu_request(workflow, device)
    workflow.local_exec = is_local
    assert request(None) == expected


def test_planning_loads_no_torch():
    modules = ", ".join(f"texpipe.workflow.{name}" for name in ("reproduction", "mixer_plan", "ewt_plan", "user_jobs"))
    subprocess.run(
        [sys.executable, "-c", f"import sys, texpipe.cli, {modules}; sys.exit('torch' in sys.modules)"],
        check=True,
    )


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("# why", "# because", False),
        ("Doc.", "Other.", False),
        ("return 3", "return 4", False),
        ("LIMIT = 2", "LIMIT = 5", True),
        ("x + ", "x - ", True),
    ],
)
def test_the_code_hash_follows_the_definitions_in_use(tmp_path, monkeypatch, old, new, changes):
    helper = 'LIMIT = 2\ndef used(x):\n    """Doc."""\n    return x + LIMIT  # why\ndef unused():\n    return 3\n'
    (tmp_path / "texpipe").mkdir()
    (tmp_path / "texpipe/stage.py").write_text("def run():\n    from texpipe.helper import used\n    return used(1)\n")
    monkeypatch.setattr(code_hash, "_ROOT", tmp_path)
    hashes = []
    for text in (helper, helper.replace(old, new)):
        (tmp_path / "texpipe/helper.py").write_text(text)
        hashes.append(code_hash.code_hash("texpipe.stage:run"))
        for cached in (code_hash.code_hash, code_hash._describe, code_hash._definitions):
            cached.cache_clear()
    assert (hashes[0] != hashes[1]) == changes
