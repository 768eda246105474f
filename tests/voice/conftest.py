import asyncio
from datetime import datetime
from types import SimpleNamespace

import pytest

from crosstalk.providers.local import scheduler
from crosstalk.store import models
from crosstalk.voice import agent_speech, audio_input, audio_recorder, playback, recorder
from tests.voice.virtual_clock import VirtualLoop


@pytest.fixture
def run_with_virtual_clock(monkeypatch):
    """Return a decorator that runs a coroutine function on a virtual clock, and returns its result."""

    async def run_job_at_once(priority, job):  # the virtual clock would advance while a thread runs it
        return scheduler.submit_job(priority, job).result()

    monkeypatch.setattr(scheduler, "run_job", run_job_at_once)
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        for module in (audio_input, playback, agent_speech):
            monkeypatch.setattr(module, "monotonic", runner.get_loop().time)
        yield lambda scenario: runner.run(scenario())


@pytest.fixture
def virtual_wall_clock(monkeypatch):
    """Make the wall-clock times of turns and calls follow the running loop's virtual clock."""

    def get_unix_time():
        return 1_800_000_000 + asyncio.get_running_loop().time()

    monkeypatch.setattr(models, "datetime", SimpleNamespace(now=lambda tz: datetime.fromtimestamp(get_unix_time(), tz)))
    for module in (audio_recorder, recorder):
        monkeypatch.setattr(module, "time", SimpleNamespace(time=get_unix_time))
