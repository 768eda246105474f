"""Playwright helpers for the caller's page."""

import base64

# Replaces `getUserMedia` with a stream that `play(base64Pcm)` writes to, so that the test controls when speech starts.
FAKE_MICROPHONE = """
navigator.mediaDevices.getUserMedia = async () => {
  const context = new AudioContext(), microphone = context.createMediaStreamDestination();
  const silence = new ConstantSourceNode(context, { offset: 0 });
  silence.connect(microphone);
  silence.start();
  window.play = (encoded) => {
    const pcm = new Int16Array(Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0)).buffer);
    const buffer = new AudioBuffer({ length: pcm.length, sampleRate: 16000 });
    buffer.copyToChannel(Float32Array.from(pcm, (sample) => sample / 32768), 0);
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(microphone);
    source.start();
  };
  return microphone.stream;
};
"""
# Exposes the page's latest WebSocket as `socket`, and each JSON message that the page has sent in `sent`.
SOCKET_SPY = """
window.sent = [];
window.WebSocket = class extends WebSocket {
  constructor(url) { super(url); window.socket = this; }
  send(frame) { if (typeof frame === "string") sent.push(JSON.parse(frame)); super.send(frame); }
};
"""


async def inject_message(page, type, **fields):
    """Deliver a message to the page as if the server had sent it, for cases that the fake providers cannot produce."""
    await page.evaluate("(message) => socket.onmessage({ data: JSON.stringify(message) })", {"type": type, **fields})


async def play_speech(page, pcm, condition="true"):
    """Schedule 16 kHz `pcm` to play into `FAKE_MICROPHONE` once the JavaScript expression `condition` is true."""
    script = f"(pcm) => {{ const id = setInterval(() => ({condition}) && (clearInterval(id), play(pcm)), 20); }}"
    await page.evaluate(script, base64.b64encode(pcm).decode())


async def send_text(page, text):
    await page.locator("#message").fill(text)
    await page.locator("#message").press("Enter")


def locate_turns(page, speaker, state="final"):
    """Return a locator for the text of the turns of `speaker` ("caller" or "agent") that are in `state`."""
    return page.locator(f".turn.{speaker}[data-state={state}] .text")
