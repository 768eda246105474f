"""The message that a customer is leaving for the staff: its lines, its contact, and the inbox note that holds both."""

import re
import secrets
from typing import Any

from crosstalk.dialog.forms.slot_filler import FormDefinition, SlotFiller, Slots
from crosstalk.dialog.forms.utterances import has_only_values, is_first_person, remove_spans
from crosstalk.dialog.state import StateField, StateView
from crosstalk.dialog.tools.base import ToolContext
from crosstalk.fields import ParseResult, build_field
from crosstalk.fields.value_types import Email, PhoneNumber
from crosstalk.i18n import get_message, join_sentences
from crosstalk.store.models import Note

_CONTACT = "contact"
_FIELDS = {_CONTACT: build_field(_CONTACT, PhoneNumber | Email)}
_CONTACT_FORM = re.compile(r"^[+0]|\d[-.) ]+\d")  # an unbroken run of digits may as well be an order number
_CONTACT_CUE = re.compile(r"(?i)\b(?:on|at|is|it['’]s|in|number|phone|mobile|cell|tel|me|use)\W*$|電話|連絡|携帯")
_CALLER_ID = re.compile(r"\+?\d{7,15}")
_MAX_NOTE_CHARACTERS = 16_000  # a longer message continues in another note, which bounds the session's state
_MAX_ATTEMPT_CHARACTERS = 300
_QUESTIONS_BEFORE_HINT = 3


class MessageState(StateView):
    """The fields of the latest message in the dialog's state."""

    __slots__ = ()

    current_note = StateField[tuple[str, str] | None]("message", None, tuple, list)
    """The id and text of the note to which the rest of the message is appended."""
    has_left_message = StateField[bool]("left_message", False)
    contact_slots = StateField[dict[str, Any]]("contact", {})
    """The `Slots` of the contact. A later message of the session keeps its value."""
    contact_attempts = StateField[str]("contact_attempts", "")
    """The input that has not yet made a valid contact. The note shows it until then."""
    is_contact_in_text = StateField[bool]("contact_in_text", False)
    is_question_superseded = StateField[bool]("contact_superseded", False)
    """True if the agent's last question was not the one for the contact."""
    question_count = StateField[int]("contact_questions", 0)
    is_contact_waived = StateField[bool]("contact_waived", False)
    """True if the customer refused or ignored the question for the contact, which is then not asked again."""


