"""One worker's live sessions, as the consoles and the API of every worker reach them over the bus.

A console broadcasts a heartbeat each second, which holds its whole state: the session that it shows, whether it
listens, and whether its operator is available. Everything that a console has, including its holds, is a lease on that
heartbeat, so a lost connection or a crashed worker needs no clean-up.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from crosstalk.dialog.conversation import Conversation
from crosstalk.errors import StoreError
from crosstalk.runtime import Runtime
from crosstalk.server.live import views
from crosstalk.server.live.bus import Bus, Message
from crosstalk.server.live.session import CONSOLE_LEASE_S, Actor, LiveSession, TakeoverError
from crosstalk.store.expiring_sets import WorkerDirectory
from crosstalk.store.models import Turn
from crosstalk.tasks import BackgroundTasks, log_error, run_in_background

UPDATE_INTERVAL_S = 0.2
"""The interval at which leases are checked, and at which changes to the live list are sent together."""


@dataclass(slots=True)
class _Subscription:
    """The last heartbeat of the console `console_id`, whose socket is on the worker at `address`."""

    console_id: str
    address: str
    expires: float = 0.0
    session_id: str | None = None
    is_listening: bool = False
    is_available: bool = False


@dataclass(slots=True)
class _Watch:
    """The whole transcript of a session that a console shows."""

    turns: dict[int, Turn] = field(default_factory=dict)
    is_loaded: bool = False


class LiveHub:
    """The sessions that this worker serves. The instance is `app.state.live`."""

    def __init__(self, runtime: Runtime, bus: Bus) -> None:
        self.bus = bus
        self.sessions: dict[str, LiveSession] = {}
        self._runtime, self._worker_id = runtime, secrets.token_hex(4)
        self._subscriptions: dict[str, _Subscription] = {}
        self._watches: dict[str, _Watch] = {}
        self._changed_ids: set[str] = set()
        self._open_turns: dict[str, Sequence[tuple[str, str]]] = {}
        self._tasks = BackgroundTasks()
        bus.add_handler("heartbeat", self._handle_heartbeat)
        bus.add_handler("disconnect", lambda _, message, __: self._remove_console(message["console"]))
        bus.add_handler("revoke", self._handle_revocation)
        bus.add_handler("microphone", self._handle_microphone)
        bus.add_request_handler("list", self._list_entries)
        bus.add_request_handler("command", self._run_command)

    def open_session(self, conversation: Conversation) -> LiveSession:
        """List `conversation` until `close_session`, in place of any other with the same id."""
        if previous := self.sessions.get(conversation.session.id):
            self.close_session(previous)
        conversation.is_staff_present = self.is_staff_present
        live = LiveSession(conversation, self._runtime.settings.takeover, self._tasks, self._handle_change)
        self.sessions[live.id] = live
        for subscription in self._list_watchers(live.id):
            self._start_watch(subscription, live)
        return live

    def close_session(self, live: LiveSession) -> None:
        if self.sessions.get(live.id) is live:
            live.close()
            del self.sessions[live.id]
            self._watches.pop(live.id, None)
            self._open_turns.pop(live.id, None)
            self._handle_change(live, None)

    def is_staff_present(self) -> bool:
        """Return whether any console, on any worker, has an operator who is available."""
        return any(subscription.is_available for subscription in self._subscriptions.values())

    async def run_updates(self) -> None:
        """Expire leases and send the changes to the consoles, until cancelled."""
        try:
            while True:
                due = time.monotonic() + UPDATE_INTERVAL_S
                await asyncio.sleep(UPDATE_INTERVAL_S)
                try:
                    if (stall_s := time.monotonic() - due) > UPDATE_INTERVAL_S:
                        self._extend_leases(stall_s)
                    self._expire_leases()
                    if self._subscriptions:
                        self._publish_changes()
                except Exception as error:  # holds must go on expiring
                    log_error("The update of the live view", error)
        finally:
            await self._tasks.drain_tasks(0)

    # Messages from other workers

    def _handle_heartbeat(self, sender: str, message: Message, payload: bytes) -> None:
        console_id = message["console"]
        is_new = console_id not in self._subscriptions
        subscription = self._subscriptions.setdefault(console_id, _Subscription(console_id, sender))
        previous_session_id, subscription.session_id = subscription.session_id, message["session"]
        subscription.is_listening, subscription.is_available = message["listening"], message["available"]
        subscription.expires = time.monotonic() + CONSOLE_LEASE_S
        for live in self._list_held_sessions(console_id):
            live.renew_hold()
        self._send_to_console(subscription, self._build_list_update(list(self.sessions) if is_new else ()))
        if message["session"] != previous_session_id and (live_session := self.sessions.get(message["session"])):
            self._start_watch(subscription, live_session)

    def _remove_console(self, console_id: str) -> None:
        self._subscriptions.pop(console_id, None)
        for live in self._list_held_sessions(console_id):
            live.end_hold()

    def _handle_revocation(self, sender: str, message: Message, payload: bytes) -> None:
        for live in self.sessions.values():
            if live.hold and live.hold.operator_id == message["operator"]:
                live.end_hold()

    def _handle_microphone(self, sender: str, message: Message, pcm: bytes) -> None:
        live = self.sessions.get(message["session"])
        if live and live.call and (hold := live.hold) and hold.console_id == message["console"]:
            live.call.push_operator_audio(pcm, partial(live.create_line, hold.operator_name))

    async def _list_entries(self, request: Message) -> Message:
        return {"items": [views.build_entry(live) for live in self.sessions.values()]}

    async def _run_command(self, request: Message) -> Message | None:
        """Return the session's entry after the command, or the error. Return None if another worker has the session."""
        if not (live := self.sessions.get(request["session"])) or live.conversation.loss_reason:
            return None
        actor, details = Actor(**request["actor"]), {}
        try:
            match request["action"]:
                case "takeover":
                    live.take_over(actor)
                case "release":
                    live.release(actor)
                case "message":
                    live.send_line(actor, request["text"])
                case "read":
                    turns = await live.conversation.get_transcript()
                    details = await views.build_details(live, turns, self._runtime.orders)
                    details["turns"] = [views.serialize_turn(turn) for turn in turns if turn.text]
        except (TakeoverError, StoreError) as error:
            return {"error": str(error), "status": 409 if isinstance(error, TakeoverError) else 503}
        return views.build_entry(live) | details

    # Updates for the consoles

    def _handle_change(self, live: LiveSession, turn: Turn | None) -> None:
        if not self._subscriptions:
            return
        self._changed_ids.add(live.id)
        if turn and (watch := self._watches.get(live.id)):
            watch.turns[turn.index] = turn
            self._send_to_watchers(
                live.id, {"type": "turns", "session": live.id, "turns": [views.serialize_turn(turn)]}
            )

    def _extend_leases(self, stall_s: float) -> None:
        """Do not count a stall of this worker against the consoles, whose heartbeats it could not read."""
        for subscription in self._subscriptions.values():
            subscription.expires += stall_s
            for live in self._list_held_sessions(subscription.console_id):
                live.extend_hold(stall_s)

    def _expire_leases(self) -> None:
        now = time.monotonic()
        for console_id in [key for key, subscription in self._subscriptions.items() if subscription.expires < now]:
            del self._subscriptions[console_id]
        for live in [live for live in self.sessions.values() if live.needs_update]:
            live.update_phase()
        for session_id in list(self._watches):
            watchers = self._list_watchers(session_id)
            if call := self.sessions[session_id].call:
                is_audible = any(subscription.is_listening for subscription in watchers)
                call.set_audio_listener(partial(self._send_audio, session_id) if is_audible else None)
            if not watchers:
                del self._watches[session_id]

    def _publish_changes(self) -> None:
        changed_ids, self._changed_ids = self._changed_ids, set()
        open_turns = {}
        for session_id, live in self.sessions.items():
            current = live.channel.list_open_turns() if live.channel else []
            if current != self._open_turns.get(session_id, []):
                self._open_turns[session_id] = current
                open_turns[session_id] = views.mask_open_turns(live, current)
        if changed_ids or open_turns:
            update = self._build_list_update(list(changed_ids & self.sessions.keys())) | {"open_turns": open_turns}
            for subscription in self._subscriptions.values():
                self._send_to_console(subscription, update)
        for session_id in changed_ids & self._watches.keys():
            self._tasks.start_task(self._send_details(self.sessions[session_id]))

    def _build_list_update(self, changed_ids: Sequence[str]) -> Message:
        entries = [views.build_entry(self.sessions[session_id]) for session_id in changed_ids]
        return {"type": "sessions", "worker": self._worker_id, "ids": list(self.sessions), "entries": entries}

    def _start_watch(self, subscription: _Subscription, live: LiveSession) -> None:
        watch = self._watches.setdefault(live.id, _Watch())

        async def send_transcript() -> None:
            if not watch.is_loaded:
                with suppress(StoreError):
                    stored_turns = await live.conversation.get_transcript()
                    watch.turns, watch.is_loaded = {turn.index: turn for turn in stored_turns} | watch.turns, True
            turns = [views.serialize_turn(turn) for turn in (live.recent_turns | watch.turns).values()]
            self._send_to_console(subscription, {"type": "turns", "session": live.id, "turns": turns})
            await self._send_details(live)

        self._tasks.start_task(send_transcript())

    async def _send_details(self, live: LiveSession) -> None:
        if watch := self._watches.get(live.id):
            turns = [turn for _, turn in sorted(watch.turns.items())]
            details = await views.build_details(live, turns, self._runtime.orders)
            self._send_to_watchers(live.id, {"type": "details", "session": live.id, **details})

    def _send_audio(self, session_id: str, all_voices: bytes, without_microphone: bytes) -> None:
        hold = live.hold if (live := self.sessions.get(session_id)) else None
        for subscription in self._list_watchers(session_id):
            if subscription.is_listening:
                pcm = without_microphone if hold and hold.console_id == subscription.console_id else all_voices
                self.bus.send_message(subscription.address, "audio", {"console": subscription.console_id}, pcm)

    def _send_to_watchers(self, session_id: str, message: Message) -> None:
        for subscription in self._list_watchers(session_id):
            self._send_to_console(subscription, message)

    def _send_to_console(self, subscription: _Subscription, message: Message) -> None:
        self.bus.send_message(subscription.address, "update", {"console": subscription.console_id, "body": message})

    def _list_watchers(self, session_id: str) -> list[_Subscription]:
        return [item for item in self._subscriptions.values() if item.session_id == session_id]

    def _list_held_sessions(self, console_id: str) -> list[LiveSession]:
        return [live for live in self.sessions.values() if live.hold and live.hold.console_id == console_id]


@asynccontextmanager
async def open_hub(runtime: Runtime) -> AsyncIterator[LiveHub]:
    """Join the other workers, and yield this worker's hub. Raises `BadInputError` or `StoreError`."""
    configured_host = runtime.settings.takeover.worker_host
    host = str(configured_host) if configured_host else await runtime.store.get_local_host()
    hub = LiveHub(runtime, Bus(WorkerDirectory(runtime.fail_fast_store), host))
    async with hub.bus.open(), run_in_background(hub.run_updates()):
        yield hub
