"""The audio front end on recorded callers in simulated rooms, without STT and without real-time pacing."""

import argparse
import asyncio
import json
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from time import process_time

import numpy as np

from benchmarks.scenes import SAMPLE_RATE_HZ, Scene, load_recorded_scenes
from crosstalk.turns.transcript import CALLER, Word
from crosstalk.voice.frontend.diarizer import Diarizer
from tests.support.rooms import InlineEncoder, add_reverberation, create_speech, mix_sounds, run_front_end

TURNS_PER_CALL = 5
REPLY = "Your parcel left our warehouse on Monday, and should arrive before Friday."
REPLY_DELAY_S, TURN_GAP_S = 0.8, 7.0
BARGE_IN_AFTER_S = 2.0
TOLERANCE_S = 0.3
ROOMS = ("Quiet", "Television", "Speakerphone")


@dataclass
class SimulatedCall:
    microphone: np.ndarray
    playback: np.ndarray
    spans: list[tuple[float, float]]
    """The start and the end of each turn's speech."""
    word_spans: list[tuple[float, float]]

    @property
    def turn_ends(self):
        return [end + REPLY_DELAY_S for _, end in self.spans]


def simulate_call(rng, turns: list[Scene], room, talk: list[Scene]):
    """Return a call in which a reply follows each of `turns`. On a speakerphone, every other turn interrupts one."""
    reply, sounds, replies, spans, start = create_speech(REPLY, 78), [], [], [], TURN_GAP_S
    replies.append((0.3, reply))
    word_spans = []
    for index, turn in enumerate(turns):
        sounds.append((start, turn.audio))
        spans.append((start + turn.start, start + turn.end))
        word_spans += [(start + first, start + last) for first, last in turn.word_spans]
        reply_start = round((start + turn.end + REPLY_DELAY_S) * 50) / 50
        is_interrupted = room == "Speakerphone" and index % 2 == 0 and index + 1 < len(turns)
        replies.append(
            (reply_start, reply[: round((BARGE_IN_AFTER_S + 0.5) * SAMPLE_RATE_HZ)] if is_interrupted else reply)
        )
        start = reply_start + (BARGE_IN_AFTER_S if is_interrupted else TURN_GAP_S)
    seed, rt60_s = rng.integers(2**31), rng.uniform(0.3, 0.6)
    if room == "Television":
        parts = [np.r_[talk[i].audio, np.zeros(rng.integers(4800, 24_000))] for i in rng.integers(len(talk), size=30)]
        sounds.append((spans[0][1] + 1, add_reverberation(np.concatenate(parts), 10, seed, rt60_s)))
    if room == "Speakerphone":
        delay_s, loss_db = rng.uniform(0.1, 0.3), rng.uniform(6, 20)
        sounds += [
            (at + delay_s + rng.uniform(0, 0.04), add_reverberation(r, loss_db, seed, rt60_s)) for at, r in replies
        ]
    return SimulatedCall(mix_sounds(start, *sounds), mix_sounds(start, *replies, noise_rms=0), spans, word_spans)


def measure_detection(calls: list[SimulatedCall]):
    """Return the VAD's figures and the front end's CPU time on `calls`, formatted, by label."""
    onsets_s, ends_s, false_spans, kept_count, removed_count, cpu_s = [], [], [], 0, 0, 0.0
    for call in calls:
        initial_cpu_s = process_time()
        run = run_front_end(call.microphone, call.playback, call.turn_ends)
        cpu_s += process_time() - initial_cpu_s
        removed_count += sum(run.front_end.vad.is_other_source(*span) for span in call.word_spans)
        for start, end in call.spans:
            if spans := [span for span in run.speech_spans if span[0] < end and span[1] > start]:
                onsets_s.append(spans[0][0] - start)
                ends_s.append(spans[-1][1] - end)
        for start, end in run.speech_spans:
            if not any(start < last + TOLERANCE_S and end > first - TOLERANCE_S for first, last in call.spans):
                false_spans.append((start, end))
                kept_count += not run.front_end.vad.is_other_source(start, end)
    minutes = sum(len(call.microphone) for call in calls) / SAMPLE_RATE_HZ / 60
    return {
        "Turns detected": f"{len(onsets_s)} of {len(calls) * TURNS_PER_CALL}",
        "Caller's words removed": f"{removed_count} of {sum(len(call.word_spans) for call in calls)}",
        "Delay of the start of speech, median": f"{1000 * np.median(onsets_s):.0f} ms",
        "Delay of the end of speech, median": f"{1000 * np.median(ends_s):.0f} ms",
        "False starts of speech": str(len(false_spans)),
        "False starts whose words would be kept": str(kept_count),
        "CPU time for a call-minute": f"{cpu_s / minutes:.2f} s",
    }


