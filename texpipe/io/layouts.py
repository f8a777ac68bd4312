"""From a folder or sheet of examples, as it lies, to samples."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from texpipe.core.errors import InputError, collect
from texpipe.io.annotations import LISTING_FORMATS, format_of, listed_samples
from texpipe.io.files import composed, is_folder, is_image, is_junk, list_files, stem_of
from texpipe.io.folders import list_images, sample_of
from texpipe.io.images import open_image
from texpipe.io.manifest import Sample
from texpipe.io.numbering import MANY, one_spelling, without_counters
from texpipe.io.pairing import companions, looks_like_a_map, split_named, split_off_maps
from texpipe.io.sheets import read_sheet

_CAMERA_NAME = re.compile(r"(img|image|dsc[nf]?|scan|frame|slice|photo|pic|tile|patch)[ _-]*\d+", re.IGNORECASE)
PROJECT_SHEET = "examples.csv"  # In a folder, it lists the examples.
_REMEDY = "Put each class in a subfolder, or list the images in a sheet."


def _labels_from_names(folder: Path, images: Sequence[Path]) -> list[str]:
    """In a flat folder, a stem is a class, unless the files are numbered within their classes."""
    stems = [stem_of(path) for path in images]
    try:
        if (labels := without_counters(stems)) != stems:
            return labels
    except InputError as error:
        raise InputError(f"{folder}: {error} {_REMEDY}") from None
    patterns = {re.sub(r"\d+", "", stem).casefold() for stem in stems}
    if len(stems) > 1 and (2 * len(patterns) <= len(stems) > MANY or all(map(_CAMERA_NAME.fullmatch, stems))):
        raise InputError(f"{folder}: the names of its {len(stems)} images do not give their classes. {_REMEDY}")
    return stems


def _subfolders(root: Path) -> list[Path]:
    return [path for path in sorted(root.iterdir()) if is_folder(path) and not is_junk(path.name)]


def _check_no_maps(classes: dict[str, list[Path]], root: Path) -> None:
    """Maps under a name that is not known must not become a texture."""
    if not 1 < len(classes) <= MANY:
        return
    maps = [name for name, paths in classes.items() if all(map(looks_like_a_map, paths[:3]))]

    def sizes(name: str) -> object:
        sources = [collect([], open_image, path) for path in classes[name][:3]]
        return len(classes[name]), [(source.height, source.width) for source in sources if source]

    if twins := [name for name in maps if any(sizes(name) == sizes(other) for other in classes if other not in maps)]:
        raise InputError(
            f"{root / twins[0]} seems to hold label maps of the images beside it. If so, put maps into labels/ and "
            "images into images/, under the same names. If it is a class, list the images in a sheet."
        )


def _by_class(root: Path, images: Sequence[Path], problems: list[str]) -> list[Sample]:
    depth, classes = len(root.parts), defaultdict(list)
    for path in images:
        classes[path.parts[depth] if len(path.parts) > depth + 1 else ""].append(path)
    folders = _subfolders(root)
    problems += [
        f"{path}: no images in this class's folder. Add some, or remove it."
        for path in folders
        if images and path.name not in classes
    ]
    loose = classes.pop("", [])
    if not classes:
        for path in loose[:MANY]:
            if owners := [
                other
                for other in loose
                if other != path and other.stem in path.stem and len(other.stem) + 3 < len(path.stem)
            ]:
                _check_no_maps({path.name: [path], owners[0].name: owners[:1]}, root)
        return [
            sample_of(path, label=label) for path, label in zip(loose, _labels_from_names(root, loose), strict=True)
        ]
    if len(classes) == 1 and not loose and len(folders) == 1 and (below := _subfolders(folders[0])) and len(below) > 1:
        return _classes_in(folders[0], images, problems)  # As an archive unpacks, in a folder of its own.
    _check_no_maps(classes, root)
    problems += [f"{path}: it is in no class's folder. Move it into one." for path in loose]
    spellings = defaultdict(list)
    for name, usual in zip(classes, one_spelling(list(classes)), strict=True):
        spellings[usual].append(name)
    problems += [
        f"{root}: the classes {' and '.join(map(repr, clash))} differ only in letter case. Join or rename them."
        for clash in spellings.values()
        if len(clash) > 1
    ]
    return [sample_of(path, label=name) for name, paths in classes.items() for path in paths]


def _has_labels(test: Path, splits: dict[Path, str], images: Sequence[Path]) -> bool:
    """A test folder may be flat, with names that say nothing, since its labels are withheld."""
    classes = [
        each.name.casefold() for folder, split in splits.items() if split == "train" for each in _subfolders(folder)
    ]
    stems = [path.stem.casefold() for path in images if path.parent == test]
    return bool(_subfolders(test)) or not classes or any(name in stem for name in classes for stem in stems)


def _classes_in(root: Path, images: Sequence[Path], problems: list[str]) -> list[Sample]:
    """With train/ beside test/ or val/, above the classes or within each, the others are held out."""
    splits = {folder: split_named(folder.name) for folder in _subfolders(root)}
    if "train" not in splits.values() or (not all(splits.values()) and "test" not in splits.values()):
        return _with_splits(_by_class(root, images, problems), root)
    problems += [
        f"{path}: it is in neither a train nor a test folder. Move it."
        for path in images
        if not splits.get(root / path.parts[len(root.parts)])
    ]
    return [
        sample._replace(split=split)
        for folder, split in splits.items()
        if split == "train" or (split and _has_labels(folder, splits, images))
        for sample in _by_class(folder, [path for path in images if path.is_relative_to(folder)], problems)
    ]


def _with_splits(samples: list[Sample], root: Path) -> list[Sample]:
    def split_of(sample: Sample) -> str:
        return next(filter(None, map(split_named, Path(os.path.relpath(Path(sample.path).parent, root)).parts)), "")

    splits = [split_of(sample) for sample in samples]
    has_both = {"train", "test"} <= set(splits)
    return (
        [sample._replace(split=split) for sample, split in zip(samples, splits, strict=True)] if has_both else samples
    )


def _from_sheet(sheet: Path, problems: list[str]) -> list[Sample]:
    samples = read_sheet(sheet, problems)
    splits, groups = (
        [split_named(sample.split) for sample in samples],
        one_spelling([sample.group for sample in samples]),
    )
    has_both = {"train", "test"} <= set(splits)
    problems += [
        f"{sheet}: the split of {sample.name} must be train or test."
        for sample, split in zip(samples, splits, strict=True)
        if has_both and not split
    ]
    return [
        sample._replace(group=group, split=split if has_both else "")
        for sample, group, split in zip(samples, groups, splits, strict=True)
    ]


def _chosen_maps(root: Path, maps: Sequence[Path]) -> list[Path]:
    """Where there are labels beside scribbles or masks, the folder named labels counts."""
    named = [path for path in maps if "labels" in (name.lower() for name in path.relative_to(root).parent.parts)]
    others = {parent.parent for path in named for parent in path.parents if parent.name.lower() == "labels"}
    return [*named, *(path for path in maps if not any(parent in others for parent in path.parents))]


def _paired(root: Path, images: Sequence[Path], maps: Sequence[Path], problems: list[str]) -> list[Sample]:
    samples, maps = _with_splits([sample_of(path) for path in images], root), _chosen_maps(root, maps)
    samples.sort(key=lambda sample: sample.split != "test")
    tests = sum(sample.split == "test" for sample in samples)  # Their maps are often withheld.
    found = companions(samples, root, maps, "label map", problems, optional=tests)
    used = set(found)
    problems += [
        f"{path}: it needs exactly one image of the same name in {root}."
        for path in maps
        if str(path.absolute()) not in used
    ]
    return [sample._replace(label_map=path) for sample, path in zip(samples, found, strict=True) if path]


def annotation_files(root: Path) -> list[Path]:
    """Those of an ilastik project count only when it is named itself."""
    return [path for path in list_files(root) if format_of(path) not in ("", "ilastik")]


def _annotated(root: Path, files: Sequence[Path], problems: list[str]) -> list[Sample]:
    """COCO and LabelMe name their images. Other annotations are matched as label maps are."""
    listing = [file for file in files if format_of(file) in LISTING_FORMATS]
    known = list_files(root)
    samples = [sample for file in listing for sample in listed_samples(file, problems, known)]
    if others := [file for file in files if file not in listing]:
        images = [sample_of(path) for path in split_off_maps(root, list_images(root, problems))[0]]
        found = (
            [str(others[0].absolute())]
            if len(images) == len(others) == 1
            else companions(images, root, others, "label file", problems, len(images))
        )
        problems += [
            f"{path}: it needs exactly one image of the same name in {root}."
            for path in others
            if str(path.absolute()) not in found
        ]
        samples += [sample._replace(label_map=path) for sample, path in zip(images, found, strict=True) if path]
    return samples


def _in_folder(root: Path, with_annotations: bool, problems: list[str]) -> list[Sample]:
    if (root / PROJECT_SHEET).is_file():
        return _from_sheet(root / PROJECT_SHEET, problems)
    annotations = annotation_files(root) if with_annotations else []
    images, maps = split_off_maps(root, list_images(root, [] if annotations else problems))
    if not annotations:
        return _paired(root, images, maps, problems) if maps else _classes_in(root, images, problems)
    samples = _annotated(root, annotations, problems)
    done = {Path(sample.path).resolve() for sample in samples}
    rest = [sample_of(path) for path in images if path.resolve() not in done]
    found = companions(rest, root, maps, "label map", problems, len(rest))
    return _with_splits(
        samples + [sample._replace(label_map=path) for sample, path in zip(rest, found, strict=True) if path], root
    )


def find_examples(root: Path, problems: list[str], with_annotations: bool = True) -> list[Sample]:
    """Samples with a `label` each, from a sheet, class folders or file names; or else with a `label_map` each."""
    if not root.exists():
        raise InputError(f"{root}: no such file or folder. Check the path.")
    if is_folder(root):
        samples = _in_folder(root, with_annotations, problems)
    elif is_image(root):
        raise InputError(f"{root} is not a folder. Give a folder of examples.")
    elif (kind := format_of(root)) in LISTING_FORMATS:
        samples = listed_samples(root, problems)
    else:
        samples = _annotated(root.parent, [root], problems) if kind else _from_sheet(root, problems)
    if not samples and not problems:
        raise InputError(f"{root}: nothing is labelled in it. Draw some labels.")
    labels = one_spelling([sample.label for sample in samples])
    return [sample._replace(label=label) for sample, label in zip(samples, labels, strict=True)]


def lone_class(samples: Sequence[Sample]) -> list[str]:
    is_lone = len({sample.label for sample in samples}) == 1
    return [f"There is only one class, {samples[0].label!r} ({samples[0].name}). Add a second one."] if is_lone else []


def true_labels(samples: Sequence[Sample], truth: Path, problems: list[str]) -> list[Sample]:
    """The samples with the label and group that a sheet or class folders give their path, or else their file name."""
    return labelled_from(samples, find_examples(truth, problems, with_annotations=False), truth, problems)


def labelled_from(
    samples: Sequence[Sample], listed: Sequence[Sample], truth: Path, problems: list[str]
) -> list[Sample]:
    known: dict[object, list[Sample]] = defaultdict(list)
    for each in listed:
        for key in (Path(each.path).resolve(), composed(Path(each.path).name).casefold()):
            known[key].append(each)
    labelled, names = [], Counter(composed(Path(sample.path).name).casefold() for sample in samples)
    for sample in samples:
        name = composed(Path(sample.path).name).casefold()
        found = known[Path(sample.path).resolve()] or (known[name] if names[name] == 1 else [])
        if len({each.label for each in found}) != 1 or not found[0].label:
            problems.append(f"{sample.name}: it needs exactly one label in {truth}.")
        labelled.append(sample._replace(label=found[0].label, group=found[0].group) if found else sample)
    return labelled
