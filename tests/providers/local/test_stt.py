import asyncio
import threading
from difflib import SequenceMatcher
from itertools import pairwise

import numpy as np
import pytest

from crosstalk.conformance import RecogniserSuite, Sample
from crosstalk.errors import ProviderError
from crosstalk.providers.local import scheduler
from crosstalk.providers.local.stt.clip import Clip, ClipWord
from crosstalk.providers.local.stt.stream import LocalListening
from crosstalk.providers.local.whisper.model import remove_repeats
from crosstalk.text.normalization import normalize_word
from crosstalk.turns.transcript import join_words
from crosstalk.voice.speech import FRAME_BYTES, FRAME_S
from tests.support.recordings import create_silence, synthesize_speech
from tests.support.waiting import wait_until

RATE = 16_000
STORY = (
    "Last month we moved into a new house near the river and ordered a large table for the kitchen but when the "
    "driver arrived nobody was home so he left the box in the garden where it stayed in the rain for the whole "
    "weekend and now the wood is wet and one of the legs will not fit so I would like you to send another one"
)


class AudioSource:
    def __init__(self, listening):
        self.listening, self.results, self.now = listening, [], 0.0
        self._stream = listening.results()

    def push_audio(self, pcm, voiced=True):
        for start in range(0, len(pcm), FRAME_BYTES):
            self.listening.hear(pcm[start : start + FRAME_BYTES], voiced)
            self.now += FRAME_S

    async def read_result(self):
        self.results.append(await anext(self._stream))
        return self.results[-1]

    async def finalize_turn(self):
        self.push_audio(create_silence(0.1), voiced=False)
        self.listening.finalize()
        while not ((result := await self.read_result()).final and result.until > self.now - FRAME_S):
            pass

    @property
    def words(self):
        return [word for result in self.results if result.final for word in result.words]


@pytest.fixture
async def caller(recogniser):
    async with recogniser.listen("en") as listening:
        yield AudioSource(listening)


def join_normalized_words(words):
    return " ".join(normalize_word(word.text) for word in words)


def compute_similarity(words, text):
    return SequenceMatcher(None, join_normalized_words(words).split(), text.lower().split()).ratio()


def encode_pcm(samples):
    return np.clip(samples, -32767, 32767).astype("<i2").tobytes()


class TestLocalSTT(RecogniserSuite):
    @pytest.fixture
    def sample(self):
        return Sample(synthesize_speech("Where is my order?"), "Where is my order?")


@pytest.mark.parametrize("word", ["No.", "Okay.", "Yes."])
async def test_isolated_word_is_recognized_once(caller, word):
    caller.push_audio(synthesize_speech(word, voice="en_US-john-medium"))
    await caller.finalize_turn()
    assert join_normalized_words(caller.words) == normalize_word(word)


