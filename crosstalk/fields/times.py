"""Times of day, and dates with a time in the business's time zone."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from dateutil import tz

from crosstalk.fields.aligned_text import Span, mask_spans
from crosstalk.fields.base import Field, ParseContext, ParseRequest, ParseResult
from crosstalk.fields.cues import find_selected_index, is_alternative, is_proposal
from crosstalk.fields.dates import DateField
from crosstalk.fields.dictation import normalize_numbers
from crosstalk.fields.temporal_patterns import (
    Parts,
    find_day_period,
    find_implied_meridiem,
    find_time_mentions,
    is_inexact_time,
    normalize_times,
)

_MORNING_HOURS, _AFTERNOON_HOURS = (9, 10, 11), (12, 1, 2, 3, 4, 5, 6)
"""The hours that have one reading within a business day. For 7 and 8 the agent asks."""
_FIRST_HOUR_BY_MERIDIEM = {"a": 0, "midday": 9, "p": 12, "night": 17}
"""The start of the 12 hours that each part of the day covers: "2 at night" is 02:00."""
_USUAL_HOURS_BY_PERIOD = {"morning": range(5, 12), "朝": range(5, 12), "afternoon": range(12, 18), "昼": range(11, 16)}
_TIME_ZONES = {
    r"eastern|e[sd]t": "America/New_York",
    r"central time|c[sd]t": "America/Chicago",
    r"mountain time|m[sd]t": "America/Denver",
    r"pacific|p[sd]t": "America/Los_Angeles",
    r"utc|gmt": "UTC",
    r"uk time|london time|bst": "Europe/London",
    r"japan time|jst|日本時間": "Asia/Tokyo",
}


class TimeField(Field):
    """A `datetime.time`. Its draft holds a "meridiem" without an hour, or the "options" of an ambiguous time."""

    kind = "time"

    def format_value(self, value: Any, context: ParseContext) -> str:
        clock = time.fromisoformat(value)
        meridiem = context.get_message("pm" if clock.hour >= 12 else "am")
        key = "time_with_minute" if clock.minute else "time"
        return context.get_message(
            key, hour=clock.hour % 12 or context.get_message("first_hour"), minute=clock.minute, meridiem=meridiem
        )

    def validate(self, value: Any, context: ParseContext) -> ParseResult:
        if re.match(r"\d\d:", str(value)):
            with suppress(ValueError):
                return ParseResult("valid", time.fromisoformat(str(value)).replace(tzinfo=None).isoformat())
        return super().validate(value, context)

    def _get_labeled_question_key(self) -> str:
        return "default" if "time" in self.name_words else "time"

    def _parse(self, request: ParseRequest) -> ParseResult | None:
        context, draft, aligned = (
            request.context,
            request.draft or {},
            normalize_times(normalize_numbers(request.text)),
        )
        text, options = aligned.text, draft.get("options", [])
        if options and (index := find_selected_index(request.text, len(options))) is not None:
            return ParseResult("valid", options[index], (0, len(request.text)))
        mentions, period = find_time_mentions(text, allow_bare=request.is_expected), find_day_period(text)
        meridiem = period.parts["meridiem"] if period else draft.get("meridiem")
        meridiem = meridiem or find_implied_meridiem(" ".join((*self.name_words, text)))
        if not mentions:
            if not period:
                return None
            span = aligned.get_source_span(*period.span)
            if previous := options[0] if options else request.current:
                clock = time.fromisoformat(previous)
                hour = _apply_meridiem(clock.hour, period.parts["meridiem"])
                if options or _is_meridiem_correction(text, text[slice(*period.span)].lower(), hour):
                    return ParseResult("valid", clock.replace(hour=hour).isoformat(), span)
            return self._ask_remainder(
                context, "time_am" if meridiem == "a" else "time_pm", span, {"meridiem": meridiem}
            )
        span = aligned.get_source_span(mentions[0].span[0], mentions[-1].span[1])
        if is_inexact_time(text, mentions[-1].span):
            return self._ask_remainder(context, "time_pm", span, {"meridiem": meridiem})
        is_open = len(mentions) > 1 and is_alternative(text[mentions[-2].span[1] : mentions[-1].span[0]])
        if period and any(start < period.span[1] <= end for start, end in (mention.span for mention in mentions)):
            meridiem = mentions[-1].parts.get("meridiem")  # "2 or 3 pm" shares it, whereas "11 am, no, 2" does not
        if len(mentions) > 1 and (replaced := _resolve_time(mentions[-2].parts, meridiem, request)):
            request = replace(request, current=replaced[0].isoformat() if len(replaced) == 1 else None)
        values = [
            clock.isoformat()
            for mention in mentions[-1 - is_open :]
            for clock in _resolve_time(mention.parts, meridiem, request)
        ]
        values = list(dict.fromkeys(values))
        if not values:
            return self.build_rejection(context, "no_such_time", span)
        if len(values) > 1:
            return self._ask_choice(
                context, [self.format_value(value, context) for value in values], span, {"options": values}
            )
        return ParseResult("valid", values[0], span)


def _apply_meridiem(hour: int, meridiem: str) -> int:
    """Return the hour of the day that `hour` on a 12-hour clock denotes in the part of the day `meridiem`."""
    first_hour = _FIRST_HOUR_BY_MERIDIEM[meridiem]
    return (first_hour + (hour - first_hour) % 12) % 24


def _is_meridiem_correction(text: str, period: str, hour: int) -> bool:
    """Return whether `period` moves the accepted time to `hour`, as "no, in the morning" does for 6:30 PM.

    "Can we do the morning instead?" asks for another time.
    """
    if re.fullmatch(r"[ap][. ]*m|午[前後]", period):
        return True
    is_request = is_proposal(text) or re.search(r"(?i)\b(?:instead|rather|tomorrow|\w+day)\b", text)
    return not is_request and hour in _USUAL_HOURS_BY_PERIOD.get(period, range(17, 24))


def _resolve_time(parts: Parts, default_meridiem: str | None, request: ParseRequest) -> list[time]:
    """Return every time that `parts` can denote."""
    if "minutes_from_now" in parts:
        moment = request.context.get_local_time() + timedelta(minutes=parts["minutes_from_now"])
        return [time(moment.hour, moment.minute)]
    hour, minute, meridiem = parts["hour"], parts["minute"], parts["meridiem"] or default_meridiem
    if hour > 23 or minute > 59 or (hour > 12 and parts["meridiem"] == "a"):
        return []
    if hour > 12:
        hours = [hour]
    elif meridiem:
        hours = [_apply_meridiem(hour, meridiem)]
    elif hour == 0:
        hours = [0]
    elif request.current and (current_hour := int(request.current[:2])) < 9 and abs(hour - current_hour) <= 2:
        hours = [hour]  # a small change to an early time, such as from 6 AM to "6:15"
    elif hour in _MORNING_HOURS + _AFTERNOON_HOURS and not (request.current and hour in _MORNING_HOURS):
        hours = [hour % 12 + 12 * (hour in _AFTERNOON_HOURS)]
    elif request.current:
        hours = [
            min(
                hour,
                hour + 12,
                key=lambda candidate: abs(candidate - int(request.current[:2])) - 4 * (candidate in _MORNING_HOURS),
            )
        ]
    else:
        hours = [hour, hour + 12]
    return [time(*divmod((60 * hour + minute) % (24 * 60), 60)) for hour in hours]


class DateTimeField(Field):
    """A `datetime.datetime`, with the offset of the business's time zone.

    Its draft holds the value or the draft of each half, under "date" and "time" or "date_draft" and "time_draft".
    """

    kind = "datetime"

    def __init__(self, name: str, schema: Mapping[str, Any]) -> None:
        super().__init__(name, schema)
        self._date_field, self._time_field = DateField(name, {}), TimeField("time", {})

    def format_value(self, value: Any, context: ParseContext) -> str:
        moment = datetime.fromisoformat(value)
        return context.get_message(
            "datetime",
            date=self._date_field.format_value(moment.date().isoformat(), context),
            time=self._time_field.format_value(moment.time().isoformat(), context),
        )

    def validate(self, value: Any, context: ParseContext) -> ParseResult:
        if re.match(r"\d{4}-\d\d-\d\d[T ]\d\d", str(value)):
            with suppress(ValueError, OverflowError):
                moment = datetime.fromisoformat(str(value))
                return self._build_result(moment.replace(tzinfo=moment.tzinfo or ZoneInfo(context.time_zone)), context)
        return super().validate(value, context)

    def _get_labeled_question_key(self) -> str:
        return "datetime"

    def _parse(self, request: ParseRequest) -> ParseResult | None:
        context, state = request.context, dict(request.draft or {})
        if request.current and not state:
            state = {"date": request.current[:10], "time": request.current[11:19]}
        aligned = normalize_numbers(request.text)
        for mention in find_time_mentions(aligned.text, allow_bare=False):
            if minutes := mention.parts.get("minutes_from_now"):
                moment = context.get_local_time().replace(second=0, microsecond=0) + timedelta(minutes=minutes)
                return replace(self._build_result(moment, context), span=aligned.get_source_span(*mention.span))

        # A bare number is the time, unless the agent has just asked about the date.
        is_date_expected = request.is_expected and ("date_draft" in state or ("time" in state and "date" not in state))
        date_result = self._date_field._parse(
            ParseRequest(request.text, context, is_date_expected, state.get("date_draft"), state.get("date"))
        )
        time_request = ParseRequest(request.text, context, False, state.get("time_draft"), state.get("time"))
        time_result = self._time_field._parse(time_request)
        if not time_result or time_result.status == "partial":
            remainder = mask_spans(request.text, date_result.list_spans() if date_result else [])
            time_request = replace(time_request, text=remainder, is_expected=request.is_expected)
            if time_result:
                time_request = replace(time_request, draft=time_result.draft)
            time_result = self._time_field._parse(time_request) or time_result
        results = {half: result for half, result in (("date", date_result), ("time", time_result)) if result}
        if not results:
            return None
        span = min(result.span[0] for result in results.values()), max(result.span[1] for result in results.values())
        subspans = tuple(subspan for result in results.values() for subspan in result.list_spans())
        return replace(self._combine_halves(results, state, request, span), subspans=subspans)

    def _combine_halves(
        self, results: Mapping[str, ParseResult], state: dict[str, Any], request: ParseRequest, span: Span
    ) -> ParseResult:
        """Return the result of updating `state` with the `results` for its "date" and "time" halves."""
        context = request.context
        for half, result in results.items():
            state = {key: value for key, value in state.items() if not key.startswith(half)}
            state |= {half: result.value} if result.status == "valid" else {f"{half}_draft": result.draft or {}}
        if problem := next((result for result in results.values() if result.status != "valid"), None):
            return replace(problem, span=span, draft=state)
        if "date" not in state:
            return self._ask_remainder(context, "day", span, state)
        if options := state.get("time_draft", {}).get("options"):
            return self._ask_choice(
                context, [self._time_field.format_value(value, context) for value in options], span, state
            )
        if "time" not in state:
            return self._ask_remainder(
                context, "time", span, state, date=self._date_field.format_value(state["date"], context)
            )
        zone = next(
            (
                zone
                for name, zone in _TIME_ZONES.items()
                if re.search(rf"(?ai)(?<![a-z])(?:{name})(?![a-z])", request.text)
            ),
            None,
        )
        moment = datetime.combine(
            date.fromisoformat(state["date"]), time.fromisoformat(state["time"]), ZoneInfo(zone or context.time_zone)
        )
        result = self._build_result(moment, context)
        return replace(result, span=span, draft=None if result.status == "valid" else {"date": state["date"]})

    def _build_result(self, moment: datetime, context: ParseContext) -> ParseResult:
        if not tz.datetime_exists(moment):
            return self.build_rejection(context, "skipped_time", (0, 0))
        return ParseResult("valid", moment.astimezone(ZoneInfo(context.time_zone)).isoformat())
