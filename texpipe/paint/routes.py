"""What the page can ask of the server."""

import zlib
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt, ValidationError, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from texpipe.core.errors import InputError, explain
from texpipe.io.images import encode_image
from texpipe.paint.changes import Changes
from texpipe.paint.finishing import Finisher
from texpipe.paint.learner import Learner
from texpipe.paint.maps import ANY, VALUES
from texpipe.paint.project import SHEET, Project, Spot
from texpipe.paint.pyramid import Pyramid
from texpipe.report.previews import displayable
from texpipe.segmentation.settings import Effort

_PAGE = Path(__file__).with_name("page")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_POLL_SECONDS, _REMEMBERED_EDITS = 15, 64

Index = Annotated[int, Field(ge=0, lt=2**31)]
Value = Annotated[int, Field(ge=0, lt=VALUES)]
Run = tuple[Index, Index, Index, Value, Annotated[int, Field(ge=ANY, lt=VALUES)]]


def _array(values: np.ndarray, **facts: object) -> Response:
    headers = {"type": values.dtype.name, "height": len(values), "width": values.shape[1], **facts}
    return Response(
        zlib.compress(values.tobytes(), 1),
        headers={"content-encoding": "deflate"} | {f"x-{name}": str(value) for name, value in headers.items()},
        media_type="application/octet-stream",
    )


class Api:
    """Each method is `/api/<name>`. Those that read take their arguments from the address, and the others as JSON."""

    READS = ("project", "state", "image", "thumbnail", "pixels", "strokes", "prediction")
    WRITES = ("edit", "set_class", "remove_class", "look_at", "finish", "cancel")

    def __init__(self, project: Project, backbone: str) -> None:
        self._project, self._pyramid, self.changes = project, Pyramid(project), Changes()
        self.learner = Learner(project, self.changes, backbone)
        backbone = ",".join(str(Path(each).absolute()) if Path(each).is_dir() else each for each in backbone.split(","))
        options = [] if backbone == "auto" else ["--backbone", backbone]
        self.finisher = Finisher(project.folder / SHEET, options, self.changes)
        self._undoing: OrderedDict[str, np.ndarray] = OrderedDict()

    def project(self) -> dict[str, Any]:
        return {"id": self._project.identity, "name": self._project.folder.name, "paths": self._project.paths}

    def state(self, after: int = -1) -> dict[str, Any]:
        """Waits a while for news, if `after` is the latest serial."""
        self.changes.wait(lambda: self.changes.count != after, _POLL_SECONDS)
        serial, planes, counts = self.changes.count, defaultdict(set), np.zeros(VALUES, int)
        with self._project.lock:
            for spot, each in self._project.painted().items():
                planes[spot.image].add(spot.plane)
                counts += each.counts
            classes, revision = self._project.classes, self._project.revision
        return self.learner.state() | {
            "serial": serial,
            "run": self.changes.identity,
            "project": self._project.identity,
            "revision": revision,
            "classes": [
                {"value": value, "name": each.name, "colour": each.colour, "pixels": int(counts[value])}
                for value, each in classes.items()
            ],
            "painted": {image: sorted(own) for image, own in planes.items()},
            "finish": self.finisher.state(),
        }

    def image(self, image: Index) -> dict[str, Any]:
        self._project.keep_open(image)
        (planes, height, width), source = self._project.shape(image), self._project.source(image)
        axes = [(axis, size) for axis, size in zip(source.axes, source.shape, strict=True) if axis not in "YXC"]
        return {"planes": planes, "height": height, "width": width, "axes": axes, "ranges": self._pyramid.ranges(image)}

    def thumbnail(self, image: Index) -> Response:
        return Response(encode_image(displayable(self._pyramid.thumbnail(image)), "JPEG"), media_type="image/jpeg")

    def pixels(self, image: Index, plane: Index, level: Index, row: Index, column: Index, channels: str) -> Response:
        self._pyramid.check(image, plane, level, row, column)
        known = {str(channel): channel for channel in range(self._project.source(image).channels)}
        if not known.keys() >= (chosen := dict.fromkeys(channels.split(","))).keys():
            raise InputError("The image has no such channel.")
        return _array(self._pyramid.pixels(image, plane, level, row, column, tuple(known[each] for each in chosen)))

    def strokes(self, image: Index, plane: Index, level: Index, row: Index, column: Index) -> Response:
        self._pyramid.check(image, plane, level, row, column)
        return _array(self._pyramid.strokes(image, plane, level, row, column))

    def prediction(self, image: Index, plane: Index, row: Index, column: Index, near: bool = True) -> Response:
        self._pyramid.check(image, plane, 0, row, column)
        result = self.learner.predict(Spot(image, plane, row, column), near)
        return _array(result[1], version=result[0]) if result else Response(status_code=204)

    def edit(
        self, project: str, id: Annotated[str, Field(max_length=80)], image: Index, plane: Index, runs: list[Run]
    ) -> dict[str, Any]:
        """An edit that arrives twice, because an answer was lost, is made once."""
        if project != self._project.identity:
            raise FileNotFoundError("The server at this address now has another project.")
        self._project.shape(image)  # Opening an image may be slow, and must not hold up the others.
        with self._project.lock:
            if id not in self._undoing:
                self._undoing[id] = self._project.edit(image, plane, np.array(runs, np.int64).reshape(-1, 5))
            if len(self._undoing) > _REMEMBERED_EDITS:
                self._undoing.popitem(last=False)
            undoing, revision = self._undoing[id], self._project.revision
        return {"undoing": undoing.tolist(), "revision": revision}

    def set_class(
        self,
        value: NonNegativeInt | None = None,
        name: Annotated[str, Field(max_length=80)] = "",
        colour: Annotated[str, Field(pattern="^(#[0-9a-f]{6})?$")] = "",
    ) -> int:
        return self._project.set_class(value, name, colour)

    def remove_class(self, value: Value) -> None:
        self._project.remove_class(value)

    def look_at(
        self, image: Index, plane: Index, tiles: Annotated[list[tuple[Index, Index]], Field(max_length=8)]
    ) -> None:
        for tile in tiles:
            self._pyramid.check(image, plane, 0, *tile)
        self.learner.look_at([Spot(image, plane, *tile) for tile in tiles])

    def finish(self, effort: Effort = "standard") -> None:
        self.finisher.start(effort, self._project.revision)

    def cancel(self) -> None:
        self.finisher.cancel()


