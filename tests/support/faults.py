"""Injects each persistent fault of each hosted provider into a call on the whole server, beside another call."""

import asyncio
import logging
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from time import monotonic

from crosstalk.server.logs import session_id
from tests.support.hosted import start_hosted_server
from tests.support.openai import Fault
from tests.support.speech_server import run_fake_speech_server
from tests.support.transcription import run_fake_live_transcription
from tests.support.voices import run_fake_voice

ANSWER = "We open at nine on every day of the week."
CAUSES = {
    "refuse": "could not be reached",
    401: "refused the key",
    429: "over its rate limit",
    503: "internal error",
    "hang": "did not answer in time",
    "stall": "did not answer in time",
    "drop": "dropped the connection",
    "nonsense": "could not be understood",
}
VOICE_JOBS = ("voice", "cartesia", "elevenlabs", "speech")
STT_JOBS = ("listen", "flux", "live", "transcription")
JOBS = (*STT_JOBS, *VOICE_JOBS, "reply", "chat", "prediction")
_NON_STREAMING_JOBS = ("transcription", "prediction")  # which cannot stall midway
CASES = [(job, fault) for job in JOBS for fault in CAUSES if not (job in _NON_STREAMING_JOBS and fault == "stall")]
_CASE_TIMEOUT_S = 60


@dataclass
class FaultResult:
    wait_s: float
    """From when the provider was needed until the caller was notified or answered."""
    messages: list
    received_words: list
    log_messages: list
    turns: list
    is_other_call_unaffected: bool = False


async def run_fault_cases(directory, return_exceptions=False):
    """Return the result of each (job, fault). Each job has its own server, and the jobs run concurrently.

    With `return_exceptions`, a case that fails or times out has its exception as its result.
    """
    started = asyncio.Barrier(len(JOBS))
    with capture_log_records() as logged:
        results = await asyncio.gather(*(_run_job_cases(job, directory / job, logged, started) for job in JOBS))
    merged = {case: result for job_results in results for case, result in job_results.items()}
    for result in merged.values():
        if isinstance(result, Exception) and not return_exceptions:
            raise result
    return merged


@contextmanager
def capture_log_records():
    """Collect (session id, record) for each warning or error that is logged."""
    logged, handler = [], logging.Handler(logging.WARNING)
    handler.emit = lambda record: logged.append((session_id.get(), record))
    logging.getLogger().addHandler(handler)
    try:
        yield logged
    finally:
        logging.getLogger().removeHandler(handler)


async def _run_job_cases(job, data, logged, started):
    def build_sections(hosted):
        other = {"provider": "openai", "base_url": hosted.other_openai.url}
        overrides = {
            "flux": {"stt": {"base_url": hosted.deepgram.url, "model": "flux-general-en"}},
            "live": {"stt": {"provider": "openai", "base_url": live.url, "streaming": True}},
            "transcription": {"stt": other | {"streaming": False}},
            "prediction": {"prediction": other},
        }.get(job, {})
        overrides |= {"tts": tts_section} if voice else {}
        return overrides | {"llm": {"base_url": hosted.openai.url}, "turns": {"check_in_after_s": 600}}

    def get_log_messages(caller):
        return [record.getMessage() for session, record in logged if session == caller.ready["session"]]

    async def run_case(queue, fault):
        async with hosted.open_session("chat" if job == "chat" else "voice", persona="talk") as caller:
            wait_s = await _wait_until_notified(caller, job, fault)
            while job == "prediction" and not get_log_messages(caller):  # a hang is detected over several turns
                caller.queue_speech("and then?")
                await _wait_for_reply(caller, "Noted.", final=True)
            log_messages = get_log_messages(caller)
            queue.clear()
            await caller.send("text", text="Again")
            await _wait_for_reply(caller, "Again.", final=True)
            await caller.send("end")
            await caller.expect_message("ended")
        turns = await hosted.store.list_turns(caller.ready["session"])
        return FaultResult(wait_s, caller.messages, caller.received_words, log_messages, turns)

    results, is_unaffected = {}, False
    async with (
        _run_fake_tts(job) as (voice, tts_section),
        run_fake_live_transcription() as live,
        start_hosted_server(data, sections=build_sections) as hosted,
        started,
        hosted.open_session(persona="talk") as other,
    ):
        hosted.openai.answer, live.tones = _choose_reply, hosted.deepgram.tones
        await other.receive_reply()
        for fault in (fault for name, fault in CASES if name == job):
            queue = _inject_fault(hosted, voice, live, job, fault)
            try:
                results[job, fault] = await asyncio.wait_for(run_case(queue, fault), _CASE_TIMEOUT_S)
            except Exception as error:
                results[job, fault] = error
                queue.clear()
        other.queue_speech("are you there?")
        with suppress(TimeoutError):
            reply = await asyncio.wait_for(other.receive_reply(), _CASE_TIMEOUT_S)
            is_unaffected = reply["text"] == "Noted." and not get_log_messages(other)
    for result in results.values():
        result.is_other_call_unaffected = is_unaffected
    return results


@asynccontextmanager
async def _run_fake_tts(job):
    """Yield the fake and the [tts] section for `job`, or (None, None) if it uses Aura."""
    if job not in VOICE_JOBS[1:]:
        yield None, None
        return
    async with run_fake_speech_server() if job == "speech" else run_fake_voice(job) as voice:
        voice.drop_after_s = 0.1  # inside the first word, since a retry that completes a word makes progress
        provider = "openai" if job == "speech" else job
        yield voice, {"provider": provider, "base_url": voice.url, "model": "model1", "voice": "voice1"}


def _inject_fault(hosted, voice, live, job, fault):
    if voice:
        queue = voice.faults
        queue += ["mute" if fault == "stall" else fault] * 999
    elif job in ("listen", "flux", "live", "voice"):
        queue = {"voice": hosted.deepgram.tts_faults, "live": live.stt_faults}.get(job, hosted.deepgram.stt_faults)
        queue += ["mute" if fault == "stall" else fault] * 999
    else:
        queue = (hosted.other_openai if job in _NON_STREAMING_JOBS else hosted.openai).script
        queue += [Fault(fault)] * 999
    return queue


async def _wait_until_notified(caller, job, fault):
    if job == "chat":
        await caller.receive_reply()
    if job in (*VOICE_JOBS, "reply", "chat"):
        await caller.send("text", text="When do you open?")
    else:
        is_streaming = job not in _NON_STREAMING_JOBS
        length_s = caller.queue_speech("when do you open on Sundays?" if is_streaming else "wait still there?")
        # Live transcription owes no response until the pause.
        await asyncio.sleep(0 if is_streaming and (job, fault) != ("live", "stall") else length_s)
    start_s = monotonic()
    if job in (*STT_JOBS, *VOICE_JOBS):
        await caller.expect_message("error")
    else:
        await _wait_for_reply(caller, "Noted." if job == "prediction" else "Sorry,")
    wait_s = monotonic() - start_s
    if job in VOICE_JOBS:
        await caller.expect_message("reply", final=True, text=ANSWER)
    elif job != "chat":
        await caller.wait_for_word("Noted." if job == "prediction" else "Sorry,")
    return wait_s


async def _wait_for_reply(caller, words, **fields):
    while words not in (await caller.expect_message("reply", **fields))["text"]:
        pass


def _choose_reply(body):
    user_text = body["messages"][-1]["content"]
    return "Again." if user_text.endswith("Again") else ANSWER if "open" in user_text else "Noted."
