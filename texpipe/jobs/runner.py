"""Running a job: skip it if nothing has changed, and otherwise check, compute and publish."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from texpipe.backbones import REVISIONS
from texpipe.core.errors import collect
from texpipe.io.files import fingerprint
from texpipe.io.manifest import Sample
from texpipe.io.store import remove_partial_files
from texpipe.jobs.config import JobConfig
from texpipe.jobs.inputs import Digests, files_of
from texpipe.jobs.ownership import WORK, Ledger, Publication, check_apart, lock_folder
from texpipe.jobs.steps import Executor, Workspace, is_done, key_of, products_in, record_of, run_here


class Summary(NamedTuple):
    """The record of a job's last step."""

    lines: list[str]
    notice: str = ""  # That the model lacks pretrained features.


class Outline(NamedTuple):
    """What planning a job gives, beside the steps in its workspace."""

    model: str = ""  # Names the model that the results rest on.
    subjects: dict[Path, str] | None = None  # For each folder of one image's results, that image's digest.


class Job(NamedTuple):
    owner: str  # Another one may not use the same output folder.
    roots: Sequence[Path]
    samples: Sequence[Sample]
    other_files: Sequence[Path]
    problems: list[str]  # Found so far. `plan` adds its own, and refuses them all.
    products: Sequence[str]
    plan: Callable[[Workspace, Digests], Outline]


def _have_weights_come() -> bool:
    from texpipe.backbones.weights import locate

    return any(collect([], locate, name) for name in REVISIONS)


def run(job: Job, config: JobConfig, execute: Executor = run_here) -> list[str] | None:
    """Lines for the user, or None if `execute` stopped before the results."""
    output = Path(config.output)
    work, files = output.absolute() / WORK, [*files_of(job.samples), *map(str, job.other_files)]
    options = [Path(path) for path in (config.region.mask, config.segment.truth) if path]
    check_apart(output, [*job.roots, *options], files)
    ledger = Ledger(output, job.owner, job.roots)
    ledger.check_free(job.products)
    is_retry = ledger.last.has_retried or (ledger.last.lacks_weights and _have_weights_come())
    present = fingerprint(path for path in files if Path(path).exists())
    state = key_of(job.samples, present, config.model_dump(exclude={"output"}), is_retry)
    if execute is run_here and not job.problems and ledger.is_current(state):
        with lock_folder(work):
            return ledger.last.summary
    workspace, digests = Workspace(work, is_retry), Digests(files)
    outline = job.plan(workspace, digests)
    with lock_folder(work):
        remove_partial_files(work)
        if not execute(work, workspace.steps) or not all(map(is_done, workspace.folders)):
            return None
        summary, sources = (
            record_of(workspace.steps[-1].folder, Summary),
            {name: path for folder in workspace.folders for name, path in products_in(folder).items()},
        )
        publication = Publication(
            state=state,
            model=outline.model,
            subjects=[digests[sample.path] for sample in job.samples],
            subject_of={
                name: subject for folder, subject in (outline.subjects or {}).items() for name in products_in(folder)
            },
            names=list(sources),
            summary=[*filter(None, [summary.notice]), *summary.lines],
            lacks_weights=bool(summary.notice) and not job.owner.startswith("predict"),
            has_retried=is_retry,
        )
        moves = Ledger(output, job.owner, job.roots).publish(sources, publication)
        workspace.prune()
    return publication.summary + moves
