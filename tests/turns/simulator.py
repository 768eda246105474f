"""Runs a turn controller on a scripted timeline, with providers of constant latency, and records its commands."""

import heapq
import itertools

from crosstalk.turns import events as e
from crosstalk.turns.controller import TurnController
from crosstalk.turns.transcript import AGENT, CALLER, Word, join_words

WORD_S = 0.3
LONG_REPLY = " ".join(["The parcel left our warehouse on Monday and should reach you by Friday morning."] * 3)


class TurnSimulator:
    """The `add_*` methods schedule events, and `run_until` delivers them.

    `p_changes` maps a turn's last words to its speaker-change probability, or to None for no prediction. Any other
    turn is predicted to be complete. `options` are those of `TurnOptions`.
    """

    def __init__(self, p_changes=None, reply="It is on its way.", generation_s=0.5, stt_lag_s=0.15, **options):
        self.controller = TurnController(e.TurnOptions(recognition_lag_s=stt_lag_s, **options))
        self.generation_s, self.stt_lag_s = generation_s, stt_lag_s
        self.events, self.timed_commands = [], []
        self._p_changes, self._reply = p_changes or {}, reply
        self._now = 0.0
        self._queue, self._sequence = [], itertools.count()
        self._unplayed_words, self._playback_id = [], 0
        self.add_event(e.Tick(0))

    def add_event(self, event):
        self._schedule_action(event.at, lambda: self._dispatch_event(event))

    def add_voice_activity(self, start, duration_s):
        self.add_event(e.SpeechStarted(start + 0.04))
        self.add_event(e.SpeechStopped(start + duration_s + 0.06, start + duration_s))

    def add_noise(self, start, duration_s):
        """Schedule voice activity whose final STT result is empty."""
        self.add_voice_activity(start, duration_s)
        until = start + duration_s + 0.1
        self.add_event(e.TranscriptReceived(until + self.stt_lag_s, (), True, until))

    def add_user_speech(self, start, text, *, voiced=True, late_s=0.0, interims=False, speaker=CALLER, noisy=False):
        """Schedule the VAD and STT events of `text`, and return the time at which its last word ends."""
        words = [Word(speaker, w, start + i * WORD_S, start + (i + 1) * WORD_S) for i, w in enumerate(text.split())]
        end = words[-1].end
        if voiced:
            self.add_voice_activity(start, end - start)
        for count, word in enumerate(words if interims else [], 1):
            at = word.end + self.stt_lag_s - 0.01
            self.add_event(e.TranscriptReceived(at, tuple(words[:count]), False, word.end, noisy))
        self.add_event(e.TranscriptReceived(end + self.stt_lag_s + late_s, tuple(words), True, end, noisy))
        return end

    def add_agent_speech(self, start, text=LONG_REPLY):
        """Schedule an agent turn, and return the time at which it ends unless it is paused."""
        self.add_event(e.AgentTurnStarted(start))
        self._schedule_action(start, lambda: self._play_words(text.split()))
        return start + len(text.split()) * WORD_S

    def run_until(self, end=15.0):
        """Deliver the events and ticks up to the time `end`, and return this simulator."""
        while True:
            next_time = min(self._queue[0][0] if self._queue else end + 1, self.controller.deadline or end + 1)
            if next_time > end:
                return self
            self._now = max(self._now, next_time)
            if self._queue and self._queue[0][0] <= next_time:
                heapq.heappop(self._queue)[2]()
            else:
                self._dispatch_event(e.Tick(self._now))

    def get_times(self, command_type):
        return [at for at, command in self.timed_commands if isinstance(command, command_type)]

    def get_commands(self, command_type):
        return [command for _, command in self.timed_commands if isinstance(command, command_type)]

    @property
    def user_turns(self):
        """The text of each user turn that got a reply."""
        return [join_words(command.words) for command in self.get_commands(e.StartPlayback)]

    def _schedule_action(self, at, action):
        heapq.heappush(self._queue, (at, next(self._sequence), action))

    def _dispatch_event(self, event):
        self.events.append(event)
        for command in self.controller.handle_event(event):
            self.timed_commands.append((self._now, command))
            match command:
                case e.RequestPrediction(revision, words):
                    p_change = next((p for end, p in self._p_changes.items() if join_words(words).endswith(end)), 1.0)
                    if p_change is not None:
                        self.add_event(e.PredictionReceived(self._now, revision, p_change, 0.5))
                case e.StartGeneration(generation_id):
                    self.add_event(e.GenerationReady(self._now + self.generation_s, generation_id))
                case e.StartPlayback():
                    self._play_words(self._reply.split())
                case e.PlayPrompt():
                    self._play_words(["Hello?"])
                case e.PausePlayback() | e.StopPlayback():
                    self._playback_id += 1
                case e.ResumePlayback():
                    self._play_words(self._unplayed_words)

    def _play_words(self, texts):
        self._playback_id += 1
        playback_id, self._unplayed_words = self._playback_id, texts

        def play_next_word():
            if playback_id != self._playback_id:
                return
            if not self._unplayed_words:
                self._dispatch_event(e.PlaybackFinished(self._now))
                return
            text, *self._unplayed_words = self._unplayed_words
            word = Word(AGENT, text, self._now, self._now + WORD_S)
            self._schedule_action(word.end, play_next_word)
            self._dispatch_event(e.WordPlayed(self._now, word, len(self._unplayed_words) * WORD_S))

        self._schedule_action(self._now, play_next_word)
