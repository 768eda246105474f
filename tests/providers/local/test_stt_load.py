"""The local STT stream and the turn controller on an overloaded machine, simulated on the audio clock."""

import asyncio
from itertools import groupby

import numpy as np

from crosstalk.providers.local import scheduler
from crosstalk.providers.local.scheduler import Priority
from crosstalk.providers.local.stt.clip import ClipWord
from crosstalk.providers.local.stt.stream import LocalListening
from crosstalk.tasks import run_in_background
from crosstalk.turns import events as e
from crosstalk.turns.controller import TurnController
from crosstalk.voice.speech import FRAME_BYTES, FRAME_S

FRAME_SAMPLES = FRAME_BYTES // 2
WORD_FRAMES, DIP_FRAMES = 24, 6
WORD_COUNT = 1000  # ten minutes


class CountingModel:
    """Transcribes each run of a constant, positive sample value as that number."""

    def transcribe_clip(self, clip, *_):
        words, start_s = [], 0.0
        for value, run in groupby(np.rint(clip.samples[::FRAME_SAMPLES] * 32768)):
            end_s = start_s + len(list(run)) * FRAME_S
            if value and start_s > clip.context_s - FRAME_S / 2:
                words.append(ClipWord(f"w{value:.0f}", (), start_s, end_s))
            start_s = end_s
        return words


class LoadedCall:
    """A call in which a decode takes `DECODE_S`, and one of interim priority never gets a core."""

    DECODE_S = 4.0

    def __init__(self):
        self.listening, self.controller = LocalListening(CountingModel(), "en"), TurnController()
        self.now, self.commands, self.max_lag_s = 0.0, [], 0.0
        self._due_at, self._is_due = np.inf, asyncio.Event()

    async def run_job(self, priority, job):
        self._due_at = np.inf if priority is Priority.INTERIM_STT else self.now + self.DECODE_S
        self._is_due.clear()
        await self._is_due.wait()
        return job()

    async def read_results(self):
        async for result in self.listening.results():
            self.max_lag_s = max(self.max_lag_s, self.now - result.until)
            self.dispatch_event(e.TranscriptReceived(self.now, result.words, result.final, result.until))

    def dispatch_event(self, event):
        self.commands += (commands := self.controller.handle_event(event))
        if e.FinalizeTranscript() in commands:
            self.listening.finalize()

    async def push_frames(self, value, frame_count):
        for _ in range(frame_count):
            self.now += FRAME_S
            self.listening.hear(np.full(FRAME_SAMPLES, value, "<i2").tobytes(), voiced=value > 0)
            if self.now >= (self.controller.deadline or np.inf):
                self.dispatch_event(e.Tick(self.now))
        if self.now >= self._due_at:
            self._is_due.set()
        for _ in range(3):  # the decode ends, its result is read, and the next decode starts
            await asyncio.sleep(0)


async def test_ten_minute_monologue_is_transcribed_whole_and_never_interrupted(monkeypatch):
    call = LoadedCall()
    monkeypatch.setattr(scheduler, "run_job", call.run_job)
    async with run_in_background(call.read_results()):
        for number in range(1, WORD_COUNT + 1):
            call.dispatch_event(e.SpeechStarted(call.now))
            await call.push_frames(number, WORD_FRAMES)
            call.dispatch_event(e.SpeechStopped(call.now, call.now))
            await call.push_frames(0, DIP_FRAMES)
        assert not [command for command in call.commands if isinstance(command, e.PlayPrompt | e.StartGeneration)]
        for _ in range(20):
            await call.push_frames(0, 25)
    assert [word.text for word in call.controller.user_words] == [f"w{n}" for n in range(1, WORD_COUNT + 1)]
    assert call.max_lag_s < 3 * call.DECODE_S
