"""Both stores behave the same when they save, query and delete sessions."""

import random
from datetime import timedelta

import pytest

from crosstalk.store import queries
from crosstalk.store.factory import open_store
from crosstalk.store.models import Analysis, Note, Session, SessionRecord, Source, Timings, ToolUse, get_utc_now
from crosstalk.store.queries import SessionFilter
from crosstalk.turns.transcript import Word
from tests.support.records import build_turn, save_conversation

DAY = timedelta(days=1)


def set_search_thresholds(monkeypatch, store, match_count, partition_size=10_000):
    """Make a search change its query plan at `match_count` matches."""
    module = store.list_sessions.__module__
    monkeypatch.setattr(f"{module}.COMMON_TERM_MATCH_COUNT", match_count)
    if "mongodb" in module:
        monkeypatch.setattr(f"{module}._MAX_SORTED_MATCHES", match_count)
        monkeypatch.setattr(f"{module}._PARTITION_SIZE", partition_size)


async def find_session_ids(store, **conditions):
    return [session.id for session in (await store.list_sessions(SessionFilter(**conditions))).items]


async def test_a_session_round_trips(store):
    session = await save_conversation(store, "s", state={"$set": {"a.b": [1, None, 2**70]}})
    spoken_turn = build_turn(
        1,
        "It ships —",
        words=[Word(speaker="agent", text="It", start=0.1, end=0.3)],
        cut=True,
        sources=[Source(source="a.md", title="A", text="\0")],
        tools=[ToolUse(id="1", name="look", arguments={"$ne": 1}, result=None)],
        timings=Timings(gap_ms=412.5),
    )
    await store.save_turn("s", spoken_turn)
    await store.add_events("s", [{"at": 1}, {"at": 2}])
    await store.add_events("s", [{"at": 3}])
    assert await store.get_session("s") == session
    assert await store.list_turns("s") == [spoken_turn]
    assert await store.list_events("s") == [{"at": 1}, {"at": 2}, {"at": 3}]
    assert await store.get_session("other") is None


async def test_saving_a_turn_again_replaces_it(store):
    await save_conversation(store, "s", "one", "two", "three")
    await store.save_turn("s", build_turn(0, "one", sentiment="positive"))
    assert [turn.sentiment for turn in await store.list_turns("s")] == ["positive", None, None]
    assert [turn.text for turn in await store.list_turns("s", last_count=2)] == ["two", "three"]
    assert await store.list_turns("s", last_count=0) == []


async def test_audio_is_read_in_order(store):
    chunks = [bytes([i]) * 8 for i in range(40)]
    for chunk in chunks:
        await store.add_audio("s", chunk)
    assert [chunk async for chunk in store.read_audio("s")] == chunks
    assert (await store.get_audio_size("s"), await store.get_audio_size("other")) == (320, 0)


async def test_sessions_are_listed_newest_first_in_pages(store):
    for age in range(5):
        await save_conversation(store, f"s{age}", started=get_utc_now() - age * DAY)
    page = await store.list_sessions(offset=1, limit=2)
    assert ([s.id for s in page.items], page.total, page.more) == (["s1", "s2"], 5, False)


async def test_filters_combine(store):
    await save_conversation(store, "a", "sofa", mode="voice", rating=5, started=get_utc_now() - 3 * DAY)
    await save_conversation(
        store, "b", "sofa", channel="teams", analysis=Analysis(summary="", inquiry="order", resolved=False)
    )
    assert await find_session_ids(store, mode="voice", rating=5) == ["a"]
    assert await find_session_ids(store, inquiry="order", resolved=False, channel="teams") == ["b"]
    assert await find_session_ids(store, search="sofa", since=get_utc_now() - DAY) == ["b"]
    assert await find_session_ids(store, until=get_utc_now() - DAY) == ["a"]
    assert await find_session_ids(store, mode="voice", resolved=False) == []


@pytest.mark.parametrize("threshold", [1, 1000], ids=["common words", "rare words"])
async def test_search_finds_words_in_any_turn_and_language(store, monkeypatch, threshold):
    set_search_thresholds(monkeypatch, store, threshold)
    await save_conversation(store, "k3x9", "Is the Café table in stock?", "Delivery takes two days.")
    await save_conversation(
        store, "ja", "ソファの配送料はいくら", analysis=Analysis(summary="Refund", inquiry="other", resolved=True)
    )
    for search in ("cafe", "TABLE deliv", "k3x", "ＣＡＦＥ"):
        assert await find_session_ids(store, search=search) == ["k3x9"], search
    for search in ("配送", "配送料", "料", "ら", "ｿﾌｧ", "refund"):
        assert await find_session_ids(store, search=search) == ["ja"], search
    for search in ("table 配送", "送配", "%", ".*", '{"$ne": null}', "' OR 1=1 --", "\0"):
        assert await find_session_ids(store, search=search) == [], search


async def test_a_search_reports_a_truncated_count(store, monkeypatch):
    monkeypatch.setattr(f"{store.list_sessions.__module__}.SEARCH_COUNT_LIMIT", 2)
    for name in "abc":
        await save_conversation(store, name, "sofa")
    page = await store.list_sessions(SessionFilter(search="sofa"), limit=1)
    assert (page.total, page.more) == (2, True)


