// The admin page's entry point: sign-in, and routing from the URL fragment to a view.

import { $, h, setChildren } from "../dom.js";
import { SignedOutError, identity, refreshShopStatus, requestJson, sendRequest, shopStatus } from "./api.js";
import { createErrorNotice, createHeading, showConfirmDialog, showToast, wrapHandler } from "./components.js";
import { renderDocuments } from "./documents.js";
import { formatNumber } from "./format.js";
import { renderLive } from "./live.js";
import { liveClient } from "./live-client.js";
import { renderInbox, renderUnanswered } from "./notes.js";
import { renderOperators } from "./operators.js";
import { renderOrders } from "./orders.js";
import { renderOverview } from "./overview.js";
import { renderPronunciations } from "./pronunciations.js";
import { renderReplay } from "./replay.js";
import { renderSessions } from "./sessions.js";
import { renderSettings } from "./settings.js";
import { renderWebhooks } from "./webhooks.js";

const VIEWS = new Map([
  ["overview", renderOverview],
  ["live", renderLive],
  ["sessions", renderSessions],
  ["inbox", renderInbox],
  ["unanswered", renderUnanswered],
  ["documents", renderDocuments],
  ["orders", renderOrders],
  ["pronunciation", renderPronunciations],
  ["replay", renderReplay],
  ["operators", renderOperators],
  ["webhooks", renderWebhooks],
  ["settings", renderSettings],
]);
const OPERATOR_VIEWS = ["live", "inbox"];
const STATUS_POLL_INTERVAL_MS = 30_000;
let latestRequestId = 0;

function setSignInVisible(isVisible) {
  $("gate").hidden = !isVisible;
  $("desk").hidden = isVisible;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (!isVisible) return liveClient.connect();
  liveClient.close();
  liveClient.updateState({ available: false });
  $("view").replaceChildren();
  $("token").focus();
}

async function signIn(token) {
  const errorNotice = $("refusal");
  errorNotice.hidden = true;
  identity.is_admin = undefined;
  liveClient.close();
  try {
    await sendRequest("POST", "api/sign-in", null, { Authorization: `Bearer ${token.trim()}` });
  } catch (error) {
    setSignInVisible(true);
    const isRevoked = error instanceof SignedOutError && token.startsWith("operator.");
    setChildren(errorNotice, isRevoked ? "This link has been revoked. Ask for a new one." : error.message).hidden = false;
    return;
  }
  $("sign-in").reset();
  await showView();
}

async function showView() {
  if (location.hash.startsWith("#token=")) {
    const token = decodeURIComponent(location.hash.slice("#token=".length));
    history.replaceState(null, "", "#/overview");
    return signIn(token);
  }
  const requestId = ++latestRequestId;
  const [route, query] = location.hash.slice(2).split("?");
  const [requestedName, id] = route.split("/");
  const isAllowed = (viewName) => VIEWS.has(viewName) && (identity.is_admin !== false || OPERATOR_VIEWS.includes(viewName));
  const selectView = () => [requestedName, "overview", "live"].find(isAllowed);
  let content;
  try {
    await refreshShopStatus();
    if (requestId !== latestRequestId) return;
    const viewId = id && selectView() === requestedName ? decodeURIComponent(id) : undefined;
    content = await VIEWS.get(selectView())(new URLSearchParams(query), viewId);
  } catch (error) {
    if (error instanceof SignedOutError) return;
    content = [
      createHeading("This cannot be shown"),
      createErrorNotice(error.message),
      h("p", h("button", { onclick: showView }, "Try again")),
    ];
  }
  if (requestId !== latestRequestId) return;
  setSignInVisible(false);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${selectView()}` ? "page" : null;
    link.hidden = !isAllowed(link.hash.slice(2));
  }
  document.querySelector("nav [aria-current]").scrollIntoView({ inline: "center", block: "nearest" });
  const title = setChildren($("view"), content).querySelector("h1");
  document.title = `${title.textContent} · Crosstalk admin`;
  title.focus({ preventScroll: true });
  scrollTo(0, 0);
}

addEventListener("shop-status", () => {
  $("shop-name").textContent = shopStatus.shop.name || "Your shop";
  $("role").textContent = identity.is_admin ? "Crosstalk admin" : identity.name;
  $("sample").hidden = !shopStatus.sample;
  for (const name of ["messages", "unanswered", "failing_webhooks"])
    $(name).textContent = shopStatus[name] ? formatNumber(shopStatus[name]) : "";
});
addEventListener("signed-out", () => setSignInVisible(true));
addEventListener("hashchange", showView);
// Polling keeps the counts current. A failure is ignored, because the user's next request reports it.
setInterval(() => !document.hidden && !$("desk").hidden && refreshShopStatus().catch(() => {}), STATUS_POLL_INTERVAL_MS);

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn(event.target.token.value);
};
$("sign-out").onclick = wrapHandler(async () => {
  await requestJson("POST", "api/sign-out");
  dispatchEvent(new Event("signed-out"));
});
$("remove-sample").onclick = () =>
  showConfirmDialog(
    "Remove the sample shop?",
    "Its documents and orders go. Everything that you added stays.",
    "Remove",
    async () => {
      await requestJson("DELETE", "api/sample");
      showToast("The sample shop is removed.");
      await showView();
    },
  );

showView();
