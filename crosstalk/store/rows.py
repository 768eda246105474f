"""The encoding of sessions and events as rows, which is the same in SQLite and MongoDB."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from crosstalk.store.models import Session, Turn

_MAX_BATCH_EVENTS = 1000  # all the events of a long call would exceed MongoDB's document size limit


def encode_event_batches(events: Sequence[dict[str, Any]]) -> list[str]:
    """Return `events` as JSON arrays of at most `_MAX_BATCH_EVENTS` elements."""
    starts = range(0, len(events), _MAX_BATCH_EVENTS)
    return [json.dumps(events[start : start + _MAX_BATCH_EVENTS], separators=(",", ":")) for start in starts]


def decode_event_batches(batches: Iterable[str]) -> list[dict[str, Any]]:
    """Return the events of `batches`, skipping duplicate batches.

    A write that timed out may have succeeded and then been retried. Events have timestamps, so no batch truly recurs.
    """
    return [event for batch in dict.fromkeys(batches) for event in json.loads(batch)]


def get_last_activity_time(session: Session, turns: Sequence[Turn]) -> float:
    """Return the Unix time of the latest of `turns`, or of the start of `session` if that is later."""
    return max([session.started, *(turn.at for turn in turns)]).timestamp()


def build_session_columns(session: Session) -> dict[str, object]:
    """Return the columns of a session's row: its JSON, and the indexed values that queries filter on."""
    analysis = session.analysis
    return {
        "body": session.model_dump_json(),
        "started": session.started.timestamp(),
        "unreviewed": analysis is None,
        "mode": session.mode,
        "channel": session.channel,
        "inquiry": analysis.inquiry if analysis else session.inquiry,
        "rating": session.rating,
        "resolved": analysis.resolved if analysis else None,
    }
