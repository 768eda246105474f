"""The STT relay's buffering, timestamps and end-of-turn cue, and the retry loop."""

from contextlib import nullcontext
from dataclasses import replace

import pytest

from crosstalk.errors import ProviderError
from crosstalk.turns.prediction import Prediction
from crosstalk.turns.transcript import Word
from crosstalk.voice.speech import Recognition
from crosstalk.voice.stt_stream import STTRelay, run_with_retry
from tests.voice.harness import CallHarness, FakePredictor


class ScriptedSTT:
    """Records the first byte of each frame and each finalize call, and yields `results`."""

    def __init__(self, *results):
        self.received, self._results = [], results

    def listen(self, language):
        return nullcontext(self)

    def hear(self, frame, voiced):
        assert frame == frame[:1] * 640
        self.received.append(frame[0])

    def finalize(self):
        self.received.append("finalize")

    async def results(self):
        for result in self._results:
            yield result


def push_frames(relay, voiced_flags):
    for index, voiced in enumerate(voiced_flags):
        relay.push_frame(bytes([index]) * 640, bool(voiced))


@pytest.mark.parametrize(("last_voiced", "expected"), [(0, [2, 3, 4, "finalize"]), (1, [2, 3, 4])])
async def test_newest_early_audio_is_sent_and_timestamps_use_call_clock(last_voiced, expected):
    relay, results = STTRelay(0.06), []
    push_frames(relay, [0, 0, 1, 1, last_voiced])
    stt = ScriptedSTT(Recognition((Word("caller", "hi", 0, 0.04),), True, 0.06))
    await relay.run_stream(stt, "en", results.append)
    assert stt.received == expected
    assert (results[0].words[0].start, results[0].until) == pytest.approx((0.04, 0.1))


async def test_audio_after_last_final_result_is_resent():
    relay, second = STTRelay(1), ScriptedSTT()
    push_frames(relay, [1] * 5)
    relay.request_final()
    await relay.run_stream(ScriptedSTT(Recognition((), True, 0.06), Recognition((), False, 0.1)), "en", [].append)
    await relay.run_stream(second, "en", [].append)
    assert second.received == [3, 4, "finalize"]


async def test_retry_returns_first_error_without_delay():
    errors = [ProviderError("first"), ProviderError("second"), ProviderError("third")]

    async def run_stream():
        raise errors.pop(0)

    error = await run_with_retry(run_stream, ProviderError, lambda error: 0 if str(error) == "first" else None)
    assert (str(error), len(errors)) == ("second", 1)


def test_end_of_turn_confidence_of_stt_shortens_the_gap_in_a_call(run_with_virtual_clock, tmp_path):
    class UncertainPredictor(FakePredictor):
        async def predict(self, words):
            return Prediction(0.5, 0.5)

    def get_gap_ms(p_end):
        harness = CallHarness(predictor=UncertainPredictor())
        iterate_results = harness.stt.results
        harness.stt.results = lambda: (replace(result, p_end=p_end) async for result in iterate_results())

        @run_with_virtual_clock
        async def run_scenario():
            async with harness.start_call(tmp_path):
                await harness.speak_text("where is my parcel")
                await harness.wait_for_replies(1)

        return harness.final_replies[0]["timings"]["gap_ms"]

    assert get_gap_ms(0.99) < get_gap_ms(0.0)
