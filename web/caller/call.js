// The voice part of a session: audio I/O, transport selection, muting and hold-to-talk.

import { AudioIO } from "./audio.js";
import { startMeters, stopMeters } from "./meters.js";
import { Peer } from "./peer.js";

export class Call {
  /** "microphone" (awaiting permission), "connecting", or the turn state: "listening", "thinking", "speaking" or "yielding". */
  state = "microphone";
  transport = "socket";
  isMuted = false;
  isHeld = false;
  #isHoldToTalk = false;
  #session = null;
  #peer = null;
  #hasStartedMeters = false;

  /** Must run during a user gesture. `callbacks` has `onPauseChange` and `onError`; see `AudioIO`. */
  constructor(callbacks) {
    this.audio = new AudioIO({
      ...callbacks,
      onAudioFrame: (pcm) => this.#peer?.isConnected || this.#session?.sendAudio(pcm),
      onPlayed: (seconds) => this.#send({ type: "played", seconds }),
      onTrack: (track) => this.#peer?.replaceTrack(track),
    });
  }

  get isConnected() {
    return Boolean(this.#session);
  }

  /** Whether the microphone track is disabled, by muting or by hold-to-talk. */
  get isSilenced() {
    return this.#isHoldToTalk ? !this.isHeld : this.isMuted;
  }

  async openMicrophone() {
    await this.audio.open();
    this.state = "connecting";
  }

  /** Start streaming to `session`. Called whenever the server accepts the call, including after a reconnect. */
  attachSession(session, iceServers) {
    this.detachSession();
    this.#session = session;
    this.state = "listening";
    this.audio.resetPlayback();
    if (!this.#hasStartedMeters) startMeters(this.audio);
    this.#hasStartedMeters = true;
    const peer = (this.#peer = new Peer((message) => this.#send(message)));
    peer.sendOffer(iceServers, this.audio).catch(() => peer.close());
  }

  /** Stop streaming after a disconnect. The microphone stays open. */
  detachSession() {
    this.#peer?.close();
    this.#session = this.#peer = null;
    this.transport = "socket";
    if (this.state !== "microphone") this.state = "connecting";
  }

  close() {
    this.detachSession();
    this.audio.close();
    stopMeters();
  }

  acceptAnswer(sdp) {
    this.#peer?.acceptAnswer(sdp);
  }

  setTransport(transport) {
    this.transport = transport;
    if (transport === "socket") this.#peer?.close();
  }

  setMuted(isMuted) {
    this.isMuted = isMuted;
    this.#updateMicrophoneState();
  }

  setHoldToTalk(isEnabled) {
    if (!isEnabled) this.setHeld(false);
    this.#isHoldToTalk = isEnabled;
    this.#updateMicrophoneState();
  }

  setHeld(down) {
    if (!this.#isHoldToTalk || down === this.isHeld) return;
    this.isHeld = down;
    this.#updateMicrophoneState();
    this.#send({ type: "hold", down });
  }

  #updateMicrophoneState() {
    this.audio.setSilenced(this.isSilenced);
  }

  #send(message) {
    this.#session?.send(message);
  }
}
