"""What a call does about an STT outage: it notifies the user, asks them to hold, or gives up."""

import logging
from collections.abc import Callable

from crosstalk.errors import ProviderError
from crosstalk.voice.transport import ProviderFailed, Transport
from crosstalk.voice.turn_queue import AgentTurnQueue

log = logging.getLogger(__name__)

MAX_OUTAGE_S = 20.0  # on a channel without text. The speech that it began with is then still in the resend buffer.


class STTOutagePolicy:
    """Notifies the user once for each outage, through `transport` and `turn_queue`."""

    def __init__(self, transport: Transport, turn_queue: AgentTurnQueue) -> None:
        self._transport, self._turn_queue = transport, turn_queue
        self.on_loss: Callable[[ProviderError], None] | None = None
        """Set if the user cannot type. It is called for a permanent error or a quota, or after `MAX_OUTAGE_S`."""

    def handle_failure(self, error: ProviderError, outage_s: float | None) -> None:
        """Implements `FailureHandler`."""
        is_first = outage_s is None
        if is_first:
            log.warning("STT failed: %s", error)
        if self.on_loss is None:
            if is_first:
                self._transport.send_event(ProviderFailed("stt", error))
                self._turn_queue.put_turn("busy" if error.busy else "cannot_hear")
        elif error.busy or not error.is_transient or (outage_s or 0) >= MAX_OUTAGE_S:
            self.on_loss(error)
        elif is_first:
            self._turn_queue.put_turn("please_hold")
