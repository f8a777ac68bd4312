"""Running `texpipe segment` on a project, as a child process that tells its progress and can be stopped."""

import _thread
import json
import os
import runpy
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from threading import Lock, Thread
from typing import Any

from texpipe.core.errors import InputError
from texpipe.core.progress import progress_bar
from texpipe.paint.changes import Changes

_PROGRESS = "texpipe-progress "
_REPORT_SECONDS, _STOP_SECONDS, _LINES = 0.3, 5, 30


def results_folder(project: Path) -> Path:
    """Beside the project, since a job's output may not lie among its examples."""
    return project.with_name(f"{project.name}-results")


class Finisher:
    def __init__(self, sheet: Path, options: Sequence[str], changes: Changes) -> None:
        self.output, self.changes = results_folder(sheet.parent), changes
        self.arguments = ["segment", str(sheet.parent), str(sheet), "-o", str(self.output), *options]
        self.stage, self.revision = "idle", -1  # Or running, done, failed or cancelled.
        self.effort = "standard"
        self.tasks: list[tuple[str, float]] = []
        self.lines: list[str] = []
        self._child: subprocess.Popen[str] | None = None
        self._lock = Lock()

    def start(self, effort: str, revision: int) -> None:
        with self._lock:
            if self._child and (self.stage == "running" or self._child.poll() is None):
                raise InputError("The project is being finished already.")
            self._child = child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *self.arguments, "--effort", effort],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                env=os.environ | {"PYTHONIOENCODING": "utf-8:replace"},
            )
            self.stage, self.revision, self.effort, self.tasks, self.lines = "running", revision, effort, [], []
        Thread(target=self._follow, args=[child], daemon=True).start()
        self.changes.announce()

    def _follow(self, child: subprocess.Popen[str]) -> None:
        with child:
            for line in child.stdout or ():
                text, _, tasks = line.rstrip().partition(_PROGRESS)
                before = self.tasks, self.lines
                self.tasks = json.loads(tasks) if tasks else self.tasks
                self.lines = [*self.lines, text][-_LINES:] if text else self.lines
                if before != (self.tasks, self.lines):
                    self.changes.announce()
        if self.stage == "running" and child is self._child:
            self.stage = "failed" if child.returncode else "done"
        self.changes.announce()

    def cancel(self) -> None:
        with self._lock:
            if self.stage == "running" and self._child:
                self.stage = "cancelled"
                self._child.terminate()
                try:
                    self._child.wait(_STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    self._child.kill()
                    self._child.wait()

    def state(self) -> dict[str, Any]:
        return {
            "stage": self.stage,
            "revision": self.revision,
            "effort": self.effort,
            "tasks": self.tasks,
            "lines": self.lines,
            "command": shlex.join(["texpipe", *self.arguments]),
            "output": str(self.output),
        }


def _run_command() -> None:
    """As `python -m texpipe`, with its progress on standard output."""

    def report() -> None:
        try:
            while True:
                tasks = [(task.description, round(task.percentage / 100, 2)) for task in bar.tasks]
                os.write(sys.stdout.fileno(), f"{_PROGRESS}{json.dumps(tasks)}\n".encode())
                time.sleep(_REPORT_SECONDS)
        except OSError:  # The server is gone.
            _thread.interrupt_main(signal.SIGTERM)

    with progress_bar() as bar:  # The job's own bars join this one.
        Thread(target=report, daemon=True).start()
        runpy.run_module("texpipe", run_name="__main__")


if __name__ == "__main__":
    _run_command()
