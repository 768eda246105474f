"""Whisper inference on a short clip: decoding, word alignment, and rejection of noise and repeats."""

import json
import os
import re
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

import ctranslate2
import numpy as np
from gguf.vocab import bytes_to_unicode

from crosstalk.providers.local import scheduler
from crosstalk.providers.local.stt.clip import Clip, ClipWord, Samples
from crosstalk.providers.local.stt.voicing import remove_noise_words
from crosstalk.providers.local.whisper.convert import ensure_whisper_directory
from crosstalk.providers.local.whisper.features import HOP_SAMPLES, compute_log_mel
from crosstalk.text.normalization import normalize_word
from crosstalk.voice.speech import FRAME_S

# Whisper was trained on 30 s windows, and its cost grows with the window. Below 8 s it loops and errs more.
_MIN_WINDOW_S = 8
_PADDING_S = 2
_MAX_WINDOW_S = 30

_SHORT_CLIP_S = 1.5  # a clip this short, with its margins, holds a word or two
# With this prompt, Whisper is confident of an isolated "no" or "mm-hm", but not of a bark.
_SHORT_ANSWER_PROMPT = "ĠMm - hmm . ĠNo , Ġwait . ĠOkay .".split()
_REPEATED_ANSWER = re.compile(r"( (?:Okay|Yeah|Yes|No|Wait|Mm-hmm)[.?])\1+")  # a side effect of that prompt
# With this prompt, it writes numbers as spoken. Otherwise "six five five" may become "6500".
_NUMBER_PROMPT = "ĠFour Ġeight Ġtwo , Ġdouble Ġfive Ġoh , Ġsixty - seven .".split()
# Digits, currency signs and the lead bytes of other scripts: with "7" suppressed, Whisper writes "七".
_DIGIT_BYTES = re.compile(rb"[\d$%\xce-\xe1\xe3-\xf4]|\xc2[\xa3\xa5]|\xe2\x82")
_LONG_NUMBER = re.compile(r"(\d\D{0,2}){4}")
_UNSPACED_LANGUAGES = {"ja", "zh"}
_TOKENS_PER_S = {"en": 8}  # faster than any speaker, so more tokens mean a decoding loop
_OTHER_TOKENS_PER_S = 16
_MIN_WORD_S = 0.09
_TRAILING_SILENCE_S = 0.06  # a clip ends at least this long after its speech
_MAX_LOOP_WORDS = 12
_MAX_HINT_BYTES = 120  # each token of the prompt adds to the delay
# Whisper's published test for a clip without speech.
_MAX_NO_SPEECH_PROBABILITY, _MIN_LOG_PROBABILITY = 0.6, -1.0

# Whisper tags a non-speech sound in brackets. If tags are suppressed, it hallucinates "Thank you." instead.
_SOUND_TAG = re.compile(r"^\W*[\[(*♪（【]")


@dataclass(frozen=True, slots=True)
class _Hypothesis:
    tokens: list[int]
    log_probability: float
    """The mean over its tokens."""
    no_speech_probability: float
    looped: bool

    @property
    def is_speech(self) -> bool:
        return self.no_speech_probability <= _MAX_NO_SPEECH_PROBABILITY or self.log_probability > _MIN_LOG_PROBABILITY


