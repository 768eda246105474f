"""Persistence, resumption, post-call analysis and hooks."""

import asyncio
import gc
import json
import weakref
from contextlib import contextmanager
from datetime import timedelta

import pytest

from crosstalk.dialog import analysis_scheduler
from crosstalk.dialog.hooks import Hooks
from crosstalk.errors import BadInputError, StoreError
from tests.support.dialog import get_reply_text, run_turn
from tests.support.waiting import wait_until


async def wait_for_analysis(store, conversation):
    async def read_analysis():
        return (await store.get_session(conversation.session.id)).analysis

    return await wait_until(read_analysis)


async def test_session_without_a_user_turn_is_not_stored(llm_chat, store, model):
    await llm_chat.create_fixed_response("greeting", "voice").finish_turn()
    llm_chat.record_events([{"type": "tick"}])
    await llm_chat.rate_session(5)
    await llm_chat.end_session()
    assert (await store.list_sessions()).total == 0
    assert (
        await store.list_turns(llm_chat.session.id)
        == await store.list_events(llm_chat.session.id)
        == model.requests
        == []
    )


async def test_first_user_turn_flushes_the_greeting_and_events(llm_chat, store):
    await llm_chat.create_fixed_response("greeting", "chat").finish_turn()
    llm_chat.record_events([{"type": "tick"}])
    await run_turn(llm_chat, "This is terrible")
    turns = await store.list_turns(llm_chat.session.id)
    assert [(t.role, t.sentiment) for t in turns] == [("assistant", None), ("user", "negative"), ("assistant", None)]
    assert await store.list_events(llm_chat.session.id) == [{"type": "tick"}]


@pytest.fixture
def full_disk(store, monkeypatch):
    async def raise_disk_full(*_):
        raise StoreError("the disk is full")

    @contextmanager
    def fail_commits():
        with monkeypatch.context() as patch:
            patch.setattr(store, "commit_session", raise_disk_full)
            yield

    monkeypatch.setattr("crosstalk.dialog.persistence.RETRY_INTERVAL_S", 0.5)
    return fail_commits


async def list_user_texts(store, conversation):
    return [turn.text for turn in await store.list_turns(conversation.session.id) if turn.role == "user"]


async def test_failed_write_is_included_in_the_next_flush(llm_chat, store, full_disk):
    with full_disk():
        assert not (await run_turn(llm_chat, "one")).stored
    assert (await run_turn(llm_chat, "two")).stored
    assert await list_user_texts(store, llm_chat) == ["one", "two"]


async def test_retry_stores_a_note_after_the_session_has_ended(keyless_chat, store, full_disk):
    with full_disk():
        await run_turn(keyless_chat, "Please call me back on 555 0100 123")
        with pytest.raises(StoreError):
            await keyless_chat.end_session()
    await keyless_chat.writer.wait_for_retry()
    assert "555 0100 123" in (await store.list_notes("message")).items[0].text
    assert (await store.get_session(keyless_chat.session.id)).ended


async def test_retry_neither_overwrites_a_new_owner_nor_undoes_a_deletion(open_agent, store, full_disk):
    first, second = await open_agent(), await open_agent()
    moved, deleted = await first.start_conversation(), await first.start_conversation()
    for conversation in (moved, deleted):
        await run_turn(conversation, "one")
    with full_disk():
        for conversation in (moved, deleted):
            await run_turn(conversation, "unsaved")
        await asyncio.sleep(0)  # for the writes that a commit starts
    _, resumed = await asyncio.gather(
        store.delete_session(deleted.session.id), second.resume_conversation(moved.session.id, moved.secret)
    )
    await run_turn(resumed, "two")
    await asyncio.gather(moved.writer.wait_for_retry(), deleted.writer.wait_for_retry())
    assert (await list_user_texts(store, moved), await list_user_texts(store, deleted)) == (
        ["one", "unsaved", "two"],
        [],
    )


async def test_failed_resumes_during_an_outage_lose_no_turn(open_agent, store, full_disk):
    first, second = await open_agent(), await open_agent()
    conversation = await first.start_conversation()
    claim = conversation.session.id, conversation.secret
    await run_turn(conversation, "one")
    with full_disk():
        await run_turn(conversation, "unsaved")
        await conversation.detach_client()
        del conversation
        gc.collect()
        for worker in (second, first):
            with pytest.raises(StoreError):
                await worker.resume_conversation(*claim)
    resumed_again = await first.resume_conversation(*claim)
    await run_turn(resumed_again, "two")
    await resumed_again.writer.wait_for_retry()
    assert await list_user_texts(store, resumed_again) == ["one", "unsaved", "two"]


async def test_any_worker_resumes_only_with_the_secret(open_agent, model):
    first, second = await open_agent(), await open_agent()
    conversation = await first.start_conversation()
    session_id, secret = conversation.session.id, conversation.secret
    await run_turn(conversation, "one")
    for wrong in ("", "\ud800", conversation.session.resume_hash):
        assert await second.resume_conversation(session_id, wrong) is None
    await run_turn(await second.resume_conversation(session_id, secret), "two")
    resumed_again = await first.resume_conversation(session_id, secret)
    await run_turn(resumed_again, "three")
    assert [message.content for message in model.requests[-1].history][::2] == ["one", "two", "three"]
    await resumed_again.end_session()
    assert await second.resume_conversation(session_id, secret) is None


