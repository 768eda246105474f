"""Query rewriting: splits a message into its questions, and resolves each against the conversation's history."""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import pairwise

from crosstalk.desk.knowledge.entities import EntityMatcher
from crosstalk.desk.knowledge.spelling import SpellingCorrector
from crosstalk.desk.knowledge.tokenizer import extract_content_words, extract_index_terms
from crosstalk.dialog.model import Message
from crosstalk.nlu.questions import QUESTION_OPENING, is_question
from crosstalk.text.fillers import remove_query_fillers
from crosstalk.text.scripts import detect_script_language
from crosstalk.text.sentences import find_sentence_spans

MAX_HISTORY_MESSAGES = 20  # The number of earlier messages that can affect a query.
_MAX_QUESTION_CHARS = 400  # A longer utterance is truncated at the start, because its question is at the end.
_MAX_QUESTIONS = 3
_TOPIC_TURNS, _MAX_TOPIC_WORDS, _MAX_FOLLOW_UP_WORDS = 3, 3, 2

# These patterns are grammar: conjunctions, pronouns and question words. None of them names a topic.
_COORDINATED_QUESTION = re.compile(
    rf"(?i),? (?:and also|and|also|plus),? (?={QUESTION_OPENING} \S+ \S)|(?<=\?) +|(?<=すか)[、。]|(?<=？)"
)
_AUXILIARY = r"(?:do|does|did|is|are|can|could|will|would|should|may|have|has)"
# STT may put no punctuation between two questions. The second then shows by its inverted subject and verb.
_INVERTED_QUESTION = re.compile(
    rf"(?i)(?<!\bor),? (?=(?:(?:how|what)(?: \w+)?|when|where) {_AUXILIARY} \w|(?:what|where|when)['’]?s \w"
    rf"|{_AUXILIARY} (?:i|we|you|they|there) \w)"
)
_COMPLETE_QUESTION = re.compile(
    rf"(?i)(?:\b{_AUXILIARY}|\b(?:what|where|when)['’]?s) (?!(?:i|you) (?:just )?(?:ask|check)\W*$)\w"
)
_ELLIPSIS = re.compile(
    r"^\W*(?:(?:and )?(?:what|how) about|and|or|(?=(?:on|to|in|for|at) ))\b|^(?:では|じゃあ)"
    r"|^.{1,12}(?:は|なら)(?:どうですか)?[?？]?$",
    re.IGNORECASE,
)
_SECOND_PERSON_SUBJECT = re.compile(r"(?i)\bare you\W*$")
_CONJUNCTION = re.compile(r"(?i)^(?:(?:and|also|but|so|oh|plus)\b\W*)+(?=\w)")
_PRONOUN = re.compile(r"(?i)\b(?:it\b(?! (?:\w+ )?(?:to|if)\b)|that|this|those|these|them|they)\b|それ|これ|そちら")
_COMPARATIVE = r"(?:(?!(?:an)?other)\w+er|(?:more|less) \w+)"
# A comparison leaves out its noun in "anything faster?" and in "is there a cheaper option?".
_OMITTED_NOUN = re.compile(
    rf"(?i)\b(?:(?:any|some)thing {_COMPARATIVE}|{_COMPARATIVE}(?= (?:option|way|alternative|one)))\b"
)
_REJECTED_ALTERNATIVE = re.compile(
    r"(?i)^(?:i|we)(?:['’]m| am|['’]re| are| do|) ?(?:not|don['’]?t) (?:need|want|\w+ing)\b[^,;.]*[,;.] (?=\S+ \S+ \S)"
)
# The frame of an indirect question, as in "I'd like to know ..." or "can you help me check ...".
_INDIRECT_FRAME = re.compile(
    r"(?i)^(?:(?:i|we|i['’]?(?:d|m|ve)|am|was|just|can|could|would|will|do|don['’]?t|cannot|can['’]?t"
    r"|you|u|ya|please|me|how|where"
    r"|like|want|wanted|wanna|need|have|got|try|trying|calling|looking|to|for|with|some"
    r"|help|assistance|support|know) )*"
    r"(?:check(?:ing)?(?! ?(?:in|out)\b)|see(?:ing)?(?= (?:the|your|wh|how|in|at|if))"
    r"|know|find out|tell me|show me|list(?:ing)?"
    r"|wondering|information)(?: about| on| of| if| whether)? (?=\w)"
)
# Words that ask for a quantity, and so say nothing of the topic.
_MEASURE_TERMS = frozenset(extract_index_terms("many long often cost price charge take time 何 時間 値段 料金"))


