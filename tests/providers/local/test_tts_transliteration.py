import pytest

from crosstalk.providers.local.tts import transliteration


def transliterate_text(text):
    words = transliteration.transliterate_english(text.split())
    assert len(words) == len(text.split())
    return " ".join(" ".join(words).split())


def test_kana_is_romanized():
    assert transliterate_text("the ソファ model") == "the sofua model"


def test_letter_a_of_a_code_is_not_an_article():
    assert transliterate_text("A chair, code A B 1 A is here") == "A chair, code A- B 1 A- is here"


def test_kanji_in_english_are_read_with_the_extra():
    pytest.importorskip("pyopenjtalk", reason="needs the extra ja")
    assert transliterate_text("for 田中") == "for tanaka"


def test_kanji_in_english_are_left_out_without_the_extra(monkeypatch):
    monkeypatch.setattr(transliteration, "find_spec", lambda name: None)
    assert transliterate_text("the 北欧ソファ model") == "the sofua model"
