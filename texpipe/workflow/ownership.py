"""Guarding the output folder: whose it is, and replacing its files only when a job has succeeded."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from texpipe.core.errors import InputError, refuse
from texpipe.io.store import atomic, read_json, remove_partial_files, write_json

WORK = ".texpipe"
PAGES = {"all": "report", "mixer": "mixer_report", "ewt": "ewt_report"}  # By the target that makes them.
_ELSEWHERE = "Choose another folder with -o."


def check_apart(output: Path, roots: Iterable[Path], files: Iterable[str] = ()) -> None:
    """Refuse an output folder that lies in an input folder, or holds an input."""
    target = output.resolve()
    if output.exists() and not output.is_dir():
        raise InputError(f"The output {output} is a file. {_ELSEWHERE}")
    for root in roots:
        if target.is_relative_to(root.resolve()) or root.resolve().is_relative_to(target):
            raise InputError(f"The output folder {output} overlaps the input {root}. {_ELSEWHERE}")
    for folder in {os.path.dirname(file) for file in files}:  # noqa: PTH120 - there may be 200,000
        if Path(folder).resolve().is_relative_to(target):
            raise InputError(f"The output folder {output} overlaps the inputs in {folder}. {_ELSEWHERE}")


def _signature(path: Path) -> list[int]:
    status = path.lstat()
    return [status.st_size, int(status.st_mtime)]


class Ledger:
    """Records which job owns an output folder, and each file that it has put there."""

    def __init__(self, output: Path, job: str, inputs: Sequence[Path] = ()) -> None:
        self.output, self.path = output, output / WORK / "ledger.json"
        self.job, self.inputs = job, sorted(str(path.resolve()) for path in inputs)
        self.is_new = not self.path.exists()
        earlier: dict[str, Any] = {"job": job, "inputs": [], "files": {}} if self.is_new else read_json(self.path)
        # Adding inputs continues a job. Dropping one would discard its results, so that makes another job.
        if earlier["job"] != job or not all(
            any(Path(old).is_relative_to(new) for new in self.inputs) for old in earlier["inputs"]
        ):
            owner = " ".join([earlier["job"].partition(" ")[0], *earlier["inputs"][:3]])
            if earlier["files"] or "reproduce" in (job, earlier["job"]):
                raise InputError(f"{output} holds the results of another job ({owner}). {_ELSEWHERE}")
        self.files: dict[str, list[list[int]]] = earlier["files"]

    def check_free(self, names: Iterable[str]) -> None:
        """Refuse to replace a file that this job did not write, or that has been edited since."""
        refuse(
            [
                f"{path} was not written by this job, or has been changed, and would be overwritten. "
                "Move it, or choose another folder with -o."
                for name in names
                if os.path.lexists(path := self.output / name) and _signature(path) not in self.files.get(name, [])
            ]
        )

    def save(self) -> None:
        write_json(self.path, {"job": self.job, "inputs": self.inputs, "files": self.files})

    def publish(self, names: Mapping[str, Path]) -> None:
        """Copy files to their `names` in the output folder, and withdraw what only earlier runs wrote."""
        self.check_free(names)
        fresh = {name: _signature(source) for name, source in names.items()}
        # Both versions are on record while copying, so that a killed run leaves nothing that looks foreign.
        for name, signature in fresh.items():
            self.files.setdefault(name, []).append(signature)
        self.save()
        for folder in {(self.output / name).parent for name in names}:
            remove_partial_files(folder)
        for name, source in names.items():
            target = self.output / name
            if not target.exists() or (source.stat().st_size, source.stat().st_mtime_ns) != (
                target.stat().st_size,
                target.stat().st_mtime_ns,
            ):
                with atomic(target) as temporary:
                    shutil.copy2(source, temporary)
        for name in self.files.keys() - fresh.keys():
            if (path := self.output / name).exists() and _signature(path) in self.files[name]:
                path.unlink()
        self.files = {name: [_signature(self.output / name)] for name in names}
        self.save()


_REPRODUCED = (
    "tables",
    "figures",
    "submissions",
    "work",
    "logs",
    "provenance",
    *(f"{page}.html" for page in PAGES.values()),
)


def claim_for_papers(output: Path, data: Path) -> None:
    """The papers' workflow writes straight into `output`, so that must hold nothing else under its names."""
    if output.resolve().is_relative_to(data.resolve()) or any(
        data.resolve().is_relative_to((output / name).resolve()) for name in _REPRODUCED
    ):
        raise InputError(f"The output folder {output} overlaps the data folder {data}. {_ELSEWHERE}")
    check_apart(output, [])
    ledger = Ledger(output, "reproduce")
    if ledger.is_new:
        ledger.check_free(_REPRODUCED)
        ledger.save()