def _route(api: Api, name: str) -> Route:
    call: Callable[..., Any] = validate_call(getattr(api, name))
    is_write = name in api.WRITES

    async def endpoint(request: Request) -> Response:
        try:
            arguments = await request.json() if is_write else dict(request.query_params)
            arguments = {key: value for key, value in arguments.items() if key != "token"}
        except ValueError, AttributeError, RecursionError:
            return PlainTextResponse("The request is no JSON object.", 400)
        try:
            result = await run_in_threadpool(lambda: call(**arguments))
        except ValidationError as error:
            first = error.errors()[0]
            return PlainTextResponse(f"{first['loc'][0]}: {first['msg']}.", 400)
        except (InputError, OSError, MemoryError) as error:
            return PlainTextResponse(explain(error), 400 if isinstance(error, InputError) else 503)
        finally:
            if is_write:
                api.changes.announce()
        return result if isinstance(result, Response) else JSONResponse(result)

    return Route(f"/api/{name}", endpoint, methods=["POST" if is_write else "GET"])


def make_app(api: Api) -> Starlette:
    """No path in a request ever reaches the file system: images go by number, and the page's files are listed."""

    def file_route(address: str, path: Path, headers: dict[str, str] | None = None) -> Route:
        def endpoint(_: Request) -> Response:
            if not path.exists():
                return PlainTextResponse("Not found.", 404)
            return FileResponse(path, headers=headers, media_type=_TYPES[path.suffix])

        return Route(address, endpoint)

    return Starlette(
        routes=[
            file_route("/", _PAGE / "index.html"),
            file_route("/report", api.finisher.output / "report.html", {"content-security-policy": _REPORT_POLICY}),
            *(file_route(f"/{path.name}", path) for path in _PAGE.iterdir() if path.suffix in _TYPES),
            *(_route(api, name) for name in api.READS + api.WRITES),
        ]
    )
