"""Replies that wait for a model: the notice, the queue's limit, and cancellation."""

import asyncio

import pytest

from crosstalk.dialog import waiting_notice
from crosstalk.dialog.interfaces import PlaybackResult, UserMessage, WaitingNotice
from crosstalk.dialog.model import QueueFullError
from crosstalk.store.models import Timings
from tests.support.dialog import get_reply_text, read_text


@pytest.fixture
async def conversation(open_agent):
    return await (await open_agent(keyless=True)).start_conversation(persona="talk")


@pytest.fixture
def blocked_model(model, monkeypatch):
    """The model answers once `unblocked` is set, and sets `closed` when its stream ends."""
    model.unblocked, model.closed = asyncio.Event(), asyncio.Event()

    async def reply(_):
        try:
            await model.unblocked.wait()
            yield "Foxes are red."
        finally:
            model.closed.set()

    monkeypatch.setattr(model, "reply", reply)
    monkeypatch.setattr(waiting_notice, "NOTICE_DELAY_S", 0)
    return model


async def read_notice(conversation, mode):
    reply = conversation.create_response(UserMessage("Tell me about foxes", mode))
    reply.commit()
    chunks = reply.stream_text()
    notice = await anext(chunks)
    assert isinstance(notice, WaitingNotice)
    return reply, chunks, notice


async def test_notice_is_not_part_of_a_chat_answer(conversation, blocked_model):
    reply, chunks, _ = await read_notice(conversation, "chat")
    blocked_model.unblocked.set()
    assert [chunk async for chunk in chunks] == ["Foxes are red."]
    assert (await reply.finish_turn()).turn.text == "Foxes are red."


async def test_spoken_notice_is_neither_in_the_history_nor_a_response_gap(conversation, blocked_model):
    reply, chunks, notice = await read_notice(conversation, "voice")
    blocked_model.unblocked.set()
    text = notice + "".join([chunk async for chunk in chunks])
    outcome = await reply.finish_turn(PlaybackResult(text, (), False, Timings(gap_ms=2500)))
    assert (outcome.turn.text, outcome.turn.timings.gap_ms) == (text, None)
    assert conversation.history[-1].content == "Foxes are red."


async def test_prompt_answer_has_no_notice(conversation, monkeypatch):
    monkeypatch.setattr(waiting_notice, "NOTICE_DELAY_S", 600)
    assert await read_text(conversation.create_response(UserMessage("Tell me about foxes", "chat"))) == "Very well."


async def test_closing_the_response_closes_the_model_stream(conversation, blocked_model):
    _, chunks, _ = await read_notice(conversation, "chat")
    await chunks.aclose()
    assert blocked_model.closed.is_set()


async def test_full_queue_is_explained(conversation, model):
    model.script = [QueueFullError("the queue is full")]
    assert (await get_reply_text(conversation, "Tell me about foxes")).startswith("Sorry, too many people are waiting")
