"""Caller audio for the benchmarks of the local providers: recordings from a directory, or Piper TTS output."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

from tests.support.recordings import synthesize_speech

SAMPLE_RATE_HZ = 16_000
FRAME_SAMPLES = SAMPLE_RATE_HZ // 50
PEAK_FRAME_RMS = 5600  # RMS of the loudest frame of close-microphone speech

# "|" marks a pause inside the turn.
UTTERANCES = {
    "turn": [
        "How long does delivery take?",
        "Can I return a sofa if I don't like it?",
        "I would like to know | how much the express delivery costs.",
        "Do you sell dining tables?",
        "I bought a chair last week and | one of its legs is broken.",
        "What kinds of payment do you accept?",
        "Is there a discount | if I buy more than one?",
        "When are you open?",
        "My table has not arrived and I am getting worried.",
        "Could you tell me about the | warranty on your beds?",
    ],
    "dictation": ["My order number is four one seven | two nine | three eight.", "It is five five two | six one four."],
    "interruption": ["No.", "Wait a moment.", "Sorry, that is not what I meant.", "Actually, what about delivery?"],
    "backchannel": ["Okay.", "Yeah.", "Right.", "I see."],
}
INNER_PAUSE_S = 0.5
BACKGROUND_SNR_DB = 10


@dataclass(frozen=True)
class Scene:
    """One caller utterance or noise. `start` and `end` delimit it within `audio`, in seconds."""

    name: str
    kind: str
    """One of "turn", "dictation", "interruption", "backchannel" and "noise"."""
    audio: np.ndarray
    """Samples at 16 kHz, in the PCM16 range."""
    start: float
    end: float
    text: str
    agent_text: str = ""
    """The preceding agent utterance, if the turn is a reply to one."""
    word_spans: tuple[tuple[float, float], ...] = ()
    """The start and the end of each recorded word."""

    @property
    def speech_rms(self):
        return compute_rms(self.audio[round(self.start * SAMPLE_RATE_HZ) : round(self.end * SAMPLE_RATE_HZ)])


def compute_rms(audio):
    """Return the root mean square of the samples in `audio`."""
    return float(np.sqrt(np.mean(np.square(audio, dtype=np.float64))))


def load_scenes(directory: Path | None):
    """Return the scenes recorded in `directory`, or synthesized scenes if it is None."""
    return load_recorded_scenes(directory) if directory else synthesize_scenes()


def load_recorded_scenes(directory: Path):
    """Load `directory`/scenes.json (name, kind, start, end, words and line of each scene) and each NAME.flac."""
    scenes = []
    for entry in json.loads((directory / "scenes.json").read_bytes()):
        samples, rate = soundfile.read(directory / f"{entry['name']}.flac", dtype="float32")
        audio = 32767 * soxr.resample(samples, rate, SAMPLE_RATE_HZ)
        text = " ".join(word for word, *_ in entry["words"])
        word_spans = tuple((start, end) for _, start, end in entry["words"])
        scenes.append(
            Scene(entry["name"], entry["kind"], audio, entry["start"], entry["end"], text, entry["line"], word_spans)
        )
    return scenes


def synthesize_scenes():
    """Return a scene for each of `UTTERANCES`, and three decaying noise bursts."""
    scenes = [
        _build_scene(utterance, kind, _synthesize_speech(utterance))
        for kind, utterances in UTTERANCES.items()
        for utterance in utterances
    ]
    white_noise = np.random.default_rng(0).normal(0, 6000, SAMPLE_RATE_HZ // 2)
    for decay in (8, 15, 30):
        scenes.append(
            _build_scene(
                f"thud {decay}", "noise", white_noise * np.exp(-decay * np.arange(len(white_noise)) / SAMPLE_RATE_HZ)
            )
        )
    return scenes


def _synthesize_speech(utterance):
    pause = bytes(2 * round(INNER_PAUSE_S * SAMPLE_RATE_HZ))
    parts = [
        synthesize_speech(f"{part}," if part[-1] not in ".?" else part, voice="en_US-john-medium")
        for part in utterance.split(" | ")
    ]
    return np.frombuffer(pause.join(parts), "<i2").astype(np.float32)


def _build_scene(name, kind, audio):
    active_times_s = np.flatnonzero(np.abs(audio) > np.abs(audio).max() / 30) / SAMPLE_RATE_HZ
    text = "" if kind == "noise" else name.replace("| ", "")
    return Scene(
        name,
        kind,
        audio * PEAK_FRAME_RMS / _compute_peak_rms(audio),
        float(active_times_s[0]),
        float(active_times_s[-1]),
        text,
    )


def _compute_peak_rms(audio):
    return max(compute_rms(audio[offset : offset + FRAME_SAMPLES]) for offset in range(0, len(audio), FRAME_SAMPLES))


def mix_background_speech(scenes, foreground: Scene, duration_s: float, speaker_count=2):
    """Return continuous speech from other `scenes`, mixed to `BACKGROUND_SNR_DB` below `foreground`."""
    others = [scene for scene in scenes if scene.kind == "turn" and scene is not foreground]
    rng, sample_count = random.Random(foreground.name), round(duration_s * SAMPLE_RATE_HZ)
    mixture = sum(
        np.resize(np.concatenate([other.audio / other.speech_rms for other in rng.choices(others, k=20)]), sample_count)
        for _ in range(speaker_count)
    )
    return mixture * foreground.speech_rms / compute_rms(mixture) / 10 ** (BACKGROUND_SNR_DB / 20)
