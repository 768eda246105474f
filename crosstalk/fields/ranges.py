"""The two dates of a range, such as `check_in` and `check_out`. Each supplies what the other leaves out."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

from dateutil.relativedelta import relativedelta

from crosstalk.fields.base import Field, ParseContext, ParseResult
from crosstalk.fields.dates import DateField
from crosstalk.fields.dictation import normalize_numbers
from crosstalk.fields.temporal_patterns import find_date_mentions

# "To" is absent, because `from_date` and `to_date` may also move an appointment to an earlier day.
_END_WORDS = frozenset("checkout departure dropoff end off out return until".split())


def _list_date_fields(fields: Mapping[str, Field]) -> dict[str, DateField]:
    return {name: field for name, field in fields.items() if isinstance(field, DateField) and not field.is_birth_date}


def find_date_range(fields: Mapping[str, Field]) -> tuple[str, str] | None:
    """Return the names of the start and the end, if `fields` have two dates of which the second is named as an end."""
    if len(dates := _list_date_fields(fields)) != 2:
        return None
    start, end = dates
    return None if _END_WORDS.isdisjoint(dates[end].name_words) else (start, end)


def resolve_date_range(
    fields: Mapping[str, Field],
    text: str,
    context: ParseContext,
    results: Mapping[str, ParseResult],
    drafts: Mapping[str, Any],
    values: Mapping[str, Any],
) -> dict[str, ParseResult]:
    """Return the results that replace some of `results`, which were read from `text` one field at a time.

    "The 3rd to the 6th of March" starts in March, and "Sunday" ends a range on the first Sunday after its start. An
    end that precedes the start is invalid. Any other two dates may or may not be a range, so if the readings differ,
    the user is asked which one is meant.
    """
    dates, is_range = _list_date_fields(fields), find_date_range(fields) is not None
    if len(dates) != 2 or results.keys().isdisjoint(dates):
        return {}
    (start_name, end_name), changes = dates, dict[str, ParseResult]()
    start, end = (_get_date(name, results, values) for name in dates)
    start_parts, end_parts = (_list_part_names(text, results.get(name)) for name in dates)
    if start and end and start_parts == {"day"} and "month" in end_parts and start_name not in drafts:
        start = end + relativedelta(months=-(start.day > end.day), day=start.day)
        changes[start_name] = replace(results[start_name], value=start.isoformat())
    if not start:
        return changes
    is_day_correction = end_name in values and "weekday" not in end_parts and end and end >= start
    # A purchase last month does not move "Friday", the day of its return, into the past.
    is_anchor = start >= context.get_local_time().date() or (is_range and not dates[start_name].is_past)
    is_relative = end_name in results and end_name not in drafts and end_parts <= {"day", "weekday"}
    if is_anchor and is_relative and not is_day_correction:
        result, end_text = results[end_name], text[slice(*results[end_name].span)]
        anchor_context = replace(context, now=datetime.combine(start, time(12), ZoneInfo(context.time_zone)))
        end_field = dates[end_name] if is_range else DateField("day", {})  # `last_day` would read a day in the past
        if anchored := end_field.parse(end_text, anchor_context):
            changes[end_name] = replace(anchored, span=result.span, subspans=result.subspans)
            end = _get_date(end_name, changes, values)
    if not is_range:
        return {
            name: dates[name].build_result(sorted(map(date.fromisoformat, readings)), context, result.span)
            for name, result in changes.items()
            if len(readings := {result.value, results[name].value}) == 2 and None not in readings
        }
    if end and end < start:
        start_text = fields[start_name].format_value(start.isoformat(), context)
        span = (results.get(end_name) or results[start_name]).span
        changes[end_name] = fields[end_name].build_rejection(context, "before_start", span, start=start_text)
    return changes


def _get_date(name: str, results: Mapping[str, ParseResult], values: Mapping[str, Any]) -> date | None:
    """Return the date that the field `name` has after `results`, or None if it is open."""
    value = results[name].value if name in results else values.get(name)
    return date.fromisoformat(value) if value else None


def _list_part_names(text: str, result: ParseResult | None) -> set[str]:
    """Return the names of the date parts that `text` gives at the span of `result`."""
    mentions = find_date_mentions(normalize_numbers(text[slice(*result.span)]).text) if result else []
    return {name for mention in mentions for name, value in mention.parts.items() if value is not None}
