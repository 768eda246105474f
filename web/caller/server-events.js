// Applies server messages (docs/protocol.md) and the client events of `Session` to a `Conversation`.

import { $ } from "../dom.js";
import { findMessage, translate } from "./i18n.js";
import { showNotice } from "./view.js";

/** Message keys by error code. Any other code uses `notice.CODE` if that exists, and otherwise the server's text. */
const ERROR_MESSAGE_KEYS = { no_speech: "voice.unavailable", provider_busy: "notice.busy" };
/** Error codes after which the pending replies will not arrive. */
const REPLY_CANCELLING_CODES = ["limit", "bad_message", "failed"];

/** Return the handlers for `conversation`, by event type. The conversation renders itself after each one. */
export function createServerEventHandlers(conversation) {
  const { transcript } = conversation;

  function handleReady(ready, unacknowledgedMessages) {
    if (conversation.isEnded) return;
    showNotice(conversation.persistentNotice ?? "");
    conversation.persistentNotice = null;
    transcript.reset(ready.history);
    // A message typed before `ready` is shown after the greeting, which is the order in the stored transcript.
    const isReplyPending = ready.mode === "chat" && (!ready.history || Boolean(ready.reply_pending));
    if (isReplyPending) transcript.showTypingIndicator();
    for (const { text } of unacknowledgedMessages) transcript.addTypedMessage(text);
    conversation.pendingReplyCount = unacknowledgedMessages.length + Number(isReplyPending);
    handleMode(ready);
  }

  function handleMode({ mode, ice_servers: iceServers }) {
    const { call, session } = conversation;
    if (mode === "voice" && call && call.state !== "microphone") call.attachSession(session, iceServers);
    conversation.showPendingReply();
  }

  function handleTranscript(message) {
    transcript.updateTranscript(message);
    if (message.final) transcript.removePrediction();
    $("offer").hidden = true;
  }

  function handleReply(message) {
    transcript.updateReply(message);
    if ((message.waiting || message.final) && !conversation.call) $("announcer").textContent = message.text;
    if (!message.final) return;
    if (message.stored && $("notice").textContent === translate("notice.unsaved")) showNotice();
    $("offer").hidden = !message.offer_close;
    conversation.pendingReplyCount = Math.max(0, conversation.pendingReplyCount - 1);
    conversation.showPendingReply();
  }

  /** An operator will answer the message, so no reply is pending. */
  function handleReceived() {
    conversation.pendingReplyCount = Math.max(0, conversation.pendingReplyCount - 1);
    if (!conversation.pendingReplyCount) transcript.hideTypingIndicator();
  }

  function handleTurnState({ state }) {
    if (conversation.call?.isConnected) conversation.call.state = state;
  }

  function handleError({ code, message, instead }) {
    if (conversation.isEnded) return;
    if (code === "provider_busy") conversation.startChat();
    const text = findMessage(ERROR_MESSAGE_KEYS[code] ?? `notice.${code}`) ?? message;
    showNotice(text);
    if (instead === "chat") {
      conversation.persistentNotice = conversation.session.isReady ? null : text;
      conversation.stopCall();
    } else if (REPLY_CANCELLING_CODES.includes(code)) {
      conversation.pendingReplyCount = 0;
      transcript.hideTypingIndicator();
    }
  }

  function handleEnded({ reason, resumable }) {
    if (resumable) {
      conversation.stopCall();
      transcript.closePendingTurns();
    } else if (reason === "deleted") conversation.reset();
    else conversation.markEnded();
    const text = findMessage(`notice.${reason}`);
    if (text) showNotice(text);
  }

  function restoreDraft(undeliveredMessages) {
    $("message").value ||= undeliveredMessages.map(({ text }) => text).join(" ");
  }

  function handleDisconnect() {
    conversation.call?.detachSession();
    transcript.closePendingTurns();
    if (!conversation.isEnded) showNotice(translate("notice.reconnecting"));
  }

  function handleUnreachable() {
    conversation.stopCall();
    transcript.closePendingTurns();
    if (!conversation.isEnded) showNotice(translate("notice.unreachable"));
  }

  return {
    ready: handleReady,
    mode: handleMode,
    transcript: handleTranscript,
    reply: handleReply,
    received: handleReceived,
    prediction: (message) => conversation.call && transcript.showPrediction(message),
    floor: handleTurnState,
    clear: () => conversation.call?.audio.clearPlayback(),
    answer: ({ sdp }) => conversation.call?.acceptAnswer(sdp),
    transport: ({ transport }) => conversation.call?.setTransport(transport),
    error: handleError,
    ended: handleEnded,
    undelivered: restoreDraft,
    sessionExpired: () => (conversation.persistentNotice = null),
    disconnected: handleDisconnect,
    unreachable: handleUnreachable,
  };
}
