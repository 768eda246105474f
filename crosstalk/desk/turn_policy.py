"""The desk's steps in one response: handoff, retrieval, classification of the outcome, and telephone rules."""

import re
from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace

from crosstalk.desk.handoff import Handoff, HandoffStep
from crosstalk.desk.itinerary import build_itinerary_card
from crosstalk.desk.retrieval import RetrievalResult, Retriever
from crosstalk.dialog.control_tags import PERSON_TAG, UNKNOWN_TAG
from crosstalk.dialog.history import split_unanswered
from crosstalk.dialog.interfaces import Ending
from crosstalk.dialog.model import Request
from crosstalk.dialog.policy import GeneratedAnswer, Paraphrase, Segment, TurnContext, TurnPolicy
from crosstalk.dialog.tools.executor import has_failed
from crosstalk.i18n import get_message, get_separator, join_sentences
from crosstalk.nlu.intents import Intent
from crosstalk.store.models import Source, Turn
from crosstalk.text.normalization import extract_terms
from crosstalk.text.sentences import ends_with_question_mark

_OFFER_INSTRUCTION = "If you cannot answer, offer to take a message for the staff."
_NO_ANSWER_PHRASE = re.compile(
    r"\bI(?: do(?:n['’]t| not) (?:know|have (?:that|any|the|this|enough)? ?(?:information|details))"
    r"| (?:could(?:n['’]t| not)|can['’]t|cannot) find)"
    r"|(?:分|わ)かりません|分かりかねます|情報[がは](?:ありません|ございません)"
)
_MAX_CITATIONS = 3
_MIN_RELATIVE_CITATION_SCORE = 0.6


class CommonTurnPolicy(TurnPolicy):
    """The rules for every persona: the `card` key, and the goodbye that ends a telephone call."""

    def __init__(self, context: TurnContext) -> None:
        self._context, self._request = context, context.request
        self._language, self._session = context.request.language, context.tool_context.session
        self._intent = Intent()

    def observe_intent(self, intent: Intent) -> None:
        self._intent = intent

    def finish_turn(self, turn: Turn, generated_text: str, *, is_transcript: bool) -> Ending | None:
        persona = self._request.persona
        if persona and persona.card and (itinerary := build_itinerary_card(generated_text, self._language)):
            turn.card, remaining_text = itinerary
            turn.text = turn.text if is_transcript else remaining_text
        is_goodbye = self._session.channel == "phone" and "bye" in self._intent.small_talk
        return "hang_up" if is_goodbye and _was_delivered(turn) else None


