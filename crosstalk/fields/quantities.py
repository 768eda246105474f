"""Amounts and counts."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, ClassVar

from crosstalk import i18n
from crosstalk.fields.aligned_text import AlignedText, Span, mask_spans
from crosstalk.fields.base import Field, FieldKind, ParseContext, ParseRequest, ParseResult
from crosstalk.fields.cues import CORRECTION_CUE, SELF_REPAIR, find_selected_index, is_negated
from crosstalk.fields.dictation import normalize_numbers
from crosstalk.fields.party import sum_parties
from crosstalk.fields.temporal_patterns import list_time_spans

_MAX_DIGIT_COUNT = 18
_SCALES = {"hundred": 100, "k": 1000, "grand": 1000, "thousand": 1000, "million": 10**6, "billion": 10**9, "dozen": 12}
_IDIOMS = {
    r"half a dozen": "6", r"\ba (?=dozen|grand|dollar|pound|euro)": "1 ", r"\ba (?:couple|pair)(?: of)?\b": "2",
    r"\b(?:just|only) (?:me|myself)\b(?!,? (?:and|plus))|ひとり|ひとつ": "1",
    r"ふたり|ふたつ": "2", r"みっつ": "3", r"よっつ": "4",
    r"\bnone\b|ゼロ": "0", r" and a half\b": ".5", r"(?<=\d) point (?=\d)": ".", r"\bpoint (?=\d)": "0.",
    r"(?<=\d )oh?(?= \d)": "0", r"(?:\b(?:minus|negative) |マイナス)(?=\d)": "-",
}  # fmt: skip
_CURRENCY = r"(?:dollars?|bucks?|pounds?|quid|euros?|yen|usd|eur|gbp|jpy)\b|円|ドル|ユーロ|[$£€]"
_SUBUNIT = r"(?:cents?|pence|p)\b|セント"
_QUANTITY = re.compile(
    r"(?ai)(?<![\w.:/])(?P<sign>(?<![\w-])-)?(?P<symbol>[$£€¥] ?)?"
    r"(?P<numeral>\d+(?:[.,]\d+)*(?: \d\d?\b(?![.,]\d))*|\.\d+)(?![\d:/]|st\b|nd\b|rd\b|th\b)"
    rf"(?: ?(?P<scale>{'|'.join(_SCALES)})\b)?"
    rf"(?: ?(?P<only_subunit>{_SUBUNIT})| ?(?P<currency>{_CURRENCY})"
    rf"(?:,? ?(?:and )?(?P<cents>\d\d?)(?: ?(?:{_SUBUNIT})|(?=\W*$| please)))?| and (?P<bare_cents>\d\d?) "
    rf"(?:{_SUBUNIT}))?"
)
_PRONOUN_ONE = re.compile(r"(?ai)\b(?:the|this|that|which|any|new|other|last) 1\b")
_RELATIVE_COUNT = (
    r"(?ai)\b(?P<count>\d{1,6}) (?:more|extra|additional|(?P<decrease>fewer|less))\b"
    r"|\b(?:another|plus|add)(?: (?P<added>\d{1,6})(?: more)?)?\b|(?:もう|あと)(?P<japanese>\d{1,6})"
)
_REPAIR_GAP = re.compile(rf"(?i)(?: [a-z]+){{0,2}}{SELF_REPAIR.pattern.removeprefix('(?i)')}")  # after the unit, if any
_BARE_NUMBER_END = re.compile(r"(?ai)\s*(?:[,.!?]|$)| (?:please|and|on|at|actually|sorry)\b")
_UNFINISHED_NUMBER = re.compile(r"(?ai)(?<![\d.,])(\d{1,12}00) and\W*$")
_MONEY_WORDS = frozenset("amount balance bill budget cost deposit fee payment price refund tip total".split())
_COUNT_WORDS = frozenset(("count", "n", "num", "number", "of", "how", "many"))
_PEOPLE_WORDS = frozenset("attendees covers diners guest guests party passengers people persons seats".split())
_BOUNDS = {
    "minimum": operator.ge, "exclusiveMinimum": operator.gt, "maximum": operator.le, "exclusiveMaximum": operator.lt
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class _Quantity:
    readings: tuple[Decimal, ...]
    span: Span
    is_money: bool


class DecimalField(Field):
    """A `Decimal` or a `float`. Its draft holds the options of an ambiguous number, or the 100 of "a hundred and"."""

    kind: ClassVar[FieldKind] = "decimal"

    def _parse(self, request: ParseRequest) -> ParseResult | None:
        if isinstance(request.draft, str):
            return self._continue_number(request)
        context, aligned = request.context, _normalize_text(request.text)
        if not _PEOPLE_WORDS.isdisjoint(self.name_words):
            aligned = sum_parties(aligned, is_expected=request.is_expected)
        if self.kind == "integer" and request.current is not None:
            aligned = self._resolve_relative_counts(aligned, int(request.current))
        if request.is_expected and (unfinished := _UNFINISHED_NUMBER.search(aligned.text)):
            span = aligned.get_source_span(*unfinished.span())
            return self._ask_remainder(context, "phone_spoken", span, unfinished[1], heard=unfinished[1])
        if request.draft and (index := find_selected_index(request.text, len(request.draft))) is not None:
            return self._build_result(Decimal(request.draft[index]), context, (0, len(request.text)))
        text = mask_spans(aligned.text, [match.span() for match in _PRONOUN_ONE.finditer(aligned.text)])
        quantities = [
            quantity
            for match in _QUANTITY.finditer(text)
            if not is_negated(text, *match.span()) and (quantity := self._read_quantity(match)).readings
        ]
        labeled = [quantity for quantity in quantities if self._has_label(quantity, text)]
        if labeled and (repair := _find_repair(text, labeled[-1], quantities)):
            labeled.append(repair)
        if not labeled and request.is_expected:
            time_spans = list_time_spans(text) if len(quantities) > 1 else []
            labeled = [
                q for q in quantities if not any(start < q.span[1] and q.span[0] < end for start, end in time_spans)
            ]
        if not labeled:
            return None
        last = labeled[-1]
        if len(labeled) > 1 and CORRECTION_CUE.search(text[labeled[-2].span[1] : last.span[0]]):
            span, labeled = aligned.get_source_span(labeled[-2].span[0], last.span[1]), [last]
        else:
            span = aligned.get_source_span(labeled[0].span[0], last.span[1])
        values = list(dict.fromkeys(value for quantity in labeled for value in quantity.readings))[-3:]
        if len(values) > 1:
            options = [f"{value:f}" for value in values]
            return self._ask_choice(context, options, span, options)
        return self._build_result(values[0], context, span)

    def _resolve_relative_counts(self, aligned: AlignedText, current: int) -> AlignedText:
        """Return `aligned` with the new total in place of a change to `current`, such as "one more person"."""

        def compute_total(match: re.Match[str]) -> str:
            if not self._has_label(_Quantity((), match.span(), is_money=False), match.string):
                return match[0]
            change = int(match["count"] or match["added"] or match["japanese"] or 1)
            return str(current - change if match["decrease"] else current + change)

        return aligned.substitute(_RELATIVE_COUNT, compute_total)

    def _continue_number(self, request: ParseRequest) -> ParseResult | None:
        """Return the draft's hundreds plus the number in the text, unless that number is whole by itself."""
        result, hundreds = self._parse(replace(request, draft=None)), Decimal(request.draft)
        if result and result.status == "valid" and (remainder := Decimal(str(result.value))) < 100:
            return self._build_result(hundreds + remainder, request.context, result.span)
        return result

    def _build_result(self, value: Decimal, context: ParseContext, span: Span) -> ParseResult:
        if self.kind == "integer" and value != value.to_integral_value():
            return self.build_rejection(context, "whole_number", span)
        for keyword, compare in _BOUNDS.items():
            if keyword in self.schema and not compare(value, Decimal(str(self.schema[keyword]))):
                return self.build_rejection(
                    context, keyword, span, bound=f"{Decimal(str(self.schema[keyword])).normalize():f}"
                )
        return ParseResult("valid", self._serialize(value), span)

    def _serialize(self, value: Decimal) -> Any:
        return f"{value:f}" if self.schema.get("is_exact") else float(value)

    def format_value(self, value: Any, context: ParseContext) -> str:
        return str(value).removesuffix(".0")

    def _read_quantity(self, match: re.Match[str]) -> _Quantity:
        groups = match["numeral"].split()
        is_money = any(match[name] for name in ("symbol", "currency", "only_subunit", "bare_cents"))
        if len(match["numeral"]) > _MAX_DIGIT_COUNT or not (numeral := _normalize_separators(groups[0])):
            return _Quantity((), match.span(), is_money)
        if len(groups) > 1 and groups[0] == groups[1] and len(groups) == 2 and len(groups[0]) > 1 and is_money:
            groups = groups[:1]  # a repetition, as in "fifty, fifty dollars"
        readings = [Decimal(numeral + "".join(groups[1:]))]
        # "Twelve fifty" is 1250 or 12.50, whereas "one two five" and "one sixty two dollars" are whole.
        if (
            self.kind == "decimal"
            and len(groups) == 2
            and len(groups[1]) == 2
            and "." not in numeral
            and not match["currency"]
        ):
            readings.insert(0, Decimal(f"{numeral}.{groups[1]}"))
        if match["scale"]:
            readings = [Decimal(f"{(value * _SCALES[match['scale'].lower()]).normalize():f}") for value in readings]
        if match["only_subunit"]:
            readings = [readings[-1].scaleb(-2)]
        if cents := match["cents"] or match["bare_cents"]:
            readings = [readings[-1] + Decimal(cents).scaleb(-2)]
        return _Quantity(tuple(-value if match["sign"] else value for value in readings), match.span(), is_money)

    def _get_label_words(self) -> list[str]:
        return [word.removesuffix("s") for word in self.name_words if word not in _COUNT_WORDS and len(word) > 1]

    def _has_label(self, quantity: _Quantity, text: str) -> bool:
        """Return whether a currency or a word of the parameter's name ties `quantity` to this field."""
        if quantity.is_money:
            return self.kind == "decimal" or not _MONEY_WORDS.isdisjoint(self.name_words)
        before, after = text[max(quantity.span[0] - 40, 0) : quantity.span[0]], text[quantity.span[1] :]
        label = "|".join(map(re.escape, self._get_label_words())) or "(?!)"
        if not _PEOPLE_WORDS.isdisjoint(self.name_words) and (
            re.match(r"(?i) ?(?:people|persons?|guests?|adults|of us|[人名])", after)
            or (
                re.search(r"(?i)\b(?:for|party of|we're|we are) $", before)
                and not re.match(r"(?i) ?(?:[ap]\.? ?m|o'|night|day|hour)", after)
            )
        ):
            return True
        if "age" in self.name_words and re.match(r"(?i) years? old|歳|才", after):
            return True
        return bool(
            re.match(rf"(?i) ?(?:{label})", after)
            or re.search(rf"(?i)\b(?:{label})s?(?: is| of| to| should be|:|は) ?$", before)
        )


