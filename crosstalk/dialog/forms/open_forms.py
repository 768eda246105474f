"""The tool calls of a session that wait for values or for consent."""

import time
from collections.abc import Sequence
from typing import Any

from crosstalk.dialog.forms.slot_filler import Slots
from crosstalk.dialog.forms.tool_form import FormRecord, ToolForm
from crosstalk.dialog.model import Request
from crosstalk.dialog.state import DialogState
from crosstalk.dialog.tools.base import Tool, ToolContext
from crosstalk.i18n import get_message, join_sentences
from crosstalk.store.models import Session

FORM_LIFETIME_S = 24 * 3600
"""An attached conversation lasts indefinitely, so a form is discarded after this long without a turn."""
_MAX_OPEN_FORMS = 16
_MISSES_BEFORE_HINT = 3
_MAX_STALLED_TURNS = 5


def has_open_form(session: Session) -> bool:
    """Return whether `session` has a form that may read the user's next message."""
    return any(not FormRecord.model_validate(record).is_paused for record in DialogState(session).forms)


class OpenForms:
    """The forms in the snapshot of `context`. A dormant form is discarded unless this response keeps or revives it."""

    def __init__(self, request: Request, context: ToolContext) -> None:
        self._request, self._context, self._state = request, context, DialogState(context.session)
        tools = {tool.name: tool for tool in request.tools}
        self._forms = [
            ToolForm(tools[record.tool], record, context)
            for record in map(FormRecord.model_validate, self._state.forms)
            if record.tool in tools and time.time() - record.updated < FORM_LIFETIME_S
        ]
        self._initial_progress = {form: form.get_progress() for form in self._forms}
        self._expiring = [form for form in self._forms if form.record.is_dormant]
        self._forms = [form for form in self._forms if not form.record.is_dormant]
        self._next_batch = 1 + max((form.record.batch for form in self._forms + self._expiring), default=0)
        self.open_question, self._state.form_question = self._state.form_question, ""
        """The question of a form that the user's message follows, or an empty string."""
        self.save_forms()

    @property
    def active_forms(self) -> list[ToolForm]:
        """The forms of the latest batch that is neither dormant nor paused."""
        forms = [form for form in self._forms if not (form.record.is_dormant or form.record.is_paused)]
        return [form for form in forms if form.record.batch == max(other.record.batch for other in forms)]

    @property
    def correctable_forms(self) -> list[ToolForm]:
        """The dormant forms whose corrections no LLM would handle."""
        return [form for form in self._expiring if form.record.is_keyless]

    def save_forms(self) -> None:
        """Write the forms to the response's state. Call it after any change to one of them."""
        for form in self._forms:
            form.record.updated = time.time()
        self._state.forms = tuple(form.record.model_dump() for form in self._forms[-_MAX_OPEN_FORMS:])

    def build_form(self, tool: Tool, arguments: dict[str, Any], request_text: str | None) -> ToolForm:
        """Return the form for a new call, without adding it. It keeps the values of an earlier form of `tool`.

        `request_text` is the message that `arguments` were captured from, or None if an LLM extracted them.
        """
        record = FormRecord(tool=tool.name, batch=self._next_batch, is_keyless=request_text is not None)
        if earlier := self._find_earlier_form(tool):
            record.slots = earlier.record.slots.model_copy(deep=True)
            if earlier.record.is_paused:
                record.slots.miss_count, record.slots.last_filled = 0, []
            if not record.is_keyless:  # an LLM removes an optional argument by omitting it
                kept_names = set(tool.parameters.get("required", ())) - record.slots.prompts.keys()
                record.slots = Slots(
                    values={key: item for key, item in record.slots.values.items() if key in kept_names}
                )
        form = ToolForm(tool, record, self._context)
        if request_text is None:
            form.add_extracted_arguments(arguments)
        else:
            form.add_matched_arguments(arguments, request_text)
        return form

    def add_form(self, form: ToolForm) -> None:
        """Make `form` active, in place of the earlier form of its tool. The rest of that form's batch joins it."""
        if (earlier := self._find_earlier_form(form.tool)) in self._expiring:
            self._expiring.remove(earlier)
        elif earlier:
            self._forms.remove(earlier)
            for sibling in [other for other in self._forms if other.record.batch == earlier.record.batch]:
                sibling.record.batch = form.record.batch
                sibling.record.is_paused, sibling.record.stalled_turn_count = False, 0
        self._forms.append(form)
        self.save_forms()

    def remove_forms(self, forms: Sequence[ToolForm] | None = None) -> None:
        """Discard `forms`, or all forms."""
        self._forms = [] if forms is None else [form for form in self._forms if form not in forms]
        self.save_forms()

    def suspend_forms(self, forms: Sequence[ToolForm]) -> None:
        """Make `forms` dormant."""
        for form in forms:
            form.record.is_dormant = True
        self.save_forms()

    def pause_stalled_forms(self) -> bool:
        """Count the user's message for the active forms, and pause them if too many in a row have changed nothing.

        Return whether they were paused.
        """
        forms = self.active_forms
        has_progress = any(form.get_progress() != self._initial_progress.get(form) for form in forms)
        count = 0 if has_progress else 1 + max((form.record.stalled_turn_count for form in forms), default=0)
        for form in forms:
            form.record.stalled_turn_count, form.record.is_paused = count, count >= _MAX_STALLED_TURNS
        return count >= _MAX_STALLED_TURNS

    def keep_dormant_forms(self) -> None:
        """Keep the dormant forms for one more message."""
        self._forms, self._expiring = self._forms + self._expiring, []
        self.save_forms()

    def ask_question(self, form: ToolForm) -> str:
        """Return the next question of the incomplete `form`, and expect its answer."""
        question = self._state.form_question = form.filler.ask_next_field()
        self.save_forms()
        if form.record.slots.miss_count != _MISSES_BEFORE_HINT:
            return question
        language = self._context.language
        offer = get_message("handoff.offer_person", language) * self._request.grounded
        return join_sentences((get_message("forms.cancel_hint", language), offer, question), language)

    def revive_forms(self) -> None:
        """Make the `correctable_forms` active again."""
        for form in self.correctable_forms:
            form.record.is_dormant = False
            self._expiring.remove(form)
            self._forms.append(form)

    def _find_earlier_form(self, tool: Tool) -> ToolForm | None:
        forms = reversed(self._expiring + self._forms)
        return next((form for form in forms if form.tool is tool and form.record.batch < self._next_batch), None)
