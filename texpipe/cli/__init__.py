"""The `texpipe` command."""

import logging
import signal
import sys
from typing import Annotated

import typer

from texpipe.cli import jobs, paint, papers
from texpipe.core.errors import InputError, explain
from texpipe.core.process import tune_process
from texpipe.version import __version__
from texpipe.workflow.launcher import WorkflowError

_INTERRUPTED = 130

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    jobs.classify,
    jobs.segment,
    paint.paint,
    jobs.defects,
    jobs.predict,
    jobs.features,
    papers.demo,
    papers.reproduce,
):
    app.command()(command)


def _show_version(requested: bool) -> None:
    if requested:
        print(f"texpipe {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True)] = False,
) -> None:
    """Classify and segment textures, and reproduce two papers. What follows -- goes to Snakemake."""


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # The process is ours.
        arguments = sys.argv[1:]
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        logging.getLogger("tifffile").disabled = True  # What matters of its remarks becomes a message of ours.
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        tune_process()
    split = arguments.index("--") if "--" in arguments else len(arguments)
    try:
        app(arguments[:split], prog_name="texpipe", obj=arguments[split + 1 :])
    except SystemExit as exit:
        if exit.code == _INTERRUPTED:
            print("texpipe: Interrupted. Run the same command again to go on.", file=sys.stderr)
        raise
    except (InputError, OSError, MemoryError) as error:
        print(f"texpipe: {explain(error)}", file=sys.stderr)
        sys.exit(2)
    except WorkflowError as error:
        print(f"texpipe: {error}", file=sys.stderr)
        sys.exit(1)
