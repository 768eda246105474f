"""Text that is rewritten step by step while each character keeps its span in the original message."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

type Span = tuple[int, int]

MAX_TEXT_LENGTH = 2000
"""The parsers read only this many characters of a message."""
MASK = "¦"
"""Replaces each character that a parser must not read. No value extends across it."""

_GRAPHEME = re.compile("\\s+|.[\u0300-\u036f\u3099\u309a\uff9e\uff9f]*")
_ASCII_PUNCTUATION = str.maketrans("’‘‐‑‒–—―−", "''-------")


@dataclass(frozen=True, slots=True)
class AlignedText:
    """`text`, and for each of its characters the span of the source from which it came."""

    text: str
    source_spans: tuple[Span, ...]

    @classmethod
    def from_source(cls, source: str) -> Self:
        """Return `source` in NFKC, with ASCII apostrophes and hyphens and with single spaces."""
        parts = [
            (" " if match[0].isspace() else unicodedata.normalize("NFKC", match[0]), match.span())
            for match in _GRAPHEME.finditer(source[:MAX_TEXT_LENGTH])
        ]
        text = "".join(part for part, _ in parts).translate(_ASCII_PUNCTUATION)
        return cls(text, tuple(span for part, span in parts for _ in part))

    def get_source_span(self, start: int, end: int) -> Span:
        """Return the span of the source that produced the non-empty `text[start:end]`."""
        return self.source_spans[start][0], self.source_spans[end - 1][1]

    def substitute(
        self, pattern: str | re.Pattern[str], replacement: str | Callable[[re.Match[str]], str]
    ) -> AlignedText:
        """Return the result of `re.sub`. `pattern` must not match the empty string."""
        return self.replace_spans(
            (match.span(), match.expand(replacement) if isinstance(replacement, str) else replacement(match))
            for match in re.finditer(pattern, self.text)
        )

    def replace_spans(self, replacements: Iterable[tuple[Span, str]]) -> AlignedText:
        """Return the text with each span replaced. The spans must be ordered and disjoint."""
        parts: list[str] = []
        spans: list[Span] = []
        index = 0
        for (start, end), replacement in replacements:
            if replacement != self.text[start:end]:
                parts += self.text[index:start], replacement
                spans += *self.source_spans[index:start], *[self.get_source_span(start, end)] * len(replacement)
                index = end
        return AlignedText("".join(parts) + self.text[index:], (*spans, *self.source_spans[index:])) if parts else self


def mask_spans(text: str, spans: Iterable[Span]) -> str:
    """Return `text` with `MASK` for each character in `spans`. Its length is unchanged."""
    for start, end in spans:
        text = text[:start] + MASK * len(text[start:end]) + text[end:]
    return text
