"""The lifecycle of a session on `/ws`."""

import httpx
import pytest
from websockets.exceptions import ConnectionClosedOK

from tests.support.openai import Fault
from tests.support.tones import create_silence
from tests.support.waiting import wait_until


def find_stored_session(server, caller):
    return next(
        (s for s in server.get_admin_json("/api/sessions")["items"] if s["id"] == caller.ready["session"]), None
    )


def get_credentials(caller):
    return {"session": caller.ready["session"], "secret": caller.ready["secret"]}


async def test_a_chat_reply_streams_and_ends_with_one_final(server):
    async with server.open_session() as caller:
        caller.messages.clear()
        final = await caller.request_reply("What do you sell?")
    assert final["text"] == "Thank you for asking."
    assert [message["final"] for message in caller.messages][:1] == [False]
    assert all(final["text"].startswith(message["text"].strip()) for message in caller.messages)


async def test_messages_sent_together_are_each_answered(server):
    async with server.open_session() as caller:
        for text in ("First question?", "/history"):
            await caller.send("text", text=text)
        assert (await caller.receive_reply())["text"] == "Thank you for asking."
        assert "First question?" in (await caller.receive_reply())["text"]


@pytest.mark.parametrize("rate", [8000, 44100])
async def test_speech_gets_a_spoken_reply(server, fakes, rate):
    tones = fakes.deepgram.tones
    async with server.open_session("voice", sample_rate=rate) as caller:
        await caller.send("text", text="/clearhistory")  # interrupts the long greeting
        await caller.receive_reply()
        caller.audio.clear()
        await caller.stream_audio(
            create_silence(0.4, rate) + tones.encode_text("what do you sell", rate) + create_silence(1, rate), rate
        )
        assert (await caller.expect_message("transcript", final=True))["text"].lower().startswith("what do")
        await caller.expect_message("reply", final=True, text="Thank you for asking.")
    assert " ".join(tones.decode_words(bytes(caller.audio), rate)).endswith("for asking.")


async def test_mode_switch_keeps_the_history(server):
    async with server.open_session() as caller:
        await caller.request_reply("Typed in chat?")
        await caller.send("mode", mode="voice")
        await caller.expect_message("mode", mode="voice")
        await caller.request_reply("Typed in a call?")
        assert caller.audio
        await caller.send("mode", mode="chat")
        await caller.expect_message("mode", mode="chat")
        history = (await caller.request_reply("/history"))["text"]
    assert history.index("Typed in chat?") < history.index("Typed in a call?")


async def test_resume_with_the_secret_replaces_the_old_socket(server):
    async with server.open_session() as first:
        await first.request_reply("Before the drop?")
        async with server.open_session(resume=get_credentials(first)) as second:
            assert second.ready["session"] == first.ready["session"]
            assert [turn["text"] for turn in second.ready["history"]][1:] == [
                "Before the drop?",
                "Thank you for asking.",
            ]
            assert not {"sentiment", "tools"} & set(second.ready["history"][1])
            await first.expect_message("ended", reason="replaced")
            assert "Before the drop?" in (await second.request_reply("/history"))["text"]


@pytest.mark.parametrize("secret", ["", "wrong", "ünicode", None])
async def test_resume_with_a_wrong_secret_fails_and_does_not_affect_the_session(server, secret):
    async with server.open_session() as owner, server.connect() as other_client:
        await owner.request_reply("Something private?")
        await other_client.send("start", mode="chat", resume=get_credentials(owner) | {"secret": secret})
        await other_client.expect_message("error")
        assert "private" not in str(other_client.messages)
        assert (await owner.request_reply("Still there?"))["text"]


async def test_end_stores_the_rating_and_closes_the_socket(server):
    async with server.open_session() as caller:
        await caller.request_reply("A question?")
        await caller.send("end", rating=4)
        await caller.expect_message("ended", reason="end", resumable=False)
        with pytest.raises(ConnectionClosedOK):
            await caller.socket.recv()
    assert find_stored_session(server, caller)["rating"] == 4
    async with server.connect() as resumed:
        await resumed.send("start", mode="chat", resume=get_credentials(caller))
        await resumed.expect_message("error", code="unknown_session")


async def test_a_rating_may_follow_the_end(server):
    async with server.open_session(rate_after=True) as caller:
        await caller.request_reply("A question?")
        await caller.send("end")
        await caller.expect_message("ended")
        await caller.send("text", text="One more thing")
        assert (await caller.expect_message("error"))["message"] == "The session has ended."
        await caller.send("end", rating=5)
        await caller.socket.wait_closed()
    assert find_stored_session(server, caller)["rating"] == 5