@dataclass(frozen=True, slots=True)
class Query:
    """A question prepared for retrieval."""

    text: str
    """The question with its spelling corrected, and with the topic in place of a pronoun."""
    language: str
    context: str
    """What may help to rank the answers: the sentences before the question, or the question that it follows up."""
    is_follow_up: bool
    entities: Mapping[str, float]
    """The entities that the question may refer to, each with a confidence up to 1."""
    previous_reply: str
    """The last message before the question."""
    comparison: str = ""
    """The words by which a follow-up asks for an alternative to the earlier answer, such as "faster"."""


def split_questions(message: str) -> list[str]:
    """Return the questions of `message`, each after the statements that lead up to it. There is at least one."""
    text, parts = message[-2 * _MAX_QUESTION_CHARS :], [""]
    for start, end in find_sentence_spans(text):
        clauses = filter(str.strip, _COORDINATED_QUESTION.split(text[start:end].strip()))
        first, *others = (part for clause in clauses for part in _split_unpunctuated(clause))
        # In "who built it and when?", and in "I called and can't get through", the conjunction joins no questions.
        for clause in [first, *others] if is_question(first) else [text[start:end].strip()]:
            is_complete = is_question(_CONJUNCTION.sub("", clause))
            mark = "?" * bool(others and is_complete and clause[-1].isascii() and clause[-1].isalnum())
            parts[-1] = f"{parts[-1]} {clause}{mark}".strip()
            parts += [""] * is_complete
    if remainder := parts.pop():
        parts[-1:] = [" ".join([*parts[-1:], remainder])]
    return list(dict.fromkeys(parts))[-_MAX_QUESTIONS:] or [message]


def build_query(
    question: str, history: Sequence[Message], entity_matcher: EntityMatcher, spelling_corrector: SpellingCorrector
) -> Query:
    """Return the query for `question`, with spelling corrected and references resolved against `history`."""
    cleaned = _clean_utterance(question)
    earlier_texts = [_clean_utterance(message.content) for message in reversed(history[-MAX_HISTORY_MESSAGES:])]
    entities = entity_matcher.resolve_entities([cleaned, *earlier_texts])
    context, text = _split_background(spelling_corrector.correct_text(_REJECTED_ALTERNATIVE.sub("", cleaned)))
    text = _remove_indirect_frame(text)
    is_follow_up = bool(history) and not (entities or context) and _needs_topic(text)
    comparison = match[0] if is_follow_up and (match := _OMITTED_NOUN.search(text)) else ""
    if entities:
        text = " ".join([text, *spelling_corrector.find_similar_words(text, max(entities, key=entities.__getitem__))])
    elif is_follow_up:
        context, topic = _find_topic(history)
        text = _insert_topic(text, topic)
    previous_reply = history[-1].content if history else ""
    text = _CONJUNCTION.sub(
        "What about " if is_follow_up and text.isascii() and not is_question(text.rstrip("?")) else "", text
    )
    return Query(text, detect_script_language(cleaned), context, is_follow_up, entities, previous_reply, comparison)


def generalize_purchase(query: Query, product_terms: Set[str]) -> Query:
    """Return `query` with "my item" for "my table", since a policy applies to a product without naming it.

    `product_terms` are the index terms of the products' names that no prose mentions.
    """

    def replace_noun(match: re.Match[str]) -> str:
        return f"{match[1]}item" if product_terms & set(extract_index_terms(match[2])) else match[0]

    return replace(query, text=re.sub(r"(?i)\b((?:my|our) (?:new )?)([a-z]+)", replace_noun, query.text))


