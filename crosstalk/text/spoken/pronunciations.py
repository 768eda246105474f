"""The owner's pronunciation list: literal replacements of whole words and phrases."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from crosstalk.text.scripts import UNSPACED_CHARACTERS
from crosstalk.text.spoken.alignment import Edit

# Every mapping keeps the length of the text, so that indexes stay valid.
TO_HALF_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("￥〜’‐‑", "¥~'--")
_WORD_CHARACTER = rf"[^\W_{UNSPACED_CHARACTERS}]"
_INSIDE_WORD = re.compile(
    rf"(?<={_WORD_CHARACTER}){_WORD_CHARACTER}|(?<=\d)[.,:/]\d|(?<=\d[.,:/])\d|(?<=[$€£¥])\d|(?<=[ァ-ヺー])[ァ-ヺー]"
)
_TTS_SYNTAX = re.compile(r"[<>\[\]{}\\]")  # some voices read SSML tags, phonemes or directives between these
_CLAUSE_PUNCTUATION = re.compile(r"[.,:;!?、。！？：；–—].")


class Pronunciation(NamedTuple):
    """Says `spoken` for `written`, in `language` or, if that is empty, in every language."""

    written: str
    spoken: str
    language: str = ""


def get_match_key(written: str) -> str:
    """Return the key under which `written` is matched. Letter case matters only if all its letters are capitals."""
    written = " ".join(unicodedata.normalize("NFC", written).split()).translate(TO_HALF_WIDTH)
    return written if written.isupper() else _fold_case(written)


class Lexicon:
    """An index of `entries`. The time of a search does not depend on their number."""

    def __init__(self, entries: Iterable[Pronunciation] = ()) -> None:
        self._spoken_forms: dict[tuple[str, str], str] = {}
        self._lengths: dict[str, set[int]] = {}  # of the keys, by their first two characters
        self.punctuated_phrases: list[str] = []
        """The written forms, in lower case, that contain a clause boundary."""
        for written, spoken, language in entries:
            key = get_match_key(written)
            self._spoken_forms[key, language] = " ".join(_TTS_SYNTAX.sub(" ", spoken).split())
            self._lengths.setdefault(_fold_case(key[:2]), set()).add(len(key))
            if _CLAUSE_PUNCTUATION.search(written):
                self.punctuated_phrases.append(written.lower())

    def find_edits(self, text: str, language: str) -> Iterator[Edit]:
        """Yield the replacements in `text`, which is in half-width forms. The longest entry at an index wins."""
        folded, start = _fold_case(text) if self._lengths else "", 0
        while start < len(folded):
            if edit := self._match_entry(text, folded, start, language):
                yield edit
            start = edit.end if edit else start + 1

    def _match_entry(self, text: str, folded: str, start: int, language: str) -> Edit | None:
        lengths = {*self._lengths.get(folded[start : start + 2], ()), *self._lengths.get(folded[start], ())}
        if not lengths or _INSIDE_WORD.match(text, start):
            return None
        for end in sorted((start + length for length in lengths if start + length <= len(text)), reverse=True):
            for key in ((form[start:end], code) for code in (language, "") for form in (text, folded)):
                if key in self._spoken_forms and not _INSIDE_WORD.match(text, end):
                    return Edit(start, end, self._spoken_forms[key])
        return None


def _fold_case(text: str) -> str:
    return text.replace("İ", "i").lower().replace("ς", "σ")  # the lower case of U+0130 has two characters
