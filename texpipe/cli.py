"""The `texpipe` command."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from texpipe.errors import InputError, explain
from texpipe.version import __version__
from texpipe.workflow.config import Config, load_config, nested, parse_assignment, read_layer
from texpipe.workflow.launcher import WorkflowError, is_informative, run_workflow
from texpipe.workflow.session import lock_folder, summary

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="OUT", help="Output folder (default: results).")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY.SUB=VALUE", help="Change one setting.")]
ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="YAML file of settings.")]


def _show_version(requested: bool) -> None:
    if requested:
        print(f"texpipe {__version__}")
        raise typer.Exit


@app.callback()
def _main(version: Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True)] = False) -> None:
    """Classify and segment textures, and reproduce two papers. What follows -- goes to Snakemake."""


def _configure(file: Path | None, assignments: list[str] | None, options: dict[str, Any], base: Path | None = None) -> Config:
    """config.yaml, then `base`, the --config file, each --set, and the options that were given."""
    layers = [read_layer(path) for path in (base, file) if path]
    layers += map(parse_assignment, assignments or [])
    for key, value in options.items():
        if value is not None:
            layers.append(nested(key, str(value) if isinstance(value, Path) else value))
    return load_config(layers)


def _reproduce(config: Config, targets: list[str], options: list[str]) -> None:
    folder = Path(config.output)
    with lock_folder(folder):
        run_workflow(config, folder, targets, options)
    pages = {"all": "report", "mixer": "mixer_report", "ewt": "ewt_report"}
    if not is_informative(options):
        made = [pages[target] for target in targets or ["all"] if target in pages]
        print(summary(folder, [page for page in made if (folder / f"{page}.html").exists()]))


@app.command()
def demo(context: typer.Context, output: Output = None, assignments: Assignments = None, config: ConfigFile = None) -> None:
    """Run every stage of both papers, small and offline."""
    base = Path(__file__).parent / "workflow" / "demo.yaml"
    _reproduce(_configure(config, assignments, {"output": output}, base), [], context.obj)


@app.command()
def reproduce(
    context: typer.Context,
    targets: Annotated[list[str] | None, typer.Argument(help="mixer, ewt, a table's stem, a data set or a stage.")] = None,
    output: Output = None,
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="Data folder (default: $TEXPIPE_DATA, or data).")] = None,
    assignments: Assignments = None,
    config: ConfigFile = None,
) -> None:
    """Reproduce the papers, as `snakemake --cores all` does."""
    if data and not data.is_dir():
        raise InputError(f"--data {data}: no such folder. Check the path.")
    _reproduce(_configure(config, assignments, {"output": output, "data.folder": data}), targets or [], context.obj)


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    split = arguments.index("--") if "--" in arguments else len(arguments)
    try:
        app(arguments[:split], prog_name="texpipe", obj=arguments[split + 1 :])
    except (InputError, OSError) as error:
        print(f"texpipe: {explain(error)}", file=sys.stderr)
        sys.exit(2)
    except WorkflowError as error:
        print(f"texpipe: {error}", file=sys.stderr)
        sys.exit(1)
