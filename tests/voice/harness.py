"""Runs a real pipeline, dialog and store between a scripted user and fake providers."""

import asyncio
import itertools
import zlib
from contextlib import asynccontextmanager

import numpy as np
import soxr

from crosstalk.config import Settings
from crosstalk.desk.policy import create_agent
from crosstalk.desk.retrieval import RetrievalResult
from crosstalk.desk.turn_taking import add_dictation_cues
from crosstalk.errors import ProviderError
from crosstalk.server.websocket.protocol import encode_event
from crosstalk.store.factory import open_store
from crosstalk.text.normalization import normalize_word
from crosstalk.turns.events import TurnOptions
from crosstalk.turns.prediction import Prediction
from crosstalk.turns.transcript import CALLER, Word
from crosstalk.voice.pipeline import SpeechProviders, VoicePipeline
from crosstalk.voice.speech import Recognition, Speech, VoiceChoice
from crosstalk.voice.transport import ClearAudio
from tests.support.dialog import CLASSIFIER

WORD_S, STT_LAG_S = 0.3, 0.15
REPLY = "Your parcel left Monday, and should reach the depot near you before Friday evening."


def generate_speech(text, sample_rate=16000, pitch_hz=120, peak=9000):
    """Return samples that a VAD takes for speech: `WORD_S` for each word of `text`, with a syllabic envelope."""
    times, word_samples = np.arange(round(sample_rate * WORD_S)) / sample_rate, []
    for word in text.split():
        seed = zlib.crc32(word.encode())
        wave = sum(np.sin(2 * np.pi * pitch_hz * n * times) / n for n in range(1, 20))
        envelope = 0.08 + np.abs(np.sin(np.pi * (1 + seed % 2) * times / WORD_S)) ** (1 + seed % 3)
        word_samples.append(wave * envelope * peak / 1.8 * (0.7 + seed % 4 / 10))
    return np.concatenate(word_samples)


class FakeSTT:
    """Reports the `pending_words` that have ended, when a final result is requested or 0.3 s after the last one."""

    lag_s = STT_LAG_S

    def __init__(self):
        self.pending_words, self.is_failing = [], False
        self._audio_s, self._results = 0.0, asyncio.Queue()

    @asynccontextmanager
    async def listen(self, language):
        if self.is_failing:
            raise ProviderError("The recogniser refused the key.")
        yield self

    def hear(self, frame, voiced):
        self._audio_s += 0.02
        if self.pending_words and self._audio_s > self.pending_words[-1].end + 0.3:
            self.finalize()

    def finalize(self):
        words = tuple(word for word in self.pending_words if word.end <= self._audio_s + 0.05)
        self.pending_words = self.pending_words[len(words) :]
        result = Recognition(words, True, self._audio_s)
        asyncio.get_running_loop().call_later(STT_LAG_S, self._results.put_nowait, result)

    async def results(self):
        while result := await self._results.get():
            yield result

    def close_stream(self):
        self._results.put_nowait(None)


class FakeTTS:
    def __init__(self):
        self.requests, self.is_failing, self.ignores_cancellation = [], False, False

    def choices(self):
        return [VoiceChoice("a", "A", "en"), VoiceChoice("b", "B", "en")]

    @asynccontextmanager
    async def speak(self, choice, sample_rate):
        self.voice_id, self._sample_rate = choice, sample_rate
        yield self

    async def say(self, text, *, urgent):
        self.requests.append(text)
        for word in text.split():
            try:
                await asyncio.sleep(0.06)
            except asyncio.CancelledError:
                if not self.ignores_cancellation:
                    raise
            if self.is_failing:
                raise ProviderError("The voice is down.")
            word_count = text.split().index(word) + 1
            yield Speech(generate_speech(word, self._sample_rate, 210).astype("<i2").tobytes(), (word_count * WORD_S,))


class FakeLLM:
    """Streams each of `replies` in turn, or raises it if it is an exception, and after those streams `REPLY`."""

    generative = False

    def __init__(self):
        self.requests, self.replies, self.word_s, self.ignores_cancellation = [], [], 0.01, False

    async def reply(self, request):
        self.requests.append([(message.role, message.content) for message in request.history])
        reply = self.replies.pop(0) if self.replies else REPLY
        if isinstance(reply, Exception):
            raise reply
        await asyncio.sleep(0.2)
        for word in reply.split():
            try:
                await asyncio.sleep(self.word_s)
            except asyncio.CancelledError:
                if not self.ignores_cancellation:
                    raise
            yield f"{word} "


class FakePredictor:
    def knows(self, language):
        return language == "en"

    def open(self):
        return self

    def read(self, words):
        pass

    async def predict(self, words):
        return Prediction(0.05 if normalize_word(words[-1].text) in ("a", "my", "and") else 0.999, 0.5)

    async def continuation(self, words):
        return "agent", "let me see"


class EmptyRetriever:
    async def search_passages(self, question, history, *, rerank):
        return RetrievalResult([], [])


