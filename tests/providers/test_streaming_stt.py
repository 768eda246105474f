"""What every WebSocket STT provider does: conformance, reconnection, errors, key terms and fallback."""

import asyncio
from dataclasses import dataclass

import pytest

from crosstalk.conformance import RecogniserSuite, Sample
from crosstalk.errors import ProviderError
from crosstalk.providers import websocket
from crosstalk.providers.registry import open_stt
from crosstalk.providers.streaming_stt import session
from crosstalk.voice.stt_stream import STTRelay
from tests.support.deepgram import run_fake_deepgram
from tests.support.providers import API_KEY, collect_final_words, create_settings, push_audio, push_utterance
from tests.support.tones import create_silence, split_frames
from tests.support.transcription import run_fake_live_transcription
from tests.support.waiting import wait_until

COUNT = "one two three four five six seven eight"
SECTIONS = {
    "nova": {},
    "flux": {"model": "flux-general-en"},
    "flux without word times": {"model": "flux-general-en"},
    "live": {"provider": "openai", "streaming": True},
}


@dataclass
class Service:
    name: str
    fake: object
    section: dict


@pytest.fixture(params=SECTIONS)
async def service(request, long_stt_timeouts):
    async with run_fake_live_transcription() if request.param == "live" else run_fake_deepgram() as fake:
        fake.has_word_times = "without" not in request.param
        yield Service(request.param, fake, SECTIONS[request.param] | {"base_url": fake.url})


@pytest.fixture
async def recogniser(service):
    async with open_stt(create_settings(stt=service.section)) as opened:
        yield opened


def list_keyterms(socket):
    """Return the key terms that `socket` was last sent."""
    keyterms = socket.query.get("keyterm", [])
    for message in socket.messages:
        if message["type"] == "session.update":
            keyterms = message["session"]["audio"]["input"]["transcription"].get("keywords", [])
        keyterms = message.get("keyterms", keyterms)
    return keyterms


class TestConformance(RecogniserSuite):
    @pytest.fixture
    def sample(self, service):
        return Sample(service.fake.tones.encode_text("where is my order"), "where is my order")


async def test_interim_words_come_during_speech(recogniser, service):
    async with recogniser.listen("en") as listening:
        await push_audio(listening, service.fake.tones.encode_text(COUNT))
        result = await anext(listening.results())
    assert not result.final and COUNT.startswith(result.words[0].text)
    assert service.fake.stt_sockets[0].headers["Authorization"].endswith(f" {API_KEY}")


@pytest.mark.parametrize("drop_after_s", [0.5, 1.0, 1.75, 3.2])
async def test_reconnection_neither_loses_nor_duplicates_words(recogniser, service, drop_after_s):
    fake = service.fake
    fake.stt_faults, fake.drop_after_s = ["drop"], drop_after_s
    async with recogniser.listen("en") as listening:
        await push_utterance(listening, fake.tones.encode_text("good morning"))
        await push_audio(listening, create_silence(0.28), voiced=False)
        await push_utterance(listening, fake.tones.encode_text(COUNT))
        words = await collect_final_words(listening, 10)
    assert " ".join(word.text for word in words) == f"good morning {COUNT}"
    tolerance_s = 0.03 if service.name in ("nova", "flux") else 0.5
    assert [word.start for word in words] == pytest.approx([0, 0.3, *(1 + 0.3 * n for n in range(8))], abs=tolerance_s)
    assert len(fake.stt_sockets) == 2


@pytest.mark.parametrize("fault", [429, 503, "error", "nonsense"])
async def test_transient_error_loses_no_words(recogniser, service, fault):
    service.fake.stt_faults = [fault]
    async with recogniser.listen("en") as listening:
        await push_utterance(listening, service.fake.tones.encode_text("hello again"))
        assert [word.text for word in await collect_final_words(listening, 2)] == ["hello", "again"]


async def test_replacement_of_stalled_connection_is_timed_from_its_own_opening(recogniser, service, monkeypatch):
    monkeypatch.setattr(session, "RECONNECT_TIMEOUT_S", 0)
    monkeypatch.setattr(session, "MIN_CONNECTION_S", 0.1)
    service.fake.stt_faults = ["mute", "slow"]
    async with recogniser.listen("en") as listening:
        await asyncio.sleep(0.01)  # the first connection's watchdog has read its timeout
        monkeypatch.setattr(session, "MIN_CONNECTION_S", 60)
        await push_utterance(listening, service.fake.tones.encode_text("hello again"))
        assert [word.text for word in await collect_final_words(listening, 2)] == ["hello", "again"]
    assert len(service.fake.stt_sockets) == 2


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (401, "refused the key"),
        (400, "refused the request"),
        (429, "rate limit"),
        (500, "internal error"),
        ("hang", "in time"),
        ("mute", "in time"),
        ("drop", "dropped"),
        ("nonsense", "understood"),
    ],
)
async def test_persistent_error_is_reported_without_api_key(recogniser, service, fault, cause, monkeypatch):
    if fault == "hang":
        monkeypatch.setattr(websocket, "CONNECT_TIMEOUT_S", 0.05)
    if fault == "mute":
        monkeypatch.setattr(session, "RECONNECT_TIMEOUT_S", 0)
        monkeypatch.setattr(session, "MIN_CONNECTION_S", 0.01)
    service.fake.stt_faults = [fault] * 9
    with pytest.raises(ProviderError, match=cause) as caught:
        async with recogniser.listen("en") as listening:
            await push_utterance(listening, service.fake.tones.encode_text(COUNT))
            await collect_final_words(listening, 8)
    assert API_KEY not in str(caught.value)
    assert len(service.fake.stt_sockets) <= (1 if fault in (400, 401) else 3)


