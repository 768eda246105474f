"""Filler words ("uh", "um", "えっと") in English and Japanese.

Each consumer has its own set, because the cost of a false match differs. A search query tolerates the removal of any
filler-like token. A message keeps "ER" and "ah". Dictation keeps "mm" and "h", which may be spelled letters.
"""

import re

FILLER_WORDS = frozenset("uh um er erm ah hmm".split())
"""Fillers as STT providers spell them, after `normalize_word`."""

DICTATION_FILLER = re.compile(r"\b(?:uh+|um+|erm?|dash|hyphen|slash)\b,?", re.IGNORECASE)
"""An English filler or separator name between dictated characters."""
JAPANESE_DICTATION_FILLER = re.compile("ハイフン|ダッシュ|えーと|えっと")

DIGIT_GAP_FILLER_PATTERN = (
    r"\b(?a:u+[hm]+|e+r+m?|a+h+|h?m+|okay|ok|yeah|so|like|and|then|next|it's|that's|is|followed by|space|dash|hyphen"
    r"|slash|hold on|hang on|wait|let me see|let's see)\b"
    r"|ハイフン|スラッシュ|えー?っ?と|ええと|えー|あのー?|それから|次[がは]"
)
"""Anything that a caller says between the digit groups of one number. It is broad so that masking misses no group."""

_MESSAGE_FILLER = re.compile(r"\b(?:[Uu]h+|[Uu]m+|[Ee]rm|er|[Hh]mm+)\b,? ?")
_QUERY_FILLER = re.compile(r"\b(?:u+h+|u+m+|h+m+|h+|a+h+|e+r+m*|m+h*m+)\b[,.]?|えー+っ?と、?|あのー+、?", re.IGNORECASE)


def remove_message_fillers(message: str) -> str:
    """Return `message` without its unambiguous English fillers. All other characters are unchanged."""
    return _MESSAGE_FILLER.sub("", message)


def remove_query_fillers(query: str) -> str:
    """Return the search `query` without any filler-like token, with its whitespace collapsed."""
    return " ".join(_QUERY_FILLER.sub("", query).split())
