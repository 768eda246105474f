import asyncio
from contextlib import aclosing
from time import monotonic

import pytest

from crosstalk.conformance import VoiceSuite
from crosstalk.errors import BadInputError, ProviderError
from crosstalk.providers.deepgram import tts_connection
from crosstalk.providers.registry import open_tts
from tests.support.providers import API_KEY, create_settings, synthesize_text
from tests.support.waiting import wait_until

COUNT = "one two three four five six seven eight nine ten"
THALIA = "aura-2-thalia-en"


@pytest.fixture
async def voice(deepgram):
    async with open_tts(create_settings(tts={"base_url": deepgram.url, "timeout_s": 30})) as opened:
        yield opened


class TestAura(VoiceSuite):
    pass


async def cancel_synthesis(speaking):
    async with aclosing(speaking.say(COUNT, urgent=True)) as speeches:
        await anext(speeches)


async def test_connection_opens_before_first_text_with_opt_out(voice, deepgram):
    async with voice.speak("aura-2-izanami-ja", 16000):
        (socket,) = deepgram.tts_sockets
    assert (socket.query["model"], socket.query["mip_opt_out"]) == ("aura-2-izanami-ja", "true")
    await wait_until(lambda: socket.closed)


async def test_configured_voice_is_default_for_its_language(deepgram):
    async with open_tts(create_settings(tts={"base_url": deepgram.url, "voice": "aura-2-fujin-ja"})) as voice:
        defaults = {choice.language: choice.id for choice in reversed(voice.choices())}
    assert defaults == {"en": THALIA, "ja": "aura-2-fujin-ja"}


async def test_non_aura_voice_is_rejected():
    with pytest.raises(BadInputError, match="not an Aura voice"):
        async with open_tts(create_settings(tts={"voice": "en_US-lessac-medium"})):
            pass


@pytest.mark.parametrize("rate", [8000, 11025, 44100])
async def test_resampling_keeps_every_word(voice, deepgram, rate):
    async with voice.speak(THALIA, rate) as speaking:
        pcm = await synthesize_text(speaking, COUNT)
    assert deepgram.tones.decode_words(pcm, rate) == COUNT.split()
    assert len(pcm) / 2 / rate == pytest.approx(3, abs=0.01)


async def test_cleared_connection_is_reused(voice, deepgram, monkeypatch):
    monkeypatch.setattr(tts_connection, "QUIET_AFTER_CLEARED_S", 0)
    deepgram.chunk_pause_s = 0.02
    async with voice.speak(THALIA, 16000) as speaking:
        await cancel_synthesis(speaking)
        await wait_until(lambda: deepgram.tts_sockets[0].count("Clear"))
        await (await deepgram.tts_sockets[0].websocket.ping())  # the pong shows that the client has received Cleared
        assert deepgram.tones.decode_words(await synthesize_text(speaking, "sorry")) == ["sorry"]
    assert len(deepgram.tts_sockets) == 1


@pytest.mark.parametrize("fault", [None, "ignore_clear", "false_clear"])
@pytest.mark.parametrize("wait_s", [0, 0.05])
async def test_cancelled_audio_is_dropped_when_server_ignores_clear(voice, deepgram, fault, wait_s):
    deepgram.tts_faults, deepgram.chunk_pause_s = [fault], 0.02
    async with voice.speak(THALIA, 16000) as speaking:
        await cancel_synthesis(speaking)
        await asyncio.sleep(wait_s)
        assert await synthesize_text(speaking, "sorry") == deepgram.tones.encode_text("sorry")


async def test_reconnection_does_not_repeat_audio(voice, deepgram):
    deepgram.tts_faults = ["drop"]
    async with voice.speak(THALIA, 16000) as speaking:
        assert await synthesize_text(speaking, COUNT) == deepgram.tones.encode_text(COUNT)
    assert len(deepgram.tts_sockets) == 2


async def test_reconnection_at_resampled_rate_does_not_repeat_audio(voice, deepgram):
    deepgram.tts_faults = ["drop"]
    async with voice.speak(THALIA, 22050) as speaking:
        assert len(await synthesize_text(speaking, COUNT)) / 2 / 22050 == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize("faults", [["drop", "delay"], ["delay and drop"]])
