"""One run of the workflow on one output folder: its checked config, its lock and its closing summary."""

import os
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from texpipe.core.errors import InputError
from texpipe.workflow.config import load_config
from texpipe.workflow.ownership import WORK, claim_for_papers

LAUNCHED = "TEXPIPE_LAUNCHED"


def lock_folder(folder: Path) -> FileLock:
    """Take a lock that the system releases when this process ends, however it ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.absolute() / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another run is using {folder.absolute().parent}. Wait for it, or choose another output folder."
        ) from None
    return lock


def summary(folder: Path, pages: list[str]) -> str:
    """What was not run, and where the results are."""
    lines = []
    for page in pages:
        lines += [f"Not run: {note}" for note in (folder / "work" / f"{page}.txt").read_text("utf-8").splitlines()]
        lines.append(f"Report: {folder.absolute() / page}.html")
    return "\n".join(lines or [f"Results: {folder.absolute()}"])


def _end_with_launcher() -> None:
    """If the launcher alone is killed, its lock is gone, and jobs left running would race with the next run."""
    import psutil

    os.read(0, 1)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    os._exit(1)


class Session:
    """Under the `texpipe` command, the launcher holds the lock and prints the summary instead."""

    def __init__(self, overrides: Mapping[str, Any], folder: Path) -> None:
        try:
            self.config = load_config([overrides]).anchored(folder)
        except InputError as error:
            print(error, file=sys.stderr)
            sys.exit(2)
        self._is_launched = LAUNCHED in os.environ

    def start(self) -> None:
        if self._is_launched:
            threading.Thread(target=_end_with_launcher, daemon=True).start()
        else:
            claim_for_papers(Path.cwd(), Path(self.config.data.folder or "."))
            self._lock = lock_folder(Path.cwd() / WORK)

    def summarise(self) -> None:
        if not self._is_launched:
            newest = sorted(Path("work").glob("*report.txt"), key=lambda path: path.stat().st_mtime)[-1:]
            print(summary(Path(), [path.stem for path in newest]), file=sys.stderr)
