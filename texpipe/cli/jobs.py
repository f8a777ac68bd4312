"""The commands on people's own images."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from texpipe.cli.options import (
    Assignments,
    ConfigFile,
    DescriptorName,
    Images,
    Margin,
    Mask,
    MinRegion,
    Objects,
    Outlines,
    Output,
    PixelSize,
    Probabilities,
    SliceSpacing,
    Smoothing,
    Tile,
    Truth,
    Unit,
    Unlabelled,
    layers,
)
from texpipe.jobs import commands
from texpipe.jobs.config import JobConfig
from texpipe.jobs.runner import Job, run
from texpipe.jobs.steps import run_here
from texpipe.workflow.config import merged
from texpipe.workflow.launcher import profile_settings
from texpipe.workflow.user_jobs import through_snakemake

_NO_SETTINGS = ("examples", "images", "model", "assignments", "config")
_PAPERS_SECTIONS = ("data", "mixer", "ewt")


def _run(context: typer.Context, make: Callable[[JobConfig], Job], main_file: str = "report.html") -> None:
    """Each option sets the key of its name. With options after --, Snakemake runs the steps."""
    given, for_snakemake = context.params, context.obj
    options = JobConfig.layer({name: value for name, value in given.items() if name not in _NO_SETTINGS})
    values = merged([*layers(given["config"], given["assignments"]), options, profile_settings(for_snakemake)])
    config = JobConfig.checked({key: value for key, value in values.items() if key not in _PAPERS_SECTIONS})
    lines = run(make(config), config, through_snakemake(for_snakemake, config.device) if for_snakemake else run_here)
    if lines is None:
        typer.echo(f"Snakemake did not run the whole job, so the results in {config.output} are unchanged.", err=True)
    else:
        where = f"{'Report' if main_file == 'report.html' else 'Results'}: {Path(config.output, main_file).absolute()}"
        print(*lines, where, sep="\n")


def classify(
    context: typer.Context,
    examples: Annotated[Path, typer.Argument(metavar="FOLDER|SHEET", help="A subfolder per class, or a sheet.")],
    output: Output = None,
    tile: Tile = None,
    descriptor: DescriptorName = None,
    margin: Margin = None,
    mask: Mask = None,
    assignments: Assignments = None,
    config: ConfigFile = None,
) -> None:
    """Measure how well the classes can be told apart, then fit a model."""
    _run(context, lambda settings: commands.classify_job(examples, settings))


def segment(
    context: typer.Context,
    examples: Annotated[Path, typer.Argument(help="An image or subfolder per texture, or images with label maps.")],
    images: Annotated[list[Path] | None, typer.Argument(metavar="IMAGE|FOLDER...", show_default=False)] = None,
    output: Output = None,
    effort: Annotated[str | None, typer.Option(help="fast, standard (the default) or best.")] = None,
    backbone: Annotated[
        str | None, typer.Option(metavar="NAME", help="Pretrained weights by hub name or folder, or none.")
    ] = None,
    min_region: MinRegion = None,
    smoothing: Smoothing = None,
    unlabelled: Unlabelled = None,
    truth: Truth = None,
    probabilities: Probabilities = None,
    objects: Objects = None,
    outlines: Outlines = None,
    pixel_size: PixelSize = None,
    slice_spacing: SliceSpacing = None,
    unit: Unit = None,
    margin: Margin = None,
    mask: Mask = None,
    assignments: Assignments = None,
    config: ConfigFile = None,
) -> None:
    """Train on the examples, then label every pixel of the images."""
    _run(context, lambda settings: commands.segment_job(examples, images or [], settings))


def defects(
    context: typer.Context,
    examples: Annotated[Path, typer.Argument(metavar="GOOD", help="A folder or sheet of images without flaws.")],
    images: Images,
    output: Output = None,
    false_alarm_rate: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Of good images that may be flagged (default: 0.05).")
    ] = None,
    truth: Annotated[
        Path | None, typer.Option(metavar="FOLDER|SHEET", help="Masks of the flaws, or a sheet of good and defective.")
    ] = None,
    pixel_size: PixelSize = None,
    unit: Unit = None,
    margin: Margin = None,
    mask: Mask = None,
    assignments: Assignments = None,
    config: ConfigFile = None,
) -> None:
    """Learn what is normal from good images, then find what is not."""
    _run(context, lambda settings: commands.defects_job(examples, images, settings))


def predict(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(help="A model.h5 from classify, segment or defects.")],
    images: Images,
    output: Output = None,
    min_region: MinRegion = None,
    smoothing: Smoothing = None,
    unlabelled: Unlabelled = None,
    truth: Truth = None,
    probabilities: Probabilities = None,
    objects: Objects = None,
    outlines: Outlines = None,
    pixel_size: PixelSize = None,
    slice_spacing: SliceSpacing = None,
    unit: Unit = None,
    margin: Margin = None,
    mask: Mask = None,
    assignments: Assignments = None,
    config: ConfigFile = None,
) -> None:
    """Apply a saved model of any kind."""
    _run(context, lambda settings: commands.predict_job(model, images, settings))


def features(
    context: typer.Context,
    images: Images,
    output: Output = None,
    tile: Tile = None,
    descriptor: DescriptorName = None,
    margin: Margin = None,
    mask: Mask = None,
    assignments: Assignments = None,
    config: ConfigFile = None,
) -> None:
    """Write each image's descriptor as HDF5 and CSV."""
    _run(context, lambda settings: commands.features_job(images, settings), "features.csv")
