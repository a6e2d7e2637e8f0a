"""The studio's HTTP interface. No route takes a path: files are known by their ids."""

import mimetypes
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct
from PIL import Image
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from partwise import PartwiseError
from partwise._studio import pictures
from partwise._studio.actions import Action, Target
from partwise._studio.boxing import patch_of
from partwise._studio.drawings import printable
from partwise._studio.handover import download_name, export_count, model_of
from partwise._studio.studio import MODEL_SUFFIX, WATCH, Studio
from partwise._studio.teaching import LABEL
from partwise._studio.work import Box, Example, Mark, Place, Point, SymbolClass

MOST_UPLOADED = 4_000_000_000
# An address holds the start's token, and names pixels that never change.
_KEPT = {"Cache-Control": "private, max-age=86400, immutable"}

# On Windows the registry may say otherwise, and a browser would then refuse the modules.
mimetypes.add_type("text/javascript", ".js")


class _View(Struct):
    place: Place
    box: Box


class _Renewal(Struct):
    id: int
    keep_marks: bool


class _CloseUp(Struct):
    corners: tuple[Point, Point, Point, Point]
    mirrored: bool


def application(studio: Studio) -> Starlette:
    page = "/api/pages/{drawing:int}/{page:int}"
    routes = [
        Route("/api/state", _state),
        _posted("/api/actions", Action, _act),
        _posted("/api/undo", Any, lambda studio, _: _travel(studio, back=True)),
        _posted("/api/redo", Any, lambda studio, _: _travel(studio, back=False)),
        _posted("/api/stopped", bool, lambda studio, on: studio.searcher.set_stopped(on)),
        _posted("/api/view", _View, lambda studio, v: studio.searcher.look_at(v.place, v.box)),
        _posted("/api/draft", _View, lambda studio, v: studio.get_ready(v.place, v.box)),
        _posted("/api/ink", Target, lambda studio, t: studio.ink(t.place, t.entry)),
        _posted("/api/parse", Target, lambda studio, t: studio.parse(t.place, t.entry)),
        _posted("/api/renew", _Renewal, _renew),
        Route("/api/files", _upload, methods=["POST"]),
        Route("/api/export/{kind}", _export),
        Route(page, _page),
        Route(page + "/tiles/{level:int}/{column:int}/{row:int}", _tile),
        Route(page + "/close-up", _close_up),
        Route("/api/examples/{id:int}", _example),
        Route("/api/classes/{id:int}/picture", _class_picture),
        Mount("/_web", StaticFiles(packages=[("partwise._web", ".")])),
        Mount("/", StaticFiles(packages=[("partwise._studio", "static")], html=True)),
    ]
    refused = PartwiseError, msgspec.DecodeError, OSError, MemoryError, ClientDisconnect
    app = Starlette(routes=routes, exception_handlers=dict.fromkeys(refused, _refusal))
    app.state.studio = studio
    return app


def _posted(path: str, kind: Any, handle: Callable[[Studio, Any], object]) -> Route:
    """A route that takes JSON of that type, and gives JSON."""

    async def endpoint(request: Request) -> Response:
        body = msgspec.json.decode(await request.body(), type=kind)
        return _json(await run_in_threadpool(handle, _studio(request), body))

    return Route(path, endpoint, methods=["POST"])


def _state(request: Request) -> Response:
    studio = _studio(request)
    since = msgspec.json.decode(request.query_params.get("since", "0"), type=int)
    with studio.project.changed:
        studio.project.changed.wait_for(lambda: studio.project.revision != since, WATCH)
    studio.check_files(now=not since)
    return _json(studio.state(since))


def _act(studio: Studio, action: Action) -> dict[str, Any]:
    made = [each for each in studio.act(action).values() if isinstance(each, Example | Mark)]
    # A single new example or miss is shown at once.
    return {"revision": studio.project.revision, "made": made[0] if len(made) == 1 else None}


