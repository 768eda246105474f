"""Cartesia and ElevenLabs, the hosted voices that report timestamps."""

import asyncio
import json
from contextlib import aclosing

import pytest
from cartesia.types import WebsocketClientEvent, WebsocketResponse
from elevenlabs import types as elevenlabs_types
from pydantic import TypeAdapter

from crosstalk.conformance import VoiceSuite
from crosstalk.errors import BadInputError, ProviderError
from crosstalk.providers import elevenlabs
from crosstalk.providers.hosted_tts.contexts import TokenAligner
from crosstalk.providers.registry import open_tts
from crosstalk.voice.aligned_audio import AlignedAudio
from tests.support.hosted import start_hosted_server
from tests.support.providers import API_KEY, create_settings, synthesize_text
from tests.support.tones import WORD_S
from tests.support.voices import run_fake_voice
from tests.support.waiting import wait_until

COUNT = "one two three four five six seven eight nine ten"
VOICE = "voice1"
CARTESIA, ELEVENLABS = (pytest.mark.parametrize("provider", [name]) for name in ("cartesia", "elevenlabs"))


@pytest.fixture(params=["cartesia", "elevenlabs"])
def provider(request):
    return request.param


@pytest.fixture
async def fake(provider):
    async with run_fake_voice(provider) as server:
        yield server


@pytest.fixture
def section(provider, fake):
    return {"provider": provider, "base_url": fake.url, "voice": VOICE, "timeout_s": 30}


@pytest.fixture
async def voice(section):
    async with open_tts(create_settings(tts=section)) as opened:
        yield opened


class TestTimestampedVoice(VoiceSuite):
    pass


async def align_text(voice, text, choice=VOICE, rate=16000):
    audio = AlignedAudio(rate)
    audio.start_chunk(text)
    async with voice.speak(choice, rate) as speaking:
        async for speech in speaking.say(text, urgent=True):
            audio.add_speech(speech)
    audio.end_chunk()
    return audio


async def cancel_synthesis(speaking):
    async with aclosing(speaking.say(COUNT, urgent=True)) as speeches:
        await anext(speeches)


async def test_connection_opens_before_first_text_and_closes_with_call(voice, fake):
    async with voice.speak(VOICE, 16000):
        (socket,) = fake.sockets
    assert API_KEY in socket.headers.values() and API_KEY not in str(socket.query)
    await wait_until(lambda: socket.closed)


@pytest.mark.parametrize("rate", [8000, 48000])
async def test_word_times_are_the_services(voice, fake, rate):
    fake.pauses_s, text = {",": 0.4, ".": 0.8}, "I, unfortunately, can't. It is 40 on Wednesday."
    audio = await align_text(voice, text, rate=rate)
    expected = [time_s for _, start_s in fake.render_text(text, rate)[1] for time_s in (start_s, start_s + WORD_S)]
    actual = [time_s for word in audio.timestamps for time_s in (word.start_s, word.end_s)]
    assert actual == pytest.approx(expected, abs=0.003)


async def test_japanese_is_requested_and_timed_by_character(voice, fake):
    fake.pauses_s = {"、": 1}
    audio = await align_text(voice, "はい、明日です。", f"{VOICE}:ja")
    (socket,) = fake.sockets
    assert (socket.query.get("language_code") or socket.received[0]["language"]) == "ja"
    assert [audio.get_word_text(word) for word in audio.timestamps] == ["はい、", "明日", "です。"]
    assert [word.end_s for word in audio.timestamps] == pytest.approx([0.58, 2.18, 2.78], abs=0.025)
    assert audio.timestamps[1].start_s == pytest.approx(1.6, abs=0.003)


