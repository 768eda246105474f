"""Dictated codes, such as order numbers and phone numbers: their extraction from text, and partial corrections."""

import re
from dataclasses import dataclass
from itertools import pairwise

from crosstalk.fields.cues import CORRECTION_CUE, FUNCTION_WORDS
from crosstalk.fields.dictation import SPOKEN_OH, normalize_dictation

# Short words that occur next to a code without being part of it.
STOP_WORDS = frozenset(
    """is it its it's was the my our for of on in at to and or but no not yes yeah ok okay so hi hey me we you be by
    with from this that has had have did do does can will are am as if id ref num code order number about check find
    track said mean meant sorry where what when how name now yet here well just try then than like please thanks sure
    again maybe""".split()
)
_TOKEN = re.compile(rf"[A-Za-z]+['’][a-z]+|[A-Za-z0-9{SPOKEN_OH}]+|[^\s.,/#_‐-―−ー・、-]")
_ORDINAL_OR_MEASURE = re.compile(r"\d{1,2}(?:st|nd|rd|th|am|pm)|\d{1,3}(?:cm|mm|kg)")
_NUMBER_LABEL = re.compile(
    r"(?i)(?:order|number|tracking|\bno\b|\bid\b|#|注文|番号)\W*(?:is|was|は|が)?\W*"
    rf"(?:(?<= )(?!(?:{'|'.join(sorted(FUNCTION_WORDS))})\b)[a-z]{{2,3}} )?$"  # the code's letters, as in "order ab 12"
)

_MAX_FRAGMENT_LENGTH = 6
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth".split()
_SUFFIX_CUE = re.compile(r"\b(?:last|final|ends?|ending)\b|最後|末尾|下\d")
_PREFIX_CUE = re.compile(r"\b(?:first|starts?|begins?|beginning|front)\b|最初|先頭|頭")
_INSERTION_CUE = re.compile(r"\b(?:missed|missing|forgot|left out|add|another|extra)\b|抜け|足り")
_POSITION_CUE = re.compile(rf"\b({'|'.join(_ORDINALS[1:])})\b|(\d+)(?:st|nd|rd|th|桁目|番目|文字目)")
_CHARACTER_COUNT = re.compile(
    r"(?i)(?<=last |irst )\d(?= (?:digits?|numbers?|letters?|characters?|is|are|was|should)\b)|\d+(?=桁|番目|文字)"
)


@dataclass(frozen=True, slots=True)
class Candidate:
    """A possible code: its character `groups`, and its span in the normalized `text`."""

    groups: tuple[str, ...]
    text: str
    start: int
    end: int

    @property
    def text_before(self) -> str:
        return self.text[: self.start]

    @property
    def text_after(self) -> str:
        return self.text[self.end :]

    def get_text_until(self, next_candidate: Candidate) -> str:
        """Return the text between this candidate and `next_candidate`."""
        return self.text[self.end : next_candidate.start]

    @property
    def characters(self) -> str:
        """The groups concatenated in upper case, with a spoken "oh" as zero."""
        return "".join(self.groups).replace(SPOKEN_OH, "0").upper()

    @property
    def has_label(self) -> bool:
        """Whether the candidate follows a label such as "order number"."""
        return bool(_NUMBER_LABEL.search(self.text_before[-40:]))


def _is_number_token(token: str, all_caps_text: bool) -> bool:
    if (
        not token.replace(SPOKEN_OH, "0").isalnum()
        or not token.replace(SPOKEN_OH, "0").isascii()
        or _ORDINAL_OR_MEASURE.fullmatch(token)
    ):
        return False
    is_acronym = token.isupper() and not all_caps_text and token.lower() not in STOP_WORDS
    return len(token) == 1 or not token.isalpha() or SPOKEN_OH in token or is_acronym


