"""The /v1/speak part of the fake Deepgram.

Its own faults are "ignore_clear" (no Cleared, and it goes on), "false_clear" (Cleared, yet it goes on), "warning" (a
Warning that does not affect the audio), "flush_limit" (every Flush is refused) and "delay" (another rendering of the
same text, which starts with a pause; "delay and drop" combines the two).
"""

import asyncio
import json
import re
from contextlib import suppress

from websockets.exceptions import ConnectionClosed

from tests.support.tones import create_silence

_AFTER_TWO_SPELLED_LETTERS = re.compile(r"(\b[A-Z][ -][A-Z])[ -][A-Z]\b.*")  # users report that the audio ends there


class AuraSession:
    def __init__(self, deepgram, socket, connection):
        self.deepgram, self.socket, self.connection = deepgram, socket, connection
        self.text, self.job = "", None

    async def send(self, kind, **fields):
        await self.connection.send(json.dumps({"type": kind, **fields}))

    async def handle_message(self, message):
        fault = self.socket.fault
        if message["type"] == "Speak":
            self.text += message["text"]
            if len(message["text"]) > 2000 or sum(map(len, self.socket.texts)) > 2400:
                await self.connection.close(1008, "DATA-0001")
            elif fault == "warning":
                await self.send("Warning", code="SYNTHESIS_RETRYING", description="Retrying.")
        elif message["type"] == "Flush" and (self.socket.count("Flush") > 20 or fault == "flush_limit"):
            await self.send("Warning", code="EXCESSIVE_FLUSH", description="Rate limit exceeded for flushes.")
        elif message["type"] == "Flush":
            self.job, self.text = asyncio.create_task(self.send_speech(self.text)), ""
        elif message["type"] == "Clear" and fault != "ignore_clear":
            if fault != "false_clear":
                self.stop()
            await self.send("Cleared", sequence_id=0)

    async def send_speech(self, text):
        rate = int(self.socket.query["sample_rate"])
        audio = self.deepgram.tones.encode_text(_AFTER_TWO_SPELLED_LETTERS.sub(r"\1", text), rate)
        if self.socket.fault in ("delay", "delay and drop"):
            audio = create_silence(0.75, rate) + audio
        size = rate // 2 + 1  # odd: a frame may end inside a sample
        with suppress(ConnectionClosed):
            for start in range(0, len(audio), size):
                if str(self.socket.fault).endswith("drop") and start >= 2 * rate * self.deepgram.drop_after_s:
                    return await self.connection.close(1011)
                await self.connection.send(audio[start : start + size])
                await asyncio.sleep(self.deepgram.chunk_pause_s)
            await self.send("Flushed", sequence_id=self.socket.count("Flush") - 1)
        return None

    def stop(self):
        if self.job:
            self.job.cancel()
