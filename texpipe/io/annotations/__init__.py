"""Labels from other programs: finding their files, and opening any kind of label map."""

import json
import zipfile
from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from texpipe.core.errors import InputError
from texpipe.io.annotations.coco import coco_map
from texpipe.io.annotations.geojson import features_of, geojson_map
from texpipe.io.annotations.ilastik import ilastik_map, labelled_images
from texpipe.io.annotations.imagej import roi_map
from texpipe.io.annotations.labelme import labelme_map
from texpipe.io.files import is_image, list_files
from texpipe.io.manifest import Sample
from texpipe.io.maps import Frame, MapFile, RasterMap
from texpipe.io.source import naming

LISTING_FORMATS = ("ilastik", "coco", "labelme")  # Their files name their images.


@lru_cache(2)
def _parsed(path: Path, _modified: int) -> Any:
    return json.loads(path.read_bytes())


def _content(path: Path) -> Any:
    return _parsed(path, path.stat().st_mtime_ns)


def format_of(path: Path) -> str:
    """Empty for a file that holds no annotations, such as a camera's JSON."""
    suffix = path.suffix.lower()
    with naming(path, "label file"):
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                return "imagej" if any(name.endswith(".roi") for name in archive.namelist()) else ""
        if suffix != ".json":
            return {".roi": "imagej", ".ilp": "ilastik", ".geojson": "geojson"}.get(suffix, "")
        content = _content(path)
    if isinstance(content, dict) and {"images", "annotations", "categories"} <= content.keys():
        return "coco"
    if isinstance(content, dict) and "shapes" in content:
        return "labelme"
    return "geojson" if features_of(content) else ""


def open_map(sample: Sample, frame: Frame, declared: Collection[str] = ()) -> MapFile:
    """`declared` are values known to be classes, however thin."""
    path = sample.label_map
    kind = format_of(Path(path))
    with naming(path, "label file"):
        if kind == "coco":
            return coco_map(path, _content(Path(path)), int(sample.map_part), frame)
        if kind == "ilastik":
            return ilastik_map(path, int(sample.map_part), frame)
        if kind in ("labelme", "geojson"):
            return (labelme_map if kind == "labelme" else geojson_map)(path, _content(Path(path)), frame)
        if not kind and path.lower().endswith((".json", ".zip")):
            raise InputError("it is not QuPath, GeoJSON, LabelMe or COCO annotations, nor an ImageJ ROI set.")
        return roi_map(path, frame) if kind else RasterMap(path, frame, declared)


class _Finder:
    """Finds the images that a file names, where it says or, if it has moved, near it."""

    def __init__(self, file: Path, known: Sequence[Path]) -> None:
        self.file, self.known = file, known
        self.by_name: dict[str, list[Path]] | None = None

    def __call__(self, stated: str) -> Path | None:
        path = Path(stated.replace("\\", "/"))
        if (self.file.parent / path).exists():
            return self.file.parent / path
        if self.by_name is None:
            self.by_name = {}
            for each in self.known or list_files(self.file.parent):
                self.by_name.setdefault(each.name.casefold(), []).append(each)
        found = self.by_name.get(path.name.casefold(), [])
        found = found if len(found) < 2 else [each for each in found if each.parent.name == path.parent.name]
        return found[0] if len(found) == 1 else None


def listed_samples(file: Path, problems: list[str], known: Sequence[Path] = ()) -> list[Sample]:
    """The annotated images of an ilastik project, or of a COCO or LabelMe file. They may be among the `known` files."""
    kind, find = format_of(file), _Finder(file, known)
    with naming(file, "label file"):
        if kind == "ilastik":
            entries = list(labelled_images(file))
        elif kind == "coco":
            entries = [(index, image["file_name"], "") for index, image in enumerate(_content(file)["images"])]
        else:
            stated = _content(file).get("imagePath") or file.stem
            twins = [path for path in known if path.stem == file.stem and path.parent == file.parent and is_image(path)]
            is_inside = not twins and find(stated) in (None, file) and _content(file).get("imageData")
            entries = [(0, "", "imageData") if is_inside else (0, twins[0].name if len(twins) == 1 else stated, "")]
    if not entries:
        problems.append(f"{file}: nothing is labelled in it. Draw some labels.")
    samples = []
    for index, stated, part in entries:
        if image := find(stated) if stated else file:
            name = str(image) if stated or kind == "labelme" else f"{file}#{index}"
            samples.append(
                Sample(str(image.absolute()), label_map=str(file.absolute()), name=name, part=part, map_part=str(index))
            )
        else:
            problems.append(f"{file}: its image {stated} is not there. Put it beside this file.")
    return samples
