"""What microscopes and ImageJ write into a TIFF about its pixels' size."""

import re
from typing import Any
from xml.etree import ElementTree

from texpipe.io.units import PixelSize, metres_in


def _metres(length: Any, unit: Any) -> float | None:
    return float(length) * metres if length and (metres := metres_in(unit)) else None


def _imagej(file: Any, page: Any) -> PixelSize | None:
    stated = file.imagej_metadata
    units = [str(stated.get(f"{axis}unit", stated.get("unit"))) for axis in ("", "y", "z")]
    units = [re.sub(r"\\u([0-9A-Fa-f]{4})", lambda match: chr(int(match[1], 16)), unit) for unit in units]
    # ImageJ leaves out a spacing of exactly 1, but so do programs that don't know it.
    sides = [*(1 / each if each else None for each in page.resolution), stated.get("spacing")]
    return PixelSize.from_metres(*map(_metres, sides, units, strict=False))


def _ome(file: Any, index: int) -> PixelSize | None:
    pixels = ElementTree.fromstring(file.ome_metadata).findall("{*}Image/{*}Pixels")[index]
    return PixelSize.from_metres(
        *(_metres(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "um")) for axis in "XYZ")
    )


def _zeiss(stated: dict[str, Any], width: int) -> PixelSize | None:
    """The plain pixel size refers to a width of 1024, whatever the image's."""
    for key, pixels in (("ap_image_pixel_size", 1), ("ap_width", width), ("ap_pixel_size", width / 1024)):
        if len(entry := stated.get(key, ())) == 3 and (length := _metres(*entry[1:])):
            return PixelSize.from_metres(length / pixels, length / pixels)
    return None


def pixel_size_of(file: Any, series: Any) -> PixelSize | None:
    page = series.keyframe
    if file.is_ome:
        return _ome(file, file.series.index(series))
    if file.is_imagej:
        return _imagej(file, page)
    if file.is_fei:
        scan = file.fei_metadata.get("Scan", {})
        return PixelSize.from_metres(scan.get("PixelWidth"), scan.get("PixelHeight"))
    return _zeiss(file.sem_metadata, page.imagewidth) if file.is_sem else None


def data_bar_rows(file: Any, height: int) -> int:
    """The height of FEI's data bar, unless it has been cut off."""
    stated = file.fei_metadata if file.is_fei else {}
    rows = int(stated.get("PrivateFei", {}).get("DatabarHeight") or 0)
    return rows if stated.get("Image", {}).get("ResolutionY", height - rows) == height - rows else 0


def timing_of(file: Any) -> dict[str, Any]:
    pixels = ElementTree.fromstring(file.ome_metadata).find("{*}Image/{*}Pixels") if file.is_ome else None
    stated = (file.imagej_metadata or {}) if pixels is None else pixels.attrib
    return {key: stated[key] for key in ("finterval", "tunit", "TimeIncrement", "TimeIncrementUnit") if key in stated}
