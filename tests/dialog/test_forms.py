"""The collection of a tool's typed arguments, its check, and the confirmation of several calls."""

import datetime
import time
from typing import Annotated, Literal

import pytest
from pydantic import Field

from crosstalk import PersonName, PhoneNumber, ToolContext, tool
from crosstalk.dialog.forms import open_forms
from crosstalk.dialog.interfaces import UserMessage
from crosstalk.dialog.state import DialogState
from crosstalk.dialog.tools import executor
from crosstalk.errors import BadInputError
from crosstalk.store.desk_models import Shop
from tests.support.dialog import DELIVERY, build_tool_call, get_reply_text, read_text, run_turn

DAY = datetime.date(2040, 3, 14)
BOOKING = ("Ann Lee", "415-555-0142", DAY)
ANSWERS = ("I'd like to book a visit", "Ann Lee", "415 555 0142", "March 14, 2040")
DAY_QUESTION = "Which day suits you?"
CONSENT_QUESTION = "Shall I go ahead?"


class Clinic:
    """Tools that record their runs. The clinic is closed on the 15th."""

    def __init__(self):
        self.bookings, self.cancellations, self.checked_days = [], [], []

        def check_day(day):
            self.checked_days.append(day)
            return {"day": "We are closed then."} if day.day == 15 else None

        @tool(
            when=["book a visit", "予約"],
            confirm="I'll book {name} on {day}, and text {phone}.",
            questions={"day": {"en": DAY_QUESTION}},
            reasons={"phone": "We text you a reminder."},
            check=check_day,
        )
        def book_visit(name: PersonName, phone: PhoneNumber, day: datetime.date) -> str:
            self.bookings.append((str(name), str(phone), day))
            return "Booked."

        @tool(confirm="I'll cancel ticket {number}.", check=lambda number: "That one is over." if number == 9 else None)
        def cancel_ticket(number: int) -> str:
            self.cancellations.append(number)
            return f"Cancelled {number}."

        self.tools = book_visit, cancel_ticket


@pytest.fixture
def clinic():
    return Clinic()


@pytest.fixture
async def chat(open_agent, clinic):
    return await (await open_agent(*clinic.tools, keyless=True)).start_conversation()


@pytest.fixture
async def hosted_chat(open_agent, clinic):
    return await (await open_agent(*clinic.tools)).start_conversation()


async def send_messages(conversation, *texts):
    """Return the reply to the last of `texts`."""
    return [await get_reply_text(conversation, text) for text in texts][-1]


async def speak_messages(conversation, *texts):
    """Return the reply to the last of `texts`. Each is a spoken turn whose reply is played whole."""
    for text in texts:
        response = conversation.create_response(UserMessage(text, "voice"))
        response.commit()
        await read_text(response)
        reply = (await response.finish_turn()).turn.text
    return reply


async def test_each_field_is_asked_for_and_the_tool_runs_after_consent(chat, clinic):
    replies = [await get_reply_text(chat, text) for text in ANSWERS]
    assert ("name" in replies[0], "phone number" in replies[1], replies[2]) == (True, True, DAY_QUESTION)
    assert replies[3] == f"I'll book Ann Lee on March 14, 2040, and text 415-555-0142. {CONSENT_QUESTION}"
    assert clinic.bookings == []
    assert await get_reply_text(chat, "yes") == "Booked."
    assert (clinic.bookings, DialogState(chat.session).forms) == ([BOOKING], ())


@pytest.mark.parametrize(
    "messages",
    [
        ["Please book a visit on March 14 2040. My name is Ann Lee and my number is 415 555 0142."],
        ["book a visit", "Ann Lee", "four one five", "five five five", "oh one four two", "Can you do March 14, 2040?"],
        ["book a visit", "I'm Ann Lee", "you can call me on 415 555 0142", "March 14, 2040"],
        ["予約をお願いします", "My name is Ann Lee", "415 555 0142", "2040年3月14日でお願いします"],
        ["book a visit", "perfect", "Ann", "Ann Lee", *ANSWERS[2:], "my name is Ann Lee"],
    ],
    ids=["one message", "one value in three", "sentences", "two languages", "restated"],
)
async def test_values_are_read_from_any_division_into_messages(chat, clinic, messages):
    await send_messages(chat, *messages, "yes")
    assert clinic.bookings == [BOOKING]


