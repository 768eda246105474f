import asyncio

import pytest

from crosstalk.errors import ProviderError
from crosstalk.providers.deepgram import client, stt
from crosstalk.providers.registry import open_stt
from crosstalk.providers.streaming_stt import transcript
from tests.support.providers import (
    API_KEY,
    bind_refusing_socket,
    collect_final_words,
    create_settings,
    push_audio,
    push_utterance,
)
from tests.support.tones import create_silence
from tests.support.waiting import wait_until


@pytest.fixture
async def recogniser(deepgram):
    async with open_stt(create_settings(stt={"base_url": deepgram.url, "keyterms": ["Oslo sofa", "Kanso"]})) as opened:
        yield opened


async def test_request_enables_diarization_fillers_interims_and_opt_out(recogniser, deepgram):
    async with recogniser.listen("en"):
        socket = deepgram.stt_sockets[0]
    assert socket.headers["Authorization"] == f"Token {API_KEY}"
    assert "Sec-WebSocket-Extensions" not in socket.headers
    assert {socket.query[name] for name in ("filler_words", "interim_results", "punctuate", "mip_opt_out")} == {"true"}
    assert (socket.query["diarize_model"], socket.query["keyterm"]) == ("latest", ["Oslo sofa", "Kanso"])
    await wait_until(lambda: socket.closed)


async def test_diarization_labels_two_speakers(recogniser, deepgram):
    async with recogniser.listen("en") as listening:
        await push_utterance(
            listening, deepgram.tones.encode_text("hello") + deepgram.tones.encode_text("hi", speaker=1)
        )
        assert [word.speaker for word in await collect_final_words(listening, 2)] == ["caller", "caller 2"]


async def test_diarization_can_be_turned_off(deepgram):
    async with (
        open_stt(create_settings(stt={"base_url": deepgram.url, "diarize": False})) as opened,
        opened.listen("en"),
    ):
        assert "diarize_model" not in deepgram.stt_sockets[0].query


async def test_model_without_key_terms_is_sent_none(deepgram, caplog):
    settings = create_settings(stt={"base_url": deepgram.url, "model": "nova-2", "keyterms": ["Kanso"]})
    async with open_stt(settings) as opened, opened.listen_for_phrases("en", ["Oslo sofa"]):
        assert ["keyterm" in socket.query for socket in deepgram.stt_sockets] == [False]
    assert "nova-2 is sent 0 of the 1 stt.keyterms" in caplog.text


async def test_audio_is_sent_unchanged_and_silence_is_batched(recogniser, deepgram):
    quiet, speech = b"\1\0" * 16000 * 2, deepgram.tones.encode_text("yes")
    async with recogniser.listen("en") as listening:
        await push_audio(listening, quiet, voiced=False)
        await push_audio(listening, speech)
        await wait_until(lambda: b"".join(deepgram.stt_sockets[0].audio) == quiet + speech)
    assert len(deepgram.stt_sockets[0].audio) < 20 + 15


async def test_finalize_is_not_sent_when_deepgram_detects_endpoint(recogniser, deepgram, monkeypatch):
    monkeypatch.setattr(stt, "ENDPOINT_WAIT_S", 30)
    async with recogniser.listen("en") as listening:
        await push_utterance(listening, deepgram.tones.encode_text("yes please"))
        await collect_final_words(listening, 2)
        listening.finalize()
        assert (await anext(listening.results())).final
    assert deepgram.stt_sockets[0].count("Finalize") == 0


async def test_finalize_is_sent_immediately_after_missed_endpoint(recogniser, deepgram, monkeypatch):
    deepgram.endpoints = False
    async with recogniser.listen("en") as listening:
        for text in ("yes", "please"):
            await push_utterance(listening, deepgram.tones.encode_text(text))
            assert [word.text for word in await collect_final_words(listening, 1)] == [text]
            monkeypatch.setattr(stt, "ENDPOINT_WAIT_S", 3000)
    assert deepgram.stt_sockets[0].count("Finalize") == 2


