from contextlib import AsyncExitStack
from datetime import timedelta

import pytest
from pydantic import SecretStr

from crosstalk.config.webhooks import WebhookSettings
from crosstalk.desk.policy import create_agent
from crosstalk.store.circuit_breaker import FailFastStore
from crosstalk.store.factory import open_store
from crosstalk.webhooks import dispatcher, outbox
from tests.store.conftest import mongo_settings, mongod, settings, sqlite_settings, store  # noqa: F401
from tests.support.agents import model  # noqa: F401
from tests.support.dialog import CLASSIFIER, FakeRetriever
from tests.support.webhooks import SECRET, start_receiver


@pytest.fixture
def receiver():
    with start_receiver() as server:
        yield server


@pytest.fixture
async def open_worker(settings, model, monkeypatch):  # noqa: F811
    """Yield a factory of agents. Each has its own connection to the store, and sends webhooks to `urls`."""
    monkeypatch.setattr(dispatcher, "POLL_INTERVAL_S", 0.02)
    monkeypatch.setattr(dispatcher, "FIRST_RETRY_DELAY_S", 0.02)
    monkeypatch.setattr(dispatcher, "_SHUTDOWN_TIMEOUT_S", 0.1)
    monkeypatch.setattr(outbox, "RATING_WAIT", timedelta())
    settings.secrets.crosstalk_webhook_secret = SecretStr(SECRET)
    async with AsyncExitStack() as stack:

        async def open_worker(*urls, tools=(), hooks=None):
            configured = settings.model_copy(update={"webhooks": [WebhookSettings(url=url) for url in urls]})
            own_store = await stack.enter_async_context(open_store(configured))
            signer = dispatcher.create_signer(configured)
            await stack.enter_async_context(dispatcher.run_dispatchers(configured, own_store, signer))
            guarded_store = FailFastStore(own_store, outbox.Outbox(own_store, configured.webhooks))
            return await stack.enter_async_context(
                create_agent(configured, guarded_store, model, FakeRetriever(), CLASSIFIER, tools, hooks)
            )

        yield open_worker
