"""Language detection, normalization, sentence segmentation and CSV delimiter detection."""

import pytest

from crosstalk.text.normalization import fold_accents, normalize_utterance, normalize_word
from crosstalk.text.scripts import detect_message_language
from crosstalk.text.sentences import STREAM_SENTENCE_END, find_sentence_spans
from crosstalk.text.tables import detect_delimiter, read_rows


@pytest.mark.parametrize(
    ("text", "current_language", "expected"),
    [
        ("送料は？", "en", "ja"),
        ("How much is すのこベッド?", "ja", "en"),
        ("Taro Yamada", "ja", "ja"),
        ("山田太郎", "en", "en"),
        ("Quel est le prix de la livraison ?", "fr", "fr"),
    ],
)
def test_message_language_changes_only_on_evidence(text, current_language, expected):
    assert detect_message_language(text, current_language) == expected


def test_normalizers_keep_different_distinctions():
    assert normalize_utterance("It’s ＣＡＦÉ-time!") == "its café time"
    assert normalize_word("“It’s,”") == "it's"
    assert fold_accents("ＣＡＦÉ, ﾍﾞｯﾄﾞ") == "cafe, ベッド"


def test_document_sentence_does_not_end_at_an_abbreviation_or_inside_a_quotation():
    document = "Ask Dr. Lee, e.g. Monday. It costs $3.50\n「はい。」と答えます。以上。"
    assert [document[start:end].strip() for start, end in find_sentence_spans(document)] == [
        "Ask Dr. Lee, e.g. Monday.",
        "It costs $3.50",
        "「はい。」と答えます。",
        "以上。",
    ]


@pytest.mark.parametrize(("text", "expected"), [("It costs $3.", False), ("Ask Dr. ", False), ("It costs $3. ", True)])
def test_streamed_sentence_ends_only_when_the_period_is_unambiguous(text, expected):
    assert bool(STREAM_SENTENCE_END.search(text)) is expected


def test_delimiter_with_the_best_score_is_selected():
    text = "Orders, March, 2027\rid; name\r1; Lee, Ann\r"
    delimiter = detect_delimiter(lambda candidate: ["id", "name"] in read_rows(text, candidate))
    assert list(read_rows(text, delimiter))[-1] == ["1", "Lee, Ann"]
