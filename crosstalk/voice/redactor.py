"""Finds the secrets that a user speaks, so that the call's event log and recording are stored without them.

A word may turn out to be secret only later: a card's first digits look like any number. So the event log and the audio
are stored only up to the time that `scan_turns` returns. `observe_entry` only collects words, so it adds nothing to
the gap before a reply.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from crosstalk.text.masking import Context, find_earlier_secrets, find_pending_secret, find_secrets, replace_spans
from crosstalk.text.normalization import normalize_word
from crosstalk.turns import events as e
from crosstalk.turns.event_log import Entry, Redacted
from crosstalk.turns.redaction import CONTEXT_TURNS, get_placeholders
from crosstalk.turns.transcript import AGENT, CALLER, Word, join_words
from crosstalk.turns.value_shapes import is_numeral

MARGIN_S = 0.4  # silenced on each side of a secret, for the error of word times and the delay of an echo
MAX_EXTENSION_S = 1.5  # estimated times may be this far off, since digits take longer to say than their length suggests
RECOGNITION_DELAY_S = 4.0  # the longest wait for words that the VAD did not report
MAX_HOLD_S = 120.0  # how long a number may wait for the digits that would make it a card number
IDLE_TURN_S = 15.0  # noise or a backchannel opens a turn that no reply closes, so this much silence does
MAX_TURN_S = 180.0


@dataclass(slots=True)
class _Turn:
    """All that STT reported between two replies, which includes words that the turn controller ignored."""

    start: float
    agent_reply: str = ""
    is_typed: bool = False
    speech_end: float = -math.inf
    final_words: list[Word] = field(default_factory=list)
    interim_words: Sequence[Word] = ()
    revised: list[tuple[int, Sequence[Word]]] = field(default_factory=list)
    """The last interim result before each final one, with the number of final words that preceded it."""
    words: Sequence[Word] = ()
    """Once the turn is closed: the words that the dialog received."""
    reply_words: list[Word] = field(default_factory=list)
    masked_text: str = ""
    may_continue: bool = False
    """It holds a number that a later turn may complete to a card number."""

    def get_hypotheses(self) -> set[tuple[Word, ...]]:
        revised = ((*self.final_words[:count], *interim) for count, interim in self.revised)
        return {tuple(self.words), (*self.final_words, *self.interim_words), *revised} - {()}


@dataclass(frozen=True, slots=True)
class _Mask:
    """The secrets of one turn. Other results for the same audio have other wording and times."""

    start: float
    end: float
    placeholders: dict[Word, str]
    clean_words: frozenset[Word]
    clean_texts: frozenset[str]

    def get_placeholder(self, word: Word) -> str | None:
        if word in self.placeholders:
            return self.placeholders[word]
        if word.speaker == AGENT or word in self.clean_words or not (self.start <= word.end and word.start <= self.end):
            return None
        middle = (word.start + word.end) / 2
        nearest = min(self.placeholders, key=lambda secret: max(secret.start - middle, middle - secret.end))
        is_clean = normalize_word(word.text) in self.clean_texts and not nearest.start <= middle <= nearest.end
        return None if is_clean else self.placeholders[nearest]


class Redactor:
    """Masks the secrets in one call's event log, and passes the start and end time of each to `mute_interval`.

    `context` is the session before the call.
    """

    def __init__(self, mute_interval: Callable[[float, float], None], context: Context) -> None:
        self._mute_interval = mute_interval
        self._open_turn: _Turn | None = None
        self._closed_turns: deque[_Turn] = deque()
        earlier = (_Turn(-math.inf, masked_text=text) for text in context.earlier)
        self._scanned_turns = deque(earlier, maxlen=CONTEXT_TURNS)
        self._previous_reply = context.agent_reply
        self._reply_words: list[Word] = []
        self._is_voiced = False
        self._masks: list[_Mask] = []

    def observe_entry(self, entry: Entry) -> None:
        """Collect the words and the voice activity of `entry`."""
        match entry:
            case e.SpeechStarted(at):
                self._is_voiced = True
                self._get_open_turn(at)
            case e.SpeechStopped(_, since):
                self._is_voiced = False
                self._get_open_turn(since).speech_end = since
            case e.TranscriptReceived(_, words, is_final) if words or self._open_turn:
                turn = self._get_open_turn(words[0].start if words else math.inf)
                if turn.interim_words and (is_final or not words):
                    turn.revised.append((len(turn.final_words), turn.interim_words))
                turn.final_words += words if is_final else ()
                turn.interim_words = () if is_final else words
            case e.WordPlayed(_, word):
                self._reply_words.append(word)
            case e.StartPlayback(_, words) | e.RecordUserTurn(words):
                self._close_turn(words)

    def add_typed_turn(self, text: str, at: float) -> None:
        """Add a typed message, which may complete a spoken secret or announce one."""
        self._append_turn(_Turn(at, is_typed=True, words=[Word(CALLER, text, at, at)]))

    def _close_turn(self, words: Sequence[Word]) -> None:
        """End the open turn, of which the dialog received `words`."""
        turn, self._open_turn = self._open_turn, None
        if turn := turn or (_Turn(words[0].start) if words else None):
            turn.words = words or (*turn.final_words, *turn.interim_words)
            self._append_turn(turn)
            if self._is_voiced:
                self._get_open_turn(turn.words[-1].end if turn.words else turn.start)

    def scan_turns(self, now: float) -> float:
        """Find the secrets in the closed turns, and return the time before which no further secret can be found."""
        if (turn := self._open_turn) and self._has_expired(turn, now):
            self._close_turn(())
            if self._open_turn:
                self._open_turn.start = max(self._open_turn.start, now - RECOGNITION_DELAY_S)
        while self._closed_turns:
            self._scan_turn(self._closed_turns.popleft())
        pending_starts = [
            turn.start for turn in self._scanned_turns if turn.may_continue and now - turn.start < MAX_HOLD_S
        ]
        open_start = self._open_turn.start if self._open_turn else math.inf
        return min(now - RECOGNITION_DELAY_S, open_start, *pending_starts) - MARGIN_S

    def finish_call(self, words: Sequence[Word], now: float) -> None:
        """Scan the remaining turns at the end of the call. `words` are the user turn that was still open."""
        turn = self._open_turn
        speech_end = now if self._is_voiced or not turn else turn.speech_end
        self._is_voiced = False
        self._close_turn(words)
        self.scan_turns(now)
        # STT never reported the last speech, which may continue a secret or a number.
        transcribed_end = max((word.end for word in turn.words), default=turn.start) if turn else now
        is_suspect = any(last.may_continue for last in list(self._scanned_turns)[-1:])
        is_suspect = is_suspect or any(now - mask.end < IDLE_TURN_S for mask in self._masks[-1:])
        if is_suspect and speech_end > transcribed_end + MARGIN_S:
            self._mute_interval(transcribed_end - MARGIN_S, speech_end + MARGIN_S)

    def redact_entries(self, entries: Sequence[Entry]) -> Sequence[Entry]:
        """Return `entries` with their secret words masked, and then with a `Redacted` marker if there were any."""
        if not self._masks:
            return entries
        redacted = [self._redact_entry(entry) for entry in entries]
        return entries if redacted == list(entries) else [*redacted, Redacted()]

    def _redact_entry(self, entry: Entry) -> Entry:
        if isinstance(entry, e.WordPlayed):
            return replace(entry, word=self._redact_word(entry.word))
        if isinstance(
            entry, e.TranscriptReceived | e.RequestPrediction | e.StartGeneration | e.StartPlayback | e.RecordUserTurn
        ):
            return replace(entry, words=tuple(map(self._redact_word, entry.words)))
        return entry

    def _redact_word(self, word: Word) -> Word:
        placeholder = next(filter(None, (mask.get_placeholder(word) for mask in reversed(self._masks))), None)
        return replace(word, text=placeholder) if placeholder else word

    def _get_open_turn(self, start: float) -> _Turn:
        turn = self._open_turn = self._open_turn or _Turn(start)
        turn.start = min(turn.start, start)
        return turn

    def _append_turn(self, turn: _Turn) -> None:
        if turn.words:
            self._previous_reply = join_words(self._reply_words) or self._previous_reply
            turn.agent_reply, self._reply_words = self._previous_reply, turn.reply_words
        self._closed_turns.append(turn)

    def _has_expired(self, turn: _Turn, now: float) -> bool:
        last_word_end = max((word.end for word in [*turn.final_words[-1:], *turn.interim_words[-1:]]), default=0)
        is_idle = not self._is_voiced and now - max(turn.start, turn.speech_end, last_word_end) > IDLE_TURN_S
        return is_idle or now - turn.start > MAX_TURN_S

    def _scan_turn(self, turn: _Turn) -> None:
        context = Context([earlier.masked_text for earlier in self._scanned_turns], turn.agent_reply)
        hypotheses = {join_words(words): words for words in turn.get_hypotheses()}
        text = join_words(turn.words)
        placeholders: dict[Word, str] = {}
        hypotheses[text] = tuple(turn.words)
        spans = {hypothesis: find_secrets(hypothesis, context) for hypothesis in hypotheses}
        for hypothesis, words in hypotheses.items():
            placeholders |= get_placeholders(words, spans[hypothesis])
        self._add_mask(turn, placeholders)
        if not text:
            return
        for earlier, earlier_spans in zip(self._scanned_turns, find_earlier_secrets(text, context), strict=True):
            if earlier_spans:
                self._mask_earlier_turn(earlier, earlier_spans[0].placeholder)
                earlier.masked_text = replace_spans(earlier.masked_text, earlier_spans)
        turn.masked_text = replace_spans(text, spans[text])
        is_pending = find_pending_secret(turn.masked_text, context) is not None
        turn.may_continue = is_pending or _has_number(word for word in turn.words if word not in placeholders)
        self._scanned_turns.append(turn)

    def _mask_earlier_turn(self, turn: _Turn, placeholder: str) -> None:
        """Mask the digits of `turn`, which began a card number, and of its reply, which may have read them back."""
        self._add_mask(turn, {word: placeholder for word in turn.words if is_numeral(word.text)})
        if read_back := {word: placeholder for word in turn.reply_words if is_numeral(word.text)}:
            for word in read_back:
                self._mute_interval(word.start - MARGIN_S, word.end + MARGIN_S)
            # The interval also covers the reply's echo in the STT results.
            start, end = min(word.start for word in read_back), max(word.end for word in read_back)
            self._masks.append(_Mask(start, end + MARGIN_S, read_back, frozenset(), frozenset()))

    def _add_mask(self, turn: _Turn, placeholders: dict[Word, str]) -> None:
        if turn.is_typed or not placeholders:
            return
        clean_words = frozenset(turn.words) - placeholders.keys()
        clean_texts = {normalize_word(word.text) for word in clean_words} - {
            normalize_word(word.text) for word in placeholders
        }
        end = max(turn.speech_end, *(word.end for words in turn.get_hypotheses() for word in words))
        self._masks.append(_Mask(turn.start - MARGIN_S, end, placeholders, clean_words, frozenset(clean_texts)))
        for word in placeholders:
            previous_end = max((clean.end for clean in clean_words if clean.start < word.start), default=turn.start)
            next_start = min((clean.start for clean in clean_words if clean.start > word.start), default=end)
            first = min(word.start, max(previous_end, word.start - MAX_EXTENSION_S))
            last = max(word.end, min(next_start, word.end + MAX_EXTENSION_S))
            self._mute_interval(first - MARGIN_S, last + MARGIN_S)


def _has_number(words: Iterable[Word]) -> bool:
    """Return whether `words` hold a digit, or several number words in a row."""
    runs = (list(run) for is_number, run in groupby((word.text for word in words), is_numeral) if is_number)
    return any(len(run) > 1 or any(map(str.isdigit, run[0])) for run in runs)
