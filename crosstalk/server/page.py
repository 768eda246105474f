"""The HTTP routes of the caller's page: the page, the widget, `/choices` and `/rating`."""

from dataclasses import asdict
from functools import lru_cache
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse
from pydantic import ConfigDict, ValidationError

from crosstalk.config import Settings
from crosstalk.i18n import list_languages
from crosstalk.resources import WEB
from crosstalk.runtime import Runtime
from crosstalk.server import metrics
from crosstalk.server.rate_limits import TokenBucket, get_client_key
from crosstalk.server.security import build_content_policy, normalize_origin, read_body
from crosstalk.server.websocket import protocol

MAX_RATING_BYTES = 1024
RATINGS_PER_S, RATING_BURST = 1, 20
MAX_TRACKED_CLIENTS = 4096


class RatingRequest(protocol.Credentials):
    """The body of `POST /rating`. It carries the session's credentials, so it does not depend on an open socket."""

    model_config = ConfigDict(extra="forbid")

    rating: protocol.Rating


def create_page_router(settings: Settings) -> APIRouter:
    """Return the routes of the caller's page, none of which needs the admin token."""
    router = APIRouter()
    content_policy = build_content_policy(*map(normalize_origin, settings.server.allowed_sites))

    @router.get("/")
    async def get_page() -> FileResponse:
        return FileResponse(WEB / "index.html", headers={"Content-Security-Policy": content_policy})

    @router.get("/widget.js")
    async def get_widget() -> FileResponse:
        return FileResponse(WEB / "widget.js")

    @router.get("/choices")
    async def get_choices(request: Request) -> dict[str, Any]:
        runtime: Runtime = request.app.state.runtime
        shop = await runtime.fail_fast_store.get_shop()
        default_persona = settings.dialog.persona
        personas = sorted(runtime.agent.personas.values(), key=lambda persona: persona.name != default_persona)
        return {
            "shop": shop.name,
            "suggestions": shop.suggestions,
            "languages": list_languages(),
            "spoken": [language for language in list_languages() if runtime.has_voice(language)],
            "voices": [asdict(choice) for choice in runtime.speech_providers.tts.choices()],
            "personas": [
                persona.model_dump(include={"name", "title", "description", "grounded"}) for persona in personas
            ],
        }

    # A rating costs no credit, because a call that ended for lack of credits can still be rated.
    @lru_cache(MAX_TRACKED_CLIENTS)
    def get_rating_bucket(_client: str) -> TokenBucket:
        return TokenBucket(RATINGS_PER_S, RATING_BURST)

    @router.post("/rating")
    async def rate_session(request: Request) -> Response:
        client = get_client_key(request)
        if not request.app.state.admission.quota.is_exempt(client) and not get_rating_bucket(client).try_consume(1):
            metrics.REFUSALS.labels("ratings").inc()
            raise HTTPException(429, f"Too many ratings from your address; the limit is {RATINGS_PER_S} a second.")
        body = await _read_rating(request)
        runtime: Runtime = request.app.state.runtime
        if not await runtime.agent.rate_session(body.session, body.secret, body.rating):
            raise HTTPException(404, "No stored session has this id and secret.")
        return Response(status_code=204)

    return router


async def _read_rating(request: Request) -> RatingRequest:
    try:
        return RatingRequest.model_validate_json(await read_body(request, MAX_RATING_BYTES))
    except ValidationError as error:
        detail = error.errors()[0]
        raise HTTPException(400, f"{'.'.join(map(str, detail['loc'])) or 'body'}: {detail['msg']}.") from None
