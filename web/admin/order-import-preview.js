// The tables of the import dialog: unreadable rows, skipped rows, changes to stored orders, and the file's orders.

import { h } from "../dom.js";
import { createBadge, createTable } from "./components.js";
import { capitalize, formatCount, formatDate, formatMoney, formatNumber } from "./format.js";

const SKIP_LABELS = { skip_rows: "row", skip_orders: "order", skip_products: "every row of", skip_sheets: "the sheet" };

const createTableSection = (title, columns, rows) =>
  rows.length > 0 && [h("h3", title), h("div.card.results", createTable(columns, rows))];

const formatTitle = (title, shownCount, count) =>
  shownCount < count ? `${title}: the first ${shownCount} of ${formatNumber(count)}` : title;

const createSkipButton = (toggleSkip, name, value) =>
  value && h("button.link", { type: "button", onclick: () => toggleSkip(name, value) }, `Skip ${SKIP_LABELS[name]} ${value}`);

export const createProblemSection = ({ problems, problem_count }, toggleSkip) =>
  createTableSection(
    formatTitle("Rows that cannot be read", problems.length, problem_count),
    ["Problem", "Leave out"],
    problems.map(({ row, order, product, message }) => [
      capitalize(message),
      h(
        "span.row",
        createSkipButton(toggleSkip, "skip_rows", row),
        createSkipButton(toggleSkip, "skip_orders", order),
        createSkipButton(toggleSkip, "skip_products", product),
      ),
    ]),
  );

/** Create a button that undoes each skip in `options`, and one that skips each sheet while another remains. */
export function createSkipSection({ sheets }, options, toggleSkip) {
  const createUndoButton = (name, value) =>
    h("button.link", { type: "button", onclick: () => toggleSkip(name, value) }, `Do not skip ${SKIP_LABELS[name]} ${value}`);
  const remainingSheets = sheets.filter((sheet) => !options.skip_sheets.includes(sheet));
  const buttons = [
    ...Object.keys(SKIP_LABELS).flatMap((name) => options[name].map((value) => createUndoButton(name, value))),
    ...(remainingSheets.length > 1 ? remainingSheets : []).map((sheet) => createSkipButton(toggleSkip, "skip_sheets", sheet)),
  ];
  return buttons.length > 0 && h("p.row", buttons);
}

export const createChangeSection = ({ changes, change_count }) =>
  createTableSection(
    formatTitle("Differences from the stored orders", changes.length, change_count),
    ["Order", "Field", "Stored", "In the file", "Result"],
    changes.map(({ order, field, stored, imported, is_edited, is_kept }) => [
      h("span.code", order),
      capitalize(field.replaceAll("_", " ")),
      stored || h("span.muted", "Empty"),
      imported || h("span.muted", "Empty"),
      is_edited ? createBadge(is_kept ? "Your edit is kept" : "Replaces your edit", is_kept ? "good" : "bad") : "Changes",
    ]),
  );

export const createOrderSection = ({ orders, added, updated }) =>
  createTableSection(
    orders.length < added + updated ? `The first ${formatCount(orders.length, "order")}` : "The orders",
    ["Number", "Name", "Address", "Products", "Total", "Delivery", "Status"],
    orders.map((order) => [
      h("span.code", order.id),
      order.name,
      h("span.clipped", order.address),
      h("span.clipped", order.items.map(({ quantity, product }) => `${quantity} × ${product}`).join(", ")),
      formatMoney(order.total, order.currency),
      order.delivery_date ? h("span.date", formatDate(order.delivery_date)) : h("span.muted", "Not set"),
      h("span.code", order.status),
    ]),
  );
