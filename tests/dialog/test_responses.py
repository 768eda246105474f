"""Speculative responses, the history and control tags."""

import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crosstalk.config.sections import DialogSettings
from crosstalk.dialog.control_tags import ControlTagFilter
from crosstalk.dialog.history import History
from crosstalk.dialog.interfaces import PlaybackResult, UserMessage
from crosstalk.errors import ProviderError
from crosstalk.store.models import ToolUse, Turn
from tests.support.dialog import DELIVERY, RETURNS, get_reply_text, read_text, run_turn


def get_last_request_history(model):
    return [(message.role, message.content) for message in model.requests[-1].history]


async def test_uncommitted_response_has_no_side_effects(llm_chat, model, store):
    model.script = ["I can't say. [unknown]"] * 3
    for _ in range(3):
        await read_text(llm_chat.create_response(UserMessage("Do you sell boats?", "voice")))
    assert await store.get_session(llm_chat.session.id) is None
    assert await get_reply_text(llm_chat, "Hello") == "Very well."
    assert get_last_request_history(model) == [("user", "Hello")]
    assert (await store.list_notes()).total == 0


@pytest.mark.parametrize("word_count", range(1, 5))
async def test_history_holds_only_the_played_words(llm_chat, model, store, word_count):
    model.script = ["We deliver on every weekday."]
    played_text = " ".join(model.script[0].split()[:word_count])
    await run_turn(llm_chat, "When?", played_text=played_text)
    await run_turn(llm_chat, "Wait")
    assert get_last_request_history(model) == [("user", "When?"), ("assistant", f"{played_text}—"), ("user", "Wait")]
    assert [(t.text, t.cut) for t in await store.list_turns(llm_chat.session.id)][1] == (played_text, True)


async def test_unplayed_reply_adds_no_message_between_user_turns(llm_chat, model, store):
    await run_turn(llm_chat, "What about", played_text="")
    await run_turn(llm_chat, "delivery?")
    assert get_last_request_history(model) == [("user", "What about"), ("user", "delivery?")]
    assert [turn.role for turn in await store.list_turns(llm_chat.session.id)] == ["user", "user", "assistant"]


async def test_history_is_updated_before_the_write_is_awaited(llm_chat, model):
    reply = llm_chat.create_response(UserMessage("When?", "voice"))
    await read_text(reply)
    write = reply.finish_turn(PlaybackResult("Very", (), interrupted=True))
    following = llm_chat.create_response(UserMessage("Wait", "voice"))
    assert (await write).stored
    await read_text(following)
    assert get_last_request_history(model) == [("user", "When?"), ("assistant", "Very—"), ("user", "Wait")]


async def test_unanswered_messages_are_never_truncated(open_agent, model):
    conversation = await (await open_agent(dialog={"history_tokens": 100})).start_conversation()
    first, second = "first part " * 400, "second part " * 400
    await run_turn(conversation, first, played_text="")
    await run_turn(conversation, second)
    assert get_last_request_history(model) == [("user", first), ("user", second)]


@pytest.mark.parametrize("text", ["hello", "a person, please", "Do you sell boats?", "bye", "how is delivery"])
async def test_each_turn_makes_one_llm_request(llm_chat, model, text):
    assert await get_reply_text(llm_chat, text) == "Very well."
    assert len(model.requests) == 1
    assert get_last_request_history(model) == [("user", text)]


async def test_sources_are_the_passages_that_the_reply_uses(llm_chat, model):
    model.script = ["Returns are free for 30 days."]
    outcome = await run_turn(llm_chat, "Tell me of delivery and returns")
    assert list(model.requests[0].passages) == [DELIVERY, RETURNS]
    assert outcome.turn.sources == [RETURNS]


@pytest.mark.parametrize("failure", [ProviderError("the model refused"), ValueError("my secret words"), ""])
async def test_model_failure_yields_an_apology_and_one_log_record(llm_chat, model, caplog, failure):
    model.script = [failure]
    assert (await get_reply_text(llm_chat, "Hello")).startswith("Sorry, something went wrong")
    assert len([record for record in caplog.records if record.levelno >= logging.WARNING]) == 1
    assert "secret" not in caplog.text


async def test_turn_is_logged_with_timings_and_no_text(llm_chat, caplog):
    caplog.set_level(logging.INFO, "crosstalk")
    await run_turn(llm_chat, "I am Zebedee")
    assert "model_ms=" in caplog.text
    assert "Zebedee" not in caplog.text
    assert "Very well" not in caplog.text


async def test_history_commands_bypass_the_model_and_clearing_is_persistent(open_agent, model):
    conversation = await (await open_agent()).attach_conversation("room", channel="teams")
    await run_turn(conversation, "Remember this")
    assert await get_reply_text(conversation, "/history") == "You: Remember this\n\nAgent: Very well."
    assert await get_reply_text(conversation, "/clearhistory") == "The history is cleared."
    assert len(model.requests) == 1
    again = await (await open_agent()).attach_conversation("room", channel="teams")
    assert await get_reply_text(again, "/history") == "The history is empty."


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.integers(1, 300), st.booleans()), min_size=1, max_size=60))
def test_history_is_a_bounded_suffix_of_whole_messages(turns):
    history, added = History(DialogSettings(history_turns=4, history_tokens=100)), []
    for index, (user, length, used) in enumerate(turns):
        tools = [ToolUse(id=str(index), name="t", arguments={}, result=index)] if used and not user else []
        role = "user" if user else "assistant"
        added.append(Turn(index=index, role=role, speaker="", text="x" * length, mode="chat", tools=tools))
        history.add_turn(added[-1])
    messages = history.messages
    assert 1 <= len(messages) <= 9
    assert [(m.content, m.tools) for m in messages] == [(turn.text, turn.tools) for turn in added[-len(messages) :]]
    if any(message.role == "assistant" for message in messages[:-1]) and messages[-1].role == "assistant":
        assert sum(len(message.content) for message in messages) <= 400


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 12))
def test_control_tags_are_removed_for_any_chunk_size(size):
    text, tag_filter = (
        "See [the list] or [un]known.[unknown][Done] [x",
        ControlTagFilter(parse_tags=True, parse_cards=False),
    )
    output = (
        "".join(tag_filter.filter_chunk(text[start : start + size]) for start in range(0, len(text), size))
        + tag_filter.flush_text()
    )
    assert output == "See [the list] or [un]known. [x"
    assert tag_filter.tags == {"[unknown]", "[done]"}
