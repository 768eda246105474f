"""Workers in this process that share one store, with fakes of the hosted providers."""

from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from tests.support.console import open_operator
from tests.support.hosted import start_hosted_server
from tests.support.server import TOKEN


@pytest.fixture
def start_workers(tmp_path):
    """Return a function that yields the customers' worker, and an admin client of the last of `count` workers."""

    @asynccontextmanager
    async def start_workers(count=1, secrets=None, **sections):
        secrets = {"crosstalk_admin_token": TOKEN} | (secrets or {})
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            workers = [await enter(start_hosted_server(tmp_path, secrets, lambda _: sections)) for _ in range(count)]
            yield workers[0], await enter(open_operator(workers[-1].url, TOKEN))

    return start_workers