async def test_interim_words_are_finalized_once_after_timeout(recogniser, deepgram, monkeypatch):
    monkeypatch.setattr(transcript, "FINAL_TIMEOUT_S", 0.1)
    deepgram.endpoints = deepgram.answers_finalize = False
    async with recogniser.listen("en") as listening:
        await push_utterance(listening, deepgram.tones.encode_text("one two three"))
        words = await collect_final_words(listening, 3)
        deepgram.endpoints = True
        await push_utterance(listening, deepgram.tones.encode_text("four"))
        words += await collect_final_words(listening, 1)
    assert [word.text for word in words] == ["one", "two", "three", "four"]


async def test_speaker_label_survives_reconnection(recogniser, deepgram):
    deepgram.stt_faults, deepgram.drop_after_s = ["drop"], 1.5
    encode_text = deepgram.tones.encode_text
    async with recogniser.listen("en") as listening:
        await push_utterance(
            listening,
            encode_text("hello")
            + encode_text("hi", speaker=1)
            + create_silence(0.4)
            + encode_text("it is me", speaker=1),
        )
        assert [word.speaker for word in await collect_final_words(listening, 5)] == ["caller", *["caller 2"] * 4]


async def test_long_silence_is_not_resent(recogniser, deepgram, monkeypatch):
    async with recogniser.listen("en") as listening:
        await push_audio(listening, create_silence(20), voiced=False)
        monkeypatch.setattr(stt, "KEEP_ALIVE_INTERVAL_S", 0.01)
        await wait_until(
            lambda: deepgram.stt_sockets[0].count("KeepAlive")
        )  # the watchdog, which trims the buffer, has run
        deepgram.stt_sockets[0].fault = "drop"
        await push_utterance(listening, deepgram.tones.encode_text("hello"))
        (word,) = await collect_final_words(listening, 1)
    assert word.start == pytest.approx(20, abs=0.03)
    assert sum(map(len, deepgram.stt_sockets[1].audio)) < len(create_silence(6))


async def test_sdk_hands_over_transport_whose_synchronous_send_reaches_server(deepgram):
    """Fails if the SDK stops calling `transport_factory` in our task, or `broadcast` stops supporting clients."""
    settings = create_settings(stt={"base_url": deepgram.url})
    request = client.create_client(settings.stt, settings.secrets).listen.v1.connect(model="nova-3")
    async with client.open_connection("test", request) as (socket, transport):
        transport.send_nowait(b"ab")
        await socket.send_keep_alive()
        await wait_until(lambda: deepgram.stt_sockets[0].count("KeepAlive"))
    assert [recorded.audio for recorded in deepgram.stt_sockets] == [[b"ab"]]


async def test_idle_connection_sends_keep_alive(recogniser, deepgram, monkeypatch):
    monkeypatch.setattr(stt, "KEEP_ALIVE_INTERVAL_S", 0.01)
    async with recogniser.listen("en"):
        await wait_until(lambda: deepgram.stt_sockets[0].count("KeepAlive"))
    assert b"" not in deepgram.stt_sockets[0].audio


async def test_refused_connection_is_reported_and_leaks_no_task():
    before = asyncio.all_tasks()
    with bind_refusing_socket() as reserved_socket:
        async with open_stt(
            create_settings(stt={"base_url": f"http://127.0.0.1:{reserved_socket.getsockname()[1]}"})
        ) as recogniser:
            with pytest.raises(ProviderError, match="could not be reached"):
                async with recogniser.listen("en"):
                    pass
    assert asyncio.all_tasks() == before


async def test_loud_frames_are_batched_and_trailing_silence_is_not(recogniser, deepgram):
    word = deepgram.tones.encode_text("yes")
    async with recogniser.listen("en") as listening:
        await push_audio(listening, word)
        await wait_until(lambda: b"".join(deepgram.stt_sockets[0].audio) == word)
    assert len(deepgram.stt_sockets[0].audio) <= 4
