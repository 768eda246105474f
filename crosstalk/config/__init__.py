"""The settings, which come from one TOML file, and the secrets, which come from the environment or `.env`."""

from os import PathLike
from pathlib import Path

import platformdirs
from pydantic import Field, field_validator

from crosstalk.config.base import SettingsSection
from crosstalk.config.providers import EmbeddedSettings, LLMSettings, PredictionSettings, STTSettings, TTSSettings
from crosstalk.config.secrets import Secrets
from crosstalk.config.sections import (
    DialogSettings,
    KnowledgeSettings,
    OrderSettings,
    PhoneSettings,
    ReplaySettings,
    ServerSettings,
    StoreSettings,
    TakeoverSettings,
    TeamsSettings,
    TraceSettings,
    TurnSettings,
)
from crosstalk.config.toml_file import load_toml_model
from crosstalk.config.webhooks import WebhookSettings
from crosstalk.resources import add_module_directories

__all__ = ["FileSettings", "Secrets", "Settings", "get_default_data_directory", "load_settings"]

DEFAULT_SETTINGS_FILE = Path("config.toml")


class FileSettings(SettingsSection):
    """The tables that a settings file may contain."""

    stt: STTSettings = STTSettings()
    tts: TTSSettings = TTSSettings()
    llm: LLMSettings = LLMSettings()
    prediction: PredictionSettings = PredictionSettings()
    embedded: EmbeddedSettings = EmbeddedSettings()
    turns: TurnSettings = TurnSettings()
    dialog: DialogSettings = DialogSettings()
    knowledge: KnowledgeSettings = KnowledgeSettings()
    orders: OrderSettings = OrderSettings()
    store: StoreSettings = StoreSettings()
    server: ServerSettings = ServerSettings()
    phone: PhoneSettings = PhoneSettings()
    teams: TeamsSettings = TeamsSettings()
    takeover: TakeoverSettings = TakeoverSettings()
    replay: ReplaySettings = ReplaySettings()
    traces: TraceSettings = TraceSettings()
    webhooks: list[WebhookSettings] = []

    @field_validator("webhooks", mode="before")
    @classmethod
    def _check_table_array(cls, receivers: object) -> object:
        if isinstance(receivers, dict):
            raise ValueError("write [[webhooks]], with two brackets, above each receiver")
        return receivers

    @field_validator("webhooks")
    @classmethod
    def _check_unique_urls(cls, receivers: list[WebhookSettings]) -> list[WebhookSettings]:
        if len({receiver.key for receiver in receivers}) < len(receivers):
            raise ValueError("two tables have the same url; list all its events in one table")
        return receivers


def get_default_data_directory() -> Path:
    """Return the platform's per-user data directory for Crosstalk."""
    return platformdirs.user_data_path("crosstalk", appauthor=False)


class Settings(FileSettings):
    """The settings file's tables, the data directory and the secrets."""

    data: Path = Field(default_factory=get_default_data_directory)
    secrets: Secrets = Field(default_factory=Secrets)


def load_settings(file: str | PathLike[str] | None = None, data: str | PathLike[str] | None = None) -> Settings:
    """Return the settings from `file`, with `data` as the data directory.

    `file` defaults to `config.toml` in the current directory, if that exists. Raises `BadInputError` if the file is
    unreadable or invalid.
    """
    file = file or (DEFAULT_SETTINGS_FILE if DEFAULT_SETTINGS_FILE.exists() else None)
    sections = load_toml_model(Path(file), FileSettings) if file else FileSettings()
    if file:
        _add_project_directory(sections, Path(file).absolute().parent)
    return Settings(**dict(sections), data=Path(data) if data else get_default_data_directory())


def _add_project_directory(settings: FileSettings, directory: Path) -> None:
    """Search `directory`, that of the settings file, for the personas and tools that the current directory lacks."""
    dialog = settings.dialog
    if dialog.prompts is None and not Path("prompts").is_dir() and (directory / "prompts").is_dir():
        dialog.prompts = directory / "prompts"
    if dialog.tools or settings.orders.source:
        add_module_directories(Path.cwd(), directory)
