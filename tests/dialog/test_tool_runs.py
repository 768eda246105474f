"""Confirmed tools across a shutdown, a crash and a timeout."""

import asyncio

import pytest

from crosstalk import tool
from crosstalk.dialog import agent as agent_module
from crosstalk.dialog.interfaces import PlaybackResult, UserMessage
from crosstalk.dialog.tools import executor, runs
from crosstalk.errors import StoreError
from tests.support.dialog import build_tool_call, get_reply_text, run_turn
from tests.support.waiting import wait_until

REQUEST = "refund order 7"
UNKNOWN = "You confirmed this: “I will refund order 7.” I started it, but the outcome is unknown"


class Refunds:
    """A tool that blocks until `finish` is set, and records each start."""

    def __init__(self, deadline_s=120):
        self.started, self.finish = [], asyncio.Event()

        @tool(confirm="I will refund order {number}.", when="refund order {number}", deadline_s=deadline_s)
        async def refund_order(number: int) -> str:
            self.started.append(number)
            await self.finish.wait()
            return "It is refunded."

        self.tool = refund_order


@pytest.fixture
async def refunds(open_agent):
    refunds = Refunds()
    yield refunds
    refunds.finish.set()  # before `open_agent` closes the agents, which wait for the tool


async def start_refund(agent, refunds):
    """Return the conversation and the task of its confirming turn, once the tool has started."""
    conversation = await agent.start_conversation()
    await run_turn(conversation, REQUEST)
    turn = asyncio.create_task(run_turn(conversation, "yes"))
    await wait_until(lambda: refunds.started)
    return conversation, turn


async def get_inbox(store):
    return [note.text for note in (await store.list_notes("message")).items]


async def get_results(store, conversation):
    return [use.result for turn in await store.list_turns(conversation.session.id) for use in turn.tools]


async def test_start_is_stored_before_the_tool_runs_and_replaced_by_its_result(open_agent, refunds, store, monkeypatch):
    monkeypatch.setattr(runs, "NOTE_LEASE_S", 600)
    conversation, turn = await start_refund(await open_agent(refunds.tool, keyless=True), refunds)
    assert await get_results(store, conversation) == [executor.AWAITING_CONFIRMATION_RESULT, executor.RUNNING_RESULT]
    assert (len(await store.list_notes_after()), await get_inbox(store)) == (1, [])
    refunds.finish.set()
    await turn
    turns = await store.list_turns(conversation.session.id)
    assert [turn.role for turn in turns] == ["user", "assistant", "user", "assistant"]
    assert turns[-1].text.endswith("It is refunded.")
    assert await get_results(store, conversation) == [executor.AWAITING_CONFIRMATION_RESULT, "It is refunded."]
    assert await store.list_notes_after() == []
    assert await get_reply_text(conversation, REQUEST) == "I will refund order 7. Shall I go ahead?"


async def test_note_is_renewed_while_the_tool_runs(open_agent, refunds, store, monkeypatch):
    monkeypatch.setattr(runs, "NOTE_RENEWAL_INTERVAL_S", 0.01)
    _, turn = await start_refund(await open_agent(refunds.tool, keyless=True), refunds)
    [first] = await store.list_notes_after()

    async def is_renewed():
        return (await store.get_note(first.id)).at > first.at

    await wait_until(is_renewed)
    refunds.finish.set()
    await turn
    assert await store.list_notes_after() == []


async def test_tool_does_not_run_if_its_start_cannot_be_stored(open_agent, refunds, store, monkeypatch):
    conversation = await (await open_agent(refunds.tool, keyless=True)).start_conversation()
    await run_turn(conversation, REQUEST)

    async def fail_commit(*_, **__):
        raise StoreError("locked")

    with monkeypatch.context() as patch:
        patch.setattr(store, "commit_session", fail_commit)
        assert "It was not run" in await get_reply_text(conversation, "yes")
    assert "unknown" not in await get_reply_text(conversation, "hello")
    assert (refunds.started, await store.list_notes_after()) == ([], [])


async def test_other_worker_reports_the_unknown_outcome_then_the_result(open_agent, refunds, store):
    first, turn = await start_refund(await open_agent(refunds.tool, keyless=True), refunds)
    second = await (await open_agent(refunds.tool, keyless=True)).resume_conversation(first.session.id, first.secret)
    assert (await second.get_transcript())[-1].text.startswith(UNKNOWN)
    assert (await get_reply_text(second, REQUEST)).count(UNKNOWN) == 1
    await run_turn(second, "yes")
    refunds.finish.set()
    await turn
    assert (await get_reply_text(second, "hello")).endswith("It has now finished. Hello! How can I help?")
    assert await get_reply_text(second, "hello") == "Hello! How can I help?"
    assert await get_results(store, first) == [executor.AWAITING_CONFIRMATION_RESULT, "It is refunded."]
    assert (refunds.started, await store.list_notes_after()) == ([7], [])


