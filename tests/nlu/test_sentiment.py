"""Sentiment classification."""

import pytest

from crosstalk.nlu.sentiment import classify_sentiment


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Thanks, that's great!", "positive"),
        ("Good morning, can I cancel for free?", "neutral"),
        ("What if it arrives damaged?", "neutral"),
        ("No thanks", "neutral"),
        ("I'm not happy", "negative"),
        ("Thanks, but the table is broken", "negative"),
        ("Absolutely horrendous experience", "negative"),
        ("How late are you open?", "neutral"),
        ("助かりました", "positive"),
        ("送料はいくらですか", "neutral"),
        ("全然嬉しくないです", "negative"),
        ("まだ届いていません。最悪です。", "negative"),
    ],
)
def test_sentiment_accounts_for_negation_and_hypotheticals(text, expected):
    assert classify_sentiment(text) == expected
