// Binds the page's buttons and the message form to a `Conversation`.

import { $ } from "../dom.js";
import { translate } from "./i18n.js";

const HOLD_KEYS = [" ", "Enter"];

function bindVoiceButton(conversation) {
  const button = $("voice");
  const createHoldHandler = (isHeld) => (event) => {
    if (!conversation.call || (event.key && !HOLD_KEYS.includes(event.key))) return;
    if (event.type === "pointerdown") button.setPointerCapture(event.pointerId);
    conversation.call.setHeld(isHeld);
    conversation.render();
  };
  for (const type of ["pointerdown", "keydown"]) button.addEventListener(type, createHoldHandler(true));
  for (const type of ["pointerup", "pointercancel", "keyup", "blur"]) button.addEventListener(type, createHoldHandler(false));
  button.oncontextmenu = (event) => void (conversation.call && event.preventDefault()); // a long press is hold-to-talk
  button.onclick = () => void (conversation.call || conversation.startCall());
}

/** Attach the event handlers, and enable the controls that index.html disables until then. */
export function bindControls(conversation) {
  bindVoiceButton(conversation);
  $("mute").onclick = () => {
    conversation.call.setMuted(!conversation.call.isMuted);
    conversation.render();
  };
  $("chat").onclick = () => {
    conversation.startChat();
    $("message").focus();
  };
  $("hang-up").onclick = $("accept-close").onclick = () => conversation.endSession();
  $("person").onclick = () => {
    conversation.sendText(translate("controls.person_request"));
    if (!conversation.call) $("message").focus();
  };
  $("again").onclick = () => conversation.reset();
  $("composer").onsubmit = (event) => {
    event.preventDefault();
    const text = $("message").value.trim();
    $("message").value = "";
    if (text) conversation.sendText(text);
  };
  for (const id of ["chat", "message", "send"]) $(id).disabled = false;
}
