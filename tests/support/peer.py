"""A client's WebRTC peer on loopback. It uses aiortc's decoder, which is independent of the server's."""

import asyncio
import random
from contextlib import asynccontextmanager

import av
from aiortc import RTCConfiguration, RTCPeerConnection, RTCSessionDescription

from crosstalk.server.webrtc.opus import PacedTrack
from crosstalk.server.webrtc.peer import restrict_to_address


def _add_packet_loss(forward, loss, rng):
    async def forward_or_drop(*packet, **options):
        if rng.random() >= loss:
            await forward(*packet, **options)

    return forward_or_drop


@asynccontextmanager
async def connect_webrtc(caller, rate=16_000, microphone=None, loss=0):
    """Move the call of `caller` to WebRTC, and yield its microphone track. Received audio goes to `caller.audio`.

    To speak, append PCM to the track's `buffer`. `loss` is the fraction of packets dropped in each direction.
    """

    async def record_track(track):
        resampler = av.AudioResampler("s16", "mono", rate)
        while True:
            caller.audio += b"".join(part.to_ndarray().tobytes() for part in resampler.resample(await track.recv()))

    peer = RTCPeerConnection(RTCConfiguration(iceServers=[]))
    peer.addTrack(microphone := microphone or PacedTrack(rate, lambda _: None))
    transport = peer.getSenders()[0].transport
    for method_name in ("_send_rtp", "_handle_rtp_data") if loss else ():
        setattr(
            transport, method_name, _add_packet_loss(getattr(transport, method_name), loss, random.Random(method_name))
        )
    restrict_to_address(peer.getSenders()[0], "127.0.0.1")
    await peer.setLocalDescription(await peer.createOffer())
    await caller.send("offer", sdp=peer.localDescription.sdp)
    await peer.setRemoteDescription(RTCSessionDescription((await caller.expect_message("answer"))["sdp"], "answer"))
    record_task = asyncio.create_task(record_track(peer.getReceivers()[0].track))
    try:
        await caller.send("transport", transport="webrtc")
        await caller.expect_message("transport", transport="webrtc")
        yield microphone
    finally:
        record_task.cancel()
        await peer.close()
