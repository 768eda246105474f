"""Checks on `Host` and `Origin`, the security headers of every response, and the size limit of a request body."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from crosstalk.config.sections import ServerSettings


def build_content_policy(*frame_ancestors: str) -> str:
    """Return the Content-Security-Policy of a page that the origins `frame_ancestors` may embed in a frame."""
    return (
        "default-src 'self'; img-src 'self' data:; media-src 'self' blob:; style-src 'self' 'unsafe-inline'; "
        f"object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'self' {' '.join(frame_ancestors)}"
    ).strip()


_DEFAULT_HEADERS = {
    "Content-Security-Policy": build_content_policy(),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # a browser must never mix JavaScript modules of two releases
}


def normalize_origin(url: str) -> str:
    """Return the origin of `url` as a browser serializes it: in lower case, with no path and no default port."""
    scheme, _, remainder = url.lower().partition("://")
    return f"{scheme}://{remainder.partition('/')[0].removesuffix(':443' if scheme == 'https' else ':80')}"


def is_loopback(host: str) -> bool:
    """Return whether `host` is a loopback address or a `localhost` name."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def get_server_host(scope: Scope) -> str:
    """Return the local address on which the connection was accepted, or "" if the ASGI server gives none."""
    host: str = (scope.get("server") or [""])[0]
    return host


async def read_body(request: Request, max_bytes: int) -> bytes:
    """Return the body of `request`. Raises `HTTPException` 413 as soon as it exceeds `max_bytes`."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            raise HTTPException(413, f"A request may hold {max_bytes} bytes.")
    return bytes(body)


class SecurityMiddleware:
    """Refuses a foreign `Host` or WebSocket `Origin`, and adds the security headers that a route has not set.

    It is plain ASGI middleware, so that WebSocket frames do not pass through it.
    """

    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app = app
        public_urls = [settings.public_url] if settings.public_url else []
        self._public_hosts = {urlsplit(url).hostname for url in public_urls}
        self._allowed_origins = {normalize_origin(url) for url in public_urls + settings.allowed_sites}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _DEFAULT_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["type"] == "websocket":
            is_allowed = self._is_host_allowed(scope) and self._is_origin_allowed(scope)
            app = self._app if is_allowed else WebSocketClose(WS_1008_POLICY_VIOLATION)
            await app(scope, receive, send)
        elif scope["type"] == "http" and not self._is_host_allowed(scope):
            response = PlainTextResponse("Unknown host. Behind a proxy, set public_url under [server].\n", 403)
            await response(scope, receive, send_with_headers)
        else:
            await self._app(scope, receive, send_with_headers)

    def _is_host_allowed(self, scope: Scope) -> bool:
        """Reject a foreign name on a loopback connection, which is how DNS rebinding reaches a private server."""
        if not is_loopback(get_server_host(scope)):
            return True
        try:
            host = urlsplit("//" + Headers(scope=scope).get("host", "localhost")).hostname or ""
        except ValueError:
            return False
        return is_loopback(host) or host in self._public_hosts

    def _is_origin_allowed(self, scope: Scope) -> bool:
        """Accept a handshake with no `Origin`: browsers always send the header, and other clients need not."""
        headers = Headers(scope=scope)
        if (origin := headers.get("origin")) is None:
            return True
        same_origins = {normalize_origin(f"{scheme}://{headers.get('host')}") for scheme in ("http", "https")}
        return normalize_origin(origin) in same_origins | self._allowed_origins
