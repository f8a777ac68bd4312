"""From the command's arguments to a project: a new one, or one to carry on, with any labels that exist already."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_data_path

from texpipe.core.errors import InputError, refuse
from texpipe.io.examples import classes_sheet
from texpipe.io.files import is_junk
from texpipe.io.folders import plain_images
from texpipe.io.images import open_image
from texpipe.io.manifest import Sample
from texpipe.io.store import remove_partial_files
from texpipe.jobs.config import JobConfig
from texpipe.jobs.inputs import with_truth_maps
from texpipe.jobs.ownership import WORK, lock_folder
from texpipe.paint.finishing import results_folder
from texpipe.paint.importing import import_labels, is_annotation, labelled_in, own_files
from texpipe.paint.project import MARKER, SHEET, Project
from texpipe.paint.sample import fill_with_sample

_MOST_NOTES = 5


def _folder_for(roots: Sequence[Path], output: Path | None) -> Path:
    projects = [root for root in roots if (root / MARKER).is_file()]
    if projects and (len(projects) > 1 or (output and output.resolve() != projects[0].resolve())):
        raise InputError(f"{projects[0]} is a project already. Open it alone, or copy its folder.")
    if roots and not projects and not output:
        for root in roots:
            if not root.exists():
                raise InputError(f"{root}: no such file or folder. Check the path.")
        raise InputError("Name a folder for the project with -o, as in `texpipe paint scans -o project`.")
    folder = projects[0] if projects else output or user_data_path("texpipe") / "sample"
    # The lock shows that a start was interrupted here.
    is_ours = (folder / MARKER).exists() or (folder / WORK / "paint").exists()
    if (
        folder.exists()
        and not is_ours
        and (folder.is_file() or not all(is_junk(each.name) for each in folder.iterdir()))
    ):
        raise InputError(f"{folder} is neither a project nor an empty folder. Choose another with -o.")
    return folder


def _images_in(roots: Sequence[Path], folder: Path) -> list[Sample]:
    """The project and its results may lie among them, and are passed over."""
    problems: list[str] = []
    own = (folder, results_folder(folder))
    samples = [
        sample
        for sample in plain_images([root for root in roots if not is_annotation(root)], problems)
        if not any(Path(sample.path).resolve().is_relative_to(each) for each in own)
    ]
    refuse(problems)
    return samples


def _add(
    project: Project, samples: Sequence[Sample], sheet: Path | None, unlabelled: str | None, is_asked: bool
) -> None:
    """Labels go into new images, and if `is_asked` into any without strokes. So none that was erased comes back."""
    known, painted = len(project.paths), {spot.image for spot in project.painted()}
    numbers = project.add_images(own_files(project, samples))
    labelled = {
        image: sample
        for image, sample in zip(numbers, samples, strict=True)
        if sample.label_map and (image >= known or (is_asked and image not in painted))
    }
    import_labels(project, labelled, sheet, unlabelled)


@contextmanager
def open_project(
    roots: Sequence[Path],
    output: Path | None,
    labels: Path | None = None,
    unlabelled: str | None = None,
    note: Callable[[str], None] = print,
) -> Iterator[Project]:
    """With no `roots`, the sample. No other server can open the project meanwhile."""
    unlabelled = JobConfig.of({"unlabelled": unlabelled}).segment.unlabelled
    folder, notes = _folder_for(roots, output).resolve(), list[str]()
    given = [root for root in roots if root.resolve() != folder]
    samples = _images_in(given, folder)
    if labels:
        samples = samples or plain_images([folder / SHEET] if (folder / MARKER).exists() else [], notes)
        labelled = [each for each in with_truth_maps(samples, labels, notes) if each.label_map]
        refuse([] if labelled else notes or [f"{labels}: name the images that these labels belong to."])
    else:
        labelled = [each for root in given for each in labelled_in(root, notes)]
        labelled = [each for each in labelled if not Path(each.label_map).resolve().is_relative_to(folder)]
    if given and not samples + labelled:
        refuse(notes or [f"{given[0]}: no images to add. Check the path."])
    for sample in samples[:1]:
        open_image(sample.path)
    for text in notes[:_MOST_NOTES]:
        note(text)
    if len(notes) > _MOST_NOTES:
        note(f"And {len(notes) - _MOST_NOTES} more.")
    sheets = (classes_sheet(root, labelled) for root in ([labels, labels.parent] if labels else given) if labelled)
    try:
        lock = lock_folder(folder / WORK / "paint")
    except InputError:
        raise InputError(f"{folder} is open in another `texpipe paint`. Use its page, or stop it first.") from None
    try:
        remove_partial_files(folder)
        project, is_new = Project(folder), not (folder / MARKER).exists()
        if is_new and not given:
            fill_with_sample(project)
        _add(project, samples + labelled, next(filter(None, sheets), None), unlabelled, bool(labels))
        while is_new and len(project.classes) < 2:
            project.set_class()
        project.save()
        yield project
    finally:
        lock.release()
