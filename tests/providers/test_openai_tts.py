from contextlib import aclosing, asynccontextmanager

import pytest

from crosstalk.conformance import VoiceSuite
from crosstalk.errors import BadInputError, ProviderError
from crosstalk.providers.registry import open_tts
from tests.support.providers import API_KEY, create_settings, synthesize_text
from tests.support.speech_server import create_file_encoder, create_wav_encoder, run_fake_speech_server
from tests.support.waiting import wait_until

COUNT = "one two three four five six seven eight nine ten"


@pytest.fixture
async def server():
    async with run_fake_speech_server() as fake:
        yield fake


@asynccontextmanager
async def open_voice(server, **options):
    """Yield the provider with its request at start-up removed from `server.requests`."""
    section = {"provider": "openai", "base_url": server.url, "model": "kokoro", "timeout_s": 30} | options
    async with open_tts(create_settings(tts=section)) as opened:
        server.requests.clear()
        yield opened


@pytest.fixture
async def voice(server):
    async with open_voice(server) as opened:
        yield opened


@pytest.fixture
async def speaking(voice):
    async with voice.speak("alloy", 16000) as opened:
        yield opened


class TestSpeechServer(VoiceSuite):
    pass


@pytest.mark.parametrize("section", [{}, {"model": "tts-1"}, {"base_url": "http://127.0.0.1:1/v1"}])
async def test_server_and_model_are_required(section):
    with pytest.raises(BadInputError, match="base_url and model"):
        async with open_tts(create_settings(tts={"provider": "openai"} | section)):
            pass


async def test_each_language_has_its_voice_and_each_sentence_its_request(server):
    async with open_voice(server, voice="af_heart", voices={"ja": "jf_alpha"}) as voice:
        assert [(choice.id, choice.language) for choice in voice.choices()] == [("af_heart", "en"), ("jf_alpha", "ja")]
        async with voice.speak("jf_alpha", 24000) as speaking:
            marks = [mark async for speech in speaking.say("はい。そうです。", urgent=True) for mark in speech.marks]
    expected = {"model": "kokoro", "voice": "jf_alpha", "response_format": "pcm"}
    assert [request.body for request in server.requests] == [
        expected | {"input": text} for text in ("はい。", "そうです。")
    ]
    assert server.requests[0].headers["authorization"] == f"Bearer {API_KEY}"
    assert marks == [(3, pytest.approx(0.3))]


@pytest.mark.parametrize(
    ("rate", "encoder", "headers", "is_streaming"),
    [
        (24000, None, {"Content-Type": "audio/mpeg"}, True),
        (22050, None, {"Content-Type": "audio/pcm;rate=22050"}, True),
        (44100, None, {"X-Sample-Rate": 44100}, False),
        (22050, create_wav_encoder(2**32 - 1), {"Content-Type": "audio/pcm"}, True),
        (16000, create_wav_encoder(0), {"Content-Type": "audio/wav"}, True),
        (16000, create_wav_encoder(0), {"Content-Type": "audio/wav"}, False),
        (22050, create_file_encoder("wav", "pcm_s16le"), {"Content-Type": "audio/x-wav"}, False),
        (24000, create_file_encoder("wav", "pcm_f32le"), {"Content-Type": "audio/mpeg"}, True),
        (48000, create_file_encoder("wav", "pcm_s16le", "stereo"), {}, True),
        (24000, create_file_encoder("mp3", "mp3"), {}, False),
        (24000, create_file_encoder("mp3", "mp3", id3v2_version="0"), {"Content-Type": "audio/mpeg"}, True),
        (48000, create_file_encoder("ogg", "libopus"), {}, True),
        (24000, create_file_encoder("flac", "flac"), {}, False),
        (24000, create_file_encoder("adts", "aac"), {"Content-Type": "audio/aac"}, False),
    ],
)
async def test_format_and_rate_are_read_from_response(speaking, server, rate, encoder, headers, is_streaming):
    server.rate, server.headers, server.is_streaming = rate, headers, is_streaming
    server.encode_body = encoder or server.encode_body
    pcm = await synthesize_text(speaking, "one two three")
    assert server.tones.decode_words(pcm) == ["one", "two", "three"]
    assert len(pcm) / 2 / 16000 == pytest.approx(0.9, abs=0.1)


