"""Takeover of a call, on the socket and on the telephone. Each word is a tone."""

import asyncio
import json

from crosstalk.replay import as_json, replay
from tests.support.server import Caller
from tests.support.tones import create_silence
from tests.support.twilio import AUTH_TOKEN, PUBLIC_URL, FakeTwilio
from tests.support.waiting import wait_until

LONG_REPLY = " ".join(f"fact{letter}" for letter in "abcdefghijklmnopqrstuvwxyz") + "."


async def speak_as_operator(console, tones, text):
    await Caller(console.socket).stream_audio(create_silence(0.3) + tones.encode_text(text) + create_silence(0.5))


async def test_an_operator_on_another_worker_listens_types_and_talks(start_workers, tmp_path):
    async with start_workers(2) as (worker, admin), worker.open_session("voice", persona="talk") as customer:
        session_id, tones = customer.ready["session"], worker.deepgram.tones
        await customer.receive_reply()
        async with admin.open_console(session=session_id, listening=True) as console:
            await wait_until(lambda: console.audio)
            worker.openai.script.append(LONG_REPLY)
            customer.queue_speech("tell me about lamps?")
            await wait_until(lambda: {"lamps?", "factb"} <= set(tones.decode_words(bytes(console.audio))), 0.2)
            (await console.run_command("takeover")).raise_for_status()
            await console.run_command("messages", "Good afternoon.")
            replies = [await customer.receive_reply() for _ in range(3)]
            assert replies[0]["interrupted"] and "joining" in replies[1]["text"]
            assert (replies[2]["text"], replies[2]["speaker"]) == ("Good afternoon.", "operator")

            customer.queue_speech("my bulb flickers")
            await customer.expect_message("received")
            await speak_as_operator(console, tones, "we replace those")
            assert (await customer.receive_reply())["text"] == "we replace those"
            assert customer.received_words[-5:] == ["Good", "afternoon.", "we", "replace", "those"]
            assert "replace" not in tones.decode_words(bytes(console.audio))
            open_turns = [message.get("open_turns", {}).get(session_id, []) for message in console.messages]
            assert {turn["speaker"] for turns in open_turns for turn in turns} == {"agent", "caller", "operator"}
        assert "back with the assistant" in (await customer.receive_reply())["text"]
        customer.queue_speech("what did they say?")
        await customer.receive_reply()
        assert "we replace those" in json.dumps(worker.openai.requests[-1].body["messages"])
        await customer.send("end")
        await customer.expect_message("ended")
        export = (await admin.get(f"/api/sessions/{session_id}/export")).text
        rttm = (await admin.get(f"/api/sessions/{session_id}/export", params={"format": "rttm"})).text
    assert " operator " in rttm
    (path := tmp_path / "session.json").write_text(export, encoding="utf-8")
    words = as_json((await asyncio.to_thread(replay, path, policies=["silence"], sweep=False)).files[0])["words"]
    assert [
        word["text"] for word in words if word["speaker"] == "operator"
    ] == "Good afternoon. we replace those".split()


async def test_an_operator_takes_a_telephone_call_and_sees_no_card_number(start_workers):
    async with start_workers(secrets={"twilio_auth_token": AUTH_TOKEN}, server={"public_url": PUBLIC_URL}) as workers:
        worker, admin = workers
        tones = worker.deepgram.tones
        async with FakeTwilio(worker.url).place_call("?persona=talk") as call:
            await wait_until(lambda: call.played_audio)
            (entry,) = (await admin.get_json("/api/live"))["items"]
            assert (entry["channel"], entry["mode"]) == ("phone", "voice")
            async with admin.open_console(session=entry["id"]) as console:
                await console.run_command("takeover")
                await console.wait_for_turn("joining")
                await speak_as_operator(console, tones, "hello caller")
                assert (await console.wait_for_turn("hello caller"))["operator"] == "Admin"
                await wait_until(lambda: tones.decode_words(call.played_audio, 8000)[-2:] == ["hello", "caller"], 0.2)
                call.queue_speech(tones.encode_text("card 5555 4444 3333 1111", 8000))
                await console.wait_for_turn("[card")
                await call.press_keys("42#")
                await console.wait_for_turn("42")
                await call.send_event("stop")
                await worker.wait_until_idle()
        texts = [turn["text"] for message in console.messages for turn in message.get("turns", ())]
        texts += [turn["text"] for m in console.messages for turn in m.get("open_turns", {}).get(entry["id"], ())]
        assert not any("5555" in text for text in texts)
        assert '"4444"' not in (await admin.get(f"/api/sessions/{entry['id']}/export")).text
