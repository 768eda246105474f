"""Speaker labels with the real speaker encoder, in a call and in a recording."""

import asyncio

import numpy as np
import pytest
from pywebrtc_audio import NoiseSuppressor

from crosstalk.dialog.model import Message, Request
from crosstalk.providers.chat_messages import render_messages
from crosstalk.turns.events import TurnOptions
from crosstalk.turns.transcript import CALLER, Word
from crosstalk.voice.frontend.batch_diarization import diarize_words
from crosstalk.voice.frontend.diarizer import Diarizer
from crosstalk.voice.frontend.features import encode_pcm
from crosstalk.voice.frontend.speakers import SpeakerSet
from tests.support.rooms import MAN, WOMAN, InlineEncoder, create_speech, get_duration_s, mix_sounds
from tests.voice.harness import CallHarness

TEXTS = (
    "Could you tell me when my table will arrive?",
    "And I would like to change the address as well.",
    "Wait, that is the wrong address.",
    "We walked along the river all morning.",
)


@pytest.fixture(scope="module")
def encoder():
    return InlineEncoder()


@pytest.mark.parametrize(
    ("voices", "expected"),
    [((WOMAN, MAN, WOMAN, MAN), ["caller", "caller 2"] * 2), ((MAN,) * 4, ["caller"] * 4)],
)
def test_labels_reach_the_client_the_llm_and_the_store(run_with_virtual_clock, tmp_path, encoder, voices, expected):
    clips = [create_speech(text, voice=voice) for text, voice in zip(TEXTS, voices, strict=True)]

    @run_with_virtual_clock
    async def run_scenario():
        harness = CallHarness(speaker_encoder=encoder)
        harness.model.replies = ["Certainly."] * len(clips)
        async with harness.start_call(tmp_path, options=TurnOptions(fixed_delay_s=0.8)):  # longer than a comma
            for count, (text, clip) in enumerate(zip(TEXTS, clips, strict=True), 1):
                await harness.speak_text(text, samples=clip)
                await harness.wait_for_replies(count)
            assert [event["speaker"] for event in harness.get_messages("transcript") if event["final"]] == expected
            assert [message.speaker for message in harness.conversation.history[::2]] == expected
            turns = await harness.store.list_turns(harness.conversation.session.id)
            assert [{turn.speaker, *(word.speaker for word in turn.words)} for turn in turns[::2]] == [
                {label} for label in expected
            ]


@pytest.mark.parametrize("voice", [WOMAN, MAN])
def test_browser_noise_suppression_does_not_split_a_speaker(encoder, voice):
    """A suppressor that has had only silence takes the first speech for noise, and the gain starts too high."""
    first, *others = (encode_pcm(create_speech(text, voice=voice)) for text in TEXTS)
    distorted = encode_pcm(3.0 * NoiseSuppressor(level=2).process(np.frombuffer(first, "<i2")))
    speakers = SpeakerSet([encoder.compute_voiceprint(distorted)])
    assert [speakers.find_speaker(encoder.compute_voiceprint(pcm)) for pcm in others] == [0, 0, 0]


def test_prompt_names_only_additional_speakers():
    history = [Message("user", "Hello"), Message("assistant", "Hi"), Message("user", "Me too", speaker="caller 2")]
    system, *messages = render_messages(Request("Be brief.", history))
    assert [message["content"] for message in messages] == ["Hello", "Hi", "[caller 2] Me too"]
    assert "[caller 2]" in system["content"]
    assert render_messages(Request("Be brief.", history[:1]))[0]["content"] == "Be brief."


async def test_speaker_change_inside_a_turn_is_labelled(encoder):
    diarizer, now, words = Diarizer(encoder), 0.0, []
    task = asyncio.create_task(diarizer.run_encoder())
    for text, voice in zip(TEXTS, (WOMAN, MAN), strict=False):
        frames = create_speech(text, voice=voice).reshape(-1, 320)
        words.append(Word(CALLER, voice, now, now + 0.02 * len(frames)))
        for frame in [*frames, *np.zeros((40, 320))]:
            diarizer.add_frame(encode_pcm(frame), now := now + 0.02, voiced=frame.any(), is_distorted=False)
            await asyncio.sleep(0)
    task.cancel()
    labelled, speaker_since = diarizer.label_words(words)
    assert [word.speaker for word in labelled] == ["caller", "caller 2"]
    assert words[0].end < speaker_since < words[1].start


def test_labels_of_the_stt_provider_are_kept(encoder):
    words = (Word("caller 3", "hello", 0, 1), Word(CALLER, "there", 1, 2))
    assert Diarizer(encoder).label_words(words) == (words, None)


@pytest.mark.parametrize(("voices", "expected"), [((MAN, WOMAN) * 2, [0, 1] * 2), ((WOMAN,) * 4, [0] * 4)])
def test_recording_is_diarized(encoder, voices, expected):
    sounds = [
        (4 * i, create_speech(text, voice=voice)) for i, (text, voice) in enumerate(zip(TEXTS, voices, strict=True))
    ]
    words = [Word(CALLER, "text", start, start + get_duration_s(sound)) for start, sound in sounds]
    assert diarize_words(words, encode_pcm(mix_sounds(16, *sounds)), encoder.compute_voiceprint) == expected


def test_recording_without_words_or_audio_is_diarized(encoder):
    assert diarize_words([], b"", encoder.compute_voiceprint) == []
    assert diarize_words([Word(CALLER, "late", 5, 5)], bytes(640), encoder.compute_voiceprint) == [0]
