"""The interface of a field, and the input and result of parsing."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Literal
from zoneinfo import ZoneInfo

from crosstalk import i18n
from crosstalk.fields.aligned_text import MAX_TEXT_LENGTH, Span
from crosstalk.fields.cues import mask_asides

type FieldKind = Literal[
    "name", "phone", "email", "contact", "address", "date", "time", "datetime", "decimal", "integer", "boolean",
    "choice", "text",
]  # fmt: skip

_GENERIC_WORDS = frozenset(
    """address appointment at booking callback caller client contact customer date datetime day desired e email full
    mail my name number of patient person phone postal preferred requested reservation slot tel telephone the time user
    value visit when your""".split()
)
"""The words of a parameter's name that add nothing to the default question of its type."""
_TEXT_CARRIER = re.compile(r"(?i)^(?:it['’]?s|it is) |(?:です)?[.!。]?$")


@dataclass(frozen=True, slots=True)
class ParseContext:
    """The conversation in which a value is given. `time_zone` is the business's, and `now` defaults to the clock."""

    language: str = "en"
    time_zone: str = "UTC"
    spoken: bool = False
    now: datetime | None = None

    def get_local_time(self) -> datetime:
        """Return the current time in `time_zone`."""
        zone = ZoneInfo(self.time_zone)
        return self.now.astimezone(zone) if self.now else datetime.now(zone)

    def get_message(self, key: str, /, **values: object) -> str:
        """Return the locale's message `fields.KEY`, with its placeholders filled from `values`."""
        return i18n.get_message(f"fields.{key}", self.language, **values)


@dataclass(frozen=True, slots=True)
class ParseResult:
    """What a message says about one field."""

    status: Literal["valid", "partial", "ambiguous", "invalid"]
    value: Any = None
    """The normalized JSON value, if `status` is "valid"."""
    span: Span = (0, 0)
    """The part of the message that was read."""
    prompt: str = ""
    """The reason and the follow-up question, unless `status` is "valid"."""
    draft: Any = None
    """The JSON state to pass to the next call of `Field.parse`."""
    subspans: tuple[Span, ...] = ()
    """The parts of `span` that were read, if other words lie between them, as in "Tuesday for a checkup at 2"."""

    def list_spans(self) -> tuple[Span, ...]:
        """Return the spans that no other field may read."""
        return self.subspans or (self.span,)


@dataclass(frozen=True, slots=True)
class ParseRequest:
    """The arguments of `Field.parse`."""

    text: str
    context: ParseContext
    is_expected: bool
    draft: Any = None
    current: Any = None


