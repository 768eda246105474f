"""Keeps a call's STT stream open through outages, and resends the speech that an outage left unrecognized."""

import math
from collections.abc import Callable
from dataclasses import replace

from crosstalk.errors import ProviderError
from crosstalk.voice.speech import Recogniser, Recognition
from crosstalk.voice.stt_stream import STTRelay, run_with_retry

RETRY_DELAY_S = 3.0
RECOVERED_AFTER_S = 10.0  # a stream that lasts this long ends an outage, even if the user has said nothing

type FailureHandler = Callable[[ProviderError, float | None], None]
"""Receives each failure, and the seconds since its outage's first failure, or None if it is the first."""


class STTSupervisor:
    """Passes the results of successive streams to `on_result`. `get_time` returns the call's audio clock."""

    def __init__(
        self, relay: STTRelay, on_result: Callable[[Recognition], None], get_time: Callable[[], float]
    ) -> None:
        self._relay, self._on_result, self._get_time = relay, on_result, get_time
        self._outage_start: float | None = None
        self._attempt_start = 0.0
        self._discarded_until = -math.inf

    async def run(self, stt: Recogniser, language: str, on_failure: FailureHandler) -> None:
        """Open a stream, and another after each failure, until cancelled."""

        async def run_stream() -> None:
            self._attempt_start = self._get_time()
            await self._relay.run_stream(stt, language, self._handle_result)
            raise ProviderError("The recogniser stopped.")

        def handle_error(error: ProviderError) -> float:
            start, now = self._get_outage_start(), self._get_time()
            self._outage_start, self._attempt_start = now if start is None else start, now
            on_failure(error, None if start is None else now - start)
            return RETRY_DELAY_S

        await run_with_retry(run_stream, ProviderError, handle_error)

    def discard_delayed_speech(self) -> None:
        """During an outage, drop the words of the speech so far, which a typed message has replaced."""
        if self._get_outage_start() is not None:
            self._discarded_until = self._get_time()

    def _get_outage_start(self) -> float | None:
        return self._outage_start if self._get_time() < self._attempt_start + RECOVERED_AFTER_S else None

    def _handle_result(self, result: Recognition) -> None:
        if result.final:
            self._outage_start = None
        elif self._get_outage_start() is not None:
            return  # a stream that fails again at the same point would repeat these words with each attempt
        self._on_result(replace(result, words=tuple(w for w in result.words if w.end > self._discarded_until)))