async def test_consent_on_a_replaced_worker_runs_and_overwrites_nothing(open_agent, refunds, store):
    first = await (await open_agent(refunds.tool, keyless=True)).start_conversation()
    await run_turn(first, REQUEST)
    second = await (await open_agent(refunds.tool, keyless=True)).resume_conversation(first.session.id, first.secret)
    refunds.finish.set()
    await run_turn(second, "yes")
    await run_turn(first, "yes")
    assert await get_results(store, first) == [executor.AWAITING_CONFIRMATION_RESULT, "It is refunded."]
    assert (refunds.started, await store.list_notes_after()) == ([7], [])


async def test_interrupted_run_is_not_repeated_and_its_result_is_reported_later(open_agent, refunds, store):
    agent = await open_agent(refunds.tool, keyless=True)
    conversation = await agent.start_conversation()
    await run_turn(conversation, REQUEST)
    reply = conversation.create_response(UserMessage("yes", "voice"))
    assert not reply.is_cancellable
    reply.commit()
    await reply.finish_turn(PlaybackResult("One", (), interrupted=True))
    assert await get_reply_text(conversation, REQUEST) == "I'm still working on it."
    refunds.finish.set()
    await agent.drain_tools()
    assert (
        await get_reply_text(conversation, REQUEST)
        == "You confirmed this: “I will refund order 7.” It has now finished."
    )
    assert (refunds.started, await store.list_notes_after()) == ([7], [])


async def test_timeout_is_an_unknown_outcome_and_blocks_a_rerun(open_agent, model, store):
    refunds = Refunds(deadline_s=0.01)
    conversation = await (await open_agent(refunds.tool)).start_conversation()
    model.script = [
        build_tool_call("refund_order", number=7),
        build_tool_call("refund_order", number="7"),
        build_tool_call("refund_order", number=8),
    ]
    await run_turn(conversation, REQUEST)
    assert UNKNOWN in await get_reply_text(conversation, "yes")
    [note] = await get_inbox(store)
    assert "unknown" in note
    assert note.endswith('refund_order {"number": 7}')
    await run_turn(conversation, "/clearhistory")
    assert (await get_reply_text(conversation, "Try again")).startswith(UNKNOWN)
    assert await get_reply_text(conversation, "Then order 8") == "I will refund order 8. Shall I go ahead?"
    assert refunds.started == [7]


async def test_drain_waits_for_the_reply_and_starts_no_further_tool(open_agent, refunds):
    agent = await open_agent(refunds.tool, keyless=True)
    _, turn = await start_refund(agent, refunds)
    other = await agent.start_conversation()
    await run_turn(other, "refund order 8")
    stop = asyncio.create_task(agent.drain_tools())
    await asyncio.sleep(0)  # the first step of the task refuses further tools
    assert "the server is restarting" in await get_reply_text(other, "yes")
    assert not stop.done()
    refunds.finish.set()
    await stop
    assert turn.result().turn.text.endswith("It is refunded.")
    assert refunds.started == [7]


async def test_closing_stores_the_result_of_a_reply_that_was_never_finished(open_agent, refunds, store, monkeypatch):
    monkeypatch.setattr(agent_module, "SHUTDOWN_TIMEOUT_S", 0)
    agent = await open_agent(refunds.tool, keyless=True)
    conversation = await agent.start_conversation()
    await run_turn(conversation, REQUEST)
    conversation.create_response(UserMessage("yes", "voice")).commit()  # the caller hangs up with this word
    closing = asyncio.create_task(agent.__aexit__())
    await wait_until(lambda: refunds.started)
    refunds.finish.set()
    await closing
    assert await get_results(store, conversation) == [executor.AWAITING_CONFIRMATION_RESULT, "It is refunded."]
    assert (await store.list_turns(conversation.session.id))[-1].text == ""


async def test_clearhistory_withdraws_a_pending_confirmation(open_agent, refunds):
    refunds.finish.set()
    conversation = await (await open_agent(refunds.tool, keyless=True)).start_conversation()
    for text in (REQUEST, "/clearhistory", "yes"):
        await run_turn(conversation, text)
    assert refunds.started == []
