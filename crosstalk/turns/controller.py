"""The turn-taking state machine. It consumes timed events, and produces commands and its next deadline.

It has no clock and does no I/O, so live calls, tests and replay all run the same code.

    LISTENING --the endpointing delay has elapsed and the reply is ready--> SPEAKING --PlaybackFinished--> LISTENING
    SPEAKING  --speech starts--> DUCKED --speech continues--> PAUSED
    DUCKED, PAUSED --a backchannel, noise or echo--> SPEAKING
    SPEAKING, DUCKED, PAUSED --any other words (barge-in)--> LISTENING

While it is listening, each change in the user's words cancels the speculative generation and requests a prediction,
which sets the endpointing delay. The next generation is timed to be ready when that delay ends. The gap is therefore
the maximum of the delay and the providers' latency, not their sum, and an unlikely end of turn costs no LLM request.

While an operator holds the call, the user's turns are only recorded, and no reply or prompt is started.

`_apply_event` mainly records facts, and `_update_state` then acts on them. Every test of a time goes through
`_check_deadline`, which schedules a `Tick` if that time is in the future. No state can therefore wait forever.
"""

import math
from dataclasses import dataclass
from enum import Enum
from typing import assert_never

from crosstalk.text.sentences import ends_with_terminator
from crosstalk.turns import events as e
from crosstalk.turns.barge_in import is_backchannel, is_continuer
from crosstalk.turns.endpointing import (
    DICTATION_DELAY_S,
    combine_turn_cues,
    compute_endpointing_delay,
    count_request_words,
    is_closed_question,
    is_in_entity,
    is_question,
)
from crosstalk.turns.transcript import Word
from crosstalk.turns.user_turn import UserTurn
from crosstalk.turns.value_shapes import MAX_VALUE_WORDS

PAUSE_AFTER_S = 0.3  # overlapping speech that lasts longer is not a click or a cough, so playback pauses
FALSE_START_WINDOW_S = 0.5  # speech this soon after the agent started means that the user had not finished
RESUMPTION_WINDOW_S = 1.2  # words this soon after the start of a reply resume the user's turn, even "thank you"
FALSE_START_DELAY_SCALE = 1.5  # multiplies the endpointing delay after a false start, until the user turn ends
INTERRUPTION_GRACE_S = 0.7  # how long a user takes to stop speaking when the agent interrupts
TURN_TAIL_S = 1.2  # the last part of an agent turn: it is not paused, and an "okay" during it answers a question
MAX_PHRASE_GAP_S = 1.5  # "yes ... but wait" is one turn if the gap between its phrases is shorter
NOISE_TIMEOUT_S = 2.5  # overlapping voice activity that produces no word in this time is noise
FINAL_TRANSCRIPT_TIMEOUT_S = 3.5
NO_NEW_WORDS_TIMEOUT_S = 5.0  # ends the user turn even if the VAD still reports speech
STALLED_STT_TIMEOUT_S = 30.0  # replaces that timeout while STT has not yet covered the audio
WORDLESS_ACTIVITY_TIMEOUT_S = 180.0  # voice activity postpones the check-in and the goodbye by at most this much
PREDICTION_TIMEOUT_S = 0.15
MIN_UNRECOGNIZED_SPEECH_S = 0.6  # this much voice activity without words makes the agent ask again
MIN_UNRECOGNIZED_ANSWER_S = 0.2  # replaces that duration after a question that one short word may answer
ECHO_TAIL_S = 0.2  # voice activity this soon after the question may be its echo
ASK_AGAIN_AFTER_S = 2.0
SILENT_STT_TIMEOUT_S = 5.0  # replaces that delay without any result. By then a provider has reported its stall.
MAX_ASK_AGAIN_COUNT = 3  # for withdrawn words. Voice activity alone may be noise, and is asked about once.
HELD_TURN_DELAY_S = 0.8  # the silence that ends a turn which an operator answers; it affects only the transcript

# The minimum probabilities at which the agent may interrupt the user, in each mode.
POLITE_MIN_P_CHANGE = 0.8
EAGER_MIN_P_CHANGE = 0.6
EAGER_MIN_P_STOP = 0.25


