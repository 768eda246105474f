"""Simulates the agent in a recorded conversation, and compares its decisions with the recorded turns.

The recorded speakers cannot react to the agent, so each turn is simulated independently, with a new turn controller on
a virtual clock. The agent listens to the other speakers' turns, and the last of them is followed by silence until it
responds. It plays the turns of its `seat` as recorded, overlapped by the recorded backchannels and barge-ins. Without a
seat, it does both for every turn.
"""

import heapq
import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, groupby

from crosstalk.config.sections import ReplaySettings
from crosstalk.replay.conversation import Conversation
from crosstalk.replay.decisions import MAX_QUOTED_WORDS, Action, Decision, Verdict
from crosstalk.replay.segmentation import SpeechRun, Turn, is_pause
from crosstalk.turns import events as e
from crosstalk.turns.controller import TurnController
from crosstalk.turns.events import TurnOptions
from crosstalk.turns.prediction import Prediction
from crosstalk.turns.transcript import AGENT, Word, join_words

VAD_STOP_DELAY_S = 0.1  # the silence that a live call's VAD needs to report the end of speech
WORDS_PER_FINAL_RESULT = 8  # streaming STT finalizes its words every few seconds, even without a pause
MAX_STT_BATCH_S = 2.0

TimedCommand = tuple[float, e.Command]
SimulatorInput = e.Event | tuple[Word, ...]
"""A controller event, or the words that have just ended."""


def build_user_inputs(words: Sequence[Word], per_word: bool) -> list[tuple[float, SimulatorInput]]:
    """Return the timed output of an ideal VAD and STT for `words`. Words are batched unless `per_word` is set."""
    inputs: list[tuple[float, SimulatorInput]] = []
    speech_end = -math.inf
    for word in sorted(words, key=lambda word: word.start):
        if word.start > speech_end + VAD_STOP_DELAY_S:
            if inputs:
                inputs.append(
                    (speech_end + VAD_STOP_DELAY_S, e.SpeechStopped(speech_end + VAD_STOP_DELAY_S, speech_end))
                )
            inputs.append((word.start, e.SpeechStarted(word.start)))
        speech_end = max(speech_end, word.end)
    inputs.append((speech_end + VAD_STOP_DELAY_S, e.SpeechStopped(speech_end + VAD_STOP_DELAY_S, speech_end)))
    words_by_end = sorted(words, key=lambda word: word.end)
    batch: list[Word] = []
    for word, next_word in zip(words_by_end, [*words_by_end[1:], None], strict=True):
        batch.append(word)
        if (
            per_word
            or not next_word
            or next_word.start > word.end + VAD_STOP_DELAY_S
            or next_word.end > batch[0].start + MAX_STT_BATCH_S
        ):
            inputs.append((word.end, tuple(batch)))
            batch = []
    return inputs


def build_agent_inputs(words: Sequence[Word], start: float, end: float) -> list[tuple[float, SimulatorInput]]:
    """Return the timed playback events of an agent turn that speaks `words` from `start` to `end`."""
    played = [
        (word.start, e.WordPlayed(word.start, replace(word, speaker=AGENT), max(0.0, end - word.end)))
        for word in words
        if word.text and start <= word.start < end
    ]
    return [(start, e.AgentTurnStarted(start)), *played, (end, e.PlaybackFinished(end))]


