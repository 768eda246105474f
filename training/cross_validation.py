"""Fits the fusion weights and the delay curve on predictions for callers and tasks that the models did not train on."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crosstalk.providers.local.turn_model.fusion import Fusion
from crosstalk.providers.local.turn_model.lstm import TurnLSTM
from crosstalk.turns.transcript import Word, join_words
from crosstalk.turns.value_shapes import classify_value
from training import delay_curve, fusion
from training.evaluate import compute_auc
from training.recorded_calls import RecordedCall, split_turns
from training.transformer import Transformer

CUT_IN_RATE = 0.07
"""The share of holds that the delay curve cuts into, over the folds and the model that has seen no recorded call."""
GROUP_COUNT, FOLD_COUNT = 6, 3
"""Callers and tasks are each dealt into groups. Fold n is trained without group n of either."""
_NO_FOLD = -1

type TrainOnCalls = Callable[[str, list[RecordedCall]], Transformer]


class HeldOutScores(NamedTuple):
    """The transformer's log odds at the pauses `rows` of a `PauseTable`, and the fold that gave each."""

    rows: np.ndarray
    log_odds: np.ndarray
    folds: np.ndarray


def assign_groups(keys: list[object]) -> np.ndarray:
    """Return a group for each of `keys`, with equal keys together and the commonest ones spread evenly."""
    ranks = {key: rank for rank, (key, _) in enumerate(Counter(keys).most_common())}
    return np.array([ranks[key] % GROUP_COUNT for key in keys])


def fit_last_stage(
    calls: list[RecordedCall], lstm: TurnLSTM, general_model: Transformer, train_on_calls: TrainOnCalls
) -> dict[str, np.ndarray]:
    """Return the weights for `Fusion`, and print the cross-validated figures and the delay curve."""
    table = fusion.build_pause_table(calls, lstm, np.random.default_rng(0))
    caller_groups = assign_groups([call.caller for call in calls])
    task_groups = assign_groups([call.task for call in calls])

    def score_pauses(model: Transformer, is_held_out: np.ndarray, fold: int) -> HeldOutScores:
        rows = np.flatnonzero(is_held_out[table.call_indices])
        return HeldOutScores(rows, fusion.predict_pauses(model, calls, table, lstm, rows), np.full(len(rows), fold))

    # The general model's scores stand for a business that is nothing like the recorded one.
    scores = [score_pauses(general_model, np.ones(len(calls), bool), _NO_FOLD)]
    for fold in range(FOLD_COUNT):
        is_held_out = (caller_groups == fold) | (task_groups == fold)
        model = train_on_calls(f"fold-{fold}", [calls[index] for index in np.flatnonzero(~is_held_out)])
        scores.append(score_pauses(model, is_held_out, fold))
    rows, transformer_log_odds, folds = map(np.concatenate, zip(*scores, strict=True))
    is_change, prosody, call_indices = table.is_change[rows], table.prosody[rows], table.call_indices[rows]
    is_general, is_new_task = folds == _NO_FOLD, task_groups[call_indices] == folds

    # The shipped mix is fitted on held-out callers and tasks together, because a user's calls have both.
    inputs = np.column_stack([table.lstm_log_odds[rows], transformer_log_odds, np.ones(len(rows))])
    general_weights, text_weights = (
        fusion.fit_logistic_regression(inputs[subset], is_change[subset]) for subset in (is_general, ~is_general)
    )
    text_log_odds = np.where(is_general, inputs @ general_weights, inputs @ text_weights)

    # The prosody network is overconfident on voices that it has not heard, so its correction is scaled down.
    corrections = _predict_corrections(text_log_odds, prosody, is_change, caller_groups[call_indices])
    text_scale, scale = fusion.fit_logistic_regression(np.column_stack([text_log_odds, corrections]), is_change)
    log_odds = text_log_odds + scale / text_scale * corrections
    weights = fusion.fit_prosody_network(text_log_odds, prosody, is_change)
    weights |= {name: weights[name] * scale / text_scale for name in ("output.weight", "output.bias")}

    subsets = {"Callers": ~is_general & ~is_new_task, "A task": is_new_task, "Every recorded call": is_general}
    print("| Held out | Pauses | LSTM | Transformer | Both | Both and prosody |\n|---|---:|---:|---:|---:|---:|")
    for name, subset in subsets.items():
        columns = (inputs[:, 0], transformer_log_odds, text_log_odds, log_odds)
        print(f"| {name} | {subset.sum()} |", *(f"{compute_auc(x[subset], is_change[subset]):.3f} |" for x in columns))
    follows_curve = np.array([not _ends_in_value(calls[table.call_indices[row]], table.words[row]) for row in rows])
    pauses = np.rec.fromarrays([1 / (1 + np.exp(-log_odds)), is_change, table.durations_s[rows]])
    _print_delay_curve(pauses[follows_curve], {name: pauses[follows_curve & s] for name, s in subsets.items()})
    return weights | {"text": text_weights}


def _predict_corrections(
    text_log_odds: np.ndarray, prosody: np.ndarray, is_change: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Return what prosody adds to each of `text_log_odds`, from a network trained on the other caller `groups`."""
    corrections = np.zeros(len(text_log_odds))
    for group in range(GROUP_COUNT):
        kept = groups != group
        stage = Fusion(fusion.fit_prosody_network(text_log_odds[kept], prosody[kept], is_change[kept]))
        for index in np.flatnonzero(~kept & ~np.isnan(prosody[:, 0, 0])):
            corrections[index] = stage.add_prosody(text_log_odds[index], prosody[index, 0]) - text_log_odds[index]
    return corrections


def _ends_in_value(call: RecordedCall, word: Word) -> bool:
    *earlier_turns, turn = split_turns(call.words[: call.words.index(word) + 1])
    return classify_value(turn, join_words(earlier_turns[-1][-15:]) if earlier_turns else "") is not None


def _print_delay_curve(pauses: np.recarray, subsets: dict[str, np.recarray]) -> None:
    """Print the tables of crosstalk/turns/endpointing.py. A record is (p_change, is_change, duration_s)."""
    delays_s = delay_curve.fit_delay_curve(pauses.f0, pauses.f1, pauses.f2, CUT_IN_RATE)
    print("\n| Held out | Mean delay, s | Holds cut into |\n|---|---:|---:|")
    for name, subset in subsets.items():
        mean_delay_s, cut_in_rate = delay_curve.evaluate_curve(delays_s, subset.f0, subset.f1, subset.f2)
        print(f"| {name} | {mean_delay_s:.2f} | {cut_in_rate:.1%} |")
    print("\nDELAY_BY_PROBABILITY =", tuple(zip(delay_curve.PROBABILITIES, delays_s.tolist(), strict=True)))
    shares = (1.0, 0.75, 0.5, 0.25, 0.1, 0.05, 0.01)
    seconds = np.quantile(pauses.f2[~pauses.f1], 1 - np.array(shares)).round(2).tolist()
    print("HOLD_SURVIVAL =", tuple(zip(seconds, shares, strict=True)))
