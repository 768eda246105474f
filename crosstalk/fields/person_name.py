"""People's names, in a sentence or alone, with spelled parts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import nameparser
from rapidfuzz import fuzz

from crosstalk.fields.aligned_text import AlignedText, Span
from crosstalk.fields.base import Field, ParseContext, ParseRequest, ParseResult
from crosstalk.fields.cues import CORRECTION_CUE, FUNCTION_WORDS, SELF_REPAIR
from crosstalk.fields.dictation import normalize_spelling
from crosstalk.text.fillers import FILLER_WORDS
from crosstalk.text.numbers import WORD_VALUES
from crosstalk.text.scripts import COMMON_KANJI, ITERATION_MARK, JAPANESE_LETTER, JAPANESE_LETTERS, KATAKANA
from crosstalk.text.spoken.dates import WEEKDAYS

MAX_NAME_LENGTH = 100
_MAX_NAME_WORDS = 6
_MIN_SIMILARITY = 55
"""The `fuzz.ratio` from which a word counts as another spelling of a word of the name."""

_LABEL = re.compile(
    r"(?i)\b(?:(?P<part>first|given|last|family|sur|second) ?)?name"
    r"(?:(?: on (?:it|the \w+))?(?: is|'?s|:| was| should be| would be| to)|(?<=my name)|(?(part)|(?!)))(?!\w)[ ,]*"
    r"|\b(?:(?:under|in) the name(?: of)?|(?:it's|it is|order is|placed|put it|book it) under)[ ,]+"
)
_INTRODUCTION = re.compile(r"(?i:\b(?:this is|i'?m|i am|it'?s|it is|for|under|name|call me)) ")
_CARRIER = re.compile(
    r"(?i)(?:\W|\b(?:yes|yeah|yep|sure|of course|ok|okay|oh|no|sorry|well|so|try|hi|hello|hey|actually|it'?s|it is"
    r"|that'?s|that is|that would be|this is|i'?m|i am|i said|make it|should be|it|under|for|spelled|spelt|and|also"
    r"|good (?:morning|afternoon|evening))\b(?!'))*"
)
_WORD = re.compile(r" ?((?:[^\W\d_]+['-])*[^\W\d_]+)(?![\w@]|\.\w)((?<=\b\w)\.|(?<=\b[MDJS][rs])\.|(?<=\bMrs)\.)?")
_SPELLED_WORD = re.compile(r"(?i)(?<![\w'])[a-z](?:(?:[-.] ?| )[a-z](?![\w'])){2,}|(?<![\w'])[a-z](?:, [a-z]\b){2,}")
_SPELLING_HINT = re.compile(
    r"(?i)\b(?:with (?:an? )?(?P<added>[a-z])|(?:without(?: an?| the)?|with no) (?P<removed>[a-z]))\b"
)
_CONFUSED_SPELLINGS = {"k": "c", "c": "k", "y": "i", "i": "y", "z": "s", "s": "z", "f": "ph", "v": "ph", "j": "g"}
_PARTICLES = frozenset("al bin da de del della der di dos du el la le van von".split())
_GIVEN_NAME_HOMOGRAPHS = frozenset(("will", "may", "an", "hang", "so"))
_FAMILY_NAME_HOMOGRAPHS = frozenset(("may", "do", "he", "oh", "so", "an", "to", "call", "still", "back", "fine"))
_CLOSING_WORDS = frozenset(("please", "thanks", "here", "speaking", "yes", "okay", "sorry"))
_OBJECT_WORDS = frozenset(("a", "an", "the", "to", "about", "for", "me"))
"""Words that usually follow a verb, so that a third word before them is not part of the name."""

_JAPANESE_NAME = f"[{JAPANESE_LETTERS}・]{{1,12}}?(?: [{JAPANESE_LETTERS}]{{1,8}}?)?"
_JAPANESE_ENDING = r"(?:です|でございます|と申します|と(?:い|言)います|で(?=お願い|、)|[、。!]|$)"
_JAPANESE_LABELED = re.compile(
    rf"(?:名前|氏名|名義)は[、 ]?({_JAPANESE_NAME}){_JAPANESE_ENDING}"
    rf"|(?:私は|わたしは|^|(?<=[、。 ]))(?!私は|わたしは)({_JAPANESE_NAME})と(?:申し|いい|言い)ます"
    rf"|(?:私|わたし)は([{COMMON_KANJI}{ITERATION_MARK}{KATAKANA}ー・ ]{{2,12}})です"
)
_JAPANESE_BARE = re.compile(
    rf"(?:(?:はい|いいえ|いえ|えっと|えー+と?|あの|あ)[、 ]+)*({_JAPANESE_NAME}){_JAPANESE_ENDING}"
)
_JAPANESE_NON_NAME = re.compile(
    rf"ください|ません|ます|ですか|たい$|[{COMMON_KANJI}{KATAKANA}ー][をがはに]|ちょっと|待って|なぜ"
    r"|どうして|なんで|やめ|違"
    r"|^(?:はい|いいえ|いえ|ええ|うん|そう|えっと|大丈夫|結構|以上|キャンセル|もしもし|こんにちは)$|ありがと"
)


@dataclass(frozen=True, slots=True)
class NameMention:
    """A name in a message, as it was written."""

    words: tuple[str, ...]
    span: Span
    is_labeled: bool
    """True if the message says that this is a name."""
    part: str = ""
    """"first" or "last" if the message gives only that part."""


def find_name(text: str, *, is_expected: bool) -> NameMention | None:
    """Return the name in `text`, or None. Unless `is_expected`, it needs a label or an introduction."""
    aligned = _normalize_text(text)
    if JAPANESE_LETTER.search(aligned.text) and (mention := _find_japanese_name(aligned, is_expected)):
        return mention
    text = aligned.text
    mentions = [
        mention
        for label in _LABEL.finditer(text)
        if (mention := _read_name(aligned, _skip_carrier(text, label.end()), True, label["part"] or ""))
    ]
    by_part = {mention.part: mention for mention in mentions}
    if "first" in by_part and "last" in by_part:
        first, last = by_part["first"], by_part["last"]
        span = min(first.span[0], last.span[0]), max(first.span[1], last.span[1])
        return NameMention((*(word for word in first.words if word.lower() != "last"), *last.words), span, True)
    if mentions:
        return by_part.get("") or mentions[-1]
    if is_expected and (mention := _read_name(aligned, _skip_opening(text), False)):
        return None if len(mention.words) == 1 and mention.words[0].title() in WEEKDAYS else mention
    for introduction in _INTRODUCTION.finditer(text):
        # STT may write no capitals, so the answer to the agent's question does not need them after "this is".
        is_labeled = is_expected and introduction[0] == "this is "
        mention = _read_name(aligned, introduction.end(), is_labeled)
        min_word_count = 1 if is_expected or introduction[0] == "under " else 2
        if not mention or len(mention.words) < min_word_count:
            continue
        if is_labeled or all(word[0].isupper() for word in mention.words):
            return mention
    return None


class NameField(Field):
    """A `PersonName`. Its draft is a first name, where the parameter's name asks for a full one."""

    kind = "name"

    def validate(self, value: Any, context: ParseContext) -> ParseResult:
        if (
            isinstance(value, str)
            and len(value) <= MAX_NAME_LENGTH
            and re.fullmatch(r"(?:[^\W\d_]{2}|\w\. )[^\d@]*", value)
        ):
            return ParseResult("valid", _format_name(value.split()))
        return super().validate(value, context)

    @property
    def part(self) -> str:
        """The part of a name that the parameter holds: "first", "last", or "" for the whole."""
        words = set(self.name_words)
        return "first" if words & {"first", "given"} else "last" if words & {"last", "family", "surname"} else ""

    def _get_message_key(self) -> str:
        return f"{self.part}_name" if self.part else "full_name" if "full" in self.name_words else "name"

    def _parse(self, request: ParseRequest) -> ParseResult | None:
        previous = (request.draft or request.current or "").split()
        is_correction = bool(previous and CORRECTION_CUE.search(request.text))
        mention = find_name(request.text, is_expected=request.is_expected or is_correction)
        if mention and not (request.is_expected or mention.is_labeled) and previous:
            is_similar = any(_find_similar_index(previous, word) is not None for word in mention.words)
            mention = mention if is_similar or find_name(request.text, is_expected=False) else None
        words = self._merge_words(mention, previous, request) if mention else previous
        words, spelling_span = _apply_spelling(words, request.text, may_add=request.is_expected or bool(mention))
        if not words or not (spans := [span for span in (mention and mention.span, spelling_span) if span]):
            return None
        span = min(start for start, _ in spans), max(end for _, end in spans)
        if part := self.part:
            if mention and mention.part not in ("", part):
                return None
            if len(words) > 1 and not (request.is_expected and part == "last" and words[0].lower() in _PARTICLES):
                is_first_word = (part == "first") != bool(JAPANESE_LETTER.search(words[0]))
                words = words[:1] if is_first_word else words[1:]
        name = _format_name(words)
        if len(name) > MAX_NAME_LENGTH:
            return self.build_rejection(
                request.context, "invalid", span, label=self.get_label(request.context.language)
            )
        if "full" in self.name_words and len(words) == 1 and name.isascii() and not request.draft:
            return self._ask_remainder(request.context, "name", span, name)
        return ParseResult("valid", name, span)

    def _merge_words(self, mention: NameMention, previous: list[str], request: ParseRequest) -> list[str]:
        """Return the name that results if `mention` completes, corrects or replaces the `previous` one."""
        words = list(mention.words)
        if not previous or self.part:
            return words
        if mention.part:
            return [*words, *previous[1:]] if mention.part == "first" else [*(previous[:-1] or previous), *words]
        if len(words) > 1 and not (request.draft and words[0].lower() in _PARTICLES):
            return words
        if request.draft and words[0].lower() != previous[0].lower() and not CORRECTION_CUE.search(request.text):
            return [*previous, *words]
        index = _find_similar_index(previous, words[0])
        return words if index is None else [*previous[:index], *words, *previous[index + 1 :]]


