"""The one check of a user's files before any computing. It reports every problem, by file."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from texpipe.classification.duplicates import Likeness, pixel_digest
from texpipe.core.device import thread_count, thread_map
from texpipe.core.errors import InputError
from texpipe.core.intensity import Facts, Profile
from texpipe.core.progress import progress_bar
from texpipe.io.folders import companions
from texpipe.io.images import read_picture
from texpipe.io.manifest import Sample
from texpipe.io.regions import Margin, read_sample

Result = TypeVar("Result")

# Bounds memory where images are huge and cores many.
_MAX_READERS = 4


class Inspected(NamedTuple):
    """A readable image. `content` changes with its pixels and its mask."""

    sample: Sample
    shape: tuple[int, ...]
    facts: Facts
    content: str
    likeness: Likeness


def collect(problems: list[str], function: Callable[..., Result], *arguments: object) -> Result | None:
    """Call `function`, and note its complaint instead of stopping at it."""
    try:
        return function(*arguments)
    except InputError as error:
        problems.append(str(error))
        return None


def with_masks(samples: list[Sample], mask: str | None, problems: list[str]) -> list[Sample]:
    """Give the shared mask, or its namesake in a folder of masks, to each sample that has none of its own."""
    if mask is None:
        return samples
    masks = iter(companions([sample for sample in samples if not sample.mask], Path(mask), "mask", problems))
    return [sample if sample.mask else sample._replace(mask=next(masks)) for sample in samples]


def with_fitting_masks(samples: list[Sample], mask: str | None) -> list[Sample]:
    """As `with_masks`, for examples. They are often cut-outs, so a mask of another name or size is not theirs."""
    if mask is None or not Path(mask).is_file():
        return with_masks(samples, mask, [])

    def size(path: str) -> tuple[int, ...] | None:
        picture = collect([], read_picture, path)
        return picture and picture.pixels.shape[:2]

    wanted = size(mask)
    return [with_masks([sample], mask, [])[0] if size(sample.path) == wanted else sample for sample in samples]


def _inspect(sample: Sample, margin: Margin) -> Inspected:
    image, mask = read_sample(sample, margin)
    facts = Facts.of(image, mask)
    likeness = Likeness.of(image, mask, facts.channels == 1)
    content = likeness.digest + ("" if mask is None else pixel_digest(mask[..., None], True))
    return Inspected(sample, image.shape, facts, content, likeness)


def inspect(samples: Sequence[Sample], margin: Margin, problems: list[str]) -> list[Inspected]:
    """Decode every image, and return those that can be read."""
    with progress_bar() as bar:
        task = bar.add_task("checking", total=len(samples))

        def attempt(sample: Sample) -> tuple[Inspected | None, list[str]]:
            complaints: list[str] = []
            result = collect(complaints, _inspect, sample, margin)
            bar.advance(task)
            return result, complaints

        results = thread_map(attempt, samples, min(thread_count(), _MAX_READERS))
    problems += dict.fromkeys(complaint for _, complaints in results for complaint in complaints)
    return [result for result, _ in results if result]


def unfit_for(profile: Profile, images: Sequence[Inspected]) -> list[str]:
    return [f"{image.sample.name}: {problem}" for image in images if (problem := profile.problem(image.facts))]


def spelling_problems(labels: Sequence[str]) -> list[str]:
    """Labels that differ only in letter case are probably one class, but might not be."""
    folded = Counter(label.casefold() for label in set(labels))
    clashes = (
        sorted(label for label in set(labels) if label.casefold() == key) for key, count in folded.items() if count > 1
    )
    return [
        f"The classes {' and '.join(map(repr, clash))} differ only in letter case. Spell them alike, or rename one."
        for clash in clashes
    ]