class WhisperModel:
    """Implements `ClipModel` on CTranslate2."""

    def __init__(self, repo: str) -> None:
        model_directory = ensure_whisper_directory(repo)
        if "AVX512_ICL" in np.show_config("dicts")["SIMD Extensions"].get("found", ()):
            os.environ.setdefault("CT2_FORCE_CPU_ISA", "AVX512")  # off unless asked for, since it slows older chips
        # Replicas share their weights. There are more than cores, since a final may start beside running interims.
        self._model = ctranslate2.models.Whisper(
            str(model_directory), compute_type="int8", intra_threads=1, inter_threads=min(2 * scheduler.CORE_COUNT, 16)
        )
        self._filters: Samples = np.load(model_directory / "mel.npy")
        tokens = json.loads((model_directory / "vocabulary.json").read_bytes())
        self._ids = {token: token_id for token_id, token in enumerate(tokens)}
        letters = {ord(letter): byte for byte, letter in bytes_to_unicode().items()}
        self._bytes = [token.translate(letters).encode("latin-1") for token in tokens[: self._ids["<|endoftext|>"]]]
        self._ids_by_bytes = {token_bytes: token_id for token_id, token_bytes in enumerate(self._bytes)}
        self._special_ids = list(range(len(self._bytes) + 1, len(tokens)))
        self._digit_ids = [
            token_id for token_id, token_text in enumerate(self._bytes) if _DIGIT_BYTES.search(token_text)
        ]

    def supports_language(self, language: str) -> bool:
        return f"<|{language}|>" in self._ids

    def transcribe_clip(
        self, clip: Clip, language: str, phrases: Sequence[str] = (), cancellation: Future[None] | None = None
    ) -> list[ClipWord]:
        window_s = min(max(_MIN_WINDOW_S, clip.duration_s + _PADDING_S), _MAX_WINDOW_S)
        features = compute_log_mel(clip.samples, self._filters, 2 * round(window_s / FRAME_S))
        encoded = self._model.encode(ctranslate2.StorageView.from_array(features))
        if cancellation and cancellation.cancelled():
            return []
        context_tokens = self._strip_trailing_punctuation(
            [token for word in clip.context_words for token in word.tokens]
        )
        hypothesis = self._decode_hypothesis(encoded, clip, language, context_tokens, phrases)
        if phrases and _LONG_NUMBER.search(self._decode_tokens(hypothesis.tokens)):  # names in the prompt harm digits
            hypothesis = self._decode_hypothesis(encoded, clip, language, context_tokens, ())
        if hypothesis.looped:
            hypothesis = self._decode_hypothesis(encoded, clip, language, context_tokens, (), no_repeat_ngram_size=4)
        if (cancellation and cancellation.cancelled()) or not hypothesis.is_speech:
            return []
        words = self._align_words(
            encoded, clip, language, context_tokens, self._split_words(hypothesis.tokens, language)
        )
        if (
            clip.duration_s < _SHORT_CLIP_S
            and len(words) > 1
            and _REPEATED_ANSWER.fullmatch(self._decode_tokens(hypothesis.tokens))
        ):
            return [replace(words[0], end=clip.duration_s)]
        words = remove_repeats(clip.context_words, _remove_sound_tags(words))
        return remove_noise_words(words, np.exp(hypothesis.log_probability), clip)

    def _get_start_tokens(self, language: str) -> list[int]:
        return [self._ids[f"<|{mark}|>"] for mark in ("startoftranscript", language, "transcribe")]

    def _decode_hypothesis(
        self,
        encoded: Any,
        clip: Clip,
        language: str,
        context_tokens: list[int],
        phrases: Sequence[str],
        **options: int,
    ) -> _Hypothesis:
        is_short = clip.duration_s < _SHORT_CLIP_S and not context_tokens
        prompt, suppressed_ids = [] if is_short else self._encode_phrases(phrases), self._special_ids
        if language == "en":
            prompt[:0] = [self._ids[token] for token in (_SHORT_ANSWER_PROMPT if is_short else _NUMBER_PROMPT)]
            suppressed_ids = suppressed_ids + (self._digit_ids if is_short else [])
        prompt = [self._ids["<|startofprev|>"], *prompt] if prompt else []
        prompt += [*self._get_start_tokens(language), self._ids["<|notimestamps|>"]]
        rate = _TOKENS_PER_S.get(language, _OTHER_TOKENS_PER_S)
        max_tokens = min(len(context_tokens) + 6 + round(rate * (clip.duration_s - clip.context_s)), 224)
        (result,) = self._model.generate(
            encoded,
            [prompt + context_tokens],
            beam_size=1,
            max_length=max(2 * max_tokens, max_tokens + len(prompt)),  # it writes at most half of this
            suppress_tokens=suppressed_ids,
            suppress_blank=False,
            return_scores=True,
            return_no_speech_prob=True,
            **options,
        )
        tokens = result.sequences_ids[0]
        return _Hypothesis(
            tokens[len(context_tokens) :], result.scores[0], result.no_speech_prob, len(tokens) >= max_tokens
        )

    def _encode_phrases(self, phrases: Sequence[str]) -> list[int]:
        """Return the tokens of a list of the first `phrases`, each token being the longest that matches."""
        text, tokens = b"", []
        for phrase in phrases:
            if len(extended := text + f" {phrase}.".encode()) > _MAX_HINT_BYTES:
                break
            text = extended
        while text:
            length = next(length for length in range(len(text), 0, -1) if text[:length] in self._ids_by_bytes)
            tokens.append(self._ids_by_bytes[text[:length]])
            text = text[length:]
        return tokens

    def _decode_tokens(self, tokens: Sequence[int]) -> str:
        return b"".join(self._bytes[token] for token in tokens).decode(errors="replace")

    def _strip_trailing_punctuation(self, tokens: list[int]) -> list[int]:
        """Remove trailing punctuation, which would signal to Whisper that no speech follows."""
        while tokens and not re.search(r"[\w\ufffd]", self._decode_tokens(tokens[-1:])):
            tokens = tokens[:-1]
        return tokens

    def _split_words(self, tokens: list[int], language: str) -> list[list[int]]:
        """Group `tokens` into words or, for a language without spaces, into the shortest runs of whole characters."""
        words: list[list[int]] = []
        for token in tokens:
            token_text = self._decode_tokens([token])
            if language in _UNSPACED_LANGUAGES:
                is_start = bool(normalize_word(token_text) or "\ufffd" in token_text) and not (
                    words and "\ufffd" in self._decode_tokens(words[-1])
                )
            else:
                is_start = token_text.startswith(" ")
            if is_start or not words:
                words.append([])
            words[-1].append(token)
        return words

    def _align_words(
        self, encoded: Any, clip: Clip, language: str, context_tokens: list[int], words: list[list[int]]
    ) -> list[ClipWord]:
        if len(words) < 2:
            starts = [clip.context_s] * len(words)
        else:
            tokens = context_tokens + [token for word in words for token in word]
            (result,) = self._model.align(
                encoded, self._get_start_tokens(language), [tokens], len(clip.samples) // HOP_SAMPLES
            )
            first_frames = dict(reversed(result.alignments))
            firsts = np.cumsum([len(context_tokens), *map(len, words[:-1])])
            starts = [max(clip.context_s, first_frames[first] * FRAME_S) for first in firsts]
        return [
            ClipWord(self._decode_tokens(word).replace("\ufffd", "").strip(), tuple(word), start, end)
            for word, start, end in zip(words, starts, [*starts[1:], clip.duration_s], strict=False)
        ]


