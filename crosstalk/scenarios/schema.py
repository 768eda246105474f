"""The format of a scenario file, and its loading."""

import json
import re
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, StringConstraints, field_validator, model_validator

from crosstalk.config.base import SettingsSection
from crosstalk.config.toml_file import load_toml_model
from crosstalk.errors import BadInputError
from crosstalk.store.models import Channel, Mode

MAX_PAUSE_S = 60

_OUTCOME_KEYS = {"result", "result_json", "error"}
_PAUSE = re.compile(r"\[pause\b([^\[\]]*)\]", re.IGNORECASE)
_PAUSE_DURATION = re.compile(r"\s*(\d+(?:\.\d*)?|\.\d+)\s*s?\s*")


def _wrap_in_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Texts = Annotated[list[Text], BeforeValidator(_wrap_in_list)]
Arguments = dict[str, Any]
Duration = Annotated[float, Field(ge=0, le=MAX_PAUSE_S)]


def split_at_pauses(text: str) -> list[str | float]:
    """Return the phrases of `text`, and the seconds of each `[pause 0.8]` between them. Raises `ValueError`."""
    parts: list[str | float] = []
    for index, part in enumerate(_PAUSE.split(text)):
        if index % 2 == 0:
            parts += filter(None, [part.strip()])
        elif (duration := _PAUSE_DURATION.fullmatch(part)) and float(duration[1]) <= MAX_PAUSE_S:
            parts.append(float(duration[1]))
        else:
            raise ValueError(f"a pause is written as [pause 0.8], with at most {MAX_PAUSE_S} seconds")
    return parts


def escape_pauses(text: str) -> str:
    """Return `text` with each pause in parentheses, so that words which no user wrote as a script stay words."""
    return _PAUSE.sub(lambda pause: f"({pause[0][1:-1]})", text)


class Stub(SettingsSection):
    """The replacement of a tool's function, for the calls that have `arguments`."""

    tool: Text
    arguments: Arguments = {}
    result: Any = None
    result_json: str | None = None
    """`result` as JSON, for a value that contains null, which TOML lacks."""
    error: Text | None = None
    """The message of a failure, in place of a result."""
    check: bool | Text | dict[str, Any] | None = None
    """What the tool's check returns, with true for acceptance. Unset: the real check runs."""
    delay_s: Duration = 0

    @model_validator(mode="after")
    def _validate_outcome(self) -> Self:
        if len(self.model_fields_set & _OUTCOME_KEYS) > 1:
            raise ValueError("give only one of result, result_json and error")
        if self.result_json is not None:
            self.result = json.loads(self.result_json)
        return self

    @property
    def has_outcome(self) -> bool:
        """False if the stub sets no result or error, as when it only replaces the check."""
        return bool(self.model_fields_set & _OUTCOME_KEYS)


class ExpectedMessage(SettingsSection):
    """A message in the inbox, which contains every one of `text`."""

    text: Texts = []
    contact: Text | None = None


class Expectations(SettingsSection):
    """The assertions on one turn, or on the whole conversation."""

    reply: Texts = []
    not_reply: Texts = []
    called: dict[str, Annotated[list[Arguments], BeforeValidator(_wrap_in_list)]] = {}
    """The expected calls of each tool, each as a subset of its arguments."""
    not_called: Texts = []
    message: bool | ExpectedMessage | None = None
    judge: Texts = []
    max_gap_s: float | None = Field(None, gt=0)
    cut_in: bool | None = None
    """Whether the agent starts a reply before the customer has finished."""
    interrupts: bool | None = None
    """Whether the customer's speech stops a reply."""

    @field_validator("called", mode="before")
    @classmethod
    def _expand_tool_names(cls, value: object) -> object:
        names = [value] if isinstance(value, str) else value
        is_name_list = isinstance(names, list) and all(isinstance(name, str) for name in names)
        return {name: {} for name in names} if isinstance(names, list) and is_name_list else value

    @field_validator("message", mode="before")
    @classmethod
    def _expand_message(cls, value: object) -> object:
        if isinstance(value, bool):
            return value
        return ExpectedMessage.model_validate(value if isinstance(value, dict) else {"text": value})


