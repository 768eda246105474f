// The view of one live session: its transcript, what the agent knows so far, and the controls of a takeover.

import { h, setChildren } from "../dom.js";
import { createBadge, createHeading, showToast, wrapHandler } from "./components.js";
import { capitalize, formatDate, formatMoney } from "./format.js";
import { LiveAudio, unlockAudio } from "./live-audio.js";
import { liveClient } from "./live-client.js";
import { createViewSignal, renderLiveTurn, renderStatus } from "./live-components.js";
import { formatSessionKind } from "./session.js";

const AUTO_SCROLL_THRESHOLD_PX = 80;
const MAX_TEXT_CHARACTERS = 4000;

export function renderLiveSession(id) {
  const signal = createViewSignal();
  const audio = new LiveAudio(signal, () => updateControls());
  const transcript = createTranscript();
  const composer = createComposer(id);
  const [badge, details] = [h("span", { role: "status" }), h("div.stack")];
  const createButton = (tag, label, operation) => h(tag, { onclick: wrapHandler(operation) }, label);
  const buttons = {
    listen: createButton("button", "Listen", () => audio.setListening(!audio.isListening)),
    talk: createButton("button", "Talk", () => (audio.isTalking ? audio.closeMicrophone() : audio.openMicrophone())),
    takeover: createButton("button.primary", "Take over", () => (unlockAudio(), liveClient.runCommand(id, "takeover"))),
    release: createButton("button.danger", "Release", () => liveClient.runCommand(id, "release")),
  };
  const heading = createHeading("Live session", null, badge, Object.values(buttons));
  let [wasHolder, shownStatus] = [false, ""];

  function updateControls() {
    const entry = liveClient.getSession(id);
    const [isHolder, isCall] = [liveClient.isHolder(entry), entry?.mode === "voice"];
    if (entry) heading.querySelector("h1").textContent = `Live ${formatSessionKind(entry).toLowerCase()}`;
    const status = entry ? renderStatus(entry) : createBadge(liveClient.consoleId ? "Not in progress" : "Connecting…");
    if (status.textContent !== shownStatus) shownStatus = setChildren(badge, status).textContent;
    buttons.listen.hidden = !isCall;
    buttons.talk.hidden = !(isCall && isHolder);
    buttons.takeover.hidden = !entry || Boolean(entry.operator);
    buttons.release.hidden = composer.element.hidden = !isHolder;
    buttons.listen.ariaPressed = String(audio.isListening);
    buttons.talk.ariaPressed = String(audio.isTalking);
    transcript.showOpenTurns(entry?.openTurns ?? []);
    const hasTakenOver = isHolder && !wasHolder;
    if (wasHolder && !isHolder) showToast("You no longer hold this session.", "warn");
    wasHolder = isHolder;
    if (buttons.talk.hidden) audio.closeMicrophone();
    if (!hasTakenOver) return;
    setTimeout(composer.focus);
    if (isCall) Promise.try(() => audio.setListening(true)).catch((error) => showToast(error.message, "bad"));
  }

  const addSessionListener = (type, listener) =>
    liveClient.addEventListener(type, ({ detail }) => detail.session === id && listener(detail), { signal });
  addSessionListener("turns", ({ turns }) => transcript.addTurns(turns));
  addSessionListener("details", (message) => {
    composer.showSuggestion(message.suggestion);
    setChildren(details, renderDetails(message));
  });
  liveClient.addEventListener("change", updateControls, { signal });
  liveClient.updateState({ session: id });
  signal.addEventListener("abort", () => liveClient.updateState({ session: null, listening: false }));
  updateControls();
  return [
    h("p", h("a", { href: "#/live" }, "← All live sessions")),
    heading,
    h("div.split", h("section.card.padded.stack", h("h2", "Transcript"), transcript.element, composer.element), details),
  ];
}

function createTranscript() {
  const [finishedList, openList] = [h("ol.transcript", { "aria-live": "polite" }), h("ol.transcript")];
  const element = h("div.live-transcript.stack", { tabindex: 0, role: "group", "aria-label": "Transcript" }, finishedList, openList);
  const itemsByIndex = new Map();

  function keepScrolledToEnd(change) {
    const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < AUTO_SCROLL_THRESHOLD_PX;
    change();
    if (isAtEnd) element.scrollTop = element.scrollHeight;
  }

  /** A turn may arrive again with other text, when a later one shows that it held part of a card number. */
  function addTurn(turn) {
    const item = renderLiveTurn(turn);
    item.dataset.index = turn.index;
    const previous = itemsByIndex.get(turn.index);
    itemsByIndex.set(turn.index, item);
    if (previous) return previous.replaceWith(item);
    let next = null;
    for (let other = finishedList.lastChild; other?.dataset.index > turn.index; other = other.previousSibling) next = other;
    finishedList.insertBefore(item, next);
  }

  return {
    element,
    addTurns: (turns) => keepScrolledToEnd(() => turns.filter(({ text }) => text).forEach(addTurn)),
    showOpenTurns: (turns) => keepScrolledToEnd(() => setChildren(openList, turns.map(renderLiveTurn))),
  };
}

function createComposer(sessionId) {
  const sendText = (text) => liveClient.runCommand(sessionId, "messages", { text });
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  const input = h("textarea", { rows: 2, required: true, maxlength: MAX_TEXT_CHARACTERS, "aria-label": "Your message", onkeydown });
  const onsubmit = wrapHandler(async () => {
    const text = input.value;
    input.value = "";
    await sendText(text).catch((error) => {
      input.value ||= text;
      throw error;
    });
  });
  const form = h("form.composer", { onsubmit }, input, h("button.primary", "Send"));
  const suggestionText = h("p.verbatim", { dir: "auto" });
  const editSuggestion = () => {
    input.value = suggestionText.textContent;
    input.focus();
  };
  const sendSuggestion = wrapHandler(async () => {
    await sendText(suggestionText.textContent);
    suggestion.hidden = true;
  });
  const suggestion = h(
    "section.suggestion.stack",
    { hidden: true },
    h("h3", "The agent suggests"),
    suggestionText,
    h("div.row", h("button", { onclick: sendSuggestion }, "Send suggestion"), h("button", { onclick: editSuggestion }, "Edit")),
  );
  return {
    element: h("div.stack", suggestion, form),
    focus: () => input.focus({ preventScroll: true }),
    showSuggestion(text) {
      suggestionText.textContent = text;
      suggestion.hidden = !text;
    },
  };
}

function renderDetails({ summary, order, fields }) {
  const createCard = (title, content) => h("section.card.padded.stack", h("h2", title), content);
  const renderFacts = (pairs) => h("dl.facts", pairs.map(([name, value]) => (value ? [h("dt", name), h("dd", value)] : null)));
  return [
    createCard("Summary", h("ul", summary.map((sentence) => h("li", sentence)))),
    order &&
      createCard(
        `Order ${order.id}`,
        renderFacts([
          ["Status", order.status],
          ["Name", order.name],
          ["Address", order.address],
          ["Email", order.email],
          ["Delivery", order.delivery_date && formatDate(order.delivery_date)],
          ["Tracking", order.tracking_number],
          ["Items", order.items.map(({ quantity, product }) => `${quantity} × ${product}`).join(", ")],
          ["Total", formatMoney(order.total, order.currency)],
          ["Identity", order.is_verified ? "The customer gave this name" : "Not verified"],
        ]),
      ),
    fields.length > 0 && createCard("Fields so far", renderFacts(fields.map(({ name, value }) => [capitalize(name), value]))),
  ];
}
