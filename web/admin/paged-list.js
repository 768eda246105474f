// A paginated list with filters. The offset and the filters are kept in the URL, so Back and reload restore them.

import { h, setChildren } from "../dom.js";
import { SignedOutError, buildQuery, getJson } from "./api.js";
import { createEmptyState, createErrorNotice } from "./components.js";
import { formatNumber } from "./format.js";

const PAGE_SIZE = 25;
const SEARCH_DEBOUNCE_MS = 250;

/**
 * Return `{ element, loadPage }` for the list at `url`. `query` has the initial filter values, and `fixedQuery` is sent with
 * every request. `renderItems(items)` renders a page, and `renderEmpty()` renders an unfiltered list with no items.
 */
export function createPagedList({ url, query, filters = [], fixedQuery = {}, renderItems, renderEmpty }) {
  const form = h("form.filters", { role: "search", hidden: !filters.length }, filters);
  const results = h("div.card.results");
  const route = location.hash.split("?")[0];
  let offset = Number(query.get("offset")) || 0;
  let latestRequestId = 0;
  let debounceTimer;

  for (const control of form.elements) control.value = query.get(control.name) ?? control.value;
  form.onsubmit = form.oninput = (event) => {
    event.preventDefault();
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(() => loadPage(0), event.target.type === "search" ? SEARCH_DEBOUNCE_MS : 0);
  };

  async function loadPage(pageOffset = offset) {
    const requestId = ++latestRequestId;
    const filterValues = Object.fromEntries(new FormData(form));
    let page;
    try {
      page = await getJson(url, { ...fixedQuery, ...filterValues, offset: pageOffset, limit: PAGE_SIZE });
    } catch (error) {
      if (requestId === latestRequestId && !(error instanceof SignedOutError))
        setChildren(results, createErrorNotice(error.message));
      return;
    }
    if (requestId !== latestRequestId) return;
    if (!page.items.length && pageOffset) return loadPage(Math.max(0, Math.ceil(page.total / PAGE_SIZE) - 1) * PAGE_SIZE);
    offset = pageOffset;
    if (results.isConnected) history.replaceState(null, "", `${route}?${buildQuery({ ...filterValues, offset: offset || "" })}`);
    if (page.items.length) setChildren(results, renderItems(page.items), createPager(page));
    else if (Object.values(filterValues).some(Boolean))
      setChildren(results, createEmptyState("Nothing matches", "Try fewer words, or other filters."));
    else setChildren(results, renderEmpty());
  }

  function createPager({ items, total, more }) {
    const createPageButton = (label, targetOffset, disabled) =>
      h(
        "button",
        { disabled, onclick: () => loadPage(targetOffset).then(() => results.querySelector("a, button")?.focus()) },
        label,
      );
    const rangeText = `${formatNumber(offset + 1)}–${formatNumber(offset + items.length)} of ${formatNumber(total)}${more ? " or more" : ""}`;
    return h(
      "div.pager",
      h("span.muted", { role: "status" }, rangeText),
      total > PAGE_SIZE &&
        h(
          "div.row",
          createPageButton("Previous", Math.max(0, offset - PAGE_SIZE), !offset),
          createPageButton("Next", offset + PAGE_SIZE, offset + PAGE_SIZE >= total),
        ),
    );
  }

  return { element: h("div.stack", form, results), loadPage };
}

export const createSearchBox = (label) =>
  h("input", { type: "search", name: "search", placeholder: label, "aria-label": label, maxlength: 200 });
