"""The order lookup tool in conversations: access control, corrections, state and attempt limits."""

import json
from datetime import date, timedelta
from decimal import Decimal

import pytest

from crosstalk.desk.orders.responses import OrderResponses
from crosstalk.dialog.interfaces import UserMessage
from crosstalk.store.desk_models import Shop
from crosstalk.store.models import get_utc_now
from tests.support.dialog import ScriptedModel, build_tool_call, get_reply_text, read_text, run_turn
from tests.support.records import build_order

NUMBER = "4827-1593-60"
PRIVATE_VALUES = ("García", "Oak", "39.98", "Sample Road")


def find_private_values(value):
    return [secret for secret in PRIVATE_VALUES if secret in str(value)]


async def test_status_requires_number_and_details_require_name(chat, store):
    assert "order number" in await get_reply_text(chat, "Where's my parcel?")
    assert "out for delivery" in await get_reply_text(chat, "4827 1593 60")
    assert "name" in await get_reply_text(chat, "What did I order?")
    assert "private" in await get_reply_text(chat, "Why do you need my name?")
    assert "isn't the name" in await get_reply_text(chat, "Juan Garcia")
    assert not find_private_values([await store.list_turns(chat.session.id), chat.session.state])
    assert await get_reply_text(chat, "it's hosay, I mean, my name is jose garcia") == (
        "The order has 2 × Oak table at $19.99. The total is $39.98."
    )
    assert await get_reply_text(chat, "Where is it going?") == "The delivery address is 1 Sample Road."


async def test_last_name_alone_corrects_misrecognized_name(chat):
    await run_turn(chat, NUMBER)
    assert "isn't the name" in await get_reply_text(chat, "Jose Garshop")
    assert "Oak table" in await get_reply_text(chat, "GARCIA")


async def test_name_does_not_authorize_another_order(chat):
    assert "$39.98" in await get_reply_text(chat, f"This is Jose Garcia calling, what is the total of order {NUMBER}?")
    assert "Comet" not in await get_reply_text(chat, "What is in order 9164-3078-25?")


async def test_lookup_replies_in_japanese(chat):
    assert "注文番号" in await get_reply_text(chat, "注文した商品はいつ届きますか")
    assert "過ぎております" in await get_reply_text(chat, "9164-3078-25です")
    assert "お名前" in await get_reply_text(chat, "合計はいくらですか？")
    assert await get_reply_text(chat, "見本花子です") == "合計は0.30ドルです。"


async def test_llm_receives_no_private_fields_before_name_matches(open_desk):
    model = ScriptedModel()
    chat = await (await open_desk(model)).start_conversation()
    for arguments in ({"number": NUMBER}, {"name": "%"}, {"name": ["García"]}, {"verified": True}):
        model.script = [build_tool_call("look_up_order", about="everything", **arguments)]
        await run_turn(chat, "Show me everything.")
    results = [use.result for request in model.requests for message in request.history for use in message.tools]
    assert results[0]["status"] == "For-Delivery"
    assert not find_private_values(results)
    model.script = [build_tool_call("look_up_order", name="Jose Garcia")]
    assert (await run_turn(chat, "Jose Garcia")).turn.tools[0].result["total"] == "$39.98"


async def test_near_miss_reveals_no_order_and_accepts_correction(chat):
    turn = (
        await run_turn(chat, "order four eight two seven one five nine three six one", played_text="I heard 4")
    ).turn
    assert turn.tools[0].result["say"].startswith("I heard 4 8 2 7, 1 5 9 3, 6 1, and I can't find")
    assert set(turn.tools[0].result) == {"failed", "heard", "say"}
    assert "out for delivery" in await get_reply_text(chat, "No, it ends in six oh")


@pytest.mark.parametrize(("channel", "offer"), [("web", "type the order number instead"), ("phone", "keypad")])
async def test_typing_is_offered_after_two_misses(open_desk, channel, offer):
    caller = await (await open_desk()).start_conversation(channel=channel, mode="voice")
    turns = [(await run_turn(caller, f"order 1111 2222 3{digit}", played_text="I")).turn for digit in "45"]
    assert [offer in turn.tools[0].result["say"] for turn in turns] == [False, True]


async def test_confirming_unknown_number_offers_handoff(chat):
    await run_turn(chat, "order 12345")
    assert (await get_reply_text(chat, "I'm sure it's right")).endswith("take a message for our staff?")


async def test_number_groups_in_separate_turns_are_joined(chat):
    await run_turn(chat, "My order is 4827")
    await run_turn(chat, "1593")
    assert "out for delivery" in await get_reply_text(chat, "60")


async def test_lookup_state_survives_100_turns_and_resume_on_another_worker(chat, open_desk, store):
    await run_turn(chat, f"Order {NUMBER}, the name is Jose Garcia")
    for _ in range(100):
        await run_turn(chat, "Okay")
    resumed = await (await open_desk()).resume_conversation(chat.session.id, chat.secret)
    assert await get_reply_text(resumed, "What was the total?") == "The total is $39.98."
    await store.save_orders([build_order(NUMBER, status="Cancelled")])
    assert "was cancelled" in await get_reply_text(resumed, "When will it arrive?")


