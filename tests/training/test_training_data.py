"""The inputs and labels of the training data. These tests do not need PyTorch."""

import random

import pytest

from crosstalk.providers.local.turn_model.features import FEATURE_COUNT, tokenize_word
from crosstalk.turns.transcript import Word
from training.calls import Grammar, extract_complete_turns, generate_call
from training.corpus import UNLABELLED, compute_labels, encode_conversation, is_held_out


def build_words(*segments):
    """Return words of 0.25 s each for `segments`, which are (speaker, start time, text) tuples."""
    return [
        Word(speaker, text, start + index / 4, start + (index + 1) / 4)
        for speaker, start, utterance in segments
        for index, text in enumerate(utterance.split())
    ]


@pytest.mark.parametrize(
    ("written", "spoken"),
    [("25.", "twenty five"), ("4821", "four eight two one"), ("OK,", "okay"), ("p.m.", "pm"), ("Mhm", "um-hum")],
)
def test_written_and_spoken_forms_have_the_same_tokens(written, spoken):
    assert tokenize_word(written) == tuple(token for word in spoken.split() for token in tokenize_word(word))


def test_pause_is_labelled_a_change_only_if_another_speaker_takes_the_turn():
    words = build_words(
        ("A", 0, "i need"), ("A", 1, "a table"), ("B", 2, "yeah"), ("A", 3, "for two"), ("B", 4, "what day")
    )
    changes = {word.text: label[0] for word, label in compute_labels(words).items()}
    assert changes == {"need": 0, "table": 0, "yeah": UNLABELLED, "two": 1, "day": UNLABELLED}


def test_meetings_of_one_group_are_held_out_together():
    groups = [{is_held_out(f"ES20{group:02}{meeting}") for meeting in "abcd"} for group in range(40)]
    assert {True} in groups
    assert {True, False} not in groups


def test_only_complete_answered_turns_are_extracted():
    utterances = ["well hello there", "do you have any pets", "we had a dog and", "oh what kind was it", "yeah"]
    words = build_words(*(("AB"[index % 2], 2 * index, text) for index, text in enumerate(utterances)))
    assert [" ".join(word.text for word in turn) for turn in extract_complete_turns(words)] == ["do you have any pets"]


def test_generated_calls_contain_no_grammar_syntax_and_both_pause_labels():
    rng, corpus_turns = random.Random(0), [build_words(("A", 7, "is it far from here"))]
    grammar, changes = Grammar(rng), set()
    for _ in range(100):
        words = [
            Word(speaker, text, start, end) for speaker, start, end, text in generate_call(grammar, corpus_turns, rng)
        ]
        assert all(word.text.islower() and not set(word.text) & set("{}[]()|/>") for word in words)
        encoded = encode_conversation(words)
        assert encoded.cues.shape == (len(encoded.tokens), FEATURE_COUNT)
        changes |= set(encoded.labels[:, 0])
    assert changes == {UNLABELLED, 0, 1}
