"""Respells the words that eSpeak's English would misread: those in other scripts, and the letter A of a code."""

import re
import unicodedata
from importlib.util import find_spec

from anyascii import anyascii

from crosstalk.text.scripts import CJK_PUNCTUATION, HANGUL, ITERATION_MARK, KANA_BLOCKS, KANJI
from crosstalk.text.spoken.pronunciations import TO_HALF_WIDTH

_KANJI = re.compile(f"[{ITERATION_MARK}{KANJI}]")
_JAPANESE = re.compile(f"[{ITERATION_MARK}{KANA_BLOCKS}{KANJI}]+")
_OTHER_SCRIPT = re.compile(rf"[\u0370-\u1dff{CJK_PUNCTUATION}{HANGUL}]+")
_SPELLED_CHARACTER = re.compile(r"[A-Z\d]\W*")


def transliterate_english(words: list[str]) -> list[str]:
    """Return each of `words` in Latin letters. It may become several words, or none."""
    respelled = []
    for index, word in enumerate(words):
        word = unicodedata.normalize("NFC", word).translate(TO_HALF_WIDTH)
        is_after_character = index > 0 and re.fullmatch(r"[A-Z\d],?", words[index - 1])
        if word == "A" and (is_after_character or _SPELLED_CHARACTER.fullmatch("".join(words[index + 1 : index + 2]))):
            word = "A-"  # otherwise it is read as an article
        respelled.append(_OTHER_SCRIPT.sub(lambda run: anyascii(run[0]), _JAPANESE.sub(_romanize_japanese, word)))
    return respelled


def _romanize_japanese(run: re.Match[str]) -> str:
    """Return the romaji for `run`. Kanji need the extra `ja`, and are omitted without it."""
    kana = run[0]
    if _KANJI.search(kana) and find_spec("pyopenjtalk"):
        import pyopenjtalk

        kana = "".join(str(pyopenjtalk.g2p(kana[index : index + 200], kana=True)) for index in range(0, len(kana), 200))
    return f" {anyascii(_KANJI.sub('', kana)).replace('-', '').lower()} "