@pytest.mark.parametrize("index", [1, 2, 3, 4], ids=["name", "phone", "day", "consent"])
@pytest.mark.parametrize(
    "interruption",
    ["Hang on", "one second", "Why do you need that?", "How much is delivery?", "Are you open on Sunday?", "Sorry?"],
)
async def test_interruption_loses_nothing(chat, clinic, index, interruption):
    await send_messages(chat, *ANSWERS[:index], interruption, *ANSWERS[index:], "yes")
    assert clinic.bookings == [BOOKING]


@pytest.mark.parametrize("index", [1, 2, 3], ids=["name", "phone", "day"])
@pytest.mark.parametrize("refusal", ["My name is not important", "That's confidential", "Can we skip this question?"])
async def test_declined_field_is_explained_and_the_form_goes_on(chat, clinic, index, refusal):
    assert "never mind" in await send_messages(chat, *ANSWERS[:index], refusal, refusal)
    await send_messages(chat, *ANSWERS[index:], "yes")
    assert clinic.bookings == [BOOKING]


async def test_declined_field_by_voice_keeps_the_value_that_was_read_back(chat, clinic):
    await speak_messages(chat, *ANSWERS[:2], "I'd rather not say", *ANSWERS[2:], "yes")
    assert clinic.bookings == [BOOKING]


@pytest.mark.parametrize("name", ["Ines Still", "Xin Park"])
async def test_name_that_resembles_a_hold_phrase_is_taken(chat, name):
    assert name in await send_messages(chat, ANSWERS[0], name, *ANSWERS[2:])


@pytest.fixture
async def reason_chat(open_agent):
    @tool(when="see the nurse", confirm="I'll note {reason}.")
    def see_nurse(reason: str) -> str:
        return "Noted."

    conversation = await (await open_agent(see_nurse, keyless=True)).start_conversation()
    await run_turn(conversation, "I'd like to see the nurse")
    return conversation


@pytest.mark.parametrize(
    "text",
    ["Hang on, I'm driving", "Let me just ask my husband", "sorry, say that again", "What was the question?",
     "None of your business", "The line is bad, could you repeat"],
)  # fmt: skip
async def test_free_text_field_takes_no_hold_phrase_refusal_or_request_to_repeat(reason_chat, text):
    assert await send_messages(reason_chat, text, "knee pain") == f"I'll note knee pain. {CONSENT_QUESTION}"


@pytest.mark.parametrize(
    "text", ["stop smoking", "second opinion", "I keep forgetting things", "I can't work on Monday"]
)
async def test_free_text_that_resembles_a_control_phrase_is_taken(reason_chat, text):
    assert await get_reply_text(reason_chat, text) == f"I'll note {text}. {CONSENT_QUESTION}"


async def test_repeated_free_text_is_taken_although_it_resembles_a_request_to_repeat(reason_chat):
    assert "I'll note It keeps cutting out" in await send_messages(reason_chat, *["It keeps cutting out"] * 2)


async def test_hold_phrase_with_a_remark_is_no_invalid_option(open_agent):
    @tool(when="order a cake")
    def order_cake(size: Literal["small", "large"]) -> str:
        return "Ordered."

    conversation = await (await open_agent(order_cake, keyless=True)).start_conversation()
    question = await get_reply_text(conversation, "order a cake")
    assert await get_reply_text(conversation, "hang on, the phone's ringing") == question


async def test_identifier_after_a_hold_phrase_is_taken(open_agent):
    @tool(when="stop my parcel", confirm="I'll stop {parcel_number}.")
    def stop_parcel(parcel_number: str) -> str:
        return "Stopped."

    conversation = await (await open_agent(stop_parcel, keyless=True)).start_conversation()
    assert "I'll stop 550912." in await send_messages(conversation, "stop my parcel", "hang on, it's 550912")


@pytest.mark.parametrize("text", ["I've reconsidered", "I have had a change of heart", "I'm having second thoughts"])
async def test_change_of_mind_cancels_the_form(reason_chat, text):
    await run_turn(reason_chat, text)
    assert DialogState(reason_chat.session).forms == ()


@pytest.mark.parametrize(
    "text",
    ["I haven't changed my mind", "I don't want to cancel", "wait, don't cancel it", "no no, don't stop",
     "Sorry, hold on, I dropped something", "hang on, forget that noise, it's the dog", "キャンセルしないでください"],
)  # fmt: skip
async def test_message_that_only_resembles_a_cancellation_loses_nothing(chat, clinic, text):
    await send_messages(chat, *ANSWERS[:2], text, *ANSWERS[2:], "yes")
    assert clinic.bookings == [BOOKING]


