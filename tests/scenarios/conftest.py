from contextlib import AsyncExitStack
from itertools import count

import pytest

from crosstalk.scenarios.executor import open_executor
from crosstalk.scenarios.schema import load_scenario
from tests.store.conftest import mongo_settings, mongod, settings, sqlite_settings  # noqa: F401
from tests.support.openai import run_fake_openai
from tests.support.providers import create_settings


@pytest.fixture
def write_scenario(tmp_path):
    """Return a function that writes its text to a new scenario file, and returns the path."""
    numbers = count(1)

    def write_scenario(text):
        path = tmp_path / f"scenario-{next(numbers)}.toml"
        path.write_text(text, encoding="utf-8")
        return path

    return write_scenario


@pytest.fixture
async def open_agent(write_scenario):
    """Return a function that takes the arguments of `open_executor`, and returns one that runs a scenario's text."""
    async with AsyncExitStack() as stack:

        async def open_agent(*arguments, **options):
            executor = await stack.enter_async_context(open_executor(*arguments, **options))

            async def run_scenario(text):
                path = write_scenario(text)
                return await executor.run_scenario(load_scenario(path), path.name)

            return run_scenario

        yield open_agent


@pytest.fixture
async def openai():
    async with run_fake_openai() as fake:
        yield fake


@pytest.fixture
def hosted_settings(openai, tmp_path):
    return create_settings(data=tmp_path / "data", llm={"base_url": openai.url, "timeout_s": 60})
