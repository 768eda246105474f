"""Result types, and pooling of results over conversations."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from crosstalk.replay.conversation import Conversation, Source
from crosstalk.replay.decisions import Decision
from crosstalk.replay.scores import Scores, compute_scores
from crosstalk.replay.segmentation import Statistics, Turn, compute_statistics


@dataclass(frozen=True, slots=True)
class Outcome:
    """The result of one policy on one conversation."""

    p_change: tuple[float | None, ...]
    """The speaker-change probability of each word, or None where the policy gave none."""
    decisions: tuple[Decision, ...]
    swept: dict[tuple[str, float], tuple[Decision, ...]] = field(repr=False)
    """The endpointing decisions for each sweep setting, keyed by (name, value)."""
    trained_on: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Replayed:
    """The results of all policies on one conversation."""

    conversation: Conversation
    turns: Sequence[Turn] = field(repr=False)
    seat: str | None
    outcomes: dict[str, Outcome]
    """Keyed by policy name."""
    live: tuple[Decision, ...] = ()
    """The decisions recomputed from the event log, if the conversation is a stored session."""


@dataclass(frozen=True, slots=True)
class Point:
    """One endpointing setting on the curve of gap against cut-in rate."""

    setting: str
    """Either "wait_s", a fixed endpointing delay, or "patience", the scale of the predicted delay."""
    value: float
    scores: Scores


@dataclass(frozen=True, slots=True)
class Summary:
    """The timing statistics and scores of a set of conversations."""

    statistics: Statistics
    scores: dict[str, Scores]
    """Keyed by policy name."""
    sweeps: dict[str, list[Point]]
    trained_on: dict[str, tuple[str, ...]]
    """The training corpora of each policy, where known. Scores on these corpora are optimistic."""


@dataclass(frozen=True, slots=True)
class FileResult:
    """The results of one input file, or of one group of joined files."""

    source: Source
    conversations: tuple[Replayed, ...]
    summary: Summary
    notes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class RunResults:
    """The data of one replay run, which the writers read. `Study` adds the HTML view to it."""

    files: tuple[FileResult, ...]
    pooled: Summary
    failures: tuple[str, ...]
    """One error message for each file that could not be replayed."""


def summarize_results(conversations: Sequence[Replayed], resamples: int) -> Summary:
    """Pool the results of `conversations`, with `resamples` bootstrap resamples for the confidence intervals."""
    scores, sweeps, trained_on = {}, {}, {}
    for policy in dict.fromkeys(policy for replayed in conversations for policy in replayed.outcomes):
        with_policy = [replayed for replayed in conversations if policy in replayed.outcomes]
        outcomes, estimated = (
            [replayed.outcomes[policy] for replayed in with_policy],
            any(replayed.conversation.estimated for replayed in with_policy),
        )
        scores[policy] = compute_scores([outcome.decisions for outcome in outcomes], estimated, resamples)
        if outcomes[0].trained_on:
            trained_on[policy] = outcomes[0].trained_on
        sweeps[policy] = [
            Point(*setting, compute_scores([outcome.swept[setting] for outcome in outcomes], estimated, resamples))
            for setting in outcomes[0].swept
        ]
    estimated = any(replayed.conversation.estimated for replayed in conversations)
    return Summary(
        compute_statistics([replayed.turns for replayed in conversations], estimated), scores, sweeps, trained_on
    )
