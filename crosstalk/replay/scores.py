"""Turn-taking metrics and their bootstrap confidence intervals. docs/replay.md defines each metric."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstalk.replay.decisions import Decision

CHANGE_THRESHOLD = 0.5
CALIBRATION_BIN_COUNT = 10
METRICS = {  # name: (title, format specification)
    "auc": ("AUC", ".3f"),
    "precision": ("Precision of changes", ".0%"),
    "recall": ("Recall of changes", ".0%"),
    "precision_at_half": ("Precision at p >= 0.5", ".0%"),
    "recall_at_half": ("Recall at p >= 0.5", ".0%"),
    "calibration_error": ("Calibration error", ".3f"),
    "brier": ("Brier score", ".3f"),
    "gap_mean_s": ("Mean gap", ".2f"),
    "gap_median_s": ("Median gap", ".2f"),
    "cut_in_rate": ("Cut-ins", ".1%"),
    "mistaken_rate": ("Backchannels mistaken", ".0%"),
}

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class CalibrationBin:
    """The pauses whose `p_change` is in one tenth of the range: their mean probability and observed change rate."""

    count: int
    predicted: float
    observed: float


@dataclass(frozen=True, slots=True)
class Scores:
    """The metrics of one policy. A metric is None if the conversations contain no case to compute it from."""

    conversations: int
    changes: int
    holds: int
    cut_ins: int
    talk_overs: int
    backchannels: int
    backchannels_mistaken: int
    estimated: bool
    """Whether the scores depend on estimated word timestamps."""
    auc: float | None
    precision: float | None
    recall: float | None
    precision_at_half: float | None
    recall_at_half: float | None
    brier: float | None
    calibration_error: float | None
    cut_in_rate: float | None
    gap_mean_s: float | None
    gap_median_s: float | None
    mistaken_rate: float | None
    calibration: tuple[CalibrationBin, ...] = ()
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The 95% confidence interval of each metric. Empty for fewer than two conversations."""


