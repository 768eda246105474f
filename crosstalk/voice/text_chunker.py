"""Splits an LLM's text stream into chunks for TTS, without markup and never within a date or another value."""

import re
from collections.abc import Sequence
from copy import copy

from crosstalk.text.markup import MarkupStripper
from crosstalk.text.scripts import HIRAGANA, JAPANESE_LETTERS
from crosstalk.text.sentences import STREAM_CLAUSE_END, STREAM_SENTENCE_END
from crosstalk.text.spoken.dates import MONTH_PATTERN, WEEKDAY_PATTERN

MAX_CHUNK_LENGTH = 400
MAX_FIRST_CHUNK_LENGTH = 110
MIN_FIRST_CLAUSE_LENGTH = 8  # "Well," alone would sound clipped, and would end before the next chunk is ready
_LOOKAHEAD_LENGTH = 40

# A link, a code span, struck text, a tag, an entity or a URL, any of which may be unfinished.
_INLINE_SPAN = re.compile(
    r"\[[^\]\n]*(?:\](?:\([^)\n]*(?:\)|$)|$)|$)|(?<!`)`[^`\n]+(?:`|$)|~~[^~\s][^~\n]*(?:~~|~?$)|</?[a-z][^<>\n]*(?:>|$)"
    r"|&#?\w+;|https?://[!-~]+(?:$|(?<![.,;:!?)*]))"
)
_MARKS = r"[\s*_]*"
_VALUE_START = rf"{_MARKS}(?:[\d$€£¥￥₹#+(~–—-]|$)"
# Punctuation that is part of a value. If the text ends there, it may be, so the chunk waits for the next character.
_VALUE_PUNCTUATION = re.compile(
    rf"\d(?:st|nd|rd|th)?[*_]*[,、，](?={_MARKS}(?:\d|$))"
    rf"|[:：](?={_VALUE_START})"
    rf"|\s[–—](?={_VALUE_START}|{_MARKS}(?:[A-Z]|noon|midnight|[nm][a-z]{{0,6}}$))"
    rf"|(?<![A-Za-z])(?:{WEEKDAY_PATTERN})(?<!day)(?:\.,?|,)"
    rf"|(?<![A-Za-z])(?:{MONTH_PATTERN}|[Nn]os?|[Ee]xt|[Tt]el|[Rr]ef|Rs|[Mm]in|[Mm]ax|ca)\.(?={_VALUE_START})"
    rf"|(?<![A-Za-z])(?:ft|in|sq|cu|fl|oz|lbs?|hrs?|kr)\.(?={_VALUE_START}|\s+[a-z×])"
)
# Where text without punctuation is cut, from the safest to the least safe.
_WORD_BOUNDARIES = [
    re.compile(rf"(?<= [a-z]{{2}})[a-z]+ (?=[a-z]{{3,}} [a-z])|(?<=\D{{4}}[{HIRAGANA}])(?=[{JAPANESE_LETTERS}]{{3}})"),
    re.compile(rf"(?<=[A-Za-z]{{4}}) (?=[A-Za-z]{{4}})|(?<=[{JAPANESE_LETTERS}]{{3}})(?=[{JAPANESE_LETTERS}]{{3}})"),
]
_LAST_RESORT_BOUNDARY = re.compile(r"[,;] |(?<=[^\W\d]) |[、，](?!\d)")


