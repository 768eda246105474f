"""The choice of the local STT model, its hints, and the boundary between two of its clips."""

import numpy as np
import pytest

from crosstalk.config import Settings
from crosstalk.errors import ProviderError
from crosstalk.providers.local.parakeet.model import ParakeetModel, remove_context
from crosstalk.providers.local.parakeet.search import find_tokens
from crosstalk.providers.local.stt import provider
from crosstalk.providers.local.stt.clip import Clip, ClipWord
from crosstalk.providers.local.whisper.model import WhisperModel
from tests.support.providers import collect_final_words, push_utterance
from tests.support.recordings import create_silence, synthesize_speech

TOKENS = ["▁s", "e", "a", "mple", "s", "▁the", "<blank>"]


def decode_frames(frames, phrases):
    """Return the text for `frames`, each of which maps tokens to logits."""
    logits = np.array([[frame.get(token, -30) for token in TOKENS] for frame in frames], np.float32)
    return "".join(TOKENS[token] for token, _ in find_tokens(logits, TOKENS, phrases)).replace("▁", " ").strip()


@pytest.mark.parametrize(
    ("logit", "phrases", "expected"),
    [
        (-4, [], "semple"),
        (-4, ["Sample Furniture"], "sample"),
        (-4, ["Sámple"], "sample"),
        (-4, ["Sampler"], "semple"),
        (-15, ["Sample"], "semple"),
    ],
)
def test_hint_replaces_only_a_word_that_sounds_like_it(logit, phrases, expected):
    assert decode_frames([{"▁s": 0}, {"e": 0, "a": logit}, {"mple": 0}], phrases) == expected


@pytest.mark.parametrize(("logit", "expected"), [(-0.5, "the"), (-3, "thee")])
def test_doubtful_repetition_of_a_word_ending_is_skipped(logit, expected):
    assert decode_frames([{"▁the": 0}, {"e": 0, "<blank>": logit}], []) == expected


def test_hint_applies_to_its_plural():
    assert decode_frames([{"▁s": 0}, {"e": 0, "a": -4}, {"mple": 0}, {"s": 0}], ["sample"]) == "samples"


def test_hint_inserts_no_word_into_silence():
    assert decode_frames([{"<blank>": 0, token: -1} for token in ("▁s", "a", "mple")], ["sample"]) == ""


@pytest.mark.parametrize("spelling", ["Haldane", "Haldain"])
async def test_stream_spells_a_name_as_hinted(recogniser, spelling):
    async with recogniser.listen("en") as listening:
        listening.set_phrases([f"{spelling} sofa"])
        await push_utterance(listening, synthesize_speech("The Haldane sofa."))
        assert spelling.lower() in [word.text for word in await collect_final_words(listening, 1)]


def test_whisper_transcribes_english_with_hints():
    stt = provider.LocalSTT(Settings(embedded={"english_stt": "whisper"}))
    assert isinstance(model := stt.load_model("en-GB"), WhisperModel)
    pcm = create_silence(0.3) + synthesize_speech("How much is the Kanso lamp?")
    clip = Clip(np.frombuffer(pcm, "<i2") / np.float32(32768))
    assert "Kanso" in [word.text for word in model.transcribe_clip(clip, "en", ["Kanso lamp"])]


@pytest.mark.parametrize(
    ("memory_gib", "embedded", "expected"),
    [
        (3.8, {}, "parakeet"),
        (2, {}, "whisper"),
        (2, {"english_stt": "parakeet"}, "parakeet"),
        (16, {"whisper": "openai/whisper-small"}, "whisper"),
    ],
)
def test_english_model_follows_the_memory_unless_one_is_set(monkeypatch, memory_gib, embedded, expected):
    monkeypatch.setattr(provider, "get_memory_bytes", lambda: memory_gib * 2**30)
    assert provider.select_english_model(Settings(embedded=embedded)) == expected


def test_parakeet_of_another_type_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSTALK_CACHE", str(tmp_path / "cache"))
    (tmp_path / "config.json").write_text('{"model_type": "parakeet_tdt"}')
    (tmp_path / "tokenizer.json").write_text("{}")
    with pytest.raises(ProviderError, match="'parakeet_tdt'; expected 'parakeet_ctc'"):
        ParakeetModel(str(tmp_path))


@pytest.mark.parametrize(
    ("timed", "expected_count"),
    [
        ("five .1 five .5 five .9", 1),
        ("five .25 five .7 five 1.1", 1),
        ("five .1 fine .5 five .9", 1),
        ("five .45", 0),
        ("five .5 five .95", 1),
        ("five .3 five .95 three 1.4", 1),
    ],
)
def test_repeated_digit_at_a_clip_boundary_is_neither_lost_nor_duplicated(timed, expected_count):
    def create_words(pairs):
        return [ClipWord(text, (), float(start), float(start) + 0.4) for text, start in pairs]

    clip = Clip(np.zeros(0, np.float32), tuple(create_words([("five", 0.1), ("five", 0.5)])), 0.9)
    words = create_words(zip(timed.split()[::2], timed.split()[1::2], strict=True))
    assert len(remove_context(words, clip)) == expected_count


def create_timed_words(text, *starts):
    return [ClipWord(word, (), start, start + 0.2) for word, start in zip(text.split(), starts, strict=True)]


def test_committed_number_is_not_repeated_in_other_words():
    context_words = create_timed_words("twenty third nineteen ninety", 0.1, 0.4, 0.75, 1.3)
    clip = Clip(np.zeros(0, np.float32), tuple(context_words), 1.72)
    words = create_timed_words("twenty third one nine hundred ninety and", 0.1, 0.48, 0.8, 0.88, 1.12, 1.3, 1.92)
    assert [word.text for word in remove_context(words, clip)] == ["and"]


def test_committed_word_is_not_repeated_with_another_ending():
    clip = Clip(np.zeros(0, np.float32), tuple(create_timed_words("the phone numbers", 0.2, 0.3, 0.5)), 0.8)
    words = create_timed_words("the phone number is seven", 0.3, 0.45, 0.75, 0.95, 1.2)
    assert [word.text for word in remove_context(words, clip)] == ["is", "seven"]
