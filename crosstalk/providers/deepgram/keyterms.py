"""Deepgram's rules for key terms, which its streaming and prerecorded STT share."""

import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from itertools import chain

from crosstalk.config.providers import STTSettings
from crosstalk.providers.deepgram.client import open_connection
from crosstalk.providers.errors import ServiceError
from crosstalk.providers.keyterms import select_keyterms
from crosstalk.providers.websocket import WebSocketTransport

log = logging.getLogger(__name__)

MAX_TOKENS = 500
REQUEST_HINT = "check that the model supports the language, and base_url"

type CreateRequest = Callable[[list[str] | None], AbstractAsyncContextManager[object]]
"""Returns the SDK's connection request for the given key terms."""


def select_model_keyterms(model: str, settings: STTSettings, phrases: Sequence[str] = ()) -> list[str]:
    """Return the key terms to send to `model`: `settings.keyterms` and then `phrases`, or none if it accepts none."""
    return (
        select_keyterms(chain(settings.keyterms, phrases), MAX_TOKENS) if model.startswith(("nova-3", "flux")) else []
    )


def warn_of_unused_keyterms(model: str, settings: STTSettings) -> None:
    """Log a warning if `model` cannot be sent all of `settings.keyterms`."""
    sent_count, total_count = len(select_model_keyterms(model, settings)), len(select_keyterms(settings.keyterms))
    if sent_count < total_count:
        limit = f"Deepgram accepts {MAX_TOKENS} tokens of them, and only for Nova-3 and Flux"
        log.warning("%s is sent %d of the %d stt.keyterms: %s", model, sent_count, total_count, limit)


@asynccontextmanager
async def connect_with_keyterms(
    service: str, create_request: CreateRequest, keyterms: list[str]
) -> AsyncIterator[WebSocketTransport]:
    """Yield an open connection. If Deepgram refuses the request, it is repeated without `keyterms`.

    Their token count is only an estimate, and a call without them is better than one without STT.
    """
    async with AsyncExitStack() as stack:

        async def connect(terms: list[str] | None) -> WebSocketTransport:
            return (await stack.enter_async_context(open_connection(service, create_request(terms), REQUEST_HINT)))[1]

        try:
            transport = await connect(keyterms or None)
        except ServiceError as error:
            if error.cause != "request" or not keyterms:
                raise
            transport = await connect(None)
            log.warning("%s refused %d key terms, so this stream has none", service, len(keyterms))
        yield transport
