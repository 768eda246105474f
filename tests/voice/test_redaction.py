"""Secrets that a user speaks or keys: in the turns, the event log, the recording and the predictor's input."""

import asyncio
import json

import numpy as np
import pytest

from crosstalk.replay import replay
from crosstalk.store.export import export_session, read_record
from crosstalk.text.masking.spans import NO_CONTEXT
from crosstalk.turns import events as e
from crosstalk.turns.event_log import encode_entry
from crosstalk.turns.redaction import StreamMasker
from crosstalk.turns.transcript import AGENT, CALLER, Word, join_words
from crosstalk.voice.audio_recorder import AudioRecorder
from crosstalk.voice.redactor import Redactor
from tests.voice.harness import WORD_S, CallHarness

CARD = "4539 1488 0343 6467"
SPOKEN_CARD = "four five three nine one four eight eight zero three four three six four six seven"


@pytest.fixture
def run_call(run_with_virtual_clock, tmp_path):
    """Return a function that runs a call, and returns its record, its samples and the interval of each utterance."""

    def run_utterances(*utterances, replies=(), hang_up_after_s=None):
        chunks, intervals = [], []

        async def run_scenario():
            async with CallHarness(echo=(0.2, 25)).start_call(
                tmp_path, audio_recorder=AudioRecorder(16000, chunks.append)
            ) as harness:
                harness.model.replies = [*replies, *["Noted, thanks."] * len(utterances)]
                for count, text in enumerate(utterances, 1):
                    start = harness.now
                    await harness.speak_text(text)
                    intervals.append((start, harness.now))
                    if hang_up_after_s is None or count < len(utterances):
                        await harness.wait_for_replies(count)
                    await asyncio.sleep(hang_up_after_s or 1.5)
                harness.pipeline.hang_up()
                await harness.pipeline_task
                await harness.conversation.end_session()
                return await read_record(harness.store, harness.conversation.session.id)

        record = run_with_virtual_clock(run_scenario)
        return record, np.frombuffer(b"".join(chunks), "<i2").reshape(-1, 2), intervals

    return run_utterances


def get_peak(samples, start, end):
    return np.abs(samples[round(start * 16000) : round(end * 16000)]).max()


def get_stored_words(record):
    """Return every word of the turns and the event log."""
    texts = [turn.text for turn in record.turns] + [word.text for turn in record.turns for word in turn.words]
    texts += [word["text"] for event in record.events for word in event.get("words", [event.get("word")]) if word]
    return {word.strip(".,") for text in texts for word in text.split()}


def create_words(text, start=0.0, speaker=CALLER):
    return tuple(
        Word(speaker, word, start + index / 2, start + (index + 1) / 2) for index, word in enumerate(text.split())
    )


@pytest.mark.parametrize(
    ("prefix", "secret"),
    [("please charge it to", CARD), ("please charge it to", SPOKEN_CARD), ("hello my password is", "tulip77")],
)
def test_spoken_secret_is_masked_and_silenced_and_the_call_replays(run_call, tmp_path, prefix, secret):
    record, samples, intervals = run_call(f"good morning to you {prefix} {secret}", "call me on 020 7946 0958")
    (start, end), phone_interval = intervals
    stored_words = get_stored_words(record)
    assert not stored_words & set(secret.split())
    assert {"morning", "020", "7946", "0958"} <= stored_words
    assert get_peak(samples, start + 8 * WORD_S - 0.3, end + 0.3) == 0
    assert get_peak(samples, start, start + 1) > 1000
    assert get_peak(samples, phone_interval[1] - 0.2, phone_interval[1]) > 1000

    (path := tmp_path / "session.json").write_text(export_session(record, "json"))
    live = replay(path, policies=["silence"], sweep=False).files[0].conversations[0].live
    assert [decision.reason for decision in live] == [
        event["reason"] for event in record.events if event["type"] in ("Speak", "Stop", "Resume")
    ]


def test_card_dictated_over_several_turns_is_masked_with_its_read_back(run_call):
    digits = SPOKEN_CARD.split()
    groups = [" ".join(digits[index : index + 4]) for index in range(0, 16, 4)]
    record, samples, intervals = run_call(*groups, replies=[f"So far I have {groups[0]} then."])
    assert [turn.role for turn in record.turns] == ["user", "assistant"] * 4
    assert not get_stored_words(record) & set(digits)
    assert [get_peak(samples, *interval) for interval in intervals] == [0] * 4
    read_back = record.turns[1].words[4:8]
    assert get_peak(samples, read_back[0].start, read_back[-1].end + 0.2) == 0


