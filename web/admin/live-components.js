// The parts that the live list and a live session's view share.

import { h } from "../dom.js";
import { createBadge } from "./components.js";
import { liveClient } from "./live-client.js";
import { formatSpeaker } from "./session.js";

export const ATTENTION_LABELS = { requested: "Asked for a person", upset: "Upset", failing: "Not getting answers" };

/** Return a signal that aborts when the current view is left. */
export function createViewSignal() {
  const controller = new AbortController();
  for (const type of ["hashchange", "signed-out"]) addEventListener(type, () => controller.abort(), { signal: controller.signal });
  return controller.signal;
}

export const getLivePath = (id) => `#/live/${encodeURIComponent(id)}`;

export function renderStatus(entry) {
  if (entry.operator) return createBadge(liveClient.isHolder(entry) ? "You have it" : `With ${entry.operator}`, "good");
  if (entry.is_waiting) return createBadge("Waiting for a person", "bad");
  if (entry.attention) return createBadge(ATTENTION_LABELS[entry.attention], entry.attention === "requested" ? "bad" : "warn");
  return createBadge("With the agent");
}

/** Render a stored turn, or an open one, which has only `speaker` and `text`. */
export function renderLiveTurn(turn) {
  const role = turn.role ?? (["agent", "operator"].includes(turn.speaker) ? "assistant" : "user");
  const variants = `${turn.role ? "" : ".open"}${turn.speaker === "operator" ? ".operator" : ""}`;
  return h(
    `li.${role}${variants}`,
    h("p.about", h("strong", formatSpeaker(turn))),
    h("p.said.verbatim", { dir: "auto" }, turn.text, turn.cut && "—"),
  );
}
