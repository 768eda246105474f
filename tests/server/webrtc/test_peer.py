"""Audio over WebRTC. The browser tests cover the page's side."""

import asyncio
import inspect
from fractions import Fraction

import aioice.ice
import av
import numpy as np
import pytest
from aiortc import MediaStreamTrack, RTCConfiguration, RTCPeerConnection
from aiortc.jitterbuffer import JitterBuffer
from aiortc.rtp import RtpPacket
from prometheus_client import REGISTRY

from crosstalk.server.webrtc.opus import JITTER_BUFFER_ATTRIBUTE, SILENT_PACKET, PacedTrack, RtpDecoder
from crosstalk.server.webrtc.peer import filter_candidates, restrict_to_address
from tests.support.hosted import start_hosted_server
from tests.support.peer import connect_webrtc
from tests.support.tones import ToneCodec, create_silence
from tests.support.waiting import wait_until


async def encode_packets(pcm, rate):
    track, packets = PacedTrack(rate, lambda _: None), []
    track.buffer += pcm
    while (payload := bytes(await track.recv())) != SILENT_PACKET:
        packets.append(RtpPacket(timestamp=(960 * (len(packets) - 10)) % 2**32, payload=payload))  # wraps at 2**32
    return packets


async def decode_packets(packets, count, rate=16_000):
    decoder = RtpDecoder(rate)
    for packet in packets:
        decoder.add(packet)
    return b"".join([await decoder.read_pcm() for _ in range(count)])


@pytest.mark.parametrize("rate", [8000, 11025, 48000])
async def test_opus_round_trip_preserves_speech_at_any_sample_rate(rate):
    tones = ToneCodec()
    packets = await encode_packets(tones.encode_text("one two", rate), rate)
    assert tones.decode_words(await decode_packets(packets, len(packets))) == ["one", "two"]


async def test_lost_late_and_corrupt_packets_become_silence_of_equal_duration():
    packets = await encode_packets(ToneCodec().encode_text("one two"), 16_000)
    intact_pcm = await decode_packets(packets, len(packets))
    packets[5:7] = packets[6], packets[5]
    packets[12].payload = b"\xff" * 9
    del packets[20]
    damaged_pcm = await decode_packets(packets, len(packets) - 2)
    assert len(damaged_pcm) == len(intact_pcm)
    assert sum(not frame.any() for frame in np.frombuffer(damaged_pcm[:19200], "<i2").reshape(30, -1)[:, :280]) == 3


async def test_call_uses_webrtc_and_falls_back_to_the_socket_when_the_peer_closes(server, fakes):
    tones = fakes.deepgram.tones
    async with server.open_session("voice") as caller:
        await caller.request_reply("/clearhistory")  # interrupts the long greeting
        async with connect_webrtc(caller) as microphone:
            microphone.buffer += create_silence(0.5) + tones.encode_text("what do you sell")
            await caller.expect_message("reply", final=True, text="Thank you for asking.")
        assert "you" in tones.decode_words(bytes(caller.audio))[-4:]
        await caller.expect_message("transport", transport="socket")
        caller.audio.clear()
        await caller.request_reply("Still there?")
        assert tones.decode_words(bytes(caller.audio))[-1] == "asking."


async def test_webrtc_call_tolerates_five_percent_packet_loss(server, fakes):
    tones, question = fakes.deepgram.tones, "could you tell me what kind of lamps the shop sells"
    async with server.open_session("voice") as caller:
        await caller.request_reply("/clearhistory")
        async with connect_webrtc(caller, loss=0.05) as microphone:
            microphone.buffer += create_silence(0.5) + tones.encode_text(question)
            transcript = await caller.expect_message("transcript", final=True)
            await caller.expect_message("reply", final=True, text="Thank you for asking.", interrupted=False)
    # The fake STT transcribes a word twice if a lost packet splits it.
    assert list(dict.fromkeys(transcript["text"].split())) == question.split()
    assert "Thank" in tones.decode_words(bytes(caller.audio))
    assert not any(message["type"] == "error" or message.get("transport") == "socket" for message in caller.messages)


