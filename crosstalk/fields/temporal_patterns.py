"""The grammar of dates and times of day in English and Japanese. It finds their parts, and resolves nothing.

Its input is the result of `normalize_numbers`. dateutil converts month and weekday names to numbers. General date
parsers cannot do this step, because they fill in the missing and ambiguous parts that the agent has to ask about.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dateutil.parser import parserinfo

from crosstalk.fields.aligned_text import AlignedText, Span
from crosstalk.fields.cues import FUNCTION_WORDS, is_negated
from crosstalk.fields.dictation import normalize_numbers
from crosstalk.text.spoken.dates import MONTH_PATTERN, WEEKDAY_PATTERN

type Parts = dict[str, Any]

_VOCABULARY = parserinfo()
_MONTH = rf"(?:{MONTH_PATTERN})\b\.?"
_WEEKDAY = rf"(?:{WEEKDAY_PATTERN})"
_ORDINAL = r"(?:st|nd|rd|th)"
_YEAR = r"(?:(?:1[89]|20)\d\d\b(?!:)|'?\d\d\b(?![:.]\d| ?(?:people|of|guests|minutes)))"
_SEPARATOR = r"(?:[ ,./-]+(?:(?:of|the|slash|dash|in) )*)"
_ERA_START_YEARS = {"令和": 2018, "平成": 1988, "昭和": 1925, "大正": 1911}
_DAY_OFFSETS = {
    "day after tomorrow": 2, "day before yesterday": -2, "today": 0, "tonight": 0, "this morning": 0,
    "this afternoon": 0, "this evening": 0, "tomorrow": 1, "tmrw": 1, "yesterday": -1, "last night": -1, "明後日": 2,
    "あさって": 2, "一昨日": -2, "おととい": -2, "今日": 0, "本日": 0, "きょう": 0, "今夜": 0, "今晩": 0, "明日": 1,
    "あした": 1, "あす": 1, "昨日": -1, "きのう": -1,
}  # fmt: skip
_RELATIVE_OFFSETS = {"week after next": 2, "next": 1, "this": 0, "last": -1, "再来": 2, "来": 1, "今": 0, "先": -1}
_UNITS = {"day": "days", "week": "weeks", "month": "months", "日": "days", "週間": "weeks", "か月": "months"}

_DATE_PATTERNS = [
    re.compile(pattern, re.ASCII | re.IGNORECASE)
    for pattern in (
        r"\b(?P<year>(?:1[89]|20)\d\d)[ ./-](?P<month>\d\d?)[ ./-](?P<day>\d\d?)(?!\d)",
        rf"\b(?P<year>(?:1[89]|20)\d\d),? (?P<month>{_MONTH}) (?:the )?(?P<day>\d\d?){_ORDINAL}?\b",
        rf"\b(?P<day>\d\d?){_ORDINAL}?(?:[ ./-]*|,? (?:day )?of |, )(?P<month>{_MONTH})(?! (?:the )?\d\d?{_ORDINAL})"
        rf"(?:{_SEPARATOR}?(?P<year>{_YEAR}))?",
        rf"\b(?P<month>{_MONTH})[ ,/-]*(?:the )?(?P<day>\d\d?){_ORDINAL}?\b(?:{_SEPARATOR}(?P<year>{_YEAR}))?",
        rf"\b(?P<day>\d\d?)(?:{_ORDINAL}(?: of)?(?: the)?| of(?: the)?) (?P<month>\d\d?){_ORDINAL}?\b"
        rf"(?:{_SEPARATOR}(?P<year>{_YEAR}))?",
        rf"\b(?P<first>\d\d?){_SEPARATOR}(?P<second>\d\d?){_ORDINAL}?{_SEPARATOR}(?P<year>{_YEAR})(?![ -]?\d)",
        r"\b(?P<first>\d\d?)/(?P<second>\d\d?)\b",
        rf"(?P<era>{'|'.join(_ERA_START_YEARS)}) ?(?P<year>\d\d?|元)年",
        rf"(?:\bin )?\b(?P<count>\d{{1,3}}|a) ?(?P<unit>{'|'.join(_UNITS)})s?"
        rf"(?P<direction> ago|前|後| from| on(?= {_WEEKDAY})|\b)",
        r"(?P<year>\d{4}|\d\d)年|(?P<month>\d\d?)月|(?P<day>\d\d?)日(?!間)",
        rf"(?P<day_offset>{'|'.join(_DAY_OFFSETS)})",
        r"\b(?P<relative>week after next)\b",
        r"(?P<relative>\b(?:next|this|last)|再来|来|今|先) ?(?P<period>week\b|month\b|year\b|週|月(?!曜)|年)",
        rf"\b(?:(?P<modifier>next|this|last) (?:coming )?)?(?P<weekday>{_WEEKDAY})\b|(?P<kanji>[月火水木金土日])曜日?",
        rf"\b(?P<month>{_MONTH})(?:{_SEPARATOR}(?P<year>\d{{4}})\b)?",
        # An ordinal before a noun, as in "my first visit", or at the head of a sentence, is no day.
        rf"(?<!\bat )(?!(?:^|(?<=[.!?] ))[123]{_ORDINAL}(?:,| of all| i\b| please))\b(?P<day>\d\d?){_ORDINAL}\b"
        r"(?! 1\b)(?= ?(?:[^a-z ]|$)| "
        rf"(?:{'|'.join(sorted(FUNCTION_WORDS - {'name', 'number'}))}|around|works|{_MONTH})\b)",
    )
]
_VERB_OR_MONTH = re.compile(r"(?i)(?:may|march|mar|sat|sun|wed|mon)(?: (?:i|we|be|have|not|need|want|down|as)\b)")

_MERIDIEM = r"(?P<meridiem>[ap])(?:\.? ?m\b\.?|(?<=\d[ap])\b)"
_HOUR = r"(?<![\d:/$£€-])(?P<hour>[0-2]?\d)"
_MINUTE = r"(?:[:.](?P<minute>\d\d)(?::\d\d)?|[ -](?P<spoken_minute>[0-5]\d|(?:oh?|0) \d))(?!\d)"
_NOT_A_TIME = rf"(?! ?(?:[/:-]?\d|{_ORDINAL}\b|people|persons?|guests|adults|of\b|dollars|years|days|[人名日月年]))"
_PERIOD_WORDS = r"in the (?:morning|afternoon|evening)|at night|o'? ?clock|sharp|ish\b|hours\b|noon\b|midnight\b"
_TIME_PATTERNS = [
    re.compile(pattern, re.ASCII | re.IGNORECASE)
    for pattern in (
        r"\bin (?P<count>\d{1,3}|an?|half an) (?P<unit>hour|minute)s?\b|(?P<kanji_count>\d{1,3})"
        r"(?P<kanji_unit>時間|分)後",
        r"\b(?:(?P<fraction>half|quarter)|(?P<offset>[12]?[05]|\d\d?(?= min))(?: minutes?)?)[ -]"
        r"(?P<direction>past|after|to|till?|before|(?<=quarter )of)[ -](?:(?P<hour>1?\d)\b|(?P<name>noon|midnight))"
        rf"(?: ?{_MERIDIEM})?",
        rf"\b(?P<fraction>half) {_HOUR}\b(?: ?{_MERIDIEM})?",
        rf"{_HOUR}時(?!間)(?:(?P<fraction>半)|(?P<minute>\d\d?)分(?P<direction>前)?)?",
        rf"\b{_HOUR}(?:{_MINUTE}|(?P<compact_minute>[0-5]\d))?(?: o'? ?clock)?[ ,]*{_MERIDIEM}",
        rf"\b{_HOUR}(?:{_MINUTE}|(?P<compact_minute>[0-5]\d))?[ -]?(?={_PERIOD_WORDS})(?:o'? ?clock)?",
        rf"\b{_HOUR}[:h](?P<minute>\d\d)(?::\d\d)?(?!\d)",
        r"(?P<name>\b(?:noon|midday|midnight)\b|正午)",
        rf"(?:\b(?:at|around|by)|@) (?:about |around )?{_HOUR}"
        rf"(?:{_MINUTE}|(?P<compact_minute>[0-5]\d))?\b{_NOT_A_TIME}",
    )
]
_DIRECTIONS_BEFORE = ("to", "til", "till", "before", "of", "前")
_BARE_TIME = re.compile(
    rf"(?ai)(?<!\bthat )(?<!\bthis )(?<!\bthe )(?:\boh? )?\b{_HOUR}(?:{_MINUTE}|(?P<compact_minute>[0-5]\d))?\b"
    rf"{_NOT_A_TIME}"
)
_DAY_PERIOD = re.compile(
    r"(?ai)(?<!good )(?:(?P<a>\bmorning\b|(?<!\bi )\ba\.? ?m\b|午前|朝)"
    r"|(?P<p>\b(?:afternoon|evening|p\.? ?m)\b|午後|夕方)|(?P<night>\b(?:to)?night\b|夜|晩)|(?P<midday>昼))"
)
_OCCASION = re.compile(
    r"(?ai)(?P<a>\b(?:breakfast|wake|alarm)\b|モーニング)|(?P<midday>\b(?:lunch|brunch)\b|ランチ)"
    r"|(?P<p>\b(?:dinner|supper)\b|ディナー|夕食)"
)
_BOUND_BEFORE = re.compile(r"(?ai)\b(?:after|before|(?:later|earlier) than|between [^,.]{1,12} and) $")
_BOUND_AFTER = re.compile(r"(?ai) (?:or (?:later|earlier)|onwards?)\b| (?:past|to)\W*$|以降|以前|より[前後]")


@dataclass(frozen=True, slots=True)
class Mention:
    """The `parts` of a date or a time that the normalized text gives at `span`."""

    parts: Parts
    span: Span


def find_date_mentions(text: str) -> list[Mention]:
    """Return the date parts that `text` gives and does not negate, in order. Mask the times in `text` first."""
    return [
        Mention(parts, match.span())
        for match in _find_disjoint_matches(_DATE_PATTERNS, text)
        if not _VERB_OR_MONTH.match(text, match.start()) and (parts := _read_date_parts(match))
    ]


def normalize_times(aligned: AlignedText) -> AlignedText:
    """Return `aligned` with "10-11am" as two alternatives, and without STT's punctuation in "Four. Thirty."."""
    aligned = aligned.substitute(r"(?ai)(?<![\d:])(1?\d)[.,] ([0-5]\d)(?=\W*$|[ ,.]*[ap]\.? ?m\b)", r"\1:\2")
    return aligned.substitute(r"(?ai)(?<![\d-])(1?\d)-(1[012]|\d)(?= ?[ap]\.? ?m\b)", r"\1 or \2")


