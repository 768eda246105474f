"""A real-time WebSocket caller for the benchmarks."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

import numpy as np

from benchmarks.scenes import FRAME_SAMPLES, SAMPLE_RATE_HZ, Scene
from crosstalk.scenarios.audio import Loudspeaker, Microphone
from tests.support.server import RunningServer

FRAME_S = FRAME_SAMPLES / SAMPLE_RATE_HZ


class LiveCaller:
    """Connects a simulated microphone and loudspeaker to `socket`."""

    def __init__(self, socket, background):
        self.socket = socket
        self.messages = []
        """(arrival time, message) for each JSON message received."""
        self._microphone, self._loudspeaker = Microphone(background), Loudspeaker()
        self.get_audible_frames = self._loudspeaker.get_audible_frames

    async def send_audio(self):
        async for frame in self._microphone.stream_frames():
            await self.socket.send(frame)

    async def receive_messages(self):
        """Record JSON messages, and play audio frames."""
        async for data in self.socket:
            if isinstance(data, bytes):
                self._loudspeaker.queue_audio(data)
                continue
            self.messages.append((monotonic(), message := json.loads(data)))
            if message["type"] == "clear":
                self._loudspeaker.clear_buffer()

    def queue_speech(self, scene: Scene):
        """Queue the audio of `scene` for sending. Return the monotonic start and end times of its speech."""
        start_time = self._microphone.queue_speech(scene.audio)
        return start_time + scene.start, start_time + scene.end

    def find_messages(self, since, **fields):
        """Return (time, message) for each message received from `since` onward that contains `fields`."""
        return [
            (time, message) for time, message in self.messages if time >= since and fields.items() <= message.items()
        ]

    async def wait_until(self, condition, deadline):
        """Poll `condition` until it is truthy or `deadline` passes, and return its last value."""
        while not (value := condition()) and monotonic() < deadline:  # noqa: ASYNC110  (conditions depend on the clock)
            await asyncio.sleep(FRAME_S)
        return value


@asynccontextmanager
async def open_live_call(
    server: RunningServer, persona, background: np.ndarray | None = None
) -> AsyncIterator[LiveCaller]:
    """Start a call, and yield its caller after the greeting. `background` is looped under the caller's speech."""
    async with (
        server.open_session(mode="voice", sample_rate=SAMPLE_RATE_HZ, persona=persona) as client,
        asyncio.TaskGroup() as group,
    ):
        caller = LiveCaller(client.socket, background)
        tasks = [group.create_task(caller.send_audio()), group.create_task(caller.receive_messages())]
        await caller.wait_until(lambda: caller.find_messages(0, type="reply", final=True), monotonic() + 30)
        await asyncio.sleep(0.3)
        yield caller
        for task in tasks:
            task.cancel()
        await client.send("end")
