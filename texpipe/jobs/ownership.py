"""Guarding the output folder: whose it is, and replacing its files only when a job has succeeded."""

import filecmp
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from texpipe.core.errors import InputError, refuse
from texpipe.io.store import atomic, remove_partial_files, write_text

WORK = ".texpipe"
ELSEWHERE = "Choose another folder with -o."


def check_apart(output: Path, roots: Iterable[Path], files: Iterable[str] = ()) -> None:
    """Refuse an output folder that lies in an input folder, or holds an input."""
    target = output.resolve()
    if output.exists() and not output.is_dir():
        raise InputError(f"The output {output} is a file. {ELSEWHERE}")
    for root in roots:
        if target.is_relative_to(root.resolve()) or root.resolve().is_relative_to(target):
            raise InputError(f"The output folder {output} overlaps the input {root}. {ELSEWHERE}")
    for folder in {os.path.dirname(file) for file in files}:  # noqa: PTH120 - there may be 200,000
        if Path(folder).resolve().is_relative_to(target):
            raise InputError(f"The output folder {output} overlaps the inputs in {folder}. {ELSEWHERE}")


def _signature(path: Path) -> list[int]:
    status = path.lstat()
    return [status.st_size, int(status.st_mtime)]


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


class Publication(BaseModel):
    """What the files in an output folder rest on."""

    state: str = ""  # Changes with any input file, setting or code.
    model: str = ""
    subjects: list[str] = []  # Digests of the images.
    subject_of: dict[str, str] = {}  # For each file that is about one image.
    names: list[str] = []
    summary: list[str] = []
    lacks_weights: bool = False
    has_retried: bool = False  # With pretrained weights that came later.


class _Record(BaseModel):
    job: str
    inputs: list[str] = []
    files: dict[str, list[list[int]]] = {}
    last: Publication = Publication()


class Ledger:
    """Records which job owns an output folder, and each file that it has put there."""

    def __init__(self, output: Path, job: str, inputs: Sequence[Path] = ()) -> None:
        self.output, self.path = output, output / WORK / "ledger.json"
        self.job, self.inputs = job, sorted(str(path.resolve()) for path in inputs)
        self.is_new = not self.path.exists()
        try:
            earlier = _Record(job=job) if self.is_new else _Record.model_validate_json(self.path.read_bytes())
        except ValidationError as error:
            raise InputError(f"{self.path} is damaged. Restore it, or choose another folder with -o.") from error
        # Adding inputs continues a job. Dropping one makes another job.
        is_continued = all(any(Path(old).is_relative_to(new) for new in self.inputs) for old in earlier.inputs)
        if (earlier.job != job or not is_continued) and (earlier.files or "reproduce" in (job, earlier.job)):
            owner = " ".join([earlier.job.partition(" ")[0], *earlier.inputs[:3]])
            raise InputError(f"{output} holds the results of another job ({owner}). {ELSEWHERE}")
        self.files, self.last = earlier.files, earlier.last

    def _is_ours(self, name: str) -> bool:
        return os.path.lexists(path := self.output / name) and _signature(path) in self.files.get(name, [])

    def check_free(self, names: Iterable[str]) -> None:
        """Refuse to replace a file that this job did not write, or that has been edited since."""
        refuse(
            [
                f"{self.output / name} was not written by this job, or has been changed, and would be overwritten. "
                "Move it, or choose another folder with -o."
                for name in names
                if os.path.lexists(self.output / name) and not self._is_ours(name)
            ]
        )

    def is_current(self, state: str) -> bool:
        return self.last.state == state and all(map(self._is_ours, self.last.names))

    def save(self) -> None:
        write_text(
            self.path, _Record(job=self.job, inputs=self.inputs, files=self.files, last=self.last).model_dump_json()
        )

    def _outdated(self, new: Publication) -> list[str]:
        """Earlier results that the new ones do not simply renew. Those of an image that has moved on may stay."""
        last, subjects, names = self.last, set(new.subjects), set(new.names)
        has_lost_images = not last.subjects or not subjects.issuperset(last.subjects)

        def is_outdated(name: str) -> bool:
            if name not in last.subject_of:
                return name not in names or has_lost_images
            if last.subject_of[name] in subjects:
                return name not in names
            return name in names or last.model != new.model

        return [name for name in self.files if self._is_ours(name) and is_outdated(name)]

    def publish(self, sources: Mapping[str, Path], new: Publication) -> list[str]:
        """Copy files to their names in the output folder. Returns a line on any results that were set aside."""
        self.check_free(sources)

        def is_there(name: str) -> bool:
            target = self.output / name
            return target.exists() and filecmp.cmp(sources[name], target)

        changed = {name for name in sources if not is_there(name)}
        outdated = [name for name in self._outdated(new) if name in changed or name not in sources]
        aside = next(folder for number in count(1) if not (folder := self.output / "earlier" / str(number)).exists())
        for name in outdated:
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            (self.output / name).rename(aside / name)
        # Both versions are on record while copying, so that a killed run leaves nothing that looks foreign.
        for name in changed:
            self.files.setdefault(name, []).append(_signature(sources[name]))
        self.last.state = ""
        self.save()
        for folder in {(self.output / name).parent for name in changed}:
            remove_partial_files(folder, is_deep=False)
        for name in changed:
            with atomic(self.output / name) as temporary:
                shutil.copy2(sources[name], temporary)
        self.files = {
            name: [_signature(self.output / name)] for name in self.files if name in sources or self._is_ours(name)
        }
        kept = {name: subject for name, subject in self.last.subject_of.items() if name in self.files}
        self.last = new.model_copy(update={"subject_of": kept | new.subject_of})
        self.save()
        return [f"Earlier results that this run does not renew were moved to {aside}."] if outdated else []
