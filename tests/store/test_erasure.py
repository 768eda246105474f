"""No copy of a deleted row stays in a SQLite file or its WAL."""

import asyncio
import random
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import timedelta

import pytest

from crosstalk.store.desk_models import Document, DocumentBody
from crosstalk.store.factory import open_store
from crosstalk.store.models import Session, SessionRecord, get_utc_now
from crosstalk.store.sqlite import erasure
from tests.support.records import build_order, build_turn, save_conversation

NAME_COUNT = 3000


def find_names(directory):
    """Read in another process, because closing the file here would release this process's SQLite locks."""
    content = subprocess.run(["cat", *directory.iterdir()], capture_output=True, check=True).stdout
    return {int(number) for number in re.findall(rb"(?i)zq(\d+)qz", content)}


def check_integrity(directory):
    with closing(sqlite3.connect(directory / "crosstalk.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def generate_texts():
    """Random order and lengths, so that b-tree pages are rebalanced."""
    generator = random.Random(1)
    for number in generator.sample(range(NAME_COUNT), NAME_COUNT):
        yield number, f"{generator.getrandbits(64):x}", f"Zq{number}qz {'x' * generator.randrange(300)}"


async def save_sessions(store):
    """Sessions with an odd number are a month old."""
    records = []
    for number, session_id, text in generate_texts():
        started = get_utc_now() - timedelta(days=30 * (number % 2))
        records.append(
            SessionRecord(session=Session(id=session_id, started=started), turns=[build_turn(0, text, at=started)])
        )
    await store.save_records(records)


@pytest.fixture
def settings(sqlite_settings):
    return sqlite_settings


async def test_expired_sessions_are_erased_from_a_large_file_during_writes(store, settings):
    await save_sessions(store)
    await save_conversation(store, "live")
    await store.add_audio("live", bytes(65 << 20))
    sweep = asyncio.create_task(
        store.delete_expired(get_utc_now() - timedelta(days=1), get_utc_now() - timedelta(days=1))
    )
    turn_count = 0
    while not sweep.done():
        await store.save_turn("live", build_turn(turn_count, f"zq{turn_count * 2 % NAME_COUNT}qz word{turn_count}"))
        turn_count += 1
    assert sweep.result() == NAME_COUNT // 2
    assert find_names(settings.data) == set(range(0, NAME_COUNT, 2))
    assert len(await store.list_turns("live")) == turn_count
    check_integrity(settings.data)


async def test_orders_samples_and_documents_are_erased(store, settings):
    epoch = get_utc_now()
    await store.save_orders(
        [build_order(f"N{n}", name=text, sample=n % 2, created=epoch + timedelta(n)) for n, _, text in generate_texts()]
    )
    await store.save_document(Document(name="a", kind="md", size=1), DocumentBody(text="zq9999qz " * 999, index=b""))
    expected = {*range(0, NAME_COUNT, 2), 9999}
    await store.delete_sample_orders()
    assert find_names(settings.data) == expected
    await store.delete_order("N2")
    assert find_names(settings.data) == expected - {2}
    await store.save_document(Document(name="a", kind="md", size=1), DocumentBody(text="zq8888qz", index=b""))
    assert find_names(settings.data) == expected - {2, 9999} | {8888}
    await store.delete_document("a")
    assert find_names(settings.data) == expected - {2, 9999}
    check_integrity(settings.data)


async def test_erasure_that_a_reader_blocks_is_completed_when_it_ends(store, settings):
    await save_conversation(store, "a", "zq1qz")
    with closing(sqlite3.connect(settings.data / "crosstalk.db")) as reader:
        reader.executescript("BEGIN; SELECT * FROM turns")
        assert await store.delete_session("a")
        assert find_names(settings.data) == {1}
    async with asyncio.timeout(30):
        while await asyncio.to_thread(find_names, settings.data):  # noqa: ASYNC110 - only the file shows it
            await asyncio.sleep(0.1)


async def test_erasure_that_a_crash_and_a_full_disk_prevented_is_completed_by_the_next_command(settings):
    async with open_store(settings) as store:
        await save_sessions(store)
    crash = (
        "import os, sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript("
        "'PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON;"
        "DELETE FROM sessions WHERE active < (SELECT avg(active) FROM sessions)'); os._exit(0)"
    )
    await asyncio.to_thread(subprocess.run, [sys.executable, "-c", crash, settings.data / "crosstalk.db"], check=True)
    limited = ["sh", "-c", 'ulimit -f 100; exec "$@"', "sh", sys.executable, "-I", erasure.__file__]
    result = await asyncio.to_thread(subprocess.run, [*limited, settings.data / "crosstalk.db"], capture_output=True)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    async with open_store(settings):
        pass
    check_integrity(settings.data)
    assert find_names(settings.data) == set(range(0, NAME_COUNT, 2))