class MessageDraft:
    """Reads and changes the latest message in the snapshot of `context`."""

    def __init__(self, context: ToolContext) -> None:
        self._context, self._state = context, MessageState(context.session)
        self._slots = Slots.model_validate(self._state.contact_slots)
        self._filler = SlotFiller(FormDefinition(_FIELDS, [_CONTACT]), self._slots, context)

    @property
    def has_message(self) -> bool:
        return self._state.current_note is not None

    @property
    def text(self) -> str:
        """The lines of the current note."""
        return self._state.current_note[1] if self._state.current_note else ""

    @property
    def contact(self) -> str:
        """The normalized phone number or email address, or an empty string."""
        return "" if _CONTACT in self._slots.rejected else str(self._slots.values.get(_CONTACT, ""))

    @property
    def needs_contact(self) -> bool:
        """True if the contact is missing and not waived, or a correction of it is incomplete."""
        return self._filler.next_field is not None and not self._state.is_contact_waived

    @property
    def is_contact_expected(self) -> bool:
        """True if the agent has asked for the contact, and nothing else since."""
        return not self._state.is_question_superseded

    def start_message(self) -> None:
        """Begin a new note. On the telephone, the caller's number is the default contact."""
        state, context = self._state, self._context
        state.current_note, state.contact_attempts, state.is_contact_in_text, state.question_count = None, "", False, 0
        state.is_contact_waived = False
        self._clear_question()
        if not self.contact and context.session.channel == "phone" and _CALLER_ID.fullmatch(context.client):
            result = self.find_contact(context.client)
            self._filler.set_value(_CONTACT, result.value if result else context.client)
        self._save_slots()

    def find_contact(self, text: str, *, is_answer: bool = False) -> ParseResult | None:
        """Return the contact in `text`. `is_answer` is True if the agent has asked for one.

        Among other words, a number must be valid and look like a phone number: "4827-1593-60 is late" has none.
        """
        self._slots.expected = _CONTACT
        result = self._filler.parse_message(text, is_answer=is_answer).get(_CONTACT)
        if is_answer and result and not has_only_values(text, [result.span]):
            result = self._filler.parse_message(text, is_answer=False).get(_CONTACT)
        elif is_answer:
            return result
        if not result or result.status != "valid":
            return None
        start, end = result.span
        has_cue = _CONTACT_FORM.search(text[start:end]) or _CONTACT_CUE.search(text[max(start - 30, 0) : start])
        return result if is_answer or has_cue or "@" in result.value else None

    def remove_contact(self, text: str) -> str:
        """Return `text` without the contact in it."""
        return remove_spans(text, [result.span] if (result := self.find_contact(text)) else [])

    def is_only_about_contact(self, text: str) -> bool:
        """Return whether `text` gives or disputes a contact, and has nothing else for the staff to read."""
        return has_only_values(self.remove_contact(text), ())

    def add_line(self, text: str) -> Note:
        """Append `text` unless it is already the last line, and return the note."""
        state = self._state
        note_id, earlier_text = state.current_note or (secrets.token_hex(8), "")
        if len(earlier_text) > _MAX_NOTE_CHARACTERS:
            note_id, earlier_text = secrets.token_hex(8), ""
        is_repeated = f"\n{earlier_text}".endswith(f"\n{text.strip()}")
        state.current_note = note_id, earlier_text if is_repeated else f"{earlier_text}\n{text}".strip()
        state.has_left_message = True
        return self.build_note()

    def add_answer(self, text: str, *, is_answer: bool) -> Note:
        """Apply the contact in `text`, append `text` if it says more, and return the note."""
        state = self._state
        if not (result := self.find_contact(text, is_answer=is_answer)):
            return self.add_line(text)
        is_changed, state.is_contact_waived = result.value != self.contact, False
        self._filler.apply_results({_CONTACT: result}, text)
        self._save_slots()
        if result.status != "valid":
            state.contact_attempts = f"{state.contact_attempts}\n{text}".strip()[-_MAX_ATTEMPT_CHARACTERS:]
            return self.build_note()
        state.contact_attempts = ""
        self._clear_question()
        # If the text shows the earlier contact, it must also show the correction.
        if not self.text or not has_only_values(text, [result.span]) or (state.is_contact_in_text and is_changed):
            state.is_contact_in_text = True
            return self.add_line(text)
        return self.build_note()

    def supersede_question(self) -> None:
        """Stop expecting the contact until it is asked for."""
        self._state.is_question_superseded = True

    def add_side_question(self, text: str) -> Note | None:
        """Stop expecting the contact. If `text` is about the customer, append it and return the note."""
        self.supersede_question()
        return self.add_line(text) if is_first_person(text) else None

    def reject_contact(self) -> None:
        """Discard the contact, which the customer says is wrong."""
        self._filler.reject_value(_CONTACT)
        self._save_slots()

    def abandon_contact(self) -> Note:
        """Stop asking for the contact, and return the note."""
        self._state.is_contact_waived = True
        self._clear_question()
        return self.build_note()

    def ask_for_contact(self) -> str:
        """Return the question for the contact, and expect its answer."""
        state, language = self._state, self._context.language
        state.is_question_superseded = False
        has_follow_up = self._slots.prompts.get(_CONTACT)
        question = self._filler.ask_next_field()
        self._save_slots()
        if has_follow_up:
            return question
        state.question_count += 1
        question = get_message(
            "handoff.ask_contact_again" if state.question_count > 1 else "handoff.await_contact", language
        )
        hint = get_message("handoff.contact_optional", language) * (state.question_count == _QUESTIONS_BEFORE_HINT)
        return join_sentences((hint, question), language)

    def build_read_back(self) -> str:
        """Return the sentence that states the contact, or an empty string if there is none."""
        if not self.contact:
            return ""
        return get_message("handoff.contact_taken", self._context.language, contact=self._filler.format_value(_CONTACT))

    def build_note(self) -> Note:
        """Return the inbox note of the message. All its versions share an id, so each replaces the last."""
        note_id, text = self._state.current_note or (secrets.token_hex(8), "")
        text = f"{text}\n{self._state.contact_attempts}".strip()
        return Note(id=note_id, kind="message", session=self._context.session.id, text=text, contact=self.contact)

    def _clear_question(self) -> None:
        if self._slots.rejected:
            self._slots.values, self._slots.rejected = {}, []
        self._slots.prompts, self._slots.drafts, self._slots.miss_count = {}, {}, 0
        self._save_slots()

    def _save_slots(self) -> None:
        self._state.contact_slots = self._slots.model_dump(
            exclude_defaults=True, exclude={"expected", "last_answer", "last_filled"}
        )
