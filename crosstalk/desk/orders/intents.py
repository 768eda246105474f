"""The arguments of `look_up_order` for an utterance, when no LLM selects the tool.

The intent classifier says what the customer asks. It sees no history, so this module adds what depends on the state of
the lookup: a number or a name that answers the agent's question, a correction, and an elliptical follow-up.
"""

import re
from collections.abc import Callable
from typing import Any

from crosstalk.desk.orders.customer_names import extract_name
from crosstalk.desk.orders.order_numbers import extract_email, mask_other_values, select_best_candidate
from crosstalk.desk.orders.state import OrderLookupState, Topic
from crosstalk.dialog.tools.base import Utterance
from crosstalk.fields.codes import Candidate, apply_correction, find_candidates
from crosstalk.fields.cues import FUNCTION_WORDS
from crosstalk.nlu.intents import Intent, IntentLabel
from crosstalk.text.normalization import normalize_utterance

_TOPIC_BY_LABEL: dict[IntentLabel, Topic] = {
    "order_address": "address",
    "order_items": "items",
    "order_total": "total",
    "order_details": "everything",
    "order_status": "status",
}
_MAX_PREFIX_LENGTH = 4
_NUMBER_CONFIRMATION = re.compile(
    r"\b(?:im sure|(?:its|thats|is)(?: \w+)? (?:right|correct)|it says)\b|合って|間違いない|正しい"
)
_FOLLOW_UP_PATTERNS: dict[Topic, re.Pattern[str]] = {
    "total": re.compile(
        r"^(?:and |so )?(?:how much(?: is (?:it|that)| does (?:it|that) cost)?|whats the (?:price|cost))$"
        r"|^(?:それは|全部で)?お?いくら"
    ),
    "status": re.compile(
        r"^(?:and |so )?(?:when|how (?:much )?long(?:er)?(?: will (?:it|that) (?:take|be))?)$"
        r"|^いつ(?:ですか|になりますか)"
    ),
    "everything": re.compile(r"^(?:tell me more|more details|details)(?: please)?$|^(?:詳細|詳しく)"),
    "address": re.compile(r"^(?:where to|住所)"),
}
_WHY_FOLLOW_UP = re.compile(r"^(?:but |and |so )?why\b(?! do)|^(?:なぜ|なんで|どうして)")
_NUMBER_PROMPT = re.compile(r"order number|its number|with th(?:e|at) number|^i heard|注文番号|と伺いました")
_CARRIER_WORDS = re.compile(
    r"\b(?:its|it|is|was|the|my|a|number|yes|yeah|no|ok|okay|sure|so|well|sorry|please|thanks|thank you|hi|hello|i"
    r"|think|said"
    r"|mean|meant|that|thats|would|should|be|try|here|and|what|how|about|actually|oh|let me see|hold on|got|have|again"
    r"|maybe|says)\b"
    r"|はい|いいえ|いえ|です|でした|お願いします|すみません|番号は|番|[∅\s]"
)
_OTHER_ENTITY_PREFIX = re.compile(
    r"(?i)(?:[$€£¥]|\b(?:over|under|above|below|than|phone(?: number)?(?: is)?|call me (?:on|at)"
    r"|(?:to|can i|could i|i) (?:order|buy)(?: an?| the)?|in|on|since))\s*$"
)
_OTHER_ENTITY_SUFFIX = re.compile(
    r"(?i)\s*(?:%|(?:dollars?|yen|euros?|pounds?|days?|weeks?|items?|units?|pieces)\b|[円日個点台年月]"
    r"|を(?:注文|購入|買))"
)
_PRICE_QUERY = re.compile(r"\b(?:how much (?:is|are|does|for)|price of)(?: the| an?)?\s*$")


