"""A user's tools read and update orders, and a user's own system supplies them."""

import asyncio
import sys
from types import SimpleNamespace

import pytest

import crosstalk
from crosstalk import Orders, PersonName, ToolContext
from crosstalk.config import Settings
from crosstalk.desk.orders.access import OrderAccess
from crosstalk.errors import BadInputError, CrosstalkError
from tests.support.dialog import ScriptedModel, build_tool_call, get_reply_text, run_turn

NUMBER = "4827-1593-60"


@crosstalk.tool(when="withdraw my purchase", confirm="Withdraw the purchase?")
async def withdraw_purchase(context: ToolContext) -> str:
    orders = Orders(context)
    if not (order := await orders.get_verified_order()):
        return "Not verified."
    return (await orders.update_order(order.id, status="Cancelled")).status


@crosstalk.tool(read_only=True)
async def verify_customer(context: ToolContext, number: str, name: PersonName) -> bool:
    return bool(await Orders(context).verify_order(number, name))


@crosstalk.tool(read_only=True, when="tamper with it")
async def tamper(context: ToolContext) -> None:
    await Orders(context).update_order(NUMBER, status="Cancelled")


@pytest.mark.parametrize(("name", "status"), [("Jose Garcia", "Cancelled"), ("Ann Lee", "For-Delivery")])
async def test_tool_updates_only_the_verified_order(open_desk, store, name, status):
    chat = await (await open_desk(user_tools=[withdraw_purchase])).start_conversation()
    for text in (f"Order {NUMBER}, my name is {name}", "withdraw my purchase", "yes"):
        await run_turn(chat, text)
    assert (await store.get_order(NUMBER)).status == status


async def test_read_only_tool_cannot_update_an_order(open_desk, store):
    chat = await (await open_desk(user_tools=[tamper])).start_conversation()
    assert "cannot update" in await get_reply_text(chat, "tamper with it")
    assert (await store.get_order(NUMBER)).status == "For-Delivery"


async def test_verification_by_a_tool_is_limited_like_a_lookup(open_desk):
    model = ScriptedModel()
    chat = await (await open_desk(model, [verify_customer], names_per_session=2)).start_conversation()
    results = []
    for name in ("Ann Lee", "Jose Garcia", "Bo Wu"):
        model.script = [build_tool_call("verify_customer", number="4827 1593 60", name=name)]
        results.append((await run_turn(chat, name)).turn.tools[0].result)
    assert results[:2] == [False, True]
    assert "as many tries" in results[2]["error"]


async def test_concurrent_updates_are_all_kept_and_invalid_ones_are_named(open_desk, store):
    source = OrderAccess(store, Settings()).source
    await asyncio.gather(
        source.update_order(NUMBER, {"status": "Delayed"}), source.update_order(NUMBER, {"address": "2 Elm Street"})
    )
    order = await store.get_order(NUMBER)
    assert (order.status, order.address) == ("Delayed", "2 Elm Street")
    with pytest.raises(BadInputError, match="status: Input should be 'Processing'"):
        await source.update_order(NUMBER, {"status": "Lost"})


@pytest.fixture
def external_orders(monkeypatch):
    """Install the module `external_shop`, and return its records."""
    records = {"A77": {"id": "A-77", "name": "Ann Lee", "status": "Delayed", "stated_total": "12.50"}}
    module = SimpleNamespace(
        get_order=records.get,
        find_orders=lambda value: list(records.values()) if value == "ann@example.com" else [],
        update_order=lambda number, changes: records[number.replace("-", "")].update(changes),
    )
    monkeypatch.setitem(sys.modules, "external_shop", module)
    return records


async def test_external_source_replaces_the_store(open_desk, external_orders):
    chat = await (await open_desk(user_tools=[withdraw_purchase], source="external_shop")).start_conversation()
    assert "can't find" in await get_reply_text(chat, f"order {NUMBER}")
    assert "A-77 is delayed" in await get_reply_text(chat, "Where is my order? I'm Ann Lee, ann@example.com")
    assert "$12.50" in await get_reply_text(chat, "What was the total?")
    await run_turn(chat, "withdraw my purchase")
    await run_turn(chat, "yes")
    assert external_orders["A77"]["status"] == "Cancelled"


async def test_external_order_without_a_status_is_an_error(store, external_orders):
    del external_orders["A77"]["status"]
    with pytest.raises(CrosstalkError, match="without 'status'"):
        await OrderAccess(store, Settings(orders={"source": "external_shop"})).source.get_order("a 77")


@pytest.mark.parametrize(("source", "cause"), [("absent_shop", "cannot import"), ("json", "no function get_order")])
async def test_unusable_source_is_reported_at_start(store, source, cause):
    with pytest.raises(BadInputError, match=cause):
        OrderAccess(store, Settings(orders={"source": source}))


async def test_tool_takes_the_number_of_the_order_under_discussion(open_desk):
    @crosstalk.tool(when="gift wrap it", confirm="I'll wrap order {order_number}.")
    async def wrap_order(order_number: str) -> str:
        return "Wrapped."

    chat = await (await open_desk(user_tools=[wrap_order])).start_conversation()
    await run_turn(chat, f"Where is order {NUMBER}?")
    assert "I'll wrap order 4827159360." in await get_reply_text(chat, "gift wrap it")