def find_time_mentions(text: str, *, allow_bare: bool) -> list[Mention]:
    """Return the times that `text` gives and does not negate. If `allow_bare`, a number alone counts as a time."""
    matches = _find_disjoint_matches([*_TIME_PATTERNS, *[_BARE_TIME] * allow_bare], text)
    return [Mention(_read_time_parts(match), match.span()) for match in matches]


def find_day_period(text: str) -> Mention | None:
    """Return the last word such as "afternoon", as the part "meridiem": "a", "p", "midday" or "night"."""
    matches = _find_disjoint_matches([_DAY_PERIOD], text)
    return Mention({"meridiem": matches[-1].lastgroup}, matches[-1].span()) if matches else None


def find_implied_meridiem(text: str) -> str | None:
    """Return the "meridiem" part that an occasion in `text` implies, as "dinner" does, or None."""
    matches = _find_disjoint_matches([_OCCASION], text)
    return matches[-1].lastgroup if matches else None


def is_inexact_time(text: str, span: Span) -> bool:
    """Return whether the time at `span` is only a bound, as in "after 3", or lacks its hour, as "20 past" does."""
    return bool(_BOUND_BEFORE.search(text[max(span[0] - 40, 0) : span[0]]) or _BOUND_AFTER.match(text, span[1]))


