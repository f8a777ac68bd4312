"""Turning people's folders into manifests. Faults are added to `problems`, so that all are reported at once."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from texpipe.core.errors import InputError
from texpipe.io.files import is_image, is_junk, list_files
from texpipe.io.manifest import Sample
from texpipe.io.sheets import SHEET_SUFFIXES, read_sheet

MAX_IMAGES = 200_000
# Pictures that we can't read are reported, so that none is left out unnoticed.
_OTHER_PICTURES = frozenset(
    {
        ".heic",
        ".heif",
        ".avif",
        ".jxl",
        ".jp2",
        ".psd",
        ".exr",
        ".tga",
        ".svg",
        ".dng",
        ".cr2",
        ".nef",
        ".arw",
    }
    | {".dcm", ".czi", ".nd2", ".lif", ".lsm", ".dm3", ".dm4", ".mrc", ".svs"}
)
_ROLE_SUFFIX = re.compile(r"[ _.-]+(labels?|masks?|gt|truth|seg|scribbles?)$")


def _text(name: str) -> str:
    """macOS spells accents in two characters, and other systems in one."""
    return unicodedata.normalize("NFC", name)


def list_images(root: Path, problems: list[str]) -> list[Path]:
    """The images under a folder, or the one file that `root` names."""
    if not root.exists():
        raise InputError(f"{root}: no such file or folder. Check the path.")
    if not root.is_dir():
        return [root]
    files = list_files(root)
    problems += [
        f"{path}: this format is not supported. Save it as TIFF or PNG."
        for path in files
        if path.suffix.lower() in _OTHER_PICTURES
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


def _sample(path: Path, **fields: str) -> Sample:
    return Sample(str(path.absolute()), name=str(path), **fields)


def _subfolders(root: Path) -> list[Path]:
    return [path for path in sorted(root.iterdir()) if path.is_dir() and not is_junk(path.name)]


def _by_subfolder(root: Path, problems: list[str]) -> tuple[list[Sample], list[Path]]:
    """Samples labelled by the subfolder that they are in, and the images that are in none."""
    images = list_images(root, problems)
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Give a folder of examples.")
    depth = len(root.parts)
    samples = [_sample(path, label=_text(path.parts[depth])) for path in images if len(path.parts) > depth + 1]
    labels = {sample.label for sample in samples}
    empty = [path for path in _subfolders(root) if _text(path.name) not in labels]
    problems += [f"{path}: no images in this class's folder. Add some, or remove it." for path in empty if images]
    return samples, [path for path in images if len(path.parts) == depth + 1]


def labelled_images(root: Path, problems: list[str]) -> list[Sample]:
    """A sheet, or a folder with one subfolder per class, or with one image per class."""
    if root.is_file() and not is_image(root):
        return [sample._replace(label=_text(sample.label)) for sample in read_sheet(root, problems)]
    samples, loose = _by_subfolder(root, problems)
    if not samples:
        return [_sample(path, label=_text(path.stem)) for path in loose]
    problems += [f"{path}: it is in no class's folder. Move it into one." for path in loose]
    return samples


def plain_images(roots: Sequence[Path], problems: list[str]) -> list[Sample]:
    """Images, folders and sheets, with each file counted once."""
    samples: dict[tuple[str, str], Sample] = {}
    for root in roots:
        is_sheet = root.is_file() and root.suffix.lower() in SHEET_SUFFIXES
        for sample in (
            read_sheet(root, problems, labelled=False) if is_sheet else map(_sample, list_images(root, problems))
        ):
            samples.setdefault((os.path.normpath(sample.path), sample.mask), sample)
    return list(samples.values())


def companions(samples: Sequence[Sample], root: Path, role: str, problems: list[str]) -> list[str]:
    """For each sample, the file under `root` with its stem (or stem_labels, ...), or `root` if that is a file."""
    if root.is_file():
        return [str(root.absolute())] * len(samples)
    exact, loose = defaultdict(list), defaultdict(list)
    for path in list_images(root, problems):
        exact[stem := _text(path.stem).lower()].append(path)
        loose[_ROLE_SUFFIX.sub("", stem)].append(path)
    found = []
    for sample in samples:
        image = Path(sample.path)
        candidates = exact.get(stem := _text(image.stem).lower()) or loose.get(stem, [])
        if len(candidates) > 1:  # Then the subfolders must match too.
            folders = {path: path.relative_to(root).parent.parts for path in candidates}
            matching = [
                path
                for path, parts in folders.items()
                if image.parent.parts[len(image.parent.parts) - len(parts) :] == parts
            ]
            candidates = [
                path for path in matching if len(folders[path]) == max(len(folders[other]) for other in matching)
            ]
        if len(candidates) != 1:
            problems.append(f"{sample.name}: it needs exactly one {role} of the same name in {root}.")
        found.append(str(candidates[0].absolute()) if len(candidates) == 1 else "")
    return found


def segmentation_examples(root: Path, problems: list[str]) -> list[Sample]:
    """`images/` with matching `labels/`, or anything that `labelled_images` takes."""
    folders = {path.name.lower(): path for path in _subfolders(root)} if root.is_dir() else {}
    if not {"images", "labels"} <= folders.keys():
        return labelled_images(root, problems)
    samples = [_sample(path) for path in list_images(folders["images"], problems)]
    maps = companions(samples, folders["labels"], "label map", problems)
    uses = Counter(maps)
    for path in list_images(folders["labels"], []):
        if uses[str(path.absolute())] != 1:
            problems.append(f"{path}: it needs exactly one image of the same name in {folders['images']}.")
    return [sample._replace(label_map=path) for sample, path in zip(samples, maps, strict=True) if path]


def output_stems(samples: Sequence[Sample]) -> list[str]:
    """A file name per sample, unique even where letter case is ignored: its stem, with folder and suffix if needed."""
    paths = [Path(sample.path) for sample in samples]
    counts = Counter(_text(path.stem).casefold() for path in paths)
    taken = {stem for stem, count in counts.items() if count == 1}
    stems = []
    for path in paths:
        stem = path.stem
        if counts[_text(stem).casefold()] > 1:
            stem = base = f"{path.parent.name}_{path.stem}_{path.suffix[1:]}".lstrip(".")
            number = 1
            while _text(stem).casefold() in taken:
                stem = f"{base}_{(number := number + 1)}"
            taken.add(_text(stem).casefold())
        stems.append(stem)
    return stems