async def test_cancellation_after_a_hold_phrase_cancels_the_form(chat):
    await send_messages(chat, *ANSWERS[:2], "hold on, actually forget it")
    assert DialogState(chat.session).forms == ()


@pytest.mark.parametrize("text", ["don't cancel it", "キャンセルしないでください"])
async def test_negation_of_the_action_of_a_form_withdraws_it(chat, clinic, text):
    question = await get_reply_text(chat, "cancel my ticket")
    assert "number" in question
    await send_messages(chat, text, "hello", "7", "yes")
    assert clinic.cancellations == []


@pytest.mark.parametrize("text", ["I'm away on March 20", "March 20 is impossible", "I have a meeting on March 20"])
async def test_excluded_day_is_asked_for_again(chat, text):
    assert await send_messages(chat, *ANSWERS[:3], text) == DAY_QUESTION


@pytest.mark.parametrize(
    "messages",
    [
        [*ANSWERS[:3], "March 14 2040 because I'm busy on March 20"],
        ["Please book a visit. I'm away on March 20", *ANSWERS[1:3], "Hang on", "the 14th of March 2040"],
        [*ANSWERS[:3], "March 20, 2040", "Oh, I'm away on March 20", "March 14, 2040"],
    ],
    ids=["answer", "request", "confirmation"],
)
async def test_excluded_day_is_not_booked(chat, clinic, messages):
    await send_messages(chat, *messages, "yes")
    assert (clinic.bookings, clinic.checked_days[-1]) == ([BOOKING], DAY)
    assert all(day.year == DAY.year for day in clinic.checked_days)


async def test_side_question_is_answered_before_the_question_is_repeated(chat):
    reply = await send_messages(chat, *ANSWERS[:2], "It's 415 555 0142. How much is delivery?")
    assert reply == f"{DELIVERY.text} {DAY_QUESTION}"
    for _ in range(2):  # two failures would otherwise replace the form's question with the offer of a message
        assert (await get_reply_text(chat, "Do you sell boats?")).endswith(DAY_QUESTION)


async def test_why_gets_the_developers_reason(chat):
    assert (await send_messages(chat, *ANSWERS[:2], "Why do you need that?")).startswith("We text you a reminder.")


@pytest.mark.parametrize("index", [3, 4], ids=["next question", "consent"])
@pytest.mark.parametrize(
    "correction",
    [
        ["no, it ends in 0143"],
        ["Sorry, wrong number, it's 415 555 0143"],
        ["The phone number is wrong", "415 555 0143"],
    ],
)
async def test_correction_changes_one_field_and_keeps_the_rest(chat, clinic, index, correction):
    await send_messages(chat, *ANSWERS[:index], *correction, *ANSWERS[index:], "yes")
    assert clinic.bookings == [("Ann Lee", "415-555-0143", DAY)]


async def test_declined_form_takes_a_correction_but_no_later_consent(chat, clinic):
    await send_messages(chat, *ANSWERS, "no", "make it March 16, 2040", "no", "yes", "yes")
    assert (clinic.bookings, clinic.checked_days) == ([], [DAY, DAY.replace(day=16)])


@pytest.mark.parametrize("index", [2, 4])
@pytest.mark.parametrize(
    "cancellation", ["never mind", "Please don't book a visit", "/clearhistory", "goodbye", "I've changed my mind"]
)
async def test_cancelled_form_asks_and_runs_nothing_more(chat, clinic, index, cancellation):
    reply = await send_messages(chat, *ANSWERS[:index], cancellation, "How much is delivery?")
    await run_turn(chat, "yes")
    assert (reply, clinic.bookings) == (DELIVERY.text, [])


@pytest.mark.parametrize(
    "text",
    [
        "Please don't cancel my ticket",
        "I do not want you to book a visit",
        "no need to cancel the ticket",
        "予約はしないでください",
    ],
)
async def test_negated_request_opens_no_form(chat, text):
    assert (await run_turn(chat, text)).turn.tools == []


@pytest.mark.parametrize(
    "text", ["I can't come so cancel my ticket", "Don't forget to cancel my ticket", "予約できませんか"]
)
async def test_negation_of_another_verb_leaves_the_request(chat, text):
    assert (await run_turn(chat, text)).turn.tools[0].result == executor.INCOMPLETE_RESULT


