"""Pixel sizes and their units."""

import math
from typing import NamedTuple, Self

_METRES = {
    alias: metres
    for metres, aliases in {
        1e-12: "pm picometer",
        1e-10: "å angstrom",
        1e-9: "nm nanometer",
        1e-6: "um µm μm micron micrometer",
        1e-3: "mm millimeter",
        1e-2: "cm centimeter",
        1: "m meter",
        1e3: "km kilometer",
        0.3048: "ft foot",
        1200 / 3937: "us-ft",
    }.items()
    for alias in aliases.split()
}
_PRINTERS_DPI = (72, 96, 150, 300, 600)


def metres_in(unit: object) -> float | None:
    """None for what is no length, and for inches, which in an image file come from a printer's setting."""
    return _METRES.get(str(unit).strip().lower().replace("metre", "meter").removesuffix("s"))


class PixelSize(NamedTuple):
    """A pixel's width and height, and the spacing of a stack's slices if it is known."""

    x: float
    y: float
    z: float | None = None
    unit: str = "um"

    @classmethod
    def from_metres(cls, x: float | None, y: float | None, z: float | None = None) -> Self | None:
        """In micrometres, if the file's numbers are a calibration."""
        if not x or not y or not all(math.isfinite(side) and side > 0 for side in (x, y)):
            return None
        if any(math.isclose(0.0254 / x, dpi, rel_tol=5e-4) for dpi in _PRINTERS_DPI):
            return None
        return cls(x, y, abs(z) if z and math.isfinite(z) else None, "m").to("um")

    def to(self, unit: str) -> Self:
        """Unchanged if either unit is unknown."""
        own, other = metres_in(self.unit), metres_in(unit)
        if not own or not other:
            return self

        def convert(side: float) -> float:
            return float(f"{side * own / other:.12g}")

        return type(self)(convert(self.x), convert(self.y), self.z and convert(self.z), unit)
