"""Where a GeoTIFF lies on the map."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from texpipe.io.units import PixelSize

# Scale, tie points, transformation, keys, and the keys' numbers and text.
GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)
_EQUATOR_RADIUS, _ECCENTRICITY_SQUARED = 6378137.0, 0.00669437999014  # WGS 84
_UNITS = {"metre": "m", "foot": "ft", "US survey foot": "us-ft", "kilometre": "km"}


class Place(NamedTuple):
    crs: Any  # rasterio's, or None.
    transform: Any  # From (column, row) to the map's (x, y).
    tags: list[tuple[Any, ...]]  # As the file has them, for writing results with.

    @classmethod
    def of(cls, path: Path, page: Any) -> Place | None:
        tags = [(tag.code, tag.dtype, tag.count, tag.value, True) for tag in page.tags if tag.code in GEO_TAGS]
        if not any(code in GEO_TAGS[:3] for code, *_ in tags):
            return None
        import rasterio

        with rasterio.open(path.absolute(), driver="GTiff") as file:
            return cls(file.crs, file.transform, tags)

    def coincides(self, other: Place, shape: tuple[int, ...]) -> bool:
        """To half a pixel, for images of this shape."""
        corners = np.array([[0, shape[1], 0], [0, 0, shape[0]]])
        is_near = np.abs((~self.transform @ other.transform) @ tuple(corners) - corners).max() <= 0.5
        return bool(is_near) and (not self.crs or not other.crs or self.crs.to_epsg() == other.crs.to_epsg())

    def steps(self, rows: np.ndarray, columns: np.ndarray | float) -> np.ndarray:
        """(..., 2, 2): a pixel's step across and down, each as east and north, in the map's units or else metres."""
        a, b, _, d, e, top = self.transform[:6]
        steps = np.broadcast_to(np.array([[a, d], [b, e]]), (*np.shape(rows), 2, 2))
        if not self.crs.is_geographic:
            return steps
        radians = self.crs.units_factor[1]
        latitude = radians * (top + d * (columns + 0.5) + e * (rows + 0.5))
        flattening = 1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
        radii = np.stack([np.cos(latitude) / flattening**0.5, (1 - _ECCENTRICITY_SQUARED) / flattening**1.5], axis=-1)
        return steps * (radians * _EQUATOR_RADIUS * radii[..., None, :])

    def pixel_size(self, height: int, width: int) -> PixelSize | None:
        """At the image's centre."""
        if not self.crs or self.transform.is_identity:
            return None
        unit = "m" if self.crs.is_geographic else _UNITS.get(self.crs.units_factor[0], self.crs.units_factor[0])
        across, down = np.linalg.norm(self.steps(np.array(height / 2), width / 2), axis=1).tolist()
        return PixelSize(across, down, unit=unit)
