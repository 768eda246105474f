"""An infinite stream of training batches from prepared corpora, augmented with simulated STT errors."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from crosstalk.providers.local.turn_model.features import (
    SPEAKER_CHANGE_INDEX,
    TIMING_FEATURE_COUNT,
    get_placeholder_token,
)
from crosstalk.providers.local.turn_model.lstm import GENRES
from training.network import HORIZONS

CHUNK_TOKENS, BATCH_SIZE = 48, 48


def compute_other_speaker_share(switched: np.ndarray) -> np.ndarray:
    """Return, per token and horizon, the fraction of following tokens from the other of two speakers."""
    speaker = switched.cumsum() % 2
    cumulative = np.pad(speaker.cumsum(), (0, max(HORIZONS)), "edge")
    shares = [
        abs((cumulative[horizon : horizon + len(speaker)] - cumulative[: len(speaker)]) / horizon - speaker)
        for horizon in HORIZONS
    ]
    return np.stack(shares, 1).astype(np.float16)


class Corpus:
    """The output of `training.prepare`, with its tokens mapped to indices in `vocabulary`."""

    def __init__(self, path: Path, vocabulary: list[str], genre: str) -> None:
        data, index = np.load(path), {token: token_id for token_id, token in enumerate(vocabulary)}
        fallback_ids = np.array([index[get_placeholder_token(token)] for token in data["tokens"]])
        token_ids = np.array(
            [index.get(token, fallback_id) for token, fallback_id in zip(data["tokens"], fallback_ids, strict=True)]
        )
        self.ids, self.fallback_ids = token_ids[data["ids"]], fallback_ids[data["ids"]]
        self.cues, self.labels = data["cues"], data["labels"]
        self.ends = data["lengths"].cumsum()
        self.starts = self.ends - data["lengths"]
        self.genre = GENRES.index(genre)
        self.labels = np.column_stack(
            [self.labels, compute_other_speaker_share(self.cues[:, SPEAKER_CHANGE_INDEX] > 0)]
        )

    def sample_spans(self, rng: np.random.Generator) -> Iterator[range]:
        """Yield shuffled spans of the corpus indefinitely, each as the range of its chunk offsets."""
        span_tokens = 10 * CHUNK_TOKENS
        while True:
            bounds = zip(self.starts, self.ends, strict=True)
            spans = [
                range(offset, min(offset + span_tokens, end), CHUNK_TOKENS)
                for start, end in bounds
                for offset in range(start, end, span_tokens)
            ]
            yield from (spans[i] for i in rng.permutation(len(spans)) if spans[i][-1] + CHUNK_TOKENS < len(self.ids))


def add_timing_noise(cues: np.ndarray, noise_scale: float, equalize: bool, rng: np.random.Generator) -> np.ndarray:
    """Add STT timestamp noise to `cues` in place. `equalize` simulates an STT that gives words equal durations."""
    if equalize:
        cues[:, 1] = np.convolve(cues[:, 1], np.full(5, 0.2))[: len(cues)]
        shift = 1.5 * np.log((cues[:, 1] + 1.2) / 4) + 2.2 - cues[:, 0]
        cues[:, [0, 2]] += shift[:, None]
    cues[:, :3] += noise_scale * rng.standard_normal((len(cues), 1))
    cues[:, 3:TIMING_FEATURE_COUNT] *= 1 + 0.3 * noise_scale * rng.standard_normal((len(cues), 1))
    return cues


def generate_batches(
    corpora: list[Corpus], corpus_weights: list[float], rng: np.random.Generator
) -> Iterator[list[Tensor]]:
    """Yield batches of [input IDs, target IDs, cues, labels, genre, whether each stream continues its last chunk]."""

    def generate_chunks() -> Iterator[tuple[np.ndarray, ...]]:
        while True:
            corpus_index = rng.choice(len(corpora), p=np.array(corpus_weights) / sum(corpus_weights))
            corpus, span = corpora[corpus_index], next(span_iterators[corpus_index])
            noise_scale, equalize = rng.choice([0, 0, 0, 0, 0.3, 0.7]), rng.random() < 0.1
            for offset in span:
                rows = slice(offset, offset + CHUNK_TOKENS + 1)
                ids = corpus.ids[rows]
                masked = rng.random(CHUNK_TOKENS + 1) < np.where(ids > 300, 0.08, 0.004)
                cues = add_timing_noise(corpus.cues[rows].astype(np.float32), noise_scale, equalize, rng)
                input_ids = np.where(masked, corpus.fallback_ids[rows], ids)
                yield input_ids, ids, cues, corpus.labels[rows], np.array([corpus.genre]), np.array([offset != span[0]])

    span_iterators = [corpus.sample_spans(rng) for corpus in corpora]
    for chunks in zip(*(generate_chunks() for _ in range(BATCH_SIZE)), strict=True):
        yield [torch.from_numpy(np.stack(part, 1)) for part in zip(*chunks, strict=True)]
