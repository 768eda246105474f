"""Servers and fake providers that the server tests share."""

import asyncio
import threading
from contextlib import AsyncExitStack
from dataclasses import dataclass

import pytest

from tests.support.deepgram import FakeDeepgram, run_fake_deepgram
from tests.support.hosted import start_hosted_server
from tests.support.openai import FakeOpenAI, run_fake_openai
from tests.support.server import build_fake_settings, start_server

LIMITS = """
public_url = "https://desk.example.com"
allowed_sites = ["https://shop.example.com"]
own_networks = ["127.0.0.0/8"]
max_calls = 2
client_calls = 1
client_connections = 3
client_credits_per_hour = 4
"""


@dataclass
class FakeProviders:
    """The fake Deepgram and OpenAI servers."""

    deepgram: FakeDeepgram
    openai: FakeOpenAI

    def start_server(self, directory, server="", env=None, **options):
        config, keys = build_fake_settings(self.deepgram, self.openai)
        return start_server(directory, f"{config}[server]\n{server}", keys | (env or {}), **options)


@pytest.fixture(scope="package")
def fakes():
    """Yield the fake providers. They have their own event loop, because they outlive the loop of each test."""
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def run_in_loop(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    deepgram, openai = (
        run_in_loop(stack.enter_async_context(service())) for service in (run_fake_deepgram, run_fake_openai)
    )
    openai.answer = lambda body: "Thank you for asking."
    yield FakeProviders(deepgram, openai)
    run_in_loop(stack.aclose())
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture(scope="package")
def shared_server(fakes, tmp_path_factory):
    with fakes.start_server(tmp_path_factory.mktemp("server"), LIMITS) as server:
        yield server


@pytest.fixture
async def server(shared_server):
    yield shared_server
    await shared_server.wait_for_metric("crosstalk_calls_active", 0)
    assert "Traceback" not in shared_server.log.read_text()


@pytest.fixture
def start_app(tmp_path):
    """Return a function that starts an in-process server with the given `secrets` and settings sections."""
    return lambda secrets=None, **sections: start_hosted_server(tmp_path, secrets, lambda _: sections)
