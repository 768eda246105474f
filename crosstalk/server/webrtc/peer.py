"""The WebRTC peer connection of one call. The call's socket carries the signalling, and the audio if the peer fails."""

import asyncio
import logging
from ipaddress import ip_address
from typing import Protocol

from aioice import Candidate
from aiortc import RTCConfiguration, RTCIceServer, RTCPeerConnection, RTCRtpSender, RTCSessionDescription

from crosstalk.config.sections import ServerSettings
from crosstalk.server.rate_limits import AUDIO_BURST_S, MAX_AUDIO_SPEED, LimitError, TokenBucket
from crosstalk.server.webrtc.opus import PacedTrack, RtpDecoder

log = logging.getLogger(__name__)

CONNECT_TIMEOUT_S = 15
AUDIO_TIMEOUT_S = 3
"""Browsers send packets even when muted, so this long without any means that the network path has failed."""


class PeerListener(Protocol):
    """The callbacks of a `Peer`."""

    def on_peer_answer(self, sdp: str) -> None:
        """Handle the SDP answer, which includes all of the server's candidates."""

    def on_peer_audio(self, pcm: bytes) -> None:
        """Handle decoded audio from the client."""

    def on_peer_playback(self, unplayed_s: float) -> None:
        """Handle a new estimate of the audio that the client has not yet played."""

    def on_peer_failure(self) -> None:
        """Handle the end of the connection for any reason other than `Peer.close`."""


def filter_candidates(sdp: str, *, keep_public: bool) -> str:
    """Return `sdp` without its ICE candidates, or with only the public ones if `keep_public` is true.

    The server sends packets to an offer's candidates, so a client must not be able to name arbitrary addresses. The
    server can answer the browser's connectivity checks without any, except behind NAT, where it needs the public ones.
    """

    def is_allowed(line: str) -> bool:
        if not line.startswith(("a=candidate", "a=end-of-candidates")):
            return True
        try:
            address = ip_address(line.split()[4])
        except IndexError, ValueError:
            return False
        return keep_public and address.is_global and not address.is_multicast

    return "".join(f"{line}\r\n" for line in sdp.splitlines() if is_allowed(line))


def restrict_to_address(sender: RTCRtpSender, address: str) -> None:
    """Make the ICE transport of `sender` bind to `address` only. Other connections in the process are not affected.

    aioice binds to every interface except loopback, and has no option for it. A client on this machine needs the
    opposite: the call must work with no network, and open no port to one. A test guards the private attribute.
    """
    connection = sender.transport.transport.iceGatherer._connection
    get_candidates = connection.get_component_candidates

    async def get_restricted_candidates(component: int, addresses: list[str], timeout: int = 5) -> list[Candidate]:  # noqa: ASYNC109
        return await get_candidates(component, [address], timeout)

    connection.get_component_candidates = get_restricted_candidates  # type: ignore[method-assign]


class Peer:
    """The server's side of a peer connection with one Opus audio track. Its PCM is mono, at `sample_rate`."""

    def __init__(self, settings: ServerSettings, sample_rate: int, listener: PeerListener) -> None:
        servers = [RTCIceServer(url, settings.turn_username, settings.turn_password) for url in settings.ice_urls]
        self._is_behind_nat = bool(servers)
        # Without a list, even an empty one, aiortc would use Google's STUN server.
        self._connection = RTCPeerConnection(RTCConfiguration(iceServers=servers))
        self._track = PacedTrack(sample_rate, listener.on_peer_playback)
        self._decoder = RtpDecoder(sample_rate)
        self._sample_rate, self._listener = sample_rate, listener
        self._task: asyncio.Task[None] | None = None

    @property
    def is_open(self) -> bool:
        """Whether an offer was accepted and the connection has not ended."""
        return self._task is not None and not self._task.done()

    def accept_offer(self, sdp: str, loopback_address: str | None) -> None:
        """Start to negotiate. With `loopback_address`, the server offers that address alone."""
        self._task = asyncio.create_task(self._run_connection(sdp, loopback_address))

    def write_audio(self, pcm: bytes) -> None:
        """Queue `pcm` to be sent in real time."""
        self._track.buffer += pcm

    def clear_audio(self) -> None:
        """Discard the audio that has not been sent."""
        self._track.buffer.clear()

    async def close(self) -> None:
        """Close the connection without notifying the listener."""
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        await self._connection.close()

    async def _run_connection(self, sdp: str, loopback_address: str | None) -> None:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S) as deadline:
                await self._negotiate_session(sdp, loopback_address)
                await self._receive_audio(deadline)
        except Exception as error:  # for an invalid offer, aiortc raises AssertionError, LookupError or ValueError
            log.info("Audio stays on the socket: WebRTC ended with %s", type(error).__name__)
        self._listener.on_peer_failure()
        await asyncio.shield(self._connection.close())

    async def _negotiate_session(self, sdp: str, loopback_address: str | None) -> None:
        if [line.split()[0] for line in sdp.splitlines() if line.startswith("m=")] != ["m=audio"]:
            raise ValueError("expected an offer with exactly one media section, of type audio")
        transceiver = self._connection.addTransceiver(self._track)
        codecs = transceiver.sender.getCapabilities("audio").codecs
        transceiver.setCodecPreferences([codec for codec in codecs if codec.name == "opus"])
        self._decoder.replace_jitter_buffer(transceiver.receiver)
        offer = RTCSessionDescription(filter_candidates(sdp, keep_public=self._is_behind_nat), "offer")
        await self._connection.setRemoteDescription(offer)
        if loopback_address:
            restrict_to_address(transceiver.sender, loopback_address)
        await self._connection.setLocalDescription(await self._connection.createAnswer())
        self._listener.on_peer_answer(self._connection.localDescription.sdp)

    async def _receive_audio(self, deadline: asyncio.Timeout) -> None:
        loop, audio_bucket = asyncio.get_running_loop(), TokenBucket(MAX_AUDIO_SPEED, AUDIO_BURST_S)
        while True:
            pcm = await self._decoder.read_pcm()
            if not audio_bucket.try_consume(len(pcm) / 2 / self._sample_rate):
                raise LimitError("audio_speed", "limits.audio_speed")
            deadline.reschedule(loop.time() + AUDIO_TIMEOUT_S)
            self._listener.on_peer_audio(pcm)
