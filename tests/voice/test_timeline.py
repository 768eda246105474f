"""Subtitles, speaker times, replay and the recording of a session that mixes chat and calls."""

import asyncio
import json
import re
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from crosstalk.dialog.interfaces import UserMessage
from crosstalk.errors import StoreError
from crosstalk.replay import replay
from crosstalk.store import recording as recording_module
from crosstalk.store.export import export_session, read_record
from crosstalk.store.recording import open_recording
from crosstalk.turns.event_log import CallContinued, CallStarted, split_calls
from crosstalk.turns.events import Tick, TurnOptions
from crosstalk.voice.audio_recorder import AudioRecorder, AudioWriters
from crosstalk.voice.recorder import CallRecorder
from tests.voice.harness import CallHarness

pytestmark = pytest.mark.usefixtures("virtual_wall_clock")

MARKER_TAGS = {"CallStarted", "CallContinued", "CallEnded", "RecordingStarted"}
CALLER_CHANNEL, AGENT_CHANNEL = 0, 1


@asynccontextmanager
async def open_call(session, reply="", append=None, **call_options):
    """Run a recorded call in `session`, with audio writers of its own as on another worker."""
    harness, store, session_id = CallHarness(), session.store, session.conversation.session.id
    harness.conversation, session.model.replies = session.conversation, [reply] * 9
    async with asyncio.TaskGroup() as writes:
        append = append or partial(store.add_audio, session_id)
        sink = AudioWriters(writes.create_task).open_sink(
            harness.conversation, append, partial(store.get_audio_size, session_id)
        )
        async with harness.open_call(audio_recorder=AudioRecorder(16000, sink), **call_options):
            yield harness
    await session.conversation.writer.flush()


async def send_chat_message(session, text, reply):
    session.model.replies = [reply]
    response = session.conversation.create_response(UserMessage(text, "chat"))
    response.commit()
    async for _ in response.stream_text():
        pass
    await response.finish_turn()


async def read_session(session):
    session_id = session.conversation.session.id
    recording = await open_recording(session.store, session_id)
    pcm = b"".join([chunk async for chunk in recording.read()])
    assert len(pcm) == recording.size
    return await read_record(session.store, session_id), np.frombuffer(pcm, "<i2").reshape(-1, 2)


def get_cue_starts(record):
    cues = re.findall(r"(\d+):(\d+):([\d.]+) --> .*\n<v \w+>(.*)", export_session(record, "vtt"))
    return {text: int(hours) * 3600 + int(minutes) * 60 + float(seconds) for hours, minutes, seconds, text in cues}


def get_speech_onsets(samples, channel):
    times = np.flatnonzero(np.abs(samples[:, channel]) > 1000) / 16000
    return times[np.diff(times, prepend=-9) > 0.5].tolist()


