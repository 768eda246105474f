"""Calendar dates. A reading that the words leave open is asked about."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from itertools import pairwise
from typing import Any

from dateutil.relativedelta import relativedelta

from crosstalk import i18n
from crosstalk.fields.aligned_text import AlignedText, Span, mask_spans
from crosstalk.fields.base import Field, ParseContext, ParseRequest, ParseResult
from crosstalk.fields.cues import CORRECTION_CUE, FUNCTION_WORDS, find_selected_index, is_alternative
from crosstalk.fields.dictation import normalize_numbers
from crosstalk.fields.temporal_patterns import Mention, Parts, find_date_mentions, join_spoken_years, list_time_spans

_BIRTH_WORDS = frozenset("birth birthday birthdate born dob 生年月日 誕生日".split())
_PAST_WORDS = frozenset("accident bought hire incident issue issued last onset order purchase purchased since".split())
_BIRTH_LABEL = re.compile(r"(?i)\b(?:birth|birthday|born|dob)\b|生年月日|誕生日|生まれ")
_RELATIVE_PARTS = frozenset(("weekday", "modifier", "day_offset", "week_offset", "days", "weeks", "months"))
_HOLIDAYS = {
    r"\bnew year'?s day\b|元日|元旦": "January 1st",
    r"\bnew year'?s eve\b|大晦日": "December 31st",
    r"\bchristmas eve\b|クリスマスイブ": "December 24th",
    r"\bchristmas day\b": "December 25th",
    r"\bboxing day\b": "December 26th",
    r"\bvalentine'?s(?: day)?\b|バレンタイン(?:デー)?": "February 14th",
    r"\b(?:st\.?|saint) patrick'?s day\b": "March 17th",
    r"\bhallowe'?en\b|ハロウィー?ン": "October 31st",
}
_MAX_AGE_YEARS = 125
_DAYS_WITHOUT_YEAR = range(-60, 300)
"""The offsets from today at which a date is read back without its year. No two of them share a month and day."""


class DateField(Field):
    """A `datetime.date`. Its draft holds the "parts" so far, or the "options" of an ambiguous date.

    The parameter's name decides whether a date without a year is the next or the previous such date.
    """

    kind = "date"

    @property
    def is_birth_date(self) -> bool:
        return not _BIRTH_WORDS.isdisjoint(self.name_words)

    @property
    def is_past(self) -> bool:
        return self.is_birth_date or not _PAST_WORDS.isdisjoint(self.name_words)

    def format_value(self, value: Any, context: ParseContext) -> str:
        day = date.fromisoformat(value)
        is_near = (day - context.get_local_time().date()).days in _DAYS_WITHOUT_YEAR and not self.is_birth_date
        text = i18n.format_date(day, context.language, with_year=not is_near)
        return (
            context.get_message("date", weekday=i18n.format_weekday(day, context.language), date=text)
            if is_near
            else text
        )

    def _get_message_key(self) -> str:
        return "birth_date" if self.is_birth_date else "date"

    def _get_labeled_question_key(self) -> str:
        return "default" if {"date", "day"} & set(self.name_words) else "date"

    def _parse(self, request: ParseRequest) -> ParseResult | None:
        draft, today = request.draft or {}, request.context.get_local_time().date()
        aligned = normalize_numbers(request.text)
        aligned = aligned.substitute(r"(?<=\d)T(?=\d)", " ")
        for holiday, day in _HOLIDAYS.items():
            aligned = aligned.substitute(f"(?ai){holiday}", day)
        aligned = AlignedText(mask_spans(aligned.text, list_time_spans(aligned.text)), aligned.source_spans)
        aligned = join_spoken_years(aligned)
        options = [date.fromisoformat(option) for option in draft.get("options", ())]
        if options and (index := find_selected_index(request.text, len(options))) is not None:
            return ParseResult("valid", options[index].isoformat(), (0, len(request.text)))
        mentions = find_date_mentions(aligned.text)
        is_year_correction = (
            request.current and CORRECTION_CUE.search(aligned.text) and re.search(r"\b(?:19|20)\d\d\W*$", aligned.text)
        )
        if request.is_expected or (is_year_correction and self.is_birth_date):
            mentions = _add_bare_numbers(mentions, aligned.text, draft)
        if self.is_birth_date:
            mentions = _select_birth_mentions(mentions, aligned.text)
        elif not self.is_past:
            mentions = self._exclude_old_dates(mentions, today) or mentions
        if not mentions:
            return None
        readings = _merge_mentions(mentions, aligned.text)
        if not request.is_expected and not self._has_evidence(readings[-1], request, today):
            return None
        subspans = tuple(aligned.get_source_span(*mention.span) for mention in mentions)
        result = self._resolve_readings(readings, options, request, (subspans[0][0], subspans[-1][1]))
        return replace(result, subspans=subspans)

    def _exclude_old_dates(self, mentions: Sequence[Mention], today: date) -> list[Mention]:
        """Return `mentions` without the dates of earlier years, such as a date of birth next to an appointment."""
        kept: list[Mention] = []
        old_date_end = -1
        for mention in mentions:
            if mention.span[0] == old_date_end or self._is_old(mention.parts, today):  # 1992年3月2日 has three mentions
                old_date_end = mention.span[1]
            else:
                kept.append(mention)
        return kept

    def _is_old(self, parts: Parts, today: date) -> bool:
        return "year" in parts and self._expand_year(parts["year"], today) < today.year - 1

    def _resolve_readings(
        self, readings: list[Parts], options: Sequence[date], request: ParseRequest, span: Span
    ) -> ParseResult:
        """Return the result of `readings`, which select one of `options` or update the draft or the current value."""
        draft, today = request.draft or {}, request.context.get_local_time().date()
        if len(selected := [option for option in options if _is_consistent(option, readings[-1], today)]) == 1:
            return ParseResult("valid", selected[0].isoformat(), span)
        previous = draft.get("parts") or self._get_current_parts(request.current, readings[-1])
        readings = [_update_parts(previous, parts) for parts in readings]
        if missing_part := self._get_missing_part(readings[-1]):
            return self._ask_remainder(request.context, missing_part, span, {"parts": readings[-1]})
        days = [day for parts in readings for day in self._resolve_parts(parts, today)]
        return self.build_result(list(dict.fromkeys(days)), request.context, span)

    def build_result(self, days: Sequence[date], context: ParseContext, span: Span) -> ParseResult:
        """Return the result for the readings `days`, which asks for a choice if there are several."""
        today = context.get_local_time().date()
        if not days:
            return self.build_rejection(context, "no_such_date", span)
        if self.is_birth_date and not (
            days := [day for day in days if today.year - _MAX_AGE_YEARS <= day.year and day <= today]
        ):
            return self.build_rejection(context, "birth_date", span)
        values = [day.isoformat() for day in days[:4]]
        if len(values) > 1:
            return self._ask_choice(
                context, [self.format_value(value, context) for value in values], span, {"options": values}
            )
        return ParseResult("valid", values[0], span)

    def _has_evidence(self, parts: Parts, request: ParseRequest, today: date) -> bool:
        """Return whether a date that the agent did not ask for belongs to this field."""
        is_old = self._is_old(parts, today)
        if self.is_birth_date:
            return (
                is_old
                or bool(_BIRTH_LABEL.search(request.text))
                or bool(request.current and not _RELATIVE_PARTS & set(parts))
            )
        return (self.is_past or not is_old) and bool(request.current or set(parts) - {"month", "year", "year_offset"})

    def _get_current_parts(self, current: str | None, parts: Parts) -> Parts:
        """Return the parts of the `current` value that remain if the user corrects `parts`."""
        if not current or _RELATIVE_PARTS & set(parts):
            return {}
        day = date.fromisoformat(current)
        keeps_year = self.is_birth_date or not {"month", "pair", "month_offset"} & set(parts)
        return {"month": day.month, "day": day.day} | ({"year": day.year} if keeps_year else {})

    def _get_missing_part(self, parts: Parts) -> str | None:
        if not self.is_birth_date and {"weekday", "day_offset", "days", "weeks", "months"} & set(parts):
            return None
        if "pair" not in parts and "day" not in parts:
            return "day" if {"month", "week_offset", "month_offset"} & set(parts) else "month_and_day"
        if "pair" not in parts and "month" not in parts and (self.is_birth_date or "year" in parts):
            return "month"
        return "year" if self.is_birth_date and not {"year", "year_offset"} & set(parts) else None

    def _expand_year(self, year: int, today: date) -> int:
        """Return the four-digit year for `year`. For a date in the past, it is not later than this year."""
        latest_year = today.year + (0 if self.is_past else 20)
        return year if year >= 100 else latest_year - (latest_year - year) % 100

    def _resolve_parts(self, parts: Parts, today: date) -> list[date]:
        """Return every date that `parts` can denote."""
        if "pair" in parts:
            first, second = parts["pair"]
            base = {name: value for name, value in parts.items() if name != "pair"}
            orders = [(first, second), (second, first)]
            days = [
                day
                for month, number in orders
                for day in self._find_days(base | {"month": month, "day": number}, today)
            ]
        else:
            days = self._find_days(parts, today) if "day" in parts else self._resolve_relative_parts(parts, today)
        if "weekday" not in parts or not days or self.is_birth_date:
            return days
        # A weekday that contradicts the date leaves both readings open.
        nearest = days[0] + timedelta((parts["weekday"] - days[0].weekday() + 3) % 7 - 3)
        return [day for day in days if day.weekday() == parts["weekday"]] or [days[0], nearest]

    def _find_days(self, parts: Parts, today: date) -> list[date]:
        """Return the nearest date with the day number in `parts`, or no date if the calendar has none."""
        year = self._expand_year(parts["year"], today) if "year" in parts else None
        year = today.year + parts["year_offset"] if "year_offset" in parts else year
        month = parts.get("month")
        if "month_offset" in parts:
            year, month = (today + relativedelta(months=parts["month_offset"])).timetuple()[:2]
        direction = -1 if self.is_past else 1
        for step in range(9):
            start = today + relativedelta(**{"years" if month else "months": direction * step})
            with suppress(ValueError):
                day = date(year or start.year, start.month if month is None else month, parts["day"])
                if year or direction * (day - today).days >= 0:
                    return [day]
        return []

    def _resolve_relative_parts(self, parts: Parts, today: date) -> list[date]:
        shift = relativedelta(**{unit: parts.get(unit, 0) for unit in ("days", "weeks", "months")})
        if "weekday" not in parts or "day_offset" in parts:
            return [today + timedelta(parts.get("day_offset", 0)) + shift]
        in_this_week = today + timedelta(parts["weekday"] - today.weekday())
        if "week_offset" in parts:
            return [in_this_week + timedelta(weeks=parts["week_offset"])]
        if parts["modifier"] == "last" if parts.get("modifier") else self.is_past:
            return [in_this_week - timedelta(weeks=in_this_week >= today)]
        upcoming, modifier = in_this_week + timedelta(weeks=in_this_week < today), parts.get("modifier")
        if upcoming == today and modifier == "next":
            return [today + timedelta(weeks=1)]
        # On a Monday, "next Friday" is this week's to some people and next week's to others.
        is_open = (upcoming == today and not modifier) or (modifier == "next" and in_this_week > today)
        return [upcoming, upcoming + timedelta(weeks=1)] if is_open and not shift else [upcoming + shift]


def _add_bare_numbers(mentions: list[Mention], text: str, draft: dict[str, Any]) -> list[Mention]:
    """Return `mentions` with the numbers that are date parts only as an answer: "1985", "14 10" or keyed digits."""
    remainder = mask_spans(text, [mention.span for mention in mentions])
    match = re.search(r"(?a)(?<!\bthe )(?<!\bthat )\b\d+(?:[ ,./-]+\d+){0,7}\b(?! people)", remainder)
    if not match:
        return mentions
    known_parts = {
        name for parts in (draft.get("parts", {}), *(mention.parts for mention in mentions)) for name in parts
    }
    groups = re.findall(r"\d+", match[0])
    digits = "".join(groups)
    parts: Parts = {}
    if len(digits) == 8 and not mentions and digits[:2] in ("19", "20") and digits[4:6] < "13":
        parts = {"year": int(digits[:4]), "month": int(digits[4:6]), "day": int(digits[6:])}
    elif len(digits) in (6, 8) and not mentions:
        width = (
            1
            if len(digits) == 6 and re.fullmatch(r"[1-9]{2}19[2-9]\d|[1-9]{2}20[0-2]\d", digits) and len(groups) > 1
            else 2
        )
        parts = {"pair": [int(digits[:width]), int(digits[width : 2 * width])], "year": int(digits[2 * width :])}
    elif re.fullmatch(r"(?:19|20)\d\d", digits):
        parts = {"year": int(digits)}
    elif len(groups) == 2 and len(digits) <= 4 and not mentions:
        parts = {"pair": list(map(int, groups))}
    elif len(digits) <= 2 and not _RELATIVE_PARTS & known_parts and (mentions or not _is_count(text, match.end())):
        is_year = int(digits) > 31 or "pair" in known_parts or {"month", "day"} <= known_parts
        name = "year" if is_year else "month" if "day" in known_parts else "day"
        parts = {name: int(digits)} if not (mentions and is_year and int(digits) <= 31) else {}
    return sorted([*mentions, Mention(parts, match.span())], key=lambda mention: mention.span) if parts else mentions


def _is_count(text: str, end: int) -> bool:
    """Return whether the number that ends at index `end` counts something, as in "2 nights"."""
    next_word = re.match(r"(?ai) ([a-z']+)", text[end:])
    return bool(next_word and next_word[1].lower() not in FUNCTION_WORDS)


def _select_birth_mentions(mentions: Sequence[Mention], text: str) -> list[Mention]:
    """Return `mentions` without those of another date, as in "born June 4 1985, and I'd like Tuesday the 12th"."""
    selected = [mention for mention in mentions if not set(mention.parts) <= _RELATIVE_PARTS]
    complete = [mention for mention in selected if "year" in mention.parts and {"day", "pair"} & set(mention.parts)]
    if complete and not CORRECTION_CUE.search(text[complete[-1].span[1] :]):
        selected = selected[: selected.index(complete[-1]) + 1]
    if complete and not CORRECTION_CUE.search(text) and text[selected[0].span[1] : complete[0].span[0]].strip(" ,"):
        selected = selected[selected.index(complete[0]) :]
    return selected


def _merge_mentions(mentions: Sequence[Mention], text: str) -> list[Parts]:
    """Return the parts of each alternative that the user offers. Otherwise a later part corrects an earlier one."""
    readings = [mentions[0].parts]
    for previous, mention in pairwise(mentions):
        gap = text[previous.span[1] : mention.span[0]]
        merged = _update_parts(
            readings[-1], mention.parts, is_adjacent=bool(re.fullmatch(r"(?i)(?:\W|the|of|on|の)*", gap))
        )
        if not gap.strip() and set(previous.parts) == {"day"} and "month" in mention.parts and "day" in mention.parts:
            readings = [merged, merged | previous.parts]  # two days, and no word that says which is the correction
        else:
            readings = [*readings, merged] if is_alternative(gap) else [*readings[:-1], merged]
    return readings


def _update_parts(parts: Parts, new_parts: Parts, *, is_adjacent: bool = False) -> Parts:
    """Return `parts` updated with `new_parts`. Unless `is_adjacent`, as in "Tuesday the 12th", a day replaces a day."""
    day_names = {"day", "pair", "weekday", "modifier", "day_offset"}
    replaced = day_names if day_names & set(new_parts) and not is_adjacent else set()
    replaced |= {"pair"} if {"month", "day"} & set(new_parts) else {"month", "day"} if "pair" in new_parts else set()
    if "day_offset" in new_parts and not is_adjacent:
        replaced |= {"month", "year", "week_offset"}
    return {name: value for name, value in parts.items() if name not in replaced} | new_parts


def _is_consistent(day: date, parts: Parts, today: date) -> bool:
    """Return whether `day` has all of `parts`, with which the user chooses between two readings."""
    week_offset = (day - timedelta(day.weekday()) - today + timedelta(today.weekday())).days // 7
    actual = {"year": day.year, "month": day.month, "day": day.day, "weekday": day.weekday()}
    actual |= {"week_offset": week_offset, "day_offset": (day - today).days}
    expected = parts | ({"week_offset": 0} if parts.get("modifier") == "this" else {})
    return all(actual.get(name) == value for name, value in expected.items() if name != "modifier")
