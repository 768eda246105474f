// The operator's side of a call: playback of the call's audio, and the microphone.

import { liveClient } from "./live-client.js";

const SAMPLE_RATE_HZ = 16000;
/** The call's audio never pauses, so a backlog would remain as latency. A longer one is discarded. */
const MAX_BACKLOG_S = 0.4;
const MICROPHONE_CONSTRAINTS = {
  audio: { channelCount: 1, echoCancellation: true, noiseSuppression: true, autoGainControl: true },
};

let context;

/** Start the shared `AudioContext`. Safari allows that only during a user gesture. */
export function unlockAudio() {
  if (!context) {
    context = new AudioContext({ latencyHint: "interactive" });
    context.workletLoaded = context.audioWorklet?.addModule(new URL("../caller/worklet.js", import.meta.url));
  }
  context.resume();
}

/** The audio of one session's view. It is released when `signal` aborts. `onChange` follows each change of state. */
export class LiveAudio {
  isListening = false;
  #signal;
  #onChange;
  #nodeReady = null;
  #microphone = null;

  constructor(signal, onChange) {
    this.#signal = signal;
    this.#onChange = onChange;
    signal.addEventListener("abort", () => this.closeMicrophone());
  }

  get isTalking() {
    return Boolean(this.#microphone);
  }

  async setListening(isListening) {
    if (isListening) await this.#getNode();
    if (this.#signal.aborted) return;
    this.isListening = isListening;
    liveClient.updateState({ listening: isListening });
    this.#onChange();
  }

  async openMicrophone() {
    const node = await this.#getNode();
    const stream = await navigator.mediaDevices.getUserMedia(MICROPHONE_CONSTRAINTS).catch(() => {
      throw new Error("The microphone cannot be used. Check that one is connected, and that this page may use it.");
    });
    this.#microphone = context.createMediaStreamSource(stream);
    this.#microphone.connect(node);
    stream.getAudioTracks()[0].onended = () => this.closeMicrophone();
    if (this.#signal.aborted) this.closeMicrophone();
    else await this.setListening(true);
  }

  closeMicrophone() {
    if (!this.#microphone) return;
    this.#microphone.disconnect();
    for (const track of this.#microphone.mediaStream.getTracks()) track.stop();
    this.#microphone = null;
    this.#onChange();
  }

  #getNode() {
    if (!isSecureContext) throw new Error("A call's audio needs HTTPS, or an address on this computer.");
    unlockAudio();
    return (this.#nodeReady ??= context.workletLoaded.then(() => this.#createNode()));
  }

  #createNode() {
    const node = new AudioWorkletNode(context, "duplex", {
      channelCount: 1,
      channelCountMode: "explicit",
      outputChannelCount: [1],
      processorOptions: { streamRateHz: SAMPLE_RATE_HZ },
    });
    // Every browser's echo cancellation uses a media element as its reference, but not all use Web Audio.
    const player = Object.assign(new Audio(), { srcObject: node.connect(context.createMediaStreamDestination()).stream });
    player.play().catch(() => {});
    let receivedS = 0;
    node.port.onmessage = ({ data }) => {
      if (data.pcm) return this.isTalking && liveClient.sendAudio(data.pcm);
      if (receivedS - data.playedS > MAX_BACKLOG_S) node.port.postMessage({ clearPlayback: true });
    };
    const playAudio = ({ detail: pcm }) => {
      receivedS += pcm.byteLength / 2 / SAMPLE_RATE_HZ;
      node.port.postMessage({ pcm }, [pcm]);
    };
    liveClient.addEventListener("audio", playAudio, { signal: this.#signal });
    this.#signal.addEventListener("abort", () => {
      node.disconnect();
      node.port.close();
      player.srcObject = null;
    });
    return node;
  }
}
