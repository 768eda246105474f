"""The audio that a live call gives the predictor, and the predictions that it displays."""

import asyncio

import numpy as np
import pytest

from crosstalk.errors import ProviderError
from crosstalk.providers.fallback import FallbackPredictor
from crosstalk.turns.prediction import AudioForecast, Prediction
from crosstalk.turns.transcript import CALLER, Word
from crosstalk.voice.turn_detector import TurnDetector
from tests.voice import harness as harness_module
from tests.voice.harness import CallHarness, FakePredictor


class FakeAudioPredictor(FakePredictor):
    def __init__(self, p_change=1.0):
        self.clips, self._p_change = [], p_change

    async def predict(self, words):
        return Prediction(0.0, 0.5)

    async def predict_with_audio(self, words, pcm):
        self.clips.append(np.frombuffer(pcm, "<i2"))
        return Prediction(self._p_change, 0.5)


@pytest.mark.parametrize("stt_lag_s", [0.01, 0.15, 0.4])
def test_predictor_receives_audio_around_last_word(run_with_virtual_clock, tmp_path, monkeypatch, stt_lag_s):
    predictor = FakeAudioPredictor()
    monkeypatch.setattr(harness_module, "STT_LAG_S", stt_lag_s)

    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness(predictor=predictor).start_call(tmp_path) as harness:
            await harness.speak_text("where is it")
            await harness.wait_for_replies(1)
            assert len(harness.model.requests) == 1
            assert harness.final_replies[0]["timings"]["gap_ms"] < 1000 * stt_lag_s + 600

    assert [len(clip) for clip in predictor.clips if len(clip) >= 35200] == [35200]
    assert all(np.array_equal(clip, predictor.clips[-1][: len(clip)]) for clip in predictor.clips)
    loud_times_s = np.flatnonzero(np.abs(predictor.clips[-1]) > 200) / 16000
    assert loud_times_s[[0, -1]] == pytest.approx([1.1, 2.0], abs=0.04)


@pytest.mark.parametrize(
    ("lag_s", "is_speaking", "expected_p_changes", "expected_durations_s"),
    [
        (0.04, False, [0, 1], [2.2]),
        (0.12, False, [1, 1], [2.12, 2.2]),
        (0.3, False, [1], [2.2]),
        (0.3, True, [0, 1], [2.2]),
        (5, False, [0], []),
    ],
)
def test_prediction_is_repeated_once_its_audio_is_complete(
    run_with_virtual_clock, lag_s, is_speaking, expected_p_changes, expected_durations_s
):
    predictor, predictions = FakeAudioPredictor(), []

    @run_with_virtual_clock
    async def run_scenario():
        detector = TurnDetector(predictor, "en", None)
        for _ in range(round((1 + lag_s) * 50)):
            detector.add_frame(bytes(640))
        detector.set_user_speaking(is_speaking)
        words = [Word(CALLER, "yes", 0.7, 1)]
        task = asyncio.create_task(detector.request_prediction(words, predictions.append, use_audio=True))
        for _ in range(20):
            await asyncio.sleep(0.02)
            detector.add_frame(bytes(640))
            detector.set_user_speaking(False)
        await task

    assert [prediction.p_change for prediction in predictions] == expected_p_changes
    assert [len(clip) / 16000 for clip in predictor.clips] == expected_durations_s


def test_displayed_probability_rises_during_pause(run_with_virtual_clock, tmp_path):
    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness(predictor=FakeAudioPredictor(0.1)).start_call(
            tmp_path, send_predictions=True
        ) as harness:
            await harness.speak_text("where is my")
            await harness.wait_for_replies(1)
            probabilities = [message["p_change"] for message in harness.get_messages("prediction")]
            assert probabilities == sorted(set(probabilities))
            assert probabilities[0] == 0.1
            assert len(probabilities) >= 4


async def test_fallback_predicts_from_text_when_audio_predictor_fails():
    class FailingPredictor(FakeAudioPredictor):
        async def predict_with_audio(self, words, pcm):
            raise ProviderError("The predictor is down.")

    words = [Word(CALLER, "my", 0, 1)]
    assert not isinstance(FallbackPredictor(FakePredictor(), FakeAudioPredictor()).open(), AudioForecast)
    for primary, expected in ((FakeAudioPredictor(), 1.0), (FailingPredictor(), 0.05)):
        forecast = FallbackPredictor(primary, FakePredictor()).open()
        assert (await forecast.predict_with_audio(words, bytes(64000))).p_change == expected
