"""The Deepgram SDK client and its connections."""

import json
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import ContextVar
from typing import Any

from deepgram import AsyncDeepgramClient, DeepgramClientEnvironment

from crosstalk.config import Secrets
from crosstalk.config.providers import ServiceSettings
from crosstalk.errors import BadInputError
from crosstalk.providers.api_keys import get_api_key
from crosstalk.providers.errors import ServiceError
from crosstalk.providers.websocket import WebSocketTransport, get_ssl_context, guard_handshake, to_websocket_url

KEY_HINT = "check DEEPGRAM_API_KEY"

# The SDK calls the factory in the task that enters `connect()`, and does not expose the result.
_last_transport: ContextVar[WebSocketTransport] = ContextVar("deepgram_transport")


def _create_transport(url: str, headers: dict[str, str]) -> WebSocketTransport:
    """Replace the SDK's transport, which offers compression and reloads every root certificate for each connection."""
    _last_transport.set(transport := WebSocketTransport(url, headers))
    return transport


def create_client(service: ServiceSettings, secrets: Secrets) -> AsyncDeepgramClient:
    """Return an SDK client for `service`. Blocks while the SDK loads. Raises `BadInputError` if the key is missing."""
    key = get_api_key(service, secrets.deepgram_api_key)
    if not key and not service.base_url:
        raise BadInputError('Deepgram needs a key: set DEEPGRAM_API_KEY, or choose provider = "local"')
    environment = DeepgramClientEnvironment.PRODUCTION
    if service.base_url:
        http = service.base_url.removesuffix("/v1")
        socket = to_websocket_url(http)
        environment = DeepgramClientEnvironment(base=http, production=socket, agent=socket, agent_rest=http)
    get_ssl_context()
    credentials: dict[str, Any] = {"api_key": key} if key else {"auth": False}
    return AsyncDeepgramClient(environment=environment, transport_factory=_create_transport, **credentials)


@asynccontextmanager
async def open_connection[Socket](
    service: str,
    request: AbstractAsyncContextManager[Socket],
    request_hint: str = "check the model, voice and base_url",
) -> AsyncIterator[tuple[Socket, WebSocketTransport]]:
    """Yield the SDK's socket for sending, and its transport for receiving. Raises `ServiceError`.

    Receiving bypasses the SDK, which would build a model of every message, at many times the cost of parsing it, and
    would skip messages that it cannot parse.
    """
    async with request as socket:
        transport = _last_transport.get()
        async with guard_handshake(service, KEY_HINT, request_hint):
            await transport.open()
        yield socket, transport


def parse_message(service: str, text: str | bytes) -> dict[str, Any]:
    """Return the JSON message in `text`. Raises `ServiceError` if it is an Error message."""
    message: dict[str, Any] = json.loads(text)
    if message["type"] == "Error":
        raise ServiceError(service, "server")
    return message