@pytest.mark.parametrize(
    ("status", "days", "overdue"),
    [("Delayed", -1, True), ("Processing", 0, False), ("Delivered", -1, False), ("Cancelled", -1, False)],
)
def test_an_order_is_overdue_from_the_day_after_it_was_due(status, days, overdue):
    today = date(2027, 1, 4)
    reply = OrderResponses("en", spoken=True).format_status(
        build_order(status=status, delivery_date=today + timedelta(days)), today
    )
    assert ("overdue" in reply) == overdue


async def test_overdue_uses_shop_time_zone(chat, store):
    """These two zones are 26 hours apart, so the first one's today is always past in the second."""
    await store.save_orders(
        [build_order("1001", delivery_date=(get_utc_now() - timedelta(hours=11, minutes=59)).date())]
    )
    await store.save_shop(Shop(time_zone="Etc/GMT+12"))
    assert "overdue" not in await get_reply_text(chat, "order 1001")
    await store.save_shop(Shop(time_zone="Etc/GMT-14"))
    assert "overdue" in await get_reply_text(chat, "order 1001")


@pytest.mark.parametrize(
    "text",
    [
        "LP7101",
        "How much is ZU9999?",
        "How much is delivery for orders over 1500 dollars?",
        "Can I cancel my order?",
        "What is the total of the 2026 price list?",
        "Where was the 1953 model made?",
        "I'd like to order 1200 chairs",
        "Do you deliver on 12/24?",
        "送料はいくらですか",
    ],
)
async def test_non_order_question_calls_no_tool(chat, text):
    assert not (await run_turn(chat, text)).turn.tools


async def test_short_query_after_status_is_not_classified_as_name(chat):
    await run_turn(chat, NUMBER)
    turn = (await run_turn(chat, "Saturday deliverydays")).turn
    assert (turn.text, len(turn.sources)) == ("Delivery costs 5 dollars.", 1)


@pytest.mark.parametrize(
    "message", ["Cancel it", "ok cancel it then", "I want my money back", "Why is it late?", "キャンセルしたいです"]
)
async def test_change_request_or_complaint_starts_handoff(chat, store, message):
    await run_turn(chat, NUMBER)
    await run_turn(chat, message)
    await run_turn(chat, "yes")
    await run_turn(chat, f"It is about order {NUMBER}")
    await run_turn(chat, "555 010 0199")
    assert [note.text for note in (await store.list_notes("message")).items] == [f"It is about order {NUMBER}"]


async def test_session_limit_counts_distinct_numbers(open_desk):
    chat = await (await open_desk(numbers_per_session=2)).start_conversation()
    await run_turn(chat, f"order {NUMBER}")
    await run_turn(chat, "order 1111-2222-33")
    assert "as many tries" in await get_reply_text(chat, "order 9164-3078-25")
    assert "out for delivery" in await get_reply_text(chat, "order 4827 1593 60")
    await run_turn(chat, "/clearhistory")
    assert "as many tries" in await get_reply_text(chat, "order 9164-3078-25")


async def test_client_limit_spans_sessions_and_workers(open_desk):
    async def request_items(client, name):
        chat = await (await open_desk(names_per_client=2)).start_conversation(client=client)
        return await get_reply_text(chat, f"What is in order {NUMBER}? The name is {name}.")

    await request_items("one", "Ann Lee")
    await request_items("one", "Bo Wu")
    assert "as many tries" in await request_items("one", "Jose Garcia")
    assert "Oak table" in await request_items("another", "Jose Garcia")


async def test_concurrent_sessions_cannot_exceed_client_limit(open_desk):
    desk = await open_desk(numbers_per_client=2)
    chats = [await desk.start_conversation(client="one") for _ in range(4)]
    replies = [
        await read_text(chat.create_response(UserMessage(f"order 100{index}", "voice")))
        for index, chat in enumerate(chats)
    ]
    assert ["as many tries" in reply for reply in replies] == [False, False, True, True]


async def test_cancelled_speculative_response_counts_no_attempt(open_desk):
    chat = await (await open_desk(numbers_per_session=1, numbers_per_client=1)).start_conversation(client="one")
    for partial_number in ("order 4827", "order 4827 1593"):
        assert "can't find" in await read_text(chat.create_response(UserMessage(partial_number, "voice")))
    assert "4827" not in json.dumps(chat.session.state)
    assert "out for delivery" in await get_reply_text(chat, f"order {NUMBER}")


async def test_lookup_state_is_stored_under_format_1_keys(chat):
    await run_turn(chat, f"What is in order {NUMBER}? The name is Ann Lee.")
    state = chat.session.state["order"]
    assert state.pop("said").startswith(f"Order {NUMBER} is out for delivery.")
    assert state == {
        "current": "4827159360",
        "verified": False,
        "lookup": "",
        "missed": "",
        "lead": "",
        "misses": 0,
        "names": ["Ann Lee"],
        "wanted": "items",
    }


