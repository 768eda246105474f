"""Session ownership and spooled writes, with several server processes on one SQLite data directory."""

import asyncio
import os
import sqlite3
from contextlib import closing, suppress

import httpx
import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.openai import ToolCalls
from tests.support.waiting import wait_until

MESSAGE = "Please call me back on 555 0100 123"
TOOL_MODULE = """
import crosstalk

@crosstalk.tool(confirm="I will refund order {number}.")
def refund_order(number: int) -> str:
    with open("runs.txt", "a") as runs:
        runs.write(f"{number}\\n")
    return "It is refunded."
"""


def find_worker(server, caller):
    """Return the worker process that accepted the socket of `caller`."""
    port = caller.socket.local_address[1]
    return next(
        worker
        for worker in server.process.children()
        if any(connection.raddr and connection.raddr.port == port for connection in worker.net_connections())
    )


async def end_session(caller, **fields):
    """Send `end`, wait until the server closes the socket, and return `reason` and `resumable` of `ended`."""
    with suppress(ConnectionClosed):
        await caller.send("end", **fields)
    ended = await caller.expect_message("ended")
    await asyncio.wait_for(caller.socket.wait_closed(), 30)
    return ended["reason"], ended["resumable"]


async def test_takeover_deletion_and_a_killed_workers_message(fakes, tmp_path):
    shared_data = ["--data", str(tmp_path / "data")]
    with (
        fakes.start_server(tmp_path / "first", args=shared_data, data=False) as first,
        fakes.start_server(tmp_path / "second", args=shared_data, data=False) as second,
    ):
        async with first.open_session() as old:
            await old.request_reply("One?")
            resume = {"session": old.ready["session"], "secret": old.ready["secret"]}
            async with second.open_session(resume=resume) as new:
                assert (await old.expect_message("ended"))["reason"] == "replaced"
                assert (await new.request_reply("Two?")).get("stored", True)
                headers = {"Authorization": f"Bearer {first.token}"}
                async with httpx.AsyncClient(headers=headers, trust_env=False, timeout=60) as admin:
                    (await admin.delete(f"{first.url}/api/sessions/{resume['session']}")).raise_for_status()
                assert (await new.expect_message("ended"))["reason"] == "deleted"

        # The client's `end` arrives before the worker's next ownership check.
        async with first.open_session(rate_after=True) as old:
            await old.request_reply("One?")
            resume = {"session": old.ready["session"], "secret": old.ready["secret"]}
            async with second.open_session(resume=resume, rate_after=True) as new:
                assert await end_session(old) == ("replaced", True)
                async with httpx.AsyncClient(headers=headers, trust_env=False, timeout=60) as admin:
                    (await admin.delete(f"{first.url}/api/sessions/{resume['session']}")).raise_for_status()
                assert await end_session(new, rating=4) == ("deleted", False)
        assert first.get_admin_json("/api/sessions")["items"] == []

        async with first.open_session() as caller:
            with closing(sqlite3.connect(tmp_path / "data/crosstalk.db")) as locker:
                locker.execute("BEGIN IMMEDIATE")
                assert (await caller.request_reply(MESSAGE))["stored"] is False
                first.process.kill()
                first.process.wait()
        notes = await wait_until(lambda: second.get_admin_json("/api/notes?kind=message")["items"], interval_s=0.2)
        assert [note["text"] for note in notes] == [MESSAGE]
        await wait_until(lambda: not any((tmp_path / "data/spool").iterdir()))


async def test_confirmation_on_two_workers_runs_the_tool_once(fakes, tmp_path):
    (tmp_path / "refund_tools.py").write_text(TOOL_MODULE)
    settings = 'max_calls = 1\n[dialog]\ntools = ["refund_tools"]'
    with fakes.start_server(tmp_path, settings, args=["--workers", "2"]) as server:
        await server.wait_for_metric("crosstalk_calls_limit", 2)
        async with server.open_session() as old:
            fakes.openai.script += [ToolCalls(("refund_order", {"number": 7}))]
            assert "I will refund order 7" in (await old.request_reply("Refund order 7"))["text"]
            old_worker = find_worker(server, old)
            old_worker.suspend()  # so that the other worker accepts the next connection
            async with server.connect() as new:
                old_worker.resume()
                assert find_worker(server, new) != old_worker
                resume = {"session": old.ready["session"], "secret": old.ready["secret"]}
                await new.send("start", mode="chat", resume=resume)
                await new.expect_message("ready")
                with suppress(ConnectionClosed):
                    await old.send("text", text="yes")
                assert (await new.request_reply("yes"))["stored"]
                await old.expect_message("ended", reason="replaced")
        turns = server.get_admin_json(f"/api/sessions/{resume['session']}")["turns"]
    assert [turn["text"] for turn in turns if turn["role"] == "user"] == ["Refund order 7", "yes"]
    assert turns[-1]["tools"][0]["result"] == "It is refunded."
    assert (tmp_path / "runs.txt").read_text().split() == ["7"]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
async def test_message_pending_at_sigterm_with_a_locked_store_is_stored_at_the_next_start(fakes, tmp_path):
    with fakes.start_server(tmp_path) as server:
        async with server.open_session() as caller:
            await caller.request_reply("One?")
            with closing(sqlite3.connect(server.data / "crosstalk.db")) as locker:
                locker.execute("BEGIN IMMEDIATE")
                reply = await caller.request_reply(MESSAGE)
                assert reply["stored"] is False
                server.process.terminate()
                assert await asyncio.to_thread(server.process.wait) == 0
    with fakes.start_server(tmp_path) as server:
        notes = await wait_until(lambda: server.get_admin_json("/api/notes?kind=message")["items"], interval_s=0.2)
        turns = server.get_admin_json(f"/api/sessions/{caller.ready['session']}")["turns"]
    assert [note["text"] for note in notes] == [MESSAGE]
    assert [turn["text"] for turn in turns[-2:]] == [MESSAGE, reply["text"]]
