"""Persona configuration. A persona is a directory with the files `skprompt.txt` and `config.json`."""

import random
import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from crosstalk.config.base import ScalarCheckedModel
from crosstalk.config.sections import DialogSettings
from crosstalk.errors import BadInputError
from crosstalk.resources import ASSETS
from crosstalk.text.encoding import decode_text

_MAX_FILE_BYTES = 200_000
_HISTORY = re.compile(r"\{\{\s*\$history\s*\}\}", re.IGNORECASE)
_INPUT = re.compile(r"\{\{\s*\$input\s*\}\}", re.IGNORECASE)
_INPUT_LINE = re.compile(rf"^[ \t]*(?:[\w ]{{1,20}}:)?[ \t]*{_INPUT.pattern}[ \t]*$", re.IGNORECASE | re.MULTILINE)
_TRAILING_SPEAKER_LABEL = re.compile(r"^[\w ]{1,20}:\s*\Z", re.MULTILINE)

LocalizedText = str | dict[str, str | list[str]]
"""One text for all languages, or one or more alternatives for each language."""


class Completion(ScalarCheckedModel):
    """The LLM sampling parameters of a persona."""

    max_tokens: int | None = Field(default=None, gt=0)
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    stop_sequences: list[str] | None = None


class Topic(BaseModel):
    """A keyword filter that restricts the local LLM to one subject, because it cannot follow such an instruction."""

    words: list[str]
    decline: LocalizedText


class Persona(BaseModel):
    """The contents of a persona's directory. Other keys of `config.json`, such as `schema` and `type`, are ignored."""

    name: str = ""
    instructions: str = ""
    title: str = ""
    description: str = ""
    completion: Completion = Completion()
    greeting: LocalizedText = ""
    voice: str | None = None
    interrupt: Literal["never", "polite", "eager"] | None = None
    tools: list[str] | None = None
    grounded: bool = False
    card: Literal["itinerary"] | None = None
    topic: Topic | None = None

    @property
    def writes_cards(self) -> bool:
        """True if the prompt mentions Adaptive Cards, so that the model may write one as JSON."""
        return "adaptivecard" in self.instructions.casefold().replace(" ", "")


def select_localized_text(text: LocalizedText, language: str) -> str:
    """Return a random one of the alternatives of `text` in `language`, or an empty string if there is none."""
    alternatives = text if isinstance(text, str) else text.get(language) or ""
    return alternatives if isinstance(alternatives, str) else random.choice(alternatives)


def load_personas(settings: DialogSettings) -> dict[str, Persona]:
    """Return all personas by name, with the default first. Raises `BadInputError`.

    A user's persona replaces a bundled one of the same name.
    """
    if settings.prompts and not settings.prompts.is_dir():
        raise BadInputError(f"dialog.prompts: {settings.prompts} is not a directory")
    roots = (ASSETS / "prompts", settings.prompts or Path("prompts"))
    directories = {path.parent.name: path.parent for root in roots for path in sorted(root.glob("*/skprompt.txt"))}
    if settings.persona not in directories:
        raise BadInputError(f"dialog.persona: no persona {settings.persona!r}; there are {', '.join(directories)}")
    return {name: load_persona(directories[name]) for name in dict.fromkeys((settings.persona, *directories))}


def load_persona(directory: Path) -> Persona:
    """Return the persona in `directory`. Raises `BadInputError`, naming the file and the key."""
    config_path = directory / "config.json"
    try:
        persona = Persona.model_validate_json(_read_text(config_path)) if config_path.exists() else Persona()
    except ValidationError as error:
        detail = error.errors()[0]
        key = ".".join(map(str, detail["loc"]))
        raise BadInputError(": ".join(filter(None, (str(config_path), key, detail["msg"])))) from None
    persona.name = directory.name
    persona.title = persona.title or directory.name
    persona.instructions = _extract_instructions(_read_text(directory / "skprompt.txt"))
    return persona


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise BadInputError(f"{path}: larger than {_MAX_FILE_BYTES // 1000} kB")
        text = decode_text(path.read_bytes())
    except OSError as error:
        raise BadInputError(f"{path}: {error.strerror}") from None
    if text is None:
        raise BadInputError(f"{path}: not a text file")
    return "\n".join(text.splitlines())


def _extract_instructions(template: str) -> str:
    """Return `template` without its placeholders. History and input are sent as messages, never pasted into it."""
    text = _TRAILING_SPEAKER_LABEL.sub("", _INPUT_LINE.sub("", _HISTORY.sub("", template)))
    return _INPUT.sub("the user's latest message", text).strip()
