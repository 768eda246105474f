"""A message for the staff reaches the inbox whole, with its contact, whatever the customer says in between."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from crosstalk.config import Settings
from crosstalk.desk.handoff import HandoffState
from crosstalk.desk.orders.access import OrderAccess
from crosstalk.desk.orders.lookup_tool import build_order_tools
from crosstalk.desk.responder.model import ExtractiveModel
from crosstalk.dialog.interfaces import UserMessage
from tests.support.dialog import CLASSIFIER, DELIVERY, FakeRetriever, get_reply_text, run_turn
from tests.support.records import build_order
from tests.support.waiting import wait_until
from tests.voice.conftest import run_with_virtual_clock  # noqa: F401
from tests.voice.harness import CallHarness

REQUEST = "Can I talk to a person?"
PHONE = "415-555-0142"
SENTENCES = ("my sofa came this morning", "one of the legs is cracked", "i would like a new one by friday")


@pytest.fixture
async def chat(open_agent, store):
    await store.save_orders([build_order("4827-1593-60", status="For-Delivery")])
    return await (
        await open_agent(*build_order_tools(OrderAccess(store, Settings())), keyless=True)
    ).start_conversation()


async def list_messages(store):
    return [(note.text, note.contact) for note in (await store.list_notes("message")).items]


@pytest.mark.parametrize(
    "lines",
    [
        ["Please call me about order 4827-1593-60, the lamp is missing"],
        ["4827159360 came without the lamp, ring me back please"],
        ["No one came to deliver my sofa today. Can someone call me?"],
        ["Nothing has arrived. Could you look into it?"],
        ["Cancel my subscription"],
        ["I love the sofa", "I'm Ann Lee"],
        ["I got a table last week.", "One leg is cracked.", "Can you send a new one?", "I'm home on Friday after 3"],
        ["ソファが届きません", "注文番号は4827-1593-60です"],
    ],
    ids=lambda lines: lines[0][:24],
)
async def test_every_line_is_stored_and_the_contact_is_its_own_field(chat, store, lines):
    for text in (REQUEST, *lines):
        await run_turn(chat, text)
    assert await list_messages(store) == [("\n".join(lines), "")]
    assert PHONE in await get_reply_text(chat, "it's 415 555 0142")
    assert await list_messages(store) == [("\n".join(lines), PHONE)]


@pytest.mark.parametrize(
    ("texts", "contact"),
    [
        (["555-0100", "Sorry, wrong number, it's 555-0199"], "555-0199"),
        ([PHONE, "no, it ends in 0143"], "415-555-0143"),
        ([PHONE, "that's wrong", "r o b i n at g mail dot com"], "robin@gmail.com"),
        ([PHONE, "thanks", "How much is delivery?", "oh, my number is 212 555 0100"], "212-555-0100"),
        (["four one five", "five five five oh one four two"], PHONE),
        (["hang on", "why do you need that?", "How much is delivery?", PHONE], PHONE),
        (["no thanks"], ""),
    ],
)
async def test_contact_is_collected_and_corrected_as_a_field(chat, store, texts, contact):
    for text in (REQUEST, "The lamp is broken", *texts):
        await run_turn(chat, text)
    assert await list_messages(store) == [("The lamp is broken", contact)]


async def test_side_question_is_answered_and_the_contact_is_asked_for_again(chat, store):
    for text in (REQUEST, "The lamp is broken"):
        await run_turn(chat, text)
    assert (
        await get_reply_text(chat, "How much is delivery?")
        == f"{DELIVERY.text} And your phone number or email address?"
    )
    await run_turn(chat, "Where is my order?")
    assert "out for delivery" in await get_reply_text(chat, "4827-1593-60")
    await run_turn(chat, PHONE)
    assert await list_messages(store) == [("The lamp is broken\nWhere is my order?", PHONE)]


async def test_incomplete_contact_is_kept_in_the_text(chat, store):
    for text in (REQUEST, "The lamp is broken", "four one five five five"):
        await run_turn(chat, text)
    assert await list_messages(store) == [("The lamp is broken\nfour one five five five", "")]


async def test_addition_and_correction_after_the_receipt_reach_the_same_note(chat, store):
    texts = ["The lamp is broken, call me on 415 555 0142", "Also the box was wet", "Sorry, it's 415 555 0143"]
    for text in (REQUEST, *texts):
        await run_turn(chat, text)
    assert await list_messages(store) == [("\n".join(texts), "415-555-0143")]


async def test_start_of_a_card_number_does_not_stay_as_the_contact(chat, store):
    for text in (REQUEST, "Please charge my card", "4242 4242 42", "42 4242"):
        await run_turn(chat, text)

    async def is_masked():
        return "424" not in f"{await list_messages(store)} {chat.session.state}"

    await wait_until(is_masked)


async def test_line_is_stored_even_if_its_response_fails(chat, store, monkeypatch):
    await run_turn(chat, REQUEST)
    with monkeypatch.context() as patch:
        patch.setattr(CLASSIFIER, "classify_message", None)
        assert (await get_reply_text(chat, "The lamp is broken")).startswith("Sorry, something went wrong")
    await run_turn(chat, PHONE)
    assert await list_messages(store) == [("The lamp is broken", PHONE)]


async def test_request_with_a_reason_is_the_message(chat, store):
    assert "phone number" in await get_reply_text(chat, "I need to speak to a person about my refund")
    assert await list_messages(store) == [("I need to speak to a person about my refund", "")]
    assert HandoffState(chat.session).person_requested_at


@pytest.mark.parametrize("text", ["never mind", "No thanks", "Never mind, how much is delivery?"])
async def test_withdrawn_request_stores_nothing(chat, store, text):
    for message in (REQUEST, text, "Are returns free?"):
        await run_turn(chat, message)
    assert await list_messages(store) == []


@pytest.mark.parametrize("text", ["I didn't ask for a person", "I don't need to speak to anyone"])
async def test_denied_request_stores_nothing(chat, store, text):
    for message in (REQUEST, text):
        await run_turn(chat, message)
    assert (await get_reply_text(chat, "How much is delivery?"), await list_messages(store)) == (DELIVERY.text, [])


@pytest.mark.parametrize("played_text", [None, ""], ids=["chat", "every reply interrupted"])
@pytest.mark.parametrize(
    "texts",
    [
        ["Are returns free?", "Do you sell boats?", "Is delivery quick?"],
        ["The lamp is broken", "tell me about returns", "I'm looking for a desk", "show me your beds"],
        ["okay", "hello", "yes"],
    ],
    ids=["questions", "requests", "small talk"],
)
async def test_customer_who_asks_about_other_things_leaves_the_message(chat, texts, played_text):
    for text in (REQUEST, *texts, *["How much is delivery?"] * 3 * (played_text is not None)):
        await run_turn(chat, text, played_text)
    assert await get_reply_text(chat, "What does delivery cost?") == DELIVERY.text
    assert HandoffState(chat.session).stage is None


@pytest.mark.parametrize("question", ["Wait, how much is delivery?", "Before that, what does delivery cost?"])
async def test_question_for_the_agent_is_answered_and_the_message_is_asked_for_again(chat, store, question):
    await run_turn(chat, REQUEST)
    assert await get_reply_text(chat, question) == f"{DELIVERY.text} What would you like to tell our staff?"
    assert await list_messages(store) == []
    for text in ("The lamp is broken", PHONE):
        await run_turn(chat, text)
    assert await list_messages(store) == [("The lamp is broken", PHONE)]


@pytest.mark.parametrize(
    "question",
    ["Can someone call me about my broken sofa?", "Where is my delivery?", "Could you move the delivery to Friday?",
     "Why is the delivery taking so long?", "Do you sell boats?"],
)  # fmt: skip
async def test_question_about_one_case_or_without_an_answer_is_the_message(chat, store, question):
    await run_turn(chat, REQUEST)
    assert "phone number" in await get_reply_text(chat, question)
    assert await list_messages(store) == [(question, "")]


@pytest.mark.parametrize("text", [PHONE, "Just ask them that"])
async def test_answered_question_is_stored_if_the_customer_meant_it_as_the_message(chat, store, text):
    for message in (REQUEST, "How much is delivery?", text):
        await run_turn(chat, message)
    [(stored_text, _)] = await list_messages(store)
    assert stored_text.startswith("How much is delivery?")


@pytest.mark.parametrize("has_hung_up", [True, False], ids=["hang-up", "cancelled reply"])
async def test_question_whose_answer_is_never_generated_is_the_message(chat, store, has_hung_up):
    await run_turn(chat, REQUEST)
    response = chat.create_response(UserMessage("How much is delivery?", "voice", has_hung_up=has_hung_up))
    response.commit()
    await response.apply_message()
    await (chat.end_session() if has_hung_up else response.finish_turn())
    assert await list_messages(store) == [("How much is delivery?", "")]


@pytest.mark.parametrize("reply", ["I have no idea. [unknown]", "[person]", RuntimeError("no connection")])
async def test_question_that_an_llm_does_not_answer_is_the_message(llm_chat, model, store, reply):
    await run_turn(llm_chat, REQUEST)
    model.script = [reply]
    assert "phone number" in await get_reply_text(llm_chat, "How much is delivery?")
    assert await list_messages(store) == [("How much is delivery?", "")]


async def test_statements_are_appended_for_a_bounded_number_of_turns(chat, store):
    lines = ["The lamp is broken", *(f"I have {noun}" for noun in "a dog,a cat,a car,a bike,a boat".split(","))]
    replies = [await get_reply_text(chat, text) for text in (REQUEST, *lines)]
    assert ["email address?" in reply or "reach you at?" in reply for reply in replies[1:]] == [True] * 3 + [False] * 3
    assert await get_reply_text(chat, "I have a delivery voucher") == DELIVERY.text
    assert await list_messages(store) == [("\n".join(lines), "")]


async def test_contact_is_taken_after_its_question_was_ignored(chat, store):
    for text in (REQUEST, "The lamp is broken", "How much is delivery?", "Are returns free?"):
        await run_turn(chat, text)
    assert (await get_reply_text(chat, "Is delivery quick?")).endswith("email address at any time.")
    for text in ("Are returns easy?", f"my number is {PHONE}"):
        await run_turn(chat, text)
    assert await list_messages(store) == [("The lamp is broken", PHONE)]


async def test_refused_contact_is_not_asked_for_after_an_addition(chat):
    for text in (REQUEST, "The lamp is broken", "no thanks"):
        await run_turn(chat, text)
    assert (
        await get_reply_text(chat, "Also the box was wet") == "I've added that. Is there anything else I can help with?"
    )


async def test_lookup_after_the_offer_is_not_a_message(chat, store):
    assert "take a message" in await get_reply_text(chat, "My lamp arrived broken.")
    assert "out for delivery" in await get_reply_text(chat, f"where is order 4827-1593-60? my phone is {PHONE}")
    assert await list_messages(store) == []


async def test_message_that_format_1_left_open_is_continued(chat, store):
    chat.session.state["dialog"] = {"handoff": "contact_again", "message": ["a1", "The lamp is broken"]}
    await run_turn(chat, PHONE)
    assert await list_messages(store) == [("The lamp is broken", PHONE)]


class DeskCall(CallHarness):
    """A call to the keyless support desk, which has asked for the caller's message."""

    def select_persona(self, agent):
        return "desk"

    @asynccontextmanager
    async def open_call(self):
        async with super().open_call():
            await asyncio.sleep(2)  # the VAD needs this long to estimate the noise floor
            await self.speak_text("can i talk to a person")
            await self.wait_for_replies(1)
            yield self


@pytest.mark.parametrize("pause_s", [0.8, 1.7, 2.4, 4])
def test_sentences_spoken_with_pauses_are_stored_up_to_the_hang_up(run_with_virtual_clock, tmp_path, pause_s):  # noqa: F811
    @run_with_virtual_clock
    async def run_scenario():
        call = DeskCall()
        call.model = ExtractiveModel(FakeRetriever(), None)
        async with call.open_session(tmp_path):
            async with call.open_call():
                for sentence in SENTENCES:
                    await asyncio.sleep(pause_s)
                    await call.speak_text(sentence)
                await call.wait_until(lambda: call.get_messages("transcript")[-1]["text"].endswith("friday"))
            await call.conversation.end_session()
            [(text, _)] = await list_messages(call.store)
            assert text.split() == " ".join(SENTENCES).split()
            assert "Expected" in await call.list_stored_tags()
