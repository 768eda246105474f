"""Decides from its shape whether the value at the end of the user's words is complete.

A predictor cannot count digits, so the length of a phone number or a postcode is checked here.
"""

import re
from collections.abc import Sequence
from enum import Enum
from itertools import groupby, takewhile

import phonenumbers

from crosstalk.text.contact_formats import LETTER_POSTCODE_PATTERN, compare_phone_length, parse_phone_number
from crosstalk.text.fillers import FILLER_WORDS
from crosstalk.text.normalization import normalize_word
from crosstalk.text.numbers import (
    CARDINAL_WORDS,
    DIGIT_HOMOPHONES,
    DIGIT_WORDS,
    KANJI_DIGITS,
    NUMBER_WORDS_PATTERN,
    TEEN_WORDS,
    TENS_WORDS,
    parse_kanji_number,
    parse_number_words,
)
from crosstalk.text.spoken.dates import MONTHS
from crosstalk.turns.events import ValueKind
from crosstalk.turns.transcript import Word

MAX_VALUE_WORDS = 32
DIGIT = re.compile(rf"[\d{KANJI_DIGITS}]")

_CONNECTORS = frozenset(("double", "triple", "dash", "hyphen"))
_NUMBER_WORDS = frozenset((*CARDINAL_WORDS, "oh", "nought", *_CONNECTORS))
_DICTATED_TOKEN = re.compile(rf"[a-z]|[a-z-]*\d[a-z\d, -]*|.*{DIGIT.pattern}")
_PRONOUN_ONE = re.compile(r"\b(the|this|that|which|new|old|other|another|first|second|last|next|same|good) one$")

# The group name is the type of value that the term announces. Of two terms at one position, the first applies.
_CUE = re.compile(
    r"(?P<phone>\b(?:(?:tele|cell)?phone|mobile|cell|fax|(?:contact|callback)(?= number))(?: number)?\b"
    r"|\b(?:call|reach) (?:me|you)(?: back)? (?:at|on)\b|\barea code\b|(?:電話|携帯)番号)"
    r"|(?P<zip>\bzip(?: ?code)?\b)|(?P<postcode>\bpost(?:al)? ?code\b|郵便番号)"
    r"|(?P<count>\bhow (?:many|old)\b|\bnumber of\b)"
    r"|(?P<birth>\b(?:birth|birthday|born)\b)|(?P<year>\b(?:what|which) year\b)"
    r"|(?P<quantity>\b(?:how much|amount|what time|what day|what date)\b)"
    r"|(?P<code>\b(?:e-?mail address|number|(?<=my )card|digits?|code|spell|spelt|spelled|reference|id|pin)\b|番号)"
    r"|(?P<address>\baddress\b|\blive at\b)"
)
_CUE_BY_KIND: dict[ValueKind | None, str] = {
    "phone": "phone", "contact": "phone", "email": "code", "address": "address", "integer": "count",
    "decimal": "quantity", "date": "quantity", "time": "quantity", "datetime": "quantity",
}  # fmt: skip
_STREET = re.compile(r"\b(street|st|road|rd|avenue|ave|lane|drive|boulevard|way|court|place|close|terrace)\b")
_ADDRESS_LEAD_IN = re.compile(r"(^|\b(is|it's|that's|be|at|to|address|yes|yeah|sure|okay|so))$")
_MAX_WORDS_BEFORE_POSTCODE = 7  # a street, a town and a state
_UNIT = re.compile(r"\b(apartment|apt|flat|unit|suite|floor|room|box)$")
_LETTER_POSTCODE = re.compile(LETTER_POSTCODE_PATTERN)
_PHONE_REGIONS = ("US", "GB", "JP")
_MIN_PHONE_DIGITS = 9  # a whole number in some other regions
_ELEVEN_DIGIT_PREFIX = re.compile(r"1[2-9]\d\d[2-9]|0[1237]|0[589]0")  # North American, British, Japanese

