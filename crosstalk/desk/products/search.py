"""Table search: answers a question from the rows of the documents' tables, in the context of the conversation."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

from crosstalk.desk.products.answers import Executor, find_peers
from crosstalk.desk.products.catalog import Catalog
from crosstalk.desk.products.intents import COLUMN_MASK, OUT_OF_SCOPE, ROW_MASK, IntentModel, load_intent_model
from crosstalk.desk.products.prices import PriceList
from crosstalk.desk.products.question import Question, Word, get_frame, mark_references, parse_question
from crosstalk.desk.products.selection import (
    PRICE_INTENTS,
    TIME_INTENTS,
    Selection,
    names_other_row,
    select_rows,
    select_variants,
)
from crosstalk.desk.products.semantics import Semantics
from crosstalk.desk.products.table import Row
from crosstalk.desk.retrieval import ExtractedAnswer
from crosstalk.dialog.model import Message
from crosstalk.errors import ProviderError
from crosstalk.i18n import get_message
from crosstalk.nlu.embedding_cache import NO_CACHE, EmbeddingCache
from crosstalk.nlu.retrieval_models import Embedder
from crosstalk.store.desk_models import Shop
from crosstalk.store.models import Source
from crosstalk.text.fillers import remove_query_fillers
from crosstalk.text.sentences import find_sentence_spans

_MAX_TEXT_CHARS = 400
_MAX_HISTORY_MESSAGES = 12
_MAX_SOURCES = 10
_MAX_UNKNOWN_WORDS = 3
_MAX_INTENT_GAP = 0.12  # The second intent is tried too if its score is this close to the first.
_CLAUSE_START = re.compile(
    r"(?<=[.?!,;] )(?=\w)|(?<=[。？！、])|\b(?=(?:how (?:much|long|many)|what(?:'?s| is| time| do))\b)", re.I
)
# These intents apply only to a row, so they can refer to one from before a change of subject.
_ROW_INTENTS = ("size", "material", "weight", "variations", "code", "stock")
# These intents do not ask for one cell of one row.
_UNSPECIFIC_INTENTS = ("about", "same", *PRICE_INTENTS[1:], *TIME_INTENTS)


@dataclass(frozen=True, slots=True)
class TableAnswer:
    """The rows that answer a question, and the reply about them."""

    sources: Sequence[Source]
    answer: ExtractedAnswer
    is_exact: bool
    """False if the question names no row, or names it by a synonym. An answer from prose then takes precedence."""


class TableSearch:
    """Question answering over the rows of a `Catalog`. If the embedder fails, matching is by spelling only."""

    def __init__(self, embedder: Embedder, cache: EmbeddingCache = NO_CACHE) -> None:
        self._embedder, self._cache = embedder, cache
        self._loaded: tuple[IntentModel, Semantics] | None = None

    async def warm_up(self, catalog: Catalog) -> None:
        """Embed the example questions and the vocabulary of `catalog`, if it has rows."""
        if catalog.rows:
            with suppress(ProviderError):
                await (await self._load_models())[1].load_vectors(catalog)

    async def answer_question(
        self, question: str, history: Sequence[Message], catalog: Catalog, shop: Shop
    ) -> TableAnswer | None:
        """Return the answer to `question` from the rows of `catalog`, or None. `history` precedes `question`."""
        if not catalog.rows:
            return None
        history = history[-_MAX_HISTORY_MESSAGES:]
        return await self._run_turn(catalog, shop, lambda turn: turn.answer_message(question, history))

    async def describe_row(self, question: str, row: Row, catalog: Catalog, shop: Shop) -> ExtractedAnswer | None:
        """Return what `question` asks about `row`, which it names only by a paraphrase, or None if no cell says.

        The answer has a clarification that names `row`.
        """
        return await self._run_turn(catalog, shop, lambda turn: turn.describe_row(question, row))

    async def _run_turn[T](self, catalog: Catalog, shop: Shop, run: Callable[[_Turn], Awaitable[T]]) -> T:
        model, semantics = await self._load_models()
        today = datetime.now(ZoneInfo(shop.time_zone)).date()
        try:
            label_intents = await semantics.get_label_intents(catalog)
            return await run(_Turn(catalog, model, semantics, label_intents, shop.currency, today))
        except ProviderError:
            return await run(_Turn(catalog, model, None, {}, shop.currency, today))

    async def _load_models(self) -> tuple[IntentModel, Semantics]:
        if self._loaded is None:
            model = await asyncio.to_thread(load_intent_model)
            self._loaded = self._loaded or (model, Semantics(self._embedder, model, self._cache))
        return self._loaded


@dataclass(frozen=True, slots=True)
class _Turn:
    catalog: Catalog
    model: IntentModel
    semantics: Semantics | None
    label_intents: Mapping[str, Set[str]]
    currency: str
    today: date

    async def answer_message(self, message: str, history: Sequence[Message]) -> TableAnswer | None:
        """Try the whole `message`, and then its question without the background that precedes it."""
        for background, text in _iter_suffixes(_clean_text(message)):
            question = await self._parse(text)
            if sum(word.is_unknown for word in question.words) > _MAX_UNKNOWN_WORDS:
                continue
            for intent in await self._classify(question):
                question.intent = intent
                if answer := await self._answer_question(question, background, history):
                    return answer
            has_content = any(word.is_row_reference or word.is_unknown for word in question.words)
            if background and has_content and re.match(r"(?i)how|wh", text):
                break  # A shorter suffix would drop a condition of this question.
        return None

    async def describe_row(self, message: str, row: Row) -> ExtractedAnswer | None:
        """Apply the intent of the last question in `message` to `row` and its variants, whatever its other words."""
        text = _clean_text(message)
        question = await self._parse(text[find_sentence_spans(text)[-1][0] :])
        intents = await self._classify(question)
        if question.bound or names_other_row(question, row, self.catalog):
            return None
        prices = PriceList(self.currency, self.today, question.language)
        column_words = [word for word in question.words if word.terms and not word.is_row_reference]
        selection = Selection(select_variants(question, row, self.catalog), True, column_words, is_approximate=True)
        for question.intent in [intent for intent in intents[:1] if intent not in _UNSPECIFIC_INTENTS]:
            if reply := Executor(question, self.catalog, prices, self.label_intents).build_reply([selection], ()):
                clarification = get_message("knowledge.clarify_question", question.language, subject=row.name)
                return ExtractedAnswer(
                    reply.text, prices.build_source(row), is_doubtful=True, clarification=clarification
                )
        return None

    async def _parse(self, text: str) -> Question:
        return await asyncio.to_thread(parse_question, text, self.catalog, self.model, self.today)

    async def _classify(self, question: Question) -> list[str]:
        """Link and mark the words of `question`, and return its probable intents."""
        if self.semantics:
            await self.semantics.link_synonyms(question, self.catalog)
        mark_references(question, self.catalog)
        frame = get_frame(question, self.model)
        ranking = (
            await self.semantics.rank_intents(frame, self.catalog) if self.semantics else self.model.rank_intents(frame)
        )
        if {ROW_MASK, COLUMN_MASK} <= set(frame.split()):
            ranking = [(intent, score) for intent, score in ranking if intent != OUT_OF_SCOPE]
        if ranking[0][0] == OUT_OF_SCOPE:
            return []
        return [
            intent
            for intent, score in ranking[:2]
            if score >= ranking[0][1] - _MAX_INTENT_GAP and intent != OUT_OF_SCOPE
        ]

    async def _answer_question(
        self, question: Question, background: str, history: Sequence[Message]
    ) -> TableAnswer | None:
        has_reference = any(word.is_row_reference and not word.is_synonym for word in question.words)
        discussed: Sequence[Row]
        if background and not has_reference:
            # In "I saw the Aurora sofa. How much is it?", the background is the only context.
            discussed = [] if "?" in background else self.catalog.find_mentioned(background)
            if not discussed or question.intent == "range":
                return None
            question = replace(question, words=[*self._get_label_words(await self._parse(background)), *question.words])
        else:
            discussed = await self._find_discussed(question, history)
        if question.ordinal is not None and not discussed:
            return None
        is_elliptical = question.intent == "same"
        if is_elliptical and background:
            return None
        if is_elliptical and discussed:
            question = await self._inherit_request(question, history)
        return await asyncio.to_thread(self._execute, question, discussed, is_elliptical)

    async def _find_discussed(self, question: Question, history: Sequence[Message]) -> Sequence[Row]:
        """Return the rows that the conversation is about.

        After a turn about delivery, "how much is it?" no longer refers to the sofa, but "how big is it?" still does.
        """
        for message in reversed(history):
            text = _clean_text(message.content)
            needs_topic = message.role == "user" and question.intent not in _ROW_INTENTS and question.ordinal is None
            if needs_topic and any(word.is_unknown for word in (await self._parse(text)).words):
                return []
            if rows := self.catalog.find_mentioned(text):
                if question.ordinal is None:
                    return rows
                if len(names := list(dict.fromkeys(row.name for row in rows))) > 1:
                    return [row for row in rows if row.name in names[question.ordinal :][:1]]
        return []

    async def _inherit_request(self, question: Question, history: Sequence[Message]) -> Question:
        """Return `question`, such as "And the Aurora?", with the intent and the columns of the previous question."""
        words = list(question.words)
        has_column = any(word.terms and not word.is_row_reference for word in words)
        for message in reversed(history):
            if message.role == "user":
                previous = await self._parse(_clean_text(message.content))
                intent = [*await self._classify(previous), OUT_OF_SCOPE][0]
                columns = self._get_label_words(previous)
                words += [word for word in columns if not has_column or (word.frame_term and intent == "hours")]
                has_column = has_column or bool(columns)
                if intent != "same":
                    is_inheritable = intent not in (OUT_OF_SCOPE, "cheaper", "dearer")
                    return Question(
                        words, question.language, question.bound, None, intent if is_inheritable else "price"
                    )
        return question

    def _get_label_words(self, question: Question) -> list[Word]:
        """Return the words of `question` that are in a column's label, and in no row's name."""
        return [
            word
            for word in question.words
            if not word.is_row_reference
            and not word.is_number
            and self.catalog.label_terms & word.terms.keys()
            and self.catalog.name_terms.isdisjoint(word.terms)
        ]

    def _execute(self, question: Question, discussed: Sequence[Row], is_elliptical: bool) -> TableAnswer | None:
        intent = question.intent
        prices = PriceList(self.currency, self.today, question.language)
        references = [word for word in question.words if word.is_row_reference]
        if intent in ("cheaper", "dearer") and any(word.text in ("than", "より") for word in question.words):
            discussed = self.catalog.find_mentioned(" ".join(word.text for word in question.words)) or discussed
            question.words = [word for word in question.words if word not in references or not discussed]
        if intent in TIME_INTENTS and any(not word.is_synonym for word in references):
            # A timetable seldom says that its rows are ferries, so the noun after "last" need not match.
            nouns = [
                w for before, w in pairwise(question.words) if before.frame_term and (w.is_synonym or w.is_unknown)
            ]
            question.words = [word for word in question.words if word not in nouns[:1]]
        for scope in self._iter_scopes(question, discussed, is_elliptical):
            question.intent = intent
            if not (selections := select_rows(question, self.catalog, self.model, scope)):
                continue
            executor = Executor(question, self.catalog, prices, self.label_intents)
            if reply := executor.build_reply(selections, discussed):
                sources = [prices.build_source(row) for row in reply.rows[:_MAX_SOURCES]]
                is_exact = _is_exact(question, selections, is_elliptical and not discussed)
                return TableAnswer(sources, ExtractedAnswer(reply.text, sources[0]), is_exact)
            if scope and (question.has_pronoun or not references):
                return None
        return None

    def _iter_scopes(
        self, question: Question, discussed: Sequence[Row], is_elliptical: bool
    ) -> Iterator[Sequence[Row]]:
        """Yield the sets of rows to search, from the most specific. An empty one is the whole catalog."""
        references = [word for word in question.words if word.is_row_reference]
        names_row = any(not self.catalog.name_terms.isdisjoint(word.terms) for word in references)
        is_browsing = question.intent in ("range", "sale", *PRICE_INTENTS[1:]) or bool(question.bound)
        if discussed and is_browsing:
            is_choice = len(discussed) > 1 and question.intent in ("cheapest", "dearest") and not references
            is_follow_up = question.has_pronoun or question.intent in ("cheaper", "dearer") or bool(question.bound)
            if is_choice and (question.has_pronoun or question.words[0].text == "which"):
                yield discussed
            if question.intent == "sale" and question.has_pronoun:
                yield discussed
            if is_follow_up and not names_row:
                yield find_peers(discussed, self.catalog)
        elif discussed and not references:
            yield discussed
        elif discussed and (question.has_pronoun or is_elliptical or not names_row):
            yield [variant for row in discussed[:20] for variant in self.catalog.get_variants(row)]
            if question.has_pronoun or is_elliptical:
                yield find_peers(discussed, self.catalog)
        has_content = any(word.terms and not word.frame_term for word in question.words)
        if (
            references
            or has_content
            or (not question.has_pronoun and question.intent not in ("same", "about", "cheaper", "dearer"))
        ):
            yield ()


def _is_exact(question: Question, selections: Sequence[Selection], is_fragment: bool) -> bool:
    if is_fragment or any(selection.is_approximate for selection in selections):
        return False
    is_comparison = question.intent in PRICE_INTENTS[1:] or bool(question.bound)
    return is_comparison or all(selection.is_named for selection in selections) or question.intent in ("range", "sale")


def _clean_text(text: str) -> str:
    return remove_query_fillers(text[-2 * _MAX_TEXT_CHARS :])[-_MAX_TEXT_CHARS:]


def _iter_suffixes(text: str) -> Iterator[tuple[str, str]]:
    """Yield (background, remainder) for the start of `text` and for each of its last clauses."""
    for start in [0, *[match.start() for match in _CLAUSE_START.finditer(text) if 0 < match.start() < len(text)][-4:]]:
        yield text[:start], text[start:]
