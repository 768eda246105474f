"""A choice among fixed options, and yes or no."""

import re
from collections.abc import Mapping
from typing import Any

import jellyfish
from rapidfuzz import fuzz

from crosstalk import i18n
from crosstalk.fields.aligned_text import MASK, AlignedText, Span
from crosstalk.fields.base import Field, ParseContext, ParseRequest, ParseResult
from crosstalk.fields.cues import CORRECTION_CUE, FUNCTION_WORDS, find_selected_index, is_negated
from crosstalk.fields.dictation import normalize_numbers

_MAX_LISTED_OPTIONS = 8
_MIN_SIMILARITY, _MIN_HOMOPHONE_SIMILARITY = 80, 54
_YES = re.compile(
    r"(?ai)\b(?:yes|yeah|yep|yup|sure|true|correct|of course|definitely|absolutely|ok|okay|please do|that's right"
    r"|(?:i|we|it) (?:am|are|is|do|does|have|did|would|will)(?=\W*$))\b|^\W*[y1]\W*$|はい|ええ|うん"
    r"|(?:would be|'d be|sounds) (?:great|good|nice|lovely|perfect|helpful)\b|^\W*(?:please|go on)\W*$"
    r"|そうです|お願いします|あります"
)
_NO = re.compile(
    r"(?ai)\b(?:no|nope|nah|false|never|not|don'?t|haven't|isn't|didn't|doesn't|without)\b|^\W*[n02]\W*$"
    r"|いいえ|いえ|いや|違い|ません|ないです|結構です|不要"
)
_UNDECIDED = re.compile(
    r"(?i)\b(?:not sure|don'?t (?:know|understand)|no idea|maybe|never ?mind)\b|わかりません|分かりません"
)
_PREDICATE_WORDS = ("is", "has", "have", "want", "wants", "need", "needs", "with", "include")


class ChoiceField(Field):
    """A `Literal` or an enum. Its draft holds the indexes of the options that the user's words fit."""

    kind = "choice"

    def __init__(self, name: str, schema: Mapping[str, Any]) -> None:
        super().__init__(name, schema)
        self._options: list[Any] = list(schema["enum"])
        names = [name.lower() for name in schema.get("x-enum-varnames", ())]
        self._labels = [str(label).replace("_", " ") for label in names or self._options]
        self._label_words = [re.findall(r"[^\W_]+", normalize_numbers(label).text.lower()) for label in self._labels]

    def get_question(self, language: str) -> str:
        is_listed = len(self._labels) <= _MAX_LISTED_OPTIONS
        key = "labeled_question" if self._has_own_label(language) else "question"
        return i18n.get_message(
            f"fields.{key}.{'choice' if is_listed else 'long_choice'}",
            language,
            label=self.get_label(language),
            options=i18n.format_list(self._labels if is_listed else self._labels[:3], language, "or"),
        )

    def get_hints(self, language: str) -> tuple[str, ...]:
        return tuple(self._labels)

    def format_value(self, value: Any, context: ParseContext) -> str:
        return self._labels[self._options.index(value)]

    def validate(self, value: Any, context: ParseContext) -> ParseResult:
        return ParseResult("valid", value) if value in self._options else super().validate(value, context)

    def _parse(self, request: ParseRequest) -> ParseResult | None:
        aligned, whole_span = normalize_numbers(request.text).substitute("_", " "), (0, len(request.text))
        indexes = request.draft or range(len(self._options))
        spans = self._find_labels(aligned, request.is_expected)
        if not spans and request.is_expected:
            position = find_selected_index(request.text, len(indexes))
            is_numeric = any(re.search(r"\d", label) for label in self._labels)
            if not is_numeric and (digit := re.fullmatch(r"(?i)\W*(?:option |number )?([1-9])\W*", aligned.text)):
                position = int(digit[1]) - 1
            if position is not None and position < len(indexes):
                return ParseResult("valid", self._options[indexes[position]], whole_span)
            spans = self._find_label_words(aligned)
        if not spans:
            words = set(re.findall(r"[^\W_]+(?:'\w+)?", aligned.text.lower())) - FUNCTION_WORDS
            is_answer = request.is_expected and 1 <= len(words) <= 3 and MASK not in aligned.text
            return self.build_rejection(request.context, "choice", whole_span) if is_answer else None
        spans = {index: span for index, span in spans.items() if index in indexes} or spans
        first, last = min(spans.values()), max(spans.values())
        span = aligned.get_source_span(first[0], last[1])
        if CORRECTION_CUE.search(aligned.text[first[1] : last[0]]):
            spans = {index: other for index, other in spans.items() if other == last}
        if len(spans) > 1:
            return self._ask_choice(request.context, [self._labels[index] for index in spans], span, list(spans))
        return ParseResult("valid", self._options[next(iter(spans))], span)

    def _find_labels(self, aligned: AlignedText, is_expected: bool) -> dict[int, Span]:
        """Return the span of each option whose whole label is in the text, unless it is part of a longer label."""
        spans = {}
        for index, words in enumerate(self._label_words):
            is_distinctive = any(len(word) > 1 and not word.isdigit() and word not in FUNCTION_WORDS for word in words)
            if not words or not (is_expected or is_distinctive):
                continue
            pattern = r"(?ai)(?<![a-z\d'])" + "[ .:&/-]*".join(map(re.escape, words)) + r"(?:e?s)?(?![a-z\d'])"
            for match in re.finditer(pattern, aligned.text):
                is_article = match[0] in ("a", "I") and re.match(r" [a-z]", aligned.text[match.end() :])
                if not is_article and not is_negated(aligned.text, *match.span()):
                    spans[index] = match.span()
        return {
            index: span
            for index, span in spans.items()
            if not any(other != span and other[0] <= span[0] and span[1] <= other[1] for other in spans.values())
        }

    def _find_label_words(self, aligned: AlignedText) -> dict[int, Span]:
        """Return the options that share the most words with the text, allowing for inflection and misspelling."""
        matches = [
            match
            for match in re.finditer(r"[^\W\d_]{3,}", aligned.text)
            if match[0].lower() not in FUNCTION_WORDS and not is_negated(aligned.text, *match.span())
        ][:20]
        matches_by_index = {
            index: [match for match in matches if any(_is_same_word(match[0].lower(), word) for word in words)]
            for index, words in enumerate(self._label_words)
        }
        best_count = max(map(len, matches_by_index.values()), default=0)
        return {
            index: found[-1].span() for index, found in matches_by_index.items() if found and len(found) == best_count
        }


