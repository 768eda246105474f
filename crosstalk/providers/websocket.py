"""The WebSocket client that hosted providers share: TLS, the connection timeout and error translation."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from typing import Any

import httpx2
from websockets.asyncio.client import ClientConnection, connect
from websockets.asyncio.server import broadcast
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from crosstalk.providers.errors import ServiceError, create_connect_error, create_http_error

CONNECT_TIMEOUT_S = 2  # two attempts fit within the 5 s in which a caller must be notified
CLOSE_TIMEOUT_S = 0.2
MAX_MESSAGE_BYTES = 16 * 2**20

_wire_log = logging.getLogger(__name__)
_wire_log.setLevel(logging.INFO)  # at DEBUG, websockets logs each header, and so the key


@cache
def get_ssl_context() -> ssl.SSLContext:
    """Return the TLS context, which uses the operating system's trust store. The first call blocks.

    It is the context that the OpenAI SDK uses: `truststore` on macOS and Windows, and OpenSSL's store elsewhere.
    """
    return httpx2.create_ssl_context()


def to_websocket_url(http_url: str) -> str:
    """Return `http_url` with the scheme "ws" for "http", or "wss" for "https"."""
    return "ws" + http_url.removeprefix("http")


def get_connect_options(url: str) -> dict[str, Any]:
    """Return the keyword arguments of `websockets.connect` for the WebSocket `url`."""
    tls_options = {"ssl": get_ssl_context()} if url.startswith("wss:") else {"proxy": None}
    limits = {"close_timeout": CLOSE_TIMEOUT_S, "max_size": MAX_MESSAGE_BYTES}
    return {"compression": None, "logger": _wire_log, **limits, **tls_options}


class WebSocketTransport:
    """A WebSocket that connects on first use. It also implements the Deepgram SDK's transport interface."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self._url, self._headers = url, headers
        self._connection: ClientConnection | None = None
        self._open_lock = asyncio.Lock()

    async def open(self) -> ClientConnection:
        async with self._open_lock:
            if self._connection is None:
                options = get_connect_options(self._url)
                self._connection = await connect(self._url, additional_headers=self._headers, **options)
        return self._connection

    def adopt_connection(self, *arguments: Any, **options: Any) -> ClientConnection:
        """Create the connection for an SDK that connects by itself: pass this as its `create_connection` option."""
        self._connection = ClientConnection(*arguments, **options)
        return self._connection

    async def send(self, data: str | bytes) -> None:
        await (self._connection or await self.open()).send(data)

    def send_nowait(self, data: str | bytes) -> None:
        """Write `data` to the open connection without waiting or waking a task.

        `broadcast` is the only synchronous send in `websockets`. A peer that stops reading fails the next ping, which
        bounds the write buffer.
        """
        assert self._connection
        if not self._connection.transport.is_closing():
            broadcast([self._connection], data)

    async def recv(self) -> str | bytes:
        return await (self._connection or await self.open()).recv()

    async def __aiter__(self) -> AsyncIterator[str | bytes]:
        async for message in await self.open():
            yield message

    async def close(self) -> None:
        if self._connection:
            try:
                async with asyncio.timeout(CLOSE_TIMEOUT_S):  # a peer that has stopped reading blocks the handshake
                    await self._connection.close()
            except TimeoutError:
                pass
            finally:
                self.abort()

    def abort(self) -> None:
        """Drop the open connection without a closing handshake."""
        assert self._connection
        self._connection.transport.abort()


@asynccontextmanager
async def guard_handshake(service: str, key_hint: str, request_hint: str) -> AsyncIterator[None]:
    """Limit an opening handshake to `CONNECT_TIMEOUT_S`, and raise a `ServiceError` if it fails.

    `key_hint` and `request_hint` say what to check if `service` rejects the key or the request.
    """
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            yield
    except InvalidStatus as error:
        raise create_http_error(service, error.response.status_code, key_hint, request_hint) from None
    except TimeoutError:
        raise ServiceError(service, "timeout") from None
    except (OSError, WebSocketException) as error:
        raise create_connect_error(service, error) from None


@asynccontextmanager
async def open_websocket(
    service: str, url: str, headers: dict[str, str], key_hint: str, request_hint: str
) -> AsyncIterator[WebSocketTransport]:
    """Yield an open connection to `url`. Raises `ServiceError`, with the hints of `guard_handshake`."""
    transport = WebSocketTransport(url, headers)
    try:
        async with guard_handshake(service, key_hint, request_hint):
            await transport.open()
        yield transport
    finally:
        await transport.close()


@contextmanager
def translate_errors(service: str) -> Iterator[None]:
    """Raise a `ServiceError` for a disconnection, a timeout or a malformed message on an open connection."""
    try:
        yield
    except ConnectionClosed as error:
        raise ServiceError(service, "dropped", f"code {error.rcvd.code}" if error.rcvd else "") from None
    except TimeoutError:
        raise ServiceError(service, "timeout") from None
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        raise ServiceError(service, "nonsense") from None