@pytest.mark.parametrize(("name", "topic"), [("Don Tye", "stop smoking"), ("Pat Person", "follow-up")])
async def test_answer_that_resembles_a_command_is_a_value(open_agent, name, topic):
    @tool(read_only=True, when="report a fault")
    def report_fault(name: PersonName, topic: str) -> str:
        return f"{name}: {topic}"

    conversation = await (await open_agent(report_fault, keyless=True)).start_conversation()
    assert await send_messages(conversation, "report a fault", name, topic) == f"{name}: {topic}"


async def test_value_is_read_back_on_request_and_a_restart_discards_it(chat):
    assert (await send_messages(chat, *ANSWERS, "What did you put as my name?")).startswith(
        "Got it: Ann Lee. I'll book"
    )
    assert await get_reply_text(chat, "start over") == "What's your name?"


async def test_third_miss_offers_a_way_out(chat):
    replies = [await get_reply_text(chat, text) for text in (*ANSWERS[:3], "yes", "yes", "yes")]
    assert ["ask for a person" in reply for reply in replies[3:]] == [False, False, True]


@pytest.mark.parametrize("index", [2, 3, 4], ids=["phone", "day", "consent"])
@pytest.mark.parametrize("text", ["Are returns free?", "I have a dog", "okay then, lovely weather"])
async def test_ignored_form_is_paused_and_resumes_with_its_values(chat, clinic, index, text):
    reply = await send_messages(chat, *ANSWERS[:index], *[text] * 4, "How much is delivery?")
    assert reply.endswith(f"go on. {DELIVERY.text}")
    assert await send_messages(chat, "yes", "March 20, 2040", "How much is delivery?") == DELIVERY.text
    assert clinic.bookings == []
    await send_messages(chat, ANSWERS[0], *ANSWERS[index:], "yes")
    assert clinic.bookings == [BOOKING]


async def test_form_that_advances_between_side_questions_is_not_paused(chat, clinic):
    side_questions = ["How much is delivery?", "hang on", "Are returns free?"] * 2
    await send_messages(chat, *(text for answer in ANSWERS for text in (answer, *side_questions)), "yes")
    assert clinic.bookings == [BOOKING]


async def test_second_request_suspends_the_first_form(chat, clinic):
    reply = await send_messages(chat, *ANSWERS[:3], "First, please cancel ticket 7", "yes")
    assert (reply, clinic.cancellations) == (f"Cancelled 7. {DAY_QUESTION}", [7])
    await send_messages(chat, ANSWERS[3], "yes")
    assert clinic.bookings == [BOOKING]


async def test_form_survives_a_move_to_another_worker(chat, open_agent, clinic):
    await send_messages(chat, *ANSWERS[:2], "four one five")
    resumed = await (await open_agent(*clinic.tools, keyless=True)).resume_conversation(chat.session.id, chat.secret)
    await send_messages(resumed, "555 0142", ANSWERS[3], "yes")
    assert clinic.bookings == [BOOKING]


async def test_form_expires(chat, monkeypatch):
    await send_messages(chat, *ANSWERS[:3])
    monkeypatch.setattr(open_forms.time, "time", lambda now=time.time(): now + open_forms.FORM_LIFETIME_S + 1)  # noqa: B008
    assert await get_reply_text(chat, "How much is delivery?") == DELIVERY.text


async def test_discarded_speculative_response_changes_no_value(chat, clinic):
    await send_messages(chat, *ANSWERS[:2])
    await read_text(chat.create_response(UserMessage("two one two", "voice")))
    await send_messages(chat, *ANSWERS[2:], "yes")
    assert clinic.bookings == [BOOKING]


async def test_spoken_value_is_read_back_and_a_denial_offers_spelling(chat):
    state = DialogState(chat.session)
    assert (await speak_messages(chat, "book a visit", "Anne Leigh")).startswith("Got it: Anne Leigh.")
    assert (state.expected_kind, state.recognition_hints.field_type) == ("phone", "digits")
    assert "spell" in await speak_messages(chat, "no")
    assert (state.expected_kind, state.recognition_hints.field_type) == ("name", "spelling")
    reply = await speak_messages(chat, "Ann Lee", "4155550142")
    assert reply == f"Got it: 4 1 5, 5 5 5, 0 1 4 2. {DAY_QUESTION}"


