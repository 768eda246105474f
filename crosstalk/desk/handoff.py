"""The handoff state machine: on request, or after two failures, it takes a message or transfers the call.

    offered --yes--> message --any words--> contact --a contact, or a refusal--> taken --another topic--> (none)

If an operator is available, a request first waits for them. After a timeout, the request is answered again.

Each line of a message is stored when it is given. The contact is a form of one field, so it is parsed, read back and
corrected as a tool's parameter is.

A general question in place of the message is answered. If it gets no answer, it is the message.

No stage holds a customer who talks about something else: after a few turns that do not advance the handoff, the contact
is no longer asked for, and the model answers.
"""

import re
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from crosstalk.desk.message_draft import MessageDraft
from crosstalk.desk.stall_counter import StallCounter
from crosstalk.dialog.forms.interpreter import list_requested_tools
from crosstalk.dialog.forms.open_forms import has_open_form
from crosstalk.dialog.forms.utterances import is_control_phrase, is_first_person, mentions_staff
from crosstalk.dialog.history import INTERRUPTION_MARK, get_last_reply
from crosstalk.dialog.policy import TurnContext
from crosstalk.dialog.state import DialogState, StateField, StateView
from crosstalk.dialog.transaction import Durability
from crosstalk.i18n import get_message, join_sentences
from crosstalk.nlu.consent import is_consent
from crosstalk.nlu.intents import SMALL_TALK_LABELS, Intent
from crosstalk.nlu.questions import is_general_question, is_question
from crosstalk.store.models import Note

_FAILURES_BEFORE_OFFER = 2
_MAX_BARE_REQUEST_CHARACTERS = 45  # anything longer may also give a reason, whatever its label
_MAX_UNANSWERED_QUESTIONS = 5
_MAX_QUESTION_CHARACTERS = 200
_LABELS_FOR_THE_STAFF = frozenset({"name", "praise", "trouble", "rude"})  # small talk that belongs in a message
_STAFF_INSTRUCTION = re.compile(r"(?i)\b(?:(?:email|contact) me|(?:tell|ask) them|get back to me)\b|伝えて|連絡")
_ALTERNATIVE_CUE = re.compile(r"(?i)^or\b|\b(?:also|otherwise|as well)\b|または|でも(?:大丈夫|構)")
_LEAD_IN = re.compile(r"(?:\S+ ){0,3}\S+[,:] ")  # as in "before that, where is the shop?"
_BACK_REFERENCE = re.compile(r"(?i)\b(?:that|this|it|same)\b|それ|その")
_ORDER_TERM = re.compile(r"(?i)\border\b|注文")

type Stage = Literal["offered", "message", "contact", "taken", "wait_expired"]
"""What the agent is waiting for: the answer to its offer, the message, the contact, an addition or a correction, or the
repetition of a request that no operator took."""
MESSAGE_STAGES: tuple[Stage, ...] = ("message", "contact", "taken")
"""The stages in which the customer's words may be a line of the message."""


class HandoffState(StateView):
    """The desk's fields in the dialog's state."""

    __slots__ = ()

    stage = StateField[Stage | None]("handoff", None, lambda stage: stage.removesuffix("_again"))  # as in format 1
    failure_count = StateField[int]("failures", 0)
    """The number of consecutive failed turns."""
    unanswered_questions = StateField[Sequence[str]]("unanswered", (), tuple, list)
    side_question = StateField[str]("side_question", "")
    """The question that the agent answered in place of a message. The customer may yet want the staff to have it."""
    person_requested_at = StateField[float | None]("person_requested", None)
    """The Unix time at which the customer last asked for a person, or accepted the offer of one."""
    was_transferred = StateField[bool]("transferred", False)
    has_missed_transfer = StateField[bool]("missed_transfer", False)
    """True if the session began when a call returned from a transfer that nobody answered."""
    is_failing = StateField[bool]("failing", False)
    """True from the offer of a handoff after failures until the next successful answer."""
    waiting_since = StateField[float | None]("waiting_since", None)
    """The Unix time since which the customer has been waiting for an operator."""
    waiting_request = StateField[str]("waiting_request", "")
    """The message that began that wait."""

    def end_handoff(self) -> None:
        """Close any handoff in progress, because an operator has taken over."""
        self.stage, self.failure_count, self.is_failing = None, 0, False
        self.waiting_since, self.waiting_request = None, ""

    def record_missed_transfer(self) -> None:
        """Expect a message as the answer to the greeting, and transfer the call no more."""
        self.has_missed_transfer, self.stage, self.person_requested_at = True, "message", time.time()

    def expire_wait(self) -> str:
        """Return the request that no operator took, if any. The next response must be the one to that text."""
        request_text, self.waiting_request, self.waiting_since = self.waiting_request, "", None
        if request_text:
            self.stage = "wait_expired"
        return request_text


