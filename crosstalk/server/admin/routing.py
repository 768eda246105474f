"""Shared infrastructure of the admin routes: authentication, body size limits and error mapping."""

import html
from collections.abc import Callable, Coroutine
from string import Template
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.types import Message

from crosstalk.desk.orders.table_reader import MAX_FILE_BYTES
from crosstalk.errors import BadInputError, CrosstalkError
from crosstalk.resources import WEB
from crosstalk.runtime import Runtime
from crosstalk.server.admin.auth import require_actor, require_admin
from crosstalk.server.admin.validation import describe_validation_error, reject_unknown_input

_MAX_JSON_MB = 1
_FORM_OVERHEAD_BYTES = 64 << 10
_ERROR_PAGE = Template((WEB / "admin" / "error.html").read_text(encoding="utf-8"))


async def _get_runtime(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


RuntimeDependency = Annotated[Runtime, Depends(_get_runtime)]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Search = Annotated[str, Query(max_length=200)]


class AdminRoute(APIRoute):
    """A route that authenticates before reading the body.

    A dependency cannot do this, because FastAPI reads a whole upload before it runs dependencies.
    """

    allows_operators = False

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def run_route(request: Request) -> Response:
            try:
                await (require_actor if self.allows_operators else require_admin)(request)
                request = _limit_body_size(request)
                await reject_unknown_input(request, self.dependant)
                return await handle(request)
            except RequestValidationError as error:
                raise HTTPException(422, describe_validation_error(error)) from None
            except CrosstalkError as error:
                raise HTTPException(400 if isinstance(error, BadInputError) else 503, str(error)) from None
            finally:
                await request.close()  # Deletes the temporary files of a refused upload.

        async def handle_request(request: Request) -> Response:
            try:
                response = await run_route(request)
            except HTTPException as error:
                if not request.headers.get("accept", "").startswith("text/html"):
                    raise
                response = _render_error_page(request, error)
            response.headers["Cache-Control"] = "no-store"
            return response

        return handle_request


class OperatorRoute(AdminRoute):
    """A route for operators as well as the admin. `request.state.actor` says who it is."""

    allows_operators = True


def create_api_router(*, allows_operators: bool = False) -> APIRouter:
    """Return a router under /api whose routes require the admin or, with `allows_operators`, an operator."""
    return APIRouter(prefix="/api", route_class=OperatorRoute if allows_operators else AdminRoute)


def build_not_found_error(resource_kind: str) -> HTTPException:
    """Return the 404 error for a missing resource of `resource_kind`."""
    return HTTPException(404, f"There is no such {resource_kind}. It may have been deleted.")


def build_download_response(content: str | bytes, name: str, media_type: str) -> Response:
    """Return `content` as an attachment with the file name `name`."""
    return Response(
        content, media_type=media_type, headers={"Content-Disposition": f'attachment; filename="{quote(name)}"'}
    )


def _limit_body_size(request: Request) -> Request:
    """Return a copy of `request` that raises status 413 once its body exceeds the route's limit."""
    if not request.headers.get("content-type", "").startswith("multipart/"):
        limit_mb = _MAX_JSON_MB
    elif request.url.path.endswith("/documents"):
        limit_mb = request.app.state.runtime.settings.knowledge.largest_file_mb
    else:
        limit_mb = MAX_FILE_BYTES >> 20
    received = 0

    def check_size(size: int) -> None:
        if size > (limit_mb << 20) + _FORM_OVERHEAD_BYTES:
            raise HTTPException(413, f"That is too large: the limit is {limit_mb} MB.")

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        check_size(received)
        return message

    check_size(int(request.headers.get("content-length", 0)))
    return Request(request.scope, receive)


def _render_error_page(request: Request, error: HTTPException) -> HTMLResponse:
    """Render `error` for a browser that navigated to the route, by a link or a form."""
    depth = request.url.path.partition("/api/")[2].count("/") + 1
    page = _ERROR_PAGE.substitute(
        title="You are signed out" if error.status_code == 401 else "This cannot be shown",
        message=html.escape(error.detail),
        root="../" * depth,
    )
    return HTMLResponse(page, error.status_code, error.headers)
