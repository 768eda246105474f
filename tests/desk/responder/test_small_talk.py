"""The keyless responder's replies to small talk."""

import pytest

from crosstalk.store.desk_models import Shop
from tests.support.dialog import get_reply_text, read_text, run_turn


@pytest.mark.parametrize(
    ("user_text", "expected"),
    [
        ("Um, hi there.", "Hello!"),
        ("Hello, my name is Ann Lee.", "Hello, Ann."),
        ("okay uh great thank you so much", "You're welcome"),
        ("No, that's all, thanks.", "have a good day"),
        ("So what can you do?", "look up an order"),
        ("Am I talking to a person?", "automated"),
        ("えーと、こんにちは", "こんにちは"),
        ("Good morning! How's your day going?", "I'm well"),
        ("I have a problem", "What has happened?"),
        ("I love this shop", "thank you"),
        ("Do you speak French?", "English and Japanese"),
        ("Um, I'm not sure", "look up an order"),
        ("Purple monkey", "not sure how to help"),
        ("山田と申します。", "山田様"),
        ("どうもありがとうございました。", "どういたしまして"),
    ],
)
async def test_small_talk_gets_the_template_of_its_intent(keyless_chat, user_text, expected):
    assert expected in await get_reply_text(keyless_chat, user_text)


async def test_interrupted_answer_is_repeated_in_full(keyless_chat):
    await run_turn(keyless_chat, "What is delivery?", played_text="Delivery costs")
    assert await get_reply_text(keyless_chat, "Sorry, can you repeat that?") == "Delivery costs 5 dollars."
    assert await get_reply_text(keyless_chat, "Pardon?") == "Delivery costs 5 dollars."


async def test_closing_is_offered_only_when_the_customer_seems_finished(keyless_chat):
    assert not (await run_turn(keyless_chat, "Thanks, and what about delivery?")).offer_close
    assert not (await run_turn(keyless_chat, "Okay")).offer_close
    assert (await run_turn(keyless_chat, "No")).offer_close


async def test_goodbye_ends_a_telephone_call_unless_the_caller_barges_in(open_agent):
    call = await (await open_agent(keyless=True)).start_conversation(channel="phone")
    assert (await run_turn(call, "Bye", played_text="Thank")).ending is None
    assert (await run_turn(call, "Bye")).ending == "hang_up"


async def test_the_greeting_follows_the_inquiry_the_language_and_the_shop(open_agent, store):
    agent = await open_agent()

    async def read_greeting(**choices):
        return await read_text((await agent.start_conversation(**choices)).create_fixed_response("greeting", "voice"))

    await store.save_shop(Shop(name="Oak {and} Ash"))
    assert "Oak {and} Ash" in await read_greeting()
    assert "order" in await read_greeting(inquiry="order")
    await store.save_shop(Shop(name="Oak", greeting="Welcome to Oak!"))
    assert await read_greeting() == "Welcome to Oak!"
    assert "商品" in await read_greeting(inquiry="product", language="ja-JP")