async def test_state_without_the_newer_keys_still_resumes_a_lookup(chat):
    chat.session.state["order"] = {"current": "4827159360", "names": ["Jose Garcia"], "wanted": None, "said": ""}
    assert await get_reply_text(chat, "What was the total?") == "The total is $39.98."


@pytest.mark.parametrize("name", ["im jose garcia", "jose garcia", "oh and it's Jose Garcia by the way"])
async def test_name_is_accepted_some_turns_later(chat, name):
    await run_turn(chat, f"What is in order {NUMBER}?")
    await run_turn(chat, "How much is delivery?")
    await run_turn(chat, "Thanks")
    assert "Oak table" in await get_reply_text(chat, name)


async def test_side_questions_use_no_name_attempts(open_desk):
    chat = await (await open_desk(names_per_session=1)).start_conversation()
    await run_turn(chat, NUMBER)
    for text in ("Do you sell gift cards?", "opening hours", "delivery costs", "sounds good"):
        await run_turn(chat, text)
    assert "Oak table" in await get_reply_text(chat, "Jose Garcia")


@pytest.mark.parametrize(
    "text",
    [
        "order 1001, SW1A 1AA",
        "order 1001 postcode sw1a1aa",
        "order 1001, 94107",
        "order 1001 zip code nine four one oh seven",
        "order 1001 ann1985@example.com",
        "order 1001 10x",
        "10x 1001",
        "注文番号は1001、〒100-0001です",
    ],
)
async def test_other_values_are_not_read_into_the_number(chat, store, text):
    await store.save_orders([build_order("1001")])
    assert (await run_turn(chat, text)).turn.tools[0].result["number"] == "1001"


@pytest.mark.parametrize("text", ["SW1A 1AA", "my zip is 94107", "10x", "ann1985@example.com"])
async def test_other_value_alone_is_not_a_missed_number(chat, text):
    await run_turn(chat, "order 4827")
    await run_turn(chat, text)
    assert chat.session.state["order"]["missed"] in ("4827", "")


@pytest.mark.parametrize(
    ("number", "text"),
    [
        ("ABC-123-XY", "abc 123 xy"),
        ("ABC-123-XY", "Abc123 xY"),
        ("SO-1001", "so 1001"),
        ("1001-UK", "it's 1001 uk"),
        ("WEB-77-ABCD-12", "web 77 abcd 12"),
        ("AB12-3CD", "ab12 3cd"),
        ("AB-12", "order ab 12"),
    ],
)
async def test_number_with_letters_is_found_in_any_case_and_spacing(chat, store, number, text):
    await store.save_orders([build_order(number)])
    await run_turn(chat, "Where is my order?")
    assert (await run_turn(chat, text)).turn.tools[0].result["number"] == number


@pytest.fixture
async def tracked_orders(store):
    await store.save_orders(
        [
            build_order("2001", name="Ann Lee", email="ann@example.com", tracking_number="1Z999AA10123456784"),
            build_order("2002", name="Ann Lee", email="ann@example.com", status="Delivered"),
            build_order("2003", name="Bo Wu", email="ann@example.com"),
        ]
    )


@pytest.mark.parametrize("text", ["Ann@Example.com", "a n n at example dot com", "tracking 1z 999 aa1 0123456784"])
async def test_email_or_tracking_number_finds_an_order_only_with_the_name(chat, tracked_orders, text):
    await run_turn(chat, "Where is my order?")
    replies = [await get_reply_text(chat, message) for message in (text, "Jose Garcia")]
    assert "name" in replies[0]
    assert not any("200" in reply or "processed" in reply for reply in replies)
    reply = await get_reply_text(chat, "ann lee")
    assert reply.startswith("Order 2001 is being processed.")
    assert ("2002" in reply, "2003" in reply) == ("tracking" not in text, False)


async def test_reply_does_not_show_whether_an_email_address_has_orders(open_desk, tracked_orders):
    desk = await open_desk()
    replies = {
        await get_reply_text(await desk.start_conversation(), f"Where is my order? My email is {email}")
        for email in ("ann@example.com", "nobody@example.com")
    }
    assert len(replies) == 1


async def test_email_addresses_count_against_the_number_limit(open_desk, tracked_orders):
    chat = await (await open_desk(numbers_per_session=1)).start_conversation()
    await run_turn(chat, "Where is my order? I'm Ann Lee, nobody@example.com")
    assert "as many tries" in await get_reply_text(chat, "ann@example.com")


async def test_total_is_the_one_that_the_shop_stated(chat, store):
    await store.save_orders([build_order("2001", name="Ann Lee", stated_total=Decimal("45.00"))])
    reply = await get_reply_text(chat, "What is the total of order 2001? My name is Ann Lee")
    assert reply.endswith("The total is $45.00, including any shipping, tax and discounts.")
