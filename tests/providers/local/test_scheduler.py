import asyncio
import threading

import pytest

from crosstalk.providers.local import scheduler
from crosstalk.providers.local.scheduler import InferenceScheduler, Priority


@pytest.fixture
def gate():
    gate = threading.Event()
    yield gate
    gate.set()


def test_queued_jobs_run_by_priority_then_fifo(gate):
    queue, order = InferenceScheduler(1), []
    queue.submit_job(Priority.PREDICTION, gate.wait)
    jobs = [(Priority.NORMAL, "rest"), (Priority.FINAL_STT, "first final"), (Priority.FINAL_STT, "second final")]
    futures = [queue.submit_job(priority, lambda name=name: order.append(name)) for priority, name in jobs]
    gate.set()
    for future in futures:
        future.result()
    assert order == ["first final", "second final", "rest"]


def test_urgent_job_does_not_wait_for_lower_priorities(gate):
    queue = InferenceScheduler(2)
    long_jobs = [queue.submit_job(Priority.NORMAL, gate.wait) for _ in range(3)]
    assert queue.submit_job(Priority.FINAL_STT, lambda: "done").result() == "done"
    assert [job.running() for job in long_jobs] == [True, True, False]


def test_background_work_uses_every_core_without_calls(gate):
    queue = InferenceScheduler(2)
    jobs = [queue.submit_job(Priority.BACKGROUND, gate.wait) for _ in range(3)]
    assert [job.running() for job in jobs] == [True, True, False]


def test_background_work_leaves_a_core_free_during_a_call(gate):
    queue = InferenceScheduler(2)
    queue.submit_job(Priority.PREDICTION, lambda: None).result()
    jobs = [queue.submit_job(Priority.BACKGROUND, gate.wait) for _ in range(2)]
    assert [job.running() for job in jobs] == [True, False]


async def test_a_cancelled_job_never_runs(gate):
    ran = []
    for _ in range(scheduler.CORE_COUNT):
        scheduler.submit_job(Priority.PREDICTION, gate.wait)
    waiting = asyncio.create_task(scheduler.run_job(Priority.FINAL_STT, lambda: ran.append("cancelled")))
    await asyncio.sleep(0)
    waiting.cancel()
    await asyncio.wait([waiting])
    gate.set()
    await scheduler.run_job(Priority.NORMAL, lambda: ran.append("later"))
    assert ran == ["later"]


def test_a_failing_job_raises_and_frees_its_core():
    queue = InferenceScheduler(1)
    with pytest.raises(ZeroDivisionError):
        queue.submit_job(Priority.FINAL_STT, lambda: 1 / 0).result()
    assert queue.submit_job(Priority.FINAL_STT, lambda: 1).result() == 1