def _remove_sound_tags(words: list[ClipWord]) -> list[ClipWord]:
    spoken_words, is_in_tag = [], False
    for word in words:
        is_in_tag = is_in_tag or bool(_SOUND_TAG.match(word.text))
        if not is_in_tag and normalize_word(word.text):
            spoken_words.append(replace(word, text=word.text.strip('"').lstrip("-.,")))
        is_in_tag = is_in_tag and not re.search(r".[\])*♪）】]", word.text)
    return spoken_words


def remove_repeats(context_words: Sequence[ClipWord], words: list[ClipWord]) -> list[ClipWord]:
    """Return `words` without a hallucinated repeat at the end.

    Unlike a real repetition, one copy has no audio of its own.
    """
    all_words = [*context_words, *words]
    texts = [normalize_word(word.text) for word in all_words]

    def has_no_audio(size: int) -> bool:
        if texts[-size:] != texts[-2 * size : -size]:
            return False
        lengths = [all_words[-1].end - all_words[-size].start - _TRAILING_SILENCE_S]
        if len(words) >= 2 * size:
            lengths.append(all_words[-size].start - all_words[-2 * size].start)
        return min(lengths) < size * _MIN_WORD_S

    # An inexact repeat appears as words that all start at the end of the speech.
    collapsed_count = sum(word.start >= words[-1].start - FRAME_S for word in words)
    if (
        collapsed_count > 1
        and 2 * sum(text in texts[:-collapsed_count] for text in texts[-collapsed_count:]) > collapsed_count
    ):
        size = collapsed_count
    else:
        size = next(filter(has_no_audio, range(1, min(len(words), _MAX_LOOP_WORDS) + 1)), 0)
    if not size:
        return words
    rest = words[:-size]
    return remove_repeats(context_words, [*rest[:-1], replace(rest[-1], end=words[-1].end)]) if rest else []
