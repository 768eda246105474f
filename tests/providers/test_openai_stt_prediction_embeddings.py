import numpy as np
import pytest

from crosstalk.conformance import PredictorSuite, RecogniserSuite, Sample
from crosstalk.errors import ProviderError
from crosstalk.providers.openai import embeddings, stt_file
from crosstalk.providers.registry import open_predictor, open_stt
from crosstalk.turns.transcript import Word
from tests.support.openai import Fault, TokenProbabilities
from tests.support.providers import API_KEY, collect_final_words, create_settings, push_utterance

FAULTS = [401, 429, 500, "hang", "drop", "nonsense"]


@pytest.fixture
async def recogniser(openai):
    async with open_stt(create_settings(stt={"provider": "openai", "base_url": openai.url})) as opened:
        yield opened


def open_test_predictor(openai, timeout_s=60):
    return open_predictor(
        create_settings(prediction={"provider": "openai", "base_url": openai.url, "timeout_s": timeout_s})
    )


@pytest.fixture
async def predictor(openai):
    def answer(body):
        ended = body["messages"][-1]["content"].endswith("today")
        return TokenProbabilities({"#": 0.8, " and": 0.2} if ended else {" sofa": 0.99, " #": 0.01})

    openai.answer = answer
    async with open_test_predictor(openai) as opened:
        yield opened


@pytest.fixture
async def embedder(openai):
    async with embeddings.open_openai_embedder(create_settings(knowledge={"embeddings_url": openai.url})) as opened:
        yield opened


def create_words(text):
    return [Word("caller", word, index, index + 1) for index, word in enumerate(text.split())]


class TestTranscription(RecogniserSuite):
    @pytest.fixture
    def sample(self, openai):
        return Sample(openai.tones.encode_text("where is my order"), "where is my order")


class TestPredictionByLogProbabilities(PredictorSuite):
    pass


class TestPredictionByContinuation(PredictorSuite):
    @pytest.fixture(autouse=True)
    def without_log_probabilities(self, openai):
        openai.refuses = {"logprobs", "top_logprobs"}


async def test_continuous_speech_is_segmented_without_losing_words(recogniser, openai):
    text = " ".join(f"word{number}" for number in range(70))
    async with recogniser.listen("en") as listening:
        await push_utterance(listening, openai.tones.encode_text(text))
        words = await collect_final_words(listening, 70)
    assert " ".join(word.text for word in words) == text
    assert len(openai.requests) >= 3


async def test_continuation_switches_speaker_after_change(predictor, openai):
    openai.script += ["# We open at nine", "blue sofa"]
    forecast = predictor.open()
    assert await forecast.continuation(create_words("when do you open?")) == ("agent", "We open at nine")
    assert await forecast.continuation(create_words("I want the.")) == ("caller", "blue sofa")
    assert openai.requests[-1].body["messages"][-1]["content"] == "caller: I want the"


async def test_prediction_prompt_size_is_bounded(predictor, openai):
    forecast = predictor.open()
    for _ in range(500):
        forecast.read(create_words("and so it goes on"))
    await forecast.predict(create_words("today"))
    assert 80 <= len(openai.requests[-1].body["messages"][-1]["content"].split()) <= 121


async def test_vectors_are_normalized_and_in_input_order(embedder):
    vectors = await embedder.embed(["red sofa", "", "long " * 9000, *["lamp"] * 40, "sofa red"], urgent=False)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(np.ones(44))
    assert (vectors[0] @ vectors[-1], vectors[0] @ vectors[3]) == pytest.approx((1, 0))


@pytest.mark.parametrize("fault", FAULTS)
async def test_failure_raises_provider_error_without_api_key(recogniser, embedder, openai, fault, monkeypatch):
    timeout_s = 0.05 if fault == "hang" else 60
    monkeypatch.setattr(stt_file, "TIMEOUT_S", timeout_s)
    monkeypatch.setattr(embeddings, "URGENT_TIMEOUT_S", timeout_s)
    openai.script += [Fault(fault)] * 9
    async with recogniser.listen("en") as listening, open_test_predictor(openai, timeout_s) as predictor:
        await push_utterance(listening, openai.tones.encode_text("hello"))
        for job in (
            collect_final_words(listening, 1),
            predictor.open().predict(create_words("hi")),
            embedder.embed(["a"], urgent=True),
        ):
            with pytest.raises(ProviderError) as caught:
                await job
            assert API_KEY not in str(caught.value)