def _normalize_text(text: str) -> AlignedText:
    aligned = AlignedText.from_source(text).substitute(rf"(?i)\b(?:{'|'.join(FILLER_WORDS)}|uhm|umm)\b,? ?", "")
    return normalize_spelling(aligned)


def _skip_carrier(text: str, index: int) -> int:
    match = _CARRIER.match(text, index)
    return match.end() if match else index


def _skip_opening(text: str) -> int:
    """Return the index at which a bare answer's name starts: after its carrier, or after "all right then,"."""
    opening, comma, remainder = text.rpartition(", ")
    opening_words = set(re.findall(r"[\w']+", opening.lower()))
    is_aside = comma and remainder.istitle() and opening_words <= FUNCTION_WORDS - _GIVEN_NAME_HOMOGRAPHS
    return _skip_carrier(text, len(opening) if is_aside else 0)


def _read_name(aligned: AlignedText, start: int, is_labeled: bool, part: str = "") -> NameMention | None:
    """Return the name that begins at index `start`. It ends at punctuation, a function word or a change of case."""
    text, matches, index = aligned.text, list[re.Match[str]](), start
    following_word = ""
    while (match := _WORD.match(text, index)) and not _SPELLED_WORD.match(text, match.start(1)):
        word, next_match = match[1], _WORD.match(text, match.end())
        if not _is_name_word(word, [previous[1] for previous in matches], next_match[1] if next_match else ""):
            following_word = word.lower()
            break
        matches.append(match)
        index = match.end()
    if not matches or len(matches) > _MAX_NAME_WORDS or JAPANESE_LETTER.search(text[start:index]):
        return None
    if (repair := SELF_REPAIR.match(text, index)) and (repaired := _read_name(aligned, repair.end(), is_labeled)):
        kept_words = [match[1] for match in matches[:-1]] if len(repaired.words) == 1 else []
        span = aligned.get_source_span(start, index)[0], repaired.span[1]
        if CORRECTION_CUE.search(repair[0]):
            return NameMention((*kept_words, *repaired.words), span, is_labeled, _normalize_part(part))
    if following_word and matches[0][1].islower():
        if not is_labeled and following_word not in ("and", "here", "speaking", "please", "thanks", "i", "my", "not",
                                                     "with", "spelled", "spelt", "that's", "thank"):  # fmt: skip
            return None  # the first words of a sentence, as in "parking is free"
        if following_word in _OBJECT_WORDS and len(matches) > 2:
            matches.pop()
    words = [match[0].strip() for match in matches]
    if words[0] in words[1:-1]:  # the user began again
        words = words[words.index(words[0], 1) :]
    span = aligned.get_source_span(matches[0].start(1), matches[-1].end())
    return NameMention(tuple(words), span, is_labeled, _normalize_part(part))


