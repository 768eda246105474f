"""Which dictated numbers may be the start of a card number."""

import pytest

from crosstalk.turns.redaction import ends_in_card_groups
from crosstalk.turns.transcript import CALLER, Word


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("it is 4242 4242", True),
        ("five five five five 4444 3333", True),
        ("9792 0303 9444", True),
        ("one three five four 1001 4004", True),
        ("4242 4242 42", False),
        ("it is 0800 1234", False),
        ("Nine five nine five zero one three three", False),
        ("no number", False),
    ],
)
def test_only_card_lengths_with_a_card_prefix_delay_generation(text, expected):
    assert ends_in_card_groups([Word(CALLER, word, 0, 1) for word in text.split()]) == expected
