"""The evaluation of a scenario's assertions, except those that need a judge."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from crosstalk.scenarios.matching import contains_text, has_arguments
from crosstalk.scenarios.results import Failure, TurnResult
from crosstalk.scenarios.schema import Expectations, ExpectedMessage
from crosstalk.store.models import Note, ToolUse


def find_failures(expectations: Expectations, turns: Sequence[TurnResult]) -> list[Failure]:
    """Return the `expectations` that do not hold of `turns`, which are one turn or the whole conversation."""
    return [
        *_check_replies(expectations, turns),
        *_check_calls(expectations, turns),
        *_check_messages(expectations.message, turns[-1].messages if turns else []),
        *_check_timing(expectations, [turn for turn in turns if turn.heard is not None]),
    ]


def get_found_order(call: ToolUse) -> dict[str, Any]:
    """Return `{"number": ...}` if `call` is an order lookup that found one. Its own argument is the number as said."""
    is_found = call.name == "look_up_order" and isinstance(call.result, dict) and "number" in call.result
    return {"number": call.result["number"]} if is_found else {}


def format_value(value: object) -> str:
    """Return `value` as JSON on one line."""
    return json.dumps(value, ensure_ascii=False, default=lambda moment: moment.isoformat())


def format_call(name: str, arguments: Mapping[str, Any]) -> str:
    """Return a tool call as `name(key="value")`."""
    return f"{name}({', '.join(f'{key}={format_value(value)}' for key, value in arguments.items())})"


def _format_message(note: Note) -> str:
    return format_value(note.text) + (f", contact {format_value(note.contact)}" if note.contact else "")


def _check_replies(expectations: Expectations, turns: Sequence[TurnResult]) -> Iterator[Failure]:
    reply = " ".join(turn.reply for turn in turns).strip()
    actual = format_value(reply) if reply else "no reply"
    for text in expectations.reply:
        if not contains_text(reply, text):
            yield Failure("reply", f"contains {format_value(text)}", actual)
    for text in expectations.not_reply:
        if contains_text(reply, text):
            yield Failure("not_reply", f"does not contain {format_value(text)}", actual)


def _check_calls(expectations: Expectations, turns: Sequence[TurnResult]) -> Iterator[Failure]:
    calls = [call for turn in turns for call in turn.calls]
    for name, expected_calls in expectations.called.items():
        candidates = [call for call in calls if call.name == name]
        actual = "; ".join(format_call(call.name, call.arguments) for call in candidates or calls) or "no tool ran"
        # Each call satisfies one expectation, so the most specific expectation chooses first.
        for arguments in sorted(expected_calls, key=len, reverse=True):
            if match := next((call for call in candidates if _is_expected_call(call, arguments)), None):
                candidates.remove(match)
            else:
                yield Failure("called", format_call(name, arguments) if arguments else name, actual)
    for call in calls:
        if call.name in expectations.not_called:
            yield Failure("not_called", f"{call.name} does not run", format_call(call.name, call.arguments))


def _is_expected_call(call: ToolUse, expected: Mapping[str, Any]) -> bool:
    return has_arguments(call.arguments, expected) or has_arguments(call.arguments | get_found_order(call), expected)


def _check_messages(expected: bool | ExpectedMessage | None, notes: Sequence[Note]) -> Iterator[Failure]:
    actual = "; ".join(map(_format_message, notes)) or "no message"
    if isinstance(expected, ExpectedMessage):
        if not any(_is_expected_message(note, expected) for note in notes):
            parts = [f"contains {format_value(text)}" for text in expected.text]
            parts += [f"contact {format_value(expected.contact)}"] if expected.contact else []
            yield Failure("message", ", ".join(parts) or "a message", actual)
    elif expected is not None and expected != bool(notes):
        yield Failure("message", "a message" if expected else "no message", actual)


def _is_expected_message(note: Note, expected: ExpectedMessage) -> bool:
    has_contact = not expected.contact or contains_text(note.contact, expected.contact)
    return has_contact and all(contains_text(note.text, text) for text in expected.text)


def _check_timing(expectations: Expectations, spoken_turns: Sequence[TurnResult]) -> Iterator[Failure]:
    if not spoken_turns:
        return
    if limit_s := expectations.max_gap_s:
        gap_s = max((turn.gap_s for turn in spoken_turns if turn.gap_s is not None), default=None)
        if gap_s is None or gap_s > limit_s:
            yield Failure("max_gap_s", f"at most {limit_s:g} s", "no reply" if gap_s is None else f"{gap_s:.2f} s")
    for key in ("cut_in", "interrupts"):
        expected, actual = getattr(expectations, key), any(getattr(turn, key) for turn in spoken_turns)
        if expected not in (None, actual):
            yield Failure(key, format_value(expected), format_value(actual))
