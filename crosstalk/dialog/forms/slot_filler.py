"""The slot filler: it applies messages to a set of typed fields, and chooses the next question. It does no I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from crosstalk.dialog.forms.utterances import count_other_words, is_first_person
from crosstalk.dialog.state import DialogState, HintedFieldType, RecognitionHints
from crosstalk.dialog.tools.base import ToolContext
from crosstalk.fields import Field, ParseContext, ParseResult, extract_values
from crosstalk.fields.cues import CORRECTION_CUE
from crosstalk.i18n import get_message, get_separator, join_sentences
from crosstalk.nlu.questions import is_question
from crosstalk.personas import LocalizedText, select_localized_text
from crosstalk.text.normalization import normalize_utterance
from crosstalk.text.sentences import split_sentences

_MAX_CLASSIFIED_SENTENCES = 8  # bounds the parsing of a long message; any later question is a side question
_COUNTED_NOUNS = "person people"
_MAX_HEDGE_WORDS = 2
_MAX_KEPT_ANSWER_CHARACTERS = 300
_IDENTITY_KINDS = ("name", "phone", "email", "contact")
_LABEL_SYNONYMS = {
    "datetime": ("date", "day", "time", "appointment", "時間", "日付"),
    "birth": ("birthday", "born", "dob", "誕生日"),
    "phone": ("mobile", "cell", "telephone"),
}
_SPELLED_KINDS = (*_IDENTITY_KINDS, "address")
_KEYPAD_KINDS = ("phone", "contact", "integer")
_HINTED_TYPE_BY_KIND: dict[str, HintedFieldType] = {
    **dict.fromkeys(("phone", "contact", "integer", "decimal"), "digits"),
    **dict.fromkeys(("date", "time", "datetime"), "date"),
    "email": "email",
    "boolean": "yes_no",
}


class Slots(BaseModel):
    """The progress of one form. It is stored in the session's state, so every value is JSON."""

    values: dict[str, Any] = {}
    """The accepted values, by field name."""
    drafts: dict[str, Any] = {}
    """The parser's state for each field whose value is partial or ambiguous."""
    prompts: dict[str, str] = {}
    """The follow-up question of each field whose last input was not accepted. Empty means the usual question."""
    rejected: list[str] = []
    """The fields whose value the customer or a check has rejected."""
    expected: str | None = None
    """The field that was last asked for."""
    miss_count: int = 0
    """The number of consecutive messages that did not advance the form."""
    last_filled: list[str] = []
    """The fields that the last answer set, to which a bare "no" refers."""
    last_answer: str = ""


@dataclass(frozen=True, slots=True)
class FormDefinition:
    """The fields of a form. Those in `required` are asked for, in that order."""

    fields: Mapping[str, Field]
    required: Sequence[str]
    questions: Mapping[str, LocalizedText] = field(default_factory=dict)
    reasons: Mapping[str, LocalizedText] = field(default_factory=dict)
    topic: str = ""
    """Words that name the form's purpose, such as "book appointment"."""