def list_time_spans(text: str) -> list[Span]:
    """Return the span of every unmistakable time in `text`, including negated ones."""
    return [match.span() for pattern in _TIME_PATTERNS for match in pattern.finditer(text) if not _is_year(match)]


def list_written_date_spans(text: str) -> list[Span]:
    """Return the span in the source `text` of each date with a month name or slashes, which no other number has."""
    aligned = join_spoken_years(normalize_numbers(text))
    return [
        aligned.get_source_span(*mention.span)
        for mention in find_date_mentions(aligned.text)
        if re.search(rf"(?ai)\b{_MONTH}|/\d\d?/", aligned.text[slice(*mention.span)])
    ]


def join_spoken_years(aligned: AlignedText) -> AlignedText:
    """Return `aligned` with one numeral for a year that was said in halves, or for digits said one by one."""
    aligned = aligned.substitute(r"(?ai)\b(?:oh?|0) (?=\d\b)", "0")
    aligned = aligned.substitute(r"(?a)\b(?:0?\d ){2,}0?\d\b", _join_single_digits)
    aligned = aligned.substitute(r"(?a)\b(?:1 900|(?<=\d\w\w )19th) (?=[4-9]\d\b)", "19 ").substitute(
        r"(?a)\b1 (?=9\d\d\b)", "1"
    )
    is_short_date = re.fullmatch(r"(?:\D*\b\d\d?\b){3}\D*", aligned.text) and not re.search(
        rf"(?ai)\b{_MONTH}", aligned.text
    )
    return (
        aligned
        if is_short_date
        else aligned.substitute(r"(?a)\b(19|20(?= [0-3]))[ -]([4-9]\d\b|\d\d\b(?![ :]?\d))", r"\1\2")
    )


