"""The keyless model's reply to words that resumed a turn after the agent had started to answer it."""

import pytest

from crosstalk.dialog.interfaces import UserMessage
from tests.support.dialog import DELIVERY, RETURNS, FakeRetriever, read_text, run_turn


async def resume_turn(conversation, first_words, last_words, *, played_text="Well", is_false_start=True):
    await run_turn(conversation, first_words, played_text=played_text)
    message = UserMessage(last_words, "voice", follows_false_start=is_false_start)
    return await read_text(conversation.create_response(message))


@pytest.mark.parametrize("played_text", ["", "I'm an automated assistant, not a"])
@pytest.mark.parametrize("last_words", ["thank you", "okay"])
async def test_acknowledgement_after_false_start_gets_answer_to_question(keyless_chat, played_text, last_words):
    assert "automated" in await resume_turn(keyless_chat, "Who are you?", last_words, played_text=played_text)


async def test_thanks_that_is_an_ordinary_barge_in_does_not_repeat_the_reply(keyless_chat):
    reply = await resume_turn(keyless_chat, "who are you", "thank you", played_text="I'm", is_false_start=False)
    assert "You're welcome" in reply


async def test_fragment_after_false_start_is_searched_with_the_words_before_it(keyless_chat, monkeypatch):
    questions = []

    async def record_question(self, question, history):
        questions.append(question)

    monkeypatch.setattr(FakeRetriever, "extract_answer", record_question)
    await resume_turn(keyless_chat, "Do you have the sofa?", "in green")
    assert questions[-1] == "Do you have the sofa in green"


@pytest.mark.parametrize(
    ("last_words", "expected"), [("to Leeds", DELIVERY.text), ("No, never mind. What about returns?", RETURNS.text)]
)
async def test_false_start_is_continued_unless_the_caller_retracts_it(keyless_chat, last_words, expected):
    assert await resume_turn(keyless_chat, "How much is delivery", last_words) == expected
