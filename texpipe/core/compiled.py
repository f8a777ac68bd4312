"""Compiling the package's loops with Numba."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba


@cache
def _digest(folder: Path) -> str:
    """Of the compiled sources in a folder, and of the options below."""
    sources = (path.read_bytes() for path in [Path(__file__), *sorted(folder.glob("*.py"))])
    return hashlib.sha256(b"".join(text for text in sources if b"compiled" in text)).hexdigest()[:12]


def compiled(function: Callable[..., Any], fastmath: bool | set[str] = True) -> Any:
    """Without the GIL, so that `thread_map` runs it side by side. Sums may be reordered, and no value may be NaN.

    It may call compiled functions of its own folder only.
    """
    # Numba's cache watches the function's own file alone, but files it under its name.
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent)}"
    dispatcher = numba.njit(nogil=True, fastmath=fastmath, error_model="numpy")(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles anew.
        dispatcher.enable_caching()
    return dispatcher
