"""`POST /api/messages`, the messaging endpoint for Microsoft Teams. Without credentials it refuses every request."""

import asyncio
import json
import logging
import os
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from crosstalk.config import Settings
from crosstalk.errors import BadInputError
from crosstalk.server.security import is_loopback, read_body

log = logging.getLogger(__name__)

MAX_ACTIVITY_BYTES = 256 * 1024


def create_teams_router(settings: Settings) -> APIRouter:
    """Return the Teams route. Raises `BadInputError` if `[teams]` is inconsistent or the SDK is not installed."""
    is_enabled = check_teams_settings(settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        bot_module = await asyncio.to_thread(import_bot_module)
        async with bot_module.open_bot(app.state.runtime, app.state.admission.quota, app.state.live) as app.state.teams:
            yield

    router = APIRouter(lifespan=lifespan if is_enabled else None)

    @router.post("/api/messages")
    async def receive_activity(request: Request) -> Response:
        if not is_enabled:
            raise HTTPException(401, "Teams is not set up.")
        activity = await _read_activity(request)
        if settings.teams.playground and not _is_from_local_playground(request, activity):
            raise HTTPException(401, "The playground must be on this machine.")
        response = await request.app.state.teams.handle_activity(activity, dict(request.headers))
        body = response.get("body")
        return Response(status_code=response["status"]) if body is None else JSONResponse(body, response["status"])

    return router


def import_bot_module() -> ModuleType:
    """Import the SDK adapter. Unless prevented, the SDK would load the nearest .env, even a parent directory's."""
    os.environ["PYTHON_DOTENV_DISABLED"] = "1"
    warnings.filterwarnings("ignore", module="microsoft_teams")  # it warns about preview APIs that it uses itself
    try:
        return import_module("crosstalk.server.teams.bot")
    finally:
        del os.environ["PYTHON_DOTENV_DISABLED"]


def check_teams_settings(settings: Settings) -> bool:
    """Return whether Teams is enabled."""
    teams, secret = settings.teams, settings.secrets.teams_client_secret
    if teams.playground and (settings.server.public_url or teams.client_id):
        raise BadInputError("teams.playground checks no token, so it cannot go with server.public_url or client_id")
    if teams.client_id and not secret:
        log.warning("Teams is off: teams.client_id is set, but TEAMS_CLIENT_SECRET is not")
    if teams.client_id and not teams.tenant_id:
        log.warning("teams.tenant_id is not set, so replies fail unless the bot is multi-tenant; run crosstalk doctor")
    is_enabled = teams.playground or bool(teams.client_id and secret)
    if is_enabled and not find_spec("microsoft_teams"):
        raise BadInputError('Teams needs an extra: pip install ".[teams]" in the clone')
    return is_enabled


async def _read_activity(request: Request) -> dict[str, Any]:
    body = await read_body(request, MAX_ACTIVITY_BYTES)
    with suppress(ValueError, RecursionError):
        if isinstance(activity := json.loads(body), dict):
            return activity
    raise HTTPException(400, "An activity must be a JSON object.")


def _is_from_local_playground(request: Request, activity: dict[str, Any]) -> bool:
    """Return whether the client and `serviceUrl`, which gets the replies, are on loopback, and no web page sent it."""
    try:
        service_url = urlsplit(str(activity.get("serviceUrl")))
    except ValueError:
        return False
    hosts = (request.client.host if request.client else "", (service_url.netloc and service_url.hostname) or "")
    return all(map(is_loopback, hosts)) and "origin" not in request.headers and "@" not in service_url.netloc
