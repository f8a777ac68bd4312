"""How each benchmark arranges its files. A layout turns a list of files into a manifest."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from texpipe.core.errors import InputError
from texpipe.io.files import is_image
from texpipe.io.manifest import Sample


def plain_name(name: str) -> str:
    """Makes "Outex-TC-00013" and "outex_tc_00013" equal."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _matching(files: Sequence[Path], pattern: str) -> list[tuple[Path, re.Match[str]]]:
    matches = ((path, re.fullmatch(pattern, path.stem.lower())) for path in files if is_image(path))
    return sorted(((path, match) for path, match in matches if match), key=lambda pair: pair[1][0])


def numbered_tiles(files: Sequence[Path]) -> list[Sample]:
    """cCCC_SSS.png, at any depth."""
    return [Sample(str(path), match[1]) for path, match in _matching(files, r"(c\d{3})_\d{3}")]


def outex13(files: Sequence[Path]) -> list[Sample]:
    """Numbered tiles, or the official images/000000.bmp onward in runs of 20."""
    # The archive may hold other Outex suites with the same file names.
    suite = [path for path in files if "outextc00013" in map(plain_name, path.parts)] or files
    official = [Sample(str(path), f"c{int(match[0]) // 20 + 1:03}") for path, match in _matching(suite, r"\d{6}")]
    return official or numbered_tiles(suite)


def curet(files: Sequence[Path]) -> list[Sample]:
    """sampleNN/*.png."""
    in_sample = (path for path in files if is_image(path) and re.fullmatch(r"sample\d+", path.parent.name.lower()))
    return [Sample(str(path), path.parent.name) for path in in_sample]


def image_per_class(files: Sequence[Path]) -> list[Sample]:
    images = [path for path in files if is_image(path)]
    return [Sample(str(path), f"{index:03} {path.stem}") for index, path in enumerate(images)]


def uiuc(files: Sequence[Path]) -> list[Sample]:
    """Image 10 of the odd-numbered classes."""
    return [Sample(str(path), match[1]) for path, match in _matching(files, r"(t\d[13579])_10")]


def outex_ss(files: Sequence[Path]) -> list[Sample]:
    """ground_truth.ras, and NNN/problem.ras beside train_01.ras to train_05.ras."""
    truths = _matching(files, "ground_truth")
    if not truths:
        raise InputError("ground_truth.ras is missing.")
    textures = [path for path, _ in _matching(files, r"train_\d+")]
    samples = []
    for image, _ in _matching(files, "problem"):
        problem = image.parent.name
        samples += [Sample(str(image), "image", problem), Sample(str(truths[0][0]), "truth", problem)]
        samples += [Sample(str(path), "texture", problem) for path in textures if path.parent == image.parent]
    return samples


def prague(files: Sequence[Path]) -> list[Sample]:
    """The benchmark's download, whose data.xml names each mosaic's truth and training textures."""
    index = next((path for path in files if path.name.lower() == "data.xml"), None)
    if index is None:
        raise InputError("data.xml is missing.")

    def variables(section: ElementTree.Element) -> dict[str, str]:
        return {var.get("name", ""): (var.text or "").strip().strip('"') for var in section.findall("var")}

    samples = []
    try:
        for problem_set in ElementTree.parse(index).getroot().findall("section"):
            sections = {section.get("name", ""): variables(section) for section in problem_set.findall("section")}
            for mosaic in (values for name, values in sections.items() if name.startswith("TMMap")):
                roles = [
                    ("image", mosaic["File"]),
                    ("truth", sections[mosaic["GTMapRef"]]["File"]),
                    ("index", index.name),
                ]
                count = sum(name.startswith("Train") for name in mosaic)
                roles += [("texture", mosaic[f"Train{texture}.A"]) for texture in range(count)]
                samples += [Sample(str(index.parent / name), role, mosaic["SegmFile"]) for role, name in roles]
    except (ElementTree.ParseError, KeyError) as error:
        raise InputError(f"{index} is not the index of a supervised (CL) Prague set: {error}.") from error
    return samples
