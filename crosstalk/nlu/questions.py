"""The surface form of a question."""

import re

QUESTION_OPENING = (
    r"(?:(?:what|when|where|who|how)['’]?s|what|when|where|which|who|why|how|tell me"
    r"|do(?! not\b)|(?:does|did|could|is|are|would)(?:n['’]?t)?|can|will"
    r"|(?:may|am|should|shall) (?:i|we)|(?:have|has) (?:you|it))\b(?!['’]t)"
)
"""A regular expression for the words with which an English question starts."""

_QUESTION = re.compile(
    rf"[?？]|^(?:and |but |so )?{QUESTION_OPENING}"
    r"|(?:ますか|ですか|でしょうか|ませんか|教えて(?:ください)?|いくら)。?$",
    re.IGNORECASE,
)
# The grammar of a question about one case: its owner, a past or current event, its cause, or a request to act.
_PARTICULAR_CASE = re.compile(
    r"(?i)\b(?:my|mine|our|ours|(?<!tell )(?<!remind )(?:me|us)|did(?:n['’]?t)?|was(?:n['’]?t)?|were|been|happened"
    r"|why|(?:is|are|am) (?:i|you|they|it|the(?: \w+){1,2}) (?!\w*thing)\w+ing(?! free| included| available)"
    r"|(?:can|could|would|will) (?:you|they|he|she|the \w+ be)(?! (?:please )?(?:tell|remind) ))\b"
    r"|私|たの?ですか|ましたか|(?<!教え)て(?:もらえ|いただけ|くれ)"
)


def is_question(text: str) -> bool:
    """Return whether `text` has a question mark or an interrogative form."""
    return bool(_QUESTION.search(text.strip()))


def is_general_question(text: str) -> bool:
    """Return whether `text` is a question that any customer might ask: "do you deliver?", not "did you deliver it?"."""
    return any(map(is_question, text.split(", "))) and not _PARTICULAR_CASE.search(text)