async def test_answer_that_a_reply_cut_short_is_continued(open_agent):
    @tool(when="report a fault", confirm="{fault} / {place}")
    def report_fault(fault: str, place: str) -> None: ...

    conversation = await (await open_agent(report_fault, keyless=True)).start_conversation()
    await speak_messages(conversation, "report a fault")
    await run_turn(conversation, "the tap", played_text="")
    assert (await speak_messages(conversation, "keeps dripping", "kitchen")).startswith(
        "the tap keeps dripping / kitchen"
    )


async def test_time_is_read_in_the_time_zone_of_the_business(open_agent, store):
    @tool(read_only=True, when="hold {start}")
    def hold_room(start: datetime.datetime, context: ToolContext) -> str:
        return f"{start.isoformat()} {context.time_zone}"

    await store.save_shop(Shop(time_zone="Asia/Tokyo"))
    conversation = await (await open_agent(hold_room, keyless=True)).start_conversation()
    assert await get_reply_text(conversation, "hold March 14 2040 at 2 pm") == "2040-03-14T14:00:00+09:00 Asia/Tokyo"


async def test_value_that_breaks_a_constraint_is_asked_for_again_before_the_confirmation(open_agent):
    @tool(when="redeem a voucher")
    def redeem_voucher(code: Annotated[str, Field(pattern="^V[0-9]{3}$")]) -> None: ...

    conversation = await (await open_agent(redeem_voucher, keyless=True)).start_conversation()
    assert (await send_messages(conversation, "redeem a voucher", "X12")).startswith("Sorry, I can't accept that")
    assert (await get_reply_text(conversation, "V123")).endswith(CONSENT_QUESTION)


async def test_check_rejects_a_value_as_soon_as_it_is_known(chat, clinic):
    assert await get_reply_text(chat, "book a visit on March 15, 2040") == f"We are closed then. {DAY_QUESTION}"
    await send_messages(chat, ANSWERS[3], *ANSWERS[1:3], "yes")
    assert (clinic.bookings, clinic.checked_days) == ([BOOKING], [DAY.replace(day=15), DAY])


async def test_check_refuses_the_call_before_the_confirmation(chat, clinic):
    turn = (await run_turn(chat, "cancel ticket 9")).turn
    await run_turn(chat, "yes")
    assert (turn.text, executor.was_run(turn.tools[0].result), clinic.cancellations) == ("That one is over.", False, [])


async def test_check_that_raises_prevents_the_confirmation(open_agent):
    @tool(when="close my account", check=lambda: 1 / 0)
    def close_account() -> None: ...

    conversation = await (await open_agent(close_account, keyless=True)).start_conversation()
    assert (await get_reply_text(conversation, "close my account")).startswith("Sorry, I couldn't check")


@pytest.mark.parametrize(
    "option", [{"questions": {"dya": "?"}}, {"reasons": {"dya": "."}}, {"check": lambda dya: None}]
)
def test_option_that_names_an_unknown_parameter_is_an_error(option):
    def book(day: datetime.date) -> None: ...

    with pytest.raises(BadInputError, match="book has no parameter dya"):
        tool(**option)(book)


async def test_arguments_of_an_llm_are_validated_and_normalized(hosted_chat, clinic, model):
    model.script = [build_tool_call("book_visit", name="Ann Lee", phone="415 555", day="2040-03-14"), "Done."]
    assert CONSENT_QUESTION not in await get_reply_text(hosted_chat, "Book me in")
    assert "415-555-0142" in await get_reply_text(hosted_chat, "415 555 0142")
    assert await get_reply_text(hosted_chat, "yes") == "Done."
    assert (clinic.bookings, len(model.requests)) == ([BOOKING], 2)


async def test_llm_corrects_one_argument_and_the_form_keeps_the_rest(hosted_chat, clinic, model):
    model.script = [
        build_tool_call("book_visit", name="Ann Lee", phone="2125550100", day="2040-03-14"),
        build_tool_call("book_visit", phone="(415) 555 0142"),
    ]
    await send_messages(hosted_chat, "Book me in", "No, use my other phone", "yes")
    assert clinic.bookings == [BOOKING]