class TurnState(Enum):
    """Whether the agent is listening or, during its own turn, the state of playback."""

    LISTENING = "listening"
    SPEAKING = "speaking"
    DUCKED = "ducked"
    PAUSED = "paused"


@dataclass(slots=True)
class _Generation:
    id: int
    started_at: float
    is_ready: bool = False


@dataclass(slots=True)
class _AgentTurn:
    started_at: float
    interrupts_user: bool = False
    resumable_until: float = -math.inf  # the user's words that start earlier continue the turn that this one answers
    ended_at: float = math.inf
    estimated_end: float = math.inf
    sentence: str = ""  # the latest one, up to the word being played
    sentence_start: float = 0.0
    overlap_start: float = -math.inf
    noise_count: int = 0  # consecutive overlaps that produced no words
    is_false_start: bool = False  # the user had not finished, and stopped this turn
    question: str = ""  # the agent's sentence that `answered_words` followed
    answered_words: tuple[Word, ...] = ()
    is_resumed: bool = False  # the words that stopped this turn started before `resumable_until`


class TurnController:
    """Decides when the agent starts, ducks, pauses, resumes and stops speaking during one call."""

    def __init__(self, options: e.TurnOptions | None = None) -> None:
        self.options = options or e.TurnOptions()
        self.state = TurnState.LISTENING
        self.deadline: float | None = None
        """When to send a `Tick`, unless another event comes first."""
        self._interrupt_mode = self.options.interrupt
        self._expected_kind: e.ValueKind | None = None
        self._phase: e.TakeoverPhase = "agent"
        self._user = UserTurn()
        self._agent = _AgentTurn(-math.inf, ended_at=0.0)
        self._now = 0.0
        self._commands: list[e.Command] = []
        self._revision = self._requested_revision = 0  # of the user's words
        self._prediction: e.PredictionReceived | None = None
        self._has_redundant_tail = False
        self._generation: _Generation | None = None
        self._generation_count = 0
        self._generation_latency_s = 0.6  # a moving average over this call
        self._finalized_at = -math.inf
        self._recognized_until = -math.inf  # the end of the audio that STT results cover, interim ones included
        self._is_button_pressed, self._button_changed_at = False, -math.inf
        self._played_prompts: list[e.PromptId] = []  # since the last user turn

    @property
    def user_words(self) -> tuple[Word, ...]:
        """The words of the open user turn."""
        return self._user.words

    @property
    def is_turn_resumed(self) -> bool:
        """Whether the open user turn continues the previous one, whose reply it stopped at its start."""
        return self._agent.is_resumed

    def handle_event(self, event: e.Event) -> list[e.Command]:
        """Return the commands that follow from `event`, in the order of execution, and update `deadline`."""
        self._now, self._commands, self.deadline = max(self._now, event.at), [], None
        self._apply_event(event)
        self._update_state()
        return self._commands

    def _apply_event(self, event: e.Event) -> None:
        match event:
            case e.SpeechStarted():
                self._user.start_speech(event.at)
                if self.state is TurnState.SPEAKING:
                    self._start_overlap()
            case e.SpeechStopped():
                self._user.stop_speech(event.silence_start)
            case e.TranscriptReceived():
                self._recognized_until = max(self._recognized_until, event.until)
                if self._user.add_transcript(event):
                    self._start_revision()
                if self.state is not TurnState.LISTENING and event.words:
                    self._classify_overlap(is_interim=not event.final)
            case e.PredictionReceived():
                if event.revision == self._revision:
                    self._prediction = event
            case e.GenerationReady():
                if self._generation and self._generation.id == event.generation_id:
                    self._generation.is_ready = True
                    latency_s = event.at - self._generation.started_at
                    self._generation_latency_s += (latency_s - self._generation_latency_s) / 2
            case e.AgentTurnStarted():
                self._cancel_generation()
                self._played_prompts.clear()
                if self._phase == "operator" and not self._user.is_speaking:
                    self._record_user_turn()
                self._start_agent_turn()
            case e.WordPlayed():
                self._add_played_word(event)
            case e.PlaybackFinished():
                self._end_agent_turn()
            case e.PushToTalkChanged():
                self._is_button_pressed, self._button_changed_at = event.pressed, event.at
                if event.pressed and self.state is not TurnState.LISTENING:
                    self._stop_playback("button pressed")
            case e.InterruptModeChanged():
                self._interrupt_mode = event.interrupt
            case e.ExpectedValueChanged():
                self._expected_kind = event.kind
            case e.TakeoverChanged():
                self._change_phase(event.phase)
            case e.Tick():
                pass
            case _:
                assert_never(event)

    def _update_state(self) -> None:
        user = self._user
        needs_final = not (user.is_speaking or user.is_transcript_final) and self._finalized_at < user.silence_start
        if needs_final and self._check_deadline(user.silence_start + self.options.finalize_after_s):
            self._finalized_at = self._now
            self._commands.append(e.FinalizeTranscript())
        if self.state is not TurnState.LISTENING:
            self._update_overlap()
        elif self._phase == "operator":
            self._update_held_turn()
        elif user.words and not self._drop_backchannel():
            self._update_user_turn()
        elif not self._is_button_pressed and self._phase == "agent":
            self._prompt_after_silence()

    def _check_deadline(self, deadline: float) -> bool:
        """Return whether `deadline` has been reached. If not, schedule a `Tick` for no later than that."""
        if self._now + 1e-6 >= deadline:
            return True
        self.deadline = min(self.deadline or math.inf, deadline)
        return False

    # The user's turn

    def _start_revision(self) -> None:
        """Invalidate the prediction and the speculative reply, because their input has changed."""
        self._revision += 1
        self._prediction = None
        self._cancel_generation()

    def _update_user_turn(self) -> None:
        user, words = self._user, self._user.words
        if self._requested_revision != self._revision:
            word_count = count_request_words(words)
            self._requested_revision, self._has_redundant_tail = self._revision, word_count < len(words)
            self._commands.append(e.RequestPrediction(self._revision, words[:word_count]))
        if self._is_button_pressed:
            return
        if self._check_no_new_words():
            self._start_generation()
            self._start_playback_if_ready("no more words")
        elif user.is_speaking:
            if reason := self._get_interruption_reason():
                self._start_generation(interrupts_user=True)
                self._start_playback_if_ready(reason, interrupts_user=True)
        elif self._prediction or self._check_deadline(user.changed_at + PREDICTION_TIMEOUT_S):
            self._check_end_of_turn(words)

    def _check_no_new_words(self) -> bool:
        """Return whether STT has found no new word for too long. That it is behind the call is no such finding."""
        user = self._user
        is_current = user.is_transcript_final or self._recognized_until >= user.changed_at + NO_NEW_WORDS_TIMEOUT_S - 1
        timeout_s = NO_NEW_WORDS_TIMEOUT_S if is_current else STALLED_STT_TIMEOUT_S
        return self._check_deadline(user.changed_at + timeout_s + self.options.recognition_lag_s)

    def _check_end_of_turn(self, words: tuple[Word, ...]) -> None:
        """Start the reply's generation, and then its playback, when each is due in the silence after `words`."""
        p_change = combine_turn_cues(self._prediction.p_change if self._prediction else None, self._user.p_end)
        delay_s, reason = compute_endpointing_delay(
            *self._get_whole_turn(), p_change, self.options, self._expected_kind
        )
        if self._agent.is_false_start and self.options.fixed_delay_s is None:
            delay_s *= FALSE_START_DELAY_SCALE
        if self._button_changed_at >= words[-1].start:
            delay_s, reason = 0.0, "button released"
        turn_end, is_final = self._user.speech_end + delay_s, self._check_final_transcript()
        has_all_words = is_final or self._user.is_transcript_complete
        if has_all_words and self._check_deadline(turn_end - self._generation_latency_s - 0.05):
            self._start_generation()
        if is_final and self._check_deadline(turn_end):
            self._start_playback_if_ready(reason)

    def _get_whole_turn(self) -> tuple[tuple[Word, ...], str]:
        """Return the user's words, with those before a false start, and the agent's sentence that they answer."""
        agent = self._agent
        if agent.is_resumed:
            return (*agent.answered_words[-MAX_VALUE_WORDS:], *self._user.words), agent.question
        return self._user.words, agent.sentence

    def _check_final_transcript(self) -> bool:
        """Return whether the final STT result has been received, or the wait for it has timed out."""
        user, lag_s = self._user, self.options.recognition_lag_s
        timeout_s = 2 * lag_s + 0.3 if user.is_transcript_complete else FINAL_TRANSCRIPT_TIMEOUT_S
        return user.is_transcript_final or self._check_deadline(max(user.silence_start, user.speech_end) + timeout_s)

    def _get_interruption_reason(self) -> str | None:
        """Return why the agent may interrupt the user now, or None if it may not."""
        prediction, words = self._prediction, self._user.words
        if self._interrupt_mode == "never" or not prediction:
            return None
        if self._expected_kind or is_in_entity(words, self._agent.sentence):
            return None
        if self._has_redundant_tail and prediction.p_change >= POLITE_MIN_P_CHANGE:
            return "request complete, caller trailing off"
        is_end_likely = prediction.p_change >= EAGER_MIN_P_CHANGE and prediction.p_stop >= EAGER_MIN_P_STOP
        if self._interrupt_mode == "eager" and len(words) >= 3 and is_end_likely:
            return "change predicted while the caller spoke"
        return None

    def _start_generation(self, interrupts_user: bool = False) -> None:
        if not self._generation:
            self._generation_count += 1
            self._generation = _Generation(self._generation_count, self._now)
            self._commands.append(e.StartGeneration(self._generation.id, self._user.words, interrupts_user))

    def _cancel_generation(self) -> None:
        if self._generation:
            self._commands.append(e.CancelGeneration(self._generation.id))
            self._generation = None

    def _start_playback_if_ready(self, reason: str, interrupts_user: bool = False) -> None:
        if self._generation and self._generation.is_ready:
            self._commands.append(e.StartPlayback(self._generation.id, self._user.words, reason, interrupts_user))
            self._generation = None
            answered_words, question = self._get_whole_turn()
            self._user.consume_words()
            self._played_prompts.clear()
            self._start_agent_turn(interrupts_user)
            self._agent.answered_words, self._agent.question = answered_words, question
            if not interrupts_user:
                self._agent.resumable_until = self._now + RESUMPTION_WINDOW_S
            self._update_overlap()

    def _drop_backchannel(self) -> bool:
        """Drop the user's words if they are a backchannel to the agent's last turn, unless they answer its question.

        Return whether to ignore the words for now.
        """
        words = self._user.words
        if not self._needs_no_reply(words):
            return False
        if self._user.is_speaking or not self._check_deadline(words[-1].end + MAX_PHRASE_GAP_S):
            return not self._user.is_speaking  # the words may still be the start of a turn
        self._user.consume_words()
        self._start_revision()
        return True

    def _needs_no_reply(self, words: tuple[Word, ...]) -> bool:
        """Return whether `words` are a backchannel during the agent's last turn, and not an answer to its question."""
        agent, start = self._agent, words[-1].start
        if start >= agent.ended_at or not self._is_backchannel(words):
            return False
        return not is_question(agent.sentence) or start < max(agent.sentence_start, agent.ended_at - TURN_TAIL_S - 0.3)

    def _has_unrecognized_speech(self) -> bool:
        """Return whether the user has said something since the agent's last turn for which STT has no words."""
        user, agent, prompts = self._user, self._agent, self._played_prompts
        if user.is_speaking or "goodbye" in prompts:
            return False
        expects_short_answer = bool(self._expected_kind) or is_closed_question(agent.sentence)
        has_withdrawn_words = bool(user.withdrawn_words) and not self._needs_no_reply(user.withdrawn_words)
        if has_withdrawn_words and (expects_short_answer or not user.is_noisy):
            return prompts.count("ask_again") < MAX_ASK_AGAIN_COUNT
        if prompts or user.is_noisy:
            return False
        since = max(agent.ended_at, self._button_changed_at, user.consumed_until)
        if expects_short_answer and user.measure_speech_s(since + ECHO_TAIL_S, self._now) >= MIN_UNRECOGNIZED_ANSWER_S:
            return True
        return user.measure_speech_s(since, self._now) >= MIN_UNRECOGNIZED_SPEECH_S

    def _prompt_after_silence(self) -> None:
        """Ask again after speech without words. After a long silence, check in, and later say goodbye."""
        user, options = self._user, self.options
        speech_end = max([user.silence_start, *(word.end for word in user.withdrawn_words)])
        timeout_s = FINAL_TRANSCRIPT_TIMEOUT_S if user.withdrawn_words else SILENT_STT_TIMEOUT_S
        delay_s = ASK_AGAIN_AFTER_S if user.is_transcript_final else timeout_s
        if self._has_unrecognized_speech() and self._check_deadline(speech_end + delay_s):
            self._play_prompt("ask_again")
        elif "goodbye" not in self._played_prompts:
            has_checked_in = "check_in" in self._played_prompts
            idle_since = max(self._agent.ended_at, user.changed_at, self._button_changed_at)
            voiced_until = min(
                math.inf if user.is_speaking else user.silence_start, idle_since + WORDLESS_ACTIVITY_TIMEOUT_S
            )
            timeout_s = options.hang_up_after_s if has_checked_in else options.check_in_after_s
            if self._check_deadline(max(idle_since, voiced_until) + timeout_s):
                self._play_prompt("goodbye" if has_checked_in else "check_in")

    def _play_prompt(self, prompt_id: e.PromptId) -> None:
        self._played_prompts.append(prompt_id)
        self._commands.append(e.PlayPrompt(prompt_id))
        self._start_agent_turn()

    # Takeover

    def _change_phase(self, phase: e.TakeoverPhase) -> None:
        if self._phase == "operator" and phase != "operator" and not self._user.is_speaking:
            self._record_user_turn()
        self._phase, self._user.withdrawn_words = phase, ()
        self._played_prompts.clear()
        if phase == "operator":
            self._cancel_generation()
            if self.state is not TurnState.LISTENING:
                self._stop_playback("operator")
        elif self.state is TurnState.LISTENING and not self._user.words:
            self._agent.ended_at = self._now  # the silence so far does not count towards a check-in

    def _update_held_turn(self) -> None:
        user = self._user
        if not user.words or self._is_button_pressed:
            return
        delay_s = DICTATION_DELAY_S if is_in_entity(user.words, "") else HELD_TURN_DELAY_S
        has_paused = not user.is_speaking and self._check_deadline(user.speech_end + delay_s)
        if (has_paused and self._check_final_transcript()) or self._check_no_new_words():
            self._record_user_turn()

    def _record_user_turn(self) -> None:
        if words := self._user.words:
            self._commands.append(e.RecordUserTurn(words))
            self._user.consume_words()

    # The agent's turn

    def _start_agent_turn(self, interrupts_user: bool = False) -> None:
        self.state, self._agent = TurnState.SPEAKING, _AgentTurn(self._now, interrupts_user)
        self._user.withdrawn_words = ()

    def _end_agent_turn(self) -> None:
        if self.state is not TurnState.LISTENING:
            self.state, self._agent.ended_at = TurnState.LISTENING, self._now
            self._start_revision()  # the context of the user's words now includes this agent turn

    def _add_played_word(self, event: e.WordPlayed) -> None:
        agent, word = self._agent, event.word
        self._user.echo_filter.add_played_word(word)
        if not agent.sentence or ends_with_terminator(agent.sentence):
            agent.sentence, agent.sentence_start = "", word.start
        agent.sentence = f"{agent.sentence[-200:]}{' ' if word.text.isascii() else ''}{word.text}"
        agent.estimated_end = math.inf if event.remaining_s is None else word.end + event.remaining_s

    def _start_overlap(self) -> None:
        """Duck playback for a possible barge-in, or pause it at once if the user had probably not finished."""
        agent = self._agent
        if agent.interrupts_user and self._now < agent.started_at + INTERRUPTION_GRACE_S:
            return
        agent.overlap_start = self._now
        is_early = self._now < max(agent.started_at + FALSE_START_WINDOW_S, agent.resumable_until)
        is_false_start = is_early and agent.noise_count == 0
        self.state = TurnState.PAUSED if is_false_start or agent.interrupts_user else TurnState.DUCKED
        self._commands.append(e.PausePlayback(clear_audio=True) if self.state is TurnState.PAUSED else e.DuckPlayback())

    def _update_overlap(self) -> None:
        """Pause playback while overlapping speech continues, and resume it if that speech ends without a barge-in."""
        agent, user = self._agent, self._user
        if self.state is TurnState.SPEAKING:
            user_continues = agent.interrupts_user and user.is_speaking and agent.overlap_start < agent.started_at
            if not (user_continues and self._check_deadline(agent.started_at + INTERRUPTION_GRACE_S)):
                return
            self._start_overlap()
        is_hanging_up = "goodbye" in self._played_prompts  # the goodbye waits for the words, however late STT is
        awaits_final = self._finalized_at > user.silence_start and not (user.is_speaking or is_hanging_up)
        # A reply that the user's words may have made stale waits longer for them.
        timeout_s = self.options.recognition_lag_s + (0.6 if agent.overlap_start < agent.resumable_until else 0.1)
        has_ended = user.is_transcript_final or (awaits_final and self._check_deadline(self._finalized_at + timeout_s))
        noise_timeout_s = STALLED_STT_TIMEOUT_S if is_hanging_up else NOISE_TIMEOUT_S
        if has_ended or self._check_deadline(max(agent.overlap_start, user.changed_at) + noise_timeout_s):
            self._resume_playback()
        elif self.state is TurnState.DUCKED and user.is_speaking:
            # The agent finishes its last words, and repeated noises do not pause it again and again.
            is_in_tail = agent.estimated_end <= agent.overlap_start + TURN_TAIL_S and not is_hanging_up
            may_pause = not is_in_tail and agent.noise_count < 2
            if may_pause and self._check_deadline(agent.overlap_start + PAUSE_AFTER_S):
                self.state = TurnState.PAUSED
                self._commands.append(e.PausePlayback())

    def _resume_playback(self) -> None:
        agent = self._agent
        has_words = self._user.changed_at >= agent.overlap_start
        agent.noise_count = 0 if has_words else agent.noise_count + 1
        self.state = TurnState.SPEAKING
        self._commands.append(e.ResumePlayback("backchannel" if has_words else "no words"))

    def _classify_overlap(self, is_interim: bool) -> None:
        """Stop playback if the user's words are a barge-in and not a backchannel."""
        words = self._user.words
        # Backchannels do not accumulate: each is dropped once a later phrase has started.
        phrase_starts = [i for i in range(1, len(words)) if words[i].start - words[i - 1].end > MAX_PHRASE_GAP_S]
        if phrase_starts and self._is_backchannel(words[: phrase_starts[-1]]):
            self._user.consume_words(phrase_starts[-1])
            words = self._user.words
        if self._user.changed_at >= self._agent.started_at and not self._is_backchannel(words, is_interim):
            self._stop_playback("interruption")

    def _is_backchannel(self, words: tuple[Word, ...], is_interim: bool = False) -> bool:
        """Return whether `words` are a backchannel, ignoring those in the grace period of an agent interruption."""
        if words:
            # STT may report a start that is too early, so the VAD's onset applies if it is inside the first word.
            onset = self._agent.overlap_start
            start = onset if words[0].start < onset < words[0].end else words[0].start
            if start < self._agent.resumable_until:
                # Before that time, the user has heard nothing to acknowledge.
                return is_continuer(words) and start >= self._agent.started_at + FALSE_START_WINDOW_S
            if not self._agent.interrupts_user and words[-1].end < self._agent.started_at <= self._user.changed_at:
                return False  # STT was late, and the words precede the prompt that they seem to overlap
        if self._agent.interrupts_user:
            words = tuple(word for word in words if word.start > self._agent.started_at + INTERRUPTION_GRACE_S)
        return is_backchannel(words, is_interim=is_interim)

    def _stop_playback(self, reason: str) -> None:
        agent = self._agent
        agent.is_false_start = agent.started_at <= agent.overlap_start < agent.started_at + FALSE_START_WINDOW_S
        starts = [agent.overlap_start, *(word.start for word in self._user.words[:1])]
        agent.is_resumed = any(-math.inf < start < agent.resumable_until for start in starts)
        self._commands.append(e.StopPlayback(reason))
        self._end_agent_turn()
