"""The phrases that STT should favour in the user's next turn (contextual biasing)."""

import logging
from calendar import day_name, month_name
from collections.abc import Awaitable, Callable, Sequence
from string import ascii_lowercase

from crosstalk.dialog.state import DialogState, HintedFieldType
from crosstalk.errors import CrosstalkError
from crosstalk.store.models import Session
from crosstalk.text.numbers import DIGIT_WORDS

log = logging.getLogger(__name__)

type VocabularyLoader = Callable[[], Awaitable[Sequence[str]]]

_ENGLISH_PHRASES: dict[HintedFieldType | None, Sequence[str]] = {
    "digits": (*DIGIT_WORDS, "double", "triple"),
    "spelling": (*ascii_lowercase, "double"),
    "email": ("at", "dot", "com", "dash", "underscore", "gmail", "hotmail", "icloud", "outlook", "yahoo"),
    "date": ("today", "tomorrow", *day_name, *month_name[1:]),
    "yes_no": ("yes", "no"),
}


class HintTracker:
    """Passes the hints of one call to `set_phrases` when they change: the dialog's first, then the vocabulary."""

    def __init__(self, set_phrases: Callable[[Sequence[str]], None]) -> None:
        self._set_phrases = set_phrases
        self._turn_phrases: Sequence[str] = ()
        self._vocabulary: Sequence[str] = ()

    async def load_vocabulary(self, loader: VocabularyLoader) -> None:
        """Load the names that apply to the whole call. The call does not depend on them, so a failure is logged."""
        try:
            self._vocabulary = await loader()
        except CrosstalkError as error:
            log.warning("The STT vocabulary was not loaded: %s", error)
        self._send_phrases()

    def update_turn_hints(self, session: Session) -> None:
        """Apply the hints that the latest response has left in `session`."""
        hints = DialogState(session).recognition_hints
        type_phrases = _ENGLISH_PHRASES.get(hints.field_type, ()) if session.language == "en" else ()
        if (phrases := (*hints.phrases, *type_phrases)) != self._turn_phrases:
            self._turn_phrases = phrases
            self._send_phrases()

    def _send_phrases(self) -> None:
        self._set_phrases((*self._turn_phrases, *self._vocabulary))
