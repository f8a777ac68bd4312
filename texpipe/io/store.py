"""The one way in and out for HDF5, and atomic writing for every file."""

import hashlib
import io
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from texpipe.core.errors import InputError
from texpipe.io.guards import PatientFile, WaryFile
from texpipe.version import __version__

FORMAT_VERSION = 3
_PARTIAL = ".texpipe-partial-"

PathLike = str | os.PathLike[str]


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{_PARTIAL}{uuid.uuid4().hex}")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def remove_partial_files(folder: Path, is_deep: bool = True) -> None:
    """Delete what `atomic` left behind when its process was killed."""
    for path in (folder.rglob if is_deep else folder.glob)(f"{_PARTIAL}*"):
        path.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def json_text(value: Any) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False, default=_plain) + "\n"


def write_json(path: PathLike, value: Any) -> None:
    write_text(path, json_text(value))


def read_json(path: PathLike) -> Any:
    try:
        return json.loads(Path(path).read_text(encoding="utf-8"))
    except ValueError as error:
        raise damaged(path, error) from error


def _plain(value: Any) -> Any:
    return value.tolist()


@contextmanager
def create_h5(path: PathLike, kind: str, settings: Mapping[str, Any] | None = None) -> Iterator[h5py.File]:
    """Write an HDF5 file stamped with its kind, format version, settings and the package version."""
    with (
        atomic(path) as temporary,
        PatientFile(temporary, "w+") as raw,
        h5py.File(raw, "w", libver=("v110", "v110")) as file,
    ):
        file.attrs["kind"] = kind
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["texpipe_version"] = __version__
        file.attrs["settings"] = json.dumps(settings or {}, default=_plain)
        yield file


def put_arrays(group: h5py.Group, arrays: Mapping[str, Any]) -> None:
    """Store arrays: text as UTF-8, and numbers with a checksum so that damage is noticed."""
    for name, value in arrays.items():
        array = np.asarray(value)
        if array.dtype.kind in "UO":
            group.create_dataset(name, data=array.astype(object), dtype=h5py.string_dtype())
        else:
            is_chunked = bool(array.ndim and array.size)
            compression = "gzip" if is_chunked and array.dtype == np.uint8 else None
            group.create_dataset(name, data=array, fletcher32=is_chunked, compression=compression)


def _checksum(arrays: Mapping[str, Any], settings: str) -> str:
    """Of the parts that HDF5's own checksums miss: the settings, text and single numbers."""
    parts = {name: np.asarray(value) for name, value in sorted(arrays.items())}
    unchecked = [(name, part.tolist()) for name, part in parts.items() if part.dtype.kind in "UO" or not part.ndim]
    return hashlib.sha256(json.dumps([settings, list(parts), unchecked]).encode()).hexdigest()


def save_h5(path: PathLike, kind: str, arrays: Mapping[str, Any], settings: Mapping[str, Any] | None = None) -> None:
    with create_h5(path, kind, settings) as file:
        put_arrays(file, arrays)
        file.attrs["checksum"] = _checksum(arrays, file.attrs["settings"])


def damaged(path: PathLike, cause: object) -> InputError:
    return InputError(f"{path} is damaged, or not of its usual format ({cause}). Restore it, or delete it and rerun.")


@contextmanager
def _naming_damage(path: PathLike) -> Iterator[None]:
    try:
        yield
    except InputError, PermissionError, MemoryError:
        raise
    except Exception as error:  # What h5py raises depends on which byte is wrong.
        raise damaged(path, error) from error


@contextmanager
def open_h5(path: PathLike, *kinds: str) -> Iterator[h5py.File]:
    """Open a file that `create_h5` wrote, checking that it is one of `kinds` and not too new."""
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    # Through a file object, HDF5 takes no lock, and does not mind who else has the file open.
    with _naming_damage(path), WaryFile(io.FileIO(path)) as raw, h5py.File(raw, "r") as file:
        if (version := file.attrs.get("format_version", 0)) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, and this texpipe reads up to {FORMAT_VERSION}. Upgrade texpipe."
            )
        kind = file.attrs.get("kind")
        if kind not in (*kinds, "classifier", "segmenter", "detector", "features", "probabilities"):
            raise damaged(path, f"it is no texpipe {' or '.join(kinds)} file")
        if kind not in kinds:
            raise InputError(f"{path} is a {kind} file; a texpipe {' or '.join(kinds)} file is needed.")
        yield file


def load_h5(path: PathLike, *kinds: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """All arrays of a file by their paths, and its settings."""
    arrays = {}

    def collect(name: str, item: h5py.HLObject) -> None:
        if isinstance(item, h5py.Dataset):
            if item.external or item.is_virtual:
                raise OSError("it refers to data in other files")
            is_text = h5py.check_string_dtype(item.dtype)
            arrays[name] = np.asarray(item.asstr()[()], dtype=str) if is_text else np.asarray(item[()])

    with open_h5(path, *kinds) as file:
        file.visititems(collect)
        settings = file.attrs["settings"]
        if "checksum" in file.attrs and file.attrs["checksum"] != _checksum(arrays, settings):
            raise OSError("its checksum is wrong")
        return arrays, json.loads(settings)


def with_prefix(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}/{name}": value for name, value in arrays.items()}


def under_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    start = f"{prefix}/"
    return {name.removeprefix(start): value for name, value in arrays.items() if name.startswith(start)}