def _normalize_part(part: str) -> str:
    return part and ("first" if part.lower() in ("first", "given") else "last")


def _is_name_word(word: str, previous_words: Sequence[str], next_word: str) -> bool:
    lowercase = word.lower()
    is_followed_by_name = bool(next_word) and next_word.lower() not in FUNCTION_WORDS
    if lowercase in _PARTICLES:
        return True
    if previous_words and previous_words[0].istitle() and word.islower() and len(previous_words) > 1:
        return False
    if lowercase in WORD_VALUES or lowercase in ("last", "surname"):
        return False
    if lowercase not in FUNCTION_WORDS:
        return True
    if previous_words:
        is_initial = word == "A" and is_followed_by_name
        is_capitalized = len(previous_words) == 1 and len(word) > 2 and word.istitle() and not next_word
        return (
            is_initial
            or (is_capitalized and lowercase not in _CLOSING_WORDS and "'" not in word)
            or (lowercase in _FAMILY_NAME_HOMOGRAPHS and len(previous_words) == 1 and (word.istitle() or not next_word))
        )
    return lowercase in _GIVEN_NAME_HOMOGRAPHS and (is_followed_by_name or (not next_word and word in ("Will", "May")))


def _find_japanese_name(aligned: AlignedText, is_expected: bool) -> NameMention | None:
    labeled = _JAPANESE_LABELED.search(aligned.text)
    match = labeled or (_JAPANESE_BARE.match(aligned.text) if is_expected else None)
    if not match or not match.lastindex or _JAPANESE_NON_NAME.search(name := match[match.lastindex]):
        return None
    if not labeled and aligned.text[match.end() :].startswith("か"):
        return None
    return NameMention(tuple(name.split()), aligned.get_source_span(*match.span(match.lastindex)), bool(labeled))


