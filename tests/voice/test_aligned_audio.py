import pytest

from crosstalk.voice.aligned_audio import AlignedAudio
from crosstalk.voice.speech import Speech, TextMark
from tests.support.tones import create_silence


def align_words(*chunks):
    """Return (word, start, end) for `chunks` of (text, duration, the fields of its `Speech`)."""
    audio = AlignedAudio(16000)
    for text, duration_s, fields in chunks:
        audio.start_chunk(text)
        audio.add_speech(Speech(create_silence(duration_s), **fields))
        audio.end_chunk()
    return [(audio.get_word_text(word), word.start_s, word.end_s) for word in audio.timestamps]


def create_marks(*pairs):
    return {"marks": tuple(TextMark(*pair) for pair in pairs)}


def test_audio_without_times_is_divided_by_word_length():
    assert align_words(("a abc", 1.5, {}), ("Yes.", 1, {})) == [("a", 0, 0.5), ("abc", 0.5, 1.5), ("Yes.", 1.5, 2.5)]


def test_word_end_times_replace_estimates():
    assert align_words(("Well, yes.", 2, {"word_ends_s": (1.4, 1.8)})) == [("Well,", 0, 1.4), ("yes.", 1.4, 1.8)]


def test_pause_between_marks_belongs_to_neither_word():
    marks = create_marks((0, 0.1), (4, 0.4), (7, 1.4), (10, 1.8))
    assert align_words(('Well, "yes."', 2, marks)) == [("Well,", 0.1, 0.4), ('"yes."', 1.4, 1.8)]


def test_japanese_words_are_interpolated_between_marks():
    marks = create_marks((2, 0.5), (3, 1.5), (7, 2.5))
    assert align_words(("はい、そうです", 3, marks)) == [("はい、", 0, 0.5), ("そう", 1.5, 2), ("です", 2, 2.5)]


def test_marks_that_go_back_or_exceed_the_text_are_ignored():
    marks = create_marks((3, 1), (1, 1.2), (7, 0.5), (99, 2))
    assert align_words(("one two six", 2, marks)) == [("one", 0, 1), ("two", 1, 1), ("six", 1, 2)]


def test_words_after_last_mark_follow_it_while_audio_is_arriving():
    audio = AlignedAudio(16000)
    audio.start_chunk("one two")
    audio.add_speech(Speech(create_silence(2), marks=(TextMark(3, 2),)))
    assert (audio.timestamps[1].start_s, audio.timestamps[1].end_s) == pytest.approx((2, 2.24))
