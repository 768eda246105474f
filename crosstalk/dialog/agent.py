"""The entry point of the dialog for every channel: it starts, resumes and attaches conversations."""

import asyncio
import hashlib
import secrets
import time
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Self

from crosstalk.config import Settings
from crosstalk.dialog.analysis_scheduler import AnalysisScheduler
from crosstalk.dialog.conversation import Conversation
from crosstalk.dialog.dependencies import AgentDependencies
from crosstalk.dialog.history import History
from crosstalk.dialog.hooks import HookRunner, Hooks
from crosstalk.dialog.interfaces import UserMessage
from crosstalk.dialog.model import Message, Model
from crosstalk.dialog.persistence import SessionWriter
from crosstalk.dialog.policy import DialogPolicy, PolicyProvider
from crosstalk.dialog.rating import apply_rating, check_rating
from crosstalk.dialog.registry import ConversationRegistry
from crosstalk.dialog.response import SpeculativeResponse
from crosstalk.dialog.session_log import SessionLog
from crosstalk.dialog.state import get_last_activity_time
from crosstalk.dialog.tools.base import Tool
from crosstalk.dialog.tools.executor import ConfirmedToolTasks
from crosstalk.errors import BadInputError, StoreError, validate_choice
from crosstalk.i18n import list_languages
from crosstalk.nlu.classifier import IntentClassifier
from crosstalk.personas import Persona, load_personas
from crosstalk.store.models import Channel, Mode, Session, Turn
from crosstalk.store.ownership import check_fence
from crosstalk.store.session_interface import SessionStore
from crosstalk.store.spool import Spool
from crosstalk.tasks import BackgroundTasks

RESUMABLE_S = 24 * 3600
"""The time after its last activity for which a session can be resumed."""
SPOOL_REPLAY_INTERVAL_S = 2.0
TURN_LOCK_TIMEOUT_S = 20.0
"""The time for which an attached conversation's message waits for another worker's reply to the previous one."""
SHUTDOWN_TIMEOUT_S = 20.0
"""The time for which closing the agent waits for background tasks, after the confirmed tools have finished."""
_TURN_LOCK_POLL_INTERVAL_S = 0.1
_MAX_CLAIM_ATTEMPTS = 20


