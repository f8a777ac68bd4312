"""Process-wide settings, for processes that are texpipe's own: the command and the workflow's jobs."""

import atexit
import gc
import os


def tune_process() -> None:
    """To be called before torch is imported."""
    # Idle OpenMP threads would spin for milliseconds, which makes training crawl when the cores are shared.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    # Collections while torch and scikit-learn load, and at exit, would take a second or two.
    gc.set_threshold(200_000, 50, 100)
    atexit.register(gc.freeze)
