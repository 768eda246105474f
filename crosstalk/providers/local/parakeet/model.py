"""Parakeet CTC inference on a short clip of English speech. It writes numbers as spoken, and no punctuation."""

import json
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from itertools import pairwise

import numpy as np
import onnxruntime
from rapidfuzz.distance import Levenshtein

from crosstalk.providers.local import scheduler
from crosstalk.providers.local.mel_filters import build_mel_filters
from crosstalk.providers.local.parakeet.convert import MAX_ENCODER_FRAMES, ensure_parakeet_directory
from crosstalk.providers.local.parakeet.encoding import Encoding
from crosstalk.providers.local.parakeet.features import FFT_SIZE, HOP_SAMPLES, compute_features
from crosstalk.providers.local.parakeet.search import WORD_START, Emission, find_tokens
from crosstalk.providers.local.stt.clip import Clip, ClipWord, Samples
from crosstalk.providers.local.stt.voicing import remove_noise_words
from crosstalk.text.normalization import normalize_word
from crosstalk.voice.speech import LISTEN_RATE_HZ

_MAX_THREADS = 4
_WORD_TAIL_S = 0.5  # a word may continue this long after its last token
_SHIFT_PER_EDIT_S = 0.6  # a timestamp that differs by this much counts as much as a different word
_STEM_LETTERS = 4  # a word that was committed at a pause may end differently in the next clip: "numbers", "number is"
_UNKNOWN_TOKEN = 0
_FATAL_SEVERITY = 4


