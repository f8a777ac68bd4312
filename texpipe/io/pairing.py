"""Which files are label maps or masks, and which image each belongs to."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from texpipe.core.errors import InputError
from texpipe.io.files import composed, is_folder
from texpipe.io.images import open_image
from texpipe.io.manifest import Sample

_MAP = (
    r"(?:label|mask(?: of)?|annotation|annot|ann|gt|(?:ground[ _-]?)?truth|(?:simple )?segmentation(?:class)?|seg"
    r"|scribble|target|roi|roiset)"
    r"(?:[ _-]?map)?s?"
)
_IMAGE = r"(?:(?:jpeg)?image|img|raw|input|sat|photo)s?"
_SPLITS = {"train": "train", "training": "train"} | dict.fromkeys(
    ("test", "testing", "val", "valid", "validation"), "test"
)
_FEW_VALUES = 32


def _at_either_end(words: str) -> re.Pattern[str]:
    return re.compile(rf"^{words}(?:[ _.-]+|(?=\d)|$)|(?:[ _.-]+|(?<=\d)){words}$")


_MAP_WORD, _IMAGE_WORD = _at_either_end(_MAP), _at_either_end(_IMAGE)


@cache
def _folded(name: str) -> str:
    """nnU-Net has imagesTr and labelsTs."""
    return re.sub(
        r"^(images|labels)T([rs])$",
        lambda match: f"{match[1]}_{'train' if match[2] == 'r' else 'test'}",
        composed(name),
    ).lower()


@cache
def _bare(name: str) -> str:
    """A stem or folder name without the words that give its role."""
    return _IMAGE_WORD.sub(
        "",
        _MAP_WORD.sub(
            "", re.sub(r"(_indices|_values|(?<=_\d{3})_0000)?(\.ome)?(\.(tiff?|png|jpe?g))?$", "", _folded(name))
        ),
    )


def split_named(name: str) -> str:
    """ "train", "test" or nothing, for a folder such as train_images, or a sheet's cell."""
    return _SPLITS.get(re.sub(r"[ _-]?(set|data)$", "", _bare(name)), "")


def looks_like_a_map(path: Path) -> bool:
    """A few values, in patches."""
    try:
        source = open_image(path, is_map=True)
        picture = source.picture(source.planes // 2, source.centre)
    except InputError:
        return False
    pixels = np.atleast_3d(picture.pixels)[::4].sum(axis=2)
    return (pixels[:, 1:] != pixels[:, :-1]).mean() < 0.2 and 1 < len(np.unique(pixels)) <= _FEW_VALUES


def _namesakes(files: Sequence[Path]) -> list[Path]:
    """The maps, if every image lies beside a map of its stem with another suffix."""
    pairs = defaultdict(list)
    for path in files:
        pairs[path.parent, _folded(path.stem)].append(path)
    if any(len(pair) != 2 for pair in pairs.values()):
        return []
    suffixes = {path.suffix.lower() for path in files[:20] if looks_like_a_map(path)}
    return [path for path in files if path.suffix.lower() in suffixes] if len(suffixes) == 1 else []


def _is_in_map_folder(path: Path, root: Path) -> bool:
    return any(_MAP_WORD.search(_folded(name)) for name in path.parts[len(root.parts) : -1])


def without_maps(root: Path, files: Sequence[Path]) -> list[Path]:
    """The images to process. Only what surely is the map of one of them is passed over."""
    images, maps = split_off_maps(root, files)
    stems = {_bare(path.stem) for path in images}
    passed = {
        path for path in maps if _bare(path.stem) in stems and (looks_like_a_map(path) or _is_in_map_folder(path, root))
    }
    return [path for path in files if path not in passed]


def split_off_maps(root: Path, files: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The images and the maps in a folder. A name such as masks makes a map only where it has an image to go with."""
    if not is_folder(root):
        return list(files), []
    depth = len(root.parts)
    names = {path: [*path.parts[depth:-1], path.stem] for path in files}
    maps = [path for path in files if any(_MAP_WORD.search(_folded(name)) for name in names[path])] or _namesakes(files)
    is_map = set(maps).__contains__
    images = [path for path in files if not is_map(path)]
    stems = {_bare(path.stem) for path in images}
    matched = [path for path in maps if _bare(path.stem) in stems]
    # Classes may be called labels and masks too, so the folder of images, or the pixels, must bear the names out.
    is_plain = any(not _bare(name) for path in images for name in names[path][:-1]) and any(
        _is_in_map_folder(path, root) for path in maps
    )
    are_apart = {tuple(map(_bare, names[path])) for path in images}.isdisjoint(
        tuple(map(_bare, names[path])) for path in matched
    )
    if maps and images and (is_plain or (matched and (not are_apart or any(map(looks_like_a_map, matched[:10]))))):
        return images, maps
    return list(files), []


def _is_a_neighbours(path: Path, root: Path, image: Path) -> bool:
    """Whether a map lies in a subfolder that is named after a folder beside the image's."""
    own = set(map(_bare, image.parent.parts))
    others = [name for name in path.relative_to(root).parent.parts if _bare(name) and _bare(name) not in own]
    folders = (parent / each for name in others for each in (name, _bare(name)) for parent in image.parents[1:3])
    return any(folder.is_dir() and not path.absolute().is_relative_to(folder) for folder in folders)


def companions(
    samples: Sequence[Sample], root: Path, files: Sequence[Path], role: str, problems: list[str], optional: int = 0
) -> list[str]:
    """For each sample, its one file of the same name among the `files` under `root`; empty if there is none.

    No file serves two different images. The first `optional` samples need not have one.
    """
    by_stem = defaultdict(list)
    for path in files:
        by_stem[_bare(path.stem)].append((path, {*map(_bare, path.relative_to(root).parent.parts)} - {""}))
    claims: list[tuple[tuple[int, ...], str]] = []
    for number, sample in enumerate(samples):
        image = Path(sample.path)
        own = set(map(_bare, image.parent.parts))
        fits = {
            path: (len(folders & own), -len(folders - own), _folded(path.stem) == _folded(image.stem))
            for path, folders in by_stem[_bare(image.stem)]
        }
        top = max(fits.values(), default=())
        best = [path for path, fit in fits.items() if fit == top and not _is_a_neighbours(path, root, image)]
        if len(best) > 1 or (not best and number >= optional):
            problems.append(f"{sample.name}: it needs exactly one {role} of the same name in {root}.")
        claims.append((top, str(best[0].absolute()) if len(best) == 1 else ""))
    owners: dict[str, int] = {}
    found = [path for _, path in claims]
    for number in sorted(range(len(samples)), key=lambda number: claims[number][0], reverse=True):
        sample, owner = samples[number], owners.setdefault(found[number], number)
        if not found[number] or _is_copy(sample.path, samples[owner].path):
            continue
        if number >= optional or claims[number][0] == claims[owner][0]:
            problems.append(
                f"{found[number]}: both {samples[owner].name} and {sample.name} have its name. Give each its own "
                f"{role}, in subfolders named as theirs."
            )
        found[number] = ""
    return found


def _is_copy(one: str, other: str) -> bool:
    return one == other or (Path(one).is_file() and Path(other).is_file() and filecmp.cmp(one, other, shallow=False))
