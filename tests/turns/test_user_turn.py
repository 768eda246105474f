"""Words that were answered as interim words never return in a late result."""

import pytest

from crosstalk.turns.events import TranscriptReceived
from crosstalk.turns.transcript import CALLER, Word
from crosstalk.turns.user_turn import UserTurn

WORD_S = 0.3


def create_result(text, start_s, *, final):
    starts = [start_s + index * WORD_S for index in range(len(text.split()))]
    words = tuple(Word(CALLER, word, start, start + WORD_S) for word, start in zip(text.split(), starts, strict=True))
    return TranscriptReceived(9.0, words, final, words[-1].end)


def answer_interim_words(text):
    turn = UserTurn()
    turn.add_transcript(create_result(text, 1.0, final=False))
    turn.consume_words()
    return turn


@pytest.mark.parametrize("drift_s", [0, 0.2, 0.4, 0.55])
@pytest.mark.parametrize(
    ("interim", "final", "expected"),
    [
        ("zero one four", "zero one four three", ["three"]),
        ("zero one four", "oh one four three", ["three"]),
        ("zero one four", "zero one four four", ["four"]),
        ("five five", "five five five", ["five"]),
        ("zero one four", "zero one four", []),
    ],
)
def test_late_final_with_shifted_timestamps_repeats_no_digit(interim, final, expected, drift_s):
    turn = answer_interim_words(interim)
    turn.add_transcript(create_result(final, 1.0 + drift_s, final=True))
    assert [word.text for word in turn.words] == expected


def test_late_final_in_two_segments_repeats_no_digit():
    turn = answer_interim_words("zero one four")
    turn.add_transcript(create_result("zero one", 1.3, final=True))
    turn.add_transcript(create_result("four three", 1.9, final=True))
    assert [word.text for word in turn.words] == ["three"]


def test_same_words_in_a_later_turn_are_kept():
    turn = answer_interim_words("zero one four")
    turn.add_transcript(create_result("zero one four", 5.0, final=True))
    assert len(turn.words) == 3
