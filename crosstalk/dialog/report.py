"""The report of an ended session, which the `on_end` hook and the webhooks receive."""

from collections.abc import Mapping, Sequence
from typing import Any

from crosstalk.dialog.tools.executor import has_failed, was_run
from crosstalk.store.models import Session, ToolUse, Turn

MAX_REPORTED_TURNS = 2000
"""A report has the latest turns only, because an attached conversation can grow indefinitely."""


class SessionReport(Session):
    """A session together with what was said and done in it. Secrets are masked, as they are in the store."""

    transcript: list[Turn]
    tool_results: list[ToolUse]
    """The tool calls that ran, in order. A call that only awaited a value or a confirmation is left out."""
    fields: dict[str, Any]
    """The latest value of each field that the customer gave, by the name of the tool parameter that it fills."""


def build_report(session: Session, turns: Sequence[Turn], state_fields: Mapping[str, Any]) -> SessionReport:
    """Return the report of `session`. `state_fields` are the values in its state, such as those of unfinished forms."""
    tool_results = [use for turn in turns for use in turn.tools if was_run(use.result)]
    arguments = [use.arguments for use in tool_results if not has_failed(use.result)]
    fields = {
        name: value for values in (*arguments, state_fields) for name, value in values.items() if value is not None
    }
    return SessionReport(**dict(session), transcript=list(turns), tool_results=tool_results, fields=fields)