async def test_barge_in_keeps_exactly_the_words_heard(section, fake, tmp_path):
    heard, fake.pauses_s = "It is $3.50 for jazz", {"z": 20}  # the barge-in falls into this pause
    async with start_hosted_server(tmp_path, sections=lambda hosted: {"tts": section}) as hosted:
        fake.tones = hosted.deepgram.tones
        hosted.openai.script += [f"{heard} unless we are told otherwise", "Yes"]
        async with hosted.open_session(persona="talk") as caller:
            await caller.expect_message("reply")
            await caller.send("text", text="How much?")
            await caller.expect_message("reply", text=heard)
            pause_start = len(caller.audio)
            while len(caller.audio) < pause_start + 16000:  # half a second
                frame = await caller.socket.recv()
                caller.audio += frame if isinstance(frame, bytes) else b""
            await caller.send("text", text="Stop")
            interrupted = await caller.receive_reply()
            await caller.expect_message("reply", final=True, text="Yes")
            await caller.send("end")
            await caller.expect_message("ended")
        turns = await hosted.store.list_turns(caller.ready["session"])
    assert (interrupted["text"], interrupted["interrupted"]) == (heard, True)
    assert heard in [turn.text for turn in turns]
    history = json.dumps(hosted.openai.requests[-1].body)
    assert heard in history and "unless we" not in history


async def test_text_is_complete_without_timestamps(voice, fake):
    fake.faults = ["no_timestamps"]
    assert (await align_text(voice, COUNT)).pcm == fake.tones.encode_text(COUNT)


async def test_cancellation_is_sent_and_late_audio_is_dropped(voice, fake):
    fake.chunk_pause_s = 0.02
    async with voice.speak(VOICE, 16000) as speaking:
        await cancel_synthesis(speaking)
        assert await synthesize_text(speaking, "sorry") == fake.tones.encode_text("sorry")
    (socket,) = fake.sockets
    assert {"context_id": "c1", "cancel": True} in socket.received or (
        {"context_id": "c1", "close_context": True} in socket.received
    )


async def test_many_cancellations_stay_within_context_limit(voice, fake):
    fake.chunk_pause_s = 0.02
    async with voice.speak(VOICE, 16000) as speaking:
        for _ in range(9):
            await cancel_synthesis(speaking)
        assert await synthesize_text(speaking, "sorry") == fake.tones.encode_text("sorry")
    assert not any(socket.is_rejected for socket in fake.sockets)


async def test_reconnection_continues_from_interrupted_word(voice, fake):
    fake.faults = ["drop"]
    audio = await align_text(voice, COUNT)
    assert audio.pcm == fake.tones.encode_text(COUNT)[:40_000] + fake.tones.encode_text(COUNT[COUNT.index("five") :])
    assert audio.timestamps[5].start_s == pytest.approx(1.25 + 0.3, abs=0.003)


async def test_fallback_continues_from_interrupted_word_with_its_timestamps(section, fake):
    fake.faults = ["drop", 401]
    async with run_fake_voice("elevenlabs") as other:
        other.tones, fallback = fake.tones, {"provider": "elevenlabs", "base_url": other.url, "voice": "voice2"}
        async with open_tts(create_settings(tts=section | {"fallback": fallback | {"timeout_s": 30}})) as voice:
            audio = await align_text(voice, COUNT)
    assert fake.tones.decode_words(bytes(audio.pcm)) == COUNT.split()
    assert audio.timestamps[-1].end_s == pytest.approx(1.25 + 5 * 0.3 + WORD_S, abs=0.003)
    assert "/voice2/" in other.sockets[0].path


async def test_timed_out_connection_is_replaced(section, fake):
    fake.faults = ["mute"] * 2
    settings = create_settings(tts=section | {"timeout_s": 0.05})
    async with open_tts(settings) as voice, voice.speak(VOICE, 16000) as speaking:
        with pytest.raises(ProviderError, match="in time"):
            await synthesize_text(speaking, COUNT)
        await wait_until(lambda: len(fake.sockets) == 2)


