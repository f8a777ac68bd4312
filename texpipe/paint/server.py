"""Serving one project on this machine."""

import errno
import html
import secrets
import socket
import tempfile
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Thread

import uvicorn

from texpipe.core.errors import InputError
from texpipe.paint.guard import Guard
from texpipe.paint.project import Project
from texpipe.paint.routes import Api, make_app

_HOST = "127.0.0.1"
_PORTS = range(8642, 8692)  # The same port as last time lets the browser hand over strokes that it had to keep.


def _listen(port: int | None) -> socket.socket:
    for each in _PORTS if port is None else [port]:
        try:
            return socket.create_server((_HOST, each))
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise
    raise InputError(f"Port {each} is not free. Choose another with --port.")


def _open_browser(address: str, folder: Path) -> None:
    """Through a private file, since other users can read a command line, and so would learn the token."""
    page = folder / "texpipe.html"
    page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(address)}">')
    with suppress(webbrowser.Error):
        browser = webbrowser.get()
        if getattr(browser, "name", "") not in ("www-browser", "links", "elinks", "lynx", "w3m"):
            browser.open(page.as_uri())


def serve(project: Project, port: int | None, has_browser: bool, backbone: str, tell: Callable[[str], None]) -> None:
    """Until it is interrupted. `tell` is given the address."""
    api, token = Api(project, backbone), secrets.token_hex(24)

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            api.changes.end()  # Pages that wait for news would hold it up.
            await super().shutdown(sockets)

    config = uvicorn.Config(
        Guard(make_app(api), token),
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=5,
    )
    with _listen(port) as listener, tempfile.TemporaryDirectory() as private:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"http://{_HOST}:{listener.getsockname()[1]}/?token={token}"
        api.learner.start()
        try:
            tell(address)
            if has_browser:
                Thread(target=_open_browser, args=[address, Path(private)], daemon=True).start()
            Server(config).run([listener])
        except KeyboardInterrupt:
            pass
        finally:
            api.changes.end()
            api.finisher.cancel()
            api.learner.join()