class IntegerField(DecimalField):
    """An `int`."""

    kind = "integer"

    def get_question(self, language: str) -> str:
        words = [word for word in self.name_words if word not in _COUNT_WORDS]
        if (not _PEOPLE_WORDS.isdisjoint(words) and not self._has_own_label(language)) or words == ["party", "size"]:
            return i18n.get_template("fields.question.people", language)
        if words == ["age"]:
            return i18n.get_template("fields.question.age", language)
        is_count = words and (
            self.name_words[0] in _COUNT_WORDS
            or self.name_words[-1] == "count"
            or re.search(r"[^su]s$|people|children", words[-1])
        )
        if is_count and self._has_own_label(language):
            noun = " ".join(words) + "s" * (self.name_words[-1] == "count" and not words[-1].endswith("s"))
            return i18n.get_message("fields.labeled_question.count", language, label=noun)
        return super().get_question(language)

    def _serialize(self, value: Decimal) -> Any:
        return int(value)


def _find_repair(text: str, quantity: _Quantity, quantities: Sequence[_Quantity]) -> _Quantity | None:
    """Return the bare number among `quantities` that replaces `quantity`, as in "4 people, no, 6"."""
    following = next((other for other in quantities if other.span > quantity.span), None)
    if not following or not _BARE_NUMBER_END.match(text, following.span[1]):
        return None
    gap = text[quantity.span[1] : following.span[0]]
    return following if _REPAIR_GAP.fullmatch(gap) and CORRECTION_CUE.search(gap) else None


def _normalize_text(text: str) -> AlignedText:
    aligned = normalize_numbers(text)
    for idiom, replacement in _IDIOMS.items():
        aligned = aligned.substitute(f"(?ai){idiom}", replacement)
    return aligned


def _normalize_separators(numeral: str) -> str | None:
    """Return `numeral` without group separators and with a decimal point, or None if it is not a number."""
    if re.fullmatch(r"\d*\.?\d+|\d{1,3}(?:,\d{2,3})*,\d{3}(?:\.\d+)?", numeral):
        return numeral.replace(",", "")
    if re.fullmatch(r"(?:\d+|\d{1,3}(?:\.\d{3})+),\d\d?|\d{1,3}(?:\.\d{3}){2,}", numeral):
        return numeral.replace(".", "").replace(",", ".")
    return None
