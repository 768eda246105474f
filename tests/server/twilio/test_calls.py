"""Telephone calls from a fake Twilio client."""

import asyncio
import base64
from contextlib import asynccontextmanager

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus

from crosstalk.server.twilio.caller_id import WITHHELD_CLIENT_COUNT, get_client_key
from crosstalk.server.twilio.transport import DtmfCollector, MulawCodec, TwilioTransport
from crosstalk.voice.transport import ClearAudio
from tests.support.twilio import AUTH_TOKEN, PUBLIC_URL, FakeTwilio, compute_signature
from tests.support.waiting import wait_until

STREAM_URL = PUBLIC_URL.replace("http", "ws") + "/phone/stream"
TRANSFER_NUMBER, SHARED_KEY = "+15555550199", "shared-key-for-tests"
LONG_REPLY = " ".join(f"fact{letter}" for letter in "abcdefghijklmnopqrstuvwxyz") + "."


@pytest.fixture
def start_phone_server(start_app):
    @asynccontextmanager
    async def start_phone_server(token=AUTH_TOKEN, **server):
        sections = {"server": {"public_url": PUBLIC_URL} | server, "phone": {"transfer_to": "+1 (555) 555-0199"}}
        async with start_app({"twilio_auth_token": token, "twilio_shared_key": SHARED_KEY}, **sections) as hosted:
            yield hosted, FakeTwilio(hosted.url)

    return start_phone_server


def get_played_words(hosted, call):
    return hosted.deepgram.tones.decode_words(call.played_audio, 8000)


async def wait_for_word(hosted, call, word):
    async with asyncio.timeout(60):
        while word not in get_played_words(hosted, call):  # noqa: ASYNC110
            await asyncio.sleep(0.1)


async def load_only_session(hosted):
    await wait_until(lambda: not hosted.app.state.admission.calls.active_count)
    (session,) = (await hosted.store.list_sessions()).items
    return session, await hosted.store.list_turns(session.id)


async def test_barge_in_stores_only_the_played_words(start_phone_server):
    async with start_phone_server() as (hosted, twilio):
        hosted.openai.script += [LONG_REPLY, "Certainly."]
        encode_text = hosted.deepgram.tones.encode_text
        async with twilio.place_call("?persona=talk", delay_s=0.6) as call:
            await wait_until(lambda: call.played_audio)
            call.queue_speech(encode_text("wait can you tell me about lamps?", 8000))
            await wait_for_word(hosted, call, "factc")
            call.queue_speech(encode_text("wait stop that please", 8000))
            await wait_for_word(hosted, call, "Certainly.")
            await call.send_event("stop")
            session, turns = await load_only_session(hosted)
    played_words = [word for word in get_played_words(hosted, call) if word.startswith("fact")]
    question, answer, interruption = turns[1:4]
    assert (session.channel, session.persona, session.ended is not None) == ("phone", "talk", True)
    assert (question.text, interruption.text) == ("wait can you tell me about lamps?", "wait stop that please")
    assert call.clear_count and answer.cut
    assert abs(len(answer.text.split()) - len(played_words)) <= 1 < 26 - len(played_words)


async def test_dtmf_digits_form_one_turn_and_a_handoff_request_transfers_the_call(start_phone_server):
    async with start_phone_server() as (hosted, twilio), twilio.place_call() as call:
        hosted.openai.answer = lambda body: "Noted."
        await call.socket.send("not JSON")
        await call.send_event("media", media={"payload": "!"})
        await call.press_keys("99*4821#")
        await wait_for_word(hosted, call, "Noted.")
        call.queue_speech(hosted.deepgram.tones.encode_text("I want to speak to a person", 8000))
        assert await call.fetch_next_twiml() == [("Dial", TRANSFER_NUMBER)]
        _, turns = await load_only_session(hosted)
    assert next(turn.text for turn in turns if turn.role == "user") == "4821"
    assert get_played_words(hosted, call)[-1] == turns[-1].text.split()[-1]


