// The WebSocket client of one session. It reconnects and resumes after a disconnect, and can resume after a reload.

import { createStoredValue } from "./storage.js";

const RECONNECT_DELAYS_MS = [200, 1000, 2000, 3000, 5000, 5000, 10000, 10000];
const HEARTBEAT_INTERVAL_MS = 10000;
const MAX_BUFFERED_BYTES = 200_000; // about four seconds of audio; frames that would be delayed longer are dropped

/** The `{ topic, resume, phase }` from which a reloaded page resumes. */
export const storedSession = createStoredValue("sessionStorage", "session");

function openSocket() {
  const url = new URL("ws", document.baseURI);
  url.protocol = url.protocol.replace("http", "ws");
  return Object.assign(new WebSocket(url), { binaryType: "arraybuffer" });
}

// `crypto.randomUUID` needs a secure context, and chat also works over plain HTTP.
const createMessageId = () => crypto.getRandomValues(new Uint32Array(3)).join("-");

export class Session {
  #socket = null;
  #isReady = false;
  #isEnded = false;
  /** Typed messages that the server has not acknowledged. They are unmasked, so they never go to browser storage. */
  #unacknowledged = [];
  #failureCount = 0;
  #timer;

  /**
   * `getMode()` returns the mode fields of the `start` and `mode` messages. `onEvent(type, payload)` receives each server
   * message, and these client events:
   * - "audio": a PCM frame arrived.
   * - "disconnected": the socket closed, and a reconnect is scheduled.
   * - "unreachable": reconnecting has stopped.
   * - "sessionExpired": the server no longer has the session, so a new one starts.
   * - "undelivered": these typed messages will not be resent.
   */
  constructor({ topic, resume = null }, getMode, onEvent) {
    Object.assign(this, { topic, resume, getMode, onEvent });
  }

  get isReady() {
    return this.#isReady;
  }

  /** Whether there is neither a socket nor a scheduled reconnect. */
  get isIdle() {
    return !this.#socket && !this.#timer;
  }

  connect() {
    this.close();
    const socket = (this.#socket = openSocket());
    let isAlive = true;
    socket.onopen = () => this.#sendStart();
    socket.onclose = () => this.#handleDisconnect();
    socket.onmessage = ({ data }) => {
      isAlive = true;
      if (typeof data === "string") this.#handleMessage(JSON.parse(data));
      else this.onEvent("audio", data);
    };
    // Without a heartbeat, a socket can stay open for minutes after the network fails.
    this.#timer = setInterval(() => {
      if (!isAlive) return this.#handleDisconnect();
      isAlive = false;
      this.#writeMessage({ type: "ping" });
    }, HEARTBEAT_INTERVAL_MS);
  }

  close() {
    clearInterval(this.#timer);
    if (this.#socket) Object.assign(this.#socket, { onopen: null, onclose: null, onmessage: null }).close();
    this.#socket = this.#timer = null;
    this.#isReady = false;
  }

  /** Send `message` if the session is ready, and drop it otherwise. */
  send(message) {
    if (this.#isReady) this.#writeMessage(message);
  }

  sendAudio(pcm) {
    if (this.#isReady && this.#socket.bufferedAmount < MAX_BUFFERED_BYTES) this.#socket.send(pcm);
  }

  /** Send a typed message, and resend it on each new socket until the server acknowledges it. */
  sendText(text) {
    const message = { type: "text", text, id: createMessageId() };
    this.#unacknowledged.push(message);
    if (this.#isReady) this.#writeMessage(message);
    else if (this.isIdle) this.connect();
  }

  /** Send the current `getMode()`. A socket that is still connecting includes it in `start`. */
  switchMode() {
    if (this.isIdle) this.connect();
    else if (this.#socket?.readyState === WebSocket.OPEN) this.#writeMessage({ type: "mode", ...this.getMode() });
  }

  /** End the session. If the socket is closed, pending typed messages and `end` are sent after the reconnect. */
  end() {
    this.#isEnded = true;
    if (this.#isReady) this.#writeMessage({ type: "end" });
    else if (!this.resume && !this.#unacknowledged.length) this.close();
  }

  #sendStart() {
    this.#writeMessage({ type: "start", ...this.topic, ...this.getMode(), resume: this.resume });
  }

  #writeMessage(message) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  #handleMessage(message) {
    if (message.type === "ready") return this.#handleReady(message);
    if (message.ack) this.#unacknowledged.splice(0, this.#unacknowledged.findIndex(({ id }) => id === message.ack) + 1);
    const refusedIndex = this.#unacknowledged.findIndex(({ id }) => id === message.message_id);
    if (refusedIndex >= 0) this.onEvent("undelivered", this.#unacknowledged.splice(refusedIndex, 1));
    if (message.code === "unknown_session" && !this.#isEnded) {
      this.resume = null;
      storedSession.set(null);
      this.onEvent("sessionExpired");
      return this.#sendStart();
    }
    if (message.type === "ended" && !message.resumable) {
      this.#isEnded = true;
      this.close();
    } else if (message.type === "ended") {
      if (message.reason === "restart") return this.#handleDisconnect();
      this.close();
      // The conversation continues in another window, where a late "yes" from this one could confirm something else.
      if (message.reason === "replaced") this.onEvent("undelivered", this.#unacknowledged.splice(0));
    } else if (message.type === "error" && !this.#isReady && !message.instead) {
      this.close();
      if (this.#isEnded) return;
      if (message.code === "bad_message") storedSession.set(null);
      this.onEvent("unreachable");
    }
    this.onEvent(message.type, message);
  }

  #handleReady(ready) {
    // The server processes messages in order, so it has every message up to the last one whose ID is in the history.
    const storedIds = new Set(ready.history?.map((turn) => turn.message_id));
    this.#unacknowledged.splice(0, this.#unacknowledged.findLastIndex(({ id }) => storedIds.has(id)) + 1);
    this.#isReady = true;
    this.#failureCount = 0;
    this.resume = { session: ready.session, secret: ready.secret };
    this.onEvent("ready", ready, this.#unacknowledged);
    for (const message of this.#unacknowledged) this.#writeMessage(message);
    if (this.#isEnded) this.#writeMessage({ type: "end" });
  }

  #handleDisconnect() {
    this.close();
    const delay = RECONNECT_DELAYS_MS[this.#failureCount++];
    if (delay) {
      this.#timer = setTimeout(() => this.connect(), delay);
      this.onEvent("disconnected");
    } else {
      this.#failureCount = 0;
      this.onEvent("unreachable");
    }
  }
}
