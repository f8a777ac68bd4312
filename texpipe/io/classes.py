"""A class's identity."""

from typing import NamedTuple


class LabelClass(NamedTuple):
    """Its index is its place in the legend. `value` is what it was in the user's label maps, if there were any."""

    name: str
    colour: str  # "#rrggbb"
    value: str = ""  # A whole number, or "#rrggbb".


Legend = tuple[LabelClass, ...]
