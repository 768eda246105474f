"""What the stores do when the process, the disk or the server fails."""

import asyncio
import os
import random
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from datetime import timedelta

import pytest

from crosstalk.config import Settings
from crosstalk.config.sections import StoreSettings
from crosstalk.errors import StoreError
from crosstalk.store.factory import open_store
from crosstalk.store.models import FORMAT_VERSION, Note, get_utc_now
from crosstalk.store.pagination import iterate_orders
from crosstalk.store.queries import SessionFilter
from crosstalk.store.timeouts import STORE_TIMEOUT_S
from tests.support.mongo import MONGO_SKIP_REASON, Mongod, run_replica_set
from tests.support.records import build_order, build_turn, save_conversation

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and file modes")
needs_mongod = pytest.mark.skipif(MONGO_SKIP_REASON is not None, reason=MONGO_SKIP_REASON or "")

WRITER_PROGRAM = """
import asyncio, itertools, sys
from crosstalk.config import Settings
from crosstalk.store.factory import open_store
from tests.support.records import build_order, build_turn

async def main():
    async with open_store(Settings.model_validate_json(sys.argv[1])) as store:
        for i in itertools.count():
            await store.save_turn(sys.argv[2], build_turn(i))
            print(i, flush=True)
            await store.save_orders([build_order(f"N{n}", name=f"{sys.argv[2]} {i}") for n in range(30)])

asyncio.run(main())
"""


def start_writer(settings, name, **options):
    command = [sys.executable, "-c", WRITER_PROGRAM, settings.model_dump_json(include={"data", "store"}), name]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


async def test_killed_workers_lose_no_acknowledged_turn_and_leave_no_partial_import(settings, pytestconfig):
    writers = {name: start_writer(settings, name, cwd=pytestconfig.rootpath) for name in ("a", "b")}
    try:
        for writer in writers.values():
            assert all(writer.stdout.readline() for _ in range(5)), writer.stderr.read()
    finally:
        for writer in writers.values():
            writer.kill()
    async with open_store(settings) as store:
        for name, writer in writers.items():
            reported = 5 + len(writer.stdout.readlines())
            writer.communicate()
            assert [turn.index for turn in await store.list_turns(name)][:reported] == list(range(reported))
        names = [order.name async for order in iterate_orders(store)]
        assert (len(names), len(set(names))) == (30, 1)


@posix_only
async def test_a_full_disk_is_reported_and_leaves_the_store_intact(sqlite_settings, pytestconfig):
    import resource

    writer = start_writer(
        sqlite_settings,
        "a",
        cwd=pytestconfig.rootpath,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000)),
    )
    reported, errors = writer.communicate()
    assert "StoreError: cannot use the store crosstalk.db: the disk is full" in errors
    async with open_store(sqlite_settings) as store:
        assert len(await store.list_turns("a")) == len(reported.split()) > 0
        await store.save_turn("a", build_turn(999))


