"""The English rules for dates, weekdays and times."""

import re

from num2words import num2words

from crosstalk.text.spoken.dates import (
    DAY_AND_MONTH,
    MONTH_PATTERN,
    MONTHS,
    NUMERIC_DATE,
    WEEKDAY_PATTERN,
    WEEKDAYS,
    parse_numeric_date,
)
from crosstalk.text.spoken.options import SpeechOptions
from crosstalk.text.spoken.rules import Match, Rule, is_followed_by, is_preceded_by

_MONTH = rf"(?P<month>{MONTH_PATTERN}|{MONTH_PATTERN.upper()})\b"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?\b(?![:.,]\d)"
_YEAR = r"(?:\.?,? (?P<year>(?:19|20)\d\d)\b(?![.,]\d))?"
_ABBREVIATION_PERIOD = r"(?:(?<!day)\.(?=[,:/–—~&-]| [\d(a-z–—~&-]| (?:" + MONTH_PATTERN + r")\b))?"
_LINK = r"\.?(?: ?[-–—~/&,] ?|,? (?:to|and|or|through|thru|until) )"
_DATE_CUE = (
    rf"(?i:\b(?:on|by|until|till|from|before|after|since|due|date[ds]?|expires?|ends?|starts?|arriv\w+|deliver\w+|ship\w*"
    rf"|placed|through|for|between|{WEEKDAY_PATTERN})\b(?: is| was)?[.,:]? \(?)"
)
_PREVIOUS_DATE = rf"{_DATE_CUE}\d\d?[/.][\d/.]+{_LINK}"
_NOT_A_DAY = r" ?(?:%|[ap]\.?m\b|(?:days?|weeks?|times|hours?|minutes?|people|items?|orders)\b)"
_OPENING_HOURS_CUE = rf"(?i:\b(?:opens?|hours|call|available|{WEEKDAY_PATTERN})\b[^$€£]{{0,40}})(?<![$€£])"
_MERIDIEM = r" ?(?P<meridiem>[AaPp])(?:[Mm]\b|\.[Mm]\b(?:\.(?! [A-Z]|$))?)"


def _format_date(
    month: int, days: list[int], year: int | None, *, is_day_first: bool, has_article: bool = False
) -> str:
    ordinals = [num2words(day, to="ordinal") for day in days]
    if is_day_first:
        spoken = f"{'' if has_article else 'the '}{' to the '.join(ordinals)} of {MONTHS[month - 1]}"
    else:
        spoken = f"{MONTHS[month - 1]} {' to '.join(ordinals)}".strip()
    return f"{spoken}{',' * bool(days)} {num2words(year, to='year')}" if year else spoken


def _get_month_number(name: str) -> int:
    return [month[:3] for month in MONTHS].index(name[:3].title()) + 1


def _verbalize_numeric_date(match: Match, options: SpeechOptions) -> str | None:
    """Read a date by its month's name. One that is ambiguous is read as its numbers, in the written order."""
    parts = re.split(r"\D", match[0])
    if not any(len(part) == 4 for part in parts):
        has_cue = is_preceded_by(match, f"{_DATE_CUE}|{_PREVIOUS_DATE}")
        if len(parts) == 2:  # may be a fraction or a rating
            is_complete = not is_followed_by(match, r" (?!at\b|and\b|or\b|to\b|between\b|from\b|by\b|if\b)[a-z]|[\"%]")
            is_fraction = re.fullmatch(r"24/7|[1-7]/[2348]|\d/(?:5|10)", match[0])
            if not has_cue or (is_fraction and not is_complete) or match[0] == "24/7":
                return None
        elif not has_cue and not any(part[0] == "0" for part in parts):  # may be a list of sizes
            return ", ".join(parts)
    if date := parse_numeric_date(match[0], match.string, options.date_order):
        is_day_first = options.date_order == "day-first"
        has_article = is_preceded_by(match, r"\b[Tt]he ")
        return _format_date(date.month, [date.day], date.year, is_day_first=is_day_first, has_article=has_article)
    return ", ".join(num2words(part, to="year") if len(part) == 4 else str(int(part)) for part in parts)


