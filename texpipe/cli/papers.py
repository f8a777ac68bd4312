"""The commands that reproduce the papers."""

from pathlib import Path
from typing import Annotated, Any

import typer

from texpipe.cli.options import Assignments, ConfigFile, Output, layers
from texpipe.core.errors import InputError
from texpipe.workflow.config import nested, read_layer


def _reproduce(
    settings: list[dict[str, Any]], paths: dict[str, Path | None], targets: list[str], options: list[str]
) -> None:
    from texpipe.workflow import reproduction

    config = reproduction.load_config([*settings, *(nested(key, str(path)) for key, path in paths.items() if path)])
    for line in reproduction.reproduce(config, targets, options):
        print(line)


def demo(
    context: typer.Context, output: Output = None, assignments: Assignments = None, config: ConfigFile = None
) -> None:
    """Run every stage of both papers, small and offline."""
    base = read_layer(Path(__file__).parents[1] / "workflow" / "demo.yaml")
    _reproduce([base, *layers(config, assignments)], {"output": output}, [], context.obj)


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
    _reproduce(layers(config, assignments), {"output": output, "data.folder": data}, targets or [], context.obj)
