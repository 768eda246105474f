"""The conversion of a stored session to a scenario file, which asserts only what a replay will reproduce."""

import json
import re
from collections.abc import Sequence
from typing import Any

import tomli_w

from crosstalk.desk.message_draft import MessageState
from crosstalk.dialog.tools.executor import has_failed, was_run
from crosstalk.i18n import list_translations
from crosstalk.runtime import Runtime
from crosstalk.scenarios.assertions import get_found_order
from crosstalk.scenarios.schema import escape_pauses
from crosstalk.store.models import Session, ToolUse, Turn
from crosstalk.text.masking import has_placeholder
from crosstalk.text.sentences import find_sentence_spans

_HEADER = (
    "# Run with: crosstalk test FILE\n# This file holds a customer's words. Remove personal data before you share it.\n"
)
_TRANSIENT_MESSAGE_IDS = (
    "ask_again check_in goodbye cannot_hear cannot_speak cannot_answer cannot_save busy overloaded waiting one_moment "
    "still_working please_hold".split()
)
"""The fixed messages that depend on timing or on an outage, and not on what the customer said."""

type _Table = dict[str, Any]


def export_scenario(runtime: Runtime, session: Session, turns: Sequence[Turn]) -> str | None:
    """Return `session` and its `turns` as a scenario in TOML, or None if the customer never spoke."""
    persona = runtime.agent.personas.get(session.persona)
    builder = _ScenarioBuilder(runtime, is_grounded=bool(persona and persona.grounded))
    for index, turn in enumerate(turns):
        if turn.role == "user" and turn.text.strip():
            reply = next((other for other in turns[index + 1 : index + 2] if other.role == "assistant"), None)
            builder.add_turn(turn, None if reply and reply.operator else reply)
    if not builder.turns:
        return None
    scenario: _Table = {"name": f"Session {session.id}", "now": session.started.replace(microsecond=0)}
    scenario |= session.model_dump(include={"persona", "language", "inquiry", "channel"})
    if any(turn.mode == "voice" for turn in turns):
        scenario["spoken"] = True
    sections = [_HEADER + tomli_w.dumps(scenario)]
    sections += [_format_table("[[stubs]]", stub) for stub in builder.stubs.values()]
    sections += [_format_table("[[turns]]", turn) for turn in builder.turns]
    sections += [_format_table("[expect]", {"message": True})] * MessageState(session).has_left_message
    return "\n".join(sections)


