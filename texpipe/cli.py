"""The `texpipe` command."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from texpipe.core.errors import InputError, explain
from texpipe.descriptors import DESCRIPTORS
from texpipe.io.store import read_json
from texpipe.version import __version__
from texpipe.workflow.config import Config, load_config, nested, parse_assignment, read_layer
from texpipe.workflow.launcher import WorkflowError, is_informative, run_workflow
from texpipe.workflow.ownership import PAGES, WORK, claim_for_papers
from texpipe.workflow.session import lock_folder, summary

_INTERRUPTED = 130

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="OUT", help="Output folder (default: results).")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY.SUB=VALUE", help="Change one setting.")]
ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="YAML file of settings.")]
Images = Annotated[list[Path], typer.Argument(metavar="IMAGE|FOLDER...", show_default=False)]
Margin = Annotated[str | None, typer.Option(metavar="PIXELS", help="Leave out a border: N, or TOP,RIGHT,BOTTOM,LEFT.")]
Mask = Annotated[Path | None, typer.Option(metavar="FILE|FOLDER", help="Leave out pixels where this image is 0.")]
Tile = Annotated[str | None, typer.Option(metavar="SIDE", help="Cut images into tiles of this side; 0 for never.")]
DescriptorName = Annotated[str | None, typer.Option(metavar="NAME", help=f"One of: {', '.join(DESCRIPTORS)}.")]
Truth = Annotated[Path | None, typer.Option(metavar="FILE|FOLDER", help="True label maps, to score the results.")]
Unlabelled = Annotated[
    str | None, typer.Option(metavar="VALUE", help="Label value or #rrggbb that is no class; or none.")
]
Probabilities = Annotated[bool | None, typer.Option("--probabilities", help="Also write each class's probability.")]
PixelSize = Annotated[float | None, typer.Option(metavar="LENGTH", help="A pixel's side, for areas in physical units.")]
Unit = Annotated[str | None, typer.Option(help="The unit of --pixel-size (default: um).")]


def _show_version(requested: bool) -> None:
    if requested:
        print(f"texpipe {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True)] = False,
) -> None:
    """Classify and segment textures, and reproduce two papers. What follows -- goes to Snakemake."""


def _configure(
    file: Path | None, assignments: list[str] | None, options: dict[str, Any], base: Path | None = None
) -> Config:
    """config.yaml, then `base`, the --config file, each --set, and the options that were given."""
    layers = [read_layer(path) for path in (base, file) if path]
    layers += map(parse_assignment, assignments or [])
    for key, value in options.items():
        if value is not None:
            layers.append(nested(key, str(value) if isinstance(value, Path) else value))
    return load_config(layers)


def _reproduce(config: Config, targets: list[str], options: list[str]) -> None:
    folder = Path(config.output)
    claim_for_papers(folder, Path(config.anchored(Path.cwd()).data.folder or "."))
    with lock_folder(folder / WORK):
        run_workflow(config, folder, targets, options)
    if not is_informative(options):
        made = [PAGES[target] for target in targets or ["all"] if target in PAGES]
        print(summary(folder, [page for page in made if (folder / f"{page}.html").exists()]))


@app.command()
def demo(
    context: typer.Context, output: Output = None, assignments: Assignments = None, config: ConfigFile = None
) -> None:
    """Run every stage of both papers, small and offline."""
    base = Path(__file__).parent / "workflow" / "demo.yaml"
    _reproduce(_configure(config, assignments, {"output": output}, base), [], context.obj)


@app.command()
def reproduce(
    context: typer.Context,
    targets: Annotated[
        list[str] | None, typer.Argument(help="mixer, ewt, a table's stem, a data set or a stage.")
    ] = None,
    output: Output = None,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Data folder (default: $TEXPIPE_DATA, or data).")
    ] = None,
    assignments: Assignments = None,
    config: ConfigFile = None,
) -> None:
    """Reproduce the papers, as `snakemake --cores all` does."""
    if data and not data.is_dir():
        raise InputError(f"--data {data}: no such folder. Check the path.")
    _reproduce(_configure(config, assignments, {"output": output, "data.folder": data}), targets or [], context.obj)


def _user_config(context: typer.Context) -> Config:
    """Each option of a command sets the key of its name, in whichever section has it."""
    sections = {
        name: section
        for section in ("region", "classify", "segment")
        for name in type(getattr(Config(), section)).model_fields
    }
    options = {f"{sections[name]}.{name}": value for name, value in context.params.items() if name in sections}
    file = context.params["config"]
    return _configure(
        file and Path(file), context.params["assignments"], options | {"output": context.params["output"]}
    )


def _announce(config: Config, context: typer.Context, name: str) -> None:
    if not is_informative(context.obj):
        print(f"{'Report' if name == 'report.html' else 'Results'}: {Path(config.output, name).absolute()}")


@app.command()
def classify(
    context: typer.Context,
    examples: Annotated[
        Path, typer.Argument(metavar="FOLDER|SHEET", help="A subfolder per class, or a CSV or TSV sheet.")
    ],
    output: Output = None,
    tile: Tile = None,
    descriptor: DescriptorName = None,
    margin: Margin = None,
    mask: Mask = None,
    assignments: Assignments = None,
    config: ConfigFile = None,
) -> None:
    """Measure how well the classes can be told apart, then fit a model."""
    from texpipe.workflow import user_jobs

    user_jobs.classify(examples, settings := _user_config(context), context.obj)
    if not is_informative(context.obj):
        scores = read_json(Path(settings.output, "metrics.json"))
        low, high = scores["interval"]
        print(f"Accuracy: {scores['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}), by {scores['protocol']}")
    _announce(settings, context, "report.html")


@app.command()
def segment(
    context: typer.Context,
    examples: Annotated[Path, typer.Argument(help="An image or subfolder per texture, or images/ with labels/.")],
    images: Images,
    output: Output = None,
    effort: Annotated[str | None, typer.Option(help="fast, standard (the default) or best.")] = None,
    backbone: Annotated[
        str | None, typer.Option(metavar="NAME", help="Also use this pretrained DINOv2, such as facebook/dinov2-small.")
    ] = None,
    unlabelled: Unlabelled = None,
    truth: Truth = None,
    probabilities: Probabilities = None,
    pixel_size: PixelSize = None,
    unit: Unit = None,
    margin: Margin = None,
    mask: Mask = None,
    assignments: Assignments = None,
    config: ConfigFile = None,
) -> None:
    """Train on the examples, then label every pixel of the images."""
    from texpipe.workflow import user_jobs

    user_jobs.segment(examples, images, settings := _user_config(context), context.obj)
    _announce(settings, context, "report.html")


@app.command()
def predict(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(help="A model.h5 from classify or segment.")],
    images: Images,
    output: Output = None,
    unlabelled: Unlabelled = None,
    truth: Truth = None,
    probabilities: Probabilities = None,
    pixel_size: PixelSize = None,
    unit: Unit = None,
    margin: Margin = None,
    mask: Mask = None,
    assignments: Assignments = None,
    config: ConfigFile = None,
) -> None:
    """Apply a saved model of either kind."""
    from texpipe.workflow import predict

    if context.obj:
        raise InputError("predict does not run Snakemake, so it takes nothing after --.")
    predict.predict(model, images, settings := _user_config(context))
    _announce(settings, context, "")


@app.command()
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
    from texpipe.workflow import user_jobs

    user_jobs.features(images, settings := _user_config(context), context.obj)
    _announce(settings, context, "features.csv")


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    split = arguments.index("--") if "--" in arguments else len(arguments)
    try:
        app(arguments[:split], prog_name="texpipe", obj=arguments[split + 1 :])
    except SystemExit as exit:
        if exit.code == _INTERRUPTED:
            print("texpipe: Interrupted. Run the same command again to go on.", file=sys.stderr)
        raise
    except (InputError, OSError) as error:
        print(f"texpipe: {explain(error)}", file=sys.stderr)
        sys.exit(2)
    except WorkflowError as error:
        print(f"texpipe: {error}", file=sys.stderr)
        sys.exit(1)
