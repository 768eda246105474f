"""The rule engine: rules claim disjoint spans of a text as typed values, in order of priority."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from crosstalk.text.spoken.options import SpeechOptions

type Kind = Literal["number", "quantity", "price", "time", "date", "weekday", "other"]
type Match = re.Match[str]

_CONTEXT_LENGTH = 48


class Value(NamedTuple):
    """The span from `start` to `end` of a text, and its spoken form."""

    start: int
    end: int
    spoken: str
    kind: Kind = "other"


class Rule:
    """Reads each match of `pattern` as a value of `kind`.

    `verbalize` is the spoken form, or a function that returns it, the values of the match's parts, or None to leave the
    match to later rules. Word boundaries are ASCII, so a value may directly follow a Japanese word.
    """

    def __init__(
        self,
        pattern: str,
        verbalize: str | Callable[[Match, SpeechOptions], str | list[Value] | None],
        kind: Kind = "other",
    ) -> None:
        self.pattern, self._verbalize, self._kind = re.compile(pattern, re.ASCII), verbalize, kind

    def read_match(self, match: Match, options: SpeechOptions) -> list[Value]:
        result = self._verbalize if isinstance(self._verbalize, str) else self._verbalize(match, options)
        return [Value(*match.span(), result, self._kind)] if isinstance(result, str) else result or []


def find_values(text: str, rules: Sequence[Rule], options: SpeechOptions, fixed_values: Iterable[Value]) -> list[Value]:
    """Return `fixed_values` and the values that `rules` find around them, in text order."""
    values, is_claimed = [], bytearray(len(text))

    def claim_span(value: Value) -> bool:
        if any(is_claimed[value.start : value.end]):
            return False
        is_claimed[value.start : value.end] = b"\1" * (value.end - value.start)
        values.append(value)
        return True

    for value in fixed_values:
        claim_span(value)
    for rule in rules:
        index = 0
        while match := rule.pattern.search(text, index):
            claimed_count = sum(map(claim_span, rule.read_match(match, options)))
            index = match.end() if claimed_count else match.start() + 1
    return sorted(values)


def is_preceded_by(match: Match, pattern: str) -> bool:
    """Return whether the text before `match` ends with `pattern`."""
    return bool(re.search(f"(?:{pattern})$", match.string[max(match.start() - _CONTEXT_LENGTH, 0) : match.start()]))


def is_followed_by(match: Match, pattern: str) -> bool:
    """Return whether the text after `match` starts with `pattern`."""
    return bool(re.match(pattern, match.string[match.end() : match.end() + _CONTEXT_LENGTH]))


def is_range(left: Value, gap: str, right: Value) -> bool:
    """Return whether `gap`, which is a dash or a tilde, joins `left` and `right` as a range and not as two clauses."""
    kinds = (left.kind, right.kind)
    if "other" in kinds or kinds == ("price", "quantity"):
        return False
    if gap == gap.strip() or "~" in gap:
        return True
    if left.kind == "number" and right.kind in ("number", "quantity", "time"):
        low, high = (_read_leading_number(value.spoken) for value in (left, right))
        return low < high or high < low <= 12  # opening hours, such as 9 - 5
    return left.kind == right.kind or kinds == ("date", "weekday")


def _read_leading_number(spoken: str) -> float:
    match = re.search(r"\d+(?:\.\d+)?", spoken.replace(",", ""))
    return float(match[0]) if match else 0.0
