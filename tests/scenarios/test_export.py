"""A session that the admin saves as a scenario passes when it is run."""

import tomllib

import pytest

import crosstalk
from crosstalk.desk.sample_data import install_sample
from crosstalk.dialog.interfaces import PlaybackResult, UserMessage
from crosstalk.dialog.text_reply import run_text_reply
from crosstalk.runtime import open_runtime
from crosstalk.scenarios.reports import format_diff
from crosstalk.server.admin import load_admin_token
from crosstalk.server.app import create_app
from tests.support.admin import AdminClient
from tests.support.openai import ToolCalls
from tests.support.records import save_conversation


@pytest.fixture
def reserved_items():
    return []


@pytest.fixture
def tools(reserved_items):
    @crosstalk.tool(when="reserve {item}")
    def reserve_item(item: str) -> dict:
        reserved_items.append(item)
        return {"say": f"That is reservation {len(reserved_items)}.", "expiry": None}

    return [reserve_item]


async def send_messages(conversation, *texts, mode="chat"):
    for text in texts:
        await run_text_reply(conversation.create_response(UserMessage(text, mode)), lambda event: None)


async def download_scenario(runtime, session_id):
    app = create_app(runtime.settings)
    app.state.runtime = runtime
    async with AdminClient(app, headers={"Authorization": f"Bearer {load_admin_token(runtime.settings)}"}) as client:
        return await client.get(f"/api/sessions/{session_id}/scenario")


async def test_keyless_sessions_pass_and_repeat_no_action(sqlite_settings, open_agent, tools, reserved_items):
    async with open_runtime(sqlite_settings, speech=False, tools=tools) as runtime:
        await install_sample(runtime.store, runtime.knowledge)
        chat = await runtime.agent.start_conversation()
        await send_messages(
            chat,
            "How much is the Aurora sofa?",
            "Where is my order 4827-1593-60?",
            'My card is 4111 1111 1111 1111 """ \\ [pause]\n[[turns]]',
            *("Reserve lamps", "Yes", "Reserve chairs", "Yes"),
            *("Can I talk to a person?", "The lamp is broken. Call me on 415-555-0143."),
            "送料はいくらですか？",
        )
        order = await runtime.store.get_order("4827-1593-60")
        await runtime.store.save_orders([order.apply_edits(status="Delivered")])

        call = await runtime.agent.start_conversation(mode="voice", channel="phone", client="+14155550143")
        prompt = call.create_response(UserMessage("Reserve sofas", "voice"))
        prompt.commit()
        text = "".join([chunk async for chunk in prompt.stream_text()])
        await prompt.finish_turn(PlaybackResult(" ".join(text.split()[:2]), (), interrupted=True))
        await send_messages(call, "Yes", "Yes", mode="voice")  # the first one only repeats the interrupted question

        texts = [(await download_scenario(runtime, other.session.id)).text for other in (chat, call)]
        await save_conversation(runtime.store, "silent")
        assert [(await download_scenario(runtime, key)).status_code for key in ("silent", "absent")] == [409, 404]

    run_scenario = await open_agent(sqlite_settings, tools)
    for text in texts:
        result = await run_scenario(text)
        assert result.passed, format_diff(result)
    assert reserved_items == ["lamps", "chairs", "sofas"]
    saved_chat, saved_call = map(tomllib.loads, texts)
    assert "4111" not in texts[0]
    assert saved_chat["turns"][0]["reply"] == "The Aurora sofa costs $899."
    assert saved_chat["expect"] == {"message": True}
    assert [turn.get("called") for turn in saved_call["turns"]] == [None, None, {"reserve_item": {"item": "sofas"}}]


async def test_hosted_session_passes_although_the_llm_rewords_its_replies(hosted_settings, openai, open_agent, tools):
    call = ToolCalls(("reserve_item", {"item": "lamp"}))
    openai.script += [call, "It is reserved.", call, "The lamp is yours."]
    async with open_runtime(hosted_settings, speech=False, tools=tools) as runtime:
        await send_messages(chat := await runtime.agent.start_conversation(), "Keep the lamp for me", "Yes")
        text = (await download_scenario(runtime, chat.session.id)).text
    result = await (await open_agent(hosted_settings, tools))(text)
    assert result.passed, format_diff(result)
    assert result.turns[1].calls[0].result["say"] == "That is reservation 1."


async def test_checks_are_replayed_although_the_session_changed_their_answers(sqlite_settings, open_agent):
    taken_rooms = {"4"}

    def check_room(room: int) -> dict | None:
        return {"room": "That room is taken."} if str(room) in taken_rooms else None

    @crosstalk.tool(when="book a room", check=check_room)
    def book_room(room: int) -> str:
        taken_rooms.symmetric_difference_update({"4", str(room)})
        return "It is booked."

    async with open_runtime(sqlite_settings, speech=False, tools=[book_room]) as runtime:
        await send_messages(chat := await runtime.agent.start_conversation(), "Book a room", "4", "5", "Yes")
        text = (await download_scenario(runtime, chat.session.id)).text
    result = await (await open_agent(sqlite_settings, [book_room]))(text)
    assert result.passed, format_diff(result)
    assert "That room is taken." in result.turns[1].reply
    assert (result.turns[3].calls[0].arguments, taken_rooms) == ({"room": 5}, {"5"})
