"""Template replies to small talk."""

from collections.abc import Sequence, Set

from crosstalk.dialog.history import INTERRUPTION_MARK, get_last_reply
from crosstalk.dialog.model import Message, Request
from crosstalk.i18n import get_message
from crosstalk.nlu.intents import IntentLabel, offers_more_help
from crosstalk.nlu.introductions import extract_greeting_name
from crosstalk.text.sentences import ends_with_question_mark

# A message with several intents gets the reply to the first of them.
_INTENTS_BY_PRIORITY: tuple[IntentLabel, ...] = (
    "rude", "wrong", "trouble", "languages", "afresh", "who", "abilities", "help", "bye", "done", "praise", "wait",
    "how_are_you", "there", "unsure", "why", "name", "hello", "no", "never_mind", "thanks", "yes", "okay", "sorry",
    "filler",
)  # fmt: skip


def build_small_talk_reply(
    intents: Set[IntentLabel], user_text: str, history: Sequence[Message], request: Request
) -> str:
    """Return the reply to `user_text`, which has the small-talk `intents` and follows `history`."""
    previous_reply, language = get_last_reply(history), request.language
    if intents & {"repeat", "puzzled"} or (intents <= {"sorry", "filler"} and ends_with_question_mark(user_text)):
        return previous_reply.removesuffix(INTERRUPTION_MARK) or get_message("dialog.ask_again", language)
    if "no" in intents and ("thanks" in intents or offers_more_help(previous_reply)):
        intents = intents | {"done"}
    if "yes" in intents and previous_reply and not ends_with_question_mark(previous_reply):
        intents = intents - {"yes"} | {"okay"}
    if intents <= {"okay", "filler"} and offers_more_help(previous_reply):
        intents = {"filler"}
    intent = next(intent for intent in _INTENTS_BY_PRIORITY if intent in intents)
    name = (extract_greeting_name(user_text) or "").title()
    intent = "hello" if intent == "name" and not name else "no" if intent == "never_mind" else intent
    return get_message(f"small_talk.{intent}", language, name=name, abilities=_describe_abilities(request))


def _describe_abilities(request: Request) -> str:
    if request.persona and request.persona.topic and request.language == "en":  # a description has no translations
        return request.persona.description
    return get_message("responder.desk_abilities" if request.grounded else "responder.open_abilities", request.language)
