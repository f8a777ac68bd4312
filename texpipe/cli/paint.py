"""The command that paints labels in a browser."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from texpipe.cli.options import Unlabelled


def paint(
    images: Annotated[list[Path] | None, typer.Argument(metavar="IMAGE|FOLDER|PROJECT...", show_default=False)] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="PROJECT", help="Its folder.")] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: the first free one from 8642.")] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE|FOLDER", help="Label maps or annotations to correct.")
    ] = None,
    unlabelled: Unlabelled = None,
    backbone: Annotated[
        str, typer.Option(metavar="NAME", help="Pretrained weights by hub name or folder, or none.")
    ] = "auto",
) -> None:
    """Paint labels in a browser, and watch the result follow. With no images, open a sample."""
    from texpipe.paint.opening import open_project
    from texpipe.paint.server import serve

    with open_project(images or [], output, labels, unlabelled, partial(typer.echo, err=True)) as project:

        def tell(address: str) -> None:
            print(f"Project: {project.folder}\nOpen {address}\nStrokes are saved at once. Ctrl-C stops.", flush=True)

        serve(project, port, not no_browser, backbone, tell)
