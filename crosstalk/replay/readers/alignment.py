"""Splits utterances into spoken words, removes transcription annotations, and estimates missing timestamps."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

from crosstalk.replay.conversation import DEFAULT_SPEAKER
from crosstalk.replay.readers.base import Utterance
from crosstalk.text.sentences import ends_with_terminator, split_words
from crosstalk.turns.transcript import Word

_SOUNDS = (
    r"laugh\w*|chuckl\w*|giggl\w*|cough\w*|sigh\w*|sniff\w*|sneez\w*|breath\w*|inhal\w*|exhal\w*|gasp\w*|clears?|applau\w*"
    r"|music|noises?|silence|pause|inaudible|unintelligible|indistinct|unclear|crosstalk|overlap\w*|beep\w*|ring(?:s|ing)"
    r"|cheer\w*|笑い?|咳|拍手"
)
_LINK = re.compile(r"\[([^\[\]]{0,200})\]\((?:https?://|www\.)[^\s()]{0,2000}\)")
_LAUGHED_WORD = re.compile(r"\[laughter-([\w'-]+)\]")  # Switchboard's notation for a word spoken with laughter
_TRUNCATED_WORD_PART = re.compile(r"(?<=\w)\[[\w']+\](?=-)|(?<=-)\[[\w']+\](?=\w)")  # th[e]-
_ANNOTATION = re.compile(
    r"\[[^\[\]]{0,200}\] | \{[^{}]{0,200}\} | <[^<>]{0,200}> | \(\([^()]{0,200}\)\) | ♪[^♪]{0,200}♪ | 【[^【】]{0,50}】"
    r"| \([\d.: ]*\) | (?<!\S)(?:&=|%)[^\W\d]\S*"
    rf"| [(（*](?:[\w']+[ ]){{0,3}}(?:{_SOUNDS})(?:[ ][\w':]+){{0,3}}[)）*]"
    r"| \([A-Z][A-Z _]{2,40}\)",
    re.VERBOSE,
)
_PROSODY = re.compile(r"[\[\]{}<>()*↑↓°⌈⌉⌊⌋≈∙↗↘→⇗⇘‡„♪]|(?<=[^\W\d]):+(?=[^\W\d])|(?<!\S)=|=(?!\S)")


def extract_spoken_words(text: str) -> list[str]:
    """Return the words of `text` with their punctuation.

    Comments, tags, pause durations and noises are removed. Words enclosed by a pair of tags are kept.
    """
    if text.isalnum():
        return [text]
    text = _TRUNCATED_WORD_PART.sub("", _LAUGHED_WORD.sub(r"\1", _LINK.sub(r"\1", text)))
    words: list[str] = []
    for token in split_words(_PROSODY.sub("", _ANNOTATION.sub(" ", text))):
        if any(map(str.isalnum, token)):
            words.append(token)
        elif words and len(token) <= 3 and not token.strip(".,?!…;:") and words[-1][-1].isalnum():
            words[-1] += token
    return words


def is_annotation(word: str) -> bool:
    """Return whether `word` is only an annotation, such as "[laughter]"."""
    return not word[:1].isalnum() and bool(_ANNOTATION.fullmatch(word.rstrip(".,"))) and not extract_spoken_words(word)


CHARACTER_DURATION_S = 0.065  # about 170 English words per minute, counting one space per word
UNTIMED_PAUSE_S = 0.5  # equal after a sentence and a line, so that the duration does not reveal a turn end


@dataclass(slots=True)
class _TokenizedUtterance:
    speaker: str
    words: list[str]
    start: float | None
    end: float | None
    has_exact_times: bool


def align_words(utterances: Sequence[Utterance]) -> Iterator[tuple[Word, bool]]:
    """Yield each word of `utterances`, and whether its timestamps are estimated."""
    tokenized = [
        _TokenizedUtterance(
            u.speaker or DEFAULT_SPEAKER, words, u.start, u.end, None not in (u.start, u.end) and len(words) == 1
        )
        for u in utterances
        if (words := [u.text] if u.verbatim else extract_spoken_words(u.text))
    ]
    if all(utterance.start is None for utterance in tokenized):
        yield from ((word, True) for word in _synthesize_times(tokenized))
        return
    _fill_missing_times(tokenized)
    speaker_ends: dict[str, float] = {}
    for utterance in tokenized:
        assert utterance.start is not None and utterance.end is not None
        # If one speaker's utterances overlap, delay the later one to keep the words in written order.
        previous_end, speaker_ends[utterance.speaker] = speaker_ends.get(utterance.speaker, 0.0), utterance.end
        start = previous_end if utterance.start < previous_end < utterance.end else utterance.start
        if utterance.has_exact_times:
            yield Word(utterance.speaker, utterance.words[0], round(utterance.start, 6), round(utterance.end, 6)), False
        else:
            yield from (
                (word, True) for word in _distribute_words(utterance.speaker, utterance.words, start, utterance.end)
            )


def _estimate_duration_s(words: Sequence[str]) -> float:
    return sum(len(word) + 1 for word in words) * CHARACTER_DURATION_S


def _distribute_words(speaker: str, words: Sequence[str], start: float, end: float) -> Iterator[Word]:
    """Divide the time from `start` to `end` among `words`, in proportion to their lengths."""
    offsets = [0, *accumulate(len(word) + 1 for word in words)]
    boundaries = [round(start + (end - start) * count / offsets[-1], 3) for count in offsets]
    return (Word(speaker, *timed) for timed in zip(words, boundaries, boundaries[1:], strict=False))


def _synthesize_times(tokenized: Sequence[_TokenizedUtterance]) -> Iterator[Word]:
    time_s = 0.0
    for utterance in tokenized:
        for index, text in enumerate(utterance.words, 1):
            start, time_s = time_s, time_s + _estimate_duration_s([text])
            yield Word(utterance.speaker, text, round(start, 3), round(time_s, 3))
            if index == len(utterance.words) or ends_with_terminator(text):
                time_s += UNTIMED_PAUSE_S


def _fill_missing_times(tokenized: Sequence[_TokenizedUtterance]) -> None:
    """Set missing times in place at the default speaking rate, or faster to end before the next timed utterance."""
    segment_ids = accumulate(utterance.start is not None for utterance in tokenized)
    segments = [
        [utterance for _, utterance in group]
        for _, group in groupby(zip(segment_ids, tokenized, strict=True), lambda p: p[0])
    ]
    for segment, next_segment in zip(segments, [*segments[1:], None], strict=True):
        first = segment[0]
        untimed = segment[1:] if first.start is not None and first.end is not None else segment
        if not untimed:
            continue
        duration_s = sum(_estimate_duration_s(utterance.words) for utterance in untimed)
        limit = next_segment[0].start if next_segment else None
        time_s = first.start if untimed is segment else first.end
        if time_s is None:
            time_s = max(0.0, (limit or 0.0) - duration_s)
        scale = min(1.0, (limit - time_s) / duration_s) if limit is not None and limit > time_s else 1.0
        for utterance in untimed:
            utterance.start = time_s
            utterance.end = time_s = time_s + _estimate_duration_s(utterance.words) * scale
