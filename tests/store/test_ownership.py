"""Fencing, tombstones, ratings and the spool, with several agents on each store."""

import asyncio
import stat
from contextlib import AsyncExitStack, contextmanager
from datetime import timedelta

import pytest

from crosstalk.config import Settings
from crosstalk.desk.policy import create_agent
from crosstalk.desk.responder.model import ExtractiveModel
from crosstalk.dialog import analysis_scheduler
from crosstalk.dialog.interfaces import UserMessage
from crosstalk.errors import StoreError
from crosstalk.store.models import Note, Session, ToolUse, get_utc_now
from crosstalk.store.ownership import TOMBSTONE_TTL, Fence, SessionChanges
from crosstalk.store.queries import SessionFilter
from tests.support.dialog import CLASSIFIER, FakeRetriever, ScriptedModel, read_text, run_turn
from tests.support.records import build_turn, save_conversation
from tests.support.waiting import wait_until

MESSAGE = "Please call me back on 555 0100 123"


@pytest.fixture
async def open_worker(store, tmp_path):
    """Workers with one `machine` share a spool."""
    async with AsyncExitStack() as stack:

        async def open_worker(machine="first"):
            model = ExtractiveModel(FakeRetriever(), ScriptedModel())
            return await stack.enter_async_context(
                create_agent(Settings(data=tmp_path / machine), store, model, FakeRetriever(), CLASSIFIER)
            )

        yield open_worker


@pytest.fixture
def fail_commits(store, monkeypatch):
    """Also disables the owner's own retries, as if its process had been killed."""

    async def fail(*_):
        raise StoreError("the disk is full")

    async def skip_retry(_):
        pass

    @contextmanager
    def fail_commits():
        with monkeypatch.context() as patch:
            patch.setattr(store, "commit_session", fail)
            yield

    monkeypatch.setattr("crosstalk.dialog.persistence.SessionWriter._retry_flush", skip_retry)
    return fail_commits


async def start_chat(agent):
    conversation = await agent.start_conversation()
    await run_turn(conversation, "one")
    return conversation


async def resume_chat(agent, conversation):
    return await agent.resume_conversation(conversation.session.id, conversation.secret)


async def get_user_texts(store, conversation):
    return [each.text for each in await store.list_turns(conversation.session.id) if each.role == "user"]


async def get_messages(store):
    return [note.text for note in (await store.list_notes("message")).items]


async def assert_no_trace(store, session_id):
    assert await store.get_session(session_id) is None
    assert (
        await store.list_turns(session_id)
        == await store.list_events(session_id)
        == await store.list_notes_after()
        == []
    )
    assert (await store.get_audio_size(session_id), (await store.list_sessions()).total) == (0, 0)


def build_changes(owner, base_revision, revision, **fields):
    fence = Fence(owner=owner, base_revision=base_revision, revision=revision, was_stored=base_revision > 0)
    return SessionChanges(fence=fence, session=Session(id="s"), **fields)


async def test_replaced_owner_writes_no_turn_or_rating_but_keeps_its_message(open_worker, store):
    old = await start_chat(await open_worker())
    new = await resume_chat(await open_worker(), old)
    assert (await run_turn(new, "two")).stored
    await new.rate_session(5)
    assert not (await run_turn(old, MESSAGE)).stored
    await old.rate_session(1)
    await old.end_session()
    session = await store.get_session(old.session.id)
    assert (old.loss_reason, session.rating, session.ended) == ("replaced", 5, None)
    assert await get_user_texts(store, old) == ["one", "two"]
    assert await get_messages(store) == [MESSAGE]


async def test_concurrent_resumes_leave_one_owner(open_worker, store):
    first = await start_chat(await open_worker())
    workers = [await open_worker() for _ in range(3)]
    conversations = [first, *await asyncio.gather(*(resume_chat(worker, first) for worker in workers))]
    results = await asyncio.gather(*(run_turn(each, f"tab {index}") for index, each in enumerate(conversations)))
    (winner,) = (index for index, result in enumerate(results) if result.stored)
    assert await get_user_texts(store, first) == ["one", f"tab {winner}"]


async def test_idle_owner_learns_of_replacement_and_deletion(open_worker, store):
    worker = await open_worker()
    replaced, deleted, kept = [await start_chat(worker) for _ in range(3)]
    reasons = {replaced: [], deleted: [], kept: []}
    for conversation, received in reasons.items():
        conversation.set_loss_callback(received.append)
    await resume_chat(await open_worker(), replaced)
    await store.delete_session(deleted.session.id)
    await wait_until(lambda: reasons[replaced] and reasons[deleted])
    assert list(reasons.values()) == [["replaced"], ["deleted"], []]