def _find_similar_index(words: Sequence[str], word: str) -> int | None:
    scores = [fuzz.ratio(other.lower(), word.lower()) for other in words]
    return scores.index(max(scores)) if scores and max(scores) >= _MIN_SIMILARITY else None


def _apply_spelling(words: Sequence[str], text: str, *, may_add: bool) -> tuple[list[str], Span | None]:
    """Return `words` with the spellings in `text` applied, and their span. If `may_add`, one may be a new word."""
    aligned, words, spans = _normalize_text(text), list(words), list[Span]()
    for match in _SPELLED_WORD.finditer(aligned.text):
        letters = re.sub(r"\W", "", match[0]).lower()
        if len(set(letters)) == 1:  # a stammer, as in "I I I need"
            continue
        index = _find_similar_index(words, letters)
        if len(words) > 1 and _spells_whole_name(letters, words):
            splits = [(letters[:length], letters[length:]) for length in range(1, len(letters))]
            scores = [
                (last[0] == words[-1][0].lower(), fuzz.ratio(f"{first} {last}", " ".join(words).lower()))
                for first, last in splits
            ]
            words = words if "".join(words).lower() == letters else list(splits[scores.index(max(scores))])
        elif index is not None:
            words[index] = letters
        elif may_add:
            words = [*words[:-1], letters] if len(words) > 1 and not spans else [*words, letters]
        else:
            continue
        spans.append(match.span())
    if (hint := _SPELLING_HINT.search(aligned.text)) and words:
        preceding_word = re.findall(r"\w+", aligned.text[: hint.start()])[-1:]
        index = _find_similar_index(words, "".join(preceding_word))
        for candidate in range(len(words)) if index is None else [index]:
            if (respelled := _apply_spelling_hint(words[candidate].lower(), hint)) != words[candidate].lower():
                words[candidate] = respelled
                spans.append(hint.span())
                break
    return words, aligned.get_source_span(min(spans)[0], max(spans)[1]) if spans else None


def _spells_whole_name(letters: str, words: Sequence[str]) -> bool:
    """Return whether `letters` resemble all of `words` together more than any one of them."""
    whole, *parts = (fuzz.ratio(text.lower(), letters) for text in ("".join(words), *words))
    return whole >= 85 or (whole >= _MIN_SIMILARITY and whole > max(parts) + 10)


def _apply_spelling_hint(word: str, hint: re.Match[str]) -> str:
    """Return `word` as `hint` spells it: "Cathy with a K", "Sara with an H" or "John without an H"."""
    if hint["removed"]:
        return word[0] + word[1:].replace(hint["removed"].lower(), "", 1)
    if (letter := hint["added"].lower()) in word:
        return word
    return (
        word.replace(_CONFUSED_SPELLINGS[letter], letter, 1)
        if letter in _CONFUSED_SPELLINGS
        else (word + letter * (letter == "e" or (letter == "h" and word.endswith("a"))))
    )


def _format_name(words: Sequence[str]) -> str:
    """Return `words` without a title before a full name. A word in mixed case keeps its case."""
    if JAPANESE_LETTER.search(text := " ".join(words)):
        return text
    name = nameparser.parse(text.lower()).capitalized()
    capitalized = {token.text.lower(): token.text for token in name.tokens}
    if name.title and name.given and name.family:
        words = words[len(name.title.split()) :]
    return " ".join(
        capitalized.get(word.lower(), word.title()) if word.islower() or word.isupper() else word for word in words
    )
