"""The VAD and the gain control on synthesized speech, with distant speech and noise."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from crosstalk.turns.transcript import CALLER, Word
from crosstalk.voice.frontend.features import decode_pcm, encode_pcm
from crosstalk.voice.frontend.vad_model import REVISION_LAGS, SpeechLogOdds, VADModel
from crosstalk.voice.speech import Recognition
from tests.support.rooms import MAN, add_reverberation, create_speech, get_duration_s, mix_sounds, run_front_end
from training.frontend.acoustics import (
    apply_response,
    apply_telephone_channel,
    compute_frame_levels_db,
    create_device_response,
    scale_to_peak,
)

QUESTION = "Could you tell me when my table will arrive?"
BROADCAST = "We walked along the river all morning and then we had lunch at a little place behind the old market"


def create_television(duration_s, loss_db=10, seed=0):
    talk = np.concatenate([create_speech(BROADCAST, voice=MAN), np.zeros(8000)])
    return add_reverberation(np.resize(talk, duration_s * 16_000), loss_db, seed)


@pytest.fixture
def misjudge_after_first_turn(monkeypatch):
    """An `on_frame` callback that makes the model take every sound after 7 s for distant speech."""

    def patch_model(front_end, frame, end):
        if end == pytest.approx(7):
            monkeypatch.setattr(VADModel, "predict_frame", lambda *_: SpeechLogOdds(-9, 9, [9] * len(REVISION_LAGS)))

    return patch_model


def list_kept_words(run, *timed_texts):
    words = tuple(Word(CALLER, text, start, start + 0.3) for start, text in timed_texts)
    return [word.text for word in run.front_end.process_result(Recognition(words, True, 60), 60).words]


@pytest.mark.parametrize("peak_db", [82, 75, 63, 55])
def test_start_and_end_of_speech_are_detected_promptly(peak_db):
    speech = create_speech(QUESTION, peak_db)
    first_s, last_s = 2 + 0.02 * np.flatnonzero(compute_frame_levels_db(speech) > peak_db - 25)[[0, -1]]
    spans = run_front_end(mix_sounds(6, (2, speech))).speech_spans
    assert 2 < spans[0][0] <= first_s + 0.08
    assert last_s < spans[-1][1] <= last_s + 0.2


def test_speech_at_start_of_call_is_detected():
    assert run_front_end(mix_sounds(4, (0, create_speech(QUESTION)))).onsets[0] < 0.2


def test_stationary_noise_is_not_speech():
    run = run_front_end(mix_sounds(10, (6, create_speech(QUESTION)), noise_rms=400))
    assert run.onsets[0] == pytest.approx(6, abs=0.2)


@pytest.mark.parametrize(("loss_db", "seed"), [(10, 0), (10, 1), (20, 2), (25, 3)])
def test_television_from_mid_call_is_ignored_and_user_is_detected(loss_db, seed):
    question = create_speech(QUESTION)
    microphone = mix_sounds(24, (1, question), (6, create_television(18, loss_db, seed)), (18, question))
    run = run_front_end(microphone, turn_ends=[5])
    assert next(onset for onset in run.onsets if onset > 7) == pytest.approx(18, abs=0.3)
    assert run.speech_spans[-1][1] == pytest.approx(18 + get_duration_s(question), abs=0.5)
    assert list_kept_words(run, (6.5, "walked"), (13.5, "river"), (19, "table")) == ["table"]


def test_television_from_start_of_call_is_ignored():
    run = run_front_end(mix_sounds(16, (0, create_television(16)), (12, create_speech(QUESTION))))
    assert next(onset for onset in run.onsets if onset > 1) == pytest.approx(12, abs=0.3)


@pytest.mark.parametrize("peak_db", [69, 62])
def test_quieter_second_speaker_is_detected_to_the_end(peak_db):
    answer = create_speech(BROADCAST, peak_db, MAN)
    run = run_front_end(mix_sounds(14, (1, create_speech(QUESTION)), (6, answer)), turn_ends=[5])
    voiced_s = sum(end - start for start, end in run.speech_spans if start > 6)
    assert voiced_s > 0.75 * get_duration_s(answer)
    assert not run.front_end.vad.has_background_speech


@pytest.mark.parametrize("is_reverberant", [False, True])
@pytest.mark.parametrize("softer_db", [8, 14, 20])
def test_soft_phrase_inside_a_turn_keeps_its_words(softer_db, is_reverberant):
    question, afterthought = create_speech(QUESTION), create_speech("because I am away next week", 75 - softer_db)
    turn = np.concatenate([question, np.zeros(8000), afterthought])
    if is_reverberant:
        question, turn = add_reverberation(question, 0), add_reverberation(turn, 0)
    start = 8 + get_duration_s(create_speech(QUESTION)) + 0.5
    run = run_front_end(mix_sounds(15, (3, question), (8, turn)), turn_ends=[7])
    assert list_kept_words(run, (start + 0.1, "because"), (start + 0.8, "away")) == ["because", "away"]
    assert not run.front_end.vad.has_background_speech


def test_speech_at_the_level_of_the_user_is_kept_when_the_model_takes_it_for_distant(misjudge_after_first_turn):
    speech = create_speech(QUESTION)
    run = run_front_end(mix_sounds(12, (3, speech), (8, speech)), turn_ends=[6.5], on_frame=misjudge_after_first_turn)
    loudest_s = 8 + 0.02 * sliding_window_view(compute_frame_levels_db(speech), 3).min(1).argmax()
    assert any(start < loudest_s + 0.2 and loudest_s < end for start, end in run.speech_spans)
    assert list_kept_words(run, (loudest_s - 0.1, "when")) == ["when"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise_db", [42, 46, 50])
def test_gated_line_noise_is_not_distant_speech(noise_db, seed):
    rng, question = np.random.default_rng(seed), create_speech(QUESTION, 60)
    noise = apply_telephone_channel(
        apply_response(rng.normal(0, 10 ** (noise_db / 20), 24_000), create_device_response(rng))
    )
    run = run_front_end(mix_sounds(13, (3, question), (8, noise), (10.5, noise)), turn_ends=[7])
    assert list_kept_words(run, (8.1, "my"), (8.8, "address"), (11, "is")) == ["my", "address", "is"]
    assert not run.front_end.vad.has_background_speech


def test_bump_during_a_turn_does_not_raise_the_level_of_the_user():
    bump = np.random.default_rng(0).normal(0, 15_000, 800) * np.exp(-np.arange(800) / 150)
    run = run_front_end(mix_sounds(8, (3, create_speech(QUESTION, 60)), (4, bump)), turn_ends=[7])
    assert run.front_end.vad.level.peak_db == pytest.approx(60, abs=2)


def test_words_in_audio_without_speech_are_kept():
    """STT may hear a murmur that the VAD does not, so only distant speech or echo removes a word."""
    run = run_front_end(mix_sounds(10, (1, create_speech(QUESTION)), noise_rms=200), turn_ends=[5])
    assert list_kept_words(run, (7, "five"), (8, "one")) == ["five", "one"]


def test_words_of_a_murmur_in_gated_line_noise_are_kept():
    murmur = create_speech(BROADCAST, 50, MAN)
    gated_noise = np.random.default_rng(1).normal(0, 200, len(murmur)) * (np.arange(len(murmur)) % 24_000 < 18_000)
    run = run_front_end(mix_sounds(13, (1, create_speech(QUESTION)), (6, murmur + gated_noise)), turn_ends=[5])
    assert list_kept_words(run, (6.5, "five"), (8, "one"), (9.5, "six")) == ["five", "one", "six"]
    assert not run.front_end.vad.has_background_speech


def test_user_on_speakerphone_is_detected():
    speech = add_reverberation(create_speech(QUESTION), 5)
    run = run_front_end(mix_sounds(12, (3, speech), (8, speech)), turn_ends=[7])
    assert sum(end - start for start, end in run.speech_spans) > 1.2 * get_duration_s(create_speech(QUESTION))
    assert list_kept_words(run, (4, "when"), (9, "table")) == ["when", "table"]


def test_user_who_moved_away_is_detected_after_level_reset():
    def reset_at_check_in(front_end, frame, end):
        if end == pytest.approx(12):
            assert front_end.vad.is_other_source(7, 7.3)
            front_end.vad.reset_user_level()

    distant = add_reverberation(create_speech(QUESTION), 12)
    microphone = mix_sounds(19, (1, create_speech(QUESTION)), (6, distant), (15, distant))
    run = run_front_end(microphone, turn_ends=[5], on_frame=reset_at_check_in)
    assert list_kept_words(run, (16, "after")) == ["after"]
    assert any(onset > 15 for onset in run.onsets)


def test_very_quiet_user_is_amplified():
    speech = create_speech(QUESTION, 45)
    run = run_front_end(mix_sounds(11, (3, speech), (8, speech), noise_rms=3), turn_ends=[7])
    levels_db = compute_frame_levels_db(decode_pcm(run.output))
    assert levels_db[:350].max() == pytest.approx(70, abs=2)
    assert levels_db[400:].max() == pytest.approx(70, abs=2)


def test_loud_speech_after_very_quiet_speech_is_not_amplified():
    microphone = mix_sounds(11, (3, create_speech(QUESTION, 45)), (8, create_speech(QUESTION, 80)), noise_rms=3)
    assert run_front_end(microphone, turn_ends=[7]).output[9 * 32_000 :] == encode_pcm(microphone[9 * 16_000 :])


@pytest.mark.parametrize("seed", range(3))
def test_start_of_television_has_no_words_when_stt_reports_them(seed):
    def check_recent_words(front_end, frame, end):
        if 6.7 < end < 9:
            assert front_end.vad.is_other_source(6.1, 6.4), end

    microphone = mix_sounds(9, (1, create_speech(QUESTION)), (6, create_television(3, 9, seed)))
    run_front_end(microphone, turn_ends=[5], on_frame=check_recent_words)


def test_words_of_softer_second_speaker_are_kept_beside_television():
    answer = create_speech(QUESTION, 69, MAN)
    microphone = mix_sounds(17, (1, create_speech(QUESTION)), (6, create_television(11)), (13, answer))
    assert list_kept_words(run_front_end(microphone, turn_ends=[5]), (9, "river"), (13.8, "when")) == ["when"]


def test_words_of_softer_turn_on_speakerphone_are_kept():
    speech = add_reverberation(create_speech(QUESTION), 0)
    run = run_front_end(mix_sounds(12, (3, speech), (8, 0.6 * speech)), turn_ends=[7])
    assert list_kept_words(run, (9, "table")) == ["table"]


def test_words_at_the_level_of_the_user_are_kept_however_they_sound():
    tone = scale_to_peak(np.sin(2 * np.pi * 440 / 16_000 * np.arange(16_000)), 75)
    run = run_front_end(mix_sounds(13, (3, tone), (7, tone), (11, tone), noise_rms=0), turn_ends=[5, 9])
    assert list_kept_words(run, (7, "two"), (11, "three")) == ["two", "three"]
