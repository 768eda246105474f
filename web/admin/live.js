// The Live view: the calls and chats in progress, and the notifications of those that need a person.

import { $, h, setChildren } from "../dom.js";
import { createEmptyState, createHeading, showToast, wrapHandler } from "./components.js";
import { formatTime } from "./format.js";
import { unlockAudio } from "./live-audio.js";
import { liveClient } from "./live-client.js";
import { ATTENTION_LABELS, createViewSignal, getLivePath, renderLiveTurn, renderStatus } from "./live-components.js";
import { renderLiveSession } from "./live-session.js";
import { formatSessionKind } from "./session.js";

const PREVIEW_TURN_COUNT = 3;
const AVAILABILITY_KEY = "crosstalk-available";
const isAvailable = () => sessionStorage.getItem(AVAILABILITY_KEY) !== "false";

export function renderLive(query, id) {
  // Only opening this view makes someone available, so an admin who edits documents keeps no customer waiting.
  liveClient.updateState({ available: isAvailable() });
  return id ? renderLiveSession(id) : renderList();
}

function renderList() {
  const list = h("ul.live-list", { "aria-label": "Calls and chats in progress" });
  const status = h("div.card");
  const cards = new Map();

  function updateList() {
    const { sessions, consoleId } = liveClient;
    const ids = new Set(sessions.map(({ id }) => id));
    for (const [id, card] of cards) if (!ids.has(id) && cards.delete(id)) card.element.remove();
    for (const [index, entry] of sessions.entries()) {
      if (!cards.has(entry.id)) cards.set(entry.id, createCard(entry));
      const { element, update } = cards.get(entry.id);
      update(entry);
      if (list.children[index] !== element) list.insertBefore(element, list.children[index] ?? null);
    }
    status.hidden = sessions.length > 0;
    setChildren(
      status,
      consoleId
        ? createEmptyState("Nobody is talking to the agent", "Calls and chats appear here as they start.")
        : createEmptyState("Connecting…", "The list appears once the server is reached."),
    );
  }

  liveClient.addEventListener("change", updateList, { signal: createViewSignal() });
  updateList();
  const description = "Calls and chats in progress. Customers who need a person come first.";
  return [createHeading("Live", description, createNotificationButton(), createAvailabilityToggle()), status, list];
}

/** Create a card whose controls stay in place, so that an update cannot take the focus or swallow a click. */
function createCard({ id, started }) {
  const onclick = wrapHandler(async () => {
    unlockAudio();
    await liveClient.runCommand(id, "takeover");
    location.hash = getLivePath(id);
  });
  const [title, badge, turns] = [h("h2"), h("span"), h("ol.transcript")];
  const button = h("button.primary", { onclick }, "Take over");
  const element = h(
    "li.card.stack",
    { "data-session": id },
    h("div.row.apart", title, badge),
    turns,
    h("div.row", h("span.about.aside", `Since ${formatTime(started)}`), h("a.button", { href: getLivePath(id) }, "Open"), button),
  );
  let shownEntry;
  function update(entry) {
    if (entry === shownEntry) return;
    shownEntry = entry;
    title.textContent = formatSessionKind(entry);
    element.dataset.attention = entry.attention ?? "";
    button.hidden = Boolean(entry.operator);
    setChildren(badge, renderStatus(entry));
    setChildren(turns, [...entry.turns, ...entry.openTurns].slice(-PREVIEW_TURN_COUNT).map(renderLiveTurn));
  }
  return { element, update };
}

function createAvailabilityToggle() {
  const onchange = ({ target }) => {
    sessionStorage.setItem(AVAILABILITY_KEY, target.checked);
    liveClient.updateState({ available: target.checked });
  };
  return h("label.button", h("input", { type: "checkbox", checked: isAvailable(), onchange }), "Available for customers");
}

function createNotificationButton() {
  const onclick = wrapHandler(async (button) => {
    await Notification.requestPermission();
    button.remove();
  });
  return window.Notification?.permission === "default" && h("button", { onclick }, "Allow notifications");
}

liveClient.addEventListener("change", () => {
  $("live-count").textContent = liveClient.sessions.filter(({ attention }) => attention).length || "";
});

liveClient.addEventListener("attention", ({ detail: entry }) => {
  const title = `${formatSessionKind(entry)}: ${ATTENTION_LABELS[entry.attention].toLowerCase()}`;
  showToast(title, "warn");
  if (window.Notification?.permission !== "granted" || document.hasFocus()) return;
  // It has no text of the conversation, because the system may show it on a locked screen and keep it.
  new Notification(title, { tag: entry.id }).onclick = () => {
    focus();
    location.hash = getLivePath(entry.id);
  };
});
