"""Runs policies over input files and collects the results."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from crosstalk.config import Settings, load_settings
from crosstalk.errors import BadInputError, CrosstalkError
from crosstalk.replay.conversation import Conversation, Source, group_paths, join_sources
from crosstalk.replay.event_log import compute_live_decisions
from crosstalk.replay.policies import SILENCE, LoadedPolicy, Policy, open_policy
from crosstalk.replay.readers import read_transcript
from crosstalk.replay.readers.base import normalize_language_code
from crosstalk.replay.readers.recording import is_recording, read_recording
from crosstalk.replay.results import FileResult, Outcome, Replayed, summarize_results
from crosstalk.replay.segmentation import segment_turns
from crosstalk.replay.simulation import ConversationSimulation
from crosstalk.replay.study import Study
from crosstalk.replay.writers.formatting import sanitize_line
from crosstalk.turns.transcript import AGENT

DEFAULT_POLICIES = ("default", SILENCE)
SWEEP_DELAYS_S = (0.2, 0.35, 0.5, 0.7, 1.0, 1.3, 1.6, 2.0, 2.5)
SWEEP_DELAY_SCALES = (0.15, 0.25, 0.35, 0.45, 0.6, 0.75, 1.0, 1.3, 1.8)

FilePath = str | PathLike[str]


@dataclass(frozen=True, slots=True)
class ReplayOptions:
    """The options of one replay run. `replay` documents each field."""

    seat: str | None = None
    policies: Sequence[str | Policy] = DEFAULT_POLICIES
    sweep: bool = False
    join: bool = False
    audio: Sequence[Path] = ()
    language: str | None = None
    directory: Path = Path()
    """The base directory of the input paths. File names in the results are relative to it."""


class ReplayRunner:
    """Replays files with policies that are loaded once. It blocks the event loop, so run it on a dedicated loop."""

    def __init__(
        self, options: ReplayOptions, settings: Settings, policies: list[LoadedPolicy], silence_policy: LoadedPolicy
    ) -> None:
        self._options, self._settings = options, settings
        self._policies, self._silence_policy = policies, silence_policy
        self._files: list[FileResult] = []
        self._failures: list[str] = []

    async def run(
        self, paths: Sequence[Path], on_progress: Callable[[float], None] = lambda fraction: None
    ) -> AsyncIterator[FileResult | CrosstalkError]:
        """Yield the result or the error of each file as it finishes. `on_progress` receives the completed fraction."""
        groups = group_paths(paths) if self._options.join else [[path] for path in paths]
        if self._options.join and len(groups) == len(paths):  # no file names match, so all files form one conversation
            groups = [list(paths)]
        if self._options.audio and len(groups) > 1:
            raise BadInputError("--audio requires a single conversation: pass one file, or use --join")
        for index, files in enumerate(groups):
            try:
                source = join_sources([await self._read_source(path) for path in files])
                result = await self._replay_source(source, _scale_progress(on_progress, index, len(groups)))
            except CrosstalkError as error:
                self._failures.append(str(error))
                yield error
            else:
                self._files.append(result)
                yield result
            on_progress((index + 1) / len(groups))

    def build_study(self) -> Study:
        """Return the results of all files replayed so far, with pooled scores."""
        conversations = [item for file in self._files for item in file.conversations]
        is_single_file = len(self._files) == 1
        pooled = (
            self._files[0].summary
            if is_single_file
            else summarize_results(conversations, self._settings.replay.resamples)
        )
        return Study(tuple(self._files), pooled, tuple(self._failures))

    async def _read_source(self, path: Path) -> Source:
        file, language = self._options.directory / path, normalize_language_code(self._options.language or "en")
        try:
            if is_recording(path):
                return await read_recording(file, str(path), language, self._settings)
            return read_transcript(file, str(path))
        except CrosstalkError as error:
            raise BadInputError(sanitize_line(f"{path}: {error!s:.300}")) from None

    async def _replay_source(self, source: Source, on_progress: Callable[[float], None]) -> FileResult:
        options, notes, replayed = self._options, list(source.notes), list[Replayed]()
        try:
            seats = _resolve_seats(source, options.seat)
            for index, (conversation, seat) in enumerate(seats):
                audio = tuple(options.directory / path for path in options.audio) or conversation.audio
                language = normalize_language_code(options.language or conversation.language)
                conversation = replace(conversation, audio=audio, language=language)
                replayed.append(
                    await self._replay_conversation(
                        conversation, seat, notes, _scale_progress(on_progress, index, len(seats))
                    )
                )
        except CrosstalkError as error:
            raise BadInputError(sanitize_line(f"{source.name}: {error}")) from error.__cause__
        summary = summarize_results(replayed, self._settings.replay.resamples)
        return FileResult(source, tuple(replayed), summary, tuple(dict.fromkeys(notes)))

    async def _replay_conversation(
        self, conversation: Conversation, seat: str | None, notes: list[str], on_progress: Callable[[float], None]
    ) -> Replayed:
        settings, policies = self._settings.replay, self._policies
        if conversation.is_wordless:
            notes.append("The file has no words, so there is no prediction from words: silence alone is the baseline.")
            policies = [item for item in policies if not item.needs_words] or [self._silence_policy]
        turns, outcomes = segment_turns(conversation, settings), {}
        for index, policy in enumerate(policies):
            predictions = await policy.predict(conversation)
            if policy.needs_words and not predictions:
                notes.append(f'The predictor was not made for "{conversation.language}", so it uses a safe wait.')
            on_progress((index + 0.5) / len(policies))
            simulation = ConversationSimulation(conversation, turns, seat, settings, policy.options, predictions)
            probabilities = tuple(
                item.p_change if (item := predictions.get(word)) else None for word in conversation.words
            )
            swept = {setting: tuple(other.simulate_listening()) for setting, other in self._generate_sweep(simulation)}
            outcomes[policy.name] = Outcome(
                probabilities, tuple(simulation.simulate_decisions()), swept, policy.trained_on
            )
            on_progress((index + 1) / len(policies))
        live = compute_live_decisions(conversation.event_log, conversation.call_starts)
        return Replayed(conversation, turns, seat, outcomes, tuple(live))

    def _generate_sweep(
        self, simulation: ConversationSimulation
    ) -> Iterable[tuple[tuple[str, float], ConversationSimulation]]:
        """Yield each sweep setting as (name, value), with a copy of `simulation` that uses it."""
        if not self._options.sweep:
            return
        turn_options = replace(simulation.options, interrupt="never")  # the sweep measures endpointing only
        if turn_options.fixed_delay_s is None:
            for delay_scale in SWEEP_DELAY_SCALES:
                yield (
                    ("patience", delay_scale),
                    replace(simulation, options=replace(turn_options, delay_scale=delay_scale)),
                )
        else:
            for wait_s in SWEEP_DELAYS_S:
                yield ("wait_s", wait_s), replace(simulation, options=replace(turn_options, fixed_delay_s=wait_s))


def _scale_progress(on_progress: Callable[[float], None], index: int, part_count: int) -> Callable[[float], None]:
    """Return a callback that maps the progress of part `index` of `part_count` to overall progress."""
    return lambda fraction: on_progress((index + fraction) / part_count)


def _resolve_seats(source: Source, seat: str | None) -> list[tuple[Conversation, str | None]]:
    """Return each conversation that contains the speaker `seat`, with that speaker's label in it.

    If `seat` is None, return all conversations; in a stored call, the agent then replaces the recorded agent. Raises
    `BadInputError` if no conversation contains the speaker.
    """
    if seat is None:
        return [
            (conversation, AGENT if conversation.event_log and AGENT in conversation.speakers else None)
            for conversation in source.conversations
        ]
    matches: list[tuple[Conversation, str | None]] = []
    for conversation in source.conversations:
        candidates = [speaker for speaker in conversation.speakers if speaker.casefold() == seat.casefold()]
        if candidates:
            matches.append((conversation, seat if seat in candidates else candidates[0]))
    if not matches:
        speakers = dict.fromkeys(speaker for conversation in source.conversations for speaker in conversation.speakers)
        raise BadInputError(f"--as {seat}: no such speaker; it has {', '.join(list(speakers)[:20])}")
    return matches


@asynccontextmanager
async def open_runner(options: ReplayOptions, settings: Settings) -> AsyncIterator[ReplayRunner]:
    """Load the policies of `options` and yield a runner. Raises `BadInputError` for an invalid option."""
    for path in options.audio:
        if not (options.directory / path).is_file():
            raise BadInputError(f"{path}: no such file")
    async with AsyncExitStack() as stack:
        policies: dict[str, LoadedPolicy] = {}
        for policy in options.policies or DEFAULT_POLICIES:
            loaded = await open_policy(policy, settings, stack)
            name = f"{loaded.name} ({len(policies) + 1})" if loaded.name in policies else loaded.name
            policies[name] = replace(loaded, name=name)
        yield ReplayRunner(options, settings, list(policies.values()), await open_policy(SILENCE, settings, stack))


def replay(
    *files: FilePath,
    seat: str | None = None,
    policies: Sequence[str | Policy] = DEFAULT_POLICIES,
    sweep: bool = True,
    join: bool = False,
    audio: Sequence[FilePath] | FilePath = (),
    language: str | None = None,
    settings: Settings | None = None,
    strict: bool = True,
) -> Study:
    """Replay transcripts or recordings and return the results. It blocks, and works inside a running event loop.

    Args:
        seat: The speaker that the agent replaces. If None, the agent listens to every speaker.
        policies: Each is "default", "silence", "silence:SECONDS", "openai", "openai:MODEL", the path of a file of
            predictions, or a `Policy` of your own.
        sweep: Whether to also run other endpointing settings, for the curve of gap against cut-in rate.
        join: Whether the files are per-speaker parts of the same conversation.
        audio: The audio file or files of the transcript.
        language: A language code such as "en", which overrides the language of the files.
        settings: The settings. The default is read from config.toml, if it exists.
        strict: Raise `BadInputError` for a file that cannot be replayed. Otherwise it is listed in `failures`.
    """
    recordings = [Path(path) for path in ([audio] if isinstance(audio, str | PathLike) else audio)]
    options = ReplayOptions(
        seat, [policies] if isinstance(policies, str) else policies, sweep, join, recordings, language
    )

    async def run_replay() -> Study:
        async with open_runner(options, settings or load_settings()) as runner:
            async for result in runner.run([Path(file) for file in files]):
                if strict and isinstance(result, CrosstalkError):
                    raise result
            return runner.build_study()

    with ThreadPoolExecutor(1) as executor:
        return executor.submit(asyncio.run, run_replay()).result()