async def test_unknown_persona_error_lists_the_choices(open_agent):
    with pytest.raises(BadInputError, match="unknown persona 'pirate': choose from desk"):
        await (await open_agent()).start_conversation(persona="pirate")


async def test_rule_based_analysis_is_repeated_after_a_late_rating(keyless_chat, store):
    for text in ("Hello", "What is delivery?", "Thanks"):
        await run_turn(keyless_chat, text)
    await keyless_chat.end_session()
    analysis = await wait_for_analysis(store, keyless_chat)
    assert analysis.resolved
    assert "“What is delivery?”" in analysis.summary
    assert "policies.md" in analysis.summary
    await keyless_chat.rate_session(1)
    analysis = await wait_for_analysis(store, keyless_chat)
    assert analysis.resolved is False
    assert "Rated 1 of 5" in analysis.summary


async def test_analysis_is_in_the_typed_language(keyless_chat, store):
    await run_turn(keyless_chat, "ボートはありますか")
    await keyless_chat.end_session()
    assert (await wait_for_analysis(store, keyless_chat)).suggestions == [
        "「ボートはありますか」への回答を資料に追加してください。"
    ]


async def test_generative_model_writes_the_analysis(llm_chat, model, store):
    expected = {"summary": "It went well.", "inquiry": "product", "resolved": True, "suggestions": ["Smile"]}
    model.script = ["Hi.", f"```json\n{json.dumps(expected)}\n```"]
    await run_turn(llm_chat, "Hello")
    await llm_chat.rate_session(4)
    await llm_chat.end_session()
    assert (await wait_for_analysis(store, llm_chat)).model_dump() == expected
    assert '"rating_of_5": 4' in model.requests[-1].history[0].content


async def test_invalid_json_falls_back_to_the_rule_based_analysis(llm_chat, store):
    await run_turn(llm_chat, "Hello")
    await llm_chat.end_session()
    assert "Customer messages: 1" in (await wait_for_analysis(store, llm_chat)).summary


async def test_invalid_json_analysis_is_logged_once_at_info_level(open_agent, store, caplog):
    caplog.set_level("INFO", "crosstalk.desk.analysis")
    agent = await open_agent()
    for _ in range(2):
        conversation = await agent.start_conversation()
        await run_turn(conversation, "Hello")
        await conversation.end_session()
        await wait_until(lambda: conversation.session.analysis)  # noqa: B023
    assert [record.levelname for record in caplog.records if "analysis" in record.message] == ["INFO"]


async def test_disconnected_session_is_analyzed_and_remains_resumable(open_agent, store, monkeypatch):
    monkeypatch.setattr(analysis_scheduler, "RESUME_GRACE_PERIOD_S", 0)
    agent = await open_agent(keyless=True)
    conversation = await agent.start_conversation()
    await run_turn(conversation, "Delivery?")
    await conversation.detach_client()
    assert "without closing" in (await wait_for_analysis(store, conversation)).summary
    await run_turn(await agent.resume_conversation(conversation.session.id, conversation.secret), "Returns?")
    session = await store.get_session(conversation.session.id)
    assert (session.analysis, session.ended) == (None, None)


async def test_sweep_analyzes_the_session_of_a_crashed_worker(keyless_chat, open_agent, store, monkeypatch):
    await run_turn(keyless_chat, "Delivery?")
    monkeypatch.setattr(analysis_scheduler, "SWEEP_INTERVAL_S", 0.01)
    monkeypatch.setattr(analysis_scheduler, "ABANDONED_AFTER", timedelta(0))
    await open_agent(keyless=True)
    assert "Delivery?" in (await wait_for_analysis(store, keyless_chat)).summary


async def test_late_rating_does_not_recreate_a_deleted_session(keyless_chat, store):
    await run_turn(keyless_chat, "Delivery?")
    await keyless_chat.end_session()
    await wait_for_analysis(store, keyless_chat)
    await store.delete_session(keyless_chat.session.id)
    await keyless_chat.rate_session(3)
    assert await store.get_session(keyless_chat.session.id) is None


async def test_hooks_run_in_order_and_their_exceptions_do_not_affect_the_reply(open_agent):
    hook_calls = []

    def on_turn(session, turn):
        hook_calls.append(turn.text)
        raise RuntimeError

    async def on_end(session):
        hook_calls.append(session.ended is not None)

    conversation = await (await open_agent(hooks=Hooks(on_turn, on_end))).start_conversation()
    assert await get_reply_text(conversation, "Hello") == "Very well."
    await conversation.end_session()
    await wait_until(lambda: len(hook_calls) == 3)
    assert hook_calls == ["Hello", "Very well.", True]


async def test_session_memory_is_bounded_and_freed_after_the_end(open_agent, store):
    conversation = await (await open_agent(keyless=True)).start_conversation()
    for number in range(60):
        await run_turn(conversation, f"Do you sell boat {number}?")
    assert len(conversation.history) <= 21
    assert len(json.dumps(conversation.session.state)) < 500
    await conversation.end_session()
    await wait_for_analysis(store, conversation)
    log_reference = weakref.ref(conversation.log)
    del conversation
    await wait_until(lambda: gc.collect() >= 0 and log_reference() is None)
