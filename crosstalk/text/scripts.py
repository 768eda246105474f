"""Unicode script ranges, and language detection based on them.

Each range is the content of a regular expression's character class: write `f"[{KANJI}]"`.
"""

import re

HIRAGANA = "\u3041-\u3096"
KATAKANA = "\u30a1-\u30fa"
KANA_BLOCKS = "\u3040-\u30ff"
"""Both kana blocks in full, which include the prolonged sound mark and the middle dot."""
KANJI = "\u3400-\u9fff"
COMMON_KANJI = "\u4e00-\u9fff"
"""`KANJI` without the rare characters of CJK Extension A."""
ITERATION_MARK = "\u3005"
PROLONGED_SOUND_MARK = "\u30fc"
CJK_PUNCTUATION = "\u3000-\u303f"
HANGUL = "\uac00-\ud7af"

JAPANESE_LETTERS = ITERATION_MARK + HIRAGANA + KATAKANA + PROLONGED_SOUND_MARK + KANJI
UNSPACED_CHARACTERS = f"{CJK_PUNCTUATION}{KANA_BLOCKS}{KANJI}\uff00-\uffef"
"""Japanese and Chinese characters, including punctuation and full-width forms, between which no space is written."""
UNSEGMENTED_LETTERS = f"\u0e00-\u0e7f\u3040-\u30fa\u30fc-\u30ff{KANJI}{HANGUL}"
"""Thai, Japanese, Chinese and Korean letters, for which a search index cannot rely on spaces as word boundaries."""

JAPANESE_LETTER = re.compile(f"[{JAPANESE_LETTERS}]")

_KANA = re.compile(f"[{HIRAGANA}{KATAKANA}]")
_COMMON_KANJI = re.compile(f"[{COMMON_KANJI}]")
_JAPANESE_ENDING = re.compile(f"[{HIRAGANA}][。？?！!]*$")
_COMMON_ENGLISH_WORD = re.compile(
    r"\b(?:the|is|are|do|does|can|you|your|my|i|what|how|when|where|which|much|please|thanks?|hello|hi|yes|bye"
    r"|order|price|for|of|and|it)\b",
    re.IGNORECASE | re.ASCII,
)


def detect_script_language(text: str) -> str:
    """Return "ja" if `text` contains a Japanese letter, and otherwise "en"."""
    return "ja" if JAPANESE_LETTER.search(text) else "en"


def detect_message_language(text: str, current_language: str) -> str:
    """Return the language of the typed message `text` in a conversation that is in `current_language`.

    A code, a number or a name is no evidence, so it keeps `current_language`. The rules distinguish only English from
    Japanese, so a conversation in any other language keeps that language.
    """
    if current_language not in ("en", "ja"):
        return current_language
    english_word_count = len(_COMMON_ENGLISH_WORD.findall(text))
    if _KANA.search(text) or (_COMMON_KANJI.search(text) and "？" in text):
        # An English sentence may name a Japanese product, and vice versa.
        return "en" if english_word_count >= 2 and not _JAPANESE_ENDING.search(text) else "ja"
    return "en" if english_word_count or len(re.findall(r"\b[a-z]{2,}\b", text)) >= 3 else current_language
