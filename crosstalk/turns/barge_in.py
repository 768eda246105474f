"""Classifies words that overlap the agent's speech: a backchannel, the agent's own echo, or else a barge-in."""

import re
from collections import Counter, deque
from collections.abc import Sequence

from crosstalk.text.normalization import normalize_word
from crosstalk.turns.transcript import Word

_BACKCHANNEL = re.compile(
    r"((m+|h+m+|m+ ?h+m+|u+h+ ?h+u+h+|u+m+ ?h+u+m+|u+h+|u+m+|a+h+|o+h+|a+ ?ha+|ha( ?ha)+|er|erm|yeah|yea|ya|yes|yep|yup"
    r"|ok|okay|o k|kay|right|alright|all right|sure|i see|got it|gotcha|cool|great|good|nice|fine|perfect|wow|true"
    r"|exactly|indeed|of course|understood|interesting|really|makes sense|that makes sense|sounds good|go on|go ahead"
    r"|thanks|thank you|that's (good|great|right|fine|nice|perfect)|i know|very good)( |$))+"
)
_JAPANESE_BACKCHANNEL = re.compile(
    r"(はい|ええ|えー|うん|ふん|ふーん|へえ|へー|ああ|あー|なるほど|そうですね|そうですか|そう|わかりました)+"
)
_CONTINUER = re.compile(r"m+|m*h+m+|u+[hm]+hu+[hm]+|うん")
_BACKCHANNEL_PREFIXES = frozenset({"i", "all", "got", "of", "thank", "that's", "that", "makes", "sounds", "go", "very"})
_BARGE_IN_WORDS = frozenset({"no", "wait", "stop", "sorry", "hold", "hang", "what", "いいえ", "待って"})

MAX_BACKCHANNEL_LENGTH = 80  # characters; no backchannel is longer, and the limit bounds the matching time
# An echo is 50-400 ms late, and the time of either word may be an estimate.
MAX_ECHO_LEAD_S = 0.4
MAX_ECHO_LAG_S = 1.0


def is_backchannel(words: Sequence[Word], *, is_interim: bool = False) -> bool:
    """Return whether `words` only acknowledge the speaker. If `is_interim`, the last phrase may be incomplete."""
    tokens = [normalize_word(word.text).replace("-", " ") for word in words]
    if is_interim and tokens and tokens[-1] in _BACKCHANNEL_PREFIXES:
        tokens.pop()
    text = " ".join(filter(None, tokens))
    if len(text) > MAX_BACKCHANNEL_LENGTH:
        return False
    return not text or bool(_BACKCHANNEL.fullmatch(text) or _JAPANESE_BACKCHANNEL.fullmatch(re.sub(r"\W", "", text)))


def is_continuer(words: Sequence[Word]) -> bool:
    """Return whether `words` are one non-lexical backchannel, such as "mm-hm", which never continues a turn."""
    return bool(_CONTINUER.fullmatch(re.sub(r"\W", "", "".join(word.text for word in words).casefold())))


class EchoFilter:
    """Removes from STT results the agent's own words, which the microphone picked up from the loudspeaker."""

    def __init__(self) -> None:
        self._played_words: deque[Word] = deque(maxlen=64)
        self._echo_counts: Counter[str] = Counter()  # final words, by STT speaker label
        self._speech_counts: Counter[str] = Counter()

    def add_played_word(self, word: Word) -> None:
        """Remember the agent's `word` as a possible source of echo."""
        self._played_words.append(Word(word.speaker, normalize_word(word.text), word.start, word.end))

    def remove_echo(self, words: Sequence[Word], voiced: Sequence[bool], *, final: bool) -> list[Word]:
        """Return the `words` that are not echo.

        `voiced` tells for each word whether the VAD detected speech louder than an echo. Only a `final` result updates
        the counts by speaker label.
        """
        candidates = [self._find_played_near(word) for word in words]
        matches = [_contains(texts, normalize_word(word.text)) for word, texts in zip(words, candidates, strict=True)]
        user_words = []
        for index, word in enumerate(words):
            neighbor_matches = matches[max(index - 1, 0) : index] + matches[index + 1 : index + 2]
            if not candidates[index]:
                is_echo = False
            elif matches[index]:
                # A single voiced match among other words is a coincidence.
                is_alone = not neighbor_matches and not final and normalize_word(word.text) not in _BARGE_IN_WORDS
                is_echo = not voiced[index] or any(neighbor_matches) or is_alone or self._is_echo_label(word.speaker)
            else:
                # STT also transcribes an echo incorrectly, so a word that matches nothing may still be one.
                is_suspect = (
                    not voiced[index]
                    and normalize_word(word.text) not in _BARGE_IN_WORDS
                    and (any(neighbor_matches) or len(words) < 3)
                )
                is_echo = (
                    self._is_echo_label(word.speaker)
                    or (is_suspect and (any(matches) or self._echo_counts.total() > 2))
                    or neighbor_matches == [True, True]
                )
            if final:
                (self._echo_counts if is_echo else self._speech_counts)[word.speaker] += 1
            if not is_echo:
                user_words.append(word)
        return user_words

    def _find_played_near(self, word: Word) -> list[str]:
        return [
            played.text
            for played in self._played_words
            if played.start - MAX_ECHO_LEAD_S <= word.start <= played.end + MAX_ECHO_LAG_S
        ]

    def _is_echo_label(self, speaker: str) -> bool:
        """Return whether diarization has assigned the label `speaker` to the echo, and another one to the user."""
        echo_count, speech_count = self._echo_counts[speaker], self._speech_counts[speaker]
        return self._speech_counts.total() > speech_count and echo_count >= 3 and echo_count > 4 * speech_count


def _contains(played_texts: Sequence[str], text: str) -> bool:
    """Return whether `text` is among `played_texts`. STT and TTS segment unspaced scripts differently."""
    return text in played_texts if text.isascii() else text in "".join(played_texts)
