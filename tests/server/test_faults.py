"""Failures of providers, the disk, clients and the process, as seen by the caller and in the log."""

import asyncio
import json
import socket
import sys
from contextlib import suppress

import psutil
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode

from tests.support.openai import Fault

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def get_warnings(server, caller):
    lines = server.log.read_text().splitlines()
    return [line for line in lines if caller.ready["session"] in line and " INFO " not in line]


async def test_stt_auth_failure_is_spoken_and_logged_once_without_the_key(server, fakes):
    fakes.deepgram.stt_faults += [401]
    async with server.open_session("voice") as caller:
        await caller.expect_message("reply", final=True, interrupted=False)
        assert any("cannot hear" in message.get("message", "") for message in caller.messages)
        assert caller.audio
    assert len(get_warnings(server, caller)) == 1
    assert "deepgram-key" not in server.log.read_text() + json.dumps(caller.messages)


async def test_llm_failure_is_reported_and_the_next_question_is_answered(server, fakes):
    async with server.open_session() as caller:
        fakes.openai.script += [Fault(401)]
        assert (await caller.request_reply("A question?"))["text"] not in ("", "Thank you for asking.")
        assert (await caller.request_reply("Once more?"))["text"] == "Thank you for asking."
    assert len(get_warnings(server, caller)) == 1
    assert "openai-key" not in server.log.read_text() + json.dumps(caller.messages)
    assert "crosstalk_provider_errors_total{" in server.get_metrics()


@pytest.mark.parametrize(
    ("first_frame", "repeated_frame"),
    [(b"", b"\x89\x80"), (b"", b"\x8a\x80"), (b"\x01\x80\0\0\0\0", b"\x00\x80")],
    ids=["ping", "pong", "continuation"],
)
async def test_control_frame_flood_aborts_the_connection(server, first_frame, repeated_frame):
    """The limit overrides uvicorn's frame handlers, so this fails if uvicorn renames or bypasses one."""
    async with server.open_session() as flooder:
        flooder.socket.transport.write(first_frame + 3000 * (repeated_frame + bytes(4)))  # a zero masking key
        with pytest.raises(ConnectionClosed):
            await flooder.expect_message("nothing")
        assert flooder.socket.close_code == CloseCode.ABNORMAL_CLOSURE


@linux_only
async def test_client_that_stops_reading_is_disconnected(server):
    def is_connected():
        return any(
            connection.raddr and connection.raddr.port == port for connection in server.process.net_connections()
        )

    async with server.open_session() as other:
        with suppress(ConnectionClosed):
            async with server.open_session() as stalled:
                await stalled.request_reply("A long question " * 240)
                stalled.socket.transport.pause_reading()
                stalled.socket.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
                port = stalled.socket.local_address[1]
                while "stopped reading" not in server.log.read_text() and is_connected():
                    for _ in range(5):
                        await stalled.send("text", text="/history")
                    await asyncio.sleep(0.02)
                assert (await other.request_reply("Still there?"))["text"]
                while is_connected():  # noqa: ASYNC110
                    await asyncio.sleep(0.5)
                stalled.socket.transport.abort()


@linux_only
async def test_full_disk_and_sigkill_lose_no_turn_reported_as_stored(fakes, tmp_path):
    with fakes.start_server(tmp_path, "own_networks = []") as server:
        async with server.open_session() as caller:
            await caller.request_reply("Before the disk filled?")
            server.process.rlimit(psutil.RLIMIT_FSIZE, (4096, psutil.RLIM_INFINITY))  # the log is smaller
            for message in ({"type": "text", "text": "While it was full?"}, {"type": "mode", "mode": "voice"}):
                await caller.send(**message)
                await caller.expect_message("error", code="failed")
            server.process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
            await caller.request_reply("Just before the kill?")
            server.process.kill()
        assert len(get_warnings(server, caller)) == 1
    with fakes.start_server(tmp_path) as server:
        resume = {"session": caller.ready["session"], "secret": caller.ready["secret"]}
        async with server.open_session(resume=resume) as resumed:
            assert [turn["text"] for turn in resumed.ready["history"]][1:] == [
                "Before the disk filled?",
                "Thank you for asking.",
                "Just before the kill?",
                "Thank you for asking.",
            ]
            await resumed.request_reply("Before it filled again?")
            server.process.rlimit(psutil.RLIMIT_FSIZE, (4096, psutil.RLIM_INFINITY))
            assert (await resumed.request_reply("Is this answered all the same?"))["stored"] is False
            assert resumed.messages[-2]["code"] == "unsaved"