class SlotFiller:
    """Updates `slots`, the progress of the form `definition`, during the turn of `context`."""

    def __init__(self, definition: FormDefinition, slots: Slots, context: ToolContext) -> None:
        self.slots = slots
        self._definition, self._fields, self._context = definition, definition.fields, context
        self._language, self._parse_context = context.language, build_parse_context(context)
        self._asked_field = slots.expected
        self._changes: dict[str, bool] = {}  # for each field that this turn set: whether it replaced a value

    @property
    def next_field(self) -> str | None:
        """The field to ask for, or None if the form is complete."""
        missing = (name for name in self._definition.required if name not in self.slots.values)
        return next(iter(self.slots.prompts), None) or next(missing, None)

    @property
    def expected_kind(self) -> str | None:
        """The kind of the field that was last asked for."""
        expected_field = self._fields.get(self.slots.expected or "")
        return expected_field.kind if expected_field else None

    # Input

    def parse_message(self, text: str, *, is_answer: bool = True) -> dict[str, ParseResult]:
        """Return the values in `text` without applying them. Unless `is_answer`, each needs evidence of its field."""
        slots = self.slots
        expected = slots.expected if is_answer and slots.expected in self._fields else None
        return extract_values(
            self._fields, text, self._parse_context, expected=expected, drafts=slots.drafts, values=slots.values
        )

    def split_side_question(self, text: str) -> tuple[str, str]:
        """Return the part of the question `text` that may hold values, and the part that asks about something else.

        "Can you do Tuesday?" proposes a value, and "Are you open on Tuesday?" does not.
        """
        sentences, answers, questions = split_sentences(text), [], []
        has_marked_question = any(map(is_question, sentences))
        for index, sentence in enumerate(sentences):
            if has_marked_question and not is_question(sentence):
                answers.append(sentence)
                continue
            answer_length = self._measure_answer(sentence) if index < _MAX_CLASSIFIED_SENTENCES else 0
            answers.append(sentence[:answer_length])
            questions.append(sentence[answer_length:].lstrip(",.、。 "))
        return " ".join(filter(None, answers)), " ".join(filter(None, questions))

    def apply_results(self, results: Mapping[str, ParseResult], text: str = "") -> None:
        """Store the valid `results`, and the draft and follow-up question of the others. `text` is their message."""
        slots = self.slots
        for name, result in results.items():
            slots.drafts.pop(name, None)
            if result.status == "valid":
                self.set_value(name, result.value)
                continue
            slots.prompts = {name: result.prompt} | {key: value for key, value in slots.prompts.items() if key != name}
            if result.draft is not None:
                slots.drafts[name] = result.draft
        is_miss = all(result.status == "invalid" for result in results.values())
        slots.miss_count = slots.miss_count + 1 if is_miss and results else 0
        slots.last_filled = [name for name, result in results.items() if result.status == "valid"]
        slots.last_answer = text[-_MAX_KEPT_ANSWER_CHARACTERS:]

    def set_value(self, name: str, value: Any) -> None:
        """Accept the normalized `value` for the field `name`."""
        slots = self.slots
        if name not in slots.values or slots.values[name] != value or name in slots.rejected:
            self._changes[name] = name in slots.values and name not in slots.rejected
        slots.rejected = [other for other in slots.rejected if other != name]
        slots.values[name] = value
        slots.prompts.pop(name, None)

    def extend_last_answer(self, text: str, *, is_cut_short: bool) -> bool:
        """Read `text` as a longer form of the last answer, and return whether that changed its value.

        If a reply cut the answer short, `text` is its rest. Otherwise it must restate a name: "Ann", then "Ann Lee".
        """
        slots = self.slots
        if not slots.last_filled or (name := slots.last_filled[-1]) not in slots.values or name not in self._fields:
            return False
        kind, value = self._fields[name].kind, slots.values[name]
        if kind == "name" and normalize_utterance(value) in normalize_utterance(text):
            joined = text
        elif is_cut_short:
            start = value if kind == "text" else slots.last_answer.rstrip(".。")
            joined = f"{start}{get_separator(self._language)}{text}"
        else:
            return False
        result = self._fields[name].parse(joined, self._parse_context)
        if not result or result.status != "valid" or result.value == value:
            return False
        del slots.values[name]  # a longer value is read back as a new one, not as a correction
        self.apply_results({name: result}, joined)
        return True

    def reject_value(self, name: str, explanation: str = "") -> None:
        """Ask for `name` again, after `explanation` if there is one. Otherwise a caller is offered spelling.

        The value stays until it is replaced, because the answer may change only a part of it: "3 pm, then".
        """
        slots = self.slots
        slots.drafts.pop(name, None)
        self._changes.pop(name, None)
        slots.last_filled = [other for other in slots.last_filled if other != name]
        slots.rejected = [*slots.rejected, name]
        if not explanation:
            is_misheard = self._context.spoken and self._fields[name].kind in _SPELLED_KINDS
            prompt = self._fields[name].get_retry_prompt(self._parse_context) if is_misheard else ""
            slots.miss_count += is_misheard
        elif is_question(split_sentences(explanation)[-1]):
            prompt = explanation
        else:
            prompt = join_sentences((explanation, self.get_question(name)), self._language)
        slots.prompts = {name: prompt} | {key: value for key, value in slots.prompts.items() if key != name}

    def clear_values(self) -> None:
        """Discard all progress."""
        for name, default in Slots():
            setattr(self.slots, name, default)

    def record_miss(self) -> None:
        """Record a message that gave nothing for the expected field. An open draft is kept."""
        slots = self.slots
        slots.miss_count += 1
        if (name := self.next_field) and name not in slots.drafts:
            slots.prompts[name] = self._fields[name].get_retry_prompt(self._parse_context)

    def withdraw_change(self) -> bool:
        """Drop the follow-up question of a field that has a value or is optional. Return whether there was one."""
        name = self.slots.expected
        has_value = name in self.slots.values and name not in self.slots.rejected
        if name not in self.slots.prompts or (name in self._definition.required and not has_value):
            return False
        if not has_value:
            self.slots.values.pop(name, None)
        del self.slots.prompts[name]
        self.slots.drafts.pop(name, None)
        return True

    def find_named_field(self, text: str) -> str | None:
        """Return the one field that `text` names, as "the phone number is wrong" does."""
        words = f" {normalize_utterance(text)} "
        scores = {}
        for name in self._fields:
            terms = {*normalize_utterance(f"{name} {self.get_label(name)}").split(), self._fields[name].kind}
            terms |= {term for word in terms for term in _LABEL_SYNONYMS.get(word, ())}
            scores[name] = sum(
                f" {term} " in words if term.isascii() else term.lstrip("おご") in words
                for term in terms - {"of", "the", "is"}
            )
        best = [name for name, score in scores.items() if score and score == max(scores.values())]
        return best[0] if len(best) == 1 else None

    # Output

    def get_label(self, name: str) -> str:
        """Return the name of the field `name` as a customer knows it."""
        return self._fields[name].get_label(self._language)

    def get_question(self, name: str) -> str:
        """Return the developer's question for the field `name`, or else that of its type."""
        question = select_localized_text(self._definition.questions.get(name, ""), self._language)
        return question or self._fields[name].get_question(self._language)

    def get_reason(self, name: str) -> str:
        """Return the answer to "why do you need that?" for the field `name`."""
        reason = select_localized_text(self._definition.reasons.get(name, ""), self._language)
        return reason or get_message("forms.reason", self._language, label=self.get_label(name))

    def format_value(self, name: str) -> str:
        """Return the value of the field `name` as it is read back."""
        return self._fields[name].format_value(self.slots.values[name], self._parse_context)

    def ask_next_field(self) -> str:
        """Make `next_field` the expected one, also for endpointing and STT, and return its question."""
        slots, name = self.slots, self.next_field
        assert name
        slots.expected, kind = name, self._fields[name].kind
        is_spelling = kind == "name" and slots.miss_count > 0
        state = DialogState(self._context.session)
        state.expected_kind = kind
        state.recognition_hints = RecognitionHints(
            "spelling" if is_spelling else _HINTED_TYPE_BY_KIND.get(kind),
            tuple(self._fields[name].get_hints(self._language)),
        )
        question = slots.prompts.get(name) or self.get_question(name)
        if name in slots.prompts and name not in slots.drafts:  # the reason for a retry is given only once
            slots.prompts[name] = ""
        return join_sentences((self._offer_other_input(kind), question), self._language)

    def describe_value(self, name: str, *, is_correction: bool = False) -> str:
        """Return the sentence that reads back the value of the field `name`."""
        key = "forms.changed" if is_correction else "forms.read_back"
        return get_message(key, self._language, label=self.get_label(name), value=self.format_value(name).rstrip("."))

    def build_read_back(self, following_text: str = "") -> str:
        """Return the values that this turn set, unless `following_text` has them.

        In chat, only a correction and a value that was not asked for are read back. By voice, a correction comes first
        even if `following_text` has it, so that the caller need not listen to all of that again.
        """
        changes, self._changes, sentences, is_spoken = self._changes, {}, [], self._context.spoken
        is_unasked = self._asked_field is not None and self._asked_field not in changes
        for name, is_correction in changes.items():
            is_due = is_correction or is_unasked or (is_spoken and self._fields[name].kind not in ("text", "boolean"))
            if not is_due or self.slots.values.get(name) is None:
                continue
            is_summarized = is_spoken and is_correction and len(self.slots.values) > 1
            if is_summarized or self.format_value(name) not in following_text:
                sentences.append(self.describe_value(name, is_correction=is_correction))
        return join_sentences(sentences, self._language)

    def _measure_answer(self, question: str) -> int:
        """Return the length of the prefix of the sentence `question` that gives values, which may be all of it."""
        results = self.parse_message(question)
        spans = [result.span for name, result in results.items() if self._fields[name].kind != "text"]
        topic = " ".join((self._definition.topic, *self._fields, _COUNTED_NOUNS))
        # The classifier reads keywords as a query, so "box truck, I think" arrives here without a question's form.
        if is_question(question):
            max_other_words = 0
        elif self.slots.expected in results:
            max_other_words = _MAX_HEDGE_WORDS
        else:  # a correction may also name the value that it replaces
            max_other_words = 1 if CORRECTION_CUE.search(question) else 0
        if spans and count_other_words(question, spans, topic) <= max_other_words:
            return len(question)
        # STT may join "my name is Ann Lee" and a question into one sentence.
        ends = [
            result.span[1]
            for name, result in self.parse_message(question, is_answer=False).items()
            if self._fields[name].kind in _IDENTITY_KINDS and is_first_person(question[: result.span[1]])
        ]
        return max(ends, default=0)

    def _offer_other_input(self, kind: str) -> str:
        """Return the offer of the keypad or the keyboard after a miss by voice, if the channel has one for `kind`."""
        if not (self._context.spoken and self.slots.miss_count):
            return ""
        if self._context.session.channel != "phone":
            return get_message("forms.or_type", self._language) if self.slots.miss_count > 1 else ""
        return get_message("forms.or_keypad", self._language) if kind in _KEYPAD_KINDS else ""


def build_parse_context(context: ToolContext) -> ParseContext:
    """Return the settings with which values are parsed and formatted in the turn of `context`."""
    return ParseContext(language=context.language, time_zone=context.time_zone, spoken=context.spoken)
