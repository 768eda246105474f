// Microphone capture and audio playback for one call.

export const SAMPLE_RATE_HZ = 24000;

// Not `echoCancellation: "all"`: for a reference of all system audio, Chromium delays the microphone by 170 ms.
const MICROPHONE_CONSTRAINTS = {
  audio: { channelCount: 1, echoCancellation: true, noiseSuppression: true, autoGainControl: true },
};
const ERROR_MESSAGE_KEYS = {
  NotAllowedError: "microphone.denied",
  SecurityError: "microphone.denied",
  NotFoundError: "microphone.not_found",
};

/** Return the message key that explains `error`, a failure to open the microphone. */
export const getMicrophoneErrorKey = (error) =>
  isSecureContext ? (ERROR_MESSAGE_KEYS[error.name] ?? "microphone.failed") : "microphone.insecure";

/** Return the RMS level of `analyser`, with -55 to -13 dBFS mapped to 0 to 1. */
function measureLevel(analyser) {
  const samples = new Float32Array(analyser.fftSize);
  analyser.getFloatTimeDomainData(samples);
  const power = samples.reduce((sum, value) => sum + value * value, 1e-9) / samples.length;
  return Math.max(0, Math.min(1, (10 * Math.log10(power) + 55) / 42));
}

export class AudioIO {
  #context = new AudioContext({ latencyHint: "interactive" });
  #callerAnalyser = this.#context.createAnalyser();
  #agentAnalyser = this.#context.createAnalyser();
  // Playback uses media elements, which more browsers use as an echo reference than Web Audio. Some use only WebRTC's
  // audio, so on the socket they leave an echo, which the server cancels.
  #output = this.#context.createMediaStreamDestination();
  #socketPlayer = Object.assign(new Audio(), { srcObject: this.#output.stream });
  #remotePlayer = new Audio();
  #abortController = new AbortController();
  #isSilenced = false;
  #playbackId = 0;
  #workletNode;
  #microphoneSource;
  #remoteSource;
  #wakeLock;
  track;

  /**
   * Must run during a user gesture, because Safari starts an `AudioContext` only then. `callbacks` has `onAudioFrame(pcm)`,
   * `onPlayed(seconds)`, `onTrack(track)`, `onPauseChange(isPaused)` and `onError(error)`.
   */
  constructor(callbacks) {
    this.callbacks = callbacks;
    this.#resumePlayback();
  }

  async open() {
    const worklet = this.#context.audioWorklet?.addModule(new URL("worklet.js", import.meta.url));
    await Promise.all([worklet, this.#openMicrophone()]);
    if (this.#isClosed) return;
    this.#workletNode = new AudioWorkletNode(this.#context, "duplex", {
      channelCount: 1,
      channelCountMode: "explicit",
      outputChannelCount: [1],
      processorOptions: { streamRateHz: SAMPLE_RATE_HZ },
    });
    this.#workletNode.port.onmessage = ({ data }) => {
      if (data.pcm) this.callbacks.onAudioFrame(data.pcm);
      else if (data.playbackId === this.#playbackId) this.callbacks.onPlayed(data.playedS);
    };
    this.#callerAnalyser.connect(this.#workletNode).connect(this.#output);
    this.#workletNode.connect(this.#agentAnalyser);

    const { signal } = this.#abortController;
    for (const type of ["visibilitychange", "click"]) document.addEventListener(type, () => this.#recoverAudio(), { signal });
    this.#context.addEventListener("statechange", () => this.callbacks.onPauseChange(this.#context.state !== "running"), {
      signal,
    });
    this.#resumePlayback();
  }

  close() {
    if (this.#isClosed) return;
    this.#abortController.abort();
    this.track?.stop();
    this.#wakeLock?.release();
    this.#socketPlayer.srcObject = this.#remotePlayer.srcObject = null;
    this.#context.close();
  }

  /** Reset the playback position, which the server counts from the start of each call. */
  resetPlayback() {
    this.#workletNode.port.postMessage({ playbackId: ++this.#playbackId });
  }

  play(pcm) {
    this.#workletNode?.port.postMessage({ pcm }, [pcm]);
  }

  clearPlayback() {
    this.#workletNode?.port.postMessage({ clearPlayback: true });
  }

  playRemote(stream) {
    this.#remoteSource?.disconnect();
    this.#remoteSource = this.#context.createMediaStreamSource(stream);
    this.#remoteSource.connect(this.#agentAnalyser);
    this.#remotePlayer.srcObject = stream;
    return this.#remotePlayer.play();
  }

  setSilenced(isSilenced) {
    this.#isSilenced = isSilenced;
    if (this.track) this.track.enabled = !isSilenced;
  }

  /** Return the caller's and the agent's audio levels, each from 0 to 1. */
  getLevels() {
    return { caller: measureLevel(this.#callerAnalyser), agent: measureLevel(this.#agentAnalyser) };
  }

  get #isClosed() {
    return this.#abortController.signal.aborted;
  }

  async #openMicrophone() {
    const stream = await navigator.mediaDevices.getUserMedia(MICROPHONE_CONSTRAINTS);
    [this.track] = stream.getAudioTracks();
    if (this.#isClosed) return this.track.stop();
    this.track.enabled = !this.#isSilenced;
    this.track.onended = () => this.#recoverAudio();
    this.#microphoneSource?.disconnect();
    this.#microphoneSource = this.#context.createMediaStreamSource(stream);
    this.#microphoneSource.connect(this.#callerAnalyser);
    this.callbacks.onTrack(this.track);
  }

  /** The browser may reject each of these outside a user gesture. The next click retries them. */
  #resumePlayback() {
    const players = [this.#socketPlayer, this.#remotePlayer].filter((player) => player.srcObject);
    Promise.allSettled([this.#context.resume(), ...players.map((player) => player.play()), this.#requestWakeLock()]);
  }

  async #requestWakeLock() {
    if (!this.#workletNode || this.#wakeLock?.released === false) return;
    this.#wakeLock = await navigator.wakeLock?.request("screen");
    if (this.#isClosed) this.#wakeLock?.release();
  }

  /** Recover after a screen lock, an app switch or an unplugged headset suspended the context or ended the microphone track. */
  #recoverAudio() {
    if (document.hidden) return;
    this.#resumePlayback();
    if (this.track?.readyState !== "ended") return;
    this.track = null;
    this.#openMicrophone().catch((error) => this.callbacks.onError(error));
  }
}