def _travel(studio: Studio, *, back: bool) -> dict[str, Any]:
    title, items = studio.project.travel(back=back) or (None, [])
    marks = [each for each in items if isinstance(each, Mark)]
    # A step on one object is shown. It has up to two marks before and after, as when relabelling.
    is_one = 0 < len(marks) <= 4 and all(e.match.covers(marks[0].match.centre) for e in marks)
    return {
        "revision": studio.project.revision,
        "title": title,
        "mark": marks[0] if is_one else None,
    }


def _renew(studio: Studio, renewal: _Renewal) -> dict[str, Any]:
    drawing = studio.drawings.renew(renewal.id, keep_marks=renewal.keep_marks)
    studio.check_files()
    return {"revision": studio.project.revision, "drawing": drawing}


async def _upload(request: Request) -> Response:
    studio = _studio(request)
    # A Windows path is split at both kinds of slash, and loses its drive.
    name = PureWindowsPath(request.query_params.get("name", "")).name
    if not name.strip(". ") or "\0" in name:
        raise PartwiseError("a file needs a name")
    if int(request.headers.get("content-length", MOST_UPLOADED + 1)) > MOST_UPLOADED:
        raise PartwiseError(f"{name} is over 4 GB; give its name to 'partwise studio' instead")
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, name)).open("wb") as file:
            async for chunk in request.stream():
                file.write(chunk)
        try:
            drawing = await run_in_threadpool(studio.open_copy, path)
        except PartwiseError as error:
            raise PartwiseError(str(error).replace(str(path), name)) from error
    await run_in_threadpool(studio.check_files)
    return _json({"revision": studio.project.revision, "drawing": drawing})


def _export(request: Request) -> Response:
    studio = _studio(request)
    name = download_name(studio, request.path_params["kind"])
    path = Path(folder := tempfile.mkdtemp(), name)
    try:
        if path.suffix == MODEL_SUFFIX:
            model_of(studio).save(path)
        else:
            export_count(studio, path)
    except BaseException:
        shutil.rmtree(folder)
        raise
    headers, tidy = {"File-Name": quote(path.name)}, BackgroundTask(shutil.rmtree, folder)
    return FileResponse(path, headers=headers, filename=path.name, background=tidy)


def _page(request: Request) -> Response:
    page = _studio(request).drawings.page(_place(request))
    tiling = {"tile": pictures.TILE, "magnified": pictures.MAGNIFIED}
    return _json({"width": page.size[0], "height": page.size[1], "dpi": page.dpi, **tiling})


def _tile(request: Request) -> Response:
    page, at = _studio(request).drawings.page(_place(request)), request.path_params
    return _png(pictures.tile(page, at["level"] - pictures.MAGNIFIED, at["column"], at["row"]))


def _close_up(request: Request) -> Response:
    of = msgspec.json.decode(request.query_params.get("of", ""), type=_CloseUp)
    page = _studio(request).drawings.page(_place(request))
    return _png(pictures.close_up(page, of.corners, of.mirrored))


def _example(request: Request) -> Response:
    studio = _studio(request)
    example = studio.project.work.get(Example, request.path_params["id"])
    return _png(pictures.example(patch_of(example, studio.project.file(example.patch)).crop()))


def _class_picture(request: Request) -> Response:
    """For a class of a saved model, whose examples are on no page of the project."""
    studio = _studio(request)
    work = studio.project.work
    syllabus = work.syllabi[work.get(SymbolClass, request.path_params["id"]).id]
    return _png(studio.teacher.latest(syllabus).examples(LABEL)[0])


def _studio(request: Request) -> Studio:
    return request.app.state.studio


def _place(request: Request) -> Place:
    return Place(request.path_params["drawing"], request.path_params["page"])


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def _png(image: Image.Image) -> Response:
    return Response(pictures.encoded(image), headers=_KEPT, media_type="image/png")


def _refusal(_: Request, error: Exception) -> Response:
    cause = "there is not enough memory" if isinstance(error, MemoryError) else str(error)
    return _json({"error": printable(cause)}, 400)
