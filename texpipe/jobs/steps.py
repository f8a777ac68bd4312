"""A job's steps. Each is a call whose result lies in a folder named by all that decides it, so none is ever stale."""

import hashlib
import json
import pkgutil
import shutil
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, validate_call
from pydantic_core import to_jsonable_python

from texpipe.core.progress import progress_bar
from texpipe.io.store import damaged, read_json, write_json

DONE = "done.json"
PRODUCTS = "out"  # What a step writes into this subfolder is published.
_PACKAGE = Path(__file__).parents[1]
_WITHOUT_EFFECT = ("cli", "paint", "papers", "workflow")


class Needs(NamedTuple):
    """What a step asks of a cluster."""

    megabytes: float = 1000
    minutes: float = 10
    threads: int = 1
    can_use_gpu: bool = False


class Step(NamedTuple):
    folder: Path
    function: str  # "module:name", which takes the folder and the arguments, and returns a record or None.
    arguments: dict[str, Any]
    after: list[Path]
    needs: Needs

    @property
    def kind(self) -> str:
        return self.function.partition(":")[2]


# Runs steps, given in a possible order. False means that no result was asked for, as in a dry run.
Executor = Callable[[Path, Sequence[Step]], bool]


@cache
def _code_digest() -> str:
    folders = (folder for folder in sorted(_PACKAGE.iterdir()) if folder.name not in _WITHOUT_EFFECT)
    files = (path for folder in folders for path in sorted(folder.rglob("*")) if path.suffix in (".py", ".html"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def _plain(value: Any) -> Any:
    return to_jsonable_python(value, fallback=lambda array: array.tolist())


def key_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps([_code_digest(), _plain(parts)], sort_keys=True).encode()).hexdigest()[:20]


def is_done(folder: Path) -> bool:
    return (folder / DONE).exists()


def products_in(folder: Path) -> dict[str, Path]:
    """By their names in the output folder."""
    return {
        path.relative_to(folder / PRODUCTS).as_posix(): path
        for path in sorted((folder / PRODUCTS).rglob("*"))
        if path.is_file()
    }


def finish(folder: Path, record: Any) -> None:
    write_json(folder / DONE, _plain(record))


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def record_of[Record](folder: Path, kind: type[Record]) -> Record:
    content = read_json(folder / DONE)
    try:
        return _adapter(kind).validate_python(content)
    except ValueError as error:
        raise damaged(folder / DONE, "its fields are wrong") from error


def run_step(step: Step) -> None:
    finish(step.folder, validate_call(pkgutil.resolve_name(step.function))(step.folder, **step.arguments))


def run_here(_: Path, steps: Sequence[Step]) -> bool:
    with progress_bar() as bar:
        task = bar.add_task("", total=len(steps))
        for step in steps:
            bar.update(task, description=step.kind)
            if not is_done(step.folder):
                run_step(step)
            bar.advance(task)
    return True


class Workspace:
    """The steps of one run, in the order in which they were added."""

    def __init__(self, root: Path, salt: object = None) -> None:
        self.root, self.salt = root / "steps", salt
        self.steps: list[Step] = []
        self.folders: list[Path] = []

    def folder(self, kind: str, *parts: Any) -> Path:
        """A place for a result that `parts` decide."""
        self.folders.append(self.root / f"{kind}-{key_of(self.salt, parts)}")
        return self.folders[-1]

    def add(
        self,
        function: Callable[..., Any],
        needs: Needs,
        after: Iterable[Path] = (),
        contents: object = None,
        **arguments: Any,
    ) -> Path:
        """Plan a call, and return its folder. `contents` stands for the files that it reads."""
        # The output folder may be moved, and its steps stay valid.
        portable = json.dumps(_plain(arguments), sort_keys=True).replace(json.dumps(str(self.root))[1:-1], "")
        folder = self.folder(function.__name__, portable, contents)
        location = f"{function.__module__}:{function.__name__}"
        self.steps.append(Step(folder, location, _plain(arguments), list(after), needs))
        return folder

    def now(self, function: Callable[..., Any], contents: object, **arguments: Any) -> Path:
        """Run a check in this process, unless it has passed before."""
        folder = self.add(function, Needs(), contents=contents, **arguments)
        run_here(self.root, [self.steps.pop()])
        return folder

    def prune(self) -> None:
        for folder in set(self.root.iterdir()).difference(self.folders):
            shutil.rmtree(folder, ignore_errors=True)
