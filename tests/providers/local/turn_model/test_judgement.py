"""Regression tests of the shipped weights.

These sentences were monitored during training, so the tests detect regressions and do not measure accuracy.
"""

import random
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest

from crosstalk.providers.local.turn_model.predictor import LocalPredictor
from crosstalk.turns.transcript import AGENT, CALLER
from tests.support.desk_turns import CONFIDENT_P_CHANGE, DURATION_MODELS, generate_segments, predict_desk_turns
from training.evaluate import compute_auc

GREETING = "Hello, how can I help you?"


def build_words(text, agent_text=GREETING):
    return list(chain(*generate_segments(agent_text, text, DURATION_MODELS["by length"], random.Random(0))))


async def predict_change_probability(predictor: LocalPredictor, text, agent_text=GREETING):
    return (await predictor.open().predict(build_words(text, agent_text))).p_change


@pytest.mark.parametrize("duration_model", DURATION_MODELS)
async def test_turn_ends_rank_above_pauses_for_each_duration_model(predictor: LocalPredictor, duration_model):
    ends, pauses = await predict_desk_turns(predictor, DURATION_MODELS[duration_model])
    assert compute_auc(np.array(ends + pauses), np.arange(len(ends + pauses)) < len(ends)) > 0.85
    assert np.mean(np.array(ends) >= CONFIDENT_P_CHANGE) > 0.5
    assert np.mean(np.array(pauses) >= CONFIDENT_P_CHANGE) < 0.1


@pytest.mark.parametrize(
    "text",
    ["I'd like to", "can you tell me about the", "I ordered a chair and", "I need a table for um", "hi my name is"],
)
async def test_incomplete_sentence_does_not_end_the_turn(predictor: LocalPredictor, text):
    assert await predict_change_probability(predictor, text) < 0.35


async def test_requested_name_has_a_higher_end_of_turn_probability(predictor: LocalPredictor):
    text = "my name is Laura Miller"
    assert 2 * await predict_change_probability(predictor, text) < await predict_change_probability(
        predictor, text, "Can I take your name?"
    )


async def test_end_of_turn_probability_of_yes_depends_on_the_question(predictor: LocalPredictor):
    answer = await predict_change_probability(predictor, "yes", "Is that the right address?")
    assert (
        await predict_change_probability(predictor, "yes", "Is there anything else I can help you with?")
        < 0.35
        < answer
    )


@pytest.mark.parametrize("text", ["can you tell me about the", "where is my order"])
@pytest.mark.parametrize("mark", ".?,")
async def test_stt_punctuation_and_case_do_not_affect_predictions(predictor: LocalPredictor, text, mark):
    plain = build_words(text)
    formatted = [replace(word, text=word.text.title() + mark) for word in plain]
    assert await predictor.predict_all(formatted) == await predictor.predict_all(plain)


async def test_continuation_is_attributed_to_the_predicted_speaker(predictor: LocalPredictor):
    speaker, text = await predictor.open().continuation(build_words("I would like to"))
    assert speaker == CALLER
    assert 3 <= len(text.split()) <= 8
    speaker, text = await predictor.open().continuation(build_words("can you tell me when you open today"))
    assert speaker == AGENT
    assert text.replace(" ", "").replace("'", "").isalpha()
