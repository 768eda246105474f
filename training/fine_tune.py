"""Fine-tuning of the transformer on prepared corpora, on one CPU core."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, linear

from crosstalk.providers.local.turn_model.features import SPEAKER_CHANGE_INDEX
from crosstalk.providers.local.turn_model.lstm import GENRES
from training.feed import Corpus, add_timing_noise
from training.train import PRIORS, select_output_words
from training.transformer import POSITION_COUNT, Transformer

CHUNK_TOKENS, BATCH_SIZE = 96, 12
_WARM_UP_TOKENS = 6  # at the start of a chunk they lack their context, and so carry no loss
_NEXT_WORD_WEIGHT = 0.15
_MISHEARD_RATE = 0.12  # of the words outside the 300 most frequent


def fine_tune(
    model: Transformer,
    sources: Sequence[tuple[Corpus, float]],
    step_count: int,
    learning_rate: float,
    rng: np.random.Generator,
) -> None:
    """Train the unfrozen parameters of `model` on `sources`, which are corpora with their shares of each batch."""
    corpora, shares = zip(*sources, strict=True)
    output_words = select_output_words(corpora, shares, len(model.words))
    groups: dict[float, list[Tensor]] = {}
    for name, parameter in model.named_parameters():
        is_attention_bias, is_pretrained = name.endswith(("distance_bias", "sink")), name.startswith(("layers", "norm"))
        groups.setdefault(60 if is_attention_bias else 1 if is_pretrained else 6, []).append(parameter)
    optimizer = torch.optim.AdamW(
        [{"params": group, "lr": scale * learning_rate} for scale, group in groups.items()],
        betas=(0.9, 0.98),
        fused=True,
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 20, 1, (step_count - step) / (0.6 * step_count))
    )
    streams = [_generate_chunks(corpus, rng) for corpus in corpora]
    model.train()
    for _ in range(step_count):
        chunks = (next(streams[index]) for index in rng.choice(len(streams), BATCH_SIZE, p=shares))
        batch = (torch.from_numpy(np.stack(column)) for column in zip(*chunks, strict=True))
        optimizer.zero_grad()
        _compute_loss(model, output_words, *batch).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    model.eval()


def _generate_chunks(corpus: Corpus, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield shuffled chunks indefinitely, with simulated STT errors. No chunk spans two conversations."""
    stride, offsets = CHUNK_TOKENS - 8, np.arange(CHUNK_TOKENS + 1)
    bounds = [
        (max(start, min(first, end - CHUNK_TOKENS)), start, end)
        for start, end in zip(corpus.starts, corpus.ends, strict=True)
        for first in range(start, max(end - 8, start + 1), stride)
    ]
    while True:
        for first, start, end in rng.permutation(bounds):
            rows = np.minimum(first + offsets, end - 1)
            ids = corpus.ids[rows]
            is_misheard = rng.random(len(ids)) < np.where(ids > 300, _MISHEARD_RATE, 0.003)
            noise_scale, equalize = rng.choice([0, 0, 0, 0, 0.3, 0.7]), rng.random() < 0.1
            yield (
                np.where(is_misheard, corpus.fallback_ids[rows], ids),
                ids,
                add_timing_noise(corpus.cues[rows].astype(np.float32), noise_scale, equalize, rng),
                offsets + (first - start if rng.random() < 0.5 else rng.integers(POSITION_COUNT)),
                corpus.labels[rows].astype(np.float32),
                (first + offsets < end) & ((offsets >= _WARM_UP_TOKENS) | (first == start)),
                np.array([corpus.genre]),
            )


def _compute_loss(
    model: Transformer,
    output_words: Tensor,
    heard_ids: Tensor,
    true_ids: Tensor,
    cues: Tensor,
    positions: Tensor,
    labels: Tensor,
    mask: Tensor,
    genres: Tensor,
) -> Tensor:
    logits, hidden, _ = model(heard_ids[:, :-1], cues[:, :-1], positions[:, :-1])

    def compute_column_loss(columns: int | slice, rows: Tensor, offset: Tensor | float = 0) -> Tensor:
        selected = mask[:, :-1] & rows
        scores, targets = (logits[..., columns] + offset)[selected], labels[:, :-1, columns][selected]
        return binary_cross_entropy_with_logits(scores, targets) if selected.any() else torch.zeros(())

    target_indices = torch.full((len(model.words),), -100)
    target_indices[output_words] = torch.arange(len(output_words))
    query = model.word(torch.cat([hidden, cues[:, 1:, SPEAKER_CHANGE_INDEX, None] > 0], -1)[:, ::2])
    word_logits = linear(query, model.words[output_words], model.word_bias[output_words])
    next_words = torch.where(mask[:, 1:], target_indices[true_ids[:, 1:]], -100)[:, ::2]
    return (
        0.6 * compute_column_loss(0, labels[:, :-1, 0] >= 0, PRIORS[genres])
        + 1.5 * compute_column_loss(1, mask[:, :-1])
        + 0.4 * compute_column_loss(2, labels[:, :-1, 1] == 1)
        + 1.2 * compute_column_loss(slice(3, None), genres != GENRES.index("meeting"))
        + _NEXT_WORD_WEIGHT * cross_entropy(word_logits.flatten(0, 1), next_words.flatten())
    )
