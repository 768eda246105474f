"""An answered question's wording finds the answer, and never reaches another customer."""

import asyncio
import json

import pytest

from crosstalk.desk.knowledge.document_index import (
    FORMAT_VERSION,
    DocumentIndex,
    deserialize_index,
    serialize_index,
    split_entries,
)
from crosstalk.store.answer_erasure import minimize_question
from crosstalk.store.desk_models import DocumentBody
from crosstalk.store.models import Note, Source, Turn
from crosstalk.turns.transcript import Word
from tests.support.records import build_turn, save_conversation

DOCUMENT = "Your answers.txt"
INTRODUCTION = "Hi, I'm Zelda Quornby, my address is 41 Marlpit Lane, phone 555 0134."
PRIVATE_WORDS = ("zelda", "quornby", "marlpit", "0134", "山田", "桜町")
CASES = [
    (
        f"{INTRODUCTION} Do you sharpen ice skates?",
        "Yes, on Fridays.",
        ["Do you sharpen ice skates?", "Can I get my skates sharpened?"],
    ),
    (
        "this is zelda quornby 555 0134 is there parking near the shop my name is zelda",
        "There are six free spaces behind the building.",
        ["Is there parking near the shop?", "Where can I park?"],
    ),
    (
        "Can you gift wrap a lamp for Zelda Quornby at 41 Marlpit Lane?",
        "Of course. " + "Paper and ribbon cost two dollars for each parcel, and you may add a card. " * 20,
        ["Can you gift wrap a lamp?"],
    ),
    (
        f"{INTRODUCTION} I need a bicycle tyre patched. Can you help?",
        "Bring it in on any Monday.",
        ["Do you patch bicycle tyres?"],
    ),
    ("桜町3丁目の山田です。ソファの修理はできますか？", "はい、毎週火曜日に承ります。", ["ソファの修理はできますか？"]),
]


async def answer_question(api, session_id, question, answer, /, **fields):
    await save_conversation(api.store, session_id, question)
    await api.store.save_note(Note(id=session_id, kind="unanswered", session=session_id, text=question))
    return await api.post(f"/api/notes/{session_id}/answer", json={"answer": answer, **fields})


async def ask_question(api, question):
    trial = (await api.post("/api/try", json={"question": question})).raise_for_status().json()
    assert_no_private_words(json.dumps(trial, ensure_ascii=False))
    return trial


def assert_no_private_words(text):
    assert [word for word in PRIVATE_WORDS if word in text.casefold()] == []


async def assert_all_answered(api):
    for _, answer, questions in CASES:
        for question in questions:
            trial = await ask_question(api, question)
            assert trial["found"], question
            assert trial["reply"][:10] in answer, question


async def test_answers_are_found_without_the_question_before_and_after_its_session_is_deleted(either_api):
    api = either_api
    await api.upload_file("/api/documents", "hours.txt", b"We open at nine on weekdays.")
    for index, (question, answer, _) in enumerate(CASES):
        await answer_question(api, f"s{index}", question, answer, **({"question": question} if index % 2 else {}))
    await assert_all_answered(api)
    await ask_question(api, "Who is Zelde Quornbie of Marlpitt Lane?")
    for question in ("Do you sharpen kitchen knives?", "What is your address?"):
        assert (await ask_question(api, question))["sources"] == [], question

    await answer_question(api, "kept", "I am Ann Other. Do you hire vans?", "Vans cost $20 a day.")
    for index in range(len(CASES)):
        assert (await api.delete(f"/api/sessions/s{index}")).status_code == 204
    await assert_all_answered(api)
    body = await api.store.get_document_body(DOCUMENT)
    assert_no_private_words(body.text + body.index.decode(errors="ignore"))
    assert "Q: I am Ann Other. Do you hire vans?" in body.text


async def test_deleting_a_session_leaves_its_answered_question_in_no_sqlite_file(api, sqlite_settings):
    await answer_question(api, "asker", *CASES[0][:2])
    await api.delete("/api/sessions/asker")
    for file in sqlite_settings.data.glob("crosstalk.db*"):
        assert_no_private_words(file.read_bytes().decode(errors="ignore"))


async def test_a_format_1_index_of_the_answers_is_rebuilt(either_api):
    api = either_api
    text = "\n\n".join(f"Q: {question}\nA: {answer.strip()}" for question, answer, _ in CASES)
    document, body = await api.app.state.runtime.knowledge.build_document("faq.txt", text.encode("utf-8-sig"))
    stored_index = deserialize_index("faq.txt", body.index)
    index = serialize_index(DocumentIndex(split_entries(text), stored_index.model, stored_index.vectors)).replace(
        f'"format": {FORMAT_VERSION}'.encode(), b'"format": 1', 1
    )
    await api.store.save_document(document.model_copy(update={"name": DOCUMENT}), DocumentBody(text=text, index=index))
    await assert_all_answered(api)
    assert (await api.get_json(f"/api/documents/{DOCUMENT}"))["text"] == text


async def test_hand_edited_answers_keep_their_questions_private(api):
    text = f"Q: {INTRODUCTION}\n\nWe close at six.\n\nQuestion: {INTRODUCTION}\nDo you hire vans?\n\nA: Vans cost $20."
    await api.upload_file("/api/documents", DOCUMENT, text.encode())
    assert (await ask_question(api, "Do you hire vans?"))["reply"] == "Vans cost $20."
    assert (await ask_question(api, "When do you close?"))["reply"] == "We close at six."


async def test_an_answer_is_not_replaced_when_replace_is_false(api):
    responses = await asyncio.gather(
        answer_question(api, "first", "Do you hire vans?", "Vans cost $20.", replace=False),
        answer_question(api, "second", "do you hire vans", "We have no vans.", replace=False),
    )
    assert sorted(response.status_code for response in responses) == [200, 409]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (f'If you mean "{INTRODUCTION} Vans?": Yes, daily.', "Yes, daily."),
        ("If you mean \"Hi, I'm Zelda", ""),
        ("「山田です。修理は？」というご質問でしたら、 Yes, daily.", " Yes, daily."),
        ("Yes, daily.", "Yes, daily."),
    ],
)
def test_a_stored_turn_is_read_without_the_question_that_it_cited(reply, expected):
    stored = build_turn(1, reply, words=[Word("agent", word, 0, 1) for word in reply.split()]).model_dump(mode="json")
    faq = {"source": "faq.txt", "title": "", "text": "Q: Vans?\nA: Yes."}
    stored["sources"] = [{"source": DOCUMENT, "title": "", "text": f"Q: {INTRODUCTION} Vans?\nA: Yes, daily."}, faq]
    read = Turn.model_validate(stored)
    assert (read.text, [word.text for word in read.words]) == (expected, expected.split())
    assert read.sources == [Source(source=DOCUMENT, title="", text="Yes, daily."), Source(**faq)]


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        ("Do you take PayPal?", "Yes.", "Do you take PayPal?"),
        ("Do you take Apple Pay? Ann Other", "We take Apple Pay.", "Do you take Apple Pay?"),
        ("I own skates. Can you sharpen them?", "We sharpen skates.", "skates Can you sharpen them?"),
        ("Can you mail ann@example.com a quote?", "No.", "Can you mail … a quote?"),
        ("Ann Other, 555 0134", "Please ring us.", "…"),
    ],
)
def test_a_minimized_question_keeps_only_its_request(question, answer, expected):
    assert minimize_question(question, answer) == expected
