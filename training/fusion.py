"""Fits the predictor's last stage on recorded calls: the mix of the two language models, and the prosody network."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from crosstalk.providers.local.turn_model.features import FeatureExtractor
from crosstalk.providers.local.turn_model.lstm import TurnLSTM
from crosstalk.providers.local.turn_model.prosody import compute_prosody_features
from crosstalk.turns.prediction import AUDIO_AFTER_S, AUDIO_BEFORE_S
from crosstalk.turns.transcript import Word
from crosstalk.voice.speech import LISTEN_RATE_HZ
from training.corpus import list_caller_pauses
from training.recorded_calls import RecordedCall
from training.transformer import Transformer

_MEMBER_COUNT, _MEMBER_WIDTH = 8, 24
_STEP_COUNT, _BATCH_SIZE = 1500, 256


@dataclass(frozen=True)
class PauseTable:
    """Every labelled pause of a list of calls, one in each row."""

    call_indices: np.ndarray
    words: list[Word]
    is_change: np.ndarray
    durations_s: np.ndarray
    lstm_log_odds: np.ndarray
    prosody: np.ndarray
    """Shape (pauses, versions, features), with NaN where there are none. Version 0 is the unaltered audio."""


def build_pause_table(calls: list[RecordedCall], lstm: TurnLSTM, rng: np.random.Generator) -> PauseTable:
    rows = []
    for call_index, call in enumerate(calls):
        state, log_odds = lstm.initial_state, {}
        for word, token_id, features in _encode_words(call.words, lstm):
            state = lstm.run_token(state, token_id, features)
            log_odds[word] = lstm.predict_turn(state, is_call=True).change
        samples = call.load_audio()
        rows += [
            (call_index, word, pause.is_change, pause.duration_s, log_odds[word], _compute_versions(samples, word, rng))
            for pause in list_caller_pauses(call.words)
            if (word := pause.word) in log_odds
        ]
    call_indices, words, is_change, durations_s, lstm_log_odds, prosody = zip(*rows, strict=True)
    missing = np.full_like(next(features for features in prosody[0] if features is not None), np.nan)
    filled = [[missing if features is None else features for features in versions] for versions in prosody]
    columns = map(np.array, (is_change, durations_s, lstm_log_odds, filled))
    return PauseTable(np.array(call_indices), list(words), *columns)


def _encode_words(words: list[Word], lstm: TurnLSTM) -> list[tuple[Word, int, list[float]]]:
    extractor = FeatureExtractor()
    return [
        (word, lstm.get_token_id(token), features)
        for word in sorted(words, key=lambda word: (word.end, word.start))
        for token, features in extractor.extract_features(word)
    ]


def _compute_versions(samples: np.ndarray, word: Word, rng: np.random.Generator) -> list[np.ndarray | None]:
    """Return the features of the true clip, and of clips with noise, a shifted word end, and less audio after it."""
    margin = 3 * LISTEN_RATE_HZ
    padded = np.pad(samples, margin)

    def compute_version(shift_s: float, after_s: float, noise_share: float) -> np.ndarray | None:
        end = margin + round((word.end + shift_s) * LISTEN_RATE_HZ)
        clip = padded[end - round(AUDIO_BEFORE_S * LISTEN_RATE_HZ) : end + round(after_s * LISTEN_RATE_HZ)]
        noisy = clip + rng.normal(0, noise_share * clip.max(initial=0), len(clip))
        return compute_prosody_features(noisy.clip(-32768, 32767).astype("<i2").tobytes())

    altered = [(rng.uniform(-0.05, 0.05), rng.uniform(0.1, AUDIO_AFTER_S), 10 ** rng.uniform(-3.3, -2)) for _ in "ab"]
    return [compute_version(*version) for version in [(0, AUDIO_AFTER_S, 0), *altered]]


@torch.no_grad()
def predict_pauses(
    model: Transformer, calls: list[RecordedCall], table: PauseTable, lstm: TurnLSTM, rows: np.ndarray
) -> np.ndarray:
    """Return the log odds that `model` gives to the pauses of `table` at the indices `rows`."""
    log_odds = {}
    for call_index in np.unique(table.call_indices[rows]).tolist():
        words, token_ids, features = zip(*_encode_words(calls[call_index].words, lstm), strict=True)
        logits = model(torch.tensor([token_ids]), torch.tensor([features]), torch.arange(len(words))[None])[0]
        log_odds |= {(call_index, word): logit for word, logit in zip(words, logits[0, :, 0].tolist(), strict=True)}
    return np.array([log_odds[table.call_indices[row], table.words[row]] for row in rows])


def fit_logistic_regression(inputs: np.ndarray, is_change: np.ndarray) -> np.ndarray:
    """Return a weight for each column of `inputs`, by Newton's method."""
    weights = np.zeros(inputs.shape[1])
    for _ in range(20):
        probabilities = 1 / (1 + np.exp(-inputs @ weights))
        hessian = inputs.T * (probabilities * (1 - probabilities)) @ inputs
        weights += np.linalg.solve(hessian, inputs.T @ (is_change - probabilities))
    return weights


def fit_prosody_network(text_log_odds: np.ndarray, prosody: np.ndarray, is_change: np.ndarray) -> dict[str, np.ndarray]:
    """Return the weights for `Fusion.add_prosody`. `prosody` has the shape of `PauseTable.prosody`.

    Several small networks are trained side by side and then averaged into one, which overfits less than one large one.
    """
    version_count = prosody.shape[1]
    inputs = np.column_stack([prosody.reshape(-1, prosody.shape[2]), np.repeat(text_log_odds, version_count)])
    is_usable = ~np.isnan(inputs).any(1)
    inputs, targets = inputs[is_usable], torch.tensor(np.repeat(is_change, version_count)[is_usable]).float()
    mean, deviation = inputs.mean(0), inputs.std(0)
    offsets = torch.tensor(inputs[:, -1]).float()
    normalized = torch.tensor(np.clip((inputs - mean) / deviation, -3, 3)).float()
    noise_scales = torch.cat([torch.full((inputs.shape[1] - 1,), 0.3), torch.zeros(1)])

    hidden = nn.Linear(inputs.shape[1], _MEMBER_COUNT * _MEMBER_WIDTH)
    output, bias = nn.Parameter(0.1 * torch.randn(_MEMBER_COUNT, _MEMBER_WIDTH)), nn.Parameter(torch.zeros(1))
    optimizer = torch.optim.AdamW([*hidden.parameters(), output, bias], weight_decay=0.3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=_STEP_COUNT)
    for rows in torch.randint(len(inputs), (_STEP_COUNT, _BATCH_SIZE)):
        batch = normalized[rows] + noise_scales * torch.randn(_BATCH_SIZE, len(noise_scales))
        activations = nn.functional.dropout(hidden(batch).relu(), 0.2).unflatten(1, output.shape)
        log_odds = offsets[rows, None] + (activations * output).sum(2) + bias
        optimizer.zero_grad()
        binary_cross_entropy_with_logits(log_odds, targets[rows, None].expand_as(log_odds)).backward()
        optimizer.step()
        schedule.step()
    tensors = {"hidden.weight": hidden.weight, "hidden.bias": hidden.bias, "output.bias": bias}
    tensors["output.weight"] = output.reshape(1, -1) / _MEMBER_COUNT
    return {"mean": mean, "deviation": deviation} | {name: tensor.detach().numpy() for name, tensor in tensors.items()}
