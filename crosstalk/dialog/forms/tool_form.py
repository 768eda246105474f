"""The form that collects the arguments of one tool call."""

import re
from typing import Any

from pydantic import BaseModel

from crosstalk.dialog.forms.slot_filler import FormDefinition, SlotFiller, Slots, build_parse_context
from crosstalk.dialog.forms.utterances import remove_spans
from crosstalk.dialog.tools.base import Tool, ToolContext
from crosstalk.dialog.tools.executor import has_failed
from crosstalk.i18n import get_message, join_sentences

_LIST_SEPARATOR = re.compile(r",? and |[,、] *")


class FormRecord(BaseModel):
    """A tool call that has not run yet, as it is stored in the session's state."""

    tool: str
    slots: Slots = Slots()
    batch: int = 0
    """The calls that one reply requested share a batch, and are confirmed together. The highest batch is active."""
    is_keyless: bool = False
    """True if no LLM extracted the arguments, so that the form must also handle corrections at the confirmation."""
    is_dormant: bool = False
    """True if the form is discarded unless the next message corrects it or requests its tool again."""
    is_paused: bool = False
    """True if the form only keeps its values for a later request of its tool, and neither asks nor reads anything."""
    stalled_turn_count: int = 0
    """The number of consecutive user messages that changed none of its values or drafts."""
    checked_arguments: dict[str, Any] | None = None
    """The arguments that the tool's check last accepted."""
    updated: float = 0
    """The Unix time of the last turn that the form was open in."""


class ToolForm:
    """Fills `record`, a call of `tool`, during the turn of `context`."""

    def __init__(self, tool: Tool, record: FormRecord, context: ToolContext) -> None:
        self.tool, self.record, self._context = tool, record, context
        required = [name for name in tool.parameters.get("required", ()) if name in tool.fields]
        definition = FormDefinition(tool.fields, required, tool.questions, tool.reasons, tool.name)
        slots = record.slots  # a stored form may predate a change of the tool's parameters
        slots.prompts = {name: prompt for name, prompt in slots.prompts.items() if name in tool.fields}
        self.filler = SlotFiller(definition, slots, context)

    @property
    def arguments(self) -> dict[str, Any]:
        """The accepted values, in the order of the tool's parameters."""
        values = self.record.slots.values
        return {name: values[name] for name in self.tool.fields if name in values} | values

    def get_progress(self) -> dict[str, Any]:
        """Return a copy of all that the user has given or rejected so far."""
        return self.record.slots.model_dump(include={"values", "drafts", "rejected"})

    def add_extracted_arguments(self, arguments: dict[str, Any]) -> None:
        """Validate and normalize the `arguments` that an LLM extracted."""
        parse_context, results = build_parse_context(self._context), {}
        for name, value in arguments.items():
            field = self.tool.fields.get(name)
            if field and value in (None, "") and name in self.tool.parameters.get("required", ()):
                continue
            if field is None or field.kind == "text" or value is None:
                self.record.slots.values[name] = value
                self.record.slots.prompts.pop(name, None)
            else:
                results[name] = field.validate(value, parse_context)
        self.filler.apply_results(results)

    def add_matched_arguments(self, arguments: dict[str, Any], text: str) -> None:
        """Parse the `arguments` that a phrase captured from the request `text`, and any other values in `text`."""
        parse_context, results, spans = build_parse_context(self._context), {}, []
        for name, capture in arguments.items():
            if name in self.tool.fields and (result := self.tool.fields[name].parse(str(capture), parse_context)):
                results[name] = result
                if (offset := text.rfind(str(capture))) >= 0:
                    spans.append((offset + result.span[0], offset + result.span[1]))
        other_results = self.filler.parse_message(remove_spans(text, spans), is_answer=False)
        self.filler.apply_results(other_results | results, text)

    def reject_invalid_values(self) -> str:
        """Ask again for each value that breaks a constraint of its parameter.

        Return the errors that only an LLM can correct, such as a malformed list, or an empty string.
        """
        errors, values = [], self.record.slots.values
        for name, schema in self.tool.parameters.get("properties", {}).items():
            if self.record.is_keyless and isinstance(values.get(name), str) and schema.get("type") == "array":
                values[name] = _LIST_SEPARATOR.split(values[name])
        for name, cause in self.tool.find_errors(self.arguments).items():
            if name not in values or name not in self.tool.fields or name in self.record.slots.prompts:
                continue
            if self.record.is_keyless or not isinstance(values[name], list | dict):
                label = self.filler.get_label(name)
                self.filler.reject_value(name, get_message("forms.invalid", self._context.language, label=label))
            else:
                errors.append(f"{name}: {cause}")
        return "; ".join(errors)

    def get_unchecked_arguments(self) -> dict[str, Any] | None:
        """Return the arguments of the tool's check if they are all known and it has not accepted them yet."""
        if not (check := self.tool.check):
            return None
        slots, names = self.record.slots, check.parameters["properties"]
        if set(check.parameters.get("required", ())) - slots.values.keys() or slots.prompts.keys() & names.keys():
            return None
        arguments = {name: value for name, value in slots.values.items() if name in names}
        return None if arguments == self.record.checked_arguments else arguments

    def apply_check_result(self, arguments: dict[str, Any], result: Any) -> str:
        """Apply the check's `result` for `arguments`. Return the text that refuses the whole call, if it does."""
        language = self._context.language
        if result is None or result is True or result == {}:
            self.record.checked_arguments = arguments
            return ""
        if isinstance(result, dict) and result.keys() <= self.tool.fields.keys():
            for name, explanation in reversed(result.items()):
                self.filler.reject_value(name, str(explanation))
            return ""
        if has_failed(result):
            return join_sentences((get_message("forms.check_failed", language), result.get("say", "")), language)
        return result if result and isinstance(result, str) else get_message("forms.refused", language)
