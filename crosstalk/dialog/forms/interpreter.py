"""The effect of one user message on the open forms: a value, a correction, a pause, a cancellation or none."""

from dataclasses import dataclass, replace
from typing import get_args

from crosstalk.dialog.forms import utterances
from crosstalk.dialog.forms.open_forms import OpenForms
from crosstalk.dialog.forms.tool_form import ToolForm
from crosstalk.dialog.history import INTERRUPTION_MARK, get_last_reply
from crosstalk.dialog.model import Request
from crosstalk.dialog.tools.base import Tool, Utterance
from crosstalk.fields.identifiers import IdentifierField
from crosstalk.i18n import get_message, join_sentences, list_translations
from crosstalk.nlu.intents import ContentLabel, DialogAct, Intent, IntentLabel
from crosstalk.nlu.questions import is_question
from crosstalk.text.normalization import normalize_utterance

_MAX_MISREAD_WORDS = 3
_QUESTION_PREFIX_LENGTH = 10  # a caller who has heard this many characters of a question may be answering it
_LABELS_BEFORE_PARSING = frozenset({"wait", "why", "never_mind", "repeat", "afresh"})  # "one second" is not a number
_OTHER_TOPIC_LABELS = frozenset(get_args(ContentLabel)) - {"statement", "correction", "order_number_unknown"}
_DOUBTFUL_LABELS = frozenset({"filler", "name", "praise", "trouble", "rude", "unsure", "help"})  # or a short answer
_LABELS_FOR_THE_MODEL = frozenset({"who", "abilities", "languages", "rude", "help", "trouble"})
_ACKNOWLEDGEMENT_LABELS = frozenset({"yes", "okay", "thanks"})
_UNCOUNTED_LABELS = frozenset({"wait", "repeat", "why"})  # the user is still attending to the form
_WITHDRAWAL_LABELS = frozenset({"negated", "never_mind"})
_LABEL_BY_ACT: dict[DialogAct, IntentLabel] = {
    "decline": "no",
    "wait": "wait",
    "repeat": "repeat",
    "cancel": "never_mind",
}
"""The acts of clauses that are no name and no free text, each with the small talk that it amounts to."""
_MAX_REMAINDER_WORDS = 8  # in "hang on, the kettle is boiling", the second clause is no answer either
_TEMPORAL_KINDS = ("date", "time", "datetime")


@dataclass(frozen=True, slots=True)
class FormStep:
    """The reply to a message that a form has handled."""

    text: str = ""
    side_question: str = ""
    """The part of the message that the model answers."""
    continues: bool = True
    """True if the active forms then ask their next question, run, or ask for consent."""


