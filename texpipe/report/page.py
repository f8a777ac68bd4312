"""One self-contained HTML page."""

import base64
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader

from texpipe.io.store import PathLike, write_text
from texpipe.report.sections import Section
from texpipe.version import __version__


def data_uri(content: bytes, subtype: str) -> str:
    return f"data:image/{subtype};base64,{base64.b64encode(content).decode()}"


def write_page(path: PathLike, title: str, sections: Sequence[Section], notice: str = "") -> None:
    template = Environment(loader=PackageLoader("texpipe.report"), autoescape=True).get_template("page.html")
    not_run = list(dict.fromkeys(note for section in sections for note in section.not_run))
    write_text(
        path, template.render(title=title, sections=sections, not_run=not_run, notice=notice, version=__version__)
    )
