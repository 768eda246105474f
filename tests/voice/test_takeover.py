"""A live, recorded call that is resumed on another worker, through the socket."""

import asyncio

import numpy as np
import pytest

from crosstalk.store.export import read_record
from crosstalk.store.recording import open_recording
from crosstalk.store.timeline import get_timeline
from crosstalk.turns.event_log import CallEnded, decode_entries, split_calls
from tests.support.hosted import start_hosted_server


def get_sections(served):
    return {"store": {"keep_audio": True}}


async def test_call_that_another_worker_replaces_keeps_its_events_and_audio(tmp_path):
    async with (
        start_hosted_server(tmp_path, sections=get_sections) as first,
        start_hosted_server(tmp_path, sections=get_sections) as second,
        first.open_session(persona="talk") as old,
    ):
        first.openai.answer = second.openai.answer = lambda body: "Certainly."
        await old.receive_reply()
        old.queue_speech("can you help me")
        await old.receive_reply()
        session_id = old.ready["session"]
        async with second.open_session(resume={"session": session_id, "secret": old.ready["secret"]}) as new:
            await old.expect_message("ended", reason="replaced")
            new.queue_speech("are you still there")
            await new.receive_reply()
            await new.send("end")
            await new.expect_message("ended")
        async with asyncio.timeout(30):
            while True:
                timeline = get_timeline(record := await read_record(second.store, session_id))
                recording = await open_recording(second.store, session_id)
                _, entries = split_calls(decode_entries(record.events))[-1]
                # The audio ends at `CallEnded`. The call's duration may be longer, by the end of the agent's last word.
                ends = [timeline.calls[1].start + entry.at for entry in entries if isinstance(entry, CallEnded)]
                if recording and ends and recording.duration_s >= ends[0] - 0.01:
                    break
                await asyncio.sleep(0.05)
        samples = np.frombuffer(b"".join([chunk async for chunk in recording.read()]), "<i2").reshape(-1, 2)

    assert [event["type"] for event in record.events].count("CallEnded") == 2
    speech_times = np.flatnonzero(np.abs(samples[:, 0]) > 1000) / 16000
    onsets = speech_times[np.diff(speech_times, prepend=-9) > 0.5].tolist()
    assert onsets == pytest.approx([timed.start for timed in timeline.turns if timed.turn.role == "user"], abs=0.1)
