"""What a socket's messages and recording take from its session: ownership, language and earlier turns."""

import json

import numpy as np
import pytest

from crosstalk.i18n import get_message
from crosstalk.store.export import read_record
from crosstalk.tasks import run_in_background
from tests.support.hosted import start_hosted_server


@pytest.fixture
async def hosted(tmp_path):
    sections = {"store": {"keep_audio": True}, "server": {"credits_per_hour": 3}}
    async with start_hosted_server(tmp_path, sections=lambda _: sections) as hosted:
        hosted.openai.answer = lambda body: "Noted."
        yield hosted


@pytest.mark.parametrize("mode", ["chat", "voice"])
async def test_replaced_socket_gets_no_error_and_no_final_reply(hosted, mode):
    async with hosted.open_session(mode, persona="talk") as caller:
        await caller.receive_reply()
        await caller.request_reply("One?")
        writer = hosted.app.state.sessions.active[caller.ready["session"]].conversation.writer
        writer._owner = "stale"  # the fence of a worker that has not noticed a takeover
        message_count = len(caller.messages)
        await caller.send("text", text="Two?")
        await caller.expect_message("ended", reason="replaced")
    later_messages = caller.messages[message_count:]
    assert [m for m in later_messages if m["type"] == "error" or (m["type"] == "reply" and m["final"])] == []


async def test_limit_error_is_in_the_language_of_the_session(hosted):
    async with hosted.open_session("chat", persona="talk", language="ja") as caller:
        await caller.receive_reply()
        for _ in range(3):
            await caller.request_reply("こんにちは")
        await caller.send("text", text="こんにちは")
        error = await caller.expect_message("error", code="limit")
    assert error["message"] == get_message("limits.credits", "ja") != get_message("limits.credits", "en")


async def test_secret_announced_in_chat_and_spoken_in_a_call_is_masked_and_silenced(hosted):
    async with hosted.open_session("chat", persona="talk") as caller:
        await caller.receive_reply()
        await caller.request_reply("my password is")
        await caller.send("mode", mode="voice", sample_rate=16000)
        await caller.expect_message("mode")
        async with run_in_background(caller.stream_microphone()):
            caller.queue_speech("tulip77")
            reply = await caller.receive_reply()
        await caller.send("end")
        await caller.expect_message("ended")
    await hosted.wait_until_idle()
    assert reply["text"].startswith(get_message("dialog.no_secrets", "en"))
    record = await read_record(hosted.store, caller.ready["session"])
    assert "[password]" in json.dumps(record.events)
    assert "tulip77" not in record.model_dump_json()
    pcm = b"".join([chunk async for chunk in hosted.store.read_audio(record.session.id)])
    caller_channel, agent_channel = np.frombuffer(pcm, "<i2").reshape(-1, 2).T
    assert (caller_channel.any(), agent_channel.any()) == (False, True)
