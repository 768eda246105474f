import numpy as np
import pytest

from crosstalk.i18n import get_message
from crosstalk.providers.local.tts.cache import CachingSynthesizer

DECLINE = get_message("dialog.unknown", "en")


class RecordingSynthesizer:
    sample_rate = 16_000

    def __init__(self):
        self.texts = []

    def synthesize_chunks(self, text):
        self.texts.append(text)
        yield np.ones(4, np.float32), [0.1]
        yield np.ones(8, np.float32), [0.2]


@pytest.mark.parametrize(
    ("text", "expected_count"),
    [(DECLINE, 1), ("All right.", 1), (get_message("dialog.unknown", "ja"), 1), ("Hello, Robin.", 2)],
)
def test_only_locale_text_is_cached(text, expected_count):
    synthesizer = CachingSynthesizer(RecordingSynthesizer())
    for _ in range(2):
        assert [word_ends_s for _, word_ends_s in synthesizer.synthesize_chunks(text)] == [[0.1], [0.2]]
    assert len(synthesizer.model.texts) == expected_count


def test_interrupted_synthesis_is_not_cached():
    synthesizer = CachingSynthesizer(RecordingSynthesizer())
    next(synthesizer.synthesize_chunks(DECLINE))
    assert len(list(synthesizer.synthesize_chunks(DECLINE))) == 2


def test_preloaded_reply_needs_no_synthesis():
    synthesizer = CachingSynthesizer(RecordingSynthesizer())
    synthesizer.preload_replies("en")
    synthesizer.model.texts.clear()
    assert list(synthesizer.synthesize_chunks(DECLINE))
    assert not synthesizer.model.texts
