"""Unit tests of the credit quota, admission control and the send queue."""

import asyncio

import pytest

from crosstalk.config import Settings
from crosstalk.server import admission as admission_module
from crosstalk.server.admission import AdmissionController, compute_default_call_limit
from crosstalk.server.rate_limits import CreditQuota, LimitError
from crosstalk.server.send_queue import SendQueue
from crosstalk.store.factory import open_store

HOSTED = {"stt": {"provider": "deepgram"}, "tts": {"provider": "deepgram"}, "llm": {"provider": "openai"}}
LOCAL = {job: {"provider": "local"} for job in HOSTED}


class EndlessCall:
    def __init__(self):
        self._ended = asyncio.Event()
        self.hang_up = self._ended.set

    async def run(self):
        await self._ended.wait()


@pytest.fixture
async def store(tmp_path):
    async with open_store(Settings(data=tmp_path)) as store:
        yield store


async def test_global_quota_is_shared_by_all_clients_and_workers(store):
    limits = Settings(server={"credits_per_hour": 10}).server
    workers = [CreditQuota(limits, store), CreditQuota(limits, store)]
    for index in range(10):
        await workers[index % 2].spend_credit(f"203.0.113.{index}")
    for worker in workers:
        with pytest.raises(LimitError):
            await worker.spend_credit("127.0.0.1")


async def test_default_limits_admit_a_thousand_consecutive_loopback_calls(store):
    admission = AdmissionController(Settings(), store, max_calls=1)
    for _ in range(1000):
        async with admission.admit_call("127.0.0.1"):
            assert admission.calls.active_count == 1
    assert admission.calls.active_count == 0


@pytest.mark.parametrize("limit", [{"max_call_minutes": 2}, {"client_credits_per_hour": 2}])
async def test_call_ends_at_the_duration_or_credit_limit(store, monkeypatch, limit):
    monkeypatch.setattr(admission_module, "MINUTE_S", 0.02)
    admission = AdmissionController(Settings(server=limit), store, max_calls=1)
    async with admission.admit_call("203.0.113.1"):
        assert await admission.run_call(EndlessCall(), "203.0.113.1") == "limit"


def test_default_call_limit_depends_on_providers_and_cores(monkeypatch):
    monkeypatch.setattr("crosstalk.providers.local.scheduler.CORE_COUNT", 2)
    assert compute_default_call_limit(Settings(**HOSTED), workers=1) == 45  # Aura's sockets
    assert compute_default_call_limit(Settings(**HOSTED), workers=3) == 15
    assert compute_default_call_limit(Settings(**LOCAL), workers=1) == 3


async def test_send_queue_cancels_its_writer_when_full():
    class StalledSocket:
        async def send(self, message):
            await asyncio.Event().wait()

    send_queue = SendQueue(StalledSocket())
    for _ in range(2000):
        send_queue.send_frame(bytes(640))
    await asyncio.wait([send_queue.writer])
    assert send_queue.writer.cancelled()