class _ScenarioBuilder:
    """Collects the turns of a scenario. `is_grounded` is that key of the session's persona."""

    def __init__(self, runtime: Runtime, *, is_grounded: bool) -> None:
        self.turns: list[_Table] = []
        self.stubs: dict[str, _Table] = {}
        """One for each of the user's tools that the session called, so that a replay repeats no action."""
        self._tools, self._is_generative = {tool.name: tool for tool in runtime.tools}, runtime.model.generative
        self._has_fixed_wording = is_grounded and not self._is_generative  # otherwise an LLM writes the replies
        self._played_text: str | None = None
        """The part of the previous reply that was played, if it was interrupted."""
        self._refused_names: list[str] = []
        """The tools whose checks refused a call in the previous reply."""
        self._volatile_sentences = {
            sentence
            for message_id in _TRANSIENT_MESSAGE_IDS
            for text in list_translations(f"dialog.{message_id}")
            for sentence in _split_sentences(text)
        }

    def add_turn(self, turn: Turn, reply: Turn | None) -> None:
        """Add the customer's `turn`, which `reply` answered. That is None if no word of an answer was delivered."""
        table: _Table = {"say": escape_pauses(turn.text)}
        if self._played_text is not None:
            table["interrupt_after"] = self._played_text or 0
        is_truncated = turn.mode == "voice" and (reply is None or reply.cut)
        self._played_text = (reply.text.strip() if reply else "") if is_truncated else None
        if reply:
            uses = [use for use in reply.tools if use.name in self._tools]
            table |= self._build_reply_assertion(turn, reply) | self._build_call_assertions(uses)
            if stubs := self._build_stubs([use for use in uses if self._tools[use.name].is_user_defined]):
                table["stubs"] = stubs
        self.turns.append(table)

    def _build_reply_assertion(self, turn: Turn, reply: Turn) -> _Table:
        sentences = _split_sentences(reply.text)
        if reply.tools:  # the reply reports a record, such as an order, that may have changed since
            self._volatile_sentences.update(sentences)
        if has_placeholder(turn.text):  # the agent may have acted on words that were masked only later
            self._has_fixed_wording = False
        if not self._has_fixed_wording or reply.aborted:
            return {}
        stable = [text for text in sentences[: -1 if reply.cut else None] if text not in self._volatile_sentences]
        return {"reply": stable if len(stable) > 1 else stable[0]} if stable else {}

    def _build_call_assertions(self, uses: Sequence[ToolUse]) -> _Table:
        calls: dict[str, list[_Table]] = {}
        for use in uses:
            # An LLM may not repeat a call that failed because of its arguments.
            if was_run(use.result) and not (self._is_generative and has_failed(use.result)):
                calls.setdefault(use.name, []).append(self._select_stable_arguments(use))
        called = {name: calls[0] if len(calls) == 1 else calls for name, calls in calls.items()}
        return {"called": called} if called else {}

    def _select_stable_arguments(self, use: ToolUse) -> _Table:
        tool = self._tools[use.name]
        if not tool.is_user_defined:
            return get_found_order(use)
        # An LLM words a query differently each time, but the customer has confirmed an action's arguments.
        return {} if tool.read_only and self._is_generative else _remove_nulls(use.arguments)

    def _build_stubs(self, uses: Sequence[ToolUse]) -> list[_Table]:
        """Return the stubs that reproduce `uses`, except those that the scenario starts with."""
        stubs: list[_Table] = []
        refusals: _Table = {}
        for use in uses:
            first_stub = self.stubs.setdefault(use.name, {"tool": use.name})
            if self._tools[use.name].check:  # the real one would refuse a time that this very session has booked
                first_stub["check"] = True
            if not was_run(use.result):
                refusals |= {use.name: use.result["check"]} if "check" in use.result else {}
            elif not first_stub.keys() & {"result", "result_json"}:
                first_stub |= _build_outcome(use.result)
            else:
                has_several_runs = sum(other.name == use.name and was_run(other.result) for other in uses) > 1
                selector = {"arguments": _remove_nulls(use.arguments)} if has_several_runs else {}
                stubs.append({"tool": use.name} | selector | _build_outcome(use.result))
        checks = dict.fromkeys(self._refused_names, True) | refusals
        self._refused_names = list(refusals)
        return stubs + [{"tool": name, "check": check} for name, check in checks.items()]


def _build_outcome(result: Any) -> _Table:
    return {"result_json": json.dumps(result, ensure_ascii=False)} if _contains_null(result) else {"result": result}


def _remove_nulls(arguments: _Table) -> _Table:
    return {name: value for name, value in arguments.items() if not _contains_null(value)}


def _contains_null(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_contains_null, value.values() if isinstance(value, dict) else value))
    return value is None


def _split_sentences(text: str) -> list[str]:
    sentences = (text[start:end].strip() for start, end in find_sentence_spans(text))
    return [sentence for sentence in sentences if any(map(str.isalpha, sentence))]


def _format_table(header: str, table: _Table) -> str:
    """Return `table` under `header`. `tomli_w` alone would put a short one on a single line, which is hard to edit."""
    name = header.strip("[]")
    subtable_header = re.compile(r"^(\[\[?)", re.MULTILINE)
    return f"{header}\n" + subtable_header.sub(rf"\1{name}.", tomli_w.dumps(table))
