"""Finding and checking a job's images before any computing. Every problem is reported, by file."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from texpipe.core.device import thread_count, thread_map
from texpipe.core.errors import collect
from texpipe.core.progress import progress_bar
from texpipe.io.annotations import format_of, listed_samples
from texpipe.io.files import content_digest, is_folder
from texpipe.io.folders import list_images
from texpipe.io.images import open_image
from texpipe.io.layouts import annotation_files
from texpipe.io.manifest import Sample
from texpipe.io.maps import Mask
from texpipe.io.pairing import companions
from texpipe.io.regions import Scan, Treatment, common_size
from texpipe.io.source import WHOLE

_MAX_READERS = 4  # Bounds memory where images are huge and cores many.
_SHARD_IMAGES = 600
_SHARD_VALUES = 100_000_000


def files_of(samples: Iterable[Sample]) -> list[str]:
    return [path for sample in samples for path in (sample.path, sample.mask, sample.label_map) if path]


class Digests(dict[str, str]):
    """Of files' contents, so that a touched file reruns nothing and a replaced one always does."""

    def __init__(self, files: Iterable[str]) -> None:
        def digest(path: str) -> str:
            try:
                return content_digest(path)[:24]
            except OSError:  # Reading it as an image will say why.
                return ""

        super().__init__((path, digest(path)) for path in dict.fromkeys(files))

    def of(self, samples: Iterable[Sample]) -> list[str]:
        return [self[path] for path in files_of(samples)]


def matched(samples: Sequence[Sample], root: Path, role: str, problems: list[str], optional: int = 0) -> list[str]:
    """For each sample, its namesake in the folder `root`, or `root` itself if that is a file."""
    if root.exists() and not is_folder(root):
        return [str(root.absolute())] * len(samples)
    images = {sample.path for sample in samples}
    files = [path for path in list_images(root, problems) if str(path.absolute()) not in images]
    return companions(samples, root, files, role, problems, optional)


def with_truth_maps(samples: Sequence[Sample], root: Path, problems: list[str]) -> list[Sample]:
    """From a label map or annotation file, or a folder of them."""
    files = annotation_files(root) if is_folder(root) else [root] if root.exists() and format_of(root) else []
    listing = [file for file in files if format_of(file) in ("coco", "ilastik")]
    if listing:
        known = [Path(sample.path) for sample in samples]
        found = {Path(each.path).name: each for file in listing for each in listed_samples(file, [], known)}
        names = Counter(path.name for path in known)
        problems += [
            f"{sample.name}: it needs exactly one entry of its name in {listing[0]}."
            for sample, path in zip(samples, known, strict=True)
            if path.name not in found or names[path.name] > 1
        ]
        entries = [found.get(path.name, Sample("")) for path in known]
        return [
            sample._replace(label_map=entry.label_map, map_part=entry.map_part)
            for sample, entry in zip(samples, entries, strict=True)
        ]
    maps = (
        companions(samples, root, files, "truth file", problems)
        if files and is_folder(root)
        else matched(samples, root, "truth map", problems)
    )
    return [sample._replace(label_map=path) for sample, path in zip(samples, maps, strict=True)]


def with_masks(samples: Sequence[Sample], mask: str | None, problems: list[str], cut_outs: int = 0) -> list[Sample]:
    """Give the shared mask, or its namesake in a folder of masks, to each sample that has none of its own.

    The first `cut_outs` are examples, often cut from larger images: a mask of another name or size is not theirs.
    """
    samples = list(samples)
    if mask in (None, "none"):
        return samples
    root, bare = Path(str(mask)), [index for index, sample in enumerate(samples) if not sample.mask]
    found = matched([samples[index] for index in bare], root, "mask", problems, sum(index < cut_outs for index in bare))

    def size(path: str, part: str = "") -> list[int] | None:
        source = collect([], open_image, path, part)
        return sorted((source.height, source.width)) if source else None

    for index, path in zip(bare, found, strict=True):
        if index >= cut_outs or is_folder(root) or size(samples[index].path, samples[index].part) == size(path):
            samples[index] = samples[index]._replace(mask=path)
    return samples


def shared_mask(samples: Sequence[Sample]) -> np.ndarray | None:
    """One mask for all of several images hides a part of the instrument, such as a logo, so new images need it too."""
    if len({sample.path for sample in samples}) < 2 or {sample.mask for sample in samples} != {samples[0].mask or None}:
        return None
    frame = Scan(samples[0], Treatment()).frame
    return None if frame.is_large or frame.stack else Mask(samples[0].mask, frame).kept(0, WHOLE)


def inspect[Result](
    samples: Sequence[Sample], look: Callable[[Sample], Result], problems: list[str]
) -> list[tuple[Sample, Result]]:
    """What `look` makes of each sample that it does not refuse."""
    with progress_bar() as bar:
        task = bar.add_task("reading", total=len(samples))

        def attempt(sample: Sample) -> tuple[Result | None, list[str]]:
            complaints: list[str] = []
            result = collect(complaints, look, sample)
            bar.advance(task)
            return result, complaints

        results = thread_map(attempt, samples, min(thread_count(), _MAX_READERS))
    problems += [complaint for _, complaints in results for complaint in complaints]
    return [(sample, result) for sample, (result, _) in zip(samples, results, strict=True) if result is not None]


def at_common_size(samples: Sequence[Sample], treatment: Treatment) -> Treatment:
    """The treatment that brings samples of a known pixel size to a common one."""
    scans = (
        collect([], Scan, sample, treatment)
        for sample in samples
        if not sample.path.endswith((".png", ".jpg")) or treatment.given_size
    )
    return treatment._replace(model_size=common_size([scan.pixel_size for scan in scans if scan]))


def shards(sizes: Sequence[int]) -> list[slice]:
    """Runs of images, given their counts of values, that are each worth a job of their own."""
    starts, total = [0], 0
    for index, size in enumerate(sizes):
        if index - starts[-1] == _SHARD_IMAGES or total > _SHARD_VALUES:
            starts.append(index)
            total = 0
        total += size
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], len(sizes)], strict=True) if stop]
