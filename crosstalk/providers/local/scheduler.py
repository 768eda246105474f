"""The priority queue for all local inference. Each job uses one core.

Inference cannot be preempted, so a job waits only for jobs of equal or higher priority. If jobs of lower priority
occupy every core, it starts anyway and shares the cores until one ends.
"""

import asyncio
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from enum import IntEnum, auto
from pathlib import Path
from typing import Any

import psutil

CORE_COUNT = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_CONTAINER_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")
_CALL_IDLE_TIMEOUT_S = 60  # a call is assumed to be in progress for this long after a prediction


def get_memory_bytes() -> int:
    """Return the machine's memory, or the container's limit if that is lower."""
    memory_bytes: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # not in a container, or its limit is "max"
        return min(memory_bytes, int(_CONTAINER_MEMORY_LIMIT.read_text()))
    return memory_bytes


class Priority(IntEnum):
    """Job priorities, highest first."""

    PREDICTION = auto()
    FINAL_STT = auto()
    RETRIEVAL = auto()
    FIRST_CLAUSE = auto()
    NORMAL = auto()
    INTERIM_STT = auto()
    BACKGROUND = auto()


class InferenceScheduler:
    """A thread pool with priorities. Like the models that it runs, it is not bound to an event loop."""

    def __init__(self, core_count: int) -> None:
        self._core_count = core_count
        self._lock = threading.Lock()
        self._waiting: dict[Priority, deque[tuple[Future[Any], Callable[[], Any]]]] = {p: deque() for p in Priority}
        self._running = dict.fromkeys(Priority, 0)
        self._call_active_until = -math.inf
        self._threads = ThreadPoolExecutor(core_count * len(Priority), thread_name_prefix="model")

    def submit_job[T](self, priority: Priority, job: Callable[[], T]) -> Future[T]:
        """Queue `job` and return its future. Cancelling the future drops a job that has not started."""
        future: Future[T] = Future()
        with self._lock:
            if priority is Priority.PREDICTION:
                self._call_active_until = time.monotonic() + _CALL_IDLE_TIMEOUT_S
            self._waiting[priority].append((future, job))
            self._start_jobs()
        return future

    def _start_jobs(self) -> None:
        for priority, waiting in self._waiting.items():
            while waiting and self._has_capacity(priority):
                future, job = waiting.popleft()
                if future.set_running_or_notify_cancel():
                    self._running[priority] += 1
                    self._threads.submit(self._execute_job, priority, future, job)

    def _has_capacity(self, priority: Priority) -> bool:
        has_calls = time.monotonic() < self._call_active_until
        if priority is Priority.BACKGROUND and has_calls and self._running[priority] >= max(1, self._core_count - 1):
            return False  # background jobs can be long, so they leave one core for calls
        return sum(count for other, count in self._running.items() if other <= priority) < self._core_count

    def _execute_job[T](self, priority: Priority, future: Future[T], job: Callable[[], T]) -> None:
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)
        finally:
            with self._lock:
                self._running[priority] -= 1
                self._start_jobs()


_scheduler = InferenceScheduler(CORE_COUNT)
submit_job = _scheduler.submit_job


async def run_job[T](priority: Priority, job: Callable[[], T]) -> T:
    """Run `job` on the shared scheduler and return its result. Cancelling drops it if it has not started."""
    return await asyncio.wrap_future(submit_job(priority, job))