_NUMBER = rf"(?:\d[\d:.,]*|\b(?:{'|'.join(CARDINAL_WORDS)}))"
_MONTH = rf"\b(?:{'|'.join(MONTHS).lower()})"
_ORDINAL = (
    r"\b(?:\d\d?(?:st|nd|rd|th)|(?:(?:twenty|thirty)[ -])?"
    r"(?:first|second|third|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|\w+teen|twentie|thirtie)th))"
)
_UNITS, _TEENS, _TENS = ("|".join(words) for words in (DIGIT_WORDS[1:], TEEN_WORDS, TENS_WORDS))
_YEAR = (
    rf"\b(?:(?:19|20)\d\d|(?:nineteen|twenty) (?:(?:{_TENS}|oh?)[ -](?:{_UNITS})|{_TEENS})"
    rf"|two thousand (?:and )?(?:{_UNITS}|{_TEENS}|twenty[ -](?:{_UNITS})))"
)
_DAY_AND_MONTH = rf"(?:{_MONTH} (?:the )?(?:{_ORDINAL}|\d\d?)|{_ORDINAL} (?:of )?{_MONTH})"
_TIME = re.compile(rf"{_NUMBER} ?(?:[ap][ .]?m|o'? ?clock|in the (?:morning|afternoon|evening))$")
_AMOUNT = re.compile(rf"{_NUMBER} (?:dollars?|bucks|pounds?|euros?|yen|cents?|pence)$")
_DATE_WITHOUT_YEAR = re.compile(rf"{_DAY_AND_MONTH}$")
_DATE_WITH_YEAR = re.compile(rf"{_DAY_AND_MONTH} (?:of )?{_YEAR}$|\b\d\d?/\d\d?/\d{{4}}$")
_ENDS_IN_YEAR = re.compile(rf"{_YEAR}$")
_UNFINISHED = re.compile(
    rf"(?:\b(?:half|quarter) (?:past|to)|{_NUMBER} point|\b(?:hundred|thousand) and|{_ORDINAL} of|{_MONTH} the"
    rf"|{_DAY_AND_MONTH} (?:nineteen|twenty))$"
)


class ValueShape(Enum):
    """What the shape of a value says about the words that may follow it."""

    COMPLETE = "complete"
    AMBIGUOUS = "ambiguous"
    """Complete in one country's format, and one digit short in another's."""
    PARTIAL = "partial"
    UNKNOWN_LENGTH = "unknown length"


def is_numeral(text: str) -> bool:
    """Return whether the word `text` contains a digit or is a number word."""
    return bool(DIGIT.search(text)) or all(part in _NUMBER_WORDS for part in normalize_word(text).split("-"))


def is_dictated_token(token: str) -> bool:
    """Return whether the normalized word `token` is a number, a single letter or a mix of digits and letters."""
    return all(part in _NUMBER_WORDS for part in token.split("-")) or bool(_DICTATED_TOKEN.fullmatch(token))


def classify_value(
    user_words: Sequence[Word],
    agent_sentence: str,
    extra_cues: Sequence[str] = (),
    expected_kind: ValueKind | None = None,
) -> ValueShape | None:
    """Return the shape of the value that ends `user_words`, or None if there is none or its shape is not decisive.

    The latest cue, such as "zip code", in `agent_sentence` or `user_words` gives the value's type, and
    `expected_kind` gives it where there is no cue. Each of `extra_cues` announces a code of unknown length, if it is a
    substring of the user's six words before the value.
    """
    words = [word for word in user_words[-MAX_VALUE_WORDS:] if normalize_word(word.text) not in FILLER_WORDS]
    if not words:
        return None
    shape = _classify_words(words, agent_sentence.lower(), extra_cues, expected_kind)
    ends_in_filler = words[-1] is not user_words[-1]
    return None if ends_in_filler and shape is ValueShape.COMPLETE else shape


