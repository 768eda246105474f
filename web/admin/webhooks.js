// The Webhooks view: the status of each delivery, and resending.

import { h } from "../dom.js";
import { buildApiPath, refreshShopStatus, requestJson } from "./api.js";
import { createBadge, createEmptyState, createHeading, createTable, showToast, wrapHandler } from "./components.js";
import { capitalize, formatCount, formatDateTime } from "./format.js";
import { createPagedList } from "./paged-list.js";

const BADGE_VARIANTS = { queued: "plain", retrying: "warn", failed: "bad", delivered: "good" };
const RESULT_DELAY_MS = 2000;

export async function renderWebhooks(query, tab) {
  const showsAll = tab === "all";
  const list = createPagedList({
    url: "api/webhooks/deliveries",
    query,
    fixedQuery: { status: showsAll ? "" : "failing" },
    renderItems: (deliveries) => createTable(["Event", "Time", "Receiver", "Status", ""], deliveries.map(renderRow)),
    renderEmpty: () =>
      showsAll
        ? createEmptyState("No deliveries yet", "Each receiver is a [[webhooks]] table in config.toml.")
        : createEmptyState("No delivery is failing", "An event that a receiver does not accept is listed here."),
  });
  const refreshList = async () => list.element.isConnected && Promise.all([list.loadPage(), refreshShopStatus()]);

  function renderRow(delivery) {
    const onclick = wrapHandler(async () => {
      await requestJson("POST", buildApiPath("webhooks", "deliveries", delivery.id, "resend"));
      showToast("The delivery is queued again.");
      await refreshList();
      setTimeout(() => refreshList().catch(() => {}), RESULT_DELAY_MS); // the next request reports a failure
    });
    return [
      h("a", { href: `#/sessions/${encodeURIComponent(delivery.session)}` }, delivery.event),
      formatDateTime(delivery.at),
      h("span.verbatim", delivery.receiver ?? "No longer in the settings"),
      renderStatus(delivery),
      h("button", { "aria-label": `Resend ${delivery.event} of ${formatDateTime(delivery.at)}`, onclick }, "Resend"),
    ];
  }

  await list.loadPage();
  const createTab = (href, label, isCurrent) => h("a", { href, "aria-current": isCurrent && "true" }, label);
  const tabs = h("div.tabs", createTab("#/webhooks", "Failing", !showsAll), createTab("#/webhooks/all", "All", showsAll));
  return [createHeading("Webhooks", "The events of the last 14 days that were sent to your other systems.", tabs), list.element];
}

function renderStatus({ status, error, attempt_count: attemptCount, next_attempt: nextAttempt }) {
  const details = [
    error && `${error}, after ${formatCount(attemptCount, "attempt")}.`,
    status === "retrying" && nextAttempt && `Next attempt: ${formatDateTime(nextAttempt)}.`,
  ];
  const badge = createBadge(capitalize(status), BADGE_VARIANTS[status]);
  return h("div", badge, error && h("p.muted", details.filter(Boolean).join(" ")));
}
