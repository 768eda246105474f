"""The admin route for the overview's statistics, aggregated by day in the shop's time zone."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from itertools import accumulate
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import Query
from pydantic import BaseModel

from crosstalk.server.admin.routing import RuntimeDependency, create_api_router
from crosstalk.store.interface import Store
from crosstalk.store.models import RATINGS
from crosstalk.store.queries import GAP_STEP_MS, ActivityCounts

routes = create_api_router()

_MAX_CONCURRENT_QUERIES = 2
"""The limit is low so that the store stays responsive for active calls."""


class DailyCounts(BaseModel):
    day: date
    calls: int
    chats: int
    spoken_replies: int
    interrupted: int


class Overview(BaseModel):
    days: list[DailyCounts]
    ratings: dict[int, int]
    resolved: int
    unresolved: int
    gaps: dict[int, int]
    """A histogram of spoken replies by response latency in milliseconds, rounded down to `GAP_STEP_MS`."""
    median_gap_ms: float | None


def get_day_start(day: date, time_zone: str) -> datetime:
    """Return midnight at the start of `day` in `time_zone`."""
    return datetime.combine(day, time(), ZoneInfo(time_zone))


@routes.get("/overview")
async def get_overview(runtime: RuntimeDependency, days: Annotated[int, Query(ge=1, le=366)] = 30) -> Overview:
    return await compute_overview(runtime.store, days)


async def compute_overview(store: Store, days: int) -> Overview:
    """Return the statistics of the last `days` days, including today."""
    time_zone = (await store.get_shop()).time_zone
    today = datetime.now(ZoneInfo(time_zone)).date()
    dates = [today - timedelta(days=days_ago) for days_ago in reversed(range(days))]
    counts: list[ActivityCounts] = []
    for start in range(0, days, _MAX_CONCURRENT_QUERIES):
        batch = dates[start : start + _MAX_CONCURRENT_QUERIES]
        counts += await asyncio.gather(
            *(
                store.count_activity(get_day_start(day, time_zone), get_day_start(day + timedelta(days=1), time_zone))
                for day in batch
            )
        )
    sessions = [row for day in counts for row in day.sessions]
    ratings = _sum_by_value((row.rating, row.sessions) for row in sessions)
    resolved = _sum_by_value((row.resolved, row.sessions) for row in sessions)
    steps = _sum_by_value((row.gap_step, row.replies) for day in counts for row in day.replies)
    gaps = {step * GAP_STEP_MS: steps[step] for step in sorted(steps)}
    return Overview(
        days=[_summarize_day(day, day_counts) for day, day_counts in zip(dates, counts, strict=True)],
        ratings={stars: ratings[stars] for stars in RATINGS},
        resolved=resolved[True],
        unresolved=resolved[False],
        gaps=gaps,
        median_gap_ms=_estimate_median(gaps),
    )


def _summarize_day(day: date, counts: ActivityCounts) -> DailyCounts:
    return DailyCounts(
        day=day,
        calls=sum(row.sessions for row in counts.sessions if row.mode == "voice"),
        chats=sum(row.sessions for row in counts.sessions if row.mode == "chat"),
        spoken_replies=sum(row.replies for row in counts.replies),
        interrupted=sum(row.replies for row in counts.replies if row.cut),
    )


def _sum_by_value(value_counts: Iterable[tuple[int | None, int]]) -> Counter[int]:
    totals: Counter[int] = Counter()
    for value, count in value_counts:
        if value is not None:
            totals[value] += count
    return totals


def _estimate_median(gaps: dict[int, int]) -> float | None:
    half = sum(gaps.values()) / 2
    cumulative_counts = zip(gaps, accumulate(gaps.values()), strict=True)
    return next((gap + GAP_STEP_MS / 2 for gap, count in cumulative_counts if count >= half), None)
