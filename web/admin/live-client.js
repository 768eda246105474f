// The console's socket (docs/takeover.md), and the list of live sessions that it keeps current on every admin view.

import { buildApiPath, requestJson } from "./api.js";

const ATTENTION_ORDER = ["requested", "upset", "failing", null];
const RECONNECT_DELAY_MS = 1000;
/** The server pings each second, and each worker reports after each heartbeat. A longer silence is a failure. */
const SILENCE_TIMEOUT_MS = 5000;
const MAX_BUFFERED_BYTES = 16_000;
const REVOKED_CLOSE_CODE = 1008;

/** Dispatches "change" for the list, "attention" for a session that newly needs a person, "turns", "details" and "audio". */
class LiveClient extends EventTarget {
  /** The id of this connection, or null while there is none. */
  consoleId = null;
  #socket = null;
  #timer;
  #workers = new Map();
  #heartbeat = { type: "heartbeat", session: null, listening: false, available: false };

  /** The live sessions of all workers: those that need a person first, and then the oldest. */
  get sessions() {
    const entries = new Map([...this.#workers.values()].flatMap((worker) => [...worker.entries]));
    const getRank = (entry) => ATTENTION_ORDER.indexOf(entry.attention);
    return [...entries.values()].sort((a, b) => getRank(a) - getRank(b) || a.started.localeCompare(b.started));
  }

  getSession(id) {
    return this.sessions.find((entry) => entry.id === id);
  }

  isHolder(entry) {
    return Boolean(entry?.console) && entry.console === this.consoleId;
  }

  connect() {
    if (this.#socket) return;
    const url = new URL("api/live/socket", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    this.#socket = Object.assign(new WebSocket(url), { binaryType: "arraybuffer" });
    this.#socket.onclose = ({ code }) => this.#reconnect(code === REVOKED_CLOSE_CODE);
    this.#socket.onmessage = ({ data }) => {
      if (typeof data === "string") this.#handleMessage(JSON.parse(data));
      else this.#emit("audio", data);
    };
    this.#restartTimeout();
  }

  close() {
    clearTimeout(this.#timer);
    if (this.#socket) Object.assign(this.#socket, { onclose: null, onmessage: null }).close();
    this.#socket = this.consoleId = null;
    this.#workers.clear();
    this.#emit("change");
  }

  /** Change any of `session`, `listening` and `available`. */
  updateState(changes) {
    Object.assign(this.#heartbeat, changes);
    if (this.consoleId) this.#socket.send(JSON.stringify(this.#heartbeat));
  }

  sendAudio(pcm) {
    if (this.consoleId && this.#socket.bufferedAmount < MAX_BUFFERED_BYTES) this.#socket.send(pcm);
  }

  /** Run `action` ("takeover", "messages" or "release") on a session. A hold lasts as long as this connection. */
  async runCommand(sessionId, action, body) {
    if (!this.consoleId) throw new Error("The console is not connected. Try again in a moment.");
    await requestJson("POST", `${buildApiPath("sessions", sessionId, action)}?console=${this.consoleId}`, body);
  }

  #emit(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  #restartTimeout() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#reconnect(false), SILENCE_TIMEOUT_MS);
  }

  #reconnect(isRefused) {
    const wasConnected = Boolean(this.consoleId);
    this.close();
    this.#timer = setTimeout(() => this.connect(), RECONNECT_DELAY_MS);
    // A browser hides the status of a refused handshake. A 401 here dispatches "signed-out", which stops the retries.
    if (isRefused || !wasConnected) requestJson("GET", "api/identity").catch(() => {});
  }

  #handleMessage(message) {
    if (message.type === "ready") {
      this.consoleId = message.console;
      this.#emit("change");
    } else if (message.type === "ping") {
      this.#restartTimeout();
      this.updateState({});
      for (const [id, worker] of this.#workers) {
        if (performance.now() - worker.seenAt > SILENCE_TIMEOUT_MS && this.#workers.delete(id)) this.#emit("change");
      }
    } else if (message.type === "sessions") this.#updateSessions(message);
    else this.#emit(message.type, message);
  }

  #updateSessions({ worker: workerId, ids, entries, open_turns: openTurns = {} }) {
    const previous = this.#workers.get(workerId)?.entries ?? new Map();
    const current = new Map(ids.filter((id) => previous.has(id)).map((id) => [id, previous.get(id)]));
    const hasRemovals = current.size < previous.size;
    this.#workers.set(workerId, { entries: current, seenAt: performance.now() });
    for (const entry of entries) {
      const earlier = previous.get(entry.id);
      current.set(entry.id, { ...entry, openTurns: earlier?.openTurns ?? [] });
      if (entry.attention && entry.attention !== earlier?.attention) this.#emit("attention", entry);
    }
    for (const [id, turns] of Object.entries(openTurns)) {
      if (current.has(id)) current.set(id, { ...current.get(id), openTurns: turns });
    }
    if (hasRemovals || entries.length || Object.keys(openTurns).length) this.#emit("change");
  }
}

export const liveClient = new LiveClient();