class FormInterpreter:
    """Applies the last message of `request`, which the classifier labelled `intent`, to `forms`."""

    def __init__(self, forms: OpenForms, request: Request, intent: Intent) -> None:
        self._forms, self._request = forms, request
        self._text = request.history[-1].content.removesuffix(INTERRUPTION_MARK)
        self._classified_intent = utterances.verify_acts(intent)
        if self._is_repeated_answer(intent):
            self._classified_intent = replace(intent, clauses=())
        self._acts = self._classified_intent.acts
        tools = [tool for tool in request.tools if tool.is_user_defined or forms.active_forms]
        self._requested_tools = list_requested_tools(replace(request, tools=tools), self._text, intent)
        own_tools = [form.tool for form in forms.active_forms]
        self.requests_other_tool = any(tool.is_user_defined and tool not in own_tools for tool in self._requested_tools)
        """True if the message asks for a user-defined tool that has no active form."""
        self.intent = self._correct_intent(intent)
        """The intent, corrected for what the classifier does not know: the tools, and the open question."""

    def handle_message(self, *, awaits_consent: bool, is_contested: bool) -> FormStep | None:
        """Apply the message. Return None if it is on another topic, which loses no value.

        If `is_contested`, the policy also claims the message, and a form takes only the contact that it asked for.
        """
        forms, intent, step = self._forms, self.intent, None
        form = None if awaits_consent else next((form for form in forms.active_forms if form.filler.next_field), None)
        if not (is_contested or (form and forms.open_question)):
            step = self._correct_dormant_forms(awaits_consent)
        if form and not step:
            step = self._take_expected_contact(form) if is_contested else self._continue_form(form)
        if awaits_consent and not (step or intent.is_refusal or intent.labels & _WITHDRAWAL_LABELS):
            forms.revive_forms()  # so that they ask for consent again after the answer
        is_aside = intent.small_talk and not (intent.is_refusal or intent.labels & _LABELS_FOR_THE_MODEL)
        if is_aside and not (form or step or is_contested) and forms.active_forms:
            filler = forms.active_forms[0].filler
            name = filler.find_named_field(self._text) if "why" in intent.labels else None
            step = FormStep(filler.get_reason(name) if name else "")
        is_counted = not (is_contested or self.requests_other_tool or intent.small_talk & _UNCOUNTED_LABELS)
        if is_counted and forms.pause_stalled_forms():
            step = FormStep(self._get_text("forms.paused"), side_question=self._text, continues=False)
        forms.save_forms()
        return step

    def _correct_intent(self, intent: Intent) -> Intent:
        """The classifier may read "cancel booking 7" as "never mind", and "see a doctor" as asking for a person."""
        is_false_handoff = intent.is_handoff_request and not utterances.mentions_staff(self._text)
        if (intent.small_talk or is_false_handoff) and self.requests_other_tool:
            return Intent(frozenset({"request"}), self._text)
        if self._forms.open_question and (label := self._find_false_withdrawal(intent)):
            return Intent(frozenset({label}))
        has_form = self._forms.active_forms or self._forms.correctable_forms
        if has_form and (act := self._find_sole_act(intent)):
            return Intent(frozenset({_LABEL_BY_ACT[act]}))
        if self._forms.open_question and intent.labels == {"never_mind"} and not self._acts:  # "I don't mind"
            return Intent(frozenset({"unsure"}))
        if self._forms.open_question and (
            is_false_handoff or self._is_misread_answer(intent) or self._is_false_wait(intent)
        ):
            return Intent(frozenset({"statement"}), self._text)
        return intent

    def _find_false_withdrawal(self, intent: Intent) -> IntentLabel | None:
        """Return the true label of a message that would wrongly discard the form."""
        forms = self._forms.active_forms
        if not (intent.labels & _WITHDRAWAL_LABELS or "cancel" in self._acts) or any(map(self._has_typed_value, forms)):
            return None
        if utterances.is_denied_withdrawal(self._text, " ".join(form.tool.name for form in forms)):
            return "repeat"
        return "wait" if utterances.is_wait_with_false_cancel(intent) else None

    def _find_sole_act(self, intent: Intent) -> DialogAct | None:
        """Return the act of a message that only cancels, or that only declines or defers the open question."""
        requests_tool = any(tool.is_user_defined for tool in self._requested_tools)
        if len(self._acts) != 1 or requests_tool or intent.labels & {"yes", "bye", "done", "why", "afresh"}:
            return None
        (act,) = self._acts
        if act not in _LABEL_BY_ACT or (intent.is_handoff_request and utterances.mentions_staff(self._text)):
            return None
        if not self._forms.open_question:
            return act if act == "cancel" else None
        return None if any(map(self._has_typed_value, self._forms.active_forms)) else act

    # A form that lacks a value

    def _continue_form(self, form: ToolForm) -> FormStep | None:
        intent, filler = self.intent, form.filler
        small_talk, open_question = intent.small_talk, self._forms.open_question
        if not open_question:  # the last reply asked something else
            if not form.record.is_keyless or self._requested_tools or small_talk & {"yes", "no", "done"}:
                return self._cancel_forms() if small_talk & {"never_mind", "bye"} else None
        elif small_talk and get_last_reply(self._request.history) in list_translations("dialog.check_in"):
            return self._handle_small_talk(form) if small_talk & {"bye", "wait"} else FormStep()
        is_option = filler.expected_kind == "choice" and self._is_bare_answer(form)  # an option may be "repeat"
        named_field = None if intent.is_question else filler.find_named_field(self._text)
        named_field = named_field if named_field in filler.slots.values else None
        is_dispute = bool(named_field and intent.labels & {"wrong", "correction"})
        if step := self._recall_value(form):
            return step
        if open_question and self._acts == {"decline"} and intent.is_refusal and not self._has_typed_value(form):
            return self._explain_field(form)
        if small_talk & _LABELS_BEFORE_PARSING and not (is_option or is_dispute):
            return self._handle_small_talk(form)
        if self.requests_other_tool and not self._is_bare_answer(form):
            return None
        if step := self._fill_slots(form, is_dispute=is_dispute):
            return step
        if named_field and (is_dispute or utterances.has_only_values(self._text, (), named_field)):
            filler.reject_value(named_field)
            return FormStep()
        if small_talk or "why" in intent.labels:
            return self._handle_small_talk(form)
        if open_question and "decline" in self._acts and not is_question(self._text):
            return self._explain_field(form)
        if open_question and self._acts & {"exclusion", "wait", "repeat"} and not is_question(self._text):
            return FormStep()
        if intent.labels & _WITHDRAWAL_LABELS:  # the form stays for one message, in case the label is wrong
            self._forms.suspend_forms(self._forms.active_forms)
            return None if intent.is_question else FormStep(self._get_text("dialog.not_done"), continues=False)
        if intent.is_question or intent.labels & _OTHER_TOPIC_LABELS or not (form.record.is_keyless and open_question):
            return None
        filler.record_miss()
        return FormStep()

    def _fill_slots(self, form: ToolForm, *, is_dispute: bool) -> FormStep | None:
        """Apply the values in the message. Return None if it has none. A dispute of a value is no free text."""
        intent, filler = self.intent, form.filler
        # The classifier reads bare keywords, such as "knee pain", as a query.
        text = self._remove_non_answers(form)
        has_question = intent.is_question and (filler.expected_kind != "text" or is_question(text))
        text, side_question = filler.split_side_question(text) if has_question else (text, "")
        results = filler.parse_message(text) if text else {}
        is_cut_short = self._is_question_unheard()
        if is_dispute or is_cut_short or not self._may_be_free_text(form):
            results = {name: result for name, result in results.items() if form.tool.fields[name].kind != "text"}
        is_aside = intent.labels & _WITHDRAWAL_LABELS or (
            filler.expected_kind == "choice" and self._acts & _LABEL_BY_ACT.keys()
        )
        if is_aside and all(result.status == "invalid" for result in results.values()):
            return None
        if filler.expected_kind == "name" and intent.small_talk and intent.labels <= _ACKNOWLEDGEMENT_LABELS:
            return None
        if results:
            filler.apply_results(results, text)
        elif not text or intent.small_talk - {"name"} or not filler.extend_last_answer(text, is_cut_short=is_cut_short):
            return None
        return FormStep(side_question=side_question)

    def _remove_non_answers(self, form: ToolForm) -> str:
        """Return the message without the clauses that the expected field would mistake for its value."""
        intent, kind = self._classified_intent, form.filler.expected_kind
        if kind == "text":
            return self._text  # "I'm away on Monday" may be the reason
        return intent.remove_clauses(self._text, "exclusion", *(_LABEL_BY_ACT if kind == "name" else ()))

    def _take_expected_contact(self, form: ToolForm) -> FormStep | None:
        """Read "call me on 415 555 0143" as the answer to a question for a phone number, and not as a handoff."""
        if not self._forms.open_question or form.filler.expected_kind not in ("phone", "email", "contact"):
            return None
        results = form.filler.parse_message(self._text)
        if form.filler.slots.expected not in results:
            return None
        form.filler.apply_results(results, self._text)
        return FormStep()

    def _recall_value(self, form: ToolForm) -> FormStep | None:
        name = form.filler.find_named_field(self._text) if utterances.is_recall_request(self._text) else None
        return FormStep(form.filler.describe_value(name)) if name and name in form.arguments else None

    def _handle_small_talk(self, form: ToolForm) -> FormStep | None:
        filler, labels = form.filler, self.intent.labels
        if "why" in labels:
            return FormStep(filler.get_reason(filler.find_named_field(self._text) or filler.next_field or ""))
        if labels & {"never_mind", "bye"} or labels >= {"no", "thanks"}:
            return self._cancel_forms()
        if "afresh" in labels:
            filler.clear_values()
            return FormStep()
        if labels & {"no", "wrong", "done"}:
            return self._handle_denial(form)
        if "wait" in labels:
            self._forms.ask_question(form)  # the question stays open, but is not repeated
            return FormStep(self._get_text("small_talk.wait"), continues=False)
        if labels & _LABELS_FOR_THE_MODEL:
            return None
        filler.slots.miss_count += bool(labels & {"yes", "unsure", "puzzled"})
        return FormStep()

    def _handle_denial(self, form: ToolForm) -> FormStep | None:
        """A bare "no" rejects what was just read back, or else declines to give the expected value."""
        filler, labels = form.filler, self.intent.labels
        slots, name = filler.slots, filler.next_field or ""
        if filler.withdraw_change():
            return FormStep()
        if name in slots.drafts:
            filler.reject_value(name)
        elif slots.last_filled and ("wrong" in labels or ("no" in labels and self._request.spoken)):
            if len(slots.last_filled) > 1:
                self._forms.ask_question(form)
                return FormStep(self._get_text("forms.which_detail"), continues=False)
            filler.reject_value(slots.last_filled[0])
        elif slots.miss_count:
            return self._cancel_forms()
        else:
            return self._explain_field(form)
        return FormStep()

    def _explain_field(self, form: ToolForm) -> FormStep:
        """Say why the value that the user withholds is needed, and how to stop. The form asks for it again."""
        filler = form.filler
        filler.slots.miss_count = 1  # at a higher count, the next question would repeat the hint
        sentences = filler.get_reason(filler.next_field or ""), self._get_text("forms.cancel_hint")
        return FormStep(join_sentences(sentences, self._request.language))

    def _cancel_forms(self) -> FormStep | None:
        if self.intent.labels & {"bye", "done"}:
            self._forms.remove_forms()
            return None
        self._forms.remove_forms(self._forms.active_forms)
        return FormStep(self._get_text("dialog.not_done"))

    # A form that has asked for consent, or that was declined or refused

    def _correct_dormant_forms(self, awaits_consent: bool) -> FormStep | None:
        forms, intent = self._forms.correctable_forms, self.intent
        if self.requests_other_tool:
            return None
        for form in forms:
            if step := self._correct_form(form):
                self._forms.revive_forms()
                return step
        is_denial = intent.labels & {"no", "wrong", "correction"} and not intent.is_question
        is_final = intent.labels & {*_WITHDRAWAL_LABELS, "thanks", "bye", "done"}
        if awaits_consent and is_denial and not is_final and any(form.arguments for form in forms):
            self._forms.keep_dormant_forms()
            return FormStep(self._get_text("forms.declined"), continues=False)
        # "There's only ten now" may be meant for any of several fields, and must not seem to have been applied.
        is_remark = "statement" in intent.labels and not (intent.is_question or is_final)
        if awaits_consent and forms and is_remark and utterances.has_number(self._text):
            self._forms.revive_forms()
            return FormStep(self._get_text("forms.unchanged"))
        return None

    def _correct_form(self, form: ToolForm) -> FormStep | None:
        intent, filler = self.intent, form.filler
        filler.slots.expected = None
        if step := self._recall_value(form):
            return step
        text = self._remove_non_answers(form)
        text, side_question = filler.split_side_question(text) if intent.is_question else (text, "")
        results = filler.parse_message(text) if text else {}
        if utterances.is_control_phrase(text):  # "in the morning" has only the words of a greeting
            results = {key: result for key, result in results.items() if "time" in form.tool.fields[key].kind}
        may_name_field = not (intent.is_question or intent.labels & _WITHDRAWAL_LABELS or intent.labels == {"why"})
        named_field = filler.find_named_field(self._text) if may_name_field else None
        if any(result.status != "valid" or result.value != form.arguments.get(key) for key, result in results.items()):
            filler.apply_results(results, text)
        elif not results and (name := named_field or self._find_excluded_field(form)):
            filler.reject_value(name)
        elif "afresh" in intent.small_talk:
            filler.clear_values()
        elif not results:  # a value that is only repeated needs the same question again
            return None
        return FormStep(side_question=side_question)

    def _find_excluded_field(self, form: ToolForm) -> str | None:
        """Return the field whose date or time the message rules out, as "I'm away on the 14th" does."""
        results = form.filler.parse_message(self._text) if "exclusion" in self._acts else {}
        return next((name for name in results if form.tool.fields[name].kind in _TEMPORAL_KINDS), None)

    # Tests on the message

    def _is_misread_answer(self, intent: Intent) -> bool:
        """Return whether a name or a short free text, such as "stop smoking", is labelled as if it had no content."""
        if intent.content or all(
            form.filler.expected_kind not in ("name", "text") for form in self._forms.active_forms
        ):
            return False
        if intent.labels <= _ACKNOWLEDGEMENT_LABELS and len(self._text.split()) == 1:
            return False
        if "never_mind" in intent.labels and self._acts == {"answer"}:  # "I keep forgetting things"
            return not utterances.is_control_phrase(self._text)
        is_short = self._text.isascii() and len(self._text.split()) <= _MAX_MISREAD_WORDS
        return (is_short or intent.labels <= _DOUBTFUL_LABELS) and not utterances.is_control_phrase(self._text)

    def _is_repeated_answer(self, intent: Intent) -> bool:
        """Return whether the user repeats words that were read as a request to repeat: "it keeps cutting out"."""
        earlier_texts = [message.content for message in self._request.history[:-1] if message.role == "user"]
        is_repeated = normalize_utterance("".join(earlier_texts[-1:])) == normalize_utterance(self._text)
        return is_repeated and bool(intent.content) and intent.acts.isdisjoint(("decline", "cancel", "exclusion"))

    def _is_false_wait(self, intent: Intent) -> bool:
        """Return whether a message that is labelled as a request for time gives a value: "put it under Ann Lee"."""
        if "wait" not in intent.small_talk:
            return False
        return any(
            self._is_bare_answer(form)
            or any(
                result.status == "valid" for result in form.filler.parse_message(self._text, is_answer=False).values()
            )
            for form in self._forms.active_forms
            if not utterances.is_control_phrase(self._text)
        )

    def _may_be_free_text(self, form: ToolForm) -> bool:
        """A developer's question may be "Any allergies?", to which "no" is an answer. A repeated request is none."""
        if not self._forms.open_question:
            return False
        remainder = self._classified_intent.remove_clauses(self._text, *_LABEL_BY_ACT)
        is_identifier = isinstance(form.tool.fields.get(form.filler.slots.expected or ""), IdentifierField)
        has_code = is_identifier and utterances.has_number(remainder)  # "hang on, it's 550912"
        if remainder != self._text and len(remainder.split()) <= _MAX_REMAINDER_WORDS and not has_code:
            return False
        if labels := self.intent.small_talk:
            return bool(labels & {"yes", "no", "done", "unsure"}) and form.filler.slots.expected in form.tool.questions
        is_request = form.tool in self._requested_tools
        return not (is_request and utterances.has_only_values(self._text, (), f"{form.tool.name} need want"))

    def _is_bare_answer(self, form: ToolForm) -> bool:
        """Return whether the message only gives the expected typed value, even if its words also match a tool."""
        filler = form.filler
        result = filler.parse_message(self._text).get(filler.slots.expected or "")
        if not result or result.status != "valid" or filler.expected_kind in ("text", "name"):
            return False
        return utterances.has_only_values(self._text, [result.span], " ".join(form.tool.fields))

    def _has_typed_value(self, form: ToolForm) -> bool:
        """Return whether the message has a value that is no name and no free text: "private" may be an option."""
        results = form.filler.parse_message(self._text)
        kinds = {form.tool.fields[name].kind for name, result in results.items() if result.status == "valid"}
        return bool(kinds - {"name", "text"})

    def _is_question_unheard(self) -> bool:
        """Return whether the caller spoke again before the open question was played."""
        previous, question = self._request.history[-2:-1], self._forms.open_question
        if not (previous and question and self._request.spoken):
            return False
        is_cut = previous[0].content.endswith(INTERRUPTION_MARK)
        return previous[0].role == "user" or (is_cut and question[:_QUESTION_PREFIX_LENGTH] not in previous[0].content)

    def _get_text(self, key: str) -> str:
        return get_message(key, self._request.language)


def list_requested_tools(request: Request, text: str, intent: Intent) -> list[Tool]:
    """Return the tools of `request` that the user's `text`, which has `intent`, asks for by their phrases or name."""
    utterance = Utterance(text, get_last_reply(request.history), request.state, request.language, intent)
    return [tool for tool in request.tools if tool.match and isinstance(tool.match(utterance), dict)]
