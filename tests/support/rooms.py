"""Simulated rooms, and a runner that passes their audio through the front end without real-time pacing."""

from dataclasses import dataclass

import numpy as np

from crosstalk.providers.local.speaker_encoder import LocalSpeakerEncoder
from crosstalk.voice.frontend.features import FRAME_LENGTH, encode_pcm
from crosstalk.voice.frontend.processor import FrontEnd
from crosstalk.voice.speech import FRAME_S, LISTEN_RATE_HZ
from tests.support.recordings import synthesize_speech
from training.frontend.acoustics import apply_response, create_room_response, scale_to_peak

WOMAN, MAN = "en_US-ljspeech-medium", "en_US-john-medium"
NOISE_RMS = 12


def create_speech(text, peak_db=75, voice=WOMAN):
    return scale_to_peak(np.frombuffer(synthesize_speech(text, voice=voice), "<i2"), peak_db)


def get_duration_s(samples):
    return len(samples) / LISTEN_RATE_HZ


def add_reverberation(samples, loss_db, seed=0, rt60_s=0.5):
    """Return `samples` from across a room: `loss_db` lower, with reflections 3 dB below the direct sound."""
    response = create_room_response(np.random.default_rng(seed), rt60_s, 3) * 10 ** (-loss_db / 20)
    return apply_response(samples, response)


def mix_sounds(duration_s, *sounds, noise_rms=NOISE_RMS):
    """Return `duration_s` of noise with `sounds` added. Each is a pair of its start time and its samples."""
    samples = np.random.default_rng(0).normal(0, noise_rms, round(duration_s / FRAME_S) * FRAME_LENGTH)
    for start, sound in sounds:
        target = samples[round(start * LISTEN_RATE_HZ) :][: len(sound)]
        target += sound[: len(target)]
    return samples


class InlineEncoder(LocalSpeakerEncoder):
    """Computes on the event loop, so that an embedding takes no simulated time."""

    async def embed_speech(self, pcm):
        return self.compute_voiceprint(pcm)


@dataclass
class FrontEndRun:
    front_end: FrontEnd
    output: bytes
    speech_spans: list[tuple[float, float]]
    """The times of each `SpeechStarted` and of its `SpeechStopped`."""

    @property
    def onsets(self):
        return [start for start, _ in self.speech_spans]


def run_front_end(microphone, playback=(), turn_ends=(), on_frame=None):
    """Return the front end's output for the samples `microphone`, while the agent sends the samples `playback`.

    A user turn ends at each time in `turn_ends`. `on_frame` receives the front end, each output frame and its end.
    """
    front_end, frames, times = FrontEnd(), [], []
    turn_end_indexes = {round(end / FRAME_S) for end in turn_ends}
    for index, samples in enumerate(microphone.reshape(-1, FRAME_LENGTH)):
        if np.any(reference := playback[index * FRAME_LENGTH : (index + 1) * FRAME_LENGTH]):
            front_end.echo.add_reference([encode_pcm(reference)])
        frame, event = front_end.process_frame(encode_pcm(samples), (index + 1) * FRAME_S)
        frames.append(frame)
        times += [event.at] if event else []
        if on_frame:
            on_frame(front_end, frame, (index + 1) * FRAME_S)
        if index in turn_end_indexes:
            front_end.end_user_turn()
    spans = list(zip(times[::2], [*times[1::2], get_duration_s(microphone)], strict=False))
    return FrontEndRun(front_end, b"".join(frames), spans)
