// Upgrades a call from the WebSocket to WebRTC. If the peer connection fails, the audio stays on the WebSocket.

const ICE_GATHERING_TIMEOUT_MS = 2000;

export class Peer {
  #connection;
  #sender;
  #send;
  /** Whether microphone audio is sent over WebRTC instead of the WebSocket. */
  isConnected = false;

  constructor(send) {
    this.#send = send;
  }

  /** Create the peer connection for the tracks of `audio`, and send its SDP offer. */
  async sendOffer(iceServers, audio) {
    const connection = (this.#connection = new RTCPeerConnection({ iceServers }));
    this.#sender = connection.addTrack(audio.track);
    connection.ontrack = ({ track }) => audio.playRemote(new MediaStream([track])).catch(() => this.#fallBackToSocket());
    connection.onconnectionstatechange = () => {
      if (connection.connectionState === "connected") {
        this.isConnected = true;
        this.#send({ type: "transport", transport: "webrtc" });
      } else if (["disconnected", "failed"].includes(connection.connectionState)) this.#fallBackToSocket();
    };
    await connection.setLocalDescription();
    if (iceServers.length) await this.#waitForIceGathering(); // only a server behind NAT needs the client's candidates
    if (connection.signalingState !== "closed") this.#send({ type: "offer", sdp: connection.localDescription.sdp });
  }

  acceptAnswer(sdp) {
    this.#connection?.setRemoteDescription({ type: "answer", sdp }).catch(() => this.#fallBackToSocket());
  }

  replaceTrack(track) {
    this.#sender?.replaceTrack(track).catch(() => this.#fallBackToSocket());
  }

  close() {
    this.isConnected = false;
    this.#connection?.close();
  }

  #fallBackToSocket() {
    if (this.isConnected) this.#send({ type: "transport", transport: "socket" });
    this.close();
  }

  #waitForIceGathering() {
    return new Promise((resolve) => {
      this.#connection.onicecandidate = ({ candidate }) => candidate || resolve();
      setTimeout(resolve, ICE_GATHERING_TIMEOUT_MS);
    });
  }
}