class _DecisionColumns:
    """The scored decisions as arrays, so that a bootstrap resample is only a weight for each conversation."""

    def __init__(self, conversations: Sequence[Sequence[Decision]]) -> None:
        rows = [
            (
                index,
                bool(decision.change),
                decision.action == "speak",
                decision.wait_s,
                decision.pause_s,
                decision.p_change,
            )
            for index, decisions in enumerate(conversations)
            for decision in decisions
            if decision.pause_s is not None
        ]
        conversation_index, change, spoke, wait, pause, p = np.array(rows, dtype=float).reshape(-1, 6).T
        conversation_index, self.change, spoke = conversation_index.astype(int), change.astype(bool), spoke.astype(bool)
        spoke_first, has_prediction = spoke & (wait < pause), ~np.isnan(p)
        predicted_change, answered = has_prediction & (p >= CHANGE_THRESHOLD), self.change & spoke

        def sum_by_conversation(values: NDArray[np.bool_] | Floats) -> Floats:
            return np.bincount(conversation_index, values, len(conversations)).astype(float)

        def count_verdicts(*expected: str) -> Floats:
            return np.array(
                [sum(decision.verdict in expected for decision in decisions) for decisions in conversations],
                dtype=float,
            )

        self.talk_overs = count_verdicts("talked_over")
        self.ratios = {
            "precision": (sum_by_conversation(spoke_first & self.change), sum_by_conversation(spoke_first)),
            "recall": (sum_by_conversation(spoke_first & self.change), sum_by_conversation(self.change)),
            "precision_at_half": (
                sum_by_conversation(predicted_change & self.change),
                sum_by_conversation(predicted_change),
            ),
            "recall_at_half": (
                sum_by_conversation(predicted_change & self.change),
                sum_by_conversation(has_prediction & self.change),
            ),
            "brier": (
                sum_by_conversation(np.where(has_prediction, (p - change) ** 2, 0.0)),
                sum_by_conversation(has_prediction),
            ),
            "cut_in_rate": (sum_by_conversation(spoke & ~self.change), sum_by_conversation(~self.change)),
            "gap_mean_s": (sum_by_conversation(wait * answered), sum_by_conversation(answered)),
            "mistaken_rate": (count_verdicts("mistaken"), count_verdicts("mistaken", "survived")),
        }
        order = np.argsort(wait[answered], kind="stable")
        self._gaps, self._gap_conversation = wait[answered][order], conversation_index[answered][order]
        self._p, self._changed, self._p_conversation = (
            p[has_prediction],
            change[has_prediction],
            conversation_index[has_prediction],
        )
        self._rank = np.unique(self._p, return_inverse=True)[1]
        self._bin = np.minimum(self._p * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1).astype(int)

    def compute_metrics(self, weights: Floats) -> dict[str, float | None]:
        """Return each metric, with the conversation at index i counted `weights[i]` times."""
        metrics = {
            name: _compute_ratio(numerator @ weights, denominator @ weights)
            for name, (numerator, denominator) in self.ratios.items()
        }
        row_weights = weights[self._p_conversation]
        changes, holds = (
            np.bincount(self._rank, row_weights * self._changed),
            np.bincount(self._rank, row_weights * (1 - self._changed)),
        )
        metrics["auc"] = _compute_ratio(changes @ (np.cumsum(holds) - holds / 2), changes.sum() * holds.sum())
        metrics["calibration_error"] = _compute_ratio(
            abs(np.bincount(self._bin, row_weights * (self._p - self._changed))).sum(), row_weights.sum()
        )
        gaps = np.repeat(self._gaps, weights[self._gap_conversation].astype(int))
        metrics["gap_median_s"] = float(gaps[(len(gaps) - 1) // 2] + gaps[len(gaps) // 2]) / 2 if len(gaps) else None
        return metrics

    def compute_calibration(self) -> tuple[CalibrationBin, ...]:
        bin_masks = [self._bin == index for index in np.unique(self._bin)]
        return tuple(
            CalibrationBin(
                int(rows.sum()), round(float(self._p[rows].mean()), 4), round(float(self._changed[rows].mean()), 4)
            )
            for rows in bin_masks
        )


def _compute_ratio(numerator: Floats | np.floating, denominator: Floats | np.floating) -> float | None:
    return float(numerator / denominator) if denominator else None


def compute_scores(conversations: Sequence[Sequence[Decision]], estimated: bool, resamples: int = 0) -> Scores:
    """Return one policy's scores, pooled over the decisions of `conversations`.

    The bootstrap resamples whole conversations, because the pauses in one conversation are not independent.
    """
    decision_columns, conversation_count = _DecisionColumns(conversations), len(conversations)
    metrics = decision_columns.compute_metrics(np.ones(conversation_count))
    intervals = {}
    if resamples and conversation_count > 1:
        rng = np.random.default_rng(0)
        samples = [
            decision_columns.compute_metrics(
                np.bincount(
                    rng.integers(conversation_count, size=conversation_count), minlength=conversation_count
                ).astype(float)
            )
            for _ in range(resamples)
        ]
        for name in metrics:
            if values := [value for sample in samples if (value := sample[name]) is not None]:
                low, high = np.quantile(values, [0.025, 0.975])
                intervals[name] = (round(float(low), 4), round(float(high), 4))
    cut_ins, holds = decision_columns.ratios["cut_in_rate"]
    mistaken, backchannels = decision_columns.ratios["mistaken_rate"]
    rounded: dict[str, Any] = {name: None if value is None else round(value, 4) for name, value in metrics.items()}
    return Scores(
        conversations=conversation_count,
        changes=int(decision_columns.change.sum()),
        holds=int(holds.sum()),
        cut_ins=int(cut_ins.sum()),
        talk_overs=int(decision_columns.talk_overs.sum()),
        backchannels=int(backchannels.sum()),
        backchannels_mistaken=int(mistaken.sum()),
        estimated=estimated,
        **rounded,
        calibration=decision_columns.compute_calibration(),
        intervals=intervals,
    )
