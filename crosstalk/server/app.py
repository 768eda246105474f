"""The ASGI application, which serves the caller's page, `/ws`, the admin, Twilio and Teams."""

import asyncio
import logging
import mimetypes
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.types import Receive, Scope, Send

from crosstalk.config import Settings, load_settings
from crosstalk.dialog.hooks import Hooks
from crosstalk.dialog.tools.base import Tool
from crosstalk.errors import BadInputError, StoreError
from crosstalk.resources import WEB
from crosstalk.runtime import open_runtime
from crosstalk.server import admin, metrics, page
from crosstalk.server.admin import replay
from crosstalk.server.admin.auth import require_admin
from crosstalk.server.admission import AdmissionController, compute_default_call_limit
from crosstalk.server.live import routes as live_routes
from crosstalk.server.live.console import ConsoleRegistry, serve_console_socket
from crosstalk.server.live.hub import open_hub
from crosstalk.server.proxy import ProxyAddressMiddleware, is_proxied
from crosstalk.server.security import SecurityMiddleware
from crosstalk.server.teams.routes import create_teams_router
from crosstalk.server.twilio.routes import create_twilio_router
from crosstalk.server.websocket.connection import serve_socket
from crosstalk.server.websocket.session import SessionRegistry
from crosstalk.webhooks.dispatcher import create_signer, run_dispatchers

log = logging.getLogger(__name__)

mimetypes.add_type("text/javascript", ".js")  # the Windows registry may say text/plain, and modules would not load


class Crosstalk:
    """The agent as an ASGI app, which can run alone or be mounted in another app.

    If `settings` is None, they are read from `config.toml` in the current directory, if that file exists.
    """

    def __init__(
        self, settings: Settings | None = None, *, tools: Sequence[Tool] = (), hooks: Hooks | None = None
    ) -> None:
        if not all(isinstance(tool, Tool) for tool in tools):
            raise BadInputError("each of the tools needs the decorator @crosstalk.tool")
        self._app = create_app(settings or load_settings(), tools=tools, hooks=hooks)

    @asynccontextmanager
    async def lifespan(self, _: object = None) -> AsyncIterator[None]:
        """Load the models and open the store. A mounted app gets no lifespan events, so its host must enter this."""
        async with self._app.router.lifespan_context(self._app):
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and not hasattr(self._app.state, "runtime"):
            raise BadInputError("Crosstalk has not started: give its lifespan to your app, as lifespan=agent.lifespan")
        await self._app(scope, receive, send)


def create_app(settings: Settings, tools: Sequence[Tool] = (), hooks: Hooks | None = None, workers: int = 1) -> FastAPI:
    """Return the app of one worker. `workers` is the number of apps that share the machine and the providers."""
    signer = create_signer(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with (
            open_runtime(settings, tools=tools, hooks=hooks) as runtime,
            open_hub(runtime) as hub,
            run_dispatchers(settings, runtime.store, signer),
        ):
            if (max_calls := settings.server.max_calls) is None:
                max_calls = compute_default_call_limit(settings, workers)
            app.state.runtime = runtime
            app.state.admission = AdmissionController(settings, runtime.fail_fast_store, max_calls)
            app.state.live, app.state.consoles = hub, ConsoleRegistry(hub.bus)
            app.state.sessions = SessionRegistry(runtime, app.state.admission, hub)
            yield

    app = FastAPI(lifespan=lifespan, openapi_url=None, exception_handlers={StoreError: _handle_store_error})
    app.state.is_loopback_only = False  # only `run_server` knows the bound address; a mounted app cannot
    app.add_middleware(ProxyAddressMiddleware, settings=settings.server)
    app.add_middleware(SecurityMiddleware, settings=settings.server)
    app.router.add_websocket_route("/ws", serve_socket)
    app.router.add_websocket_route("/api/live/socket", serve_console_socket)
    app.include_router(live_routes.routes)
    app.add_route("/healthz", _get_health)
    app.add_route("/metrics", _get_metrics)
    for create_router in (
        page.create_page_router,
        replay.create_router,
        create_twilio_router,
        create_teams_router,
        admin.create_router,
    ):
        app.include_router(create_router(settings))
    app.mount("/static", StaticFiles(directory=WEB))
    return app


async def _get_health(request: Request) -> Response:
    """Return 503 while the worker drains, for load balancers. No request is served until the models are loaded."""
    is_draining = request.app.state.admission.is_draining
    return JSONResponse({"status": "draining" if is_draining else "ok"}, 503 if is_draining else 200)


async def _get_metrics(request: Request) -> Response:
    if not request.app.state.is_loopback_only or is_proxied(request.scope):
        await require_admin(request)
    metrics.TASKS.set(len(asyncio.all_tasks()))
    return Response(await asyncio.to_thread(metrics.render_metrics), media_type=CONTENT_TYPE_LATEST)


async def _handle_store_error(_: Request, error: Exception) -> Response:
    log.error("%s", error)
    return JSONResponse({"detail": "The store cannot be reached just now."}, 503)