def test_pause_before_the_last_group_of_a_card_sends_nothing_to_the_llm(run_with_virtual_clock, tmp_path):
    @run_with_virtual_clock
    async def requests():
        async with CallHarness().start_call(tmp_path) as harness:
            await harness.speak_text("here it is 4539 1488 0343")
            await asyncio.sleep(1)
            await harness.speak_text("six four six seven")
            await harness.wait_for_replies(1)
            assert (await harness.conversation.get_transcript())[0].text == "here it is [card]"
            return harness.model.requests

    assert requests == []


def test_secret_in_the_last_words_before_a_hang_up_is_masked(run_call):
    record, samples, [(start, end)] = run_call(f"it is {CARD}", hang_up_after_s=0.5)
    assert [turn.role for turn in record.turns] == ["user"]
    assert not get_stored_words(record) & set(CARD.split())
    assert get_peak(samples, start + 2 * WORD_S, end) == 0


def test_unrecognised_end_of_a_card_is_silenced_at_a_hang_up(run_call):
    _, samples, intervals = run_call("my card number is 4539 1488", "0343 6467", hang_up_after_s=0.02)
    assert get_peak(samples, *intervals[1]) == 0


def test_call_without_secrets_is_stored_unchanged(run_call):
    record, samples, _ = run_call("where is order 88213 please", "my phone is 415 555 0132")
    assert "Redacted" not in {event["type"] for event in record.events}
    assert np.count_nonzero(np.abs(samples[:, 0]).reshape(-1, 320).max(axis=1) == 0) == 0
    assert [turn.text for turn in record.turns[::2]] == ["where is order 88213 please", "my phone is 415 555 0132"]


def test_interim_results_are_held_until_the_turn_closes_and_then_masked():
    redactor, final_words = Redactor(lambda start, end: None, NO_CONTEXT), create_words(f"use {CARD} please", 10)
    interim_texts = ["use 45", "use 4539 forty", "use 4539 1488 03", "use 453914880343"]
    entries = [
        e.SpeechStarted(10),
        *(e.TranscriptReceived(13, create_words(text, 9.9), False, 13) for text in interim_texts),
    ]
    for entry in entries:
        redactor.observe_entry(entry)
    assert redactor.scan_turns(60) < 9.9
    entries += [
        e.SpeechStopped(60, 13),
        e.TranscriptReceived(60, final_words, True, 60),
        e.StartPlayback(1, final_words, "silence"),
    ]
    for entry in entries[-3:]:
        redactor.observe_entry(entry)
    assert redactor.scan_turns(61) > 50
    stored = [encode_entry(entry) for entry in redactor.redact_entries(entries)]
    assert {word["text"] for entry in stored for word in entry.get("words", [])} == {"use", "[card]", "please"}
    assert stored[-1] == {"type": "Redacted"}


def test_noise_does_not_hold_the_recording_for_the_rest_of_the_call():
    redactor = Redactor(lambda start, end: None, NO_CONTEXT)
    redactor.observe_entry(e.SpeechStarted(1))
    redactor.observe_entry(e.SpeechStopped(1.4, 1.3))
    assert redactor.scan_turns(5) < 1
    assert redactor.scan_turns(20) > 15


def test_keyed_card_is_masked_and_its_tones_are_silenced(run_with_virtual_clock, tmp_path):
    chunks = []

    @run_with_virtual_clock
    async def record():
        async with CallHarness().start_call(tmp_path, audio_recorder=AudioRecorder(16000, chunks.append)) as harness:
            await harness.speak_text("tone", recognised=False)
            harness.pipeline.mute_recent_recording()
            harness.pipeline.push_text(CARD.replace(" ", ""))
            await harness.wait_for_replies(1)
            harness.pipeline.hang_up()
            await harness.pipeline_task
            await harness.conversation.end_session()
            return await read_record(harness.store, harness.conversation.session.id)

    assert "453914" not in json.dumps([record.events, [turn.text for turn in record.turns]])
    assert get_peak(np.frombuffer(b"".join(chunks), "<i2").reshape(-1, 2), 0.5, 1) == 0


@pytest.mark.parametrize(
    ("agent_reply", "text", "expected"),
    [
        ("Hello.", "it is 4539 14", "it is 0000 00"),
        ("Hello.", "four five three", "zero zero zero"),
        ("Hello.", "a table for 12 at one", "a table for 12 at one"),
        ("What is your password?", "tulip77", "[password]"),
    ],
)
def test_hosted_predictor_input_holds_no_secret_or_start_of_one(agent_reply, text, expected):
    masker = StreamMasker()
    masker.advance(create_words(agent_reply, speaker=AGENT))
    assert join_words(masker.mask(create_words(text, 5))) == expected
