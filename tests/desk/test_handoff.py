"""Message taking and call transfer."""

import asyncio
import re

import pytest

from crosstalk.desk.responder.model import ExtractiveModel
from crosstalk.desk.trial import answer_trial_question
from crosstalk.dialog.interfaces import UserMessage
from crosstalk.errors import ProviderError, StoreError
from tests.support.dialog import FakeRetriever, get_reply_text, run_turn


async def list_note_texts(store, kind):
    return [note.text for note in (await store.list_notes(kind)).items]


async def list_messages(store):
    return [(note.text, note.contact) for note in (await store.list_notes("message")).items]


@pytest.mark.parametrize(
    "request_text",
    [
        "a person, please",
        "Um, can I speak to a real human?",
        "Operator.",
        "Useless, get me a human",
        "Is there someone I can talk to?",
        "担当者に代わってください",
    ],
)
async def test_handoff_request_stores_one_note_with_contact_details(keyless_chat, store, request_text):
    await run_turn(keyless_chat, request_text)
    await run_turn(keyless_chat, "Is my sofa insured?")
    await run_turn(keyless_chat, "555 010 0199")
    assert await list_messages(store) == [("Is my sofa insured?", "555-010-0199")]


async def test_two_failures_trigger_an_offer_and_are_stored_as_unanswered(keyless_chat, store):
    assert "message" not in await get_reply_text(keyless_chat, "Do you sell boats?")
    assert "take a message" in await get_reply_text(keyless_chat, "Do you sell oars?")
    await run_turn(keyless_chat, "yes please")
    await run_turn(keyless_chat, "I want a boat. Write to ann@example.com")
    assert sorted(await list_note_texts(store, "unanswered")) == ["Do you sell boats?", "Do you sell oars?"]
    assert await list_note_texts(store, "message") == ["I want a boat. Write to ann@example.com"]


async def test_new_question_cancels_the_offer(keyless_chat, store):
    await run_turn(keyless_chat, "Boats?")
    await run_turn(keyless_chat, "Oars?")
    assert await get_reply_text(keyless_chat, "What is delivery?") == "Delivery costs 5 dollars."
    assert await list_note_texts(store, "message") == []


async def test_answer_resets_the_failure_count(keyless_chat):
    await run_turn(keyless_chat, "Boats?")
    await run_turn(keyless_chat, "Delivery?")
    assert "message" not in await get_reply_text(keyless_chat, "Oars?")


async def test_complaint_triggers_the_offer_immediately(keyless_chat):
    reply = await get_reply_text(keyless_chat, "My lamp arrived broken.")
    assert reply == "I'm sorry to hear that. Would you like me to take a message for our staff?"


async def test_unknown_answers_of_an_llm_are_stored_and_counted(llm_chat, model, store):
    model.script = ["Je ne sais pas. [unknown]", "I couldn't find that."]
    assert await get_reply_text(llm_chat, "Des bateaux?") == "Je ne sais pas."
    assert (await get_reply_text(llm_chat, "Oars?")).endswith("take a message for our staff?")
    assert len(await list_note_texts(store, "unanswered")) == 2


async def test_person_tag_starts_a_handoff_in_any_language(llm_chat, model, store):
    model.script = ["Quel est votre message? [person]"]
    assert await get_reply_text(llm_chat, "Passez-moi un conseiller") == "Quel est votre message?"
    await run_turn(llm_chat, "Rappelez-moi au 01 23 45 67 89")
    assert await list_note_texts(store, "message") == ["Rappelez-moi au 01 23 45 67 89"]


async def test_message_is_taken_during_an_llm_outage(llm_chat, model, store):
    model.script = [ProviderError("down")] * 4
    await run_turn(llm_chat, "Delivery?")
    assert "take a message" in await get_reply_text(llm_chat, "Delivery?")
    await run_turn(llm_chat, "yes")
    assert "have your message" in await get_reply_text(llm_chat, "Call me on 555 010 0199")
    assert await list_note_texts(store, "message") == ["Call me on 555 010 0199"]


async def test_transfer_requires_a_phone_call_and_a_transfer_number(open_agent, store):
    agent = await open_agent(keyless=True, phone={"transfer_to": "+15550100"})
    assert (await run_turn(await agent.start_conversation(channel="phone"), "a person please")).ending == "transfer"
    assert (await run_turn(await agent.start_conversation(channel="web"), "a person please")).ending is None
    call = await (await open_agent(keyless=True)).start_conversation(channel="phone", client="+15550111")
    assert (await run_turn(call, "a person please")).ending is None
    await run_turn(call, "It is about my sofa")
    assert await list_messages(store) == [("It is about my sofa", "+15550111")]


@pytest.mark.parametrize("insult", ["f*** off", "Are you stupid?", "this is a joke", "バカじゃないの"])
async def test_insult_triggers_the_offer_and_is_not_stored_as_unanswered(keyless_chat, store, insult):
    assert (await get_reply_text(keyless_chat, insult)).endswith(("message for our staff?", "伝言を承りましょうか？"))
    assert await list_note_texts(store, "unanswered") == []


