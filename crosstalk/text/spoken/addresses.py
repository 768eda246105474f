"""Email and web addresses, which are read part by part."""

import re
from collections.abc import Callable, Mapping

from crosstalk.text.spoken.rules import Match, Rule, Value

_HOST = r"(?:[A-Za-z\d][A-Za-z\d-]{0,62}\.){1,8}"
_PATH = r"(?::\d{2,5})?(?:[/?][\w/.~%?=&#+-]*[\w/]|/)?"
_ADDRESS = (
    rf"(?<![\w.+-])[\w.+-]{{1,64}}@{_HOST}[A-Za-z]{{2,24}}\b|https?://[\w.-]*\w{_PATH}"
    rf"|(?<![\w.-])(?!sq\.|fl\.){_HOST}(?:[a-z]{{2,12}}|COM|ORG|NET)\b{_PATH}"
)
_PART = re.compile(r"(?P<omitted>^https?://|/$)|[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|.")
_SHORT_WORDS = frozenset("co go in is it me my no of on or to up we at by do an be hi so".split())


def create_address_rule(symbol_names: Mapping[str, str], spell_characters: Callable[[str], str]) -> Rule:
    """Return the rule for addresses. Each part is a value of its own, so a pronunciation can replace one of them."""

    def verbalize_part(part: Match) -> str:
        word = part[0]
        if part["omitted"]:
            return ""
        if not word.isalnum():
            return symbol_names.get(word, word)
        is_word = word.lower() in _SHORT_WORDS or (len(word) > 2 and re.search("(?i)[aeiouy]", word))
        return word.lower() if is_word else spell_characters(word.upper())

    def verbalize_address(match: Match, _: object) -> list[Value]:
        offset, parts = match.start(), _PART.finditer(match[0])
        return [Value(offset + part.start(), offset + part.end(), verbalize_part(part)) for part in parts]

    return Rule(_ADDRESS, verbalize_address)