def _verbalize_named_date(match: Match, _: SpeechOptions) -> str | None:
    is_day_first = match[0][0].isdigit()
    if not is_day_first and (is_preceded_by(match, r"\b[Ii]n ") or is_followed_by(match, _NOT_A_DAY)):
        return None
    if is_day_first and not match["year"] and is_followed_by(match, rf"\.? {_DAY}(?!{_NOT_A_DAY}|-)"):
        return None  # the day follows the month
    days = [int(re.sub(r"\D", "", day)) for day in match.group("first", "last") if day]
    month, year = _get_month_number(match["month"]), int(match["year"] or 0)
    has_article = is_preceded_by(match, r"\b[Tt]he ")
    if days != sorted(days):  # the numbers belong to different dates
        return None
    return _format_date(month, days, year, is_day_first=is_day_first, has_article=has_article)


def _verbalize_month(match: Match, _: SpeechOptions) -> str | None:
    """Expand a month without a day. "Jan" and "Mar" may be names, so they need a year, a preposition or a range."""
    is_month = (
        match["year"]
        or match["month"][:3].title() not in ("Jan", "Mar", "May", "Jun", "Aug", "Dec")
        or match["month"] in MONTHS
        or is_preceded_by(match, rf"\b(?:{MONTH_PATTERN}){_LINK}|\b(?:in|until|early|late|mid|since|end of)[ -]")
        or is_followed_by(match, rf"{_LINK}(?:{MONTH_PATTERN})\b")
    )
    if not is_month or (match["month"].isupper() and not match["year"]):
        return None
    return _format_date(_get_month_number(match["month"]), [], int(match["year"] or 0), is_day_first=False)


def _verbalize_weekday(match: Match, _: SpeechOptions) -> str | None:
    """Expand a weekday. "Sun", "Sat", "Wed" and "Mon" are also words, so they need a context."""
    name = match[1]
    is_weekday = (
        name in WEEKDAYS
        or (name.istitle() and name not in ("Sun", "Sat", "Wed", "Mon"))
        or is_preceded_by(match, rf"(?i:\b(?:{WEEKDAY_PATTERN})){_LINK}")
        or is_followed_by(match, rf"(?i:{_LINK}(?:{WEEKDAY_PATTERN})\b)")
        or (name.istitle() and is_followed_by(match, rf"[.,:]? ?[-–(]? ?(?:\d|[Cc]losed|(?:{MONTH_PATTERN})\b)"))
        or (name.istitle() and is_followed_by(match, r" (?:from|at|only|morning|afternoon|evening|night)s?\b"))
        or (
            is_preceded_by(match, r"(?i:\b(?:on|every|next|this|last|by|until|closed|open|except) |\d(?:[ap]m)? \(?)")
            and not is_followed_by(match, " [A-Z][a-z]")
        )
    )
    return next(day for day in WEEKDAYS if day.startswith(name[:3].title())) if is_weekday else None


def _verbalize_time(match: Match, _: SpeechOptions) -> str | None:
    parts = match.groupdict("")
    hour, minute, meridiem = int(parts["hour"]), int(parts["minute"] or 0), parts.get("meridiem", "").upper()
    if hour > 24:
        return None
    if hour % 24 == 0 and not minute:
        return "midnight"
    if hour > 12 or parts["hour"][0] == "0":  # only the 24-hour clock has these
        meridiem = "P" if 12 < hour < 24 else meridiem or ("A" if hour % 24 == 0 or hour > 6 else "")
    minutes = f" {'oh ' * (minute < 10)}{minute}" if minute else "" if meridiem else " o'clock"
    return f"{hour % 12 or 12}{minutes}" + (f" {meridiem}M" if meridiem else "")


