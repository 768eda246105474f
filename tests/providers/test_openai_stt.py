"""OpenAI STT: the choice between live transcription and files, and what is particular to each."""

from contextlib import asynccontextmanager

import pytest

from crosstalk.config import Secrets, Settings
from crosstalk.errors import ProviderError
from crosstalk.providers.openai import stt_file, stt_live
from crosstalk.providers.registry import open_stt, select_providers
from tests.support.providers import API_KEY, collect_final_words, create_settings, push_audio, push_utterance
from tests.support.tones import create_silence
from tests.support.transcription import run_fake_file_transcription, run_fake_live_transcription
from tests.support.waiting import wait_until


@pytest.fixture
async def live(monkeypatch):
    monkeypatch.setattr(stt_live, "CONFIRM_TIMEOUT_S", 60)
    async with run_fake_live_transcription() as fake:
        yield fake


@pytest.fixture
async def files():
    async with run_fake_file_transcription() as fake:
        yield fake


@asynccontextmanager
async def open_stream(base_url, language="en", **section):
    settings = create_settings(stt={"provider": "openai", "base_url": base_url} | section)
    async with open_stt(settings) as stt, stt.listen(language) as listening:
        yield listening


async def transcribe_text(listening, fake, text):
    await push_utterance(listening, fake.tones.encode_text(text))
    return " ".join(word.text for word in await collect_final_words(listening, len(text.split())))


@pytest.mark.parametrize(("sections", "expected"), [({}, "local"), ({"stt": {"provider": "openai"}}, "openai")])
def test_audio_goes_to_openai_only_if_the_provider_is_named(sections, expected):
    secrets = Secrets(**dict.fromkeys(Secrets.model_fields) | {"openai_api_key": API_KEY})
    assert select_providers(Settings(secrets=secrets, **sections))["stt"] == expected


async def test_live_transcription_is_the_default(live):
    async with open_stream(live.url, "ja") as listening:
        assert await transcribe_text(listening, live, "はい、 お願いします。") == "はい、 お願いします。"
    options = live.stt_sockets[0].messages[0]["session"]["audio"]["input"]["transcription"]
    assert options == {"model": "gpt-live-transcribe", "languages": ["ja"]}


async def test_items_that_complete_out_of_order_are_reported_in_order(live):
    live.swaps_completions = True
    async with open_stream(live.url) as listening:
        await push_utterance(listening, live.tones.encode_text("first part"))
        await wait_until(lambda: live.stt_sockets[0].count("input_audio_buffer.commit"))
        await push_audio(listening, create_silence(1), voiced=False)
        await push_utterance(listening, live.tones.encode_text("second"))
        words = await collect_final_words(listening, 3)
    assert [word.text for word in words] == ["first", "part", "second"]
    assert words[2].start == pytest.approx(1.72, abs=0.1)


async def test_failed_item_is_transcribed_again(live):
    live.stt_faults = ["failed"]
    async with open_stream(live.url) as listening:
        assert await transcribe_text(listening, live, "hello again") == "hello again"


async def test_repeated_finalize_commits_no_empty_buffer(live):
    async with open_stream(live.url) as listening:
        await push_utterance(listening, live.tones.encode_text("hello"))
        listening.finalize()
        await collect_final_words(listening, 1)
        assert await transcribe_text(listening, live, "again") == "again"
    assert [socket.count("input_audio_buffer.commit") for socket in live.stt_sockets] == [2]


async def test_refused_live_model_is_named_as_the_cause(live):
    with pytest.raises(ProviderError, match=r"refused the request .* live transcription, and the model"):
        async with open_stream(live.url, model="other", streaming=True) as listening:
            await transcribe_text(listening, live, "hello")


@pytest.mark.parametrize("status", [404, 403, 200, 501])
async def test_server_without_live_transcription_is_sent_files(files, status):
    files.other_status = status
    async with open_stream(f"{files.url}/v1") as listening:
        assert await transcribe_text(listening, files, "hello there") == "hello there"


async def test_file_request_has_each_key_term_and_hint_once(openai, monkeypatch):
    monkeypatch.setattr(stt_file, "TIMEOUT_S", 60)
    async with open_stream(openai.url, streaming=False, keyterms=["Halden"]) as listening:
        listening.set_phrases(["Halden", "Aurora sofa"])
        await transcribe_text(listening, openai, "hello")
    assert [openai.requests[-1].body.count(name) for name in (b"Halden", b"Aurora sofa")] == [1, 1]


async def test_whisper_does_not_repeat_earlier_words_on_noise(files):
    async with open_stream(f"{files.url}/v1", model="whisper-large-v3") as listening:
        await transcribe_text(listening, files, "cancel my order")
        await push_utterance(listening, create_silence(0.5))
        assert (await anext(listening.results())).words == ()
    assert [fields["language"] for _, fields in files.requests] == ["en", "en"]


@pytest.mark.parametrize("path", ["/openai/v1/audio/transcriptions", "/openai/deployments/desk/audio/transcriptions"])
async def test_route_and_language_field_of_a_renamed_deployment_are_learnt(files, path):
    files.path, files.refused_field = path, "language"
    async with open_stream(f"{files.url}/openai/v1", model="desk") as listening:
        assert await transcribe_text(listening, files, "hello") == "hello"
        files.requests.clear()
        assert await transcribe_text(listening, files, "again") == "again"
    assert [fields["languages[]"] for _, fields in files.requests] == ["en"]
