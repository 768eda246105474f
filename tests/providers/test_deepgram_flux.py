import pytest

from crosstalk.providers.deepgram import flux
from crosstalk.providers.registry import get_stream_quota, load_speaker_encoder, open_stt
from tests.support.providers import collect_final_words, create_settings, push_audio, push_utterance
from tests.support.tones import create_silence
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("long_stt_timeouts")


@pytest.fixture
async def recogniser(deepgram):
    async with open_stt(create_settings(stt={"base_url": deepgram.url, "model": "flux-general-en"})) as opened:
        yield opened


@pytest.mark.parametrize(
    ("language", "model", "hint"), [("en", "flux-general-en", None), ("ja", "flux-general-multi", "ja")]
)
async def test_model_suits_the_language_and_never_ends_a_turn_itself(recogniser, deepgram, language, model, hint):
    async with recogniser.listen(language):
        query = deepgram.stt_sockets[0].query
    assert (query["model"], query.get("language_hint"), query["eot_threshold"]) == (model, hint, "1.0")
    assert query["mip_opt_out"] == "true"


async def test_final_result_carries_the_end_of_turn_confidence(recogniser, deepgram):
    deepgram.p_end = 0.3
    async with recogniser.listen("en") as listening:
        await push_utterance(listening, deepgram.tones.encode_text("I want a"))
        final = await anext(result async for result in listening.results() if result.final)
    assert (len(final.words), final.p_end) == (3, 0.3)


async def test_eager_event_removes_the_wait_before_force_end_turn(deepgram, recogniser, monkeypatch):
    monkeypatch.setattr(flux, "FORCE_DELAY_S", 3000)
    deepgram.p_end = 0.9
    async with recogniser.listen("en") as listening:
        await push_audio(listening, deepgram.tones.encode_text("yes please") + create_silence(0.1))
        assert not (await anext(result async for result in listening.results() if result.p_end == 0.9)).final
        listening.finalize()
        assert len(await collect_final_words(listening, 2)) == 2


@pytest.mark.parametrize("answers_finalize", [True, False])
async def test_word_that_comes_after_force_end_turn_is_finalized(recogniser, deepgram, answers_finalize):
    deepgram.word_lag_s, deepgram.answers_finalize = 0.3, answers_finalize
    async with recogniser.listen("en") as listening:
        await push_utterance(listening, deepgram.tones.encode_text("yes"))
        await wait_until(lambda: deepgram.stt_sockets[0].count("ForceEndTurn"))
        await push_audio(listening, create_silence(0.4), voiced=False)
        await anext(result async for result in listening.results() if result.words)
        await push_audio(listening, create_silence(0.6), voiced=False)
        assert [word.text for word in await collect_final_words(listening, 1)] == ["yes"]


async def test_key_terms_change_during_a_stream(recogniser, deepgram):
    async with recogniser.listen_for_phrases("en", ["Halden"]) as listening:
        for phrases in (["Halden"], ["Monday", "Halden"]):
            listening.set_phrases(phrases)
        await wait_until(lambda: deepgram.stt_sockets[0].messages)
    assert deepgram.stt_sockets[0].messages == [{"type": "Configure", "keyterms": ["Monday", "Halden"]}]


@pytest.mark.parametrize("section", [{"model": "flux-general-en"}, {"diarize": False}])
def test_stream_without_diarization_gets_the_local_speaker_encoder_and_a_higher_quota(section):
    settings = create_settings(stt=section, tts={"max_streams": 500})
    assert load_speaker_encoder(settings) and get_stream_quota(settings) == 150
