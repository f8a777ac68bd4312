"""One run of the papers' workflow on one output folder: its checked config, its lock and its closing summary."""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from texpipe.core.errors import InputError
from texpipe.io.store import write_text
from texpipe.jobs.config import JobConfig
from texpipe.jobs.ownership import ELSEWHERE, WORK, Ledger, check_apart, lock_folder
from texpipe.papers.settings import Data, EwtExperiments, MixerExperiments
from texpipe.workflow.config import merged
from texpipe.workflow.launcher import LAUNCHER, run_workflow, watch_launcher

PAGES = {"all": "report", "mixer": "mixer_report", "ewt": "ewt_report"}  # By the target that makes them.
_REPRODUCED = (
    "tables",
    "figures",
    "submissions",
    "work",
    "logs",
    "provenance",
    *(f"{page}.html" for page in PAGES.values()),
)
_PARTIAL = re.compile(r"-[UO]|--(until|omit-from|allowed-rules)(=.*)?")
_RECORDS, _SPARE_RECORDS = Path(".snakemake/metadata"), Path(WORK, "metadata")


class Config(JobConfig):
    data: Data = Data()
    mixer: MixerExperiments = MixerExperiments()
    ewt: EwtExperiments = EwtExperiments()

    def anchored(self, folder: Path) -> Config:
        """The same, with the data paths made absolute, since jobs run in the output folder."""

        def absolute(location: str) -> str:
            return location if "://" in location else str(folder / Path(location).expanduser())

        sources = {name: tuple(map(absolute, locations)) for name, locations in self.data.sources.items()}
        data_folder = absolute(self.data.folder or os.environ.get("TEXPIPE_DATA") or "data")
        return self.model_copy(
            update={"data": self.data.model_copy(update={"folder": data_folder, "sources": sources})}
        )


def load_config(layers: Sequence[Mapping[str, Any]] = ()) -> Config:
    return Config.checked(merged(layers))


def _claim(output: Path, data: Path) -> None:
    """The papers' workflow writes straight into `output`, so that must hold nothing else under its names."""
    if output.resolve().is_relative_to(data.resolve()) or any(
        data.resolve().is_relative_to((output / name).resolve()) for name in _REPRODUCED
    ):
        raise InputError(f"The output folder {output} overlaps the data folder {data}. {ELSEWHERE}")
    check_apart(output, [])
    ledger = Ledger(output, "reproduce")
    if ledger.is_new:
        ledger.check_free(_REPRODUCED)
        ledger.save()


def _summary(folder: Path, pages: list[str]) -> list[str]:
    """What was not run, and where the results are."""
    lines = []
    for page in pages:
        lines += [f"Not run: {note}" for note in (folder / "work" / f"{page}.txt").read_text("utf-8").splitlines()]
        lines.append(f"Report: {folder.absolute() / page}.html")
    return lines or [f"Results: {folder.absolute()}"]


def reproduce(config: Config, targets: Sequence[str], options: Sequence[str]) -> list[str]:
    """Returns lines for the user."""
    folder, config = Path(config.output).absolute(), config.anchored(Path.cwd())
    if {"-t", "--touch"} & set(options):
        raise InputError("--touch would pass off old results as new. Leave it out: only what has changed reruns.")
    _claim(folder, Path(config.data.folder or "."))
    with lock_folder(folder / WORK):
        file = folder / "work" / "config.json"
        write_text(file, config.model_copy(update={"output": str(folder)}).model_dump_json(indent=1))
        ran = run_workflow("Snakefile", folder, [*targets, "--configfile", str(file)], options)
    if ran is None:
        return []
    made = [PAGES[target] for target in targets or ["all"] if target in PAGES]
    # Otherwise a page that is there may be an earlier run's.
    made = made if "page" in ran or not any(map(_PARTIAL.fullmatch, options)) else []
    steps = ", ".join(f"{rule} ({count})" for rule, count in ran.items())
    return [
        f"Ran: {steps}." if ran else "All that was asked for is up to date.",
        *_summary(folder, [page for page in made if (folder / f"{page}.html").exists()]),
    ]


class Session:
    """For the Snakefile. Under the `texpipe` command, `reproduce` holds the lock and prints the summary instead."""

    def __init__(self, overrides: Mapping[str, Any], folder: Path) -> None:
        try:
            self.config = load_config([overrides]).anchored(folder)
        except InputError as error:
            print(error, file=sys.stderr)
            sys.exit(2)
        # Without its records, Snakemake would not notice changed settings.
        records, spare = (folder / self.config.output / each for each in (_RECORDS, _SPARE_RECORDS))
        if spare.is_dir() and not any(records.glob("*")):
            shutil.copytree(spare, records, dirs_exist_ok=True)

    def start(self) -> None:
        if LAUNCHER in os.environ:
            watch_launcher()
        else:
            _claim(Path.cwd(), Path(self.config.data.folder or "."))
            self._lock = lock_folder(Path.cwd() / WORK)

    def keep_records(self) -> None:
        shutil.copytree(_RECORDS, _SPARE_RECORDS, dirs_exist_ok=True)

    def summarise(self) -> None:
        self.keep_records()
        if LAUNCHER not in os.environ:
            newest = sorted(Path("work").glob("*report.txt"), key=lambda path: path.stat().st_mtime)[-1:]
            print(*_summary(Path(), [path.stem for path in newest]), sep="\n", file=sys.stderr)
