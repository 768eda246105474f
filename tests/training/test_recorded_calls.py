"""Labels, variants and the delay curve that come from recorded calls."""

import random

import numpy as np
import pytest

from crosstalk.turns.transcript import AGENT, CALLER, Word
from training.corpus import list_caller_pauses
from training.delay_curve import evaluate_curve, fit_delay_curve
from training.recorded_calls import VARIANT_COUNT, generate_variants


def build_words(*segments):
    """Return the words of (speaker, text, silence after it in seconds) segments."""
    words, now = [], 0.0
    for speaker, text, silence_s in segments:
        for word_text in text.split():
            words.append(Word(speaker, word_text, now, now + 0.25))
            now += 0.25
        now += silence_s
    return words


CALL = build_words(
    (AGENT, "how can I help", 1),
    (CALLER, "I need", 0.5),
    (CALLER, "a new key", 1),
    (AGENT, "is that all", 1),
    (CALLER, "yes", 0.75),
    (AGENT, "goodbye then", 0),
)


def test_a_lone_answer_is_a_change_and_a_resumed_turn_is_a_hold():
    pauses = [(pause.word.text, pause.duration_s, pause.is_change) for pause in list_caller_pauses(CALL)]
    assert pauses == [("need", 0.5, False), ("key", 1, True), ("yes", 0.75, True)]


def test_pauses_before_a_backchannel_or_after_a_long_wait_have_no_label():
    words = build_words((CALLER, "it is", 0.5), (AGENT, "okay", 0.5), (CALLER, "broken", 3), (CALLER, "hello", 0))
    assert list_caller_pauses(words) == []


def test_variants_keep_the_callers_pauses_and_labels():
    other_turns = [build_words(("A", "that reminds me of something", 0))]
    variants = list(generate_variants(CALL, CALL, other_turns, random.Random(0)))
    assert len(variants) == VARIANT_COUNT
    for words in variants:
        labels = {(pause.word.text, pause.is_change) for pause in list_caller_pauses(words)}
        assert labels == {("need", False), ("key", True), ("yes", True)}


@pytest.mark.parametrize("cut_in_rate", [0.03, 0.1])
def test_fitted_curve_meets_the_cut_in_rate_sooner_than_a_fixed_timeout(cut_in_rate):
    rng = np.random.default_rng(0)
    p_change = rng.beta(0.3, 0.3, 1500)
    is_change, durations_s = rng.random(1500) < p_change, 0.2 + rng.exponential(0.5, 1500)
    delays_s = fit_delay_curve(p_change, is_change, durations_s, cut_in_rate)
    mean_delay_s, actual_rate = evaluate_curve(delays_s, p_change, is_change, durations_s)
    assert (np.diff(delays_s) <= 0).all()
    assert cut_in_rate - 0.02 < actual_rate <= cut_in_rate
    assert mean_delay_s < 0.6 * np.quantile(durations_s[~is_change], 1 - cut_in_rate)
