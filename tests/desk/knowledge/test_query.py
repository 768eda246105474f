"""Query rewriting: the splitting of a message, spelling, and the topic of a follow-up."""

import pytest

from crosstalk.desk.knowledge.entities import EntityMatcher
from crosstalk.desk.knowledge.query import build_query, split_questions
from crosstalk.desk.knowledge.spelling import SpellingCorrector
from crosstalk.dialog.model import Message

HISTORY = [Message("user", "Do you offer assembly?"), Message("assistant", "Assembly is done by our drivers.")]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Is there parking and do you take cards?", ["Is there parking?", "do you take cards?"]),
        (
            "I just moved. Do you deliver? Also, what does it cost?",
            ["I just moved. Do you deliver?", "Also, what does it cost?"],
        ),
        ("How much are the bed and the lamp?", ["How much are the bed and the lamp?"]),
        ("I called and could not get through", ["I called and could not get through"]),
        ("do you take cash how long does it take", ["do you take cash?", "how long does it take?"]),
        ("how much is a wetsuit do you have showers", ["how much is a wetsuit?", "do you have showers?"]),
        ("what kind of bikes do you have", ["what kind of bikes do you have"]),
        ("can I ask do you deliver", ["can I ask do you deliver"]),
        ("can I pay by card or do I need cash", ["can I pay by card or do I need cash"]),
        ("Can I return it? It was a gift.", ["Can I return it? It was a gift."]),
        ("送料はいくらですか？駐車場はありますか？", ["送料はいくらですか？", "駐車場はありますか？"]),
    ],
)
def test_message_is_split_only_between_questions(message, expected):
    assert split_questions(message) == expected


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("How much is it?", "How much is assembly?"),
        ("Is there a cheaper option?", "Is there a cheaper assembly option?"),
        ("What about returns?", "What about returns?"),
        ("Is it possible to pay cash?", "Is it possible to pay cash?"),
        ("I'd like to know the warrnaty terms", "What is the warranty terms"),
        ("is there wifi", "is there wifi"),
        ("I'm not looking to buy, I want to rent a van", "I want to rent a van"),
    ],
)
def test_question_is_rewritten_to_stand_alone(question, expected):
    corrector = SpellingCorrector({"": {"warranty", "assembly"}})
    assert build_query(question, HISTORY, EntityMatcher([]), corrector).text == expected
