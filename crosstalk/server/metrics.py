"""The Prometheus metrics of calls and replies. Several workers aggregate theirs through a shared directory."""

import os
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout
from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

from crosstalk.dialog.events import ReplyFinished
from crosstalk.store.models import Mode, Timings
from crosstalk.voice.transport import OutputEvent, TranscriptUpdated

DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_BUCKETS_S = (0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1, 1.25, 1.5, 2, 3, 5, 10)

CALLS_ACTIVE = Gauge("crosstalk_calls_active", "Calls in progress.", multiprocess_mode="livesum")
CALLS_LIMIT = Gauge("crosstalk_calls_limit", "Calls that can be served at once.", multiprocess_mode="livesum")
TASKS = Gauge("crosstalk_tasks", "asyncio tasks, at each worker's last scrape.", multiprocess_mode="livesum")
CALLS = Counter("crosstalk_calls", "Calls admitted.")
CALL_SECONDS = Counter("crosstalk_call_seconds", "The total duration of finished calls.")
REFUSALS = Counter("crosstalk_refusals", "Calls, messages and sockets refused, by the limit reached.", ["limit"])
REPLIES = Counter("crosstalk_replies", "Finished turns of the agent.", ["mode"])
INTERRUPTIONS = Counter("crosstalk_interruptions", "Interrupted turns, by who was speaking.", ["speaker"])
GAP = Histogram("crosstalk_gap_seconds", "From the end of the caller's speech to the agent's.", buckets=_BUCKETS_S)
STAGE = Histogram("crosstalk_stage_seconds", "The latency of each stage of a reply.", ["stage"], buckets=_BUCKETS_S)


def record_event(event: OutputEvent, mode: Mode) -> None:
    """Update the metrics for an output event of a session in `mode`. A chat reply that was aborted is not counted."""
    match event:
        case TranscriptUpdated(final=True, interrupted=True):
            INTERRUPTIONS.labels("caller").inc()
        case ReplyFinished(result=result) if result.is_silent or result.turn.operator:
            pass
        case ReplyFinished(result=result) if not (mode == "chat" and result.turn.aborted):
            REPLIES.labels(mode).inc()
            if result.turn.cut:
                INTERRUPTIONS.labels("agent").inc()
            if result.turn.timings:
                _record_timings(result.turn.timings)


def _record_timings(timings: Timings) -> None:
    stages = {"recognition": timings.recognition_ms, "model": timings.model_ms, "voice": timings.voice_ms}
    for stage, latency_ms in stages.items():
        if latency_ms is not None:
            STAGE.labels(stage).observe(latency_ms / 1000)
    if timings.gap_ms is not None:
        GAP.observe(timings.gap_ms / 1000)


def create_liveness_lock(directory: str) -> FileLock:
    """Return the lock that a worker holds while it runs. The OS releases it at any exit, which retires its gauges."""
    return FileLock(Path(directory, f"{os.getpid()}.lock"))


def render_metrics() -> bytes:
    """Return the metrics of all workers in the Prometheus text format."""
    if not (directory := os.environ.get(DIRECTORY_VARIABLE)):
        return generate_latest(REGISTRY)
    for lock_path in Path(directory).glob("*.lock"):
        with suppress(Timeout), FileLock(lock_path, blocking=False):
            multiprocess.mark_process_dead(lock_path.stem)  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