def _is_same_word(first: str, second: str) -> bool:
    is_prefix = min(len(first), len(second)) >= 4 and (first.startswith(second) or second.startswith(first))
    is_homophone = first.isascii() and len(first) >= 4 and jellyfish.metaphone(first) == jellyfish.metaphone(second)
    return is_prefix or fuzz.ratio(first, second) >= (_MIN_HOMOPHONE_SIMILARITY if is_homophone else _MIN_SIMILARITY)


class BooleanField(Field):
    """A `bool`."""

    kind = "boolean"

    @property
    def distinctive_words(self) -> tuple[str, ...]:
        return tuple(word for word in self.name_words if word not in _PREDICATE_WORDS)

    def get_label(self, language: str) -> str:
        return " ".join(self.distinctive_words) or self.name

    def get_question(self, language: str) -> str:
        verb = self.name_words[0].removesuffix("s") if self.name_words else ""
        key = {"ha": "has", "have": "has", "want": "wants", "need": "needs"}.get(verb, "boolean")
        return i18n.get_message(f"fields.labeled_question.{key}", language, label=self.get_label(language))

    def format_value(self, value: Any, context: ParseContext) -> str:
        return context.get_message("yes" if value else "no")

    def validate(self, value: Any, context: ParseContext) -> ParseResult:
        return ParseResult("valid", value) if isinstance(value, bool) else super().validate(value, context)

    def _parse(self, request: ParseRequest) -> ParseResult | None:
        aligned = AlignedText.from_source(request.text)
        text = aligned.text
        if _UNDECIDED.search(text):
            return None
        if self.distinctive_words and (
            label := re.search(rf"(?ai)(?<![a-z]){'.'.join(self.distinctive_words)}(?![a-z])", text)
        ):
            clause = re.split(
                r"(?i)[,.;、。]| (?:and|but) |\bno (?=(?:it|i|we|he|she|they|make)\b)", text[: label.start()]
            )[-1]
            is_denied = _NO.search(f"{clause} _") or re.match(
                r"[^、。]{0,6}(?:ません|ない|不要|結構)|:? no\b", text[label.end() :]
            )
            return ParseResult("valid", not is_denied, aligned.get_source_span(*label.span()))
        answers = sorted(
            (match.span(), value) for value, pattern in ((True, _YES), (False, _NO)) for match in pattern.finditer(text)
        )
        if not (request.is_expected and answers):
            return None
        # "Yes, no problem" is a yes, whereas "yes, actually no" and "of course not" are not.
        is_revised = re.search(
            r"(?i)\b(?:actually|i mean|sorry|wait)\b|\b(?:course|absolutely|definitely) not\b|^ok", text
        )
        span, value = answers[-1 if is_revised else 0]
        return ParseResult("valid", value, aligned.get_source_span(*span))
