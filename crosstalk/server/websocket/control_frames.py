"""A rate limit on WebSocket pings, pongs and fragments, which uvicorn handles below the application.

uvicorn has no option for this, so the limit overrides three of its frame handlers. A test floods each of them.
"""

from functools import cached_property

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame

from crosstalk.server import metrics
from crosstalk.server.rate_limits import TokenBucket

FRAMES_PER_S, FRAME_BURST = 100, 1000


class RateLimitedWebSocketProtocol(WebSocketsSansIOProtocol):
    """Aborts a connection that floods the server with frames that cost CPU and memory but never reach the app."""

    def handle_ping(self) -> None:
        if self._try_accept_frame():
            super().handle_ping()

    def handle_pong(self, event: Frame) -> None:
        if self._try_accept_frame():
            super().handle_pong(event)

    def handle_cont(self, event: Frame) -> None:
        if self._try_accept_frame():
            super().handle_cont(event)

    @cached_property
    def _frame_bucket(self) -> TokenBucket:
        return TokenBucket(FRAMES_PER_S, FRAME_BURST)

    def _try_accept_frame(self) -> bool:
        if not self.transport.is_closing() and not self._frame_bucket.try_consume(1):
            metrics.REFUSALS.labels("flood").inc()
            self.transport.abort()
        return not self.transport.is_closing()