class TextChunker:
    """Buffers one reply's text. The first chunk is one clause, for latency; later ones are long, for fewer requests."""

    def __init__(self) -> None:
        self.pending_text = ""
        """The text that has been added and is not yet in a chunk."""
        self.is_complete = False
        """Set this when no more text will be added."""
        self.phrases: Sequence[str] = ()
        """No chunk ends within one of these, which are in lower case."""
        self._is_first = True
        self._stripper = MarkupStripper()

    def add_text(self, text: str) -> None:
        self.pending_text += text

    def pop_chunk(self, *, urgent: bool) -> str | None:
        """Remove and return the next chunk without markup, or return None if it should wait for more text.

        If `urgent`, the audio is about to run out, so a chunk ends at the last boundary that is available.
        """
        while end := self._find_first_end() if self._is_first else self._find_next_end(urgent):
            chunk, self.pending_text = self._stripper.strip_part(self.pending_text[:end]), self.pending_text[end:]
            if any(character.isalnum() for character in chunk):
                self._is_first = False
                return chunk
        return None

    def peek_text(self, max_length: int) -> str:
        """Return the first `max_length` characters of `pending_text` without markup."""
        return copy(self._stripper).strip_part(self.pending_text[:max_length])

    def _find_first_end(self) -> int:
        boundaries = self._find_boundaries(STREAM_CLAUSE_END)
        ends = [end for end in boundaries if self.pending_text[end - 1] != "," or end >= MIN_FIRST_CLAUSE_LENGTH]
        if ends and ends[0] <= MAX_FIRST_CHUNK_LENGTH:
            return ends[0]
        if len(self.pending_text) > MAX_FIRST_CHUNK_LENGTH and (end := self._find_word_end(MAX_FIRST_CHUNK_LENGTH)):
            return end
        return ends[0] if ends else self._find_forced_end()

    def _find_next_end(self, urgent: bool) -> int:
        if len(self.pending_text) <= MAX_CHUNK_LENGTH and (self.is_complete or not urgent):
            return len(self.pending_text) if self.is_complete else 0
        ends = self._find_boundaries(STREAM_SENTENCE_END) or self._find_boundaries(STREAM_CLAUSE_END)
        return ends[-1] if ends else self._find_forced_end()

    def _find_forced_end(self) -> int:
        """Return the end of a chunk that has no clause boundary, or 0 to wait for more text."""
        if len(self.pending_text) <= MAX_CHUNK_LENGTH:
            return len(self.pending_text) if self.is_complete else 0
        if end := self._find_word_end(MAX_CHUNK_LENGTH):
            return end
        ends = [match.end() for match in _LAST_RESORT_BOUNDARY.finditer(self.pending_text, 0, MAX_CHUNK_LENGTH)]
        return ends[-1] if ends else self.pending_text.rfind(" ", 1, MAX_CHUNK_LENGTH) + 1 or MAX_CHUNK_LENGTH

    def _find_word_end(self, max_length: int) -> int:
        """Return the last index up to `max_length` that lies between two ordinary words, or 0 if there is none."""
        for pattern in _WORD_BOUNDARIES:
            if ends := [end for end in self._find_boundaries(pattern) if end <= max_length]:
                return ends[-1]
        return 0

    def _find_boundaries(self, pattern: re.Pattern[str]) -> list[int]:
        """Return the end index of each match of `pattern` that is not inside markup, a value or a phrase."""
        text = self.pending_text[: MAX_CHUNK_LENGTH + _LOOKAHEAD_LENGTH]
        matches = [match for match in pattern.finditer(text) if match.end() <= MAX_CHUNK_LENGTH]
        if not matches:
            return []
        spans = [span.span() for guard in (_INLINE_SPAN, _VALUE_PUNCTUATION) for span in guard.finditer(text)]
        return [
            match.end()
            for match in matches
            if not any(start <= match.start() < end for start, end in spans)
            and not self._is_inside_phrase(text, match.end())
        ]

    def _is_inside_phrase(self, text: str, index: int) -> bool:
        """Return whether `index` is inside one of `phrases`, which may be unfinished at the end of `text`."""
        before, after = text[:index].lower(), text[index:].lower()
        return any(
            before.endswith(phrase[:offset]) and phrase[offset:].startswith(after[: len(phrase) - offset])
            for phrase in self.phrases
            for offset in range(1, len(phrase))
            if phrase[offset - 1] == before[-1]
        )