async def test_audio_faster_than_real_time_closes_the_peer(server):
    class FastTrack(MediaStreamTrack):
        kind, count = "audio", 0

        async def recv(self):
            await asyncio.sleep(0.002)
            self.count += 1
            packet = av.Packet(SILENT_PACKET)
            packet.pts, packet.time_base = self.count, Fraction(1, 5)
            return packet

    async with server.open_session("voice") as caller, connect_webrtc(caller, microphone=FastTrack()):
        await caller.expect_message("transport", transport="socket")
    assert server.get_metric('crosstalk_refusals_total{limit="audio_speed"}')


def test_private_candidates_are_removed_from_an_offer():
    addresses = ["10.0.0.1", "127.0.0.1", "printer.local", "224.0.0.251", "8.8.4.4"]
    sdp = "v=0\r\n" + "".join(f"a=candidate:1 1 udp 1 {address} 9 typ host\r\n" for address in addresses)
    assert filter_candidates(sdp, keep_public=False) == "v=0\r\n"
    assert filter_candidates(sdp, keep_public=True) == "v=0\r\na=candidate:1 1 udp 1 8.8.4.4 9 typ host\r\n"


async def test_aiortc_receiver_has_the_jitter_buffer_that_the_decoder_replaces():
    connection = RTCPeerConnection(RTCConfiguration(iceServers=[]))
    receiver = connection.addTransceiver("audio").receiver
    assert isinstance(getattr(receiver, JITTER_BUFFER_ATTRIBUTE), JitterBuffer)
    assert list(inspect.signature(JitterBuffer.add).parameters) == list(inspect.signature(RtpDecoder.add).parameters)
    await connection.close()


async def test_address_restriction_affects_only_its_own_connection(monkeypatch):
    assert aioice.ice.get_host_addresses.__module__ == "aioice.ice"
    monkeypatch.setattr(aioice.ice, "get_host_addresses", lambda **_: [])
    addresses = []
    for is_restricted in (True, False):
        connection = RTCPeerConnection(RTCConfiguration(iceServers=[]))
        sender = connection.addTransceiver("audio").sender
        if is_restricted:
            restrict_to_address(sender, "127.0.0.1")
        gatherer = sender.transport.transport.iceGatherer
        await gatherer.gather()
        addresses.append([candidate.ip for candidate in gatherer.getLocalCandidates()])
        await connection.close()
    assert addresses == [["127.0.0.1"], []]


async def test_loopback_client_is_offered_only_the_loopback_address(server):
    async with server.open_session("voice") as caller, connect_webrtc(caller):
        (answer,) = [message for message in caller.messages if message["type"] == "answer"]
    candidates = [line.split() for line in answer["sdp"].splitlines() if line.startswith("a=candidate")]
    assert [candidate[4] for candidate in candidates] == ["127.0.0.1"]


async def test_call_over_the_webrtc_limit_stays_on_the_socket(tmp_path):
    async with start_hosted_server(tmp_path) as hosted:
        hosted.app.state.admission.peers.limit = 1
        async with hosted.open_session() as first, connect_webrtc(first), hosted.open_session() as second:
            await second.send("offer", sdp="not even read")
            await second.expect_message("transport", transport="socket")
            await second.send("text", text="Still there?")
            await second.expect_message("reply", final=True, text="Hello there, how can I help?")
            assert second.audio
            assert REGISTRY.get_sample_value("crosstalk_refusals_total", {"limit": "webrtc"}) == 1
        await wait_until(lambda: not hosted.app.state.admission.peers.active_count)


async def test_invalid_offer_leaves_the_call_on_the_socket(server):
    async with server.open_session("voice") as caller:
        await caller.send("offer", sdp="nonsense")
        await caller.expect_message("transport", transport="socket")
        await caller.send("text", text="Still there?")
        await caller.expect_message("reply", final=True, text="Thank you for asking.")
        assert caller.audio
