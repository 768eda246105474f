"""The Teams bot, an adapter between Microsoft's SDK and the dialog.

The SDK blocks its event loop while it fetches signing keys and tokens, and any unauthenticated request can trigger a
fetch. It therefore has its own thread and loop, where it cannot delay a call. The dialog runs on the server's loop.
"""

import asyncio
import html
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import ExitStack, asynccontextmanager
from typing import Any
from weakref import WeakValueDictionary

from anyio.from_thread import BlockingPortal, start_blocking_portal
from microsoft_teams.api.activities import TypingActivityInput
from microsoft_teams.api.activities.install_update import InstalledActivity
from microsoft_teams.api.activities.message import MessageActivity, MessageActivityInput
from microsoft_teams.api.models.attachment import Attachment
from microsoft_teams.apps import ActivityContext, App
from microsoft_teams.apps.http.adapter import HttpRequest, HttpResponse

from crosstalk.config import Settings
from crosstalk.dialog.conversation import Conversation
from crosstalk.dialog.events import ReplyDelayed, ReplyEvent
from crosstalk.dialog.interfaces import UserMessage
from crosstalk.dialog.text_reply import run_text_reply
from crosstalk.errors import BadInputError
from crosstalk.i18n import get_message, list_languages
from crosstalk.runtime import Runtime
from crosstalk.server import logs, metrics
from crosstalk.server.live.hub import LiveHub
from crosstalk.server.rate_limits import MAX_TEXT_CHARACTERS, CreditQuota, LimitError
from crosstalk.server.teams.credentials import describe_error
from crosstalk.server.teams.live_chat import TeamsLiveChat
from crosstalk.store.models import Turn
from crosstalk.tasks import BackgroundTasks, log_error
from crosstalk.text.scripts import detect_message_language

log = logging.getLogger(__name__)

ACKNOWLEDGE_TIMEOUT_S = 10  # Teams resends a message after 15 s, so a slower reply continues in the background
TYPING_INTERVAL_S = 3
DRAIN_TIMEOUT_S = 20
CARD_CONTENT_TYPE = "application/vnd.microsoft.card.adaptive"

Context = ActivityContext[Any]
PendingReply = Coroutine[Any, Any, MessageActivityInput | None]
TurnSender = Callable[[Turn], Awaitable[object]]
NoticeSender = Callable[[str], None]


@asynccontextmanager
async def open_bot(runtime: Runtime, quota: CreditQuota, hub: LiveHub) -> AsyncIterator[Bot]:
    """Start the SDK's thread and yield the bot. Raises `BadInputError` if `teams.persona` is unknown."""
    persona = runtime.settings.teams.persona
    if persona and persona not in runtime.agent.personas:
        raise BadInputError(f"teams.persona: unknown {persona!r}; choose from {', '.join(runtime.agent.personas)}")
    stack, tasks = ExitStack(), BackgroundTasks()
    try:
        bot = Bot(_ReplyBuilder(runtime, quota, hub, tasks), stack.enter_context(start_blocking_portal()))
        await bot.initialize_sdk(runtime.settings)
        yield bot
        await bot.drain_replies()
        await tasks.drain_tasks(DRAIN_TIMEOUT_S)
    finally:
        await asyncio.to_thread(stack.close)


class Bot:
    """Passes activities to the SDK, which runs in `portal`, and sends the dialog's replies through it."""

    def __init__(self, reply_builder: _ReplyBuilder, portal: BlockingPortal) -> None:
        self._reply_builder, self._portal, self._server_loop = reply_builder, portal, asyncio.get_running_loop()
        self._reply_tasks: set[asyncio.Task[None]] = set()

    async def initialize_sdk(self, settings: Settings) -> None:
        """Create the SDK's app with the credentials in `settings`, and register the activity handlers."""
        teams, secret = settings.teams, settings.secrets.teams_client_secret
        # With no credentials at all, the SDK would search the environment and the machine for some.
        credentials: dict[str, Any] = {"client_id": "playground", "tenant_id": "playground", "token": lambda *_: None}
        if teams.client_id and secret:
            credentials = {"client_id": teams.client_id, "client_secret": secret.get_secret_value()}
            credentials["tenant_id"] = teams.tenant_id
        self._app = App(dangerously_allow_unauthenticated_requests=teams.playground, **credentials)
        self._app.on_message(self._on_message)
        self._app.on_install_add(self._on_install)
        await self._run_in_sdk_loop(self._app.initialize)

    async def handle_activity(self, activity: dict[str, Any], headers: dict[str, str]) -> HttpResponse:
        """Return the SDK's HTTP response to `activity`. The SDK validates the token in `headers`."""
        response: HttpResponse = await self._run_in_sdk_loop(
            self._app.server.handle_request, HttpRequest(body=activity, headers=headers)
        )
        return response

    async def drain_replies(self) -> None:
        """Wait up to `DRAIN_TIMEOUT_S` for the replies in progress."""

        async def wait_for_tasks() -> None:
            if self._reply_tasks:
                await asyncio.wait(self._reply_tasks, timeout=DRAIN_TIMEOUT_S)

        await self._run_in_sdk_loop(wait_for_tasks)

    async def _run_in_sdk_loop(self, function: Callable[..., Any], *arguments: Any) -> Any:
        # `start_task_soon` waits for the SDK's loop, which may be blocked.
        return await asyncio.wrap_future(await asyncio.to_thread(self._portal.start_task_soon, function, *arguments))

    # The remaining methods run on the SDK's loop.

    async def _on_message(self, context: ActivityContext[MessageActivity]) -> None:
        if text := html.unescape(context.activity.strip_mentions_text().text or "").strip():
            sdk_loop = asyncio.get_running_loop()

            def send_notice(notice: str) -> None:
                asyncio.run_coroutine_threadsafe(_try_send(context, MessageActivityInput(text=notice)), sdk_loop)

            async def send_turn(turn: Turn) -> None:
                message = _build_message(turn, turn.text)
                await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_try_send(context, message), sdk_loop))

            reply = self._reply_builder.build_reply(context.activity, text, send_notice, send_turn)
            await self._start_reply(context, reply)

    async def _on_install(self, context: ActivityContext[InstalledActivity]) -> None:
        await self._start_reply(context, self._reply_builder.build_reply(context.activity, None))

    async def _start_reply(self, context: Context, reply: PendingReply) -> None:
        task = asyncio.create_task(self._send_reply(context, reply))
        self._reply_tasks.add(task)
        task.add_done_callback(self._reply_tasks.discard)
        await asyncio.wait([task], timeout=ACKNOWLEDGE_TIMEOUT_S)

    async def _send_reply(self, context: Context, reply: PendingReply) -> None:
        """Run `reply` on the server's loop, show the typing indicator meanwhile, and send the result."""
        message = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(reply, self._server_loop))
        while await _try_send(context, TypingActivityInput()) and not message.done():
            if (await asyncio.wait([message], timeout=TYPING_INTERVAL_S))[0]:
                break
        if activity := await message:
            await _try_send(context, activity)


