"""Unpacking zip and tar archives safely."""

import re
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from texpipe.core.errors import InputError

MAX_UNPACKED_BYTES = 20 * 10**9
MAX_MEMBERS = 500_000

_SUFFIX = re.compile(r"\.(zip|tgz|tar(\.(gz|bz2|xz))?|archive)$", re.IGNORECASE)


def archive_stem(path: Path) -> str:
    return _SUFFIX.sub("", path.name)


def is_archive(path: Path) -> bool:
    return bool(_SUFFIX.search(path.name)) and path.is_file()


def check_archive(path: Path) -> None:
    if not (zipfile.is_zipfile(path) or tarfile.is_tarfile(path)):
        raise InputError("it is not a whole zip or tar archive (perhaps an error page, or cut off).")


def _check_member(name: str, number: int, total: int) -> None:
    if PureWindowsPath(name).anchor or ".." in re.split(r"[/\\]", name):
        raise InputError(f"its member {name!r} would land outside the folder.")
    if total > MAX_UNPACKED_BYTES or number > MAX_MEMBERS:
        raise InputError(f"it unpacks past the limit of {MAX_UNPACKED_BYTES:,} bytes or {MAX_MEMBERS:,} files.")


def unpack(archive: Path, folder: Path) -> None:
    total = 0
    try:
        check_archive(archive)
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                # zipfile reads no more than a member's declared size.
                for number, entry in enumerate(zipped.infolist(), 1):
                    _check_member(entry.filename, number, total := total + entry.file_size)
                zipped.extractall(folder)
        else:
            with tarfile.open(archive) as tarred:
                for number, member in enumerate(tarred, 1):
                    _check_member(member.name, number, total := total + member.size)
                # Only plain files' contents are copied, so no link, owner or permission comes along.
                for member in filter(tarfile.TarInfo.isfile, tarred):
                    (target := folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                    with target.open("wb") as file:
                        shutil.copyfileobj(tarred.extractfile(member), file)  # type: ignore[arg-type]
    except (InputError, zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"Cannot unpack {archive}: {error} Fetch it again.") from error