async def test_a_search_for_common_words_pages_through_a_long_store_in_order(store, monkeypatch):
    set_search_thresholds(monkeypatch, store, 1, partition_size=2)
    start = get_utc_now()
    for i in range(12):  # they begin in pairs, and one of each pair matches
        await save_conversation(store, f"s{i}", "sofa" if i % 2 else "sofa lamp", started=start - i // 2 * DAY)
    page = await store.list_sessions(SessionFilter(search="sofa lamp"), offset=1, limit=4)
    assert ([session.id for session in page.items], page.total) == (["s2", "s4", "s6", "s8"], 6)


async def test_counts_cover_one_period_and_only_spoken_replies(store):
    await save_conversation(store, "old", "hi", "hello", mode="voice", started=get_utc_now() - 3 * DAY)
    await save_conversation(store, "chat", "hi", "hello", rating=4)
    await save_conversation(store, "call", "hi", mode="voice")
    await store.save_turn("call", build_turn(1, mode="voice", cut=True, timings=Timings(gap_ms=420)))
    counts = await store.count_activity(get_utc_now() - DAY, get_utc_now() + DAY)
    assert sorted(counts.sessions) == [("chat", 4, None, 1), ("voice", None, None, 1)]
    assert counts.replies == [(420 // queries.GAP_STEP_MS, True, 1)]


async def test_idle_sessions_without_an_analysis_are_found(store):
    old = get_utc_now() - 2 * DAY
    await save_conversation(store, "dropped", "hi", started=old)
    await save_conversation(
        store, "reviewed", "hi", started=old, analysis=Analysis(summary="", inquiry="other", resolved=None)
    )
    await save_conversation(store, "going on", "hi", started=old)
    await store.save_turn("going on", build_turn(1))
    assert await store.list_unanalyzed_session_ids(get_utc_now() - DAY) == ["dropped"]


async def test_deleting_a_session_removes_only_its_own_parts(store):
    for name in ("gone", "kept"):
        await save_conversation(store, name, "sofa")
        await store.add_events(name, [{"at": 1}])
        await store.add_audio(name, b"1234")
        await store.save_note(Note(id=name, kind="message", session=name, text="call me"))
    assert await store.delete_session("gone")
    assert not await store.delete_session("gone")
    assert (await store.list_turns("gone"), await store.list_events("gone"), await store.get_audio_size("gone")) == (
        [],
        [],
        0,
    )
    assert [note.id for note in (await store.list_notes()).items] == ["kept"]
    assert await find_session_ids(store, search="sofa") == ["kept"]
    assert (len(await store.list_turns("kept")), await store.get_audio_size("kept")) == (1, 4)


async def test_retention_is_measured_from_the_last_turn(store, settings):
    await save_conversation(store, "old", "hi", started=get_utc_now() - 9 * DAY)
    await save_conversation(store, "long", "hi", started=get_utc_now() - 9 * DAY)
    await store.save_turn("long", build_turn(1))
    settings.store.retention_days = 7
    async with open_store(settings):
        assert await find_session_ids(store) == ["long"]
        assert await store.list_turns("old") == []


async def test_orphaned_parts_are_hidden_and_then_deleted(store):
    await store.add_audio("silent", b"1234")
    await store.add_events("early", [{"at": 1}])
    await store.save_session(Session(id="early"))
    assert await find_session_ids(store) == [record.session.id for record in await store.list_records()] == ["early"]
    assert await store.delete_expired(None, get_utc_now() - DAY) == 0
    assert await store.delete_expired(None, get_utc_now() + DAY) == 1
    assert (await store.get_audio_size("silent"), await store.list_events("early")) == (0, [{"at": 1}])


async def test_a_batch_of_events_that_was_written_twice_is_read_once(store):
    first, second = ([{"type": "Tick", "at": at}] for at in (1, 2))
    for batch in (first, first, second):
        await store.add_events("s", batch)
    assert await store.list_events("s") == first + second


async def test_an_event_log_larger_than_one_row_is_restored_intact(store):
    events = [{"at": at, "text": "word " * 200} for at in range(17_000)]
    await store.save_records([SessionRecord(session=Session(id="s"), events=events)])
    assert (await store.list_records())[0].events == events


@pytest.mark.parametrize("threshold", [3, 1000], ids=["many matches", "few matches"])
async def test_random_filters_and_searches_match_a_linear_scan(store, monkeypatch, threshold):
    set_search_thresholds(monkeypatch, store, threshold)
    rng, words = random.Random(0), ["sofa", "lamp", "rug", "stool"]
    choices = {"mode": ["voice", "chat"], "channel": ["web", "phone", "teams", "terminal"], "rating": [None, 1, 5]}
    records = [
        SessionRecord(
            session=Session(
                id=f"s{age}", started=get_utc_now() - age * DAY, **{k: rng.choice(v) for k, v in choices.items()}
            ),
            turns=[build_turn(0, " ".join(rng.choices(words, [20, 8, 2, 1], k=3)))],
        )
        for age in range(60)
    ]
    await store.save_records(records)
    for _ in range(60):
        conditions = {name: value for name, values in choices.items() if (value := rng.choice([None, *values]))}
        conditions = dict(rng.sample(sorted(conditions.items()), min(len(conditions), rng.randrange(3))))
        search_words, offset = rng.sample(words, rng.randrange(3)), rng.randrange(4)
        matches = [
            record.session.id
            for record in records
            if conditions.items() <= record.session.model_dump(include=set(choices)).items()
            and set(search_words) <= set(record.turns[0].text.split())
        ]
        page = await store.list_sessions(
            SessionFilter(search=" ".join(search_words), **conditions), offset=offset, limit=5
        )
        assert ([session.id for session in page.items], page.total) == (matches[offset : offset + 5], len(matches))
