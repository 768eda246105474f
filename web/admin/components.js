// Shared admin components: headings, fields, tables, notices and dialogs.

import { $, h } from "../dom.js";
import { SignedOutError, sendRequest } from "./api.js";

export const createHeading = (title, description, ...actions) =>
  h("div.heading", h("div", h("h1", { tabindex: -1 }, title), description && h("p.muted", description)), h("div.row", actions));

export const createEmptyState = (title, hint, button) => h("div.empty", h("h2", title), h("p.muted", hint), button);

export const createField = (label, control, hint) =>
  h("div.field", h("label", h("span", label), control), hint && h("small.muted", hint));

export const createBadge = (text, variant = "plain") => h(`span.badge.${variant}`, text);

export const createErrorNotice = (message) => h("p.notice.bad", { role: "alert" }, message);

/** Create a `<select>`. `options` is an array of `[value, label]`. */
export const createSelect = (attributes, options, selectedValue) =>
  h(
    "select",
    attributes,
    options.map(([value, label]) => h("option", { value, selected: value === selectedValue }, label)),
  );

/** Create a table. On a narrow screen, CSS shows each row as a block and labels each cell with its `data-column`. */
export function createTable(columns, rows) {
  const getCellClass = (column) => (["Total", "Items", "Size"].includes(column) ? ".number" : "");
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        columns.map((name) => h(`th${getCellClass(name)}`, { scope: "col" }, name || h("span.visually-hidden", "Actions"))),
      ),
    ),
    h(
      "tbody",
      rows.map((cells) =>
        h(
          "tr",
          cells.map((cell, i) => h(`td${getCellClass(columns[i])}`, { "data-column": columns[i] }, cell)),
        ),
      ),
    ),
  );
}

export function showToast(message, variant = "good") {
  const notice = h(`p.notice.${variant}`, message);
  $("toasts").replaceChildren(notice);
  setTimeout(() => notice.remove(), variant === "bad" ? 12000 : 5000);
}

/** Wrap `operation(control)` as an event handler that is not re-entrant, and that shows an error in its form or in a toast. */
export function wrapHandler(operation) {
  return async (event) => {
    event.preventDefault();
    const control = event.currentTarget;
    if (control.ariaBusy) return;
    control.ariaBusy = "true";
    control.querySelector(":scope > .notice.bad")?.remove();
    try {
      await operation(control);
    } catch (error) {
      if (error instanceof SignedOutError) return;
      if (control instanceof HTMLFormElement && control.isConnected) {
        control.appendChild(createErrorNotice(error.message)).scrollIntoView({ block: "nearest" });
      } else showToast(error.message, "bad");
    } finally {
      control.ariaBusy = null;
    }
  };
}

const DOWNLOAD_URL_LIFETIME_MS = 60_000;

/** Create a link that fetches `href` before saving it, so that an error response is displayed instead of downloaded. */
export function createDownloadLink(tag, href, label) {
  const onclick = wrapHandler(async () => {
    const response = await sendRequest("GET", href);
    const download = decodeURIComponent(response.headers.get("Content-Disposition").match(/filename="(.*)"/)[1]);
    const url = URL.createObjectURL(await response.blob());
    h("a", { href: url, download }).click();
    setTimeout(() => URL.revokeObjectURL(url), DOWNLOAD_URL_LIFETIME_MS);
  });
  return h(tag, { href, onclick }, label);
}

/** Open a modal dialog and return it. It is removed from the document when it closes. */
export function openDialog(title, content, { wide = false } = {}) {
  const closeButton = h("button.quiet", { "aria-label": "Close", onclick: () => dialog.close() }, "✕");
  const dialog = h(
    wide ? "dialog.wide" : "dialog",
    { "aria-label": title },
    h("div.heading", h("h2", title), closeButton),
    content,
  );
  dialog.addEventListener("close", () => dialog.remove());
  document.body.appendChild(dialog).showModal();
  return dialog;
}

export const createCancelButton = () =>
  h("button", { type: "button", onclick: ({ target }) => target.closest("dialog").close() }, "Cancel");

/** Ask for confirmation, then run `operation`. An error is shown in the same dialog. */
export function showConfirmDialog(title, description, confirmLabel, operation) {
  const onsubmit = wrapHandler(async () => {
    await operation();
    dialog.close();
  });
  const cancel = createCancelButton();
  const dialog = openDialog(
    title,
    h("form.stack", { onsubmit }, h("p", description), h("div.row.end", cancel, h("button.danger", confirmLabel))),
  );
  cancel.focus();
}