def find_candidates(text: str) -> list[Candidate]:
    """Return each span of `text` that could be a code or part of one, in order."""
    text = normalize_dictation(text).text
    tokens = list(_TOKEN.finditer(text))
    all_caps_text = text.isupper() and any(token[0].lower() in STOP_WORDS for token in tokens)
    in_number = [_is_number_token(token[0], all_caps_text) for token in tokens]
    for index, token in enumerate(tokens):
        if token[0].isascii() and token[0].isalpha() and token[0].lower() not in STOP_WORDS:
            after_number, before_number = (
                index > 0 and in_number[index - 1],
                index + 1 < len(in_number) and in_number[index + 1],
            )
            hyphenated = (after_number and text[token.start() - 1] in "-_/") or (
                before_number and text[token.end()] in "-_/"
            )
            in_number[index] = in_number[index] or hyphenated or (after_number and before_number and len(token[0]) <= 3)
    candidates, start = [], 0
    for index, (previous, current) in enumerate(pairwise([False, *in_number, False])):
        if current and not previous:
            start = index
        elif previous and not current:
            number_tokens = tokens[start:index]
            while (
                len(number_tokens) > 1
                and number_tokens[-1][0] in ("I", "i", "a")
                and re.match(r" [a-z]", text[number_tokens[-1].end() :])
            ):
                number_tokens.pop()  # as in "4827, I think"
            candidates.append(
                Candidate(
                    tuple(token[0] for token in number_tokens), text, number_tokens[0].start(), number_tokens[-1].end()
                )
            )
    return [
        candidate
        for candidate in candidates
        if re.search(r"\d", "".join(candidate.groups)) or len(candidate.characters) >= 5
    ]


def _has_position_cue(text: str) -> bool:
    """Return whether `text` refers to a part of a code, as in "it ends in" or "the third digit"."""
    return any(cue.search(text.lower()) for cue in (_SUFFIX_CUE, _PREFIX_CUE, _POSITION_CUE))


def apply_correction(code: str, text: str) -> str | None:
    """Return `code` with the partial correction in `text` applied, such as "it ends in 60" or "15, not 50".

    Return None if `text` is no correction, or only repeats a complete number.
    """
    normalized = normalize_dictation(text).text
    lowercase = normalized.lower()
    candidates = find_candidates(re.sub(r"(?i)\ban? (?=\d|[A-Z]\b)", "", _CHARACTER_COUNT.sub("", normalized)))
    if letter := not candidates and re.search(r"(?:is|with|be|'s) (?:an? )?([A-Za-z])\W*$", normalized):
        fragment = letter[1].upper()
    elif candidates:
        fragment = candidates[0].characters
    else:
        return None
    for first, second in pairwise(candidates):
        between, replacement, original = first.get_text_until(second).lower(), first.characters, second.characters
        if re.search("なく", between) or re.search(r"(?i)\b(?:not|instead of)\W*$", first.text_before):
            replacement, original = original, replacement
        elif not re.search(r"\b(?:not|instead of)\b", between):
            continue
        if len(replacement) >= len(code) - 1:
            return replacement
        if not _has_position_cue(lowercase):
            return code.replace(original, replacement) if code.count(original) == 1 else code
        fragment = replacement
    if len(fragment) >= min(max(len(code) - 2, 3), _MAX_FRAGMENT_LENGTH + 1):
        return None  # a complete number, not a fragment
    replaced_length = 0 if _INSERTION_CUE.search(lowercase) else len(fragment)
    if position := _POSITION_CUE.search(lowercase):
        index = _ORDINALS.index(position[1]) + 1 if position[1] else int(position[2])
        index = len(code) - index if _SUFFIX_CUE.search(lowercase) else index - 1
        return code[:index] + fragment + code[index + replaced_length :] if 0 <= index <= len(code) else code
    if _PREFIX_CUE.search(lowercase):
        return fragment + code[replaced_length:]
    if _SUFFIX_CUE.search(lowercase):
        return code[: len(code) - replaced_length] + fragment
    if not candidates or len(re.findall(r"[a-z']{2,}|[^\x00-\x7f]{4}", lowercase)) > 3:
        return None
    if not CORRECTION_CUE.search(lowercase):
        return code + fragment  # the remainder of a number that was endpointed too early
    # A repeated group replaces the substring with which it shares the most characters.
    starts = range(len(code) - len(fragment), -1, -1)
    index = max(starts, key=lambda index: sum(map(str.__eq__, code[index:], fragment, strict=False)), default=0)
    return code[:index] + fragment + code[index + len(fragment) :]
