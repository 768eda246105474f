"""Speech during an STT outage: it is resent, and a telephone call survives."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from crosstalk.errors import ProviderError
from crosstalk.providers.streaming_stt import session
from crosstalk.turns.transcript import CALLER, Word
from crosstalk.voice import stt_outage, stt_supervisor
from crosstalk.voice.speech import FRAME_S, Recognition
from crosstalk.voice.stt_stream import STTRelay
from tests.support.hosted import start_hosted_server
from tests.support.twilio import AUTH_TOKEN, PUBLIC_URL, FakeTwilio
from tests.support.waiting import wait_until
from tests.voice.harness import CallHarness


class SpanSTT:
    """Reports each run of voiced frames as the word "yes" when it is finalized, unless `is_failing`."""

    lag_s = 0.1

    def __init__(self):
        self.is_failing, self.audio_s = False, 0.0

    @asynccontextmanager
    async def listen(self, language):
        if self.is_failing:
            raise ProviderError("The recogniser is down.")
        self.audio_s, self._voiced_times, self._results = 0.0, [], asyncio.Queue()
        yield self

    def hear(self, frame, voiced):
        self.audio_s += FRAME_S
        self._voiced_times += [self.audio_s] * voiced

    def finalize(self):
        times, self._voiced_times = self._voiced_times, []
        words = (Word(CALLER, "yes", times[0] - FRAME_S, times[-1]),) if times else ()
        self._results.put_nowait(Recognition(words, True, self.audio_s))

    async def results(self):
        while True:
            yield await self._results.get()


async def test_stream_after_a_failure_is_sent_the_speech_without_its_silences():
    relay, stt, results = STTRelay(), SpanSTT(), []
    stt.is_failing = True
    with pytest.raises(ProviderError):
        await relay.run_stream(stt, "en", results.append)
    for duration_s, voiced in ((3, False), (0.4, True), (10, False), (0.6, True), (8, False)):
        for _ in range(round(duration_s / FRAME_S)):
            relay.push_frame(bytes(640), voiced)
    stt.is_failing = False
    task = asyncio.create_task(relay.run_stream(stt, "en", results.append))
    await wait_until(lambda: len(results) >= 2)
    relay.request_final()
    await wait_until(lambda: results[-1].until == pytest.approx(22))
    task.cancel()
    times_s = [time_s for result in results for word in result.words for time_s in (word.start, word.end)]
    assert times_s == pytest.approx([3, 3.4, 13.4, 14]) and stt.audio_s < 4


@pytest.mark.parametrize(("typed_text", "expected"), [(None, "yes"), ("hello", "hello")])
def test_speech_in_an_outage_is_answered_unless_a_typed_message_replaced_it(
    run_with_virtual_clock, tmp_path, typed_text, expected
):
    @run_with_virtual_clock
    async def run_scenario():
        harness = CallHarness()
        harness.stt = SpanSTT()
        harness.stt.is_failing, harness.stt.pending_words = True, []
        async with harness.start_call(tmp_path):
            await asyncio.sleep(8)
            await harness.speak_text("yes")
            await asyncio.sleep(2)
            if typed_text:
                harness.pipeline.push_text(typed_text)
            await asyncio.sleep(4)
            harness.stt.is_failing = False
            await asyncio.sleep(12)
            turns = await harness.conversation.get_transcript()
        assert [turn.text for turn in turns if turn.role == "user"] == [expected]


@asynccontextmanager
async def start_phone_server(directory):
    sections = {"server": {"public_url": PUBLIC_URL}, "phone": {"transfer_to": "+1 (555) 555-0199"}}
    async with start_hosted_server(directory, {"twilio_auth_token": AUTH_TOKEN}, lambda _: sections) as hosted:
        yield hosted, FakeTwilio(hosted.url)


async def test_telephone_call_survives_a_stall_and_answers_the_speech_in_it(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(session, "RECONNECT_TIMEOUT_S", 0.1)
    monkeypatch.setattr(session, "MIN_CONNECTION_S", 0.1)
    monkeypatch.setattr(stt_outage, "MAX_OUTAGE_S", 600)
    monkeypatch.setattr(stt_supervisor, "RETRY_DELAY_S", 0.2)
    async with start_phone_server(tmp_path) as (hosted, twilio):
        deepgram, hosted.openai.answer = hosted.deepgram, lambda body: "Certainly."
        deepgram.stt_faults += ["mute"] * 999
        async with twilio.place_call("?persona=talk") as call:
            call.queue_speech(deepgram.tones.encode_text("wait are you open today?", 8000))
            await wait_until(lambda: any("trouble" in text for s in deepgram.tts_sockets for text in s.texts))
            monkeypatch.setattr(session, "RECONNECT_TIMEOUT_S", 60)
            deepgram.stt_faults.clear()
            for socket in deepgram.stt_sockets:
                socket.websocket.transport.abort()
            await wait_until(lambda: any("Certainly." in socket.texts for socket in deepgram.tts_sockets))
    assert "wait are you open today?" in hosted.openai.requests[-1].body["messages"][-1]["content"]
    assert caplog.text.count("STT failed") == 1


async def test_telephone_call_is_transferred_when_an_outage_persists(tmp_path, monkeypatch):
    monkeypatch.setattr(stt_outage, "MAX_OUTAGE_S", 0.3)
    monkeypatch.setattr(stt_supervisor, "RETRY_DELAY_S", 0.1)
    async with start_phone_server(tmp_path) as (hosted, twilio):
        hosted.deepgram.stt_faults += [503] * 999
        async with twilio.place_call() as call:
            assert [verb for verb, _ in await call.fetch_next_twiml()] == ["Say", "Dial"]
    assert len(hosted.deepgram.stt_sockets) > 2