def match_order_intent(utterance: Utterance, is_product: Callable[[str], bool]) -> dict[str, Any] | None:
    """Return the `look_up_order` arguments for `utterance`, or None if it has no order intent.

    `is_product` tests whether a string is a product code, which can resemble an order number.
    """
    text, intent, labels = utterance.text[:1000], utterance.intent, utterance.intent.labels
    state, normalized = OrderLookupState.from_session_state(utterance.state), normalize_utterance(text)
    previous_reply = normalize_utterance(utterance.previous_reply)
    reply_prefix = normalize_utterance(state.reply_prefix)[:-1]
    # The previous reply may be the tool's reply truncated by a barge-in, or with text appended.
    follows_lookup = bool(reply_prefix and previous_reply) and reply_prefix.startswith(
        previous_reply[: len(reply_prefix)]
    )
    has_order = bool(state.current_key or state.lookup_key)
    number_requested = bool(_NUMBER_PROMPT.search(previous_reply)) and not (follows_lookup and has_order)
    topic = _get_topic(intent, normalized if follows_lookup else "")
    concerns_order = bool(topic) or any(label.startswith("order_") for label in labels)
    name = extract_name(text, is_expected=False)

    def build_arguments(**arguments: str) -> dict[str, Any]:
        return {key: value for key, value in {**arguments, "name": name, "about": topic}.items() if value}

    may_correct = state.missed_key and follows_lookup and not intent.is_question
    if may_correct and (number := apply_correction(state.missed_key, mask_other_values(text))):
        return build_arguments(number=number)
    if number := _extract_number_text(utterance, name, is_product, number_requested, concerns_order):
        topic = "change" if "order_change" in labels else topic
        return build_arguments(number=number)
    is_waiting = number_requested or (follows_lookup and bool(state.lookup_key))
    if (is_waiting or concerns_order) and not intent.is_handoff_request and (email := extract_email(text)):
        name = name or extract_name(mask_other_values(text), is_expected=True, is_full=True)
        return build_arguments(email=email)
    if "order_number_unknown" in labels or (number_requested and "unsure" in intent.small_talk):
        return {"about": "finding_number"}
    if state.missed_key and follows_lookup and _NUMBER_CONFIRMATION.search(normalized):
        return {"about": "complaint"}
    if has_order and state.pending_topic and "why" in labels:
        return {"about": "why_name"}
    if "order_change" in labels:
        return {"about": "change"} if state.current_key else None
    if "order_another" in labels:
        return {"number": "not given yet"}
    is_grievance = _WHY_FOLLOW_UP.search(normalized)
    if state.current_key and follows_lookup and (is_grievance or "complaint" in labels):
        return {"about": "complaint"}
    if has_order and not (state.is_verified or topic or name or intent.small_talk - {"name", "hello"}):
        name_requested = follows_lookup and bool(re.search("name|名前|ネーム", previous_reply))
        if name_requested or not intent.is_question:
            accepts_one_word = name_requested and bool(state.pending_topic or state.given_names)
            name = extract_name(text, is_expected=True, is_full=not accepts_one_word)
    if topic or (name and (has_order or number_requested)):
        return build_arguments()
    return None


def _extract_number_text(
    utterance: Utterance,
    name: str | None,
    is_product: Callable[[str], bool],
    number_requested: bool,
    concerns_order: bool,
) -> str | None:
    """Return the part of `utterance` that contains an order number or a tracking number, or None if there is none.

    Less evidence is required if the agent asked for the number (`number_requested`) or the message is about an order
    (`concerns_order`).
    """
    text = utterance.text[:1000]
    all_candidates = find_candidates(mask_other_values(text, keep_lone_postcode=True))
    candidates = [candidate for candidate in all_candidates if not _is_other_entity(candidate, is_product)]
    if not (candidate := select_best_candidate(candidates)):
        return None
    # The surrounding text, without any second order number.
    context = re.sub(r"\d[\d -]{5,}", " ", f"{candidate.text_before} {candidate.text_after}")
    context = normalize_utterance(context.replace(name, "") if name else context)
    residual_words = _CARRIER_WORDS.sub(" ", context.replace("name", "")).split()
    is_alone = len(residual_words) <= 2 and all(
        len(word) <= _MAX_PREFIX_LENGTH and word.isascii() and word not in FUNCTION_WORDS for word in residual_words
    )  # the letters of "abc 123 xy" look like words
    digit_count = sum(map(str.isdigit, candidate.characters))
    length = len(candidate.characters) if digit_count >= min(len(candidate.groups), 2) else 0  # rejects "the ABC four"
    has_order_cue = candidate.has_label and re.search(r"order|tracking|注文|追跡|伝票|#", candidate.text, re.IGNORECASE)
    if (
        (has_order_cue and (len(candidate.characters) >= 3 or digit_count >= 2))
        or (number_requested and (not residual_words or (is_alone and length >= 2)))
        or (number_requested and length >= 4 and not utterance.intent.is_question)
        or (number_requested and len(text.split()) <= 6 and len(candidates) > 1 and not utterance.intent.is_question)
        or (length >= 6 and set(residual_words) <= FUNCTION_WORDS | {"track"})  # a shorter number may be a year
        or (length >= 4 and (len("".join(residual_words)) <= _MAX_PREFIX_LENGTH or concerns_order))
    ):
        return text if len(candidates) == len(all_candidates) else " ".join(candidate.groups)
    return None


def _get_topic(intent: Intent, follow_up: str) -> Topic | None:
    """Return the topic of `intent`, or else that of the elliptical question `follow_up`, which is normalized text."""
    topics = [topic for label, topic in _TOPIC_BY_LABEL.items() if label in intent.labels]
    topics = [topic for topic, pattern in _FOLLOW_UP_PATTERNS.items() if pattern.search(follow_up)] or topics
    return "items" if topics == ["items", "total"] else "everything" if len(topics) > 1 else next(iter(topics), None)


def _is_other_entity(candidate: Candidate, is_product: Callable[[str], bool]) -> bool:
    """Return whether `candidate` is a price, a quantity, a date, a telephone number or a product code."""
    if _OTHER_ENTITY_SUFFIX.match(candidate.text_after) and len(candidate.characters) <= 8:
        return True
    if _OTHER_ENTITY_PREFIX.search(candidate.text_before[-30:]) and not (
        len(candidate.characters) > 8 and candidate.text_before.endswith("n ")
    ):
        return True
    is_price_query = (
        _PRICE_QUERY.search(normalize_utterance(candidate.text_before)) and not candidate.characters.isdigit()
    )
    return not candidate.has_label and (is_product(candidate.characters) or bool(is_price_query))