class Field(ABC):
    """A parameter called `name`, whose JSON Schema is `schema`."""

    kind: ClassVar[FieldKind]

    def __init__(self, name: str, schema: Mapping[str, Any]) -> None:
        self.name, self.schema = name, schema
        self.name_words = tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))

    @property
    def distinctive_words(self) -> tuple[str, ...]:
        """The words of `name` that tell this field from another of its kind, such as "billing"."""
        return tuple(word for word in self.name_words if word not in _GENERIC_WORDS)

    def parse(
        self, text: str, context: ParseContext, *, is_expected: bool = True, draft: Any = None, current: Any = None
    ) -> ParseResult | None:
        """Return what `text` says about this field, or None if it says nothing.

        Unless `is_expected`, which means that the agent asked for this field, a value needs evidence such as a label.
        `draft` comes from the previous result. `current` is the accepted value, of which `text` may correct a part.
        """
        masked_text = mask_asides(text[:MAX_TEXT_LENGTH])
        return self._parse(ParseRequest(masked_text, context, is_expected, draft, current))

    def validate(self, value: Any, context: ParseContext) -> ParseResult:
        """Return the result for `value`, which an LLM extracted."""
        result = self.parse(str(value), context) if isinstance(value, str | int | float) else None
        return result or self.build_rejection(context, "invalid", (0, 0), label=self.get_label(context.language))

    def get_label(self, language: str) -> str:
        """Return the noun phrase for this field, such as "phone number"."""
        if self._has_own_label(language):
            return " ".join(self.name_words)
        return i18n.get_template(f"fields.label.{self._get_message_key()}", language)

    def get_question(self, language: str) -> str:
        """Return the default question that asks for this field."""
        if self._has_own_label(language):
            key = f"fields.labeled_question.{self._get_labeled_question_key()}"
            return i18n.get_message(key, language, label=self.get_label(language))
        return i18n.get_template(f"fields.question.{self._get_message_key()}", language)

    def get_retry_prompt(self, context: ParseContext) -> str:
        """Return the question to ask after a miss. By voice it offers spelling, or dictation digit by digit."""
        if context.spoken and self.kind in i18n.get_table("fields.spoken_retry", context.language):
            return context.get_message(f"spoken_retry.{self.kind}")
        example = i18n.get_table("fields.example", context.language).get(self._get_message_key(), "")
        sentences = context.get_message("missed"), example, self.get_question(context.language)
        return i18n.join_sentences(sentences, context.language)

    def get_hints(self, language: str) -> tuple[str, ...]:
        """Return terms that STT should expect in the answer."""
        return tuple(i18n.get_table("fields.hints", language).get(self.kind, "").split())

    def format_value(self, value: Any, context: ParseContext) -> str:
        """Return the valid `value` as the agent reads it back."""
        return str(value)

    def build_rejection(
        self, context: ParseContext, key: str, span: Span, draft: Any = None, **values: object
    ) -> ParseResult:
        """Return an invalid result, whose prompt is the reason `fields.reason.KEY` and then the question."""
        question = self.get_question(context.language)
        if context.spoken and self.kind in i18n.get_table("fields.spoken_retry", context.language):
            question = self.get_retry_prompt(context)
        prompt = i18n.join_sentences((context.get_message(f"reason.{key}", **values), question), context.language)
        return ParseResult("invalid", span=span, prompt=prompt, draft=draft)

    @abstractmethod
    def _parse(self, request: ParseRequest) -> ParseResult | None: ...

    def _get_message_key(self) -> str:
        """Return the key of this field in the locale's tables of labels, questions and examples."""
        return self.kind

    def _get_labeled_question_key(self) -> str:
        return "default"

    def _has_own_label(self, language: str) -> bool:
        """Return whether `name` is more specific than the kind's label, and is written in the script of `language`."""
        is_specific = bool(self.distinctive_words) and self._get_message_key() == self.kind
        return is_specific and self.name.isascii() == bool(i18n.get_separator(language))

    def _ask_remainder(self, context: ParseContext, key: str, span: Span, draft: Any, **values: object) -> ParseResult:
        """Return a partial result, whose prompt is `fields.remainder.KEY`."""
        return ParseResult("partial", span=span, prompt=context.get_message(f"remainder.{key}", **values), draft=draft)

    def _ask_choice(self, context: ParseContext, labels: Sequence[str], span: Span, draft: Any) -> ParseResult:
        """Return an ambiguous result, whose prompt offers `labels`."""
        prompt = context.get_message("which", options=i18n.format_list(labels, context.language, "or"))
        return ParseResult("ambiguous", span=span, prompt=prompt, draft=draft)


class TextField(Field):
    """Free text: the whole answer is the value."""

    kind = "text"

    def parse(
        self, text: str, context: ParseContext, *, is_expected: bool = True, draft: Any = None, current: Any = None
    ) -> ParseResult | None:
        return self._parse(ParseRequest(text, context, is_expected))

    def validate(self, value: Any, context: ParseContext) -> ParseResult:
        return ParseResult("valid", value)

    def _parse(self, request: ParseRequest) -> ParseResult | None:
        text = _TEXT_CARRIER.sub("", request.text.strip())
        return ParseResult("valid", text, (0, len(request.text))) if request.is_expected and text else None

    @property
    def distinctive_words(self) -> tuple[str, ...]:
        return self.name_words


def format_groups(groups: Sequence[str], language: str) -> str:
    """Return `groups` for TTS, which then reads each character and pauses after each group: "4 1 5, 5 5 5"."""
    return i18n.get_template("language.list_separator", language).join(" ".join(group) for group in groups)
