import sys

import pytest
from pydantic import ValidationError

from crosstalk.conformance import ModelSuite, RecogniserSuite, Sample, VoiceSuite
from crosstalk.dialog.model import Message, Request
from crosstalk.errors import BadInputError, ProviderError
from crosstalk.providers.registry import (
    get_stream_quota,
    open_llm,
    open_predictor,
    open_stt,
    open_tts,
    select_providers,
)
from crosstalk.turns.transcript import Word
from tests.support.deepgram import run_fake_deepgram
from tests.support.openai import Fault, run_fake_openai
from tests.support.providers import collect_final_words, create_settings, push_utterance, synthesize_text
from tests.support.tones import create_silence

HELLO = Request("Be kind.", [Message("user", "Hello")])
COUNT = "one two three four five six seven eight nine ten"
USER_MODEL_SOURCE = """
class Parrot:
    generative = False

    def __init__(self, settings):
        self.name = settings.llm.model

    async def reply(self, request):
        yield f"{self.name}: {request.history[-1].content}"
"""


def test_api_keys_select_hosted_providers_except_predictor():
    assert select_providers(create_settings()) == {
        "stt": "deepgram",
        "tts": "deepgram",
        "llm": "openai",
        "prediction": "local",
    }
    assert set(select_providers(create_settings(None)).values()) == {"local"}
    assert select_providers(create_settings(llm={"provider": "local"}))["llm"] == "local"


def test_stream_quota_is_minimum_over_providers():
    assert get_stream_quota(create_settings(None)) is None
    assert get_stream_quota(create_settings()) == 45
    assert get_stream_quota(create_settings(tts={"max_streams": 200})) == 50


@pytest.mark.parametrize(
    ("url", "quota"), [("https://api.eu.deepgram.com", 45), ("https://api.deepgram.com/v1", 45), ("http://gpu1", None)]
)
def test_regional_deepgram_address_keeps_stream_quota(url, quota):
    assert get_stream_quota(create_settings(stt={"provider": "local"}, tts={"base_url": url})) == quota


@pytest.mark.parametrize(
    "tts", [{"provider": "polly"}, {"fallback": "piper"}, {"fallback": {"model": "x"}}, {"base_url": "localhost:1"}]
)
def test_invalid_provider_setting_is_rejected(tts):
    with pytest.raises(ValidationError):
        create_settings(tts=tts)


async def test_missing_or_malformed_api_key_is_reported():
    for key, cause in ((None, "DEEPGRAM_API_KEY"), ("sk\nkey", "copy it again")):
        with pytest.raises(BadInputError, match=cause):
            async with open_tts(create_settings(key, tts={"provider": "deepgram"})):
                pass


@pytest.mark.parametrize("model", [None, "flux-general-en"])
async def test_hosted_stt_model_without_an_api_key_gets_a_warning(model, monkeypatch, caplog):
    monkeypatch.setattr("crosstalk.providers.local.stt.provider.load_local_stt", lambda settings: None)
    async with open_stt(create_settings(None, stt={"model": model})):
        assert ("stt.model" in caplog.text) == bool(model)


async def test_user_provider_class_is_loaded_by_name(tmp_path, monkeypatch):
    (tmp_path / "own_model.py").write_text(USER_MODEL_SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*sys.path])
    async with open_llm(create_settings(llm={"provider": "own_model:Parrot", "model": "Polly"})) as model:
        assert [chunk async for chunk in model.reply(HELLO)] == ["Polly: Hello"]
    for name, cause in (
        ("own_model:Parrot", "lacks speak"),
        ("own_model:Crow", "cannot load"),
        ("no:No", "cannot load"),
        ("os:getcwd", "too many positional arguments"),
    ):
        with pytest.raises(BadInputError, match=cause):
            async with open_tts(create_settings(tts={"provider": name})):
                pass


@pytest.fixture
async def fallback_openai():
    async with run_fake_openai() as server:
        yield server


@pytest.fixture
async def fallback_deepgram(deepgram):
    async with run_fake_deepgram() as server:
        server.tones = deepgram.tones
        yield server


def create_failover_section(provider, first, second):
    return {"provider": provider, "base_url": first.url, "fallback": {"provider": provider, "base_url": second.url}}


@pytest.fixture
async def model(openai, fallback_openai):
    async with open_llm(create_settings(llm=create_failover_section("openai", openai, fallback_openai))) as opened:
        yield opened


@pytest.fixture
async def voice(deepgram, fallback_deepgram):
    async with open_tts(
        create_settings(tts=create_failover_section("deepgram", deepgram, fallback_deepgram))
    ) as opened:
        yield opened


@pytest.fixture
async def recogniser(deepgram, fallback_deepgram):
    async with open_stt(
        create_settings(stt=create_failover_section("deepgram", deepgram, fallback_deepgram))
    ) as opened:
        yield opened


class TestWithPrimaryDown(ModelSuite, VoiceSuite, RecogniserSuite):
    @pytest.fixture(autouse=True)
    def sample(self, openai, deepgram):
        openai.script, deepgram.stt_faults, deepgram.tts_faults = [Fault(401)] * 9, [401] * 9, [401] * 9
        return Sample(deepgram.tones.encode_text("where is my order"), "where is my order")


async def test_failed_llm_is_skipped_during_cooldown_and_logged_once(model, openai, fallback_openai, caplog):
    openai.script.append(Fault(401))
    for _ in range(3):
        assert [chunk async for chunk in model.reply(HELLO)]
    assert (len(openai.requests), len(fallback_openai.requests)) == (1, 3)
    assert caplog.text.count("refused the key") == 1


async def test_partial_reply_does_not_fail_over(model, openai, fallback_openai):
    openai.script.append(Fault("drop"))
    with pytest.raises(ProviderError):
        assert [chunk async for chunk in model.reply(HELLO)]
    assert not fallback_openai.requests


async def test_fallback_tts_continues_from_interrupted_word(voice, deepgram):
    deepgram.tts_faults = ["drop"] * 9
    async with voice.speak(voice.choices()[0].id, 16000) as speaking:
        words = deepgram.tones.decode_words(await synthesize_text(speaking, COUNT))
    assert set(words) == set(COUNT.split()) and len(words) <= 11


async def test_fallback_stt_receives_audio_without_final_result(recogniser, deepgram, fallback_deepgram):
    deepgram.stt_faults, deepgram.drop_after_s = ["drop", 401], 2
    async with recogniser.listen("en") as listening:
        await push_utterance(
            listening,
            deepgram.tones.encode_text("good morning") + create_silence(0.4) + deepgram.tones.encode_text(COUNT),
        )
        words = await collect_final_words(listening, 12)
    assert " ".join(word.text for word in words) == f"good morning {COUNT}"
    assert words[2].start == pytest.approx(1, abs=0.03)
    assert fallback_deepgram.stt_sockets


async def test_fallback_predictor_receives_earlier_transcript(openai, fallback_openai):
    openai.script.append(Fault(401))
    async with open_predictor(
        create_settings(prediction=create_failover_section("openai", openai, fallback_openai))
    ) as predictor:
        forecast = predictor.open()
        forecast.read([Word("agent", "Hello?", 0, 1)])
        await forecast.predict([Word("caller", "Hi", 1, 2)])
    assert fallback_openai.requests[0].body["messages"][-1]["content"] == "agent: Hello?\ncaller: Hi"
