"""Running Snakemake, with a progress bar and short messages."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from texpipe.core.errors import InputError
from texpipe.core.progress import progress_bar
from texpipe.io.store import remove_partial_files
from texpipe.workflow.config import WORKFLOW_ROOT, read_layer

LAUNCHER = "TEXPIPE_LAUNCHER"  # Holds its process number.
ERRORS = Path("logs/errors")
# With these, Snakemake's own output is what the user asked for, and no result is made.
_INFORMATIVE = re.compile(
    r"-[pqF]*n[pqF]*|-[lSDh]|--(dry-?run|dag|rulegraph|filegraph|lt|list.*|(detailed-)?summary|report(=.*)?|lint|help)"
)
_QUIET_SECONDS = 30
_CANCELLING_SECONDS = 60
_NEARLY_FULL_BYTES = 1 << 20


class WorkflowError(RuntimeError):
    """Snakemake failed for another reason than bad input."""


def _with_profiles(options: Sequence[str]) -> list[str]:
    """With absolute paths, so that no folder in the current one can pass for a shipped profile."""
    shipped = WORKFLOW_ROOT / "profiles"
    parts = [
        part for option in options for part in (option.split("=", 1) if option.startswith("--profile=") else [option])
    ]
    if "--profile" not in parts[:-1]:
        parts = ["--profile", str(shipped / "local"), *parts]
    index = parts.index("--profile") + 1
    if Path(parts[index], "config.yaml").exists():
        parts[index] = str(Path(parts[index]).absolute())
    elif (named := shipped / parts[index].removeprefix("profiles/")).is_dir():
        parts[index] = str(named)
    return ["--workflow-profile", str(shipped / "default"), *parts]


def profile_settings(options: Sequence[str]) -> dict[str, Any]:
    """The settings that a profile makes, as `gpu` does."""
    parts = _with_profiles(options)
    file = Path(parts[parts.index("--profile") + 1], "config.yaml")
    settings = read_layer(file).get("config") if file.is_file() else None
    return settings if isinstance(settings, dict) else {}


def _interrupt(process_number: int) -> None:
    """Only on SIGINT does Snakemake cancel a cluster's jobs. Its local ones must be ended for it."""
    import psutil

    with suppress(psutil.Error, ProcessLookupError):
        jobs = psutil.Process(process_number).children(recursive=True)
        os.kill(process_number, signal.SIGINT)
        for job in jobs:
            with suppress(psutil.Error):
                if job.name() not in ("sbatch", "scancel"):
                    job.terminate()


def watch_launcher() -> None:
    """In Snakemake. If the launcher is killed, its lock is gone, and jobs left running would race with the next run."""
    import psutil

    def interrupt_once(*_: object) -> None:  # A second time would cut the cancelling short.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        raise KeyboardInterrupt

    def watch() -> None:
        with suppress(psutil.Error):
            launcher = psutil.Process(int(os.environ[LAUNCHER]))
            while launcher.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.1)
        _interrupt(os.getpid())
        time.sleep(_CANCELLING_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, interrupt_once)
    threading.Thread(target=watch, daemon=True).start()


def _follow(lines: Iterable[str], log: Path) -> Counter[str]:
    """Returns how often each rule ran."""
    ran: Counter[str] = Counter()
    with log.open("w", encoding="utf-8", buffering=1) as file, progress_bar() as bar:
        task = bar.add_task("planning", total=None)
        shown_at = time.monotonic()
        for line in lines:
            file.write(line)
            if steps := re.match(r"(\d+) of (\d+) steps", line):
                bar.update(task, completed=int(steps[1]), total=int(steps[2]))
                if bar.disable and time.monotonic() - shown_at > _QUIET_SECONDS:  # Not a terminal, but a log.
                    print(line, end="", file=sys.stderr)
                    shown_at = time.monotonic()
            elif rule := re.match(r"\s*(?:local)?(?:rule|checkpoint) (\w+):", line):
                bar.update(task, description=(name := rule[1]))
            elif re.match(r"\s+log: (?!.*\(check)", line):  # A mere target has no log.
                ran[name] += 1
    return ran


def _failure(folder: Path, log: Path) -> Exception:
    text = log.read_text("utf-8")
    messages = [path.read_text("utf-8") for path in sorted((folder / ERRORS).glob("*.txt"))]
    # Mistakes found while the graph is built reach us only through Snakemake's output.
    messages += re.findall(r"InputError: (.+)", text) + re.findall(r"snakemake: error: (.+)", text)
    messages += [
        f"Unknown target {name!r}. List the targets with: texpipe reproduce -- --list-target-rules"
        for name in re.findall(r"No rule to produce (\S+)", text)
    ]
    # On a full disk, a job may not even manage to say so.
    if "No space left on device" in text or shutil.disk_usage(folder).free < _NEARLY_FULL_BYTES:
        messages.append(f"The disk is full at {folder}. Free some space and run the same command again.")
    if messages:
        return InputError("\n".join(dict.fromkeys(messages)))
    logs = "".join(f" and {folder / name}" for name in dict.fromkeys(re.findall(r"log: (\S+) \(check", text)))
    return WorkflowError(f"The workflow failed. See {log}{logs}.")


def run_workflow(snakefile: str, folder: Path, arguments: Sequence[str], options: Sequence[str]) -> Counter[str] | None:
    """Run in the absolute `folder`, whose lock the caller holds, with the user's `options` for Snakemake.

    Returns how often each rule ran, or None if the options ask only for information.
    """
    shutil.rmtree(folder / ERRORS, ignore_errors=True)
    (log := folder / "logs" / "snakemake.log").parent.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "snakemake", *arguments, "--snakefile", str(WORKFLOW_ROOT / snakefile)]
    command += ["--directory", str(folder), *_with_profiles(options)]
    how: dict[str, Any] = {"env": os.environ | {LAUNCHER: str(os.getpid())}, "encoding": "utf-8", "errors": "replace"}
    if any(map(_INFORMATIVE.fullmatch, options)):
        shown = subprocess.run(command, capture_output=True, check=False, **how)
        if shown.returncode:
            log.write_text(shown.stdout + shown.stderr, "utf-8")
            raise _failure(folder, log)
        print(shown.stderr, end="", file=sys.stderr)
        print(shown.stdout, end="")
        return None
    remove_partial_files(folder)
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **how
    ) as process:
        assert process.stdout
        try:
            ran = _follow(process.stdout, log)
        except BaseException:
            _interrupt(process.pid)
            process.stdout.read()
            raise
        finally:
            process.wait()
    if process.returncode:
        raise _failure(folder, log)
    return ran
