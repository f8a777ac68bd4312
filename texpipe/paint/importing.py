"""Opening existing label maps and annotations for correction. They are copied, and never changed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tifffile

from texpipe.core.errors import collect
from texpipe.io.annotations import format_of
from texpipe.io.classes import read_classes
from texpipe.io.examples import open_maps
from texpipe.io.files import composed, is_folder, is_image
from texpipe.io.folders import output_stems
from texpipe.io.images import open_image
from texpipe.io.layouts import find_examples
from texpipe.io.manifest import Sample
from texpipe.io.regions import Scan, Treatment
from texpipe.io.store import atomic
from texpipe.paint.project import Project


def is_annotation(root: Path) -> bool:
    return root.is_file() and bool(format_of(root))


def labelled_in(root: Path, notes: list[str]) -> list[Sample]:
    """The images under `root` that come with labels, other than a test part. Unlike the jobs, this allows bare ones."""
    if is_image(root) and not is_folder(root):
        return []
    problems: list[str] = []
    samples = collect(problems, find_examples, root, problems) or []
    if is_annotation(root) or any(sample.label_map for sample in samples):
        notes += problems
    return [sample for sample in samples if sample.label_map and sample.split != "test"]


def own_files(project: Project, samples: Sequence[Sample]) -> list[Path]:
    """Each sample's file. An image that lies within another file, as in an ilastik project, is copied out."""
    paths = [Path(sample.path) for sample in samples]
    for index, (sample, stem) in enumerate(zip(samples, output_stems(samples), strict=True)):
        if sample.part:
            paths[index] = project.folder / "images" / f"{stem}.ome.tif"
            source = open_image(sample.path, sample.part)
            pixels = np.moveaxis(np.asarray(source), -1, -3) if "C" in source.axes else np.asarray(source)
            with atomic(paths[index]) as temporary:
                axes = source.axes.replace("YXC", "CYX")
                tifffile.imwrite(temporary, pixels, ome=True, photometric="minisblack", metadata={"axes": axes})
    return paths


def import_labels(project: Project, samples: dict[int, Sample], sheet: Path | None, unlabelled: str | None) -> None:
    """`samples` are by image number. Classes are matched by name, and keep their colours."""
    if not samples:
        return
    scans = [Scan(sample, Treatment()) for sample in samples.values()]
    files, legend, lookups = open_maps(scans, read_classes(sheet) if sheet else (), unlabelled)
    known = {each.name.casefold(): value for value, each in project.classes.items()}
    values = [
        known.get(composed(each.name).casefold()) or project.set_class(None, each.name, each.colour) for each in legend
    ]
    for image, file, lookup in zip(samples, files, lookups, strict=True):
        for index in np.flatnonzero(file.drawn_parts()).tolist():
            plane, window = file.survey.parts[index]
            labels = np.array([*values, 0], np.uint8)[file.read(index).classes(lookup)]
            project.paste(image, plane, [each.start for each in window], labels)