@pytest.mark.parametrize("deleter", ["delete", "retention", "retention and tombstone expiry"])
async def test_no_write_revives_a_deleted_session(open_worker, store, deleter):
    worker = await open_worker()
    conversation = await start_chat(worker)
    session_id, tomorrow = conversation.session.id, get_utc_now() + timedelta(days=1)
    await (store.delete_session(session_id) if deleter == "delete" else store.delete_expired(tomorrow, get_utc_now()))
    await store.save_session(conversation.session)
    await store.save_turn(session_id, build_turn(9))
    await store.add_audio(session_id, b"1234")
    await store.add_events(session_id, [{"at": 1}])
    await store.save_note(Note(id="n", kind="message", session=session_id, text=MESSAGE))
    if "expiry" in deleter:
        await store.delete_expired(None, tomorrow + TOMBSTONE_TTL)
        assert await store.get_ownerships([session_id]) == {}
    conversation.record_events([{"at": 2}])
    assert not (await run_turn(conversation, MESSAGE)).stored
    await conversation.end_session()
    assert not await worker.rate_session(session_id, conversation.secret, 4)
    assert await resume_chat(worker, conversation) is None
    await assert_no_trace(store, session_id)


async def test_deletion_concurrent_with_a_commit_leaves_no_trace(store):
    for index in range(8):
        changes = build_changes("owner", 0, 1)
        changes.session.id = session_id = f"s{index}"
        await store.commit_session(changes)
        changes.fence.revision, changes.turns, changes.event_batches = 2, [build_turn(0), build_turn(1)], [[{"at": 1}]]
        changes.notes = [Note(id="n", kind="message", session=session_id, text=MESSAGE)]
        commit = asyncio.create_task(store.commit_session(changes))
        await asyncio.sleep(index / 1000)
        await asyncio.gather(commit, store.delete_session(session_id))
        await assert_no_trace(store, session_id)


async def test_restored_session_replaces_its_tombstone_and_can_be_resumed(open_worker, store):
    old = await start_chat(await open_worker())
    records = await store.list_records()
    await store.delete_session(old.session.id)
    await store.save_records(records)
    await store.add_audio(old.session.id, b"1234")
    assert not (await run_turn(old, "late")).stored
    assert (await run_turn(await resume_chat(await open_worker(), old), "two")).stored
    assert (await get_user_texts(store, old), await store.get_audio_size(old.session.id)) == (["one", "two"], 4)


async def test_repeated_and_stale_commits_change_nothing(store):
    first = build_changes("owner", 0, 1, turns=[build_turn(0, "old")], event_batches=[[{"at": 1}], [{"at": 2}]])
    second = build_changes(
        "owner", 0, 2, turns=[build_turn(0, "new")], event_batches=[*first.event_batches, [{"at": 3}]]
    )
    statuses = [await store.commit_session(changes) for changes in (first, first, second, first)]
    assert statuses == ["accepted", "accepted", "accepted", "superseded"]
    assert [each.text for each in await store.list_turns("s")] == ["new"]
    assert await store.list_events("s") == [{"at": 1}, {"at": 2}, {"at": 3}]


async def test_replaced_text_leaves_the_search_index(store):
    await save_conversation(store, "s", "sofa 4111", "sofa lamp")
    await store.save_turn("s", build_turn(0, "masked"))
    totals = [(await store.list_sessions(SessionFilter(search=word))).total for word in ("4111", "sofa", "masked")]
    assert totals == [0, 1, 1]


async def test_replaced_owner_completes_only_a_turn_that_it_reserved(open_worker, store):
    old = await start_chat(await open_worker())
    reserved, unreserved = (
        build_turn(1, tools=[ToolUse(id=key, name="pay", arguments={}, result=None)]) for key in "ab"
    )
    old.log.reserve_turn(reserved)
    assert await old.writer.try_flush()
    await run_turn(await resume_chat(await open_worker(), old), "two")
    old.log.reserve_turn(unreserved)
    assert not await old.writer.try_flush()
    for each in (reserved, unreserved):
        each.tools[0].result = "paid"
        await old.writer.save_tool_result(each, None)
    assert [use.result for each in await store.list_turns(old.session.id) for use in each.tools] == ["paid"]
    assert await get_user_texts(store, old) == ["one", "two"]


