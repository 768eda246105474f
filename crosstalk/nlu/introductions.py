"""Extraction of the name by which to greet a customer who introduces themselves."""

import re

_SELF_INTRODUCTION = re.compile(
    r"\b(?i:my name(?: is|['’]s)) (?P<given>\w+)(?: [A-Z][\w'-]+){0,2}(?: \w+(?=\W*$))?"
    r"|\b(?i:this is|i am|i['’]m) (?P<proper>[A-Z][a-z]+)(?: [A-Z][\w'-]+){0,2}(?: here| speaking)?(?=[,.!]|$)"
    r"|(?:私は|わたしは|名前は)(?P<japanese>[一-鿿ァ-ー]{1,8})(?:です|と言います)"
    r"|(?P<polite>[一-鿿ァ-ー]{1,8})と申します"
)


def extract_greeting_name(text: str) -> str | None:
    """Return the name by which to greet the customer, if `text` has a self-introduction such as "I'm Ann Lee"."""
    match = _SELF_INTRODUCTION.search(text)
    return match[match.lastgroup or 0] if match else None
