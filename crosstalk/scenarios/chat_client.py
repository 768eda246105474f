"""The customer's side of a scenario without audio."""

import asyncio
from bisect import bisect_left
from contextlib import aclosing

from crosstalk.dialog.conversation import Conversation
from crosstalk.dialog.interfaces import PlaybackResult, Response, ResponseResult, UserMessage, WaitingNotice
from crosstalk.dialog.text_reply import run_text_reply
from crosstalk.scenarios.matching import contains_text
from crosstalk.scenarios.results import ScenarioResult, TurnResult
from crosstalk.scenarios.schema import CustomerTurn, Scenario
from crosstalk.store.models import Mode


class ChatClient:
    """Sends the turns to `conversation` as text, and records them in `result`.

    In a `spoken` scenario they are transcripts: replies are worded for speech, and `interrupt_after` truncates them.
    """

    def __init__(self, conversation: Conversation, scenario: Scenario, result: ScenarioResult) -> None:
        self._conversation, self._result, self._timeout_s = conversation, result, scenario.timeout_s
        self._mode: Mode = "voice" if scenario.spoken else "chat"
        self.has_ended = False

    async def receive_greeting(self, next_turn: CustomerTurn | None) -> None:
        greeting = self._conversation.create_fixed_response("greeting", self._mode)
        self._result.greeting = (await self._receive_reply(greeting, next_turn)).turn.text

    async def run_turn(self, turn: CustomerTurn, next_turn: CustomerTurn | None) -> None:
        self._result.turns.append(turn_result := TurnResult(turn.text))
        response = self._conversation.create_response(UserMessage(turn.text, self._mode))
        reply = await self._receive_reply(response, next_turn)
        turn_result.replies, turn_result.calls = [reply.turn.text], list(reply.turn.tools)
        self.has_ended = bool(reply.ending)

    async def _receive_reply(self, response: Response, next_turn: CustomerTurn | None) -> ResponseResult:
        last_words = next_turn.interrupt_after if next_turn and self._mode == "voice" else None
        async with asyncio.timeout(self._timeout_s):
            if last_words is None or (isinstance(last_words, float) and last_words > 0):
                return await run_text_reply(response, lambda event: None)
            response.commit()
            async with aclosing(response.stream_text()) as chunks:
                text = "".join([chunk async for chunk in chunks if not isinstance(chunk, WaitingNotice)]).strip()
            played_text = _truncate_text(text, str(last_words or ""))
            return await response.finish_turn(PlaybackResult(played_text, (), interrupted=played_text != text))


def _truncate_text(text: str, last_words: str) -> str:
    """Return the shortest prefix of `text` that contains `last_words`, or all of `text` if none does."""
    return text[: bisect_left(range(len(text)), True, key=lambda length: contains_text(text[:length], last_words))]