class CustomerTurn(Expectations):
    """What the customer says, and what must follow."""

    say: Text
    only: Mode | None = None
    typed: bool = False
    """In a call, send the text and not its audio."""
    wait_s: Duration = 0
    """In a call, the silence before the turn."""
    interrupt_after: Duration | Text | None = None
    """Speak over the previous reply, after this many seconds of it or after this text."""
    stubs: list[Stub] = []
    """These take precedence from this turn on."""

    @field_validator("say")
    @classmethod
    def _validate_pauses(cls, text: str) -> str:
        if not any(isinstance(part, str) for part in split_at_pauses(text)):
            raise ValueError("expected some words besides the pauses")
        return text

    @property
    def text(self) -> str:
        """`say` without its pauses."""
        return " ".join(part for part in split_at_pauses(self.say) if isinstance(part, str))


class Scenario(SettingsSection):
    """One conversation with the agent, and its assertions."""

    name: str = ""
    persona: str | None = None
    language: str | None = None
    inquiry: str | None = None
    channel: Channel = "web"
    caller_number: Text = "+15555550100"
    """The caller's number, if `channel` is "phone"."""
    caller_voice: Text | None = None
    now: datetime | None = None
    """The time at which the conversation starts. Without an offset, it is in the business's time zone."""
    spoken: bool = False
    """Without audio, treat the turns as transcripts of a call."""
    timeout_s: float = Field(60, gt=0, le=3600)
    """The time for which the agent may be silent when a reply is due."""
    goal: Text | None = None
    """What a simulated customer tries to achieve, after any scripted turns."""
    max_turns: int = Field(12, ge=1, le=100)
    """The limit of the simulated customer's turns."""
    stubs: list[Stub] = []
    turns: list[CustomerTurn] = []
    expect: Expectations = Expectations()

    @field_validator("now", mode="before")
    @classmethod
    def _expand_date(cls, value: object) -> object:
        return datetime.combine(value, time(12)) if type(value) is date else value

    @field_validator("now")
    @classmethod
    def _validate_year(cls, value: datetime) -> datetime:
        if not 1971 <= value.year <= 2200:
            raise ValueError("expected a year from 1971 to 2200")
        return value

    @model_validator(mode="after")
    def _validate_turns(self) -> Self:
        if not (self.turns or self.goal):
            raise ValueError('a scenario needs [[turns]] with say = "...", or a goal')
        return self

    @property
    def needs_llm(self) -> bool:
        """True if an LLM must play the customer or the judge."""
        return bool(self.goal or any(expectations.judge for expectations in (*self.turns, self.expect)))

    def select_turns(self, mode: Mode) -> list[CustomerTurn]:
        """Return the scripted turns that apply in `mode`."""
        return [turn for turn in self.turns if turn.only in (None, mode)]

    def iterate_tool_names(self) -> Iterator[str]:
        """Yield the name of each tool that is stubbed or named in an assertion."""
        for stubs in (self.stubs, *(turn.stubs for turn in self.turns)):
            yield from (stub.tool for stub in stubs)
        for expectations in (*self.turns, self.expect):
            yield from (*expectations.called, *expectations.not_called)


def load_scenario(file: str | PathLike[str]) -> Scenario:
    """Return the scenario in `file`, named after the file unless it has a name. Raises `BadInputError`."""
    scenario = load_toml_model(Path(file), Scenario)
    scenario.name = scenario.name or Path(file).stem
    return scenario


def find_scenario_files(paths: Iterable[Path]) -> list[Path]:
    """Return `paths` with each directory replaced by the TOML files under it. Raises `BadInputError` if it has none."""
    files: list[Path] = []
    for path in paths:
        found = sorted(path.rglob("[!.]*.toml", case_sensitive=False)) if path.is_dir() else [path]
        if not found:
            raise BadInputError(f"{path}: the directory has no .toml file")
        files += found
    return list(dict.fromkeys(files))