async def test_different_second_rendering_loses_no_word_and_starts_at_a_word(voice, deepgram, faults):
    deepgram.tts_faults, deepgram.drop_after_s = faults, 2.4
    async with voice.speak(THALIA, 16000) as speaking:
        pcm = await synthesize_text(speaking, COUNT)
    assert set(deepgram.tones.decode_words(pcm)) == set(COUNT.split())
    second_part = pcm[10 * 8001 :].strip(b"\0")  # the fake had sent ten frames
    endings = [deepgram.tones.encode_text(" ".join(COUNT.split()[index:])).strip(b"\0") for index in range(1, 7)]
    assert second_part in endings


@pytest.mark.parametrize(("fault", "socket_count"), [("warning", 1), ("flush_limit", 2)])
async def test_warning_does_not_fail_the_text(voice, deepgram, fault, socket_count):
    deepgram.tts_faults = ["warning"] * 9 if fault == "warning" else [fault]
    async with voice.speak(THALIA, 16000) as speaking:
        assert await synthesize_text(speaking, COUNT) == deepgram.tones.encode_text(COUNT)
    assert len(deepgram.tts_sockets) == socket_count


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It is C-L-I-N-I-C. Right?", "It is see el eye en eye see. Right?"),
        ("Order Q X A Z 4 1, then.", "Order cue ex A, zee 4 1, then."),
        ("Plan B I'm told, or S F 2.", "Plan B I'm told, or S F 2."),
    ],
)
async def test_spelled_letters_are_not_cut_off(voice, deepgram, text, expected):
    async with voice.speak(THALIA, 16000) as speaking:
        assert deepgram.tones.decode_words(await synthesize_text(speaking, text)) == expected.split()


async def test_connection_stays_within_flush_rate_limit(voice, deepgram):
    async with voice.speak(THALIA, 8000) as speaking:
        for _ in range(45):
            assert await synthesize_text(speaking, "yes")
        await wait_until(lambda: [socket.closed for socket in deepgram.tts_sockets] == [True, True, False])
    assert [socket.count("Flush") for socket in deepgram.tts_sockets] == [20, 20, 5]


async def test_text_over_character_limits_is_synthesized_whole(voice, deepgram):
    text = " ".join(f"{'long' * 24}{number:03}" for number in range(50))
    async with voice.speak(THALIA, 8000) as speaking:
        assert await synthesize_text(speaking, text) == deepgram.tones.encode_text(text, 8000)
    assert " ".join(chunk for socket in deepgram.tts_sockets for chunk in socket.texts) == text


async def test_connection_is_replaced_at_max_lifetime(voice, deepgram, monkeypatch):
    async with voice.speak(THALIA, 8000) as speaking:
        monkeypatch.setattr(tts_connection, "monotonic", lambda: monotonic() + tts_connection.MAX_LIFETIME_S)
        assert await synthesize_text(speaking, "yes")
    assert [socket.texts for socket in deepgram.tts_sockets] == [[], ["yes"]]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (401, "refused the key"),
        (429, "rate limit"),
        (502, "internal error"),
        ("error", "internal error"),
        ("flush_limit", "rate limit"),
        ("mute", "in time"),
        ("drop", "dropped"),
        ("nonsense", "understood"),
    ],
)
async def test_persistent_error_is_reported_and_tts_recovers(voice, deepgram, fault, cause):
    before = asyncio.all_tasks()
    deepgram.tts_faults = [fault] * 9
    settings = create_settings(tts={"base_url": deepgram.url, "timeout_s": 0.05 if fault == "mute" else 30})
    with pytest.raises(ProviderError, match=cause) as caught:
        async with open_tts(settings) as failing, failing.speak(THALIA, 16000) as speaking:
            await synthesize_text(speaking, COUNT)
    assert API_KEY not in str(caught.value)
    assert len(deepgram.tts_sockets) <= 2
    deepgram.tts_faults.clear()
    async with voice.speak(THALIA, 16000) as speaking:
        assert await synthesize_text(speaking, "yes")
    await wait_until(lambda: asyncio.all_tasks() <= before)
