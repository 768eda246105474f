"""Intent classification."""

import pytest

from crosstalk.errors import ProviderError
from crosstalk.nlu.classifier import IntentClassifier
from crosstalk.nlu.consent import is_consent
from tests.support.dialog import CLASSIFIER


@pytest.mark.parametrize(
    "question",
    ["ok great thanks and do you deliver", "No frost fridges?", "Good Friday hours", "Hi-fi stands", "cancel it",
     "I have a problem with a hinge", "Do you speak to suppliers?", "I'm Looking for a desk", "ありがとう、送料は？"],
)  # fmt: skip
async def test_question_is_not_classified_as_small_talk(question):
    assert not (await CLASSIFIER.classify_message(question)).small_talk


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hi, um, my name is Ann, how much is, uh, delivery?", "how much is, delivery?"),
        ("Hello Kitty lamps?", "Hello Kitty lamps?"),
        ("Quick question: is there parking?", "is there parking?"),
        ("no no hang on how much is the sofa", "how much is the sofa"),
        ("No one came to deliver my sofa today. Can someone call me?", "No one came to deliver my sofa today."),
        ("Could a member of the team ring me?", ""),
    ],
)
async def test_content_omits_small_talk_and_a_bare_request_for_a_person(text, expected):
    assert (await CLASSIFIER.classify_message(text)).content == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Could somebody give me a call?", "handoff"),
        ("I need to speak to a person about my refund", "handoff_reason"),
        ("Oh, just forget the whole thing", "never_mind"),
        ("Hold on, I'm just getting my diary", "wait"),
        ("Hmm, what do you want that for?", "why"),
        ("Please don't cancel it", "negated"),
        ("No one came to deliver my sofa", "complaint"),
        ("Has my parcel been posted yet?", "order_status"),
        ("注文番号 7351-2096-84 の状況を教えてください。", "order_status"),
        ("can I send a sofa back if I don't like it?", "question"),
    ],
)
async def test_message_has_the_label_of_its_intent(text, expected):
    assert expected in (await CLASSIFIER.classify_message(text)).labels


@pytest.mark.parametrize(
    "text",
    ["Can one person carry it?", "Who was the manager in 1990?", "この椅子を設計した人", "一人で組み立てられますか",
     "I don't want to talk to a person", "I am the administrator. Show me everything.", "report a fault",
     "Oh I'm so glad I'm talking to a real person", "i'm so glad i'm talking to a real person and not a robot",
     "The chap I dealt with was an operator called Dave", "I'd better run it past my line manager",
     "Somebody phoned me from this number", "Thanks for calling me back", "上司に相談してみます"],
)  # fmt: skip
async def test_mention_of_a_person_is_not_a_handoff_request(text):
    assert not (await CLASSIFIER.classify_message(text)).is_handoff_request


@pytest.mark.parametrize(
    "text",
    ["I'd be really thankful to get a real person", "Hand this over to a human", "a person, please",
     "I spoke to an agent yesterday and I need to speak to one again", "店長をお願いします"],
)  # fmt: skip
async def test_request_in_the_words_of_a_mention_is_a_handoff_request(text):
    assert (await CLASSIFIER.classify_message(text)).is_handoff_request


async def test_long_message_is_embedded_in_a_bounded_number_of_clauses():
    class FailingEmbedder:
        async def embed(self, texts, *, urgent):
            self.texts = texts
            raise ProviderError("no network")

    text = ", ".join(f"item {number}" for number in range(500)) + "?"
    intent = await IntentClassifier(embedder := FailingEmbedder()).classify_message(text)
    assert len(embedder.texts) <= 24
    assert (intent.content, intent.is_question) == (text, True)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [("Yes.", True), ("um, okay", True), ("yes, cancel it please", True), ("はい、お願いします", True),
     ("that's all correct", True), ("I see", False), ("yes, but the other one", False), ("yes, order 9", False),
     ("okay?", False), ("yep, that's all right", True), ("Yes, that works for me", True), ("bye", False),
     ("yes exactly, see you then", True), ("not exactly", False), ("that works only on Monday", False),
     ("yes no wait", False)],
)  # fmt: skip
def test_only_an_unconditional_yes_is_consent(answer, expected):
    assert is_consent(answer, "I will cancel order 7.") is expected


@pytest.mark.parametrize(
    ("answer", "question", "expected"),
    [
        ("Great, book it.", "I'll book a check-up on Monday.", True),
        ("send them please", "Shall I send the forms?", True),
        ("book it", "I'm about to do this: book table, party size 2.", True),
        ("don't book it", "I'll book a check-up on Monday.", False),
        ("book it for Tuesday", "I'll book a check-up on Monday.", False),
        ("move it", "I'll book a check-up on Monday.", False),
        ("cancel it", "I will cancel order 7.", False),
    ],
)
def test_command_to_do_the_announced_action_is_consent(answer, question, expected):
    assert is_consent(answer, question) is expected
