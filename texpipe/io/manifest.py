"""The manifest: the one description of a set of image files, whatever its source."""

from collections.abc import Sequence
from typing import NamedTuple

from texpipe.io.store import PathLike, read_json, write_json


class Sample(NamedTuple):
    """One file. In a set of segmentation problems, `label` is the file's role and `group` its problem."""

    path: str
    label: str = ""
    group: str = ""
    mask: str = ""
    label_map: str = ""
    name: str = ""  # The path as the user wrote it.
    split: str = ""  # "test" if it is held out from training.
    part: str = ""  # Where the image is within its file, as for `open_image`.
    map_part: str = ""  # Which image it is within a project or annotation file.
    plane: int | None = None  # If just one plane of a stack is meant.


def save_manifest(path: PathLike, samples: Sequence[Sample]) -> None:
    write_json(path, [{key: value for key, value in sample._asdict().items() if value} for sample in samples])


def load_manifest(path: PathLike) -> list[Sample]:
    return [Sample(**fields) for fields in read_json(path)]
