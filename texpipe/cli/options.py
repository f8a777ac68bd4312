"""The options that commands share, and the settings that they make."""

from pathlib import Path
from typing import Annotated, Any

import typer

from texpipe.descriptors import DESCRIPTORS
from texpipe.workflow.config import parse_assignment, read_layer

Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="OUT", help="Output folder (default: results).")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY.SUB=VALUE", help="Change one setting.")]
ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="YAML file of settings.")]
Images = Annotated[list[Path], typer.Argument(metavar="IMAGE|FOLDER...", show_default=False)]
Margin = Annotated[str | None, typer.Option(metavar="PIXELS", help="Leave out a border: N, or TOP,RIGHT,BOTTOM,LEFT.")]
Mask = Annotated[Path | None, typer.Option(metavar="FILE|FOLDER", help="Leave out pixels where this image is 0.")]
Tile = Annotated[str | None, typer.Option(metavar="SIDE", help="Cut images into tiles of this side; 0 for never.")]
DescriptorName = Annotated[str | None, typer.Option(metavar="NAME", help=f"One of: {', '.join(DESCRIPTORS)}.")]
Truth = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE|FOLDER", help="True label maps, or a classifier's true labels as a sheet or class folders."
    ),
]
Unlabelled = Annotated[
    str | None, typer.Option(metavar="VALUE", help="Label value or #rrggbb that is no class; or none.")
]
Probabilities = Annotated[bool | None, typer.Option("--probabilities", help="Also write each class's probability.")]
PixelSize = Annotated[float | None, typer.Option(metavar="LENGTH", help="A pixel's side, in place of the files' own.")]
Unit = Annotated[str | None, typer.Option(help="Of --pixel-size and of the results (default: um).")]
Objects = Annotated[bool | None, typer.Option("--objects", help="Also measure each object, into objects.csv.")]
Outlines = Annotated[bool | None, typer.Option("--outlines", help="Also write the regions as GeoJSON.")]
SliceSpacing = Annotated[float | None, typer.Option(metavar="LENGTH", help="The distance between a stack's slices.")]
MinRegion = Annotated[
    int | None, typer.Option(metavar="PIXELS", help="The smallest region kept (default: from the examples).")
]
Smoothing = Annotated[float | None, typer.Option(metavar="AMOUNT", help="0 for none (default: from the examples).")]


def layers(file: Path | str | None, assignments: list[str] | None) -> list[dict[str, Any]]:
    """The --config file, then each --set."""
    return [*([read_layer(Path(file))] if file else []), *map(parse_assignment, assignments or [])]
