"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from texpipe import read_image
from texpipe.core.device import thread_count

DATA = Path(os.environ.get("TEXPIPE_DATA", "data"))


def heading(*columns: str) -> None:
    print(f"\nThreads: {thread_count()}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )


def best_times(*functions: Callable[[], object], repeats: int = 5) -> list[float]:
    """Each function's least time in milliseconds. They take turns, so that all meet the same machine."""
    times = np.empty((repeats, len(functions)))
    for repeat, index in np.ndindex(times.shape):
        start = time.perf_counter()
        functions[index]()
        times[repeat, index] = 1000 * (time.perf_counter() - start)
    return times.min(axis=0).tolist()


def run_python(arguments: Sequence[object]) -> tuple[float, float]:
    """Seconds that a Python process takes, and the peak memory in MB of it or its largest descendant."""
    start = time.perf_counter()
    # A child's peak starts at its parent's size, so a small process stands in between.
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = subprocess.check_output([sys.executable, "-S", "-c", script, sys.executable, *map(str, arguments)])
    return time.perf_counter() - start, int(peak) / 1024


def tile_set(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Images and class numbers of Outex13 or USPtex, stored as cCCC_SSS.png."""
    paths = sorted((DATA / name).glob("c*.png"))
    return np.stack([read_image(path) for path in paths]), np.array([int(path.name[1:4]) for path in paths])
