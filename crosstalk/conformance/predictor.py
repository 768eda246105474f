"""The conformance suite for end-of-turn predictors."""

import pytest

from crosstalk.turns.prediction import AUDIO_AFTER_S, AUDIO_BEFORE_S, AudioForecast, AudioPredictor, Predictor
from crosstalk.turns.transcript import AGENT, CALLER, Word
from crosstalk.voice.speech import LISTEN_RATE_HZ

TOLERANCE = 0.05


def _create_dialog(question: str) -> list[Word]:
    entries = [(AGENT, text) for text in ("Hello,", "how", "can", "I", "help?")]
    entries += [(CALLER, text) for text in question.split()]
    return [Word(speaker, text, 0.3 * index, 0.3 * index + 0.28) for index, (speaker, text) in enumerate(entries)]


COMPLETE, UNFINISHED = (
    _create_dialog("can you tell me when you open today"),
    _create_dialog("can you tell me about the"),
)
GREETING_WORDS = 5


@pytest.mark.asyncio
class PredictorSuite:
    """Tests a `Predictor` that supports English, supplied by the fixture `predictor`."""

    async def test_every_word_gets_probabilities(self, predictor: Predictor) -> None:
        assert predictor.knows("en")
        predictions = await predictor.predict_all(COMPLETE)
        assert len(predictions) == len(COMPLETE)
        assert all(0 <= one.p_change <= 1 and 0 <= one.p_stop <= 1 for one in predictions)
        assert await predictor.predict_all([]) == []

    async def test_complete_question_has_higher_change_probability(self, predictor: Predictor) -> None:
        complete, unfinished = await predictor.open().predict(COMPLETE), await predictor.open().predict(UNFINISHED)
        assert complete.p_change > unfinished.p_change

    async def test_later_words_change_no_earlier_prediction(self, predictor: Predictor) -> None:
        early = [one.p_change for one in await predictor.predict_all(COMPLETE[:8])]
        late = [one.p_change for one in await predictor.predict_all(COMPLETE)]
        assert late[:8] == pytest.approx(early, abs=TOLERANCE)

    async def test_a_live_call_and_its_replay_agree_after_a_revision(self, predictor: Predictor) -> None:
        forecast = predictor.open()
        forecast.read(COMPLETE[:GREETING_WORDS])
        await forecast.predict(UNFINISHED[GREETING_WORDS:])
        live = await forecast.predict(COMPLETE[GREETING_WORDS:])
        assert live.p_change == pytest.approx((await predictor.predict_all(COMPLETE))[-1].p_change, abs=TOLERANCE)

    async def test_a_live_call_and_its_replay_agree_on_audio(self, predictor: Predictor) -> None:
        forecast = predictor.open()
        if not (isinstance(predictor, AudioPredictor) and isinstance(forecast, AudioForecast)):
            return  # audio is optional
        pcm = bytes(2 * round((AUDIO_BEFORE_S + AUDIO_AFTER_S) * LISTEN_RATE_HZ))
        forecast.read(COMPLETE[:GREETING_WORDS])
        live = await forecast.predict_with_audio(COMPLETE[GREETING_WORDS:], pcm)
        replayed = await predictor.predict_all_with_audio(COMPLETE, lambda word: pcm if word == COMPLETE[-1] else None)
        assert live.p_change == pytest.approx(replayed[-1].p_change, abs=TOLERANCE)

    async def test_the_continuation_names_one_of_the_speakers(self, predictor: Predictor) -> None:
        forecast = predictor.open()
        forecast.read(UNFINISHED[:GREETING_WORDS])
        speaker, text = await forecast.continuation(UNFINISHED[GREETING_WORDS:])
        assert speaker in (AGENT, CALLER)
        assert isinstance(text, str)
