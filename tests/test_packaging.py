import os
import re
import site
import subprocess
import sys
import venv
from pathlib import Path

from helpers import ROOT, TEXTURES, class_folders, save


def test_the_wheel_runs_from_any_folder(tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True).stdout

    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    venv.create(tmp_path / "env")
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/texpipe"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        "--no-index",
        *tmp_path.glob("*.whl"),
    )
    # The dependencies are borrowed. Python skips the .pth files of such a folder, so the checkout stays unseen.
    packages = Path(run(python, "-c", "import site; print(site.getsitepackages()[0])").strip())
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    assert run(python, "-c", "import texpipe; print(texpipe.__file__)").startswith(str(packages))
    sources = [path for path in (ROOT / "texpipe").rglob("*.*") if "__pycache__" not in path.parts]
    assert [path for path in sources if not (packages / path.relative_to(ROOT)).exists()] == []

    examples = class_folders(tmp_path / "examples")
    save(tmp_path / "scene.png", TEXTURES["brick"][:64, :64])
    assert re.search(r"Accuracy: (9\d|100)", run(command, "classify", examples, "-o", "classified"))
    run(command, "segment", examples, "scene.png", "-o", "segmented", "--set", "segment.steps=5")
    assert (tmp_path / "segmented/labels/scene.png").exists()
    run(command, "demo", "--set=mixer.widths=[19, 29]", "--", "--until", "mixer_fused")
    assert "Rule: mixer_fused" in (tmp_path / "results/logs/snakemake.log").read_text()
