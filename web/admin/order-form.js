// The dialog that adds or edits an order. Items are selected from the product catalogue or typed.

import { h } from "../dom.js";
import { buildApiPath, getJson, getVersioned, requestJson, shopStatus } from "./api.js";
import {
  createCancelButton,
  createField,
  createSelect,
  openDialog,
  showConfirmDialog,
  showToast,
  wrapHandler,
} from "./components.js";
import { getChangedFields, listChanges, saveIfUnchanged } from "./conflict.js";
import { computeTotal, formatMoney, getShopDate } from "./format.js";
import { createCurrencySelect } from "./settings.js";

export const STATUS_OPTIONS = ["Processing", "For-Delivery", "Pending", "Delayed", "Cancelled", "Delivered"].map((name) => [
  name,
  name,
]);
const DEFAULT_DELIVERY_DAYS = 3;
const TEXT_FIELDS = ["id", "name", "address", "email", "status", "tracking_number", "currency"];
const ITEM_FIELDS = ["product", "product_code", "quantity", "price"];

/** Open the order with `key`, or a new order if `key` is null. `onChange` is awaited after a save or a deletion. */
export async function openOrderDialog(key, onChange) {
  const emptyOrder = {
    name: "",
    address: "",
    currency: shopStatus.shop.currency,
    delivery_date: getShopDate(DEFAULT_DELIVERY_DAYS),
    items: [{}],
  };
  const url = key && buildApiPath("orders", key);
  const [{ value: order, etag }, products] = await Promise.all([
    key ? getVersioned(url) : { value: emptyOrder },
    getJson("api/products"),
  ]);
  const catalogue = new Map(products.map((product) => [`${product.name} (${product.code})`, product]));
  const itemRows = h("div.stack", order.items.map(createItemRow));
  const isNameRequired = !key || Boolean(order.name); // an imported order may have no name
  const total = h("output", { "aria-label": "Total" });

  function createItemRow({ product = "", product_code = "", quantity = 1, price = "" }) {
    const removeRow = () => {
      element.remove();
      updateTotals();
    };
    const element = h(
      "div.item",
      createField(
        "Product",
        h("input", {
          name: "product",
          value: product,
          list: "catalogue",
          required: true,
          autocomplete: "off",
          placeholder: "Choose or type",
          oninput: applyCatalogueProduct,
        }),
      ),
      createField("Code", h("input", { name: "product_code", value: product_code })),
      createField("Quantity", h("input", { name: "quantity", type: "number", value: quantity, min: 1, required: true })),
      createField("Price", h("input", { name: "price", type: "number", value: price, min: 0, step: "any", required: true })),
      h("output", { "aria-label": "Subtotal" }),
      h("button.quiet", { type: "button", "aria-label": "Remove this item", onclick: removeRow }, "✕"),
    );
    return element;
  }

  /** Fill the row from the catalogue. The price is copied only if it is in the order's currency, which a sole item sets. */
  function applyCatalogueProduct({ target }) {
    const product = catalogue.get(target.value);
    if (!product) return;
    const controls = getItemControls(target.closest(".item"));
    if (product.currency && itemRows.children.length === 1) form.currency.value = product.currency;
    controls.product.value = product.name;
    controls.product_code.value = product.code;
    controls.price.value = (product.currency ?? form.currency.value) === form.currency.value ? (product.price ?? "") : "";
  }

  function updateTotals() {
    const formatTotal = (items) => formatMoney(computeTotal(items), form.currency.value);
    for (const element of itemRows.children) element.querySelector("output").value = formatTotal([readItem(element)]);
    total.value = formatTotal([...itemRows.children].map(readItem));
  }

  function addItemRow() {
    itemRows.appendChild(createItemRow({})).querySelector("input").focus();
    updateTotals();
  }

  function readForm() {
    const values = Object.fromEntries(new FormData(form));
    return {
      ...Object.fromEntries(TEXT_FIELDS.map((name) => [name, values[name]])),
      delivery_date: values.delivery_date || null,
      stated_total: values.stated_total || null,
      items: [...itemRows.children].map(readItem),
    };
  }

  /** An edit sends only the fields that the owner changed, so overwriting keeps other changes made elsewhere. */
  async function saveOrder(headers) {
    const values = readForm();
    if (!values.items.length && order.items.length) throw new Error("An order needs at least one item.");
    const saved = await (key
      ? requestJson("PATCH", url, getChangedFields(initial, values), headers)
      : requestJson("POST", "api/orders", values));
    dialog.close();
    showToast(`Order ${saved.id} is saved.`);
    await onChange();
  }

  const describe = (current) => listChanges(describeOrder(order), describeOrder(current));
  const onsubmit = wrapHandler(() => saveIfUnchanged({ form, url, etag, save: saveOrder, describe }));

  const confirmDelete = () =>
    showConfirmDialog(`Delete order ${order.id}?`, "Customers will no longer be able to ask about it.", "Delete", async () => {
      await requestJson("DELETE", url);
      dialog.close();
      await onChange();
    });

  const form = h(
    "form.stack",
    { onsubmit, oninput: updateTotals },
    h(
      "div.pair",
      createField("Customer’s name", h("input", { name: "name", value: order.name, required: isNameRequired, autofocus: true })),
      createField("Address", h("input", { name: "address", value: order.address.replaceAll("\n", ", "), required: !key })),
    ),
    h(
      "div.pair",
      createField("Status", createSelect({ name: "status" }, STATUS_OPTIONS, order.status)),
      createField("Delivery date", h("input", { name: "delivery_date", type: "date", value: order.delivery_date })),
      createField("Currency", createCurrencySelect(order.currency)),
      !key && createField("Order number", h("input", { name: "id", placeholder: "Made for you if empty" })),
    ),
    h(
      "div.pair",
      createField("Email", h("input", { name: "email", inputmode: "email", value: order.email })),
      createField("Tracking number", h("input", { name: "tracking_number", value: order.tracking_number })),
      createField(
        "Amount charged",
        h("input", { name: "stated_total", type: "number", value: order.stated_total, min: 0, step: "any" }),
      ),
    ),
    h("h3", "Items"),
    itemRows,
    h(
      "datalist",
      { id: "catalogue" },
      [...catalogue.keys()].map((value) => h("option", { value })),
    ),
    h("div.row.apart", h("button", { type: "button", onclick: addItemRow }, "Add an item"), h("strong", "Items total ", total)),
    h(
      "div.row.end.footer",
      key && h("button.danger.aside", { type: "button", onclick: confirmDelete }, "Delete"),
      createCancelButton(),
      h("button.primary", "Save"),
    ),
  );
  const dialog = openDialog(key ? `Order ${order.id}` : "Add an order", form, { wide: true });
  const initial = readForm();
  updateTotals();
}

const describeOrder = (order) => ({
  "The name": order.name,
  "The address": order.address,
  "The email address": order.email,
  "The tracking number": order.tracking_number,
  "The total": formatMoney(order.total, order.currency),
  "The status": order.status,
  "The delivery date": order.delivery_date,
  "The list of items": order.items
    .map((item) => `${item.quantity} × ${item.product} at ${formatMoney(item.price, order.currency)}`)
    .join(", "),
});

const getItemControls = (row) => Object.fromEntries(ITEM_FIELDS.map((name) => [name, row.querySelector(`[name=${name}]`)]));

const readItem = (row) =>
  Object.fromEntries(Object.entries(getItemControls(row)).map(([name, control]) => [name, control.value]));