async def test_attached_conversation_alternates_between_workers_and_restarts_after_deletion(open_worker, store):
    workers = [await open_worker(), await open_worker()]

    async def send_message(index, text):
        conversation = await workers[index % 2].attach_conversation("room", channel="teams", has_message=True)
        assert (await run_turn(conversation, text)).stored
        await conversation.detach_client()
        return conversation

    await asyncio.gather(send_message(0, "a"), send_message(1, "a"))
    await send_message(0, "b")
    old = await send_message(1, "c")
    assert await get_user_texts(store, old) == ["a", "a", "b", "c"]

    await store.delete_session(old.session.id)
    new = await send_message(0, "afresh")
    assert not (await run_turn(old, MESSAGE)).stored
    assert (await get_user_texts(store, new), await get_messages(store)) == (["afresh"], [])
    assert len(new.history) == 2


async def test_rating_by_secret_takes_no_ownership_and_survives_later_writes(open_worker, store):
    conversation, other = await start_chat(await open_worker()), await open_worker()
    session_id = conversation.session.id
    assert not await other.rate_session(session_id, "wrong", 1)
    assert not await other.rate_session("unknown", conversation.secret, 1)
    assert await other.rate_session(session_id, conversation.secret, 4)
    assert (await run_turn(conversation, "two")).stored
    await conversation.end_session()
    assert (await store.get_session(session_id)).rating == 4

    async def has_new_analysis():
        analysis = (await store.get_session(session_id)).analysis
        return analysis and "Rated 2 of 5" in analysis.summary

    assert await other.rate_session(session_id, conversation.secret, 2)
    await wait_until(has_new_analysis)
    assert (await store.list_sessions(SessionFilter(rating=2))).total == 1


async def test_analysis_by_another_worker_takes_no_ownership(open_worker, store, monkeypatch):
    conversation = await start_chat(await open_worker())
    monkeypatch.setattr(analysis_scheduler, "SWEEP_INTERVAL_S", 0.05)
    monkeypatch.setattr(analysis_scheduler, "ABANDONED_AFTER", timedelta(0))
    await open_worker()

    async def get_analysis():
        return (await store.get_session(conversation.session.id)).analysis

    await wait_until(get_analysis)
    assert (await run_turn(conversation, "two")).stored


async def test_spool_is_private_and_is_replayed_on_start(open_worker, store, fail_commits, tmp_path):
    conversation = await (await open_worker()).start_conversation()
    with fail_commits():
        assert not (await run_turn(conversation, MESSAGE)).stored
        assert await conversation.writer.flush_durably()
        (path,) = (tmp_path / "first/spool").iterdir()
        assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]
    await asyncio.gather(open_worker(), open_worker())
    assert (await get_user_texts(store, conversation), await get_messages(store)) == ([MESSAGE], [MESSAGE])
    assert list(path.parent.iterdir()) == []


async def test_spool_honours_deletion_and_ownership(open_worker, store, fail_commits, tmp_path):
    worker = await open_worker()
    replaced, deleted = await start_chat(worker), await start_chat(worker)
    await store.delete_session(deleted.session.id)
    await run_turn(await resume_chat(await open_worker("second"), replaced), "two")
    with fail_commits():
        await run_turn(replaced, MESSAGE)
        await run_turn(deleted, f"{MESSAGE}4")
    await open_worker()
    assert (await get_user_texts(store, replaced), await get_user_texts(store, deleted)) == (["one", "two"], [])
    assert await get_messages(store) == [MESSAGE]
    assert list((tmp_path / "first/spool").iterdir()) == []


async def test_write_is_not_durable_if_the_spool_fails_too(open_worker, fail_commits, tmp_path):
    conversation = await start_chat(await open_worker())
    (tmp_path / "first").mkdir()
    (tmp_path / "first/spool").touch()
    with fail_commits():
        await run_turn(conversation, MESSAGE)
        assert not await conversation.writer.flush_durably()


async def test_session_with_a_spoken_turn_is_a_call(open_worker, store):
    conversation = await start_chat(await open_worker())
    reply = conversation.create_response(UserMessage("Delivery?", "voice"))
    reply.commit()
    await read_text(reply)
    await reply.finish_turn()
    await run_turn(conversation, "typed again")
    assert [(await store.list_sessions(SessionFilter(mode=mode))).total for mode in ("voice", "chat")] == [1, 0]


async def test_mongodb_commit_interrupted_after_the_head_is_completed_by_the_next_load(mongo_settings, monkeypatch):
    from crosstalk.store.factory import open_store

    async def crash(*_):
        raise StoreError("the connection was lost")

    async with open_store(mongo_settings) as store:
        with monkeypatch.context() as patch, pytest.raises(StoreError):
            patch.setattr(store, "_apply_changes", crash)
            await store.commit_session(build_changes("owner", 0, 1, turns=[build_turn(0, "one")]))
        assert [each.text for each in (await store.load_session("s", 5)).turns] == ["one"]
