"""Records a call's audio in stereo (`store.keep_audio`), and appends it to the store in the background.

Chunks are stored in order and without gaps, so that each sample's offset corresponds to its time on the call's clock.
"""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from crosstalk.dialog.interfaces import DialogSession
from crosstalk.errors import CrosstalkError, StoreError
from crosstalk.turns.event_log import RecordingStarted, encode_entry
from crosstalk.voice.audio_input import AudioFramer
from crosstalk.voice.speech import FRAME_BYTES, FRAME_S, LISTEN_RATE_HZ

log = logging.getLogger(__name__)

CHUNK_FRAMES = 150
RETRY_INTERVAL_S = 2.0
MAX_ATTEMPTS = 30
MAX_BUFFERED_CHUNKS = 60  # three minutes; in a longer outage, further audio is stored as silence

type TaskStarter = Callable[[Coroutine[Any, Any, None]], object]


class AudioRecorder:
    """Interleaves the user (left) and the agent (right) at 16 kHz, and passes the result to `sink` in chunks.

    Audio is buffered until `flush_audio`, so that `mute_interval` can apply to audio that has already been received.
    `sample_rate` is that of the agent's audio.
    """

    def __init__(self, sample_rate: int, sink: Callable[[bytes], object]) -> None:
        self._sink = sink
        self._framer = AudioFramer(sample_rate)
        self._unplayed_frames: deque[bytes] = deque(maxlen=CHUNK_FRAMES)  # the agent's audio is sent ahead of time
        self._user_frames: list[bytes] = []
        self._agent_frames: list[bytes] = []
        self._flushed_frame_count = 0
        self._muted_intervals: list[tuple[float, float]] = []

    def add_agent_audio(self, pcm: bytes) -> None:
        self._unplayed_frames.extend(self._framer.split_frames(pcm))

    def add_user_frame(self, frame: bytes) -> None:
        """Advance the recording by one frame: `frame`, and the agent's next frame or silence."""
        self._user_frames.append(frame)
        self._agent_frames.append(self._unplayed_frames.popleft() if self._unplayed_frames else bytes(FRAME_BYTES))

    def mute_interval(self, start: float, end: float) -> None:
        """Zero both channels from `start` to `end` on the call's clock, since either may contain the other's echo."""
        self._muted_intervals.append((start, end))

    def flush_audio(self, until: float = math.inf) -> None:
        """Output the whole chunks that end by `until` on the call's clock, or by default all the audio."""
        while self._user_frames and (self._flushed_frame_count + CHUNK_FRAMES) * FRAME_S <= until:
            channels = (self._user_frames[:CHUNK_FRAMES], self._agent_frames[:CHUNK_FRAMES])
            del self._user_frames[:CHUNK_FRAMES], self._agent_frames[:CHUNK_FRAMES]
            samples = np.stack([np.frombuffer(b"".join(frames), "<i2") for frames in channels], axis=1)
            chunk_start = self._flushed_frame_count * FRAME_S
            self._muted_intervals = [(start, end) for start, end in self._muted_intervals if end > chunk_start]
            for interval in self._muted_intervals:
                start_index, end_index = (max(round((at - chunk_start) * LISTEN_RATE_HZ), 0) for at in interval)
                samples[start_index:end_index] = 0
            self._flushed_frame_count += CHUNK_FRAMES
            self._sink(samples.tobytes())


class AudioWriters:
    """Creates the audio sinks of a worker's calls, so that the audio of one session's calls is never interleaved."""

    def __init__(self, start_task: TaskStarter) -> None:
        self._start_task = start_task
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def open_sink(
        self,
        dialog: DialogSession,
        append: Callable[[bytes], Awaitable[object]],
        get_size: Callable[[], Awaitable[int]],
        is_replaced: Callable[[], bool] = lambda: False,
    ) -> Callable[[bytes], None]:
        """Return the sink for the `AudioRecorder` of the call that starts next.

        `append` adds audio to the stored recording, and `get_size` returns that recording's size in bytes.
        Once `is_replaced` returns true, another worker owns the session, and audio is added only if it has added none.
        """
        lock = self._locks.setdefault(dialog.session.id, asyncio.Lock())
        return _CallAudioWriter(dialog, append, get_size, is_replaced, lock, self._start_task).write_chunk


class _CallAudioWriter:
    """Appends one call's chunks to the store in order, and retries after a failure."""

    def __init__(
        self,
        dialog: DialogSession,
        append: Callable[[bytes], Awaitable[object]],
        get_size: Callable[[], Awaitable[int]],
        is_replaced: Callable[[], bool],
        lock: asyncio.Lock,
        start_task: TaskStarter,
    ) -> None:
        self._dialog, self._append, self._get_size = dialog, append, get_size
        self._is_replaced, self._lock, self._start_task = is_replaced, lock, start_task
        self._chunks: deque[bytes | int] = deque()  # an int is that many bytes of silence
        self._opened_unix_time = time.time()
        self._stored_size: int | None = None
        self._is_writing = self._is_stopped = self._last_write_failed = False

    def write_chunk(self, pcm: bytes) -> None:
        if self._is_stopped:
            return
        self._chunks.append(pcm if len(self._chunks) < MAX_BUFFERED_CHUNKS else len(pcm))
        if not self._is_writing:
            self._is_writing = True
            self._start_task(self._drain_queue())

    async def _drain_queue(self) -> None:
        """Write the buffered chunks. After `MAX_ATTEMPTS` failures, the next `write_chunk` tries again."""
        try:
            async with self._lock:
                for _ in range(MAX_ATTEMPTS):
                    try:
                        return await self._write_chunks()
                    except StoreError as error:
                        if not self._last_write_failed:
                            log.error("A call's audio could not be stored: %s", error)
                        self._last_write_failed = True
                    await asyncio.sleep(RETRY_INTERVAL_S)
        except CrosstalkError:  # the session was deleted, or another worker owns it
            self._is_stopped = True
            self._chunks.clear()
        finally:
            self._is_writing = False

    async def _write_chunks(self) -> None:
        if self._stored_size is None:
            self._stored_size = await self._get_size()
            self._dialog.record_events([encode_entry(RecordingStarted(self._opened_unix_time, self._stored_size))])
        elif self._is_replaced() and await self._get_size() != self._stored_size:
            raise CrosstalkError("the session's next call has already stored audio")
        elif self._last_write_failed and (size := await self._get_size()) > self._stored_size:
            self._stored_size = size  # the write that reported a failure was applied
            self._chunks.popleft()
        self._last_write_failed = False
        while self._chunks:
            pcm = bytes(self._chunks[0])
            await self._append(pcm)
            self._stored_size += len(pcm)
            self._chunks.popleft()