async def label_turns(encoder, call: SimulatedCall):
    """Return the speaker label of each turn of `call`, and the diarizer's CPU time."""
    frames, diarizer, labels = [], Diarizer(encoder), []
    run_front_end(
        call.microphone, (), call.turn_ends, lambda fe, frame, end: frames.append((frame, end, fe.vad.voiced))
    )
    task, initial_cpu_s = asyncio.create_task(diarizer.run_encoder()), process_time()
    for frame, end, voiced in frames:
        diarizer.add_frame(frame, end, voiced=voiced, is_distorted=False)
        await asyncio.sleep(0)
        if len(labels) < len(call.spans) and end >= call.spans[len(labels)][1] + TOLERANCE_S:
            labels.append(diarizer.label_words([Word(CALLER, "", *call.spans[len(labels)])])[0][0].speaker)
            diarizer.end_user_turn()
    task.cancel()
    return labels, process_time() - initial_cpu_s


def print_diarization(rng, callers: list[list[Scene]], call_count):
    encoder, cpu_s, minutes = InlineEncoder(), 0.0, 0.0
    for speaker_count in (1, 2):
        outcomes = []
        for _ in range(call_count):
            scripts = [select_turns(rng, callers[i]) for i in rng.permutation(len(callers))[:speaker_count]]
            call = simulate_call(rng, [scripts[i % speaker_count][i] for i in range(TURNS_PER_CALL)], "Quiet", [])
            labels, call_cpu_s = asyncio.run(label_turns(encoder, call))
            cpu_s, minutes = cpu_s + call_cpu_s, minutes + len(call.microphone) / SAMPLE_RATE_HZ / 60
            pairs = combinations(range(TURNS_PER_CALL), 2)
            outcomes += [(labels[i] == labels[j]) == ((j - i) % speaker_count == 0) for i, j in pairs]
        print(f"Pairs of turns labelled correctly, speaker count {speaker_count}: {np.mean(outcomes):.2f}")
    print(f"Diarization's CPU time for a call-minute: {cpu_s / minutes:.2f} s")


def select_turns(rng, turns: list[Scene]):
    return [turns[index] for index in rng.permutation(len(turns))[:TURNS_PER_CALL]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path, help='a directory with scenes.json, whose entries have a "caller"')
    parser.add_argument("--calls", type=int, default=12, help="number of calls in each room")
    parser.add_argument("--speaker-calls", type=int, default=60, help="number of calls for each speaker count")
    args = parser.parse_args()
    turns_by_caller, rng = defaultdict(list), np.random.default_rng(0)
    entries = json.loads((args.scenes / "scenes.json").read_bytes())
    for entry, scene in zip(entries, load_recorded_scenes(args.scenes), strict=True):
        if len(scene.text.split()) >= 3:
            turns_by_caller[entry["caller"]].append(scene)
    callers = [turns for turns in turns_by_caller.values() if len(turns) >= TURNS_PER_CALL]
    columns = {}
    for room in ROOMS:
        calls = []
        for index in range(args.calls):
            own_turns = callers[index % len(callers)]
            talk = [turn for turns in callers if turns is not own_turns for turn in turns]
            calls.append(simulate_call(rng, select_turns(rng, own_turns), room, talk))
        columns[room] = measure_detection(calls)
    rows = [(label, *(column[label] for column in columns.values())) for label in columns[ROOMS[0]]]
    for row in [("Measure", *ROOMS), ("---",) * (len(ROOMS) + 1), *rows]:
        print(f"| {' | '.join(row)} |")
    if args.speaker_calls:
        print_diarization(rng, callers, args.speaker_calls)


if __name__ == "__main__":
    main()
