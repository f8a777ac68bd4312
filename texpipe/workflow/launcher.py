"""Running Snakemake on the workflow, with a progress bar and short messages."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from texpipe.core.errors import InputError
from texpipe.core.progress import progress_bar
from texpipe.io.store import remove_partial_files, write_text
from texpipe.workflow.config import WORKFLOW_ROOT, Config
from texpipe.workflow.job import ERRORS
from texpipe.workflow.session import LAUNCHED

# With these, Snakemake's own output is what the user asked for, and no result is made.
_INFORMATIVE = frozenset(
    {
        "-n",
        "--dry-run",
        "--dryrun",
        "--dag",
        "--rulegraph",
        "--filegraph",
        "-l",
        "--list",
        "--list-rules",
        "--lt",
    }
    | {
        "--list-target-rules",
        "-S",
        "--summary",
        "-D",
        "--detailed-summary",
        "--report",
        "--lint",
        "-h",
        "--help",
    }
)
_QUIET_SECONDS = 30
_NEARLY_FULL_BYTES = 1 << 20


class WorkflowError(RuntimeError):
    """Snakemake failed for another reason than bad input."""


def is_informative(options: Sequence[str]) -> bool:
    return any(option in _INFORMATIVE or re.fullmatch(r"-[pqF]*n[pqF]*", option) for option in options)


def _with_profile(options: Sequence[str]) -> list[str]:
    """Resolve the shipped profiles by name, and use `local` if none is named."""
    parts = [
        part for option in options for part in (option.split("=", 1) if option.startswith("--profile=") else [option])
    ]
    if "--profile" not in parts[:-1]:
        parts = ["--profile", "local", *parts]
    index = parts.index("--profile") + 1
    shipped = WORKFLOW_ROOT / "profiles" / parts[index].removeprefix("profiles/")
    if shipped.is_dir() and not Path(parts[index], "config.yaml").exists():
        parts[index] = str(shipped)
    return parts


def _follow(lines: Iterable[str], log: Path) -> None:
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
            elif rule := re.match(r"(?:local)?(?:rule|checkpoint) (\w+):", line):
                bar.update(task, description=rule[1])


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


def run_workflow(config: Config, folder: Path, targets: Sequence[str], options: Sequence[str]) -> None:
    """Make `targets` in `folder`, whose lock the caller holds. `options` go to Snakemake."""
    folder = folder.absolute()
    config_file, log = folder / "work" / "config.json", folder / "logs" / "snakemake.log"
    write_text(config_file, config.anchored(Path.cwd()).model_dump_json(indent=1))
    shutil.rmtree(folder / ERRORS, ignore_errors=True)
    log.parent.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "snakemake", *targets, "--snakefile", str(WORKFLOW_ROOT / "Snakefile")]
    command += ["--configfile", str(config_file), "--directory", str(folder), *_with_profile(options)]
    environment = os.environ | {LAUNCHED: "1"}
    if is_informative(options):
        if subprocess.run(command, env=environment, check=False).returncode:
            raise WorkflowError("Snakemake failed.")
        return
    remove_partial_files(folder)
    # Snakemake watches its standard input, to end when this process does.
    with subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        assert process.stdout
        try:
            _follow(process.stdout, log)
        except BaseException:
            process.terminate()
            process.stdout.read()
            raise
        finally:
            process.wait()
    if process.returncode:
        raise _failure(folder, log)
