"""The stage that runs the stand-ins for Table 3's rivals, and texpipe's own segmenter."""

import pkgutil
import time
from pathlib import Path

import numpy as np

from texpipe.io.store import save_h5
from texpipe.papers.ewt.methods import OWN_WITHOUT_WEIGHTS
from texpipe.papers.ewt.problems import Problem

_WARM_UP_SIDE = 64


def segment(problem: Path, methods: dict[str, str], seed: int, predictions: Path) -> None:
    """Label the test image with each method, given as its name and its code's location."""
    task = Problem.load(problem)
    labels, milliseconds = {}, {}
    for method, location in methods.items():
        make, name = pkgutil.resolve_name(location), method
        if method == "texpipe":
            model = make("fast", random_state=seed, device="cpu").fit(task.textures, range(len(task.textures)))
            label, name = model.predict, OWN_WITHOUT_WEIGHTS if model.notice_ else method
        else:
            label = make(task.textures)
        label(task.textures[0][:_WARM_UP_SIDE, :_WARM_UP_SIDE])  # Loads the compiled code.
        start = time.perf_counter()
        labels[name] = label(task.image).astype(np.uint8)
        milliseconds[name] = 1000 * (time.perf_counter() - start)
    save_h5(predictions, "labels", labels, milliseconds)