def create_noises():
    time = np.arange(2 * RATE) / RATE
    hiss = np.random.default_rng(0).normal(0, 1, len(time))
    rumble = np.convolve(hiss, np.hanning(80), "same")
    yelp = sum(np.sin(2 * np.pi * n * (750 * time - 400 * time**2)) / n for n in (1, 2, 3)) + 0.3 * hiss
    return {
        "room": 300 * rumble,
        "hiss": 1500 * hiss[:RATE],
        "sneeze": (9000 * hiss * np.exp(-9 * time))[: RATE // 2],
        "bark": (9000 * yelp * np.exp(-12 * time))[: RATE // 5],
        "buzzer": 3000 * np.sign(np.sin(2 * np.pi * 150 * time)) * (time % 0.8 < 0.4),
        "silence": 0 * time,
    }


@pytest.mark.parametrize("name", create_noises())
async def test_noise_gives_an_empty_final(caller, name):
    caller.push_audio(encode_pcm(create_noises()[name]))
    await caller.finalize_turn()
    assert caller.words == []


async def test_loud_sneeze_does_not_suppress_following_speech(caller):
    caller.push_audio(encode_pcm(3 * create_noises()["sneeze"]) + synthesize_speech("Where is my order now?"))
    await caller.finalize_turn()
    assert join_normalized_words(caller.words).endswith("where is my order now")


async def test_interim_result_arrives_during_speech(caller):
    caller.push_audio(synthesize_speech("I would like to know where my order is.")[: 70 * FRAME_BYTES])
    interim = await caller.read_result()
    assert not interim.final
    assert join_normalized_words(interim.words).startswith("i")


async def test_a_number_read_in_groups_keeps_every_digit(caller):
    for group in ("My number is seven, nine, three,", "five, five, seven,", "nine, zero, three."):
        caller.push_audio(synthesize_speech(group))
        await caller.finalize_turn()
        caller.push_audio(create_silence(0.8), voiced=False)
    assert join_normalized_words(caller.words).endswith("seven nine three five five seven nine zero three")


@pytest.mark.parametrize(
    ("timed", "expected"),
    [
        ("zero 0 six .4 three .7 zero 1.2 six 1.2 three 1.2", "zero six three"),
        ("seven 0 five .3 five .6 one .9 seven 1.3 five 1.3 one 1.3", "seven five five one"),
        ("four 0 two .5 two 1.48", "four two"),
        ("four 0 two .4 four .8 two 1.2", "four two four two"),
        ("where 0 is .4 it 1.2 now 1.2", "where is it now"),
    ],
)
def test_hallucinated_repeats_are_dropped_and_real_ones_kept(timed, expected):
    texts, starts = timed.split()[::2], [*map(float, timed.split()[1::2]), 1.6]
    words = [ClipWord(text, (), *times) for text, times in zip(texts, pairwise(starts), strict=True)]
    assert join_normalized_words(remove_repeats((), words)) == expected


async def test_brief_pause_does_not_finalize_turn(caller):
    pcm = synthesize_speech("I would like to check my order.")
    caller.push_audio(pcm[: 30 * FRAME_BYTES])
    caller.push_audio(create_silence(FRAME_S), voiced=False)
    caller.listening.finalize()
    caller.push_audio(pcm[30 * FRAME_BYTES :])
    assert not (await caller.read_result()).final
    await caller.finalize_turn()
    assert compute_similarity(caller.words, "I would like to check my order") > 0.8


class RecordingModel:
    """Wraps a `ClipModel` and records each clip's duration. A decode blocks while `unblocked` is clear."""

    def __init__(self, model):
        self._model, self.clips_s = model, []
        self.unblocked = threading.Event()
        self.unblocked.set()

    def transcribe_clip(self, clip: Clip, *rest):
        self.clips_s.append(clip.duration_s)
        self.unblocked.wait(60)
        return self._model.transcribe_clip(clip, *rest)


async def test_final_decode_starts_at_speech_end_and_runs_once(recogniser):
    model = RecordingModel(recogniser.load_model("en"))
    model.unblocked.clear()
    caller = AudioSource(LocalListening(model, "en"))
    caller.push_audio(synthesize_speech("Where is my order?"))
    caller.push_audio(create_silence(FRAME_S), voiced=False)
    await wait_until(lambda: model.clips_s)
    model.unblocked.set()
    await caller.finalize_turn()
    assert len(model.clips_s) == 1
    assert join_normalized_words(caller.words) == "where is my order"


async def test_continuous_speech_is_committed_in_short_segments(recogniser, monkeypatch):
    async def run_inline(priority, job):
        return job()

    monkeypatch.setattr(scheduler, "run_job", run_inline)
    model, pcm = RecordingModel(recogniser.load_model("en")), synthesize_speech(STORY)
    caller = AudioSource(LocalListening(model, "en"))
    for start in range(0, len(pcm), 60 * FRAME_BYTES):
        caller.push_audio(pcm[start : start + 60 * FRAME_BYTES])
        await asyncio.sleep(0)  # a decode that has started runs to its end here
    await caller.finalize_turn()
    assert compute_similarity(caller.words, STORY) > 0.9
    assert all(one.end <= other.start and one.text != other.text for one, other in pairwise(caller.words))
    assert max(model.clips_s) < 8


async def test_a_backlog_longer_than_a_clip_loses_no_words(caller):
    caller.push_audio(synthesize_speech(STORY) * 2)
    await caller.finalize_turn()
    assert compute_similarity(caller.words, f"{STORY} {STORY}") > 0.9


def test_a_recording_gives_words_timed_around_its_silences(recogniser):
    first, second = synthesize_speech("Good morning to you."), synthesize_speech("Where is my order?")
    words = recogniser.transcribe(create_silence(2) + first + create_silence(40) + second, "en-GB")
    assert join_normalized_words(words) == "good morning to you where is my order"
    first_end = 2 + len(first) / 2 / RATE
    assert [words[0].start, words[3].end, words[4].start] == pytest.approx([2, first_end, first_end + 40], abs=0.35)


def test_japanese_is_written_without_spaces(recogniser):
    pytest.importorskip("pyopenjtalk", reason="needs the extra ja")
    words = recogniser.transcribe(synthesize_speech("注文した商品はいつ届きますか。", voice="ja_JP-mei"), "ja")
    assert "注文した商品はいつ届きますか" in join_words(words)


def test_unsupported_language_is_reported(recogniser):
    with pytest.raises(ProviderError, match="'xx'"):
        recogniser.transcribe(b"", "xx")
