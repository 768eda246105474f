"""WebSockets whose JSON messages name the context, or text, to which they belong, and whose audio has timestamps."""

import asyncio
import json
import re
import unicodedata
from abc import abstractmethod
from contextlib import AbstractAsyncContextManager
from typing import Any

from crosstalk.providers.hosted_tts.connection import TTSConnection
from crosstalk.providers.websocket import WebSocketTransport
from crosstalk.tasks import run_until_first_completes
from crosstalk.text.scripts import UNSPACED_CHARACTERS
from crosstalk.voice.speech import TextMark

MAX_SKIPPED_LETTERS = 24  # a token further ahead than this is more likely to be another occurrence of the same word

_UNSPACED_CHARACTER = re.compile(f"[{UNSPACED_CHARACTERS}]")


class TokenAligner:
    """Finds a service's tokens in `text`, in order. A token is a word, a part of a word or a character.

    Only letters and digits are compared, since services differ in how they report case, punctuation and spaces.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        folded = [_fold_letters(character) for character in text]
        self._letters = "".join(folded)
        self._text_indexes = [index for index, letters in enumerate(folded) for _ in letters]  # one for each letter
        self._cursor = 0

    @property
    def is_complete(self) -> bool:
        """Whether the last letter of the text has been found."""
        return self._cursor == len(self._letters)

    def align_token(self, token: str, start_s: float, end_s: float) -> tuple[TextMark, ...]:
        """Return the marks for the start and end of `token`, or none if the service has rewritten it."""
        letters = "".join(map(_fold_letters, token))
        for start in range(self._cursor, self._cursor + MAX_SKIPPED_LETTERS) if letters else ():
            end = start + len(letters)
            if self._letters.startswith(letters, start) and (
                start == self._cursor or (self._is_boundary(start) and self._is_boundary(end))
            ):
                self._cursor = end
                return TextMark(self._text_indexes[start], start_s), TextMark(self._text_indexes[end - 1] + 1, end_s)
        return ()

    def _is_boundary(self, position: int) -> bool:
        """Return whether a word may end before the letter at `position`."""
        if position == len(self._letters):
            return True
        before, after = self._text_indexes[position - 1 : position + 1]
        return after - before > 1 or bool(_UNSPACED_CHARACTER.search(self._text, before, after + 1))


def _fold_letters(character: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", character).casefold()))


class ContextConnection(TTSConnection[WebSocketTransport]):
    """Gives each text a new context, so a cancelled text's late audio is recognized and the socket stays in use."""

    def __init__(self, service: str, opening: AbstractAsyncContextManager[WebSocketTransport]) -> None:
        super().__init__(service, opening)
        self._send_queue: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self._context_count, self._context_id = 0, ""
        self._aligner = TokenAligner("")

    @abstractmethod
    def _open_context(self, text: str) -> None:
        """Queue the messages that request `text` in the current context."""

    @abstractmethod
    def _handle_message(self, message: dict[str, Any]) -> None:
        """Handle a `message` of any context. Raises `ServiceError` if it reports a failure."""

    def _send_text(self, text: str) -> None:
        self._context_count += 1
        self._context_id = f"c{self._context_count}"
        self._open_context(text)
        self._aligner = TokenAligner(text)

    def _send_to_context(self, fields: dict[str, Any]) -> None:
        self._send_queue.put_nowait({"context_id": self._context_id} | fields)

    def _is_current(self, context_id: str | None) -> bool:
        return self._output is not None and context_id == self._context_id

    async def _exchange_messages(self, socket: WebSocketTransport) -> None:
        async def send_messages() -> None:
            while True:
                await socket.send(json.dumps(await self._send_queue.get()))

        async def receive_messages() -> None:
            while True:
                self._handle_message(json.loads(await socket.recv()))

        await run_until_first_completes(send_messages(), receive_messages())