class CallHarness:
    """The user's side of a call, and the pipeline's `Transport`. `echo` is its delay in seconds and its loss in dB."""

    def __init__(self, sample_rate=16000, echo=None, predictor=None, speaker_encoder=None):
        self.sample_rate, self._echo = sample_rate, echo
        self.stt, self.tts, self.model = FakeSTT(), FakeTTS(), FakeLLM()
        self._predictor, self._speaker_encoder = predictor or FakePredictor(), speaker_encoder
        self.messages = []
        """The output events, as the socket protocol encodes them."""
        self.is_input_enabled = True
        self._input_samples = np.zeros(0)
        self.output_samples = np.zeros(0)
        """All the agent's audio that has been played or is queued, from the start of the call."""

    @property
    def now(self):
        return asyncio.get_running_loop().time() - self._start_time

    def write_audio(self, pcm):
        gap_length = max(round(self.now * self.sample_rate) - len(self.output_samples), 0)
        self.output_samples = np.concatenate([self.output_samples, np.zeros(gap_length), np.frombuffer(pcm, "<i2")])

    def send_event(self, event):
        self.messages.append(encode_event(event))
        if isinstance(event, ClearAudio):
            self.output_samples = self.output_samples[: round(self.now * self.sample_rate)]

    @asynccontextmanager
    async def start_call(self, data_directory, **call_options):
        """Open a new session, and a call in it."""
        async with self.open_session(data_directory), self.open_call(**call_options):
            yield self

    @asynccontextmanager
    async def open_session(self, data_directory):
        settings = Settings(data=data_directory)
        async with (
            open_store(settings) as self.store,
            create_agent(
                settings, self.store, self.model, EmptyRetriever(), CLASSIFIER, self.create_tools()
            ) as self.agent,
        ):
            self.conversation = await self.agent.start_conversation(
                mode="voice", persona=self.select_persona(self.agent)
            )
            yield self

    @asynccontextmanager
    async def open_call(self, *, greet=False, options=None, **call_options):
        providers = SpeechProviders(self.stt, self.tts, self._predictor, speaker_encoder=self._speaker_encoder)
        options = add_dictation_cues(options or TurnOptions())
        self.pipeline = VoicePipeline(providers, self.conversation, self, options, "a", greet=greet, **call_options)
        self._start_time = asyncio.get_running_loop().time()
        self.pipeline_task = asyncio.create_task(self.pipeline.run())
        input_task = asyncio.create_task(self._stream_input())
        try:
            await asyncio.sleep(0.6)
            yield self
        finally:
            input_task.cancel()
            self.pipeline.hang_up()
            await self.pipeline_task

    def create_tools(self):
        return []

    @staticmethod
    def select_persona(agent):
        return next(name for name, persona in agent.personas.items() if not (persona.grounded or persona.card))

    async def speak_text(self, text, *, recognised=True, samples=None):
        """Send audio for `text`, and return when it ends. Unless `recognised`, STT finds no words in it.

        `samples` at 16 kHz replace the generated audio.
        """
        start, words = self.now, text.split()
        samples = generate_speech(text) if samples is None else samples
        word_s = len(samples) / 16000 / len(words)
        if recognised:
            self.stt.pending_words += [
                Word(CALLER, word, start + index * word_s, start + (index + 1) * word_s)
                for index, word in enumerate(words)
            ]
        self._input_samples = soxr.resample(samples, 16000, self.sample_rate)
        await asyncio.sleep(len(words) * word_s)

    async def wait_until(self, condition, timeout_s=30):
        async with asyncio.timeout(timeout_s):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.005)

    async def wait_for_word(self, text):
        """Return when the agent starts the last word of `text`."""
        await self.wait_until(
            lambda: any(reply["text"].endswith(text) for reply in self.get_messages("reply")[-1:] if not reply["final"])
        )

    async def wait_for_replies(self, count):
        """Return the texts of all the finished replies, once there are at least `count`."""
        await self.wait_until(lambda: len(self.final_replies) >= count)
        return [message["text"] for message in self.final_replies]

    def get_messages(self, message_type):
        return [message for message in self.messages if message["type"] == message_type]

    @property
    def final_replies(self):
        return [message for message in self.get_messages("reply") if message["final"]]

    def get_output_peak(self, start, end):
        samples = self.output_samples[round(start * self.sample_rate) : round(end * self.sample_rate)]
        return np.abs(samples).max(initial=0)

    async def list_stored_tags(self):
        return [entry["type"] for entry in await self.store.list_events(self.conversation.session.id)]

    async def _stream_input(self):
        frame_length, rng = self.sample_rate // 50, np.random.default_rng(0)
        for index in itertools.count():
            await asyncio.sleep((index + 1) * 0.02 - self.now)
            frame = rng.normal(0, 10, frame_length)
            speech, self._input_samples = self._input_samples[:frame_length], self._input_samples[frame_length:]
            frame[: len(speech)] += speech
            if self._echo and (start := index * frame_length - round(self._echo[0] * self.sample_rate)) >= 0:
                echo = self.output_samples[start : start + frame_length]
                frame[: len(echo)] += echo * 10 ** (-self._echo[1] / 20)
            if self.is_input_enabled:
                self.pipeline.push_audio(frame.astype("<i2").tobytes())
