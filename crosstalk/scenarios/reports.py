"""The reports of scenario results: a table, a diff, JSON and JUnit XML."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

from rich import box
from rich.table import Table
from rich.text import Text

from crosstalk.scenarios.assertions import format_call, format_value
from crosstalk.scenarios.results import Failure, ScenarioResult, TurnResult

_STATUS_STYLES = {"passed": "green", "failed": "red", "error": "red"}


def get_status(result: ScenarioResult) -> str:
    """Return "passed", "failed" if an assertion does not hold, or "error" if the scenario did not run to its end."""
    return "passed" if result.passed else "error" if result.error else "failed"


def build_table(results: Sequence[ScenarioResult]) -> Table:
    """Return a table with one row for each of `results`. Calls have further columns for their timing."""
    has_calls = any(result.mode == "voice" for result in results)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("Scenario", overflow="fold")
    table.add_column("Result")
    for heading in ("Turns", *(("Median gap", "Max gap", "Cut-ins") if has_calls else ()), "Time"):
        table.add_column(heading, justify="right", no_wrap=True)
    for result in results:
        gaps_s, status = result.gaps_s, get_status(result)
        timing = [f"{summarize(gaps_s):.2f} s" if gaps_s else "-" for summarize in (statistics.median, max)]
        timing.append(str(sum(bool(turn.cut_in) for turn in result.turns)))
        name, styled_status = Text(_escape_controls(result.name)), Text(status, _STATUS_STYLES[status])
        table.add_row(name, styled_status, str(len(result.turns)), *timing * has_calls, f"{result.duration_s:.1f} s")
    return table


def format_diff(result: ScenarioResult) -> str:
    """Return the conversation, with each failure as a "-" line for what was expected and a "+" line for the actual."""
    lines = [f"{result.file}: {result.name} ({result.mode})"]
    lines += [f"  agent:    {result.greeting}"] if result.greeting else []
    for turn in result.turns:
        lines += _format_turn(turn)
    lines += [f"  raised:   {exception}" for exception in result.tool_exceptions]
    lines += _format_failures(result.final_failures)
    lines += [f"! error:    {result.error}"] if result.error else []
    return "\n".join(map(_escape_controls, lines))


def serialize_result(result: ScenarioResult) -> dict[str, Any]:
    """Return `result` as JSON values. A failure's `turn` counts from 1, and is None for the whole conversation."""
    numbered_failures = [*enumerate((turn.failures for turn in result.turns), 1), (None, result.final_failures)]
    return {
        "scenario": result.name,
        "file": result.file,
        "mode": result.mode,
        "passed": result.passed,
        "error": result.error,
        "failures": [{"turn": number} | asdict(item) for number, failures in numbered_failures for item in failures],
        "tool_exceptions": result.tool_exceptions,
        "duration_s": result.duration_s,
        "greeting": result.greeting,
        "turns": list(map(_serialize_turn, result.turns)),
    }


def render_junit(results: Sequence[ScenarioResult]) -> bytes:
    """Return `results` as a JUnit XML document, with one test case for each."""
    statuses = list(map(get_status, results))
    totals = {
        "name": "crosstalk",
        "tests": str(len(results)),
        "failures": str(statuses.count("failed")),
        "errors": str(statuses.count("error")),
        "time": f"{sum(result.duration_s for result in results):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, skipped="0")
    for result in results:
        attributes = {"name": result.name, "classname": f"crosstalk.{result.mode}", "file": result.file}
        attributes = {name: _escape_controls(value) for name, value in attributes.items()}
        case = ElementTree.SubElement(suite, "testcase", attributes, time=f"{result.duration_s:.3f}")
        if result.passed:
            detail = ElementTree.SubElement(case, "system-out")
        else:
            message = _escape_controls(result.error or f"{result.failures[0].key}: {result.failures[0].expected}")
            detail = ElementTree.SubElement(case, "error" if result.error else "failure", message=message)
        detail.text = format_diff(result)
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document


def _format_turn(turn: TurnResult) -> Iterator[str]:
    stop = f" [stopped the reply in {turn.stop_s:.2f} s]" if turn.stop_s is not None else ""
    yield f"  customer: {turn.said}{stop}"
    if turn.heard is not None:
        yield f"  heard:    {turn.heard}"
    for call in turn.calls:
        yield f"  tool:     {format_call(call.name, call.arguments)} -> {format_value(call.result)}"
    labels = ["cut in"] * bool(turn.cut_in) + ([] if turn.gap_s is None else [f"gap {turn.gap_s:.2f} s"])
    if turn.replies:
        yield f"  agent:    {''.join(f'[{label}] ' for label in labels)}{' / '.join(turn.replies)}"
    yield from _format_failures(turn.failures)


def _format_failures(failures: Sequence[Failure]) -> Iterator[str]:
    for failure in failures:
        yield f"- {failure.key}: {failure.expected}"
        yield f"+ {failure.key}: {failure.actual}"


def _serialize_turn(turn: TurnResult) -> dict[str, Any]:
    return {
        "said": turn.said,
        "reply": turn.reply,
        "calls": [call.model_dump(mode="json", exclude={"id"}) for call in turn.calls],
        "messages": [note.model_dump(mode="json", include={"text", "contact"}) for note in turn.messages],
    } | {name: getattr(turn, name) for name in ("heard", "gap_s", "cut_in", "interrupts", "stop_s")}


def _escape_controls(text: str) -> str:
    """Escape what a terminal would execute, what XML cannot hold, and the line breaks that would split a diff line."""
    return "".join(
        character if character.isprintable() or character in "\u3000\xa0" else ascii(character)[1:-1]
        for character in text
    )