class ParakeetModel:
    """Implements `ClipModel` on ONNX Runtime."""

    def __init__(self, repo: str) -> None:
        directory = ensure_parakeet_directory(repo)
        config = json.loads((directory / "config.json").read_bytes())
        self._tokens: list[str] = config["tokens"]
        self._head_count: int = config["num_attention_heads"]
        self._hops_per_frame: int = config["subsampling_factor"]
        self._filters = build_mel_filters(config["num_mel_bins"], FFT_SIZE)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(scheduler.CORE_COUNT, _MAX_THREADS)  # its time is part of every gap
        options.enable_mem_pattern = False  # it would keep a plan for each length of input
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # other models need the idle cores
        self._session = onnxruntime.InferenceSession(directory / "model.onnx", options, ["CPUExecutionProvider"])
        self._state_names = [f"past_{output.name}" for output in self._session.get_outputs()[1:]]
        self._empty_states = [np.zeros((0, config["hidden_size"]), np.float32)] * len(self._state_names)

    def transcribe_clip(
        self, clip: Clip, language: str, phrases: Sequence[str] = (), cancellation: Future[None] | None = None
    ) -> list[ClipWord]:
        encoding = self._encode_clip(clip, cancellation)
        logits = encoding.logits
        emissions = find_tokens(logits, self._tokens, phrases)
        words = remove_context(self._group_words(emissions, encoding.frames.tolist(), clip.duration_s), clip)
        probability = min((1 / np.exp(logits[row] - logits[row].max()).sum() for _, row in emissions), default=0)
        words = remove_noise_words(words, probability, clip)
        return [
            replace(word, text=word.text.capitalize())
            if not (index or clip.context_words) or word.text.partition("'")[0] == "i"
            else word
            for index, word in enumerate(words)
        ]

    def _encode_clip(self, clip: Clip, cancellation: Future[None] | None) -> Encoding:
        """Return the encoding of `clip`. If the stream's previous clip overlaps it, only its end is encoded."""
        features, encoding = compute_features(clip.samples, self._filters), None
        if (previous := self._get_cached_encoding(clip)) and (anchor := previous.find_anchor()):
            past_states = [state[: anchor.resume_frame] for state in previous.states]
            encoding = previous.splice_continuation(self._run_encoder(features, past_states, cancellation), anchor)
        encoding = encoding or self._run_encoder(features, self._empty_states, cancellation)
        if not (cancellation and cancellation.cancelled()):
            clip.cache.entry = clip.start_sample, encoding
        return encoding

    def _get_cached_encoding(self, clip: Clip) -> Encoding | None:
        """Return the cached encoding of the start of `clip`, or None if there is none with the same frames."""
        start_sample, encoding = clip.cache.entry
        frame_count, remainder = divmod(clip.start_sample - start_sample, self._hops_per_frame * HOP_SAMPLES)
        return encoding.drop_frames(frame_count) if isinstance(encoding, Encoding) and not remainder else None

    def _run_encoder(
        self, features: Samples, past_states: Sequence[Samples], cancellation: Future[None] | None
    ) -> Encoding:
        """Return the logits of the frames of `features` that follow `past_states`, and the states of all frames."""
        options = onnxruntime.RunOptions()
        options.log_severity_level = _FATAL_SEVERITY  # it would log each cancellation as an error
        if cancellation:
            cancellation.add_done_callback(lambda _: setattr(options, "terminate", True))
        frames = np.arange(-(-len(features) // self._hops_per_frame))
        new_frames = frames[len(past_states[0]) :]
        inputs = {
            # Subsampling reads the features of one more frame on the left.
            "features": features[None, None, max(len(past_states[0]) - 1, 0) * self._hops_per_frame :],
            "new_frame_count": np.array([len(new_frames)]),
            "distances": np.arange(1 - len(new_frames), len(frames)) + MAX_ENCODER_FRAMES,
            "distance_indices": np.tile(new_frames[:, None] - frames + len(new_frames) - 1, (self._head_count, 1, 1)),
        }
        inputs |= zip(self._state_names, past_states, strict=True)
        logits, *states = self._session.run(None, inputs, options)
        logits[:, _UNKNOWN_TOKEN] = -np.inf
        return Encoding(logits, new_frames, states)

    def _group_words(self, emissions: Sequence[Emission], frames: Sequence[int], duration_s: float) -> list[ClipWord]:
        """Return the words of `emissions`. `frames` holds the encoder frame of each row of the logits."""
        frame_s = self._hops_per_frame * HOP_SAMPLES / LISTEN_RATE_HZ
        starts = [i for i, emission in enumerate(emissions) if self._tokens[emission.token][0] == WORD_START or not i]
        words = []
        for first, last in pairwise([*starts, len(emissions)]):
            tokens, rows = zip(*emissions[first:last], strict=True)
            if text := "".join(self._tokens[token] for token in tokens).removeprefix(WORD_START):
                next_start_s = frames[emissions[last].row] * frame_s if last < len(emissions) else duration_s
                end_s = min(frames[rows[-1]] * frame_s + _WORD_TAIL_S, next_start_s)
                words.append(ClipWord(text, tokens, frames[rows[0]] * frame_s, end_s))
        return words


def _count_edits(old_texts: Sequence[str], new_texts: Sequence[str]) -> float:
    """An insertion counts half, because the model may reword a number: "nineteen" as "one nine hundred"."""
    return Levenshtein.distance(old_texts, new_texts, weights=(1, 2, 2)) / 2


def remove_context(words: list[ClipWord], clip: Clip) -> list[ClipWord]:
    """Return the `words` of the whole `clip` that follow its context.

    Both the words and their timestamps vary between decodes. The boundary is where the words before it are most like
    the context's, and the last of them is closest in time to the context's last.
    """
    texts = [normalize_word(word.text)[:_STEM_LETTERS] for word in words]
    context_texts = [normalize_word(word.text)[:_STEM_LETTERS] for word in clip.context_words]
    first_index = count_by_time = sum((word.start + word.end) / 2 < clip.context_s for word in words)

    def compute_cost(count: int) -> float:
        edit_count = _count_edits(context_texts, texts[:count])
        if len(context_texts) > 1:  # the clip may start inside the first word
            edit_count = min(edit_count, _count_edits(context_texts[1:], texts[:count]) + 0.5)
        shift_s = abs(words[count - 1].start - clip.context_words[-1].start) if count else clip.context_s
        return edit_count + min(shift_s / _SHIFT_PER_EDIT_S, 0.3 if count == count_by_time else np.inf)

    if context_texts:
        first_index = min(range(len(words) + 1), key=compute_cost)
    return [
        replace(word, start=max(word.start, clip.context_s), end=max(word.end, clip.context_s))
        for word in words[first_index:]
    ]
