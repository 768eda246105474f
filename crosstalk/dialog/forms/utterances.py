"""Tests on the words that surround the values in a message."""

import re
from collections.abc import Iterable
from dataclasses import replace

from crosstalk.fields.dictation import normalize_numbers
from crosstalk.fields.temporal_patterns import find_date_mentions, find_day_period, find_time_mentions
from crosstalk.nlu.intents import DialogAct, Intent
from crosstalk.text.fillers import FILLER_WORDS
from crosstalk.text.normalization import normalize_utterance

# The words with which a value is introduced, proposed or corrected. They add no information to it.
_CARRIER_WORDS = FILLER_WORDS | frozenset(
    """a about actually address again ah all alright an and any anything are at available back be best book but by call
    can cell change come contact correct could do does e else email fine fit for free get go got have here how i id ill
    im in instead is it its just let lets like mail make may maybe me mean meant mobile move my name no not number of oh
    ok okay on oops or perhaps phone please possible put reach right ring say see shall should slot so something sorry
    still suit sure take telephone text thank thanks that thats the them then there they this to try us use via wait we
    well what will with work works would write wrong yeah yes you""".split()
)
# The words of phrases that steer the conversation, such as "hang on", "forget it" and "a real person".
_CONTROL_WORDS = """afternoon after agent anymore bother bye cancel changed cheers doesnt dont drop evening forget give
    good goodbye great hang hello hey hi hmm hold huh human idea know later leave longer matter message mind minute
    moment morning need never nevermind nope nothing now one operator over pardon person quit real receptionist repeat
    representative scratch sec second skip staff start stop talk think want why worry yep
    check find look up キャンセル 結構 中止 待 少々 一度 了解"""
_JAPANESE_CARRIER = re.compile(
    r"[ぁ-ん]+|電話|番号|携帯|連絡先?|メール|アドレス|名前|予約|可能|大丈夫|間違|正|違|空|願|私|申|訂正|失礼"
)
_EXCLUDING_CARRIER = re.compile(r"(?i)\b(?:not?|work)\b|[ぁ-ん]")  # as in "I'm not free" and "I work"
_DENIED_WITHDRAWAL = re.compile(
    r"\b(?:not|never|(?:do|did|have|has)nt) (?:\w+ ){0,3}?(?:cancel|stop|abort|quit|(?P<mind>chang\w* my mind))"
    r"|(?:キャンセル|中止)(?:し|では|じゃ)(?:ない|ません|ありません)"
)
_TERMINATING_ACTION = re.compile(r"(?i)(?<![a-z])(?:cancel|stop|end|close|delete|remove|unsubscribe|terminate)")
_FIRST_PERSON = re.compile(r"(?i)\b(?:i|im|me|my|mine|we|us|our|this is)\b|私|わたし|僕|申します|です[。、]")
_STAFF_TERM = re.compile(
    r"(?i)\b(?:person|human|(?:some|any)(?:one|body)|agent|operator|rep|representative|manager|supervisor|staff"
    r"|reception(?:ist)?|service|support|message|call ?back|(?:call|ring|phone) me)\b"
    r"|担当|オペレータ|スタッフ|人|係|責任|伝言"
)
_RECALL_CUE = re.compile(
    r"(?i)\b(?:(?:did|do|have) you (?:put|have|get|got|write|hear)|read|repeat) (?:\w+ ){0,2}my\b"
    r"|\bdid I (?:say|give)\b|復唱"
)


def has_only_values(text: str, spans: Iterable[tuple[int, int]], topic: str = "") -> bool:
    """Return whether `text` says nothing beyond the values at `spans`. The words of `topic` add nothing either."""
    return not count_other_words(text, spans, topic)


def count_other_words(text: str, spans: Iterable[tuple[int, int]], topic: str = "") -> int:
    """Return the number of distinct words of `text` that are not at `spans`, not in `topic`, and introduce no value."""
    words = _JAPANESE_CARRIER.sub(" ", normalize_utterance(remove_spans(text, spans))).split()
    return len(set(words) - _CARRIER_WORDS - set(normalize_utterance(topic).split()))


def is_control_phrase(text: str) -> bool:
    """Return whether `text` has only words that steer the conversation: "stop" does, and "stop smoking" does not."""
    return has_only_values(text, (), _CONTROL_WORDS)


def remove_spans(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Return `text` with spaces in place of the characters at `spans`, so that other indexes stay valid."""
    for start, end in spans:
        text = text[:start] + " " * (end - start) + text[end:]
    return text


def is_first_person(text: str) -> bool:
    """Return whether `text` refers to its speaker."""
    return bool(_FIRST_PERSON.search(text))


def mentions_staff(text: str) -> bool:
    """Return whether `text` has a term for the staff or for reaching them."""
    return bool(_STAFF_TERM.search(text))


def is_denied_withdrawal(text: str, tool_names: str) -> bool:
    """Return whether `text` says to go on. If one of `tool_names` ends something, "don't cancel it" does not."""
    match = _DENIED_WITHDRAWAL.search(normalize_utterance(text))
    return match is not None and bool(match["mind"] or not _TERMINATING_ACTION.search(tool_names))


def is_wait_with_false_cancel(intent: Intent) -> bool:
    """Return whether `intent` asks for time, and only seems to cancel: "hold on, I dropped something"."""
    cancellations = [text for text, act in intent.clauses if act == "cancel"]
    return "wait" in intent.acts and bool(cancellations) and not any(map(is_control_phrase, cancellations))


def verify_acts(intent: Intent) -> Intent:
    """Return `intent` with the act `answer` on each clause whose form contradicts its predicted act."""
    clauses = tuple((text, act if _may_have_act(text, act) else "answer") for text, act in intent.clauses)
    return replace(intent, clauses=clauses)


def _may_have_act(text: str, act: DialogAct) -> bool:
    if act == "exclusion":
        return _is_remark_on_date(text)
    is_name = text.istitle() and len(text.split()) > 1 and not is_control_phrase(text)  # "Ines Still" asks for no time
    return not is_name


def _is_remark_on_date(text: str) -> bool:
    text = normalize_numbers(text).text
    mentions = [*find_date_mentions(text), *find_time_mentions(text, allow_bare=False), find_day_period(text)]
    spans = [mention.span for mention in mentions if mention]
    return bool(spans) and (not has_only_values(text, spans) or bool(_EXCLUDING_CARRIER.search(text)))


def has_number(text: str) -> bool:
    """Return whether `text` has a numeral or a number word."""
    return any(map(str.isdigit, normalize_numbers(text).text))


def is_recall_request(text: str) -> bool:
    """Return whether `text` asks to hear a value again, as "what did you put as my name?" does."""
    return bool(_RECALL_CUE.search(text))
