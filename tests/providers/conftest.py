import pytest

from crosstalk.providers import websocket
from crosstalk.providers.streaming_stt import session, transcript
from tests.support.agents import store
from tests.support.deepgram import run_fake_deepgram
from tests.support.openai import run_fake_openai

__all__ = ["store"]


@pytest.fixture
async def deepgram():
    async with run_fake_deepgram() as server:
        yield server


@pytest.fixture
async def openai():
    async with run_fake_openai() as server:
        yield server


@pytest.fixture
def long_stt_timeouts(monkeypatch):
    """Keep a loaded machine from being taken for a stalled service."""
    monkeypatch.setattr(websocket, "CONNECT_TIMEOUT_S", 60)
    monkeypatch.setattr(session, "RECONNECT_TIMEOUT_S", 60)
    monkeypatch.setattr(session, "FAILURE_TIMEOUT_S", 60)
    monkeypatch.setattr(transcript, "FINAL_TIMEOUT_S", 60)
