"""What a chat still completes after its client has left and the grace period has expired."""

import asyncio
from types import SimpleNamespace

import pytest

from crosstalk import tool
from crosstalk.server.websocket import chat
from tests.support.dialog import build_tool_call, run_turn


@pytest.fixture(autouse=True)
def no_grace_period(monkeypatch):
    monkeypatch.setattr(chat, "GRACE_PERIOD_S", 0)


async def run_abandoned_chat(conversation, *messages):
    abandoned = chat.Chat(conversation, SimpleNamespace(send_json=lambda message: None), None)
    for text in messages:
        abandoned.push_text(text)
    abandoned.abandon_replies()
    abandoned.hang_up()
    await abandoned.run()


async def test_confirmed_tool_runs_once_and_its_reply_is_stored(open_agent, model):
    cancelled_numbers = []

    @tool(confirm="I will cancel booking {number}.")
    async def cancel_booking(number: int) -> str:
        """Cancel a booking."""
        await asyncio.sleep(0.05)
        cancelled_numbers.append(number)
        return "It is cancelled."

    model.script = [build_tool_call("cancel_booking", number=7), "Done."]
    conversation = await (await open_agent(cancel_booking)).start_conversation()
    await run_turn(conversation, "Cancel booking 7")
    await run_abandoned_chat(conversation, "yes")
    last_turn = (await conversation.get_transcript())[-1]
    assert (cancelled_numbers, last_turn.text, last_turn.tools[0].result) == ([7], "Done.", "It is cancelled.")


@pytest.mark.parametrize("keyless", [False, True])
async def test_queued_message_for_the_staff_reaches_the_inbox(open_agent, store, keyless):
    conversation = await (await open_agent(keyless=keyless)).start_conversation()
    await run_turn(conversation, "a person, please")
    await run_abandoned_chat(conversation, "Is my sofa insured?", "555 010 0199")
    [note] = (await store.list_notes("message")).items
    assert (note.text, note.contact) == ("Is my sofa insured?", "555-010-0199")
