"""The workbench's routes, all behind Airflow's login."""

import html
import mimetypes
from collections.abc import Awaitable, Callable, Container
from pathlib import Path

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse

from eo_stats.core.errors import EoStatsError
from eo_stats.core.store import Store
from eo_stats.workbench import calendar, comparisons, figures_page, labelling, maps
from eo_stats.workbench.permissions import LOGIN, SignedIn, WithdrawalDueError, login_url
from eo_stats.workbench.rendering import words

app = FastAPI(openapi_url=None, dependencies=[LOGIN])
_routes = APIRouter()
for _module in (figures_page, maps, calendar, labelling, comparisons):
    _routes.include_router(_module.router)
_STATIC = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
_POLICY = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'self'"


@app.middleware("http")
async def _guarded(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    response = await answer(request)
    response.headers.update({"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff"})
    response.headers.setdefault("Cache-Control", "private, no-cache")
    return response


@app.exception_handler(EoStatsError)
def _explain(request: Request, error: EoStatsError) -> Response:
    return PlainTextResponse(str(error), 503 if error.transient else 404 if request.method == "GET" else 409)


@app.exception_handler(RequestValidationError)
def _malformed(_: Request, error: RequestValidationError) -> Response:
    return PlainTextResponse("; ".join(f"{part['loc'][-1]}: {part['msg']}" for part in error.errors()), 422)


@app.exception_handler(401)
def _sign_in(request: Request, _: Exception) -> Response:
    login = html.escape(login_url(str(request.url)))
    return HTMLResponse(
        f'<meta http-equiv="refresh" content="0; url={login}"><a href="{login}">{words(request)["sign_in"]}</a>', 401
    )


@app.exception_handler(403)
def _forbidden(request: Request, _: Exception) -> Response:
    return PlainTextResponse(words(request)["forbidden"], 403)


@app.exception_handler(WithdrawalDueError)
def _not_withdrawn(request: Request, _: Exception) -> Response:
    return PlainTextResponse(words(request)["withdrawal_due"], 403)


@_routes.get("/static/{name}")
def static(name: str) -> Response:
    """Serve a script or a style sheet."""
    if name not in _STATIC:
        raise HTTPException(404)
    return FileResponse(_STATIC[name])


@_routes.get("/{product}/{period}/{number}/{name}")
def file(product: str, period: str, number: int, name: str, current_user: SignedIn) -> Response:
    """Serve a file that a vintage's record names, and nothing else."""
    vintage = current_user.vintage(product, period, number)
    return _served(vintage.store, vintage.key, vintage.record["files"], name)


@_routes.get("/confidential/{product}/{period}/{number}/{name}")
def confidential_file(product: str, period: str, number: int, name: str, current_user: SignedIn) -> Response:
    """Serve one of its confidential files, to those who have that role."""
    current_user.require(product, confidential=True)
    vintage = current_user.vintage(product, period, number)
    return _served(vintage.store, str(vintage.confidential_key), vintage.confidential_files, name)


def _served(store: Store, folder: str, names: Container[str], name: str) -> Response:
    if name not in names:
        raise HTTPException(404)
    kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
    return Response(store.read_bytes(f"{folder}/{name}"), media_type=kind)


app.include_router(_routes, prefix="/in/{territory}")
app.include_router(_routes)