def _classify_words(
    words: Sequence[Word], agent_sentence: str, extra_cues: Sequence[str], expected_kind: ValueKind | None
) -> ValueShape | None:
    tokens = [normalize_word(word.text) for word in words]
    text = " ".join(tokens)
    cue = _select_cue(agent_sentence, text, expected_kind)
    if cue in ("phone", "zip", "address"):
        tokens = _replace_homophones(tokens)
    run = list(takewhile(is_dictated_token, reversed(tokens)))[::-1]
    prefix = tokens[: len(tokens) - len(run)]
    if any(extra_cue in " ".join(prefix[-6:]) for extra_cue in extra_cues) and not _CUE.search(" ".join(prefix[-3:])):
        cue = "code"
    if _UNFINISHED.search(text):
        return ValueShape.PARTIAL
    if _DATE_WITHOUT_YEAR.search(text):
        return ValueShape.PARTIAL if cue == "birth" else ValueShape.COMPLETE if cue == "quantity" else None
    if _DATE_WITH_YEAR.search(text) or (cue in ("birth", "year") and _ENDS_IN_YEAR.search(text)):
        return ValueShape.COMPLETE
    is_identifier = cue in ("code", "postcode")  # "four a m" may be a part of one
    if (_TIME.search(text) and not is_identifier) or _AMOUNT.search(text):
        return ValueShape.COMPLETE
    if set(run) <= {"a", "i", "oh"} or _PRONOUN_ONE.search(text):
        return ValueShape.PARTIAL if cue == "address" and _is_before_postcode(tokens) else None
    last_words = words[-len(run) - 1 :]
    if any(word.text.startswith("+") for word in last_words) or (cue == "phone" and prefix[-1:] == ["plus"]):
        return _classify_international_number(_spell_characters(run))
    has_symbol = words[-1].text.startswith(("$", "£", "€", "¥"))
    return ValueShape.COMPLETE if has_symbol else _classify_run(run, prefix, cue)


def _select_cue(agent_sentence: str, text: str, expected_kind: ValueKind | None) -> str | None:
    """Return the type of the value that ends `text`, as a group name of `_CUE`."""
    cues = [match.lastgroup for match in _CUE.finditer(f"{agent_sentence} {text}")]
    expected_cue = _CUE_BY_KIND.get(expected_kind)
    # "Number" and "digits" announce a code of any length, which says less than the expected type does.
    if not cues or (cues[-1] == "code" and expected_cue and not _CUE.search(text)):
        return expected_cue
    return cues[-1]


def _is_before_postcode(tokens: Sequence[str]) -> bool:
    """Return whether `tokens` end in a house number and the words after it, with no postcode yet."""
    runs = [list(run) for _, run in groupby(tokens, is_numeral)]
    if len(runs) < 2 or len(runs[-1]) > _MAX_WORDS_BEFORE_POSTCODE or tokens[-1] in ("please", "thanks", "you"):
        return False
    return bool(_ADDRESS_LEAD_IN.search(" ".join(runs[-3]) if len(runs) > 2 else ""))


def _classify_run(run: Sequence[str], prefix: Sequence[str], cue: str | None) -> ValueShape | None:
    """Return the shape of the dictated tokens `run`, which follow the user's tokens `prefix`."""
    characters = _spell_characters(run)
    if run[-1] in _CONNECTORS and (len(run) > 1 or cue):
        return ValueShape.PARTIAL
    match cue:
        case "phone" if characters.isdigit():
            return _classify_phone_number(characters)
        case "zip" | "postcode":
            return _classify_postcode(run, is_zip=cue == "zip")
        case "address":
            return _classify_address_number(run, " ".join(prefix))
        case "count" if characters.isdigit() and len(characters) <= 2:
            return None if run[-1] in TENS_WORDS else ValueShape.COMPLETE  # "twenty" may become "twenty five"
        case "quantity" if len(characters) <= 5:
            return None
        case "code" | "phone":
            return ValueShape.UNKNOWN_LENGTH
    is_bare_number = not prefix and sum(len(token) for token in run if token.isdigit()) >= 2
    return ValueShape.UNKNOWN_LENGTH if len(run) >= 3 or is_bare_number else None