@dataclass(frozen=True, slots=True)
class HandoffStep:
    """What to store and say next."""

    reply: str
    """Empty if the model answers the message."""
    note: Note | None = None
    receipt_key: str | None = None
    """The key, in the locale's `handoff` table, of the text that is true only once `note` is stored."""
    read_back: str = ""
    """The sentence that states the contact of `note`."""
    transfers: bool = False
    preface: str = ""
    """A sentence that precedes everything else."""

    def get_receipt_key(self, durability: Durability) -> str:
        """Return the key of the receipt that is true of a message with this `durability`."""
        return self.receipt_key if self.receipt_key and durability == "stored" else f"message_{durability}"


class Handoff:
    """The transitions for the message of `turn`, in its snapshot."""

    def __init__(self, turn: TurnContext, *, can_transfer: bool) -> None:
        request, context, is_staff_present = turn.request, turn.tool_context, turn.is_staff_present
        self._request, self._context, self._can_transfer = request, context, can_transfer
        self._has_hung_up = turn.message.has_hung_up
        self._is_staff_present, self._can_reach_person = is_staff_present, is_staff_present or can_transfer
        self._state, self._draft = HandoffState(context.session), MessageDraft(context)
        self._stalls = StallCounter(context.session)
        self._text = request.history[-1].content.removesuffix(INTERRUPTION_MARK)
        self._is_amendable, self._initial_stage = False, self._state.stage
        self.is_message_deferred = False
        """True while the model answers a question that is the message if it gets no answer."""

    @property
    def is_offer_due_on_failure(self) -> bool:
        """True if one more failure triggers the offer of a handoff."""
        return self._state.failure_count + 1 >= _FAILURES_BEFORE_OFFER

    @property
    def awaits_contact(self) -> bool:
        """True if a message is stored, and its contact has been neither given nor refused."""
        return self._state.stage == "contact"

    @property
    def is_message_open(self) -> bool:
        """True if a question that gets no answer belongs to the message, which is open or has just been taken."""
        return self.awaits_contact or self._is_amendable

    def claims_message(self, intent: Intent) -> bool:
        """Return whether the message asks for a person, or answers the handoff's own question."""
        has_asked = self._draft.is_contact_expected if self.awaits_contact else self._state.stage is not None
        return has_asked or intent.is_handoff_request

    def handle_message(self, intent: Intent) -> HandoffStep | None:
        """Return the next step if the message, which has `intent`, is part of a handoff."""
        stage, self._state.stage = self._state.stage, None
        is_answer = stage == "contact" and self._draft.is_contact_expected
        if stage not in MESSAGE_STAGES or self._draft.find_contact(self._text, is_answer=is_answer):
            self._stalls.reset_count()
        else:
            is_expected_line = (stage == "message" and not intent.small_talk) or self._is_reply_cut_short()
            self._stalls.count_turn(intent, is_expected_line=is_expected_line)
        match stage:
            case "offered":
                step = self._handle_offer_answer(intent)
            case "message":
                step = self._handle_message_text(intent)
            case "contact":
                step = self._handle_contact_answer(intent)
            case "taken":
                step = self._handle_amendment(intent)
            case "wait_expired":
                fallback = self._transfer_or_take_message(intent)
                step = replace(fallback, preface=self._get_text("nobody_available"))
            case None:
                step = self._handle_late_contact(intent)
        return step or (self.start_handoff(intent) if intent.is_handoff_request else None)

    def start_handoff(self, intent: Intent) -> HandoffStep:
        """Return the first step. A request that gives a reason or a contact is itself the message."""
        state = self._state
        if state.waiting_since and not self._gives_details(intent):
            return HandoffStep(self._get_text("still_waiting"))
        if not state.waiting_since:
            state.failure_count, state.person_requested_at = 0, time.time()
            state.side_question = ""
            self._stalls.reset_count()
            self._draft.start_message()
        if not (self._is_staff_present or state.waiting_since):
            return self._transfer_or_take_message(intent)
        state.waiting_since, state.waiting_request = state.waiting_since or time.time(), self._text
        # The details are stored at once, in case the customer leaves during the wait.
        note = self._draft.add_answer(self._text, is_answer=False) if self._gives_details(intent) else None
        return HandoffStep(self._get_text("wait_for_operator"), note)

    def _gives_details(self, intent: Intent) -> bool:
        return bool((intent.is_handoff_request and intent.content) or self._draft.find_contact(self._text))

    def _transfer_or_take_message(self, intent: Intent) -> HandoffStep:
        if self._can_transfer:
            return HandoffStep(self._get_text("transfer"), transfers=True)
        if self._gives_details(intent):
            return self._take_line()
        note = self._draft.add_line(self._text) if len(self._text) > _MAX_BARE_REQUEST_CHARACTERS else None
        return HandoffStep(self._ask_for_message(self._get_text("ask_message")), note)

    def ask_for_contact(self) -> str:
        """Return the question for the contact, and expect its answer. If stalled, say that it can be given later."""
        if self._stalls.is_stalled:
            self._state.stage = "taken"
            self._draft.abandon_contact()
            return self._get_text("contact_later")
        self._state.stage = "contact"
        return self._draft.ask_for_contact()

    def add_unanswered_line(self) -> Note:
        """Append the customer's side question, which got no answer, to the message. Return its note."""
        self._state.stage = self._state.stage or "taken"
        return self._draft.add_line(self._text)

    def resume_message(self, *, is_answered: bool, may_ask: bool) -> HandoffStep:
        """Return the step after the model's reply to a deferred message. Unless `may_ask`, the step says nothing."""
        self.is_message_deferred = False
        if not is_answered:
            return self._take_line() if may_ask else HandoffStep("", self.rescue_line())
        if self._stalls.is_stalled:
            self._state.stage = None
            return HandoffStep("")
        self._state.side_question = self._text
        return HandoffStep(self._ask_for_message(self._get_text("ask_message_again")) * may_ask)

    def rescue_line(self) -> Note | None:
        """If the response cannot go on, append the customer's words to a message in progress, and return its note."""
        if self._initial_stage == "message":
            self.is_message_deferred = False
            self._draft.supersede_question()
        if self._initial_stage not in ("message", "contact") and not self.is_message_open:
            return None
        self._state.stage = "contact" if self._draft.needs_contact else "taken"
        return self._draft.add_line(self._text)

    def record_success(self) -> None:
        """Reset the count of consecutive failures."""
        self._state.failure_count, self._state.is_failing = 0, False

    def record_failure(self, *, may_ask: bool = True, urgent: bool = False) -> str:
        """Count a failure, and return the offer of a handoff if it is due or `urgent`, or else an empty string.

        Without `may_ask`, and during a form, the offer is a statement, which leaves the other question open.
        """
        if self.is_message_open or self._state.waiting_since:
            return ""
        if not (self.is_offer_due_on_failure or urgent):
            self._state.failure_count += 1
            return ""
        self._state.failure_count, self._state.is_failing = 0, True
        if not may_ask or has_open_form(self._context.session):
            return self._get_text("offer_person")
        self._state.stage = "offered"
        return self._get_text("offer_transfer" if self._can_reach_person else "offer_message")

    def record_unanswered(self, question: str) -> Note:
        """Keep `question` for the analysis, and return its inbox note."""
        questions = *self._state.unanswered_questions, question[:_MAX_QUESTION_CHARACTERS]
        self._state.unanswered_questions = questions[-_MAX_UNANSWERED_QUESTIONS:]
        return Note(id=secrets.token_hex(8), kind="unanswered", session=self._context.session.id, text=question)

    def record_transfer(self) -> None:
        """Record that the call was transferred."""
        self._state.was_transferred = True

    # The stages

    def _handle_offer_answer(self, intent: Intent) -> HandoffStep | None:
        if intent.is_refusal:
            return HandoffStep(self._get_text("no_message"))
        if is_consent(self._text, "take a message") or (self._can_reach_person and "yes" in intent.labels):
            return self.start_handoff(Intent())
        is_lookup = self._requests_tool(intent) and (intent.is_question or not intent.is_complaint)
        if intent.small_talk or self._can_reach_person or (is_lookup and not intent.is_handoff_request):
            return None
        is_message = intent.is_complaint or (intent.content and (intent.is_handoff_request or "yes" in intent.labels))
        if not (is_message or _STAFF_INSTRUCTION.search(self._text) or self._draft.find_contact(self._text)):
            return None
        self._state.person_requested_at = time.time()
        self._draft.start_message()
        earlier_texts = [message.content for message in self._request.history[:-1] if message.role == "user"]
        self._draft.add_line("".join(earlier_texts[-1:]))  # the message that led to the offer
        return self._take_line()

    def _handle_message_text(self, intent: Intent) -> HandoffStep | None:
        if not self._draft.has_message:  # after a missed transfer, no earlier turn has set the default contact
            self._draft.start_message()
        if intent.is_negated and mentions_staff(self._text) and len(self._text) <= _MAX_BARE_REQUEST_CHARACTERS:
            return None if intent.is_question else HandoffStep(self._get_text("no_message"))  # "I don't need a person"
        if (
            "never_mind" in intent.labels
            and intent.is_question
            and not (intent.is_handoff_request or intent.is_complaint)
        ):
            return None  # "never mind, do you deliver?"
        if self._is_question_for_agent(intent):
            self._state.stage, self.is_message_deferred = "message", True
            return HandoffStep("")
        if not self._is_small_talk(intent):
            side_question, self._state.side_question = self._state.side_question, ""
            if side_question:  # the customer has returned to the message
                self._stalls.reset_count()
            return self._take_line(earlier_line=side_question if self._refers_back(intent) else "")
        if intent.is_refusal:
            return HandoffStep(self._get_text("no_message"))
        if self._stalls.is_stalled:
            return None
        key = "small_talk.wait" if "wait" in intent.labels else "handoff.ask_message"
        return HandoffStep(self._ask_for_message(get_message(key, self._context.language)))

    def _handle_contact_answer(self, intent: Intent) -> HandoffStep | None:
        draft, was_asked = self._draft, self._draft.is_contact_expected
        if not was_asked and self._requests_tool(intent, with_contact=True):  # the answer to a tool's own question
            return self._defer_to_model(intent)
        if "wait" not in intent.small_talk and draft.find_contact(self._text, is_answer=True):
            return self._take_line(is_answer=True)
        if not was_asked and intent.small_talk & {"yes", "no"}:  # the answer to the model's own question
            return self._defer_to_model(intent)
        if self._is_small_talk(intent):
            return self._handle_contact_small_talk(intent)
        if self._stalls.has_left_topic(intent) and not self._is_for_staff(intent):
            return self._defer_to_model(intent)
        has_question = intent.is_question and is_question(self._text)  # "the blue one" may be classified as a query
        is_side_request = has_question or ("request" in intent.labels and self._requests_tool(intent))
        if is_side_request and not (intent.is_handoff_request or intent.is_complaint or self._is_reply_cut_short()):
            return self._defer_to_model(intent)
        return self._take_line(is_answer=True)

    def _handle_contact_small_talk(self, intent: Intent) -> HandoffStep | None:
        if intent.labels & {"help", "afresh"}:
            return None
        if intent.is_refusal:
            return self._complete_message(self._draft.abandon_contact())
        question = self.ask_for_contact()
        if "wait" in intent.labels:
            return HandoffStep(get_message("small_talk.wait", self._context.language))
        reason = self._get_text("why_contact") if "why" in intent.labels else ""
        return HandoffStep(join_sentences((reason, question), self._context.language))

    def _handle_amendment(self, intent: Intent) -> HandoffStep | None:
        draft, is_correction = self._draft, bool(intent.labels & {"correction", "wrong"})
        is_answer = is_correction or not draft.contact or bool(intent.labels & {"no", "sorry"})
        if not intent.is_question and draft.find_contact(self._text, is_answer=is_answer):
            if draft.contact and _ALTERNATIVE_CUE.search(self._text) and not is_correction:
                return self._confirm_addition(draft.add_line(self._text))
            return self._take_line(is_answer=is_answer)
        if is_correction and draft.contact and draft.is_only_about_contact(self._text):
            draft.reject_contact()
            self._stalls.reset_count()
            return HandoffStep(self.ask_for_contact(), draft.build_note())
        if self._is_small_talk(intent):
            self._state.stage = "taken" if intent.labels <= {"wait", "filler", "sorry", "okay"} else None
            return None
        if self._stalls.has_left_topic(intent) and not self._is_for_staff(intent):
            self._is_amendable = True
            return None
        if self._is_for_staff(intent) or not (intent.is_question or self._requests_tool(intent)):
            return self._take_line()
        # The model answers, but the words may also be the rest of the message.
        self._is_amendable, is_cut_short = True, self._is_reply_cut_short()
        self._state.stage = "taken" if is_cut_short else None
        is_order_remark = not (intent.is_question or "request" in intent.labels)
        return HandoffStep("", draft.add_line(self._text)) if is_cut_short or is_order_remark else None

    def _handle_late_contact(self, intent: Intent) -> HandoffStep | None:
        """Some turns after a message, take a message that only gives or corrects its contact."""
        draft = self._draft
        if not draft.has_message or intent.is_question or has_open_form(self._context.session):
            return None
        if not draft.is_only_about_contact(self._text) or not draft.find_contact(self._text):
            return None
        follows_lookup = _ORDER_TERM.search(get_last_reply(self._request.history))
        is_own_contact = (is_first_person(self._text) or "correction" in intent.labels) and not follows_lookup
        return self._take_line() if is_own_contact or not self._requests_tool(intent, with_contact=True) else None

    # The steps

    def _take_line(self, *, is_answer: bool = False, earlier_line: str = "") -> HandoffStep:
        """Store the customer's words and any contact in them, and ask for the contact if it is still missing."""
        draft = self._draft
        is_first_line, earlier_contact, earlier_text = not draft.has_message, draft.contact, draft.text
        if earlier_line:
            draft.add_line(earlier_line)
        note = draft.add_answer(self._text, is_answer=is_answer)
        if draft.needs_contact:
            receipt_key = "passed_on" if is_first_line else "added" if draft.text != earlier_text else None
            return HandoffStep(self.ask_for_contact(), note, receipt_key)
        if is_first_line or draft.contact != earlier_contact or draft.text == earlier_text:
            return self._complete_message(note)
        return self._confirm_addition(note)

    def _confirm_addition(self, note: Note) -> HandoffStep:
        self._state.stage = "taken"
        return HandoffStep(self._get_text("anything_else"), note, "added")

    def _complete_message(self, note: Note) -> HandoffStep:
        self._state.stage = "taken"
        return HandoffStep(self._get_text("anything_else"), note, "message_taken", self._draft.build_read_back())

    def _ask_for_message(self, question: str) -> str:
        self._state.stage, DialogState(self._context.session).expected_kind = "message", "message"
        return question

    def _defer_to_model(self, intent: Intent) -> HandoffStep:
        """Let the model answer a side question. One about the customer's own case is also part of the message."""
        self._state.stage = "contact"
        return HandoffStep("", self._draft.add_side_question(self._text) if intent.is_question else None)

    # Tests on the message

    def _is_question_for_agent(self, intent: Intent) -> bool:
        """Return whether the message only asks something that any customer might ask, and can still be answered."""
        labels = intent.labels - SMALL_TALK_LABELS
        if all(is_question(text) or _LEAD_IN.fullmatch(text) for text, _ in intent.clauses):
            labels -= {"statement"}
        if labels != {"question"} or intent.labels & _LABELS_FOR_THE_STAFF:
            return False
        if self._has_hung_up or self._draft.has_message or self._draft.find_contact(self._text):
            return False
        is_for_staff = self._is_for_staff(intent) or mentions_staff(self._text) or self._requests_tool(intent)
        return is_general_question(intent.content) and not is_for_staff

    def _refers_back(self, intent: Intent) -> bool:
        """Return whether the message makes no sense without the last one, as "just ask them that" does not."""
        is_short = len(self._text) <= _MAX_BARE_REQUEST_CHARACTERS
        is_reference = is_short and bool(_BACK_REFERENCE.search(self._text))
        return is_reference or "wrong" in intent.labels or self._draft.is_only_about_contact(self._text)

    def _is_for_staff(self, intent: Intent) -> bool:
        """Return whether the message belongs in the note, whatever the model could answer to it."""
        return intent.is_handoff_request or intent.is_complaint or bool(_STAFF_INSTRUCTION.search(self._text))

    def _is_small_talk(self, intent: Intent) -> bool:
        """Return whether the message is safe to leave out. In doubt it is stored, so that no wrong label loses it."""
        labels = intent.small_talk
        if not labels or labels & _LABELS_FOR_THE_STAFF:
            return False
        if "why" in labels or (intent.is_refusal and "never_mind" not in labels):
            return len(self._text) <= _MAX_BARE_REQUEST_CHARACTERS
        return is_control_phrase(self._text)  # "cancel my subscription" and "please be quick" are messages

    def _requests_tool(self, intent: Intent, *, with_contact: bool = False) -> bool:
        """Return whether the message selects a tool. A phone number resembles an order number, so it is left out."""
        text = self._text if with_contact else self._draft.remove_contact(self._text)
        return bool(list_requested_tools(self._request, text, intent))

    def _is_reply_cut_short(self) -> bool:
        """Return whether the caller went on speaking before the last reply had been played."""
        return self._context.spoken and any(
            message.role == "user" or message.content.endswith(INTERRUPTION_MARK)
            for message in self._request.history[-2:-1]
        )

    def _get_text(self, key: str) -> str:
        return get_message(f"handoff.{key}", self._context.language)
