// Renders the page state: the visibility and the labels of the controls.

import { $, h } from "../dom.js";
import { translate } from "./i18n.js";

function getVoiceLabelKey(phase, call, isHoldToTalk) {
  if (!call) return phase === "chat" ? "voice.switch" : "voice.start";
  if (isHoldToTalk && !call.isHeld && call.state === "listening") return "voice.hold_to_talk";
  return call.isConnected && call.isMuted && !isHoldToTalk ? "voice.muted" : `voice.${call.state}`;
}

/** Update the controls. `phase` is "welcome", "chat", "call" or "ended". */
export function renderPage({ phase, call, sessionOptions, hasCallerTurn }) {
  const { hold, timings, predictions } = sessionOptions.callOptions;
  const isActive = phase === "chat" || phase === "call";
  const visibility = {
    welcome: phase === "welcome",
    inquiries: sessionOptions.isGrounded,
    admin: phase === "welcome" && window === top,
    language: phase === "welcome",
    suggestions: phase !== "ended" && !hasCallerTurn && sessionOptions.suggestions.length > 0,
    "no-speech": !sessionOptions.isVoiceAvailable,
    clock: call?.isConnected,
    levels: call,
    mute: call && !hold,
    chat: phase !== "chat",
    "hang-up": isActive,
    person: sessionOptions.isGrounded,
    composer: phase !== "ended",
    farewell: phase === "ended",
  };
  for (const [id, isVisible] of Object.entries(visibility)) $(id).hidden = !isVisible;
  if (!isActive) $("offer").hidden = true;
  Object.assign(document.body.dataset, { phase, timings, predictions, floor: call?.state ?? "" });

  $("title").textContent = sessionOptions.title;
  $("voice-label").textContent = translate(getVoiceLabelKey(phase, call, hold));
  $("voice").disabled = !sessionOptions.isVoiceAvailable;
  $("voice").ariaDisabled = String(Boolean(call) && !hold);
  $("voice").classList.toggle("held", Boolean(call?.isHeld));
  $("voice")
    .querySelector("use")
    .setAttribute("href", call?.isMuted && !hold ? "#i-muted" : "#i-mic");
  $("mute").ariaPressed = String(Boolean(call?.isMuted));
  $("hang-up-label").textContent = translate(call ? "controls.hang_up" : "controls.end_chat");
  $("transport").textContent = call ? translate(`transport.${call.transport}`) : "";
}

/** Show `text` in the alert area, or hide the area if `text` is empty. */
export function showNotice(text = "") {
  $("notice").hidden = !text;
  $("notice").textContent = text;
}

export function renderSuggestions(questions, onSelect) {
  const buttons = questions.map((question) => h("button", { onclick: () => onSelect(question) }, question));
  $("suggestion-list").replaceChildren(...buttons);
}
