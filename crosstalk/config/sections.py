"""One settings class for each TOML table, except the tables of providers."""

import re
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    IPvAnyAddress,
    IPvAnyNetwork,
    field_validator,
    model_validator,
)

from crosstalk.config.base import SettingsSection
from crosstalk.config.providers import VariableName
from crosstalk.i18n import list_languages, validate_language
from crosstalk.turns.events import InterruptMode, TurnOptions

_TURN_DEFAULTS = TurnOptions()


class TurnSettings(SettingsSection):
    """Turn-taking."""

    interrupt: InterruptMode = _TURN_DEFAULTS.interrupt
    """When the agent may start while the caller is talking: "never", "polite" or "eager"."""
    patience: float = Field(_TURN_DEFAULTS.delay_scale, ge=0.25, le=4)
    """Scales the endpointing delay. A higher value means fewer interruptions of the caller and longer gaps."""
    check_in_after_s: float = Field(_TURN_DEFAULTS.check_in_after_s, ge=1, le=3600)
    """After this much silence, the agent asks whether the caller is still there."""
    hang_up_after_s: float = Field(_TURN_DEFAULTS.hang_up_after_s, ge=1, le=3600)
    """After this much further silence, the agent says goodbye and hangs up."""

    def build_turn_options(self, interrupt: InterruptMode | None = None) -> TurnOptions:
        """Return the turn controller's options. `interrupt`, if given, overrides the setting."""
        return TurnOptions(
            interrupt=interrupt or self.interrupt,
            delay_scale=self.patience,
            check_in_after_s=self.check_in_after_s,
            hang_up_after_s=self.hang_up_after_s,
        )


def _normalize_language(language: str) -> str:
    """Return the code of the locale that `language` names in any letter case. Raises `ValueError` if there is none."""
    return validate_language(next((code for code in list_languages() if code.lower() == language.lower()), language))


