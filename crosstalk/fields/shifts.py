"""A date or time that is given relative to another value of the form: "an hour later", "for three nights"."""

import re
from collections.abc import Mapping, Set
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any, Literal
from zoneinfo import ZoneInfo

from crosstalk.fields.aligned_text import Span
from crosstalk.fields.base import Field, ParseContext, ParseResult
from crosstalk.fields.cues import is_negated
from crosstalk.fields.dates import DateField
from crosstalk.fields.dictation import normalize_numbers
from crosstalk.fields.ranges import find_date_range

type ShiftKind = Literal["move", "extension", "duration"]

_MINUTES_PER_DAY = 24 * 60
_MINUTES_BY_UNIT = {
    "min": 1, "minute": 1, "分": 1, "hour": 60, "時間": 60, "day": _MINUTES_PER_DAY, "night": _MINUTES_PER_DAY,
    "日": _MINUTES_PER_DAY, "泊": _MINUTES_PER_DAY, "week": 7 * _MINUTES_PER_DAY, "週間": 7 * _MINUTES_PER_DAY,
}  # fmt: skip
_AMOUNT = r"(?P<count>\b(?:half an?|an?)|(?<![\d:./-])\d{1,3})[ -]?(?P<unit>minute|min|hour|day|night|week)s?\b"
_SHIFT_PATTERNS = [
    re.compile(pattern, re.ASCII | re.IGNORECASE)
    for pattern in (
        rf"{_AMOUNT} (?P<direction>later|earlier|sooner)\b(?! than)",
        rf"\b(?:push|move|put|bring) (?:it|that) (?P<direction>back|forward) (?:by )?{_AMOUNT}",
        r"\bthe (?P<unit>day|week) (?P<direction>after|before)(?: that\b|(?=\W*$| at| please| instead))",
        r"\bthe (?P<direction>next|following) (?P<unit>day|week)\b",
        r"(?P<count>\d{1,3})(?P<unit>分|時間|日|週間)(?P<direction>遅|早|後ろ|前倒し)",
        r"(?P<direction>翌)(?P<unit>日)",
    )
]
_EXTENSION_PATTERNS = [
    re.compile(pattern, re.ASCII | re.IGNORECASE)
    for pattern in (
        rf"{_AMOUNT} (?P<direction>longer|more|extra|less|shorter)\b(?! than)",
        r"\b(?:(?P<count>an?|\d{1,3}) )?(?P<direction>another|more|extra|additional|fewer|less)"
        r" (?P<unit>night|day|week)s?\b(?<!another day)",
        r"(?P<direction>もう|あと)(?P<count>\d{1,3})(?P<unit>泊)",
    )
]
_DURATION_PATTERNS = [
    re.compile(pattern, re.ASCII | re.IGNORECASE)
    for pattern in (
        rf"(?:\bfor |^\W*(?:just |about )?){_AMOUNT}(?! (?:ago|from|on|later|earlier|after|before))",
        r"(?P<count>\d{1,3})(?P<unit>泊)",
        r"\b(?P<count>same) (?P<unit>day)\b",
    )
]
_PATTERNS_BY_KIND: dict[ShiftKind, list[re.Pattern[str]]] = {
    "move": _SHIFT_PATTERNS, "extension": _EXTENSION_PATTERNS, "duration": _DURATION_PATTERNS
}  # fmt: skip
_BACKWARD_DIRECTIONS = ("earlier", "sooner", "forward", "before", "less", "fewer", "shorter", "早", "前倒し")


@dataclass(frozen=True, slots=True)
class Shift:
    """An `offset` that a message gives at `span`. A duration and an extension set the end of a range."""

    offset: timedelta
    span: Span
    kind: ShiftKind


def find_shift(text: str) -> Shift | None:
    """Return the first shift or duration in `text`, or None."""
    aligned = normalize_numbers(text)
    for kind, pattern in ((kind, pattern) for kind, patterns in _PATTERNS_BY_KIND.items() for pattern in patterns):
        if (match := pattern.search(aligned.text)) and not is_negated(aligned.text, *match.span()):
            groups = {name: value.lower() for name, value in match.groupdict().items() if value}
            count_text = groups.get("count", "1")
            count = int(count_text) if count_text.isdigit() else {"half": 0.5, "same": 0}.get(count_text[:4], 1)
            sign = -1 if groups.get("direction") in _BACKWARD_DIRECTIONS else 1
            offset = timedelta(minutes=sign * count * _MINUTES_BY_UNIT[groups["unit"]])
            return Shift(offset, aligned.get_source_span(*match.span()), kind)
    return None


def may_apply_shift(shift: Shift, fields: Mapping[str, Field], values: Mapping[str, Any]) -> bool:
    """Return whether `apply_shift` can have a result for `values` and whatever else the message gives."""
    names = _list_shiftable_fields(shift, fields)
    return any(
        _find_source_and_target(shift, fields, {*values, *added_names})
        for added_names in ((), names, *([name] for name in names))
    )


def apply_shift(
    shift: Shift, fields: Mapping[str, Field], values: Mapping[str, Any], context: ParseContext
) -> dict[str, ParseResult]:
    """Return the result for the field that `shift` refers to, or no result if that is unclear.

    It gives or moves the end of a range whose start is in `values`, or else moves the only value that has its unit.
    """
    if not (names := _find_source_and_target(shift, fields, values.keys())):
        return {}
    source, target = names
    value = _add_offset(fields[source].kind, values[source], shift.offset, context)
    return {target: ParseResult("valid", value, shift.span)}


def _list_shiftable_fields(shift: Shift, fields: Mapping[str, Field]) -> list[str]:
    return [name for name, field in fields.items() if _has_unit(field, shift.offset)]


def _find_source_and_target(shift: Shift, fields: Mapping[str, Field], known_names: Set[str]) -> tuple[str, str] | None:
    """Return the field of `known_names` to whose value `shift` is added and the field that it sets, or None."""
    names = _list_shiftable_fields(shift, fields)
    sources = [name for name in names if name in known_names]
    if shift.kind != "move" and tuple(sources) == find_date_range(fields):
        return sources[shift.kind == "extension"], sources[1]
    if len(sources) != 1 or shift.kind == "extension":
        return None
    (source,) = sources
    is_range = len(names) == 2 and names[0] == source and fields[source].kind == fields[names[1]].kind
    if is_range and shift.offset >= timedelta(0):
        return source, names[1]
    return (source, source) if shift.kind == "move" else None


def _has_unit(field: Field, offset: timedelta) -> bool:
    is_whole_days = not offset % timedelta(days=1)
    if isinstance(field, DateField):
        return is_whole_days and not field.is_birth_date
    return field.kind == "datetime" or (field.kind == "time" and not is_whole_days)


def _add_offset(kind: str, value: str, offset: timedelta, context: ParseContext) -> str:
    if kind == "date":
        return (date.fromisoformat(value) + offset).isoformat()
    if kind == "time":
        return (datetime.combine(date(2000, 1, 1), time.fromisoformat(value)) + offset).time().isoformat()
    return (datetime.fromisoformat(value).astimezone(ZoneInfo(context.time_zone)) + offset).isoformat()
