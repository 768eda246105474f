"""The English rules for abbreviated durations, in which "m" is not a meter and "1h30" is not a time of day."""

import re

from crosstalk.text.spoken.amounts import NUMERAL_START
from crosstalk.text.spoken.options import SpeechOptions
from crosstalk.text.spoken.rules import Match, Rule, is_followed_by, is_preceded_by

_UNIT_NAMES = {"d": "day", "h": "hour", "m": "minute", "s": "second"}
_MINUTES, _SECONDS = r"[0-5]?\d ?m(?:ins?)?", r" ?[0-5]?\ds"
_DURATION_CUE = (
    r"(?i:\b(?:wait\w*|tak(?:es?|ing)|took|last(?:s|ed)|duration|runtime|delay\w*|eta|(?:ready|back|arriv\w+) in)\b"
    r"(?: time)?:?(?: (?:is|was|of|by|for|about|around|approx\.?|only|just|under|over|up to))* ~?(?:\d+ ?[-–~] ?)?)"
)
_MAX_UNCUED_HOURS = 4  # a business seldom names an earlier time of day


def _verbalize_duration(match: Match, _: SpeechOptions) -> str:
    """Read each number of `match` with its unit. One without a unit is in minutes, as in 1h30."""
    parts = [(int(count), _UNIT_NAMES[unit or "m"]) for count, unit in re.findall(r"(\d+) ?([dhms]?)", match[0])]
    return " ".join(f"{count} {name}{'s' * (count != 1)}" for count, name in parts)


def _verbalize_possible_duration(match: Match, options: SpeechOptions) -> str | None:
    is_complete = not is_followed_by(match, r" (?!(?:and|or|to|for|from|by|at|on|per)\b)[a-z]")  # "takes 2m of fabric"
    has_cue = is_preceded_by(match, _DURATION_CUE) and is_complete
    has_cue |= is_followed_by(match, r" (?:ago|late|early|wait|delay)\b")
    hours = re.match(r"[1-9](?=h)", match[0])
    is_short = hours and int(hours[0]) <= _MAX_UNCUED_HOURS and not is_preceded_by(match, r"\b(?:at|from|until|to) ")
    return _verbalize_duration(match, options) if has_cue or is_short else None


RULES = [
    Rule(
        rf"{NUMERAL_START}(?:\d{{1,3}}d ?(?:1?\d|2[0-3])h(?: ?{_MINUTES})?|\d{{1,3}} ?h(?:rs?)? ?{_MINUTES}"
        rf"|\d\d?m(?={_SECONDS}\b))(?:{_SECONDS})?\b",
        _verbalize_duration,
        "quantity",
    ),
    Rule(rf"{NUMERAL_START}(?:\d\d?h[0-5]\d|\d{{1,3}}[dms])\b", _verbalize_possible_duration, "quantity"),
]