class Simulator:
    """Drives one turn controller on a virtual clock, in place of the providers of a live call.

    Playback that the controller starts finishes immediately, because the recorded speakers cannot react to it.
    """

    def __init__(self, options: TurnOptions, predictions: Mapping[Word, Prediction], latency_s: float) -> None:
        # Disable the idle check-in: a recorded silence does not mean that the user has left.
        self._controller = TurnController(replace(options, check_in_after_s=1e9, recognition_lag_s=0.0))
        self._predictions, self._latency_s = predictions, latency_s
        self._queue: list[tuple[float, int, SimulatorInput]] = []
        self._sequence = count()
        self._interim: tuple[Word, ...] = ()

    def run_until(self, inputs: Iterable[tuple[float, SimulatorInput]], until: float) -> Iterator[TimedCommand]:
        """Yield the controller's commands before the time `until`. Inputs with equal times keep their order."""
        for at, item in inputs:
            self._schedule_input(at, item)
        while True:
            at, deadline = self._queue[0][0] if self._queue else math.inf, self._controller.deadline
            if deadline is not None and deadline < min(at, until):
                event: e.Event = e.Tick(deadline)
            elif at < until:
                item = heapq.heappop(self._queue)[2]
                event = self._build_transcript_event(at, item) if isinstance(item, tuple) else item
            else:
                return
            for command in self._controller.handle_event(event):
                self._execute_command(event.at, command)
                yield event.at, command

    def _schedule_input(self, at: float, item: SimulatorInput) -> None:
        heapq.heappush(self._queue, (at, next(self._sequence), item))

    def _build_transcript_event(self, at: float, new_words: tuple[Word, ...]) -> e.TranscriptReceived:
        words = self._interim + new_words
        final = not new_words or len(words) >= WORDS_PER_FINAL_RESULT
        self._interim = () if final else words
        return e.TranscriptReceived(at, words, final, at)

    def _execute_command(self, at: float, command: e.Command) -> None:
        match command:
            case e.FinalizeTranscript():
                self._schedule_input(at, ())
            case e.RequestPrediction(revision, words) if prediction := self._predictions.get(words[-1]):
                self._schedule_input(at, e.PredictionReceived(at, revision, prediction.p_change, prediction.p_stop))
            case e.StartGeneration(generation_id):
                self._schedule_input(at + self._latency_s, e.GenerationReady(at + self._latency_s, generation_id))
            case e.StartPlayback() | e.PlayPrompt():
                self._schedule_input(at, e.PlaybackFinished(at))


MAX_SEGMENT_WORDS = 300  # the controller keeps the whole user turn, so long turns are split to keep run time linear
CONTEXT_WORDS = 30
TRAILING_SILENCE_S = 60.0  # longer than any endpointing delay


