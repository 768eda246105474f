"""The choice between the small and the large LLM. The small model's weights stand in for the large one's."""

import math

import pytest

from crosstalk.config.providers import LLMSettings
from crosstalk.dialog.model import Message, Request
from crosstalk.providers.local.llama import llm, sizing
from crosstalk.providers.local.llama.convert import ensure_gguf_file
from tests.support.waiting import wait_until

REQUEST = Request("You are a guide.", [Message("user", "Describe Rome at length.")], sampling={"max_tokens": 20})


@pytest.mark.parametrize(
    ("tokens_per_s", "thread_count", "memory_gb", "expected"),
    [(60, 4, 16, True), (20, 4, 16, False), (60, 1, 16, False), (60, 4, 8, False)],
)
def test_large_model_needs_speed_threads_and_memory(monkeypatch, tokens_per_s, thread_count, memory_gb, expected):
    monkeypatch.setattr(sizing.scheduler, "get_memory_bytes", lambda: memory_gb * 10**9)
    assert sizing.can_run_large_model(tokens_per_s, thread_count) is expected


def test_rate_ignores_a_stall_and_needs_enough_tokens():
    assert sizing.measure_tokens_per_s([0, *(5 + index / 8 for index in range(20))]) == 8
    assert sizing.measure_tokens_per_s([0, 1, 2]) is None


async def test_fast_machine_switches_to_the_larger_model_and_back_if_it_is_slow(monkeypatch, caplog):
    caplog.set_level("INFO", llm.log.name)
    monkeypatch.setattr(sizing, "can_run_large_model", lambda *_: True)
    monkeypatch.setattr(sizing, "SPEAKING_TOKENS_PER_S", math.inf)
    model = llm.LlamaLLM(ensure_gguf_file(sizing.SMALL_MODEL), 512, LLMSettings(), larger_model=sizing.SMALL_MODEL)
    assert [chunk async for chunk in model.reply(REQUEST)]
    await wait_until(lambda: "is now" in caplog.text)
    assert [chunk async for chunk in model.reply(REQUEST)]
    assert "the smaller one is used" in caplog.text
