"""Value shapes: a complete value ends the turn, and a partial one does not."""

import pytest

from crosstalk.desk.turn_taking import DICTATION_CUES
from crosstalk.turns import events as e
from crosstalk.turns.endpointing import COMPLETE_VALUE_MAX_DELAY_S
from crosstalk.turns.transcript import CALLER, Word
from crosstalk.turns.value_shapes import ValueShape, classify_value
from tests.turns.simulator import TurnSimulator

PHONE, ADDRESS, ORDER = "What is your phone number?", "What is your address?", "What is your order number?"
BIRTH, POSTCODE = "What is your date of birth?", "And the postcode?"
EXAMPLES = {
    ValueShape.COMPLETE: [
        ("", "ten thirty a m"),
        ("", "at 10:30 A.M."),
        ("", "around 7pm"),
        ("", "five o'clock"),
        (PHONE, "four one five um five five five oh one three two"),
        (PHONE, "(415) 555-0132."),
        (PHONE, "one eight hundred five five five twelve twelve"),
        (PHONE, "oh double seven double oh nine hundred one two three"),
        (PHONE, "six one seven five for five twenty one thirty"),
        (PHONE, "plus four four 7700 900123"),
        (ORDER, "I only have my phone number 415 555 0132"),
        ("", "+1 415 555 0132"),
        (PHONE, "+34 612 345 678"),
        (PHONE, "+81 3 1234 5678"),
        ("お電話番号をどうぞ。", "090-1234-5678"),
        ("And the zip code?", "nine four one oh seven"),
        (POSTCODE, "SW1A 1AA"),
        (POSTCODE, "c b two one a b"),
        (ADDRESS, "12 Main Street, Salem, Oregon 97301"),
        (ADDRESS, "salem oregon nine seven three oh one"),
        ("", "one hundred and twelve dollars"),
        ("", "it was $49.99"),
        (BIRTH, "the third of may nineteen eighty four"),
        (BIRTH, "March 3rd, 1990"),
        ("Which year was that?", "twenty nineteen"),
        ("What day suits you?", "june twenty first"),
        ("How many people?", "two"),
    ],
    ValueShape.AMBIGUOUS: [(PHONE, "07700 900 12"), (PHONE, "1 415 555 013")],
    ValueShape.PARTIAL: [
        (ADDRESS, "it is five four zero main street"),
        (ADDRESS, "12 Main Street, Salem, Oregon"),
        ("", "my address is 7 Mill Lane in Leeds"),
        (PHONE, "four one five"),
        (PHONE, "415 555 um"),
        (PHONE, "four one five five five five oh one double"),
        (PHONE, "+44 7700 9001"),
        (PHONE, "+33 0 6 12 34 56 7"),
        (PHONE, "+55 11 9123 45"),
        ("", "my zip code is nine four one"),
        (POSTCODE, "SW1A"),
        (ADDRESS, "it's four sixty nine"),
        (ADDRESS, "12 Main Street, Salem, Oregon 973"),
        ("", "half past"),
        ("", "two hundred and"),
        (BIRTH, "the third of may"),
        (BIRTH, "may third nineteen"),
    ],
    ValueShape.UNKNOWN_LENGTH: [
        ("", "my order is 48"),
        ("", "it is four eight two"),
        (ORDER, "four one five five five five oh one three two"),
        (ORDER, "seven four a m"),
        (PHONE, "I will pay with my card 4242 4242 42"),
        (ADDRESS, "my order is 48213"),
        ("Could you spell it?", "m a"),
        ("ご注文番号をどうぞ。", "一二三"),
    ],
    None: [
        ("", "change the address to 12 Elm Street please"),
        ("", "I want a new address for order 1234 if possible"),
        (ADDRESS, "12 Main Street 97301 in Oregon"),
        ("", "I will take the first one"),
        (ORDER, "I have lost it"),
        (PHONE, "I have a new one"),
        ("", "a table for two"),
        ("What time?", "ten thirty"),
        ("", "ten thirty a m um"),
        (ADDRESS, "12 Main Street apartment 4"),
        ("", "um"),
    ],
}


@pytest.mark.parametrize(
    ("agent_sentence", "text", "expected"), [(*example, shape) for shape, rows in EXAMPLES.items() for example in rows]
)
def test_value_is_classified_by_shape(agent_sentence, text, expected):
    words = [Word(CALLER, word, index, index + 1) for index, word in enumerate(text.split())]
    assert classify_value(words, agent_sentence, DICTATION_CUES) is expected


@pytest.mark.parametrize("p_change", [0.0, 1.0, None])
def test_phone_number_is_answered_only_when_complete(p_change):
    simulator = TurnSimulator({"": p_change}, generation_s=0.1)
    end = simulator.add_agent_speech(0, PHONE)
    for group in ("four one five", "five five five", "oh one three two"):
        end = simulator.add_user_speech(end + 1.9, group)
    (start,) = simulator.run_until(20).get_times(e.StartPlayback)
    assert end < start <= end + COMPLETE_VALUE_MAX_DELAY_S + 1e-6


@pytest.mark.parametrize(
    ("kind", "question", "text", "expected"),
    [
        ("phone", "Where can we text you?", "four one five", ValueShape.PARTIAL),
        ("phone", "Which number can we text?", "415 555 0132", ValueShape.COMPLETE),
        ("phone", "Where can we text you?", "my order number is 4827", ValueShape.UNKNOWN_LENGTH),
        ("address", "Where to?", "12 Main Street", ValueShape.PARTIAL),
        ("integer", "And the guests?", "four", ValueShape.COMPLETE),
        ("date", "What is your date of birth?", "june first", ValueShape.PARTIAL),
        ("date", "When suits you?", "june first", ValueShape.COMPLETE),
    ],
)
def test_expected_kind_gives_the_type_of_the_value(kind, question, text, expected):
    words = [Word(CALLER, word, 0, 1) for word in text.split()]
    assert classify_value(words, question, DICTATION_CUES, kind) is expected


def test_sentences_of_an_expected_message_are_one_turn():
    simulator = TurnSimulator({"": 1.0})
    simulator.add_event(e.ExpectedValueChanged(0, "message"))
    end = simulator.add_user_speech(1, "the lamp is missing")
    end = simulator.add_user_speech(end + 1.3, "the box was open")
    assert simulator.run_until(end + 3).user_turns == ["the lamp is missing the box was open"]
    assert len(simulator.get_times(e.StartPlayback)) == 1