class McpServerSettings(SettingsSection):
    """An MCP server whose tools the agent may use."""

    command: list[str] = Field(default=[])
    """The program and its arguments, for a server on standard input and output."""
    url: str | None = None
    """The URL of a server on streamable HTTP."""
    api_key_env: str | None = None
    """The environment variable with the bearer token for `url`."""
    pass_env: list[str] = Field(default=[])
    """The environment variables that are passed to the program."""
    tools: list[str] | None = None
    """The tools to use. Unset: all of them."""
    deadline_s: float = Field(15, gt=0, le=600)
    """The timeout for one tool call."""

    @model_validator(mode="after")
    def _validate_address(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        if self.api_key_env and self.command:
            raise ValueError("api_key_env is for a url; give a command its secrets with pass_env")
        return self


class DialogSettings(SettingsSection):
    """Personas, history and tools."""

    persona: str = "desk"
    """The default persona: "desk", "talk", "travel", or the name of a directory in `prompts`."""
    prompts: Path | None = None
    """A directory of your own persona directories. Unset: `prompts` in the current directory, if it exists."""
    language: Annotated[str, AfterValidator(_normalize_language)] = "en"
    """The language of a session that specifies none: "en", "ja", or the code of another locale file."""
    history_turns: int = Field(10, ge=1, le=200)
    """The number of earlier customer messages, with their replies, that the LLM receives."""
    history_tokens: int = Field(1500, ge=100, le=100_000)
    """The approximate token limit of that history. The current message is never truncated."""
    tools: list[str] = Field(default=[])
    """Your own tools: "module:function", or "module" for all of a module's tools."""
    mcp: list[McpServerSettings] = Field(default=[])
    """MCP servers, such as [{command = ["python", "stock_server.py"]}] or [{url = "http://127.0.0.1:9000/mcp"}]."""


class KnowledgeSettings(SettingsSection):
    """Documents and retrieval."""

    embeddings: Literal["local", "openai"] = "local"
    """The provider that embeds passages and questions. After a change, the documents are embedded again."""
    embeddings_model: str | None = None
    """With "local", a BERT-family sentence-transformers model on the hub or in a directory; else OpenAI's name."""
    embeddings_url: str | None = None
    """With "openai", the URL of a compatible server. Unset: OpenAI itself."""
    embeddings_api_key_env: VariableName | None = None
    """The environment variable that holds that server's API key. Unset: that of `llm`, if it is the same server."""
    largest_file_mb: int = Field(20, ge=1, le=200)
    """The maximum size of a document's file."""


class OrderSettings(SettingsSection):
    """Order lookup. The limits count distinct numbers and names, valid or not, to prevent guessing."""

    source: str | None = None
    """Your own order system, as "module" or "module:object", in place of the stored orders."""
    numbers_per_session: int = Field(default=8, ge=1, le=1000)
    """The order numbers that one session may try."""
    names_per_session: int = Field(default=5, ge=1, le=1000)
    """The names that one session may try."""
    numbers_per_client: int = Field(default=30, ge=1, le=100_000)
    """The order numbers that one IP address or telephone number may try in an hour."""
    names_per_client: int = Field(default=15, ge=1, le=100_000)
    """The names that one IP address or telephone number may try in an hour."""


class StoreSettings(SettingsSection):
    """The store of sessions, documents and orders."""

    url: str | None = Field(None, repr=False)
    """A MongoDB URL, such as "mongodb://127.0.0.1:27017/crosstalk". Unset: SQLite in the data directory."""
    retention_days: float | None = Field(None, gt=0, le=36_500)
    """Delete a session, with its notes and audio, this many days after its last turn. Unset: keep it."""
    keep_audio: bool = False
    """Record each call, at about 4 MB a minute, for playback on the admin page. Tell your callers if you do."""

    @field_validator("url")
    @classmethod
    def _validate_url(cls, url: str | None) -> str | None:
        if url and not url.startswith(("mongodb://", "mongodb+srv://")):
            raise ValueError("must begin with mongodb:// or mongodb+srv://; leave it out to use SQLite")
        return url or None


_SITE_URL = re.compile(r"https?://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:\d{1,5})?(/[\w./~-]*)?", re.ASCII | re.IGNORECASE)


def _validate_site_url(url: str) -> str:
    if not _SITE_URL.fullmatch(url):
        raise ValueError("must be an address such as https://desk.example.com")
    return url.rstrip("/")


SiteUrl = Annotated[str, AfterValidator(_validate_site_url)]
_LOOPBACK_NETWORKS = ["127.0.0.0/8", "::1/128"]


class ServerSettings(SettingsSection):
    """The server."""

    public_url: SiteUrl | None = None
    """The public URL behind a proxy. It is the allowed origin, and the URL that Twilio signs."""
    allowed_sites: list[SiteUrl] = []
    """Other sites whose pages may show the widget or open the socket, such as "https://shop.example.com"."""
    trusted_proxies: list[IPvAnyNetwork] = Field(_LOOPBACK_NETWORKS, validate_default=True)
    """The addresses whose X-Forwarded-For and X-Forwarded-Proto headers are trusted."""

    max_calls: int | None = Field(None, ge=0)
    """The maximum concurrent calls in each worker. Unset: derived from the providers and this machine."""
    max_call_minutes: float = Field(120, gt=0)
    """The maximum duration of a call."""
    max_connections: int = Field(1000, ge=1)
    """The maximum open WebSockets in each worker, including chat."""
    client_connections: int = Field(20, ge=1)
    """The maximum open WebSockets of one client in each worker."""
    client_calls: int = Field(5, ge=1)
    """The maximum concurrent calls of one client in each worker."""
    credits_per_hour: int = Field(20_000, ge=1)
    """The quota of all clients and workers together. A credit is a typed message, or a started minute of a call."""
    client_credits_per_hour: int = Field(300, ge=1)
    """The quota of one client, over all workers."""
    own_networks: list[IPvAnyNetwork] | None = None
    """Addresses that are exempt from the three client_ limits. Unset: loopback, or none if public_url is set."""

    ice_urls: list[Annotated[str, Field(pattern=r"^(stun|turns?):\S+$")]] = []
    """STUN and TURN servers for WebRTC, such as "turn:turn.example.com:3478". Empty: nobody is contacted."""
    turn_username: str | None = None
    """The user name for the TURN server. It is sent to callers' browsers."""
    turn_password: str | None = None
    """The password for the TURN server. It is sent to callers' browsers."""

    drain_s: float = Field(60, ge=0)
    """The time for which calls in progress may continue after SIGTERM."""
    log_format: Literal["text", "json"] = "text"
    """The format of the log on standard error: "text", or "json" for one object per line."""

    def is_own_address(self, host: str) -> bool:
        """Return whether `host` is exempt from the per-client limits."""
        try:
            address = ip_address(host)
        except ValueError:  # a telephone number, an account or a proxy
            return False
        if self.own_networks is None:
            return address.is_loopback and not self.public_url  # behind a proxy, loopback may be any customer
        return any(address in network for network in self.own_networks)


def _strip_phone_punctuation(number: object) -> object:
    return number.translate(str.maketrans("", "", " ()-.")) if isinstance(number, str) else number


class PhoneSettings(SettingsSection):
    """The telephone, through Twilio. It is on when TWILIO_AUTH_TOKEN and server.public_url are both set."""

    transfer_to: Annotated[str, Field(pattern=r"^\+[0-9]{6,15}$"), BeforeValidator(_strip_phone_punctuation)] | None = (
        None
    )
    """The number to which callers can be transferred, with its country code: "+15555550100"."""
    keypad_wait_s: float = Field(3, ge=0.5, le=15)
    """DTMF digits are submitted at "#", or after this long without another digit."""


class TeamsSettings(SettingsSection):
    """Microsoft Teams. It is on when client_id and TEAMS_CLIENT_SECRET are both set."""

    client_id: str | None = Field(None, pattern=r"^[0-9a-fA-F-]{36}$")
    """The bot's Microsoft App ID."""
    tenant_id: str | None = Field(None, pattern=r"^[\w.-]+$")
    """The directory that the bot is registered in. Only a multi-tenant bot from before August 2025 needs none."""
    persona: str | None = None
    """The persona that answers in Teams. Unset: the default persona."""
    playground: bool = False
    """For Microsoft's Agents Playground: accept unauthenticated messages, from and to this machine only."""


class TakeoverSettings(SettingsSection):
    """The live view, in which operators watch and take over calls and chats."""

    wait_s: float = Field(60, ge=1, le=1800)
    """How long a customer who asks for a person waits for an available operator, before the agent takes a message."""
    api_lease_s: float = Field(300, ge=1, le=86_400)
    """How long a takeover through the API, with no console, lasts after the operator's last request."""
    worker_host: IPvAnyAddress | None = None
    """The IP address at which other workers reach this one. Unset: the one that reaches MongoDB, or else loopback."""


class TraceSettings(SettingsSection):
    """OpenTelemetry traces. They are on when OTEL_EXPORTER_OTLP_ENDPOINT or OTEL_TRACES_EXPORTER is set."""

    include_text: bool = False
    """Add messages, search queries, and the arguments and results of tools to the spans. Secrets are masked."""


Wait = Annotated[float, Field(ge=0.05, le=10)]


class ReplaySettings(SettingsSection):
    """Replay of recorded transcripts."""

    pause_s: float = Field(0.2, ge=0.05, le=5)
    """The shortest silence that counts as a pause."""
    backchannels: list[str] = "yeah uh-huh um-hum right okay ok mm-hmm mm-hm mhm mm hm hmm oh aha huh yes um uh yep うん はい ええ".split()  # fmt: skip  # noqa: E501
    """The words that a backchannel may be made of."""
    backchannel_words: int = Field(2, ge=0, le=20)
    """The maximum number of words in a backchannel."""
    backchannel_s: float = Field(0.6, ge=0, le=10)
    """The maximum duration of a backchannel in a file that has no words, such as RTTM."""
    silence_wait_s: Wait = 0.7
    """The endpointing delay of the policy "silence"."""
    latency_s: float = Field(0, ge=0, le=10)
    """The simulated time to prepare a reply. At 0, the gap is only the policy's own delay."""
    resamples: int = Field(1000, ge=100, le=100_000)
    """The number of bootstrap resamples for a confidence interval."""