async def request_transfer(hosted, call):
    """Ask for a person, and return the `Dial` verb."""
    await wait_until(lambda: call.played_audio)
    call.queue_speech(hosted.deepgram.tones.encode_text("I want to speak to a person", 8000))
    await call.fetch_next_twiml()
    return call.next_twiml.find("Dial")


async def test_unanswered_transfer_returns_to_the_agent_for_a_message(start_phone_server):
    async with start_phone_server() as (hosted, twilio):
        async with twilio.place_call(caller="+12025550143") as call:
            dial = await request_transfer(hosted, call)
        assert dial.get("callerId") is None
        answered = await twilio.post_webhook(dial.get("action"), call.fields | {"DialCallStatus": "completed"})
        assert "<Hangup" in answered.text
        fields = call.fields | {"DialCallStatus": "no-answer"}
        async with twilio.open_call(await twilio.post_webhook(dial.get("action"), fields), fields) as call:
            await wait_for_word(hosted, call, "them?")
            assert "nobody" in get_played_words(hosted, call)
            call.queue_speech(hosted.deepgram.tones.encode_text("my lamp arrived broken", 8000))
            await wait_for_word(hosted, call, "Thank")
            await call.socket.close()
            await wait_until(lambda: not hosted.app.state.admission.calls.active_count)
            assert "Dial" not in dict(await call.fetch_next_twiml())
        (note,) = (await hosted.store.list_notes("message")).items
    assert (note.text, note.contact) == ("my lamp arrived broken", "+1 202-555-0143")


async def test_withheld_caller_is_transferred_with_the_called_number_as_caller_id(start_phone_server):
    async with start_phone_server() as (hosted, twilio), twilio.place_call(caller="Anonymous") as call:
        assert (await request_transfer(hosted, call)).get("callerId") == call.fields["To"]


@pytest.mark.parametrize("caller", ["", "Anonymous", "+266696687", "+86282452253", "sip:anonymous@anonymous.invalid"])
def test_withheld_callers_are_spread_over_a_bounded_set_of_clients(caller):
    assert len({get_client_key(caller, f"CA{index}") for index in range(500)}) == WITHHELD_CLIENT_COUNT


@pytest.mark.parametrize("caller", ["+12025550143", "+819012345678", "client:desk"])
def test_identified_caller_is_its_own_client(caller):
    assert get_client_key(caller, "CA1") == caller


async def test_call_whose_stream_never_opened_is_logged(start_phone_server, caplog):
    async with start_phone_server() as (_, twilio):
        (await twilio.post_webhook(f"{PUBLIC_URL}/phone/after", {"CallSid": "CA1"})).raise_for_status()
    assert "trial account" in caplog.text


async def test_after_goodbye_the_agent_hangs_up(start_phone_server):
    async with start_phone_server() as (hosted, twilio), twilio.place_call() as call:
        hosted.openai.answer = lambda body: "Farewell."
        await call.press_keys("1#")
        await wait_for_word(hosted, call, "Farewell.")
        call.queue_speech(hosted.deepgram.tones.encode_text("thanks goodbye", 8000))
        assert await call.fetch_next_twiml() == [("Hangup", None)]


async def test_call_over_the_limit_gets_a_busy_announcement(start_phone_server):
    async with start_phone_server(max_calls=0) as (hosted, twilio), twilio.place_call("?language=ja") as call:
        (verb, words), last = await call.fetch_next_twiml()
    assert (verb, last) == ("Say", ("Hangup", None)) and "混み合って" in words
    assert not hosted.deepgram.stt_sockets


async def test_stt_or_tts_failure_transfers_the_call(start_phone_server):
    async with start_phone_server() as (hosted, twilio):
        for faults in (hosted.deepgram.stt_faults, hosted.deepgram.tts_faults):
            faults += [401] * 9
            async with twilio.place_call() as call:
                assert [verb for verb, _ in await call.fetch_next_twiml()] == ["Say", "Dial"]
            faults.clear()


async def test_exhausted_provider_quota_gets_a_busy_announcement(start_phone_server):
    async with start_phone_server() as (hosted, twilio):
        hosted.deepgram.stt_faults += [429] * 9
        async with twilio.place_call() as call:
            (_, words), last = await call.fetch_next_twiml()
    assert "busy" in words and last == ("Hangup", None)


