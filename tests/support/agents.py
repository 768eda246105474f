"""Fixtures for agents and conversations on a SQLite store. A `conftest.py` imports them."""

from contextlib import AsyncExitStack

import pytest

from crosstalk.config import Settings
from crosstalk.desk.policy import create_agent
from crosstalk.desk.responder.model import ExtractiveModel
from crosstalk.desk.responder.open_domain import SteeredModel
from crosstalk.factories import create_trip_reader
from crosstalk.store.factory import open_store
from tests.support.dialog import CLASSIFIER, FakeRetriever, ScriptedModel

TRIP_READER = create_trip_reader()


@pytest.fixture
async def store(tmp_path):
    async with open_store(Settings(data=tmp_path / "data")) as store:
        yield store


@pytest.fixture
def model():
    return ScriptedModel()


@pytest.fixture
async def open_agent(store, model, tmp_path):
    """Yield a factory of agents, each of which represents one worker on the same store."""
    async with AsyncExitStack() as agents:

        async def open_agent(*tools, keyless=False, hooks=None, **sections):
            responder = ExtractiveModel(FakeRetriever(), SteeredModel(model, TRIP_READER)) if keyless else model
            settings = Settings(data=tmp_path / "data", **sections)
            return await agents.enter_async_context(
                create_agent(settings, store, responder, FakeRetriever(), CLASSIFIER, tools, hooks)
            )

        yield open_agent


@pytest.fixture
async def llm_chat(open_agent):
    return await (await open_agent()).start_conversation()


@pytest.fixture
async def keyless_chat(open_agent):
    return await (await open_agent(keyless=True)).start_conversation()
