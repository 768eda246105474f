"""Endpointing: how much silence ends the user's turn, and the checks on its words that this depends on."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from crosstalk.text.fillers import FILLER_WORDS
from crosstalk.text.normalization import normalize_word
from crosstalk.text.sentences import ends_with_question_mark
from crosstalk.turns.events import TurnOptions, ValueKind
from crosstalk.turns.transcript import Word
from crosstalk.turns.value_shapes import ValueShape, classify_value, is_dictated_token

# Points of (speaker-change probability, delay in seconds), interpolated linearly. `training.reproduce` fits this table
# and `HOLD_SURVIVAL` to recorded calls.
DELAY_BY_PROBABILITY = (
    (0.0, 2.5), (0.1, 1.68), (0.3, 1.3), (0.5, 1.07), (0.7, 0.83), (0.85, 0.58), (0.93, 0.35), (0.97, 0.2),
)  # fmt: skip
DEFAULT_DELAY_S = 1.0  # without a prediction, as in a language that the predictor does not support
DICTATION_DELAY_S = 1.35  # speakers pause for up to about 1.2 s between the digit groups of a number
COMPLETE_VALUE_MAX_DELAY_S = 0.5
AMBIGUOUS_VALUE_DELAY_S = 0.7  # a single last digit follows sooner than a group of digits does
PARTIAL_VALUE_MIN_DELAY_S = 2.2
MESSAGE_MIN_DELAY_S = 1.5  # each sentence of a message sounds like the end of a turn
STT_CUE_WEIGHT = 0.5  # in log-odds. It is not fitted: the cue and the predictor share much of their evidence.
MAX_STT_CUE = 0.98  # so that a cue of 0 or 1 cannot overrule the predictor

# Points of (seconds, the share of the pauses inside a turn that last longer), interpolated linearly.
HOLD_SURVIVAL = ((0.2, 1.0), (0.34, 0.75), (0.51, 0.5), (0.77, 0.25), (1.22, 0.1), (1.58, 0.05), (2.18, 0.01))

_ENTITY_CUE = re.compile(r"\b(name|surname|address|street|road|avenue|email|live at|this is|spell)\b|名前|住所")
_INVERTED_AUXILIARY = re.compile(
    r"(^|[,:;] )(am|is|are|was|were|do|does|did|have|has|shall|should|will|would|can|could|may)(n't)? ", re.IGNORECASE
)
_JAPANESE_INTERROGATIVE = re.compile("何(?!か)|どの|どれ|どこ|どちら|どう|どんな|どなた|いつ|いくつ|いくら|なぜ")
_TURN_HOLDING_WORDS = FILLER_WORDS | {"so", "mean"}
_TRAILING_PHRASES = re.compile(
    r"((so|yeah|anyway|you know|i mean|i guess|i don't know|or something|or whatever|or anything|like that"
    r"|and stuff|kind of thing|if that makes sense|basically|that's it|uh|um)( |$))+"
)


class EndpointingDelay(NamedTuple):
    """A silence duration, and the rule that chose it. `reason` is stored and shown by replay."""

    seconds: float
    reason: str


def compute_endpointing_delay(
    user_words: Sequence[Word],
    agent_sentence: str,
    p_change: float | None,
    options: TurnOptions,
    expected_kind: ValueKind | None = None,
) -> EndpointingDelay:
    """Return the silence after `user_words` that ends the user's turn.

    `agent_sentence` is the agent's last sentence. `p_change` is the speaker-change probability, or None if there is no
    prediction. `expected_kind` is the type of the value that the agent asked for.
    """
    if options.fixed_delay_s is not None:
        return EndpointingDelay(options.fixed_delay_s, "silence")
    if p_change is None:
        delay_s, reason = DEFAULT_DELAY_S, "no prediction"
    else:
        delay_s = _interpolate_points(DELAY_BY_PROBABILITY, p_change)
        reason = "change predicted" if p_change >= 0.5 else "long silence"
    scale = options.delay_scale
    match classify_value(user_words, agent_sentence, options.dictation_cues, expected_kind):
        case ValueShape.COMPLETE:
            return EndpointingDelay(min(delay_s, COMPLETE_VALUE_MAX_DELAY_S) * scale, "value complete")
        case ValueShape.AMBIGUOUS:
            return EndpointingDelay(AMBIGUOUS_VALUE_DELAY_S * max(scale, 1), "number finished")
        case ValueShape.UNKNOWN_LENGTH:
            return EndpointingDelay(DICTATION_DELAY_S * max(scale, 1), "number finished")
        case ValueShape.PARTIAL:
            return EndpointingDelay(max(delay_s * scale, PARTIAL_VALUE_MIN_DELAY_S * max(scale, 1)), "value incomplete")
        case None if expected_kind == "message":
            return EndpointingDelay(max(delay_s, MESSAGE_MIN_DELAY_S) * scale, reason)
        case None:
            return EndpointingDelay(delay_s * scale, reason)


def combine_turn_cues(p_change: float | None, p_end: float | None) -> float | None:
    """Return the predictor's `p_change`, adjusted by the STT provider's `p_end`. Either may be None for no estimate."""
    if p_change is None or p_end is None:
        return p_end if p_change is None else p_change
    p_end = min(max(p_end, 1 - MAX_STT_CUE), MAX_STT_CUE)
    weighted: float = p_change * (p_end / (1 - p_end)) ** STT_CUE_WEIGHT
    return weighted / (weighted + 1 - p_change)


def is_question(agent_sentence: str) -> bool:
    """Return whether `agent_sentence` is a question."""
    sentence = agent_sentence.rstrip("\"'”」) ")
    return ends_with_question_mark(sentence) or sentence.endswith("か。")


def is_closed_question(agent_sentence: str) -> bool:
    """Return whether `agent_sentence` has the grammar of a question that "yes" or "no" answers."""
    is_japanese_closed = "か" in agent_sentence[-3:] and not _JAPANESE_INTERROGATIVE.search(agent_sentence)
    return is_question(agent_sentence) and bool(
        is_japanese_closed or _INVERTED_AUXILIARY.search(agent_sentence.strip())
    )


def compute_p_change_after_silence(p_change: float, silence_s: float) -> float:
    """Return the speaker-change probability after `silence_s` of a pause that started with the estimate `p_change`."""
    return p_change / (p_change + (1 - p_change) * _interpolate_points(HOLD_SURVIVAL, silence_s) or 1)


def _interpolate_points(points: Sequence[tuple[float, float]], x: float) -> float:
    """Return the value at `x` of the polyline through `points`, which is constant outside them."""
    for (x0, y0), (x1, y1) in pairwise(points):
        if x <= x1:
            return y0 + (y1 - y0) * max(x - x0, 0) / (x1 - x0)
    return points[-1][1]


def is_in_entity(user_words: Sequence[Word], agent_sentence: str) -> bool:
    """Return whether `user_words` may end inside a number, a name or an address, which the agent never interrupts."""
    tokens = [normalize_word(word.text) for word in user_words[-8:]]
    is_numeric = any(is_dictated_token(token) and token not in ("a", "i") for token in tokens[-2:])
    return is_numeric or bool(_ENTITY_CUE.search(f"{agent_sentence.lower()} {' '.join(tokens)}"))


def count_request_words(user_words: Sequence[Word]) -> int:
    """Return the number of `user_words` before a redundant tail: trailing phrases, or a repetition of the request."""
    tokens = [normalize_word(word.text) for word in user_words[-30:]]
    for index in range(3, len(tokens) - 1):
        request, tail = tokens[:index], tokens[index:]
        # A final "um", "so" or "you know" signals that the speaker will continue.
        holds_turn = tail[-1] in _TURN_HOLDING_WORDS or tail[-2:] == ["you", "know"]
        if (not holds_turn and _TRAILING_PHRASES.fullmatch(" ".join(tail))) or _is_repetition(request, tail):
            return len(user_words) - len(tail)
    return len(user_words)


def _is_repetition(request: list[str], tail: list[str]) -> bool:
    if len(tail) < 4 or tail[-1] != request[-1]:
        return False
    match_count = sum(block.size for block in SequenceMatcher(None, request, tail).get_matching_blocks())
    return match_count >= max(4, 0.65 * len(tail))
