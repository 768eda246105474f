"""The filters and result types of queries over stored sessions."""

from datetime import datetime
from math import inf
from typing import NamedTuple

from pydantic import BaseModel

from crosstalk.store.models import Channel, Mode, Turn

SEARCH_COUNT_LIMIT = 1000
"""A search counts at most this many matches past its offset, so a common word is as fast as a rare one."""

COMMON_TERM_MATCH_COUNT = 20_000
"""If every term has this many matches, a scan from the newest session is faster than the term index."""

GAP_STEP_MS = 50
"""The bucket width of the histogram of reply gaps."""


class SessionFilter(BaseModel):
    """The conditions of a session query. A session matches if it meets every condition that is set."""

    search: str = ""
    """Words or word prefixes, anywhere in the transcript, the summary or the ID."""
    since: datetime | None = None
    until: datetime | None = None
    mode: Mode | None = None
    channel: Channel | None = None
    inquiry: str | None = None
    rating: int | None = None
    resolved: bool | None = None

    def get_time_range(self) -> tuple[float, float]:
        """Return `since` and `until` as Unix times. An unset bound is infinite."""
        return self.since.timestamp() if self.since else -inf, self.until.timestamp() if self.until else inf

    def get_equality_conditions(self) -> dict[str, object]:
        """Return the expected value of each column that the filter compares for equality."""
        return self.model_dump(exclude={"search", "since", "until"}, exclude_none=True)


class SessionCount(NamedTuple):
    """The number of sessions that started in a period and have this mode, rating and outcome."""

    mode: Mode
    rating: int | None
    resolved: bool | None
    sessions: int


class ReplyCount(NamedTuple):
    """The number of spoken replies in a period that have this gap and interruption state."""

    gap_step: int | None
    """The gap in units of `GAP_STEP_MS`, rounded down. It is None for a greeting."""
    cut: bool
    replies: int


class ActivityCounts(NamedTuple):
    """The grouped counts from which the admin overview is computed."""

    sessions: list[SessionCount]
    replies: list[ReplyCount]


def build_turn_columns(turn: Turn) -> dict[str, object]:
    """Return the columns that `ReplyCount` groups by. Only the agent's spoken turns have a `spoken_at`."""
    gap_ms = turn.timings.gap_ms if turn.timings else None
    is_spoken_reply = (turn.role, turn.mode, turn.operator) == ("assistant", "voice", None)
    return {
        "spoken_at": turn.at.timestamp() if is_spoken_reply else None,
        "gap_step": None if gap_ms is None else int(max(0, gap_ms) // GAP_STEP_MS),
        "cut": turn.cut,
    }
