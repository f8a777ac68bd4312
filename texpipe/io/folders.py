"""Listing people's images. Faults are added to `problems`, so that all are reported at once."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from texpipe.core.errors import InputError
from texpipe.io.files import composed, is_folder, is_image, list_files, stem_of
from texpipe.io.manifest import Sample
from texpipe.io.pairing import without_maps
from texpipe.io.sheets import SHEET_SUFFIXES, read_sheet

MAX_IMAGES = 200_000
_STEM_BYTES = 240  # File systems allow 255 with the suffix.
# Pictures that we can't read are reported, so that none is left out unnoticed.
_OTHER_PICTURES = re.compile(
    r"\.(hei[cf]|avif|jxl|jp2|psd|exr|tga|svg|dng|cr2|nef|arw|dcm|czi|nd2|lif|lsm|dm[34]|mrc|svs)"
)


def list_images(root: Path, problems: list[str]) -> list[Path]:
    """The images under a folder, or the one file that `root` names."""
    if not root.exists():
        raise InputError(f"{root}: no such file or folder. Check the path.")
    if not is_folder(root):
        return [root]
    files = list_files(root)
    problems += [
        f"{path}: this format is not supported. Save it as TIFF or PNG."
        for path in files
        if _OTHER_PICTURES.fullmatch(path.suffix.lower())
    ]
    images = [path for path in files if is_image(path)]
    if len(images) > MAX_IMAGES:
        raise InputError(f"{root} holds {len(images):,} images, and the limit is {MAX_IMAGES:,}. Split it.")
    if not images:
        problems.append(f"{root}: no images in this folder. Add some, or remove it.")
    problems += [
        f"{str(path)!a}: the name is not valid text. Rename it."
        for path in images
        if re.search("[\udc80-\udcff]", str(path))
    ]
    return images


def sample_of(path: Path, label: str = "") -> Sample:
    return Sample(str(path.absolute()), label, name=str(path))


def plain_images(roots: Sequence[Path], problems: list[str]) -> list[Sample]:
    """Images, folders and sheets, with each file counted once. The label maps in a folder are not among its images."""
    samples: dict[tuple[str, str], Sample] = {}
    for root in roots:
        if root.is_file() and root.suffix.lower() in SHEET_SUFFIXES:
            found = read_sheet(root, problems, labelled=False)
        else:
            found = [sample_of(path) for path in without_maps(root, list_images(root, problems))]
        for sample in found:
            samples.setdefault((os.path.normpath(sample.path), sample.mask), sample)
    return list(samples.values())


def output_stems(samples: Sequence[Sample]) -> list[str]:
    """A file name per sample, unique even where letter case is ignored: its stem, with folder and suffix if needed."""

    def shortened(stem: str) -> str:
        return stem.encode()[:_STEM_BYTES].decode(errors="ignore")

    paths = [Path(sample.path) for sample in samples]
    counts = Counter(composed(shortened(stem_of(path))).casefold() for path in paths)
    taken = {stem for stem, count in counts.items() if count == 1}
    stems = []
    for path in paths:
        stem = shortened(stem_of(path))
        if counts[composed(stem).casefold()] > 1:
            stem = base = shortened(f"{path.parent.name}_{stem_of(path)}_{path.suffix[1:]}".lstrip("."))
            number = 1
            while composed(stem).casefold() in taken:
                stem = f"{base}_{(number := number + 1)}"
            taken.add(composed(stem).casefold())
        stems.append(stem)
    return stems
