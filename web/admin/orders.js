// The Orders view: the order list, with import and export.

import { h } from "../dom.js";
import { refreshShopStatus } from "./api.js";
import {
  createBadge,
  createDownloadLink,
  createEmptyState,
  createHeading,
  createSelect,
  createTable,
  wrapHandler,
} from "./components.js";
import { formatDate, formatMoney, formatNumber, getShopDate, sum } from "./format.js";
import { STATUS_OPTIONS, openOrderDialog } from "./order-form.js";
import { openImportDialog } from "./order-import.js";
import { createStatusControl } from "./order-status.js";
import { createPagedList, createSearchBox } from "./paged-list.js";

export async function renderOrders(query) {
  const onChange = () => Promise.all([list.loadPage(), refreshShopStatus()]);
  const list = createPagedList({
    url: "api/orders",
    query,
    filters: [
      createSearchBox("Search by number, customer, product or tracking"),
      createSelect({ name: "status", "aria-label": "Status" }, [["", "Any status"], ...STATUS_OPTIONS]),
    ],
    renderItems: (items) =>
      createTable(
        ["Number", "Name", "Address", "Items", "Total", "Delivery", "Status"],
        items.map((order) => createOrderRow(order, onChange)),
      ),
    renderEmpty: () =>
      createEmptyState("No orders yet", "Import them from your web shop, or add one. Customers can then ask where theirs is."),
  });
  await list.loadPage();
  return [
    createHeading(
      "Orders",
      "What the agent looks up when a customer gives a number.",
      h("button", { onclick: () => openImportDialog(onChange) }, "Import"),
      createDownloadLink("a.button", "api/export/orders", "Export"),
      h("button.primary", { onclick: wrapHandler(() => openOrderDialog(null, onChange)) }, "Add an order"),
    ),
    list.element,
  ];
}

function createOrderRow(order, onChange) {
  const isOpen = !["Delivered", "Cancelled"].includes(order.status);
  return [
    h(
      "span.row",
      h("button.link.code", { onclick: wrapHandler(() => openOrderDialog(order.key, onChange)) }, order.id),
      order.sample && createBadge("Sample"),
    ),
    order.name,
    h("span.clipped", order.address),
    formatNumber(sum(order.items.map((item) => item.quantity))),
    formatMoney(order.total, order.currency),
    order.delivery_date
      ? h(
          "span.row.date",
          formatDate(order.delivery_date),
          isOpen && order.delivery_date < getShopDate() && createBadge("Overdue", "bad"),
        )
      : h("span.muted", "Not set"),
    createStatusControl(order, onChange),
  ];
}
