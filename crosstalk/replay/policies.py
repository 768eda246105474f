"""Policies: the sources of the speaker-change probability that the turn controller turns into decisions."""

import math
import numbers
import runpy
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from crosstalk.config import Settings
from crosstalk.desk.turn_taking import add_dictation_cues
from crosstalk.errors import BadInputError
from crosstalk.providers.registry import open_predictor
from crosstalk.replay.conversation import Conversation
from crosstalk.replay.readers import read_text
from crosstalk.replay.readers.json_formats import convert_to_rows, parse_json_items
from crosstalk.replay.readers.tables import Row, parse_cells, parse_table
from crosstalk.turns.events import TurnOptions
from crosstalk.turns.prediction import AudioPredictor, Prediction, Predictor
from crosstalk.turns.transcript import Word

if TYPE_CHECKING:
    from crosstalk.replay.audio import Audio

SILENCE = "silence"

Predictions = dict[Word, Prediction]


@runtime_checkable
class Policy(Protocol):
    """A user-defined speaker-change predictor."""

    def predict(self, words: Sequence[Word], audio: Audio | None) -> float | None:
        """Return the probability that another speaker follows `words[-1]`, or None for no prediction.

        It is called at the end of each word, and receives no words or audio after that time. `words` is the same
        growing list throughout a conversation, so copy it before storing it.
        """


async def _predict_nothing(conversation: Conversation) -> Predictions:
    return {}


@dataclass(frozen=True, slots=True)
class LoadedPolicy:
    """A policy that is ready to run, with the turn options that it uses."""

    name: str
    options: TurnOptions
    predict: Callable[[Conversation], Awaitable[Predictions]] = _predict_nothing
    needs_words: bool = False
    trained_on: tuple[str, ...] = ()


async def open_policy(policy: str | Policy, settings: Settings, stack: AsyncExitStack) -> LoadedPolicy:
    """Load `policy`, a --policy value or a `Policy` instance, and register its cleanup on `stack`."""
    options = add_dictation_cues(settings.turns.build_turn_options())
    if not isinstance(policy, str):
        return LoadedPolicy(
            type(policy).__name__, options, partial(_run_custom_policy, _validate_policy(policy, type(policy).__name__))
        )
    kind, _, argument = policy.partition(":")
    if kind == SILENCE:
        wait_s = _parse_delay_s(argument) if argument else settings.replay.silence_wait_s
        return LoadedPolicy(policy, replace(options, interrupt="never", fixed_delay_s=wait_s))
    if kind == "openai":
        overrides = {"provider": kind, "model": argument or settings.prediction.model, "fallback": None}
        settings = settings.model_copy(update={"prediction": settings.prediction.model_copy(update=overrides)})
    if kind == "openai" or policy == "default":
        predictor = await stack.enter_async_context(open_predictor(settings))
        return LoadedPolicy(
            policy, options, partial(_run_predictor, predictor), True, tuple(getattr(predictor, "corpora", ()))
        )
    return _load_user_policy(policy, options, settings)


def _load_user_policy(policy: str, options: TurnOptions, settings: Settings) -> LoadedPolicy:
    if (path := Path(policy)).is_file() and path.suffix != ".py":
        return LoadedPolicy(path.name, options, PredictionFile(path, settings.replay.pause_s).predict)
    if ":" in policy:
        return LoadedPolicy(policy.rpartition(":")[2], options, partial(_run_custom_policy, _load_policy_class(policy)))
    raise BadInputError(
        f"--policy {policy}: expected default, silence[:SECONDS], openai[:MODEL], "
        "a file of predictions, or FILE.py:Class"
    )


def _parse_delay_s(text: str) -> float:
    try:
        wait_s = float(text)
    except ValueError:
        wait_s = math.nan
    if not 0.05 <= wait_s <= 10:
        raise BadInputError(f"--policy silence:{text}: the wait must be from 0.05 to 10 seconds")
    return wait_s


def _sort_words_by_end(conversation: Conversation) -> list[Word]:
    """Return the words sorted by end time, because a word is not available to a predictor until it ends."""
    return sorted(conversation.words, key=lambda word: word.end)


async def _run_predictor(predictor: Predictor, conversation: Conversation) -> Predictions:
    if not predictor.knows(conversation.language):
        return {}
    words = _sort_words_by_end(conversation)
    if conversation.audio and isinstance(predictor, AudioPredictor):
        from crosstalk.replay.audio import decode_audio
        from crosstalk.replay.speaker_audio import SpeakerAudio

        timed_words = [word for word in words if word not in conversation.estimated]
        speaker_audio = SpeakerAudio(decode_audio(conversation.audio), timed_words)
        predictions = await predictor.predict_all_with_audio(words, speaker_audio.get_audio)
    else:
        predictions = await predictor.predict_all(words)
    # Round here, so that the printed probabilities equal the scored ones.
    rounded = (Prediction(round(prediction.p_change, 5), round(prediction.p_stop, 5)) for prediction in predictions)
    return dict(zip(words, rounded, strict=True))