async def test_streamed_wav_plays_before_it_is_complete(speaking, server):
    server.encode_body, server.chunk_pause_s = create_wav_encoder(2**32 - 1), 600
    async with aclosing(speaking.say(COUNT, urgent=True)) as speeches:
        assert server.tones.decode_words((await anext(speeches)).pcm) == ["one"]


async def test_rate_of_unlabelled_pcm_is_a_setting(server):
    server.rate = 22050
    async with open_voice(server, sample_rate_hz=22050) as voice, voice.speak("alloy", 22050) as speaking:
        assert await synthesize_text(speaking, COUNT) == server.tones.encode_text(COUNT, 22050)


async def test_wav_is_requested_from_server_that_refuses_pcm(server):
    server.accepted_formats, server.encode_body = ("wav",), create_wav_encoder(2**32 - 1)
    async with open_voice(server) as voice, voice.speak("alloy", 16000) as speaking:
        assert server.tones.decode_words(await synthesize_text(speaking, "yes")) == ["yes"]
    assert [request.body["response_format"] for request in server.requests] == ["wav"]


async def test_cancellation_closes_the_response(speaking, server):
    server.chunk_pause_s = 0.05
    async with aclosing(speaking.say(COUNT * 20, urgent=True)) as speeches:
        await anext(speeches)
    await wait_until(lambda: server.requests[0].is_abandoned)


async def test_retry_after_disconnection_does_not_repeat_audio(voice, server):
    server.faults = ["drop"]
    async with voice.speak("alloy", 24000) as speaking:
        assert await synthesize_text(speaking, COUNT) == server.tones.encode_text(COUNT, 24000)


@pytest.mark.parametrize("fault", [401, 503, "drop", "nonsense"])
@pytest.mark.parametrize("is_primary", [True, False])
async def test_failover_loses_no_words(server, deepgram, is_primary, fault):
    deepgram.tones = server.tones
    sections = [
        {"provider": "openai", "base_url": server.url, "model": "kokoro", "voice": "af_heart", "timeout_s": 30},
        {"provider": "deepgram", "base_url": deepgram.url, "voice": "aura-2-apollo-en", "timeout_s": 30},
    ]
    primary, fallback = sections if is_primary else reversed(sections)
    async with open_tts(create_settings(tts=primary | {"fallback": fallback})) as voice:
        (server.faults if is_primary else deepgram.tts_faults).extend([fault] * 9)
        async with voice.speak(voice.choices()[0].id, 16000) as speaking:
            words = server.tones.decode_words(await synthesize_text(speaking, COUNT))
    assert list(dict.fromkeys(words)) == COUNT.split() and len(words) <= 12
    if is_primary:
        assert deepgram.tts_sockets[-1].query["model"] == "aura-2-apollo-en"
    else:
        assert (server.requests[-1].body["model"], server.requests[-1].body["voice"]) == ("kokoro", "af_heart")


async def test_model_is_loaded_at_start_up_and_again_after_timeout(server):
    server.load_s = 0.2
    async with open_voice(server, timeout_s=0.05) as voice, voice.speak("alloy", 16000) as speaking:
        assert server.load_s == 0
        server.faults = ["hang"]
        with pytest.raises(ProviderError, match="in time"):
            await synthesize_text(speaking, COUNT)
        await wait_until(lambda: any(request.body["input"] != COUNT for request in server.requests))
    assert sum(request.body["input"] == COUNT for request in server.requests) <= 1  # a timeout is not retried


@pytest.mark.parametrize(
    ("body", "headers"),
    [(b"", {}), (b"RIFF" + bytes(999), {}), (b"OggS" * 99, {}), (bytes(999), {"Content-Type": "audio/pcm;rate=1"})],
    ids=["empty", "wav", "ogg", "rate"],
)
async def test_invalid_audio_is_an_error(speaking, server, body, headers):
    server.encode_body, server.headers = lambda pcm, rate: body, headers
    with pytest.raises(ProviderError, match="could not be understood"):
        await synthesize_text(speaking, "yes")
