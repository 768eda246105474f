// The page's state, and its transitions. controls.js applies user input to it, and server-events.js server messages.

import { $ } from "../dom.js";
import { SAMPLE_RATE_HZ, getMicrophoneErrorKey } from "./audio.js";
import { Call } from "./call.js";
import { translate } from "./i18n.js";
import { Ratings } from "./rating.js";
import { createServerEventHandlers } from "./server-events.js";
import { Session, storedSession } from "./session.js";
import { Transcript } from "./transcript.js";
import { renderPage, renderSuggestions, showNotice } from "./view.js";
import { reportCallState } from "./widget-bridge.js";

export class Conversation {
  transcript = new Transcript();
  session = null;
  call = null;
  isEnded = false;
  /** The number of replies that the server still owes. In chat, the typing indicator is shown while it is positive. */
  pendingReplyCount = 0;
  /** A notice that stays visible after the next `ready` message, which clears any other. */
  persistentNotice = null;
  #ratings = new Ratings(() => storedSession.set(null));
  #serverEventHandlers = createServerEventHandlers(this);
  #sessionOptions;

  constructor(sessionOptions) {
    this.#sessionOptions = sessionOptions;
  }

  /** Render the page for the first time. `stored` is the value of `storedSession` before a reload, or null. */
  restore(stored) {
    this.#ratings.resendPending();
    this.isEnded = stored?.phase === "ended";
    if (stored && !this.isEnded) {
      // Audio can start only during a user gesture, so a call resumes as a chat.
      if (stored.phase === "call") this.persistentNotice = translate("notice.resumed");
      this.#openSession(stored.resume);
    }
    this.applyOptions();
    if (this.isEnded) this.#ratings.showForm(() => stored.resume);
  }

  /** Publish the state to the page, the widget and session storage. */
  render() {
    const { session, call } = this;
    const phase = this.isEnded ? "ended" : call ? "call" : session ? "chat" : "welcome";
    const { hasCallerTurn } = this.transcript;
    renderPage({ phase, call, sessionOptions: this.#sessionOptions, hasCallerTurn });
    reportCallState(call);
    if (session?.resume && hasCallerTurn && !this.#ratings.isSettled) {
      storedSession.set({ topic: session.topic, resume: session.resume, phase });
    }
  }

  /** Open the microphone, and start or switch the session in voice mode. Must run during a user gesture. */
  async startCall() {
    if (this.isEnded) this.reset();
    showNotice();
    const onError = (error) => {
      if (this.call !== call) return;
      if (call.state === "microphone") this.stopCall();
      else this.startChat();
      showNotice(translate(getMicrophoneErrorKey(error)));
      this.render();
    };
    const onPauseChange = (isPaused) => showNotice(isPaused ? translate("notice.audio_paused") : "");
    const call = (this.call = new Call({ onError, onPauseChange }));
    call.setHoldToTalk(this.#sessionOptions.callOptions.hold);
    this.render();
    try {
      await call.openMicrophone();
    } catch (error) {
      return onError(error);
    }
    if (this.call === call) this.#applyMode();
  }

  /** Release the microphone and stop playback. The session stays open. */
  stopCall() {
    this.call?.close();
    this.call = null;
  }

  /** Start or switch the session in chat mode. */
  startChat() {
    if (this.isEnded) this.reset();
    showNotice();
    this.stopCall();
    this.pendingReplyCount = 0;
    this.#applyMode();
  }

  sendText(text) {
    if (!this.session) this.#openSession();
    showNotice();
    $("offer").hidden = true;
    this.session.sendText(text);
    this.transcript.addTypedMessage(text);
    this.pendingReplyCount++;
    this.showPendingReply();
    this.render();
  }

  showPendingReply() {
    if (this.pendingReplyCount && !this.call && !this.isEnded) this.transcript.showTypingIndicator();
  }

  /** End the session at the user's request. */
  endSession() {
    this.session?.end();
    this.markEnded();
  }

  /** Show the rating form, or return to the welcome form if the caller has no turn. */
  markEnded() {
    if (this.isEnded) return this.transcript.closePendingTurns();
    this.stopCall();
    showNotice();
    this.transcript.removePrediction();
    if (!this.transcript.hasCallerTurn) return this.reset();
    this.isEnded = true;
    this.render();
    const { session } = this;
    this.#ratings.showForm(() => session.resume);
  }

  /** Discard the session and return to the welcome form. */
  reset() {
    this.stopCall();
    showNotice();
    storedSession.set(null);
    this.#ratings.detachForm();
    this.session = this.persistentNotice = null;
    this.isEnded = false;
    this.pendingReplyCount = 0;
    $("announcer").textContent = "";
    this.transcript.reset();
    this.render();
    $("voice").focus();
  }

  /** Apply the current options to the page and the call. `changedName` is the name of the control that changed, if any. */
  applyOptions(changedName) {
    const { voice, interrupt, hold } = this.#sessionOptions.callOptions;
    if (this.call?.isConnected) {
      if (changedName === "voice" && voice) this.session.send({ type: "voice", voice });
      else if (changedName === "interrupt" && interrupt) this.session.send({ type: "interrupt", interrupt });
      // The server resolves defaults and reads `predictions` only when a call starts, so the call is restarted.
      else if (["voice", "interrupt", "predictions"].includes(changedName)) this.session.switchMode();
    }
    this.call?.setHoldToTalk(hold);
    renderSuggestions(this.#sessionOptions.suggestions, (text) => this.sendText(text));
    this.render();
  }

  #getMode() {
    if (!this.call || this.call.state === "microphone") return { mode: "chat" };
    const { voice, interrupt, predictions } = this.#sessionOptions.callOptions;
    return { mode: "voice", sample_rate: SAMPLE_RATE_HZ, voice, interrupt, predictions };
  }

  #applyMode() {
    if (this.session) this.session.switchMode();
    else this.#openSession();
    this.render();
  }

  #openSession(resume) {
    const onEvent = (type, ...payload) => {
      if (this.session !== session) return; // a previous session may still be delivering its `end`
      if (type === "audio") return this.call?.isConnected && this.call.audio.play(payload[0]);
      this.#serverEventHandlers[type]?.(...payload);
      this.render();
    };
    const session = new Session({ topic: this.#sessionOptions.topic, resume }, () => this.#getMode(), onEvent);
    this.session = session;
    session.connect();
  }
}
