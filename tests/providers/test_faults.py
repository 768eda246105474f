"""What callers experience when a provider fails. `benchmarks/faults.py` times the same calls."""

import asyncio
import logging

import pytest

from crosstalk.desk.sample_data import install_sample
from crosstalk.server.admission import compute_default_call_limit
from tests.support.faults import ANSWER, CASES, CAUSES, JOBS, STT_JOBS, VOICE_JOBS, run_fault_cases
from tests.support.hosted import start_hosted_server
from tests.support.openai import Fault
from tests.support.providers import API_KEY, create_settings
from tests.support.waiting import wait_until

COUNT = "one two three four five six seven eight"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """All cases run once and concurrently, since most of their time is spent waiting for timeouts."""
    return asyncio.run(run_fault_cases(tmp_path_factory.mktemp("faults"), return_exceptions=True))


@pytest.fixture
def result(results, job, fault):
    if isinstance(results[job, fault], Exception):
        raise results[job, fault]
    return results[job, fault]


def parametrize_cases(*jobs):
    return pytest.mark.parametrize(("job", "fault"), [case for case in CASES if case[0] in jobs])


def get_errors(result):
    return [message for message in result.messages if message["type"] == "error"]


def get_replies(result):
    return [message["text"] for message in result.messages if message["type"] == "reply" and message["final"]]


@parametrize_cases(*JOBS)
def test_cause_is_logged_once(result, fault):
    (log_message,) = result.log_messages
    assert CAUSES[fault] in log_message


@parametrize_cases(*JOBS)
def test_api_key_is_neither_logged_nor_sent(result):
    assert API_KEY not in f"{result.log_messages}{result.messages}"


@parametrize_cases(*STT_JOBS, *VOICE_JOBS)
def test_speech_error_is_sent_with_code_and_cause(result, job, fault):
    error = get_errors(result)[0]
    code = "cannot_speak" if job in VOICE_JOBS else "cannot_hear"
    assert error["code"] == ("provider_busy" if fault == 429 else code)
    assert CAUSES[fault] in error["message"]


@parametrize_cases(*VOICE_JOBS)
def test_reply_is_sent_as_text_when_tts_fails(result):
    assert ANSWER in get_replies(result)


@parametrize_cases("prediction")
def test_caller_is_answered_when_prediction_fails(result):
    assert "Noted." in result.received_words and not get_errors(result)


@parametrize_cases(*STT_JOBS, "reply", "chat")
def test_agent_apologizes_when_stt_or_llm_fails(result, job):
    assert "Sorry," in (get_replies(result)[1] if job == "chat" else result.received_words)


@parametrize_cases(*JOBS)
def test_stored_turns_match_sent_replies(result):
    stored = [turn.text for turn in result.turns if turn.role == "assistant" and turn.text]
    assert stored == [*filter(None, get_replies(result))]


@parametrize_cases(*JOBS)
def test_concurrent_call_is_unaffected(result):
    assert result.is_other_call_unaffected


async def test_disconnections_during_speech_lose_no_words(tmp_path):
    async with start_hosted_server(tmp_path) as hosted:
        deepgram = hosted.deepgram
        deepgram.stt_faults, deepgram.tts_faults, deepgram.drop_after_s = ["drop"], ["drop"], 1.4
        hosted.openai.script.append(COUNT)
        async with hosted.open_session(persona="talk") as caller:
            caller.queue_speech("wait could you count to eight for me?")
            await caller.expect_message("reply", final=True, text=COUNT)
    transcripts = [
        message["text"] for message in caller.messages if message["type"] == "transcript" and message["final"]
    ]
    assert " ".join(transcripts) == "wait could you count to eight for me?"
    assert [word for word in caller.received_words if word in COUNT.split()] == COUNT.split()
    assert len(deepgram.stt_sockets) == 2 <= len(deepgram.tts_sockets)
    assert not any(message["type"] == "error" for message in caller.messages)


async def test_only_newest_reply_plays_when_tts_ignores_clear(tmp_path):
    async with start_hosted_server(tmp_path) as hosted:
        hosted.deepgram.tts_faults, hosted.deepgram.chunk_pause_s = ["false_clear"] * 9, 0.1
        hosted.openai.script += ["Stale " + "stale news " * 20, "Fresh news."]
        async with hosted.open_session(persona="talk") as caller:
            await caller.send("text", text="First question")
            await caller.wait_for_word("Stale")
            await caller.send("text", text="Second question")
            await caller.expect_message("clear")
            caller.audio.clear()
            await caller.expect_message("reply", final=True, text="Fresh news.")
    assert caller.received_words == ["Fresh", "news."]


async def test_failover_is_invisible_to_caller_and_logs_no_api_key(tmp_path, caplog):
    def build_sections(hosted):
        deepgram, openai, other = (fake.url for fake in (hosted.deepgram, hosted.openai, hosted.other_openai))
        return {
            "stt": {"base_url": deepgram, "fallback": {"provider": "openai", "base_url": other}},
            "tts": {"base_url": deepgram, "fallback": {"provider": "deepgram", "base_url": deepgram}},
            "llm": {"base_url": openai, "fallback": {"provider": "openai", "base_url": other}},
        }

    caplog.set_level(logging.DEBUG)
    async with start_hosted_server(tmp_path, sections=build_sections) as hosted:
        hosted.deepgram.stt_faults, hosted.deepgram.tts_faults = [429] * 9, [401]
        hosted.openai.script += [Fault(503)] * 9
        hosted.other_openai.answer = lambda body: "Certainly."
        async with hosted.open_session(persona="talk") as caller:
            caller.queue_speech("wait are you there?")
            await caller.wait_for_word("Certainly.")
    assert not any(message["type"] == "error" for message in caller.messages)
    assert caplog.text.count("takes over") == 3
    assert API_KEY not in caplog.text


async def test_retrieval_uses_keywords_when_embeddings_fail(tmp_path, caplog):
    async with start_hosted_server(tmp_path) as hosted:
        await install_sample(hosted.store, hosted.app.state.runtime.knowledge)
        async with hosted.open_session("chat") as caller:
            await caller.receive_reply()
            await caller.request_reply("Is there a warranty?")
            for fault in ("refuse", 401, 429, 503, "hang", "drop", "nonsense"):
                hosted.other_openai.script[:] = [Fault(fault)] * 9
                await caller.request_reply("How long is the warranty?")
                assert "<passages>" in hosted.openai.requests[-1].body["messages"][-1]["content"]
    assert caplog.text.count("The embedding model") == 1


async def test_caller_over_stream_quota_is_offered_chat(tmp_path):
    assert compute_default_call_limit(create_settings(), workers=3) == 15

    def build_sections(hosted):
        return {"stt": {"base_url": hosted.deepgram.url, "max_streams": 1}}

    async with start_hosted_server(tmp_path, sections=build_sections) as hosted, hosted.open_session():
        await wait_until(lambda: hosted.deepgram.stt_sockets)
        async with hosted.open_session() as second:
            assert "busy" in (await second.receive_reply())["text"]
    assert second.ready["mode"] == "chat" and len(hosted.deepgram.stt_sockets) == 1
