// The playhead, driven by the audio element if there is audio, or else by the wall clock.

export class Player {
  time = 0;
  playing = false;
  speed = 1;
  #audio = null;
  #frameRequest = 0;
  #timeRange = [0, 0];

  constructor(onChange) {
    this.onChange = onChange;
  }

  get hasAudio() {
    return this.#audio !== null;
  }

  load(start, end, recording) {
    this.#timeRange = [start, end];
    this.time = start;
    this.setAudio(recording);
  }

  setAudio(recording) {
    this.pause();
    if (this.#audio) URL.revokeObjectURL(this.#audio.src);
    this.#audio = recording ? new Audio(URL.createObjectURL(recording)) : null;
    this.seek(this.time);
  }

  seek(time) {
    this.time = Math.min(Math.max(time, this.#timeRange[0]), this.#timeRange[1]);
    if (this.#audio) this.#audio.currentTime = this.time;
    if (this.playing) this.#playAudio();
    this.onChange();
  }

  toggle() {
    if (this.playing) return this.pause();
    this.playing = true;
    this.seek(this.time >= this.#timeRange[1] ? this.#timeRange[0] : this.time);
    let lastFrameMs = performance.now();
    const advanceFrame = () => {
      const [audio, now] = [this.#audio, performance.now()];
      if (audio && audio.playbackRate !== this.speed) audio.playbackRate = this.speed;
      const isAudioPlaying = audio && !audio.paused && !audio.ended && !audio.error;
      this.time = isAudioPlaying ? audio.currentTime : this.time + ((now - lastFrameMs) / 1000) * this.speed;
      lastFrameMs = now;
      this.#frameRequest = requestAnimationFrame(advanceFrame);
      if (this.time >= this.#timeRange[1]) this.pause();
      else this.onChange();
    };
    advanceFrame();
  }

  pause() {
    this.playing = false;
    this.#audio?.pause();
    cancelAnimationFrame(this.#frameRequest);
    this.onChange();
  }

  #playAudio() {
    // If the browser cannot play the audio, the wall clock drives the playhead.
    if (this.#audio && !(this.time >= this.#audio.duration)) this.#audio.play().catch(() => {});
  }
}
