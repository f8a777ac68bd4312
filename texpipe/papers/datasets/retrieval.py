"""Finding a benchmark in the data folder or the download cache, and downloading it."""

import hashlib
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path

from texpipe.core.errors import InputError
from texpipe.core.network import is_offline
from texpipe.papers.datasets.archives import archive_stem, check_archive
from texpipe.papers.datasets.layouts import plain_name
from texpipe.papers.datasets.registry import SOURCES

_TIMEOUT_SECONDS = 30


def _is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def download_urls(name: str, configured: Sequence[str]) -> Mapping[str, str | None]:
    """URLs and their checksums: the configured ones, or else the registry's."""
    known = SOURCES[name].downloads
    if not configured:
        return known
    by_file = {url.rpartition("/")[2]: checksum for url, checksum in known.items()}
    return {url: by_file.get(url.rpartition("/")[2]) for url in configured if _is_url(url)}


def cached_path(url: str) -> Path:
    return user_cache_path("texpipe") / f"{hashlib.sha256(url.encode()).hexdigest()[:16]}.archive"


def locate(name: str, folder: Path, configured: Sequence[str] = ()) -> list[Path]:
    """The folders or archives that hold a source on this machine; empty if there are none."""
    source = SOURCES[name]
    if source.shipped:
        package = find_spec("skimage")
        assert package and package.origin
        return [Path(package.origin).parent / "data" / file for file in source.shipped]
    paths = [Path(location) for location in configured if not _is_url(location)]
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist. Correct the setting data.sources.{name}.")
    if not paths and folder.is_dir():
        named = [path for path in sorted(folder.iterdir()) if plain_name(archive_stem(path)) in source.names]
        paths = [path for path in named if path.is_dir() and any(path.iterdir())][:1]
        paths = paths or [path for path in named if path.is_file()]
    cached = [cached_path(url) for url in download_urls(name, configured)]
    return paths or (cached if all(path.is_file() for path in cached) else [])


def download(url: str, checksum: str | None) -> Path:
    """Fetch one archive into the cache. Nothing stays there unless it is whole."""
    import pooch

    if is_offline():
        raise InputError("TEXPIPE_OFFLINE forbids downloads.")

    def fetch(url: str, temporary: str, _: object) -> None:
        pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)(url, temporary, None)
        check_archive(Path(temporary))

    target = cached_path(url)
    try:
        return Path(pooch.retrieve(url, checksum, target.name, target.parent, downloader=fetch))
    except (OSError, ValueError) as error:
        raise InputError(f"Downloading {url} failed: {error}") from error


def how_to_get(name: str, folder: Path) -> str:
    source = SOURCES[name]
    origin = source.home or " and ".join(source.downloads)
    return f"Get {source.title} from {origin}, and put the archive or its files in {folder / name}."