def _classify_phone_number(digits: str) -> ValueShape:
    """Return the shape of the national number `digits`, whose country is unknown."""
    comparison = compare_phone_length(digits, _PHONE_REGIONS)
    if comparison < 0:
        return ValueShape.PARTIAL if len(digits) < _MIN_PHONE_DIGITS else ValueShape.UNKNOWN_LENGTH
    if comparison > 0 or len(digits) > (10 if digits.startswith("00") else 11):  # it may have an international prefix
        return ValueShape.UNKNOWN_LENGTH
    return ValueShape.AMBIGUOUS if len(digits) == 10 and _ELEVEN_DIGIT_PREFIX.match(digits) else ValueShape.COMPLETE


def _classify_international_number(digits: str) -> ValueShape:
    """Return the shape of `digits`, which start with a country code, by that country's numbering plan."""
    if not (number := parse_phone_number(f"+{digits}", None)):
        return ValueShape.PARTIAL if len(digits) < _MIN_PHONE_DIGITS else ValueShape.UNKNOWN_LENGTH
    if comparison := compare_phone_length(f"+{digits}", ()):
        return ValueShape.PARTIAL if comparison < 0 else ValueShape.UNKNOWN_LENGTH
    longer_number = phonenumbers.is_valid_number(number) and parse_phone_number(f"+{digits}5", None)
    may_continue = longer_number and phonenumbers.is_valid_number(longer_number)
    return ValueShape.UNKNOWN_LENGTH if may_continue else ValueShape.COMPLETE


def _classify_postcode(run: Sequence[str], *, is_zip: bool) -> ValueShape:
    characters = _spell_characters(run)
    if _LETTER_POSTCODE.fullmatch(characters) or _LETTER_POSTCODE.fullmatch(_spell_characters(run, letter_o=True)):
        return ValueShape.COMPLETE
    if characters.isdigit() and len(characters) in ((5, 9) if is_zip else (5, 7)):
        return ValueShape.COMPLETE
    may_be_whole = len(characters) > 5 or (len(characters) == 4 and characters.isdigit() and not is_zip)
    return ValueShape.UNKNOWN_LENGTH if may_be_whole else ValueShape.PARTIAL


def _classify_address_number(run: Sequence[str], prefix: str) -> ValueShape | None:
    """Return the shape of a house number, which precedes its street, or of a postcode, which follows it."""
    if _UNIT.search(prefix):
        return None
    if _STREET.search(prefix) or not _ADDRESS_LEAD_IN.search(prefix):
        return _classify_postcode(run, is_zip=True)
    return ValueShape.UNKNOWN_LENGTH if len(_spell_characters(run)) >= 5 else ValueShape.PARTIAL


def _replace_homophones(tokens: Sequence[str]) -> list[str]:
    """Return `tokens` with a digit for each homophone between two numerals, as in "five for two"."""
    return [
        DIGIT_HOMOPHONES[token] if token in DIGIT_HOMOPHONES and is_numeral(previous) and is_numeral(next_) else token
        for previous, token, next_ in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False)
    ]


def _spell_characters(run: Sequence[str], *, letter_o: bool = False) -> str:
    """Return the digits and letters that `run` dictates. "O" is a zero unless `letter_o` is set."""
    text = re.sub(r"\b(dash|hyphen)\b", " ", " ".join(run))
    text = re.sub(r"\boh?\b", "o" if letter_o else "0", text)
    # "Eight hundred five five five" is 800 555, so a single digit after "hundred" is not a part of that number.
    text = re.sub(rf"hundred (?=(?:{_UNITS})\b)", "hundred, ", text)
    text = re.sub(NUMBER_WORDS_PATTERN, lambda match: str(parse_number_words(match[0])), text)
    text = re.sub(f"[{KANJI_DIGITS}]", lambda match: parse_kanji_number(match[0]), text)
    text = re.sub(r"(double|triple) (\w)", lambda match: match[2] * (2 if match[1] == "double" else 3), text)
    return re.sub(r"[^a-z\d]", "", text)