class SupportTurnPolicy(CommonTurnPolicy):
    """A grounded persona's turn: it answers from `retriever` and tools, and otherwise offers a handoff."""

    def __init__(self, context: TurnContext, retriever: Retriever, *, is_generative: bool, can_transfer: bool) -> None:
        super().__init__(context)
        self._retriever, self._is_generative = retriever, is_generative
        self._handoff = Handoff(context, can_transfer=can_transfer)
        self._question, self._earlier_messages = split_unanswered(self._request.history)
        self._step: HandoffStep | None = None
        self._retrieval: RetrievalResult | None = None
        self._sources: list[Source] = []
        self._has_answer = False

    @property
    def is_cancellable(self) -> bool:
        return self._step is None

    @property
    def claims_message(self) -> bool:
        return self._handoff.claims_message(self._intent)

    @property
    def retrieval(self) -> RetrievalResult | None:
        """The result of this turn's search, or None if there was none."""
        return self._retrieval

    @property
    def sources(self) -> Sequence[Source]:
        """The passages on which the answer is based."""
        return self._sources

    @property
    def has_answer(self) -> bool:
        """True if a passage or a tool answered the question."""
        return self._has_answer

    def intercept_message(self) -> AsyncGenerator[Segment] | None:
        if not (step := self._handoff.handle_message(self._intent)):
            return None
        self._apply_step(step)
        return self._generate_step_reply(step, paraphrase=True) if step.reply else None

    async def prepare_request(self, request: Request, *, has_tool_result: bool) -> Request:
        self._question, self._earlier_messages = split_unanswered(request.history)
        if not has_tool_result and not request.intent.small_talk:
            self._retrieval = await self._retriever.search_passages(
                request.intent.content or self._question, self._earlier_messages, rerank=not self._is_generative
            )
            request = replace(request, passages=self._retrieval.relevant)
        if self._handoff.is_offer_due_on_failure:
            request = replace(request, instructions=f"{request.instructions}\n{_OFFER_INSTRUCTION}")
        return request

    async def review_answer(self, answer: GeneratedAnswer) -> AsyncGenerator[Segment]:
        ends_in_question = ends_with_question_mark(answer.text.rstrip())
        has_asked = ends_in_question and (self._is_generative or answer.grounds is not None)
        result = answer.tool_uses[-1].result if answer.tool_uses and answer.grounds is None else None
        if self._handoff.is_message_deferred:
            self._record_outcome(answer)
            is_doubtful = (
                has_failed(result) or PERSON_TAG in answer.tags or bool(answer.grounds and answer.grounds.is_doubtful)
            )
            step = self._handoff.resume_message(is_answered=self._has_answer and not is_doubtful, may_ask=not has_asked)
            self._apply_step(step)
            async for segment in self._generate_step_reply(step, paraphrase=False):
                yield segment
            return
        if PERSON_TAG in answer.tags and not self._handoff.awaits_contact:
            step = self._handoff.start_handoff(self._intent)
            self._apply_step(step)
            if step.receipt_key or step.transfers or self._context.is_staff_present or not has_asked:
                async for segment in self._generate_step_reply(step, paraphrase=False):
                    yield segment
            return
        if isinstance(result, dict) and result.get("needs") == "person":
            offer = self._handoff.record_failure(urgent=True)
            yield "" if has_asked else offer
        elif has_failed(result):
            yield self._handoff.record_failure(may_ask=False)
        else:
            is_unknown = self._record_outcome(answer)
            offer = self._get_offer(answer, is_unknown=is_unknown, may_ask=self._is_generative or not has_asked)
            fallback = get_message("dialog.unknown" if is_unknown else "handoff.no_message", self._language)
            yield join_sentences(("" if answer.text else fallback, "" if has_asked else offer), self._language)
        if self._handoff.awaits_contact and not ends_in_question:
            yield self._handoff.ask_for_contact()

    def handle_failure(self) -> str:
        if not (note := self._handoff.rescue_line()):
            return self._handoff.record_failure()
        self._context.transaction.add_note(note)
        return self._handoff.ask_for_contact() if self._handoff.awaits_contact else ""

    def finish_turn(self, turn: Turn, generated_text: str, *, is_transcript: bool) -> Ending | None:
        if self._handoff.is_message_deferred and (note := self._handoff.rescue_line()):  # the answer did not complete
            self._context.transaction.add_note(note)
        turn.sources = self._sources if turn.text else []
        ending = super().finish_turn(turn, generated_text, is_transcript=is_transcript)
        if self._step and self._step.transfers and _was_delivered(turn):
            self._handoff.record_transfer()
            return ending or "transfer"
        return ending

    def _apply_step(self, step: HandoffStep) -> None:
        self._step = step
        if step.note:
            self._context.transaction.add_note(step.note)

    async def _generate_step_reply(self, step: HandoffStep, *, paraphrase: bool) -> AsyncGenerator[Segment]:
        """Yield the reply of `step`. A receipt follows the write of its note, and states the result of that write."""
        sentences, is_spoken = [step.reply], self._request.spoken
        if step.preface:
            yield step.preface + get_separator(self._language)
        if step.receipt_key:
            thanks = get_message("handoff.thanks", self._language)
            if is_spoken:  # a response is committed only once it has audio, and nothing is stored before the commit
                yield thanks + get_separator(self._language)
            durability = await self._context.transaction.save_notes()
            is_saved = durability != "unsaved"
            receipt = get_message(f"handoff.{step.get_receipt_key(durability)}", self._language)
            has_thanks = step.receipt_key == "message_taken" and is_saved and not is_spoken
            sentences = [thanks * has_thanks, receipt, step.read_back * is_saved, step.reply]
            paraphrase &= durability == "stored"  # a model that rewords a failure could turn it into a success
        text = join_sentences(sentences, self._language)
        yield Paraphrase(text) if paraphrase else text

    def _record_outcome(self, answer: GeneratedAnswer) -> bool:
        """Record the sources of `answer`, or its question as unanswered. Return True if it is an "I don't know"."""
        if answer.grounds is not None:
            is_unknown, self._sources = not answer.grounds.sources, list(answer.grounds.sources)
        else:
            is_unknown = UNKNOWN_TAG in answer.tags or bool(
                not answer.tool_uses and _NO_ANSWER_PHRASE.search(answer.text)
            )
            if self._is_generative and not is_unknown and not answer.tool_uses:
                self._sources = _find_cited_passages(answer.text, answer.request.passages)
        self._has_answer = bool(self._sources or answer.tool_uses) and not is_unknown
        if self._has_answer:
            self._handoff.record_success()
        is_doubtful = answer.grounds is not None and answer.grounds.is_doubtful
        intent = answer.request.intent
        is_unanswered = (is_unknown and not intent.small_talk) or self._is_unsupported_question(intent)
        if is_doubtful or (is_unanswered and not self._has_answer):
            self._context.transaction.add_note(self._handoff.record_unanswered(self._question))
            if self._handoff.is_message_open:
                self._context.transaction.add_note(self._handoff.add_unanswered_line())
        return is_unknown

    def _is_unsupported_question(self, intent: Intent) -> bool:
        """Return True if no passage or earlier tool result could answer. This covers a model that omits its tags."""
        if not (self._is_generative and self._retrieval and intent.is_question):
            return False
        return not any(message.tools for message in self._request.history)

    def _get_offer(self, answer: GeneratedAnswer, *, is_unknown: bool, may_ask: bool) -> str:
        """Count the turn as a failure if it is one, and return the offer of a handoff if that is due."""
        intent = answer.request.intent
        is_upset = "rude" in intent.small_talk or (is_unknown and intent.is_complaint)
        if is_unknown or is_upset or "wrong" in intent.small_talk:
            return self._handoff.record_failure(may_ask=may_ask, urgent=is_upset)
        return ""


def _was_delivered(turn: Turn) -> bool:
    """Return False if `turn` was interrupted: a caller who talks over a goodbye or a transfer has more to say."""
    return not (turn.cut or turn.aborted)


def _find_cited_passages(reply: str, passages: Sequence[Source]) -> list[Source]:
    """Return the passages whose distinctive terms `reply` uses most, or else the first of `passages`."""
    reply_terms = extract_terms(reply)
    shared_terms = [extract_terms(f"{passage.title} {passage.text}") & reply_terms for passage in passages]
    scores = [sum(1 / sum(term in other for other in shared_terms) for term in terms) for terms in shared_terms]
    ranked = sorted(zip(scores, passages, strict=True), key=lambda pair: -pair[0])[:_MAX_CITATIONS]
    cited = [passage for score, passage in ranked if score > _MIN_RELATIVE_CITATION_SCORE * ranked[0][0]]
    return cited or list(passages[:1])