def _join_single_digits(match: re.Match[str]) -> str:
    """Return the digits of `match` as one numeral if they are a whole date or a year, and otherwise unchanged."""
    digits = match[0].replace(" ", "")
    return digits if len(digits) in (6, 8) or re.fullmatch(r"(?:19|20)\d\d", digits) else match[0]


def _is_year(match: re.Match[str]) -> bool:
    return bool(match.groupdict().get("compact_minute") and re.search(r"(?:19|20)\d\d$", match[0]))


def _find_disjoint_matches(patterns: list[re.Pattern[str]], text: str) -> list[re.Match[str]]:
    """Return the matches that are not negated, in order. Of two that overlap, the earlier pattern's applies."""

    def iterate_matches() -> Iterator[re.Match[str]]:
        is_used = bytearray(len(text))
        for pattern in patterns:
            for match in pattern.finditer(text):
                if not any(is_used[match.start() : match.end()]):
                    is_used[match.start() : match.end()] = b"\1" * len(match[0])
                    yield match

    return sorted((match for match in iterate_matches() if not is_negated(text, *match.span())), key=re.Match.start)


def _read_date_parts(match: re.Match[str]) -> Parts:
    groups = {name: value.lower() for name, value in match.groupdict().items() if value}
    if era := groups.get("era"):
        return {"year": _ERA_START_YEARS[era] + int(groups["year"].replace("元", "1"))}
    if unit := groups.get("unit"):
        if not (groups.get("direction") or match[0].lower().startswith("in ")):
            return {}
        count = 1 if groups["count"] == "a" else int(groups["count"])
        return {_UNITS[unit]: -count if groups.get("direction") in (" ago", "前") else count}
    if phrase := groups.get("day_offset"):
        return {"day_offset": _DAY_OFFSETS[phrase]}
    if relative := groups.get("relative"):
        period = {"週": "week", "月": "month", "年": "year"}.get(groups.get("period", ""), groups.get("period", "week"))
        return {f"{period}_offset": _RELATIVE_OFFSETS[relative]}
    if kanji := groups.get("kanji"):
        return {"weekday": "月火水木金土日".index(kanji)}
    if weekday := groups.get("weekday"):
        return {"weekday": _VOCABULARY.weekday(weekday[:3]), "modifier": groups.get("modifier")}
    parts = {name: _VOCABULARY.month(value.rstrip(".")) or int(value.lstrip("'")) for name, value in groups.items()}
    return {"pair": [parts.pop("first"), parts.pop("second")], **parts} if "first" in parts else parts


def _read_time_parts(match: re.Match[str]) -> Parts:
    groups = {name: value.lower() for name, value in match.groupdict().items() if value}
    if count := groups.get("count") or groups.get("kanji_count"):
        scale = 60 if (groups.get("unit") or groups["kanji_unit"]) in ("hour", "時間") else 1
        return {"minutes_from_now": scale * int(count) if count.isdigit() else scale // (1 + count.startswith("half"))}
    minute_text = next(
        (groups[name] for name in ("minute", "spoken_minute", "compact_minute", "offset") if name in groups), ""
    )
    minute = int(re.sub(r"\D", "", minute_text) or 0) or {"half": 30, "半": 30, "quarter": 15}.get(
        groups.get("fraction", ""), 0
    )
    parts: Parts = {"minute": -minute if groups.get("direction") in _DIRECTIONS_BEFORE else minute}
    if name := groups.get("name"):
        return parts | {"hour": 12, "meridiem": "a" if name == "midnight" else "p"}
    has_leading_zero = re.match(r"0\d", groups["hour"]) or re.match("(?i)o", match[0])
    meridiem = groups.get("meridiem") or ("a" if has_leading_zero else None)
    return parts | {"hour": int(groups["hour"]), "meridiem": meridiem}
