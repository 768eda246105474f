// The Sessions view: a searchable list of calls and chats.

import { h } from "../dom.js";
import { createEmptyState, createHeading, createSelect, createTable } from "./components.js";
import { capitalize, formatDateTime } from "./format.js";
import { createPagedList, createSearchBox } from "./paged-list.js";
import { formatInquiry, formatSessionKind, renderOutcome, renderRating, renderSession } from "./session.js";

const createFilter = (name, label, options) =>
  createSelect({ name, "aria-label": label }, [["", `Any ${label.toLowerCase()}`], ...options]);
const createDateFilter = (name, label) =>
  h("label", label, h("input", { type: "date", name, min: "2000-01-01", max: "2999-01-01" }));

export async function renderSessions(query, id) {
  if (id) return renderSession(id);
  const list = createPagedList({
    url: "api/sessions",
    query,
    filters: [
      createSearchBox("Search what was said"),
      createFilter("mode", "Mode", [
        ["voice", "Calls"],
        ["chat", "Chats"],
      ]),
      createFilter(
        "channel",
        "Channel",
        ["web", "phone", "teams", "terminal"].map((name) => [name, capitalize(name)]),
      ),
      createFilter(
        "inquiry",
        "Inquiry",
        ["order", "product", "other"].map((name) => [name, capitalize(name)]),
      ),
      createFilter(
        "rating",
        "Rating",
        [5, 4, 3, 2, 1].map((stars) => [String(stars), `${stars} ★`]),
      ),
      createFilter("resolved", "Outcome", [
        ["true", "Resolved"],
        ["false", "Not resolved"],
      ]),
      h("div.period", createDateFilter("first_day", "From"), createDateFilter("last_day", "To")),
    ],
    renderItems: (items) =>
      createTable(["Started", "Mode", "Inquiry", "Rating", "Outcome", "Summary"], items.map(createSessionRow)),
    renderEmpty: () =>
      createEmptyState(
        "No sessions yet",
        "Each call or chat appears here as soon as the customer says something.",
        h("a.button.primary", { href: "./", target: "_blank" }, "Try it as a customer"),
      ),
  });
  await list.loadPage();
  return [createHeading("Sessions", "Every call and chat, newest first."), list.element];
}

const createSessionRow = (item) => [
  h("a.opens", { href: `#/sessions/${encodeURIComponent(item.id)}` }, formatDateTime(item.started), h("code.muted", item.id)),
  formatSessionKind(item),
  formatInquiry(item),
  renderRating(item),
  renderOutcome(item),
  item.analysis ? h("span.clipped", item.analysis.summary) : h("span.muted", "Written when the session ends."),
];
