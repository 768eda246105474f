"""The keyless responder's handling of answers of which it is unsure."""

import pytest

from crosstalk.desk.retrieval import ExtractedAnswer
from tests.support.dialog import DELIVERY, FakeRetriever, get_reply_text, run_turn

CLARIFICATION = "Do you mean delivery?"


@pytest.fixture
def set_answer(monkeypatch):
    def set_answer(**fields):
        async def extract_answer(self, question, history):
            return ExtractedAnswer(DELIVERY.text, DELIVERY, **fields)

        monkeypatch.setattr(FakeRetriever, "extract_answer", extract_answer)

    return set_answer


async def list_note_texts(store):
    return [note.text for note in (await store.list_notes("unanswered")).items]


@pytest.mark.parametrize(("response", "expected"), [("Yes please", DELIVERY.text), ("No", "I don't know")])
async def test_unsure_answer_is_given_only_after_a_yes(keyless_chat, set_answer, store, response, expected):
    set_answer(clarification=CLARIFICATION)
    assert await get_reply_text(keyless_chat, "Can you bring it round?") == CLARIFICATION
    assert expected in await get_reply_text(keyless_chat, response)
    assert await list_note_texts(store) == ["Can you bring it round?"]


@pytest.mark.parametrize("is_doubtful", [True, False])
async def test_doubtful_answer_is_given_and_listed_as_unanswered(keyless_chat, set_answer, store, is_doubtful):
    set_answer(is_doubtful=is_doubtful)
    assert (await run_turn(keyless_chat, "Can you bring it round?")).turn.sources == [DELIVERY]
    assert await list_note_texts(store) == ["Can you bring it round?"] * is_doubtful
