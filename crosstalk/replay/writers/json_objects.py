"""Serializes results as JSON objects."""

from dataclasses import asdict, fields
from typing import Any

from crosstalk.replay.decisions import Decision
from crosstalk.replay.results import FileResult, Replayed, Summary

POOLED_LABEL = "(pooled)"

Json = dict[str, Any]

_DECISION_FIELDS = [field.name for field in fields(Decision)]


def as_json(file: FileResult) -> Json:
    """Return `file` as `crosstalk replay --json` prints it.

    The first policy is at the top level, and the other policies are under "compared".
    """
    first, *others = (_serialize_policy(file, policy) for policy in file.summary.scores)
    word_objects = [
        {"speaker": word.speaker, "text": word.text, "start": word.start, "end": word.end, "p_change": probability}
        | {"estimated": word in replayed.conversation.estimated}
        | _get_conversation_tag(file, replayed)
        for (replayed, word), probability in zip(
            ((replayed, word) for replayed in file.conversations for word in replayed.conversation.words),
            first.pop("p_change"),
            strict=True,
        )
    ]
    live = [serialize_decision(decision) for replayed in file.conversations for decision in replayed.live]
    return {
        "file": file.source.name,
        "format": file.source.format,
        "speakers": list(dict.fromkeys(word["speaker"] for word in word_objects)),
        "seat": file.conversations[0].seat,
        "notes": list(file.notes),
        "words": [word for word in word_objects if word["text"]],
        **({"speech": speech} if (speech := [word for word in word_objects if not word["text"]]) else {}),
        **first,
        "statistics": asdict(file.summary.statistics),
        "compared": others,
        **({"live_decisions": live} if live else {}),
    }


def serialize_summary(summary: Summary) -> Json:
    """Return the scores, sweeps and statistics of `summary`, in the same layout as `as_json`."""
    policies = [_serialize_scores(summary, policy) for policy in summary.scores]
    return {**(policies[0] if policies else {}), "statistics": asdict(summary.statistics), "compared": policies[1:]}


def _serialize_scores(summary: Summary, policy: str) -> Json:
    sweep = [{point.setting: point.value, "scores": asdict(point.scores)} for point in summary.sweeps[policy]]
    trained_on = list(summary.trained_on.get(policy, ()))
    return {"policy": policy, "trained_on": trained_on, "scores": asdict(summary.scores[policy]), "sweep": sweep}


def _serialize_policy(file: FileResult, policy: str) -> Json:
    probabilities: list[float | None] = []
    decisions: list[Json] = []
    for replayed in file.conversations:
        outcome = replayed.outcomes.get(policy)
        probabilities += outcome.p_change if outcome else [None] * len(replayed.conversation.words)
        decisions += (
            serialize_decision(decision) | _get_conversation_tag(file, replayed)
            for decision in (outcome.decisions if outcome else ())
        )
    return {"p_change": probabilities, "decisions": decisions, **_serialize_scores(file.summary, policy)}


def _get_conversation_tag(file: FileResult, replayed: Replayed) -> Json:
    return {"conversation": replayed.conversation.name} if len(file.source.conversations) > 1 else {}


def serialize_decision(decision: Decision) -> Json:
    """Return the fields of `decision`, with its `wait_s`."""
    return {name: getattr(decision, name) for name in _DECISION_FIELDS} | {"wait_s": decision.wait_s}