async def test_a_locked_file_fails_writes_but_not_reads(sqlite_settings, monkeypatch):
    async with open_store(sqlite_settings) as store:
        await save_conversation(store, "s", "hello")
        monkeypatch.setattr("crosstalk.store.sqlite.connection.STORE_TIMEOUT_S", 0.1)
        with closing(sqlite3.connect(sqlite_settings.data / "crosstalk.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(StoreError, match="locked"):
                await store.save_turn("s", build_turn(1))
            assert len(await store.list_turns("s")) == 1


async def test_deleted_words_are_in_no_file(sqlite_settings):
    rng = random.Random(1)
    words = {f"s{i}": [f"w{rng.getrandbits(60):x}" for _ in range(30)] for i in range(150)}
    async with open_store(sqlite_settings) as store:
        for name, session_words in words.items():
            await save_conversation(store, name, " ".join(session_words[:20]), " ".join(session_words[20:27]))
            await store.add_events(name, [{"text": session_words[27]}])
            await store.add_audio(name, session_words[28].encode() * 600)
            await store.save_note(Note(id=name, kind="message", session=name, text=session_words[29]))
        deleted_ids = list(words)[::2]
        for name in deleted_ids:
            await store.delete_session(name)
        on_disk = b"".join(file.read_bytes() for file in sqlite_settings.data.iterdir())
    assert all(word.encode() in on_disk for word in words["s1"])
    assert [word for name in deleted_ids for word in words[name] if word.encode() in on_disk] == []


@posix_only
async def test_the_files_are_private(sqlite_settings):
    async with open_store(sqlite_settings) as store:
        await save_conversation(store, "s", "hello")
        assert not any(path.stat().st_mode & 0o077 for path in (sqlite_settings.data, *sqlite_settings.data.iterdir()))


async def get_open_error(settings):
    with pytest.raises(StoreError) as caught:
        async with open_store(settings):
            pass
    return str(caught.value)


async def test_a_newer_or_foreign_file_is_refused(sqlite_settings):
    sqlite_settings.data.mkdir()
    file = sqlite_settings.data / "crosstalk.db"
    with closing(sqlite3.connect(file)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    assert f"format {FORMAT_VERSION + 1}" in await get_open_error(sqlite_settings)
    file.write_text("something else entirely, and long enough to have a header" * 9)
    assert "not a Crosstalk database" in await get_open_error(sqlite_settings)


async def test_a_newer_mongodb_is_refused(mongo_settings, mongo_database):
    async with open_store(mongo_settings):
        mongo_database.singles.update_one({"_id": "format"}, {"$set": {"value": FORMAT_VERSION + 1}})
    assert f"format {FORMAT_VERSION + 1}" in await get_open_error(mongo_settings)


@pytest.mark.parametrize(("password", "cause"), [("hunter2", "password was refused"), ("hunter2/@:", "not a usable")])
async def test_a_connection_error_omits_the_password(mongod, password, cause):
    message = await get_open_error(
        Settings(store=StoreSettings(url=f"mongodb://desk:{password}@{mongod.host}/crosstalk"))
    )
    assert cause in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("failing_command", "saved_count"), [("findAndModify", 0), ("aggregate", 1500)], ids=["staged", "committed"]
)
async def test_an_interrupted_import_is_atomic(mongod, mongo_settings, mongo_database, failing_command, saved_count):
    async with open_store(mongo_settings) as store:
        # An import takes its revision by findAndModify, then merges each part by aggregate.
        mode = {"skip": 1} if saved_count else "alwaysOn"
        mongod.run_command(
            "configureFailPoint", "failCommand", mode=mode, data={"failCommands": [failing_command], "errorCode": 8}
        )
        try:
            outcome = await asyncio.gather(
                store.save_orders([build_order(f"N{i}") for i in range(1500)]), return_exceptions=True
            )
        finally:
            mongod.run_command("configureFailPoint", "failCommand", mode="off")
        assert isinstance(outcome[0], StoreError) == (not saved_count)
        assert bool(await store.get_order("N1499")) == bool(saved_count)
        assert (await store.list_orders()).total == saved_count
        await store.delete_expired(None, get_utc_now() + timedelta(days=1))
        assert mongo_database.staged_orders.count_documents({}) == 0


@pytest.mark.parametrize("slow_command", ["insert", "aggregate", "delete"])
async def test_an_import_outlasts_the_operation_timeout(mongod, mongo_settings, mongo_database, slow_command):
    async with open_store(mongo_settings) as store:
        delay_ms = int(1000 * STORE_TIMEOUT_S) + 700  # the driver checks its timeout every 500 ms
        fail_point = {"failCommands": [slow_command], "blockConnection": True, "blockTimeMS": delay_ms}
        mongod.run_command("configureFailPoint", "failCommand", mode={"times": 1}, data=fail_point)
        await store.save_orders([build_order("N1"), build_order("N2")])
    assert mongo_database.orders.count_documents({}) == 2
    assert mongo_database.imports.count_documents({}) == 0


async def test_a_full_mongodb_disk_is_reported_and_loses_no_saved_turn(mongod, mongo_settings):
    async with open_store(mongo_settings) as store:
        await save_conversation(store, "s", "hello")
        fail_point = {"failCommands": ["update", "findAndModify"], "errorCode": 14031}
        mongod.run_command("configureFailPoint", "failCommand", mode={"times": 1}, data=fail_point)
        with pytest.raises(StoreError, match="its disk is full"):
            await store.save_turn("s", build_turn(1))
        assert len(await store.list_turns("s")) == 1


@needs_mongod
async def test_a_server_that_is_not_mongodb_is_refused(monkeypatch):
    def send_http_error(_, writer):
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        writer.close()

    monkeypatch.setattr("crosstalk.store.mongodb.connection.STORE_TIMEOUT_S", 0.3)
    async with await asyncio.start_server(send_http_error, "127.0.0.1", 0) as other:
        host = f"127.0.0.1:{other.sockets[0].getsockname()[1]}"
        assert f"cannot use MongoDB at {host}" in await get_open_error(
            Settings(store=StoreSettings(url=f"mongodb://{host}"))
        )


async def retry_write(write):
    """Call `write` until it does not raise `StoreError`, and return its result."""
    async with asyncio.timeout(200):
        while True:
            with suppress(StoreError):
                return await write()
            await asyncio.sleep(0.1)


@posix_only
@needs_mongod
async def test_a_hung_or_killed_server_is_reported_and_then_reconnected(tmp_path):
    with Mongod(tmp_path) as server:
        async with open_store(Settings(store=StoreSettings(url=server.get_url()))) as store:
            await save_conversation(store, "s", "hello")
            server.process.send_signal(signal.SIGSTOP)
            with pytest.raises(StoreError, match=f"MongoDB at {server.host}: it (did not answer|is not answering)"):
                await store.list_turns("s")
            server.kill()
            with pytest.raises(StoreError, match=r"not answering|connection was lost"):
                await store.save_turn("s", build_turn(1))
            await asyncio.to_thread(server.start)
            await retry_write(lambda: store.save_turn("s", build_turn(1)))
            assert len(await store.list_turns("s")) == 2


@needs_mongod
async def test_a_standalone_server_acknowledges_only_journaled_writes(tmp_path):
    with Mongod(tmp_path) as server:
        async with open_store(Settings(store=StoreSettings(url=server.get_url()))) as store:
            server.run_command("configureFailPoint", "pauseJournalFlusherBeforeFlush", mode="alwaysOn")
            server.run_command("waitForFailPoint", "pauseJournalFlusherBeforeFlush", timesEntered=1, maxTimeMS=60_000)
            with pytest.raises(StoreError, match="did not answer in time"):
                await store.save_turn("s", build_turn(0))


@needs_mongod
async def test_killing_the_primary_loses_no_acknowledged_turn(tmp_path):
    with run_replica_set(tmp_path) as (url, members):
        async with open_store(Settings(store=StoreSettings(url=url))) as store:
            for index in range(10):
                await retry_write(lambda index=index: store.save_turn("s", build_turn(index)))
                if index == 5:
                    next(member for member in members if member.run_command("hello")["isWritablePrimary"]).kill()
            await retry_write(lambda: store.save_orders([build_order()]))
            assert [turn.index for turn in await store.list_turns("s")] == list(range(10))
            assert (await store.list_orders()).total == 1


async def test_a_missing_mongodb_index_is_created_on_open(mongo_settings, mongo_database):
    async with open_store(mongo_settings) as store:
        await save_conversation(store, "s", "hello", rating=4)
        mongo_database.sessions.drop_index("filtered")
        mongo_database.singles.replace_one({"_id": "format"}, {"value": 1})
    async with open_store(mongo_settings) as store:
        assert (await store.list_sessions(SessionFilter(rating=4))).total == 1
