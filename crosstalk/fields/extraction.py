"""The assignment of the values in one message to the fields of a form."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

from crosstalk.fields.aligned_text import MAX_TEXT_LENGTH, Span, mask_spans
from crosstalk.fields.base import Field, FieldKind, ParseContext, ParseResult
from crosstalk.fields.cues import CORRECTION_CUE, FUNCTION_WORDS, is_proposal, mask_asides
from crosstalk.fields.dates import DateField
from crosstalk.fields.dictation import normalize_numbers
from crosstalk.fields.identifiers import IdentifierField
from crosstalk.fields.person_name import NameField
from crosstalk.fields.ranges import resolve_date_range
from crosstalk.fields.shifts import apply_shift, find_shift, may_apply_shift
from crosstalk.nlu.questions import is_question
from crosstalk.text.fillers import FILLER_WORDS

_KINDS_BY_PRIORITY: tuple[FieldKind, ...] = (
    "text", "email", "address", "contact", "phone", "name", "time", "date", "datetime", "decimal", "integer",
    "choice", "boolean",
)  # fmt: skip
"""A kind with a more distinctive form comes first, so that "12 May Street" is not read as a date."""
_NUMERIC_KINDS = ("datetime", "time", "decimal", "integer")
_TEMPORAL_KINDS = ("datetime", "date", "time")
_RANGE_KINDS = ("address", *_TEMPORAL_KINDS)
_RANGE_CONNECTIVE = re.compile(r"(?i)(?<!quarter)(?<!minutes) (?:to|until|till|through|-) |から|[〜~–]")
_LISTED_NAME = re.compile(r"(?:^|[,;\n]) *([A-Z][\w'’-]+(?: [A-Z][\w'’-]+){1,2}) *(?=[,;\n]|\.?$)")
_LABEL_SYNONYMS = {"birth": "birth|born|生年月日|誕生日", "dob": "birth|born|dob|生年月日|誕生日"}


def extract_values(
    fields: Mapping[str, Field],
    text: str,
    context: ParseContext,
    *,
    expected: str | None = None,
    drafts: Mapping[str, Any] | None = None,
    values: Mapping[str, Any] | None = None,
) -> dict[str, ParseResult]:
    """Return what `text` says about each of `fields`. No part of `text` is read into two fields.

    `expected` names the field that the agent asked for. `drafts` and `values` hold each field's draft and accepted
    value. A result for a field in `values` is a correction.
    """
    drafts, values = drafts or {}, values or {}

    def read_text(text: str) -> dict[str, ParseResult]:
        results = _Extraction(fields, text, context, expected if expected in fields else None, drafts, values).run()
        return results | resolve_date_range(fields, text, context, results, drafts, values)

    results: dict[str, ParseResult] = {}
    expects_free_text = any(name == expected and field.kind == "text" for name, field in fields.items())
    shift = None if expects_free_text else find_shift(mask_asides(text[:MAX_TEXT_LENGTH]))
    if shift and may_apply_shift(shift, fields, values):
        results = read_text(mask_spans(text, [shift.span]))
        valid_values = {name: result.value for name, result in results.items() if result.status == "valid"}
        shifted = apply_shift(shift, fields, {**values, **valid_values}, context)
        is_end_stated = shift.kind != "move" and not valid_values.keys().isdisjoint(shifted)
        results = results if is_end_stated else results | shifted if shifted else {}
    results = results or read_text(text)
    return {name: results[name] for name in fields if name in results}


class _Extraction:
    """One call of `extract_values`."""

    def __init__(
        self,
        fields: Mapping[str, Field],
        text: str,
        context: ParseContext,
        expected: str | None,
        drafts: Mapping[str, Any],
        values: Mapping[str, Any],
    ) -> None:
        self._fields, self._text, self._context = fields, text[:MAX_TEXT_LENGTH], context
        self._full_text, self._expected, self._drafts, self._values = text, expected, drafts, values
        self._regions = _assign_regions(fields, self._text, context, values)
        self._is_correction = bool(CORRECTION_CUE.search(self._text))
        self._results: dict[str, ParseResult] = {}

    def run(self) -> dict[str, ParseResult]:
        """Return the result for each field that the text mentions."""
        expected, results = self._expected, self._results
        kind = self._fields[expected].kind if expected else None
        # Almost any word can be a name or a part of an email address, so those do not take a message for themselves.
        if expected and kind not in ("text", "name", "email", "contact", "address") and not self._regions:
            result = self._parse_field(expected, is_expected=True)
            is_answer = result and (result.status != "invalid" or kind != "choice")
            is_misplaced = result and result.status != "valid" and self._has_other_phone_number()
            names_sibling = kind == "integer" and any(
                name != expected and field.kind == kind and self._has_label(name)
                for name, field in self._fields.items()
            )
            if result and is_answer and not (is_misplaced or names_sibling) and self._is_whole_message(result):
                return {expected: result}
        for name in sorted(filter(self._accepts_unrequested_value, self._fields), key=self._get_priority):
            if result := self._parse_field(name, is_expected=False):
                results[name] = result
        if expected and kind == "text":
            if not (results and self._is_correction) and (
                result := self._fields[expected].parse(self._full_text, self._context)
            ):
                results[expected] = result
        elif expected and (expected not in results or results[expected].status != "valid" or kind == "name"):
            self._read_answer(expected)
        self._read_listed_name()
        if (
            not results
            and self._is_correction
            and not _list_content_words(re.sub(r"\d", "", normalize_numbers(self._text).text))
        ):
            return self._read_bare_correction()
        return results or self._read_restated_date()

    def _read_answer(self, expected: str) -> None:
        """Read what the other fields have left as the answer to the agent's question."""
        results, field = self._results, self._fields[expected]
        if field.kind == "name" and all(
            result.status != "valid" for name, result in results.items() if name != expected
        ):
            answer = field.parse(self._text, self._context)
            if answer and " " in (answer.value or "") and self._is_whole_message(answer):
                results.clear()  # "April Sunday" is a name
        if not (result := self._parse_field(expected, is_expected=True)):
            return
        results[expected] = result
        for name, other in self._fields.items():
            if name != expected and name not in self._values and _are_name_parts(field, other):
                part = self._parse_field(name, is_expected=True)
                results |= {name: part} if part and part.value != result.value else {}

    def _has_other_phone_number(self) -> bool:
        """Return whether the text is a whole phone number for a field other than the expected one."""
        names = [name for name, field in self._fields.items() if field.kind == "phone" and name != self._expected]
        results = (self._parse_field(name, is_expected=False) for name in names if name not in self._values)
        return any(result and result.status == "valid" for result in results)

    def _read_listed_name(self) -> None:
        """Read a capitalized item in a list of values as the name: "Monday 4 pm, Sara Cohen, 303 555 0145".

        If the agent asked for the name, it may also follow a remark: "it's for my brother, Luis Mendes".
        """
        names = [name for name, field in self._fields.items() if field.kind == "name" and name not in self._values]
        if len(names) != 1 or names[0] in self._results:
            return
        if len(self._results) < 2 and (names[0] != self._expected or is_question(self._text)):
            return
        spans = [span for result in self._results.values() for span in result.list_spans()]
        if len(items := list(_LISTED_NAME.finditer(mask_spans(self._text, spans)))) == 1:
            result = self._fields[names[0]].parse(items[0][1], self._context)
            if result and result.span == (0, len(items[0][1])):
                self._results[names[0]] = replace(result, span=items[0].span(1))

    def _read_bare_correction(self) -> dict[str, ParseResult]:
        """Return the result for a correction such as "make it 3", if exactly one field can take it."""
        names = [name for name, field in self._fields.items() if name in self._values and field.kind in _NUMERIC_KINDS]
        results = {name: result for name in names if (result := self._parse_field(name, is_expected=True))}
        if len(results) > 1 and (rejected := re.search(r"(?i)\bnot (\d+)\b", normalize_numbers(self._text).text)):
            results = {name: result for name, result in results.items() if self._has_number(name, rejected[1])}
        return results if len(results) == 1 else {}

    def _read_restated_date(self) -> dict[str, ParseResult]:
        """Return the result for a message that is only a new date or time, if exactly one field can take it."""
        names = [name for name, field in self._fields.items() if name in self._values and field.kind in _TEMPORAL_KINDS]
        results = {name: result for name in names if (result := self._parse_field(name, is_expected=False))}
        return results if len(results) == 1 and all(map(self._is_whole_message, results.values())) else {}

    def _has_number(self, name: str, numeral: str) -> bool:
        """Return whether the value of the field `name` was read back with `numeral`, which "3, not 2" rejects."""
        read_back = self._fields[name].format_value(self._values[name], self._context)
        return numeral in re.findall(r"\d+", read_back)

    def _accepts_unrequested_value(self, name: str) -> bool:
        kind = self._fields[name].kind
        if kind == "text" or not self._expected or name == self._expected:
            return kind != "text" or isinstance(self._fields[name], IdentifierField)
        is_distinctive = _KINDS_BY_PRIORITY.index(kind) <= _KINDS_BY_PRIORITY.index("name")
        # "It has hurt since Monday" answers a free-text question, and must not set an appointment to Monday.
        if self._fields[self._expected].kind == "text":
            return self._is_correction if name in self._values else is_distinctive
        is_deliberate = self._is_correction or is_proposal(self._text) or self._has_label(name)
        return is_distinctive or is_deliberate or name not in self._values

    def _get_priority(self, name: str) -> tuple[int, bool, bool, bool, bool]:
        field = self._fields[name]
        kind, is_birth_date = field.kind, isinstance(field, DateField) and field.is_birth_date
        rank = _KINDS_BY_PRIORITY.index("date" if kind == "datetime" else kind)
        return rank, not self._has_label(name), name != self._expected, name in self._values, is_birth_date

    def _has_label(self, name: str) -> bool:
        return bool(_find_label(self._fields[name], [], self._text))

    def _is_whole_message(self, result: ParseResult) -> bool:
        remainder = mask_spans(self._text, result.list_spans())
        return not (_list_content_words(remainder) or re.search(r"(?i)\btoday|tomorrow", remainder))

    def _parse_field(self, name: str, *, is_expected: bool) -> ParseResult | None:
        """Return the result for the field `name` from the text that belongs to no other field."""
        field, current = self._fields[name], self._values.get(name)
        start, end = self._regions.get(name, (0, len(self._text)))
        spans = [(0, start), (end, len(self._text))]
        for other_name, other in self._fields.items():
            result = self._results.get(other_name)
            if other_name == name or _are_name_parts(field, other):
                continue
            if other_name in self._regions and other.kind == field.kind:
                spans += [] if name in self._regions else [self._regions[other_name]]
                if result and field.kind == "date" and self._regions[other_name][0] == 0 < start:
                    current = current or result.value  # "June 4th to the 8th"
            elif result and not (other.kind == "time" and field.kind == "date"):  # both read "tonight"
                spans += result.list_spans()
        text = mask_spans(self._text, spans)
        return field.parse(text, self._context, is_expected=is_expected, draft=self._drafts.get(name), current=current)