async def test_two_rejected_answers_trigger_the_offer(keyless_chat):
    await run_turn(keyless_chat, "That's wrong")
    assert "take a message" in await get_reply_text(keyless_chat, "That's not what I asked")


async def test_order_number_is_not_parsed_as_a_phone_number(keyless_chat):
    await run_turn(keyless_chat, "I want to talk to someone about 4827-1593-60")
    assert "phone number" in await get_reply_text(keyless_chat, "4827-1593-60 is late")
    assert "your phone number" in await get_reply_text(keyless_chat, "And so is order 9164-3078-25")
    assert "have your message" in await get_reply_text(keyless_chat, "I'd rather not say")


async def test_callback_request_is_stored_as_a_message(keyless_chat, store):
    await run_turn(keyless_chat, "Can someone call me back on 555 010 0199?")
    assert await list_note_texts(store, "message") == ["Can someone call me back on 555 010 0199?"]


async def test_complaint_after_the_offer_is_stored_as_the_message(keyless_chat, store):
    await run_turn(keyless_chat, "My lamp arrived broken.")
    await run_turn(keyless_chat, "And the driver was rude.")
    assert await list_note_texts(store, "message") == ["My lamp arrived broken.\nAnd the driver was rude."]


async def test_keyless_fallback_outputs_the_dictated_text(open_agent, monkeypatch):
    monkeypatch.setattr(ExtractiveModel, "generative", True)
    conversation = await (await open_agent(keyless=True)).start_conversation()
    assert "What would you like to tell them?" in await get_reply_text(conversation, "A person, please")


async def fail_commit(*_, **__):
    raise StoreError("locked")


async def refuse_durable_write():
    return False


@pytest.mark.parametrize("keyless_engine", [True, False])
@pytest.mark.parametrize("spooled", [True, False])
@pytest.mark.parametrize(
    ("messages", "spooled_words", "unsaved_words"),
    [
        (["My sofa is late", "It is the blue one", "555 010 0199"], "will reach our staff once", "couldn't save"),
        (["ソファが届きません", "青いソファです", "電話は090-1234-5678です"], "復旧後", "保存できず"),
    ],
)
async def test_receipt_reports_a_spooled_or_unsaved_message(
    open_agent, store, monkeypatch, keyless_engine, spooled, messages, spooled_words, unsaved_words
):
    conversation = await (await open_agent(keyless=keyless_engine)).start_conversation()
    await run_turn(conversation, "a person, please")
    with monkeypatch.context() as patch:
        patch.setattr(store, "commit_session", fail_commit)
        if not spooled:
            patch.setattr(conversation.writer, "flush_durably", refuse_durable_write)
        for message in messages:
            reply = await get_reply_text(conversation, message)
            assert (spooled_words if spooled else unsaved_words) in reply
            assert not re.search("have your message|passed that on|added that|承りました|申し伝え", reply)
    await run_turn(conversation, "hello")
    [(text, contact)] = await list_messages(store)
    assert (text, contact[-4:] in messages[-1]) == ("\n".join(messages[:-1]), True)


async def test_spoken_receipt_waits_for_the_commit_and_the_write(keyless_chat, store):
    reply = keyless_chat.create_response(UserMessage("Can someone call me back on 555 010 0199?", "voice"))
    chunks = reply.stream_text()
    assert await anext(chunks) == "Thank you. "
    receipt = asyncio.ensure_future(anext(chunks))
    assert await list_note_texts(store, "message") == []
    assert not receipt.done()
    reply.commit()
    assert (await receipt).startswith("Our staff have your message.")
    assert await list_note_texts(store, "message") == ["Can someone call me back on 555 010 0199?"]


async def test_receipt_after_a_person_tag_reports_the_durability(llm_chat, model, store, monkeypatch):
    model.script = ["Bien sûr. [person]"]
    with monkeypatch.context() as patch:
        patch.setattr(store, "commit_session", fail_commit)
        assert "will reach our staff once" in await get_reply_text(llm_chat, "Écrivez-moi à ann@example.com")


async def test_trial_answer_needs_no_commit_and_stores_no_note(open_agent, store):
    agent = await open_agent(keyless=True)
    trial = await answer_trial_question(agent, FakeRetriever(), "Can someone call me back on 555 010 0199?")
    assert trial.reply.startswith("Thank you. Our staff have your message.")
    assert await list_note_texts(store, "message") == []


async def test_clearhistory_does_not_interrupt_a_message_in_progress(keyless_chat, store):
    for text in ("a person, please", "Is my sofa insured?", "/clearhistory", "555 010 0199"):
        await run_turn(keyless_chat, text)
    assert await list_messages(store) == [("Is my sofa insured?", "555-010-0199")]
