"""Fixtures for order tests: a store with two orders, and agents that look them up."""

from contextlib import AsyncExitStack
from datetime import timedelta
from decimal import Decimal

import pytest

from crosstalk.config import Settings
from crosstalk.desk.orders.access import OrderAccess
from crosstalk.desk.orders.api import grant_order_access
from crosstalk.desk.orders.lookup_tool import build_order_tools
from crosstalk.desk.policy import create_agent
from crosstalk.desk.responder.model import ExtractiveModel
from crosstalk.store.desk_models import OrderItem
from crosstalk.store.factory import open_store
from crosstalk.store.models import get_utc_now
from tests.support.dialog import CLASSIFIER, FakeRetriever, ScriptedModel
from tests.support.records import build_order


@pytest.fixture
async def store(tmp_path):
    async with open_store(Settings(data=tmp_path / "data")) as store:
        yield store


@pytest.fixture
async def open_desk(store):
    """Return a factory of agents on one store, each like a separate worker. The default model is the keyless one."""
    today = get_utc_now().date()
    lamp = OrderItem(product_code="LP7101", product="Comet lamp", quantity=3, price=Decimal("0.10"))
    await store.save_orders(
        [
            build_order("4827-1593-60", name="José García", status="For-Delivery", delivery_date=today + timedelta(5)),
            build_order("9164-3078-25", name="見本 花子", items=[lamp], delivery_date=today - timedelta(5)),
        ]
    )
    async with AsyncExitStack() as agents:

        async def open_desk(model=None, user_tools=(), **limits):
            settings = Settings(orders=limits)
            access = OrderAccess(store, settings)
            tools = build_order_tools(access, lambda code: code == "LP7101")
            tools += [grant_order_access(tool, access) for tool in user_tools]
            reply_model = model or ExtractiveModel(FakeRetriever(), ScriptedModel())
            return await agents.enter_async_context(
                create_agent(settings, store, reply_model, FakeRetriever(), CLASSIFIER, tools)
            )

        yield open_desk


@pytest.fixture
async def chat(open_desk):
    return await (await open_desk()).start_conversation()