async def test_message_sent_just_before_disconnect_is_find_stored_session(server):
    async with server.open_session() as caller:
        await caller.send("text", text="Last words?")
    async with server.open_session(resume=get_credentials(caller)) as resumed:
        assert [turn["text"] for turn in resumed.ready["history"]][1:] == ["Last words?", "Thank you for asking."]


def post_rating(server, client_address=None, **body):
    headers = {"X-Forwarded-For": client_address} if client_address else {}
    return httpx.post(f"{server.url}/rating", json=body, headers=headers, trust_env=False, timeout=60)


async def test_rating_route_needs_only_the_credentials_and_names_invalid_fields(server):
    async with server.open_session() as caller:
        await caller.request_reply("A question?")
        await caller.send("end")
        await caller.socket.wait_closed()
    credentials = get_credentials(caller)
    assert post_rating(server, **credentials | {"secret": "wrong"}, rating=1).status_code == 404
    assert post_rating(server, **credentials | {"secret": "x" * 2000}, rating=1).status_code == 413
    for fields, name in [({"rating": 6}, "rating"), ({"rating": True}, "rating"), ({"rating": 1, "star": 1}, "star")]:
        response = post_rating(server, **credentials, **fields)
        assert (response.status_code, response.json()["detail"].partition(":")[0]) == (400, name)
    assert find_stored_session(server, caller)["rating"] is None
    assert post_rating(server, **credentials, rating=2).status_code == 204
    assert find_stored_session(server, caller)["rating"] == 2


async def test_rating_requests_are_rate_limited_by_client(server):
    async with httpx.AsyncClient(headers={"X-Forwarded-For": "203.0.113.50"}, trust_env=False, timeout=60) as client:
        statuses = {(await client.post(f"{server.url}/rating")).status_code for _ in range(60)}
    assert statuses == {400, 429}
    assert post_rating(server, "203.0.113.51").status_code == 400


@pytest.mark.parametrize("mode", ["chat", "voice"])
async def test_messages_are_deduplicated_by_id_and_not_by_text(server, mode):
    async with server.open_session(mode) as first:
        await first.send("text", text="Same words?", id="a")
        await first.expect_message("reply", ack="a")
    async with server.open_session(resume=get_credentials(first)) as second:
        assert [turn["message_id"] for turn in second.ready["history"] if turn["role"] == "user"] == ["a"]
        for message_id in "abb":
            await second.send("text", text="Same words?", id=message_id)
        assert (await second.receive_reply())["ack"] == "b"
        assert (await second.request_reply("/history"))["text"].count("Same words?") == 2


async def test_delayed_reply_is_preceded_by_a_waiting_notice(server, fakes):
    async with server.open_session(persona="talk") as caller:
        fakes.openai.script += [Fault("hang")]
        await caller.send("text", text="A slow question?")
        notice = await caller.expect_message("reply", waiting=True, final=False)
        assert notice["text"] not in (await caller.receive_reply())["text"]


async def test_abandoned_replies_are_cancelled_and_a_resume_answers_the_stored_messages(server, fakes, monkeypatch):
    questions = [f"Abandoned question {index}?" for index in range(3)]
    monkeypatch.setattr(fakes.openai, "token_pause_s", 0.1)

    def find_requests():
        requests = fakes.openai.requests
        return [request for request in requests if request.body.get("stream") and questions[0] in str(request.body)]

    async with server.open_session(persona="talk") as first:
        fakes.openai.script += ["An endless answer. " * 500]
        for question in questions:
            await first.send("text", text=question)
        await first.expect_message("reply", final=False)
    async with server.open_session(resume=get_credentials(first)) as second:
        assert [turn["text"] for turn in second.ready["history"]][1:] == questions
        assert second.ready["reply_pending"]
        assert (await second.receive_reply())["text"] == "Thank you for asking."
    abandoned_request, _ = find_requests()
    await wait_until(lambda: abandoned_request.abandoned)
    async with server.open_session(resume=get_credentials(first)) as third:
        assert [turn["text"] for turn in third.ready["history"]][1:] == [*questions, "Thank you for asking."]
        assert not third.ready["reply_pending"]


async def test_session_without_a_user_turn_is_not_find_stored_session(server):
    async with server.open_session() as caller:
        await caller.send("end", rating=1)
        await caller.socket.wait_closed()
    assert find_stored_session(server, caller) is None


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ({"mode": "video"}, "mode"),
        ({"mode": "voice", "sample_rate": 96000}, "sample_rate"),
        ({"mode": "voice", "voice": "nobody"}, "voice"),
        ({"mode": "chat", "persona": "../desk"}, "persona"),
    ],
)
async def test_invalid_start_names_the_field_and_can_be_retried(server, start, cause):
    async with server.connect() as caller:
        await caller.send("start", **start)
        assert cause in (await caller.expect_message("error"))["message"]
        await caller.send("start", mode="chat")
        await caller.expect_message("ready")