async def _try_send(context: Context, activity: MessageActivityInput | TypingActivityInput) -> bool:
    try:
        await context.send(activity)
    except Exception as error:  # the SDK passes on the errors of three libraries, which may quote the message
        if isinstance(activity, MessageActivityInput):
            log.error("An answer could not be sent to Teams: %s", describe_error(error))
        return False
    return True


class _ReplyBuilder:
    """Runs the dialog for Teams, on the server's loop. The messages of one conversation are answered in order."""

    def __init__(self, runtime: Runtime, quota: CreditQuota, hub: LiveHub, tasks: BackgroundTasks) -> None:
        self._runtime, self._quota, self._hub, self._tasks = runtime, quota, hub, tasks
        self._conversation_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def build_reply(
        self,
        activity: Any,
        text: str | None,
        send_notice: NoticeSender | None = None,
        send_turn: TurnSender | None = None,
    ) -> MessageActivityInput | None:
        """Return the reply to `text`, or the greeting if it is None. An error is also returned as a reply.

        Return None if an operator will answer. `send_turn` posts such later turns to the conversation.
        """
        key, client = activity.conversation.id, f"teams:{activity.from_.id}"
        language = (activity.locale or "").partition("-")[0].lower()
        if language not in list_languages():
            language = self._runtime.settings.dialog.language
        notice_language = detect_message_language((text or "")[:MAX_TEXT_CHARACTERS], language)
        if text and len(text) > MAX_TEXT_CHARACTERS:
            return MessageActivityInput(
                text=get_message("limits.text_length", notice_language, count=MAX_TEXT_CHARACTERS)
            )
        try:
            async with (lock := self._conversation_locks.setdefault(key, asyncio.Lock())):
                await self._quota.spend_credit(client)
                conversation = await self._runtime.agent.attach_conversation(
                    key,
                    channel="teams",
                    client=client,
                    language=language,
                    persona=self._runtime.settings.teams.persona,
                    has_message=text is not None and not text.startswith("/"),
                )
                logs.session_id.set(conversation.session.id)
                stopped = self._attach_live_chat(conversation, lock, send_turn).start_reply() if send_turn else None
                return await _run_turn(conversation, text, send_notice, stopped)
        except LimitError as error:
            return MessageActivityInput(text=error.format_message(notice_language))
        except Exception as error:
            log_error("A turn in Teams", error)
            return MessageActivityInput(text=get_message("dialog.cannot_answer", notice_language))

    def _attach_live_chat(self, conversation: Conversation, lock: asyncio.Lock, send_turn: TurnSender) -> TeamsLiveChat:
        live = self._hub.sessions.get(conversation.session.id)
        if live and live.conversation is conversation and isinstance(live.channel, TeamsLiveChat):
            live.channel.send_turn = send_turn
            return live.channel
        return TeamsLiveChat(self._hub, conversation, lock, send_turn, self._tasks)


async def _run_turn(
    conversation: Conversation, text: str | None, send_notice: NoticeSender | None, stopped: asyncio.Future[None] | None
) -> MessageActivityInput | None:
    def handle_event(event: ReplyEvent) -> None:
        metrics.record_event(event, "chat")
        if send_notice and isinstance(event, ReplyDelayed):
            send_notice(event.notice)

    if text:
        response = conversation.create_response(UserMessage(text, "chat"))
    else:
        response = conversation.create_fixed_response("greeting", "chat")
    result = await run_text_reply(response, handle_event, abandoned=stopped)
    await (conversation.end_session() if result.ending else conversation.detach_client())
    warning = "" if result.stored else f"\n\n{get_message('dialog.cannot_save', conversation.get_language('chat'))}"
    return None if result.is_silent or result.turn.aborted else _build_message(result.turn, result.turn.text + warning)


def _build_message(turn: Turn, text: str) -> MessageActivityInput:
    message = MessageActivityInput(text=text)
    if turn.card:
        message.add_attachments(Attachment(content_type=CARD_CONTENT_TYPE, content=turn.card))
    return message
