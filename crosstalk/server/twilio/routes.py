"""Twilio's webhooks and the endpoint of its media stream. Every request needs a valid Twilio signature.

`POST /phone` connects the stream. When the stream closes or a transfer ends, Twilio requests its next instructions
from `POST /phone/after`, so a transfer needs no credentials for Twilio's REST API.
"""

import logging
from urllib.parse import parse_qsl

from fastapi import APIRouter, HTTPException, Request, Response, WebSocket
from starlette.datastructures import FormData
from starlette.status import WS_1008_POLICY_VIOLATION

from crosstalk.config import Settings
from crosstalk.server.security import read_body
from crosstalk.server.twilio.caller_id import get_client_key, is_dialable
from crosstalk.server.twilio.media_stream import StreamParameters, load_disposition, serve_stream
from crosstalk.server.twilio.sdk import TwilioSdk, load_sdk
from crosstalk.store.interface import ExpiringSetStore

log = logging.getLogger(__name__)

MAX_FORM_BYTES = 64 * 1024
_HANGUP_MESSAGE_KEYS = {"busy": "dialog.busy", "failed": "dialog.cannot_answer", "transfer": "dialog.cannot_answer"}


def create_twilio_router(settings: Settings) -> APIRouter:
    """Return the telephone routes. Without `TWILIO_AUTH_TOKEN` and `public_url`, they refuse every request."""
    router = APIRouter()
    sdk = load_sdk(settings)

    async def read_signed_form(request: Request, path: str) -> tuple[TwilioSdk, FormData]:
        if sdk:
            body = await read_body(request, MAX_FORM_BYTES)
            form = FormData(list(parse_qsl(body.decode(errors="replace"), keep_blank_values=True)))
            query = request.url.query
            if sdk.has_valid_signature(f"{sdk.public_url}{path}{'?' * bool(query)}{query}", form, request.headers):
                return sdk, form
        raise HTTPException(403, "Twilio's signature is missing or wrong, or the telephone is not set up.")

    @router.post("/phone")
    async def handle_incoming_call(request: Request) -> Response:
        sdk, form = await read_signed_form(request, "/phone")
        return Response(sdk.build_connect_twiml(_build_stream_parameters(request, form)), media_type="text/xml")

    @router.post("/phone/after")
    async def handle_stream_or_transfer_end(request: Request) -> Response:
        sdk, form = await read_signed_form(request, "/phone/after")
        parameters = _build_stream_parameters(request, form)
        twiml = await _build_next_twiml(sdk, settings, request.app.state.runtime.fail_fast_store, form, parameters)
        return Response(twiml, media_type="text/xml")

    @router.websocket("/phone/stream")
    async def handle_stream(socket: WebSocket) -> None:
        # Twilio's documentation says that the signed URL may have a trailing slash.
        if sdk and any(sdk.has_valid_signature(sdk.stream_url + suffix, {}, socket.headers) for suffix in ("", "/")):
            await serve_stream(socket)
        else:
            await socket.close(WS_1008_POLICY_VIOLATION)

    return router


async def _build_next_twiml(
    sdk: TwilioSdk, settings: Settings, store: ExpiringSetStore, form: FormData, parameters: dict[str, str]
) -> str:
    """Return the TwiML that follows the stream or transfer whose end `form` reports: reconnect, transfer or hang up."""
    language = parameters.get("language", settings.dialog.language)
    # Twilio may repeat the status of a transfer in the later requests of the call.
    has_missed_transfer = "missed_transfer" in parameters
    dial_status = None if has_missed_transfer else form.get("DialCallStatus")
    if dial_status in ("busy", "no-answer", "failed"):
        log.warning("A transfer to phone.transfer_to ended as %s, so the agent takes a message", dial_status)
        return sdk.build_connect_twiml(parameters | {"missed_transfer": "true"})
    if dial_status:
        return sdk.build_hangup_twiml(key=None, language=language)
    disposition = await load_disposition(store, str(form.get("CallSid")))
    number = None if has_missed_transfer else settings.phone.transfer_to
    if not (number and disposition in ("transfer", "failed")):
        return sdk.build_hangup_twiml(key=_HANGUP_MESSAGE_KEYS.get(disposition), language=language)
    caller_id = None if is_dialable(str(form.get("From", ""))) else str(form.get("To"))
    key = "handoff.transfer" if disposition == "failed" else None
    return sdk.build_transfer_twiml(number, caller_id, parameters, key=key, language=language)


def _build_stream_parameters(request: Request, form: FormData) -> dict[str, str]:
    query = request.query_params
    parameters = {name: query[name] for name in StreamParameters.model_fields if name in query}
    return parameters | {"caller": get_client_key(str(form.get("From", "")), str(form.get("CallSid")))}
