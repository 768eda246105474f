"""The voices of a service that has no fixed list of them, and where one voice can speak several languages."""

from collections.abc import Sequence
from dataclasses import dataclass

from crosstalk.config.providers import TTSSettings
from crosstalk.errors import BadInputError, ProviderError
from crosstalk.i18n import list_languages
from crosstalk.voice.speech import VoiceChoice


@dataclass(frozen=True, slots=True)
class ServiceVoice:
    """A voice's identifier at its service, and the ISO 639-1 code of the language that it is to speak."""

    id: str
    language: str


class ConfiguredVoices:
    """Offers one voice for each locale: its entry in `section.voices`, or else `section.voice` or `default_voice`.

    Callers see a voice as `name`, or as its identifier if there is none.
    """

    def __init__(self, section: TTSSettings, name: str | None, default_voice: str | None = None) -> None:
        self._choices: list[VoiceChoice] = []
        self._voices: dict[str, ServiceVoice] = {}
        for language in list_languages():
            if voice_id := section.voices.get(language) or section.voice or default_voice:
                choice_id = f"{voice_id}:{language}" if voice_id in self._voices else voice_id
                self._choices.append(VoiceChoice(choice_id, name or voice_id, language))
                self._voices[choice_id] = ServiceVoice(voice_id, language.partition("-")[0])
        if not self._choices:
            raise BadInputError(f'tts.voice: "{section.provider}" has no default voice; give the ID of one that it has')

    def choices(self) -> Sequence[VoiceChoice]:
        return self._choices

    def get_voice(self, choice: str) -> ServiceVoice:
        """Return the voice whose `VoiceChoice.id` is `choice`. Raises `ProviderError`."""
        if choice not in self._voices:
            raise ProviderError(f"there is no voice {choice!r}; choose from {', '.join(self._voices)}")
        return self._voices[choice]
