"""A session's recording on its timeline. The store holds only the calls' audio; silence is inserted on reading."""

import asyncio
import sys
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from crosstalk.store.export import read_record
from crosstalk.store.models import RECORDING_RATE_HZ
from crosstalk.store.session_interface import SessionArchive
from crosstalk.store.timeline import TimedCall, get_timeline

_SAMPLE_BYTES = 4  # PCM16 in stereo
_BYTES_PER_S = RECORDING_RATE_HZ * _SAMPLE_BYTES
_PLAYBACK_TAIL_S = 0.3  # the agent's audio may outlast a call's last event by this much


class _Segment(NamedTuple):
    """`size` bytes from `stored_offset` in the stored audio, which play from `output_offset` in the recording."""

    stored_offset: int
    output_offset: int
    size: int


@dataclass(frozen=True, slots=True)
class Recording:
    """Stereo PCM16 at `RECORDING_RATE_HZ`. It keeps the size that it had when opened, even during a call."""

    _store: SessionArchive
    _session_id: str
    _segments: Sequence[_Segment]

    @property
    def size(self) -> int:
        return self._segments[-1].output_offset + self._segments[-1].size

    @property
    def duration_s(self) -> float:
        return self.size / _BYTES_PER_S

    async def read(self) -> AsyncIterator[bytes]:
        """Yield the recording in chunks, with silence between its calls."""
        stored_position = output_position = 0
        async for chunk in self._store.read_audio(self._session_id):
            for segment in self._segments:
                start = max(segment.stored_offset - stored_position, 0)
                end = min(segment.stored_offset + segment.size - stored_position, len(chunk))
                if start < end:
                    for offset in range(output_position, segment.output_offset, _BYTES_PER_S):
                        yield bytes(min(segment.output_offset - offset, _BYTES_PER_S))
                    yield chunk[start:end]
                    output_position = max(output_position, segment.output_offset) + end - start
            stored_position += len(chunk)


async def open_recording(store: SessionArchive, session_id: str) -> Recording | None:
    """Return the recording of `session_id`, or None if the session does not exist or has no audio."""
    # The size is read first, because a call's offset is stored before its audio.
    if not (stored_size := await store.get_audio_size(session_id)) or not (
        record := await read_record(store, session_id)
    ):
        return None
    calls = (await asyncio.to_thread(get_timeline, record)).calls
    positions = await _estimate_positions(store, session_id, [call for call in calls if not call.has_markers])
    marked_positions = [(call.audio_offset, _to_bytes(call.start)) for call in calls if call.audio_offset is not None]
    for position in marked_positions:
        while positions and positions[-1][0] >= position[0]:  # that call has no audio before this one's
            positions.pop()
        positions.append(position)
    segments = []
    for (offset, start), (next_offset, next_start) in pairwise([*positions, (stored_size, sys.maxsize)]):
        # Only the idle end of a call with no `CallEnded` can reach the next call's start.
        size = min(min(next_offset, stored_size) - offset, next_start - start)
        if size > 0:
            segments.append(_Segment(offset, start, size))
    return Recording(store, session_id, segments or [_Segment(0, 0, stored_size)])


async def _estimate_positions(
    store: SessionArchive, session_id: str, calls: Sequence[TimedCall]
) -> list[tuple[int, int]]:
    """Return the stored offset and the output offset of each of `calls`, which format 1 stored without markers.

    A call's length was not stored, but the agent's channel is zero between replies. So the first non-zero sample
    after one call's last event is the next call's first word, whose time on that call's clock is known.
    """
    positions = [(0, _to_bytes(call.start)) for call in calls[:1]]
    for previous, call in pairwise(calls):
        offset = positions[-1][0] + _to_bytes(previous.duration_s)
        if call.first_playback_s <= call.duration_s:
            onset = await _find_playback_onset(store, session_id, offset + _to_bytes(_PLAYBACK_TAIL_S))
            offset = max(offset, onset - _to_bytes(call.first_playback_s))
        positions.append((offset, _to_bytes(call.start)))
    return positions


async def _find_playback_onset(store: SessionArchive, session_id: str, min_offset: int) -> int:
    """Return the first offset from `min_offset` at which the agent's channel is not zero, or 0 if there is none."""
    onset = position = 0
    async for chunk in store.read_audio(session_id):
        start = max(min_offset - position, 0)
        if not onset and start < len(chunk) and (audible := np.frombuffer(chunk[start:], "<i2")[1::2] != 0).any():
            onset = position + start + int(audible.argmax()) * _SAMPLE_BYTES
        position += len(chunk)
    return onset


def _to_bytes(seconds: float) -> int:
    return round(seconds * RECORDING_RATE_HZ) * _SAMPLE_BYTES
