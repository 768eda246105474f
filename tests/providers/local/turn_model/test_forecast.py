"""The predictor's streaming and batch interfaces, as calls and replay use them."""

import random
import shutil
from dataclasses import astuple, replace

import numpy as np
import pytest
from safetensors.numpy import save_file

from crosstalk.conformance import PredictorSuite
from crosstalk.errors import ProviderError
from crosstalk.providers.local.turn_model.decoder import FUSION_FILE, LSTM_FILE, TRANSFORMER_FILE
from crosstalk.providers.local.turn_model.lstm import WEIGHTS_FORMAT, TurnLSTM
from crosstalk.providers.local.turn_model.predictor import WEIGHTS_DIRECTORY, LocalPredictor
from crosstalk.turns.transcript import CALLER, Word
from crosstalk.voice.turn_detector import TurnDetector
from tests.support.desk_turns import generate_call_words


class TestEmbeddedPredictor(PredictorSuite):
    pass


@pytest.fixture
def processed_tokens(monkeypatch):
    """Record each token that is run through the LSTM, as every token of the transformer is."""
    tokens, run_token = [], TurnLSTM.run_token

    def record_token(lstm, state, token_id, features):
        tokens.append(lstm.vocabulary[token_id])
        return run_token(lstm, state, token_id, features)

    monkeypatch.setattr(TurnLSTM, "run_token", record_token)
    return tokens


def approximate(prediction):
    """The transformer's rounding depends on how its tokens are batched."""
    return pytest.approx(astuple(prediction), abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
async def test_streaming_predictions_match_batch_predictions_for_any_revision_order(predictor, seed):
    rng, words = random.Random(seed), generate_call_words(60)
    replayed = await predictor.predict_all(words)
    forecast, final_count = predictor.open(), 0
    while final_count < len(words):
        end_index = min(final_count + rng.randint(1, 6), len(words))
        interim_words = [
            replace(word, text="banana") if rng.random() < 0.3 else word for word in words[final_count:end_index]
        ]
        await rng.choice([forecast.predict, forecast.continuation])(interim_words)
        assert astuple(await forecast.predict(words[final_count:end_index])) == approximate(replayed[end_index - 1])
        final_index = rng.randint(final_count, end_index)
        forecast.read(words[final_count:final_index])
        final_count = final_index


async def test_prediction_processes_only_the_new_word(predictor, processed_tokens):
    *earlier, last = generate_call_words(1000)
    forecast = predictor.open()
    forecast.read(earlier[:-40])
    await forecast.predict(earlier[-40:])
    processed_tokens.clear()
    await forecast.predict([*earlier[-40:], replace(last, text="please")])
    assert processed_tokens == ["please"]


async def test_prediction_ignores_an_overlapping_word_that_ends_later(predictor):
    words = generate_call_words(12)
    overlapping = Word("somebody", "absolutely", words[-1].start - 0.01, words[-1].end + 0.3)
    with_overlap = await predictor.predict_all([*words[:-1], overlapping, words[-1]])
    assert astuple(with_overlap[-1]) == approximate((await predictor.predict_all(words))[-1])


async def test_revising_the_start_of_a_long_turn_matches_the_batch_prediction(predictor):
    words = [replace(word, speaker=CALLER) for word in generate_call_words(600)]
    forecast = predictor.open()
    await forecast.predict(words)
    words[3] = replace(words[3], text="banana")
    assert astuple(await forecast.predict(words)) == approximate((await predictor.predict_all(words))[-1])


@pytest.mark.parametrize("text", ["", "...", "<word>", "送料", "🙂", "x" * 10_000, "9" * 500, "²", "a\nb"], ids=len)
@pytest.mark.parametrize(("start", "end"), [(0, 0), (5, 1), (1e7, 1e9)])
async def test_unusual_words_and_timestamps_give_valid_probabilities(predictor, text, start, end):
    for prediction in await predictor.predict_all([Word(CALLER, text, start, end), *generate_call_words(3)]):
        assert 0 <= prediction.p_change <= 1
        assert 0 <= prediction.p_stop <= 1


@pytest.mark.parametrize(("language", "expected_count"), [("en", 1), ("en-GB", 1), ("ja", 1), ("de", 0)])
async def test_only_english_and_japanese_are_predicted(predictor, language, expected_count):
    predictions = []
    await TurnDetector(predictor, language, None).request_prediction(
        generate_call_words(9), predictions.append, use_audio=False
    )
    assert len(predictions) == expected_count


@pytest.mark.parametrize("file_name", [LSTM_FILE, TRANSFORMER_FILE, FUSION_FILE])
def test_corrupt_weights_error_suggests_reinstalling(tmp_path, file_name):
    shutil.copytree(WEIGHTS_DIRECTORY, tmp_path, dirs_exist_ok=True)
    (tmp_path / file_name).write_bytes(b"not weights")
    with pytest.raises(ProviderError, match="reinstall"):
        LocalPredictor(tmp_path)


def test_bundled_weights_are_under_30_mb():
    assert sum(file.stat().st_size for file in WEIGHTS_DIRECTORY.iterdir()) < 30_000_000


def test_weights_in_a_newer_format_are_rejected(tmp_path):
    save_file({"priors": np.zeros(3)}, tmp_path / "weights", {"format": str(WEIGHTS_FORMAT + 1)})
    with pytest.raises(ProviderError, match="upgrade"):
        TurnLSTM(tmp_path / "weights")
