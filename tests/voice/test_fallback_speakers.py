"""Speaker labels in a call whose STT provider has its own diarization, and whose fallback has none."""

from dataclasses import replace

import pytest

from crosstalk.providers.registry import load_speaker_encoder, open_stt
from crosstalk.turns.events import TurnOptions
from tests.support.deepgram import run_fake_deepgram
from tests.support.providers import create_settings, push_utterance
from tests.support.rooms import MAN, WOMAN, InlineEncoder, create_speech
from tests.voice.harness import CallHarness

TEXTS = (
    "Could you tell me when my table will arrive?",
    "And I would like to change the address as well.",
    "Wait, that is the wrong address.",
    "We walked along the river all morning.",
)


@pytest.mark.parametrize(
    ("fallback", "needs_encoder"),
    [
        (None, False),
        ({"provider": "deepgram"}, False),
        ({"provider": "deepgram", "model": "flux-general-en"}, True),
        ("openai", True),
        ("local", True),
    ],
)
def test_speaker_encoder_is_loaded_for_a_fallback_without_diarization(fallback, needs_encoder):
    assert bool(load_speaker_encoder(create_settings(stt={"fallback": fallback}))) == needs_encoder


@pytest.mark.parametrize(
    ("section", "is_diarized"), [({}, True), ({"diarize": False}, False), ({"model": "flux-general-en"}, False)]
)
async def test_result_states_whether_the_service_labelled_it(section, is_diarized):
    async with run_fake_deepgram() as deepgram:
        service = {"provider": "deepgram", "base_url": deepgram.url}
        settings = create_settings(stt=section | service | {"fallback": service})
        async with open_stt(settings) as stt, stt.listen("en") as listening:
            await push_utterance(listening, deepgram.tones.encode_text("hello"))
            assert (await anext(listening.results())).is_diarized == is_diarized


@pytest.mark.parametrize(
    ("service_labels", "expected"),
    [
        (["caller", "caller 2", None, None], ["caller", "caller 2", "caller 2", "caller"]),
        (["caller"] * 4, ["caller"] * 4),
    ],
)
def test_front_end_labels_only_results_without_diarization(run_with_virtual_clock, tmp_path, service_labels, expected):
    clips = [create_speech(text, voice=voice) for text, voice in zip(TEXTS, (WOMAN, MAN, MAN, WOMAN), strict=True)]
    harness = CallHarness(speaker_encoder=InlineEncoder())
    harness.model.replies, iterate_results = ["Certainly."] * len(clips), harness.stt.results

    async def iterate_labelled_results():
        async for result in iterate_results():
            if label := service_labels[len(harness.final_replies)]:
                result = replace(result, words=tuple(replace(w, speaker=label) for w in result.words), is_diarized=True)
            yield result

    @run_with_virtual_clock
    async def run_scenario():
        harness.stt.results = iterate_labelled_results
        async with harness.start_call(tmp_path, options=TurnOptions(fixed_delay_s=0.8)):  # longer than a comma
            for count, (text, clip) in enumerate(zip(TEXTS, clips, strict=True), 1):
                await harness.speak_text(text, samples=clip)
                await harness.wait_for_replies(count)

    assert [event["speaker"] for event in harness.get_messages("transcript") if event["final"]] == expected
