"""Admission control for calls on every transport, so that the calls in progress keep their latency."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Literal

from crosstalk.config import Settings
from crosstalk.errors import StoreError
from crosstalk.providers.local import scheduler
from crosstalk.providers.registry import get_stream_quota, select_providers
from crosstalk.server import metrics
from crosstalk.server.rate_limits import BusyError, CreditQuota, LimitError
from crosstalk.store.interface import ExpiringSetStore
from crosstalk.voice.pipeline import VoicePipeline

log = logging.getLogger(__name__)

MAX_HOSTED_CALLS = 48
EVENT_LOOP_CAPACITY, WEBRTC_EXTRA_COST = 72, 2
"""In WebSocket calls: the load that nearly saturates a worker's event loop, and the load that a WebRTC peer adds."""
LOCAL_CORES_PER_CALL = {"stt": 0.35, "tts": 0.15, "llm": 0.1}
"""The fraction of a core reserved for each local provider of a call. Inference comes in bursts and must not queue."""
MIN_WEBRTC_PEERS = 12  # an operator who raises `max_calls` has a faster machine
MINUTE_S = 60
HANG_UP_TIMEOUT_S = 5
"""The time that calls have to store their last turn after the drain timeout."""

CallEnding = Literal["hang_up", "transfer", "limit", "restart"]


def compute_default_call_limit(settings: Settings, workers: int) -> int:
    """Return the call limit of one worker. All `workers` share the machine's cores and the providers' streams."""
    providers = select_providers(settings)
    limit = MAX_HOSTED_CALLS * workers
    if cores_per_call := sum(cores for stage, cores in LOCAL_CORES_PER_CALL.items() if providers[stage] == "local"):
        limit = min(limit, int(scheduler.CORE_COUNT / cores_per_call))
    return max(1, min(limit, get_stream_quota(settings) or limit) // workers)


class ConcurrencyLimiter:
    """A pool of `limit` slots, of which one client may hold `client_limit`. `name` labels its refusals."""

    def __init__(self, name: str, limit: int, client_limit: int, quota: CreditQuota) -> None:
        self.limit, self.active_count = limit, 0
        self._name, self._client_limit, self._quota = name, client_limit, quota
        self._count_by_client: Counter[str] = Counter()

    @contextmanager
    def acquire_slot(self, client: str) -> Iterator[None]:
        """Hold one slot for `client`. Raises `BusyError` if none is available."""
        if self.active_count >= self.limit:
            raise BusyError(self._name, "limits.busy")
        if self._count_by_client[client] >= self._client_limit and not self._quota.is_exempt(client):
            raise BusyError(f"client_{self._name}", f"limits.client_{self._name}")
        self.active_count += 1
        self._count_by_client[client] += 1
        try:
            yield
        finally:
            self.active_count -= 1
            self._count_by_client[client] -= 1
            if not self._count_by_client[client]:
                del self._count_by_client[client]


class AdmissionController:
    """One worker's limits on connections, calls and WebRTC peers. The instance is `app.state.admission`.

    async with admission.admit_call(client):  # raises LimitError
        ending = await admission.run_call(pipeline, client)
    """

    def __init__(self, settings: Settings, store: ExpiringSetStore, max_calls: int) -> None:
        self._settings = limits = settings.server
        self.quota = CreditQuota(limits, store)
        self.connections = ConcurrencyLimiter(
            "connections", limits.max_connections, limits.client_connections, self.quota
        )
        self.calls = ConcurrencyLimiter("calls", max_calls, limits.client_calls, self.quota)
        max_peers = max((EVENT_LOOP_CAPACITY - max_calls) // WEBRTC_EXTRA_COST, MIN_WEBRTC_PEERS)
        self.peers = ConcurrencyLimiter("webrtc", max_peers, max_peers, self.quota)
        """Calls beyond this limit keep their audio on the socket, so that a full worker still runs in real time."""
        self.is_draining = False
        self._forced_endings: dict[VoicePipeline, CallEnding | None] = {}
        """Each running call, with the reason if this controller has ended it."""
        metrics.CALLS_LIMIT.set(max_calls)

    @asynccontextmanager
    async def admit_call(self, client: str) -> AsyncIterator[None]:
        """Hold a call slot and charge `client` for the first minute. Raises `LimitError` or `StoreError`."""
        if self.is_draining:
            raise BusyError("draining", "limits.busy")
        with self.calls.acquire_slot(client):
            await self.quota.spend_credit(client)
            metrics.CALLS.inc()
            start_time = time.monotonic()
            try:
                with metrics.CALLS_ACTIVE.track_inprogress():
                    yield
            finally:
                metrics.CALL_SECONDS.inc(time.monotonic() - start_time)

    async def run_call(self, pipeline: VoicePipeline, client: str) -> CallEnding | None:
        """Run an admitted call, and end it when a limit is reached or the worker stops.

        Return the reason for the end of the call, or None if the caller hung up.
        """
        self._forced_endings[pipeline] = None
        billing_task = asyncio.create_task(self._charge_minutes(pipeline, client))
        try:
            return await pipeline.run() or self._forced_endings[pipeline]
        finally:
            billing_task.cancel()
            del self._forced_endings[pipeline]

    async def drain_calls(self, timeout_s: float, before_hang_up: Callable[[], Awaitable[None]] | None = None) -> None:
        """Admit no more calls, wait `timeout_s` for those in progress, await `before_hang_up`, and end the rest."""
        self.is_draining = True
        if self.calls.active_count and timeout_s:
            log.info("Waiting up to %g s for %d call(s) to finish", timeout_s, self.calls.active_count)
        await self._wait_for_calls(timeout_s)
        if before_hang_up:
            await before_hang_up()
        for pipeline in self._forced_endings:
            self._end_call(pipeline, "restart")
        await self._wait_for_calls(HANG_UP_TIMEOUT_S)

    async def _wait_for_calls(self, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while self.calls.active_count and time.monotonic() < deadline:  # noqa: ASYNC110 (polls only at shutdown)
            await asyncio.sleep(0.05)

    async def _charge_minutes(self, pipeline: VoicePipeline, client: str) -> None:
        with suppress(LimitError, TimeoutError):
            async with asyncio.timeout(self._settings.max_call_minutes * MINUTE_S):
                while True:
                    await asyncio.sleep(MINUTE_S)
                    with suppress(StoreError):  # the call continues, and `max_call_minutes` still bounds its cost
                        await self.quota.spend_credit(client)
        self._end_call(pipeline, "limit")

    def _end_call(self, pipeline: VoicePipeline, ending: CallEnding) -> None:
        self._forced_endings[pipeline] = ending
        pipeline.hang_up()