def _load_policy_class(name: str) -> Policy:
    module_or_path, _, attribute = name.rpartition(":")
    try:
        instance = (
            runpy.run_path(module_or_path)[attribute] if module_or_path.endswith(".py") else resolve_name(name)
        )()
    except Exception as error:  # user code may raise any exception
        raise BadInputError(f"--policy {name}: cannot load it: {error!r}") from error
    return _validate_policy(instance, name)


def _validate_policy(policy: object, name: str) -> Policy:
    if not isinstance(policy, Policy) or isinstance(policy, type):
        raise BadInputError(f"policy {name}: expected an object with a method predict(words, audio)")
    return policy


async def _run_custom_policy(policy: Policy, conversation: Conversation) -> Predictions:
    from crosstalk.replay.audio import decode_audio

    audio = decode_audio(conversation.audio) if conversation.audio else None
    history: list[Word] = []
    predictions: Predictions = {}
    for word in _sort_words_by_end(conversation):
        history.append(word)
        location = f"at {word.end:g} s: {type(policy).__name__}.predict"
        try:
            probability = policy.predict(history, audio and audio.truncate(word.end))
        except Exception as error:
            raise BadInputError(f"{location} raised {error!r}") from error
        if probability is None:
            continue
        if not isinstance(probability, numbers.Real) or not 0 <= float(probability) <= 1:
            raise BadInputError(f"{location} returned {probability!r:.40}, not a probability from 0 to 1")
        predictions[word] = Prediction(float(probability), 0.0)
    return predictions


class PredictionFile:
    """Another system's predictions: rows of time and probability, with optional speaker and conversation."""

    def __init__(self, path: Path, pause_s: float) -> None:
        self._path, self._pause_s = path, pause_s
        self._series: dict[str, dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
        try:
            for location, values in self._parse_rows(read_text(path)):
                row = parse_cells((location, values))
                if "p_change" in row:
                    series = self._series[Path(row.get("conversation", "")).stem][row.get("speaker", "")]
                    series.append(self._parse_point(location, row))
            if not self._series:
                raise BadInputError('line 1: expected rows with "time" and "p_change"')
        except BadInputError as error:
            raise BadInputError(f"{path}: {error}") from None
        for speakers in self._series.values():
            for series in speakers.values():
                series.sort()
        self._unnamed_rows_conversation: str | None = None

    @staticmethod
    def _parse_rows(text: str) -> list[Row]:
        if text.lstrip()[0] not in "[{":
            return list(parse_table(text, ["p_change"]) or ())
        rows: list[Row] = []
        for location, item in convert_to_rows(parse_json_items(text)):
            if isinstance(item.get("words"), list):  # as `crosstalk replay --json` writes them
                rows += [
                    (f"{location}, {word_location}", {"file": item.get("file"), **word})
                    for word_location, word in convert_to_rows(item["words"])
                ]
            else:
                rows.append((location, item))
        return rows

    @staticmethod
    def _parse_point(location: str, row: dict[str, Any]) -> tuple[float, float]:
        try:
            probability = float(row["p_change"].replace(",", "."))
        except ValueError:
            probability = math.nan
        if not 0 <= probability <= 1:
            raise BadInputError(f"{location}: {row['p_change']!r:.40} is not a probability from 0 to 1")
        if (time_s := row.get("end", row.get("start"))) is None:
            raise BadInputError(f'{location}: no "time"')
        return time_s, probability

    async def predict(self, conversation: Conversation) -> dict[Word, Prediction]:
        """Assign each word the last probability after its start and up to `pause_s` into the following silence.

        Raises `BadInputError` if no row matches `conversation`.
        """
        name = Path(conversation.name).stem
        if name not in self._series and self._unnamed_rows_conversation not in (None, conversation.name):
            raise BadInputError(f'{self._path} has no rows for it: give each row a "file"')
        if name not in self._series:
            self._unnamed_rows_conversation = conversation.name
        speakers = self._series.get(name) or self._series.get("") or {}
        predictions = {}
        starts = [word.start for word in conversation.words]
        for word in conversation.words:
            series = speakers.get(word.speaker) or speakers.get("", [])
            next_index = bisect_right(starts, word.end - 1e-6)
            limit = max(word.end, min([word.end + self._pause_s, *starts[next_index : next_index + 1]]))
            point_count = bisect_right(series, (limit + 1e-6, math.inf))
            if point_count and series[point_count - 1][0] > word.start - 1e-6 * (word.start == word.end):
                predictions[word] = Prediction(series[point_count - 1][1], 0.0)
        if not predictions:
            raise BadInputError(f"{self._path} has no rows for its name, speakers and times")
        return predictions