def _verbalize_dotted_time(match: Match, options: SpeechOptions) -> str | None:
    """Read 9.30 as a time only in opening hours, since it may be a price or a measure."""
    is_hours = is_preceded_by(match, _OPENING_HOURS_CUE)
    is_ranged = is_followed_by(match, r"(?: ?[-–] ?| to | and )\d\d?\.[0-5][05]\b") or is_preceded_by(
        match, r"\d\.[0-5][05](?: ?[-–] ?| to | and )"
    )
    has_currency = is_followed_by(match, r"(?:(?: ?[-–] ?| to | and )[\d.]+)? ?(?:[€$£%]|[A-Z]{3}\b|euro|dollar|pound)")
    return _verbalize_time(match, options) if is_hours and is_ranged and not has_currency else None


def _verbalize_whole_hour(match: Match, options: SpeechOptions) -> str | None:
    """Read 18h as a time only in a range of opening hours, since it may be a duration."""
    is_start = is_followed_by(match, r"(?: ?[-–] ?| to )(?:1\d|2[0-3])h") and int(match["hour"]) > 5
    is_end = is_preceded_by(match, r"\b(?:0?[6-9]|1\d)h(?:\d\d)?(?: ?[-–] ?| to )") and 9 < int(match["hour"]) < 24
    is_hours = (is_start or is_end) and is_preceded_by(match, _OPENING_HOURS_CUE)
    return _verbalize_time(match, options) if is_hours else None


DATE_RULES = [
    Rule(r"(?<=\d{4}-\d\d-\d\d)T(?=\d\d:)", " at "),
    Rule(NUMERIC_DATE, _verbalize_numeric_date, "date"),
    Rule(DAY_AND_MONTH, _verbalize_numeric_date, "date"),
    Rule(
        rf"\b{_MONTH}\.? (?P<first>{_DAY})(?: ?[-–~] ?(?P<last>{_DAY})(?!{_NOT_A_DAY}| (?:{MONTH_PATTERN})\b))?{_YEAR}",
        lambda match, options: None if is_preceded_by(match, rf"\b{_DAY} ") else _verbalize_named_date(match, options),
        "date",
    ),
    Rule(
        rf"(?<![\w.,:$€£])(?P<first>{_DAY})(?:\.? ?[-–~] ?(?P<last>{_DAY})(?:(?<=\.[-–]\d)\.|(?<=\.[-–]\d\d)\.)?)?"
        rf"(?:[ -]| of ){_MONTH}"
        rf"(?:(?:\.?,? |-)(?P<year>(?:19|20)\d\d)\b)?",
        _verbalize_named_date,
        "date",
    ),
    Rule(rf"\b{_MONTH}{_YEAR}{_ABBREVIATION_PERIOD}", _verbalize_month, "date"),
    Rule(
        rf"\b({WEEKDAY_PATTERN}|{WEEKDAY_PATTERN.upper()})\b(?!'){_ABBREVIATION_PERIOD}", _verbalize_weekday, "weekday"
    ),
    Rule(r"\bM[-–]F\b", "Monday to Friday"),
]

_HOUR = r"(?<![\d:.,$€£])(?<![A-SU-Za-z])(?P<hour>\d\d?)"
TIME_RULES = [
    Rule(rf"{_HOUR}(?:[:.](?P<minute>[0-5]\d))?{_MERIDIEM}", _verbalize_time, "time"),
    Rule(rf"{_HOUR}[:h](?P<minute>[0-5]\d)(?::00)?(?![\d:]| ?min)(?: ?(?:hrs|h)\b)?", _verbalize_time, "time"),
    Rule(rf"{_HOUR}h(?P<minute>)\b", _verbalize_whole_hour, "time"),
    Rule(rf"{_HOUR}\.(?P<minute>[0-5][05])(?!\.?\d)", _verbalize_dotted_time, "time"),
    Rule(r"\b(?:[Nn]oon|[Mm]idnight)\b", lambda match, _: match[0], "time"),
]