def _list_content_words(text: str) -> list[str]:
    words = re.findall(r"[a-z]+(?:'[a-z]+)?|\d|[^\W\da-zぁ-ゖ]", CORRECTION_CUE.sub("", text.lower().replace("’", "'")))
    return [word for word in words if word not in FUNCTION_WORDS and word not in FILLER_WORDS and word != "願"]


def _are_name_parts(field: Field, other: Field) -> bool:
    """Return whether the fields are a first and a last name, which both read "Ann Lee"."""
    return all(isinstance(candidate, NameField) and candidate.part for candidate in (field, other))


def _assign_regions(
    fields: Mapping[str, Field], text: str, context: ParseContext, values: Mapping[str, Any]
) -> dict[str, Span]:
    """Return the part of `text` that a label or a range gives to each of several fields of one kind."""
    regions: dict[str, Span] = {}
    for kind in ("email", "address", "phone", "datetime", "date", "time", "decimal"):
        siblings = [name for name, field in fields.items() if field.kind == kind]
        if len(siblings) < 2:
            continue
        starts = sorted(
            (match.start(), name)
            for name in siblings
            if (match := _find_label(fields[name], [fields[other] for other in siblings if other != name], text))
        )
        for (start, name), (end, _) in pairwise([*starts, (len(text), "")]):
            if fields[name].parse(text[start:end], context):
                regions[name] = (start, end)
        empty = [name for name in siblings if name not in values]
        # The label of a range's start, as in "from May 2 to May 5" for `from_date`, does not cover its end.
        if kind not in _RANGE_KINDS or len(empty) < 2 or regions.keys() & (set(siblings) - {empty[0]}):
            continue
        for connective in list(_RANGE_CONNECTIVE.finditer(text))[:5]:
            halves = dict(zip(empty, [(0, connective.start()), (connective.end(), len(text))], strict=False))
            if all(
                fields[name].parse(text[start:end], context, is_expected=False) for name, (start, end) in halves.items()
            ):
                regions |= halves
                break
    return regions


def _find_label(field: Field, siblings: list[Field], text: str) -> re.Match[str] | None:
    """Return the first mention of `field` by the words of its name that its `siblings` lack."""
    own_words = [word for word in field.name_words if len(word) > 3 or word == "dob"]
    own_words = [
        word
        for word in own_words
        if not any(word in sibling.name_words for sibling in siblings) and word not in ("date", "time")
    ]
    patterns = [_LABEL_SYNONYMS.get(word, re.escape(word[:5])) for word in own_words]
    if len(field.name_words) > 1:
        patterns.append(r"(?:ing)?[ -]?".join(map(re.escape, field.name_words[:2])))
    return re.search(rf"(?ai)(?<![a-z])(?:{'|'.join(patterns)})", text) if patterns else None
