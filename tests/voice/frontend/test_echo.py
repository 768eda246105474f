"""Echo cancellation on a simulated speakerphone."""

import numpy as np
import pytest

from crosstalk.turns.transcript import CALLER, Word
from crosstalk.voice.frontend.features import decode_pcm, encode_pcm
from crosstalk.voice.speech import Recognition
from tests.support.rooms import MAN, add_reverberation, create_speech, mix_sounds, run_front_end
from training.frontend.acoustics import compute_frame_levels_db

REPLY = "Your parcel left our warehouse on Monday, and should reach the depot before Friday."
BARGE_IN = "Wait, that is the wrong address."
REPLY_STARTS = (0.3, 7, 14)


def create_playback():
    return mix_sounds(21, *((start, create_speech(REPLY, 78)) for start in REPLY_STARTS), noise_rms=0)


def list_echoes(delay_s, loss_db):
    """Return the echo of each reply, which the network's jitter delays differently."""
    echo = add_reverberation(create_speech(REPLY, 78), loss_db, rt60_s=0.4)
    return [(start + delay_s + jitter_s, echo) for start, jitter_s in zip(REPLY_STARTS, (0, 0.04, 0.013), strict=True)]


@pytest.mark.parametrize(("delay_s", "loss_db"), [(0.1, 6), (0.3, 6), (0.2, 12), (0.3, 20)])
def test_echo_is_cancelled_and_barge_in_is_detected(delay_s, loss_db):
    microphone = mix_sounds(21, *list_echoes(delay_s, loss_db), (16, create_speech(BARGE_IN, voice=MAN)))
    run = run_front_end(microphone, create_playback())
    assert run.onsets[0] == pytest.approx(16.15, abs=0.15)
    second_reply = slice(8 * 16_000, 11 * 16_000)
    assert decode_pcm(run.output)[second_reply].std() < microphone[second_reply].std() / 10
    words = (Word(CALLER, "warehouse", 8.5, 9), Word(CALLER, "wait", 16, 16.3))
    event = run.front_end.process_result(Recognition(words, True, 21), 21)
    assert (event.words, event.may_have_echo) == (words[1:], True)


def test_echo_that_starts_mid_call_yields_no_words():
    run = run_front_end(mix_sounds(21, *list_echoes(0.2, 6)[1:]), create_playback())
    assert sum(end - start for start, end in run.speech_spans) < 0.6
    words = (Word(CALLER, "your", 7.25, 7.45), Word(CALLER, "parcel", 7.45, 7.9))
    assert not run.front_end.process_result(Recognition(words, True, 21), 21).words


def test_input_is_unchanged_between_replies():
    microphone = mix_sounds(24, *list_echoes(0.2, 6), (21, create_speech(BARGE_IN, voice=MAN)))
    assert run_front_end(microphone, create_playback()).output[21 * 32_000 :] == encode_pcm(microphone[21 * 16_000 :])


@pytest.mark.parametrize("is_tone", [False, True])
def test_input_without_echo_is_unchanged_during_double_talk(is_tone):
    playback = create_playback()
    if is_tone:
        playback = 8000 * np.sin(np.arange(len(playback)) * 2 * np.pi * 400 / 16_000) * (playback != 0)
    speech = create_speech(BARGE_IN, voice=MAN)
    microphone = mix_sounds(21, *((start, speech) for start in (2, 6.5, 9, 13, 16)))
    run = run_front_end(microphone, playback)
    assert run.output == encode_pcm(microphone)
    assert not run.front_end.echo.has_echo
    first_s = 2 + 0.02 * np.argmax(compute_frame_levels_db(speech) > 50)
    assert run.onsets[0] <= first_s + 0.06
