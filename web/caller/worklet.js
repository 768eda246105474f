// The audio worklet. It resamples microphone input to 20 ms PCM16 frames, and plays queued PCM16.
// The context runs at the device's sample rate, because some browsers cannot connect a microphone at another rate.

const FULL_SCALE = 32767;
const REPORT_INTERVAL_S = 0.06;

class DuplexProcessor extends AudioWorkletProcessor {
  constructor({ processorOptions: { streamRateHz } }) {
    super();
    this.streamRateHz = streamRateHz;
    this.rateRatio = streamRateHz / sampleRate; // stream samples per device sample
    this.frame = new Int16Array(streamRateHz / 50);
    this.frameOffset = this.sum = this.weight = 0;
    this.resetPlayback(0);
    this.port.onmessage = ({ data }) => {
      if (data.pcm) this.queue.push(new Int16Array(data.pcm));
      else if (data.playbackId) this.resetPlayback(data.playbackId);
      else this.clearPlayback();
    };
  }

  resetPlayback(playbackId) {
    Object.assign(this, {
      playbackId,
      queue: [],
      offset: 0,
      phase: 0,
      previousSample: 0,
      nextSample: 0,
      playedSamples: 0,
      reportedSamples: 0,
    });
  }

  /** Discard the queued audio. It counts as played, so that the position matches the total that the server sent. */
  clearPlayback() {
    this.playedSamples += this.queue.reduce((total, pcm) => total + pcm.length, 0) - this.offset;
    this.queue = [];
    this.offset = 0;
  }

  /** Resample with a box filter: each output sample is the mean of the input over its span, which attenuates aliasing. */
  captureInput(input) {
    for (const value of input) {
      let remainingWeight = this.rateRatio;
      while (this.weight + remainingWeight >= 1) {
        const usedWeight = 1 - this.weight;
        this.frame[this.frameOffset++] = Math.max(-1, Math.min(1, this.sum + value * usedWeight)) * FULL_SCALE;
        remainingWeight -= usedWeight;
        this.sum = this.weight = 0;
        if (this.frameOffset === this.frame.length) {
          this.port.postMessage({ pcm: this.frame.buffer });
          this.frameOffset = 0;
        }
      }
      this.sum += value * remainingWeight;
      this.weight += remainingWeight;
    }
  }

  readSample() {
    const pcm = this.queue[0];
    if (!pcm) return 0;
    const value = pcm[this.offset++];
    this.playedSamples++;
    if (this.offset >= pcm.length) {
      this.queue.shift();
      this.offset = 0;
    }
    return value / FULL_SCALE;
  }

  /** Fill `output` by linear interpolation, and report the playback position. */
  renderOutput(output) {
    for (let i = 0; i < output.length; i++) {
      for (this.phase += this.rateRatio; this.phase >= 1; this.phase--) {
        this.previousSample = this.nextSample;
        this.nextSample = this.readSample();
      }
      output[i] = this.previousSample + (this.nextSample - this.previousSample) * this.phase;
    }
    if (this.playedSamples - this.reportedSamples > (this.queue.length ? REPORT_INTERVAL_S * this.streamRateHz : 0)) {
      this.reportedSamples = this.playedSamples;
      this.port.postMessage({ playbackId: this.playbackId, playedS: this.playedSamples / this.streamRateHz });
    }
  }

  process([[input]], [[output]]) {
    if (input) this.captureInput(input);
    this.renderOutput(output);
    return true;
  }
}

registerProcessor("duplex", DuplexProcessor);