class Agent:
    """One worker's dialog manager, with the domain behaviour of `policies`.

    It is an async context manager, whose exit waits for the writes, confirmed tools and analyses in progress.
    """

    def __init__(
        self,
        settings: Settings,
        store: SessionStore,
        model: Model,
        policies: PolicyProvider,
        classifier: IntentClassifier,
        tools: Sequence[Tool] = (),
        hooks: Hooks | None = None,
    ) -> None:
        self.personas = load_personas(settings.dialog)
        _check_tool_names(tools, self.personas.values())
        self._settings, self._store, self._policies = settings.dialog, store, policies
        self._default_persona = self.personas[settings.dialog.persona]
        self._spool = Spool(settings.data)
        self._background = BackgroundTasks()
        self._confirmed_tools = ConfirmedToolTasks(self._background)
        self._dependencies = AgentDependencies(
            store, model, classifier, tools, hooks or Hooks(), self._background, self._confirmed_tools
        )
        self._registry = ConversationRegistry(store)
        self._analyses = AnalysisScheduler(
            self._dependencies, policies, self._get_persona, self._registry.get_session_log
        )

    async def __aenter__(self) -> Self:
        await self._try_replay_spool()
        loops = (self._analyses.sweep_abandoned_sessions(), self._registry.poll_ownerships(), self._poll_spool())
        self._loop_tasks = [asyncio.create_task(loop) for loop in loops]
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._loop_tasks:
            task.cancel()
        self._analyses.defer_pending_analyses()
        await self._confirmed_tools.close()
        await self._background.drain_tasks(SHUTDOWN_TIMEOUT_S)
        await self._registry.flush_conversations()
        await asyncio.wait(self._loop_tasks)

    async def drain_tools(self) -> None:
        """Start no more confirmed tools, and wait for those running and for the replies that report their results."""
        await self._confirmed_tools.drain_replies()

    async def start_conversation(
        self,
        *,
        channel: Channel = "web",
        mode: Mode = "chat",
        client: str = "",
        language: str | None = None,
        inquiry: str | None = None,
        persona: str | None = None,
    ) -> Conversation:
        """Return a new conversation. Raises `BadInputError` if `language`, `inquiry` or `persona` is unknown."""
        secret = secrets.token_urlsafe(24)
        language = (language or self._settings.language).casefold().partition("-")[0]
        session = Session(
            id=secrets.token_hex(8),
            channel=channel,
            mode=mode,
            language=validate_choice("language", language, list_languages()),
            inquiry=self._policies.resolve_inquiry(inquiry),
            persona=validate_choice("persona", persona or self._default_persona.name, self.personas),
            resume_hash=_hash_text(secret),
        )
        policy = await self._policies.create_policy(self.personas[session.persona])
        conversation = self._build_conversation(session, policy)
        conversation.secret, conversation.client = secret, client
        self._registry.add_conversation(conversation)
        return conversation

    async def resume_conversation(self, session_id: str, secret: str, *, client: str = "") -> Conversation | None:
        """Take ownership of `session_id`, and return its conversation. Raises `StoreError`.

        Return None if `secret` is wrong, or the session is closed, has expired or was never stored.
        """
        async with self._registry.get_claim_lock(session_id):
            await self._spool.replay(self._store, session_id)
            for _ in range(_MAX_CLAIM_ATTEMPTS):
                conversation = await self._load_conversation(Session(id=session_id))
                session, log, writer = conversation.session, conversation.log, conversation.writer
                if not conversation.has_user_turn or not _matches_secret(session, secret):
                    return None
                if log.state.is_closed or time.time() - get_last_activity_time(session) > RESUMABLE_S:
                    return None
                log.record_activity()
                await writer.claim_session()
                if not writer.loss_reason:
                    self._analyses.cancel_analysis(session_id)
                    conversation.secret, conversation.client = secret, client
                    self._registry.add_conversation(conversation)
                    return conversation
        raise StoreError(f"cannot resume the session: another worker changed it in {_MAX_CLAIM_ATTEMPTS} attempts")

    async def attach_conversation(
        self,
        key: str,
        *,
        channel: Channel,
        client: str = "",
        language: str | None = None,
        persona: str | None = None,
        has_message: bool = False,
    ) -> Conversation:
        """Take ownership of the persistent conversation that `channel` identifies by `key`. No secret resumes it.

        Other workers wait until the next reply is stored. With `has_message`, that also holds for a new conversation.
        """
        session_id = _hash_text(f"{channel}:{key}")[:24]
        language = language if language and language in list_languages() else self._settings.language
        persona = validate_choice("persona", persona or self._default_persona.name, self.personas)
        deadline = time.monotonic() + TURN_LOCK_TIMEOUT_S
        async with self._registry.get_claim_lock(session_id):
            await self._try_replay_spool(session_id)
            while True:
                new_session = Session(id=session_id, channel=channel, language=language)
                conversation = await self._load_conversation(new_session, persona)
                session, log, writer = conversation.session, conversation.log, conversation.writer
                is_owned = conversation is self._registry.get_conversation(session_id)
                if not is_owned and log.state.turn_lock_expiry > time.time() and time.monotonic() < deadline:
                    await asyncio.sleep(_TURN_LOCK_POLL_INTERVAL_S)
                    continue
                conversation.client, session.persona = client, persona
                log.state.is_closed = False
                log.state.turn_lock_expiry = time.time() + TURN_LOCK_TIMEOUT_S
                log.record_activity()
                if has_message:
                    writer.enable_writes()
                await writer.try_flush()  # in an outage the conversation goes on, and its first commit is the claim
                if not writer.loss_reason:
                    self._registry.add_conversation(conversation)
                    return conversation

    async def rate_session(self, session_id: str, secret: str, stars: int) -> bool:
        """Store a rating without taking ownership. Return False if there is no such session or `secret` is wrong."""
        check_rating(stars)
        needs_analysis = False

        def set_rating(session: Session) -> bool:
            nonlocal needs_analysis
            if not _matches_secret(session, secret):
                return False
            needs_analysis = apply_rating(session, stars)
            return True

        await self._spool.replay(self._store, session_id)
        if not await self._store.update_session(session_id, set_rating):
            return False
        if conversation := self._registry.get_conversation(session_id):
            apply_rating(conversation.session, stars)
        if needs_analysis:
            self._analyses.schedule_analysis(session_id, immediately=True)
        return True

    async def create_dry_run(self, persona: Persona, text: str, history: Sequence[Message]) -> SpeculativeResponse:
        """Return the chat response of `persona` to `text` after `history`, in a temporary session. Do not commit it."""
        session = Session(id="trial", language=self._settings.language, persona=persona.name)
        conversation = self._build_conversation(session, await self._policies.create_policy(persona))
        return conversation.create_answer(UserMessage(text, "chat"), history)

    def _get_persona(self, name: str) -> Persona:
        """Return the persona `name`, or the default one if a stored session names one that has been removed."""
        return self.personas.get(name, self._default_persona)

    def _build_conversation(
        self, session: Session, policy: DialogPolicy, stored_turns: Sequence[Turn] | None = None, revision: int = 0
    ) -> Conversation:
        """Return a conversation for `session`. `stored_turns` is None if the session is not in the store."""
        is_stored = stored_turns is not None
        writer = SessionWriter(
            self._store, self._spool, self._background, session, is_stored=is_stored, base_revision=revision
        )
        hooks = HookRunner(self._dependencies.hooks, self._background)
        log = SessionLog(writer, History(self._settings), hooks, stored_turns or ())
        return Conversation(self._dependencies, log, writer, policy, self._analyses)

    async def _load_conversation(self, new_session: Session, persona: str | None = None) -> Conversation:
        """Return this worker's conversation for `new_session.id` if it is still the owner, or else an unclaimed one.

        `new_session` is used if the store has no such session. `persona` overrides the session's persona.
        """
        live = self._registry.get_conversation(new_session.id)
        fence = live.writer.fence if live else None  # before the read, which a commit may overtake
        turn_count = 2 * self._settings.history_turns + 1
        session, turns, ownership = await self._store.load_session(new_session.id, turn_count)
        persona = persona or (session or (live.session if live else new_session)).persona
        policy = await self._policies.create_policy(self._get_persona(persona))
        if live and fence:
            live.writer.update_status(check_fence(fence, ownership))
            if not live.loss_reason:
                live.set_policy(policy)
                return live
        revision = ownership.revision if ownership else 0
        return self._build_conversation(session or new_session, policy, turns if session else None, revision)

    async def _poll_spool(self) -> None:
        while True:
            await asyncio.sleep(SPOOL_REPLAY_INTERVAL_S)
            await self._try_replay_spool()

    async def _try_replay_spool(self, session_id: str | None = None) -> None:
        with suppress(StoreError):  # the files stay for the next attempt
            await self._spool.replay(self._store, session_id)


def _matches_secret(session: Session, secret: str) -> bool:
    return secrets.compare_digest(session.resume_hash, _hash_text(secret))


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _check_tool_names(tools: Sequence[Tool], personas: Collection[Persona]) -> None:
    name_counts = Counter(tool.name for tool in tools)
    if duplicates := [name for name, count in name_counts.items() if count > 1]:
        raise BadInputError(f"two tools are named {duplicates[0]}")
    for persona in personas:
        if missing := [name for name in persona.tools or () if name not in name_counts]:
            raise BadInputError(f"the persona {persona.name} names the tool {missing[0]}, which is not in the settings")