async def test_audio_far_faster_than_real_time_ends_the_call(start_phone_server):
    async with start_phone_server() as (_, twilio), twilio.place_call() as call:
        await call.send_event("media", media={"payload": base64.b64encode(b"\xff" * 8000 * 31).decode()})
        assert await call.fetch_next_twiml() == [("Hangup", None)]


async def test_requests_need_a_valid_signature(start_phone_server):
    fields, url = {"CallSid": "CA1", "From": '"/><Dial>+1</Dial>'}, f"{PUBLIC_URL}/phone"
    shared_key = {"X-Twilio-Webhooks-Signature-Settings": "key=k,algorithm=HMAC_SHA256"}
    async with start_phone_server() as (hosted, twilio):
        assert "<Dial>" not in (await twilio.post_webhook(url, fields)).raise_for_status().text
        for secret, expected_status in ((SHARED_KEY, 200), ("other", 403)):
            signed = {"X-Twilio-Signature": compute_signature(url, fields, secret, "sha256")}
            assert (await twilio.post_webhook(url, fields, signed | shared_key)).status_code == expected_status
        invalid_signatures = [
            "",
            compute_signature(url, fields, "other"),
            compute_signature(url),
            compute_signature(f"{hosted.url}/phone", fields),
        ]
        for headers in ({"X-Twilio-Signature": value} for value in invalid_signatures):
            for path in ("", "/after", "?persona=talk"):
                assert (await twilio.post_webhook(url + path, fields, headers)).status_code == 403
            with pytest.raises(InvalidStatus, match="403"):
                await twilio.connect_stream(STREAM_URL, headers)
        assert (await twilio.post_webhook(url, {"From": "x" * 100_000})).status_code == 413


async def test_requests_are_refused_without_an_auth_token(start_phone_server):
    async with start_phone_server(token=None) as (_, twilio):
        url = f"{PUBLIC_URL}/phone"
        assert (
            await twilio.post_webhook(url, {}, {"X-Twilio-Signature": compute_signature(url, token="")})
        ).status_code == 403
        with pytest.raises(InvalidStatus, match="403"):
            await twilio.connect_stream(STREAM_URL, {"X-Twilio-Signature": compute_signature(STREAM_URL, token="")})


def test_marks_echoed_by_clear_do_not_count_as_played():
    class RecordingQueue(list):
        send_json = list.append

    transport = TwilioTransport(sent := RecordingQueue(), "MZ1", on_failure=None)
    transport.write_audio(bytes(1600))
    assert transport.handle_mark(sent[-1]["mark"]["name"]) == 0.1
    transport.write_audio(bytes(1600))
    pending = sent[-1]["mark"]["name"]
    transport.send_event(ClearAudio())
    assert (sent[-1]["event"], transport.handle_mark(pending)) == ("clear", None)


async def test_dtmf_digits_are_submitted_after_the_timeout():
    keypad = DtmfCollector((entries := []).append, timeout_s=0.01)
    for key in "#12A3":
        keypad.push_key(key)
    await wait_until(lambda: entries)
    assert entries == ["123"]


def test_mulaw_decoding_matches_g711_after_an_empty_payload():
    bits = ~np.arange(256) & 0xFF
    magnitudes = ((((bits & 0x0F) << 3) + 0x84) << (bits >> 4 & 7)) - 0x84
    expected_pcm = np.where(bits & 0x80, -magnitudes, magnitudes).astype("<i2").tobytes()
    codec = MulawCodec()
    assert codec.decode_payload("") == b""
    assert codec.decode_payload(base64.b64encode(bytes(range(256))).decode()) == expected_pcm


def test_mulaw_round_trip_error_is_within_the_quantization_step():
    codec, samples = MulawCodec(), np.arange(-32768, 32768)
    decoded = np.frombuffer(codec.decode_payload(codec.encode_payload(samples.astype("<i2").tobytes())), "<i2")
    assert (abs(decoded - samples) <= abs(samples) / 30 + 8).all()
