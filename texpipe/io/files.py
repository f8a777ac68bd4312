"""Finding the files that matter in a folder."""

import hashlib
import os
import re
import stat
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from texpipe.core.errors import InputError
from texpipe.io.images import IMAGE_SUFFIXES

_JUNK = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "icon\r"})
_ZARR_MARKS = (".zgroup", ".zarray", "zarr.json")


def is_junk(name: str) -> bool:
    return name.startswith(".") or name.lower() in _JUNK


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def is_folder(path: Path) -> bool:
    """A Zarr folder counts as one file."""
    return path.is_dir() and not any((path / name).exists() for name in _ZARR_MARKS)


def stem_of(path: Path) -> str:
    return re.sub(r"(?i)(?<=.)\.ome$", "", path.stem)


def composed(name: str) -> str:
    """macOS spells accents in two characters, and other systems in one."""
    return unicodedata.normalize("NFC", name)


def natural_key(name: object) -> tuple[list[str | int], str]:
    """Sorts "tile2" before "tile10"."""
    parts = re.split(r"([0-9]+)", str(name).lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(name)


def _unreadable(error: OSError) -> None:
    raise InputError(f"{error.filename}: cannot list this folder ({error.strerror}). Check its permissions.")


def list_files(root: Path) -> list[Path]:
    """All files under `root`, or `root` itself, in natural order and without hidden and system files."""
    if not is_folder(root):
        return [root]
    files: list[Path] = []
    for folder, subfolders, names in os.walk(root, onerror=_unreadable, followlinks=True):
        here = Path(folder)
        ancestors = {parent.resolve() for parent in (here, *here.parents)} if subfolders else set()
        # A link to a folder above would never end.
        subfolders[:] = [name for name in subfolders if not is_junk(name) and (here / name).resolve() not in ancestors]
        stores = [name for name in subfolders if name.lower().endswith(".zarr")]
        subfolders[:] = [name for name in subfolders if name not in stores]
        files += (here / name for name in names + stores if not is_junk(name))
    return sorted(files, key=natural_key)


def fingerprint(paths: Iterable[Path | str]) -> str:
    """Changes when a file is added, removed, edited or replaced, even by an older one."""
    digest = hashlib.sha256()
    for path in paths:
        status = os.stat(path)  # noqa: PTH116 - twice as fast as pathlib, on 100,000 files
        if stat.S_ISDIR(status.st_mode):
            digest.update(fingerprint(sorted(Path(path).iterdir())).encode())
            continue
        digest.update(os.fsencode(f"{path}\0{status.st_size}\0{status.st_mtime_ns}\0"))
    return digest.hexdigest()[:16]


def content_digest(path: Path | str) -> str:
    """Of a Zarr folder, just its `fingerprint`."""
    if Path(path).is_dir():
        return fingerprint([path])
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