@pytest.mark.parametrize("stored_format", [1, 2])
def test_exports_replay_and_recording_share_one_timeline(run_with_virtual_clock, tmp_path, monkeypatch, stored_format):
    async def read_without_markers(store, session_id):
        record = await read_record(store, session_id)
        record.events = [event for event in record.events if stored_format == 2 or event["type"] not in MARKER_TAGS]
        return record

    monkeypatch.setattr(recording_module, "read_record", read_without_markers)

    @run_with_virtual_clock
    async def stored():
        async with CallHarness().open_session(tmp_path) as session:
            await asyncio.sleep(3)
            await send_chat_message(session, "typed before", "Written one.")
            async with open_call(session, "Spoken one.") as call:
                await call.speak_text("first question here")
                await call.wait_for_replies(1)
                await asyncio.sleep(3.3)
            await asyncio.sleep(20)
            await send_chat_message(session, "typed between", "Written two.")
            async with open_call(session):
                await asyncio.sleep(4)
            await asyncio.sleep(3600)
            async with open_call(session, "Spoken two.") as call:
                await asyncio.sleep(7)  # later on this call's clock than all of the first call's words
                await call.speak_text("second question there")
                await call.wait_for_replies(1)
                await asyncio.sleep(2)
                session.model.replies = ["Spoken three."]
                call.pipeline.push_text("typed during")
                await call.wait_for_replies(2)
            await send_chat_message(session, "typed after", "Written three.")
            _, samples = await read_session(session)
            return await read_without_markers(session.store, session.conversation.session.id), samples

    record, samples = stored
    starts = get_cue_starts(record)
    assert list(starts) == [turn.text for turn in record.turns]
    assert len(starts) == 12
    assert len(samples) / 16000 < 60
    caller_starts = [starts["first question here"], starts["second question there"]]
    agent_starts = [starts["Spoken one."], starts["Spoken two."], starts["Spoken three."]]
    assert get_speech_onsets(samples, CALLER_CHANNEL) == pytest.approx(caller_starts, abs=0.1)
    assert get_speech_onsets(samples, AGENT_CHANNEL) == pytest.approx(agent_starts, abs=0.1)
    assert 0 < starts["Spoken three."] - starts["typed during"] < 1
    segment_starts = [float(line.split()[3]) for line in export_session(record, "rttm").splitlines()]
    assert segment_starts == pytest.approx(sorted(caller_starts + agent_starts), abs=0.002)

    (path := tmp_path / "session.json").write_text(export_session(record, "json"))
    replayed = replay(path, policies=["silence"], sweep=False).files[0].conversations[0]
    word_pairs = {f"{first.text} {second.text}": first.start for first, second in pairwise(replayed.conversation.words)}
    assert {text: word_pairs[" ".join(text.split()[:2])] for text in starts} == pytest.approx(starts, abs=0.002)
    assert [decision.at for decision in replayed.live] == pytest.approx(agent_starts[:2], abs=0.1)
    assert json.loads(path.read_text())["turns"][2]["words"][0]["start"] == pytest.approx(0.6, abs=0.05)


def test_call_after_a_crash_is_aligned_with_its_audio(run_with_virtual_clock, tmp_path, monkeypatch):
    @run_with_virtual_clock
    async def stored():
        async with CallHarness().open_session(tmp_path) as session:
            async with AsyncExitStack() as stack:
                patch = stack.enter_context(monkeypatch.context())
                call = await stack.enter_async_context(open_call(session, "Spoken one."))
                await call.speak_text("first question here")
                await call.wait_for_replies(1)
                await asyncio.sleep(10)
                patch.setattr(CallRecorder, "finish_call", lambda *_: None)  # the buffered events and audio are lost
            await asyncio.sleep(8)
            async with open_call(session, "Spoken two.") as call:
                await call.speak_text("second question there")
                await call.wait_for_replies(1)
            return await read_session(session)

    record, samples = stored
    starts = get_cue_starts(record)
    assert get_speech_onsets(samples, CALLER_CHANNEL)[-1] == pytest.approx(starts["second question there"], abs=0.1)


@pytest.mark.parametrize("is_applied", [False, True])
def test_failed_audio_write_does_not_shift_later_audio(run_with_virtual_clock, tmp_path, is_applied):
    @run_with_virtual_clock
    async def stored():
        async with CallHarness().open_session(tmp_path) as session:
            failures = [StoreError("The store is locked.")]

            async def append(pcm):
                if is_applied or not failures:
                    await session.store.add_audio(session.conversation.session.id, pcm)
                if failures:
                    raise failures.pop()

            async with open_call(session, "Spoken one.", append) as call:
                await asyncio.sleep(8)
                await call.speak_text("first question here")
                await call.wait_for_replies(1)
            return await read_session(session)

    assert get_speech_onsets(stored[1], CALLER_CHANNEL) == pytest.approx([8.6], abs=0.1)


def test_last_batch_of_a_replaced_call_may_follow_the_start_of_the_next_call():
    options = TurnOptions()
    entries = [options, CallStarted(1), options, CallStarted(9), CallContinued(1), Tick(8), CallContinued(9), Tick(2)]
    assert split_calls(entries) == [(options, [CallStarted(1), Tick(8)]), (options, [CallStarted(9), Tick(2)])]