def extract_topic_words(text: str) -> list[str]:
    """Return the content words of `text`, except those that only ask for a quantity."""
    return [word for word in extract_content_words(text) if not _MEASURE_TERMS.issuperset(extract_index_terms(word))]


def has_topic(question: str) -> bool:
    """Return whether `question` says what it is about. "Where are you?" does, and "how much is it?" does not."""
    return bool(extract_topic_words(question) or _SECOND_PERSON_SUBJECT.search(question))


def _split_unpunctuated(text: str) -> list[str]:
    """Split `text` before each inverted question that follows a complete question."""
    parts, start = [], 0
    for boundary in _INVERTED_QUESTION.finditer(text):
        before, after = text[start : boundary.start()], text[boundary.end() :]
        opening = _COMPLETE_QUESTION.search(before)
        is_complete = opening and is_question(before) and extract_topic_words(before[opening.start() :])
        if is_complete and (extract_topic_words(after) or _PRONOUN.search(after)):
            parts.append(before)
            start = boundary.end()
    return [*parts, text[start:]]


def _clean_utterance(utterance: str) -> str:
    """Return the last `_MAX_QUESTION_CHARS` characters of `utterance`, without filler words."""
    return remove_query_fillers(utterance[-2 * _MAX_QUESTION_CHARS :])[-_MAX_QUESTION_CHARS:]


def _split_background(text: str) -> tuple[str, str]:
    """Return the sentences that lead up to the question in `text`, and the question with those that it refers to."""
    spans = find_sentence_spans(text)
    index = next((index for index, (start, end) in enumerate(spans) if is_question(text[start:end])), len(spans) - 1)
    if index < 1:
        return "", text
    question = text[spans[index][0] :]
    needs_background = _PRONOUN.search(question) or len(extract_topic_words(question)) <= _MAX_FOLLOW_UP_WORDS
    start = spans[index - bool(needs_background)][0]
    return text[:start].strip(), text[start:]


def _remove_indirect_frame(text: str) -> str:
    """Return the question that `text` asks indirectly. "How do I check my balance?" is direct."""
    remainder = _INDIRECT_FRAME.sub("", text)
    if remainder == text or not extract_topic_words(remainder) or re.match(r"(?i)(?:my|when it|it)\b", remainder):
        return text
    return re.sub(r"(?i)^(?=(?:the|your) )", "What is ", remainder)


def _needs_topic(question: str) -> bool:
    word_count = len(extract_topic_words(question))
    has_reference = any(pattern.search(question) for pattern in (_ELLIPSIS, _PRONOUN, _OMITTED_NOUN))
    return not has_topic(question) or (word_count <= _MAX_FOLLOW_UP_WORDS and has_reference)


def _insert_topic(question: str, topic: str) -> str:
    """Return `question` with `topic`, unless it names its own, as "what about returns?" does."""
    if pronoun := topic and _PRONOUN.search(question):
        return f"{question[: pronoun.start()]}{topic}{question[pronoun.end() :]}"
    if comparison := topic and _OMITTED_NOUN.search(question):
        return f"{question[: comparison.end()]} {topic}{question[comparison.end() :]}"
    return question if extract_topic_words(question) or not topic else f"{topic}: {question}"


def _find_topic(history: Sequence[Message]) -> tuple[str, str]:
    """Return the latest question that has a topic, and that topic in the words that its answer shares with it."""
    for user_message, answer in reversed(list(pairwise(history[-2 * _TOPIC_TURNS :]))):
        question = _clean_utterance(user_message.content)
        if user_message.role != "user" or not (words := extract_topic_words(question)):
            continue
        answer_text = answer.content[:_MAX_QUESTION_CHARS]
        answer_terms = set(extract_index_terms(answer_text))
        # After "is there a faster way?", the topic is the subject of the answer: "express delivery".
        shared_words = [word for word in words if answer_terms.issuperset(extract_index_terms(word))]
        topic = shared_words or extract_topic_words(answer_text)[:2] or words
        return question, " ".join(list(dict.fromkeys(topic))[:_MAX_TOPIC_WORDS])
    return "", ""
