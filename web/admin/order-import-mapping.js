// The controls of the import dialog that say what a file's columns and status words mean.

import { h } from "../dom.js";
import { createField, createSelect } from "./components.js";
import { STATUS_OPTIONS } from "./order-form.js";
import { createCurrencySelect } from "./settings.js";

export const FIELD_LABELS = {
  id: "Order number",
  name: "Customer’s name",
  address: "Address",
  email: "Email",
  product: "Product",
  variation: "Variation",
  product_code: "Product code",
  quantity: "Quantity",
  price: "Price of one",
  line_total: "Total of the row",
  total: "Total of the order",
  charges: "Shipping and tax to add",
  discounts: "Discounts to subtract",
  refunded_amount: "Amount refunded",
  currency: "Currency",
  status: "Status",
  cancelled: "Date cancelled",
  shipped: "Date shipped",
  delivered: "Date delivered",
  delivery_date: "Delivery date",
  tracking_number: "Tracking number",
  created: "Date ordered",
};
const MULTI_COLUMN_FIELDS = ["name", "address", "status", "charges", "discounts", "cancelled"];
const DATE_FORMAT_OPTIONS = [
  ["", "As the file shows"],
  ["day-first", "Day first: 31/01/27"],
  ["month-first", "Month first: 01/31/27"],
  ["year-first", "Year first: 27/01/31"],
];

/** Create a selector for each status word of the file. The section opens if a word is unknown. */
export function createStatusSection({ statuses }, wasOpen) {
  const entries = Object.entries(statuses).sort(([first], [second]) => first.localeCompare(second));
  const createWordField = ([word, status]) =>
    createField(
      `“${word}” means`,
      createSelect(
        { name: `status-${word}`, "aria-invalid": !status && "true" },
        status ? STATUS_OPTIONS : [["", "Choose a status"], ...STATUS_OPTIONS],
        status,
      ),
    );
  return (
    entries.length > 0 &&
    h(
      "details.mapping.statuses",
      { open: wasOpen || entries.some(([, status]) => !status) },
      h("summary", "What the status words mean"),
      h("div.pair", entries.map(createWordField)),
    )
  );
}

/** Create the column, date order and currency selectors. The section opens for an error that they may resolve. */
export function createColumnSection(preview, wasOpen) {
  const { fault, mapping, statuses } = preview;
  const currencySelect = createCurrencySelect(mapping.currency ?? "USD");
  currencySelect.prepend(h("option", { value: "" }, "The shop’s currency"));
  currencySelect.value = mapping.currency ?? "";
  return h(
    "details.mapping.fields",
    { open: wasOpen || (Boolean(fault) && Object.values(statuses).every(Boolean)) },
    h("summary", "Which column holds what"),
    h(
      "div.pair",
      createField("Dates are written", createSelect({ name: "dates" }, DATE_FORMAT_OPTIONS, mapping.dates)),
      createField("Prices with no currency are in", currencySelect),
      Object.keys(FIELD_LABELS).map((name) => createColumnField(name, preview)),
    ),
  );
}

/** Create the column selector for the field `name`. A multi-column field gets one extra selector for adding a column. */
function createColumnField(name, { header, columns, required }) {
  const chosen = columns[name];
  const isRequired = required.includes(name);
  const createColumnSelect = (column, emptyLabel, attributes) =>
    createSelect({ name: `column-${name}`, ...attributes }, [["", emptyLabel], ...header.map((title) => [title, title])], column);
  const extraColumns = MULTI_COLUMN_FIELDS.includes(name) && chosen.length ? [...chosen.slice(1), ""] : [];
  const element = createField(
    FIELD_LABELS[name],
    createColumnSelect(chosen[0], isRequired ? "Choose a column" : "Not in the file", {
      "aria-invalid": isRequired && !chosen.length && "true",
    }),
  );
  element.append(
    ...extraColumns.map((column, i) =>
      createColumnSelect(column, column ? "Leave out" : "+ Join another column", {
        "aria-label": `${FIELD_LABELS[name]}, part ${i + 2}`,
      }),
    ),
  );
  return element;
}
