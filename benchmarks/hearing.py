"""Accuracy of VAD and the local STT on each scene, in silence and with background speech.

Time is simulated from the audio position, and each transcription takes 0.2 s, so machine load does not affect accuracy.
"""

import argparse
import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median
from time import process_time

import numpy as np
from num2words import num2words
from rapidfuzz.distance import Levenshtein

from benchmarks.scenes import FRAME_SAMPLES, SAMPLE_RATE_HZ, Scene, load_scenes, mix_background_speech
from crosstalk.config import Settings
from crosstalk.providers.local.stt.provider import load_local_stt
from crosstalk.turns.barge_in import is_backchannel
from crosstalk.turns.events import TurnOptions
from crosstalk.turns.transcript import join_words
from crosstalk.voice.frontend.processor import FrontEnd
from crosstalk.voice.speech import FRAME_S, Recogniser, Recognition

TRANSCRIPTION_LATENCY_S = 0.2
LEADING_PADDING_S, TRAILING_PADDING_S = 8, 2
FILLERS = {"uh", "um", "ah", "oh"}


def find_transcription_task():
    """Return the STT stream's pending task, or None. This benchmark starts no other task on its event loop."""
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    return next((task for task in tasks if not task.cancelling()), None)


async def transcribe_scene(stt: Recogniser, scene: Scene, make_background):
    """Return every STT result for `scene`, and the CPU seconds of the last transcription."""
    audio = np.pad(scene.audio, (LEADING_PADDING_S * SAMPLE_RATE_HZ, TRAILING_PADDING_S * SAMPLE_RATE_HZ))
    audio = (
        (audio + make_background(scene, len(audio) / SAMPLE_RATE_HZ)[: len(audio)]).clip(-32768, 32767).astype("<i2")
    )
    front_end, results, cpu_s = FrontEnd(), [], 0.0
    vad = front_end.vad
    finalize_at = transcription = due_at = None
    async with stt.listen("en") as stream:
        for offset in range(FRAME_SAMPLES, len(audio), FRAME_SAMPLES):
            frame, now = audio[offset - FRAME_SAMPLES : offset].tobytes(), offset / SAMPLE_RATE_HZ
            frame, change = front_end.process_frame(frame, now)
            if change:
                finalize_at = None if vad.voiced else change.silence_start + TurnOptions().finalize_after_s
            stream.hear(frame, vad.voiced)
            if finalize_at and now > finalize_at - FRAME_S / 2:
                finalize_at = stream.finalize()
            if (pending := find_transcription_task()) is not transcription:
                transcription, due_at = pending, now + TRANSCRIPTION_LATENCY_S
            if transcription and now >= due_at:
                initial_cpu_s = process_time()
                await transcription
                cpu_s = process_time() - initial_cpu_s
        with suppress(TimeoutError):
            async with asyncio.timeout(0):  # read only the results that are already queued
                async for result in stream.results():
                    results.append(replace(result, words=front_end.process_result(result, now).words))
    return results, cpu_s


def get_final_words(results: list[Recognition]):
    """Return the words of the final `results`."""
    return [word for result in results if result.final for word in result.words]


def normalize_words(text):
    """Return the lowercase words of `text`, with numbers spelled out and fillers removed."""
    text = re.sub(r"\d+", lambda number: f" {num2words(number[0])} ", text.lower())
    return [word for word in re.findall(r"[\w']+", text) if word not in FILLERS]


def is_barge_in(results: list[Recognition]):
    """Return whether any of `results` is more than a backchannel, and so would stop playback."""
    return any(not is_backchannel(result.words, is_interim=not result.final) for result in results)


async def measure_accuracy(stt: Recogniser, scenes, make_background, verbose):
    """Transcribe `scenes` over the audio from `make_background`, and return the formatted measures by label."""
    transcribed = [(scene, *await transcribe_scene(stt, scene, make_background)) for scene in scenes]
    if verbose:
        for scene, results, _ in transcribed:
            print(f"{scene.text} => {join_words(get_final_words(results))}{' [barge-in]' * is_barge_in(results)}")

    def format_count(kinds, predicate):
        outcomes = [bool(predicate(results)) for scene, results, _ in transcribed if scene.kind in kinds]
        return f"{sum(outcomes)} of {len(outcomes)}"

    def has_false_transcript(results: list[Recognition]):
        return any(word.end < LEADING_PADDING_S - 0.5 for word in get_final_words(results))

    speech_kinds = ("turn", "dictation")
    turns = [
        (normalize_words(s.text), normalize_words(join_words(get_final_words(r))), cpu_s)
        for s, r, cpu_s in transcribed
        if s.kind in speech_kinds
    ]
    word_error_rate = sum(Levenshtein.distance(reference, hypothesis) for reference, hypothesis, _ in turns) / sum(
        len(reference) for reference, *_ in turns
    )
    return {
        "Turns with a transcript": format_count(speech_kinds, get_final_words),
        "Word error rate": f"{word_error_rate:.0%}",
        "Barge-ins detected": format_count(["interruption"], is_barge_in),
        "Backchannels that do not stop playback": format_count(
            ["backchannel"], lambda results: not is_barge_in(results)
        ),
        "Noises with no transcript": format_count(
            ["noise"], lambda results: not any(result.words for result in results)
        ),
        f"False transcripts in {LEADING_PADDING_S} s of background audio": format_count(
            {scene.kind for scene in scenes}, has_false_transcript
        ),
        "CPU time of a turn's last transcription, median": f"{1000 * median(cpu_s for *_, cpu_s in turns):.0f} ms",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="?", type=Path, help="a directory with scenes.json; default: Piper TTS")
    parser.add_argument("--talkers", type=int, nargs="+", default=[0, 2], help="numbers of background speakers to test")
    parser.add_argument("--show", action="store_true", help="print each reference text and its transcript")
    args = parser.parse_args()
    scenes, stt = load_scenes(args.scenes), load_local_stt(Settings())
    columns = {}
    for speaker_count in args.talkers:

        def make_background(scene: Scene, duration_s, speaker_count=speaker_count):
            if speaker_count:
                return mix_background_speech(scenes, scene, duration_s, speaker_count)
            return np.zeros(round(duration_s * SAMPLE_RATE_HZ))

        name = f"{speaker_count} background speakers" if speaker_count else "Quiet room"
        columns[name] = asyncio.run(measure_accuracy(stt, scenes, make_background, args.show))
    rows = [(label, *(column[label] for column in columns.values())) for label in columns[name]]
    for row in [("Measure", *columns), ("---",) * (len(columns) + 1), *rows]:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