async def test_two_actions_of_one_reply_are_confirmed_together_and_run_in_order(hosted_chat, clinic, model, store):
    model.script = [[build_tool_call("cancel_ticket", number=7), build_tool_call("cancel_ticket", number=8)], "Done."]
    reply = await get_reply_text(hosted_chat, "Cancel both")
    assert reply == f"I'll cancel ticket 7. I'll cancel ticket 8. {CONSENT_QUESTION}"
    assert await get_reply_text(hosted_chat, "yes") == "Done."
    assert [use.result for use in model.requests[-1].history[-1].tools] == ["Cancelled 7.", "Cancelled 8."]
    assert (clinic.cancellations, await store.list_notes_after()) == ([7, 8], [])
    assert DialogState(hosted_chat.session).unresolved_runs == {}


async def test_consent_after_only_the_first_action_was_played_runs_neither(hosted_chat, clinic, model):
    model.script = [[build_tool_call("cancel_ticket", number=7), build_tool_call("cancel_ticket", number=8)]]
    await run_turn(hosted_chat, "Cancel both", played_text="I'll cancel ticket 7.")
    assert (await get_reply_text(hosted_chat, "yes")).endswith(f"ticket 8. {CONSENT_QUESTION}")
    assert clinic.cancellations == []


async def test_action_waits_for_the_missing_value_of_another_in_the_same_reply(hosted_chat, clinic, model):
    booking = build_tool_call("book_visit", name="Ann Lee", phone="4155550142")
    model.script = [[build_tool_call("cancel_ticket", number=7), build_tool_call("cancel_ticket", number=9), booking]]
    assert await get_reply_text(hosted_chat, "Move my visits") == f"That one is over. {DAY_QUESTION}"
    await send_messages(hosted_chat, ANSWERS[3], "yes")
    assert (clinic.cancellations, clinic.bookings) == ([7], [BOOKING])


async def test_unknown_outcome_of_one_action_is_reported_with_the_result_of_the_other(open_agent, clinic, model, store):
    @tool(confirm="I'll refund you.")
    def refund() -> None:
        raise ConnectionError

    conversation = await (await open_agent(refund, *clinic.tools)).start_conversation()
    model.script = [[build_tool_call("refund"), build_tool_call("cancel_ticket", number=7)]]
    reply = await send_messages(conversation, "Refund and cancel", "yes")
    assert "outcome is unknown" in reply
    assert reply.endswith("“I'll cancel ticket 7.” It has now finished.")
    assert (clinic.cancellations, len(await store.list_notes_after())) == ([7], 1)


async def test_answers_that_resemble_a_query_or_a_pause_fill_the_form(open_agent):
    @tool(when="book a move", confirm="{van}, {people}, {name}, {start}.")
    def book_move(van: Literal["small van", "box truck"], people: int, name: PersonName, start: datetime.time) -> str:
        return "Booked."

    chat = await (await open_agent(book_move, keyless=True)).start_conversation()
    answers = "box truck i think", "just me and my wife", "put it under harriet boyle", "five thirty", "in the morning"
    assert "box truck, 2, Harriet Boyle, 5:30 AM." in await send_messages(chat, "book a move", *answers)


@pytest.fixture
async def room_chat(open_agent):
    """A chat in which the agent has asked for consent to a booking."""

    @tool(when="book a room", confirm="{room}, {guests}, {arrival}.")
    def book_room(room: Literal["double", "suite"], guests: int, arrival: datetime.time) -> str:
        return f"Booked {room} for {guests}."

    chat = await (await open_agent(book_room, keyless=True)).start_conversation()
    await send_messages(chat, "book a room", "suite", "4", "3 pm")
    return chat


async def test_correction_that_is_classified_as_a_query_is_applied(room_chat):
    assert await send_messages(room_chat, "sorry I meant a double, not a suite", "yes") == "Booked double for 4."


async def test_number_that_no_field_takes_is_reported_as_not_applied(room_chat):
    reply = await get_reply_text(room_chat, "my friend is coming too so that's five")
    assert reply.startswith("I haven't changed anything.")
    assert await send_messages(room_chat, "the guests", "five", "yes") == "Booked suite for 5."


async def test_unlisted_yes_asks_again_and_keeps_the_booking(chat, clinic):
    assert (await send_messages(chat, *ANSWERS, "yes, have a nice day")).endswith(CONSENT_QUESTION)
    assert await send_messages(chat, "yes") == "Booked."
    assert clinic.bookings == [BOOKING]