@dataclass(frozen=True, slots=True)
class ConversationSimulation:
    """The simulation of one policy on one conversation."""

    conversation: Conversation
    turns: Sequence[Turn]
    seat: str | None
    settings: ReplaySettings
    options: TurnOptions
    predictions: Mapping[Word, Prediction]

    def simulate_decisions(self) -> list[Decision]:
        """Return all endpointing and barge-in decisions, sorted by time."""
        return sorted([*self.simulate_listening(), *self.simulate_speaking()], key=lambda decision: decision.at)

    def simulate_listening(self) -> Iterator[Decision]:
        """Yield the endpointing decisions: whether the agent speaks or waits in each silence."""
        turns = self.turns
        user_turn_indexes = [index for index, turn in enumerate(turns) if turn.speaker != self.seat]
        # With a seat, consecutive turns of other speakers form one group, because the agent's turn is not next.
        for _, pairs in groupby(enumerate(user_turn_indexes), lambda pair: pair[1] - pair[0] if self.seat else pair[1]):
            turn_indexes = [index for _, index in pairs]
            first, after = turn_indexes[0], turn_indexes[-1] + 1
            runs = [run for turn in turns[first:after] for run in turn.runs]
            starts = self._simulate_speech_starts(runs, turns[first - 1].runs[-1] if first else None)
            yield from self._classify_silences(runs, starts, turns[after].start if after < len(turns) else None)

    def simulate_speaking(self) -> Iterator[Decision]:
        """Yield the barge-in decisions: whether the agent continues or stops at each overlap."""
        if self.conversation.is_wordless:
            return
        for turn, next_turn in zip(self.turns, [*self.turns[1:], None], strict=True):
            if self.seat in (None, turn.speaker):
                barge_in_runs = next_turn.runs[:1] if next_turn and next_turn.start < turn.end else []
                agent_words = self._get_words(turn.runs)
                starts = [word.start for word in agent_words]
                for run in turn.background_runs + barge_in_runs:
                    context_words = agent_words[
                        max(0, bisect_left(starts, run.start) - CONTEXT_WORDS) : bisect_left(starts, run.end)
                    ]
                    if run.start < turn.end and (decision := self._simulate_overlap(turn, context_words, run)):
                        yield decision

    def _get_words(self, runs: Sequence[SpeechRun]) -> list[Word]:
        return [self.conversation.words[index] for run in runs for index in run.words]

    def _simulate_speech_starts(
        self, runs: Sequence[SpeechRun], previous_run: SpeechRun | None
    ) -> list[tuple[float, str]]:
        """Return the time and reason of each start of agent speech while the controller receives `runs`."""
        words = sorted(self._get_words(runs), key=lambda word: word.start)
        segment_size, predictions, context = MAX_SEGMENT_WORDS, self.predictions, []
        if not words[0].text:  # the controller responds only to words, so each run becomes one placeholder word
            words, segment_size = [Word(run.speaker, "speech", run.start, run.end) for run in runs], 1
            known = (
                (word, self.predictions.get(self._get_last_word(run))) for word, run in zip(words, runs, strict=True)
            )
            predictions = {word: prediction for word, prediction in known if prediction}
        elif previous_run:
            agent_words = [self.conversation.words[index] for index in previous_run.words[-CONTEXT_WORDS:]]
            context = build_agent_inputs(
                agent_words, agent_words[0].start, max(agent_words[0].start, min(previous_run.end, words[0].start))
            )
        starts = []
        for offset in range(0, len(words), segment_size):
            inputs = build_user_inputs(
                words[offset : offset + segment_size], per_word=self.options.interrupt != "never"
            )
            until = (
                words[offset + segment_size].start
                if offset + segment_size < len(words)
                else runs[-1].end + TRAILING_SILENCE_S
            )
            simulator = Simulator(self.options, predictions, self.settings.latency_s)
            for start_time, command in simulator.run_until(inputs if offset else context + inputs, until):
                if isinstance(command, e.StartPlayback):
                    starts.append((start_time, command.reason))
                elif isinstance(command, e.PlayPrompt):
                    starts.append((start_time, "no words made out, so it asks again"))
        return starts

    def _classify_silences(
        self, runs: Sequence[SpeechRun], starts: list[tuple[float, str]], reply_start: float | None
    ) -> Iterator[Decision]:
        """Yield a decision for each of `starts`, and for each pause in `runs` in which the agent stayed silent.

        `reply_start` is the recorded start time of the turn after `runs`, or None if there is none.
        """
        pending = starts[::-1]
        for run, next_run in zip(runs, [*runs[1:], None], strict=True):
            while pending and pending[-1][0] < run.end:
                at, reason = pending.pop()
                yield replace(self._build_decision(at, "speak", "talked_over", reason, run, at), since=at)
            next_start = next_run.start if next_run else reply_start
            silence_s = -math.inf if next_start is None else round(next_start - run.end, 6)
            is_scored_pause = is_pause(silence_s, self.settings)
            if pending and (not next_run or pending[-1][0] < next_run.start):
                at, reason = pending.pop()
                verdict: Verdict = "answered" if not next_run else "cut_in" if is_scored_pause else "talked_over"
                decision = self._build_decision(at, "speak", verdict, reason, run)
            elif not next_run:
                decision = self._build_decision(run.end, "wait", "missed", "not taken for a turn", run)
            elif is_scored_pause:
                reason = f"still waiting when {next_run.speaker} spoke, after {silence_s:.2f} s"
                decision = self._build_decision(next_run.start, "wait", "held", reason, run)
            else:
                continue
            yield replace(decision, pause_s=silence_s, change=not next_run) if is_scored_pause else decision

    def _simulate_overlap(self, turn: Turn, context_words: Sequence[Word], run: SpeechRun) -> Decision | None:
        """Return the decision on `run`, which overlaps the agent's `turn`, or None if no decision was needed."""
        user_words = self._get_words([run])[:MAX_SEGMENT_WORDS]
        inputs = build_agent_inputs(context_words, turn.start, turn.end) + build_user_inputs(user_words, per_word=True)
        for at, command in Simulator(self.options, self.predictions, self.settings.latency_s).run_until(
            inputs, turn.end
        ):
            if isinstance(command, e.StopPlayback):
                decision = self._build_decision(
                    at, "stop", "mistaken" if run.backchannel else "yielded", command.reason, run, at
                )
                return replace(decision, since=run.start, p_change=None)
        if run.end > turn.end and not run.backchannel:
            return None  # the agent finished before a decision was needed
        verdict: Verdict = "survived" if run.backchannel else "ignored"
        decision = self._build_decision(min(run.end, turn.end), "go_on", verdict, "not taken for an interruption", run)
        return replace(decision, since=run.start, p_change=None)

    def _get_last_word(self, run: SpeechRun) -> Word:
        return self.conversation.words[run.words[-1]]

    def _build_decision(
        self, at: float, action: Action, verdict: Verdict, reason: str, run: SpeechRun, cutoff_time: float = math.inf
    ) -> Decision:
        words = self.conversation.words
        count = max(1, bisect_left(run.words, cutoff_time + 1e-6, key=lambda index: words[index].end))
        quoted = [words[index] for index in run.words[max(0, count - MAX_QUOTED_WORDS) : count]]
        prediction = self.predictions.get(quoted[-1])
        return Decision(
            round(at, 6),
            action,
            verdict,
            reason,
            run.speaker,
            join_words(quoted).strip(),
            since=run.end,
            p_change=prediction.p_change if prediction else None,
            estimated=quoted[-1] in self.conversation.estimated,
        )
