"""Detect a reverse proxy, and handle one that does not forward its clients' addresses."""

import logging
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from crosstalk.config.sections import ServerSettings
from crosstalk.server.security import get_server_host, is_loopback

log = logging.getLogger(__name__)

_PROXY_HEADER_PREFIXES = ("forwarded", "x-forwarded-", "x-real-ip", "via", "cf-connecting-ip")


def is_proxied(scope: Scope) -> bool:
    """Return whether the request has a proxy's headers, or names a public host on a loopback connection."""
    headers = Headers(scope=scope)
    if any(name.startswith(_PROXY_HEADER_PREFIXES) for name in headers):
        return True
    if scope.get("http_version") == "1.0":  # an nginx `proxy_pass` with no other directive differs only in this
        return True
    if not is_loopback(get_server_host(scope)):
        return False
    return not is_loopback(urlsplit("//" + headers.get("host", "localhost")).hostname or "")


class ProxyAddressMiddleware:
    """Handles a `/ws` connection whose client address is a proxy's, which the per-client limits count as one client.

    It logs one warning, and prevents `own_networks` from exempting all of that proxy's clients. It runs after
    uvicorn has applied a trusted `X-Forwarded-For`, and after `SecurityMiddleware` has validated `Host`.
    """

    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app, self._settings = app, settings
        self._has_warned = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket" and scope["path"].endswith("/ws"):
            host, port = scope.get("client") or ("unknown", 0)
            forwarded_for = ",".join(Headers(scope=scope).getlist("x-forwarded-for"))
            if host not in forwarded_for:
                proxied = is_proxied(scope)
                # A host on the internet can send any header, so its headers alone are no evidence of a proxy.
                evidence = (proxied, bool(self._settings.public_url))
                if all(evidence) if _is_global(host) else any(evidence):
                    self._warn_once(host, bool(forwarded_for))
                if proxied and self._settings.is_own_address(host):
                    scope = {**scope, "client": (f"proxy {host}", port)}
        await self._app(scope, receive, send)

    def _warn_once(self, host: str, has_forwarded_for: bool) -> None:
        if self._has_warned:
            return
        self._has_warned = True
        log.warning(
            "A connection from %s has %s. If that address is your proxy, all customers behind it share one client's "
            "limits. To fix this, make the proxy set X-Forwarded-For (nginx: proxy_set_header X-Forwarded-For "
            "$remote_addr;), and make sure that server.trusted_proxies includes its address.",
            host,
            "an X-Forwarded-For header that is not trusted" if has_forwarded_for else "no X-Forwarded-For header",
        )


def _is_global(host: str) -> bool:
    try:
        return ip_address(host).is_global
    except ValueError:
        return False
