"""Tool selection without function calling: by a tool's `when` phrases, or else by the words of its name."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from crosstalk.dialog.tools.base import NEGATED, ToolMatch, Utterance
from crosstalk.errors import BadInputError
from crosstalk.text.normalization import normalize_utterance
from crosstalk.text.sentences import SENTENCE_TERMINATORS

_MAX_MATCHED_CHARACTERS = 300
_SLOT = re.compile(r"\{(\w+)\}")
_ARTICLES = r"(?:(?:the|a|an|my|your)\s+)?"
_QUERY_VERBS = {"get", "check", "look", "lookup", "up", "find", "show", "list", "fetch", "read", "tell", "is"}
# The scope of a negation: a negator, and then only the words of a verb chain up to the request. "I can't come, so
# cancel it" and "don't forget to cancel it" have other words in between, and "why don't you" is a suggestion.
_NEGATION_BEFORE = re.compile(
    r"(?i)(?<!why )\b(?:(?:do|did|does|should|must|need|wo)n['’]?t|not|never|no (?:need|longer|reason|wish)|without)"
    r"(?:\s+(?:to|you|me|us|it|i|we|for|go|ahead|and|be|have|want|wanna|wish|need|like|mean|plan|planning|intend|going"
    r"|trying|calling|looking|asking|ask|ready|really|actually|ever|yet|just|please|a|an|the|my|our|that|this|any))*\s+$"
)
_NEGATION_AFTER = re.compile(
    r"[をはもが]?(?:[しさせ]*(?:たく|て(?:ほ|欲)しく)?は?(?:ないで|なくて|ない(?![とかの])|ありません(?!か)|ません(?!か))"
    r"|(?:する)?(?:必要|つもり)は(?:ない|ありません)|不要|結構です|(?:い|要)りません)"
)


def build_matcher(
    name: str, schema: Mapping[str, Any], phrases: Sequence[str] = ()
) -> Callable[[Utterance], ToolMatch]:
    """Return the `Tool.match` function of the tool `name`. It omits the arguments that the utterance does not give.

    Raises `BadInputError` if a slot in `phrases` is not a property of `schema`.
    """
    patterns = [_compile_phrase(phrase) for phrase in phrases]
    if unknown := {slot for pattern in patterns for slot in pattern.groupindex} - set(schema.get("properties", ())):
        raise BadInputError(f"the tool {name} has no parameter {unknown.pop()}, which a phrase names")
    words = normalize_utterance(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).split()
    keywords = [re.compile(rf"\b{word.removesuffix('s')}s?\b", re.I) for word in words if word not in _QUERY_VERBS]
    required = schema.get("required", [])

    def match_phrases(utterance: Utterance) -> ToolMatch:
        text = _trim_text(utterance.text)
        matches = [match for pattern in patterns for match in pattern.finditer(text)]
        affirmed = [match for match in matches if not _is_negated(match)]
        return affirmed[0].groupdict() if affirmed else NEGATED if matches else None

    def match_name(utterance: Utterance) -> ToolMatch:
        text = _trim_text(utterance.text)
        matches = [keyword.search(text) for keyword in keywords]
        if not matches or not all(matches):
            return None
        if any(_is_negated(match) for match in matches if match):
            return NEGATED
        suffix = text[max(match.end() for match in matches if match) :]
        value = re.fullmatch(rf"\s+(?:(?:for|of|in|on|at|about|number)\s+{_ARTICLES}(.+)|(\S*\d\S*))", suffix, re.I)
        return {required[0]: value[1] or value[2]} if value and len(required) == 1 else {}

    return match_phrases if patterns else match_name


def _is_negated(match: re.Match[str]) -> bool:
    text = match.string
    return bool(_NEGATION_BEFORE.search(text[: match.start()]) or _NEGATION_AFTER.match(text, match.end()))


def _trim_text(text: str) -> str:
    return re.sub(rf"(?i)(?:,? please)?[{SENTENCE_TERMINATORS}]*$", "", text[-_MAX_MATCHED_CHARACTERS:].strip())


def _compile_phrase(phrase: str) -> re.Pattern[str]:
    parts = _SLOT.split(phrase.strip().rstrip(SENTENCE_TERMINATORS))
    source = r"(?<![A-Za-z])"
    for index, part in enumerate(parts):
        source += rf"{_ARTICLES}(?P<{part}>.+?)" if index % 2 else re.escape(part).replace(r"\ ", r",?\s+")
    return re.compile(source + (r"(?![A-Za-z])" if parts[-1] else "$"), re.IGNORECASE)
