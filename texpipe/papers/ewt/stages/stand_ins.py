"""The stage that runs the stand-ins for Table 3's rivals."""

import pkgutil
import time
from pathlib import Path

from texpipe.io.store import save_h5
from texpipe.papers.ewt.problems import Problem


def segment(problem: Path, methods: dict[str, str], predictions: Path) -> None:
    """Label the test image with each method, given as its name and its code's location."""
    task = Problem.load(problem)
    labels, milliseconds = {}, {}
    for method, location in methods.items():
        label = pkgutil.resolve_name(location)(task.textures)
        label(task.image[:32, :32])  # Loads the compiled code.
        start = time.perf_counter()
        labels[method] = label(task.image)
        milliseconds[method] = 1000 * (time.perf_counter() - start)
    save_h5(predictions, "labels", labels, milliseconds)