@pytest.mark.parametrize(
    ("provider", "error", "cause"),
    [
        ("cartesia", {"status_code": 429}, "rate limit"),
        ("cartesia", {"status_code": 404, "error_code": "voice_not_found"}, "check tts.voice"),
        ("cartesia", {}, "internal error"),
        ("elevenlabs", {"error": "invalid_api_key"}, "check ELEVENLABS_API_KEY"),
        ("elevenlabs", {"error": "quota_exceeded"}, "rate limit"),
        ("elevenlabs", {"error": "voice_id_does_not_exist"}, "check tts.voice"),
        ("elevenlabs", {"error": "something_went_wrong"}, "internal error"),
    ],
)
async def test_error_message_is_reported_without_its_text_and_tts_recovers(voice, fake, error, cause):
    before = asyncio.all_tasks()
    fake.faults = [error | {"message": f"refused {API_KEY}"}] * 9
    async with voice.speak(VOICE, 16000) as speaking:
        with pytest.raises(ProviderError, match=cause) as caught:
            await synthesize_text(speaking, COUNT)
        fake.faults.clear()
        assert await synthesize_text(speaking, "yes")
    assert API_KEY not in str(caught.value)
    await wait_until(lambda: asyncio.all_tasks() <= before)


async def test_missing_key_is_named(provider):
    with pytest.raises(BadInputError, match=f"{provider.upper()}_API_KEY"):
        async with open_tts(create_settings(None, tts={"provider": provider})):
            pass


@ELEVENLABS
async def test_elevenlabs_needs_a_voice(section):
    with pytest.raises(BadInputError, match=r"tts\.voice"):
        async with open_tts(create_settings(tts=section | {"voice": None})):
            pass


@ELEVENLABS
async def test_idle_elevenlabs_connection_is_kept_alive(voice, fake, monkeypatch):
    monkeypatch.setattr(elevenlabs, "KEEP_ALIVE_INTERVAL_S", 0.01)
    async with voice.speak(VOICE, 16000):
        await wait_until(lambda: fake.sockets[0].received[:2] == [{"text": ""}] * 2)


@CARTESIA
async def test_text_is_not_sent_to_cartesia_as_markup(voice, fake):
    await align_text(voice, 'Hi <break time="99s"/> there')
    assert fake.sockets[0].received[0]["transcript"] == 'Hi < break time="99s"/> there'


async def test_messages_match_sdk_types(provider, voice, fake):
    fake.chunk_pause_s = 0.001
    async with voice.speak(VOICE, 16000) as speaking:
        await cancel_synthesis(speaking)
        await synthesize_text(speaking, "Yes, please.")
    client_type, server_type = {
        "cartesia": (WebsocketClientEvent, WebsocketResponse),
        "elevenlabs": (
            elevenlabs_types.WebsocketTtsClientMessageMulti,
            elevenlabs_types.AudioOutputMulti | elevenlabs_types.FinalOutputMulti,
        ),
    }[provider]
    (socket,) = fake.sockets
    for messages, adapter in ((socket.received, TypeAdapter(client_type)), (socket.sent, TypeAdapter(server_type))):
        assert messages
        for message in messages:
            fields = {name: value for name, value in message.items() if value is not None}
            adapter.validate_python(fields, extra="forbid", by_alias=True, by_name=True)


@pytest.mark.parametrize(
    ("text", "tokens", "expected"),
    [
        ("First-time buyers, OK?", ["first-", "time", "Buyers", "ok"], ["First", "time", "buyers", "OK"]),
        ("Wednesday", ["Wed", "nesday"], ["Wed", "nesday"]),
        ("It is 40 at most", ["It", "is", "forty", "at", "most"], ["It", "is", "at", "most"]),
        ("1 banana", ["a", "banana"], ["banana"]),
        ("３個です", ["3", "こ", "で", "す"], ["３", "で", "す"]),
        ("Yes", ["Yes", "yes", "..."], ["Yes"]),
    ],
)
def test_tokens_are_found_despite_rewriting(text, tokens, expected):
    aligner = TokenAligner(text)
    marks = filter(None, (aligner.align_token(token, 0, 1) for token in tokens))
    assert [text[start.end_index : end.end_index] for start, end in marks] == expected