@pytest.mark.parametrize("is_primary", [True, False])
async def test_failover_loses_no_words_or_key_terms(service, deepgram, is_primary):
    deepgram.tones = service.fake.tones
    fakes = [service.fake, deepgram][:: 1 if is_primary else -1]
    sections = [{"provider": "deepgram"} | service.section, {"provider": "deepgram", "base_url": deepgram.url}]
    primary, fallback = sections[:: 1 if is_primary else -1]
    fallback.pop("streaming", None)
    fakes[0].stt_faults = ["drop", 401]
    relay, words = STTRelay(), []
    relay.set_phrases(["Halden", "Kanso"])
    async with open_stt(create_settings(stt=primary | {"fallback": fallback})) as stt:
        task = asyncio.create_task(
            relay.run_stream(stt, "en", lambda result: result.final and words.extend(result.words))
        )
        for frame in split_frames(deepgram.tones.encode_text(COUNT) + create_silence(0.1)):
            relay.push_frame(frame, True)
        relay.push_frame(create_silence(0.02), False)
        await wait_until(lambda: len(words) >= 8 or task.done())
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
    assert " ".join(word.text for word in words) == COUNT
    assert [list_keyterms(fake.stt_sockets[0]) for fake in fakes] == [["Halden", "Kanso"]] * 2


@pytest.mark.parametrize("template", ["Aurora sofa {}", "XQ-{}-ZK9", "北欧風ソファ{}", "<b>Lamp,\n{}</b>"])
async def test_large_catalogue_is_cut_to_the_limit(service, template):
    relay, results = STTRelay(), []
    relay.set_phrases([template.format(number) for number in range(2000)])
    async with open_stt(create_settings(stt=service.section | {"keyterms": ["Halden"]})) as stt:
        task = asyncio.create_task(relay.run_stream(stt, "en", results.append))
        for frame in split_frames(service.fake.tones.encode_text(COUNT)):
            relay.push_frame(frame, True)
        await wait_until(lambda: results or task.done())
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
    (socket,) = service.fake.stt_sockets
    keyterms = list_keyterms(socket)
    assert results and keyterms[0] == "Halden" and 20 <= len(keyterms) <= 100


async def test_refused_key_terms_do_not_fail_the_stream(service, caplog):
    service.fake.max_keyterm_tokens, service.fake.accepts_keywords = 1, False
    section = {key: value for key, value in service.section.items() if key != "streaming"} | {"keyterms": ["Halden"]}
    async with open_stt(create_settings(stt=section)) as stt, stt.listen("en") as listening:
        await push_utterance(listening, service.fake.tones.encode_text("hello"))
        assert (await collect_final_words(listening, 1))[0].text == "hello"
    assert "refused 1 key terms" in caplog.text


@pytest.mark.parametrize("confidence", [0.99, 0.5])
async def test_withdrawn_word_is_kept_only_if_it_was_confident(recogniser, service, confidence):
    service.fake.withdraws_words, service.fake.confidence = True, confidence
    async with recogniser.listen("en") as listening:
        await push_utterance(listening, service.fake.tones.encode_text("Yes."))
        interim = await anext(listening.results())
        final = await anext(result async for result in listening.results() if result.final)
    assert interim.words and not interim.final
    assert [word.text for word in final.words] == (["Yes."] if confidence > 0.9 and service.name != "live" else [])


async def test_withdrawn_word_is_dropped_if_vad_heard_no_speech(deepgram, long_stt_timeouts):
    deepgram.withdraws_words = True
    async with open_stt(create_settings(stt={"base_url": deepgram.url})) as stt, stt.listen("en") as listening:
        await push_audio(listening, deepgram.tones.encode_text("Yes.") + create_silence(0.4), voiced=False)
        interim, final = await anext(listening.results()), await anext(listening.results())
    assert interim.words and final.final and not final.words


async def test_words_that_vad_missed_become_final(recogniser, service):
    async def push_silence():
        while True:
            await push_audio(listening, create_silence(0.1), voiced=False)
            await asyncio.sleep(0.02)

    async with recogniser.listen("en") as listening:
        await push_audio(listening, service.fake.tones.encode_text("quiet words"), voiced=False)
        task = asyncio.create_task(push_silence())
        words = await collect_final_words(listening, 2)
        task.cancel()
    assert [word.text for word in words] == ["quiet", "words"]
