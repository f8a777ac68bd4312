"""Which benchmarks can be had, decided while Snakemake builds its graph."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from texpipe.core.errors import InputError
from texpipe.core.network import is_offline
from texpipe.io.files import fingerprint, list_files
from texpipe.io.store import read_json
from texpipe.papers.datasets.registry import SOURCES
from texpipe.papers.datasets.retrieval import download_urls, how_to_get, locate
from texpipe.papers.settings import Data
from texpipe.workflow.params import job


class Availability:
    """`attempt_download(source=, key=)` gives the download's report, or defers the caller until it has run."""

    def __init__(self, settings: Data, attempt_download: Callable[..., str]) -> None:
        self.settings = settings
        self.folder = Path(settings.folder or ".")
        self.attempt_download = attempt_download
        self._index_jobs: dict[str, str] = {}

    def _roots(self, source: str) -> list[Path]:
        return locate(source, self.folder, self.settings.sources.get(source, ()))

    def _urls(self, source: str) -> Mapping[str, str | None]:
        return download_urls(source, self.settings.sources.get(source, ()))

    def why_missing(self, source: str) -> str:
        """What to tell the user about a source that can't be had; empty if it can."""
        if self._roots(source):
            return ""
        advice = how_to_get(source, self.folder)
        if is_offline() or not self._urls(source):
            return advice
        key = hashlib.sha256(repr(self._urls(source)).encode()).hexdigest()[:8]
        report = self.attempt_download(source=source, key=key)
        return f"{advice} {read_json(report)['failure']} To try again, delete {report} in the output folder."

    def require(self, source: str) -> None:
        if reason := self.why_missing(source):
            raise InputError(f"{SOURCES[source].title} was asked for, but is not there. {reason}")

    def choose(self, sources: Mapping[str, str], named: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        """The data sets to run, of those that `sources` maps to their source, and why others can't be had.

        Sets that were `named` must be there. With none named, all real sets that can be had are run, or else
        the embedded ones.
        """
        real = [name for name, source in sources.items() if not SOURCES[source].shipped]
        if named:
            chosen = [name for name in sources if name in named]
            for name in chosen:
                self.require(sources[name])
            return chosen, {name: "" for name in real if name not in named}
        missing = {name: reason for name in real if (reason := self.why_missing(sources[name]))}
        return [name for name in real if name not in missing] or [name for name in sources if name not in real], missing

    def download_job(self, source: str) -> str:
        return job("papers.datasets.stages:download_source", source=source, urls=self._urls(source))

    def index_job(self, source: str) -> str:
        if source not in self._index_jobs:
            if SOURCES[source].shipped:  # Reinstalling moves and touches these files, but does not change them.
                return job("papers.datasets.stages:index_shipped", source=source)
            if not (roots := self._roots(source)):
                raise InputError(how_to_get(source, self.folder))
            files = [path for root in roots for path in list_files(root)]
            self._index_jobs[source] = job(
                "papers.datasets.stages:index", watch=fingerprint(files), source=source, roots=roots
            )
        return self._index_jobs[source]
