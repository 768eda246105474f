"""What a voice receives from `TTSSession`, and what the transcript keeps."""

from contextlib import asynccontextmanager

from crosstalk.tasks import run_in_background
from crosstalk.text.spoken.options import SpeechOptions
from crosstalk.text.spoken.pronunciations import Lexicon, Pronunciation
from crosstalk.voice.speech import Speech, VoiceChoice
from crosstalk.voice.tts_session import TTSSession, create_tts_cache

RATE_HZ = 100


class RecordingTTS:
    """A user's own provider, whose every word takes one second."""

    def __init__(self):
        self.requests = []

    def choices(self):
        return [VoiceChoice("a", "A", "en")]

    @asynccontextmanager
    async def speak(self, choice, sample_rate):
        yield self

    async def say(self, text, *, urgent):
        self.requests.append(text)
        for count in range(1, len(text.split()) + 1):
            yield Speech(bytes(2 * RATE_HZ), (count,))


async def synthesize_marks(tts, text, cache=None, entries=()):
    async def load_options():
        return SpeechOptions(lexicon=Lexicon(Pronunciation(*entry) for entry in entries))

    session = TTSSession(tts, "a", RATE_HZ, create_tts_cache() if cache is None else cache, load_options)
    async with run_in_background(session.run_connection()):
        stream = session.synthesize_text(text, urgent=True, cacheable=True)
        return [(text[:index], end_s) async for speech in stream for index, end_s in speech.marks]


async def test_voice_gets_spoken_form_and_marks_refer_to_written_form():
    tts = RecordingTTS()
    assert await synthesize_marks(tts, "Pay $3.50 now") == [("Pay", 1), ("Pay $3.50", 6), ("Pay $3.50 now", 7)]
    assert tts.requests == ["Pay 3 dollars and 50 cents now"]


async def test_voice_that_normalizes_text_gets_only_pronunciations():
    tts = RecordingTTS()
    tts.normalizes_text = True
    await synthesize_marks(tts, "Ekorn: $3.50", entries=[("Ekorn", "eh corn")])
    assert tts.requests == ["eh corn: $3.50"]


async def test_changed_pronunciation_invalidates_cached_audio():
    tts, cache = RecordingTTS(), create_tts_cache()
    for entries in ([], [], [("Ekorn", "eh corn")], [("Ekorn", "eh corn"), ("other", "word")]):
        assert (await synthesize_marks(tts, "Hi Ekorn", cache, entries))[-1] == ("Hi Ekorn", 3 if entries else 2)
    assert tts.requests == ["Hi Ekorn", "Hi eh corn"]
